"""Batches sized in bytes as well as in rows, so that memory does not depend on how large a row is."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeVar

import pyarrow as pa

Rows = TypeVar("Rows", pa.RecordBatch, pa.Table)

# What Arrow and Python keep for a batch, beside its values.
_SMALLEST_BATCH_BYTES = 4 << 10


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


def _cut(rows: Rows, parts: int) -> Iterator[Rows]:
    length = -(-rows.num_rows // parts)
    return (rows.slice(start, length) for start in range(0, rows.num_rows, length))
