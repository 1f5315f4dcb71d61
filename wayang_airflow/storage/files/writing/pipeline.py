"""Turns a stream of batches into files. Rows are split and encoded on many threads, and stay in order."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from typing import Any, Protocol

import pyarrow as pa

from wayang_airflow.core.concurrency import map_ahead
from wayang_airflow.storage.files.writing.partitions import (
    PIECE_ROWS,
    Partitioner,
    PartitionRows,
    pieces_by_partition,
)
from wayang_airflow.storage.files.writing.resources import WriteResources
from wayang_airflow.types.batches import gathered

FILE_BYTES = 256 << 20
_UPLOADS_AT_ONCE = 32


class GrowingFile(Protocol):
    #: Bytes written so far.
    @property
    def size(self) -> int: ...

    def write(self, encoded: Any) -> None: ...


def write_files(
    batches: Iterable[pa.RecordBatch],
    encode: Callable[[pa.Table], Any],
    open_file: Callable[[Any], AbstractContextManager[GrowingFile]],
    resources: WriteResources,
    *,
    split: Partitioner | None = None,
    file_bytes: float = math.inf,
    remote: bool = False,
) -> None:
    """`split` deals rows out to partitions (see `group_rows`); without it, all are in the partition None.

    `open_file` starts a partition's next file, which is given what `encode` makes of its rows. A file's
    block ends with the error if anything fails. The blocks of `remote` files end side by side.
    """

    def encoded(piece: PartitionRows) -> tuple[Hashable, Any]:
        partition, rows = piece
        return partition, None if rows is None else encode(rows)

    with ExitStack() as stack:
        # Entered first, so that no thread is at work when a failure ends the files' blocks.
        blocks = stack.enter_context(ExitStack())
        if split is None:
            tables = gathered(batches, resources.piece_bytes, PIECE_ROWS)
            pieces: Iterable[PartitionRows] = ((None, rows) for rows in tables)
        else:
            pieces = stack.enter_context(closing(pieces_by_partition(batches, split, resources)))
        ready = stack.enter_context(closing(map_ahead(encoded, pieces, resources.busy_threads)))
        complete = _filled(ready, open_file, file_bytes, blocks)
        for _ in map_ahead(ExitStack.close, complete, _UPLOADS_AT_ONCE if remote else 1):
            pass


def _filled(
    pieces: Iterable[tuple[Hashable, Any]],
    open_file: Callable[[Any], AbstractContextManager[GrowingFile]],
    file_bytes: float,
    blocks: ExitStack,
) -> Iterator[ExitStack]:
    """Writes the pieces, and gives each file's block once the file has all its rows."""
    files: dict[Hashable, tuple[GrowingFile, ExitStack]] = {}
    for partition, encoded in pieces:
        if encoded is not None:
            if partition not in files:
                block = blocks.enter_context(ExitStack())
                files[partition] = block.enter_context(open_file(partition)), block
            files[partition][0].write(encoded)
        if partition in files and (encoded is None or files[partition][0].size >= file_bytes):
            yield files.pop(partition)[1]
    yield from (block for _, block in files.values())
