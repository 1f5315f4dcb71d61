"""The rows that a table has gained and lost since a target last read it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from wayang_airflow.core.cancellation import Cancellation
from wayang_airflow.core.errors import PlanError, StorageError
from wayang_airflow.core.intervals import Interval
from wayang_airflow.expressions.nodes import Expr, columns_of
from wayang_airflow.plan.sources import OpenSource, Scan, Split
from wayang_airflow.storage.stores import MissingFile
from wayang_airflow.storage.tables.changes import ListedRows, Selection, TableChanges, changes_since, net_rows
from wayang_airflow.storage.tables.fields import Field, constant, schema_of
from wayang_airflow.storage.tables.history import Bookmark, BrokenHistory, ExpiredVersion
from wayang_airflow.storage.tables.model import TableFile, TableVersion
from wayang_airflow.storage.tables.reading import read_flagged
from wayang_airflow.storage.tables.scanning import OpenTable
from wayang_airflow.storage.write.modes import CHANGE
from wayang_airflow.storage.write.progress import Intake, Progress
from wayang_airflow.storage.write.races import Overtaken
from wayang_airflow.types.elements import records_of


class TableIntake(Intake):
    """`since` is None for all the rows. One that is taken `again` leaves the progress where it is."""

    def __init__(
        self,
        version: TableVersion,
        since: Bookmark | None,
        name: str,
        cancellation: Cancellation,
        again: bool = False,
        changes: TableChanges | None = None,
    ) -> None:
        self._version, self._since, self._again, self._name = version, since, again, name
        self._cancellation, self.content = cancellation, (since, version.bookmark)
        self.mark = [since and since.version, version.bookmark.version, version.table_id]
        changes = changes or changes_since(version, since or Bookmark(version.table_id, None), name)
        came, went = changes.inserted.files(), changes.deleted.files()
        inserted, self.deleted = net_rows(came, went, version.fields, cancellation)
        self.inserted: Selection = {file: rows for file, rows in inserted.items() if file.rows != 0}
        self.is_empty = not (self.inserted or self.deleted)

    @property
    def is_worth_noting(self) -> bool:
        """Or the versions after the old position might expire, though they held nothing new."""
        return not self._again and self._since not in (None, self._version.bookmark)

    def moved(self, progress: Progress) -> dict[str, object]:
        if self._again:
            return progress.position
        if bookmark_of(progress) != self._since:
            raise Overtaken(f"Another run has just taken rows of {progress.name} into {progress.target}.")
        return vars(self._version.bookmark)

    def open(self, with_changes: bool) -> OpenSource:
        if with_changes:
            return _OpenChanges(self._name, self._version, self.inserted, self.deleted, with_changes)
        return self.open_rows(self.inserted)

    def open_rows(self, selection: Selection) -> OpenSource:
        if any(rows is not None for rows in selection.values()):
            return _OpenChanges(self._name, self._version, selection, {}, with_changes=False)
        return OpenTable(self._name, ListedRows(self._version, list(selection)), self._cancellation)

    def refuse_deletes(self, progress: Progress) -> None:
        if self.deleted:
            remedy = f'Write with mode="refresh"; or pass changes=True, and store or act on its "{CHANGE}".'
            if progress.mode.is_keyed:
                remedy = f'Pass changes=True, and give the write delete_when="{CHANGE}".'
            raise StorageError(
                f"Rows of {self._name} were updated or deleted since it was last read, which only_new alone "
                f"cannot pass on. Nothing was changed. {remedy} {_start_again(progress)}"
            )


def new_rows(version: TableVersion, progress: Progress, name: str, cancellation: Cancellation) -> TableIntake:
    try:
        return TableIntake(version, bookmark_of(progress), name, cancellation)
    except BrokenHistory as broken:
        raise StorageError(
            f"{broken.cause} So {progress.target} would miss rows. {_start_again(progress)}"
        ) from None


def rows_again(
    newest: TableVersion,
    load: Callable[[int], TableVersion],
    mark: list[Any],
    name: str,
    cancellation: Cancellation,
) -> TableIntake | None:
    """None once the versions that it came from have expired, or their files."""
    since, upto, table_id = mark
    if table_id != newest.table_id or upto is None:
        return None
    try:
        version = newest if upto == newest.bookmark.version else load(upto)
        start = None if since is None else Bookmark(table_id, since)
        intake = TableIntake(version, start, name, cancellation, again=True)
    except (BrokenHistory, ExpiredVersion, MissingFile):
        return None
    files = [each.file for each in (*intake.inserted, *intake.deleted)]
    if files and not all(files[0].store.each(lambda file: file.store.stat(file.key), files)):
        return None
    return intake


def _start_again(progress: Progress) -> str:
    """A keyed write takes a row twice without harm, while an overwrite would lose its history."""
    mode = 'use mode="overwrite" for one run'
    if progress.mode.is_keyed:
        mode = "keep the mode: no row is doubled, and none is deleted"
    return f'To start again, give the progress a new name, as only_new="2", and {mode}.'


def bookmark_of(progress: Progress) -> Bookmark | None:
    position = progress.position
    if not isinstance(position, dict | None):
        raise StorageError(
            f'The progress "{progress.name}" of {progress.target} is of files. Give another name.'
        )
    return None if position is None else Bookmark(**position)


@dataclass(frozen=True)
class _ChangeSplit(Split):
    file: TableFile
    fields: tuple[Field, ...]
    rows: np.ndarray | None
    schema: pa.Schema
    change: str
    size: int = 0

    @property
    def row_count(self) -> int:
        return (self.file.rows or 0) if self.rows is None else int(self.rows.sum())

    def read(self) -> Iterator[pa.RecordBatch]:
        for batch in read_flagged(self.file, self.fields, self.rows):
            if CHANGE in self.schema.names and CHANGE not in batch.schema.names:
                batch = batch.append_column(CHANGE, constant(self.change, pa.string(), batch.num_rows))
            yield pa.RecordBatch.from_arrays([batch[name] for name in self.schema.names], schema=self.schema)


class _OpenChanges(OpenSource):
    def __init__(
        self, target: str, version: TableVersion, inserted: Selection, deleted: Selection, with_changes: bool
    ) -> None:
        schema = schema_of(version.fields)
        if with_changes and CHANGE in schema.names:
            raise PlanError(
                f'{target} already has a column "{CHANGE}", so it cannot be read with changes=True.'
            )
        self.target, self._version, self._sides = target, version, {"delete": deleted, "insert": inserted}
        self._schema = schema.append(pa.field(CHANGE, pa.string())) if with_changes else schema
        self.type = records_of(self._schema)

    def scan(self, columns: Sequence[str] | None, conditions: Sequence[Expr]) -> Scan:
        schema = pa.schema([self._schema.field(name) for name in columns or self._schema.names])
        fields = tuple(field for field in self._version.fields if field.name in schema.names)
        of_rows = [condition for condition in conditions if CHANGE not in columns_of(condition)]
        splits = [
            _ChangeSplit(file, fields or self._version.fields[:1], side[file], schema, change, file.file.size)
            for change, side in self._sides.items()
            for file in ListedRows(self._version, list(side)).files(of_rows)
        ]
        rows = sum(split.row_count for split in splits)
        remote = [split.file.file.store.remote for split in splits]
        return Scan(
            records_of(schema),
            splits,
            Interval(rows / 2, rows, 0.9),
            size=sum(split.size for split in splits),
            files_read=len(splits),
            remote=any(remote),
            local_files=not all(remote),
            details=self._version.details(),
        )
