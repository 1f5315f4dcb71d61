"""Element types. They are logical: any of them can be held as Python objects or as columns.

As columns, an element is its leaves in order. A Scalar is one column, a Composite is its items'
columns, and an Object is one binary column of pickles.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from wayang_airflow.types.record import Record, positional_names

#: The leaf name of an element that is not a Composite.
VALUE = "value"
_PATH_SEPARATOR = "\x1f"


class ElementType:
    is_pending = False

    @functools.cached_property
    def leaves(self) -> dict[str, Scalar | Object]:
        """Each column's name and type. Expressions refer to a leaf by this name."""
        assert isinstance(self, Scalar | Object), f"{self} has no columns yet"
        return {VALUE: self}

    @functools.cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, leaf.arrow) for name, leaf in self.leaves.items()])

    @functools.cached_property
    def has_objects(self) -> bool:
        return any(isinstance(leaf, Object) for leaf in self.leaves.values())

    @property
    def is_table(self) -> bool:
        """Whether the elements are flat rows with named columns, as column operators need them."""
        return False


@dataclass(frozen=True)
class Scalar(ElementType):
    """A value of one Arrow type, or None. Arrow's lists, structs and maps count as scalars."""

    arrow: pa.DataType

    def __str__(self) -> str:
        return str(self.arrow)


@dataclass(frozen=True)
class Object(ElementType):
    """Any Python object. Only Python can look inside it."""

    @property
    def arrow(self) -> pa.DataType:
        return pa.large_binary()

    def __str__(self) -> str:
        return "object"


@dataclass(frozen=True)
class Composite(ElementType):
    """A fixed set of items, never None. `cls` is Record, tuple, dict, a named tuple or a dataclass."""

    names: tuple[str, ...]
    items: tuple[ElementType, ...]
    cls: type = Record

    @functools.cached_property
    def leaves(self) -> dict[str, Scalar | Object]:
        found: dict[str, Scalar | Object] = {}
        for name, item in zip(self.names, self.items):
            if isinstance(item, Composite):
                found.update((leaf_name(name, inner), leaf) for inner, leaf in item.leaves.items())
            else:
                found[name] = item.leaves[VALUE]
        return found

    @functools.cached_property
    def is_table(self) -> bool:
        return self.cls is not tuple and all(isinstance(item, Scalar) for item in self.items)

    def select(self, names: Iterable[str]) -> Composite:
        """Records of these items, in this order."""
        items, chosen = dict(zip(self.names, self.items)), tuple(names)
        return Composite(chosen, tuple(items[name] for name in chosen))

    def __str__(self) -> str:
        return f"{self.cls.__name__}({', '.join(f'{n}: {i}' for n, i in zip(self.names, self.items))})"


@dataclass(frozen=True)
class Pending(ElementType):
    """Rows whose columns are learned while the job runs.

    Engines meet it only when they are asked what they can run and what it costs, never in `run`.
    """

    has_objects = False
    is_pending = True

    @property
    def is_table(self) -> bool:
        return True

    def __str__(self) -> str:
        return "Record(...)"


OBJECT = Object()
PENDING = Pending()


def leaf_name(*path: str) -> str:
    """The name of the leaf that is reached through these item names."""
    return _PATH_SEPARATOR.join(path) if path else VALUE


def item_name(leaf: str) -> str:
    """The last of the item names that lead to this leaf."""
    return leaf.rpartition(_PATH_SEPARATOR)[2]


def records_of(columns: pa.Schema | Iterable[tuple[str, pa.DataType]]) -> Composite:
    """The type of Records with these columns."""
    pairs = list(zip(columns.names, columns.types) if isinstance(columns, pa.Schema) else columns)
    return Composite(tuple(name for name, _ in pairs), tuple(Scalar(arrow) for _, arrow in pairs))


def tuple_of(*items: ElementType, cls: type = tuple) -> Composite:
    return Composite(getattr(cls, "_fields", positional_names(len(items))), items, cls)
