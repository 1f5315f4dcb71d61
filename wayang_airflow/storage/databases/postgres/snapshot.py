"""One view of a database for a whole job, shared by every connection that reads for it."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from wayang_airflow.core.cancellation import Cancellation
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.sql.dialects.postgres import text_literal
from wayang_airflow.storage.databases.postgres.address import Address
from wayang_airflow.storage.databases.postgres.session import PostgresSession

BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ"
#: A job's transaction is idle while other platforms work.
MAY_IDLE = "SET LOCAL idle_in_transaction_session_timeout = 0"
# Doubles print in full; and compiling our long expressions takes longer than it saves.
_SETTINGS = "SET LOCAL extra_float_digits = 1; SET LOCAL jit = off"


class Snapshot:
    """It pickles, so that splits on other machines see the same rows, while its `SharedSnapshot` lasts."""

    def __init__(self, address: Address, name: str, cancellation: Cancellation) -> None:
        self.address = address
        self._name = name
        self._cancellation = cancellation
        self._sessions: weakref.WeakSet[PostgresSession] = weakref.WeakSet()

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_a_worker, (self.address, self._name)

    def session(self, doing: str, read_only: bool = True) -> PostgresSession:
        session = PostgresSession(self.address, self._cancellation, doing)
        self._sessions.add(session)
        try:
            session.execute(
                f"{BEGIN}{' READ ONLY' if read_only else ''}; "
                f"SET TRANSACTION SNAPSHOT {text_literal(self._name)}; {MAY_IDLE}; {_SETTINGS}"
            )
        except BaseException:
            session.close()
            raise
        return session

    def batches(self, query: str, doing: str) -> Iterator[pa.RecordBatch]:
        """Each result streams over a connection of its own, so that several can be read in turns."""
        with closing(self.session(doing)) as session:
            yield from session.batches(query)

    def close(self) -> None:
        """End the reads that were left unfinished."""
        for session in list(self._sessions):
            session.close()


def _on_a_worker(address: Address, name: str) -> Snapshot:
    return Snapshot(address, name, Cancellation())


@dataclass(frozen=True, eq=False)
class SharedSnapshot:
    """The transaction that keeps a snapshot alive. It also answers questions about the catalog."""

    session: PostgresSession
    snapshot: Snapshot
    version: int
    is_utf8: bool
    has_icu: bool
    has_temporary_tables: bool

    def close(self) -> None:
        self.snapshot.close()
        self.session.close()


def shared_snapshot(env: JobEnvironment, address: Address, doing: str) -> SharedSnapshot:
    return env.job_resources.get(
        ("postgres reading", address), lambda: _begin(env, address, doing), SharedSnapshot.close
    )


def _begin(env: JobEnvironment, address: Address, doing: str) -> SharedSnapshot:
    session = PostgresSession(address, env.cancellation, doing)
    try:
        [(is_read_only,)] = session.rows("SELECT current_setting('transaction_read_only') = 'on'")
        session.execute(f"{BEGIN} READ ONLY; {MAY_IDLE}")
        [(name, version, encoding, may_create, has_icu)] = session.rows(
            "SELECT pg_export_snapshot(), current_setting('server_version_num'), "
            "current_setting('server_encoding'), has_database_privilege(current_database(), 'TEMPORARY'), "
            "EXISTS (SELECT FROM pg_catalog.pg_collation WHERE collname = 'und-x-icu')"
        )
    except BaseException:
        session.close()
        raise
    snapshot = Snapshot(address, name, env.cancellation)
    return SharedSnapshot(
        session, snapshot, int(version), encoding == "UTF8", has_icu, may_create and not is_read_only
    )
