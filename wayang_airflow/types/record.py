"""The elements that sources and operators produce: Record, Tuple2, Edge and PageRank."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple

from wayang_airflow.core.errors import PlanError, suggest

try:
    from _collections import _tuplegetter
except ImportError:  # only CPython has the fast descriptor behind named tuples

    def _tuplegetter(index: int, doc: str) -> Any:
        return property(lambda record: _item(record, index), doc=doc)


_item = tuple.__getitem__
_RESERVED = ("as_dict", "get_field", "_names", "_positions", "_in_name_order")


class Tuple2(NamedTuple):
    """A pair, as joins give it. It unpacks and compares like a tuple."""

    field0: Any
    field1: Any


class Edge(NamedTuple):
    """A directed edge, for `page_rank`."""

    source: Any
    target: Any


class PageRank(NamedTuple):
    """A vertex and its rank."""

    node_id: Any
    rank: float


class Record(tuple):
    """An immutable, hashable row. Two are equal when they hold the same values under the same names.

    >>> order = Record(id=1, amount=2.5)
    >>> order.amount, order["amount"], order[1], order.as_dict()
    (2.5, 2.5, 2.5, {'id': 1, 'amount': 2.5})
    """

    __slots__ = ()
    _names: ClassVar[tuple[str, ...]] = ()
    _positions: ClassVar[dict[str, int]] = {}
    _in_name_order: ClassVar[Callable[..., Any]]

    def __new__(cls, /, *values: Any, **fields: Any) -> Record:
        """Fields given by position are named `field0`, `field1` and so on, until a RecordType names them."""
        if values:
            fields = {**dict(zip(positional_names(len(values)), values)), **fields}
        return tuple.__new__(record_class(tuple(fields)), fields.values())

    def get_field(self, index: int | str) -> Any:
        return self[index]

    def as_dict(self) -> dict[str, Any]:
        return dict(zip(self._names, self))

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return _item(self, key)
        try:
            return _item(self, self._positions[key])
        except KeyError:
            raise KeyError(self._no_field(key)) from None

    def __contains__(self, name: object) -> bool:
        """By name, as for a dict: `"amount" in order` says whether `order["amount"]` works."""
        return name in self._names

    def __getattr__(self, name: str) -> Any:
        if name in ("get", "keys", "values", "items"):
            raise AttributeError(f"{self._no_field(name)} For a dict's methods, use .as_dict().")
        raise AttributeError(self._no_field(name))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(
            f"A Record is immutable. Make a new one: Record(**{{**r.as_dict(), {name!r}: ...}})."
        )

    def __eq__(self, other: object) -> bool:
        if type(other) is type(self):
            return tuple.__eq__(self, other)
        return isinstance(other, Record) and self.as_dict() == other.as_dict()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        values = self._in_name_order(tuple(self))
        try:
            return hash(values)
        except TypeError:  # a list or dict column: equal Records still agree on their names
            return hash(frozenset(self._names))

    def __reduce__(self) -> tuple[Any, ...]:
        return make_record, (self._names, tuple(self))

    def __repr__(self) -> str:
        return f"Record({', '.join(f'{name}={value!r}' for name, value in zip(self._names, self))})"

    @classmethod
    @functools.lru_cache(256)  # `hasattr` and `getattr` with a default may ask for every row
    def _no_field(cls, name: str) -> str:
        return f'This Record has no field "{name}". {suggest(name, cls._names)}'


def positional_names(count: int) -> tuple[str, ...]:
    return tuple(f"field{index}" for index in range(count))


def names_of(record: Record) -> tuple[str, ...]:
    return record._names


def is_attribute(name: str) -> bool:
    """Whether `record.name` reaches a field of that name. The others need `record["name"]`."""
    return name not in _RESERVED and not name.startswith("__")


@functools.cache
def record_class(names: tuple[str, ...]) -> type[Record]:
    """One class for each list of names, so that reading a field costs what it does on a named tuple."""
    positions = {name: index for index, name in enumerate(names)}
    if len(positions) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise PlanError(f'The column "{repeated}" appears twice. Give each column its own name.')
    ordered = [positions[name] for name in sorted(names)]
    members: dict[str, Any] = {n: _tuplegetter(i, n) for n, i in positions.items() if is_attribute(n)}
    members.update(__slots__=(), _names=names, _positions=positions)
    members["_in_name_order"] = staticmethod(itemgetter(*ordered) if ordered else tuple)
    return type("Record", (Record,), members)


def make_record(names: tuple[str, ...], values: Iterable[Any]) -> Record:
    """Object files name this function in their pickles: keep its name and its module."""
    return tuple.__new__(record_class(names), values)
