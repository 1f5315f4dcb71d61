"""The type of JSON values, found from all of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.core.errors import DataError
from wayang_airflow.storage.files.columns.arrays import texts
from wayang_airflow.storage.files.columns.type_inference import (
    EMPTY,
    SURE_DIGITS,
    Profile,
    Trait,
    profile,
    profile_decimals,
)
from wayang_airflow.storage.files.columns.values import ANY_DECIMAL
from wayang_airflow.storage.files.formats.json.paths import splits


class Numeral(str):
    """A number as the file spells it, so that nothing is rounded before its type is known."""

    __slots__ = ()


_KINDS = {Numeral: "a number", str: "text", bool: "a boolean", list: "a list", dict: "an object"}


class Conflict(DataError):
    """The values of a column have no type in common. The message goes on from the column's name."""


class TooManyKeys(Exception):
    pass


@dataclass
class Shape:
    most_keys: int
    #: The Python type of the values; None while all are null.
    kind: type | None = None
    numbers: Profile = EMPTY
    #: An object's values by key, or a list's items under "".
    inner: dict[str, Shape] = field(default_factory=dict)
    #: The types that were declared for parts of the record, by their paths, and that of this part.
    declared: Mapping[str, pa.DataType] = field(default_factory=dict)
    fixed: pa.DataType | None = None

    def copy(self) -> Shape:
        inner = {key: shape.copy() for key, shape in self.inner.items()}
        return replace(self, inner=inner)

    def __or__(self, later: Shape) -> Shape:
        """That of the values of both."""
        if self.kind and later.kind and self.kind is not later.kind:
            raise Conflict(f"{_KINDS[later.kind]} after {_KINDS[self.kind]}")
        inner = {
            key: self.inner[key] | each if key in self.inner else each for key, each in later.inner.items()
        }
        both = replace(self, kind=self.kind or later.kind, numbers=self.numbers | later.numbers)
        both.inner = {**self.inner, **inner}
        has_no_type = both.kind is Numeral and both.numbers.type == pa.string()
        if has_no_type or (both.fixed == ANY_DECIMAL and both.numbers.decimal_type is None):
            raise Conflict("numbers that no type keeps")
        if len(both.inner) > self.most_keys:
            raise Conflict("too many keys")
        return both

    def add(self, values: list[Any], path: str = "") -> None:
        """Values as `json` parsed them."""
        present = [value for value in values if value is not None]
        if self.fixed is not None:
            if self.fixed == ANY_DECIMAL:
                self.numbers |= profile_decimals(texts(list(map(str, present))))
                if self.numbers.decimal_type is None:
                    raise Conflict(f'"{path}" holds values that no decimal of 38 digits keeps')
            return
        for kind in dict.fromkeys(map(type, present)):
            if self.kind not in (None, kind):
                raise Conflict(f'"{path}" holds {_KINDS[kind]} here, but {_KINDS[self.kind or kind]} before')
            self.kind = kind
        if self.kind is Numeral:
            # -0 is a whole number, as it is to Arrow's reader.
            self._add_numbers(texts(["0" if number == "-0" else str(number) for number in present]))
            if self.type == pa.string():
                raise Conflict(f'"{path}" holds numbers that neither a float nor a decimal keeps exactly')
        elif self.kind is list:
            self._within("", None).add([item for items in present for item in items], path)
        elif self.kind is dict:
            for key, some in _by_key(present).items():
                inner = _joined(path, key)
                self._within(key, inner).add(some, inner)

    def include(self, rest: str, path: str = "") -> None:
        """Makes a place for a nested field that was declared, whether or not a record has it."""
        if self.kind is list:
            return self.inner[""].include(rest, path)
        self.add([{}], path)
        ways = [] if rest in self.inner else splits(rest)
        key, deeper = next((way for way in ways if way[0] in self.inner), ways[0] if ways else (rest, None))
        inner = self._within(key, _joined(path, key))
        return None if deeper is None else inner.include(deeper, _joined(path, key))

    def paths(self, path: str = "") -> Iterator[str]:
        """Of every key that has been seen, at any depth."""
        for key, shape in self.inner.items():
            inner = path if self.kind is list else _joined(path, key)
            yield inner
            yield from shape.paths(inner)

    def add_array(self, values: pa.Array) -> None:
        """Values that Arrow has read, without loss, as the present type."""
        if self.kind is Numeral:
            self._add_numbers(_telling(values.drop_null(), self.numbers.scale).cast(pa.string()))
        elif self.kind is list:
            self.inner[""].add_array(values.flatten())
        elif self.kind is dict:
            for key, some in zip(values.type.names, values.flatten()):
                if key in self.inner:
                    self.inner[key].add_array(some)

    def _add_numbers(self, numbers: pa.Array) -> None:
        self.numbers |= profile(numbers, so_far=self.numbers)[0]
        if Trait.EXPONENT in self.numbers.seen:  # here 1e5 can only be a number
            self.numbers = self.numbers.having(Trait.FRACTION)

    def _within(self, key: str, path: str | None) -> Shape:
        if key not in self.inner:
            if len(self.inner) >= self.most_keys:
                raise TooManyKeys
            fixed = None if path is None else self.declared.get(path)
            self.inner[key] = Shape(self.most_keys, declared=self.declared, fixed=fixed)
        return self.inner[key]

    @property
    def type(self) -> pa.DataType:
        if self.fixed is not None:
            return self.numbers.decimal_type if self.fixed == ANY_DECIMAL else self.fixed
        if self.kind is Numeral:
            return self.numbers.type
        if self.kind is list:
            return pa.list_(self.inner[""].type)
        if self.kind is dict:
            return pa.struct([(key, shape.type) for key, shape in self.inner.items()])
        if self.kind is None:
            return pa.null()
        return pa.string() if self.kind is str else pa.bool_()


def _joined(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _telling(numbers: pa.Array, scale: int) -> pa.Array:
    """Those that could change a guess with this scale: the extremes, and any with more decimals."""
    extremes = pa.concat_arrays([pa.repeat(end, 1) for end in pc.min_max(numbers).values()]).drop_null()
    if not all(abs(end) < 10.0 ** (SURE_DIGITS - scale) for end in extremes.to_pylist()):
        return numbers
    if pa.types.is_integer(numbers.type):
        return extremes
    return pa.concat_arrays([extremes, numbers.filter(pc.not_equal(pc.round(numbers, scale), numbers))])


def _by_key(objects: Iterable[dict[str, Any]]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for each in objects:
        for key, value in each.items():
            if key in found:
                found[key].append(value)
            else:
                found[key] = [value]
    return found
