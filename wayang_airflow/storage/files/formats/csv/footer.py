"""The last lines of a file, such as a totals row: left out as it streams, or warned of."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from wayang_airflow.storage.files.formats.csv.first_rows import kind_of
from wayang_airflow.storage.files.formats.csv.grammar import Grammar
from wayang_airflow.storage.files.formats.csv.header import Header

# With the mark that DOS puts at a file's end.
_BLANK = b" \t\x1a"
_TOTAL = re.compile(
    r"(?:grand |sub|end|zwischen)?(?:total[est]?|totaal|sum|summ[ae]|gesamt(?:summe|betrag)?|insgesamt"
    r"|somm[ae]|suma|soma|toplam|razem|celkem|összesen|yhteensä|i alt|итого|всего|[合总總][计計]|합계)"
    r"(?: g[eé]n[eé]rale?)? ?:?",
    re.IGNORECASE,
)
_ROWS_COMPARED = 20


def without_footer(
    blocks: Iterable[bytes], count: int, grammar: Grammar, with_gap: bool, on_footer: Callable[[bytes], None]
) -> Iterator[bytes]:
    """Lines with no value do not count. `with_gap` also leaves out those just above the footer."""
    held: list[bytes] = []
    for block in blocks:
        if _rows_end(block, count, grammar, with_gap):
            yield from held
            held = []
        held.append(block)
    last = b"".join(held)
    if end := _rows_end(last, count, grammar, with_gap):
        yield last[:end]
    on_footer(last[end:])


def doubt_about_end(rows: bytes, footer: bytes, header: Header) -> str | None:
    """About the last of a file's `rows`, or the `footer` below them. It goes on from the file's name."""
    above = itertools.islice(_rows_backwards(rows, header.grammar), _ROWS_COMPARED)
    skipped = list(_rows_backwards(footer, header.grammar))
    last = skipped[-1] if skipped else next(above, [])
    if len(last) != len(header.names):
        return None
    if skipped and _is_ordinary(last, list(above)):
        return (
            "ends in a line that looks like its other rows, which skip_footer has left out. If that is a "
            "row, read the file without skip_footer."
        )
    if not skipped and _is_total(last, above):
        return "ends in what looks like a totals row, which was read. To leave it out, pass skip_footer=1."
    return None


def _is_ordinary(row: list[bytes], above: list[list[bytes]]) -> bool:
    return not _says_total(row) and (_kinds(row) in map(_kinds, above) if above else all(row))


def _is_total(row: list[bytes], above: Iterator[list[bytes]]) -> bool:
    """It has a number, and is the only one to say so, or to have nothing else and no first value."""
    if _says_total(row) and "number" in _kinds(row):
        others = list(above)
        return bool(others) and not any(map(_says_total, others))
    if not row[0] and set(_kinds(row)) == {"", "number"}:
        others = list(above)
        return len(others) > 1 and all(other and other[0] for other in others)
    return False


def _rows_backwards(data: bytes, grammar: Grammar) -> Iterator[list[bytes]]:
    """The values of each line that has some. A part of a longer record has none."""
    for _, line in _lines_backwards(data):
        if line.strip(_BLANK + grammar.delimiter.encode()):
            yield [grammar.value(field).strip() for field in next(grammar.records(line)).fields or ()]


def _kinds(row: list[bytes]) -> list[str]:
    return [kind_of(cell).replace("year", "number") if cell else "" for cell in row]


def _says_total(row: list[bytes]) -> bool:
    return _TOTAL.fullmatch(next(filter(None, row), b"").decode(errors="replace")) is not None


def _rows_end(data: bytes, count: int, grammar: Grammar, with_gap: bool) -> int:
    """0 if `data` has nothing above its footer."""
    mark, rows_end = grammar.delimiter.encode(), 0
    nothing = (b"", (grammar.quote or "").encode() * 2)
    for start, line in _lines_backwards(data):
        if count:
            count -= any(field.strip(_BLANK) not in nothing for field in line.split(mark))
        elif not with_gap or line.strip(_BLANK + mark):
            return rows_end
        rows_end = start
    return 0


def _lines_backwards(data: bytes) -> Iterator[tuple[int, bytes]]:
    end = len(data)
    while end >= 0:
        feed = data.rfind(b"\n", 0, end)
        start = max(feed, data.rfind(b"\r", feed + 1, end)) + 1
        yield start, data[start:end]
        end = start - (2 if data.endswith(b"\r\n", 0, start) else 1)
