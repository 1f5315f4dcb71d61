"""A DuckDB that can reach no file, for looking at queries. None outlasts its job, since a task may fork."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.sql.dialects.duckdb import SETTINGS

#: One for each running job. They are all alike, so a job may use another's.
_idle: list[Future[Any]] = []


@contextmanager
def sandbox() -> Iterator[Any]:
    """What the caller creates in it is gone afterwards."""
    try:
        opening = _idle.pop()
    except IndexError:
        with _connect() as connection:
            yield connection
        return
    try:
        with opening.result().cursor() as cursor:
            yield cursor.execute("RESET disabled_optimizers; BEGIN")
    finally:
        _idle.append(opening)


def open_sandbox_ahead(env: JobEnvironment) -> None:
    """Connecting takes 20 ms and leaves Python free."""

    def start() -> None:
        opener = ThreadPoolExecutor(1, "wayang-sandbox")
        _idle.append(opener.submit(_connect))
        opener.shutdown(wait=False)

    env.job_resources.get("sandbox", start, _close_idle)


def _close_idle(_: None) -> None:
    """One that is in use is closed by its user's job. Other jobs do without theirs."""
    with suppress(IndexError):
        while True:
            _idle.pop().result().close()


def _connect() -> Any:
    import duckdb

    return duckdb.connect(config={**SETTINGS, "threads": 1, "enable_external_access": False})
