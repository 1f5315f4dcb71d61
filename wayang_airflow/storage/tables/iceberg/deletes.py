"""Iceberg's delete files, and the data files that each applies to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.files.columns.arrays import text
from wayang_airflow.storage.stores import File
from wayang_airflow.storage.tables import bitmaps
from wayang_airflow.storage.tables.fields import Field, schema_of
from wayang_airflow.storage.tables.iceberg.internals import reference_of
from wayang_airflow.storage.tables.layout import partition_key
from wayang_airflow.storage.tables.model import Deletes, TableFile
from wayang_airflow.storage.tables.reading import load_once, read_rows

if TYPE_CHECKING:
    from pyiceberg.manifest import ManifestEntry

_PATH_ID, _POSITION_ID = 2147483546, 2147483545
_POSITION_FIELDS = (
    Field("file_path", pa.string(), _PATH_ID, known_as=("file_path",)),
    Field("pos", pa.int64(), _POSITION_ID, known_as=("pos",)),
)


@dataclass(frozen=True)
class PositionDeletes(Deletes):
    source: TableFile
    size: int
    data_path: str

    def load(self) -> pa.Table:
        rows = load_once(self.source.file.store, self.source.path, self._read)
        positions = []
        for batch in rows.to_batches():
            paths = batch["file_path"]
            if (own := paths.dictionary.index(text(self.data_path))).as_py() >= 0:
                positions.append(batch["pos"].filter(pc.equal(paths.indices, own)))
        return pa.table([pa.chunked_array(positions, pa.int64())], ["pos"])

    def _read(self) -> pa.Table:
        """Spelled out, the paths would take many times the memory of the positions."""
        schema = pa.schema({"file_path": pa.dictionary(pa.int32(), pa.string()), "pos": pa.int64()})
        batches = read_rows(self.source, _POSITION_FIELDS)
        return pa.Table.from_batches((batch.cast(schema) for batch in batches), schema)


@dataclass(frozen=True)
class PuffinVector(Deletes):
    source: TableFile
    data_path: str
    #: Where it lies in `source`, which may hold the vectors of thousands of files.
    offset: int
    size: int

    def load(self) -> pa.Table:
        def read() -> pa.Table:
            return bitmaps.positions_in_frame(self.source.file.read(self.offset, self.size), self.data_path)

        return load_once(self.source.file.store, (self.source.path, self.offset), read)


@dataclass(frozen=True)
class EqualityDeletes(Deletes):
    source: TableFile
    size: int
    fields: tuple[Field, ...] = field(default=(), compare=False)

    def load(self) -> pa.Table:
        def read() -> pa.Table:
            return pa.Table.from_batches(read_rows(self.source, self.fields), schema_of(self.fields))

        return load_once(self.source.file.store, (self.source.path, self.fields), read)


class DeleteIndex:
    def __init__(
        self,
        entries: Iterable[ManifestEntry],
        unpartitioned_specs: set[int],
        find_file: Callable[[str, int], File],
        find_field: Callable[[int], Field],
    ) -> None:
        self._find_file, self._find_field = find_file, find_field
        self._by_scope: dict[Any, list[ManifestEntry]] = defaultdict(list)
        for entry in entries:
            deletes = entry.data_file
            lower, upper = _path_bounds(entry)
            if deletes.equality_ids:
                everywhere = deletes.spec_id in unpartitioned_specs
                self._by_scope[None if everywhere else _partition(entry)].append(entry)
            else:
                self._by_scope[lower if lower and lower == upper else _partition(entry)].append(entry)

    def deletes_of(self, data: ManifestEntry) -> tuple[Deletes, ...]:
        return tuple(self._deletes(entry, data.data_file.file_path) for entry in self.applying_to(data))

    def applying_to(self, data: ManifestEntry) -> list[ManifestEntry]:
        if not self._by_scope:
            return []
        scopes = (None, _partition(data), data.data_file.file_path.encode())
        return [entry for scope in scopes for entry in self._by_scope.get(scope, ()) if _applies(entry, data)]

    def _deletes(self, entry: ManifestEntry, data_path: str) -> Deletes:
        deletes = entry.data_file
        source = TableFile(
            deletes.file_path, self._find_file(deletes.file_path, deletes.file_size_in_bytes), None
        )
        if deletes.file_format.name == "PUFFIN":
            owner, offset, size = reference_of(entry)
            if owner is None or offset is None or size is None:
                raise StorageError(
                    f"The manifest entry of {deletes.file_path} does not say which file its deletion vector "
                    "is for, or where it lies. Compact the table with the engine that wrote it."
                )
            return PuffinVector(source, data_path, offset, size)
        check_format(entry)
        if deletes.equality_ids:
            return EqualityDeletes(
                source, source.file.size, tuple(map(self._find_field, deletes.equality_ids))
            )
        return PositionDeletes(source, source.file.size, data_path)


def check_format(entry: ManifestEntry) -> None:
    file = entry.data_file
    if file.file_format.name != "PARQUET":
        raise StorageError(
            f"{file.file_path} is {file.file_format.name}, and only Parquet is supported in Iceberg tables. "
            "Rewrite the table's files as Parquet."
        )


def _applies(deletes: ManifestEntry, data: ManifestEntry) -> bool:
    deleted_at, written_at = deletes.sequence_number or 0, data.sequence_number or 0
    if deletes.data_file.equality_ids:
        return written_at < deleted_at
    lower, upper = _path_bounds(deletes)
    path = data.data_file.file_path.encode()
    return written_at <= deleted_at and (lower or path) <= path <= (upper or path)


def _path_bounds(entry: ManifestEntry) -> tuple[bytes | None, bytes | None]:
    if (path := reference_of(entry).data_path) is not None:
        return path.encode(), path.encode()
    file = entry.data_file
    return (file.lower_bounds or {}).get(_PATH_ID), (file.upper_bounds or {}).get(_PATH_ID)


def _partition(entry: ManifestEntry) -> tuple[Any, ...]:
    file = entry.data_file
    return file.spec_id, partition_key([file.partition[i] for i in range(len(file.partition))])
