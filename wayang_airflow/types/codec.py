"""Elements to columns and back, with nothing changed on the way."""

from __future__ import annotations

import dataclasses
import datetime
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from itertools import filterfalse
from operator import attrgetter, itemgetter
from typing import Any

import pyarrow as pa
from pyarrow import types

from wayang_airflow.core.errors import DataError
from wayang_airflow.types.arrays import array_of
from wayang_airflow.types.batches import sliced
from wayang_airflow.types.elements import OBJECT, Composite, ElementType, Scalar
from wayang_airflow.types.record import Record, names_of, positional_names, record_class
from wayang_airflow.types.record_type import arrow_type_of
from wayang_airflow.types.widening import DECIMAL_DIGITS

INT64_RANGE = range(-(2**63), 2**63)

# Wider tuples are vectors rather than rows, and deeper values are trees.
_WIDEST_TUPLE = 256
_DEEPEST = 16
# Fewer values do not pay for importing pyarrow.compute.
_WORTH_A_KERNEL = 1000
_LONGEST_DURATION = datetime.timedelta(microseconds=2**63 - 1)


def encode(elements: Sequence[Any], type: ElementType) -> pa.RecordBatch:
    """Elements that are known to have this type, as a batch with `type.schema`."""
    return pa.RecordBatch.from_arrays(list(_encode(elements, type)), schema=type.schema)


def decode(batch: pa.RecordBatch, type: ElementType) -> list[Any]:
    return list(_decode(zip(batch.schema.names, batch.columns), type))


def decoded(batches: Iterable[pa.RecordBatch], type: ElementType) -> Iterator[list[Any]]:
    """In slices, since Python objects take many times the memory of their columns."""
    return (decode(part, type) for batch in batches for part in sliced(batch))


def exact_type(elements: Sequence[Any], depth: int = 0) -> ElementType:
    """The narrowest type whose columns give back every element with the same value and class."""
    classes = set(map(type, elements))
    present = [value for value in elements if value is not None] if type(None) in classes else elements
    classes.discard(type(None))
    if not classes:
        return Scalar(pa.null())
    if len(classes) > 1 or depth > _DEEPEST:
        return OBJECT
    [cls] = classes
    if cls is list:
        item = exact_type([item for value in present for item in value], depth + 1)
        return Scalar(pa.list_(item.arrow)) if isinstance(item, Scalar) else OBJECT
    if (arrow := _exact_scalar(cls, present)) is not None:
        return Scalar(arrow)
    names = _uniform_names(cls, present) if present is elements else None
    if not names:
        return OBJECT
    items = (exact_type(column, depth + 1) for column in item_columns(elements, names, cls))
    return Composite(names, tuple(items), Record if issubclass(cls, Record) else cls)


def field_names(element: Any) -> tuple[str, ...] | None:
    """The names in a Record, dict, named tuple or dataclass; None for anything else."""
    if isinstance(element, Record):
        return names_of(element)
    if isinstance(element, tuple):
        return getattr(element, "_fields", None)
    if isinstance(element, dict):
        return tuple(element) if all(type(key) is str for key in element) else None
    if dataclasses.is_dataclass(element) and not isinstance(element, type):
        return tuple(field.name for field in dataclasses.fields(element))
    return None


def item_columns(elements: Sequence[Any], names: Sequence[str], cls: type) -> list[Sequence[Any]]:
    """The values of each item of elements that share their class and names."""
    if issubclass(cls, tuple):
        return list(zip(*elements)) if elements else [() for _ in names]
    getter = itemgetter if issubclass(cls, dict) else attrgetter
    return [list(map(getter(name), elements)) for name in names]


def item_rows(elements: Sequence[Any], type: Composite) -> Iterable[tuple[Any, ...]]:
    """Each element's items as a plain tuple."""
    if issubclass(type.cls, tuple):
        return map(tuple, elements)
    return zip(*item_columns(elements, type.names, type.cls))


def builder(type: Composite) -> Callable[[Iterable[Any]], Any]:
    """Makes an element from its items."""
    names, cls = type.names, type.cls
    if issubclass(cls, tuple):
        return partial(tuple.__new__, record_class(names) if issubclass(cls, Record) else cls)
    if cls is dict:
        return lambda values: dict(zip(names, values))

    def restore(values: Iterable[Any]) -> Any:
        # As unpickling does: __init__ and __post_init__ have had their turn.
        element: Any = object.__new__(cls)
        for name, value in zip(names, values):
            object.__setattr__(element, name, value)
        return element

    return restore


def dump_objects(values: Iterable[Any]) -> list[bytes]:
    """One pickle for each value."""
    return [dump_object(value) for value in values]


def dump_object(value: Any, stays_here: bool = False) -> bytes:
    import cloudpickle

    try:
        pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        # Another process cannot import what a script or DAG file defines, nor what ships by value.
        by_value = ("__main__", "unusual_prefix_", *cloudpickle.list_registry_pickle_by_value())
        if stays_here or not any(module.encode() in pickled for module in by_value):
            return pickled
    except (pickle.PicklingError, AttributeError, TypeError):
        pass  # cloudpickle takes more, and has the last word
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise DataError(
            f"An element cannot be pickled, so it cannot be stored or reach another process: {error}. "
            "Return plain data from the function that makes it."
        ) from error


def _encode(elements: Sequence[Any], type: ElementType) -> Iterator[pa.Array]:
    if isinstance(type, Composite):
        for column, item in zip(item_columns(elements, type.names, type.cls), type.items):
            yield from _encode(column, item)
    elif isinstance(type, Scalar):
        try:
            yield array_of(elements, type.arrow)
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            raise DataError(f"A value does not fit a column of {type}: {error}.") from error
    else:
        yield pa.array(dump_objects(elements), OBJECT.arrow)


