"""Asks a REST catalog again for a table's storage credentials, from the driver or from an executor."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.schema import Schema
from pyiceberg.table import StagedTable, Table

from wayang_airflow.core import secrets
from wayang_airflow.storage.stores import Store
from wayang_airflow.storage.stores.renewal import Renewal
from wayang_airflow.storage.tables.iceberg import aws_login, internals
from wayang_airflow.storage.tables.iceberg.catalogs import catalog_errors
from wayang_airflow.storage.tables.iceberg.retries import patiently

_STORAGE = ("s3.", "client.", "gcs.", "adls.")


def renewal_of(table: Table, signer: Store | None) -> Renewal | None:
    """None unless the catalog handed out credentials with the table."""
    catalog, storage = table.catalog, _storage_properties(table)
    given = (name for name, value in storage.items() if catalog.properties.get(name) != value)
    if not internals.is_rest(catalog) or not any(map(secrets.is_secret_name, given)):
        return None
    plain = {name: value for name, value in catalog.properties.items() if isinstance(value, str | dict)}
    plain.pop("py-io-impl", None)
    draft = (table.schema(), table.location()) if isinstance(table, StagedTable) else None
    return Renewal(_Vending(catalog.name, plain, signer, table.name(), draft))


@dataclass(frozen=True)
class _Vending:
    name: str
    properties: Mapping[str, Any] = field(repr=False)
    signer: Store | None
    identifier: tuple[str, ...]
    #: The schema and location of a table that is only staged.
    draft: tuple[Schema, str] | None

    def __call__(self) -> dict[str, Any]:
        secrets.remember_within(dict(self.properties))
        with catalog_errors(f"renew the storage credentials of {'.'.join(self.identifier)}"):
            return _storage_properties(patiently(self._table))

    def _table(self) -> Table:
        properties = {**self.properties, **aws_login.signed_by(self.signer)}
        with closing(internals.rest_catalog(self.name, properties)) as catalog:
            try:
                return catalog.load_table(self.identifier)
            except NoSuchTableError:
                if self.draft is None:
                    raise
            staged = catalog.create_table_transaction(self.identifier, *self.draft)
            return internals.staged_creation(staged)[0]


def _storage_properties(table: Table) -> dict[str, Any]:
    return {name: value for name, value in table.io.properties.items() if name.startswith(_STORAGE)}
