"""Gathers a stream's rows by partition, so that even very many partitions get few files each."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import closing

import pyarrow as pa

from wayang_airflow.core.concurrency import map_ahead
from wayang_airflow.storage.files.columns.arrays import integer
from wayang_airflow.storage.files.writing.resources import WriteResources
from wayang_airflow.storage.spool import Spool, Ticket
from wayang_airflow.types.batches import bytes_of, concatenated, gathered

#: A Parquet row group. As DuckDB's: small enough to prune and to share among threads.
PIECE_ROWS = 122_880
_MOST_OPEN_FILES = 128
# An open file of a remote store keeps up to this much in memory.
_BYTES_PER_OPEN_FILE = 2 << 20
_FEWEST_OPEN_FILES = 16

Partitioner = Callable[[pa.Table], Iterable[tuple[Hashable, pa.Table]]]
#: A partition with its next rows, or with None once it has no more.
PartitionRows = tuple[Hashable, pa.Table | None]


def pieces_by_partition(
    batches: Iterable[pa.RecordBatch], split: Partitioner, resources: WriteResources
) -> Generator[PartitionRows, None, None]:
    """Rows keep their order within a partition, and only so many partitions are begun but not ended."""
    tables = gathered(batches, resources.piece_bytes)
    with (
        Spool(resources.spill_directory, use_threads=resources.threads > 1) as spill,
        closing(map_ahead(lambda table: list(split(table)), tables, resources.busy_threads)) as splits,
    ):
        waiting = _Waiting(spill, resources)
        for groups in splits:
            for partition, rows in groups:
                yield from waiting.add(partition, rows)
            yield from waiting.make_room()
        yield from waiting.rest()


def group_rows(table: pa.Table, keys: Sequence[pa.Array | pa.ChunkedArray]) -> Iterator[tuple[int, pa.Table]]:
    """For each distinct value of `keys` (NULL is one): its first row's number, and a copy of its rows."""
    import pyarrow.compute as pc

    codes = None
    for key in keys:
        whole = key.combine_chunks() if isinstance(key, pa.ChunkedArray) else key
        if whole.null_count == len(whole):
            continue
        encoded = pc.dictionary_encode(whole, null_encoding="encode")
        if codes is not None:
            paired = pc.add(pc.multiply(codes, integer(len(encoded.dictionary))), encoded.indices)
            encoded = pc.dictionary_encode(paired)
        codes = encoded.indices if len(encoded.dictionary) > 1 else None
    if codes is None:
        yield 0, table
        return
    order, start = pc.sort_indices(codes), 0
    # One `take` goes column by column, within the processor's cache. A slice alone would keep all of it.
    grouped = table.take(order)
    for end in pc.run_end_encode(codes.take(order)).run_ends.to_pylist():
        copy = concatenated(grouped.slice(start, end - start).to_batches())
        yield order[start].as_py(), pa.Table.from_batches([copy])
        start = end


class _Waiting:
    """Rows wait in memory, then in a spill file, until their partition has enough of them or none follow."""

    def __init__(self, spill: Spool, resources: WriteResources) -> None:
        self._spill, self._piece_bytes, self._room = spill, resources.piece_bytes, resources.held_bytes
        affordable = resources.memory // 3 // _BYTES_PER_OPEN_FILE
        self._most_begun = min(max(affordable, _FEWEST_OPEN_FILES), _MOST_OPEN_FILES)
        self._begun: dict[Hashable, None] = {}
        self._held: dict[Hashable, list[pa.Table]] = {}
        self._sizes: dict[Hashable, int] = {}
        self._held_bytes = 0
        self._spilled: dict[Hashable, list[Ticket]] = {}

    def add(self, partition: Hashable, rows: pa.Table) -> Iterator[PartitionRows]:
        size = bytes_of(rows)
        self._held.setdefault(partition, []).append(rows)
        self._sizes[partition] = self._sizes.get(partition, 0) + size
        self._held_bytes += size
        if self._sizes[partition] >= self._piece_bytes and self._may_begin(partition):
            yield from self._pieces(partition)

    def make_room(self) -> Iterator[PartitionRows]:
        """The largest partitions go first, and only as many as need to: they make the largest pieces."""
        if self._held_bytes <= self._room:
            return
        for partition in sorted(self._sizes, key=self._sizes.__getitem__, reverse=True):
            if self._may_begin(partition) and self._sizes[partition] * self._most_begun >= self._room:
                yield from self._pieces(partition)
            else:
                ticket = self._spill.add_table(pa.concat_tables(self._take(partition)).combine_chunks())
                self._spilled.setdefault(partition, []).append(ticket)
            if self._held_bytes <= self._room:
                break

    def rest(self) -> Iterator[PartitionRows]:
        for partition in dict.fromkeys([*self._begun, *self._spilled, *self._held]):
            yield from self._pieces(partition)
            yield partition, None

    def _may_begin(self, partition: Hashable) -> bool:
        return partition in self._begun or len(self._begun) < self._most_begun

    def _take(self, partition: Hashable) -> list[pa.Table]:
        self._held_bytes -= self._sizes.pop(partition, 0)
        return self._held.pop(partition, [])

    def _pieces(self, partition: Hashable) -> Iterator[PartitionRows]:
        self._begun[partition] = None
        spilled = map(self._spill.get_table, self._spilled.pop(partition, ()))
        tables = itertools.chain(spilled, self._take(partition))
        batches = (batch for table in tables for batch in table.to_batches())
        return ((partition, rows) for rows in gathered(batches, self._piece_bytes, PIECE_ROWS))
