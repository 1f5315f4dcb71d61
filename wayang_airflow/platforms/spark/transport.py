"""Partitions of parcels, in an RDD or in a DataFrame. Operators on Python elements are built from these."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa

from wayang_airflow.platforms.spark import frames, internals, serialized_batches
from wayang_airflow.platforms.spark.serialized_batches import Parcel
from wayang_airflow.platforms.spark.spark_types import spark_schema
from wayang_airflow.platforms.spark.worker import Task
from wayang_airflow.storage.spool import Spool, Ticket

#: Takes the function that frees something, to call it when that is no longer needed.
Hold = Callable[[Callable[[], object]], None]


class Source(ABC):
    @abstractmethod
    def map(self, task: Task) -> Parcels:
        """`task` gives parcels."""


class Parcels(Source):
    @classmethod
    @abstractmethod
    def of(cls, session: Any, pieces: Sequence[Parcel]) -> Parcels:
        """The driver's parcels, in their order."""

    @abstractmethod
    def shuffle(self, count: int) -> Parcels:
        """Each parcel goes to the partition that its slot names."""

    @abstractmethod
    def union(self, other: Any) -> Parcels: ...

    @abstractmethod
    def coalesce(self, count: int) -> Parcels:
        """At most so many partitions, in no order."""

    @abstractmethod
    def keep(self, hold: Hold) -> tuple[Parcels, dict[int, int]]:
        """Compute the parcels now and cut their lineage. Also gives the rows in each slot."""

    @abstractmethod
    def fetch(self, spool: Spool) -> list[Ticket]:
        """Bring the blobs to the driver, in order."""


@dataclass(frozen=True)
class RddObjects(Source):
    """An RDD of whatever the task's first stage takes."""

    rdd: Any

    def map(self, task: Task) -> RddParcels:
        return RddParcels(self.apply(task))

    def apply(self, task: Task) -> Any:
        return self.rdd.mapPartitions(task)


@dataclass(frozen=True)
class RddParcels(Parcels):
    rdd: Any

    @classmethod
    def of(cls, session: Any, pieces: Sequence[Parcel]) -> RddParcels:
        """One partition for each parcel."""
        return cls(session.sparkContext.parallelize(pieces, max(1, len(pieces))))

    def map(self, task: Task) -> RddParcels:
        return RddParcels(self.apply(task))

    def apply(self, task: Task) -> Any:
        return self.rdd.mapPartitions(lambda found: _to_the_end(task, map(Parcel._make, found)))

    def shuffle(self, count: int) -> RddParcels:
        return RddParcels(self.rdd.keyBy(_slot).partitionBy(count, int).values())

    def union(self, other: RddParcels) -> RddParcels:
        return RddParcels(self.rdd.union(other.rdd))

    def coalesce(self, count: int) -> RddParcels:
        return RddParcels(self.rdd.coalesce(count))

    def keep(self, hold: Hold) -> tuple[RddParcels, dict[int, int]]:
        kept = internals.unpipelined(self.rdd)
        hold(kept.unpersist)
        kept.localCheckpoint()
        return RddParcels(kept), dict(kept.mapPartitions(_rows_by_slot).collect())

    def fetch(self, spool: Spool) -> list[Ticket]:
        # A wave at a time, since the JVM holds all that one job returns.
        context, partitions = self.rdd.ctx, list(range(self.rdd.getNumPartitions()))
        wave = 2 * context.defaultParallelism
        return [
            spool.add(blob)
            for first in range(0, len(partitions), wave)
            for blob in context.runJob(self.rdd, _blobs, partitions[first : first + wave])
        ]

    def in_frame(self, session: Any) -> FrameParcels:
        rows = self.rdd.map(tuple)
        return FrameParcels(
            session.createDataFrame(rows, spark_schema(serialized_batches.SCHEMA), verifySchema=False)
        )


@dataclass(frozen=True)
class FrameColumns(Source):
    """A DataFrame of real columns. The task's first stage gets its RecordBatches."""

    frame: Any

    def map(self, task: Task) -> FrameParcels:
        return _frame_of_parcels(self.frame, task)

    def apply(self, task: Task, schema: pa.Schema) -> Any:
        return _map_in_arrow(self.frame, task, schema)


@dataclass(frozen=True)
class FrameParcels(Parcels):
    frame: Any

    @classmethod
    def of(cls, session: Any, pieces: Sequence[Parcel]) -> FrameParcels:
        """In order, in as many partitions as there are cores."""
        table = pa.Table.from_batches(
            [serialized_batches.as_batch([piece]) for piece in pieces], serialized_batches.SCHEMA
        )
        return cls(session.createDataFrame(table, spark_schema(serialized_batches.SCHEMA)))

    def map(self, task: Task) -> FrameParcels:
        return _frame_of_parcels(self.frame, _reading_parcels(task))

    def apply(self, task: Task, schema: pa.Schema) -> Any:
        """`task` gives RecordBatches."""
        return _map_in_arrow(self.frame, _reading_parcels(task), schema)

    def shuffle(self, count: int) -> FrameParcels:
        return FrameParcels(self.frame.repartitionById(count, self.frame["slot"]))

    def union(self, other: FrameParcels) -> FrameParcels:
        return FrameParcels(self.frame.union(other.frame))

    def coalesce(self, count: int) -> FrameParcels:
        return FrameParcels(self.frame.coalesce(count))

    def keep(self, hold: Hold) -> tuple[FrameParcels, dict[int, int]]:
        kept, _ = frames.keep(self.frame, hold)
        counts: Counter[int] = Counter()
        for slot, rows in kept.select("slot", "rows").collect():
            counts[slot] += rows
        return FrameParcels(kept), counts

    def fetch(self, spool: Spool) -> list[Ticket]:
        def store(batch: pa.RecordBatch) -> list[Ticket]:
            return [spool.add(blob) for blob in batch.column(0).to_pylist()]

        return list(chain.from_iterable(frames.fetch(self.frame.select("blob"), store)))

    def in_rdd(self) -> RddParcels:
        return RddParcels(self.frame.rdd)


def _to_the_end(task: Task, found: Iterator[Parcel]) -> Iterator[Any]:
    """Spark ends a worker that leaves input unread, and a new one takes a second to start."""
    yield from task(found)
    deque(found, maxlen=0)


def _reading_parcels(task: Task) -> Callable[[Iterable[pa.RecordBatch]], Iterator[Any]]:
    return lambda batches: _to_the_end(task, chain.from_iterable(map(serialized_batches.in_batch, batches)))


def _frame_of_parcels(frame: Any, run: Callable[[Any], Iterator[Parcel]]) -> FrameParcels:
    def run_and_wrap(batches: Any) -> Iterator[pa.RecordBatch]:
        return (serialized_batches.as_batch([parcel]) for parcel in run(batches))

    return FrameParcels(_map_in_arrow(frame, run_and_wrap, serialized_batches.SCHEMA))


def _map_in_arrow(frame: Any, run: Callable[[Any], Any], schema: pa.Schema) -> Any:
    return frame.mapInArrow(lambda batches: run(batches), spark_schema(schema))  # it takes only functions


def _slot(parcel: Parcel) -> int:
    return parcel[0]


def _blobs(found: Iterable[Parcel]) -> Iterator[bytes]:
    return (parcel[-1] for parcel in found)


def _rows_by_slot(found: Iterable[Parcel]) -> Iterable[tuple[int, int]]:
    counts: Counter[int] = Counter()
    for slot, _, rows, _ in found:
        counts[slot] += rows
    return counts.items()
