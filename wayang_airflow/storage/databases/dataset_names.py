"""Names a table by its server, as OpenLineage does, so that tables of different servers stay apart."""

from __future__ import annotations

import os

from wayang_airflow.core.connections import Connection
from wayang_airflow.storage.databases.names import split_table_name

_USUAL_PORTS = {"postgres": 5432, "mysql": 3306, "mssql": 1433, "oracle": 1521}


def of_database_table(connection: Connection | None, table: str | None) -> tuple[str, str] | None:
    """With no table, it is a query."""
    if connection is None:
        return None
    kind = connection.conn_type.replace("postgresql", "postgres")
    parts = [
        name.lower() if kind == "postgres" and not quoted else name
        for name, quoted in (split_table_name(table) if table else [("a query", True)])
    ]
    if kind == "sqlite":
        return f"sqlite://{os.path.abspath(connection.host or connection.schema or '')}", ".".join(parts)
    if kind == "postgres":
        parts = [connection.schema or connection.login or "", "public"][: 3 - len(parts)] + parts
    elif len(parts) == 1 and connection.schema:
        parts = [connection.schema, *parts]
    server = connection.host or connection.extra.get("account") or "localhost"
    port = connection.port or _USUAL_PORTS.get(kind)
    return f"{kind}://{server}{f':{port}' if port else ''}", ".".join(parts)
