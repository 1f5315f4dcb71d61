"""Finds an Iceberg table: in a catalog, or by its metadata file."""

from __future__ import annotations

import itertools
import os
import posixpath
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
from pyiceberg import table as pyiceberg_table
from pyiceberg.catalog import Catalog, MetastoreCatalog
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError, TableAlreadyExistsError
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.table.update import TableUpdate

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import NotFoundError, suggest
from wayang_airflow.storage.stores import display_url, locate, parse_url
from wayang_airflow.storage.tables.history import ExpiredVersion
from wayang_airflow.storage.tables.iceberg import history, internals
from wayang_airflow.storage.tables.iceberg.alterations import partition_spec
from wayang_airflow.storage.tables.iceberg.archive import IcebergArchive
from wayang_airflow.storage.tables.iceberg.catalogs import catalog_errors, open_catalog
from wayang_airflow.storage.tables.iceberg.file_io import StoreAccess, StoreFileIO
from wayang_airflow.storage.tables.iceberg.metadata_files import find_metadata, read_metadata
from wayang_airflow.storage.tables.iceberg.retries import is_unsupported, patiently
from wayang_airflow.storage.tables.iceberg.schemas import checked_schema, new_members
from wayang_airflow.storage.tables.iceberg.vending import renewal_of
from wayang_airflow.storage.tables.iceberg.version import IcebergVersion
from wayang_airflow.storage.tables.model import Table, TableVersion

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
# Each metadata file lists every snapshot, so keeping them all takes the square of the commits.
_FEW_METADATA_FILES = {
    "write.metadata.delete-after-commit.enabled": "true",
    "write.metadata.previous-versions-max": "20",
}


class IcebergTable(Table):
    def __init__(self, catalog: Any, identifier: tuple[str, ...], env: JobEnvironment, writing: bool) -> None:
        self.target = ".".join(identifier)
        self._identifier = identifier
        self._catalog, self._access = open_catalog(catalog, env, self.target, writing)
        self._manifests: dict[str, Any] = {}

    def load(self) -> TableVersion | None:
        table = self._load()
        return None if table is None else IcebergVersion(self.target, table, self._io(table), self._manifests)

    def load_at(self, snapshot_id: int | None, as_of: datetime | None) -> TableVersion:
        table = self._load_existing()
        return _version_at(self.target, table, self._io(table), snapshot_id, as_of)

    def archive(self) -> IcebergArchive:
        table = self._load_existing()
        return IcebergArchive(self.target, table, self._io(table), self._manifests, self.archive)

    def _load_existing(self) -> pyiceberg_table.Table:
        table = self._load()
        if table is None:
            raise NotFoundError(
                f'There is no table {self.target} in the catalog "{self._catalog.name}". {self._nearest()}'
            )
        return table

    def draft(self, columns: pa.Schema, partition_by: Sequence[str]) -> TableVersion:
        schema = checked_schema(new_members(columns, itertools.count(1), self.target), self.target)
        spec = partition_spec(partition_by, schema, self.target)
        identifier = self._identifier
        if isinstance(self._catalog, MetastoreCatalog):  # these stage only a database and a name
            identifier = (".".join(identifier[:-1]), identifier[-1])
        with catalog_errors(f"create {self.target}"):
            patiently(self._create_namespace)
            try:
                table, creation = self._create(identifier, schema, spec)
            except TableAlreadyExistsError:
                if (version := self.load()) is None:
                    raise
                return version
        return IcebergVersion(self.target, table, self._io(table), self._manifests, creation=creation)

    def _create(
        self, identifier: tuple[str, ...], schema: Schema, spec: PartitionSpec
    ) -> tuple[pyiceberg_table.Table, tuple[TableUpdate, ...]]:
        """A staged table and the updates that make it, or an empty one: S3 Tables and Glue stage none."""
        folder = self._catalog.properties.get("new_tables_location")
        location = "/".join([folder.rstrip("/"), *self._identifier]) if folder else None
        try:
            staged = patiently(
                lambda: self._catalog.create_table_transaction(identifier, schema, location, spec)
            )
        except Exception as error:
            if not is_unsupported(error):
                raise
            return patiently(lambda: self._catalog.create_table(identifier, schema, location, spec)), ()
        # A catalog that sets these has its own plans for old files.
        if staged.table_metadata.properties.keys().isdisjoint({*_FEW_METADATA_FILES, "gc.enabled"}):
            staged.set_properties(_FEW_METADATA_FILES)
        return internals.staged_creation(staged)

    def _load(self) -> pyiceberg_table.Table | None:
        with catalog_errors(f"load {self.target}"):
            try:
                return internals.with_any_statistics(
                    lambda: patiently(lambda: self._catalog.load_table(self._identifier))
                )
            except (NoSuchTableError, NoSuchNamespaceError):
                return None

    def _io(self, table: pyiceberg_table.Table) -> StoreFileIO:
        """The table's properties include the credentials that a REST catalog hands out."""
        properties = {**self._catalog.properties, **table.io.properties, **self._access.properties()}
        return StoreFileIO(properties, renewal_of(table, self._access.signer))

    def _create_namespace(self) -> None:
        for depth in range(1, len(self._identifier)):
            namespace = self._identifier[:depth]
            if not self._catalog.namespace_exists(namespace):
                try:
                    self._catalog.create_namespace(namespace)
                except Exception:  # each catalog has its own way of saying that a parallel run was faster
                    if not self._catalog.namespace_exists(namespace):
                        raise

    def _nearest(self) -> str:
        namespace = Catalog.namespace_from(self._identifier)
        with catalog_errors(f"find {self.target}"):
            if not patiently(lambda: self._catalog.namespace_exists(namespace)):
                return f'Nor is there a namespace "{".".join(namespace)}". Check the name and the connection.'
            return suggest(
                self.target, map(".".join, patiently(lambda: self._catalog.list_tables(namespace)))
            )


