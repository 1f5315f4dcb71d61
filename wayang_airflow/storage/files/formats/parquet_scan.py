"""Plans reads of Parquet files from as few of their footers as it can."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from wayang_airflow.core.errors import DataError
from wayang_airflow.core.intervals import Interval
from wayang_airflow.core.properties import storage
from wayang_airflow.expressions.nodes import Expr, columns_of
from wayang_airflow.plan.sources import ColumnStatistics, NativeParquet, Scan, Split
from wayang_airflow.storage.files.folders.layout import METADATA_KEY, Layout
from wayang_airflow.storage.files.folders.log import MovingFile
from wayang_airflow.storage.files.folders.names import PartName
from wayang_airflow.storage.files.parquet_file import ParquetFile
from wayang_airflow.storage.files.pruning import ColumnRange
from wayang_airflow.storage.files.records import OpenRecords, spread
from wayang_airflow.storage.stores import File
from wayang_airflow.types.widening import common_type

_SPLIT_BYTES = 32 << 20
# A scan of more files than this reads a sample of their footers, and leaves pruning to the readers.
_FOOTERS_LOCAL, _FOOTERS_REMOTE, _FOOTERS_SAMPLED = 1000, 64, 16
_STATISTICS_GROUPS = 16


@dataclass(frozen=True)
class ParquetPart(Split):
    file: File
    columns: tuple[str, ...]
    int96_unit: str
    #: None when the footer is yet to be read.
    row_groups: tuple[int, ...] | None
    size: int = 0
    conditions: Sequence[Expr] = ()
    outside: Mapping[str, ColumnRange] | None = None
    #: The folder's columns, when they were found without looking at this file.
    expected: pa.Schema | None = None

    def read(self) -> Iterator[pa.RecordBatch]:
        parquet = ParquetFile(self.file, self.int96_unit)
        if self.expected is not None:
            self._check_columns(parquet.schema, self.expected)
        groups: Iterable[int] | None = self.row_groups
        if groups is None:
            groups = parquet.row_groups_matching(self.conditions, dict(self.outside or {}))
        return parquet.batches(self.columns, groups)

    def _check_columns(self, schema: pa.Schema, expected: pa.Schema) -> None:
        for field in schema:
            index = expected.get_field_index(field.name)
            if index < 0 or common_type(expected.field(index).type, field.type) is None:
                raise DataError(
                    f'{self.file.url} has a column "{field.name}" of {field.type}, unlike the files '
                    f"sampled for the folder's columns. Raise {storage.SCHEMA_FILES.key} to look at all."
                )


class OpenParquet(OpenRecords):
    def _find_schemas(self) -> Sequence[pa.Schema | None]:
        self._footers: dict[int, ParquetFile] = {}
        self._int96_unit = "us"
        # Our own files' names tell which have the same columns, so one footer stands for them all.
        stands_for: dict[str, int] = {}
        self._alike = [
            stands_for.setdefault(name.layout, number) if (name := PartName.parse(each.file.key)) else number
            for number, each in enumerate(self.files)
        ]
        own = set(stands_for.values())
        others = [number for number, alike in enumerate(self._alike) if alike not in own]
        self._open([*own, *spread(others, storage.SCHEMA_FILES.read(self.env.configuration))])
        self._choose_int96_unit()
        for parquet in self._footers.values():
            noted = (parquet.stored_schema.metadata or {}).get(METADATA_KEY)
            if noted and noted.decode("latin-1") not in self.layouts:
                self.layouts[noted.decode("latin-1")] = Layout.decode(noted, parquet.file.url)
        return [self._footers[alike].schema if alike in self._footers else None for alike in self._alike]

    def _open(self, numbers: Iterable[int]) -> None:
        def footer(number: int) -> ParquetFile:
            self.env.cancellation.check()
            return ParquetFile(self.files[number].file, self._int96_unit)

        if new := [number for number in numbers if number not in self._footers]:
            self._footers.update(zip(new, self.files[new[0]].file.store.each(footer, new)))

    def _has_no_rows(self, number: int) -> bool:
        return not self._footers[number].rows() if number in self._footers else super()._has_no_rows(number)

    def _choose_int96_unit(self) -> None:
        """Microseconds reach every year, so nanoseconds are taken only when asked for or seen."""
        first = next(iter(self._footers.values()), None)
        if first is None or not (columns := first.int96_columns(first.schema.names)):
            return
        from wayang_airflow.storage.files.int96 import FinerThanMicroseconds

        units = {getattr(self.declared[name], "unit", None) for name in columns if name in self.declared}
        try:
            if not units:
                next(first.batches(columns), None)
        except FinerThanMicroseconds:
            units = {"ns"}
        if "ns" in units:
            opened, self._footers, self._int96_unit = list(self._footers), {}, "ns"
            self._open(opened)

    def _scan_files(self, kept: list[int], schema: pa.Schema, conditions: Sequence[Expr]) -> Scan:
        remote = any(self.files[number].file.store.remote for number in kept)
        few = len(kept) <= (_FOOTERS_REMOTE if remote else _FOOTERS_LOCAL)
        self._open(kept if few else spread(kept, _FOOTERS_SAMPLED))
        columns, used = tuple(schema.names), columns_of(*conditions)
        groups = {
            n: self._footers[n].row_groups_matching(conditions, self.outside_ranges(n, used))
            for n in kept
            if n in self._footers
        }
        parts = {number: list(self._parts(number, columns, groups[number])) for number in groups}
        rows = Interval.of_exactly(sum(self._footers[number].rows(groups[number]) for number in groups))
        if unseen := [number for number in kept if number not in groups]:
            seen_bytes = sum(self.files[number].file.size for number in groups)
            share = sum(part.size for some in parts.values() for part in some) / seen_bytes
            parts.update({n: [self._unseen_part(n, columns, conditions, share)] for n in unseen})
            scale = sum(self.files[number].file.size for number in unseen) / seen_bytes
            most = sum(self._footers[number].rows() for number in groups) * scale
            rows += Interval(rows.lower * scale * 0.7, most * 1.4, 0.9)
        parts = dict(sorted(parts.items()))
        native = self._native([number for number in parts if parts[number]], schema)
        return self.scan_of(parts, schema, rows, native=native, statistics=self._statistics(groups, columns))

    def _expected(self, number: int) -> pa.Schema | None:
        if self.schemas[number] is not None:
            return None
        return self.found if self.source.wanted_columns() is None else None

    def _parts(self, number: int, columns: tuple[str, ...], groups: list[int]) -> Iterator[ParquetPart]:
        parquet, taken, size = self._footers[number], [], 0
        for group in groups:
            taken.append(group)
            size += parquet.size(columns, [group])
            if size >= _SPLIT_BYTES or group == groups[-1]:
                yield ParquetPart(
                    parquet.file,
                    columns,
                    self._int96_unit,
                    tuple(taken),
                    size,
                    expected=self._expected(number),
                )
                taken, size = [], 0

    def _unseen_part(
        self, number: int, columns: tuple[str, ...], conditions: Sequence[Expr], share: float
    ) -> ParquetPart:
        file, outside = self.files[number].file, self.outside_ranges(number, columns_of(*conditions))
        size = int(file.size * share)
        return ParquetPart(
            file, columns, self._int96_unit, None, size, conditions, outside, self._expected(number)
        )

    def _native(self, numbers: list[int], schema: pa.Schema) -> NativeParquet | None:
        files = [self.files[number].file for number in numbers]
        if not files or len({file.store.remote for file in files}) > 1:
            return None
        first = self.schemas[numbers[0]]
        if first is None or any(isinstance(file, MovingFile) for file in files):
            return None
        stored = [name for name in schema.names if first.get_field_index(name) >= 0]
        outside = [name for name in schema.names if first.get_field_index(name) < 0]
        if not stored or not all(name in self.partitions.types for name in outside):
            return None
        if any(first.field(name).type != schema.field(name).type for name in stored):
            return None
        for alike in {self._alike[number] for number in numbers}:
            other = self.schemas[alike]
            if other is None or not other.equals(first) or not self._footers[alike].is_native(stored):
                return None
        constants = {name: self.partitions.column(name, numbers) for name in outside}
        if not files[0].store.remote:
            return NativeParquet(tuple(file.key for file in files), constants)
        from wayang_airflow.storage.stores.filesystem import ListedFiles

        filesystem = ListedFiles(files)
        return NativeParquet(filesystem.paths, constants, filesystem)

    def _statistics(
        self, groups: dict[int, list[int]], columns: Sequence[str]
    ) -> dict[str, ColumnStatistics]:
        sample = spread([(n, group) for n in groups for group in groups[n]], _STATISTICS_GROUPS)
        ranges = [self._footers[number].ranges(group, columns) for number, group in sample]
        found = {}
        for name in columns:
            seen = [each[name] for each in ranges if name in each and each[name].has_values]
            if seen and len({type(bound) for each in seen for bound in (each.minimum, each.maximum)}) == 1:
                nulls = sum(self._footers[number].nulls(group, name) for number, group in sample)
                rows = sum(self._footers[number].rows([group]) for number, group in sample)
                if seen[0].minimum is None:
                    found[name] = ColumnStatistics(null_share=nulls / rows)
                    continue
                low, high = min(each.minimum for each in seen), max(each.maximum for each in seen)
                distinct = high - low + 1 if type(low) is int else None
                found[name] = ColumnStatistics(low, high, nulls / rows, distinct)
        return found
