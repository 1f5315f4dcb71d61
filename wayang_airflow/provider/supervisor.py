"""Asks Airflow for connections and variables, and tells it of secrets, from any thread."""

from __future__ import annotations

import contextvars
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from airflow.sdk import BaseHook, Variable
from airflow.sdk.log import mask_secret

from wayang_airflow.core import secrets
from wayang_airflow.core.connections import Connections
from wayang_airflow.core.errors import ConfigurationError
from wayang_airflow.provider.compat import AirflowNotFoundException

log = logging.getLogger("wayang_airflow")

T = TypeVar("T")

_AIRFLOWS_OWN = ("EnvironmentVariablesBackend", "ExecutionAPISecretsBackend", "MetastoreBackend")
_FIELDS = ("conn_type", "host", "port", "schema", "login", "password", "extra")

# Under `dag.test()` the channel to Airflow is not thread-safe: a look-up that overlaps
# another request finds no connection.
_one_at_a_time = threading.Lock()


def ask(request: Callable[[], T]) -> T:
    """Make a request on a thread of its own, and wait for it.

    A task's timeout is raised on the main thread. Between a request and its answer it would leave
    the answer unread, and every later request would get the wrong one.
    """
    answer: Future[T] = Future()

    def run() -> None:
        with _one_at_a_time:
            try:
                answer.set_result(request())
            except BaseException as error:
                answer.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="wayang-airflow").start()
    return answer.result()


def tell(what: str, request: Callable[[], object]) -> None:
    """Send a report. One that is refused must neither fail a job that has committed nor hide its error."""
    try:
        ask(request)
    except Exception as error:
        log.warning("Airflow did not take %s: %s", what, error)


def airflow_connections() -> Connections:
    """Airflow's connections, with every secret that they hold masked in its logs."""
    secrets.add_listener(_mask)
    return Connections(_look_up, provider_hook=lambda conn_id: ask(lambda: BaseHook.get_hook(conn_id)))


def variable(key: str) -> str | None:
    return ask(lambda: Variable.get(key, default=None))


def own_xcom(ti: Any, key: str) -> Any:
    return ask(lambda: ti.xcom_pull(task_ids=ti.task_id, key=key, map_indexes=ti.map_index))


def _mask(secret: str) -> None:
    ask(lambda: mask_secret(secret))


def _get_connection(conn_id: str) -> Any:
    """Airflow takes a backend that fails for one without the connection, so each is then asked directly."""
    from airflow.sdk.execution_time.supervisor import ensure_secrets_backend_loaded

    try:
        return BaseHook.get_connection(conn_id)
    except AirflowNotFoundException:
        for backend in ensure_secrets_backend_loaded():
            if type(backend).__name__ not in _AIRFLOWS_OWN and (
                found := backend.get_connection(conn_id=conn_id)
            ):
                return found
        if _api_server_has(conn_id):
            return BaseHook.get_connection(conn_id)
        raise


def _api_server_has(conn_id: str) -> bool:
    """Raises where the server gives any other answer than yes or no."""
    from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
    from airflow.sdk.execution_time import task_runner
    from airflow.sdk.execution_time.comms import ErrorResponse, GetConnection

    if not hasattr(task_runner, "SUPERVISOR_COMMS"):  # outside a task
        return False
    try:
        reply = task_runner.SUPERVISOR_COMMS.send(GetConnection(conn_id=conn_id))
    except AirflowRuntimeError as error:
        reply = error.error
    if isinstance(reply, ErrorResponse) and reply.error != ErrorType.CONNECTION_NOT_FOUND:
        raise AirflowRuntimeError(reply)
    return not isinstance(reply, ErrorResponse)


def _look_up(conn_id: str) -> dict[str, Any] | None:
    try:
        connection = ask(lambda: _get_connection(conn_id))
    except AirflowNotFoundException:
        # Airflow takes a connection that it cannot parse for absent; we would then use ambient credentials.
        name = f"AIRFLOW_CONN_{conn_id.upper()}"
        if os.environ.get(name):
            raise ConfigurationError(
                f'Airflow cannot read connection "{conn_id}" from {name}. Write it as JSON or as a URI.'
            ) from None
        return None
    except Exception as error:
        raise ConfigurationError(
            secrets.redact(f'Airflow could not look up connection "{conn_id}": {error}. ')
            + "Check that this task may read it, and that the secrets backend can be reached."
        ) from error
    return {field: getattr(connection, field) for field in _FIELDS}
