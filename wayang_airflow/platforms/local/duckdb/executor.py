"""Runs operators in DuckDB. Data is a Relation, so nothing is computed until it is kept or read.

Rows whose columns Python has discovered are a BatchBuffer, which DuckDB need never see.
"""

from __future__ import annotations

import functools
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.machine import job_memory, job_threads
from wayang_airflow.plan import operators as ops
from wayang_airflow.platforms.base import LOCAL_ARROW, Data, Executor, Measurements
from wayang_airflow.platforms.local.duckdb.duplicates import drop_duplicates
from wayang_airflow.platforms.local.duckdb.feeds import (
    BATCH_ROWS,
    BatchBuffer,
    BatchFeed,
    SortedFeed,
    SpooledFeed,
    with_schema,
)
from wayang_airflow.platforms.local.duckdb.parquet import is_quick_in_arrow, native_select
from wayang_airflow.sql.dialects.duckdb import DUCKDB
from wayang_airflow.sql.lowering import lower
from wayang_airflow.sql.relation import Relation, from_select, new_name, table
from wayang_airflow.types.batches import batched
from wayang_airflow.types.codec import encode

if TYPE_CHECKING:
    from wayang_airflow.platforms.local.duckdb.database import Database
    from wayang_airflow.platforms.local.duckdb.trailing import Transform
    from wayang_airflow.types.elements import ElementType

_FEWEST_RESULT_ROWS, _RESULT_ROWS = 256, 65_536
_RESULT_VALUES = 4 << 20
_LARGE_ROW_BYTES = 128 << 10
# Of one column's text.
_MOST_ARROW_BYTES = 2 << 30
# Of the job's memory, for one input that waits for its query.
_SPOOL_SHARE = 0.05
# NumPy's part of a window has one thread. With more than these, DuckDB's own windows catch up.
_MOST_THREADS_FOR_NUMPY = 4


