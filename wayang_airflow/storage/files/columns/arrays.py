"""Small Arrow values, made without `pa.array` and `pa.scalar`, whose first call imports pandas."""

from __future__ import annotations

import array
import functools
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from wayang_airflow.types.arrays import array_of

if TYPE_CHECKING:
    import numpy as np

K = TypeVar("K")


def integers(values: Sequence[int]) -> pa.Array:
    return array_of(values, pa.int64())


def texts(values: Sequence[str | None]) -> pa.Array:
    return array_of(values, pa.string())


def integer(value: int) -> pa.Scalar:
    return integers([value])[0]


@functools.lru_cache(maxsize=256)
def text(value: str | None) -> pa.Scalar:
    return texts([value])[0]


def rows_only(count: int) -> pa.RecordBatch:
    """A batch with rows but no columns."""
    return pa.RecordBatch.from_arrays([pa.nulls(count)], ["rows"]).select([])


def without_rows(batch: pa.RecordBatch, rows: Container[int]) -> pa.RecordBatch:
    return batch.take(integers([row for row in range(batch.num_rows) if row not in rows]))


def joined_bytes(values: pa.Array) -> pa.Buffer:
    """The bytes of a string or binary array, end to end, without a copy."""
    if not len(values):
        return pa.py_buffer(b"")
    _, offsets, data = values.buffers()
    wide = pa.types.is_large_binary(values.type) or pa.types.is_large_string(values.type)
    width = 8 if wide else 4
    view = memoryview(offsets).cast("B")
    start, end = (
        int.from_bytes(view[index * width : (index + 1) * width], "little")
        for index in (values.offset, values.offset + len(values))
    )
    return pa.py_buffer(b"") if data is None else data[start:end]


def codes_and_offsets(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of a string array, and where in them each value starts and the last one ends."""
    import numpy as np

    offsets = np.frombuffer(strings.buffers()[1], np.int32, len(strings) + 1, 4 * strings.offset)
    return np.frombuffer(joined_bytes(strings), np.uint8), offsets - offsets[0] if offsets[0] else offsets


def stacked(columns: Sequence[pa.Array]) -> pa.Array:
    """Columns of one type and length, end to end. Where they are many and short, one call then serves all."""
    return columns[0] if len(columns) == 1 else pa.concat_arrays(columns)


def unstacked(values: pa.Array, keys: Sequence[K]) -> Mapping[K, pa.Array]:
    """The columns that were `stacked`, one for each key."""
    length = len(values) // len(keys)
    return {key: values.slice(number * length, length) for number, key in enumerate(keys)}


def one_value(data: bytes, arrow: pa.DataType) -> pa.Array:
    """A string or binary array that holds `data`, without a copy."""
    offsets = pa.py_buffer(array.array("i", (0, len(data))))
    return pa.Array.from_buffers(arrow, 1, [None, offsets, pa.py_buffer(data)])


def is_utf8(data: bytes) -> bool:
    try:
        one_value(data, pa.string()).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def split_lines(block: bytes) -> pa.Array:
    """The lines of valid UTF-8, which may end in LF, CRLF or CR."""
    import pyarrow.compute as pc

    end = "\r\n" if b"\r" in block else "\n"
    lines = pc.split_pattern(one_value(block, pa.string()), end).values
    if end != "\n" and any(map(joined_bytes(lines).to_pybytes().__contains__, b"\r\n")):  # not all are CRLF
        return split_lines(block.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    return lines[:-1] if block.endswith(b"\n") else lines
