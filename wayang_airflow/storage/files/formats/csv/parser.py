"""Blocks of CSV as the columns of a scan."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from wayang_airflow.core.errors import DataError
from wayang_airflow.plan.sources import WrongGuess
from wayang_airflow.storage.files.columns.arrays import rows_only, stacked, unstacked
from wayang_airflow.storage.files.columns.type_inference import parse_plain
from wayang_airflow.storage.files.formats.csv import formulas
from wayang_airflow.storage.files.formats.csv.column_types import ColumnReading, ColumnTypes
from wayang_airflow.storage.files.formats.csv.columns import CsvColumns
from wayang_airflow.storage.files.formats.csv.reading import Cells, CsvFile
from wayang_airflow.storage.files.text.blocks import Block
from wayang_airflow.storage.files.text.splits import Parser


@dataclass(frozen=True)
class CsvParser(Parser):
    #: The columns to give, if a file has them.
    schema: pa.Schema
    #: Of the columns whose types were not declared.
    readings: Mapping[str, ColumnReading]
    keeps_empty_rows: bool
    #: Those of the files that planning looked at.
    known_names: frozenset[str]
    passed_over: frozenset[str]
    types: ColumnTypes
    #: For a guess: the sample of the columns to check, and the readings that must not change.
    sample: CsvColumns | None
    guessed: Mapping[str, ColumnReading]

    def check_file(self, file: CsvFile) -> None:
        if file.names and self.known_names and self.known_names.isdisjoint(file.names):
            raise DataError(
                f"{file.text.file.url} has none of the columns of the other files. "
                "Check its header and delimiter."
            )
        if self.sample is None:
            return
        if not self.known_names.issuperset(file.wanted_names()):
            raise WrongGuess("A file has a column that the first ones lack.")
        if not file.delimiters <= self.types.delimiters:
            raise WrongGuess("Only a survey compares files with different delimiters.")
        if not self.passed_over.issuperset(file.header.passed_over):
            raise WrongGuess("Only a survey says what it passed over.")

    def parse(self, file: CsvFile, block: Block) -> tuple[list[pa.RecordBatch], CsvColumns | None]:
        names = [name for name in self.schema.names if name in file.numbers]
        readings = {
            name: self.readings.get(name) or file.reading_of(name, self.schema.field(name).type)
            for name in names
        }
        if self.sample is None:
            typed = {**file.checked_readings(), **readings}
            cells, found = file.cells(block, names, typed, self.keeps_empty_rows), None
        else:
            cells, found = self._checked_cells(file, block, readings, self.sample)
        if not names:
            return [rows_only(cells.batch.num_rows)], found
        arrays = [cells.typed[name] for name in names]
        if file.is_escaped:
            arrays = [formulas.unescape(each) if each.type == pa.string() else each for each in arrays]
        return [pa.RecordBatch.from_arrays(arrays, names)], found

    def _checked_cells(
        self, file: CsvFile, block: Block, readings: Mapping[str, ColumnReading], sample: CsvColumns
    ) -> tuple[Cells, CsvColumns]:
        """Checks the guess. The values that this had to parse are not parsed again."""
        live = [name for name in sample.profiles if name in file.numbers]
        cells = file.cells(block, [*readings, *live], file.checked_readings(), self.keeps_empty_rows)
        plain = self._plain_columns(file, cells)
        found, parsed = file.profiles(cells, [name for name in live if name not in plain], sample)
        self.check(found)
        for name, reading in readings.items():
            values = plain[name] if name in plain else parsed.get(name, {}).get(reading.spelling)
            if values is not None and values.type == reading.type and name in self.readings:
                cells.typed[name] = values
        done = cells.typed.keys() - set(file.decimals)
        cells = file.parsed(cells, {name: each for name, each in readings.items() if name not in done})
        if cells.bad or (cells.empty_rows and file.options.keep_empty_rows is None and not file.noted):
            raise WrongGuess("Only a survey sets lines aside.")
        return cells, found

    @functools.cached_property
    def _settled(self) -> dict[pa.DataType, list[str]]:
        """The columns that `is_settled`, by their type."""
        assert self.sample is not None
        groups: dict[pa.DataType, list[str]] = {}
        for name, reading in self.guessed.items():
            if self.sample.of(name).is_settled:
                groups.setdefault(reading.type, []).append(name)
        return groups

    def _plain_columns(self, file: CsvFile, cells: Cells) -> dict[str, pa.Array]:
        """The values of those columns in which this block shows nothing new, which need no profile."""
        found: dict[str, pa.Array] = {}
        for arrow, settled in self._settled.items():
            if names := [name for name in settled if name in file.numbers]:
                values = parse_plain(stacked(cells.batch.select(names).columns), arrow)
                if values is not None:
                    found.update(unstacked(values, names))
        return found

    def check(self, columns: CsvColumns | None) -> None:
        if self.sample is not None and columns is not None and columns.profiles:
            readings = self.types.readings(self.sample | columns)
            for name, reading in self.guessed.items():
                if readings[name] != reading:
                    raise WrongGuess(f'Column "{name}" is not all like its first values.')
