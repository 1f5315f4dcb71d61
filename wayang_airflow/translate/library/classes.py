"""Making the rarer kinds of object: enum members, TypedDicts, and those of a plain class."""

from __future__ import annotations

import dataclasses
import enum
import typing
from collections.abc import Mapping, Sequence
from typing import Any

from wayang_airflow.translate.library import lookups
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import Struct, is_data, is_hand_written

#: Special names that change nothing about how an object is read, compared or tested.
_HARMLESS = {
    f"__{name}__"
    for name in (
        *("init", "repr", "str", "call", "module", "doc", "dict", "weakref"),
        *("annotations", "firstlineno", "static_attributes"),
    )
}


def construct(t: Trace, cls: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
    if type(cls) is enum.EnumMeta:
        return _member(t, cls, args, named)
    if typing.is_typeddict(cls):
        return t.call(dict, args, named)
    special = {name for base in cls.__mro__[:-1] for name in vars(base) if name.startswith("__")}
    is_plain = type(cls) is type and special <= _HARMLESS and not dataclasses.is_dataclass(cls)
    if not is_plain or not is_hand_written(cls.__init__):
        raise Refusal(f"a call to {cls.__name__}()")
    made = Struct(cls, {}, t.birth())
    if t.call(cls.__init__, (made, *args), named) is not None:
        raise Raises
    return made


def _member(t: Trace, cls: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """`cls(value)`. A value that no member has is left to Python, which may ask `_missing_`."""
    members = list(cls.__members__.values())
    if len(args) != 1 or named or not all(is_data(member._value_) for member in members):
        raise Refusal(f"making a {cls.__name__} from anything but one plain value")
    if any(type(member._value_) in (list, dict, set) for member in members):
        raise Refusal(f"making a {cls.__name__}, whose values cannot be hashed")
    if any("_missing_" in vars(base) for base in cls.__mro__ if base.__module__ != enum.__name__):
        raise Refusal(f"making a {cls.__name__}, which has its own _missing_()")
    table = {member._value_: member for member in members}
    return t.each(lambda value: value if type(value) is cls else lookups.item_of(t, table, value), args[0])
