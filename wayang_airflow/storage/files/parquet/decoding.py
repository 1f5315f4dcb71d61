"""Parquet values that Arrow gives as they are stored, turned into what their writer meant."""

from __future__ import annotations

import datetime
import json
import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from wayang_airflow.core.errors import DataError
from wayang_airflow.types.arrays import array_of
from wayang_airflow.types.widening import normalize

_SPARK = b"org.apache.spark."
_VARIANT = re.compile(r"group field_id=-?\d+ (.*) \(Variant")
_EPOCH = datetime.date(1970, 1, 1)
_FIRST_GREGORIAN_DAY = (datetime.date(1582, 10, 15) - _EPOCH).days
# Before it, the old and the new calendar of Java disagree on the offsets of zones too.
_FIRST_SURE_DAY = (datetime.date(1900, 1, 1) - _EPOCH).days
_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_JULIAN_DAY_OF_EPOCH = 2_440_588


@dataclass(frozen=True)
class Decoding:
    type: pa.DataType
    #: Takes values of the normalized stored type. Its DataError goes on from the column's name.
    decode: Callable[[pa.Array], pa.Array]


def decodings(stored: pa.Schema, described: Any, leaves: Mapping[str, Sequence[int]]) -> dict[str, Decoding]:
    """For the columns whose stored values are not the meant ones. `described` is Parquet's own schema."""
    notes = stored.metadata or {}
    # Arrow shows a variant as a plain struct, and its mark only in the text of the schema.
    variants = set(_VARIANT.findall(str(described))) if any(map(pa.types.is_nested, stored.types)) else set()

    def of(field: pa.Field, chunks: Iterator[Any]) -> Decoding | None:
        plain = getattr(field.type, "storage_type", field.type)
        if not pa.types.is_nested(plain):
            return _of_leaf(field, plain, next(chunks), notes)
        inner = [of(plain.field(number), chunks) for number in range(plain.num_fields)]
        if field.name in variants and pa.types.is_struct(plain) and "metadata" in plain.names:
            return _refused(plain, "a variant", "Write it as JSON text")
        return _nested(normalize(plain), inner) if any(inner) else None

    found = {field.name: of(field, map(described.column, leaves[field.name])) for field in stored}
    return {name: decoding for name, decoding in found.items() if decoding is not None}


def _of_leaf(field: pa.Field, plain: pa.DataType, leaf: Any, notes: Mapping[bytes, bytes]) -> Decoding | None:
    # An extension type that this process has not registered is named in the field's metadata.
    unknown = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    extension = getattr(field.type, "extension_name", unknown)
    if extension == "pandas.period":
        return _refused(plain, "pandas' periods", "Write them as timestamps or text")
    if leaf.logical_type.type == "UUID" or extension == "arrow.uuid":
        return Decoding(pa.string(), uuids_as_text)
    if leaf.converted_type == "INTERVAL":
        return Decoding(pa.duration("us"), _durations)
    if leaf.logical_type.type in ("ENUM", "JSON") and normalize(plain) == pa.binary():
        return Decoding(pa.string(), lambda values: values.cast(pa.string()))
    if extension == "arrow.bool8":
        return Decoding(pa.bool_(), lambda values: values.cast(pa.bool_()))
    if _has_old_calendar(plain, leaf.physical_type == "INT96", notes):
        is_in_utc = pa.types.is_date(plain) or notes.get(_SPARK + b"timeZone") in (b"UTC", b"Etc/UTC", b"GMT")
        return Decoding(normalize(plain), lambda values: _rebased(values, is_in_utc))
    return None


def range_index(notes: Mapping[bytes, bytes]) -> tuple[str, range] | None:
    """pandas keeps evenly spaced ids that were set as the index in the footer alone."""
    if b'"range"' not in notes.get(b"pandas", b""):
        return None
    index = next(iter(json.loads(notes[b"pandas"]).get("index_columns", ())), None)
    if not isinstance(index, dict) or index.get("name") is None:
        return None
    return str(index["name"]), range(index["start"], index["stop"], index["step"])


def uuids_as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_string(values.type):
        return values
    return array_of([raw and str(uuid.UUID(bytes=raw)) for raw in values.to_pylist()], pa.string())


