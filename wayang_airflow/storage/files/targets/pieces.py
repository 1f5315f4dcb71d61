"""A folder's files as rows, for a rerun that must find its own among them by their values."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from wayang_airflow.expressions.nodes import Col, Expr, walk
from wayang_airflow.plan.sources import OpenSource
from wayang_airflow.storage.files.columns import values
from wayang_airflow.storage.files.columns.arrays import texts
from wayang_airflow.storage.files.folders import names
from wayang_airflow.storage.files.folders.layout import Layout
from wayang_airflow.storage.files.folders.listing import DataFile
from wayang_airflow.storage.files.formats.base import Format
from wayang_airflow.storage.files.pruning import ColumnRange, may_match
from wayang_airflow.storage.files.sources import FileSource
from wayang_airflow.storage.stores import File
from wayang_airflow.storage.write.pieces import Piece, partition_name

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment


class FolderPieces:
    """Reads them under the types of `layout`, where the files do not state their own."""

    def __init__(self, format: Format, layout: Layout, env: JobEnvironment) -> None:
        self._format, self._layout, self._env = format, layout, env
        self._typed = functools.cache(self._typed_value)

    def piece(self, path: str, file: File) -> Piece:
        return Piece(path, functools.partial(self._read, path, file), self.partition(path))

    def partition(self, path: str) -> str:
        """Another writer's month=01 is our month=1."""
        pairs = names.partition_of(path)
        return partition_name(
            (name, values.to_text(self._typed(name, text))[0].as_py()) for name, text in pairs
        )

    def stored_rows(self, file: File, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Without the columns that its path gives."""
        opened = self._open(file, None)
        present = list(opened.type.leaves)
        if self._format.needs_layout and Layout.noted_for(file) is None:
            opened = self._open(file, {f.name: f.type for f in self._layout.stored if f.name in present})
        wanted = present if columns is None else [name for name in present if name in columns] or present[:1]
        for split in opened.scan(wanted, ()).splits:
            yield from split.read()

    def _open(self, file: File, column_types: dict[str, pa.DataType] | None) -> OpenSource:
        source = FileSource(file.url, self._format, column_types=column_types)
        # No job would start again if a guess at the types proved wrong.
        return self._format.open(source, [DataFile(file)], replace(self._env, may_guess=False))

    def _read(self, path: str, file: File, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        if not file.size:
            return
        constants = {
            name: self._typed(name, text)[0] for name, text in names.partition_of(path) if name in columns
        }
        for batch in self.stored_rows(file, columns):
            for name in constants.keys() - set(batch.schema.names):
                batch = batch.append_column(name, pa.repeat(constants[name], batch.num_rows))
            yield batch

    def _typed_value(self, name: str, text: str | None) -> pa.Array:
        spelled, schema = texts([text]), self._layout.schema
        is_typed = name in schema.names and values.has_text(schema.field(name).type)
        typed = values.try_parse(spelled, schema.field(name).type) if is_typed else None
        return spelled if typed is None else typed


def may_hold(files: Mapping[str, File], conditions: Sequence[Expr]) -> dict[str, File]:
    """Those of a folder's Parquet files that may have rows which meet the bound conditions."""
    from wayang_airflow.storage.files.parquet.file import ParquetFile

    types = {node.name: node.type for node in walk(*conditions) if isinstance(node, Col)}

    @functools.cache
    def range_of(name: str, text: str | None) -> ColumnRange:
        typed = values.try_parse(texts([text]), types[name])
        return ColumnRange() if typed is None else ColumnRange.of_value(typed[0].as_py())

    outside = {
        path: {name: range_of(name, text) for name, text in names.partition_of(path) if name in types}
        for path in files
    }
    paths = [path for path in files if may_match(conditions, outside[path])]

    def has_rows(path: str) -> bool:
        return bool(ParquetFile(files[path]).row_groups_matching(conditions, outside[path]))

    if conditions and paths:
        paths = list(itertools.compress(paths, files[paths[0]].store.each(has_rows, paths)))
    return {path: files[path] for path in paths}
