"""What the stores share in reading connections."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from wayang_airflow.core import secrets
from wayang_airflow.core.errors import ConfigurationError, PlanError
from wayang_airflow.storage.stores.throttle import REQUESTS_AT_ONCE
from wayang_airflow.storage.stores.urls import UrlLike, parse_url, url_text

if TYPE_CHECKING:
    from wayang_airflow.core.connections import Connection
    from wayang_airflow.core.environment import JobEnvironment

CONNECT_SECONDS = 10
REPLY_SECONDS = 60
_LONGEST_FILE = 1 << 20


@dataclass(frozen=True)
class CredentialsFile:
    """One of Wayang's credentials files, in place of a connection id. It is read when the job starts."""

    path: str


#: A connection id, a credentials file, or None for the default.
Login = str | CredentialsFile | None


def blob_address(
    scheme: str, bucket: str, blob_name: str, credentials_path: UrlLike | None, conn_id: str | None
) -> tuple[str, Login]:
    """The URL and login that the arguments of a `read_*_file` call stand for."""
    if not isinstance(bucket, str) or not bucket.strip() or "/" in bucket:
        raise PlanError('The bucket or container must be its bare name, as in "raw", with no scheme or "/".')
    if not isinstance(blob_name, str):
        raise PlanError(f"blob_name must be text, not {type(blob_name).__name__}.")
    url = f"{scheme}://{bucket}/{blob_name}"
    if credentials_path is None:
        return url, conn_id
    if conn_id is not None or parse_url(url).conn_id is not None:
        raise PlanError("Give credentials_path or a connection id, not both.")
    path = url_text(credentials_path)
    if path.lstrip().startswith("{"):
        raise PlanError("credentials_path must be the path of a file, not its content.")
    return url, CredentialsFile(os.path.abspath(os.path.expanduser(parse_url(path).key)))


def is_true(value: Any) -> bool:
    return str(value).strip().lower() in ("true", "yes", "1")


def extras_of(connection: Connection) -> dict[str, Any]:
    """The extras that are set, with those under Airflow's old `extra__<type>__` prefix."""
    filled = {name: value for name, value in connection.extra.items() if value not in (None, "")}
    old = {name.split("__", 2)[-1]: value for name, value in filled.items() if name.startswith("extra__")}
    return {**old, **filled}


def provider_hook(connection: Connection, env: JobEnvironment, login: str, provider: str) -> Any:
    """The official provider's hook, for a kind of login that we do not do ourselves."""
    if env.connections.provider_hook is None:
        raise ConfigurationError(
            f'Connection "{connection.conn_id}" logs in by {login}, which works only in an Airflow task '
            f"with apache-airflow-providers-{provider} installed."
        )
    return env.connections.provider_hook(connection.conn_id)


def json_object(text: Any, what: str) -> dict[str, Any]:
    """Settings that hold secrets, so no message quotes them."""
    try:
        found = json.loads(text) if isinstance(text, str | bytes) else text
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise ConfigurationError(f"{what} must be a JSON object.")
    secrets.remember_within(found)
    return found


def read_login_file(path: str, kind: str) -> bytes:
    try:
        with open(os.path.expanduser(path), "rb") as stream:
            return stream.read(_LONGEST_FILE)
    except OSError as error:
        raise ConfigurationError(f"Cannot read the {kind} file {path}: {error.strerror}.") from None


def read_credentials_file(path: str, *needed: str) -> dict[str, Any]:
    found = json_object(read_login_file(path, "credentials"), f"The credentials file {path}")
    for name in needed:
        if not isinstance(found.get(name), str) or not found[name]:
            raise ConfigurationError(f'The credentials file {path} needs text under "{name}". Add it.')
    return found


def is_broken_request(error: BaseException | None) -> bool:
    """Whether `requests` or urllib3 lost the connection, or waited in vain."""
    from requests import exceptions
    from urllib3.exceptions import ProtocolError, TimeoutError

    lost = (exceptions.ConnectionError, exceptions.Timeout, exceptions.ChunkedEncodingError)
    return isinstance(error, (*lost, ProtocolError, TimeoutError)) and not isinstance(
        error, exceptions.SSLError
    )


def pooled(session: Any) -> Any:
    """Lets a `requests` session keep a connection for each request that a store makes at once."""
    from requests.adapters import HTTPAdapter

    for start in ("https://", "http://"):
        session.mount(start, HTTPAdapter(pool_maxsize=REQUESTS_AT_ONCE))
    return session
