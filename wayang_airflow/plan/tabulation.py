"""Turns any Python rows into columns, learning their types from all of the data."""

from __future__ import annotations

import datetime
import enum
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from typing import Any

import pyarrow as pa

from wayang_airflow.core.errors import DataError, suggest
from wayang_airflow.plan.operators import AsRecords
from wayang_airflow.types.arrays import array_of
from wayang_airflow.types.codec import DECIMAL_DIGITS, INT64_RANGE, field_names, item_columns
from wayang_airflow.types.elements import VALUE, Composite, Scalar
from wayang_airflow.types.record import Record, positional_names
from wayang_airflow.types.record_type import arrow_type_of
from wayang_airflow.types.widening import cast_exactly, common_type

_PLAIN = {type(None), bool, int, float, str, bytes, Decimal}
_PLAIN |= {datetime.date, datetime.datetime, datetime.time, datetime.timedelta}
_MISSING_IN_PANDAS = ("NaTType", "NAType")
_DEEPEST = 64


@dataclass(frozen=True)
class RowLayout:
    """What one batch held."""

    schema: pa.Schema
    #: The class that every row had, and can be given back as. None for an empty batch.
    cls: type | None


class _Entries(list[tuple[Any, Any]]):
    """The keys and items of a map that is not empty."""


