"""Regular expressions. A bound call's second argument is a literal pattern for Python's `re`."""

from __future__ import annotations

import functools
import re

import pyarrow as pa

from wayang_airflow.core.errors import suggest
from wayang_airflow.expressions.casts import make, option, textual
from wayang_airflow.expressions.functions.entry import Function
from wayang_airflow.expressions.functions.site import Site
from wayang_airflow.expressions.nodes import Expr, Lit
from wayang_airflow.expressions.values import BOOLEAN, INT64, STRING, Mismatch, literal, type_of

# The pieces of a pattern that Polars spells in another way than Python, and those that could hide them.
_PATTERN_PIECE = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:\^?\w+:\]|[^\]\\])*\]|\(\?<(?=\w)|\$", re.DOTALL)
_SET_PIECE = re.compile(r"\\.|\[:(\^?\w+):\]|(&&|--|~~)", re.DOTALL)
_NAMED_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r"\t\x20",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": r"\x21-\x7e",
    "lower": "a-z",
    "print": r"\x20-\x7e",
    "punct": r"\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e",
    "space": r"\t-\r\x20",
    "upper": "A-Z",
    "word": "0-9A-Za-z_",
    "xdigit": "0-9A-Fa-f",
}
_REFERENCE = re.compile(r"\$(?:(\$)|([0-9]+|[A-Za-z_]\w*)|\{(\w+)\})")


def _in_a_set(piece: re.Match[str]) -> str:
    if piece[2]:
        raise Mismatch(
            f"{piece[2]} in [{piece.string} could be an operation on sets, which patterns here lack",
            "List the characters that you mean, with a backslash before each of & - and ~.",
        )
    if piece[1] and piece[1] not in _NAMED_CLASSES:
        raise Mismatch(f"A pattern has no class {piece[0]}", suggest(piece[1], _NAMED_CLASSES))
    return _NAMED_CLASSES[piece[1]] if piece[1] else piece[0]


def _pattern(expr: Expr) -> re.Pattern[str]:
    """A pattern in Python's spelling. `$` is the very end of the text, unless the multi-line flag is on."""
    if not isinstance(expr, Lit):
        raise Mismatch("A regular expression cannot be a column", "Pass plain text, or literal=True.")
    written = option(expr, str, "A pattern")
    spellings = {"(?<": "(?P<", r"\z": r"\Z"}
    if not re.search(r"\(\?[a-z]*m", written):
        spellings["$"] = r"\Z"

    def respelled(found: re.Match[str]) -> str:
        piece = found[0]
        return "[" + _SET_PIECE.sub(_in_a_set, piece[1:]) if piece[0] == "[" else spellings.get(piece, piece)

    try:
        return re.compile(_PATTERN_PIECE.sub(respelled, written))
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
    return make(function, result, textual(text), _pattern(pattern).pattern)


def _extract(text: Expr, pattern: Expr, group: Expr) -> Expr:
    compiled = _pattern(pattern)
    index = _group(compiled, option(group, int, "The group_index"))
    return make("regex_extract", STRING, textual(text), compiled.pattern, index)


def _find(text: Expr, pattern: Expr) -> Expr:
    flags, rest = re.split(r"\A((?:\(\?[a-zA-Z]+\))*)", _pattern(pattern).pattern, maxsplit=1)[1:]
    before = make("regex_extract", STRING, textual(text), rf"{flags}\A((?s:.*?))(?:{rest})", 1)
    if re.search(r"\\[1-9]", rest):
        raise Mismatch("The pattern of find cannot refer to a group by number", "Name it: (?P<a>.)(?P=a).")
    return make("len_chars", INT64, before)


def _replace(function: str, text: Expr, pattern: Expr, value: Expr) -> Expr:
    """After the pattern come the replacement's pieces: texts, and the numbers of groups."""
    compiled, replacement = _pattern(pattern), option(value, str, "The replacement for a pattern")
    pieces: list[str | int] = []
    position = 0
    for found in _REFERENCE.finditer(replacement):
        pieces += [replacement[position : found.start()], found[1] or _group(compiled, found[2] or found[3])]
        position = found.end()
    return make(function, STRING, textual(text), compiled.pattern, *pieces, replacement[position:])


def _extracted(text: str, pattern: str, group: int) -> str | None:
    return found[group] if (found := re.search(pattern, text)) else None


def _replaced(count: int, text: str, pattern: str, *pieces: str | int) -> str:
    def replacement(found: re.Match[str]) -> str:
        return "".join(piece if isinstance(piece, str) else found[piece] or "" for piece in pieces)

    return re.sub(pattern, replacement, text, count=count)


def _captures_sql(site: Site) -> str:
    fields = (
        f"'{field.name}', {site.fill(f'regexp_extract({{0}}, {{pattern}}, {number})')}"
        for number, field in enumerate(type_of(site.call), 1)
    )
    return f"named_struct({', '.join(fields)})"


def _like_sql(site: Site) -> str:
    return f"({site.dialect.key(site.args[0], STRING)} LIKE {site.args[1]})"


FUNCTIONS = [
    Function(
        "regex_contains",
        bind=functools.partial(_search, "regex_contains", BOOLEAN),
        python=lambda text, pattern: re.search(pattern, text) is not None,
    ),
    Function(
        "regex_count",
        bind=functools.partial(_search, "regex_count", INT64),
        python=lambda text, pattern: len(re.findall(pattern, text)),
    ),
    # (text, pattern, literal group): NULL for no match, or for a group that took no part in it.
    Function("regex_extract", bind=_extract, python=_extracted),
    # Likewise, but empty text in place of NULL; and the list of that for every match.
    Function("regex_group", sql="regexp_extract({0}, {pattern}, CAST({2} AS INTEGER))"),
    Function("regex_groups", sql="regexp_extract_all({0}, {repeated_pattern}, CAST({2} AS INTEGER))"),
    # (text, pattern): a struct of each group's `regex_group`, for an engine that finds them in one search.
    Function("regex_captures", sql=_captures_sql),
    Function("regex_split"),
    Function("regex_find", bind=_find),
    Function(
        "regex_replace",
        bind=functools.partial(_replace, "regex_replace"),
        python=functools.partial(_replaced, 1),
    ),
    Function(
        "regex_replace_all",
        bind=functools.partial(_replace, "regex_replace_all"),
        python=functools.partial(_replaced, 0),
    ),
    Function("escaped", bind=lambda text: literal(re.escape(option(text, str, "The text to look for")))),
    Function("verbatim", bind=lambda text: literal(option(text, str, "The replacement").replace("$", "$$"))),
    # (text, literal pattern of SQL's LIKE, in which a backslash escapes)
    Function("like", sql=_like_sql),
]
