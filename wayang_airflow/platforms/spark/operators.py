"""Every operator, run as Python on the executors. The same code serves RDDs and Datasets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.operators import RowCount
from wayang_airflow.platforms.rows.keyed import KEYED_OPERATORS
from wayang_airflow.platforms.rows.relational import RELATIONAL_OPERATORS
from wayang_airflow.platforms.rows.steps import STEP_OPERATORS, step_for
from wayang_airflow.platforms.spark import keyed, positions, relational, sorting, windows
from wayang_airflow.platforms.spark.streams import Form, Stream


def spread(op: ops.Operator, stream: Stream) -> Stream:
    """A small file or aggregate lies in one partition. What the driver sent is dealt out already."""
    is_needed = op.starts_slow_work and stream.stages and not op.ordered and stream.job.cores > 1
    return keyed.dealt_out(op, stream) if is_needed else stream


def _step(op: ops.Operator, stream: Stream) -> Stream:
    stream = spread(op, stream)
    may_grow = op.traits.rows is RowCount.MULTIPLE
    width = max(stream.width, stream.job.cores) if may_grow else stream.width
    return keyed.with_function(stream.in_form(Form.LISTS), step_for(op), op, type=op.type, width=width)


_RUNNERS: dict[type, Callable[..., Any]] = {
    **dict.fromkeys(STEP_OPERATORS, _step),
    **dict.fromkeys(KEYED_OPERATORS, keyed.run_keyed),
    **dict.fromkeys(RELATIONAL_OPERATORS, relational.run_relational),
    ops.Count: keyed.count_rows,
    ops.Union: keyed.union,
    ops.Cartesian: keyed.cartesian,
    ops.Sort: sorting.sort,
    ops.Window: windows.run_window,
    ops.Limit: positions.limit,
    ops.Sample: positions.sample,
    ops.ZipWithId: positions.zip_with_id,
}


def run_in_python(op: ops.Operator, inputs: Sequence[Stream]) -> Stream:
    return _RUNNERS[type(op)](op, *inputs)
