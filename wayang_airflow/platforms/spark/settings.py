"""Which Spark a job asks for, read from its properties and its connection. Imports no pyspark."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

from wayang_airflow.core import machine, secrets
from wayang_airflow.core.connections import Connection
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import ConfigurationError
from wayang_airflow.core.properties import spark
from wayang_airflow.core.properties.base import boolean

MASTER = "spark.master"
_REMOTE = "spark.remote"

#: What our SQL needs in order to keep its meaning. These win over the user's settings.
SQL_SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.decimalOperations.allowPrecisionLoss": "false",
    # Spark would take a list of splits for the small table that it looks like, and broadcast all its rows.
    "spark.sql.autoBroadcastJoinThreshold": "-1",
}
#: Once a side of a join has been computed, its size is true.
_SQL_DEFAULTS = {"spark.sql.adaptive.autoBroadcastJoinThreshold": "10MB"}

_LOCAL = re.compile(r"local(?:\[\s*(\*|[1-9]\d*)\s*(?:,\s*\d+\s*)?\])?")
_LOCAL_CLUSTER = re.compile(r"local-cluster\[\s*(\d+)\s*,\s*(\d+)\s*,\s*\d+\s*\]")
_LOOPBACK = re.compile(r"\w+://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?(/.*)?")
_DEPLOY_MODE = "spark.submit.deployMode"
_PRINCIPAL = "spark.kerberos.principal"
KEYTAB_FILE = "spark.kerberos.keytab"
#: Stands among the options for a keytab's content in Base64, until a JVM needs it as a file.
KEYTAB = "keytab"
#: The extras of Airflow's `spark` connection that are Spark settings under another name.
_EXTRAS = {
    "deploy-mode": _DEPLOY_MODE,
    "queue": "spark.yarn.queue",
    "namespace": "spark.kubernetes.namespace",
}


@dataclass(frozen=True)
class Settings:
    """What the user said, with no defaults. It may hold secrets."""

    master: str | None = None
    remote: str | None = field(default=None, repr=False)
    options: Mapping[str, str] = field(default_factory=dict, repr=False)
    cores: int | None = None
    shared_disk: bool | None = None

    @property
    def address(self) -> str | None:
        """The master or the Connect server, fit to be shown."""
        return self.remote.split("/;")[0] if self.remote else self.master


def read_settings(env: JobEnvironment) -> Settings:
    """Properties win over the connection."""
    options = {k: _text(v) for k, v in env.configuration.items() if k.startswith("spark.") and v != ""}
    if MASTER in options and _REMOTE in options:
        raise ConfigurationError(f"Both {MASTER} and {_REMOTE} are set. Keep one of them.")
    if conn_id := spark.CONNECTION.read(env.configuration):
        inherited = _connection_options(env.connections.get(conn_id, "Spark"))
        if MASTER in options or _REMOTE in options:
            inherited = {key: value for key, value in inherited.items() if key not in (MASTER, _REMOTE)}
        options = {**inherited, **options}
    if options.pop(_DEPLOY_MODE, "client").lower() != "client":
        raise ConfigurationError(
            'Spark\'s deploy-mode must be "client", not "cluster": the driver lives in the task. '
            "Change the connection or property, or use a spark_connect connection for a remote driver."
        )
    if threshold := options.pop("spark.sql.autoBroadcastJoinThreshold", None):
        options.setdefault("spark.sql.adaptive.autoBroadcastJoinThreshold", threshold)
    for key, needed in SQL_SETTINGS.items():
        if options.pop(key, needed).lower() != needed.lower():
            env.warn(f"{key} stays {needed}, so that a plan means the same on every platform.")
    master, remote = options.pop(MASTER, None), options.pop(_REMOTE, None)
    if master is None:
        remote = remote or os.environ.get("SPARK_REMOTE")
    elif master.startswith("sc://"):
        master, remote = None, master
    if remote is not None:
        _check_remote(remote)
    configuration = env.configuration
    return Settings(
        master, remote, options, spark.CORES.read(configuration), spark.SHARED_DISK.read(configuration)
    )


def with_sql_settings(options: Mapping[str, str]) -> dict[str, str]:
    return {**_SQL_DEFAULTS, **options, **SQL_SETTINGS}


def is_local(master: str) -> bool:
    """Whether the executors are threads of the driver."""
    return _LOCAL.fullmatch(master) is not None


def is_on_this_machine(address: str) -> bool:
    return address.startswith("local") or _LOOPBACK.fullmatch(address) is not None


def stated_cores(address: str, options: Mapping[str, str]) -> int | None:
    """The cores that a master string or Spark's settings promise."""
    if match := _LOCAL.fullmatch(address):
        return machine.available_cores() if match[1] == "*" else int(match[1] or 1)
    if match := _LOCAL_CLUSTER.fullmatch(address):
        return int(match[1]) * int(match[2]) or None

    def number(key: str) -> int:
        value = options.get(key, "")
        return int(value) if value.isdecimal() and len(value) < 7 else 0

    executors = number("spark.executor.instances") or number("spark.dynamicAllocation.maxExecutors")
    return number("spark.cores.max") or executors * (number("spark.executor.cores") or 1) or None


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _check_remote(remote: str) -> None:
    for name, value in re.findall(r";([^=;]+)=([^;]*)", remote):
        if secrets.is_secret_name(name):
            secrets.remember(value)
            secrets.remember(unquote(value))
    if not remote.startswith("sc://"):
        raise ConfigurationError(
            f'{_REMOTE} must be a Spark Connect address such as "sc://host:15002". '
            f"To run on this machine or a classic cluster, set {MASTER} instead."
        )


