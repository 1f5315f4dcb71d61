"""The names, and perhaps the types, that a user declares for Records."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import functools
import sys
import typing
from typing import TYPE_CHECKING, Any

from wayang_airflow.core.errors import PlanError
from wayang_airflow.types.record import record_class

if TYPE_CHECKING:
    import pyarrow as pa

_ALIASES = {
    bool: "bool",
    int: "int64",
    float: "float64",
    str: "string",
    bytes: "binary",
    datetime.date: "date32",
    datetime.datetime: "timestamp[us]",
    datetime.time: "time64[us]",
    datetime.timedelta: "duration[us]",
}


class RecordType:
    """Field names, with a Python or Arrow type for those that are given as keywords.

    >>> RecordType("id", amount=float).field_names
    ['id', 'amount']
    """

    def __init__(self, /, *names: str, **typed: Any) -> None:
        if len(names) == 1 and isinstance(names[0], list | tuple):
            names = tuple(names[0])
        if not all(isinstance(name, str) for name in names) or not (names or typed):
            raise PlanError('A RecordType takes names, as in RecordType("a", "b") or RecordType(a=int).')
        record_class((*names, *typed))
        self._declared = {**dict.fromkeys(names), **typed}

    @property
    def field_names(self) -> list[str]:
        return list(self._declared)

    @property
    def _decimal_names(self) -> list[str]:
        """The fields declared as Decimal, whose digits come from the data."""
        return [name for name, declared in self._declared.items() if declared is decimal.Decimal]

    @functools.cached_property
    def arrow_types(self) -> list[pa.DataType | None]:
        """None for a field whose type comes from the data."""
        found = []
        for name, declared in self._declared.items():
            try:
                found.append(None if declared in (None, decimal.Decimal) else arrow_type_of(declared))
            except PlanError as error:
                raise PlanError(f'Field "{name}" of {self!r}: {error}') from None
        return found

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RecordType) and list(self._declared.items()) == list(other._declared.items())

    def __hash__(self) -> int:
        return hash(tuple(self._declared))

    def __repr__(self) -> str:
        fields = (
            repr(name) if declared is None else f"{name}={getattr(declared, '__name__', declared)}"
            for name, declared in self._declared.items()
        )
        return f"RecordType({', '.join(fields)})"


def as_record_type(value: Any) -> RecordType | None:
    """From a RecordType, an Arrow schema, or a dataclass, named tuple or TypedDict class; otherwise None."""
    if isinstance(value, RecordType):
        return value
    if not isinstance(value, type):
        is_schema = hasattr(value, "names") and hasattr(value, "types")
        return RecordType(**dict(zip(value.names, value.types))) if is_schema else None
    names: Any
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
    else:
        names = value.__annotations__ if typing.is_typeddict(value) else getattr(value, "_fields", ())
    return RecordType(**{name: _column_type(_annotation(value, name)) for name in names}) if names else None


def _annotation(cls: type, name: str) -> Any:
    """Field by field, so that one name which only type checkers can see does not cost the others' types."""
    for owner in cls.__mro__:
        if name in (annotations := getattr(owner, "__annotations__", {})):
            alone = type(name, (), {"__annotations__": {name: annotations[name]}})
            try:
                return typing.get_type_hints(
                    alone, getattr(sys.modules.get(owner.__module__), "__dict__", {})
                )[name]
            except NameError:
                return None
    return None


def _column_type(annotation: Any) -> Any:
    """None where the annotation does not settle the column's type, which then comes from the data."""
    arguments = [argument for argument in typing.get_args(annotation) if argument is not type(None)]
    if len(arguments) == 1 and typing.get_origin(annotation) is list:
        return annotation if _column_type(arguments[0]) not in (None, decimal.Decimal) else None
    if len(arguments) == 1 and type(None) in typing.get_args(annotation):
        return _column_type(arguments[0])
    return annotation if annotation in (*_ALIASES, decimal.Decimal) else None


def arrow_type_of(declared: Any) -> pa.DataType:
    """The normalized Arrow type for an Arrow type, its name, or a Python type such as `list[int]`."""
    import pyarrow as pa

    from wayang_airflow.types.widening import normalize

    if isinstance(declared, pa.DataType):
        return normalize(declared)
    arguments = [argument for argument in typing.get_args(declared) if argument is not type(None)]
    if len(arguments) == 1 and typing.get_origin(declared) is list:
        return pa.list_(arrow_type_of(arguments[0]))
    if len(arguments) == 1 and type(None) in typing.get_args(declared):
        return arrow_type_of(arguments[0])
    by_name = {python.__name__: alias for python, alias in _ALIASES.items()}
    alias = (
        _ALIASES.get(declared) if isinstance(declared, type) else by_name.get(str(declared), str(declared))
    )
    try:
        return normalize(pa.type_for_alias(alias or ""))
    except ValueError:
        raise PlanError(
            f"{declared!r} is not a column type. Use {', '.join(by_name)}, "
            "or an Arrow type such as pa.decimal128(12, 2)."
        ) from None
