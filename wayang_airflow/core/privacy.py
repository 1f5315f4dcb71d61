"""How messages speak of data. They reach logs and XCom, so they give the shape of a value, not the value."""

from __future__ import annotations

from typing import Any

_LONGEST_PATTERN = 24
_LONGEST_VALUE = 200


def shape(value: Any) -> str:
    """A value with its letters and digits masked.

    >>> shape("ann@example.org"), shape("12,50 kr"), shape(2.5)
    ('text like "aaa@aaaaaaa.aaa"', 'text like "99,99 aa"', 'a value like 9.9')
    """
    if value is None:
        return "NULL"
    if isinstance(value, bytes):
        return f"{len(value)} bytes"
    if isinstance(value, list | tuple | dict):
        return f"a {type(value).__name__} of length {len(value)}"
    text = str(value)
    masked = "".join(map(_masked, text[:_LONGEST_PATTERN])) + "..." * (len(text) > _LONGEST_PATTERN)
    return f'text like "{masked}"' if isinstance(value, str) else f"a value like {masked}"


def revealed(message: str, value: Any) -> str:
    """The message with its value, for `wayang.core.show-values`."""
    shown = repr(value)
    return f"{message} The value: {shown[:_LONGEST_VALUE]}{'...' * (len(shown) > _LONGEST_VALUE)}"


def _masked(character: str) -> str:
    if character.isdigit():
        return "9"
    return character if character.isascii() and character.isprintable() and not character.isalpha() else "a"
