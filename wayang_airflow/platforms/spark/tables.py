"""A table: columns in the JVM, and the SQL that is yet to run over them."""

from __future__ import annotations

import math
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from wayang_airflow.plan import operators as ops
from wayang_airflow.platforms.spark import frames
from wayang_airflow.platforms.spark.job import SparkJob
from wayang_airflow.platforms.spark.streams import Form, Stream
from wayang_airflow.sql import lowering
from wayang_airflow.sql.dialects.spark import SPARK
from wayang_airflow.sql.failures import explain_failure
from wayang_airflow.sql.relation import Relation, from_select, new_name, table
from wayang_airflow.types.elements import ElementType

#: A side of a join with at most so many values is sent to every executor, and the other is not shuffled.
_BROADCAST_VALUES = 500_000
_JOINS = (ops.JoinRecords, ops.Join, ops.Cartesian, ops.Query)
_NARROW = (ops.Filter, ops.Project, ops.Map, ops.FlatMap)
_MAY_GROW = (ops.FlatMap, ops.Explode, ops.Binary, ops.Query)
_ERROR_LINE = re.compile(r"\[[A-Z][A-Z_.]+\] .*|ArithmeticException: .*")


@dataclass(frozen=True)
class SparkTable:
    job: SparkJob
    type: ElementType
    width: int
    #: Either a DataFrame with the columns c0, c1..., or a query over views of such.
    content: Any
    #: Whether the rows already lie in their order, partition by partition.
    lies_in_order: bool = False
    most_rows: float = math.inf
    #: Whether computing it calls users' functions.
    calls_functions: bool = False
    #: What a custom operator returned, for the next one: it may hold types that we have no form for.
    native: Any = None

    @classmethod
    def of_frame(
        cls,
        job: SparkJob,
        frame: Any,
        type: ElementType,
        width: int,
        ordered: bool = False,
        rows: float = math.inf,
        native: Any = None,
    ) -> SparkTable:
        return cls(job, type, width, frame, ordered, rows, native is not None, native)

    def frame(self) -> Any:
        """A DataFrame with the columns c0, c1..., whose partitions are in order if there is one."""
        if not isinstance(self.content, Relation):
            return self.content
        if self.lies_in_order:
            return self.job.session.sql(replace(self.content, order=()).select())
        # To find its ranges, a sort computes its input one more time.
        return self.job.session.sql(
            (self._cut() if self.content.order and self.calls_functions else self).content.select()
        )

    def relation(self) -> Relation:
        if isinstance(self.content, Relation):
            return self.content if self.content.depth <= SPARK.deepest else self._cut().content
        view = _view(self.job, self.content)
        if self.lies_in_order:
            return from_select(
                f"SELECT *, monotonically_increasing_id() AS o0 FROM {view}", self.type, (False,)
            )
        return table(view, self.type)

    def _cut(self) -> SparkTable:
        kept, _ = frames.keep(self.job.session.sql(self.content.select_to_keep()), self.job.hold)
        return replace(self, content=table(_view(self.job, kept), self.type, self.content.order))


class Queries:
    """The job's queries that may yet run, to find the operator that a failure came from."""

    def __init__(self) -> None:
        self._live: dict[Relation, None] = {}

    def add(self, job: SparkJob, relation: Relation) -> None:
        self._live[relation] = None
        job.hold(lambda: self._live.pop(relation))

    def failure(self, text: str) -> Exception | None:
        if not self._live or not (reasons := _ERROR_LINE.findall(text)):
            return None
        everything = Relation(new_name(), next(iter(self._live)).type, None, tuple(self._live))
        # Spark wraps a task's error in one about its stage, or the file that it was reading.
        reason = next((line for line in reasons if not line.startswith(("[FAILED_", "[STAGE_"))), reasons[0])
        return explain_failure(f"{reason}\n{text}", everything)


def run(
    job: SparkJob, op: ops.Operator, inputs: Sequence[tuple[Stream | SparkTable, bool]], queries: Queries
) -> SparkTable:
    """`op` as SQL over inputs that are each ordered or not."""
    sources = [as_table(body, ordered) for body, ordered in inputs]
    relations = [source.relation() for source in sources]
    if isinstance(op, _JOINS) and len(sources) > 1:
        relations = [_hinted(relation, source) for relation, source in zip(relations, sources)]
    relation = lowering.lower(op, relations, SPARK)
    queries.add(job, relation)
    return SparkTable(
        job,
        op.type,
        max((source.width for source in sources), default=1),
        relation if op.ordered else replace(relation, order=()),
        lies_in_order=op.ordered and isinstance(op, _NARROW) and sources[0].lies_in_order,
        most_rows=math.inf if isinstance(op, _MAY_GROW) else sources[0].most_rows,
        calls_functions=any(source.calls_functions for source in sources),
    )


def as_stream(body: Stream | SparkTable) -> Stream:
    return (
        body if isinstance(body, Stream) else Stream.of_frame(body.job, body.frame(), body.type, body.width)
    )


def as_table(body: Stream | SparkTable, ordered: bool) -> SparkTable:
    if isinstance(body, SparkTable):
        return body if ordered else replace(body, lies_in_order=False)
    return SparkTable(
        body.job, body.type, body.width, body.frame(), ordered, calls_functions=body.form is Form.LISTS
    )


def _view(job: SparkJob, frame: Any) -> str:
    name = f"wayang_{uuid.uuid4().hex}"
    frame.createTempView(name)
    job.hold(lambda: job.session.catalog.dropTempView(name))
    return name


def _hinted(relation: Relation, source: SparkTable) -> Relation:
    types = source.type.schema.types
    is_bulky = any(pa.types.is_nested(arrow) or pa.types.is_binary(arrow) for arrow in types)
    if is_bulky or source.most_rows * len(types) > _BROADCAST_VALUES:
        return relation
    body = f"SELECT /*+ BROADCAST */ * FROM {relation.name}"
    return Relation(new_name(), relation.type, body, (relation,), relation.order, relation.derived)
