"""From a URL to its store."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from wayang_airflow.core.errors import ConfigurationError, suggest
from wayang_airflow.core.extras import installed_extensions
from wayang_airflow.core.properties.local import SPILL_DIRECTORY
from wayang_airflow.storage.stores.base import Store
from wayang_airflow.storage.stores.locations import Location
from wayang_airflow.storage.stores.logins import CredentialsFile, Login
from wayang_airflow.storage.stores.urls import Url, UrlLike, display_url, parse_url, url_text

if TYPE_CHECKING:
    from wayang_airflow.core.connections import Connection
    from wayang_airflow.core.environment import JobEnvironment

_BUILT_IN = {
    "file": ("local", "LocalStore"),
    "hdfs": ("hdfs", "HdfsStore"),
    **dict.fromkeys(("s3", "s3a", "s3n"), ("s3.store", "S3Store")),
    **dict.fromkeys(("gs", "gcs"), ("gcs.store", "GcsStore")),
    **dict.fromkeys(("az", "abfs", "abfss", "wasb", "wasbs"), ("azure.store", "AzureStore")),
}


def locate(url: UrlLike, env: JobEnvironment, conn_id: Login = None) -> Location:
    """The store and key that a user's URL names. This makes no request."""
    parsed = parse_url(url)
    kind = store_class(parsed.scheme)
    if parsed.scheme == "file":
        return Location(kind(parsed), _local_path(parsed.key, url_text(url).startswith("file:")))
    if isinstance(conn_id, CredentialsFile):
        return _location(kind.from_credentials_file(parsed, conn_id.path), parsed, env)
    connection = _connection(parsed, kind, env, conn_id, display_url(url))
    identity = ("store", parsed.root, connection and connection.conn_id)
    return _location(
        env.job_resources.get(identity, lambda: kind.connect(parsed, connection, env)), parsed, env
    )


def locate_with_properties(
    url: str, properties: Mapping[str, Any], env: JobEnvironment, conn_id: str | None = None
) -> Location:
    """A literal URL from a table's metadata. A catalog's `properties` win over the store's connection."""
    parsed = parse_url(url)
    kind = store_class(parsed.scheme)
    if parsed.scheme == "file":
        return Location(kind(parsed), os.path.abspath(parsed.key))
    return _location(kind.from_properties(parsed, properties, locate(url, env, conn_id).store), parsed, env)


def _location(store: Store, url: Url, env: JobEnvironment) -> Location:
    store.spill_directory = SPILL_DIRECTORY.read(env.configuration)
    return Location(store, url.key)


def store_class(scheme: str) -> type[Store]:
    if scheme in _BUILT_IN:
        module, name = _BUILT_IN[scheme]
        return getattr(importlib.import_module(f"{__package__}.{module}"), name)
    added = {
        served: extension
        for extension in installed_extensions()
        if isinstance(extension, type) and issubclass(extension, Store)
        for served in extension.schemes
    }
    if scheme in added:
        return added[scheme]
    raise ConfigurationError(f'No store serves "{scheme}://". {suggest(scheme, [*_BUILT_IN, *added])}')


def _connection(
    url: Url, kind: type[Store], env: JobEnvironment, conn_id: str | None, shown: str
) -> Connection | None:
    if conn_id is not None and not isinstance(conn_id, str):
        raise ConfigurationError(f"conn_id must be text, not {type(conn_id).__name__} (for {shown}).")
    if url.conn_id and conn_id and url.conn_id != conn_id:
        raise ConfigurationError(
            f'{shown} has the connection "{url.conn_id}" in its URL and conn_id="{conn_id}". Give only one.'
        )
    named = url.conn_id or conn_id
    if named is None:
        return next(filter(None, map(env.connections.find, kind.default_conn_ids)), None)
    connection = env.connections.get(named, shown)
    if kind.conn_types and connection.conn_type.lower() not in (*kind.conn_types, "", "generic"):
        raise ConfigurationError(
            f'Connection "{named}" has the type "{connection.conn_type}", '
            f'but {shown} needs one of type "{kind.conn_types[0]}".'
        )
    return connection


def _local_path(path: str, from_url: bool) -> str:
    # Path.as_uri() escapes spaces, while partition folders hold real percent signs.
    if from_url and not os.path.lexists(path) and "\0" not in unquote(path):
        path = unquote(path)
    absolute = os.path.abspath(os.path.expanduser(path))
    return absolute + "/" if path.endswith("/") and absolute != "/" else absolute
