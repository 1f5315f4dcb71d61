"""An input with no rows shows too little of its columns for a new table to take them for good."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment


def unsure_sources(env: JobEnvironment) -> list[str]:
    """The job's sources that may have other columns or types on a day with rows."""
    return env.job_resources.get("unsure sources", list)


def skips_creating(target: str, env: JobEnvironment) -> bool:
    """For a write of no rows to a table that does not exist. It warns if the table is to wait."""
    if sources := unsure_sources(env):
        env.warn(
            f"{target} was not created: there were no rows, and {sources[0]} had none to show its columns "
            "and their types. To create it on such a day, declare them all in record_type, with Arrow's "
            "types for decimals and timestamps."
        )
    return bool(sources)
