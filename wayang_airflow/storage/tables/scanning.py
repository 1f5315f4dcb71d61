"""Plans the read of a table: which files, which row groups, and whether an engine may read them itself."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from wayang_airflow.core.intervals import Interval
from wayang_airflow.expressions.nodes import Expr, columns_of
from wayang_airflow.plan.sources import ColumnStatistics, NativeParquet, OpenSource, Scan
from wayang_airflow.storage.files.parquet_file import ParquetFile
from wayang_airflow.storage.files.pruning import ColumnRange, may_match
from wayang_airflow.storage.tables.fields import Field, python_value, schema_of
from wayang_airflow.storage.tables.model import DataFile, TableVersion
from wayang_airflow.storage.tables.reading import TableSplit, stored_columns
from wayang_airflow.types.elements import records_of

# With more files, the driver leaves their footers to the workers.
_MOST_FOOTERS = 2000
_SPLIT_BYTES = 32 << 20
_FILES_SAMPLED = 64
_GUESSED_ROW_BYTES = 50


class OpenTable(OpenSource):
    def __init__(self, target: str, version: TableVersion) -> None:
        self.target = target
        self.type = records_of(schema_of(version.fields))
        self._version = version
        self._fields = {field.name: field for field in version.fields}
        self._footers: dict[str, ParquetFile] = {}

    def scan(self, columns: Sequence[str] | None, conditions: Sequence[Expr]) -> Scan:
        fields = tuple(self._fields[name] for name in columns or self._fields)
        files = self._version.files(conditions)
        detailed = len(files) <= _MOST_FOOTERS
        if detailed:
            self._read_footers(files)
            splits = [split for file in files for split in self._splits(file, fields, conditions)]
            files = list(dict.fromkeys(split.file for split in splits))
        else:
            share = len(fields) / len(self._fields)
            splits = [TableSplit(file, fields, None, int(file.file.size * share)) for file in files]
        return Scan(
            records_of(schema_of(fields)),
            splits,
            self._rows(splits),
            size=sum(split.size for split in splits),
            files_read=len(files),
            files_skipped=self._version.file_count - len(files),
            remote=any(file.file.store.remote for file in files),
            local_files=any(not file.file.store.remote for file in files),
            statistics=self._statistics(files, {field.name for field in fields} | columns_of(*conditions)),
            native=self._native(files, fields) if detailed and files else None,
            details=self._version.details(),
        )

    def _read_footers(self, files: Sequence[DataFile]) -> None:
        if unread := [file for file in files if file.path not in self._footers]:
            footers = unread[0].file.store.each(lambda file: ParquetFile(file.file), unread)
            self._footers.update(zip((file.path for file in unread), footers))

    def _splits(
        self, file: DataFile, fields: tuple[Field, ...], conditions: Sequence[Expr]
    ) -> Iterator[TableSplit]:
        parquet = self._footers[file.path]
        read = [column.name for column in stored_columns(parquet, fields).values()]
        groups, size = [], 0
        for group in self._row_groups(file, conditions):
            groups.append(group)
            size += parquet.size(read, [group])
            if size >= _SPLIT_BYTES:
                yield TableSplit(file, fields, tuple(groups), size)
                groups, size = [], 0
        if groups:
            yield TableSplit(file, fields, tuple(groups), size)

    def _row_groups(self, file: DataFile, conditions: Sequence[Expr]) -> Iterator[int]:
        parquet, tested = self._footers[file.path], sorted(columns_of(*conditions))
        known = self._version.ranges(file, tested)
        in_file = (self._fields[name] for name in tested if name not in file.constants)
        stored = stored_columns(parquet, [field for field in in_file if not field.is_uuid])
        for group in range(parquet.metadata.num_row_groups):
            found = parquet.ranges(group, [column.name for column in stored.values()])
            ranges = {
                field.name: found[column.name] for field, column in stored.items() if column.name in found
            }
            if parquet.rows([group]) and may_match(conditions, {**known, **ranges}):
                yield group

    def _rows(self, splits: Sequence[TableSplit]) -> Interval:
        total = Interval.of_exactly(0)
        for split in splits:
            file = split.file
            rows = file.rows if split.row_groups is None else self._footers[file.path].rows(split.row_groups)
            if rows is None:
                guess = file.file.size / _GUESSED_ROW_BYTES
                total += Interval(guess / 10, guess * 10, 0.8)
            else:
                total += Interval(rows / 2, rows, 0.9) if file.deletes else Interval.of_exactly(rows)
        return total

    def _statistics(self, files: Sequence[DataFile], columns: set[str]) -> dict[str, ColumnStatistics]:
        sample = [*files[:: len(files) // _FILES_SAMPLED + 1], *files[-1:]]
        known = [self._version.ranges(file, sorted(columns)) for file in sample]
        statistics = {}
        for name in columns if files else ():
            ranges = [ranges[name] for ranges in known]
            lows, highs = (
                [getattr(r, end) for r in ranges if r.has_values] for end in ("minimum", "maximum")
            )
            partitioned = all(name in file.constants for file in files)
            statistics[name] = ColumnStatistics(
                None if None in lows else min(lows, default=None),
                None if None in highs else max(highs, default=None),
                None if any(found.has_nulls for found in ranges) else 0.0,
                len({file.constants[name] for file in files}) if partitioned else None,
            )
        return statistics

    def _native(self, files: Sequence[DataFile], fields: Sequence[Field]) -> NativeParquet | None:
        footers = [self._footers[file.path] for file in files]
        constants = {
            field.name: pa.array([file.constants[field.name] for file in files], field.type)
            for field in fields
            if all(field.name in file.constants for file in files)
            and not any(field.name.lower() in map(str.lower, footer.schema.names) for footer in footers)
        }
        read = [field for field in fields if field.name not in constants]
        if not read or any(file.deletes for file in files) or not all(_is_plain(f, read) for f in footers):
            return None
        if not any(file.file.store.remote for file in files):
            return NativeParquet(tuple(file.file.key for file in files), constants)
        from wayang_airflow.storage.stores.filesystem import ListedFiles

        filesystem = ListedFiles(file.file for file in files)
        return NativeParquet(filesystem.paths, constants, filesystem)


def _is_plain(parquet: ParquetFile, fields: Sequence[Field]) -> bool:
    """Whether reading by name gives these columns: none was added, renamed or widened since."""
    stored: Mapping[Field, pa.Field] = stored_columns(parquet, fields)
    return all(
        field in stored
        and stored[field].name == field.name
        and parquet.schema.field(field.name).type == field.type
        for field in fields
    ) and parquet.is_native([field.name for field in fields])


def range_between(
    lower: Any, upper: Any, type: pa.DataType, has_nulls: bool, has_values: bool, has_nans: bool
) -> ColumnRange:
    """From raw bounds. Some writers let a NaN into one, and then the other cannot be trusted either."""
    if lower != lower or upper != upper:
        lower = upper = None
    return ColumnRange(python_value(lower, type), python_value(upper, type), has_nulls, has_values, has_nans)


def range_of_value(raw: Any, type: pa.DataType) -> ColumnRange:
    return range_between(raw, raw, type, raw is None, raw is not None, raw != raw)
