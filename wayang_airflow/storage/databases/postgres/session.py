"""One connection to PostgreSQL. It raises only WayangErrors, and stops when the job is cancelled.

It uses ADBC's low-level API, since the DB-API layer imports pandas.
"""

from __future__ import annotations

import re
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import pyarrow as pa

from wayang_airflow.core import privacy, secrets
from wayang_airflow.core.cancellation import Cancellation
from wayang_airflow.core.errors import CapacityError, DataError, StorageError, WayangError
from wayang_airflow.core.extras import require
from wayang_airflow.sql.dialects.postgres import text_literal
from wayang_airflow.storage.databases.postgres.address import Address
from wayang_airflow.storage.databases.postgres.literals import raised_message

_WITHOUT_COPY = {"adbc.postgresql.use_copy": "false"}
_ROWS_A_STEP = 50_000
_BATCH_BYTES = 4 << 20
_REMEDIES = {
    "53100": "Free some of the server's disk; a write needs room for its rows twice.",
    "53200": "Give the server more memory, or run the task on another platform.",
    "53400": "Raise that setting of the server, or run the task on another platform.",
    "42501": "Grant that right to the connection's login.",
    "25006": "Point the connection at a server that takes writes, not at a replica.",
}
_RAISER = re.compile(r"CONTEXT:\s+PL/pgSQL function (.+?)\(.*\) line \d+ at (?:RAISE|ASSERT)")
_SERVER_MESSAGE = re.compile(
    r"(?:ERROR|FATAL):\s+(.*?)(?:\nLINE \d|\nCONTEXT:|\n\nQuery was|\. SQLSTATE|\Z)", re.S
)


