"""Lets the Test button of Airflow's connections page work for `wayang` connections."""

from __future__ import annotations

import json
from typing import Any


class BlankPort:
    """ASGI middleware that reads port 0 as no port, in the test of a `wayang` connection.

    The button sends 0 for a blank port, which Airflow refuses as another server than the stored one.
    """

    def __init__(self, app: Any) -> None:
        self._app = app

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] != "http" or not scope["path"].endswith("/api/v2/connections/test"):
            return await self._app(scope, receive, send)

        async def mended() -> dict[str, Any]:
            message = await receive()
            # A body that comes in several parts is no JSON part by part, and passes as it is.
            return {**message, "body": _without_port(message["body"])} if "body" in message else message

        return await self._app(scope, mended, send)


def _without_port(body: bytes) -> bytes:
    try:
        fields = json.loads(body)
    except ValueError:  # Airflow says what is wrong with it
        return body
    if isinstance(fields, dict) and fields.get("conn_type") == "wayang" and fields.get("port") == 0:
        return json.dumps({**fields, "port": None}).encode()
    return body
