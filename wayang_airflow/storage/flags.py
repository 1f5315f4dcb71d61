"""Checks the options of sources and sinks that are True or False."""

from __future__ import annotations

from wayang_airflow.core.errors import PlanError


def check_flags(**flags: object) -> None:
    """The text "False", as a template renders it, would count as true."""
    for option, value in flags.items():
        if not isinstance(value, bool):
            raise PlanError(f"{option} must be True or False, not {value!r}.")
