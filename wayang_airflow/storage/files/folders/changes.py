"""What each mode does to a folder as it now is, and the ledger by which a rerun knows its earlier rows."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.files.folders import names
from wayang_airflow.storage.files.folders.listing import data_files
from wayang_airflow.storage.files.folders.log import Record, View
from wayang_airflow.storage.files.folders.names import PartName
from wayang_airflow.storage.write.identity import RERUN_HINT, RunIdentity

_APPENDS_KEPT = 10_000
_OTHER_RUNS_KEPT = 100
_ENTRY = re.compile(rf"{names.RUNS}w1-\w{{20}}-\w{{20}}-(\d+)-(\d+)")
# Other tools' summaries of the files, which would be wrong after any change.
_SUMMARIES = ("_metadata", "_common_metadata")


@dataclass(frozen=True)
class Entry:
    """A run in the ledger: an empty file whose name says it all, so one listing reads the whole ledger."""

    identity: RunIdentity
    commit: int
    #: How many files that the run appended should be there.
    appended: int

    @property
    def path(self) -> str:
        return f"{names.RUNS}{self.identity.tag}-{self.commit}-{self.appended}"


@dataclass(frozen=True)
class Change:
    """One write's wish."""

    target: str
    prefix: str
    mode: str
    identity: RunIdentity
    partition_by: tuple[str, ...]
    #: Equal for two spellings of one partition.
    partition_key: Callable[[names.Partition], Hashable]
    #: Whether the new rows may be the folder's own, as when it is compacted.
    rewrites: bool

    def check(self, view: View) -> None:
        """Refuse what can be refused before any row is written."""
        files, ledger = data_files(view, self.prefix), self._ledger(view)
        if any(entry.identity.supersedes(self.identity) for entry in ledger):
            raise StorageError(
                f"A newer attempt of this run has already written {self.target}, so this one changes nothing."
            )
        if self.mode == "error" and not all(self.identity.same_run(RunIdentity.parse(p)) for p in files):
            raise StorageError(
                f'{self.target} already holds data. Pass overwrite=True to replace it, or mode="append" '
                f'or mode="overwrite_partitions" to keep it. {RERUN_HINT}'
            )
        if self.mode == "append":
            self._check_earlier_rows(files, ledger)
        if self.mode in ("append", "overwrite_partitions"):
            self._check_partitioning([path for path in files if not self._is_replaced_append(path)])

    def record(
        self, view: View, moves: Mapping[str, str], placeholder: Callable[[], dict[str, str]]
    ) -> Record:
        """`moves` are the staged files. `placeholder` stages one with no rows, so the columns survive."""
        self.check(view)
        files, ledger = data_files(view, self.prefix), self._ledger(view)
        new = [path for path in moves if not names.is_hidden(path)]
        removed = self._removed(list(files), new)
        left = [path for path in files if path not in removed] + new
        if not left:
            moves = {**moves, **placeholder()}
        entries = self._new_ledger(ledger, removed, left, view.numbers.get(self.prefix, 0) + 1)
        old, kept = {entry.path for entry in ledger}, {entry.path for entry in entries}
        summaries = [name for name in _SUMMARIES if self.prefix + name in view.files]
        return Record(dict(moves), sorted(removed | (old - kept)) + summaries, sorted(kept - old))

    def _removed(self, files: list[str], new: list[str]) -> set[str]:
        if self.mode in ("error", "overwrite"):
            return set(files)
        removed = {path for path in files if new and _origin(path) == names.PLACEHOLDER}
        if self.mode == "append":
            return removed | set(filter(self._is_replaced_append, files))
        written = {self.partition_key(names.partition_of(path)) for path in new}
        return removed | {path for path in files if self.partition_key(names.partition_of(path)) in written}

    def _is_replaced_append(self, path: str) -> bool:
        return (
            self.mode == "append"
            and _origin(path) == names.APPENDED
            and self.identity.supersedes(RunIdentity.parse(path))
        )

    def _ledger(self, view: View) -> list[Entry]:
        """Oldest first."""
        found = (_ENTRY.fullmatch(key, len(self.prefix)) for key in view.files if names.RUNS in key)
        entries = [
            Entry(identity, int(match[1]), int(match[2]))
            for match in found
            if match and (identity := RunIdentity.parse(match[0]))
        ]
        return sorted(entries, key=lambda entry: entry.commit)

    def _check_earlier_rows(self, files: Mapping[str, object], ledger: Sequence[Entry]) -> None:
        entry = next((e for e in reversed(ledger) if self.identity.same_run(e.identity)), None)
        if entry is None or entry.identity == self.identity:
            return
        lost = entry.appended - _appended_by_run(list(files)).get(self.identity.run, 0)
        # Appends only add their own rows, so only files that came another way can hold the lost ones.
        if lost > 0 and any(_origin(path) not in (names.APPENDED, names.PLACEHOLDER) for path in files):
            raise StorageError(
                f"An earlier attempt of this run appended to {self.target}, but {lost} of its files have "
                "since been compacted, rewritten or removed, so its rows cannot be told apart. Use "
                f'mode="overwrite" or "overwrite_partitions"; or take those rows out, delete {entry.path} '
                "in that folder, and run again."
            )

    def _check_partitioning(self, files: list[str]) -> None:
        for path in files:
            found = tuple(name for name, _ in names.partition_of(path))
            if found != self.partition_by and _origin(path) != names.PLACEHOLDER:
                raise StorageError(
                    f"{self.target} is partitioned by {list(found)} (see {path}), but this write by "
                    f"{list(self.partition_by)}. Pass the same partition_by, or overwrite the folder."
                )

    def _new_ledger(
        self, ledger: list[Entry], removed: set[str], left: list[str], commit: int
    ) -> list[Entry]:
        entries = {entry.identity.run: entry for entry in ledger}
        own = entries.pop(self.identity.run, None)
        # Rows that were replaced are gone; rows that were rewritten are still there, and must be missed.
        gone = {} if self.rewrites and self.mode != "append" else _appended_by_run(list(removed))
        for run, entry in entries.items():
            if self.mode == "overwrite" and not self.rewrites:
                entries[run] = Entry(entry.identity, entry.commit, 0)
            elif run in gone:
                entries[run] = Entry(entry.identity, entry.commit, max(0, entry.appended - gone[run]))
        if self.identity.has_key:
            count = _appended_by_run(left).get(self.identity.run, 0)
            if own and self.rewrites and self.mode != "append":
                count = max(count, own.appended)
            entries[self.identity.run] = Entry(self.identity, commit, count)
        appends = [entry for entry in entries.values() if entry.appended]
        others = [entry for entry in entries.values() if not entry.appended]
        return appends[-_APPENDS_KEPT:] + others[-_OTHER_RUNS_KEPT:]


def _origin(path: str) -> str | None:
    name = PartName.parse(path)
    return name.origin if name else None


def _appended_by_run(paths: list[str]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for name in filter(None, map(PartName.parse, paths)):
        if name.origin == names.APPENDED:
            counts[name.identity.run] = counts.get(name.identity.run, 0) + 1
    return counts
