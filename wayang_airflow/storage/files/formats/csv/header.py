"""What the start of a CSV file tells: its delimiter, its column names, and where its rows begin."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from wayang_airflow.core.errors import DataError, LimitError
from wayang_airflow.core.properties import storage
from wayang_airflow.storage.files.compression import format_suffix
from wayang_airflow.storage.files.formats.csv.conventions import DELIMITERS, NEEDS_QUOTES
from wayang_airflow.storage.files.formats.csv.first_rows import looks_like_data, title_rows
from wayang_airflow.storage.files.formats.csv.grammar import Grammar, RawRecord
from wayang_airflow.storage.files.text import lines
from wayang_airflow.storage.files.text.encodings import (
    invalid_utf8_at,
    not_encoded,
)
from wayang_airflow.storage.files.text.lines import TextFile
from wayang_airflow.types.record import positional_names

if TYPE_CHECKING:
    from wayang_airflow.storage.files.formats.csv import Csv

_ROWS_LOOKED_AT = 50
# Excel's way to name the delimiter.
_SEP_LINE = re.compile(rb'"?sep=([^\w\r\n"\0\x80-\xff])"?[,;\t]*(?:\r\n|\n|\r)', re.IGNORECASE)
_BLANK_LINES = re.compile(rb"[ \t,;|\r\n]*[\r\n]")
_SKIPPED_ROWS = "lines that look like rows, as skip_rows says"
COMMA_NUMBER = re.compile(rb"\s*[-+]?[\d.]*(?:,\d+)?(?:[eE][-+]?\d+)?\s*")


@dataclass(frozen=True)
class Header:
    grammar: Grammar
    #: Empty for a file with no lines.
    names: tuple[str, ...]
    #: Where the rows begin in the text, and on which line.
    offset: int
    line: int
    #: The columns whose names we made up.
    unnamed: frozenset[str] = frozenset()
    #: Whether the file quotes only where it must, so that "12" is text.
    quotes_mean_text: bool = False
    #: Whether the names end in a carriage return, as in no file that we write.
    has_return: bool = False
    #: What is neither names nor values, for the explanation.
    passed_over: tuple[str, ...] = ()
    #: The bytes before the rows, if they alone say that another file is laid out alike.
    spelled: bytes | None = None


def read_header(
    text: TextFile, options: Csv, given_names: Sequence[str] | None, usual: Header | None
) -> Header:
    """`given_names` are those that we wrote the file with, or those of a file with no header."""
    chunks, data = text.chunks(lines.HEAD_BYTES), b""
    while True:
        wanted, is_all = max(lines.HEAD_BYTES, 4 * len(data)), False
        while len(data) < wanted and not is_all:
            chunk = next(chunks, None)
            data, is_all = data + (chunk or b""), chunk is None
        if usual is not None and usual.spelled is not None and data.startswith(usual.spelled):
            return usual
        if header := _Start(text, options, data, is_all).header(given_names):
            return header
        if len(data) > text.limits.line_bytes:
            raise text.too_long(text.place(0))


class _Start:
    def __init__(self, text: TextFile, options: Csv, data: bytes, is_all: bool) -> None:
        self._text, self._options, self._data, self._is_all = text, options, data, is_all
        self._delimiter, self._at = options.delimiter, 0
        ends = [end.end() for end in itertools.islice(lines.LINE_END.finditer(data), options.skip_rows)]
        if options.skip_rows:
            self._at = ends[-1] if len(ends) == options.skip_rows else len(data)
        self._skipped = [line for line in data[: self._at].splitlines() if line.strip(b" \t,;|")]
        if named := _SEP_LINE.match(data, self._at):
            self._delimiter, self._at = self._delimiter or named[1].decode(), named.end()
        self._has_header = options.header is not False
        if self._has_header and (blank := _BLANK_LINES.match(data, self._at)):
            self._at = blank.end()

    def header(self, given_names: Sequence[str] | None) -> Header | None:
        """None when it takes more of the file to tell."""
        grammar, rows = self._detected(given_names)
        if not rows and not self._is_all:
            return None
        if not self._has_header:
            count = next((len(fields) for _, _, fields in rows if fields), 0)
            names = tuple(given_names or positional_names(count))
            self._check_count(len(names))
            passed_over = (_SKIPPED_ROWS,) if self._skips_rows(grammar, rows) else ()
            return Header(grammar, names, self._at, self._line(self._at), passed_over=passed_over)
        if not rows and len(self._skipped) > 1:
            raise self._error(
                0,
                f"there is no header below the {self._options.skip_rows} lines that skip_rows skips. If this "
                "file has fewer lines above its header, read it apart, or leave skip_rows out.",
            )
        if not rows:
            return Header(grammar, (), len(self._data), self._line(len(self._data)))
        return self._named(grammar, rows, given_names)

    def _skips_rows(self, grammar: Grammar, rows: list[RawRecord]) -> bool:
        last = next(grammar.records(self._skipped[-1])).fields if self._skipped else None
        below = _fields_of(rows)
        return bool(last and len(last) == len((below or [last])[0]) and looks_like_data(grammar, last, below))

    def _named(self, grammar: Grammar, rows: list[RawRecord], given_names: Sequence[str] | None) -> Header:
        title = 0 if given_names else self._title(grammar, rows)
        passed_over = [f"{self._line(rows[title].start) - 1} line(s) above the header"] if title else []
        (start, end, fields), below = rows[title], _fields_of(rows[title + 1 :])
        if fields is None:
            raise self._error(start, "the header has a stray quote. Mend it, or pass quote=None.")
        if b"\0" in self._data[start:end]:
            raise self._error(
                start, 'the header holds NUL bytes. Name the encoding, as in encoding="utf-16-le".'
            )
        if invalid_utf8_at(self._data[start:end]) is not None:
            raise self._error(start, not_encoded("utf-8"))
        self._check_count(len(fields))
        spelled = [(grammar.value(f) if grammar.is_quoted(f) else f.strip()).decode() for f in fields]
        if given_names and [n.lstrip("'") for n in spelled] == [n.lstrip("'") for n in given_names]:
            return Header(grammar, tuple(given_names), end, self._line(end))  # as before escape_formulas
        if self._options.header is None and looks_like_data(grammar, fields, below):
            raise self._error(
                start,
                "the first line looks like a row of values, not like names. If the file has no header, "
                "pass header=False; if these are its names, pass header=True.",
            )
        quoted = [name for name, field in zip(spelled, fields) if grammar.is_quoted(field)]
        is_bare = len(quoted) < sum(map(bool, fields)) or all(map(re.compile(NEEDS_QUOTES).search, quoted))
        if extra := _trailing_fields(fields, below):
            spelled = [*spelled, ""] if extra > 0 else spelled[:-1]
            passed_over.append(f"a delimiter at the end of {'each row' if extra > 0 else 'the header'}")
        names = _distinct([name or made for name, made in zip(spelled, positional_names(len(spelled)))])
        unnamed = frozenset(name for name, given in zip(names, spelled) if not given)
        is_usual = below and not passed_over and self._data[end - 1 : end] == b"\n"
        return Header(
            grammar,
            names,
            end,
            self._line(end),
            unnamed=unnamed,
            quotes_mean_text=is_bare,
            has_return=b"\r" in self._data[end - 2 : end],
            passed_over=tuple(passed_over),
            spelled=self._data[:end] if is_usual else None,
        )

    def _rows(self, grammar: Grammar) -> list[RawRecord]:
        """The first that are not empty."""
        whole = self._data if self._is_all else self._data[: grammar.last_record_end(self._data)]
        found = (
            row
            for row in grammar.records(whole, self._at)
            if row.fields is None or b"".join(row.fields).strip()
        )
        return list(itertools.islice(found, _ROWS_LOOKED_AT))

    def _detected(self, given_names: Sequence[str] | None) -> tuple[Grammar, list[RawRecord]]:
        """The delimiter that splits the first line, and most of the others into as many fields."""
        if self._delimiter is None and self._is_one_column_with_commas(given_names):
            return self._trimmed(";")
        usual = "\t" if format_suffix(self._text.file.key) in (".tsv", ".tab") else ","
        signs = [sign for sign in DELIMITERS if sign == usual or sign.encode() in self._data]
        tried = [self._trimmed(sign) for sign in ([self._delimiter] if self._delimiter else signs)]
        fits = {grammar: self._fit(grammar, rows) for grammar, rows in tried}
        tried.sort(key=lambda pair: (fits[pair[0]], pair[0].delimiter == usual), reverse=True)
        (best, rows), fit = tried[0], fits[tried[0][0]]
        if len(tried) > 1 and fit[0] and fit == fits[tried[1][0]] and best.delimiter != "\t":
            raise self._error(
                self._at,
                f"both {best.delimiter!r} and {tried[1][0].delimiter!r} could be the delimiter. "
                f"Say which, as in delimiter={best.delimiter!r}.",
            )
        return best, rows

    def _is_one_column_with_commas(self, given_names: Sequence[str] | None) -> bool:
        """One column shows no semicolon, and its decimal commas would pass for delimiters."""
        if self._options.decimal != "," and self._options.thousands != ".":
            return False
        if given_names:
            return len(given_names) == 1
        rows = self._rows(Grammar(",", self._options.quote, escape=self._options.escape))
        if not (self._has_header and rows and len(rows[0].fields or ()) == 1):
            return False
        below = [self._data[start:end] for start, end, fields in rows[1:] if len(fields or ()) > 1]
        return bool(below and COMMA_NUMBER.fullmatch(below[0]))

    def _trimmed(self, delimiter: str) -> tuple[Grammar, list[RawRecord]]:
        """People who type "a, b, c" mean no spaces."""
        grammar = Grammar(delimiter, self._options.quote, bool(self._options.trim), self._options.escape)
        rows = self._rows(grammar)
        first = rows[0].fields if rows else None
        if self._options.trim is None and first and first[1:] and all(f[:1] == b" " for f in first[1:]):
            grammar = replace(grammar, trim=True)
            rows = self._rows(grammar)
        return grammar, rows

    def _fit(self, grammar: Grammar, rows: list[RawRecord]) -> tuple[bool, float, int]:
        """Whether it splits the header, the share of rows that agree, and their width. Greater is better."""
        counts = [len(row.fields or ()) for row in rows]
        title, is_sure = self._titles(grammar, rows)
        first = title if is_sure else 0
        width = counts[first] if counts else 0
        if width < 2:  # one column, or a title
            most = max((counts.count(count) for count in counts if count > 1), default=0)
            return False, most / len(counts) if 2 * most >= len(counts) > 0 else 0, 0
        alike = counts[first:].count(width)
        if rows[0].fields and _trailing_fields(rows[0].fields, _fields_of(rows[1:])):
            alike = len(counts)
        # In a row of values, a decimal comma can make more fields than the delimiter does.
        return True, alike / len(counts), width if self._has_header else 0

    def _titles(self, grammar: Grammar, rows: list[RawRecord]) -> tuple[int, bool]:
        first = rows[0].fields if rows else None
        is_widest = (
            first
            and grammar.value(first[-1]).strip()
            and all(len(r.fields or ()) <= len(first) for r in rows)
        )
        if not self._has_header or is_widest:
            return 0, False
        cells = [[grammar.value(field).strip() for field in fields or ()] for _, _, fields in rows]
        after_gaps = {n for n in range(1, len(rows)) if rows[n].start > rows[n - 1].end}
        return title_rows(cells, after_gaps)

    def _title(self, grammar: Grammar, rows: list[RawRecord]) -> int:
        """How many of `rows` stand above the header."""
        title, is_sure = self._titles(grammar, rows)
        if title and not is_sure:
            line = self._line(rows[title].start)
            raise self._error(
                rows[0].start,
                f"this may be a title, or a header with too few names, since line {line} has more fields. "
                f"If line {line} is the header, pass skip_rows={line - 1}; if not, pass another delimiter.",
            )
        return title

    def _check_count(self, columns: int) -> None:
        if columns > self._text.limits.columns:
            raise LimitError(
                f"{self._text.file.url} has {columns:,} columns, more than {self._text.limits.columns:,}. "
                f"If that is right, raise {storage.COLUMNS.key}."
            )

    def _line(self, offset: int) -> int:
        return 1 + lines.count_lines(self._data[:offset])

    def _error(self, offset: int, problem: str) -> DataError:
        return DataError(f"{self._text.file.url}, line {self._line(offset)}: {problem}")


def _fields_of(rows: Sequence[RawRecord]) -> list[list[bytes]]:
    return [row.fields for row in rows if row.fields]


def _trailing_fields(names: list[bytes], rows: list[list[bytes]]) -> int:
    """1 if the rows end in a delimiter and the header does not; -1 for the reverse."""
    longer = sum(len(row) == len(names) + 1 and not row[-1].strip() for row in rows)
    shorter = 0 if names[-1].strip() else sum(len(row) == len(names) - 1 for row in rows)
    if 2 * max(longer, shorter) <= len(rows):
        return 0
    return 1 if longer > shorter else -1


def _distinct(names: list[str]) -> tuple[str, ...]:
    """A name that comes again gets _1, _2 and so on."""
    taken, distinct, last = set(names), {}, dict.fromkeys(names, 0)
    for name in names:
        chosen = name
        while chosen in distinct or (chosen != name and chosen in taken):
            last[name] += 1
            chosen = f"{name}_{last[name]}"
        distinct[chosen] = name
    return tuple(distinct)
