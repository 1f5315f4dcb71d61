"""Gets data out of Spark: to a sink's writer on the executors, or to the driver."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from wayang_airflow.plan.sinks import PendingWrite, Writer
from wayang_airflow.platforms.rows.shipping import load_on_driver
from wayang_airflow.platforms.spark import frames, spark_types
from wayang_airflow.platforms.spark.serialized_batches import from_blob, from_spool, to_blob
from wayang_airflow.platforms.spark.streams import Form, Stream, each
from wayang_airflow.platforms.spark.tables import SparkTable, as_stream
from wayang_airflow.storage.spool import Spool


def write(data: Stream | SparkTable, pending: PendingWrite, ordered: bool) -> list[Any]:
    job, names = data.job, list(data.type.leaves)
    keys = [f"c{names.index(name)}" for name in pending.cluster_by if name in names]
    computed = [f"k{position}" for position in range(len(pending.cluster_keys))]
    if (keys or computed) and not ordered and spark_types.fits_a_frame(data.type):
        # Unlike a repartition, this splits a value that holds much of the data.
        frame = _with_keys(data, pending, computed) if computed else data.frame()
        frame = (
            frame.hint("rebalance", *keys, *computed).sortWithinPartitions(*keys, *computed).drop(*computed)
        )
        data = Stream.of_frame(job, frame, data.type, data.width)
    stream = as_stream(data).in_form(Form.ARROW)
    reports = stream.then(partial(_write, pending.writer), "The writer", form=Form.LISTS).gather()
    return reports or [pending.writer.write([])]


def _with_keys(data: Stream | SparkTable, pending: PendingWrite, names: list[str]) -> Any:
    schema = pa.schema(
        [*spark_types.carried_schema(data.type.schema), *((name, pa.int32()) for name in names)]
    )
    keyed = each(_add_keys, keys=dict(zip(names, pending.cluster_keys)))
    return as_stream(data).in_form(Form.ARROW).then(keyed, "The writer").frame(schema)


def _add_keys(batch: pa.RecordBatch, keys: dict[str, Any]) -> pa.RecordBatch:
    columns = [*batch.columns, *(key(batch) for key in keys.values())]
    return pa.RecordBatch.from_arrays(columns, [*batch.schema.names, *keys])


def _write(writer: Writer, batches: Iterable[pa.RecordBatch]) -> Iterator[list[Any]]:
    yield [writer.write(batches)]


def download(data: Stream | SparkTable, spool: Spool) -> Iterator[Any]:
    """Computes all of the data now. The result reads lists, or RecordBatches, back from the spool."""
    if isinstance(data, Stream):
        return (from_blob(spool.get(ticket), load_on_driver) for ticket in data.packed().fetch(spool))
    tickets = frames.fetch(data.frame(), lambda batch: spool.add(to_blob(batch)))
    return (spark_types.recast(batch, data.type.schema) for batch in from_spool(spool, tickets))
