"""Arrow batches on their way into DuckDB, and out of it."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.platforms.base import Data
from wayang_airflow.sql.dialects.duckdb import held_as
from wayang_airflow.sql.relation import new_name
from wayang_airflow.storage.spool import Spool
from wayang_airflow.types.batches import sliced
from wayang_airflow.types.widening import cast_exactly

#: DuckDB gives one batch to one thread, and works in groups of this many rows.
BATCH_ROWS = 122_880


class BatchFeed:
    """Batches that one query scans once, as the view `name`.

    DuckDB pulls them from its own threads. It keeps only the text of an error; `error` is the real one.
    """

    def __init__(
        self, batches: Callable[[], Iterable[pa.RecordBatch]], like: Data, env: JobEnvironment
    ) -> None:
        self.name = new_name("feed")
        self.error: BaseException | None = None
        #: Set when all have been read.
        self.rows: int | None = None
        self._batches, self._env = batches, env
        self._schema = pa.schema((f"c{i}", held_as(field.type)) for i, field in enumerate(like.type.schema))
        self._stream = self._held()
        # A query that stops early may end while one of its threads still asks for a batch.
        self._lock = threading.Lock()

    def prepare(self) -> None:
        """Called in the job's own thread, just before the query."""

    def capsule(self) -> Any:
        """A bare stream. Into anything richer DuckDB pushes filters, which Arrow applies by other rules."""
        return pa.RecordBatchReader.from_batches(self._schema, iter(self._next, None)).__arrow_c_stream__()

    def pass_by(self) -> Generator[pa.RecordBatch, None, None]:
        """The batches themselves, for a reader that needs no query."""
        with closing(self):
            yield from self._stream

    def close(self) -> None:
        with self._lock:
            self._stream.close()

    def _next(self) -> pa.RecordBatch | None:
        with self._lock:
            try:
                return next(self._stream, None)
            except BaseException as error:
                self.error = error
                raise

    def _held(self) -> Any:
        rows = 0
        for batch in self._batches():
            self._env.cancellation.check()
            rows += batch.num_rows
            yield from sliced(with_schema(batch, self._schema), BATCH_ROWS)
        self.rows = rows


class SortedFeed(BatchFeed):
    """From a query that ends in a sort. With its first batch, all but the last merge of that is over."""

    def __init__(
        self, batches: Generator[pa.RecordBatch, None, None], like: Data, env: JobEnvironment
    ) -> None:
        super().__init__(lambda: batches, like, env)
        self._source = batches

    def prepare(self) -> None:
        first = list(islice(self._source, 1))
        self._batches = lambda: chain(first, self._source)

    def close(self) -> None:
        super().close()
        self._source.close()


class BatchBuffer:
    """Batches to read any number of times. Those past the first `room` bytes wait on disk."""

    def __init__(self, room: int, directory: str) -> None:
        self.rows = 0
        self._room, self._in_memory = room, deque[pa.RecordBatch]()
        self._spool = Spool(directory)

    def add(self, batch: pa.RecordBatch) -> None:
        self.rows += batch.num_rows
        if self._room >= 0:
            self._in_memory.append(batch)
            self._room -= batch.get_total_buffer_size()
        else:
            self._spool.add_table(batch)

    def batches(self) -> Iterator[pa.RecordBatch]:
        yield from self._in_memory
        yield from self._spool.batches()

    def drain(self) -> Iterator[pa.RecordBatch]:
        """The last reading, which frees them as it goes."""
        while self._in_memory:
            yield self._in_memory.popleft()
        yield from self._spool.batches()
        self.close()

    def close(self) -> None:
        self._in_memory.clear()
        self._spool.close()


class SpooledFeed(BatchFeed):
    """Read to its end before the query starts: opaque functions and other queries never run inside one."""

    def __init__(
        self, batches: Iterable[pa.RecordBatch], like: Data, env: JobEnvironment, buffer: BatchBuffer
    ) -> None:
        super().__init__(self._needed, like, env)
        #: No more rows than this are needed.
        self.limit: int | None = None
        self._source, self._buffer = batches, buffer

    def prepare(self) -> None:
        for batch in self._needed():
            self._buffer.add(batch)
        self._batches = self._buffer.drain

    def close(self) -> None:
        super().close()
        self._buffer.close()

    def _needed(self) -> Iterator[pa.RecordBatch]:
        rows = 0
        for batch in self._source:
            self._env.cancellation.check()
            yield batch
            rows += batch.num_rows
            if self.limit is not None and rows >= self.limit:
                getattr(self._source, "close", lambda: None)()
                return


def with_schema(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """By position, between our types and those that DuckDB holds them as."""
    columns = [_as_type(column, field.type) for column, field in zip(batch.columns, schema)]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _as_type(values: pa.Array, target: pa.DataType) -> pa.Array:
    if values.type == target:
        return values
    if _has_null_type(target) or _has_null_type(values.type):
        return cast_exactly(values, target, "column")
    return values.cast(target)


def _has_null_type(arrow: pa.DataType) -> bool:
    inner = (arrow.field(index).type for index in range(arrow.num_fields))
    return bool(pa.types.is_null(arrow)) or any(map(_has_null_type, inner))
