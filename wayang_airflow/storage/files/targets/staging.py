"""Writes a folder's new files where no reader sees them until a commit moves them into place."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from wayang_airflow.core.errors import DataError
from wayang_airflow.plan.sinks import Writer
from wayang_airflow.storage.files.columns import values
from wayang_airflow.storage.files.folders import names
from wayang_airflow.storage.files.folders.layout import Layout
from wayang_airflow.storage.files.formats.base import Format, Output
from wayang_airflow.storage.files.formats.encoded import escaped_by
from wayang_airflow.storage.files.writing.partitions import group_rows
from wayang_airflow.storage.files.writing.pipeline import FILE_BYTES, write_files
from wayang_airflow.storage.files.writing.resources import WriteResources
from wayang_airflow.storage.stores import Location
from wayang_airflow.types.fitting import fit_columns

_LONGEST_NAME = 255


@dataclass(frozen=True)
class Staged:
    """Paths are relative to the folder."""

    path: str
    staged: str
    rows: int
    escaped: int
    size: int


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
            (fit_columns(batch, self.layout.schema, self.folder.url) for batch in batches),
            self.format.encoder(self.layout),
            lambda partition: self.stage(staged, partition or ""),
            self.resources,
            split=self._split if self.layout.partition_by else None,
            file_bytes=FILE_BYTES,
            remote=self.folder.store.remote,
        )
        return staged

    def write_into(self, partition: str, batches: Iterable[pa.RecordBatch]) -> list[Staged]:
        """Rows of one partition, which need not have its columns."""
        staged: list[Staged] = []
        fitted = (fit_columns(batch, self.layout.stored, self.folder.url) for batch in batches)
        write_files(
            fitted, self.format.encoder(self.layout), lambda _: self.stage(staged, partition), self.resources
        )
        return staged

    @contextmanager
    def stage(self, report: list[Staged], partition: str) -> Iterator[Output]:
        # With no suffix of the format, a staged file also escapes other tools' globs.
        staged = self.staging + uuid.uuid4().hex[:12]
        path = partition + self.name.new(self.format.suffixes[0])
        # Found out after the commit, it would leave a move that no later writer could finish.
        self.folder.store.check_key(self.folder.prefix + path)
        with self.folder.store.open_output(self.folder.prefix + staged) as stream:
            with self.format.output_of(stream, self.layout) as output:
                yield output
            size = stream.tell()
        report.append(Staged(path, staged, output.rows, escaped_by(output), size))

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
                    f"A partition value of {self.folder.url} is too long for a "
                    "folder's name. Partition by shorter values."
                ).about(dict(partition))
            yield folders, rows
