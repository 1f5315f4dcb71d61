"""One connection to a SQLite file. It raises only WayangErrors, and stops when the job is cancelled."""

from __future__ import annotations

import os
import re
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from wayang_airflow.core.cancellation import Cancellation
from wayang_airflow.core.connections import Connection
from wayang_airflow.core.errors import (
    CapacityError,
    ConfigurationError,
    DataError,
    NotFoundError,
    StorageError,
)
from wayang_airflow.storage.databases.names import split_table_name
from wayang_airflow.types.batches import batched

LOCK_WAIT_SECONDS = 600
_ROWS_AT_ONCE = 32_768
# Of one statement, in the builds of SQLite that take the fewest.
_MOST_PARAMETERS = 999
_ROOM = "the free space and quota beside the file, and in SQLite's temp folder (SQLITE_TMPDIR or TMPDIR)"
# By SQLite's fixed words: it has no result code of its own for too many columns.
_REMEDIES = {
    "database or disk is full": f"Check {_ROOM}.",
    "disk I/O error": f"Check {_ROOM}; then the disk itself, and that it supports locks.",
    "database is locked": "Another program keeps it locked. End that transaction, and run the task again.",
    "readonly database": "Give this user the right to write the file and its folder.",
    "unable to open database file": "Check that it is a file, and this user's rights to it and its folder.",
    "file is not a database": "Check the connection's host. An encrypted file cannot be read.",
    "disk image is malformed": "Restore the file from a copy.",
    "too many columns": "SQLite takes 2,000 columns unless it was built for more. Select fewer.",
}


def path_of(connection: Connection) -> str:
    # A connection written as sqlite:////data/x.db has its path in the schema.
    path = connection.host or connection.schema or ""
    if re.match("file:", path):
        path = unquote(urlsplit(path).path)
    if path in ("", ":memory:"):
        raise ConfigurationError(
            f'Connection "{connection.conn_id}" needs the SQLite file\'s path as its host.'
        )
    return os.path.realpath(os.path.expanduser(path))


def table_name(table: str) -> str:
    """SQLite has no schemas but "main", so any other dot is part of the name."""
    parts = [name for name, _ in split_table_name(table)]
    return ".".join(parts[1:] if len(parts) > 1 and parts[0].lower() == "main" else parts)


class SqliteSession:
    """`doing` ends the sentence "SQLite failed while ...", and may be changed between statements."""

    def __init__(self, path: str, cancellation: Cancellation, doing: str, create: bool = False) -> None:
        self.path, self.doing = path, doing
        self._cancellation = cancellation
        if not os.path.exists(os.path.dirname(path) if create else path):
            raise (StorageError if create else NotFoundError)(
                f"There is no {'folder for the ' if create else ''}SQLite file {path} ({doing}). "
                "Check the connection's host."
            )
        with self._errors():
            # Readers too open it for writing, so that they can undo what a killed writer left.
            self.connection = sqlite3.connect(
                f"file:{quote(path)}?mode={'rwc' if create else 'rw'}",
                uri=True,
                timeout=0.1,
                isolation_level=None,
                check_same_thread=False,
            )
        self.connection.set_progress_handler(lambda: cancellation.cancelled, 100_000)

    def execute(self, sql: str) -> sqlite3.Cursor:
        """Waits for other programs' locks in short steps, since SQLite's own wait cannot be interrupted."""
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        with self._errors():
            while True:
                self._cancellation.check()
                try:
                    return self.connection.execute(sql)
                except sqlite3.OperationalError as error:
                    if "database is locked" not in str(error) or time.monotonic() > deadline:
                        raise
                time.sleep(0.01)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return [row for chunk in self.chunks(sql) for row in chunk]

    def chunks(self, sql: str) -> Iterator[list[tuple[Any, ...]]]:
        cursor = self.execute(sql)
        with self._errors():
            yield from batched(cursor, _ROWS_AT_ONCE)

    def insert(self, table: str, columns: Sequence[Sequence[Any]]) -> None:
        """A statement takes many rows, since running one costs as much as binding its values."""
        width = len(columns)
        values: list[Any] = [None] * (width * len(columns[0]))
        for place, column in enumerate(columns):
            values[place::width] = column
        row, step = f"({', '.join('?' * width)})", max(1, _MOST_PARAMETERS // width) * width
        self.execute("SAVEPOINT batch")
        with self._errors():
            for start in range(0, len(values), step):
                some = values[start : start + step]
                rows = ", ".join([row] * (len(some) // width))
                self.connection.execute(f"INSERT INTO {table} VALUES {rows}", some)
        self.execute("RELEASE batch")

    def is_utf8(self) -> bool:
        return self.rows("PRAGMA encoding") == [("UTF-8",)]

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, sqlite3.Warning) as error:
            self._cancellation.check()
            text = f"SQLite failed on {self.path} while {self.doing}: {error}."
            text += next((f" {remedy}" for words, remedy in _REMEDIES.items() if words in str(error)), "")
            if isinstance(error, sqlite3.IntegrityError | sqlite3.DataError) or "not decode" in str(error):
                raise DataError(text) from error
            raise (CapacityError if "is full" in str(error) else StorageError)(text) from error
