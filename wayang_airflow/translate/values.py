"""What a name can stand for while a function is read. Anything that is not symbolic is a constant."""

from __future__ import annotations

import collections
import dataclasses
import datetime
import inspect
import itertools
import re
import types as python_types
import zoneinfo
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow as pa
from pyarrow import types

from wayang_airflow.expressions.values import (
    BOOLEAN,
    DATE,
    DURATION,
    FLOAT64,
    INSTANT,
    INT64,
    STRING,
    TIMESTAMP,
)
from wayang_airflow.plan.python_calls import PythonCall
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.json_layout import JsonLayout
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.terms import FALSE, TRUE, both, choose, either, negate
from wayang_airflow.types.equality import is_generated
from wayang_airflow.types.record import Record, make_record

NUMBERS = ("bool", "int", "float", "decimal")
MOMENTS = ("date", "datetime", "instant")
DICTS = (dict, collections.OrderedDict, python_types.MappingProxyType, collections.defaultdict)
#: The descriptors that only hold a value, such as slots.
STORED = (python_types.MemberDescriptorType, python_types.GetSetDescriptorType)
_MOST_ALTERNATIVES = 64
#: Tells which of two events in the reading of a function came first.
tick = itertools.count(1).__next__
_TERM_KINDS = {
    BOOLEAN: "bool",
    INT64: "int",
    FLOAT64: "float",
    STRING: "str",
    DATE: "date",
    TIMESTAMP: "datetime",
    INSTANT: "instant",
    DURATION: "timedelta",
}
_CONSTANT_KINDS: dict[type, str] = {
    type(None): "None",
    Decimal: "decimal",
    **{cls: cls.__name__ for cls in (bool, int, float, str, datetime.date, datetime.timedelta)},
}
#: The class that each kind of column value has in Python.
CLASSES: dict[str, type] = {
    **{cls.__name__: cls for cls in (bool, int, float, str, list, datetime.date, datetime.timedelta)},
    "decimal": Decimal,
    "datetime": datetime.datetime,
    "instant": datetime.datetime,
}
_ATOMS = {*_CONSTANT_KINDS, bytes, range, slice, re.Pattern, re.Match, re.RegexFlag}
_ATOMS |= {datetime.datetime, datetime.time, datetime.timezone, zoneinfo.ZoneInfo}


class Symbolic:
    """A value that differs from row to row, or is made while the function runs."""

    #: What notes call it.
    kind = "value"


@dataclass(frozen=True, eq=False)
class ListLoop:
    """`item` takes each value of the list `items`, whose length differs from row to row."""

    items: Term
    item: Term


@dataclass(frozen=True, eq=False)
class Birth:
    """Where the function made an object. Only such objects may be changed."""

    path: tuple[Term, ...]
    loop: ListLoop | None
    at: int


@dataclass(eq=False)
class Struct(Symbolic):
    """A tuple (its keys are positions), named tuple, Record, dict, dataclass or function object."""

    cls: type
    fields: dict[Any, Any]
    birth: Birth | None = None

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.cls.__name__

    @property
    def items(self) -> list[Any]:
        return list(self.fields.values())


@dataclass(frozen=True, eq=False)
class ConditionalItem:
    """An item that is there when `condition` holds; with a loop, one for each of its turns."""

    value: Any
    condition: Term = TRUE
    loop: ListLoop | None = None

    def where(self, condition: Term, loop: ListLoop | None = None) -> ConditionalItem:
        """The same item under one more condition, and perhaps for each turn of a loop."""
        if self.loop and self.loop.item.variables & condition.variables:
            raise Refusal("a loop over a list within a loop over the same list")
        return ConditionalItem(self.value, both(condition, self.condition), loop or self.loop)


