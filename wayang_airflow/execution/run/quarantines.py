"""Turns a check with a quarantine into a filter, and a write of the rows that the filter drops."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from wayang_airflow.expressions.nodes import Call, Expr, Lit
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import ExecutionContext, ExtendedFunction, Udf, is_extended
from wayang_airflow.plan.graph import rebuild
from wayang_airflow.plan.operators import Hints, Operator
from wayang_airflow.plan.sinks import Sink
from wayang_airflow.storage.write.sinks import StatefulSink

CHECK_COLUMN = "_check"


def with_quarantines(roots: Sequence[Operator], is_due: Callable[[ops.Quarantine], bool]) -> list[Operator]:
    """The roots, and then one write for each target that the checks which are due send rows to."""
    failing: dict[str, list[Operator]] = {}
    sinks: dict[str, Sink] = {}

    def split(declared: Operator, op: Operator) -> Operator:
        if not (isinstance(declared, ops.Quarantine) and isinstance(op, ops.Quarantine)):
            return op
        if is_due(declared):
            sinks.setdefault(op.sink.target, op.sink)
            failing.setdefault(op.sink.target, []).append(_failing_rows(op))
        return ops.Filter(op.source, op.condition, hints=op.hints, broadcasts=op.broadcasts).hinted(
            kind=op.kind
        )

    passing = rebuild(roots, split)
    return [*passing, *(_write(rows, sinks[target]) for target, rows in failing.items())]


def negated(condition: Udf | Expr) -> Udf | Expr:
    """A row passes only when its condition is true, as in a filter: NULL breaks it."""
    if not isinstance(condition, Udf):
        return Call("not", (Call("coalesce", (condition, Lit(False))),))
    holds = condition.function
    return Udf(_Negated(holds) if is_extended(holds) else lambda row: not holds(row), condition.context)


class _Negated(ExtendedFunction):
    def __init__(self, holds: ExtendedFunction) -> None:
        self._holds = holds

    def open(self, ctx: ExecutionContext) -> None:
        self._holds = copy.copy(self._holds)
        self._holds.open(ctx)

    def apply(self, row: Any) -> bool:
        return not self._holds.apply(row)


def _failing_rows(check: ops.Quarantine) -> Operator:
    hints = Hints(check.hints.origin, check.name, "quarantine", check.hints.target_platforms)
    rows = ops.Filter(check.source, negated(check.condition), hints=hints, broadcasts=check.broadcasts)
    records = ops.AsRecords(rows, any_shape=True, hints=hints)
    counted = ops.Quarantined(records, check.name, Lit(False), check.max_failures, check.show_rows)
    return ops.EditColumns(counted.but(hints=hints), ((CHECK_COLUMN, Lit(check.name)),), hints=hints)


def _write(rows: Sequence[Operator], sink: Sink) -> ops.Write:
    hints = Hints(rows[0].hints.origin)
    if isinstance(sink, StatefulSink):
        # No failing row is the usual day, and no sign of a lost input.
        sink = copy.copy(sink)
        sink.write_mode = replace(sink.write_mode, allow_empty=True)
    united = reduce(lambda first, second: ops.Union(first, second, hints=hints), rows)
    return ops.Write(united, sink, hints=replace(hints, kind=sink.kind))
