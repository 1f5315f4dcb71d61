"""Writes CSV that reads back the same: NULL is an empty field, and doubtful text is quoted."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.storage.files.columns import values
from wayang_airflow.storage.files.columns.arrays import (
    joined_bytes,
    stacked,
    text,
    texts,
    unstacked,
)
from wayang_airflow.storage.files.columns.signs import Signs
from wayang_airflow.storage.files.formats.base import Output
from wayang_airflow.storage.files.formats.csv import formulas
from wayang_airflow.storage.files.formats.csv.conventions import (
    FORMULAS_NOTE,
    QUOTED_ENDS,
    QUOTED_SIGNS,
    QUOTED_STARTS,
)
from wayang_airflow.storage.files.formats.encoded import Encoded, EncodedOutput, encode_batches
from wayang_airflow.storage.files.text.encodings import Transcoder

if TYPE_CHECKING:
    from wayang_airflow.storage.files.formats.csv import Csv

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LIKE_A_VALUE = (
    r"(?:[-.\d][-+.,/':\d TZUCeEAPM]*|(?i:true|false|-?nan|-?inf|-?infinity))$"
    rf"|(?:\d\d?[- ])?(?i:{'|'.join(_MONTHS)})[A-Za-z]{{0,6}}[- ][\d, ]*\d{{4}}"
)
# Text that starts with a letter needs a closer look only if it starts as one of these does.
_WORDS = (*_MONTHS, "true", "false", "nan", "inf", "sep=")
_TEXT_STARTS = f"{QUOTED_STARTS}|{_LIKE_A_VALUE}"
# Each step has a fixed cost for a column, such as compiling a pattern.
_FEW_ROWS = 8192


@contextmanager
def csv_output(stream: IO[bytes], schema: pa.Schema, options: Csv) -> Iterator[Output]:
    output = EncodedOutput(stream, Transcoder(options.encoding))
    if options.header and schema.names:
        rows = _RowSpeller(schema, options)
        output.write(Encoded(0, [rows.header(schema.names)], rows.escaped))
    yield output


def csv_lines(schema: pa.Schema, options: Csv, table: pa.Table) -> Encoded:
    """In UTF-8."""
    rows = _RowSpeller(schema, options)
    return encode_batches(rows.encode, table)._replace(escaped=rows.escaped)


def _alike(batch: pa.RecordBatch) -> Iterable[list[int]]:
    """The numbers of the columns to spell at once: those of one type, where they are short."""
    groups: dict[object, list[int]] = {}
    for number, arrow in enumerate(batch.schema.types):
        groups.setdefault(arrow if batch.num_rows < _FEW_ROWS else number, []).append(number)
    return groups.values()


class _RowSpeller:
    def __init__(self, schema: pa.Schema, options: Csv) -> None:
        #: How many formulas it has escaped.
        self.escaped = 0
        self._options, self._is_noted = options, FORMULAS_NOTE.encode() in (schema.metadata or {})
        self._delimiter = options.delimiter or ","
        self._null = next(iter(options.null_values), "")

    def header(self, names: list[str]) -> bytes:
        fields = self._text(texts(names), QUOTED_STARTS)
        return (self._delimiter.join(fields.to_pylist()) + "\n").encode()

    def encode(self, batch: pa.RecordBatch) -> pa.Buffer:
        by_number: dict[int, pa.Array] = {}
        for numbers in _alike(batch):
            by_number.update(unstacked(self._fields(stacked(batch.select(numbers).columns)), numbers))
        fields = [by_number[number] for number in range(batch.num_columns)]
        if not self._null and all(column.null_count for column in batch.columns):
            self._mark_rows_of_nulls(batch, fields)
        # Each line gets one delimiter too many, which becomes its end. A second join would copy them all.
        lines = pc.binary_join_element_wise(
            *fields, text(""), text(self._delimiter), null_handling="replace", null_replacement=self._null
        )
        _, offsets, data = lines.buffers()
        np.frombuffer(data, np.uint8)[np.frombuffer(offsets, np.int32, len(lines), 4) - 1] = ord("\n")
        return joined_bytes(lines)

    def _fields(self, column: pa.Array) -> pa.Array:
        if pa.types.is_string(column.type):
            return self._text(column, _TEXT_STARTS)
        spelled = values.to_text(column)
        mark = self._options.decimal or "."
        if mark != "." and (pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)):
            spelled = pc.replace_substring(spelled, ".", mark)
            if mark != self._delimiter and not self._null and self._delimiter not in "+-":
                return spelled
            return self._quoted(spelled)
        return self._quoted(spelled) if self._null or self._delimiter in " +-.:" else spelled

    def _text(self, strings: pa.Array, starts: str) -> pa.Array:
        """Text that matches `starts` needs quotes. Quicker tests first find the few to look at closely."""
        odd = Signs(strings).rows_unlike_prose(_WORDS)
        few = strings.filter(odd)
        matches = pc.match_substring_regex(few, f"^(?:{starts}|'*{formulas.SIGN})")
        if not matches.true_count:
            return self._quoted(strings)
        odd, few, count = pc.replace_with_mask(odd, odd, matches), few.filter(matches), 0
        if self._options.escape_formulas:
            few, count = formulas.escape(few, reversibly=self._is_noted)
        self.escaped += count
        if count or self._is_noted:
            strings = pc.replace_with_mask(strings, odd, few)
        doubtful = pc.replace_with_mask(odd, odd, pc.match_substring_regex(few, f"^(?:{starts})"))
        return self._quoted(strings, doubtful)

    def _quoted(self, strings: pa.Array, doubtful: pa.BooleanArray | None = None) -> pa.Array:
        signs = Signs(strings)
        needs_quotes = signs.rows_with(QUOTED_SIGNS + self._delimiter, at_end=QUOTED_ENDS)
        if doubtful is not None:
            needs_quotes = pc.or_(needs_quotes, doubtful)
        if self._null:
            needs_quotes = pc.or_(needs_quotes, pc.equal(strings, text(self._null)))
        if not needs_quotes.true_count:
            return strings
        doubled = pc.replace_substring(strings, '"', '""') if signs.present('"') else strings
        quotes = pc.if_else(needs_quotes, text('"'), text(""))
        return pc.binary_join_element_wise(quotes, doubled, quotes, text(""))

    def _mark_rows_of_nulls(self, batch: pa.RecordBatch, fields: list[pa.Array]) -> None:
        """A row of only delimiters would pass for a spreadsheet's empty row. Outside text, "" is NULL too."""
        typed = [n for n, arrow in enumerate(batch.schema.types) if arrow not in (pa.string(), pa.null())]
        if typed:
            number = min(typed, key=lambda n: batch.column(n).null_count)
            all_null = functools.reduce(pc.and_, (column.is_null() for column in batch.columns))
            fields[number] = pc.if_else(all_null, text('""'), fields[number])
