"""Decides from statistics or partition values whether any row can meet a condition. In doubt, one can."""

from __future__ import annotations

import bisect
import datetime
import decimal
import functools
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pyarrow import DataType, types

from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit

#: Whether some row may make a condition true, and whether some may make it false. NULL is neither.
Outcomes = tuple[bool, bool]

_ANY: Outcomes = (True, True)
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_DEEPEST = 100


@dataclass(frozen=True)
class ColumnRange:
    """What a column may hold. The bounds are Python values, need not be tight, and are None when unknown."""

    minimum: Any = None
    maximum: Any = None
    has_nulls: bool = True
    #: Whether it may hold anything but NULL.
    has_values: bool = True
    #: Bounds leave NaN out. This counts only for floats.
    has_nans: bool = True

    @classmethod
    def of_value(cls, value: Any) -> ColumnRange:
        """A column that holds this one value, as a partition column does."""
        return cls(value, value, value is None, value is not None, value != value)


def may_match(conditions: Iterable[Expr], ranges: Mapping[str, ColumnRange]) -> bool:
    """False only when no row within `ranges` meets all the bound `conditions`."""
    return all(_may_be(True, condition, ranges, 0) for condition in conditions)


def _may_be(wanted: bool, expr: Expr, ranges: Mapping[str, ColumnRange], depth: int) -> bool:
    if depth > _DEEPEST:
        return True
    if isinstance(expr, Call):
        if expr.function in ("and", "or"):
            combine = all if (expr.function == "and") == wanted else any
            return combine(_may_be(wanted, part, ranges, depth + 1) for part in _operands(expr))
        if expr.function == "not":
            return _may_be(not wanted, expr.args[0], ranges, depth + 1)
        if expr.function == "coalesce" and len(expr.args) == 2 and _constant(expr.args[1]) is False:
            return not wanted or _may_be(True, expr.args[0], ranges, depth + 1)
    return _outcomes(expr, ranges)[not wanted]


def _outcomes(expr: Expr, ranges: Mapping[str, ColumnRange]) -> Outcomes:
    match expr:
        case Call(function, (left, right)) if function in _MIRRORED:
            if (value := _constant(right)) is not None:
                return _compare(function, _range(left, ranges), value)
            return _compare(_MIRRORED[function], _range(right, ranges), _constant(left))
        case Lit(value):
            return (value is True, value is False) if value is None or isinstance(value, bool) else _ANY
        case Col():
            return _compare("eq", _range(expr, ranges), True)
        case Call("is_null", (inner,)):
            column = _range(inner, ranges)
            return column.has_nulls, column.has_values
        case Call("is_in", (inner, *choices)) if choices:
            column = _range(inner, ranges)
            trues, falses = zip(*(_compare("eq", column, _constant(choice)) for choice in choices))
            return any(trues), all(falses)
        case Call("in_list", (inner, listed)):
            column = _range(inner, ranges)
            return _compare("eq", column, _nearest(listed, column.minimum))[0], True
        case Call("starts_with", (inner, Lit(str(start)))):
            column = _range(inner, ranges)
            low, high = (v[: len(start)] if isinstance(v, str) else None for v in _bounds(column))
            return _compare("eq", replace(column, minimum=low, maximum=high), start)
    return _ANY


def _nearest(choices: Expr, minimum: Any) -> Any:
    """The first choice that is not below `minimum`, or else the last. None if that cannot be told."""
    ordered = _ordered(choices)
    if not ordered or not _comparable(minimum, ordered[0]):
        return None
    return ordered[min(bisect.bisect_left(ordered, minimum), len(ordered) - 1)]


@functools.lru_cache(maxsize=4)
def _ordered(choices: Expr) -> list[Any]:
    """Empty if NaN is among them, which has no place in an order."""
    return sorted(choices.value) if all(choice == choice for choice in choices.value) else []


def _operands(chain: Call) -> Iterator[Expr]:
    pending = list(reversed(chain.args))
    while pending:
        node = pending.pop()
        if isinstance(node, Call) and node.function == chain.function:
            pending.extend(reversed(node.args))
        else:
            yield node


def _bounds(column: ColumnRange) -> tuple[Any, Any]:
    return column.minimum, column.maximum


def _compare(function: str, column: ColumnRange, value: Any) -> Outcomes:
    if value is None or value != value:
        return _ANY
    if not column.has_values:
        return False, False
    low, high = (bound if _comparable(bound, value) else None for bound in _bounds(column))
    below, above = low is None or low < value, high is None or high > value
    equal = (low is None or low <= value) and (high is None or high >= value)
    true, false = {
        "eq": (equal, below or above),
        "ne": (below or above, equal),
        "lt": (below, equal or above),
        "le": (below or equal, above),
        "gt": (above, below or equal),
        "ge": (above or equal, below),
    }[function]
    if column.has_nans and isinstance(value, float):
        # SQL puts NaN above all numbers, and Python makes it fail each comparison: allow for both.
        return true or function in ("ne", "gt", "ge"), True
    return true, false


def _comparable(bound: Any, value: Any) -> bool:
    if bound is None or bound != bound:
        return False
    if isinstance(bound, datetime.datetime) and isinstance(value, datetime.datetime):
        return (bound.tzinfo is None) == (value.tzinfo is None)
    if {type(bound), type(value)} == {int, decimal.Decimal}:
        return True
    return type(bound) is type(value) and not isinstance(bound, list | tuple | dict)


def _constant(expr: Expr) -> Any:
    """The value of a literal, as its type holds it; None for anything else."""
    if isinstance(expr, Call) and expr.function == "cast" and isinstance(expr.args[0], Lit):
        value = _constant(expr.args[0])
        return _widened(value, expr.type) if value is not None and expr.type is not None else None
    if not isinstance(expr, Lit):
        return None
    value, arrow = expr.value, expr.type
    if arrow is not None and types.is_floating(arrow) and isinstance(value, int | float):
        if types.is_float32(arrow):
            return struct.unpack("f", struct.pack("f", value))[0] if abs(value) < 3e38 else None
        return float(value)
    return value


def _range(expr: Expr, ranges: Mapping[str, ColumnRange]) -> ColumnRange:
    match expr:
        case Col(name) if name in ranges:
            return ranges[name]
        case Call("cast", (Col(name),), target) if name in ranges and target is not None:
            low, high = (None if v is None else _widened(v, target) for v in _bounds(ranges[name]))
            return replace(ranges[name], minimum=low, maximum=high)
    return ColumnRange()


def _widened(value: Any, target: DataType) -> Any:
    """`value` after a cast that keeps the order of values; None after any other."""
    if type(value) is int and (types.is_integer(target) or types.is_decimal(target)):
        return value
    if type(value) in (int, float) and types.is_float64(target):
        return float(value)
    if isinstance(value, decimal.Decimal) and types.is_decimal(target):
        return value if -int(value.as_tuple().exponent) <= target.scale else None
    if type(value) is datetime.date and types.is_string(target):
        return value.isoformat()
    if type(value) is datetime.date and types.is_timestamp(target) and target.tz is None:
        return datetime.datetime.combine(value, datetime.time())
    if isinstance(value, datetime.datetime) and types.is_timestamp(target) and target.unit in ("us", "ns"):
        return value if (value.tzinfo is None) == (target.tz is None) else None
    return None
