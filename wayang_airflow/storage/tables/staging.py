"""Writes rows into data files that no reader sees until a commit names them."""

from __future__ import annotations

import re
import secrets
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.core import privacy
from wayang_airflow.core.errors import DataError
from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit
from wayang_airflow.plan.sinks import Writer
from wayang_airflow.storage.files.columns.arrays import text
from wayang_airflow.storage.files.folders.names import portable
from wayang_airflow.storage.files.writing.parquet import (
    ParquetEncoder,
    ParquetOutput,
    RowGroup,
    parquet_output,
)
from wayang_airflow.storage.files.writing.partitions import group_rows
from wayang_airflow.storage.files.writing.pipeline import write_files
from wayang_airflow.storage.files.writing.resources import WriteResources
from wayang_airflow.storage.tables.columns import fit_batch
from wayang_airflow.storage.tables.fields import Field, python_value, raw_values, stored_field, to_stored
from wayang_airflow.storage.tables.layout import Partition, SortField, TableLayout, partition_key
from wayang_airflow.storage.tables.model import TableFile
from wayang_airflow.storage.tables.sorting import sorted_rows
from wayang_airflow.storage.tables.summaries import ColumnSummary, merged, summarize
from wayang_airflow.storage.write.identity import RunIdentity

_APPENDED = re.compile(r"-a-[0-9a-f]+-[0-9a-f]+\.parquet$")
_LONGEST_LABEL = 100
_PERIOD_LABELS = {"hour": "%Y-%m-%d-%H", "day": "%Y-%m-%d"}


@dataclass(frozen=True)
class StagedFile(TableFile):
    #: For each column that the file holds and the table keeps metrics of, unless it is nested.
    columns: Mapping[str, ColumnSummary] = field(default_factory=dict, compare=False)
    #: Of its rows.
    order: tuple[SortField, ...] = field(default=(), compare=False)


def appender_of(file: TableFile) -> RunIdentity | None:
    """Who appended the file, if it came from an append of ours."""
    return RunIdentity.parse(file.path) if _APPENDED.search(file.path) else None


def rows_in(files: Iterable[TableFile]) -> int:
    return sum(file.rows or 0 for file in files)


def bounds_of(files: Sequence[StagedFile], fields: Sequence[Field]) -> list[Expr]:
    """Conditions on these columns that every row of the files meets, but for its NULLs."""
    conditions: list[Expr] = []
    for column in fields:
        summaries = [file.columns.get(column.name) for file in files]
        known = [s for s in summaries if s is not None and None not in (s.minimum, s.maximum) and not s.nans]
        if not known or len(known) < len(summaries):
            continue
        for function, raw in (("ge", min(s.minimum for s in known)), ("le", max(s.maximum for s in known))):
            if (value := python_value(raw, column.type)) is not None:
                operands = (Col(column.name, column.type), Lit(value, column.type))
                conditions.append(Call(function, operands, pa.bool_()))
    return conditions


@dataclass(frozen=True)
class TableWriter(Writer):
    target: str
    layout: TableLayout
    run: RunIdentity
    write_id: str
    appending: bool
    resources: WriteResources = field(default_factory=WriteResources)
    #: What it has written in this process, so that the driver knows of its own rewrites.
    made: list[StagedFile] = field(default_factory=list)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "made": []}

    def write(self, batches: Iterable[pa.RecordBatch]) -> list[StagedFile]:
        files: list[StagedFile] = []
        partitions: dict[tuple[Any, ...], tuple[Any, ...]] = {}

        def split(rows: pa.Table) -> Iterator[tuple[tuple[Any, ...], pa.Table]]:
            values = [self._partition_values(partition, rows) for partition in self.layout.partitions]
            for first, group in group_rows(rows, values):
                raw = tuple(raw_values(column.slice(first, 1))[0] for column in values)
                partitions.setdefault(partition_key(raw), raw)
                yield partition_key(raw), group

        encoder = _Encoder(self.layout, self.target)
        try:
            write_files(
                self._as_stored(batches),
                encoder,
                lambda key: self._open(partitions.get(key, ()), encoder.parquet, files),
                self.resources,
                split=split if self.layout.partitions else None,
                file_bytes=self.layout.file_bytes,
                remote=self.layout.folder.store.remote,
            )
        except Exception:
            # Spark may run the task again, and nobody would hear of these.
            self.layout.folder.store.delete(file.file.key for file in files)
            raise
        self.made.extend(files)
        return files

    def cluster_key(self, partition: Partition, batch: pa.RecordBatch) -> pa.Array:
        source = [field for field in self.layout.fields if field.name == partition.source[0]]
        return partition.values(fit_batch(batch, source, self.target))

    def _as_stored(self, batches: Iterable[pa.RecordBatch]) -> Iterable[pa.RecordBatch]:
        layout = self.layout
        batches = (fit_batch(batch, layout.fields, self.target) for batch in batches)
        batches = layout.checked(batches) if layout.checked else batches
        return sorted_rows(batches, layout.order, self.resources) if layout.order else batches

    def _partition_values(self, partition: Partition, rows: pa.Table) -> pa.ChunkedArray:
        values = partition.values(rows)
        unwritable = not self.layout.partitions_in_files and pa.types.is_string(values.type)
        if unwritable and pc.any(pc.equal(values, text(""))).as_py():
            raise DataError(
                f'The partition column "{partition.name}" of {self.target} holds empty text, which Delta '
                "would read back as NULL. Replace it with NULL or with a word."
            )
        return values

    @contextmanager
    def _open(
        self, partition: tuple[Any, ...], encoder: ParquetEncoder, files: list[StagedFile]
    ) -> Iterator[_OpenFile]:
        layout = self.layout
        pairs = list(zip(layout.partitions, partition))
        constants = {p.source[0]: raw for p, raw in pairs if p.is_plain}
        name = (
            f"{self.run.tag}-{'a' if self.appending else 'o'}-{self.write_id}-{uuid.uuid4().hex[:12]}.parquet"
        )
        folders = [self._folder(part, raw) for part, raw in pairs if layout.has_partition_folders]
        path = "/".join([*(_random_folders() if layout.has_random_folders else ()), *folders, name])
        location = layout.folder / path
        with location.store.open_output(location.key) as stream:
            with parquet_output(stream, encoder) as output:
                open_file = _OpenFile(output)
                yield open_file
            file = location.store.file(location.key, stream.tell())
        url = f"{layout.folder_url}/{path}" if layout.folder_url else path
        files.append(
            StagedFile(url, file, output.rows, constants, partition, (), open_file.columns, layout.order)
        )

    def _folder(self, partition: Partition, raw: Any) -> str:
        """Only for people to read: the table's metadata holds the value."""
        if raw is None:
            label = "null" if self.layout.partitions_in_files else "__HIVE_DEFAULT_PARTITION__"
        elif partition.transform == "identity":
            type = next(field.type for field in self.layout.fields if field.name == partition.source[0])
            value = python_value(raw, type)
            label = raw.hex() if isinstance(raw, bytes) else str(raw if value is None else value)
        else:
            label = _period_label(partition.transform, raw)
        return portable("=".join(_escaped(part) for part in (partition.name, label)))


