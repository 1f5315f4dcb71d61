"""Registers the provider. Every Airflow process imports this, so it stays light."""

from __future__ import annotations

from typing import Any

from wayang_airflow.core import properties
from wayang_airflow.provider.option_names import OPTIONS, TASK_ONLY

_FORM_FIELDS = {
    "platforms": "Platforms",
    "spark_conn_id": "Spark connection",
    "local_memory": "Local memory",
    "local_threads": "Local threads",
    "history_url": "History location",
    "ml_model_file": "Cost model",
}


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "wayang-airflow",
        "name": "Wayang",
        "description": "Write a data plan once; it runs locally, on Spark or in PostgreSQL.",
        "task-decorators": [
            {"name": "wayang", "class-name": "wayang_airflow.provider.decorator.wayang_task"}
        ],
        "extra-links": ["wayang_airflow.provider.link.WayangLink"],
        "connection-types": [_connection_type()],
        "config": {"wayang": _config_section()},
    }


def _connection_type() -> dict[str, Any]:
    return {
        "connection-type": "wayang",
        "hook-name": "Wayang",
        "hook-class-name": "wayang_airflow.provider.hook.WayangHook",
        "conn-fields": {
            name: {
                "label": label,
                "description": properties.KNOWN[OPTIONS[name]].meaning.replace("`", '"'),  # not Markdown
                "schema": {"type": ["string", "null"]},
            }
            for name, label in _FORM_FIELDS.items()
        },
        "ui-field-behaviour": {
            "hidden-fields": ["host", "port", "schema", "login", "password"],
            "relabeling": {},
            "placeholders": {},
        },
    }


def _config_section() -> dict[str, Any]:
    return {
        "description": "Defaults for every Wayang task. A `wayang` connection or a task overrides them.",
        "options": {
            name: {
                "description": f"{properties.KNOWN[key].meaning} Sets `{key}`.",
                "version_added": None,
                "type": "string",
                "example": None,
                "default": "",
            }
            for name, key in OPTIONS.items()
            if key not in TASK_ONLY
        },
    }