def _refused(stored: pa.DataType, what: str, remedy: str) -> Decoding:
    def refuse(values: pa.Array) -> pa.Array:
        raise DataError(f"holds {what}, which cannot be read. {remedy}, or leave the column out.")

    return Decoding(normalize(stored), refuse)


def _nested(arrow: pa.DataType, inner: list[Decoding | None]) -> Decoding:
    def decode(values: pa.Array) -> pa.Array:
        if pa.types.is_struct(arrow):
            parts = [each.decode(part) if each else part for each, part in zip(inner, values.flatten())]
            return pa.StructArray.from_arrays(parts, arrow.names, mask=values.is_null())
        assert inner[0] is not None
        items = inner[0].decode(values.values)
        if pa.types.is_map(arrow):
            return pa.MapArray.from_arrays(values.offsets, *items.flatten(), mask=values.is_null())
        return pa.ListArray.from_arrays(values.offsets, items, mask=values.is_null())

    types = [each.type if each else arrow.field(n).type for n, each in enumerate(inner)]
    if pa.types.is_struct(arrow):
        return Decoding(pa.struct(zip(arrow.names, types)), decode)
    if pa.types.is_map(arrow):
        return Decoding(pa.map_(types[0].field(0).type, types[0].field(1).type), decode)
    return Decoding(pa.list_(types[0]), decode)


def _durations(values: pa.Array) -> pa.Array:
    """An interval is three unsigned numbers: months, days and milliseconds."""
    import numpy as np

    zero = bytes(12)
    parts = np.frombuffer(b"".join(raw or zero for raw in values.to_pylist()), "<u4").reshape(-1, 3)
    if parts[:, 0].any():
        raise DataError("holds an interval of months, which has no fixed length. Write it in days.")
    if (parts[:, 1] >= 2**63 // _PER_DAY["us"] - 50).any():
        raise DataError("holds an interval that is too long for a duration. Write it as a number.")
    micros = parts[:, 1].astype(np.int64) * _PER_DAY["us"] + parts[:, 2].astype(np.int64) * 1000
    return _with_nulls_of(values, micros, pa.duration("us"))


def _with_nulls_of(values: pa.Array, numbers: Any, arrow: pa.DataType) -> pa.Array:
    return pa.Array.from_buffers(arrow, len(values), [values.is_valid().buffers()[1], pa.py_buffer(numbers)])


def _has_old_calendar(arrow: pa.DataType, is_int96: bool, notes: Mapping[bytes, bytes]) -> bool:
    """Spark wrote the Julian calendar before version 3, and still does in its LEGACY mode."""
    if not (pa.types.is_date(arrow) or is_int96 or (pa.types.is_timestamp(arrow) and arrow.tz)):
        return False
    if _SPARK + (b"legacyINT96" if is_int96 else b"legacyDateTime") in notes:
        return True
    return notes.get(_SPARK + b"version", b"").startswith((b"2.", b"3.0.") if is_int96 else b"2.")


def _rebased(values: pa.Array, is_in_utc: bool) -> pa.Array:
    import numpy as np
    import pyarrow.compute as pc

    is_date = pa.types.is_date(values.type)
    per_day = 1 if is_date else _PER_DAY[values.type.unit]
    numbers = values.view("int32" if is_date else "int64")
    first = pc.min(numbers).as_py()
    if first is None or first // per_day >= (_FIRST_GREGORIAN_DAY if is_in_utc else _FIRST_SURE_DAY):
        return values
    if not is_in_utc:
        raise DataError(
            "holds a timestamp before 1900 in Spark's LEGACY calendar, which only Java can place. "
            "Write it again with Spark's rebase modes set to CORRECTED."
        )
    days, rest = np.divmod(np.array([number or 0 for number in numbers.to_pylist()], np.int64), per_day)
    # The year, month and day that the Julian calendar gives, with years that start in March.
    years, day = np.divmod(4 * (days + _JULIAN_DAY_OF_EPOCH + 32082) + 3, 1461)
    month, day = np.divmod(5 * (day // 4) + 2, 153)
    months = ((years - 4800 - _EPOCH.year) * 12 + month + 2).astype("datetime64[M]")
    same_date = months.astype("datetime64[D]").astype(np.int64) + day // 5
    moved = np.where(days < _FIRST_GREGORIAN_DAY, same_date, days) * per_day + rest
    return _with_nulls_of(values, moved.astype(np.int32 if is_date else np.int64), values.type)