def load_without_catalog(
    url: str, env: JobEnvironment, snapshot_id: int | None, as_of: datetime | None
) -> TableVersion:
    """`url` is a metadata file, or a table's folder that has a version hint."""
    target, parsed = display_url(url), parse_url(url)
    file = find_metadata(locate(url, env), target)
    io = StoreFileIO(StoreAccess(env, parsed.conn_id, parsed.scheme).properties())
    with catalog_errors(f"read {target}"):
        metadata = internals.with_any_statistics(lambda: read_metadata(file))
    folder, relative = posixpath.dirname(posixpath.dirname(file.key)), os.path.normpath(metadata.location)
    if parsed.scheme == "file" and folder.endswith(f"/{relative}"):
        io = StoreFileIO(StoreAccess(env, base=folder.removesuffix(relative)).properties())
    table = pyiceberg_table.StaticTable((target,), metadata, file.url, io, NoopCatalog("none"))
    return _version_at(target, table, io, snapshot_id, as_of)


def _version_at(
    target: str,
    table: pyiceberg_table.Table,
    io: StoreFileIO,
    snapshot_id: int | None,
    as_of: datetime | None,
) -> TableVersion:
    snapshot: Snapshot | None = None
    if snapshot_id is not None:
        snapshot = table.snapshot_by_id(snapshot_id)
    elif as_of is not None:
        snapshot = history.snapshot_at(table.metadata, (as_of - _EPOCH) // _MILLISECOND)
    if snapshot is None and (snapshot_id is not None or as_of is not None):
        asked = snapshot_id if as_of is None else f"as of {as_of.isoformat()}"
        kept = sorted(table.snapshots(), key=lambda snapshot: snapshot.timestamp_ms)
        span = f"Its snapshots go from {_show(kept[0])} to {_show(kept[-1])}." if kept else "It has none."
        raise ExpiredVersion(f"{target} has no snapshot {asked}; it may have expired. {span}")
    return IcebergVersion(target, table, io, {}, snapshot)


def _show(snapshot: Snapshot) -> str:
    return f"{snapshot.snapshot_id} ({(_EPOCH + snapshot.timestamp_ms * _MILLISECOND).isoformat()})"