class Items(Symbolic):
    """A list, a set that is only searched, a view of a dict, or an iterator."""

    def __init__(
        self, entries: list[ConditionalItem], kind: str = "list", birth: Birth | None = None
    ) -> None:
        self._entries, self.kind, self.birth = entries, kind, birth
        self.made_at = self.read_at = tick()
        self.is_spent = False
        #: For an iterator: the objects and variables that Python looks at only when it is asked for an item.
        self.reads: set[Any] = set()

    @property
    def entries(self) -> list[ConditionalItem]:
        """Every look is noted, since a loop may not read the list that it fills."""
        self.read_at = tick()
        return self._entries

    def add(self, new: list[ConditionalItem], condition: Term, loop: ListLoop | None) -> None:
        if loop and (len(new) > 1 or any(e.loop for e in new) or any(e.loop is loop for e in self._entries)):
            raise Refusal("several items for each turn of a loop over a list of unknown length")
        self._entries += [entry.where(condition, loop) for entry in new]


class JsonList(Items):
    """`read` gives the value that an item of the list `column` stands for."""

    def __init__(self, entry: ConditionalItem, column: Term, read: Callable[[Term], Any]) -> None:
        super().__init__([entry])
        self.column, self.read = column, read


@dataclass(eq=False)
class Mixed(Symbolic):
    """Values that share no column type. Exactly one of the conditions holds."""

    options: list[tuple[Term, Any]]


@dataclass(eq=False)
class Method(Symbolic):
    receiver: Any
    name: str
    kind = "method"


@dataclass(eq=False)
class Bound(Symbolic):
    function: Any
    receiver: Any
    kind = "method"


@dataclass(eq=False)
class PythonValue(Symbolic):
    """An object that no column holds, from a call that stays Python. Only further such calls read it."""

    call: PythonCall
    #: Where it was made, and the rows on which that failed.
    path: tuple[Term, ...]
    failure: Term
    #: Those that the engine can compute by itself.
    attributes: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def kind(self) -> str:  # type: ignore[override]
        return f"{getattr(self.call.gives, '__name__', 'Python')} value"


@dataclass(eq=False)
class EncodedText(Symbolic):
    """A text as UTF-8."""

    text: Term
    kind = "bytes"


@dataclass(eq=False)
class NumpyBool(Symbolic):
    """No column holds it, but an engine can tell whether it is true."""

    holds: Term
    kind = "NumPy value"


@dataclass(eq=False)
class JsonObject(Symbolic):
    """A dict from `json.loads`. The struct `value` has the keys that the function looks up."""

    value: Term
    layout: JsonLayout
    may_be_empty: Term
    kind = "JSON value"


@dataclass(eq=False)
class Unusable(Symbolic):
    """Refuses the function if it is ever read."""

    construct: str


#: A local that has no value yet.
UNBOUND = Symbolic()
#: An argument that was not given, where None would be a value.
ABSENT: Any = object()


class NotConstant(Exception):
    pass


def tuple_of(items: Sequence[Any]) -> Struct:
    return Struct(tuple, dict(enumerate(items)))


def is_symbolic(value: Any) -> bool:
    return isinstance(value, Term | Symbolic)


def kind_of(value: Any) -> str:
    """The name of a value's type. Only exact built-in classes get the names that the tables know."""
    if isinstance(value, Term):
        if types.is_decimal128(value.type) and value.type.scale >= 0:
            return "decimal"
        return "list" if types.is_list(value.type) else _TERM_KINDS.get(value.type, f"{value.type} value")
    if isinstance(value, Struct) and value.cls not in (tuple, dict, Record):
        return f"{value.kind} object"
    if isinstance(value, Symbolic):
        return value.kind
    cls = type(value)
    if cls is datetime.datetime:
        return "datetime" if value.utcoffset() is None else "instant"
    if cls in (list, tuple, set, frozenset, range, bytes, *DICTS):
        return "dict" if cls in DICTS else cls.__name__
    return _CONSTANT_KINDS.get(cls, "pattern" if cls is re.Pattern else f"{cls.__name__} object")


