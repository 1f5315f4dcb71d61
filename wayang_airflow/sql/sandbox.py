"""A DuckDB that can reach no file, for one look at a query. None outlasts its job, since a task may fork."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.sql.dialects.duckdb import SETTINGS

#: They are all alike, so a job may take another's.
_opened_ahead: dict[object, Future[Any]] = {}


def sandbox() -> Any:
    """The caller closes it."""
    try:
        _, opening = _opened_ahead.popitem()
    except KeyError:
        return _connect()
    return opening.result()


def open_sandbox_ahead(env: JobEnvironment) -> None:
    """Connecting takes 20 ms and leaves Python free."""

    def close_if_unused(key: object) -> None:
        if (opening := _opened_ahead.pop(key, None)) is not None:
            opening.result().close()

    opener = ThreadPoolExecutor(1, "wayang-sandbox")
    _opened_ahead[env.job_resources.get("sandbox", object, close_if_unused)] = opener.submit(_connect)
    opener.shutdown(wait=False)


def _connect() -> Any:
    import duckdb

    return duckdb.connect(config={**SETTINGS, "threads": 1, "enable_external_access": False})
