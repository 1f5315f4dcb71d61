"""Replays a table's log: the newest usable checkpoint, then the commits after it.

deltalake's own snapshot hides which deletion vector a file has, and a commit that removes the file
must name it.
"""

from __future__ import annotations

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.files.parquet.file import ParquetFile
from wayang_airflow.storage.stores import File, Location, MissingFile
from wayang_airflow.storage.stores.failures import Forbidden
from wayang_airflow.storage.tables.history import ExpiredVersion
from wayang_airflow.types.codec import values_with_dicts

Action = dict[str, Any]
_Listing = tuple[dict[int, File], dict[int, list[File]]]

_COMMIT = re.compile(r"(\d{20})\.json")
_CHECKPOINT = re.compile(
    r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10})|(\.[0-9a-fA-F-]{36}))?\.(?:parquet|json)"
)
_HINTED_VERSION = re.compile(rb'"version"\s*:\s*(\d{1,18})')
# Versions before an asked one among which to look for a checkpoint: about one page of a listing.
_CHECKPOINT_SEARCH = 400
# A checkpoint's removes undo none of its adds, and may be most of it.
_KINDS = ("protocol", "metaData", "add", "txn", "domainMetadata", "sidecar")


@dataclass
class LogState:
    #: -1 before the first commit.
    version: int = -1
    protocol: Action = field(default_factory=dict)
    metadata: Action = field(default_factory=dict)
    #: The add actions of the live files.
    files: dict[tuple[Any, ...], Action] = field(default_factory=dict)
    #: The last version of each application.
    transactions: dict[str, int] = field(default_factory=dict)
    #: As the newest commit states it, in tables that record it.
    commit_timestamp: int = 0
    #: The log files that give this state.
    sources: list[File] = field(default_factory=list)
    #: The configuration of each metadata domain, as JSON.
    domains: dict[str, str] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, str]:
        return self.metadata.get("configuration") or {}

    @property
    def schema(self) -> Action:
        return json.loads(self.metadata["schemaString"])

    def is_on(self, setting: str) -> bool:
        return str(self.settings.get(setting)).lower() == "true"

    def apply(self, action: Action) -> None:
        if add := action.get("add"):
            self.files[_identity(add)] = add
        elif remove := action.get("remove"):
            self.files.pop(_identity(remove), None)
        elif transaction := action.get("txn"):
            self.transactions[transaction["appId"]] = transaction["version"]
        elif domain := action.get("domainMetadata"):
            self.domains[domain["domain"]] = "{}" if domain.get("removed") else domain["configuration"]
        elif info := action.get("commitInfo"):
            self.commit_timestamp = info.get("inCommitTimestamp", 0)
        self.protocol = action.get("protocol") or self.protocol
        self.metadata = action.get("metaData") or self.metadata


