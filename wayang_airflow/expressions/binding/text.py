"""Binds `Column.str` and `.list`. Most methods become a few simple functions, so a dialect says little."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

import pyarrow as pa

from wayang_airflow.expressions.casts import cast, expect, make, option
from wayang_airflow.expressions.nodes import Expr, Lit
from wayang_airflow.expressions.values import BOOLEAN, INT64, STRING, Mismatch, literal, type_of

#: What Python's `str.strip` removes.
WHITE_SPACE = (
    "\t\n\x0b\x0c\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007"
    "\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000"
)
_LONGEST = 2**30
_WIDEST_PADDING = 1_000_000
# The pieces of a pattern that Polars spells in another way than Python, and those that could hide them.
_PATTERN_PIECE = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?<(?=\w)|\$", re.DOTALL)
_REFERENCE = re.compile(r"\$(?:(\$)|(\d+)|\{(\w+)\})")


def _text(expr: Expr, what: str = "A .str method") -> Expr:
    return expect(expr, ["string"], what, STRING)


def _of_texts(function: str, result: pa.DataType, *args: Expr) -> Expr:
    return make(function, result, *map(_text, args))


def _position(expr: Expr, what: str, optional: bool = False) -> int:
    value = option(expr, int, what, optional)
    return _LONGEST if value is None else max(-_LONGEST, min(int(value), _LONGEST))


def _strip(function: str, text: Expr, characters: Expr) -> Expr:
    chosen = option(characters, str, "The characters to strip", optional=True)
    if chosen == "":
        return _text(text)
    return make(function, STRING, _text(text), WHITE_SPACE if chosen is None else chosen)


def _substring(text: Expr, start: Expr, length: Expr) -> Expr:
    """`start` counts from 0. Neither number is negative."""
    return make("substring", STRING, _text(text), cast(start, INT64), cast(length, INT64))


def _from_end(text: Expr, count: int) -> Expr:
    """The position `count` before the end, or 0."""
    length = make("len_chars", INT64, _text(text))
    is_long = make("gt", BOOLEAN, length, count)
    return make("case", INT64, is_long, make("sub", INT64, length, count), 0)


def _slice(text: Expr, offset: Expr, length: Expr) -> Expr:
    start, size = _position(offset, "A slice's offset"), _position(length, "A slice's length", optional=True)
    if size < 0:
        raise Mismatch(f"A slice cannot have the length {size}", "Use .str.head(-n) to drop the end.")
    if start >= 0:
        return _substring(text, literal(start), literal(size))
    first = _from_end(text, -start)
    return _substring(text, first, make("sub", INT64, _from_end(text, max(-start - size, 0)), first))


def _head(text: Expr, n: Expr) -> Expr:
    count = _position(n, "The n of head")
    return _substring(text, literal(0), literal(count) if count >= 0 else _from_end(text, -count))


def _tail(text: Expr, n: Expr) -> Expr:
    count = _position(n, "The n of tail")
    return _substring(text, _from_end(text, count) if count >= 0 else literal(-count), literal(_LONGEST))


def _width(length: Expr) -> int:
    width = int(option(length, int, "The length to pad to"))
    if not 0 <= width <= _WIDEST_PADDING:
        raise Mismatch(f"Cannot pad to {width} characters", f"Use 0 to {_WIDEST_PADDING:,}.")
    return width


def _pad(function: str, text: Expr, length: Expr, fill: Expr) -> Expr:
    if len(option(fill, str, "The fill_char")) != 1:
        raise Mismatch("The fill_char must be one character", 'Pass one, such as "0".')
    return make(function, STRING, _text(text), _width(length), fill)


def _zfill(text: Expr, length: Expr) -> Expr:
    sign, digits = _head(text, literal(1)), _tail(text, literal(-1))
    signed = make("concat", STRING, sign, make("pad_start", STRING, digits, max(_width(length) - 1, 0), "0"))
    has_sign = make("is_in", BOOLEAN, sign, "+", "-")
    return make("case", STRING, has_sign, signed, make("pad_start", STRING, _text(text), length, "0"))


def _split(text: Expr, by: Expr) -> Expr:
    if not option(by, str, "The separator of split"):
        raise Mismatch("Cannot split on empty text", 'Pass a separator, such as ",".')
    return make("split", pa.list_(STRING), _text(text), by)


def _pattern(expr: Expr) -> re.Pattern[str]:
    """A pattern in Python's spelling. `$` is the very end of the text, unless the multi-line flag is on."""
    if not isinstance(expr, Lit):
        raise Mismatch("A regular expression cannot be a column", "Pass plain text, or literal=True.")
    written = option(expr, str, "A pattern")
    spellings = {"(?<": "(?P<", r"\z": r"\Z"}
    if not re.search(r"\(\?[a-z]*m", written):
        spellings["$"] = r"\Z"
    try:
        return re.compile(_PATTERN_PIECE.sub(lambda piece: spellings.get(piece[0], piece[0]), written))
    except (re.error, RecursionError, OverflowError) as error:
        raise Mismatch(
            f"{written!r} is not a regular expression: {error}", "Correct it, or pass literal=True."
        ) from None


