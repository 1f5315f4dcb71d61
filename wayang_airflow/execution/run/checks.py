"""Runs a `check`: counts the rows that break its condition, in data that is kept for the next step anyway."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from wayang_airflow.core.errors import DataError
from wayang_airflow.core.properties import job
from wayang_airflow.execution.explain.report import Report
from wayang_airflow.execution.run.executors import Executors
from wayang_airflow.execution.run.stages import Hold
from wayang_airflow.expressions.nodes import Call, Expr, Lit
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import Udf
from wayang_airflow.plan.operators import Held
from wayang_airflow.platforms.rows.calls import UserFunction


def run_check(check: ops.Check, hold: Hold, executors: Executors, report: Report) -> Held:
    rows = hold(check.source)
    hints = replace(check.hints, kind=check.kind, cardinality_estimator=None, selectivity=None)
    failing = hold(ops.Filter(rows, _negated(check), hints=hints))
    examples: list[Any] = []
    if failing.rows and check.show_rows:
        shown = hold(ops.Limit(failing, check.show_rows, hints=hints))
        examples = executors.list_of(shown, job.COLLECT_ROWS, f"The failing rows of {check.place}")
    report.checked(check, failing.rows, examples)
    if failing.rows > check.max_failures:
        error = DataError(
            f'{failing.rows:,} of {rows.rows:,} rows break the check "{check.name}" ({check.place}), and '
            f"max_failures is {check.max_failures:,}. Nothing was committed. "
            + ("The explanation shows some of them." if examples else "Pass show_rows=5 to see some of them.")
        )
        error.operator_id = check.id
        raise error
    return rows


def _negated(check: ops.Check) -> Udf | Expr:
    """A row passes only when its condition is true, as in a filter: NULL breaks it."""
    if not isinstance(check.condition, Udf):
        return Call("not", (Call("coalesce", (check.condition, Lit(False))),))
    holds = UserFunction(check.condition, check.place, check.id).open()
    return Udf(lambda row: not holds(row))
