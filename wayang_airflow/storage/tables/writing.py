"""A write to a table of either format: stage, plan against the newest version, commit; again if it lost."""

from __future__ import annotations

import random
import time
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import DataError, PlanError, StorageError, suggest
from wayang_airflow.expressions.binder import bind_condition
from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.plan.sinks import PendingWrite, Writer
from wayang_airflow.storage.empty_input import skips_creating
from wayang_airflow.storage.files.writing.resources import WriteResources
from wayang_airflow.storage.tables.fields import schema_of
from wayang_airflow.storage.tables.fitting import additions, check_columns, has_type, untyped_column
from wayang_airflow.storage.tables.model import Change, DataFile, Table, TableVersion
from wayang_airflow.storage.tables.reading import read_rows
from wayang_airflow.storage.tables.replacing import ReplaceAll, ReplacePartitions, Replacer, ReplaceWhere
from wayang_airflow.storage.tables.reruns import Litter, Rerun
from wayang_airflow.storage.tables.staging import StagedFile, TableWriter
from wayang_airflow.storage.tables.upsert import Upsert
from wayang_airflow.storage.write.identity import RunIdentity, log_replaced
from wayang_airflow.storage.write.modes import WriteMode
from wayang_airflow.types.elements import records_of

_MOST_RACES = 200
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 2.0


def begin_write(table: Table, mode: WriteMode, env: JobEnvironment, columns: pa.Schema) -> PendingWrite:
    version = table.load()
    if version is None:
        if not columns.names or not all(map(has_type, columns.types)):
            return _UntypedWrite(table.target, env, columns)
        _check_mode(mode, columns.names, bool(mode.partition_by), table.target)
        version = table.draft(columns, mode.partition_by)
    return TableWrite(table, version, mode, env, columns)


