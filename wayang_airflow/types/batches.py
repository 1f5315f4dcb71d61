"""Batches sized in bytes as well as in rows, so that memory does not depend on how large a row is."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa

Batch = list[Any]
#: Python elements travel in lists of at most this many.
BATCH_ROWS = 8192
BATCH_BYTES = 8 << 20

_FIRST_ROWS, _GROWTH = 16, 8
_SAMPLED = 8
# What Arrow and Python keep for a batch, beside its values.
_SMALLEST_BATCH_BYTES = 4 << 10


class Pace:
    """How many rows to take next, where their size shows only once they are made.

    It starts with few, and grows by steps, since early rows need not be like later ones.
    """

    def __init__(self, most: int = BATCH_ROWS, first: int = _FIRST_ROWS) -> None:
        self._most, self.rows = most, min(first, most)

    def saw(self, rows: int, size: int) -> None:
        self.rows = max(1, min(self.rows * _GROWTH, self._most, BATCH_BYTES * rows // max(size, 1)))


def batched(elements: Iterable[Any], most: int = BATCH_ROWS) -> Iterator[list[Any]]:
    remaining, pace = iter(elements), Pace(most)
    batch: list[Any] = []
    size = 0
    while part := list(islice(remaining, min(pace.rows, most - len(batch)))):
        more = estimate_size(part)
        pace.saw(len(part), more)
        batch += part
        size += more
        if len(batch) == most or size > BATCH_BYTES // 2:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def estimate_size(values: Sequence[Any]) -> int:
    """The bytes that these objects take, going by a few of them."""
    sample = values[:: max(len(values) // _SAMPLED, 1)]
    return sum(_size(value, 4) + 8 for value in sample) * len(values) // max(len(sample), 1)


def _size(value: Any, depth: int) -> int:
    own = sys.getsizeof(value)
    if not depth:
        return own
    if isinstance(value, dict | list | tuple | set | frozenset):
        items = list(islice(value.values() if isinstance(value, dict) else value, 32))
        return own + sum(_size(item, depth - 1) for item in items) * len(value) // max(len(items), 1)
    return own + (_size(vars(value), depth) if type(getattr(value, "__dict__", None)) is dict else 0)


def sliced(batch: pa.RecordBatch, most: int = BATCH_ROWS) -> Iterator[pa.RecordBatch]:
    """Parts of at most `most` rows and about BATCH_BYTES. None is empty."""
    # The first sum is quick, but counts all of what a slice was cut from.
    size = batch.nbytes if batch.get_total_buffer_size() > BATCH_BYTES else 0
    length = max(1, min(most, BATCH_BYTES * batch.num_rows // size)) if size > BATCH_BYTES else most
    return (batch.slice(start, length) for start in range(0, batch.num_rows, length))


def bytes_of(rows: pa.RecordBatch | pa.Table) -> int:
    return max(rows.nbytes, _SMALLEST_BATCH_BYTES)


def gathered(batches: Iterable[pa.RecordBatch], size: int, rows: float = float("inf")) -> Iterator[pa.Table]:
    """The batches as tables of about `size` bytes or `rows` rows, whichever is less. None is empty."""
    held: list[pa.RecordBatch] = []
    held_bytes = held_rows = 0
    for batch in batches:
        if batch.num_rows:
            held.append(batch)
            held_bytes += bytes_of(batch)
            held_rows += batch.num_rows
        if (parts := max(held_bytes / size, held_rows / rows)) >= 1:
            yield from _cut(pa.Table.from_batches(held), round(parts))
            held, held_bytes, held_rows = [], 0, 0
    if held:
        yield pa.Table.from_batches(held)


def _cut(rows: pa.Table, parts: int) -> Iterator[pa.Table]:
    length = -(-rows.num_rows // parts)
    return (rows.slice(start, length) for start in range(0, rows.num_rows, length))


def concatenated(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """A copy of the rows in one batch, as by `pa.concat_batches`, which Arrow 18 lacks."""
    rows = pa.concat_arrays([batch.to_struct_array() for batch in batches])
    return pa.RecordBatch.from_struct_array(rows).replace_schema_metadata(batches[0].schema.metadata)
