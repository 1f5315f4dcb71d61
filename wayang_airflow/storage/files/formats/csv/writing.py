"""Writes CSV that reads back the same: NULL is an empty field, and doubtful text is quoted."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.storage.files import values
from wayang_airflow.storage.files.arrays import joined_bytes, text, texts
from wayang_airflow.storage.files.formats.base import Encoded, EncodedOutput, Output, encode_batches
from wayang_airflow.storage.files.formats.csv import FORMULAS_NOTE, NEEDS_QUOTES, Csv, formulas
from wayang_airflow.storage.files.lines import Encoder

_LIKE_A_VALUE = r"|^(?:[-.\d][-+.:\d TZUCeE]*|(?i:true|false|-?nan|-?inf|-?infinity))$"


@contextmanager
def csv_output(stream: IO[bytes], schema: pa.Schema, options: Csv) -> Iterator[Output]:
    output = EncodedOutput(stream, Encoder(options.encoding))
    if options.header and schema.names:
        rows = _Rows(schema, options)
        output.write(Encoded(0, [rows.header(schema.names)], rows.escaped))
    yield output


def csv_lines(schema: pa.Schema, options: Csv, table: pa.Table) -> Encoded:
    """In UTF-8."""
    rows = _Rows(schema, options)
    return encode_batches(rows.encode, table)._replace(escaped=rows.escaped)


class _Rows:
    def __init__(self, schema: pa.Schema, options: Csv) -> None:
        #: How many formulas it has escaped.
        self.escaped = 0
        self._options, self._is_noted = options, FORMULAS_NOTE.encode() in (schema.metadata or {})
        self._delimiter = options.delimiter or ","
        self._unsafe = rf"{NEEDS_QUOTES}|\x{ord(self._delimiter):02x}"
        self._null = next(iter(options.null_values), "")

    def header(self, names: list[str]) -> bytes:
        fields = self._quoted(self._escaped(texts(names)), self._unsafe)
        return (self._delimiter.join(fields.to_pylist()) + "\n").encode()

    def encode(self, batch: pa.RecordBatch) -> pa.Buffer:
        fields = [self._fields(column) for column in batch.columns]
        if not self._null and all(column.null_count for column in batch.columns):
            self._mark_rows_of_nulls(batch, fields)
        lines = pc.binary_join_element_wise(
            *fields, text(self._delimiter), null_handling="replace", null_replacement=self._null
        )
        return joined_bytes(pc.binary_join_element_wise(lines, text(""), text("\n")))

    def _fields(self, column: pa.Array) -> pa.Array:
        if pa.types.is_string(column.type):
            return self._quoted(self._escaped(column), self._unsafe + _LIKE_A_VALUE)
        spelled = values.to_text(column)
        mark = self._options.decimal or "."
        if mark != "." and (pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)):
            spelled = pc.replace_substring(spelled, ".", mark)
            if mark != self._delimiter and not self._null and self._delimiter not in "+-":
                return spelled
            return self._quoted(spelled, self._unsafe)
        return self._quoted(spelled, self._unsafe) if self._null or self._delimiter in " +-.:" else spelled

    def _escaped(self, strings: pa.Array) -> pa.Array:
        if not self._options.escape_formulas:
            return strings
        strings, count = formulas.escape(strings, reversibly=self._is_noted)
        self.escaped += count
        return strings

    def _quoted(self, strings: pa.Array, pattern: str) -> pa.Array:
        needs_quotes = pc.match_substring_regex(strings, pattern)
        if self._null:
            needs_quotes = pc.or_(needs_quotes, pc.equal(strings, text(self._null)))
        if not pc.any(needs_quotes).as_py():
            return strings
        doubled = pc.replace_substring(strings, '"', '""')
        return pc.if_else(needs_quotes, pc.binary_join_element_wise(text('"'), text('"'), doubled), strings)

    def _mark_rows_of_nulls(self, batch: pa.RecordBatch, fields: list[pa.Array]) -> None:
        """A row of only delimiters would pass for a spreadsheet's empty row. Outside text, "" is NULL too."""
        typed = [n for n, arrow in enumerate(batch.schema.types) if arrow not in (pa.string(), pa.null())]
        if typed:
            number = min(typed, key=lambda n: batch.column(n).null_count)
            all_null = functools.reduce(pc.and_, (column.is_null() for column in batch.columns))
            fields[number] = pc.if_else(all_null, text('""'), fields[number])
