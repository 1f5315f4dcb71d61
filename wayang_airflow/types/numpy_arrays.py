"""Numbers and flags between NumPy and Arrow, whose own conversions would import pandas."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from wayang_airflow.types.arrays import arrow_buffer


def numbers(values: pa.Array, dtype: str) -> np.ndarray:
    """The array's buffer, with anything where it has NULL."""
    if not len(values):
        return np.empty(0, dtype)
    return np.frombuffer(values.buffers()[1], dtype, len(values), values.offset * np.dtype(dtype).itemsize)


def flags(values: pa.BooleanArray) -> np.ndarray:
    """Of booleans without NULLs."""
    return numbers(values.cast(pa.uint8()), "?")


def as_filter(keep: np.ndarray) -> pa.BooleanArray:
    bits = pa.py_buffer(np.packbits(keep, bitorder="little"))
    return pa.Array.from_buffers(pa.bool_(), len(keep), [None, bits])


def as_array(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Int64Array:
    buffers = [
        None if valid is None else as_filter(valid).buffers()[1],
        arrow_buffer(values.astype("<i8").tobytes()),
    ]
    return pa.Array.from_buffers(pa.int64(), len(values), buffers)


def taken(values: Any, rows: np.ndarray) -> Any:
    """Of an array or a batch. Row -1 is NULL."""
    return values.take(as_array(rows, rows >= 0))


def ranks(values: pa.Array) -> np.ndarray:
    """Equal for equal values, and greater for greater ones. That of NULL is 0."""
    if values.null_count == len(values):
        return np.zeros(len(values), np.int64)
    return np.where(flags(values.is_valid()), numbers(pc.rank(values, tiebreaker="dense"), "<i8"), 0)


def rows_differ(
    batch: pa.RecordBatch, columns: Iterable[str], these: np.ndarray, those: np.ndarray
) -> np.ndarray:
    """For each pair of row numbers. NULL equals NULL, and NaN equals NaN."""
    same = np.arange(len(these))
    for name in columns:
        same = same[~differ(taken(batch[name], these[same]), taken(batch[name], those[same]))]
    different = np.ones(len(these), bool)
    different[same] = False
    return different


def differ(left: pa.Array, right: pa.Array) -> np.ndarray:
    if left.null_count == len(left) or right.null_count == len(right):
        return flags(left.is_valid()) | flags(right.is_valid())
    if left.null_count or right.null_count:
        both = pc.and_(left.is_valid(), right.is_valid())
        different = flags(left.is_valid()) != flags(right.is_valid())
        different[flags(both)] = differ(left.filter(both), right.filter(both))
        return different
    if types.is_struct(left.type):
        return np.any([np.zeros(len(left), bool), *map(differ, left.flatten(), right.flatten())], axis=0)
    if types.is_nested(left.type):
        return _lists_differ(left, right)
    if types.is_interval(left.type):
        return numbers(left, "V16") != numbers(right, "V16")
    unequal = flags(pc.not_equal(left, right))
    return (
        unequal & ~flags(pc.and_(left.is_nan(), right.is_nan())) if types.is_floating(left.type) else unequal
    )


def _lists_differ(left: pa.Array, right: pa.Array) -> np.ndarray:
    if types.is_map(left.type):
        entries = pa.list_(pa.struct([left.type.key_field, left.type.item_field]))
        left, right = left.cast(entries), right.cast(entries)
    lengths = numbers(left.value_lengths(), "<i4")
    different = lengths != numbers(right.value_lengths(), "<i4")
    alike = np.flatnonzero(~different)
    items = differ(taken(left, alike).flatten(), taken(right, alike).flatten())
    different[np.repeat(alike, lengths[alike])[items]] = True
    return different
