"""Writes a folder: workers stage files, and the driver commits them in one record."""

from __future__ import annotations

import functools
import os
import uuid
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from wayang_airflow.core.errors import DataError, PlanError, StorageError, suggest
from wayang_airflow.plan.sinks import PendingWrite, Writer
from wayang_airflow.storage.files import values
from wayang_airflow.storage.files.arrays import texts
from wayang_airflow.storage.files.compression import format_suffix
from wayang_airflow.storage.files.folders import log, names
from wayang_airflow.storage.files.folders.changes import Change
from wayang_airflow.storage.files.folders.layout import Layout
from wayang_airflow.storage.files.folders.listing import data_files, folders_read, refuse_table
from wayang_airflow.storage.files.formats.base import Format, Output, escaped_by, report_escaped
from wayang_airflow.storage.files.formats.csv import Csv
from wayang_airflow.storage.files.formats.json import Json
from wayang_airflow.storage.files.formats.parquet import Parquet
from wayang_airflow.storage.files.writing.partitions import group_rows
from wayang_airflow.storage.files.writing.pipeline import FILE_BYTES, write_files
from wayang_airflow.storage.files.writing.resources import WriteResources
from wayang_airflow.storage.stores import Location
from wayang_airflow.storage.write.identity import RunIdentity, log_replaced

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.storage.files.sinks import FileSink

_LONGEST_NAME = 255
_COMMIT_TRIES = 200
_RECORD_SUFFIXES = (*Parquet.suffixes, *Csv.suffixes, *Json.suffixes)


@dataclass(frozen=True)
class Staged:
    """Paths are relative to the folder."""

    path: str
    staged: str
    rows: int
    escaped: int


@dataclass(frozen=True)
class FolderWriter(Writer):
    folder: Location
    format: Format
    layout: Layout
    name: names.PartName
    #: What the paths of this write's staged files start with.
    staging: str
    resources: WriteResources

    def write(self, batches: Iterable[pa.RecordBatch]) -> list[Staged]:
        staged: list[Staged] = []
        write_files(
            batches,
            self.format.encoder(self.layout),
            lambda partition: self.stage(staged, partition or ""),
            self.resources,
            split=self._split if self.layout.partition_by else None,
            file_bytes=FILE_BYTES,
            remote=self.folder.store.remote,
        )
        return staged

    @contextmanager
    def stage(self, report: list[Staged], partition: str) -> Iterator[Output]:
        # With no suffix of the format, a staged file also escapes other tools' globs.
        staged = self.staging + uuid.uuid4().hex[:12]
        path = partition + self.name.new(self.format.suffixes[0])
        # Found out after the commit, it would leave a move that no later writer could finish.
        self.folder.store.check_key(self.folder.prefix + path)
        with (
            self.folder.store.open_output(self.folder.prefix + staged) as stream,
            self.format.output_of(stream, self.layout) as output,
        ):
            yield output
        report.append(Staged(path, staged, output.rows, escaped_by(output)))

    def _split(self, table: pa.Table) -> Iterator[tuple[str, pa.Table]]:
        keys = {name: table[name].combine_chunks() for name in self.layout.partition_by}
        for first, rows in group_rows(table.select(self.layout.stored.names), list(keys.values())):
            partition = [
                (name, values.to_text(key[first : first + 1])[0].as_py()) for name, key in keys.items()
            ]
            folders = names.partition_folders(partition)
            if (
                not self.folder.store.remote
                and max(map(len, os.fsencode(folders).split(b"/"))) > _LONGEST_NAME
            ):
                raise DataError(
                    f'The partition "{folders[:60]}..." of {self.folder.url} is too long for a '
                    "folder's name. Partition by shorter values."
                )
            yield folders, rows


