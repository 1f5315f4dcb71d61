"""Rows as a table of text, for `show`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa

_WIDEST = 40


def as_text(table: pa.Table) -> str:
    """Each column's name, type and values."""
    columns = [
        [_cell(text) for text in (field.name, field.type, *values)]
        for field, values in zip(table.schema, (column.to_pylist() for column in table.columns))
    ]
    widths = [max(map(len, column)) for column in columns]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns)]
    lines.insert(2, "  ".join("-" * width for width in widths))
    return "\n".join(lines)


def _cell(value: Any) -> str:
    text = "NULL" if value is None else str(value)
    # A line break would split the row, and an escape code would steer the terminal.
    text = text if text.isprintable() else repr(text)
    return text if len(text) <= _WIDEST else text[: _WIDEST - 3] + "..."
