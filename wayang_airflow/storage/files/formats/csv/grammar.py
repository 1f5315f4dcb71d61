"""Where CSV's records and fields end. Arrow's reader accepts any quoting, so this checks it first."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.storage.files.columns.arrays import one_value
from wayang_airflow.storage.files.text.byte_search import codes_of, places_of
from wayang_airflow.storage.files.text.lines import LINE_END, last_line_end


class RawRecord(NamedTuple):
    start: int
    end: int
    #: As they are spelled. None if the quotes are wrong, and the record is then one line.
    fields: list[bytes] | None


@dataclass(frozen=True)
class Grammar:
    """A quote opens only at the start of a field; elsewhere, as in 5" disk, it is a letter."""

    delimiter: str
    quote: str | None
    #: Whether spaces around a field, outside its quotes, are dropped.
    trim: bool = False
    #: Within quotes, it makes a letter of a quote or of itself. Elsewhere it is a letter.
    escape: str | None = None

    @functools.cached_property
    def _patterns(self) -> dict[str, str]:
        """In the syntax that Python and RE2 share."""
        mark, quote = (f"\\x{ord(sign):02x}" for sign in (self.delimiter, self.quote or "\n"))
        space = " " if self.trim and self.delimiter != " " else ""
        pad = " *" if space else ""
        opened = rf"{quote}[^{quote}]*(?:{quote}{quote}[^{quote}]*)*" if self.quote else r"[^\s\S]"
        if self.escape:
            escape = f"\\x{ord(self.escape):02x}"
            letters = f"[^{quote}{escape}]*"
            opened = rf"{quote}{letters}(?:(?:{quote}{quote}|{escape}[\s\S]){letters})*"
        field = rf"{pad}(?:{opened}{quote}{pad}|[^{space}{quote}{mark}\r\n][^{mark}\r\n]*|)"
        return {
            "records": rf"\A(?:(?:{field}{mark})*{field}[\r\n])*",
            "field": rf"{field}(?=[{mark}\r\n]|\Z)",
            "open": rf"{pad}{opened}\Z",
            "empty": rf"(?:\A|[\r\n])(?:{mark}|{space or mark})+(?:[\r\n]|\z)",
        }

    @functools.cached_property
    def _field(self) -> re.Pattern[bytes]:
        return re.compile(self._patterns["field"].encode())

    def has_quotes(self, data: bytes) -> bool:
        return self.quote is not None and self.quote.encode() in data

    def has_empty_rows(self, data: bytes) -> bool:
        return pc.match_substring_regex(one_value(data, pa.binary()), self._patterns["empty"])[0].as_py()

    def count_marked_rows(self, data: bytes) -> int:
        """The rows that hold nothing but one pair of quotes."""
        mark, quote = (re.escape(sign) for sign in (self.delimiter, self.quote or ""))
        return len(re.findall(rf"[\r\n]{mark}*{quote}{quote}{mark}*(?![^\r\n])".encode(), b"\n" + data))

    def is_well_quoted(self, data: bytes) -> bool:
        if not self.has_quotes(data):
            return True
        ended = data if data.endswith((b"\n", b"\r")) else data + b"\n"
        return self.quotes_pair_up(ended, len(ended)) or self._well_quoted_end(ended) == len(ended)

    def has_escapes(self, data: bytes) -> bool:
        return self.escape is not None and self.escape.encode() in data

    @functools.cached_property
    def _is_edge(self) -> np.ndarray:
        """For each byte, whether it may stand outside a quoted field, next to its quote."""
        return np.isin(np.arange(256), list(f"{self.quote}{self.delimiter}\r\n".encode()))

    def quotes_pair_up(self, data: bytes, end: int) -> bool:
        """Whether the lines up to `end` are well quoted in the usual way, by the quotes' neighbours."""
        if not self.has_quotes(data):
            return True
        if self.has_escapes(data):
            return False
        codes, is_edge = codes_of(data, end), self._is_edge
        places = places_of(self.quote or "", codes)
        # Before a quote at the very start stands, at index -1, the last line's end.
        before, after = codes.take(places[::2] - 1), codes.take(places[1::2] + 1)
        return len(before) == len(after) and bool(is_edge.take(before).all() and is_edge.take(after).all())

    def _well_quoted_end(self, data: bytes) -> int:
        rest = pc.replace_substring_regex(one_value(data, pa.binary()), self._patterns["records"], "")
        return len(data) - rest.total_values_length

    def last_record_end(self, data: bytes) -> int:
        """0 if no record is complete."""
        end = last_line_end(data)
        if self.quotes_pair_up(data, end):
            return end
        whole_lines = data[:end]
        for start, _, fields in self.records(whole_lines, self._well_quoted_end(whole_lines)):
            if fields is None and self._is_unfinished(whole_lines, start):
                return start
        return end

    def _is_unfinished(self, data: bytes, at: int) -> bool:
        while (field := self._field.match(data, at)) and data.startswith(
            self.delimiter.encode(), field.end()
        ):
            at = field.end() + 1
        return re.compile(self._patterns["open"].encode()).match(data, at) is not None

    def records(self, data: bytes, start: int = 0) -> Iterator[RawRecord]:
        mark = self.delimiter.encode()
        while start < len(data):
            line_end = LINE_END.search(data, start)
            stop, end = line_end.span() if line_end else (len(data), len(data))
            line = data[start:stop]
            fields: list[bytes] | None = line.split(mark)
            if self.has_quotes(line):
                fields, end = self._quoted_record(data, start, mark) or (None, end)
            if fields is not None and self.trim:
                fields = [field.strip(b" ") for field in fields]
            yield RawRecord(start, end, fields)
            start = end

    def _quoted_record(self, data: bytes, at: int, mark: bytes) -> tuple[list[bytes], int] | None:
        fields = []
        while field := self._field.match(data, at):
            fields.append(field[0])
            at = field.end()
            if not data.startswith(mark, at):
                return fields, min(len(data), at + 1 + data.startswith(b"\r\n", at))
            at += 1
        return None

    def is_quoted(self, field: bytes) -> bool:
        return self.quote is not None and field.startswith(self.quote.encode())

    def value(self, field: bytes) -> bytes:
        if self.quote is None or not self.is_quoted(field):
            return field
        quote = self.quote.encode()
        if self.escape and self.has_escapes(field):
            quote, escape = re.escape(quote), re.escape(self.escape.encode())
            return re.sub(b"%s(%s|%s)|%s(%s)" % (escape, escape, quote, quote, quote), rb"\1\2", field[1:-1])
        return field[1:-1].replace(quote * 2, quote)

    def doubled(self, field: bytes) -> bytes:
        """As a file with no escape would spell it."""
        if not (self.quote and self.is_quoted(field) and self.has_escapes(field)):
            return field
        quote = self.quote.encode()
        return quote + self.value(field).replace(quote, quote * 2) + quote