class FolderWrite(PendingWrite):
    writer: FolderWriter

    def __init__(self, sink: FileSink, folder: Location, schema: pa.Schema, env: JobEnvironment) -> None:
        self._target, self._env = sink.target, env
        self._store, self._prefix = folder.store, folder.prefix
        self._layout = _layout(schema, sink)
        identity = RunIdentity.of(env)
        origin = names.APPENDED if sink.mode == "append" else names.WRITTEN
        name = names.PartName(identity, origin, self._layout.fingerprint)
        staging = f"{names.STAGED}{identity.tag}-{uuid.uuid4().hex[:12]}-"
        self.writer = FolderWriter(folder, sink.format, self._layout, name, staging, WriteResources.of(env))
        self.local_files = not folder.store.remote
        self.cluster_by = sink.partition_by
        rewrites = any(url.startswith(self._store.url(self._prefix)) for url in folders_read(env))
        partition_key = functools.cache(self._partition_key)
        self._change = Change(
            sink.target, self._prefix, sink.mode, identity, sink.partition_by, partition_key, rewrites
        )
        self._existing_folder = self._store.nearest_folder(self._prefix)
        self._staged: list[Staged] = []
        self._moves: dict[str, str] = {}
        self._may_be_committed = False
        self._check_target()

    def _check_target(self) -> None:
        file = self._store.stat(self._prefix[:-1])
        if file is not None and (file.size or not self._store.remote):
            raise StorageError(
                f"{self._target} is a file, but a URL with no file suffix names a folder. "
                "Remove the file, or write elsewhere."
            )
        view = log.look(self._store, self._prefix)
        refuse_table(view, self.writer.folder)
        self._change.check(view)

    def prepare(self, reports: Sequence[list[Staged]]) -> None:
        self._staged = [file for report in reports for file in report]
        self._moves = self._moves_of(self._staged, self._layout) if self._staged else {}
        self._plan()

    def _moves_of(self, files: list[Staged], layout: Layout) -> dict[str, str]:
        moves = {file.path: file.staged for file in files}
        if self.writer.format.needs_layout:
            moves[names.SCHEMAS + layout.fingerprint] = staged = self.writer.staging + layout.fingerprint
            self._store.put(self._prefix + staged, layout.encoded)
        return moves

    def _plan(self) -> None:
        self._view = log.look(self._store, self._prefix)
        self._record = self._change.record(self._view, self._moves, self._stage_placeholder)
        if self._staged:
            self._check_neighbours()

    def _check_neighbours(self) -> None:
        """The new files must be readable together with those that stay."""
        removed = set(self._record.removals)
        kept = [file for path, file in data_files(self._view, self._prefix).items() if path not in removed]
        format = self.writer.format
        for file in kept:
            suffix = format_suffix(file.key)
            if file.size and suffix in _RECORD_SUFFIXES and suffix not in format.suffixes:
                raise StorageError(
                    f"{self._target} holds {file.url}, and could not be read with {format.name} files "
                    "beside that. Write the same format, or choose another folder."
                )
        # One file stands for all of ours with its layout, and one for those of other writers.
        samples = {name and name.layout: f for f in kept if f.size for name in [names.PartName.parse(f.key)]}
        samples.pop(self._layout.fingerprint, None)
        for file in samples.values():
            if (schema := format.stated_schema(file)) is not None:
                self._layout.check_beside(schema, file.url, self._target)

    def _stage_placeholder(self) -> dict[str, str]:
        # It lies in no partition's folder, so it holds the partition columns itself.
        layout = Layout(self._layout.schema)
        name = replace(self.writer.name, origin=names.PLACEHOLDER, layout=layout.fingerprint)
        staged: list[Staged] = []
        with replace(self.writer, layout=layout, name=name).stage(staged, ""):
            pass
        return self._moves_of(staged, layout)

    def commit(self) -> dict[str, Any]:
        result = {
            "target": self._target,
            "rows": sum(f.rows for f in self._staged),
            "files": len(self._staged),
            **report_escaped(sum(f.escaped for f in self._staged), self._target, self._env),
        }
        if self._change.mode == "overwrite_partitions" and not self._staged:
            self._env.warn(f"There were no rows for {self._target}, so no partition was overwritten.")
            self.abort()
            return result
        for _ in range(_COMMIT_TRIES):
            for folder, record in self._view.unfinished.items():
                log.finish(self._store, folder, self._view.numbers[folder], record)
            number = self._view.numbers.get(self._prefix, 0) + 1
            self._env.cancellation.check()
            self._may_be_committed = True
            if log.claim(self._store, self._prefix, number, self._record):
                log.finish(self._store, self._prefix, number, self._record)
                parts = filter(None, map(names.PartName.parse, self._record.removals))
                earlier = sum(self._change.identity.supersedes(part.identity) for part in parts)
                log_replaced(self._target, earlier, "file")
                self._remove_staged(earlier_attempts_too=True)
                return result
            self._may_be_committed = False
            self._plan()
        raise StorageError(f"Other writers kept committing to {self._target} first. Run the job again.")

    def abort(self) -> None:
        if not self._may_be_committed:
            self._remove_staged(earlier_attempts_too=False)

    def _remove_staged(self, earlier_attempts_too: bool) -> None:
        staging, identity = self._prefix + names.STAGED, self._change.identity
        mine = self.writer.staging[len(names.STAGED) :]
        self._store.delete(
            file.key
            for file in self._store.list(staging)
            if mine in file.key or (earlier_attempts_too and identity.supersedes(RunIdentity.parse(file.key)))
        )
        self._store.remove_empty_folders([staging], within=min(self._existing_folder, self._prefix, key=len))

    def _partition_key(self, partition: names.Partition) -> Hashable:
        """Another writer's month=01 is our month=1."""
        key = []
        for name, value in partition:
            if name in self._layout.partition_by:
                typed = values.try_parse(texts([value]), self._layout.schema.field(name).type)
                value = value if typed is None else values.to_text(typed)[0].as_py()
            key.append((name, value))
        return tuple(key)


def _layout(schema: pa.Schema, sink: FileSink) -> Layout:
    if not len(schema):
        return Layout(schema)
    for name in sink.partition_by:
        if name not in schema.names:
            raise PlanError(
                f'No column "{name}" to partition {sink.target} by. {suggest(name, schema.names)}'
            )
        if not name or not values.has_text(schema.field(name).type):
            raise PlanError(
                f'Column "{name}" holds {schema.field(name).type}, which cannot name a folder of '
                f"{sink.target}. Partition by text, numbers, booleans or dates."
            )
    if len(sink.partition_by) == len(schema):
        raise PlanError(f"The files of {sink.target} need at least one column that is not in partition_by.")
    notes = sink.format.spelling_notes(schema)
    return Layout(schema.with_metadata(notes) if notes else schema.remove_metadata(), sink.partition_by)
