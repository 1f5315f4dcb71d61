"""Reads the live rows of a data file under the table's schema."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.core.errors import DataError
from wayang_airflow.plan.sources import Split
from wayang_airflow.storage.files.parquet_file import ParquetFile
from wayang_airflow.storage.stores import Store
from wayang_airflow.storage.tables.fields import Field, constant, find_stored, reshape, schema_of
from wayang_airflow.storage.tables.matching import KeyIndex
from wayang_airflow.storage.tables.model import DataFile
from wayang_airflow.types.widening import conform


@dataclass(frozen=True)
class TableSplit(Split):
    file: DataFile
    fields: tuple[Field, ...]
    #: None for the whole file.
    row_groups: tuple[int, ...] | None
    size: int = 0

    def read(self) -> Iterator[pa.RecordBatch]:
        return read_rows(self.file, self.fields, self.row_groups)


def read_rows(
    file: DataFile, fields: Sequence[Field], row_groups: Sequence[int] | None = None
) -> Iterator[pa.RecordBatch]:
    """In the file's order, so that two reads of other columns give the same rows."""
    parquet = ParquetFile(file.file)
    deleted_by = [field for deletes in file.deletes for field in deletes.fields]
    needed = list(dict.fromkeys([*fields, *deleted_by]))
    with closing(_LiveRows(file, needed, parquet.rows())) as live:
        first = 0
        for group in range(parquet.metadata.num_row_groups):
            if row_groups is None or group in row_groups:
                position = first
                for batch in _table_rows(file, parquet, needed, group):
                    if (kept := live.of(batch, position)).num_rows:
                        yield kept.select(range(len(fields)))
                    position += batch.num_rows
            first += parquet.rows([group])


def load_once(store: Store, key: Hashable, read: Callable[[], pa.Table]) -> pa.Table:
    """One delete file may apply to thousands of data files."""
    return store.cache.get(("deletes", key), read, pa.Table.get_total_buffer_size)


def stored_columns(parquet: ParquetFile, fields: Sequence[Field]) -> dict[Field, pa.Field]:
    """The file's column for each of `fields` that it has."""
    stored = list(parquet.stored_schema)
    positions = ((field, find_stored(field, stored)) for field in fields)
    return {field: stored[position] for field, position in positions if position is not None}


def _table_rows(
    file: DataFile, parquet: ParquetFile, fields: Sequence[Field], group: int
) -> Iterator[pa.RecordBatch]:
    stored = stored_columns(parquet, [field for field in fields if field.name not in file.constants])
    sources = [(field, stored.get(field)) for field in fields]
    for field, column in sources:
        filled_in = field.name in file.constants or field.initial_default is not None
        if column is None and field.required and not filled_in:
            raise DataError(
                f'{file.file.url} lacks the required column "{field.name}". '
                "Mend the table's schema or name mapping, or remove the file from the table."
            )
    schema = schema_of(fields)
    for batch in parquet.batches([column.name for column in stored.values()], [group]):
        columns = [
            constant(file.constants.get(field.name, field.initial_default), field.type, batch.num_rows)
            if column is None
            else reshape(batch[column.name], column.type, field)
            for field, column in sources
        ]
        yield conform(pa.RecordBatch.from_arrays(columns, schema.names), schema, file.file.url)


class _LiveRows:
    def __init__(self, file: DataFile, fields: Sequence[Field], rows: int) -> None:
        positions: list[pa.Array] = []
        values: dict[tuple[Field, ...], list[pa.Table]] = {}
        for deletes, loaded in zip(file.deletes, file.load_deletes()):
            if deletes.fields:
                values.setdefault(deletes.fields, []).append(loaded)
            else:
                positions += loaded.column(0).chunks
        self._kept = None
        if positions:
            self._kept = pc.invert(pc.is_in(pa.arange(0, rows), value_set=pa.concat_arrays(positions)))
        self._open = ExitStack()
        self._indexes = [
            (
                [fields.index(key) for key in keys],
                self._open.enter_context(closing(KeyIndex(schema_of(keys), [pa.concat_tables(tables)]))),
            )
            for keys, tables in values.items()
        ]

    def of(self, batch: pa.RecordBatch, position: int) -> pa.RecordBatch:
        if self._kept is not None:
            batch = batch.filter(self._kept.slice(position, batch.num_rows))
        for columns, index in self._indexes:
            batch = batch.filter(pc.invert(index.contains(pa.Table.from_batches([batch.select(columns)]))))
        return batch

    def close(self) -> None:
        self._open.close()
