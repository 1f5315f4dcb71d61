"""A refresh's sources, each held at one version, which can say what changed since an earlier one."""

from __future__ import annotations

import base64
import functools
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import DataError, PlanError
from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.plan.sources import OpenSource, Scan, Source, WrongGuess
from wayang_airflow.refresh.fingerprint import digest
from wayang_airflow.refresh.obstacles import Obstacle
from wayang_airflow.storage.files.folders.listing import DataFile
from wayang_airflow.storage.files.only_new import is_as_it_was
from wayang_airflow.storage.files.records import OpenRecords
from wayang_airflow.storage.files.sources import FileSource
from wayang_airflow.storage.stores import MissingFile
from wayang_airflow.storage.tables.sources import LakeSource
from wayang_airflow.storage.write.races import Overtaken
from wayang_airflow.types.elements import VALUE, ElementType, Scalar, records_of

if TYPE_CHECKING:
    from wayang_airflow.storage.tables.model import TableVersion

#: Plain JSON that names one version of a source.
Position = dict[str, Any]


@dataclass(frozen=True)
class ChangedRows:
    inserted: OpenSource | None = None
    deleted: OpenSource | None = None
    #: For files that can no longer be read: the values that their paths gave to all their rows.
    vanished: pa.Table | None = None


@dataclass(frozen=True)
class Changes:
    files: int
    size: int
    #: It may read those files.
    rows: Callable[[], ChangedRows]


class Feed(Source):
    #: Its name and options, for the fingerprint.
    meaning: Any
    #: All its rows, once it is open.
    opened: OpenSource

    def __init__(self, source: Source) -> None:
        self._source = source
        self.kind = source.kind  # type: ignore[misc]
        self.files = self.size = 0

    def dataset_name(self, env: JobEnvironment) -> tuple[str, str] | None:
        return self._source.dataset_name(env)

    def expect(self, position: Position) -> None:
        """Every plan that reads it is the one that read it last, at this position."""

    @abstractmethod
    def position(self) -> Position:
        """Once it is open."""

    @abstractmethod
    def since(self, position: Position) -> Changes | None:
        """None if nothing has changed. Raises Obstacle."""


def feed_of(source: Source, env: JobEnvironment) -> Feed | None:
    """None for a source that has no versions."""
    if isinstance(source, LakeSource):
        return TableFeed(source, env)
    return FileFeed(source, env) if isinstance(source, FileSource) else None


class TableFeed(Feed):
    def __init__(self, source: LakeSource, env: JobEnvironment) -> None:
        super().__init__(source)
        self._lake, self._env = source, env
        # A copy of a Delta table has its id and its version numbers, so only the name tells them apart.
        self.meaning = source.kind, source.progress_name
        self._version: TableVersion | None = None

    def open(self, env: JobEnvironment) -> OpenSource:
        self.opened = opened = self._lake.open(env)
        self._name, self._version = opened.target, self._lake.version(env)
        if self._version is not None:
            self.files, self.size = self._version.file_count, self._version.stored_bytes
        return opened

    def position(self) -> Position:
        if self._version is None:
            return {}
        # A column that was dropped and added again has its old name and type, but another id.
        columns = {field.name: digest(repr(field)) for field in self._version.fields}
        return {**vars(self._version.bookmark), "columns": columns}

    def since(self, position: Position) -> Changes | None:
        from wayang_airflow.storage.tables.changes import changes_since
        from wayang_airflow.storage.tables.history import Bookmark, BrokenHistory
        from wayang_airflow.storage.tables.only_new import TableIntake

        now, version = self.position(), self._version
        if now == position:
            return None
        if version is None or now["table_id"] != position.get("table_id"):
            raise Obstacle(f"{self._name} is not the table that was read last time")
        if column := _changed_column(position["columns"], now["columns"]):
            raise Obstacle(f'the column "{column}" of {self._name} has changed')
        bookmark = Bookmark(position["table_id"], position["version"])
        try:
            changes = changes_since(version, bookmark, self._name)
        except BrokenHistory as broken:
            remedy = "Keep its history for longer than the time between two refreshes."
            raise Obstacle(
                f"the history of {self._name} since the last refresh is lost ({broken.reason})",
                remedy=remedy if broken.reason == "expired" else None,
            ) from None

        def rows() -> ChangedRows:
            net = TableIntake(version, bookmark, self._name, self._env.cancellation, changes=changes)
            return ChangedRows(
                *(net.open_rows(side) if side else None for side in (net.inserted, net.deleted))
            )

        files = [*changes.inserted.files(), *changes.deleted.files()]
        return Changes(len(files), sum(each.file.size for each in files), rows) if files else None


