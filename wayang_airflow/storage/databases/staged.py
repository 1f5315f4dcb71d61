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

    def insert(self, unless_matching: Sequence[str] = ()) -> int:
        """With keys, only the rows whose key is absent."""
        if unless_matching:
            row_id, joined = self.db.row_id, self._joined(unless_matching)
            self.db.execute(f"DELETE FROM {self.sql} WHERE {row_id} IN (SELECT s.{row_id} FROM {joined})")
        return self.db.execute(
            f"INSERT INTO {self.table.sql} ({', '.join(map(quote, self.names))}) "
            f"SELECT {self._values(self.names)} FROM {self.sql} AS s"
        )

    def delete_matches(self, names: Sequence[str]) -> int:
        """The table's rows that are equal to a staged one in these columns. NULL equals NULL."""
        self._index(names)
        matches = [self._same(name, self._has_nulls(name)) for name in names]
        return self.db.execute(
            f"DELETE FROM {self.table.sql} AS t "
            f"WHERE EXISTS (SELECT 1 FROM {self.sql} AS s WHERE {' AND '.join(matches)})"
        )

    def update(self, keys: Sequence[str]) -> int:
        """The table's rows that have a staged key, where they differ. Needs no unique index."""
        self._index(keys)
        self._refuse_ambiguous(keys)
        others = [name for name in self.names if name not in keys]
        if not others:
            return 0
        changes = ", ".join(f"{quote(name)} = {self.value(name)}" for name in others)
        differs = self.db.differs([(self.table.columns[n], f"t.{quote(n)}", self.value(n)) for n in others])
        return self.db.execute(
            f"UPDATE {self.table.sql} AS t SET {changes} FROM {self.sql} AS s "
            f"WHERE {self._matches(keys)} AND ({differs})"
        )

    def stored_matches(self, keys: Sequence[str]) -> str:
        """For a FROM clause: once each, the table's rows `t` that have a staged key, with that key in `s`."""
        self._index(keys)
        distinct = ", ".join(f"{self.value(key)} AS {self._staged(key)}" for key in keys)
        return self._joined(keys, f"(SELECT DISTINCT {distinct} FROM {self.sql} AS s)")

    def read(self, names: Sequence[str], distinct: bool = False) -> Iterator[pa.RecordBatch]:
        """Those of the columns that it has, as the table will give them."""
        names = [name for name in names if name in self.names] or self.names[:1]
        select = "SELECT DISTINCT" if distinct else "SELECT"
        return self._read(names, f"{select} {self.named(names)} FROM {self.sql} AS s")

    def named(self, names: Sequence[str]) -> str:
        return ", ".join(f"{self.value(name)} AS {quote(name)}" for name in names)

    def value(self, name: str) -> str:
        """Of the row `s`, in the type of the table's column. NULL for a column that is not staged."""
        return self.db.stored(
            self.table.columns[name], f"s.{self._staged(name)}" if name in self.names else "NULL"
        )

    def _read(self, names: Sequence[str], query: str) -> Iterator[pa.RecordBatch]:
        return self.db.read(self.table, names, source=f"({query})")

    def _refuse_ambiguous(self, keys: Sequence[str]) -> None:
        repeated = f"FROM {self._joined(keys)} GROUP BY {self._values(keys)} HAVING count(*) > 1 LIMIT 1"
        if self.db.rows(f"SELECT 1 {repeated}"):
            [key] = self._read(keys, f"SELECT {self.named(keys)} {repeated}")
            raise checks.ambiguous_key(key, self.table.name)

    def _has_nulls(self, name: str) -> bool:
        return bool(self.db.rows(f"SELECT 1 FROM {self.sql} WHERE {self._staged(name)} IS NULL LIMIT 1"))

    def _index(self, names: Sequence[str]) -> None:
        self.db.index(self.sql, [self._staged(name) for name in names])

    def _matches(self, keys: Sequence[str]) -> str:
        return " AND ".join(map(self._same, keys))

    def _joined(self, keys: Sequence[str], staged: str | None = None) -> str:
        return f"{self.table.sql} AS t JOIN {staged or self.sql} AS s ON {self._matches(keys)}"

    def _staged(self, name: str) -> str:
        return f"c{self.names.index(name)}"

    def _values(self, names: Sequence[str]) -> str:
        return ", ".join(map(self.value, names))

    def _same(self, name: str, nulls: bool = False) -> str:
        return self.db.same(self.table.columns[name], f"t.{quote(name)}", self.value(name), nulls)