class ColumnExecutor(Executor):
    def __init__(self, env: JobEnvironment, measured: Measurements) -> None:
        self._env, self._measured = env, measured
        #: These three go by the name of a relation, and hold what lasts until a query has read it.
        self._feeds: dict[str, BatchFeed] = {}
        self._makers: dict[str, int] = {}
        self._passing: set[str] = set()
        #: Those that are kept, each with its copy in a table once a query has needed one.
        self._buffers: dict[BatchBuffer, Relation | None] = {}

    @functools.cached_property
    def _database(self) -> Database:
        from wayang_airflow.platforms.local.duckdb.database import Database

        return Database(self._env)

    def run(self, op: ops.Operator, channel: str, inputs: Sequence[Data]) -> Data:
        result = Data(LOCAL_ARROW, op.type, None, op.ordered)
        if isinstance(op, ops.Read):
            relation = self._read(op, result)
        elif isinstance(op, ops.Collection):
            relation = self._over(
                BatchFeed(functools.partial(_collection_batches, op), result, self._env), result
            )
        else:
            relation = self._lowered(op, [self._input(op, data) for data in inputs])
        self._makers[relation.name] = op.id
        return replace(result, handle=relation)

    def keep(self, data: Data) -> Data:
        relation = self._relation(data)
        relation, rows = self._store(relation if data.ordered else replace(relation, order=()))
        return replace(data, handle=relation, rows=rows)

    def release(self, data: Data) -> None:
        stored = data.handle
        if isinstance(stored, BatchBuffer):
            stored.close()
            stored = self._buffers.pop(stored)
        if stored is not None:
            self._database.drop(stored.name)

    def buffered(self, batches: Iterable[pa.RecordBatch]) -> BatchBuffer:
        """Keeps them, as the handle of a Data."""
        buffer = self._new_buffer()
        self._buffers[buffer] = None
        for batch in batches:
            buffer.add(batch)
        return buffer

    def load(self, batches: Iterable[pa.RecordBatch], like: Data, channel: str) -> Data:
        relation = self._over(SpooledFeed(batches, like, self._env, self._new_buffer()), like)
        return Data(LOCAL_ARROW, like.type, relation, like.ordered)

    def batches(self, data: Data) -> Iterator[pa.RecordBatch]:
        relation = self._relation(data)
        feeds, rows = self._take_feeds(relation), 0
        feed, op = feeds.get(relation.name), relation.op
        if isinstance(op, ops.Read) and op.scan and is_quick_in_arrow(op.scan):
            feed = BatchFeed(op.scan.batches, data, self._env)
        with closing(self._results(relation, feeds) if feed is None else feed.pass_by()) as batches:
            for batch in batches:
                rows += batch.num_rows
                yield with_schema(batch, data.type.schema)
        self._finish(relation, feeds, rows)

    def table(self, data: Data) -> pa.Table:
        return pa.Table.from_batches(self.batches(data), data.type.schema)

    def close(self) -> None:
        if "_database" in self.__dict__:
            self._database.close()
        self._feeds.clear()
        for buffer in self._buffers:
            buffer.close()

    def _new_buffer(self) -> BatchBuffer:
        room = int(job_memory(self._env.configuration) * _SPOOL_SHARE)
        return BatchBuffer(room, self._env.scratch_directory())

    def _relation(self, data: Data) -> Relation:
        if isinstance(data.handle, BatchBuffer):
            return self._over(BatchFeed(data.handle.batches, data, self._env), data)
        return data.handle

    def _lowered(self, op: ops.Operator, sources: Sequence[Relation]) -> Relation:
        if isinstance(op, ops.Limit) and isinstance(feed := self._feeds.get(sources[0].name), SpooledFeed):
            feed.limit = op.count
        if isinstance(op, ops.DropDuplicates):
            return drop_duplicates(op, sources[0])
        if isinstance(op, ops.Window) and job_threads(self._env.configuration) <= _MOST_THREADS_FOR_NUMPY:
            from wayang_airflow.platforms.local.duckdb.trailing import trailing_window

            if (relation := trailing_window(op, sources[0], self._through_python)) is not None:
                return relation
        return lower(op, sources, DUCKDB)

    def _through_python(self, relation: Relation, transform: Transform, type: ElementType) -> Relation:
        batches = transform(self.batches(Data(LOCAL_ARROW, relation.type, relation)))
        like = Data(LOCAL_ARROW, type, None)
        return self._over(SortedFeed(batches, like, self._env), like)

    def _results(
        self, relation: Relation, feeds: dict[str, BatchFeed]
    ) -> Generator[pa.RecordBatch, None, None]:
        sql = relation.select()
        batch_rows = _result_rows(relation.type.schema, job_memory(self._env.configuration))
        with self._database.cursor_for(sql, relation, list(feeds.values())) as cursor:
            # `execute` would compute the whole result first.
            with cursor.sql(sql).to_arrow_reader(batch_rows) as reader:
                yield from reader
            # An interrupted stream may just end.
            self._env.cancellation.check()

    def _read(self, op: ops.Read, like: Data) -> Relation:
        scan = op.scan
        assert scan is not None
        if (select := native_select(scan)) is None:
            feed = BatchFeed(scan.batches, like, self._env)
            return self._over(feed, like)
        if scan.rows.lower == scan.rows.upper:
            self._measured.rows[op.id] = int(scan.rows.lower)
        return replace(from_select(select, op.type), op=op)

    def _over(self, feed: BatchFeed, like: Data) -> Relation:
        number, order = (", row_number() OVER () AS o0", (False,)) if like.ordered else ("", ())
        relation = from_select(f"SELECT *{number} FROM {feed.name}", like.type, order)
        self._feeds[relation.name] = feed
        return relation

    def _input(self, op: ops.Operator, data: Data) -> Relation:
        """Stores an input that is too deep to plan, or that DuckDB would misjudge or scan twice."""
        # DuckDB takes a stream for one row, so it would build a join's hash table from it.
        needs_size = isinstance(op, ops.Query) or (len(op.inputs) > 1 and not op.traits.is_streamed)
        if isinstance(data.handle, BatchBuffer):
            if needs_size and self._buffers[data.handle] is None:
                self._buffers[data.handle] = self.keep(data).handle
            return self._buffers[data.handle] or self._relation(data)
        relation = data.handle
        is_streamed = needs_size and any(step.name in self._feeds for step in relation.steps())
        if is_streamed or relation.depth > DUCKDB.deepest:
            relation, _ = self._store(relation)
            self._passing.add(relation.name)
        return relation

    def _store(self, relation: Relation) -> tuple[Relation, int]:
        name, feeds = new_name("kept"), self._take_feeds(relation)
        sql = f"CREATE TABLE {name} AS {relation.select_to_keep()}"
        with self._database.cursor_for(sql, relation, list(feeds.values())) as cursor:
            [(rows,)] = cursor.execute(sql).fetchall()
        self._finish(relation, feeds, rows)
        return table(name, relation.type, relation.order), rows

    def _take_feeds(self, relation: Relation) -> dict[str, BatchFeed]:
        return {
            step.name: self._feeds.pop(step.name) for step in relation.steps() if step.name in self._feeds
        }

    def _finish(self, relation: Relation, feeds: dict[str, BatchFeed], rows: int) -> None:
        counts = {**{name: feed.rows for name, feed in feeds.items()}, relation.name: rows}
        for step in relation.steps():
            maker, count = self._makers.pop(step.name, None), counts.get(step.name)
            if maker is not None and count is not None:
                self._measured.rows[maker] = count
            if step.name in self._passing:
                self._passing.remove(step.name)
                self._database.drop(step.name)


def _collection_batches(op: ops.Collection) -> Iterator[pa.RecordBatch]:
    if isinstance(op.elements, pa.Table):
        yield from op.elements.to_batches()
        return
    yield from (encode(elements, op.type) for elements in batched(op.elements, BATCH_ROWS))


def _result_rows(schema: pa.Schema, memory: int) -> int:
    """DuckDB cuts a result by rows, before their size is known, so there must be room for large ones."""
    fixed = [arrow for arrow in schema.types if pa.types.is_primitive(arrow) or pa.types.is_decimal(arrow)]
    rows = min(_RESULT_ROWS, _RESULT_VALUES // len(schema))
    if len(fixed) < len(schema):
        rows = min(rows, min(memory // 8, _MOST_ARROW_BYTES) // _LARGE_ROW_BYTES)
    return max(rows, _FEWEST_RESULT_ROWS)