class TableWrite(PendingWrite):
    writer: TableWriter

    def __init__(
        self, table: Table, version: TableVersion, mode: WriteMode, env: JobEnvironment, columns: pa.Schema
    ) -> None:
        self._table, self._mode, self._env, self._columns = table, mode, env, columns
        self._target, self._run = table.target, RunIdentity.of(env)
        self._version = self._adapted(version)
        Rerun(self._run, self._version, self._target)
        layout = self._version.layout
        self.writer = TableWriter(
            self._target,
            layout,
            self._run,
            uuid.uuid4().hex[:12],
            mode.name == "append",
            WriteResources.of(env),
        )
        self.local_files = not layout.folder.store.remote
        given = [part for part in layout.partitions if part.source[0] in columns.names]
        self.cluster_by = tuple(p.source[0] for p in given if p.is_plain)
        self.cluster_keys = tuple(partial(self.writer.cluster_key, p) for p in given if p.is_numbered)
        self._staged: list[StagedFile] = []
        self._replacer: Replacer | None = None
        self._change: Change | None = None
        self._may_have_committed = False
        self._litter = Litter(self._run, self.writer.write_id, self._version)
        self._litter.announce()

    def prepare(self, reports: Sequence[Any]) -> None:
        self._staged = [file for report in reports for file in report]
        self.writer.made.extend(self._staged)
        self._plan()

    def commit(self) -> dict[str, Any]:
        for race in range(_MOST_RACES):
            self._env.cancellation.check()
            self._may_have_committed = True
            if self._change:
                details = self._version.commit(self._change)
            else:
                details = self._version.details() if self._version.exists else {}
            if details is not None:
                if self._change and self._mode.name == "append":
                    log_replaced(self._target, _rows(self._change.removed), "row")
                self._tidy()
                return {"target": self._target, "rows": _rows(self._staged), **details}
            self._may_have_committed = False
            time.sleep(random.uniform(0, min(_FIRST_PAUSE_SECONDS * 2**race, _LONGEST_PAUSE_SECONDS)))
            self._plan()
        raise StorageError(
            f"Other writers committed to {self._target} first, {_MOST_RACES} times. Nothing was changed. "
            "Run the job again, with fewer writers at once."
        )

    def abort(self) -> None:
        if not self._may_have_committed:
            self._litter.remove_own()

    def _adapted(self, version: TableVersion) -> TableVersion:
        """`version` with the columns that this write adds, once it is known to take the write."""
        mode, new = self._mode, additions(self._columns, schema_of(version.fields))
        if new and mode.add_columns:
            version = version.with_columns(pa.schema(new))
        check_columns(self._columns, version.fields, self._target)
        if mode.partition_by:
            version.check_partitioning(mode.partition_by)
        partitioned = any(part.transform != "void" for part in version.layout.partitions)
        _check_mode(mode, self._columns.names, partitioned, self._target)
        if mode.name == "overwrite_partitions" and self._columns.names:
            for part in version.layout.partitions:
                if part.transform != "void" and part.source[0] not in self._columns.names:
                    raise PlanError(
                        f'The new rows have no column "{part.source[0]}", which says what partitions of '
                        f"{self._target} to overwrite. Add it."
                    )
        self._condition(version)
        return version

    def _condition(self, version: TableVersion) -> Expr | None:
        where, row = self._mode.where, records_of(schema_of(version.fields))
        return (
            None if where is None else bind_condition(where, row, f"`where` of the write to {self._target}")
        )

    def _plan(self) -> None:
        self._catch_up()
        version, mode, rows = self._version, self._mode, _rows(self._staged)
        rerun = Rerun(self._run, version, self._target)
        if not rows and not version.exists and skips_creating(self._target, self._env):
            return
        if not rows and mode.name == "overwrite_partitions":
            self._env.warn(f"There were no rows for {self._target}, so no partition was replaced.")
            if version.exists:
                return
        if not rows and mode.replaces_everything and not mode.allow_empty and version.file_count:
            raise DataError(
                f"Overwriting {self._target} with no rows would empty it. "
                "If that is meant, pass allow_empty=True. The table is unchanged."
            )
        if mode.name == "append":
            removed, runs = rerun.earlier_appends(), rerun.records_after_append(rows)
            change = Change(self.writer.write_id, mode, self._staged, removed, runs)
        else:
            change = self._replacement(rerun)
        version.check_change(change)
        self._change = change if change.added or change.removed or change.runs or version.is_altered else None

    def _replacement(self, rerun: Rerun) -> Change:
        self._replacer = self._replacer or self._new_replacer()
        new, removals = self._replacer.plan(self._version)
        if self._mode.name != "upsert":
            self._refuse_unseen(removals)
        added = [*new, *(file for rest in removals.values() for file in rest)]
        # An upsert keeps rows under new values, and so may a job that has read the table.
        moved = self._mode.name == "upsert" or self._version.was_read(self._env)
        runs = rerun.records_after_replacing(file for file, rest in removals.items() if not (rest or moved))
        return Change(self.writer.write_id, self._mode, added, list(removals), runs, any(removals.values()))

    def _refuse_unseen(self, going: Iterable[DataFile]) -> None:
        """A job that overwrites a table with what it read there would lose the rows that came meanwhile."""
        read = self._version.as_the_job_read_it(self._env)
        if read.details() == self._version.details():
            return
        seen = {file.path for file in read.files()}
        writers = (RunIdentity.parse(file.path) for file in going if file.path not in seen)
        if any(writer != self._run and not self._run.same_run(writer) for writer in writers):
            raise StorageError(
                f"Another writer changed {self._target} after this job had read it, and this overwrite would "
                "lose rows that the job never saw. Nothing was changed. Run the job again."
            )

    def _new_replacer(self) -> Replacer:
        mode, common = self._mode, (self._staged, self.writer, self._env)
        if (condition := self._condition(self._version)) is not None:
            return ReplaceWhere(*common, condition)
        if mode.name == "upsert":
            return Upsert(*common, mode.keys, self._columns.names) if self._staged else Replacer(*common)
        return ReplaceAll(*common) if mode.name == "overwrite" else ReplacePartitions(*common)

    def _catch_up(self) -> None:
        """Move to the table's newest version. If its columns or partitions differ, write the rows again."""
        newest = self._table.load()
        if newest is not None:
            self._version = self._adapted(newest)
        elif self._version.exists:
            raise StorageError(
                f"{self._target} was dropped while the job ran. Run it again to create the table."
            )
        old, layout = self.writer.layout, self._version.layout
        if layout != old:
            given = [field for field in old.fields if field.name in self._columns.names]
            self.writer, self._replacer = replace(self.writer, layout=layout), None
            self._staged = self.writer.write(
                batch for file in self._staged for batch in read_rows(file, given)
            )

    def _tidy(self) -> None:
        """The rows are in, so trouble here must not fail the job."""
        committed = {file.path for file in self._change.added} if self._change else set()
        unused = {file.path: file.file for file in self.writer.made if file.path not in committed}
        try:
            for file in unused.values():
                file.store.delete([file.key])
            self._litter.withdraw()
            markers = self._litter.of_earlier_attempts() if self._change else []
            if markers and (version := self._table.load()) is not None:
                self._litter.remove_earlier(markers, version)
        except StorageError as error:
            self._env.warn(f"{self._target} was written, but unused files may be left in it: {error}")


class _UntypedWrite(PendingWrite):
    """To a table that does not exist, with columns whose types no row has shown."""

    def __init__(self, target: str, env: JobEnvironment, columns: pa.Schema) -> None:
        self._target, self._env = target, env
        self.writer = _NoRows(target, [column.name for column in columns if not has_type(column.type)])

    def prepare(self, reports: Sequence[Any]) -> None:
        self._env.warn(f"{self._target} was not created: there were no rows to take its columns' types from.")

    def commit(self) -> dict[str, Any]:
        return {"target": self._target, "rows": 0}

    def abort(self) -> None:
        """Nothing was staged."""


class _NoRows(Writer):
    def __init__(self, target: str, untyped: Sequence[str]) -> None:
        self._target, self._untyped = target, untyped

    def write(self, batches: Iterable[pa.RecordBatch]) -> None:
        if any(batch.num_rows for batch in batches):
            raise untyped_column(self._untyped[0], self._target)


def _check_mode(mode: WriteMode, columns: Sequence[str], partitioned: bool, target: str) -> None:
    for key in mode.keys if columns else ():
        if key not in columns:
            raise PlanError(
                f'The new rows have no key column "{key}" (upsert into {target}). {suggest(key, columns)}'
            )
    if mode.name == "overwrite_partitions" and not partitioned:
        raise PlanError(
            f"{target} has no partitions to overwrite. Give partition_by when creating it, "
            'or use mode="overwrite", with `where` for a part of it.'
        )


def _rows(files: Iterable[DataFile]) -> int:
    return sum(file.rows or 0 for file in files)
