"""What differs between the releases of Airflow, or is private to it."""

from __future__ import annotations

from typing import Any

try:
    from airflow.sdk import conf
    from airflow.sdk.exceptions import AirflowNotFoundException, AirflowSkipException, TaskDeferred
except ImportError:  # they moved into the task SDK after Airflow 3.1
    from airflow.configuration import conf  # type: ignore[assignment]
    from airflow.exceptions import (  # type: ignore[no-redef]
        AirflowNotFoundException,
        AirflowSkipException,
        TaskDeferred,
    )

__all__ = [
    "AirflowNotFoundException",
    "AirflowSkipException",
    "TaskDeferred",
    "conf",
    "is_resumed",
    "timetable_field",
]


def is_resumed(ti: Any) -> bool:
    """Whether this process carries on with a try that had deferred itself."""
    return bool(getattr(getattr(ti, "_ti_context_from_server", None), "next_method", None))


def timetable_field(timetable: Any, name: str) -> Any:
    """Such as its `expression`, which is private in Airflow 3.1. None if it has no such field."""
    return getattr(timetable, name, None) or getattr(timetable, f"_{name}", None)