class FileFeed(Feed):
    def __init__(self, source: FileSource, env: JobEnvironment) -> None:
        super().__init__(source)
        self._files_source, self._env = source, env
        self.meaning = {name: value for name, value in vars(source).items() if name != "conn_id"}
        self._expected: Position | None = None
        #: The new files, where they have been opened alone.
        self._new: OpenSource | None = None

    def expect(self, position: Position) -> None:
        self._expected = position

    def open(self, env: JobEnvironment) -> OpenSource:
        self._listed = self._files_source.find(env)
        self.files, self.size = len(self._listed), sum(each.file.size for each in self._listed)
        self.opened = self._as_expected() or self._open(self._listed)
        return self.opened

    def position(self) -> Position:
        if isinstance(self.opened, _Deferred):
            assert self._expected is not None
            from_paths = set(self._expected["from_paths"])
            if self._new is not None:
                from_paths &= _from_paths(self._new)
            readings = self._expected["readings"]
        else:
            from_paths, readings = _from_paths(self.opened), self.opened.readings()
        return {
            "files": {e.file.url: [e.file.size, e.file.version, dict(e.partition)] for e in self._listed},
            "type": _spelled(self.opened.type),
            "from_paths": sorted(from_paths),
            "readings": readings,
        }

    def since(self, position: Position) -> Changes | None:
        new, gone = self._difference(position)
        if not (new or gone):
            return None
        name = self.opened.target
        if column := _changed_column(_columns_at(position), _columns_at(self.position())):
            raise Obstacle(
                f'the new files of {name} change the type or the spelling of its column "{column}"',
                remedy="Declare it with column_types or a record type, and give the reader its format.",
            )
        if self._files_source.bad_lines is not None:
            remedy = "Land the files in a table first, with only_new=True."
            raise Obstacle(f"bad_lines must see all the files of {name}", remedy=remedy)

        def rows() -> ChangedRows:
            return ChangedRows(self._only(new), vanished=self._vanished(gone, position) if gone else None)

        return Changes(len(new), sum(each.file.size for each in new), rows)

    def _difference(self, position: Position) -> tuple[list[DataFile], list[str]]:
        """A file that was delivered again is on both sides."""
        seen = position["files"]
        same = {
            e.file.url for e in self._listed if e.file.url in seen and is_as_it_was(e.file, seen[e.file.url])
        }
        return [each for each in self._listed if each.file.url not in same], sorted(seen.keys() - same)

    def _open(self, files: Sequence[DataFile]) -> OpenSource:
        try:
            return self._files_source.over(files).open(self._env)
        except MissingFile:
            raise Overtaken(f"Other writers kept replacing files of {self._files_source.target}.") from None

    def _as_expected(self) -> OpenSource | None:
        """No earlier file need be opened if all are still there, and the new ones have the same types."""
        if self._expected is None or self._expected["type"] is None or not self._env.may_guess:
            return None
        type, (new, gone) = _type_of(self._expected["type"]), self._difference(self._expected)
        if gone:
            return None
        if new:
            self._new = self._alone(new, type, self._expected["readings"])
            if self._new is None:
                return None
        return _Deferred(self._files_source, type, functools.partial(self._open, self._listed), self._new)

    def _alone(
        self, new: Sequence[DataFile], type: ElementType, readings: Mapping[str, str | None]
    ) -> OpenSource | None:
        """The new files, if the earlier ones have no say in how they are read, nor they in that of those."""
        if self._files_source.bad_lines is not None:
            return None
        try:
            opened = _with_text_of(type, self._open(new))
        except (DataError, PlanError):  # the others may settle the doubt; if not, opening them all raises it
            return None
        own = opened.readings()
        agrees = all(name not in own or (how and own[name] == how) for name, how in readings.items())
        is_plain = set(opened.liberal_columns()) <= _from_paths(opened)
        return opened if opened.type == type and agrees and is_plain else None

    def _only(self, new: Sequence[DataFile]) -> OpenSource | None:
        if self._new is not None or not new:
            return self._new
        return self.opened.only(new) if isinstance(self.opened, OpenRecords) else self._open(new)

    def _vanished(self, gone: Sequence[str], position: Position) -> pa.Table:
        from wayang_airflow.storage.files.columns import values
        from wayang_airflow.storage.files.columns.arrays import texts

        leaves, columns = self.opened.type.leaves, {}
        for name in (name for name in position["from_paths"] if name in leaves):
            is_url = name == self._files_source.file_column
            spelled = texts([url if is_url else position["files"][url][2].get(name) for url in gone])
            if (typed := values.try_parse(spelled, leaves[name].arrow)) is not None:
                columns[name] = typed
        if not columns:
            raise Obstacle(
                f"files of {self.opened.target} were replaced or removed, so their rows are not known",
                remedy="Partition the folder by a column that the target keeps, or read from a table.",
            )
        return pa.table(columns)


