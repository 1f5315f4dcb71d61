"""Reads a SQLite table or query."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from wayang_airflow.core.cancellation import Cancellation
from wayang_airflow.core.connections import Connection
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import NotFoundError, suggest
from wayang_airflow.core.intervals import Interval
from wayang_airflow.core.properties import local
from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.plan.sources import OpenSource, Scan, Split
from wayang_airflow.storage.databases.names import as_subquery, check_columns, check_distinct, quote
from wayang_airflow.storage.databases.sqlite import columns as sqlite_columns
from wayang_airflow.storage.databases.sqlite.columns import Contents, SqliteColumn
from wayang_airflow.storage.databases.sqlite.conditions import SqliteConditions
from wayang_airflow.storage.databases.sqlite.rows import as_batch, note_reads
from wayang_airflow.storage.databases.sqlite.session import SqliteSession, path_of, table_name
from wayang_airflow.storage.spool import spooled
from wayang_airflow.types.elements import Composite, records_of

if TYPE_CHECKING:
    from wayang_airflow.storage.databases.source import TableSource

# Fetching a value through Python costs about as much as reading this many bytes of a file.
_BYTES_PER_VALUE = 64


@dataclass(eq=False)
class SqliteSplit(Split):
    path: str
    query: str
    contents: Mapping[str, Contents]
    target: str
    size: int = 0
    cancellation: Cancellation = field(default_factory=Cancellation)
    scratch: str | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return SqliteSplit, (self.path, self.query, self.contents, self.target, self.size)

    def read(self) -> Iterator[pa.RecordBatch]:
        # A reader that is left half-way would keep every writer out of the file, this job's included.
        return spooled(self._batches(), self.scratch)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        sqlite_columns.check_readable(self.contents, self.target)
        with closing(SqliteSession(self.path, self.cancellation, f"reading {self.target}")) as session:
            for chunk in session.chunks(self.query):
                yield as_batch(chunk, self.contents, self.target)


class SqliteRows(OpenSource):
    type: Composite

    def __init__(self, env: JobEnvironment, connection: Connection, source: TableSource) -> None:
        self.target = source.target
        self._env, self._path = env, path_of(connection)
        with closing(SqliteSession(self._path, env.cancellation, f"reading {self.target}")) as session:
            sqlite_columns.add_functions(session)
            self._rows, listed = self._describe(session, source)
            note_reads(env, session, self._rows)
            columns = {column.name: column for column in listed}
            check_columns(source.columns or (), list(columns), self.target)
            wanted = [columns[name] for name in source.columns or columns]
            self._count, self._contents = sqlite_columns.profile(session, self._rows, wanted)
            self._conditions = SqliteConditions(columns, self._contents, session.is_utf8())
        self.type = records_of((name, contents.arrow) for name, contents in self._contents.items())

    def _describe(self, session: SqliteSession, source: TableSource) -> tuple[str, list[SqliteColumn]]:
        if source.table is None:
            rows = as_subquery(source.query or "")
            session.execute(f"CREATE TEMPORARY VIEW wayang_query AS SELECT * FROM {rows}")
            columns = sqlite_columns.columns_of(session, "temp", "wayang_query")
            # SQLite would call the second of two equal names "id:1".
            names = [column.name for column in columns]
            check_distinct(
                [n[:-2] if n.endswith(":1") and n[:-2] in names else n for n in names], self.target
            )
            return rows, columns
        name = table_name(source.table)
        if columns := sqlite_columns.columns_of(session, "main", name):
            return quote("main", name), columns
        tables = session.rows("SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name")
        raise NotFoundError(
            f'There is no table "{name}" in {self._path}. {suggest(name, (n for (n,) in tables))}'
        )

    def scan(self, columns: Sequence[str] | None, conditions: Sequence[Expr]) -> Scan:
        type = self.type if columns is None else self.type.select(columns)
        pushed = self._conditions.keeping(conditions)
        # Qualified, since SQLite takes an unknown name in double quotes for text.
        query = f"SELECT {', '.join(f't.{quote(name)}' for name in type.names)} FROM {self._rows} AS t"
        query += f" WHERE {' AND '.join(pushed)}" if pushed else ""
        size = self._count * len(type.names) * _BYTES_PER_VALUE
        scratch = (
            self._env.scratch_directory() if local.SPILL_DIRECTORY.read(self._env.configuration) else None
        )
        contents = {name: self._contents[name] for name in type.names}
        return Scan(
            type,
            [SqliteSplit(self._path, query, contents, self.target, size, self._env.cancellation, scratch)],
            Interval(self._count / 10, self._count, 0.7) if pushed else Interval.of_exactly(self._count),
            size,
            local_files=True,
            details={"database": f"sqlite://{self._path}", "pushed_conditions": len(pushed)},
        )