def _connection_options(connection: Connection) -> dict[str, str]:
    extra = {key: value for key, value in connection.extra.items() if value not in (None, "")}
    options = {key: _text(value) for key, value in extra.items() if key.startswith("spark.")}
    if connection.conn_type in ("spark_connect", "spark-connect"):
        return {**options, _REMOTE: _connect_url(connection)}
    if connection.conn_type not in ("spark", ""):
        raise ConfigurationError(
            f'Connection "{connection.conn_id}" has the type "{connection.conn_type}". '
            'Spark needs one of type "spark" or "spark_connect".'
        )
    for name, key in _EXTRAS.items():
        if value := extra.get(name) or extra.get(name.replace("-", "_")):
            options[key] = _text(value)
    options.update(_kerberos_options(connection.conn_id, extra))
    if host := connection.host:
        master = f"{host}:{connection.port}" if connection.port else host
        if host == "yarn" or _LOCAL.fullmatch(host) or _LOCAL_CLUSTER.fullmatch(host):
            master = host
        elif "://" not in host:  # a connection written as a URI loses its scheme
            master = f"spark://{master}"
        options[MASTER] = master
    return options


def _kerberos_options(conn_id: str, extra: Mapping[str, Any]) -> dict[str, str]:
    """Spark takes a principal only with a keytab. With neither, it uses the machine's ticket cache."""
    principal = extra.get("principal") or extra.get(_PRINCIPAL)
    if "keytab" not in extra:
        return {_PRINCIPAL: principal} if principal and KEYTAB_FILE in extra else {}
    content = "".join(str(extra["keytab"]).split())
    secrets.remember(content)
    try:
        is_keytab = base64.b64decode(content, validate=True).startswith(b"\x05")
    except ValueError:
        is_keytab = False
    if not is_keytab or not principal:
        raise ConfigurationError(
            f'Connection "{conn_id}" needs a principal, and as its keytab the output of `base64 FILE`. '
            f'For a file on the worker, give its path as "{KEYTAB_FILE}" instead.'
        )
    return {_PRINCIPAL: principal, KEYTAB: content}


def _connect_url(connection: Connection) -> str:
    if not connection.host:
        raise ConfigurationError(
            f'Connection "{connection.conn_id}" has no host. Set it to the Spark Connect server.'
        )
    server, _, written = connection.host.removeprefix("sc://").partition("/")
    parameters = {"user_id": connection.login, "token": connection.password}
    if connection.extra.get("use_ssl") not in (None, ""):
        try:
            parameters["use_ssl"] = _text(boolean(connection.extra["use_ssl"]))
        except ValueError as error:
            raise ConfigurationError(
                f'The extra use_ssl of connection "{connection.conn_id}" must be {error}.'
            ) from None
    port = f":{connection.port}" if connection.port else ""
    added = "".join(f";{name}={quote(value, safe='')}" for name, value in parameters.items() if value)
    return f"sc://{server}{port}/{written}{added}"
