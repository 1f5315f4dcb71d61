"""How many rows each operator gives, as intervals."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from wayang_airflow.core.errors import PlanError
from wayang_airflow.core.intervals import Interval
from wayang_airflow.expressions.nodes import Col, Expr
from wayang_airflow.optimizer.rules.push_conditions import bound_condition
from wayang_airflow.optimizer.selectivity import distinct_values, selectivity
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import ColumnKey, Udf
from wayang_airflow.plan.operators import Operator, RowCount
from wayang_airflow.plan.sources import ColumnStatistics
from wayang_airflow.platforms.rows.calls import UserFunction

#: Gives an operator's rows from its inputs' rows where past runs have taught them, else None.
LearnedRows = Callable[[Operator, Sequence[Interval]], Interval | None]

# What is assumed of an operator that nothing is known about, as a share of its input.
_FILTERED = Interval(0.1, 1, 0.7)
_FLATTENED = Interval(0.1, 10, 0.5)
_DISTINCT = Interval(0.5, 1, 0.7)
_GROUPS = Interval(0.001, 0.5, 0.5)
_JOINED = Interval(0.3, 3, 0.5)
_UNKNOWN = Interval(0.001, 1, 0.3)
_ONE = Interval.of_exactly(1)
# A query with no tables makes its own rows, as `range(n)` does.
_GENERATED = Interval(1_000, 10_000_000, 0.1)


@dataclass(frozen=True)
class _Estimate:
    rows: Interval
    statistics: Mapping[str, ColumnStatistics] = field(default_factory=dict)


def estimate_rows(order: Sequence[Operator], learned: LearnedRows | None = None) -> dict[Operator, Interval]:
    """What was measured beats what the user hinted, which beats statistics and defaults."""
    found: dict[Operator, _Estimate] = {}
    for op in order:
        inputs = [found[source] for source in op.inputs]
        rows = [estimate.rows for estimate in inputs]
        known = (learned and learned(op, rows)) or _hinted(op, rows) or _default(op, inputs)
        found[op] = _Estimate(known, _statistics(op, inputs))
    return {op: estimate.rows for op, estimate in found.items()}


def _hinted(op: Operator, inputs: Sequence[Interval]) -> Interval | None:
    if isinstance(op, ops.Held):
        return None
    if op.hints.cardinality_estimator is None:
        return inputs[0] * op.hints.selectivity if op.hints.selectivity else None
    function = UserFunction(
        Udf(op.hints.cardinality_estimator), f"the cardinality estimator of {op.place}", op.id
    )
    with function.blame():
        ends = [
            function.function(*(round(getattr(rows, end)) for rows in inputs)) for end in ("lower", "upper")
        ]
    numbers = [n for end in ends for n in ((end.lower, end.upper) if isinstance(end, Interval) else (end,))]
    if not all(isinstance(number, int | float) and 0 <= number < math.inf for number in numbers):
        raise PlanError(f"The cardinality estimator of {op.place} gave {ends[0]!r}. Return a number of rows.")
    return Interval(min(numbers), max(numbers), min((rows.confidence for rows in inputs), default=1.0))


def _default(op: Operator, inputs: Sequence[_Estimate]) -> Interval:
    rows = [estimate.rows for estimate in inputs]
    match op:
        case ops.Read(scan=scan) if scan is not None:
            return scan.rows
        case ops.Collection():
            return Interval.of_exactly(len(op.elements))
        case ops.Held():
            return Interval.of_exactly(op.rows)
        case ops.Filter():
            condition = bound_condition(op)
            return rows[0] * (
                _FILTERED if condition is None else selectivity(condition, inputs[0].statistics)
            )
        case ops.MapPartitions():
            return rows[0] * _FILTERED
        case ops.Reduce(key=None):
            return _at_most(rows[0], 1)
        case ops.Limit(count=most) | ops.Sample(size=most):
            return _at_most(rows[0], most)
        case ops.Union():
            return rows[0] + rows[1]
        case ops.Intersect():
            return min(rows, key=lambda side: side.upper) * _FILTERED
        case ops.Loop():
            return rows[1]
    return _by_traits(op, inputs) if inputs else _GENERATED


def _by_traits(op: Operator, inputs: Sequence[_Estimate]) -> Interval:
    rows = [estimate.rows for estimate in inputs]
    largest = max(rows, key=lambda side: side.upper)
    match op.traits.rows:
        case RowCount.FEWER:
            return rows[0] * _FILTERED
        case RowCount.MULTIPLE:
            return rows[0] * _FLATTENED
        case RowCount.PER_KEY if len(rows) > 1:
            return sum(rows[1:], rows[0]) * _GROUPS
        case RowCount.PER_KEY:
            keys = [expr for key in op.input_keys if isinstance(key, ColumnKey) for expr in key.exprs]
            return _groups(keys, inputs[0], _DISTINCT if op.traits.passes_elements else _GROUPS)
        case RowCount.MATCHES:
            return largest * _JOINED
        case RowCount.PRODUCT:
            return rows[0] * rows[1]
        case RowCount.ONE:
            return _ONE
        case RowCount.UNKNOWN:
            return largest * _UNKNOWN
    return rows[0]


def _groups(keys: Sequence[Expr], source: _Estimate, default: Interval) -> Interval:
    counts = [
        distinct_values(source.statistics.get(key.name)) if isinstance(key, Col) else None for key in keys
    ]
    if not counts or None in counts:
        rows = source.rows * default
        return Interval(
            max(rows.lower, min(source.rows.lower, 1)),
            max(rows.upper, min(source.rows.upper, 1)),
            rows.confidence,
        )
    most = math.prod(count for count in counts if count is not None)
    return _at_most(source.rows, most) * Interval(0.3, 1, 0.8)


def _at_most(rows: Interval, most: float) -> Interval:
    return Interval(min(rows.lower, most), min(rows.upper, most), rows.confidence)


def _statistics(op: Operator, inputs: Sequence[_Estimate]) -> Mapping[str, ColumnStatistics]:
    if isinstance(op, ops.Read) and op.scan is not None:
        return op.scan.statistics
    if op.traits.passes_elements:
        return inputs[0].statistics if len(inputs) == 1 else {}
    return {
        name: known.statistics[source]
        for side, known in enumerate(inputs)
        if known.statistics
        for name, source in op.copied_columns(side).items()
        if source in known.statistics
    }
