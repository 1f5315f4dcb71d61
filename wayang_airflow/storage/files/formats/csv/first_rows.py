"""Tells a header from the lines of a title above it, and from a first row of values."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence

from wayang_airflow.storage.files.formats.csv.grammar import Grammar

_TITLE_ROWS = 30
_KINDS = {
    "date": re.compile(rb"(?:\d{4}[-./]\d\d?[-./]\d\d?|\d\d?[-./]\w{1,9}[-./]\d\d(?:\d\d)?)(?:[T ]\d.*)?"),
    "year": re.compile(rb"(?:19|20)\d\d"),
    "number": re.compile(rb"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?"),
}


def title_rows(rows: Sequence[Sequence[bytes]], after_gaps: Container[int]) -> tuple[int, bool]:
    """How many rows seem to stand above the header, and whether that is sure enough to pass over them.

    The header is wider than all above it, holds only names, and is as wide as the rows below it.
    """
    widths = [max((n + 1 for n, cell in enumerate(row) if cell), default=0) for row in rows]
    for at, row in enumerate(rows[: _TITLE_ROWS + 1]):
        above, rest = max(widths[:at], default=0), range(at + 1, len(rows))
        if not 0 < above < widths[at] or not _are_names(row[: widths[at]]):
            continue
        below = [n for n in rest if len(row) <= len(rows[n]) <= len(row) + 1 and widths[n] <= len(row)]
        if 2 * len(below) < len(rest) or any(widths[n] > widths[at] for n in below):
            continue
        if not rest:  # a day with no rows, or a last line that is too long
            return (at, True) if at in after_gaps or (above == 1 and widths[at] > 3) else (0, False)
        if (
            at > 2
            and widths[0] == above > 1
            and _are_names(rows[0][:above])
            and _has_values(rows[1:at], above)
        ):
            return at, False  # a table of its own
        if at in after_gaps:
            return at, True
        # Years can head columns, but a row of values can hold a year too.
        is_wide = above == 1 and widths[at] > 2
        return at, "year" not in map(kind_of, row) and (is_wide or _has_values(rows[at + 1 :], widths[at]))
    return 0, False


def _are_names(cells: Sequence[bytes]) -> bool:
    return all(cells[1:]) and all(kind_of(cell) in ("text", "year") for cell in cells)


def _has_values(rows: Sequence[Sequence[bytes]], width: int) -> bool:
    """Whether some column holds numbers or dates."""
    columns = ([row[number] for row in rows if number < len(row)] for number in range(width))
    return any(_usual_kind(column) not in ("text", None) for column in columns)


def looks_like_data(grammar: Grammar, first: Sequence[bytes], below: Sequence[Sequence[bytes]]) -> bool:
    """Whether the first row has numbers or dates where the others have, and no word where they have none."""
    rows = [row for row in below if len(row) == len(first)]
    cells = [grammar.value(field).strip() for field in first]
    if all(cell in (b"%d" % n, b"%d" % (n - 1), b"") for n, cell in enumerate(cells)) and b"0" in cells[:2]:
        return False  # pandas numbers its columns
    is_alike = False
    for number, cell in enumerate(cells):
        ours, theirs = kind_of(cell), _usual_kind([grammar.value(row[number]).strip() for row in rows])
        if grammar.is_quoted(first[number]) and ours == "number" and b"," not in cell:
            has_quotes = any(grammar.is_quoted(row[number]) for row in rows)
            ours = ours if has_quotes else "text"
        if not cell or (theirs is None and rows):
            continue
        if theirs is None:  # the only line
            is_alike |= ours == "date" or (ours == "number" and not cell.isdigit())
        elif ours == theirs or (ours, theirs) == ("number", "year"):
            is_alike |= ours != "text"
        elif theirs != "text" and (ours, theirs) != ("year", "number"):
            return False
    return is_alike


def kind_of(cell: bytes) -> str:
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(cell)), "text")


def _usual_kind(column: Sequence[bytes]) -> str | None:
    """That of most values in a column. None if it has none."""
    kinds = [kind_of(cell) for cell in column if cell]
    if "number" in kinds:
        kinds = ["number" if kind == "year" else kind for kind in kinds]
    return max(("text", *_KINDS), key=kinds.count) if kinds else None
