"""A table's rows within a session, for a write that compares them with others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import pyarrow as pa

from wayang_airflow.core.cancellation import Cancellation
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.sql.dialects.postgres import text_literal
from wayang_airflow.storage.databases.ledger import NAME as LEDGER, stored_part
from wayang_airflow.storage.databases.names import quote
from wayang_airflow.storage.databases.postgres import catalog
from wayang_airflow.storage.databases.postgres.address import Address
from wayang_airflow.storage.databases.postgres.columns import PostgresColumn, for_transfer, received
from wayang_airflow.storage.databases.postgres.session import PostgresSession
from wayang_airflow.storage.databases.transaction import ROW_ID, SeenRows, Transaction
from wayang_airflow.storage.write import reads

# A table of up to so many bytes is remembered for a run's later jobs.
_REMEMBERED_BYTES = 1 << 20


def table_key(session: PostgresSession, schema: str, name: str) -> str:
    return f"postgres://{session.address.place}/{quote(schema, name)}/"


def read_rows(
    session: PostgresSession,
    source: str,
    columns: Sequence[PostgresColumn],
    selection: str | None = None,
    with_ids: bool = False,
) -> Iterator[pa.RecordBatch]:
    schema = pa.schema(catalog.arrow_types(session, source, columns, lambda _: None).items())
    values = [for_transfer(c.value(f"t.{quote(c.name)}", f.type), f.type) for c, f in zip(columns, schema)]
    if with_ids:
        schema = schema.append(pa.field(f"{ROW_ID}table", pa.int64())).append(pa.field(ROW_ID, pa.string()))
        values += ["CAST(t.tableoid AS bigint)", "CAST(t.ctid AS text)"]
    query = f"SELECT {', '.join(values)} FROM {source} AS t WHERE {selection or 'TRUE'}"
    for batch in session.in_steps(query):
        yield received(batch, schema, source, for_python=False)


def note_reads(env: JobEnvironment, session: PostgresSession) -> None:
    """The snapshot's transaction has a lock on each table that it has planned to read, through views too."""
    locked = session.rows(
        "SELECT DISTINCT c.oid::bigint, n.nspname::text, c.relname::text, pg_relation_size(c.oid), "
        "c.relkind = 'r' FROM pg_catalog.pg_locks AS l JOIN pg_catalog.pg_class AS c ON c.oid = l.relation "
        "JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace WHERE l.pid = pg_backend_pid() "
        "AND c.relkind IN ('r', 'p', 'v', 'f') AND n.nspname !~ '^(pg_|information_schema$)'"
    )
    for oid, schema, name, size, is_plain in locked:
        key = table_key(session, schema, name)
        reads.note_read(env, [key])
        reads.note_state(env, key, partial(_stored_part, session.address, schema, name))
        if not reads.is_seen_by_job(env, key):
            seen = _SnapshotRows(session, catalog.PostgresRelation(oid, schema, name, is_plain))
            is_small = bool(env.run_key and is_plain and size <= _REMEMBERED_BYTES and seen.columns)
            reads.note_seen(env, key, seen.fetched() if is_small else seen, lasts=is_small)


def _stored_part(address: Address, schema: str, table: str, part: str) -> Any:
    with closing(PostgresSession(address, Cancellation(), f"reading the records of {table}")) as session:
        ledger = catalog.find_relation(session, quote(schema, LEDGER))
        may_read = ledger and session.rows(f"SELECT has_table_privilege({ledger.oid}::oid, 'SELECT')")[0][0]
        return stored_part(session.rows, text_literal, schema, table, part) if may_read else None


class _SnapshotRows(SeenRows):
    """Nothing is read until a write asks, as the snapshot lasts as long as the job."""

    def __init__(self, session: PostgresSession, relation: catalog.PostgresRelation) -> None:
        self._session, self._relation = session, relation

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self._readable()]

    def _readable(self) -> list[PostgresColumn]:
        [(may_read,)] = self._session.rows(f"SELECT has_table_privilege({self._relation.oid}::oid, 'SELECT')")
        return catalog.table_columns(self._session, self._relation) if may_read else []

    def is_unchanged(self, db: Transaction[Any], selection: str | None, is_append: bool) -> bool:
        relation: catalog.PostgresRelation | None = self._relation
        if is_append:  # it would be too dear to count a large table for each, so only our ledger is asked
            if not db.may_write(self._relation.schema, LEDGER):
                return True
            relation = catalog.find_relation(self._session, quote(self._relation.schema, LEDGER))
            selection = f"target = {text_literal(self._relation.name)}"
        if relation is None:
            return db.find(quote(self._relation.schema, LEDGER)) is None
        stamp = (
            "SELECT count(*), CAST(sum(hashtext(CAST(t AS text))) AS text) "
            f"FROM {relation.sql} AS t WHERE {selection or 'TRUE'}"
        )
        return self._session.rows(stamp) == db.rows(stamp)

    def batches(self, selection: str | None) -> Iterable[pa.RecordBatch]:
        return read_rows(self._session, self._relation.sql, self._readable(), selection)

    def fetched(self) -> SeenRows:
        return SeenRows(self.columns, list(self.batches(None)))
