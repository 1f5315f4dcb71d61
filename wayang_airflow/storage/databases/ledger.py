"""`wayang_commits`: the state of each table in a schema, kept in the write's own transaction.

A row of version 2 is a part of a state: `run_key` has its name and `fingerprint` its content, in base 64.
Rows of version 1, which are only read, each tell of one write.
"""

from __future__ import annotations

import base64
import datetime
from collections.abc import Callable
from typing import Any

from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.databases.names import quote
from wayang_airflow.storage.databases.transaction import DatabaseTable, Transaction
from wayang_airflow.storage.write.state import VERSION, State, pack, unpack
from wayang_airflow.storage.write.target import FormerAppend

NAME = "wayang_commits"

_DEFINITION = """(
    version integer NOT NULL,
    target text NOT NULL,
    run_key text NOT NULL,
    write_id text NOT NULL,
    attempt text NOT NULL,
    row_count bigint NOT NULL,
    fingerprint text NOT NULL,
    overwritten integer NOT NULL,
    written_at text NOT NULL,
    PRIMARY KEY (target, run_key, write_id)
)"""


class DatabaseState(State):
    """Of one table, whose lock must be held. A login that may not use the ledger keeps no state."""

    def __init__(self, db: Transaction[Any], table: DatabaseTable[Any], is_needed: bool) -> None:
        super().__init__()
        self._db, self._table, self._sql = db, table, quote(table.schema, NAME)
        self._of_table = f"target = {db.text(table.name)}"
        self._may_write = db.may_write(table.schema, NAME)
        if is_needed and not self._may_write:
            raise StorageError(
                f"This write to {table.name} records itself in {self._sql}, so that no row is taken twice, "
                "but this login may not create or change that table. Grant it SELECT, INSERT, UPDATE and "
                'DELETE there (or CREATE on the schema), or use mode="overwrite" or a plain "upsert".'
            )
        self._exists = self._may_write and db.find(self._sql) is not None

    def _load(self, name: str) -> Any:
        content = self.attachment(name)
        return None if content is None else unpack(content, self._sql)

    def attachment(self, name: str) -> bytes | None:
        found = self._select("fingerprint", name, "version > 1")
        return base64.b64decode(found[0][0]) if found else None

    def former_appends(self, run_key: str) -> list[FormerAppend]:
        # An overwrite set a count to 0, though it may have brought those rows again.
        return [
            FormerAppend(write_id, attempt, 0 if fingerprint in ("", "empty") else rows or None)
            for write_id, attempt, rows, fingerprint in self._select(
                "write_id, attempt, row_count, fingerprint", run_key, "version = 1"
            )
        ]

    def clear(self) -> None:
        """For a table that is created in the place of a dropped one."""
        if self._exists:
            self._db.execute(f"DELETE FROM {self._sql} WHERE {self._of_table}")

    def save(self) -> None:
        db = self._db
        if not (self.changed and self._may_write):
            return
        if not self._exists:
            db.lock(self._sql)
            db.execute(f"CREATE TABLE IF NOT EXISTS {self._sql} {_DEFINITION}")
        contents = {name: None if value is None else pack(value) for name, value in self.changed.items()}
        contents |= self.attached
        names = ", ".join(map(db.text, contents))
        db.execute(f"DELETE FROM {self._sql} WHERE {self._of_table} AND version > 1 AND run_key IN ({names})")
        now = db.text(datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"))
        for name, content in contents.items():
            if content is not None:
                db.execute(
                    f"INSERT INTO {self._sql} VALUES ({VERSION}, {db.text(self._table.name)}, "
                    f"{db.text(name)}, '', '', 0, '{base64.b64encode(content).decode()}', 0, {now})"
                )

    def _select(self, columns: str, run_key: str, condition: str) -> list[tuple[Any, ...]]:
        where = f"{self._of_table} AND run_key = {self._db.text(run_key)} AND {condition}"
        return self._db.rows(f"SELECT {columns} FROM {self._sql} WHERE {where}") if self._exists else []


def stored_part(
    rows: Callable[[str], list[tuple[Any, ...]]],
    text: Callable[[str], str],
    schema: str,
    table: str,
    name: str,
) -> Any:
    """For a reader's session, which has found that it may read the ledger."""
    ledger = quote(schema, NAME)
    where = f"target = {text(table)} AND run_key = {text(name)} AND version > 1"
    found = rows(f"SELECT fingerprint FROM {ledger} WHERE {where}")
    return unpack(base64.b64decode(found[0][0]), ledger) if found else None
