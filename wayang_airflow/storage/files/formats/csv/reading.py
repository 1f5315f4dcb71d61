"""CSV as batches. Arrow splits the fields; Python goes through a block only if something in it is odd."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from wayang_airflow.storage.files.columns import values
from wayang_airflow.storage.files.columns.arrays import integer, texts, without_rows
from wayang_airflow.storage.files.columns.values import Spelling
from wayang_airflow.storage.files.formats.csv.column_types import ColumnReading
from wayang_airflow.storage.files.formats.csv.columns import (
    NULL_WORDS,
    ONLY_TEXT,
    CsvColumns,
    Fact,
    Profiler,
    blanks_as_null,
    may_have_commas,
    spelling_of,
)
from wayang_airflow.storage.files.formats.csv.footer import doubt_about_end, without_footer
from wayang_airflow.storage.files.formats.csv.header import COMMA_NUMBER, Header, read_header
from wayang_airflow.storage.files.formats.csv.type_warnings import misfit
from wayang_airflow.storage.files.records import respelled
from wayang_airflow.storage.files.text import lines
from wayang_airflow.storage.files.text.bad_lines import BadLine
from wayang_airflow.storage.files.text.blocks import Block, Findings, RecordFile, numbered
from wayang_airflow.storage.files.text.encodings import (
    invalid_utf8_at,
    not_encoded,
)
from wayang_airflow.storage.files.text.lines import Span, TextFile
from wayang_airflow.types.arrays import arrow_buffer

if TYPE_CHECKING:
    from wayang_airflow.storage.files.formats.csv import Csv

# A short line so near the end may be part of a footer.
_FOOTER_BYTES = 200
_TAIL_BYTES = 1 << 20
_ESCAPE_REMEDY = r'If a backslash stands before each quote within a field, as Spark writes, pass escape="\\".'


class _WellQuoted(Block):
    """One whose quotes need no second look."""


@dataclass
class Cells:
    """The good records of a block."""

    block: Block
    #: Every value as text.
    batch: pa.RecordBatch
    #: The records as Arrow read them.
    data: bytes
    #: Each row's line and text, once the block has been gone through in Python.
    rows: list[tuple[int, bytes]] | None = None
    bad: list[BadLine] = field(default_factory=list)
    #: Rows that had no value at all, and whether they are among the good ones.
    empty_rows: int = 0
    keeps_empty_rows: bool = False
    typed: dict[str, pa.Array] = field(default_factory=dict)


@dataclass(frozen=True)
class CsvFile(RecordFile):
    text: TextFile
    options: Csv
    #: The names that we wrote, or those of a file with no header.
    given_names: tuple[str, ...] | None
    #: The header of the source's first file.
    usual_header: Header | None
    #: The types that were declared or noted, and the columns declared as Decimal.
    types: Mapping[str, pa.DataType]
    decimals: Sequence[str]
    #: The source's columns, if it names them.
    wanted: Sequence[str] | None
    #: The columns of the files before it, whose capitals count.
    earlier_names: Collection[str]
    #: Whether bad lines are left out, and not an error.
    is_lenient: bool
    #: Whether we wrote it into a folder, and whether with its formulas escaped.
    noted: bool
    is_escaped: bool

    @property
    def header(self) -> Header:
        """Not a cached_property, whose lock would make the threads of all files wait for one another."""
        if "_header" not in vars(self):
            vars(self)["_header"] = read_header(self.text, self.options, self.given_names, self.usual_header)
        header: Header = vars(self)["_header"]
        return header

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        return respelled(self.header.names, self.earlier_names)

    @functools.cached_property
    def numbers(self) -> dict[str, str]:
        """What Arrow calls each column, since it cannot hold every name."""
        return {name: str(number) for number, name in enumerate(self.names)}

    @property
    def delimiters(self) -> frozenset[str]:
        """Its delimiter, unless it has too few columns to show one."""
        return frozenset(self.header.grammar.delimiter if len(self.names) > 1 else "")

    @property
    def may_have_commas(self) -> bool:
        return may_have_commas(self.options, self.header.grammar.delimiter)

    def wanted_names(self) -> list[str]:
        return [name for name in self.names if self.wanted is None or name in self.wanted]

    def blocks(self, size: int | None = None) -> Iterator[Block]:
        header = self.header
        return self._to_end(self.text, header.line, header.offset, size) if header.names else iter(())

    def blocks_in(self, span: Span) -> Iterator[Block]:
        blocks = self._to_end if span.end >= self.text.file.size else self._cut
        return blocks(self.text.within(span, self.header.offset), span.line or 1, 0, None)

    def warnings(self) -> list[str]:
        size = self.text.file.size
        is_long = size > _TAIL_BYTES and self.text.is_plain()
        last = self.blocks_in(Span(size - _TAIL_BYTES, size)) if is_long else self.blocks()
        return [*super().warnings(), *(block.warning for block in last if block.warning)]

    def _to_end(self, text: TextFile, line: int, offset: int, size: int | None) -> Iterator[Block]:
        """Adds an empty block to warn of a footer that is read, or of a row that is taken for one."""
        grammar, footer = self.header.grammar, bytearray()
        if count := self.options.skip_footer:
            whole = text.blocks(grammar.last_record_end, offset, size)
            rows = without_footer(whole, count, grammar, not self.options.keep_empty_rows, footer.extend)
            blocks = numbered(rows, line, offset)
        else:
            blocks = self._cut(text, line, offset, size)
        last = Block(b"", self.header.line, self.header.offset)
        for last in blocks:
            yield last
        if not self.noted and (doubt := doubt_about_end(last.data, bytes(footer), self.header)):
            end = last.offset + len(last.data)
            yield Block(b"", last.line, end, warning=f"{self.text.file.url} {doubt}")

    def _cut(self, text: TextFile, line: int, offset: int, size: int | None) -> Iterator[Block]:
        """Finding where a block's last record ends mostly shows that it is well quoted, too."""
        grammar, is_well_quoted = self.header.grammar, False

        def last_record_end(data: bytes) -> int:
            nonlocal is_well_quoted
            end = lines.last_line_end(data)
            is_well_quoted = end > 0 and grammar.quotes_pair_up(data, end)
            return end if is_well_quoted else grammar.last_record_end(data)

        for block in numbered(text.blocks(last_record_end, offset, size), line, offset):
            yield _WellQuoted(block.data, block.line, block.offset) if is_well_quoted else block
            is_well_quoted = False

    def _is_well_quoted(self, block: Block) -> bool:
        return isinstance(block, _WellQuoted) or self.header.grammar.is_well_quoted(block.data)

    def can_split(self) -> bool:
        return not self.options.skip_footer and self.text.is_plain()

    def dialect_of(self, block: Block) -> Hashable | None:
        if block.warning or not self._is_well_quoted(block):  # another file's quote could close it
            return None
        return self.header, self.options.decimal, self.is_escaped, tuple(self.types.items())

    def reading_of(self, name: str, arrow: pa.DataType) -> ColumnReading:
        """For a column whose type is not guessed."""
        return ColumnReading(self.types.get(name, arrow), spelling_of(self.options))

    def checked_readings(self) -> dict[str, ColumnReading]:
        """Of the columns whose values decide whether a line is bad, whether or not they are read."""
        spelling = spelling_of(self.options)
        any_decimal = ColumnReading(values.ANY_DECIMAL, replace(spelling, or_commas=self.may_have_commas))
        checked = {name: any_decimal for name in self.decimals if name not in self.types}
        if self.is_lenient:
            checked.update((name, ColumnReading(arrow, spelling)) for name, arrow in self.types.items())
        return {name: reading for name, reading in checked.items() if name in self.numbers}

    def inspect(self, block: Block, so_far: CsvColumns) -> Findings:
        # A declared type does not say what the point in 1.200 is.
        is_open = self.may_have_commas and not self.noted
        names = [
            name
            for name in self.wanted_names()
            if not so_far.of(name).is_text
            and (name not in self.types or (is_open and values.is_number(self.types[name])))
        ]
        cells = self.cells(block, names, self.checked_readings())
        return Findings(
            self.profiles(cells, names, so_far)[0], cells.batch.num_rows, cells.empty_rows, cells.bad
        )

    def profiles(
        self, cells: Cells, columns: Sequence[str], so_far: CsvColumns
    ) -> tuple[CsvColumns, dict[str, dict[Spelling, pa.Array]]]:
        """Of these columns in one block, with the values that were parsed on the way."""
        columns = [name for name in columns if not so_far.of(name).is_text]
        quoted = self._wholly_quoted(
            cells, [name for name in columns if Fact.UNQUOTED not in so_far.of(name).facts]
        )
        are_text = self._with_empty_text(cells, columns).difference(self.decimals)
        found, parsed = dict.fromkeys(are_text, ONLY_TEXT), {}
        for name in columns:
            if name not in are_text:
                profiler = Profiler(self.options, self.header.grammar.delimiter, name in self.decimals)
                found[name], parsed[name] = profiler(
                    cells.batch.column(name), so_far.of(name), name in quoted
                )
        return CsvColumns({name: found[name] for name in columns}), parsed

    def cells(
        self,
        block: Block,
        columns: Sequence[str],
        typed: Mapping[str, ColumnReading],
        keeps_empty_rows: bool = False,
    ) -> Cells:
        """`columns` as text, and those that are `typed` as values too. All must be in the header."""
        columns = list(dict.fromkeys([*columns, *typed])) or self.names[:1]
        cells = self._split_quickly(block, columns) or self._split_with_care(block, columns, keeps_empty_rows)
        return self.parsed(cells, typed)

    def parsed(self, cells: Cells, typed: Mapping[str, ColumnReading]) -> Cells:
        while unfit := self._parse(cells, typed):
            if cells.rows is None:
                cells = self._split_with_care(cells.block, cells.batch.schema.names, cells.keeps_empty_rows)
            assert cells.rows is not None
            cells.bad += [BadLine(self.text.file.url, *cells.rows[row], *why) for row, why in unfit.items()]
            if not self.is_lenient:
                break
            cells.batch = without_rows(cells.batch, unfit)
            cells.rows = [row for number, row in enumerate(cells.rows) if number not in unfit]
        cells.bad.sort()
        if cells.bad and not self.is_lenient:
            raise cells.bad[0].error()
        return cells

    def _parse(self, cells: Cells, typed: Mapping[str, ColumnReading]) -> dict[int, tuple[str, str]]:
        """Fills in `cells.typed`, or says which rows do not fit, why, and for which value."""
        for name, reading in typed.items():
            strings, arrow, spelling = cells.batch.column(name), reading.type, reading.spelling
            parsed = None if reading.has_null_words else values.try_parse(strings, arrow, spelling)
            if parsed is None:
                words = NULL_WORDS if reading.has_null_words else self.options.null_values
                strings = blanks_as_null(strings, words)
                parsed = values.try_parse(strings, arrow, spelling)
            if parsed is None:
                rows = itertools.islice(
                    values.unfit_rows(strings, arrow, spelling), None if self.is_lenient else 1
                )
                wrong = {row: strings[row].as_py() for row in rows}
                return {row: (misfit(name, value, arrow, spelling), value) for row, value in wrong.items()}
            cells.typed[name] = parsed
        return {}

    def _split_quickly(self, block: Block, columns: Sequence[str]) -> Cells | None:
        grammar, data = self.header.grammar, block.data
        if grammar.trim or grammar.has_escapes(data):
            return None
        if invalid_utf8_at(data) is not None or not self._is_well_quoted(block):
            return None
        try:
            batch = self.split(data, columns)
        except pa.ArrowInvalid:
            return None
        has_nulls = all(column.null_count for column in batch.columns)
        if has_nulls and (len(self.names) == 1 or grammar.has_empty_rows(data)):
            return None
        return Cells(block, batch, data)

    def _split_with_care(self, block: Block, columns: Sequence[str], keeps_empty_rows: bool) -> Cells:
        grammar, width = self.header.grammar, len(self.header.names)
        rows, kept, bad, empty_rows, line = [], [], [], 0, block.line
        for start, end, fields in grammar.records(block.data):
            record, problem = block.data[start:end], None
            is_empty = fields is not None and not (
                any(fields) if len(fields) == width else b"".join(fields).strip()
            )
            if fields is None:
                remedy = _quote_remedy(record, self.options)
                problem = f"a quoted field is not closed, or has more after its closing quote. {remedy}"
            elif is_empty and (len(fields) != width or not keeps_empty_rows):
                empty_rows += len(fields) == width
            elif len(fields) != width:
                remedy = _width_remedy(record, fields, width, len(block.data) - end, self.options)
                problem = f"there are {len(fields)} field(s), not {width}. {remedy}"
            elif invalid_utf8_at(record) is not None:
                problem = not_encoded("utf-8")
            else:
                rows.append((line, record))
                empty_rows += is_empty
                fields = list(map(grammar.doubled, fields)) if grammar.has_escapes(record) else fields
                kept.append(grammar.delimiter.encode().join(fields) + b"\n")
            if problem:
                bad.append(BadLine(self.text.file.url, line, record, problem))
                if not self.is_lenient:
                    break
            line += lines.count_lines(record)
        data = b"".join(kept)
        return Cells(block, self.split(data, columns), data, rows, bad, empty_rows, keeps_empty_rows)

    def split(self, data: bytes, columns: Sequence[str]) -> pa.RecordBatch:
        """Well-quoted records as text."""
        if not data:
            return pa.RecordBatch.from_arrays([texts([])] * len(columns), list(columns))
        grammar = self.header.grammar
        numbers = [self.numbers[name] for name in columns]
        table = csv.read_csv(
            # Arrow skips this first line, and with it does not take a value's start for a BOM.
            pa.BufferReader(arrow_buffer(b"\n", data)),
            csv.ReadOptions(
                column_names=list(self.numbers.values()),
                skip_rows=1,
                block_size=len(data) + 2,
                use_threads=False,
            ),
            csv.ParseOptions(
                delimiter=grammar.delimiter,
                quote_char=grammar.quote or False,
                newlines_in_values=True,
                ignore_empty_lines=len(self.header.names) > 1,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(numbers, pa.string()),
                include_columns=numbers,
                null_values=["", *self.options.null_values],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                check_utf8=False,
            ),
        )
        whole = [c.chunk(0) if c.num_chunks == 1 else pa.concat_arrays([texts([]), *c.chunks]) for c in table]
        return pa.RecordBatch.from_arrays(whole, list(columns))

    def _wholly_quoted(self, cells: Cells, columns: Sequence[str]) -> set[str]:
        """Those of `columns` that have no value without quotes in this block."""
        grammar = self.header.grammar
        if not (
            columns and grammar.quote and self.header.quotes_mean_text and grammar.has_quotes(cells.data)
        ):
            return set()
        # With each quote tripled, a quoted field stays one, and its value starts with a quote.
        marked = self.split(cells.data.replace(grammar.quote.encode(), grammar.quote.encode() * 3), columns)
        blanked = (blanks_as_null(column, NULL_WORDS) for column in marked.columns)
        are_quoted = (pc.starts_with(column, grammar.quote) for column in blanked)
        return {name for name, each in zip(columns, are_quoted) if not each.false_count}

    def _with_empty_text(self, cells: Cells, columns: Sequence[str]) -> set[str]:
        """Those of `columns` that hold "" as a value, and not as the mark of a row of NULLs."""
        grammar = self.header.grammar
        if not (columns and self.header.quotes_mean_text and grammar.has_quotes(cells.data)):
            return set()
        counts = {name: _empty_texts(cells.batch.column(name)) for name in columns}
        marks = grammar.count_marked_rows(cells.data) if any(counts.values()) else 0
        return {name for name, count in counts.items() if count > marks}


def _empty_texts(strings: pa.Array) -> int:
    return pc.equal(pc.binary_length(strings), integer(0)).true_count


def _quote_remedy(record: bytes, options: Csv) -> str:
    if _may_be_escaped(record, options):
        return _ESCAPE_REMEDY
    return "Double the quotes within a field; if quotes mean nothing in this file, pass quote=None."


def _may_be_escaped(record: bytes, options: Csv) -> bool:
    return options.escape is None and options.quote is not None and f"\\{options.quote}".encode() in record


def _width_remedy(record: bytes, fields: list[bytes], width: int, bytes_after: int, options: Csv) -> str:
    if _may_be_escaped(record, options):
        return _ESCAPE_REMEDY
    if width == 1 and COMMA_NUMBER.fullmatch(record):
        return 'If it is one number, pass decimal=","; if not, mend the line.'
    if len(fields) < width and bytes_after < _FOOTER_BYTES:
        return "Mend the line, or check the delimiter; leave a footer out with skip_footer."
    return "Mend the line, or check the delimiter."
