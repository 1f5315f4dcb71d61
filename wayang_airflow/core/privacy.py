"""How messages speak of data. They reach logs and XCom, so they give the shape of a value, not the value."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from wayang_airflow.core.errors import DataError, WayangError

_LONGEST_PATTERN = 24
_LONGEST_VALUE = 200
# What is hidden already, a type or a place, none of which is data; or else a word, with its inner signs.
_WORD = re.compile(
    r"<[a9][^\s<>]*>|(?i:decimal\d*|numeric|varchar)\(\d+(?:, ?\d+)?\)|(?:line|position|Errno|with base) \d+"
    r'|column "[^"]*"'
    r"|(\w+(?:[-@.'+:/]\w+)*)"
)
_OPENING_QUOTE = re.compile(r"""(?<!\w)['"]""")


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
    masked = _pattern(str(value))
    return f'text like "{masked}"' if isinstance(value, str) else f"a value like {masked}"


def revealed(message: str, value: Any) -> str:
    """The message with its value, for `wayang.core.show-values`."""
    shown = repr(value)
    rest = "..." if len(shown) > _LONGEST_VALUE else ""
    return f"{message} The value: {shown[:_LONGEST_VALUE]}{rest}"


def _masked(character: str) -> str:
    if character.isdigit():
        return "9"
    return character if character.isascii() and character.isprintable() and not character.isalpha() else "a"


def words(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in re.findall(r"\w+", text)}


def hide_words(text: str, is_hidden: Callable[[re.Match[str]], bool]) -> str:
    """
    >>> hide_words("no user ann@example.org here", lambda word: "@" in word[0])
    'no user <aaa@aaaaaaa.aaa> here'
    """
    return _WORD.sub(lambda word: f"<{_pattern(word[0])}>" if word[1] and is_hidden(word) else word[0], text)


def spelled_as_value(quoted: Sequence[tuple[int, int]]) -> Callable[[re.Match[str]], bool]:
    """Whether a word is a number, an address or within one of the `quoted` spans."""
    return lambda word: word[0][0].isdigit() or "@" in word[0] or any(a < word.start() < b for a, b in quoted)


def without_values(text: str) -> str:
    """What an engine or a database said of a value. Further lines repeat the value or the row.

    >>> without_values("Could not convert 'Ann 7' to DECIMAL(9,2)")
    "Could not convert '<aaa> <9>' to DECIMAL(9,2)"
    """
    line = text.strip().partition("\n")[0]
    return hide_words(line, spelled_as_value([*_quoted(line)]))


def value_in(text: str) -> str:
    """The value that an engine's message quotes; the whole message where that is unclear."""
    start, end = next(_quoted(text), (0, 0))
    return text[start + 1 : end] if end and text.count(text[start]) == 2 else text


def _quoted(text: str) -> Iterator[tuple[int, int]]:
    """From each quote to the last of its kind, as engines do not escape those within a value."""
    for quote in _OPENING_QUOTE.finditer(text):
        is_closed = text.count(quote[0]) % 2 == 0
        yield quote.start(), text.rfind(quote[0]) if is_closed else len(text)


def guard(error: BaseException, show_values: bool) -> None:
    """Every error passes here as it leaves a job.

    A DataError may repeat the text of a library's error that caused it: the values in that text are hidden,
    and the cause, which a logged traceback would print, is dropped.
    """
    if not isinstance(error, WayangError) or not error.args:
        return
    if isinstance(error, DataError):
        for cause in list(causes(error)):
            said = str(cause).strip().rstrip(".")
            if not isinstance(cause, WayangError) and said in str(error) and without_values(said) != said:
                error.args = (str(error).replace(said, without_values(said)),)
                error.value = value_in(said) if error.value is None else error.value
        if not show_values:
            error.__cause__ = error.__context__ = None
    if show_values and error.value is not None and not str(error).endswith(revealed("", error.value)):
        error.args = (revealed(str(error), error.value),)


def causes(error: BaseException) -> Iterator[BaseException]:
    """All that a traceback of `error` may print besides it."""
    pending, seen = [error], {id(error)}
    while pending:
        link = pending.pop()
        members = link.exceptions if isinstance(link, BaseExceptionGroup) else ()
        for cause in (link.__cause__, link.__context__, *members):
            if cause is not None and id(cause) not in seen:
                seen.add(id(cause))
                pending.append(cause)
                yield cause


def _pattern(text: str) -> str:
    pattern = "".join(map(_masked, text[:_LONGEST_PATTERN]))
    return f"{pattern}..." if len(text) > _LONGEST_PATTERN else pattern
