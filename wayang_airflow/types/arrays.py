"""Python values as Arrow arrays. The first call of `pa.array` imports pandas, which takes 0.3 s."""

from __future__ import annotations

import array
import sys
from collections.abc import Sequence
from datetime import date
from itertools import accumulate
from typing import Any

import pyarrow as pa

#: The one class whose values each of these types takes as they are.
_PLAIN = {pa.int64(): int, pa.float64(): float, pa.bool_(): bool, pa.string(): str}
_EPOCH = date(1970, 1, 1).toordinal()
_BINARY_DIGITS = bytes.maketrans(b"\0\1", b"01")


def array_of(values: Sequence[Any], arrow: pa.DataType) -> pa.Array:
    """What `pa.array(values, arrow)` gives."""
    if "pandas" in sys.modules:
        return pa.array(values, arrow)
    classes = set(map(type, values))
    if arrow == pa.date32() and classes <= {date, type(None)}:
        return (
            array_of([day and day.toordinal() - _EPOCH for day in values], pa.int64())
            .cast(pa.int32())
            .view(arrow)
        )
    if (
        (arrow == pa.int32() or pa.types.is_temporal(arrow))
        and classes <= {int, type(None)}
        and not pa.types.is_interval(arrow)
    ):
        return array_of(values, pa.int64()).cast(f"int{arrow.bit_width}").view(arrow)
    cls = _PLAIN.get(arrow)
    if cls is not None and classes <= {cls, type(None)}:
        valid, filled = None, values
        if type(None) in classes:
            valid = _bitmap([value is not None for value in values])
            filled = [cls() if value is None else value for value in values]
        try:
            return pa.Array.from_buffers(arrow, len(values), [valid, *_buffers(filled, cls)])
        except OverflowError:
            pass  # Arrow has the last word on integers and texts that are too large
    return pa.array(values, arrow)


def counting(start: int, stop: int) -> pa.Array:
    """The integers of `range(start, stop)`."""
    import numpy as np

    numbers = np.arange(start, stop, dtype=np.int64)
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, arrow_buffer(numbers.tobytes())])


def _buffers(values: Sequence[Any], cls: type) -> list[pa.Buffer]:
    if cls is bool:
        return [_bitmap(values)]
    if cls is not str:
        return [arrow_buffer(array.array("q" if cls is int else "d", values).tobytes())]
    joined = "".join(values)
    sizes = map(len, values if joined.isascii() else map(str.encode, values))
    offsets = array.array("i", accumulate(sizes, initial=0))
    return [arrow_buffer(offsets.tobytes()), arrow_buffer(joined.encode())]


def _bitmap(flags: Sequence[bool]) -> pa.Buffer:
    number = int(b"0" + bytes(flags)[::-1].translate(_BINARY_DIGITS), 2)
    return arrow_buffer(number.to_bytes(len(flags) // 8 + 1, "little"))


def arrow_buffer(*parts: bytes) -> pa.Buffer:
    """A copy that Arrow owns. If its threads free a Python object as the process ends, they can hang."""
    buffer = pa.allocate_buffer(sum(map(len, parts)))
    view, at = memoryview(buffer).cast("B"), 0
    for part in parts:
        view[at : at + len(part)] = part
        at += len(part)
    return buffer
