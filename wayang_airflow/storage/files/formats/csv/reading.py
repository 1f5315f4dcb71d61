"""CSV as batches. Arrow splits the fields; Python goes through a block only if something in it is odd."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from wayang_airflow.core.errors import DataError
from wayang_airflow.plan.sources import Split
from wayang_airflow.storage.files import lines, values
from wayang_airflow.storage.files.arrays import rows_only, text, texts, without_rows
from wayang_airflow.storage.files.bad_lines import BadLine
from wayang_airflow.storage.files.formats.csv import Csv, formulas
from wayang_airflow.storage.files.formats.csv.columns import ColumnGuess, blanks_as_null, misfit
from wayang_airflow.storage.files.formats.csv.footer import without_footer
from wayang_airflow.storage.files.formats.csv.header import COMMA_NUMBER, Header, read_header
from wayang_airflow.storage.files.lines import TextFile
from wayang_airflow.storage.files.schema_inference import Block, Span, numbered, unlike_the_sample
from wayang_airflow.storage.files.values import Spelling
from wayang_airflow.types.arrays import arrow_buffer

#: A column's type, and how the file spells it.
Typed = tuple[pa.DataType, Spelling]
# A short line so near the end may be part of a footer.
_FOOTER_BYTES = 200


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
    #: Rows that had no value at all, and were left out.
    empty_rows: int = 0
    typed: dict[str, pa.Array] = field(default_factory=dict)


@dataclass(frozen=True)
class CsvFile:
    text: TextFile
    options: Csv
    header: Header
    #: Whether bad lines are left out, and not an error.
    is_lenient: bool
    keeps_empty_rows: bool = False
    #: Whether a survey has found every line good.
    is_clean: bool = False

    def blocks(self, span: Span | None = None) -> Iterator[Block]:
        cut = self.header.grammar.last_record_end
        if span is not None:
            return numbered(replace(self.text, start=span.start, end=span.end).blocks(cut), span.line)
        blocks = self.text.blocks(cut, self.header.offset)
        if self.options.skip_footer:
            with_gap = not self.options.keep_empty_rows
            blocks = without_footer(blocks, self.options.skip_footer, self.header.grammar, with_gap)
        return numbered(blocks, self.header.line, self.header.offset)

    def cells(self, block: Block, columns: Sequence[str], typed: Mapping[str, Typed]) -> Cells:
        """`columns` as text, and those that are `typed` as values too. All must be in the header."""
        return self.parsed(
            self._split_quickly(block, columns) or self._split_with_care(block, columns), typed
        )

    def parsed(self, cells: Cells, typed: Mapping[str, Typed]) -> Cells:
        while unfit := self._parse(cells, typed):
            if cells.rows is None:
                cells = self._split_with_care(cells.block, cells.batch.schema.names)
            assert cells.rows is not None
            url = self.text.file.url
            cells.bad += [BadLine(url, *cells.rows[row], reason) for row, reason in unfit.items()]
            if not self.is_lenient:
                break
            cells.batch = without_rows(cells.batch, unfit)
            cells.rows = [row for number, row in enumerate(cells.rows) if number not in unfit]
        cells.bad.sort()
        if cells.bad and not self.is_lenient:
            raise cells.bad[0].error()
        return cells

    def _parse(self, cells: Cells, typed: Mapping[str, Typed]) -> dict[int, str]:
        """Fills in `cells.typed`, or says which rows do not fit, and why."""
        for name, (arrow, spelling) in typed.items():
            strings = cells.batch.column(name)
            parsed = values.try_parse(strings, arrow, spelling)
            if parsed is None:
                strings = blanks_as_null(strings, self.options.null_values)
                parsed = values.try_parse(strings, arrow, spelling)
            if parsed is None:
                rows = values.unfit_rows(strings, arrow, spelling, len(strings) if self.is_lenient else 1)
                return {row: misfit(name, strings[row].as_py(), arrow) for row in rows}
            cells.typed[name] = parsed
        return {}

    def _split_quickly(self, block: Block, columns: Sequence[str]) -> Cells | None:
        grammar, data = self.header.grammar, block.data
        if grammar.trim or not (
            self.is_clean or (lines.invalid_utf8_at(data) is None and grammar.is_well_quoted(data))
        ):
            return None
        try:
            batch = self.split(data, columns)
        except pa.ArrowInvalid:
            return None
        has_nulls = all(column.null_count for column in batch.columns)
        if has_nulls and (len(self.header.names) == 1 or grammar.has_empty_rows(data)):
            return None
        return Cells(block, batch, data)

    def _split_with_care(self, block: Block, columns: Sequence[str]) -> Cells:
        grammar, width = self.header.grammar, len(self.header.names)
        rows, kept, bad, empty_rows, line = [], [], [], 0, block.line
        for start, end, fields in grammar.records(block.data):
            record, problem = block.data[start:end], None
            is_empty = fields is not None and not (
                any(fields) if len(fields) == width else b"".join(fields).strip()
            )
            if fields is None:
                problem = (
                    "a quoted field is not closed, or has more after its closing quote. Double the quotes "
                    "within a field; if quotes mean nothing in this file, pass quote=None."
                )
            elif is_empty and (len(fields) != width or not self.keeps_empty_rows):
                empty_rows += len(fields) == width
            elif len(fields) != width:
                remedy = _width_remedy(record, fields, width, block.data, end)
                problem = f"there are {len(fields)} field(s), not {width}. {remedy}"
            elif lines.invalid_utf8_at(record) is not None:
                problem = lines.not_encoded("utf-8")
            else:
                rows.append((line, record))
                kept.append(grammar.delimiter.encode().join(fields) + b"\n")
            if problem:
                bad.append(BadLine(self.text.file.url, line, record, problem))
                if not self.is_lenient:
                    break
            line += lines.count_lines(record)
        data = b"".join(kept)
        return Cells(block, self.split(data, columns), data, rows, bad, empty_rows)

    def split(self, data: bytes, columns: Sequence[str]) -> pa.RecordBatch:
        """Well-quoted records as text."""
        if not data:
            return pa.RecordBatch.from_arrays([texts([])] * len(columns), list(columns))
        grammar = self.header.grammar
        # By number, since Arrow cannot hold every name.
        numbers = [self._numbers[name] for name in columns]
        table = csv.read_csv(
            # Arrow skips this first line, and with it does not take a value's start for a BOM.
            pa.BufferReader(arrow_buffer(b"\n", data)),
            csv.ReadOptions(
                column_names=list(self._numbers.values()),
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

    @functools.cached_property
    def _numbers(self) -> dict[str, str]:
        return {name: str(number) for number, name in enumerate(self.header.names)}

    def wholly_quoted(self, cells: Cells, columns: Sequence[str]) -> set[str]:
        """Those of `columns` that have no value without quotes in this block."""
        grammar = self.header.grammar
        if not (
            columns and grammar.quote and self.header.quotes_mean_text and grammar.has_quotes(cells.data)
        ):
            return set()
        # With each quote tripled, a quoted field stays one, and its value starts with a quote.
        marked = self.split(cells.data.replace(grammar.quote.encode(), grammar.quote.encode() * 3), columns)
        return {name for name in columns if pc.all(pc.starts_with(marked[name], grammar.quote)).as_py()}

    def with_empty_text(self, cells: Cells, columns: Sequence[str]) -> set[str]:
        """Those of `columns` that hold "" as a value, and not as the mark of a row of NULLs."""
        grammar = self.header.grammar
        if not (self.header.quotes_mean_text and grammar.has_quotes(cells.data)):
            return set()
        counts = {name: pc.equal(cells.batch.column(name), text("")).true_count for name in columns}
        marks = grammar.count_marked_rows(cells.data) if any(counts.values()) else 0
        return {name for name, count in counts.items() if count > marks}


def _width_remedy(record: bytes, fields: list[bytes], width: int, data: bytes, end: int) -> str:
    """`record` ends at `end` of `data`."""
    if width == 1 and COMMA_NUMBER.fullmatch(record):
        return 'If it is one number, pass decimal=","; if not, mend the line.'
    if len(fields) == width + 1 and not fields[-1]:
        return (
            "Mend the line. If every row ends in a delimiter, pass header=False, skip_rows=1 and a "
            "record_type with one more name."
        )
    if len(fields) < width and len(data) - end < _FOOTER_BYTES:
        return "Mend the line, or check the delimiter; leave a footer out with skip_footer."
    return "Mend the line, or check the delimiter."


@dataclass(frozen=True)
class CsvPart(Split):
    text: TextFile
    options: Csv
    #: The names that we wrote, or those of a file with no header.
    given_names: tuple[str, ...] | None
    #: The columns to give, if the file has them.
    columns: tuple[str, ...]
    #: Those, and any others whose values decide whether a line is bad.
    typed: Mapping[str, Typed]
    is_lenient: bool
    keeps_empty_rows: bool
    is_clean: bool
    #: All that the source reads, one of which any file must have.
    known: frozenset[str]
    #: For a file that no survey read: what the others' columns were found to hold.
    guesses: Mapping[str, ColumnGuess] = field(default_factory=dict)
    refuses_new_columns: bool = False
    #: Whether we wrote it into a folder, with its formulas escaped.
    is_escaped: bool = False
    span: Span | None = None
    size: int = 0

    def read(self) -> Iterator[pa.RecordBatch]:
        header = read_header(self.text, self.options, self.given_names)
        if not header.names:
            return
        self._check_names(header)
        file = CsvFile(self.text, self.options, header, self.is_lenient, self.keeps_empty_rows, self.is_clean)
        typed = {name: self.typed[name] for name in header.names if name in self.typed}
        columns = [name for name in self.columns if name in typed]
        for block in file.blocks(self.span):
            cells = file.cells(block, list(typed) or header.names[:1], {} if self.guesses else typed)
            if self.guesses:
                self._check_guesses(file, cells, [name for name in columns if name in self.guesses])
                cells = file.parsed(cells, typed)
            if columns:
                arrays = [cells.typed[name] for name in columns]
                if self.is_escaped:
                    arrays = [formulas.unescape(a) if a.type == pa.string() else a for a in arrays]
                yield pa.RecordBatch.from_arrays(arrays, columns)
            else:
                yield rows_only(cells.batch.num_rows)

    def _check_names(self, header: Header) -> None:
        url = self.text.file.url
        if self.known and self.known.isdisjoint(header.names):
            raise DataError(
                f"{url} has none of the columns of the other files. Check its header and delimiter."
            )
        new = [name for name in header.names if name not in self.known and name not in header.unnamed]
        if new and self.refuses_new_columns:
            raise unlike_the_sample(url, f'a column "{new[0]}"')

    def _check_guesses(self, file: CsvFile, cells: Cells, columns: list[str]) -> None:
        are_text = file.with_empty_text(cells, columns)
        for name in columns:
            guess = self.guesses[name].copy()
            guess.add(cells.batch.column(name), is_quoted=False, is_text=name in are_text)
            if guess.typed(self.typed[name][1].decimal == ",") != self.typed[name]:
                raise unlike_the_sample(
                    self.text.file.url, f'values in column "{name}" that are not {self.typed[name][0]}'
                )
