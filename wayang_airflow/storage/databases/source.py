"""A database table or query, as a source."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from wayang_airflow.core.errors import NotFoundError, PlanError
from wayang_airflow.plan.sources import OpenSource, Source
from wayang_airflow.storage.databases import dataset_names
from wayang_airflow.storage.databases.names import check_text, split_table_name
from wayang_airflow.storage.databases.postgres.address import CONNECTION_TYPES, address_of
from wayang_airflow.storage.empty_input import open_missing
from wayang_airflow.storage.flags import check_flags
from wayang_airflow.storage.write.modes import column_names

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment


class TableSource(Source):
    """A table, or one SELECT in the database's own dialect, behind an Airflow connection.

    >>> TableSource("shop", "sales.orders", columns=["id", "amount"]).target
    'sales.orders'
    >>> TableSource("shop", query="SELECT id FROM orders WHERE paid").target
    'a query'
    """

    kind = "read_table"

    def __init__(
        self,
        conn_id: str,
        table: str | None = None,
        columns: Sequence[str] | None = None,
        query: str | None = None,
        *,
        missing_ok: bool = False,
    ) -> None:
        if (table is None) == (query is None):
            raise PlanError(
                'A TableSource needs a table or a query, and not both: TableSource("conn_id", "orders") or '
                'TableSource("conn_id", query="SELECT ...").'
            )
        check_flags(missing_ok=missing_ok)
        if missing_ok and query is not None:
            raise PlanError(
                "missing_ok goes with a table, as a query may name several. Give table= in its place."
            )
        self.missing_ok = missing_ok
        self.conn_id = check_text(conn_id, "conn_id")
        self.table = None if table is None else check_text(table, "table")
        self.query = None if query is None else check_text(query, "query")
        self.columns = None if columns is None else column_names(columns, "columns", self.target)
        if self.columns == ():
            raise PlanError(f"columns is empty (reading {self.target}). Name at least one, or leave it out.")
        if self.table is not None:
            split_table_name(self.table)

    @property
    def target(self) -> str:
        # A query's text may hold values that do not belong in an explanation.
        return self.table or "a query"

    def dataset_name(self, env: JobEnvironment) -> tuple[str, str] | None:
        return dataset_names.of_database_table(env.connections.find(self.conn_id), self.table)

    def open(self, env: JobEnvironment) -> OpenSource:
        try:
            return self._open(env)
        except NotFoundError:
            if not self.missing_ok:
                raise
        return open_missing(self.target, env)

    def _open(self, env: JobEnvironment) -> OpenSource:
        connection = env.connections.get(self.conn_id, f"reading {self.target}")
        if connection.conn_type in CONNECTION_TYPES:
            from wayang_airflow.storage.databases.postgres.source import PostgresRows

            return PostgresRows(env, address_of(connection), self)
        if connection.conn_type == "sqlite":
            from wayang_airflow.storage.databases.sqlite.source import SqliteRows

            return SqliteRows(env, connection, self)
        from wayang_airflow.storage.databases.hooks import HookRows

        return HookRows(env, connection, self)