def is_data(value: Any) -> bool:
    """Whether computing with a constant runs none of the user's code, and uses nothing up."""
    cls = type(value)
    if cls in _ATOMS:
        return True
    if cls in (tuple, list, set, frozenset) or (isinstance(value, tuple) and is_simple_class(cls)):
        return all(map(is_data, value))
    return cls in DICTS[:-1] and all(map(is_data, value.items()))


_SPECIAL = "eq ne lt le gt ge hash bool len getitem iter contains getattr getattribute setattr new".split()  # noqa: SIM905


def is_simple_class(cls: type) -> bool:
    """A Record, named tuple or dataclass whose comparisons, items and attributes are the standard ones."""
    if cls in (tuple, dict) or issubclass(cls, Record):
        return True
    base = tuple if issubclass(cls, tuple) else object
    if base is tuple:
        if not hasattr(cls, "_fields"):
            return False
    elif not dataclasses.is_dataclass(cls) or not all(
        field.compare and not is_descriptor(cls, field.name) for field in dataclasses.fields(cls)
    ):
        return False
    methods = ((getattr(cls, f"__{name}__", None), getattr(base, f"__{name}__", None)) for name in _SPECIAL)
    return all(own is None or own is standard or is_generated(own) for own, standard in methods)


def is_descriptor(cls: type, name: str) -> bool:
    """Whether setting this attribute does more than store the value."""
    found = inspect.getattr_static(cls, name, None)
    return hasattr(type(found), "__set__") and not isinstance(found, STORED)


def is_hand_written(function: Any) -> bool:
    return hasattr(function, "__code__") and not is_generated(function)


def structure(value: Any) -> Any:
    """A constant tuple, dict or dataclass as a Struct; anything else as it is."""
    cls = type(value)
    if cls in _ATOMS or is_symbolic(value) or isinstance(value, type) or not is_simple_class(cls):
        return value
    if cls is tuple:
        return tuple_of(value)
    if cls is dict:
        return Struct(dict, dict(value))
    if isinstance(value, Record):
        return Struct(Record, value.as_dict())
    if isinstance(value, tuple):
        return Struct(cls, dict(zip(cls._fields, value)))
    fields = {field.name: getattr(value, field.name, UNBOUND) for field in dataclasses.fields(value)}
    return Struct(cls, fields) if getattr(value, "__dict__", fields).keys() == fields.keys() else value


def is_struct_column(value: Any) -> bool:
    return isinstance(value, Term) and types.is_struct(value.type)


def constant(value: Any) -> Any:
    """The plain data that a value stands for on every row."""
    if isinstance(value, Struct) and value.cls is dict:
        return {key: constant(item) for key, item in value.fields.items()}
    if isinstance(value, Struct) and issubclass(value.cls, tuple):
        items = [constant(item) for item in value.items]
        return (
            make_record(tuple(value.fields), items)
            if value.cls is Record
            else tuple.__new__(value.cls, items)
        )
    if isinstance(value, Items) and value.kind == "list" and is_fixed(value.entries):
        return [constant(entry.value) for entry in value.entries]
    if isinstance(value, Term) and value.function == "lit" and not types.is_list(value.type):
        return value.value
    if is_symbolic(value) or not is_data(value):
        raise NotConstant
    return value


def is_fixed(entries: Sequence[ConditionalItem]) -> bool:
    return all(entry.condition is TRUE and entry.loop is None for entry in entries)


def options_of(value: Any) -> list[tuple[Term, Any]]:
    return value.options if isinstance(value, Mixed) else [(TRUE, value)]


def values_in(value: Any) -> Iterator[Any]:
    """The value and all that it holds."""
    if isinstance(value, Struct):
        inner = value.items
    elif isinstance(value, Items):
        inner = [entry.value for entry in value.entries]
    elif isinstance(value, Mixed):
        inner = [option for _, option in value.options]
    else:
        inner = [value.receiver] if isinstance(value, Method | Bound) else []
    yield value
    for item in inner:
        yield from values_in(item)


