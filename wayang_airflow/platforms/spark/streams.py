"""A stream: partitioned data in Spark, and the Python stages that are yet to run over it in one task."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from wayang_airflow.platforms.rows.shipping import load_on_driver
from wayang_airflow.platforms.spark import serialized_batches, spark_types
from wayang_airflow.platforms.spark.job import SparkJob
from wayang_airflow.platforms.spark.transport import (
    FrameColumns,
    RddObjects,
    SerializedFrame,
    SerializedPartitions,
    SerializedRdd,
    StreamSource,
)
from wayang_airflow.platforms.spark.worker import Code
from wayang_airflow.types import codec
from wayang_airflow.types.elements import ElementType

_ROWS_PER_CORE = 100
_ROWS_PER_PARTITION = 1_000_000


class Form(enum.Enum):
    LISTS = "lists of elements"
    ARROW = "RecordBatches with the type's schema"


@dataclass(frozen=True)
class Stream:
    job: SparkJob
    source: StreamSource
    type: ElementType
    #: The form of the batches that the stages give or, with no stages, that the blocks hold.
    form: Form
    #: The number of partitions that suits a shuffle of this data.
    width: int
    stages: tuple[Code, ...] = ()
    #: For kept blocks with no stages: the rows in each slot.
    counts: Mapping[int, int] | None = None

    @classmethod
    def of_frame(cls, job: SparkJob, frame: Any, type: ElementType, width: int) -> Stream:
        stream = cls(job, FrameColumns(frame), type, Form.ARROW, width)
        return stream.on_source(each(spark_types.recast, schema=type.schema))

    def on_source(
        self, stage: Any, what: str = "The data", broadcast: bool = False, **changes: Any
    ) -> Stream:
        """With a first stage that takes the source's own items: for blocks, the blocks themselves."""
        assert not self.stages
        return replace(self, stages=(self.job.code(stage, what, broadcast),), counts=None, **changes)

    def then(self, stage: Any, what: str = "The data", broadcast: bool = False, **changes: Any) -> Stream:
        """With one more stage over the batches."""
        stages = self.stages or self.on_source(serialized_batches.unpack).stages
        return replace(self, stages=(*stages, self.job.code(stage, what, broadcast)), counts=None, **changes)

    def in_form(self, form: Form) -> Stream:
        if form is self.form:
            return self
        stage = partial(_decode, self.type) if form is Form.LISTS else each(codec.encode, type=self.type)
        return self.then(stage, "The class of the elements", form=form)

    def run(self) -> SerializedPartitions:
        """Ends the task here. The last stage gives blocks."""
        return self.source.map(self.job.shipper.task(self.stages))

    def packed(self) -> SerializedPartitions:
        if self.stages:
            return self.then(serialized_batches.pack).run()
        assert isinstance(self.source, SerializedPartitions)
        return self.source

    def over(self, source: StreamSource, **changes: Any) -> Stream:
        """The same kind of data, in these blocks."""
        return replace(self, **{"source": source, "stages": (), "counts": None, **changes})

    def keep(self) -> Stream:
        """Computed, with each block numbered by its place."""
        kept, counts = self.then(serialized_batches.pack).run().keep(self.job.hold)
        return self.over(kept, counts=counts, width=width_for(sum(counts.values()), self.job.cores))

    def counted(self) -> tuple[Stream, Mapping[int, int]]:
        kept = self.keep() if self.counts is None else self
        assert kept.counts is not None
        return kept, kept.counts

    @property
    def is_rdd(self) -> bool:
        return isinstance(self.source, SerializedRdd | RddObjects)

    def in_rdd(self) -> Stream:
        if self.is_rdd:
            return self
        packed = self.packed()
        assert isinstance(packed, SerializedFrame)
        return self.over(packed.in_rdd())

    def in_dataset(self) -> Stream:
        if not self.is_rdd:
            return self
        packed = self.packed()
        assert isinstance(packed, SerializedRdd)
        return self.over(packed.in_frame(self.job.session))

    def frame(self, schema: pa.Schema | None = None) -> Any:
        """A DataFrame with the columns c0, c1 and so on; unless a schema is given, in their carriers."""
        schema = schema or spark_types.carried_schema(self.type.schema)
        stream = self.in_form(Form.ARROW).in_dataset().then(each(spark_types.recast, schema=schema))
        assert isinstance(stream.source, SerializedFrame | FrameColumns)
        return stream.source.apply(self.job.shipper.task(stream.stages), schema)

    def gather(self) -> list[Any]:
        """The elements of a small stream of lists, on the driver."""
        with serialized_batches.blob_spool() as spool:
            tickets = self.packed().fetch(spool)
            return [element for ticket in tickets for element in load_on_driver(spool.get(ticket))]


def width_for(rows: int, cores: int) -> int:
    """Few partitions for little data, since each costs a task."""
    return max(1, min(cores, -(-rows // _ROWS_PER_CORE)), rows // _ROWS_PER_PARTITION)


def each(function: Callable[..., Any], **options: Any) -> Callable[[Iterable[Any]], Iterator[Any]]:
    """A stage that calls `function` on each batch."""
    return partial(_each, partial(function, **options))


def _each(function: Callable[[Any], Any], batches: Iterable[Any]) -> Iterator[Any]:
    return (function(batch) for batch in batches)


def _decode(type: ElementType, batches: Iterable[pa.RecordBatch]) -> Iterator[list[Any]]:
    return codec.decoded(batches, type)
