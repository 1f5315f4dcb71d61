"""The statements that move staged rows into a table. PostgreSQL and SQLite both read them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from wayang_airflow.core.errors import DataError
from wayang_airflow.storage.databases.names import quote
from wayang_airflow.storage.databases.transaction import Table, Transaction


@dataclass(frozen=True)
class StagedRows:
    db: Transaction[Any]
    table: Table[Any]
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
        self._check_keys(keys, joined)
        if others := [name for name in self.names if name not in keys]:
            changes = ", ".join(f"{quote(name)} = {self._value(name)}" for name in others)
            db.execute(f"UPDATE {table} AS t SET {changes} FROM {self.sql} AS s WHERE {matches}")
        replaced = db.execute(
            f"DELETE FROM {self.sql} WHERE {db.row_id} IN (SELECT s.{db.row_id} FROM {joined})"
        )
        self.insert()
        return replaced

    def fingerprint(self) -> str:
        """Equal for the same rows in any order, and in any order of columns."""
        # Summed in halves, since SQLite's sums overflow.
        [sums] = self.db.rows(
            "SELECT CAST(sum(h >> 32) AS text), CAST(sum(h & 4294967295) AS text) "
            f"FROM (SELECT {self._staged_hash()} AS h FROM {self.sql} AS s LIMIT {self.count}) AS hashed"
        )
        return ":".join(sums)

    def count_missing(self) -> int:
        """How many of the rows the table does not hold."""
        theirs = self.db.row_hash(
            [(self.table.columns[name], f"t.{quote(name)}") for name in sorted(self.names)]
        )
        [(missing,)] = self.db.rows(
            "SELECT CAST(coalesce(sum(n), 0) AS bigint) FROM (SELECT sum(weight) AS n FROM ("
            f"SELECT {self._staged_hash()} AS h, 1 AS weight FROM {self.sql} AS s "
            f"UNION ALL SELECT {theirs}, -1 FROM {self.table.sql} AS t"
            ") AS weighed GROUP BY h) AS balances WHERE n > 0"
        )
        return int(missing)

    def _check_keys(self, keys: Sequence[str], joined: str) -> None:
        shown = ", ".join(f"CAST({self._value(key)} AS text)" for key in keys)
        repeated = f"GROUP BY {self._values(keys)} HAVING count(*) > 1"
        nulls = " OR ".join(f"{self._staged(key)} IS NULL" for key in keys)
        for rows, fault, remedy in (
            (f"{self.sql} AS s WHERE {nulls}", "holds a NULL", "Filter such rows out, or fill the key."),
            (f"{self.sql} AS s {repeated}", "is in the new rows twice", "Keep one with drop_duplicates."),
            (
                f"{joined} {repeated}",
                "matches several rows of the table",
                "Add a key, or remove the repeats.",
            ),
        ):
            for values in self.db.rows(f"SELECT {shown} FROM {rows} LIMIT 1"):
                self._refuse_key(keys, values, fault, remedy)

    def _refuse_key(self, keys: Sequence[str], values: Sequence[Any], fault: str, remedy: str) -> NoReturn:
        key = ", ".join(f"{name}={'NULL' if value is None else value}" for name, value in zip(keys, values))
        raise DataError(f"Cannot upsert into {self.table.name}: the key ({key}) {fault}. {remedy}")

    def _staged(self, name: str) -> str:
        return f"c{self.names.index(name)}"

    def _value(self, name: str) -> str:
        return self.db.stored(self.table.columns[name], f"s.{self._staged(name)}")

    def _values(self, names: Sequence[str]) -> str:
        return ", ".join(map(self._value, names))

    def _same(self, name: str, nulls: bool = False) -> str:
        return self.db.same(self.table.columns[name], f"t.{quote(name)}", self._value(name), nulls)

    def _staged_hash(self) -> str:
        return self.db.row_hash(
            [(self.table.columns[name], self._value(name)) for name in sorted(self.names)]
        )