class _Deferred(OpenSource):
    """All the files, whose type is known. They are opened only if they are scanned."""

    def __init__(
        self, source: FileSource, type: ElementType, open: Callable[[], OpenSource], new: OpenSource | None
    ) -> None:
        self.target, self.type, self.platforms = source.target, type, source.platforms
        self._open, self._new = open, new
        self._whole: OpenSource | None = None

    def scan(self, columns: Sequence[str] | None, conditions: Sequence[Expr]) -> Scan:
        self._whole = self._whole or _with_text_of(self.type, self._open())
        if self._whole.type != self.type:
            raise WrongGuess(f"A sample of {self.target} gave other types than all its files.")
        return self._whole.scan(columns, conditions)

    def confirm(self, read: Callable[[Scan], Iterable[pa.RecordBatch]] | None = None) -> None:
        if self._new is not None:
            self._new.confirm(read)


def _changed_column(then: Mapping[str, object], now: Mapping[str, object]) -> str | None:
    """One that came or went is no change here. If the plan uses it, the plan's fingerprint differs."""
    return next((name for name in then if name in now and then[name] != now[name]), None)


def _columns_at(position: Position) -> dict[str, object]:
    """Of files: each column's type and, unless it is text, how it was read."""
    if position["type"] is None:
        return {}
    schema, readings = _type_of(position["type"]).schema, position["readings"]
    return {f.name: (f.type, None if f.type == pa.string() else readings.get(f.name)) for f in schema}


def _with_text_of(type: ElementType, opened: OpenSource) -> OpenSource:
    texts = {name for name, leaf in type.leaves.items() if leaf.arrow == pa.string()}
    opened.keep_as_text(texts.intersection(opened.inferred_columns()))
    return opened


def _from_paths(opened: OpenSource) -> set[str]:
    return set(opened.partitions.outside) if isinstance(opened, OpenRecords) else set()


def _spelled(type: ElementType) -> list[Any] | None:
    return None if type.has_objects else [type.is_table, base64.b64encode(type.schema.serialize()).decode()]


def _type_of(spelled: Sequence[Any]) -> ElementType:
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(spelled[1])))
    return records_of(schema) if spelled[0] else Scalar(schema.field(VALUE).type)
