"""Parquet files as a source: their columns, and their splits."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from wayang_airflow.core.errors import DataError
from wayang_airflow.core.properties import storage
from wayang_airflow.expressions.nodes import Expr, columns_of
from wayang_airflow.plan.sources import ColumnStatistics, NativeParquet, Scan, Split
from wayang_airflow.storage.files.folders.layout import METADATA_KEY, Layout
from wayang_airflow.storage.files.folders.log import MovingFile
from wayang_airflow.storage.files.folders.names import PartName
from wayang_airflow.storage.files.parquet.file import ParquetFile
from wayang_airflow.storage.files.parquet.footers import FooterPattern, raw_footer
from wayang_airflow.storage.files.parquet.planning import (
    FOOTERS_SAMPLED,
    FileSlice,
    ParquetPlan,
    ParquetPlanner,
)
from wayang_airflow.storage.files.pruning import ColumnRange
from wayang_airflow.storage.files.records import OpenRecords, respelled, spread
from wayang_airflow.storage.stores import File
from wayang_airflow.storage.stores.read_ahead import kept_if_room, read_ahead
from wayang_airflow.types.widening import common_type

_STATISTICS_GROUPS = 16
# For fewer or larger files, parsing each footer takes no time worth saving.
_MANY_FILES, _SMALL_BYTES = 64, 1 << 20
_PATTERNS = 3
_MATCHES_FOR_A_PARSE = 10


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
    #: The names of the folder's columns. A file may spell one with other capitals.
    names: Collection[str] = ()

    def read(self) -> Iterator[pa.RecordBatch]:
        parquet = ParquetFile(self.file, self.int96_unit)
        schema = _respelled(parquet.schema, self.names)
        if self.expected is not None:
            self._check_columns(schema, self.expected)
        groups: Iterable[int] | None = self.row_groups
        if groups is None:
            groups = parquet.row_groups_matching(self.conditions, self.outside)
        if schema is parquet.schema:
            return parquet.batches(self.columns, groups)
        stored = {own: name for own, name in zip(parquet.schema.names, schema.names) if name in self.columns}
        return (batch.rename_columns(stored) for batch in parquet.batches(list(stored), groups))

    def _check_columns(self, schema: pa.Schema, expected: pa.Schema) -> None:
        for field in schema:
            index = expected.get_field_index(field.name)
            if index < 0 or common_type(expected.field(index).type, field.type) is None:
                raise DataError(
                    f'{self.file.url} has a column "{field.name}" of {field.type}, unlike the files '
                    f"sampled for the folder's columns. Raise {storage.SCHEMA_FILES.key} to look at all."
                )


def _respelled(schema: pa.Schema, known: Collection[str]) -> pa.Schema:
    names = respelled(schema.names, known)
    return schema if list(names) == schema.names else pa.schema(zip(names, schema.types))


class _FolderPlanner(ParquetPlanner[int]):
    def __init__(self, records: OpenRecords) -> None:
        super().__init__(records.env.cancellation)
        self._records = records
        #: For a file whose footer was only compared: the file whose footer it is like, and its own rows.
        self.matched: dict[int, tuple[int, int]] = {}
        self._compared: set[int] = set()

    def file_of(self, key: int) -> File:
        return self._records.files[key].file

    def known_ranges(self, key: int, columns: Iterable[str]) -> Mapping[str, ColumnRange]:
        return self._records.outside_ranges(key, columns)

    def stated_rows(self, key: int) -> int | None:
        return self.matched[key][1] if key in self.matched else None

    def match_footers(self, keys: Iterable[int]) -> None:
        """Of many small files, finds those whose footers are like the first, middle or last one's."""
        new = [key for key in keys if key not in self._compared and key not in self.footers]
        files = zip(new, kept_if_room([self.file_of(key) for key in new]))
        small = {key: file for key, file in files if file.keep and file.size <= _SMALL_BYTES}
        if len(small) < _MANY_FILES:
            return
        self._compared.update(small)
        models = spread(list(small), _PATTERNS)
        self.read_footers(models)
        patterns = {pattern: key for key in models if (pattern := FooterPattern.of(self.footers[key]))}

        def match(key: int) -> None:
            footer = raw_footer(small[key])
            for pattern, model in patterns.items():
                if rows := pattern.rows_in(footer):
                    self.matched[key] = model, rows

        if patterns:
            small[models[0]].store.each(match, small, self._cancellation)

    def _worth_reading(self, keys: list[int], tested: Sequence[str]) -> list[int]:
        """A matched footer is at hand, and has only statistics to add."""
        matched = [key for key in keys if key in self.matched]
        others = super()._worth_reading([key for key in keys if key not in self.matched], tested)
        may_prune = len(matched) <= self.MOST_LOCAL_FOOTERS and set(tested) - self._records.partitions.outside
        return [*others, *(matched if may_prune else spread(matched, FOOTERS_SAMPLED))]


