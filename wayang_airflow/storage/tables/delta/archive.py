"""The log of a Delta table, and the files that it names."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.stores import File, Location
from wayang_airflow.storage.tables.archive import Archive, Expired, Retention, commit_entry, lies_in
from wayang_airflow.storage.tables.delta import ledger, protocol
from wayang_airflow.storage.tables.delta.checkpoints import write_checkpoint
from wayang_airflow.storage.tables.delta.deletion_vectors import DeletionVector
from wayang_airflow.storage.tables.delta.log import Action, LogState
from wayang_airflow.storage.tables.delta.version import DeltaVersion
from wayang_airflow.storage.tables.model import name_of

if TYPE_CHECKING:
    from wayang_airflow.storage.tables.delta.table import DeltaTable

_RETENTIONS = ("delta.deletedFileRetentionDuration", "delta.logRetentionDuration")
_PERIOD = re.compile(r"(\d{1,8})\s*(week|day|hour|minute|second|millisecond|microsecond)s?")
# Commits, checkpoints and checksums. A compacted span of commits goes by its first.
_LOG_FILE = re.compile(r"(\d{20})\.[^/]+")


class DeltaArchive(Archive):
    def __init__(self, table: DeltaTable, state: LogState) -> None:
        self._table, self._log, self._state = table, table.log, state
        self._settings = state.settings
        self.version = DeltaVersion(table, state)

    def commits(self) -> list[dict[str, Any]]:
        entries = []
        for version, actions in sorted(self._log.commits(-1, self._state.version).items(), reverse=True):
            info: Action = next((each["commitInfo"] for each in actions if each.get("commitInfo")), {})
            moment = info.get("inCommitTimestamp") or info.get("timestamp")
            entries.append(commit_entry({"version": version}, moment, info.get("operation"), info))
        return entries

    def check_removable(self) -> None:
        """A feature that we do not know may name files in ways of its own."""
        protocol.check_writable(self._state.protocol, self._table.target)

    def with_own_retention(self, asked: Retention) -> Retention:
        is_protected = protocol.has_feature(self._state.protocol, "checkpointProtection")
        if is_protected or str(self._settings.get("delta.enableExpiredLogCleanup")).lower() == "false":
            return asked.at_least(timedelta(), self._state.version + 1)
        for name in filter(self._settings.get, _RETENTIONS):
            periods = _PERIOD.findall(self._settings[name].lower())
            if not periods:
                raise StorageError(
                    f'The property {name} of {self._table.target} is no period. Set it as "interval 7 days".'
                )
            asked = asked.at_least(sum((timedelta(**{f"{u}s": int(n)}) for n, u in periods), timedelta()))
        return asked

    @functools.cached_property
    def _listing(self) -> tuple[dict[int, File], dict[int, list[File]]]:
        return self._log.list_from(0)

    @property
    def _oldest(self) -> int:
        """The first version that can be read."""
        commits, checkpoints = self._listing
        return 0 if 0 in commits else min(checkpoints)

    def expire(self, retention: Retention) -> Expired:
        """The log then starts with a checkpoint, and holds no version whose files are gone."""
        (commits, checkpoints), newest = self._listing, self._state.version
        young = (
            n for n, file in commits.items() if file.modified is None or file.modified > retention.cutoff
        )
        wanted = [newest + 1 - retention.count, *(n - 1 for n in young), *(n or 0 for n in retention.bases)]
        first = max(min(wanted), self._oldest)
        if not any(version < first for version in (*commits, *checkpoints)):
            return Expired(0, [])
        unused = self._locations(
            [*self._log.actions(self._oldest, first, "remove"), *self._log.actions(-1, first, "cdc")]
        )
        needed = self._locations([*self._at(first).files.values(), *self._log.actions(first, newest, "add")])
        files = [
            file for key, file in unused.items() if key not in needed and lies_in(file, self._table.root)
        ]
        if first not in checkpoints:
            write_checkpoint(self._log, first, self._table.env, with_tombstones=False)
        return Expired(sum(version < first for version in commits), [*files, *self._log_before(first)])

    def _log_before(self, first: int) -> Iterator[Location]:
        folder = self._log.folder
        names = [file.key.removeprefix(folder.prefix) for file in folder.store.list(folder.prefix)]
        yield from (folder / n for n in names if (match := _LOG_FILE.fullmatch(n)) and int(match[1]) < first)
        if any(name.startswith("_sidecars/") for name in names):
            sidecars: dict[bool, set[str]] = {True: set(), False: set()}
            for version, parts in self._log.list_from(0)[1].items():
                sidecars[version < first].update(file.key for file in self._log.sidecars_of(parts))
            yield from (Location(folder.store, key) for key in sidecars[True] - sidecars[False])

    def _at(self, version: int) -> LogState:
        state = self._log.replay(version)
        assert state is not None
        return state

    def _locations(self, actions: Iterable[Action]) -> dict[str, Location]:
        """Of the files that these name and of their deletion vectors, by URL."""
        found: list[Location | None] = []
        for action in actions:
            found.append(self._table.resolve(action["path"]))
            if action.get("deletionVector"):
                found.append(DeletionVector.of(action, self._table.resolve).location)
        return {location.url: location for location in found if location is not None}

    @property
    def own_folders(self) -> Sequence[Location]:
        return self.version.folders

    def unnamed(self, files: Sequence[File]) -> list[File]:
        past = self._log.actions(-1, self._state.version, "add", "remove", "cdc")
        locations = self._locations([*self._state.files.values(), *self._log.tombstones(self._state), *past])
        named = set(map(name_of, locations))
        return [file for file in files if name_of(file.key) not in named]

    @property
    def last_root(self) -> int:
        return self._state.transactions.get(ledger.STATE, 0)

    def roots(self) -> set[int]:
        transactions = self._log.actions(self._oldest, self._state.version, "txn")
        return {
            self.version.state().root.name,
            self._at(self._oldest).transactions.get(ledger.STATE, 0),
            *(each["version"] for each in transactions if each["appId"] == ledger.STATE),
        }