class PostgresSession:
    """`doing` ends the sentence "PostgreSQL failed while ...", and may be changed between statements."""

    def __init__(self, address: Address, cancellation: Cancellation, doing: str) -> None:
        driver = require("adbc_driver_postgresql", "postgres", "Reaching PostgreSQL")
        self._adbc = require("adbc_driver_manager", "postgres", "Reaching PostgreSQL")
        self.address, self.doing = address, doing
        self._cancellation = cancellation
        # The driver crashes if its objects are freed while another thread is inside them.
        self._in_use = threading.RLock()
        self._closing = threading.RLock()
        self._open: list[Any] = []
        cancellation.check()
        try:
            self._open.append(database := driver.connect(address.uri))
            self._connection = self._adbc.AdbcConnection(database)
            self._open.append(self._connection)
        except self._adbc.Error as error:
            self._free()
            # Not chained: the driver's own text may repeat the URI.
            raise StorageError(
                f"Cannot connect to PostgreSQL at {address.place} while {doing}: {_message(error)} "
                f'Check connection "{address.conn_id}", and that the server is up.'
            ) from None

    def execute(self, sql: str) -> int:
        """Run statements that give no rows. Returns how many rows the last one changed."""
        with self._statement(sql) as statement, self._call():
            return int(statement.execute_update())

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """A small result, of any statement."""
        batches = self.batches(sql, _WITHOUT_COPY)
        return [row for batch in batches for row in zip(*(column.to_pylist() for column in batch.columns))]

    def schema(self, query: str) -> pa.Schema:
        """The driver's view of a query's columns. The query does not run."""
        with self._statement(query) as statement, self._call():
            handle = statement.execute_schema()  # its schema is freed with it, so it needs a name
            return pa.Schema._import_from_c(handle.address)

    def batches(self, query: str, options: dict[str, str] | None = None) -> Iterator[pa.RecordBatch]:
        with self._statement(query) as statement:
            with self._call():
                statement.set_options(
                    **(options or {"adbc.postgresql.batch_size_hint_bytes": str(_BATCH_BYTES)})
                )
                stream, _ = statement.execute_query()
                reader = _reader_of(stream)
                self._open.append(reader)
                batches = iter(reader)
            try:
                while True:
                    with self._call():
                        batch = next(batches, None)
                    if batch is None:
                        return
                    yield batch
            finally:
                self._release(reader)

    def in_steps(self, query: str) -> Iterator[pa.RecordBatch]:
        """Slower than `batches`, but between two the session is free, and its transaction outlasts a stop."""
        cursor = f"wayang_{uuid.uuid4().hex}"
        self.execute(f"DECLARE {cursor} NO SCROLL CURSOR FOR {query}")
        while step := [
            b for b in self.batches(f"FETCH {_ROWS_A_STEP} FROM {cursor}", _WITHOUT_COPY) if len(b)
        ]:
            yield from step

    def copy_into(self, temporary_table: str, batches: Iterable[pa.RecordBatch]) -> None:
        """The batches' types must be exactly the table's: the driver sends their bytes unchecked."""
        options = {
            "adbc.ingest.target_table": temporary_table,
            "adbc.ingest.mode": "adbc.ingest.mode.append",
            "adbc.ingest.temporary": "true",
        }
        # One COPY a batch, so that an error upstream does not have to pass through the driver.
        for batch in batches:
            with self._statement(None) as statement, self._call():
                statement.set_options(**options)
                statement.bind_stream(pa.RecordBatchReader.from_batches(batch.schema, [batch]))
                statement.execute_update()

    def close(self) -> None:
        """The server rolls back what was not committed, and drops temporary tables."""
        while not self._in_use.acquire(timeout=0.05):
            self._interrupt()
        try:
            self._free()
        finally:
            self._in_use.release()

    def _free(self) -> None:
        with self._closing:
            while self._open:
                self._open.pop().close()

    def _release(self, part: Any) -> None:
        with self._in_use:
            if part in self._open:
                self._open.remove(part)
                part.close()

    def _interrupt(self) -> None:
        # If the server cannot be told, the connection is lost, and its query fails by itself.
        with self._closing, suppress(self._adbc.Error):
            if self._open:
                self._connection.cancel()

    @contextmanager
    def _statement(self, sql: str | None) -> Iterator[Any]:
        with self._call():
            statement = self._adbc.AdbcStatement(self._connection)
            self._open.append(statement)
            if sql is not None:
                statement.set_sql_query(sql)
        try:
            yield statement
        finally:
            self._release(statement)

    @contextmanager
    def _call(self) -> Iterator[None]:
        with self._in_use, self._cancellation.interrupting(self._interrupt):
            if not self._open:
                raise StorageError(f"The connection to PostgreSQL was closed while {self.doing}.")
            try:
                yield
            except (self._adbc.Error, OSError, pa.ArrowException) as error:
                self._cancellation.check()
                raise self._explained(error) from None

    def _explained(self, error: Exception) -> WayangError:
        message = _message(error)
        found = re.search(r"SQLSTATE: (\w{5})", str(error))
        state = getattr(error, "sqlstate", None) or (found[1] if found else "")
        if ours := raised_message(message):
            return DataError(f"{ours} (in PostgreSQL, while {self.doing})")
        raiser = _RAISER.search(str(error))
        is_about_data = state[:2] in ("22", "23", "P0") or raiser is not None
        # A broken constraint has its values in the detail; a trigger's own message may have them anywhere.
        said = message.partition(" DETAIL: ")[0].rstrip(".") + "." if is_about_data else message
        if raiser is not None:
            written = self._words_of(raiser[1])
            said = privacy.hide_words(said, lambda word: not privacy.words([word[0]]) <= written)
        elif state[:2] in ("22", "P0"):
            said = privacy.without_values(said)
        text = f"PostgreSQL at {self.address.place} failed while {self.doing}: {said}"
        text += f" {_REMEDIES[state]}" if state in _REMEDIES else ""
        if is_about_data:
            return DataError(text).about(message)
        if state[:2] == "53":
            return CapacityError(text).on("postgres")
        if state[:2] in ("", "08", "40", "57"):
            return StorageError(f"{text} If that was a passing fault, run the task again.")
        return StorageError(text)

    def _words_of(self, function: str) -> set[str]:
        """Those in a function's source. This session's transaction has failed, so another one asks."""
        name = text_literal(function.rpartition(".")[2].strip('"'))
        with closing(PostgresSession(self.address, self._cancellation, self.doing)) as other:
            sources = other.rows(f"SELECT prosrc FROM pg_proc WHERE proname = {name}")
        return privacy.words(source for (source,) in sources)


def _reader_of(stream: Any) -> Any:
    """Arrow's own reader drops the SQLSTATE of an error that comes in the middle of a result."""
    from adbc_driver_manager._reader import AdbcRecordBatchReader

    return AdbcRecordBatchReader._import_from_c(stream.address)


def _message(error: Exception) -> str:
    """The server's own words, without the statement, which may hold values from a closure."""
    text = str(error)
    found = _SERVER_MESSAGE.search(text)
    text = found[1] if found else re.sub(r"(execute query) '.*':|Query was.*", r"\1", text, flags=re.S)
    return " ".join(secrets.redact(text).split()).rstrip(".") + "."
