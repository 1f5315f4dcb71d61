"""Blocks: batches as bytes, which is all that Spark sees of data that only Python can read."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from wayang_airflow.platforms.rows.shipping import dump_on_executor
from wayang_airflow.storage.spool import Spool, Ticket

SCHEMA = pa.schema({"slot": pa.int32(), "start": pa.int64(), "rows": pa.int64(), "blob": pa.binary()})

_ARROW, _PICKLE = b"A", b"\x80"
_IN_MEMORY_BYTES = 32 << 20


class SerializedBatch(NamedTuple):
    """One block: a batch as bytes, with its place."""

    #: The partition that it was made in or, before a shuffle, the one that it goes to.
    slot: int
    #: Orders the blocks of a slot. In kept data, the number of rows before this block in its slot.
    start: int
    rows: int
    blob: bytes


def partition_index() -> int:
    from pyspark import TaskContext

    context = TaskContext.get()
    assert context is not None
    return context.partitionId()


def to_blob(batch: Any, dumps: Callable[[Any], bytes] = dump_on_executor) -> bytes:
    if not isinstance(batch, pa.RecordBatch):
        return dumps(batch)
    # Pickling a slice would copy all of the batch that it was cut from.
    sink = pa.BufferOutputStream()
    sink.write(_ARROW)
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def from_blob(blob: bytes, loads: Callable[[bytes], Any] = pickle.loads) -> Any:
    return loads(blob) if blob[:1] == _PICKLE else pa.ipc.open_stream(blob[1:]).read_next_batch()


def pack(batches: Iterable[Any]) -> Iterator[SerializedBatch]:
    """A batch is a list or a RecordBatch."""
    slot, start = partition_index(), 0
    for batch in batches:
        if len(batch):
            yield SerializedBatch(slot, start, len(batch), to_blob(batch))
            start += len(batch)


def unpack(blocks: Iterable[SerializedBatch]) -> Iterator[Any]:
    return (from_blob(block.blob) for block in blocks)


def as_batch(blocks: Iterable[SerializedBatch]) -> pa.RecordBatch:
    columns = list(zip(*blocks)) or [()] * len(SCHEMA)
    return pa.record_batch([pa.array(values, field.type) for values, field in zip(columns, SCHEMA)], SCHEMA)


def in_batch(batch: pa.RecordBatch) -> Iterator[SerializedBatch]:
    return map(SerializedBatch._make, zip(*(column.to_pylist() for column in batch.columns)))


def blob_spool(directory: str | None = None) -> Spool:
    """Holds blobs in memory, or on disk when they are many."""
    return Spool(directory, _IN_MEMORY_BYTES)


def from_spool(spool: Spool, tickets: Iterable[Ticket]) -> Iterator[Any]:
    return (from_blob(spool.get(ticket)) for ticket in tickets)
