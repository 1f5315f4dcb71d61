"""The statements that move staged rows into a table. PostgreSQL and SQLite both read them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from wayang_airflow.storage.databases.names import quote
from wayang_airflow.storage.databases.transaction import DatabaseTable, Transaction
from wayang_airflow.storage.write import checks


@dataclass(frozen=True)
class StagedRows:
    db: Transaction[Any]
    table: DatabaseTable[Any]
    #: The temporary table, and the names that its columns have in `table`.
    sql: str
    names: Sequence[str]
    count: int

    def insert(self) -> None:
        self.db.execute(
            f"INSERT INTO {self.table.sql} ({', '.join(map(quote, self.names))}) "
            f"SELECT {self._values(self.names)} FROM {self.sql} AS s"
        )

    def delete_partitions(self, names: Sequence[str]) -> int:
        self.db.index(self.sql, [self._staged(name) for name in names])
        matches = [
            self._same(
                name,
                bool(self.db.rows(f"SELECT 1 FROM {self.sql} WHERE {self._staged(name)} IS NULL LIMIT 1")),
            )
            for name in names
        ]
        return self.db.execute(
            f"DELETE FROM {self.table.sql} AS t "
            f"WHERE EXISTS (SELECT 1 FROM {self.sql} AS s WHERE {' AND '.join(matches)})"
        )

    def upsert(self, keys: Sequence[str]) -> int:
        """Needs no unique index. Absent columns keep their values. Returns the rows replaced."""
        db, table = self.db, self.table.sql
        db.index(self.sql, [self._staged(key) for key in keys])
        matches = " AND ".join(map(self._same, keys))
        joined = f"{table} AS t JOIN {self.sql} AS s ON {matches}"
        self._refuse_ambiguous(keys, joined)
        if others := [name for name in self.names if name not in keys]:
            changes = ", ".join(f"{quote(name)} = {self._value(name)}" for name in others)
            db.execute(f"UPDATE {table} AS t SET {changes} FROM {self.sql} AS s WHERE {matches}")
        replaced = db.execute(
            f"DELETE FROM {self.sql} WHERE {db.row_id} IN (SELECT s.{db.row_id} FROM {joined})"
        )
        self.insert()
        return replaced

    def read(self, names: Sequence[str], distinct: bool = False) -> Iterator[pa.RecordBatch]:
        """Those of the columns that it has, as the table will give them."""
        names = [name for name in names if name in self.names] or self.names[:1]
        return self._read(names, f"SELECT {'DISTINCT ' * distinct}{self._named(names)} FROM {self.sql} AS s")

    def _read(self, names: Sequence[str], query: str) -> Iterator[pa.RecordBatch]:
        return self.db.read(self.table, names, source=f"({query})")

    def _refuse_ambiguous(self, keys: Sequence[str], joined: str) -> None:
        repeated = f"FROM {joined} GROUP BY {self._values(keys)} HAVING count(*) > 1 LIMIT 1"
        if self.db.rows(f"SELECT 1 {repeated}"):
            [key] = self._read(keys, f"SELECT {self._named(keys)} {repeated}")
            raise checks.ambiguous_key(key, self.table.name)

    def _named(self, names: Sequence[str]) -> str:
        return ", ".join(f"{self._value(name)} AS {quote(name)}" for name in names)

    def _staged(self, name: str) -> str:
        return f"c{self.names.index(name)}"

    def _value(self, name: str) -> str:
        return self.db.stored(self.table.columns[name], f"s.{self._staged(name)}")

    def _values(self, names: Sequence[str]) -> str:
        return ", ".join(map(self._value, names))

    def _same(self, name: str, nulls: bool = False) -> str:
        return self.db.same(self.table.columns[name], f"t.{quote(name)}", self._value(name), nulls)
