"""Adds the Wayang tab to task instances. Tasks load plugins too, so this imports next to nothing."""

from __future__ import annotations

from typing import Any

from airflow.plugins_manager import AirflowPlugin

from wayang_airflow.provider.connection_form import BlankPort

_SCRIPTS = ("outcome.js", "task.js", "airflow.js")


class TabPage:
    """An ASGI app with one page, the same for everybody.

    Airflow does not authenticate a plugin's routes, so the page holds no data: it asks Airflow's own
    REST API, with the cookie of whoever looks at it.
    """

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        from starlette.responses import HTMLResponse, PlainTextResponse, Response

        response: Response = PlainTextResponse("Not found", status_code=404)
        if scope["path"].endswith("/wayang/tab"):
            response = HTMLResponse(tab_page(), headers={"Cache-Control": "no-cache"})
        await response(scope, receive, send)


def tab_page() -> str:
    from importlib.resources import files

    from wayang_airflow.execution.explain.drawing import render_page

    folder = files("wayang_airflow.provider") / "tab"
    script = "\n".join((folder / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    return render_page(script, connect="'self'")


class WayangPlugin(AirflowPlugin):
    name = "wayang"
    fastapi_apps = [{"name": "Wayang", "app": TabPage(), "url_prefix": "/wayang"}]  # noqa: RUF012
    fastapi_root_middlewares = [{"name": "Wayang connection test", "middleware": BlankPort}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {
            "name": "Wayang",
            "destination": "task_instance",
            "url_route": "wayang",
            # Relative to the UI's base, so that it works when Airflow is served under a path.
            "href": "wayang/tab?dag={DAG_ID}&run={RUN_ID}&task={TASK_ID}&map={MAP_INDEX}",
        }
    ]
