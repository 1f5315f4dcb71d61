"""Gets data into Spark: from a source's splits on the executors, or from the driver."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from wayang_airflow.plan.operators import Collection, Read
from wayang_airflow.plan.sources import Scan, Split
from wayang_airflow.platforms.spark import parquet
from wayang_airflow.platforms.spark.job import SparkJob
from wayang_airflow.platforms.spark.serialized_batches import SerializedBatch, from_blob, to_blob
from wayang_airflow.platforms.spark.shipping import stays_on_driver
from wayang_airflow.platforms.spark.streams import Form, Stream, width_for
from wayang_airflow.platforms.spark.tables import SparkTable
from wayang_airflow.platforms.spark.transport import SerializedFrame, SerializedRdd
from wayang_airflow.types import codec
from wayang_airflow.types.batches import concatenated
from wayang_airflow.types.elements import ElementType

_BYTES_PER_CORE = 1 << 20
_BYTES_PER_PARTITION = 128 << 20
_ROWS_PER_BLOCK = 65_536


def read(job: SparkJob, op: Read, as_rdd: bool) -> Stream | SparkTable:
    scan = op.scan
    assert scan is not None
    width = _width_of(scan, job.cores)
    if not as_rdd and (frame := parquet.native_frame(job, scan)) is not None:
        return SparkTable.of_frame(job, frame, scan.type, width, rows=scan.rows.upper)
    if (scan.local_files and not job.site.shares_disk) or stays_on_driver(scan.splits):
        return load(job, scan.batches(), scan.type, as_rdd)
    if scan.type.has_objects and scan.splits:
        # The pickles name classes that no function of this job may mention.
        for batch in islice(scan.splits[0].read(), 1):
            job.shipper.dumps(codec.decode(batch, scan.type), f"An element of {op.place}")
    shares = _dealt(scan.splits, width)
    pieces = [
        SerializedBatch(slot, 0, 0, job.shipper.dumps(share, op.place)) for slot, share in enumerate(shares)
    ]
    source = SerializedRdd.of(job.session, pieces) if as_rdd else SerializedFrame.of(job.session, pieces)
    if not as_rdd and len(pieces) > job.cores:
        source = source.shuffle(len(pieces))
    return Stream(job, source, scan.type, Form.ARROW, width).on_source(_read_blocks)


def _width_of(scan: Scan, cores: int) -> int:
    size = max(scan.size, sum(split.size for split in scan.splits))
    by_size = max(min(cores, math.ceil(size / _BYTES_PER_CORE)), math.ceil(size / _BYTES_PER_PARTITION))
    return max(1, by_size, min(cores, len(scan.splits)))


def collection(job: SparkJob, op: Collection, as_rdd: bool) -> Stream:
    batches = op.elements.to_batches() if isinstance(op.elements, pa.Table) else [op.elements]
    return load(job, batches, op.type, as_rdd, f"An element of {op.place}")


def load(
    job: SparkJob, batches: Iterable[Any], type: ElementType, as_rdd: bool, what: str = "An element"
) -> Stream:
    """From batches on the driver, which are all lists or all RecordBatches."""
    pieces: list[SerializedBatch] = []
    form, rows = Form.ARROW, 0
    for batch in _even(batches, job.cores):
        job.env.cancellation.check()
        if type.has_objects and not isinstance(batch, list):
            batch = codec.decode(batch, type)  # so that their classes are sent along
        form = Form.LISTS if isinstance(batch, list) else Form.ARROW
        blob = to_blob(batch, lambda elements: job.shipper.dumps(elements, what))
        pieces.append(SerializedBatch(len(pieces), 0, len(batch), blob))
        rows += len(batch)
    source = SerializedRdd.of(job.session, pieces) if as_rdd else SerializedFrame.of(job.session, pieces)
    return Stream(job, source, type, form, max(width_for(rows, job.cores), min(len(pieces), job.cores)))


def _even(batches: Iterable[Any], cores: int) -> Iterator[Any]:
    """Batches of a size that makes a fair task. Even a few elements are spread, as each may be slow."""
    merged = _merged(batches)
    first = list(islice(merged, 2))
    parts = cores if len(first) == 1 else 1
    for batch in chain(first, merged):
        size = min(_ROWS_PER_BLOCK, math.ceil(len(batch) / parts))
        yield from (batch[start : start + size] for start in range(0, len(batch), size))


def _merged(batches: Iterable[Any]) -> Iterator[Any]:
    waiting: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        if isinstance(batch, list):
            yield batch
            continue
        if waiting and sum(map(len, waiting)) + len(batch) > _ROWS_PER_BLOCK:
            yield concatenated(waiting)
            waiting = []
        waiting.append(batch)
    if waiting:
        yield concatenated(waiting)


def _dealt(splits: Sequence[Split], count: int) -> list[list[Split]]:
    """Runs of neighbours with about the same bytes."""
    total = sum(split.size + 1 for split in splits)
    shares: dict[int, list[Split]] = {}
    before = 0
    for split in splits:
        middle = before + (split.size + 1) // 2
        shares.setdefault(middle * count // total, []).append(split)
        before += split.size + 1
    return list(shares.values())


def _read_blocks(blocks: Iterable[SerializedBatch]) -> Iterator[pa.RecordBatch]:
    splits: Iterable[Split] = (split for block in blocks for split in from_blob(block.blob))
    return (batch for split in splits for batch in split.read())