def with_leaves(value: Any, change: Callable[[Term], Term]) -> Any:
    """A copy of a term or a Struct of them, with each term changed."""
    if isinstance(value, Struct):
        return Struct(value.cls, {name: with_leaves(item, change) for name, item in value.fields.items()})
    if isinstance(value, Symbolic):
        raise Refusal(f"choosing a {kind_of(value)} among a group's rows")
    return change(value) if isinstance(value, Term) else value


def objects_in(value: Any) -> Iterator[Struct | Items]:
    return (found for found in values_in(value) if isinstance(found, Struct | Items))


def forbid_changes(*values: Any) -> None:
    """For objects of which we hold a copy where Python shares them, or the reverse."""
    for value in values:
        for made in objects_in(value):
            made.birth = None


def folded(result: Any, *operands: Any) -> Any:
    """What Python computed from the operands' `constant` copies. It may hold those copies."""
    if _holds_mutable(result):
        forbid_changes(*operands)
    return result


def _holds_mutable(value: Any) -> bool:
    return any(map(_holds_mutable, value)) if isinstance(value, tuple) else type(value) in (list, dict)


def merge(condition: Term, then: Any, otherwise: Any) -> Any:
    """`then if condition else otherwise`, for values of any kind."""
    if condition is TRUE or then is otherwise:
        return then
    if condition is FALSE:
        return otherwise
    ours, theirs = options_of(then), options_of(otherwise)
    if len(ours) == len(theirs) == 1:  # None joins any column type
        for value, other in ((then, otherwise), (otherwise, then)):
            if value is None and (arrow := _column_type(other)) is not None:
                null = terms.lit(None, arrow)
                return choose(condition, *((null, other) if then is None else (other, null)))
    by_shape = {_shape(value): (holds, value) for holds, value in theirs}
    if len(by_shape) < len(theirs):
        raise Refusal("a choice between objects, of which one then gets the fields of another")
    options = []
    for holds, value in ours:
        other_holds, other = by_shape.pop(_shape(value), (FALSE, value))
        options.append((choose(condition, holds, other_holds), _merge_alike(condition, value, other)))
    options += [(both(negate(condition), holds), value) for holds, value in by_shape.values()]
    options = [(holds, value) for holds, value in options if holds is not FALSE]
    if len(options) > _MOST_ALTERNATIVES:
        raise Refusal("a value with too many alternatives")
    return options[0][1] if len(options) == 1 else Mixed(options)


def merge_all(options: Sequence[tuple[Term, Any]]) -> Any:
    """The value of the first option whose condition holds; the last one needs none."""
    result = options[-1][1]
    for condition, value in reversed(options[:-1]):
        result = merge(condition, value, result)
    return result


def where(value: Any, is_wanted: Callable[[Any], Term]) -> Term:
    return either(*(both(holds, is_wanted(option)) for holds, option in options_of(value)))


def _column_type(value: Any) -> pa.DataType | None:
    return value.type if isinstance(value, Term) else terms.literal_type(value)


def _shape(value: Any) -> Hashable:
    """Values of one shape merge into one value."""
    if (arrow := _column_type(value)) is not None:
        return ("decimal", arrow.scale) if types.is_decimal128(arrow) else arrow
    struct = structure(value)
    return (struct.cls, repr(list(struct.fields))) if isinstance(struct, Struct) else id(value)


def _merge_alike(condition: Term, then: Any, otherwise: Any) -> Any:
    if then is otherwise:
        return then
    if _column_type(then) is None:
        ours, theirs = structure(then), structure(otherwise)
        ours.birth = theirs.birth = None  # the result is a copy, which would not see a later change
        return Struct(ours.cls, {k: merge(condition, v, theirs.fields[k]) for k, v in ours.fields.items()})
    then, otherwise = terms.lit(then), terms.lit(otherwise)
    if then.type != otherwise.type:
        widest = max(then.type, otherwise.type, key=lambda arrow: arrow.precision)
        then, otherwise = terms.cast(then, widest), terms.cast(otherwise, widest)
    result = choose(condition, then, otherwise)
    return result.value if result.function == "lit" else result
