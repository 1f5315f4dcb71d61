"""Runs one job's operators on Spark."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import CancelledError
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.custom import base_channel
from wayang_airflow.plan.sinks import PendingWrite
from wayang_airflow.platforms.base import Data, Executor
from wayang_airflow.platforms.spark import (
    custom,
    discovery,
    failures,
    frames,
    map_frames,
    narrow,
    sinks,
    sources,
    spark_types,
    tables,
)
from wayang_airflow.platforms.spark.engines import RDD
from wayang_airflow.platforms.spark.job import Release, SparkJob
from wayang_airflow.platforms.spark.operators import run_in_python
from wayang_airflow.platforms.spark.serialized_batches import blob_spool
from wayang_airflow.platforms.spark.sessions import Lease
from wayang_airflow.platforms.spark.shipping import stays_on_driver
from wayang_airflow.platforms.spark.site import SparkSite
from wayang_airflow.platforms.spark.streams import Form, Stream, width_for
from wayang_airflow.platforms.spark.support import sql_refusal
from wayang_airflow.platforms.spark.tables import SparkTable, as_stream
from wayang_airflow.types import codec


@dataclass(frozen=True)
class Handle:
    body: Stream | SparkTable
    #: Caches and broadcasts to free once it has been read or, if it is kept, when it is released.
    holds: tuple[Release, ...]
    is_kept: bool = False


class SparkExecutor(Executor):
    def __init__(self, env: JobEnvironment, lease: Lease, site: SparkSite) -> None:
        self._env, self._site = env, site
        self._queries = tables.Queries()
        self._ending = contextlib.ExitStack()
        with self._explaining():
            cluster, session = self._ending.enter_context(lease.job(env))
        self._job = SparkJob(env, cluster, session, site)

    @property
    def session(self) -> Any:
        """The job's one SparkSession."""
        return self._job.session

    def run(self, op: ops.Operator, channel: str, inputs: Sequence[Data]) -> Data:
        with self._working():
            if op.hints.udf_objects:
                self._job.shipper.add_modules_of(op.hints.udf_objects)
            body = self._run(op, base_channel(channel) == RDD, inputs)
        return Data(channel, body.type, self._recipe(body, inputs), op.ordered)

    def _run(self, op: ops.Operator, as_rdd: bool, inputs: Sequence[Data]) -> Stream | SparkTable:
        job, bodies = self._job, [data.handle.body for data in inputs]
        if isinstance(op, ops.Read):
            return sources.read(job, op, as_rdd)
        if isinstance(op, ops.Collection):
            return sources.collection(job, op, as_rdd)
        if isinstance(op, ops.Custom):
            return custom.evaluate(op, job, bodies, self)
        if isinstance(op, ops.MapFrames):
            return map_frames.run(op, bodies[0])
        if not as_rdd and sql_refusal(op) is None:
            return tables.run(job, op, [(data.handle.body, data.ordered) for data in inputs], self._queries)
        if op.is_narrow and not (isinstance(op, ops.Map) and op.is_opaque):
            return narrow.run(op, as_stream(bodies[0]))
        return run_in_python(op, [as_stream(body) for body in bodies])

    def discover(self, op: ops.AsRecords | ops.MapFrames | ops.Map, data: Data) -> Data:
        with self._working():
            if op.hints.udf_objects:
                self._job.shipper.add_modules_of(op.hints.udf_objects)
            if isinstance(op, ops.Map):
                stream, rows = narrow.discover(op, as_stream(data.handle.body))
            elif isinstance(op, ops.MapFrames):
                stream, rows = map_frames.discover(op, data.handle.body)
            else:
                stream, rows = discovery.discover(op, as_stream(data.handle.body))
            return replace(self._kept(data, stream, rows), ordered=op.ordered)

    def keep(self, data: Data) -> Data:
        body, job = data.handle.body, self._job
        with self._working():
            if isinstance(body, SparkTable) and body.native is not None:
                native, rows = frames.keep(body.native, job.hold)
                return self._kept(data, custom.from_native(job, native, body.width), rows)
            if isinstance(body, SparkTable) or (
                not body.is_rdd and body.form is Form.ARROW and spark_types.fits_a_frame(body.type)
            ):
                frame, rows = frames.keep(body.frame(), job.hold)
                width = width_for(rows, job.cores)
                frame = frame if data.ordered else frame.coalesce(width)
                return self._kept(
                    data, SparkTable.of_frame(job, frame, body.type, width, data.ordered, rows), rows
                )
            stream = body.keep()
            rows = sum(stream.counted()[1].values())
            if not data.ordered:  # or else each union in a loop would add partitions
                stream = replace(stream, source=stream.packed().coalesce(max(stream.width, job.cores)))
            return self._kept(data, stream, rows)

    def release(self, data: Data) -> None:
        with self._explaining():
            self._job.release(data.handle.holds)

    def convert(self, data: Data, channel: str) -> Data:
        body = data.handle.body
        with self._working():
            if base_channel(channel) == RDD:
                body = as_stream(body).in_rdd()
            elif isinstance(body, Stream):
                body = body.in_dataset()
        return Data(channel, data.type, self._recipe(body, [data]), data.ordered)

    def load(self, batches: Iterable[pa.RecordBatch], like: Data, channel: str) -> Data:
        with self._working():
            body = sources.load(self._job, batches, like.type, base_channel(channel) == RDD)
        return Data(channel, like.type, self._recipe(body, []), like.ordered)

    def batches(self, data: Data) -> Iterator[pa.RecordBatch]:
        return (codec.encode(b, data.type) if isinstance(b, list) else b for b in self._download(data))

    def elements(self, data: Data) -> Iterator[list[Any]]:
        return (b if isinstance(b, list) else codec.decode(b, data.type) for b in self._download(data))

    def write(self, data: Data, write: PendingWrite) -> list[Any]:
        if (
            write.on_driver
            or (write.local_files and not self._site.shares_disk)
            or stays_on_driver(write.writer)
        ):
            return super().write(data, write)
        with self._working():
            reports = sinks.write(data.handle.body, write, data.ordered)
            self._was_read(data)
        return reports

    def close(self) -> None:
        with self._explaining(cancelled_too=False), self._ending:
            self._job.close()

    def _download(self, data: Data) -> Iterator[Any]:
        with blob_spool(self._env.scratch_directory()) as spool:
            with self._working():
                batches = sinks.download(data.handle.body, spool)
                self._was_read(data)
            for batch in batches:
                self._env.cancellation.check()
                yield batch

    def _recipe(self, body: Stream | SparkTable, inputs: Sequence[Data]) -> Handle:
        inherited = (hold for data in inputs if not data.handle.is_kept for hold in data.handle.holds)
        return Handle(body, (*inherited, *self._job.take_holds()))

    def _kept(self, source: Data, body: Stream | SparkTable, rows: int) -> Data:
        self._was_read(source)
        return Data(
            source.channel, body.type, Handle(body, self._job.take_holds(), True), source.ordered, rows
        )

    def _was_read(self, data: Data) -> None:
        if not data.handle.is_kept:
            self._job.release(data.handle.holds)

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        with self._explaining(), self._job.cancellable():
            yield

    @contextlib.contextmanager
    def _explaining(self, cancelled_too: bool = True) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            try:
                if cancelled_too:
                    self._env.cancellation.check()
                failure = failures.explain(error, self._site.address, self._queries.failure)
            except CancelledError as cancelled:
                failure = cancelled
            if failure is error:
                raise
            raise failure from failure.__cause__
