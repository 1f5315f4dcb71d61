"""What the functions' Python references share."""

from __future__ import annotations

import datetime as dt
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.values import integer_range

_NAN, _NULL = (1,), (2,)


class Failure(Exception):
    def __init__(self, cause: str, shown: str = "") -> None:
        self.cause, self.shown = cause, shown


def first_failure(values: Iterable[Any]) -> Failure | None:
    return next((value for value in values if type(value) is Failure), None)


def order_key(value: Any) -> tuple[Any, ...]:
    """Hashable, and ordered as SQL orders: NaN equals itself above all numbers, and NULL is last."""
    if value is None:
        return _NULL
    if isinstance(value, list | tuple | dict):
        return (0, tuple(map(order_key, value.values() if isinstance(value, dict) else value)))
    if isinstance(value, dt.datetime) and value.tzinfo:
        # Python compares two times of one zone by their clocks.
        return (0, value.astimezone(dt.UTC))
    return (0, value) if value == value else _NAN


def sorted_by(rows: Iterable[Sequence[Any]], descending: Sequence[bool]) -> list[Any]:
    """By their first items, one for each of `descending`. NULL is last in both directions."""
    result = list(rows)
    for at, down in reversed(list(enumerate(descending))):
        result.sort(key=lambda row: ((row[at] is None) != down, order_key(row[at])), reverse=down)
    return result


@functools.cache
def fits(arrow: pa.DataType) -> Callable[[Any], bool]:
    """Whether an integer or decimal type has room for a value."""
    if pa.types.is_integer(arrow):
        return integer_range(arrow).__contains__
    limit = 10 ** (arrow.precision - arrow.scale)
    return lambda value: bool(-limit < value < limit)


def checked(value: Any, arrow: pa.DataType) -> Any:
    if not fits(arrow)(value):
        raise Failure("overflow")
    return value


@dataclass(frozen=True)
class Total:
    """An aggregate. It takes a group's values in parts, without NULLs. Its state starts as None."""

    add: Callable[[Any, Sequence[Any]], Any]
    finish: Callable[[Any], Any] = lambda state: state
    of_nothing: Any = None

    def with_values(self, state: Any, values: Iterable[Any]) -> Any:
        present = [value for value in values if value is not None]
        return self.add(state, present) if present else state

    def result(self, state: Any) -> Any:
        return self.of_nothing if state is None else self.finish(state)
