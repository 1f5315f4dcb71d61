"""Text. Most methods become a few simple functions, so a dialect says little. Lengths count code points."""

from __future__ import annotations

import functools
import hashlib
import operator
from collections.abc import Callable
from urllib.parse import quote

import pyarrow as pa

from wayang_airflow.expressions.casts import cast, make, option, position, textual
from wayang_airflow.expressions.functions.entry import Function
from wayang_airflow.expressions.functions.site import Rule, Site, chained
from wayang_airflow.expressions.nodes import Expr, Lit
from wayang_airflow.expressions.values import BOOLEAN, INT64, LONGEST, STRING, WHITE_SPACE, Mismatch, literal

_WIDEST_PADDING = 1_000_000


def _strip(function: str, text: Expr, characters: Expr) -> Expr:
    chosen = option(characters, str, "The characters to strip", optional=True)
    if chosen == "":
        return textual(text)
    return make(function, STRING, textual(text), WHITE_SPACE if chosen is None else chosen)


def _substring(text: Expr, start: Expr, length: Expr) -> Expr:
    """`start` counts from 0. Neither number is negative."""
    return make("substring", STRING, textual(text), cast(start, INT64), cast(length, INT64))


def _from_end(text: Expr, count: int) -> Expr:
    """The position `count` before the end, or 0."""
    length = make("len_chars", INT64, textual(text))
    is_long = make("gt", BOOLEAN, length, count)
    return make("case", INT64, is_long, make("sub", INT64, length, count), 0)


def _slice(text: Expr, offset: Expr, length: Expr) -> Expr:
    start, size = position(offset, "A slice's offset"), position(length, "A slice's length", optional=True)
    if size < 0:
        raise Mismatch(f"A slice cannot have the length {size}", "Use .str.head(-n) to drop the end.")
    if start >= 0:
        return _substring(text, literal(start), literal(size))
    first = _from_end(text, -start)
    return _substring(text, first, make("sub", INT64, _from_end(text, max(-start - size, 0)), first))


def _head(text: Expr, n: Expr) -> Expr:
    count = position(n, "The n of head")
    return _substring(text, literal(0), literal(count) if count >= 0 else _from_end(text, -count))


def _tail(text: Expr, n: Expr) -> Expr:
    count = position(n, "The n of tail")
    return _substring(text, _from_end(text, count) if count >= 0 else literal(-count), literal(LONGEST))


def _width(length: Expr) -> int:
    width = int(option(length, int, "The length to pad to"))
    if not 0 <= width <= _WIDEST_PADDING:
        raise Mismatch(f"Cannot pad to {width} characters", f"Use 0 to {_WIDEST_PADDING:,}.")
    return width


def _pad(function: str, text: Expr, length: Expr, fill: Expr) -> Expr:
    if len(option(fill, str, "The fill_char")) != 1:
        raise Mismatch("The fill_char must be one character", 'Pass one, such as "0".')
    return make(function, STRING, textual(text), _width(length), fill)


def _zfill(text: Expr, length: Expr) -> Expr:
    sign, digits = _head(text, literal(1)), _tail(text, literal(-1))
    signed = make("concat", STRING, sign, make("pad_start", STRING, digits, max(_width(length) - 1, 0), "0"))
    has_sign = make("is_in", BOOLEAN, sign, "+", "-")
    return make("case", STRING, has_sign, signed, make("pad_start", STRING, textual(text), length, "0"))


def _split(text: Expr, by: Expr) -> Expr:
    if not option(by, str, "The separator of split"):
        raise Mismatch("Cannot split on empty text", 'Pass a separator, such as ",".')
    return make("split", pa.list_(STRING), textual(text), by)


def _find(text: Expr, wanted: Expr) -> Expr:
    place = make("position", INT64, textual(text), option(wanted, str, "The text to look for"))
    return make("case", INT64, make("ge", BOOLEAN, place, 0), place, Lit(None, INT64))


def _count(text: Expr, wanted: Expr) -> Expr:
    """By how much shorter the text is without it. An empty text is found at each position."""
    text, size = textual(text), len(option(wanted, str, "The text to look for"))
    before, after = (
        make("len_chars", INT64, t) for t in (text, make("replace_all", STRING, text, wanted, ""))
    )
    return (
        make("floordiv", INT64, make("sub", INT64, before, after), size)
        if size
        else make("add", INT64, before, 1)
    )


def _pad_sql(function: str) -> Callable[[Site], str]:
    def write(site: Site) -> str:
        text, width = site.args[0], site.value(1)
        padded = f"{function}({text}, {width}, {site.args[2]})"
        return f"CASE WHEN length({text}) >= {width} THEN {text} ELSE {padded} END"

    return write


@functools.cache
def long_capitals() -> str:
    """The letters whose capital is more than one letter."""
    points = [*range(0x80, 0x600), *range(0x1E00, 0x2000), *range(0xFB00, 0xFB18)]
    return "".join(letter for letter in map(chr, points) if len(letter.upper()) > 1)


def _simple_upper_sql(site: Site) -> str:
    """The letters with a long capital wait in a private plane, while the engine changes the others."""
    text, letters = site.args[0], long_capitals()
    short = "".join(c.title() if len(c.title()) == 1 else c for c in letters).replace("ß", "ẞ")
    waiting = "".join(chr(0x10FF00 + index) for index in range(len(letters)))
    special, capitals, parked = map(site.dialect.text, (letters, short, waiting))
    others = site.using(f"translate({text}, {special}, {parked})").instead("upper")
    is_ascii, plain = site.instead("is_ascii", BOOLEAN), site.instead("upper")
    return f"CASE WHEN {is_ascii} THEN {plain} ELSE translate({others}, {parked}, {capitals}) END"


