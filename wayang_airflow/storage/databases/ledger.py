"""`wayang_commits`: what each run wrote to the tables of one schema, kept in the write's own transaction.

Rows in a database carry no mark of who wrote them. So a rerun cannot take its earlier rows out; it can
only recognise that it brings the same ones again.
"""

from __future__ import annotations

import datetime
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.databases.names import quote
from wayang_airflow.storage.databases.staged import StagedRows
from wayang_airflow.storage.databases.transaction import Table, Transaction
from wayang_airflow.storage.write.identity import RunIdentity

NAME = "wayang_commits"
VERSION = 1

_NO_ROWS = "empty"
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


class Entry(NamedTuple):
    write_id: str
    #: A later attempt has a greater text.
    attempt: str
    #: Appended rows that may still be in the table.
    row_count: int
    #: Empty for a write that is no append: its entry only keeps older attempts out.
    fingerprint: str
    #: Whether an overwrite has removed part of the table since.
    overwritten: int


class Ledger:
    """This run's entries for one table, whose lock must be held."""

    def __init__(self, env: JobEnvironment, db: Transaction[Any], table: Table[Any], is_needed: bool) -> None:
        self._env, self._db, self._table = env, db, table
        self._attempt = RunIdentity.of(env).order
        self._sql = quote(table.schema, NAME)
        self._of_table = f"target = {db.text(table.name)}"
        self._of_run = f"{self._of_table} AND run_key = {db.text(env.run_key or '')}"
        may_write = db.may_write(table.schema, NAME)
        if is_needed and not may_write:
            raise StorageError(
                f"An append to {table.name} records itself in {self._sql}, so that a rerun does not double "
                "it, but this login may not create or change that table. Grant it SELECT, INSERT, UPDATE and "
                'DELETE there (or CREATE on the schema), or use mode="upsert" or "overwrite".'
            )
        self.is_kept = may_write and (db.find(self._sql) is not None or self._create())
        self._entries = self._read() if self.is_kept and env.run_key else []

    def _create(self) -> bool:
        if self._env.run_key:
            self._db.lock(self._sql)
            self._db.execute(f"CREATE TABLE IF NOT EXISTS {self._sql} {_DEFINITION}")
        return bool(self._env.run_key)

    def _read(self) -> list[Entry]:
        [(version,)] = self._db.rows(f"SELECT max(version) FROM {self._sql} WHERE {self._of_run}")
        if version is not None and version > VERSION:
            raise StorageError(
                f"{self._sql} has entries of version {version} for this run, and this release reads version "
                f"{VERSION}. Upgrade wayang-airflow."
            )
        query = f"SELECT {', '.join(Entry._fields)} FROM {self._sql} WHERE {self._of_run}"
        return [Entry(*row) for row in self._db.rows(query)]

    def check_attempt(self) -> None:
        if self._is_superseded():
            raise StorageError(
                f'A newer attempt of run "{self._env.run_key}" has already written {self._table.name}, so '
                "this older one changes nothing. Let the newer one stand, or run the task again."
            )

    def record_change(self) -> None:
        """An overwrite or an upsert."""
        self._record(0, "", [entry for entry in self._entries if not entry.fingerprint])

    def record_append(self, staged: StagedRows | None) -> bool:
        """Whether the rows still have to be inserted: an earlier attempt may have brought them."""
        if not self._env.run_key:
            return True
        count, fingerprint = (staged.count, staged.fingerprint()) if staged else (0, _NO_ROWS)
        earlier = [entry for entry in self._entries if entry.attempt != self._attempt]
        same = next((e for e in earlier if (e.row_count, e.fingerprint) == (count, fingerprint)), None)
        missing = staged.count_missing() if staged and same else 0
        if same and not missing and self._is_superseded():
            return False  # A newer attempt has brought the same rows, so there is nothing to fail for.
        self.check_attempt()
        standing = sum(entry.row_count for entry in earlier)
        if not standing:
            self._record(count, fingerprint, earlier)
            return True
        if same is None:
            raise self._refusal(
                f"appended {standing} rows to {self._table.name} that differ from these {count}"
            )
        if missing and not (missing == count and same.overwritten):
            raise self._refusal(
                f"appended these rows to {self._table.name}, but {missing} of {count} have since been "
                "changed or deleted"
            )
        if standing > count and not any(e.fingerprint for e in self._entries if e not in earlier):
            self._env.warn(
                f"An earlier attempt appended to {self._table.name} several times. Those rows stay, even if "
                "this attempt appends fewer times."
            )
        self._record(count, fingerprint, [same])
        return bool(missing)

    def note_emptied(self) -> None:
        """No appended row of any run is left in the table."""
        self._update("row_count = 0", "row_count > 0")
        self._entries = [entry._replace(row_count=0) for entry in self._entries]

    def note_overwritten(self) -> None:
        self._update("overwritten = 1", "overwritten = 0 AND row_count > 0")

    def _is_superseded(self) -> bool:
        return any(entry.attempt > self._attempt for entry in self._entries)

    def _record(self, rows: int, fingerprint: str, replacing: Sequence[Entry]) -> None:
        db, key = self._db, self._env.run_key
        if not (self.is_kept and key):
            return
        if replacing:
            ids = ", ".join(db.text(entry.write_id) for entry in replacing)
            db.execute(f"DELETE FROM {self._sql} WHERE {self._of_run} AND write_id IN ({ids})")
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        values = (VERSION, self._table.name, key, uuid.uuid4().hex, self._attempt, rows, fingerprint, 0, now)
        spelled = (db.text(value) if isinstance(value, str) else str(value) for value in values)
        db.execute(f"INSERT INTO {self._sql} VALUES ({', '.join(spelled)})")

    def _update(self, change: str, condition: str) -> None:
        if self.is_kept:
            self._db.execute(f"UPDATE {self._sql} SET {change} WHERE {self._of_table} AND {condition}")

    def _refusal(self, fault: str) -> StorageError:
        return StorageError(
            f'An earlier attempt of run "{self._env.run_key}" {fault}. A database cannot tell them from '
            'other rows, so nothing was changed. Use mode="overwrite" with where=..., or mode="upsert"; or '
            "delete the earlier rows yourself, and then their record: "
            f"DELETE FROM {self._sql} WHERE {self._of_run}"
        )