def _group(pattern: re.Pattern[str], name: str | int) -> int:
    index = int(name) if str(name).isdecimal() else pattern.groupindex.get(str(name), -1)
    if not 0 <= index <= pattern.groups:
        raise Mismatch(
            f"The pattern {pattern.pattern!r} has no group {name}",
            "Put the part in brackets; 0 is the whole match, and $$ a dollar sign.",
        )
    return index


def _search(function: str, result: pa.DataType, text: Expr, pattern: Expr) -> Expr:
    return make(function, result, _text(text), _pattern(pattern).pattern)


def _extract(text: Expr, pattern: Expr, group: Expr) -> Expr:
    compiled = _pattern(pattern)
    index = _group(compiled, option(group, int, "The group_index"))
    return make("regex_extract", STRING, _text(text), compiled.pattern, index)


def _find(text: Expr, pattern: Expr) -> Expr:
    flags, rest = re.split(r"\A((?:\(\?[a-zA-Z]+\))*)", _pattern(pattern).pattern, maxsplit=1)[1:]
    before = make("regex_extract", STRING, _text(text), rf"{flags}\A((?s:.*?))(?:{rest})", 1)
    if re.search(r"\\[1-9]", rest):
        raise Mismatch("The pattern of find cannot refer to a group by number", "Name it: (?P<a>.)(?P=a).")
    return make("len_chars", INT64, before)


def _list(items: Expr) -> Expr:
    return expect(items, ["list"], "A .list method", pa.list_(STRING))


def _item(items: Expr, index: Expr) -> Expr:
    """The engines count from 1."""
    items, position = _list(items), _position(index, "The index of get")
    return make("list_get", type_of(items).value_type, items, position + (position >= 0))


def _replace(function: str, text: Expr, pattern: Expr, value: Expr) -> Expr:
    """After the pattern come the replacement's pieces: texts, and the numbers of groups."""
    compiled, replacement = _pattern(pattern), option(value, str, "The replacement for a pattern")
    pieces: list[str | int] = []
    position = 0
    for found in _REFERENCE.finditer(replacement):
        pieces += [replacement[position : found.start()], found[1] or _group(compiled, found[2] or found[3])]
        position = found.end()
    return make(function, STRING, _text(text), compiled.pattern, *pieces, replacement[position:])


RULES: dict[str, Callable[..., Expr]] = {
    **{name: functools.partial(_of_texts, name, INT64) for name in ("len_chars", "len_bytes")},
    **{name: functools.partial(_of_texts, name, STRING) for name in ("upper", "lower", "replace_all")},
    **{name: functools.partial(_of_texts, name, STRING) for name in ("title", "reverse")},
    **{n: functools.partial(_of_texts, n, BOOLEAN) for n in ("starts_with", "ends_with", "contains")},
    **{name: functools.partial(_strip, name) for name in ("strip", "lstrip", "rstrip")},
    **{name: functools.partial(_pad, name) for name in ("pad_start", "pad_end")},
    **{name: functools.partial(_replace, name) for name in ("regex_replace", "regex_replace_all")},
    "substring": _substring,
    "slice": _slice,
    "head": _head,
    "tail": _tail,
    "zfill": _zfill,
    "split": _split,
    "regex_contains": functools.partial(_search, "regex_contains", BOOLEAN),
    "regex_count": functools.partial(_search, "regex_count", INT64),
    "regex_extract": _extract,
    "regex_find": _find,
    "list_len": lambda items: make("list_len", INT64, _list(items)),
    "list_get": _item,
    "escaped": lambda text: literal(re.escape(option(text, str, "The text to look for"))),
    "verbatim": lambda text: literal(option(text, str, "The replacement").replace("$", "$$")),
}
