"""Reading and writing database tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wayang_airflow.api.io import Readers, Writers
from wayang_airflow.core.errors import PlanError, explains_misuse
from wayang_airflow.core.forwarding import passed_on
from wayang_airflow.storage.databases.sink import TableSink
from wayang_airflow.storage.databases.source import TableSource
from wayang_airflow.storage.write.modes import DatabaseMode, OnRerun

if TYPE_CHECKING:
    from wayang_airflow.api.data_quanta import DataQuanta
    from wayang_airflow.expressions.columns.column import Column

for _exported in (TableSink, TableSource):
    explains_misuse(_exported)


@explains_misuse
class DatabaseReaders(Readers):
    def read_table(self, source: TableSource, *, missing_ok: bool = False) -> DataQuanta:
        """Records from PostgreSQL, SQLite, or any database whose Airflow provider is installed.

        With `missing_ok`, a table of PostgreSQL or SQLite that does not exist gives no rows.

        >>> plan.read_table(TableSource("shop", "sales.orders", columns=["id"]))  # doctest: +ELLIPSIS
        <DataQuanta: read_table at ...>
        """
        if not isinstance(source, TableSource):
            raise PlanError(
                f"read_table takes a TableSource, not {type(source).__name__}. "
                'Write read_table(TableSource("conn_id", "orders")).'
            )
        if missing_ok is not False:
            source = TableSource(
                source.conn_id, source.table, source.columns, source.query, missing_ok=missing_ok
            )
        return self._read(source)


@explains_misuse
class DatabaseWriters(Writers):
    def write_table(
        self,
        conn_id: str,
        table: str,
        mode: DatabaseMode = "append",
        partition_by: str | Sequence[str] | None = None,
        keys: str | Sequence[str] | None = None,
        where: Any = None,
        allow_empty: bool = False,
        *,
        on_rerun: OnRerun = "auto",
        sequence_by: str | Sequence[str] | None = None,
        delete_when: Column | str | None = None,
        track: str | Sequence[str] | None = None,
    ) -> dict[str, Any]:
        """Write to PostgreSQL or SQLite in one transaction, creating the table if need be.

        Modes are "append", "overwrite" (all rows, or those matching `where`), "overwrite_partitions"
        (the rows that share their `partition_by` values with a new row), and on `keys`: "upsert", "scd2",
        "insert_new" and "delete". `sequence_by`, `delete_when` and `track` are as in `write_iceberg_table`.

        For example, `orders.write_table("shop", "sales.orders", mode="upsert", keys=["id"])`.
        """
        return self._write(TableSink(**passed_on(locals())))
