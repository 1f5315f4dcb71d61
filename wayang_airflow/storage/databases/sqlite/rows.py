"""A table's rows within a session, for a write that compares them with others."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import pyarrow as pa

from wayang_airflow.core.cancellation import Cancellation
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.sql.dialects.sqlite import text_literal
from wayang_airflow.storage.databases.ledger import NAME as LEDGER, stored_part
from wayang_airflow.storage.databases.names import quote
from wayang_airflow.storage.databases.sqlite import columns as sqlite_columns
from wayang_airflow.storage.databases.sqlite.columns import Contents, SqliteColumn
from wayang_airflow.storage.databases.sqlite.session import SqliteSession, table_name
from wayang_airflow.storage.databases.transaction import SeenRows, Transaction
from wayang_airflow.storage.spool import Spool
from wayang_airflow.storage.write import reads

# A table of up to so many rows is remembered for a run's later jobs.
_REMEMBERED_ROWS = 10_000


def table_key(session: SqliteSession, name: str) -> str:
    return f"sqlite://{session.path}/{quote(name.lower())}/"


def as_batch(rows: Sequence[Sequence[Any]], contents: Mapping[str, Contents], place: str) -> pa.RecordBatch:
    arrays = [
        sqlite_columns.to_arrow(values, name, found, place)
        for values, (name, found) in zip(zip(*rows), contents.items())
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema([(n, c.arrow) for n, c in contents.items()]))


def read_rows(
    session: SqliteSession, source: str, columns: Sequence[SqliteColumn], selection: str | None = None
) -> Iterator[pa.RecordBatch]:
    _, contents = sqlite_columns.profile(session, source, columns)
    sqlite_columns.check_readable(contents, source)
    values = ", ".join(f"t.{quote(name)}" for name in contents)
    for chunk in session.chunks(f"SELECT {values} FROM {source} AS t WHERE {selection or 'TRUE'}"):
        yield as_batch(chunk, contents, source)


def note_reads(env: JobEnvironment, session: SqliteSession, source: str) -> None:
    """SQLite has no snapshots to go back to, so a table that the job may write is read now."""
    names: set[str] = set()

    def note(action: int, table: str | None, _: Any, database: str | None, *rest: Any) -> int:
        if action == sqlite3.SQLITE_READ and table and database in ("main", None):
            names.add(table)
        return sqlite3.SQLITE_OK

    session.connection.set_authorizer(note)
    session.rows(f"SELECT * FROM {source} LIMIT 0")
    session.connection.set_authorizer(None)
    tables = {name.lower() for (name,) in session.rows("SELECT name FROM sqlite_master WHERE type = 'table'")}
    for name in names:
        reads.note_read(env, [key := table_key(session, name)])
        if LEDGER in tables:
            reads.note_state(env, key, partial(_stored_part, session.path, name))
        sinks = [
            s for s in env.sinks if s.kind == "write_table" and table_name(s.target).lower() == name.lower()
        ]
        if name.lower() in tables and (sinks or env.run_key) and not reads.is_seen_by_job(env, key):
            _note_seen(env, session, name, any(sink.replaces_rows for sink in sinks), bool(sinks))


def _stored_part(path: str, table: str, part: str) -> Any:
    with closing(SqliteSession(path, Cancellation(), f"reading the records of {table}")) as session:
        return stored_part(session.rows, text_literal, "main", table, part)


def _note_seen(
    env: JobEnvironment, session: SqliteSession, name: str, is_replaced: bool, is_written: bool
) -> None:
    key, sql = table_key(session, name), quote("main", name)
    is_small = not session.rows(f"SELECT 1 FROM {sql} LIMIT 1 OFFSET {_REMEMBERED_ROWS}")
    if not (is_small or is_replaced):
        counted = _CountedRows(session, sql, name) if is_written else None
        reads.note_seen(env, key, counted, lasts=False)
        return
    listed = sqlite_columns.columns_of(session, "main", name)
    _, contents = sqlite_columns.profile(session, sql, listed)
    columns = [column for column in listed if contents[column.name].conflict is None]
    batches = read_rows(session, sql, columns) if columns else iter(())
    kept: Iterable[pa.RecordBatch]
    if is_small:
        kept = list(batches)
    else:
        spool = env.job_resources.get(object(), lambda: Spool(env.scratch_directory()), Spool.close)
        for batch in batches:
            spool.add_table(batch)
        kept = spool.batches()
    reads.note_seen(env, key, SeenRows([column.name for column in columns], kept), lasts=is_small)


class _CountedRows(SeenRows):
    """For an append, which minds only rows that were added since."""

    def __init__(self, session: SqliteSession, sql: str, name: str) -> None:
        super().__init__([column.name for column in sqlite_columns.columns_of(session, "main", name)], ())
        self._query = f"SELECT count(*) FROM {sql}"
        self._count = session.rows(self._query)

    def is_unchanged(self, db: Transaction[Any], selection: str | None, is_append: bool) -> bool:
        return db.rows(self._query) <= self._count
