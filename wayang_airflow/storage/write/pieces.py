"""A target's rows in parts that can be read, hashed and removed, whatever holds them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from wayang_airflow.storage.write import hashing
from wayang_airflow.storage.write.digests import Tally


@dataclass(frozen=True)
class Piece:
    """Some of a target's rows, always in one order: a file, or a batch from a database."""

    #: The target's own name for it.
    handle: Any
    #: Gives at least those of the named columns that it has.
    read: Callable[[Sequence[str]], Iterable[pa.RecordBatch]] = field(compare=False)
    #: Equal within a partition. None if it may span several.
    partition: str | None = field(default=None, compare=False)
    #: Whether rows have been deleted from it since it was written.
    has_deletes: bool = field(default=False, compare=False)


#: The rows that go from each piece: those that are flagged, or with None all of them.
Removals = Mapping[Piece, np.ndarray | None]


def selected(batch: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
    """Those of the columns that it has."""
    return batch.select([name for name in columns if name in batch.schema.names])


def batches_in(pieces: Iterable[Piece], columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    return (selected(batch, columns) for piece in pieces for batch in piece.read(columns))


def hashes_in(
    pieces: Iterable[Piece],
    columns: Sequence[str],
    hashed: Callable[[pa.RecordBatch], np.ndarray] = hashing.row_hashes,
) -> np.ndarray:
    return hashing.joined(map(hashed, batches_in(pieces, columns)))


def tally_of(pieces: Iterable[Piece], columns: Sequence[str], tally: Tally) -> Tally:
    for batch in batches_in(pieces, columns):
        tally.add(batch)
    return tally


def partition_name(values: Iterable[Any]) -> str:
    """Short, and with none of the data in it."""
    return hashlib.sha256(ascii(tuple(values)).encode()).hexdigest()[:14]
