"""One Parquet file: its footer, its statistics, and its values exactly as they were written."""

from __future__ import annotations

import datetime
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

# The home of `pyarrow.parquet`'s classes. That module also loads every cloud file system, in 25 ms.
from pyarrow import _parquet as pq

from wayang_airflow.core.errors import DataError
from wayang_airflow.expressions.nodes import Expr, columns_of
from wayang_airflow.storage.files.columns.arrays import integers, rows_only
from wayang_airflow.storage.files.parquet.columns import PLAIN_LOGICAL_TYPES, ParquetColumns
from wayang_airflow.storage.files.parquet.decoding import range_index
from wayang_airflow.storage.files.pruning import ColumnRange, may_match
from wayang_airflow.storage.stores import File
from wayang_airflow.storage.stores.ranged import SharedReader
from wayang_airflow.types.batches import BATCH_BYTES, Pace
from wayang_airflow.types.widening import cast_exactly, conform, normalize

_BATCH_ROWS = 65_536
_FIRST_ROWS = 512
_BUFFER_BYTES = 1 << 20
_GROUPS_SAMPLED = 32
_EPOCH = datetime.datetime(1970, 1, 1)
_NANOSECONDS = {"milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}

# What both DuckDB and Spark read as Arrow does.
_NATIVE_CODECS = ("UNCOMPRESSED", "SNAPPY", "GZIP", "ZSTD")


class ParquetFile:
    """Reads the footer when made, and keeps nothing open."""

    def __init__(self, file: File, int96_unit: str = "us") -> None:
        """Old writers' INT96 timestamps come in `int96_unit`; one that does not fit is an error."""
        self.file = file
        self._int96_unit = int96_unit
        self._remote = SharedReader(file) if file.store.remote and not file.store.is_small(file) else None
        with self._reading(), self._open() as stream:
            reader = _reader(stream, None, int96_unit)
            self.metadata: pq.FileMetaData = reader.metadata
            self.columns = ParquetColumns.of(reader)
        #: As Arrow reads it, with field ids and the file's key-value metadata.
        self.stored_schema = self.columns.stored_schema
        self._leaves = self.columns.leaves
        index = range_index(self.stored_schema.metadata or {})
        self.has_named_range = index is not None
        # A part of a frame carries the notes of the whole one.
        is_own = index and len(index[1]) == self.metadata.num_rows and index[0] not in self._leaves
        #: A column that only the footer holds.
        self._index = index if is_own else None

    @property
    def schema(self) -> pa.Schema:
        """In normalized types: what `batches` gives."""
        if (twice := self.columns.repeated_name) is not None:
            raise DataError(f'{self.file.url} has two columns named "{twice}". Write it with distinct names.')
        return self.columns.schema if self._index is None else self._indexed_schema

    @functools.cached_property
    def _indexed_schema(self) -> pa.Schema:
        assert self._index is not None
        return self.columns.schema.append(pa.field(self._index[0], pa.int64()))

    def _leaves_of(self, columns: Iterable[str]) -> list[int]:
        return [index for name in columns for index in self._leaves.get(name, ())]

    def int96_columns(self, columns: Iterable[str]) -> list[str]:
        described = self.metadata.schema
        return [
            name
            for name in columns
            if any(described.column(index).physical_type == "INT96" for index in self._leaves.get(name, ()))
        ]

    def rows(self, row_groups: Iterable[int] | None = None) -> int:
        """From the row groups, since some writers get the footer's total wrong."""
        return sum(self.metadata.row_group(group).num_rows for group in self._groups(row_groups))

    def size(self, columns: Iterable[str], row_groups: Iterable[int] | None = None) -> int:
        """Bytes to fetch."""
        leaves = self._leaves_of(columns)
        return sum(end - start for g in self._groups(row_groups) for start, end in self._spans(g, leaves))

    def nulls(self, row_group: int, column: str) -> int:
        """As far as the statistics tell."""
        chunks = map(self.metadata.row_group(row_group).column, self._leaves_of([column])[:1])
        return sum(chunk.statistics.null_count or 0 for chunk in chunks if chunk.statistics is not None)

    def ranges(self, row_group: int, columns: Iterable[str]) -> dict[str, ColumnRange]:
        """What the statistics say of those columns that are in the file and not nested."""
        group = self.metadata.row_group(row_group)
        found = {
            name: _range_of(group.column(self._leaves[name][0]), group.num_rows, self.schema.field(name).type)
            for name in columns
            if name in self._leaves and not pa.types.is_nested(self.schema.field(name).type)
        }
        # The bounds of a decoded column are those of its stored values, but calendars agree on later days.
        for name in self.columns.decodings.keys() & found.keys():
            if getattr(found[name].minimum, "year", 0) <= 1900:
                found[name] = ColumnRange(None, None, found[name].has_nulls, found[name].has_values)
        return found

    def row_groups_matching(
        self,
        conditions: Sequence[Expr],
        known: Mapping[str, ColumnRange] | None = None,
        stored: Mapping[str, str] | None = None,
    ) -> list[int]:
        """`known` describes columns that the file does not hold, such as its partition's.

        `stored` has the file's name for each column to judge by, if the conditions call them otherwise.
        """
        groups = [group for group in self._groups(None) if self.metadata.row_group(group).num_rows]
        if not conditions:
            return groups
        names = {name: name for name in columns_of(*conditions)} if stored is None else stored

        def matches(group: int) -> bool:
            found = self.ranges(group, names.values())
            own = {name: found[in_file] for name, in_file in names.items() if in_file in found}
            return may_match(conditions, {**(known or {}), **own})

        # Where a spread of a local file's many groups all match, judging the others saves less than it costs.
        step = len(groups) // _GROUPS_SAMPLED
        if step > 2 and not self.file.store.remote and all(map(matches, [*groups[::step], groups[-1]])):
            return groups
        return list(filter(matches, groups))

    def is_native(self, columns: Sequence[str]) -> bool:
        """Whether DuckDB's and Spark's own readers give these columns just as `batches` does."""
        if not self.columns.are_native(tuple(columns)):
            return False
        groups = [self.metadata.row_group(group) for group in self._groups(None)]
        chunks = (group.column(leaf) for leaf in self._leaves_of(columns) for group in groups)
        return sum(group.num_rows for group in groups) == self.metadata.num_rows and all(
            chunk.compression in _NATIVE_CODECS and "BYTE_STREAM_SPLIT" not in chunk.encodings
            for chunk in chunks
        )

    def batches(
        self, columns: Sequence[str] | None = None, row_groups: Iterable[int] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Those of `columns` that the file has, in that order. With none, batches still have their rows."""
        index = () if self._index is None else self._index[:1]
        names = (
            self.schema.names if columns is None else [n for n in columns if n in self._leaves or n in index]
        )
        schema = pa.schema([self.schema.field(name) for name in names])
        if not names:
            rows = self.rows(row_groups)
            yield from (rows_only(min(_BATCH_ROWS, rows - done)) for done in range(0, rows, _BATCH_ROWS))
            return
        stored = [name for name in names if name not in index] or self.stored_schema.names[:1]
        with self._reading(), self._open() as stream:
            for group in self._groups(row_groups):
                first = self.rows(range(group)) if index else 0
                for batch in self._group_batches(stream, group, stored):
                    if self._index is not None and self._index[0] in names:
                        ids = self._index[1][first : first + batch.num_rows]
                        first += batch.num_rows
                        batch = batch.append_column(self._index[0], integers(ids))
                    yield conform(self._decoded(batch), schema, self.file.url)

    def _decoded(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for name in self.columns.decodings.keys() & batch.schema.names:
            what, values = f'Column "{name}" of {self.file.url}', batch.column(name)
            values = cast_exactly(values, normalize(values.type), what)
            try:
                values = self.columns.decodings[name].decode(values)
            except DataError as error:
                raise DataError(f"{what} {error}") from None
            batch = batch.set_column(batch.schema.get_field_index(name), name, values)
        return batch

    def _group_batches(self, stream: pa.NativeFile, group: int, names: list[str]) -> Iterator[pa.RecordBatch]:
        described = self.metadata.row_group(group)
        leaves = self._leaves_of(names)
        if self._remote:
            self._remote.prefetch(self._spans(group, leaves))
        unpacked = sum(described.column(leaf).total_uncompressed_size for leaf in leaves)
        rows = max(1, min(_BATCH_ROWS, described.num_rows * BATCH_BYTES // max(unpacked, 1)))

        # A dictionary holds a repeated text once, so the footer does not tell how large the rows are.
        pace = Pace(rows, first=max(_FIRST_ROWS, BATCH_BYTES // max(unpacked, 1)))

        def read(unit: str, columns: list[str]) -> Iterator[pa.RecordBatch]:
            reader = _reader(stream, self.metadata, unit)
            # Arrow's threads must not call back into Python: that can hang a process as it ends.
            threaded = not self.file.store.remote
            for batch in reader.iter_batches(pace.rows, [group], self._leaves_of(columns), threaded):
                yield batch
                reader.set_batch_size(pace.rows)

        batches = read(self._int96_unit, names)
        if int96 := self.int96_columns(names):
            from wayang_airflow.storage.files.parquet.int96 import exact_timestamps

            readings = zip(batches, read("ns", int96), read("s", int96))
            batches = (exact_timestamps(*reading, self.file.url) for reading in readings)
        for batch in batches:
            pace.saw(batch.num_rows, batch.get_total_buffer_size())
            yield batch

    def _groups(self, row_groups: Iterable[int] | None) -> Iterable[int]:
        return range(self.metadata.num_row_groups) if row_groups is None else row_groups

    def _spans(self, group: int, leaves: Iterable[int]) -> Iterator[tuple[int, int]]:
        for chunk in map(self.metadata.row_group(group).column, leaves):
            start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
            yield start, start + chunk.total_compressed_size

    def _open(self) -> pa.NativeFile:
        return self.file.open() if self._remote is None else pa.PythonFile(self._remote, mode="r")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if isinstance(error, MemoryError):
                raise
            if "LogicalType that is not recognized" in str(error):
                raise DataError(
                    f"{self.file.url} has a column of a type, such as variant, that PyArrow {pa.__version__} "
                    "does not know. Upgrade PyArrow, or write the file without that column."
                ) from error
            raise DataError(
                f"{self.file.url} is not a Parquet file, or is damaged: {str(error).strip().rstrip('.')}. "
                'Write it again, or leave it out with a glob such as "**/*.parquet".'
            ) from error


def _reader(stream: pa.NativeFile, metadata: pq.FileMetaData | None, int96_unit: str) -> pq.ParquetReader:
    """Selects columns by number, where Arrow's ParquetFile takes the name "a.b" for a path."""
    reader = pq.ParquetReader()
    reader.open(
        stream,
        metadata=metadata,
        buffer_size=_BUFFER_BYTES,
        pre_buffer=False,
        coerce_int96_timestamp_unit=int96_unit,
        page_checksum_verification=True,
    )
    return reader


def _range_of(chunk: pq.ColumnChunkMetaData, rows: int, arrow: pa.DataType) -> ColumnRange:
    statistics = chunk.statistics
    if statistics is None:
        return ColumnRange()
    nulls = statistics.null_count if statistics.has_null_count else None
    low, high = _bounds(statistics, arrow) if statistics.has_min_max else (None, None)
    return ColumnRange(low, high, has_nulls=nulls != 0, has_values=nulls != rows)


def _bounds(statistics: pq.Statistics, arrow: pa.DataType) -> tuple[Any, Any]:
    logical = statistics.logical_type
    try:
        if logical.type == "TIMESTAMP":  # by hand, as Arrow would import pandas
            step = next(size for unit, size in _NANOSECONDS.items() if unit in logical.to_json())
            epoch = _EPOCH.replace(tzinfo=datetime.UTC if arrow.tz else None)
            low, high = statistics.min_raw * step // 1000, -(-statistics.max_raw * step // 1000)
            return epoch + datetime.timedelta(microseconds=low), epoch + datetime.timedelta(microseconds=high)
        if logical.type not in PLAIN_LOGICAL_TYPES or (
            pa.types.is_temporal(arrow) and logical.type != "DATE"
        ):
            return None, None
        low, high = statistics.min, statistics.max
    except (ValueError, OverflowError):  # past Python's dates, or text cut within a character
        return None, None
    return (low, high) if low is not None and high is not None and low <= high else (None, None)
