"""What a table format provides for upkeep: all of a table's versions, and the files that they name."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from wayang_airflow.storage.tables.history import RUN_ID, RUN_KEY

if TYPE_CHECKING:
    from wayang_airflow.storage.stores import File, Location
    from wayang_airflow.storage.tables.model import TableVersion


@dataclass(frozen=True)
class Retention:
    """Which versions stay: the last few, and any that was the newest within `age`."""

    #: In seconds since 1970.
    now: float
    age: timedelta
    count: int
    #: Those that running writes began on, which stay with all after them.
    bases: frozenset[int | None] = frozenset()

    @property
    def cutoff(self) -> float:
        return self.now - self.age.total_seconds()

    def at_least(self, age: timedelta, count: int = 1) -> Retention:
        return replace(self, age=max(self.age, age), count=max(self.count, count))


@dataclass(frozen=True)
class Expired:
    versions: int
    #: Those that no version needs any longer.
    files: Sequence[Location]


class Archive(ABC):
    """A table with its past, as it was when `version` was the newest."""

    version: TableVersion

    @abstractmethod
    def commits(self) -> list[dict[str, Any]]:
        """Newest first, as `commit_entry` makes them."""

    @abstractmethod
    def check_removable(self) -> None:
        """Raise if the table's own rules forbid deleting its files."""

    @abstractmethod
    def with_own_retention(self, asked: Retention) -> Retention:
        """With what the table's properties ask to be kept."""

    @abstractmethod
    def expire(self, retention: Retention) -> Expired | None:
        """Let go of the other versions, and delete nothing. None if another writer committed first."""

    @property
    @abstractmethod
    def own_folders(self) -> Sequence[Location]:
        """Those of the version's folders that no other table is meant to write to."""

    @abstractmethod
    def unnamed(self, files: Sequence[File]) -> list[File]:
        """Of files in `own_folders`, listed before this was loaded, those that no version names."""

    @property
    @abstractmethod
    def last_root(self) -> int:
        """Of the state that was last committed. After a rollback it is not the version's."""

    @abstractmethod
    def roots(self) -> set[int]:
        """Of the states that its versions have."""


def commit_entry(
    version: Mapping[str, int], milliseconds: int | None, operation: str | None, notes: Mapping[str, Any]
) -> dict[str, Any]:
    return {
        **version,
        "timestamp": None if milliseconds is None else datetime.fromtimestamp(milliseconds / 1000, UTC),
        "operation": operation,
        "run_key": notes.get(RUN_KEY),
        "run_id": notes.get(RUN_ID),
    }


def lies_in(file: Location, folder: Location) -> bool:
    return (
        file.store.root == folder.store.root and file.key.startswith(folder.prefix) and "/../" not in file.key
    )
