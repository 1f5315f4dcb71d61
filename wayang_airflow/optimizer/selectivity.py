"""The share of rows that meets a condition, from column statistics."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from wayang_airflow.core.intervals import Interval
from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit, conjuncts
from wayang_airflow.plan.sources import ColumnStatistics

Statistics = Mapping[str, ColumnStatistics]

_UNKNOWN = Interval(0.1, 1, 0.7)
_UNKNOWN_EQUALITY = Interval(0.001, 0.5, 0.6)
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_DEEPEST = 20


def selectivity(condition: Expr, statistics: Statistics, depth: int = 0) -> Interval:
    """Takes conditions on different columns to be independent, and values to be evenly spread."""
    share = Interval.of_exactly(1)
    # Bounds on one column are not independent: `between` is two of them.
    ranges: dict[str, tuple[float, float]] = {}
    for part in conjuncts(condition):
        if (found := _range(part, statistics)) is None:
            share *= _share(part, statistics, depth) if depth < _DEEPEST else _UNKNOWN
        else:
            name, start, end = found
            low, high = ranges.get(name, (0, 1))
            ranges[name] = max(low, start), min(high, end)
    for name, (low, high) in ranges.items():
        share *= _about(max(high - low, 0.001) * (1 - (statistics[name].null_share or 0)))
    return share


def distinct_values(statistics: ColumnStatistics | None) -> float | None:
    """At most how many different values the column has."""
    if statistics is None:
        return None
    if statistics.distinct is not None:
        return max(statistics.distinct, 1)
    low, high = statistics.minimum, statistics.maximum
    if low is not None and low == high:
        return 1
    if type(low) is type(high) and type(low) in (int, bool, datetime.date):
        return _position(high) - _position(low) + 1
    return None


def _share(part: Expr, statistics: Statistics, depth: int) -> Interval:
    match part:
        case Call("not", (inner,)):
            return _complement(selectivity(inner, statistics, depth + 1))
        case Call("or", (left, right)):
            misses = [_complement(selectivity(side, statistics, depth + 1)) for side in (left, right)]
            return _complement(misses[0] * misses[1])
        case Call("is_null", (Col(name),)) if name in statistics and statistics[name].null_share is not None:
            return _about(statistics[name].null_share or 0)
        case Call("ne", arguments):
            return _complement(_share(Call("eq", arguments), statistics, depth))
        case Call("is_in" | "in_list", (Col(name), Lit(tuple(choices)))):
            count = distinct_values(statistics.get(name))
            return _UNKNOWN if count is None else _about(min(len(choices) / count, 1))
        case Call("eq" | "is_in", (Col(name), *values)) if all(isinstance(value, Lit) for value in values):
            count = distinct_values(statistics.get(name))
            return _UNKNOWN_EQUALITY if count is None else _about(min(len(values) / count, 1))
        case Call("eq" | "is_null"):
            return _UNKNOWN_EQUALITY
    return _UNKNOWN


def _range(part: Expr, statistics: Statistics) -> tuple[str, float, float] | None:
    """The stretch of a column's span, from 0 to 1, that a comparison with a literal keeps."""
    match part:
        case Call("lt" | "le" | "gt" | "ge", (Col(name), Lit(value))):
            function = part.function
        case Call("lt" | "le" | "gt" | "ge" as mirrored, (Lit(value), Col(name))):
            function = _MIRRORED[mirrored]
        case _:
            return None
    known = statistics.get(name, ColumnStatistics())
    values = known.minimum, known.maximum, value
    if not all(isinstance(v, int | float | Decimal | datetime.date) for v in values):
        return None
    low, high, point = map(_position, values)
    if not (low < high and abs(high - low) < float("inf") and point == point):
        return None
    cut = min(max((point - low) / (high - low), 0), 1)
    return (name, 0, cut) if function in ("lt", "le") else (name, cut, 1)


def _position(value: Any) -> float:
    if isinstance(value, datetime.datetime):
        return value.toordinal() + (value.hour * 3600 + value.minute * 60 + value.second) / 86400
    return value.toordinal() if isinstance(value, datetime.date) else float(value)


def _about(share: float) -> Interval:
    """Real values are skewed, so the interval is wide, and wider towards fewer rows."""
    return Interval.of_exactly(1) if share >= 1 else Interval(share / 5, min(share * 2, 1), 0.8)


def _complement(share: Interval) -> Interval:
    return Interval(1 - share.upper, 1 - share.lower, share.confidence)
