"""Where a PostgreSQL database is, from a connection as Airflow's provider reads it."""

from __future__ import annotations

from dataclasses import dataclass, field
from urllib.parse import quote, urlencode

from wayang_airflow.core.connections import Connection
from wayang_airflow.core.errors import ConfigurationError

CONNECTION_TYPES = ("postgres", "postgresql")

# libpq refuses keys that it does not know, and a connection's extras often serve other tools too.
_DRIVER_EXTRAS = frozenset(
    {
        *("application_name", "options", "connect_timeout", "target_session_attrs", "load_balance_hosts"),
        *("host", "hostaddr", "port", "dbname", "user", "password", "passfile", "service"),
        *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"),
        *("sslmode", "sslcert", "sslkey", "sslpassword", "sslrootcert", "sslcrl", "sslcrldir", "sslsni"),
        *("sslcertmode", "sslnegotiation", "ssl_min_protocol_version", "ssl_max_protocol_version"),
        *("channel_binding", "require_auth", "requirepeer", "gssencmode", "krbsrvname"),
    }
)
_DEFAULTS = {"application_name": "wayang-airflow", "connect_timeout": 30, "keepalives_idle": 60}


@dataclass(frozen=True)
class Address:
    """Equal for two connections that log in to one database in the same way."""

    conn_id: str = field(compare=False)
    uri: str = field(repr=False)
    #: `host:port/database`, for messages and lineage.
    place: str = field(compare=False)


def address_of(connection: Connection) -> Address:
    if connection.extra.get("iam") and not connection.password:
        raise ConfigurationError(
            f'Connection "{connection.conn_id}" asks for an IAM login, which is not supported here. '
            "Give the connection a password or a token."
        )
    fields = {
        "host": connection.host,
        "port": connection.port,
        "dbname": connection.schema,
        "user": connection.login,
        "password": connection.password,
    }
    settings = {
        **_DEFAULTS,
        **{key: value for key, value in fields.items() if value is not None},
        **{key: value for key, value in connection.extra.items() if key in _DRIVER_EXTRAS and value != ""},
        "client_encoding": "UTF8",
    }
    words = {key: int(value) if isinstance(value, bool) else value for key, value in settings.items()}
    query = urlencode({key: value for key, value in words.items() if value is not None}, quote_via=quote)
    place = f"{words.get('host', 'localhost')}:{words.get('port', 5432)}/{words.get('dbname', '')}"
    return Address(connection.conn_id, f"postgresql://?{query}", place)