_Piece = tuple[RowGroup, dict[str, ColumnSummary]]


class _OpenFile:
    def __init__(self, output: ParquetOutput) -> None:
        self._output = output
        self.columns: dict[str, ColumnSummary] = {}

    @property
    def size(self) -> int:
        return self._output.size

    def write(self, piece: _Piece) -> None:
        group, columns = piece
        self._output.write(group)
        for name, summary in columns.items():
            self.columns[name] = merged(self.columns[name], summary) if name in self.columns else summary


class _Encoder:
    def __init__(self, layout: TableLayout, target: str) -> None:
        constants = {p.source[0] for p in layout.partitions if p.is_plain and not layout.partitions_in_files}
        self._fields = [field for field in layout.fields if field.name not in constants]
        self._metrics, self._target = layout.metrics, target
        schema = pa.schema([stored_field(field, nullable=not field.required) for field in self._fields])
        self.parquet = ParquetEncoder(schema, layout.compression, store_schema=False)

    def __call__(self, table: pa.Table) -> _Piece:
        schema = self.parquet.schema
        columns = [self._stored(table[f.name], f, stored.type) for f, stored in zip(self._fields, schema)]
        group = self.parquet(pa.Table.from_arrays(columns, schema=schema))
        texts = group.text_ends()
        summaries = {
            f.name: summarize(table[f.name], self._longest_bound(f), texts.get(f.stored_name or f.name))
            for f in self._fields
            if f.name in self._metrics and not f.children
        }
        return group, summaries

    def _longest_bound(self, column: Field) -> int:
        """The values of a column that is stored as another type sort in another order there."""
        return self._metrics[column.name] if column.stored_type is None else 0

    def _stored(self, values: pa.ChunkedArray, column: Field, stored: pa.DataType) -> pa.ChunkedArray:
        try:
            return pa.chunked_array([to_stored(chunk, column, stored) for chunk in values.chunks], stored)
        except pa.ArrowInvalid as error:
            raise DataError(
                f'Column "{column.name}" of {self._target} is stored as {stored}, which a new value does not '
                f"fit: {privacy.without_values(str(error))}. Convert the values."
            ).about(str(error)) from None


def _random_folders() -> list[str]:
    """As Iceberg's own writers name them."""
    return [f"{secrets.randbits(bits):0{bits}b}" for bits in (4, 4, 4, 8)]


def _period_label(transform: str, raw: Any) -> str:
    if transform == "year":
        return str(1970 + raw)
    if transform == "month":
        return f"{1970 + raw // 12}-{raw % 12 + 1:02}"
    if transform in _PERIOD_LABELS:
        try:
            return (datetime(1970, 1, 1) + timedelta(**{f"{transform}s": raw})).strftime(
                _PERIOD_LABELS[transform]
            )
        except OverflowError:
            return str(raw)
    return raw.hex() if isinstance(raw, bytes) else str(raw)


def _escaped(text: str) -> str:
    while len(escaped := quote(text[:_LONGEST_LABEL], safe="")) > _LONGEST_LABEL:
        text = text[: min(len(text), _LONGEST_LABEL) // 2]
    return escaped