def _simple_lower_sql(site: Site) -> str:
    return site.using(f"translate({site.args[0]}, 'İΣ', 'iσ')").instead("lower")


def _stripping(name: str, sql: Rule) -> Function:
    """(text, literal characters)"""
    return Function(name, bind=functools.partial(_strip, name), python=getattr(str, name), sql=sql)


def _concat_str(separator: Expr, ignore_nulls: Expr, *values: Expr) -> Expr:
    between, texts = option(separator, str, "The separator"), [cast(value, STRING) for value in values]
    if not option(ignore_nulls, bool, "ignore_nulls"):
        return make("concat", STRING, "", *[part for text in texts for part in (between, text)][1:])
    led = (make("coalesce", STRING, make("concat", STRING, between, text), "") for text in texts)
    return _slice(make("concat", STRING, "", *led), literal(len(between)), literal(None))


def _digest(name: str) -> Function:
    def python(text: str) -> str:
        return hashlib.new(name, text.encode(), usedforsecurity=False).hexdigest()

    return Function(name, takes=[STRING], gives=STRING, python=python, sql=f"{name}({{0}})")


FUNCTIONS = [
    Function("concat_str", bind=_concat_str),
    Function("concat", python=lambda *parts: "".join(parts), sql=chained("||")),
    Function("len_chars", takes=[STRING], gives=INT64, python=len, sql="CAST(length({0}) AS BIGINT)"),
    Function(
        "len_bytes",
        takes=[STRING],
        gives=INT64,
        python=lambda text: len(text.encode()),
        sql="CAST(octet_length({0}) AS BIGINT)",
    ),
    Function("is_ascii", sql="(octet_length({0}) = length({0}))"),
    Function("is_alpha"),
    # As Python's. In their domain, no letter but ß becomes two, and none depends on its neighbours.
    Function("upper", takes=[STRING], gives=STRING, python=str.upper, sql="upper({0})"),
    Function("lower", takes=[STRING], gives=STRING, python=str.lower, sql="lower({0})"),
    Function("title", takes=[STRING], gives=STRING, python=str.title),
    # As DuckDB's: each letter by itself becomes one letter.
    Function("simple_upper", sql=_simple_upper_sql),
    Function("simple_lower", sql=_simple_lower_sql),
    Function("reverse", takes=[STRING], gives=STRING, python=lambda text: text[::-1], sql="reverse({0})"),
    _stripping("strip", "trim(BOTH {1} FROM {0})"),
    _stripping("lstrip", "trim(LEADING {1} FROM {0})"),
    _stripping("rstrip", "trim(TRAILING {1} FROM {0})"),
    Function(
        "starts_with",
        takes=[STRING, STRING],
        gives=BOOLEAN,
        python=str.startswith,
        sql="starts_with({0}, {1})",
    ),
    Function(
        "ends_with", takes=[STRING, STRING], gives=BOOLEAN, python=str.endswith, sql="ends_with({0}, {1})"
    ),
    Function(
        "contains", takes=[STRING, STRING], gives=BOOLEAN, python=operator.contains, sql="contains({0}, {1})"
    ),
    # As Python's `find`.
    Function("position", python=str.find, sql="CAST(position({1} IN {0}) - 1 AS BIGINT)"),
    Function("find", bind=_find),
    Function("count_matches", bind=_count),
    # An empty text to look for changes nothing.
    Function(
        "replace_all",
        takes=[STRING, STRING, STRING],
        gives=STRING,
        python=lambda text, old, new: text.replace(old, new) if old else text,
        sql="replace({0}, {1}, {2})",
    ),
    Function(
        "substring",
        bind=_substring,
        python=lambda text, start, length: text[start : start + length],
        sql="substr({0}, CAST({1} + 1 AS INTEGER), CAST({2} AS INTEGER))",
    ),
    Function("slice", bind=_slice),
    Function("head", bind=_head),
    Function("tail", bind=_tail),
    Function("pad_start", bind=functools.partial(_pad, "pad_start"), python=str.rjust, sql=_pad_sql("lpad")),
    Function("pad_end", bind=functools.partial(_pad, "pad_end"), python=str.ljust, sql=_pad_sql("rpad")),
    Function("zfill", bind=_zfill),
    # Of a text that is no longer than the width.
    Function("zero_pad", sql="lpad({0}, CAST({1} AS INTEGER), '0')"),
    Function("repeat", sql="repeat({0}, CAST({1} AS INTEGER))"),
    # At a separator that is not empty, and at each white space. The lists may hold empty texts.
    Function("split", bind=_split, python=str.split),
    Function(
        "split_at_spaces",
        sql=lambda site: site.apply("regex_split", site.call.type, (site.args[0], STRING), literal(r"\s")),
    ),
    Function(
        "url_encode",
        takes=[STRING],
        gives=STRING,
        python=functools.partial(quote, safe=""),
        sql="url_encode({0})",
    ),
    # Of the text in UTF-8, as hexadecimal digits.
    *map(_digest, ("md5", "sha1", "sha256")),
]