class OpenParquet(OpenRecords):
    def _find_schemas(self) -> Sequence[pa.Schema | None]:
        self._planner = _FolderPlanner(self)
        self._footers = self._planner.footers
        # Our own files' names tell which have the same columns, so one footer stands for them all.
        stands_for: dict[str, int] = {}
        self._alike = [
            stands_for.setdefault(name.layout, number) if (name := PartName.parse(each.file.key)) else number
            for number, each in enumerate(self.files)
        ]
        own = set(stands_for.values())
        others = [number for number, alike in enumerate(self._alike) if alike not in own]
        sample = spread(others, storage.SCHEMA_FILES.read(self.env.configuration))
        self._match_footers(sample)
        self._planner.read_footers(dict.fromkeys([*own, *(self._alike[number] for number in sample)]))
        self._choose_int96_unit()
        for parquet in self._footers.values():
            noted = (parquet.stored_schema.metadata or {}).get(METADATA_KEY)
            if noted and noted.decode("latin-1") not in self.layouts:
                self.layouts[noted.decode("latin-1")] = Layout.decode(noted, parquet.file.url)
        self._names: set[str] = set()
        schemas: dict[int, pa.Schema] = {}
        own_schema = last = None
        for number, parquet in sorted(self._footers.items()):
            if parquet.schema is not own_schema:  # neighbours mostly share one
                own_schema, last = parquet.schema, _respelled(parquet.schema, self._names)
                self._names.update(last.names)
            schemas[number] = last
        return [schemas.get(alike) for alike in self._alike]

    def _match_footers(self, numbers: Iterable[int]) -> None:
        self._planner.match_footers(numbers)
        for number, (model, _) in self._planner.matched.items():
            self._alike[number] = model

    def _has_no_rows(self, number: int) -> bool:
        return not self._footers[number].rows() if number in self._footers else super()._has_no_rows(number)

    def _choose_int96_unit(self) -> None:
        """Microseconds reach every year, so nanoseconds are taken only when asked for or seen."""
        first = next(iter(self._footers.values()), None)
        if first is None or not (columns := first.int96_columns(first.schema.names)):
            return
        from wayang_airflow.storage.files.parquet.int96 import FinerThanMicroseconds

        units = {getattr(self.declared[name], "unit", None) for name in columns if name in self.declared}
        try:
            if not units:
                next(first.batches(columns), None)
        except FinerThanMicroseconds:
            units = {"ns"}
        if "ns" in units:
            opened, self._planner.int96_unit = list(self._footers), "ns"
            self._footers.clear()
            self._planner.read_footers(opened)

    def _scan_files(self, kept: list[int], schema: pa.Schema, conditions: Sequence[Expr]) -> Scan:
        columns = tuple(schema.names)
        if len(kept) <= self._planner.MOST_LOCAL_FOOTERS * _MATCHES_FOR_A_PARSE:
            self._match_footers(number for number in kept if not self.files[number].file.store.remote)
        plan = self._planner.plan(kept, columns, conditions)
        parts = {
            n: [self._part(n, columns, conditions, each) for each in some] for n, some in plan.slices.items()
        }
        native, statistics = self._native(list(parts), schema), self._statistics(plan, columns)
        scan = self.scan_of(parts, schema, plan.rows, native=native, statistics=statistics)
        if not scan.remote:
            return scan
        return replace(scan, read_all=lambda: read_ahead(scan.splits))

    def _expected(self, number: int) -> pa.Schema | None:
        return self.found if self.schemas[number] is None and self.source.wanted_columns() is None else None

    def _part(
        self, number: int, columns: tuple[str, ...], conditions: Sequence[Expr], part: FileSlice
    ) -> ParquetPart:
        file, unit, expected = self.files[number].file, self._planner.int96_unit, self._expected(number)
        if part.row_groups is not None:
            return ParquetPart(
                file, columns, unit, part.row_groups, part.size, expected=expected, names=self._names
            )
        outside = self.outside_ranges(number, columns_of(*conditions))
        return ParquetPart(file, columns, unit, None, part.size, conditions, outside, expected, self._names)

    def _schema_of(self, number: int) -> pa.Schema | None:
        """Also for a file that was not sampled, if its footer shows the very columns of the first."""
        if self.schemas[number] is None and number in self._footers:
            return self.schemas[0] if self._footers[number].schema == self.schemas[0] else None
        return self.schemas[number]

    def _native(self, numbers: list[int], schema: pa.Schema) -> NativeParquet | None:
        first = self._schema_of(self._alike[numbers[0]]) if numbers else None
        if first is None or any(isinstance(self.files[number].file, MovingFile) for number in numbers):
            return None
        stored = [field for field in schema if first.get_field_index(field.name) >= 0]
        outside = [name for name in schema.names if first.get_field_index(name) < 0]
        if not stored or not all(name in self.partitions.types for name in outside):
            return None
        for alike in {self._alike[number] for number in numbers}:
            other = self._schema_of(alike)
            if other is None or not other.equals(first) or not self._planner.is_native(alike, stored):
                return None
        return self._planner.native(
            numbers, {name: self.partitions.column(name, numbers) for name in outside}
        )

    def _statistics(self, plan: ParquetPlan[int], columns: Sequence[str]) -> dict[str, ColumnStatistics]:
        groups = [(n, g) for n, parts in plan.slices.items() for part in parts for g in part.row_groups or ()]
        sample = spread(groups, _STATISTICS_GROUPS)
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
