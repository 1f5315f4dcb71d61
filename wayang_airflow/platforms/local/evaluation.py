"""Evaluates one expression over one batch, for sinks that must judge rows as the plan would."""

from __future__ import annotations

import pyarrow as pa

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.plan.operators import Collection, Hints, Project
from wayang_airflow.platforms.base import LOCAL_ARROW, Measurements
from wayang_airflow.types.elements import VALUE, records_of
from wayang_airflow.types.widening import normalized_table


def evaluate(env: JobEnvironment, batch: pa.RecordBatch, expr: Expr) -> pa.Array:
    """The bound expression's value for each row, in order."""
    from wayang_airflow.platforms.local.duckdb.executor import ColumnExecutor

    executor = env.job_resources.get(
        "evaluator", lambda: ColumnExecutor(env, Measurements()), ColumnExecutor.close
    )
    table = normalized_table(pa.table(batch), "a sink's condition")
    rows = Collection(table, inferred=records_of(table.schema), ordered=True)
    hints = Hints(origin="the sink", kind="where")
    values = Project(
        rows, ((VALUE, expr),), inferred=records_of([(VALUE, expr.type)]), ordered=True, hints=hints
    )
    data = executor.run(values, LOCAL_ARROW, [executor.run(rows, LOCAL_ARROW, [])])
    return executor.table(data).column(0).combine_chunks()
