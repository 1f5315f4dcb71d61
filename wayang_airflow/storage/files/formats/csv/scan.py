"""Plans reads of CSV files."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from wayang_airflow.core.errors import DataError, PlanError
from wayang_airflow.core.machine import job_threads
from wayang_airflow.plan.sources import Split
from wayang_airflow.storage.files import values
from wayang_airflow.storage.files.compression import CHUNK_BYTES
from wayang_airflow.storage.files.formats.csv import FORMULAS_NOTE, Csv
from wayang_airflow.storage.files.formats.csv.columns import ColumnGuess, may_have_commas, spelling_of
from wayang_airflow.storage.files.formats.csv.header import Header, read_header
from wayang_airflow.storage.files.formats.csv.reading import Cells, CsvFile, CsvPart, Typed
from wayang_airflow.storage.files.schema_inference import Block, OpenSurveyed, Span, Surveyed, ahead

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.storage.files.folders.listing import DataFile
    from wayang_airflow.storage.files.sources import FileSource

_MOST_THREADS = 8
_FIRST_VALUES = 200


class OpenCsv(OpenSurveyed):
    def __init__(
        self, options: Csv, source: FileSource, files: Sequence[DataFile], env: JobEnvironment
    ) -> None:
        self._options, self.encoding = options, options.encoding
        #: Whether something shows that we did not write the files.
        self._is_export = bool(options.skip_rows or options.skip_footer)
        self._guesses: dict[str, ColumnGuess] = {}
        self._guessed: dict[str, Typed] = {}
        self._empty_rows: dict[int, int] = {}
        self._first: tuple[str, frozenset[str]] | None = None
        super().__init__(source, files, env)
        for name, arrow in self.declared.items():
            if not values.has_text(arrow) and not pa.types.is_binary(arrow):
                raise PlanError(f'Column "{name}" is declared as {arrow}, which CSV cannot hold. Use str.')
        self._in_files = frozenset(name for s in self.schemas if s is not None for name in s.names)
        self._keeps_empty_rows = self._decide_on_empty_rows()

    def _given_names(self, number: int) -> tuple[str, ...] | None:
        if self.noted:
            return tuple(self.noted[number].names)
        if self._options.header:
            return None
        in_folders = dict(self.files[number].partition)
        return tuple(name for name in self.source.wanted_columns() or () if name not in in_folders)

    def _options_of(self, number: int) -> Csv:
        """A file that we wrote has the decimal mark that we noted, whatever its neighbours have."""
        layout = self.file_layouts[number] if self.noted else None
        mark = layout and (layout.schema.metadata or {}).get(b"decimal")
        return replace(self._options, decimal=mark.decode(), thousands=None) if mark else self._options

    def _header(self, number: int) -> Header:
        header = read_header(self.text(number), self._options_of(number), self._given_names(number))
        self._is_export |= header.has_return
        return header

    def _glance(self, numbers: list[int]) -> dict[int, pa.Schema]:
        headers = dict(self.each_file(self._header, numbers))
        for number, header in headers.items():
            self._check_names(number, header)
        return self._schemas(headers)

    def _zoned(self, names: Sequence[str]) -> dict[str, bool]:
        if form := self._options.timestamp_format:
            return dict.fromkeys(names, "%z" in form)
        return super()._zoned(names)

    def _peek(self, number: int, names: Sequence[str]) -> Iterator[Mapping[str, Sequence[object]]]:
        file = CsvFile(self.text(number), self._options, self._header(number), is_lenient=True)
        present = [name for name in names if name in file.header.names]
        for block in file.blocks() if present else ():
            batch = file.cells(block, present, {}).batch
            yield {name: batch.column(name).drop_null()[:_FIRST_VALUES].to_pylist() for name in present}

    def _check_names(self, number: int, header: Header) -> None:
        """A file with no header among the others would lose its first row, and give NULLs for the rest."""
        if header.names:
            self._first = self._first or (self.files[number].file.url, frozenset(header.names))
            if self._first[1].isdisjoint(header.names):
                raise DataError(
                    f"{self.files[number].file.url} shares no column with {self._first[0]}. "
                    "Check their headers, or read them apart."
                )

    def _schemas(self, headers: dict[int, Header]) -> dict[int, pa.Schema]:
        schemas = {header: self._schema(header) for header in set(headers.values())}
        return {number: schemas[header] for number, header in headers.items()}

    def _survey(self, numbers: list[int]) -> dict[int, pa.Schema]:
        headers: dict[int, Header] = {}
        for number, (file, blocks) in self.each_file(self._start, numbers):
            headers[number] = file.header
            self.surveyed[number] = Surveyed()
            self._check_names(number, file.header)
            if file.header.names:
                self._survey_file(number, file, blocks)
        self._settle_guesses()
        return self._schemas(headers)

    def _start(self, number: int) -> tuple[CsvFile, Iterator[Block]]:
        """With its first block fetched."""
        file = CsvFile(self.text(number), self._options, self._header(number), bool(self.source.bad_lines))
        blocks = file.blocks()
        return file, itertools.chain(list(itertools.islice(blocks, 1)), blocks)

    def _survey_file(self, number: int, file: CsvFile, blocks: Iterator[Block]) -> None:
        names, wanted = file.header.names, self.source.wanted_columns()
        types = self._known_types(number)
        options = self._options_of(number)
        spelling = spelling_of(options)
        checked = {n: (types[n], spelling) for n in names if n in types and file.is_lenient}
        guessed = [name for name in names if name not in types and (wanted is None or name in wanted)]
        delimiter, decimals = file.header.grammar.delimiter, self.source.decimal_columns()
        is_open = may_have_commas(options, delimiter)
        any_decimal = values.ANY_DECIMAL, replace(spelling, or_commas=is_open)
        checked.update((name, any_decimal) for name in guessed if name in decimals)
        if is_open and not self.noted:  # a declared type does not say what the point in 1.200 is
            numbers = [name for name in names if name in types and values.is_number(types[name])]
            guessed += [name for name in numbers if wanted is None or name in wanted]
        for name in guessed:
            if name not in self._guesses:
                self._guesses[name] = ColumnGuess(self._options, delimiter, name in decimals)
        guesses = {name: self._guesses[name] for name in guessed}

        def split(block: Block) -> tuple[Cells, set[str], set[str]]:
            open_ones = [name for name in guessed if not guesses[name].is_text]
            cells = file.cells(block, list(dict.fromkeys([*checked, *open_ones])) or names[:1], checked)
            quoted = file.wholly_quoted(cells, [n for n in open_ones if not guesses[n].has_bare_values])
            return cells, quoted, file.with_empty_text(cells, open_ones)

        is_large = file.text.file.size > CHUNK_BYTES
        threads = min(job_threads(self.env.configuration), _MOST_THREADS) if is_large else 1
        for cells, quoted, are_text in ahead(split, blocks, threads):
            self.note(number, cells.block, cells.batch.num_rows, cells.bad)
            self._empty_rows[number] = self._empty_rows.get(number, 0) + cells.empty_rows
            work = [
                (guesses[name], strings, name in quoted, name in are_text)
                for name, strings in zip(cells.batch.schema.names, cells.batch.columns)
                if name in guesses
            ]
            list(ahead(lambda each: ColumnGuess.add(*each), work, threads))

    def _known_types(self, number: int) -> dict[str, pa.DataType]:
        noted = self.noted[number] if self.noted else pa.schema([])
        return {**dict(zip(noted.names, noted.types)), **self.declared}

    def _settle_guesses(self) -> None:
        has_commas = self._has_decimal_commas()
        guesses = {name: guess for name, guess in self._guesses.items() if name not in self.declared}
        self._guessed = {name: guess.typed(has_commas) for name, guess in guesses.items()}
        for name in self.source.decimal_columns():
            if name in self._guessed and not pa.types.is_decimal(self._guessed[name][0]):
                raise DataError(
                    f'Column "{name}" of {self.target} is declared as Decimal, but its numbers mix decimal '
                    "points and commas, or need more than 38 digits. Pass decimal=, or declare it as "
                    "pa.decimal128(38, 2), to see on which line."
                )
        for name, guess in guesses.items():
            cause = guess.near_miss
            if has_commas and (value := guess.marks[0].get(".")):
                cause = (
                    f"{value!r}, while the file's numbers have decimal commas. Declare it in column_types: "
                    "as float to read numbers, or as str."
                )
            if cause and guess.has_bare_values and self._guessed[name][0] == pa.string():
                self.env.warn(f'Column "{name}" of {self.target} stays text, as it holds {cause}')

    def _has_decimal_commas(self) -> bool:
        """Raises where a number such as 1.200 can be read in two ways, and no other tells which."""
        marks = {name: guess.marks for name, guess in self._guesses.items()}
        has_points = any("." in sure for sure, _ in marks.values())
        # Beside decimal points, a quoted "1,2" is text.
        has_commas = any(
            ("," in marks[name][0] or guess.shows_commas) and (guess.has_bare_values or not has_points)
            for name, guess in self._guesses.items()
        )
        for name, (_, doubtful) in marks.items():
            for mark, value in doubtful.items():
                if not (has_points or has_commas) or (mark == "." and has_commas):
                    raise DataError(
                        f'In column "{name}" of {self.target}, the "{mark}" in {value} may mark decimals or '
                        f'thousands. Say which with decimal="{mark}" or thousands="{mark}".'
                    )
        return has_commas

    def _schema(self, header: Header) -> pa.Schema:
        """Spreadsheets save columns that have neither a name nor a value."""
        unused = {name for name in header.unnamed if name in self._guesses and self._guesses[name].is_blank}
        types = {**{name: arrow for name, (arrow, _) in self._guessed.items()}, **self.declared}
        return pa.schema([(name, types.get(name, pa.null())) for name in header.names if name not in unused])

    def _decide_on_empty_rows(self) -> bool:
        """Where every column is text, a row of NULLs has no other spelling."""
        keeps = self._options.keep_empty_rows
        if keeps is None:
            types = [field.type for field in self.type.schema if field.name in self._in_files]
            is_text = all(arrow in (pa.string(), pa.null()) for arrow in types)
            # What a spreadsheet saves on a day with no rows says nothing of the columns' types.
            is_blank_sheet = self._is_export and not self._saw_rows()
            keeps = bool(self.noted) or (is_text and not (is_blank_sheet and any(self._empty_rows.values())))
            if (count := sum(self._empty_rows.values())) and not keeps:
                self.env.warn(
                    f"{count:,} empty row(s) of {self.target} were skipped. To read them as rows of NULLs, "
                    "pass keep_empty_rows=True; False skips them without this warning."
                )
        for number, count in self._empty_rows.items():
            self.surveyed[number].rows += count * keeps
        return keeps

    def _part(self, number: int, schema: pa.Schema, span: Span | None, size: int) -> Split:
        known, surveyed = self._known_types(number), self.surveyed.get(number)
        is_lenient = self.source.bad_lines is not None
        options = self._options_of(number)
        spelling = spelling_of(options)
        typed = {name: (arrow, spelling) for name, arrow in known.items() if is_lenient}
        if is_lenient:
            typed.update((n, self._guessed[n]) for n in self.source.decimal_columns() if n in self._guessed)
        for field in schema:
            typed[field.name] = self._guessed.get(field.name) or (
                known.get(field.name, field.type),
                spelling,
            )
        guessed = [f.name for f in schema if f.name in self._guessed and f.type != pa.string()]
        layout = self.file_layouts[number]
        return CsvPart(
            self.text(number),
            options,
            self._given_names(number),
            tuple(schema.names),
            typed,
            is_lenient,
            self._keeps_empty_rows,
            is_clean=surveyed is not None and surveyed.is_clean,
            known=self._in_files,
            guesses={name: self._guesses[name] for name in guessed if surveyed is None},
            refuses_new_columns=self.schemas[number] is None and self.source.wanted_columns() is None,
            is_escaped=bool(layout and FORMULAS_NOTE.encode() in (layout.schema.metadata or {})),
            span=span,
            size=size,
        )
