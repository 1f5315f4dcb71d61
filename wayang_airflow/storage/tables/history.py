"""A place in a table's history, and the ways in which the path from there to today can be lost."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import StorageError

BreakReason = Literal["expired", "rolled back", "replaced"]

#: Keys of a snapshot's summary, and of a Delta commit's information.
RUN_KEY, RUN_ID = "wayang.run-key", "wayang.run-id"

_CAUSES = {
    "expired": "the history since then has expired",
    "rolled back": "the table was rolled back to before then",
    "replaced": "the table was replaced by another",
}


def run_notes(env: JobEnvironment) -> dict[str, str]:
    """What a commit says of the run that makes it."""
    notes = {RUN_KEY: env.run_key, RUN_ID: env.task and env.task.run.run_id}
    return {name: value for name, value in notes.items() if value}


@dataclass(frozen=True)
class Bookmark:
    """Names one version of one table, in values that JSON holds."""

    table_id: str
    #: Delta's version, or Iceberg's snapshot id. None before the first snapshot.
    version: int | None


class ExpiredVersion(StorageError):
    """A table no longer has a version that was asked for."""


class BrokenHistory(StorageError):
    """What changed since a bookmark can no longer be told."""

    reason: BreakReason
    #: The message without its remedy.
    cause: str

    @classmethod
    def of(cls, target: str, since: int | None, reason: BreakReason) -> BrokenHistory:
        cause = f"Cannot tell what changed in {target} since version {since}: {_CAUSES[reason]}."
        error = cls(f"{cause} Read the whole table again.")
        error.reason, error.cause = reason, cause
        return error
