"""Runs a `check`: counts the rows that break its condition, in data that is kept for the next step anyway."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from wayang_airflow.core.errors import DataError
from wayang_airflow.core.properties import job
from wayang_airflow.execution.explain.report import Report
from wayang_airflow.execution.run.executors import Executors
from wayang_airflow.execution.run.quarantines import negated
from wayang_airflow.execution.run.stages import Hold
from wayang_airflow.expressions.nodes import Col, Expr
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.operators import Held

_HOLDS = "_holds"


def run_check(check: ops.Check, hold: Hold, executors: Executors, report: Report) -> Held:
    rows = hold(check.source)
    hints = replace(check.hints, kind=check.kind, cardinality_estimator=None, selectivity=None)
    failing = _failing(check, rows, hold, hints)
    examples: list[Any] = []
    if failing.rows and check.show_rows:
        shown = hold(ops.Limit(failing, check.show_rows, hints=hints))
        examples = executors.list_of(shown, job.COLLECT_ROWS, f"The failing rows of {check.place}")
    report.checked(check, failing.rows, examples)
    if check.max_failures is not None and failing.rows > check.max_failures:
        error = DataError(
            f'{_subject(check, failing.rows, rows.rows)} break the check "{check.name}" ({check.place}), and '
            f"max_failures is {check.max_failures:,}. Nothing was committed. "
            + ("The explanation shows some of them." if examples else "Pass show_rows=5 to see some of them.")
        )
        error.operator_id = check.id
        raise error
    return rows


def _failing(check: ops.Check, rows: Held, hold: Hold, hints: ops.Hints) -> Held:
    if isinstance(check, ops.Quarantined):
        return rows
    if not isinstance(check, ops.GroupCheck):
        return hold(ops.Filter(rows, negated(check.condition), hints=hints))
    assert isinstance(check.condition, Expr)
    verdicts = ops.Aggregate(rows, check.keys, ((_HOLDS, check.condition),), hints=hints)
    failing = ops.Filter(verdicts, negated(Col(_HOLDS)), hints=hints)
    return hold(ops.EditColumns(failing, drop=(_HOLDS,), hints=hints) if check.keys else failing)


def _subject(check: ops.Check, failing: int, rows: int) -> str:
    if isinstance(check, ops.GroupCheck):
        return f"{failing:,} of the keys of {rows:,} rows" if check.keys else f"The {rows:,} rows together"
    return f"{failing:,} rows" if isinstance(check, ops.Quarantined) else f"{failing:,} of {rows:,} rows"