class Tabulator:
    """Does the work of one AsRecords, batch by batch. It pickles."""

    def __init__(self, op: AsRecords) -> None:
        declared = op.record_type
        self._declared = dict(zip(declared.field_names, declared.arrow_types)) if declared else None
        self._only = op.only
        known = dict(op.known)
        self._expected = {name: known.get(name) for name in (*known, *op.expected)}
        self._maps, self._offsets = dict(op.maps), op.offsets
        self._united = {} if declared else {n: t for n, t in op.united if not op.only or n in op.only}
        self._any_shape = op.any_shape
        self._by_position = op.by_position
        self._place = op.place

    def tabulate(self, elements: Sequence[Any]) -> tuple[pa.RecordBatch, RowLayout]:
        if not elements:
            return pa.RecordBatch.from_arrays([], names=[]), RowLayout(pa.schema([]), None)
        columns, cls = self._columns(elements)
        # Where a wanted field is missing, the others stay for the error message to suggest.
        if self._only and self._declared is None and columns.keys() >= set(self._only):
            columns = {name: columns[name] for name in columns if name in self._only}
        arrays = {name: self._array(name, values) for name, values in columns.items()}
        batch = pa.RecordBatch.from_arrays(list(arrays.values()), names=list(arrays))
        is_whole = self._only is None and self._declared is None
        return batch, RowLayout(batch.schema, cls if is_whole else Record)

    def merge(self, layouts: Iterable[RowLayout]) -> Composite:
        """The type that holds every batch."""
        filled = [layout for layout in dict.fromkeys(layouts) if layout.cls is not None]
        columns: dict[str, pa.DataType] = {}
        for layout in filled:
            for field in layout.schema:
                columns[field.name] = self._widen(field.name, columns.get(field.name, pa.null()), field.type)
        if self._united:
            columns = self._united | {n: arrow for n, arrow in columns.items() if n not in self._united}
        if not columns:
            declared = self._declared or self._expected or {VALUE: None}
            columns = {name: pa.null() if arrow is None else arrow for name, arrow in declared.items()}
        shapes = {(layout.cls, tuple(layout.schema.names)) for layout in filled}
        cls = shapes.pop()[0] if len(shapes) == 1 else None
        return Composite(tuple(columns), tuple(map(Scalar, columns.values())), cls or Record)

    def _columns(self, elements: Sequence[Any]) -> tuple[dict[str, Sequence[Any]], type]:
        first = elements[0]
        cls, names = type(first), field_names(first)
        is_uniform = len(set(map(type, elements))) == 1 and (
            not isinstance(first, dict) or len(set(map(tuple, elements))) == 1
        )
        if is_uniform and cls is tuple and len(set(map(len, elements))) == 1:
            return dict(zip(self._fields(first), zip(*elements))), Record
        if is_uniform and cls in _PLAIN:
            return dict.fromkeys(self._fields(first), elements), Record
        if is_uniform and names and (self._declared is None or self._declared.keys() <= set(names)):
            columns = dict(zip(names, item_columns(elements, names, cls)))
            comes_back = not issubclass(cls, Record) and (cls is dict or not issubclass(cls, dict))
            return {name: columns[name] for name in self._declared or names}, cls if comes_back else Record
        rows = [self._fields(element) for element in elements]
        every_name = self._declared or dict.fromkeys(name for row in rows for name in row)
        if not every_name:
            raise DataError(f"The rows for {self._place} have no fields. Give each at least one.")
        return {name: [row.get(name) for row in rows] for name in every_name}, Record

    def _fields(self, element: Any) -> dict[str, Any]:
        names = field_names(element)
        if names is not None:
            values = (column[0] for column in item_columns([element], names, type(element)))
            fields = dict(zip(names, values))
            missing = [name for name in self._declared or () if name not in fields]
            # A dict may leave out NULLs, but one that also holds a stranger has probably a typo.
            if not missing or (isinstance(element, dict) and fields.keys() <= set(self._declared or ())):
                return fields
            if names != positional_names(len(names)) and not (
                self._by_position and isinstance(element, tuple)
            ):
                raise DataError(
                    f'A row has no field "{missing[0]}" ({self._place}). {suggest(missing[0], names)}'
                )
        elif (wanted := self._declared or self._only) and _has_attributes(element, wanted):
            return {name: getattr(element, name) for name in wanted}
        items = element if isinstance(element, tuple | list) else (element,)
        if self._declared is not None and len(items) == len(self._declared):
            return dict(zip(self._declared, items))
        if self._declared is not None:
            raise DataError(
                f"A row has {len(items)} values, but its RecordType has {len(self._declared)} fields "
                f"({self._place}). Make them agree."
            )
        if self._any_shape:
            return (
                dict(zip(positional_names(len(items)), items)) if type(element) is tuple else {VALUE: element}
            )
        raise DataError(
            f"{self._place} needs rows with named fields, but got {type(element).__name__}. Give it Records, "
            'dicts, dataclasses or named tuples, or name the fields: .with_record_type(RecordType("a", "b")).'
        )

    def _array(self, name: str, values: Sequence[Any]) -> pa.Array:
        what = f'column "{name}" ({self._place})'
        declared = self._declared[name] if self._declared else None
        try:
            if declared is not None and pa.types.is_map(declared):
                return pa.array(values, declared)
            if not set(map(type, values)) <= _PLAIN:
                earlier = self._maps.get(name) if declared is None else declared
                values = [_plain(value, 0, earlier) for value in values]
            array = array_of(values, self._type_of(name, values))
        except (pa.ArrowException, OverflowError, ValueError, TypeError) as error:
            raise DataError(
                f"The {what} holds a value that no column can: {error}. Convert it first."
            ) from error
        return array if declared is None else cast_exactly(array, declared, what)

    def _type_of(self, name: str, values: Sequence[Any]) -> pa.DataType:
        classes = set(map(type, values))
        found = [
            self._type_of_class(
                name, cls, values if len(classes) == 1 else [v for v in values if type(v) is cls]
            )
            for cls in sorted(classes - {type(None)}, key=str)
        ]
        return reduce(lambda a, b: self._widen(name, a, b), found, pa.null())

    def _type_of_class(self, name: str, cls: type, values: Sequence[Any]) -> pa.DataType:
        if cls is list:
            return pa.list_(self._type_of(name, [item for value in values for item in value]))
        if cls is _Entries:
            keys_and_items = zip(*(entry for value in values for entry in value))
            return pa.map_(*(self._type_of(name, column) for column in keys_and_items))
        if cls is dict:
            keys = dict.fromkeys(key for value in values for key in value)
            return pa.struct({k: self._type_of(f"{name}.{k}", [v.get(k) for v in values]) for k in keys})
        if cls is int and not (min(values) in INT64_RANGE and max(values) in INT64_RANGE):
            return pa.decimal128(DECIMAL_DIGITS, 0)
        if cls is Decimal:
            if not all(value.is_finite() for value in values):
                raise ValueError("a Decimal that is not finite")
            return pa.decimal128(DECIMAL_DIGITS, max(0, -min(value.as_tuple().exponent for value in values)))
        if cls in (datetime.datetime, datetime.time) and any(value.tzinfo for value in values):
            if cls is datetime.time or not all(value.tzinfo for value in values):
                raise ValueError("times with a zone, among datetimes without one or with no date")
            return pa.timestamp("us", _shared_zone(values, self._offsets))
        return arrow_type_of(cls)

    def _widen(self, name: str, a: pa.DataType, b: pa.DataType) -> pa.DataType:
        common = common_type(a, b)
        if common is None:
            remedy = (
                "Make the function before it return one type for that field, or cast one side of the union."
            )
            if self._maps:
                remedy += " If it is a map under a new name, declare it with with_record_type."
            raise DataError(f'The column "{name}" holds both {a} and {b} ({self._place}). {remedy}')
        return common


