"""The descriptions of table reads. Making one imports no library."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta, timezone
from typing import TYPE_CHECKING, Any

from wayang_airflow.core.errors import PlanError
from wayang_airflow.plan.sources import OpenSource, Source
from wayang_airflow.storage.stores import UrlLike, display_url, url_text
from wayang_airflow.storage.tables import dataset_names
from wayang_airflow.storage.write import reads

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.storage.tables.model import TableVersion

Moment = datetime | date | str | int


class IcebergSource(Source):
    kind = "read_iceberg_table"

    def __init__(
        self, catalog: Any, table_identifier: Any, snapshot_id: int | None = None, as_of: Moment | None = None
    ) -> None:
        self._catalog = usable_in_jobs(catalog)
        self._url = url_text(table_identifier) if catalog is None else ""
        self._identifier = () if catalog is None else identifier_of(table_identifier)
        self._target = display_url(self._url) if catalog is None else ".".join(self._identifier)
        if snapshot_id is not None and as_of is not None:
            raise PlanError(f"Give snapshot_id or as_of, not both (reading {self._target}).")
        self._snapshot_id = _whole_number(snapshot_id, "snapshot_id", self._target)
        self._as_of = None if as_of is None else _moment(as_of, self._target)

    def dataset_name(self, env: JobEnvironment) -> tuple[str, str] | None:
        return dataset_names.of_iceberg_table(self._catalog, self._identifier, env.connections)

    def open(self, env: JobEnvironment) -> OpenSource:
        from wayang_airflow.storage.tables.iceberg.table import IcebergTable, load_without_catalog

        if self._catalog is None:
            version = load_without_catalog(self._url, env, self._snapshot_id, self._as_of)
        else:
            table = IcebergTable(self._catalog, self._identifier, env, writing=False)
            version = table.load_at(self._snapshot_id, self._as_of)
        return _opened(self._target, version, env, self._snapshot_id is None and self._as_of is None)


class DeltaSource(Source):
    kind = "read_delta_table"

    def __init__(self, url: UrlLike, version: int | None = None, conn_id: str | None = None) -> None:
        self._url, self._conn_id = url_text(url), conn_id
        self._version = _whole_number(version, "version", display_url(url))

    def open(self, env: JobEnvironment) -> OpenSource:
        from wayang_airflow.storage.tables.delta.table import DeltaTable

        table = DeltaTable(self._url, env, self._conn_id)
        return _opened(table.target, table.load_at(self._version), env, self._version is None)


def usable_in_jobs(catalog: Any) -> Any:
    """Call it in the user's thread."""
    url = getattr(getattr(catalog, "engine", None), "url", None)
    if url is not None and url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
        from wayang_airflow.storage.tables.iceberg.internals import share_among_threads

        share_among_threads(catalog)
    return catalog


def identifier_of(table: str | Sequence[str]) -> tuple[str, ...]:
    parts = tuple(table.split(".")) if isinstance(table, str) else table
    named = isinstance(parts, tuple | list) and all(isinstance(part, str) and part.strip() for part in parts)
    if not named or len(parts) < 2:
        raise PlanError(f'An Iceberg table is named with its namespace, as "marts.delays", not {table!r}.')
    if any("/" in part or "\0" in part or part in (".", "..") for part in parts):
        raise PlanError(
            f'The table name {table!r} reads as a path. Give a name such as "marts.delays", '
            "or None as the catalog to read a metadata file."
        )
    return tuple(parts)


def _opened(target: str, version: TableVersion, env: JobEnvironment, newest: bool) -> OpenSource:
    from wayang_airflow.storage.tables.scanning import OpenTable

    reads.note_read(env, [version.key])
    if newest:
        reads.note_seen(env, version.key, version)
    return OpenTable(target, version, env.cancellation)


def _whole_number(value: Any, argument: str, target: str) -> int | None:
    """Text counts too, since templates render numbers as text."""
    if value is None:
        return None
    if not str(value).removeprefix("-").isdecimal():
        raise PlanError(f"{argument} must be a whole number, not {value!r} (reading {target}).")
    return int(value)


def _moment(given: Any, target: str) -> datetime:
    moment = given
    try:
        if isinstance(given, str):
            moment = datetime.fromisoformat(given)
        elif type(given) is int:
            moment = datetime(1970, 1, 1) + timedelta(milliseconds=given)
    except (ValueError, OverflowError):
        moment = None
    if not isinstance(moment, date):
        raise PlanError(
            f"as_of must be a datetime, its ISO text or milliseconds since 1970, not {given!r} "
            f"(reading {target})."
        )
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    # A plain datetime, since pendulum's subtract in ways of their own.
    return datetime.combine(moment.date(), moment.time(), timezone(moment.utcoffset() or timedelta()))