def _decode(columns: Iterator[tuple[str, pa.Array]], type: ElementType) -> Iterable[Any]:
    if isinstance(type, Composite):
        rows = zip(*[_decode(columns, item) for item in type.items])
        return rows if type.cls is tuple else map(builder(type), rows)
    name, column = next(columns)
    if not isinstance(type, Scalar):
        return map(pickle.loads, column.to_pylist())
    try:
        return python_values(column)
    except (OverflowError, ValueError) as error:
        raise DataError(
            f'The column "{name}" holds a {type} that Python cannot represent: {error}. '
            "Drop or cast the column, or use to_arrow()."
        ) from error


def python_values(column: pa.Array) -> list[Any]:
    """Arrow gives UTC as a ZoneInfo. Programs write `timezone.utc`, and the two are not equal."""
    if types.is_timestamp(column.type) and column.type.tz == "UTC":
        naive = column.view(pa.timestamp(column.type.unit)).to_pylist()
        return [moment and moment.replace(tzinfo=datetime.UTC) for moment in naive]
    if column.type.num_fields and "tz=UTC" in str(column.type):
        return list(map(_with_plain_utc, column.to_pylist()))
    if len(column) < _WORTH_A_KERNEL:
        return list(column.to_pylist())
    # Arrow takes some 30 times longer over a decimal or a date than over a double.
    if types.is_decimal(column.type):
        texts = column.cast(pa.string()).to_pylist()
        if not column.null_count:
            return list(map(Decimal, texts))
        return [None if text is None else Decimal(text) for text in texts]
    if types.is_date(column.type):
        encoded = column.dictionary_encode(null_encoding="encode")
        return list(map(encoded.dictionary.to_pylist().__getitem__, encoded.indices.to_pylist()))
    return list(column.to_pylist())


def values_with_dicts(column: pa.Array) -> list[Any]:
    """Python values in which each map is a dict, where Arrow gives a list of pairs."""
    values = column.to_pylist()
    return [_with_dicts(value, column.type) for value in values] if "map<" in str(column.type) else values


def _with_dicts(value: Any, arrow: pa.DataType) -> Any:
    if value is None or not types.is_nested(arrow):
        return value
    if types.is_struct(arrow):
        return {field.name: _with_dicts(value[field.name], field.type) for field in arrow}
    if not types.is_map(arrow):
        return [_with_dicts(item, arrow.value_type) for item in value]
    entries = {key: _with_dicts(item, arrow.item_type) for key, item in value}
    if len(entries) < len(value):
        raise DataError("A map holds one key twice. Keep one entry for each key.").about(value)
    return entries


def _with_plain_utc(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_plain_utc(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_with_plain_utc, value))
    is_utc = isinstance(value, datetime.datetime) and str(value.tzinfo) == "UTC"
    return value.replace(tzinfo=datetime.UTC) if is_utc else value


def _exact_scalar(cls: type, values: Sequence[Any]) -> pa.DataType | None:
    if cls is int:
        return pa.int64() if min(values) in INT64_RANGE and max(values) in INT64_RANGE else None
    if cls is str:
        return pa.string() if _is_unicode(values) else None
    if cls is Decimal:
        return _exact_decimal(values)
    if cls is datetime.timedelta and max(map(abs, values)) > _LONGEST_DURATION:
        return None
    if cls in (datetime.datetime, datetime.time):
        if any(map(attrgetter("fold"), values)):  # no column says which of two equal clock times is meant
            return None
        zones = {value.tzinfo for value in values}
        if cls is datetime.datetime and zones == {datetime.UTC}:
            return pa.timestamp("us", "UTC")
        return arrow_type_of(cls) if zones == {None} else None
    return arrow_type_of(cls) if cls in (bool, float, bytes, datetime.date, datetime.timedelta) else None


def _is_unicode(texts: Sequence[str]) -> bool:
    try:
        for text in filterfalse(str.isascii, texts):
            text.encode()
    except UnicodeEncodeError:  # a lone surrogate
        return False
    return True


def _exact_decimal(values: Sequence[Decimal]) -> pa.DataType | None:
    """A column has one scale, and Decimal("1.5") prints differently from Decimal("1.50")."""
    shapes = {(len(parts.digits), parts.exponent) for parts in map(Decimal.as_tuple, values)}
    exponent, *others = {exponent for _, exponent in shapes}
    if others or not isinstance(exponent, int) or not 0 <= -exponent <= DECIMAL_DIGITS:
        return None
    if max(shapes)[0] > DECIMAL_DIGITS or any(value.is_signed() and not value for value in values):
        return None
    return pa.decimal128(DECIMAL_DIGITS, -exponent)


def _uniform_names(cls: type, elements: Sequence[Any]) -> tuple[str, ...] | None:
    """The item names, if all elements have the same ones and hold nothing else."""
    first = elements[0]
    if cls is tuple:
        fits = len(first) <= _WIDEST_TUPLE and len(set(map(len, elements))) == 1
        return positional_names(len(first)) if fits else None
    names = field_names(first)
    if names is None or (isinstance(first, dict) and cls is not dict):
        return None
    if cls is dict:
        return names if len(set(map(tuple, elements))) == 1 else None
    if hasattr(first, "__dict__"):
        expected = set() if isinstance(first, tuple) else set(names)
        return names if all(vars(element).keys() == expected for element in elements) else None
    return names