def _is_pairs(value: Any) -> bool:
    if type(value) is not list or not value:
        return False
    return all(type(entry) is tuple and len(entry) == 2 and entry[0] is not None for entry in value)


def _without_nanoseconds(value: Any) -> Any:
    """NumPy gives a time in nanoseconds to Python as a bare integer."""
    dtype = str(getattr(value, "dtype", ""))
    if dtype not in ("datetime64[ns]", "timedelta64[ns]"):
        return value
    coarser = value.astype(dtype.replace("[ns]", "[us]"))
    if ((coarser != value) & (value == value)).any():
        raise ValueError("a time with nanoseconds")
    return coarser


def _has_attributes(element: Any, names: Iterable[str]) -> bool:
    """Whether an object of the user's own class can give these fields, as Wayang projects a plain object."""
    is_value = isinstance(element, (tuple, list, dict, *_PLAIN))
    return not is_value and all(hasattr(element, name) for name in names)


def _shared_zone(moments: Sequence[Any], offsets: Sequence[str]) -> str:
    """The zone that all are in, or UTC. Offsets change with the season, so only a column's own counts."""
    names = set()
    for moment in {id(moment.tzinfo): moment for moment in moments}.values():
        name = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
        if not isinstance(name, str):
            name = next((offset for offset in offsets if moment.isoformat().endswith(offset)), "UTC")
        names.add(name)
    return names.pop() if len(names) == 1 else "UTC"


def _plain(value: Any, depth: int, earlier: pa.DataType | None = None) -> Any:
    """The same value in the built-in classes that Arrow reads without guessing.

    Pairs stay the entries of a map where `earlier`, the type that the value had before, has one.
    """
    if type(value) in _PLAIN:
        return value
    if depth > _DEEPEST:
        raise ValueError(f"nesting over {_DEEPEST} deep")
    if type(value).__name__ in _MISSING_IN_PANDAS:
        return None
    if isinstance(value, enum.Enum):
        return _plain(value.value, depth + 1)
    if isinstance(value, uuid.UUID):
        return str(value)
    if isinstance(value, datetime.datetime):  # pendulum's and pandas's
        if getattr(value, "nanosecond", 0):
            raise ValueError("a timestamp with nanoseconds")
        return datetime.datetime.combine(datetime.datetime.date(value), datetime.datetime.timetz(value))
    if isinstance(value, datetime.date):
        return datetime.date.fromordinal(value.toordinal())
    if isinstance(value, datetime.timedelta):
        if getattr(value, "nanoseconds", 0):
            raise ValueError("a duration with nanoseconds")
        return datetime.timedelta.__pos__(value)
    if isinstance(value, datetime.time):
        return datetime.datetime.combine(datetime.date.min, value).timetz()
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if hasattr(type(value), "tolist"):  # NumPy's scalars and arrays
        return _plain(_without_nanoseconds(value).tolist(), depth + 1)
    if (names := field_names(value)) is not None:
        inner = {f.name: f.type for f in earlier} if isinstance(earlier, pa.StructType) else {}
        columns = item_columns([value], names, type(value))
        return {n: _plain(c[0], depth + 1, inner.get(n)) for n, c in zip(names, columns)}
    if isinstance(earlier, pa.MapType) and _is_pairs(value):
        return _Entries((_plain(k, depth + 1), _plain(v, depth + 1, earlier.item_type)) for k, v in value)
    if isinstance(value, list | tuple):
        item_type = earlier.value_type if isinstance(earlier, pa.ListType) else None
        return [_plain(item, depth + 1, item_type) for item in value]
    bases: tuple[type, ...] = (str, bytes, int, float)
    for base in bases:
        if isinstance(value, base):
            return base(value)
    raise TypeError("a dict whose keys are not text" if isinstance(value, Mapping) else type(value).__name__)
