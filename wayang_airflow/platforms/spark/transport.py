"""Partitions of blocks, in an RDD or in a DataFrame. Operators on Python elements are built from these."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa

from wayang_airflow.platforms.spark import frames, internals, serialized_batches
from wayang_airflow.platforms.spark.serialized_batches import SerializedBatch
from wayang_airflow.platforms.spark.spark_types import spark_schema
from wayang_airflow.platforms.spark.worker import Task
from wayang_airflow.storage.spool import Spool, Ticket

#: Takes the function that frees something, to call it when that is no longer needed.
Hold = Callable[[Callable[[], object]], None]


class StreamSource(ABC):
    @abstractmethod
    def map(self, task: Task) -> SerializedPartitions:
        """`task` gives blocks."""


class SerializedPartitions(StreamSource):
    @classmethod
    @abstractmethod
    def of(cls, session: Any, pieces: Sequence[SerializedBatch]) -> SerializedPartitions:
        """The driver's blocks, in their order."""

    @abstractmethod
    def shuffle(self, count: int) -> SerializedPartitions:
        """Each block goes to the partition that its slot names."""

    @abstractmethod
    def union(self, other: Any) -> SerializedPartitions: ...

    @abstractmethod
    def coalesce(self, count: int) -> SerializedPartitions:
        """At most so many partitions, in no order."""

    @abstractmethod
    def keep(self, hold: Hold) -> tuple[SerializedPartitions, dict[int, int]]:
        """Compute the blocks now and cut their lineage. Also gives the rows in each slot."""

    @abstractmethod
    def fetch(self, spool: Spool) -> list[Ticket]:
        """Bring the blobs to the driver, in order."""


@dataclass(frozen=True)
class RddObjects(StreamSource):
    """An RDD of whatever the task's first stage takes."""

    rdd: Any

    def map(self, task: Task) -> SerializedRdd:
        return SerializedRdd(self.apply(task))

    def apply(self, task: Task) -> Any:
        return self.rdd.mapPartitions(task)


@dataclass(frozen=True)
class SerializedRdd(SerializedPartitions):
    rdd: Any

    @classmethod
    def of(cls, session: Any, pieces: Sequence[SerializedBatch]) -> SerializedRdd:
        """One partition for each block."""
        return cls(session.sparkContext.parallelize(pieces, max(1, len(pieces))))

    def map(self, task: Task) -> SerializedRdd:
        return SerializedRdd(self.apply(task))

    def apply(self, task: Task) -> Any:
        return self.rdd.mapPartitions(lambda found: _to_the_end(task, map(SerializedBatch._make, found)))

    def shuffle(self, count: int) -> SerializedRdd:
        return SerializedRdd(self.rdd.keyBy(_slot).partitionBy(count, int).values())

    def union(self, other: SerializedRdd) -> SerializedRdd:
        return SerializedRdd(self.rdd.union(other.rdd))

    def coalesce(self, count: int) -> SerializedRdd:
        return SerializedRdd(self.rdd.coalesce(count))

    def keep(self, hold: Hold) -> tuple[SerializedRdd, dict[int, int]]:
        kept = internals.unpipelined(self.rdd)
        hold(kept.unpersist)
        kept.localCheckpoint()
        return SerializedRdd(kept), dict(kept.mapPartitions(_rows_by_slot).collect())

    def fetch(self, spool: Spool) -> list[Ticket]:
        # A wave at a time, since the JVM holds all that one job returns.
        context, partitions = self.rdd.ctx, list(range(self.rdd.getNumPartitions()))
        wave = 2 * context.defaultParallelism
        return [
            spool.add(blob)
            for first in range(0, len(partitions), wave)
            for blob in context.runJob(self.rdd, _blobs, partitions[first : first + wave])
        ]

    def in_frame(self, session: Any) -> SerializedFrame:
        rows = self.rdd.map(tuple)
        return SerializedFrame(
            session.createDataFrame(rows, spark_schema(serialized_batches.SCHEMA), verifySchema=False)
        )


