"""Names an Iceberg table in lineage by its catalog, so that tables of different catalogs stay apart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from wayang_airflow.core.connections import Connections


def of_iceberg_table(
    catalog: Any, identifier: Sequence[str], connections: Connections
) -> tuple[str, str] | None:
    """`catalog` is a connection id or a PyIceberg catalog."""
    properties: Mapping[str, Any] = getattr(catalog, "properties", {})
    port = None
    if isinstance(catalog, str) and (connection := connections.find(catalog)):
        properties, port = {"uri": connection.host, **connection.extra}, connection.port
    uri, warehouse = properties.get("uri"), str(properties.get("warehouse") or "")
    if not uri and not warehouse:
        return None
    server = _without_login(str(uri or warehouse), port)
    # One REST server has many catalogs, which it tells apart by their warehouse.
    is_shared = warehouse and str(uri).startswith("http")
    return f"{server}/{_without_login(warehouse)}" if is_shared else server, ".".join(identifier)


def _without_login(url: str, port: int | None = None) -> str:
    parts = urlsplit(url)
    if not parts.netloc:
        return url.partition("?")[0].rstrip("/")
    host = parts.netloc.rpartition("@")[2]
    server = f"{host}:{port}" if port and ":" not in host else host
    return f"{parts.scheme.partition('+')[0]}://{server}{parts.path.rstrip('/')}"
