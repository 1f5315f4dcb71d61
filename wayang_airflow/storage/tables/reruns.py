"""A rerun replaces its own rows.

An appended file has its run and attempt in its name, and the table keeps a record of each run: the
newest attempt, which shuts older ones out, and the rows appended, which shows when files were rewritten.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.files.parquet_file import ParquetFile
from wayang_airflow.storage.tables.model import DataFile, RunRecord, TableVersion
from wayang_airflow.storage.tables.staging import appender_of
from wayang_airflow.storage.write.identity import RunIdentity


class Rerun:
    """One write's view of one version of a table."""

    def __init__(self, run: RunIdentity, version: TableVersion, target: str) -> None:
        self._run, self._version, self._target = run, version, target
        self._attempt = int(run.order[:16], 16)
        self._record = version.run_record(run.run) if run.has_key else None
        if self._record is not None and self._record.attempt > self._attempt:
            raise StorageError(
                f"A newer attempt of this run has already written {target}, so this one changes nothing. "
                "To write again, clear the task or make a new context."
            )

    def earlier_appends(self) -> list[DataFile]:
        """The files that earlier attempts appended."""
        record = self._record
        if not self._run.has_key or (record is None and self._version.remembers_every_run):
            return []
        if record is not None and (record.appended_by == self._attempt or not record.appended_rows):
            return []
        files = self._version.files()
        earlier = [file for file in files if self._is_earlier(appender_of(file))]
        whole = sum(_rows(file) for file in earlier if not file.deletes)
        # Rows that left their files are gone for good, unless some file came of something but an append.
        if record is not None and whole < record.appended_rows and not all(map(appender_of, files)):
            raise StorageError(
                f"An earlier attempt of this run appended {record.appended_rows:,} rows to {self._target}, "
                "and their files have since been compacted or rewritten, so they cannot be told from other "
                'rows. Nothing was changed. Replace them with mode="overwrite" and a `where` that selects '
                'them, or with mode="upsert"; or delete them and append under a new run key.'
            )
        return earlier

    def _is_earlier(self, appender: RunIdentity | None) -> bool:
        return self._run.same_run(appender) and appender != self._run

    def records_after_append(self, rows: int) -> dict[str, RunRecord]:
        if not self._run.has_key:
            return {}
        record = self._record
        before = record.appended_rows if record is not None and record.appended_by == self._attempt else 0
        return {self._run.run: RunRecord(self._attempt, self._attempt, before + rows)}

    def records_after_replacing(self, dropped: Iterable[DataFile]) -> dict[str, RunRecord]:
        """The rows of `dropped` are gone, not moved, so the runs that appended them may append again."""
        lost: Counter[str] = Counter()
        for file in dropped:
            if (appender := appender_of(file)) is not None and appender.has_key and not file.deletes:
                lost[appender.run] += _rows(file)
        records = {
            run: replace(record, appended_rows=max(0, record.appended_rows - rows))
            for run, rows in lost.items()
            if (record := self._version.run_record(run)) is not None
        }
        if self._run.has_key:
            own = records.get(self._run.run) or self._record or RunRecord(self._attempt)
            records[self._run.run] = replace(own, attempt=self._attempt)
        return records


def _rows(file: DataFile) -> int:
    return ParquetFile(file.file).rows() if file.rows is None else file.rows


class Litter:
    """Finds the files of writes that never committed.

    A write with a run key leaves a marker while it runs, so a rerun lists the table only after a kill.
    """

    def __init__(self, run: RunIdentity, write_id: str, version: TableVersion) -> None:
        self._run, self._write_id, self._folders = run, write_id, version.folders
        self._markers = self._folders[0] / "_wayang"
        self._marker = self._markers / f"{run.tag}-{write_id}"

    def announce(self) -> None:
        if self._run.has_key:
            self._marker.store.put(self._marker.key, b"")

    def remove_own(self) -> None:
        self._remove([self._write_id], set())
        self.withdraw()

    def withdraw(self) -> None:
        if self._run.has_key:
            self._delete_markers([self._marker.key])

    def of_earlier_attempts(self) -> list[str]:
        if not self._run.has_key:
            return []
        found = self._markers.store.list(f"{self._markers.prefix}w1-{self._run.run}")
        return [marker.key for marker in found if self._run.supersedes(RunIdentity.parse(marker.key))]

    def remove_earlier(self, markers: Sequence[str], version: TableVersion) -> None:
        """Safe only once this attempt has committed, since those can then commit no more."""
        if (referenced := version.referenced_names()) is not None:
            self._remove([marker.rpartition("-")[2] for marker in markers], referenced)
        self._delete_markers(markers)

    def _remove(self, write_ids: Sequence[str], referenced: set[str]) -> None:
        for folder in self._folders:
            names = ((file.key, file.key.rpartition("/")[2]) for file in folder.store.list(folder.prefix))
            keys = [
                key
                for key, name in names
                if name not in referenced
                and not key.startswith(self._markers.prefix)
                and any(write_id in name for write_id in write_ids)
            ]
            folder.store.delete(keys)
            folder.store.remove_empty_folders(keys, folder.prefix)

    def _delete_markers(self, keys: Sequence[str]) -> None:
        self._markers.store.delete(keys)
        self._markers.store.remove_empty_folders(keys, self._folders[0].prefix)