class Log:
    def __init__(self, root: Location, target: str) -> None:
        self.folder, self._target = root / "_delta_log", target
        self._parsed: dict[File, list[Action]] = {}
        #: The last replay, and the checkpoint that it started from.
        self._last, self._last_start = LogState(), 0

    def commit_file(self, version: int) -> Location:
        return self.folder / f"{version:020}.json"

    def replay(self, version: int | None = None) -> LogState | None:
        """The state at `version`, or the newest. None when there is no log."""
        try:
            return self._replay(version)
        except MissingFile:  # upkeep has put a checkpoint in the place of what was listed
            return self._replay(version)

    def _replay(self, version: int | None) -> LogState | None:
        commits, checkpoints = self._listing(version)
        if not commits and not checkpoints:
            return None
        newest = max([*commits, *checkpoints])
        wanted = newest if version is None else version
        start = max((number for number in checkpoints if number <= wanted), default=-1)
        if not 0 <= wanted <= newest:
            raise StorageError(f"{self._target} has no version {wanted}. Its newest is {newest}.")
        if missing := [number for number in range(start + 1, wanted + 1) if number not in commits]:
            later = [number for number in checkpoints if number > wanted]
            remedy = f"The next that can be read is {min(later)}." if later else "Restore it from a copy."
            raise ExpiredVersion(
                f"Cannot read version {wanted} of {self._target}: its log no longer has the commit "
                f"{missing[-1]}. {remedy}"
            )
        # A checkpoint's own commit is harmless to apply again, and holds its timestamp.
        tail = [commits[number] for number in range(start, wanted + 1) if number in commits]
        parts = checkpoints.get(start, [])
        self._fetch([*parts, *tail])
        state = LogState(wanted, sources=[*parts, *self.sidecars_of(parts), *tail])
        if state.sources == self._last.sources:
            return self._last
        try:
            for action in self._actions_in(state.sources):
                state.apply(action)
            if not (state.protocol and state.metadata):
                raise KeyError("metaData" if state.protocol else "protocol")
        except (KeyError, TypeError, AttributeError) as error:
            raise StorageError(
                f"The log of {self._target} is damaged: {error!r}. Restore it from a copy."
            ) from error
        self._last, self._last_start = state, start
        return state

    def tombstones(self, state: LogState) -> list[Action]:
        """The remove actions that are still on record."""
        checkpoint = [file for file in state.sources if file.key.endswith(".parquet")]
        older = self.folder.store.each(lambda file: _read(file, ["remove"]), checkpoint)
        actions = itertools.chain(*older, self._actions_in(state.sources))
        return [action["remove"] for action in actions if action.get("remove")]

    def commits(self, after: int, upto: int) -> dict[int, list[Action]]:
        """The actions of the commits in this span that the log still has."""
        wanted = range(after + 1, upto + 1)
        files = {int(match[1]): f for f in self._parsed if (match := _COMMIT.fullmatch(f.key[-25:]))}
        if any(version not in files for version in wanted):
            files = self.list_from(after + 1)[0]
        found = {version: files[version] for version in wanted if version in files}
        self._fetch(list(found.values()))
        return {version: self._parsed[file] for version, file in found.items()}

    def actions(self, after: int, upto: int, *kinds: str) -> list[Action]:
        """Of these kinds, in `commits`."""
        commits = self.commits(after, upto).values()
        return [action[kind] for commit in commits for action in commit for kind in kinds if action.get(kind)]

    def can_replay(self, version: int) -> bool:
        commits, checkpoints = self._listing(version)
        start = max((number for number in checkpoints if number <= version), default=-1)
        return all(number in commits for number in range(start + 1, version + 1))

    def _listing(self, version: int | None) -> _Listing:
        """From a checkpoint before `version`, if one is soon found; else of the whole log."""
        if version is not None:
            first = version - _CHECKPOINT_SEARCH
        else:
            first = self._last_start if self._last.sources else self.last_checkpoint()
        if first > 0:
            commits, checkpoints = self.list_from(first)
            if any(version is None or number <= version for number in checkpoints):
                return commits, checkpoints
        return self.list_from(0)

    def last_checkpoint(self) -> int:
        """Writers leave this hint after their checkpoint, so it may be missing, stale or half written."""
        try:
            content = self.folder.store.get((self.folder / "_last_checkpoint").key)
        except Forbidden:  # what S3 says of a missing file, to one who may list only some folders
            return 0
        return int(hint[1]) if (hint := _HINTED_VERSION.search(content or b"")) else 0

    def list_from(self, first: int) -> _Listing:
        """The commits, and the checkpoints that have all their parts, from version `first` on."""
        commits = {}
        parts = defaultdict(list)
        for file in self.folder.store.list(
            self.folder.prefix, f"{self.folder.prefix}{first:020}" if first else ""
        ):
            name = file.key[len(self.folder.prefix) :]
            if match := _COMMIT.fullmatch(name):
                commits[int(match[1])] = file
            elif (match := _CHECKPOINT.fullmatch(name)) and file.size:
                parts[int(match[1]), int(match[2] or 1), match[3]].append(file)
        return commits, {number: files for (number, count, _), files in parts.items() if len(files) == count}

    def sidecars_of(self, checkpoint: list[File]) -> list[File]:
        paths = [
            action["sidecar"]["path"] for action in self._actions_in(checkpoint) if action.get("sidecar")
        ]
        keys = (f"{self.folder.prefix}_sidecars/{unquote(path).rpartition('/')[2]}" for path in paths)
        return [*self.folder.store.each(self.folder.store.file, keys)]

    def _fetch(self, files: Sequence[File]) -> None:
        unread = [file for file in files if file not in self._parsed]
        self._parsed.update(zip(unread, self.folder.store.each(_read, unread)))

    def _actions_in(self, files: Sequence[File]) -> Iterator[Action]:
        self._fetch(files)
        for file in files:
            yield from self._parsed[file]


def _identity(action: Action) -> tuple[Any, ...]:
    vector = action.get("deletionVector") or {}
    return (
        unquote(action["path"]),
        vector.get("storageType"),
        vector.get("pathOrInlineDv"),
        vector.get("offset"),
    )


def _read(file: File, kinds: Sequence[str] = _KINDS) -> list[Action]:
    if file.key.endswith(".parquet"):
        return [action for batch in ParquetFile(file).batches(kinds) for action in _checkpoint_actions(batch)]
    try:
        return [json.loads(line) for line in file.content().splitlines() if line.strip()]
    except ValueError as error:
        raise StorageError(f"{file.url} is damaged: {error}. Restore it from a copy.") from error


def _checkpoint_actions(batch: pa.RecordBatch) -> Iterator[Action]:
    for kind, column in zip(batch.schema.names, batch.columns):
        if column.null_count == len(column):
            continue
        present = column.drop_null()
        members = {
            member.name: values_with_dicts(values)
            for member, values in zip(present.type, present.flatten())
            # Some members are typed copies of others.
            if not member.name.endswith("_parsed") and values.null_count < len(values)
        }
        if kind == "add" and "stats_parsed" in present.type.names and not all(members.get("stats", [None])):
            members["stats_parsed"] = _as_in_json(present.field("stats_parsed")).to_pylist()
        for values in zip(*members.values()):
            yield {kind: {name: value for name, value in zip(members, values) if value is not None}}


def _as_in_json(values: pa.Array) -> pa.Array:
    """Typed statistics, with dates and times as text."""
    if pa.types.is_struct(values.type) and values.type.num_fields:
        return pa.StructArray.from_arrays([*map(_as_in_json, values.flatten())], values.type.names)
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp(values.type.unit))
    return values.cast(pa.string()) if pa.types.is_temporal(values.type) else values
