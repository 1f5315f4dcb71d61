"""PyIceberg's filters as our column expressions, so that they mean what any other filter means."""

from __future__ import annotations

import functools
import operator
import uuid
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from typing import Any

from wayang_airflow.core.errors import PlanError
from wayang_airflow.expressions.columns.column import Column, col, lit

_EPOCH = datetime(1970, 1, 1)
_TESTS: dict[str, Callable[..., Column]] = {
    "IsNull": Column.is_null,
    "NotNull": Column.is_not_null,
    "IsNaN": Column.is_nan,
    "NotNaN": Column.is_not_nan,
    "EqualTo": operator.eq,
    "NotEqualTo": operator.ne,
    "LessThan": operator.lt,
    "LessThanOrEqual": operator.le,
    "GreaterThan": operator.gt,
    "GreaterThanOrEqual": operator.ge,
    "StartsWith": lambda column, start: column.str.starts_with(start),
    "NotStartsWith": lambda column, start: ~column.str.starts_with(start),
    "In": lambda column, *choices: column.is_in(list(choices)),
    "NotIn": lambda column, *choices: ~column.is_in(list(choices)),
}
_VALUES: dict[str, Callable[[Any], Any]] = {
    "DateLiteral": lambda days: date(1970, 1, 1) + timedelta(days),
    "TimestampLiteral": lambda micros: _EPOCH + timedelta(microseconds=micros),
    "UUIDLiteral": lambda raw: str(uuid.UUID(bytes=raw)),
    "TimeLiteral": lambda micros: (_EPOCH + timedelta(microseconds=micros)).time(),
}


def all_of(filters: Any) -> Column | None:
    """One filter or several, ANDed. None when there is none."""
    if filters is None:
        return None
    several = (
        isinstance(filters, Iterable) and not isinstance(filters, str | Column) and not _is_iceberg(filters)
    )
    conditions = [_condition(one) for one in (filters if several else [filters])]
    return functools.reduce(operator.and_, conditions) if conditions else None


def _is_iceberg(value: Any) -> bool:
    return type(value).__module__.startswith("pyiceberg.expressions")


def _condition(given: Any) -> Column:
    if isinstance(given, Column):
        return given
    return _convert(_parse(given) if isinstance(given, str) else given)


def _parse(text: str) -> Any:
    from pyiceberg.expressions.parser import parse
    from pyparsing import ParseBaseException

    try:
        return parse(text)
    except (ParseBaseException, ValueError, RecursionError) as error:
        raise PlanError(
            f"Cannot read the filter {text!r}: {error}. "
            "Write it as \"day >= '2024-01-01' AND id IN (1, 2)\", or as a column expression."
        ) from None


def _convert(expression: Any) -> Column:
    kind = type(expression).__name__ if _is_iceberg(expression) else ""
    if kind in ("AlwaysTrue", "AlwaysFalse"):
        return lit(kind == "AlwaysTrue")
    if kind in ("And", "Or"):
        return (operator.and_ if kind == "And" else operator.or_)(
            _convert(expression.left), _convert(expression.right)
        )
    if kind == "Not":
        return ~_convert(expression.child)
    if kind not in _TESTS:
        raise PlanError(
            "filter_expressions takes column expressions, PyIceberg's unbound expressions or their text, "
            f"not {type(expression).__name__}. For a function, use .filter(...) on the result."
        )
    literals = [expression.literal] if hasattr(expression, "literal") else getattr(expression, "literals", ())
    return _TESTS[kind](col(expression.term.name), *sorted(map(_value, literals)))


def _value(literal: Any) -> Any:
    convert = _VALUES.get(type(literal).__name__)
    return literal.value if convert is None else convert(literal.value)
