"""The descriptions of table writes. Making one imports no library."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from wayang_airflow.core.errors import PlanError
from wayang_airflow.core.forwarding import passed_on
from wayang_airflow.plan.sinks import PendingWrite, SinkWork
from wayang_airflow.storage.stores import UrlLike, display_url, url_text
from wayang_airflow.storage.tables import dataset_names
from wayang_airflow.storage.tables.sources import identifier_of, usable_in_jobs
from wayang_airflow.storage.write.modes import OnRerun, TableMode, WriteMode
from wayang_airflow.storage.write.sinks import RefreshableSink, Standing, no_changes
from wayang_airflow.storage.write.state import MemoryState

if TYPE_CHECKING:
    import pyarrow as pa

    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.core.intervals import Interval
    from wayang_airflow.expressions.columns.column import Column
    from wayang_airflow.plan.operators import Write
    from wayang_airflow.storage.tables.model import Table, TableVersion


class LakeSink(RefreshableSink):
    @abstractmethod
    def _open(self, env: JobEnvironment) -> Table: ...

    def table(self, env: JobEnvironment) -> Table:
        """One for the job, since it remembers the metadata that it has read."""
        return env.job_resources.get(("table", self), lambda: self._open(env))

    @property
    def work(self) -> SinkWork:
        """Only a catalog knows where its tables lie."""
        is_remote = "://" in self.target and not self.target.startswith("file:")
        return SinkWork("Parquet", None, "table", bool(self.write_mode.partition_by), is_remote)

    def begin(self, env: JobEnvironment, schema: pa.Schema) -> PendingWrite:
        from wayang_airflow.storage.tables.writes import begin_write

        # The write looks again before it commits. Only whether to create the table must be known now.
        is_planned = ("target as planned", self) in env.job_resources
        version = (is_planned and self._as_planned(env)) or self.table(env).load()
        return begin_write(self, self.table(env), version, self.mode_in(env), env, schema)

    def steps(self, env: JobEnvironment, rows: Interval) -> Sequence[Write]:
        mode = self.write_mode
        version = self._as_planned(env) if mode.is_keyed else None
        if version is None or not {*mode.keys} <= {field.name for field in version.fields}:
            return ()
        from wayang_airflow.storage.tables.merging.plans import outline

        return outline(version, mode, self.target, env, rows)

    def standing(self, env: JobEnvironment) -> Standing:
        from wayang_airflow.storage.tables.seal import is_sealed

        if (version := self._as_planned(env)) is None:
            return Standing(MemoryState(), lambda: False, lambda _: 0)
        state, files = version.state(), version.files
        return Standing(
            state, lambda: is_sealed(version, state), lambda where: sum(f.file.size for f in files(where))
        )

    def idle_result(self, env: JobEnvironment) -> dict[str, Any]:
        version = self._as_planned(env)
        return super().idle_result(env) | no_changes() | (version.details() if version else {})

    def _as_planned(self, env: JobEnvironment) -> TableVersion | None:
        return env.job_resources.get(("target as planned", self), lambda: self.table(env).load())

    def stored_schema(self, env: JobEnvironment) -> pa.Schema | None:
        from wayang_airflow.storage.tables.fields import schema_of

        version = None if self.write_mode.replace_schema else self._as_planned(env)
        return None if version is None else schema_of(version.fields)


class IcebergSink(LakeSink):
    """An Iceberg table for `write_to`, with the arguments of `write_iceberg_table`.

    >>> IcebergSink("warehouse", "marts.delays", mode="upsert", keys=["day", "carrier"]).target
    'marts.delays'
    """

    kind = "write_iceberg_table"

    def __init__(
        self,
        catalog: Any,
        table_identifier: str | Sequence[str],
        mode: TableMode = "append",
        partition_by: str | Sequence[str] | None = None,
        keys: str | Sequence[str] | None = None,
        where: Column | None = None,
        allow_empty: bool = False,
        add_columns: bool = False,
        *,
        on_rerun: OnRerun = "auto",
        sequence_by: str | Sequence[str] | None = None,
        delete_when: Column | str | None = None,
        track: str | Sequence[str] | None = None,
        require_incremental: bool = False,
        replace_schema: bool = False,
        widen_types: bool = False,
        properties: Mapping[str, str | int] | None = None,
        sort_by: str | Sequence[str] | None = None,
    ) -> None:
        if catalog is None:
            raise PlanError(
                "Writing an Iceberg table needs a catalog: a connection id, or a PyIceberg catalog."
            )
        self._catalog, self._identifier = usable_in_jobs(catalog), identifier_of(table_identifier)
        self.write_mode = WriteMode.of(self.target, **passed_on(locals(), "catalog", "table_identifier"))

    @property
    def target(self) -> str:
        return ".".join(self._identifier)

    def dataset_name(self, env: JobEnvironment) -> tuple[str, str] | None:
        return dataset_names.of_iceberg_table(self._catalog, self._identifier, env.connections)

    def _open(self, env: JobEnvironment) -> Table:
        from wayang_airflow.storage.tables.iceberg.table import IcebergTable

        return IcebergTable(self._catalog, self._identifier, env, writing=True)


class DeltaSink(LakeSink):
    """A Delta table for `write_to`, with the arguments of `write_delta_table`.

    >>> DeltaSink("s3://lake@marts/delays", partition_by="day").target
    's3://marts/delays'
    """

    kind = "write_delta_table"

    def __init__(
        self,
        url: UrlLike,
        mode: TableMode = "append",
        partition_by: str | Sequence[str] | None = None,
        keys: str | Sequence[str] | None = None,
        where: Column | None = None,
        allow_empty: bool = False,
        add_columns: bool = False,
        conn_id: str | None = None,
        *,
        on_rerun: OnRerun = "auto",
        sequence_by: str | Sequence[str] | None = None,
        delete_when: Column | str | None = None,
        track: str | Sequence[str] | None = None,
        require_incremental: bool = False,
        replace_schema: bool = False,
        widen_types: bool = False,
        properties: Mapping[str, str | int] | None = None,
        sort_by: str | Sequence[str] | None = None,
    ) -> None:
        self._url, self._conn_id = url_text(url), conn_id
        self.write_mode = WriteMode.of(self.target, **passed_on(locals(), "url", "conn_id"))

    @property
    def target(self) -> str:
        return display_url(self._url)

    def _open(self, env: JobEnvironment) -> Table:
        from wayang_airflow.storage.tables.delta.table import DeltaTable

        return DeltaTable(self._url, env, self._conn_id)
