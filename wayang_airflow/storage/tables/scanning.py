"""Plans the read of a table: which files, which row groups, and whether an engine may read them itself."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence

from wayang_airflow.core.cancellation import Cancellation
from wayang_airflow.core.intervals import Interval
from wayang_airflow.expressions.nodes import Expr, columns_of
from wayang_airflow.plan.sources import ColumnStatistics, NativeParquet, OpenSource, Scan
from wayang_airflow.storage.files.parquet.planning import ParquetPlanner
from wayang_airflow.storage.files.pruning import ColumnRange
from wayang_airflow.storage.stores import File
from wayang_airflow.storage.stores.read_ahead import read_ahead
from wayang_airflow.storage.tables.fields import Field, check_supported, schema_of
from wayang_airflow.storage.tables.model import TableFile, TableRows
from wayang_airflow.storage.tables.reading import TableSplit, stored_columns
from wayang_airflow.types.arrays import array_of
from wayang_airflow.types.elements import records_of

_FILES_SAMPLED = 64


class _TablePlanner(ParquetPlanner[TableFile]):
    # Only a file's own footer tells that no column was renamed or widened since, so more are worth reading.
    MOST_REMOTE_FOOTERS = 2000

    def __init__(self, version: TableRows, cancellation: Cancellation | None) -> None:
        super().__init__(cancellation)
        self._version = version
        self.fields = {field.name: field for field in version.fields}
        self._stored_names: dict[Hashable, Mapping[str, str]] = {}

    def file_of(self, key: TableFile) -> File:
        return key.file

    def known_ranges(self, key: TableFile, columns: Iterable[str]) -> Mapping[str, ColumnRange]:
        return self._version.ranges(key, list(columns))

    def stored_names(self, key: TableFile, columns: Iterable[str]) -> Mapping[str, str]:
        footer, names = self.footers[key], tuple(columns)
        if (footer.columns, names) not in self._stored_names:
            stored = stored_columns(footer, [self.fields[name] for name in names])
            self._stored_names[footer.columns, names] = {f.name: column.name for f, column in stored.items()}
        return self._stored_names[footer.columns, names]

    def tested_names(self, key: TableFile, columns: Iterable[str]) -> Mapping[str, str]:
        own = (name for name in columns if name not in key.constants and not self.fields[name].is_uuid)
        return self.stored_names(key, own)

    def stated_rows(self, key: TableFile) -> int | None:
        return key.rows


class OpenTable(OpenSource):
    def __init__(self, target: str, version: TableRows, cancellation: Cancellation | None = None) -> None:
        self.target = target
        self.type = records_of(schema_of(version.fields))
        self._version = version
        self._planner = _TablePlanner(version, cancellation)

    def scan(self, columns: Sequence[str] | None, conditions: Sequence[Expr]) -> Scan:
        names = list(columns or self._planner.fields)
        fields = tuple(self._planner.fields[name] for name in names)
        needed = (self._planner.fields[name] for name in (*names, *columns_of(*conditions)))
        check_supported(needed, self.target, "Select the other columns.")
        listed = list(self._version.files(conditions))
        plan = self._planner.plan(listed, names, conditions)
        files, rows = [file for file in listed if file in plan.slices], plan.rows
        if repeats := len(files) - len(plan.slices):  # a file that was added twice counts twice
            rows *= Interval(1, 1 + repeats, 0.9)
        splits = [TableSplit(f, fields, part.row_groups, part.size) for f in files for part in plan.slices[f]]
        if any(file.only for file in files):
            rows *= Interval(0, 1, 0.9)
        elif deleted_from := sum(bool(file.all_deletes) for file in files):
            rows *= Interval(1 - deleted_from / len(files) / 2, 1, 0.9)
        remote = any(file.file.store.remote for file in files)
        return Scan(
            records_of(schema_of(fields)),
            splits,
            rows,
            size=sum(split.size for split in splits),
            files_read=len(files),
            files_skipped=self._version.file_count - len(files),
            remote=remote,
            local_files=any(not file.file.store.remote for file in files),
            statistics=self._statistics(files, {field.name for field in fields} | columns_of(*conditions)),
            native=None if repeats else self._native(files, fields),
            details=self._version.details(),
            read_all=(lambda: read_ahead(splits, _stored_bytes)) if remote else None,
        )

    def _statistics(self, files: Sequence[TableFile], columns: set[str]) -> dict[str, ColumnStatistics]:
        if not files:
            return {}
        sample = [*files[:: len(files) // _FILES_SAMPLED + 1], *files[-1:]]
        known = [self._version.ranges(file, sorted(columns)) for file in sample]
        statistics = {}
        for name in columns:
            ranges = [of_file[name] for of_file in known]
            lows = [found.minimum for found in ranges if found.has_values]
            highs = [found.maximum for found in ranges if found.has_values]
            partitioned = all(name in file.constants for file in files)
            statistics[name] = ColumnStatistics(
                None if None in lows else min(lows, default=None),
                None if None in highs else max(highs, default=None),
                None if any(found.has_nulls for found in ranges) else 0.0,
                len({file.constants[name] for file in files}) if partitioned else None,
            )
        return statistics

    def _native(self, files: Sequence[TableFile], fields: Sequence[Field]) -> NativeParquet | None:
        footers = [self._planner.footers[file] for file in files if file in self._planner.footers]
        if not files or len(footers) < len(files) or any(file.all_deletes for file in files):
            return None
        in_files = {name.lower() for columns in {f.columns for f in footers} for name in columns.leaves}
        constants = {
            field.name: array_of([file.constants[field.name] for file in files], field.type)
            for field in fields
            if all(field.name in file.constants for file in files) and field.name.lower() not in in_files
        }
        read = list(schema_of(field for field in fields if field.name not in constants))
        if not read or not all(self._planner.is_native(file, read) for file in files):
            return None
        return self._planner.native(files, constants)


def _stored_bytes(split: TableSplit) -> int:
    return split.size + sum(deletes.size for deletes in split.file.all_deletes)
