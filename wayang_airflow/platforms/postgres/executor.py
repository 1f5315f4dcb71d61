"""Builds one query for each stage, and runs it in the job's snapshot of the database."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import pyarrow as pa

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import DataError, PlanError, PlatformError, StorageError, WayangError
from wayang_airflow.expressions.values import Unsupported
from wayang_airflow.plan import operators as ops
from wayang_airflow.platforms.base import SQL_QUERY, Data, Executor
from wayang_airflow.platforms.postgres import queries
from wayang_airflow.platforms.postgres.queries import PostgresQuery
from wayang_airflow.sql import lowering
from wayang_airflow.sql.failures import explain_failure
from wayang_airflow.sql.relation import Relation, new_name, table
from wayang_airflow.storage.databases.postgres.columns import received
from wayang_airflow.storage.databases.postgres.session import PostgresSession
from wayang_airflow.storage.databases.postgres.snapshot import SharedSnapshot
from wayang_airflow.storage.spool import spooled

_CHECKING = "checking a query"


class PostgresExecutor(Executor):
    def __init__(self, env: JobEnvironment) -> None:
        self._env = env
        self._doing = f"running {env.job_name}"
        #: For each database, the one connection that can see the job's temporary tables.
        self._keepers: dict[SharedSnapshot, PostgresSession] = {}
        self._keeper_lock = threading.RLock()

    def run(self, op: ops.Operator, channel: str, inputs: Sequence[Data]) -> Data:
        sources: list[PostgresQuery] = [data.handle for data in inputs]
        if isinstance(op, ops.Read):
            query = queries.read(op)
        elif isinstance(op, ops.Filter) and op.sql_udf is not None:
            query = queries.filtered(sources[0], op)
            self._check_sql_udf(op, query, sources[0])
        else:
            reading = sources[0].reading
            try:
                relation = lowering.lower(
                    op, [each.relation for each in sources], queries.dialect_of(reading)
                )
            except Unsupported as error:
                raise PlatformError(f"PostgreSQL cannot run {op.place}: {error}. Run it on local.") from None
            is_arbitrary = op.traits.is_arbitrary or any(source.is_arbitrary for source in sources)
            query = PostgresQuery(reading, relation, is_arbitrary=is_arbitrary)
        return Data(SQL_QUERY, op.type, query, op.ordered)

    def _check_sql_udf(self, op: ops.Filter, query: PostgresQuery, source: PostgresQuery) -> None:
        """Once it is part of a larger query, the server's complaint could be about any operator."""
        try:
            self._prepare(query)
        except (StorageError, DataError) as error:
            self._prepare(source)  # raises if the fault is the connection's
            complaint = str(error).partition(f"{_CHECKING}: ")[2] or str(error)
            failure = PlanError(
                f"PostgreSQL refuses the sql_udf of {op.place}: {complaint} "
                "Correct it: it is one condition in PostgreSQL's dialect, over the filter's input."
            )
            failure.operator_id = op.id
            raise failure from error

    def _prepare(self, query: PostgresQuery) -> None:
        """Have the server check the query, and run nothing."""
        reading = query.reading
        with self._keeper(reading) if query.needs_temporary_tables else _undoing(reading.session) as session:
            doing, session.doing = session.doing, _CHECKING
            try:
                session.schema(query.select())
            finally:
                session.doing = doing

    def keep(self, data: Data) -> Data:
        query: PostgresQuery = data.handle
        relation = query.relation
        if not query.reading.has_temporary_tables:
            if query.is_arbitrary:
                raise PlatformError(
                    "A sample, a limit or ids are used twice in PostgreSQL, which needs a temporary table, "
                    "and this login cannot make one. Grant TEMPORARY, or use .with_target_platforms('local')."
                )
            # On a standby, say. The snapshot gives each reader of the query the same rows.
            counting = relation.statement(f"SELECT count(*) FROM {relation.name}")
            with _explaining(relation):
                [batch] = query.reading.snapshot.batches(counting, self._doing)
            return replace(data, rows=batch.column(0)[0].as_py())
        name = f"pg_temp.{new_name('wayang_kept_')}"
        with self._keeper(query.reading) as session, _explaining(relation):
            rows = session.execute(f"CREATE TEMPORARY TABLE {name} AS {relation.select_to_keep()}")
            session.execute(f"ANALYZE {name}")
        return replace(
            data, handle=PostgresQuery(query.reading, table(name, data.type, relation.order)), rows=rows
        )

    def release(self, data: Data) -> None:
        query: PostgresQuery = data.handle
        if query.relation.body is None:
            with self._keeper(query.reading) as session:
                session.execute(f"DROP TABLE IF EXISTS {query.relation.name}")

    def batches(self, data: Data) -> Iterator[pa.RecordBatch]:
        query: PostgresQuery = data.handle
        if query.needs_temporary_tables:
            # Fetched in one go, since the next reader needs the same connection.
            return spooled(self._fetch_kept(query), self._env.scratch_directory())
        return _fetch(query, query.reading.snapshot.batches(query.select(), self._doing))

    def _fetch_kept(self, query: PostgresQuery) -> Iterator[pa.RecordBatch]:
        with self._keeper(query.reading) as session:
            yield from _fetch(query, session.batches(query.select()))

    @contextmanager
    def _keeper(self, reading: SharedSnapshot) -> Iterator[PostgresSession]:
        with self._keeper_lock:
            if reading not in self._keepers:
                self._keepers[reading] = reading.snapshot.session(self._doing, read_only=False)
            with _undoing(self._keepers[reading]) as session:
                yield session

    def load(self, batches: Iterable[pa.RecordBatch], like: Data, channel: str) -> Data:
        raise PlatformError("Operators in PostgreSQL read only its own tables. Use write_table to load rows.")

    def close(self) -> None:
        while self._keepers:
            self._keepers.popitem()[1].close()


@contextmanager
def _undoing(session: PostgresSession) -> Iterator[PostgresSession]:
    """The job goes on after some failures, and still needs its snapshot and what it has kept."""
    session.execute("SAVEPOINT step")
    try:
        yield session
    except WayangError:
        with suppress(WayangError):  # The first error says why.
            session.execute("ROLLBACK TO step")
        raise
    session.execute("RELEASE step")


def _fetch(query: PostgresQuery, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    with _explaining(query.relation):
        for batch in batches:
            yield received(batch, query.relation.type.schema, "a result from PostgreSQL")


@contextmanager
def _explaining(relation: Relation) -> Iterator[None]:
    """Name the operator that a value failed in."""
    try:
        yield
    except DataError as error:
        explained = explain_failure(str(error.value or error), relation)
        if explained is None:
            raise
        raise explained from None
