"""Runs a `pivot` whose columns were not given: finds the values that name them, then spreads the rows."""

from __future__ import annotations

from wayang_airflow.core.errors import DataError
from wayang_airflow.core.properties import job
from wayang_airflow.execution.run.executors import Executors
from wayang_airflow.execution.run.stages import Hold
from wayang_airflow.expressions.nodes import Col, Lit
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import ColumnKey
from wayang_airflow.plan.operators import Held

_MOST_CHOICES = 2000


def run_pivot(pivot: ops.Pivot, hold: Hold, executors: Executors) -> Held:
    cells, on = hold(pivot.source), Col(pivot.on)
    hints = ops.Hints(pivot.hints.origin, kind=pivot.kind, target_platforms=pivot.hints.target_platforms)
    if not cells.rows:
        names = dict.fromkeys((*pivot.index, *pivot.expected)) or {pivot.on: None}
        columns = tuple((name, Col(name) if name in pivot.index else Lit(None)) for name in names)
        return hold(ops.Project(cells, columns, hints=hints)).but(lacks_columns=True)
    distinct = ops.Aggregate(cells, ((pivot.on, on),), (), hints=hints)
    found = hold(ops.Sort(distinct, ColumnKey((on,), (False,)), hints=hints))
    if found.rows > _MOST_CHOICES:
        raise DataError(
            f'{pivot.place} would make a column for each of {found.rows:,} values of "{pivot.on}", and '
            f"finds at most {_MOST_CHOICES:,}. Pivot on another column, or list the values in on_columns."
        )
    choices = [value for (value,) in executors.list_of(found, job.COLLECT_ROWS, pivot.place)]
    return hold(pivot.but(source=cells, hints=hints).over(choices))