@dataclass(frozen=True)
class FrameColumns(StreamSource):
    """A DataFrame of real columns. The task's first stage gets its RecordBatches."""

    frame: Any

    def map(self, task: Task) -> SerializedFrame:
        return _frame_of_blocks(self.frame, task)

    def apply(self, task: Task, schema: pa.Schema) -> Any:
        return _map_in_arrow(self.frame, task, schema)


@dataclass(frozen=True)
class SerializedFrame(SerializedPartitions):
    frame: Any

    @classmethod
    def of(cls, session: Any, pieces: Sequence[SerializedBatch]) -> SerializedFrame:
        """In order, in as many partitions as there are cores."""
        table = pa.Table.from_batches(
            [serialized_batches.as_batch([piece]) for piece in pieces], serialized_batches.SCHEMA
        )
        return cls(frames.of_table(session, table))

    def map(self, task: Task) -> SerializedFrame:
        return _frame_of_blocks(self.frame, _reading_blocks(task))

    def apply(self, task: Task, schema: pa.Schema) -> Any:
        """`task` gives RecordBatches."""
        return _map_in_arrow(self.frame, _reading_blocks(task), schema)

    def shuffle(self, count: int) -> SerializedFrame:
        return SerializedFrame(frames.deal(self.frame, count, "slot"))

    def union(self, other: SerializedFrame) -> SerializedFrame:
        return SerializedFrame(self.frame.union(other.frame))

    def coalesce(self, count: int) -> SerializedFrame:
        return SerializedFrame(self.frame.coalesce(count))

    def keep(self, hold: Hold) -> tuple[SerializedFrame, dict[int, int]]:
        kept, _ = frames.keep(self.frame, hold)
        counts: Counter[int] = Counter()
        for slot, rows in kept.select("slot", "rows").collect():
            counts[slot] += rows
        return SerializedFrame(kept), counts

    def fetch(self, spool: Spool) -> list[Ticket]:
        def store(batch: pa.RecordBatch) -> list[Ticket]:
            return [spool.add(blob) for blob in batch.column(0).to_pylist()]

        return list(chain.from_iterable(frames.fetch(self.frame.select("blob"), store)))

    def in_rdd(self) -> SerializedRdd:
        return SerializedRdd(self.frame.rdd)


def _to_the_end(task: Task, found: Iterator[SerializedBatch]) -> Iterator[Any]:
    """Spark ends a worker that leaves input unread, and a new one takes a second to start."""
    yield from task(found)
    deque(found, maxlen=0)


def _reading_blocks(task: Task) -> Callable[[Iterable[pa.RecordBatch]], Iterator[Any]]:
    return lambda batches: _to_the_end(task, chain.from_iterable(map(serialized_batches.in_batch, batches)))


def _frame_of_blocks(frame: Any, run: Callable[[Any], Iterator[SerializedBatch]]) -> SerializedFrame:
    def run_and_wrap(batches: Any) -> Iterator[pa.RecordBatch]:
        return (serialized_batches.as_batch([block]) for block in run(batches))

    return SerializedFrame(_map_in_arrow(frame, run_and_wrap, serialized_batches.SCHEMA))


def _map_in_arrow(frame: Any, run: Callable[[Any], Any], schema: pa.Schema) -> Any:
    # PySpark takes only plain functions.
    return internals.map_in_arrow(frame, lambda batches: run(batches), spark_schema(schema))


def _slot(block: SerializedBatch) -> int:
    return block[0]


def _blobs(found: Iterable[SerializedBatch]) -> Iterator[bytes]:
    return (block[-1] for block in found)


def _rows_by_slot(found: Iterable[SerializedBatch]) -> Iterable[tuple[int, int]]:
    counts: Counter[int] = Counter()
    for slot, _, rows, _ in found:
        counts[slot] += rows
    return counts.items()
