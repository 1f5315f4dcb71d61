"""Constants that compare as a built-in value does: members of a str or int enum, and pendulum's times."""

from __future__ import annotations

import datetime
from collections.abc import Callable
from typing import Any

from wayang_airflow.expressions.functions.calendar import CLOCK_FIELDS
from wayang_airflow.translate.values import Struct, is_symbolic

_COMPARING = [f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge", "hash")]
_MOMENT = datetime.datetime
#: Each gives an instance of exactly that class, and calls no method of the subclass.
_COPIES: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    _MOMENT: lambda value: _MOMENT.combine(_MOMENT.date(value), _MOMENT.timetz(value)),
    datetime.date: lambda value: datetime.date.fromordinal(datetime.date.toordinal(value)),
}


def compared_as(value: Any) -> Any:
    """What stands for the value in a comparison. Most values stand for themselves."""
    cls = type(value)
    if is_symbolic(value) or cls is bool or cls in _COPIES:
        return value
    if cls is datetime.time and value.tzinfo is None:
        return Struct(cls, {part: getattr(value, part) for part in CLOCK_FIELDS})
    base = next((base for base in _COPIES if issubclass(cls, base)), None)
    if base is None or any(getattr(cls, name) is not getattr(base, name) for name in _COMPARING):
        return value
    return _COPIES[base](value)
