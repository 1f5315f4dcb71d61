"""Binds `strftime` and `strptime` to plain text functions, since no two engines read a format alike."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pyarrow as pa

from wayang_airflow.core.errors import suggest
from wayang_airflow.expressions.casts import cast, make, option, textual
from wayang_airflow.expressions.functions.calendar import field, moment
from wayang_airflow.expressions.functions.entry import Function
from wayang_airflow.expressions.nodes import Expr, Lit
from wayang_airflow.expressions.values import (
    BOOLEAN,
    INSTANT,
    INT64,
    MOMENTS,
    STRING,
    TIMESTAMP,
    Mismatch,
    kind_of,
    literal,
)

_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y"}
_NUMBERED = {
    "Y": ("year", 4),
    "m": ("month", 2),
    "d": ("day", 2),
    "j": ("ordinal_day", 3),
    "u": ("weekday", 1),
    "H": ("hour", 2),
    "M": ("minute", 2),
    "S": ("second", 2),
    "f": ("microsecond", 6),
    "G": ("iso_year", 4),
    "V": ("week", 2),
}
_NAMED = {"B": ("month", _MONTHS), "A": ("weekday", _WEEKDAYS)}
_READ = {
    "Y": "[0-9]{4}",
    "y": "[0-9]{2}",
    "m": "1[0-2]|0?[1-9]",
    "d": "3[01]|[12][0-9]|0?[1-9]",
    "H": "2[0-3]|[01]?[0-9]",
    "I": "1[0-2]|0?[1-9]",
    "M": "[0-5]?[0-9]",
    "S": "[0-5]?[0-9]",
    "f": "[0-9]{1,9}",
    ".f": r"\.[0-9]{1,9}|",
    "p": "[AaPp][Mm]",
    "z": "Z|[+-][0-9]{2}(?::?[0-9]{2})?",
    "b": "[A-Za-z]{3}",
    "B": "[A-Za-z]{3,9}",
    "a": "[A-Za-z]{3}",
    "A": "[A-Za-z]{6,9}",
}


def _pieces(format: Expr, known: Sequence[str]) -> list[tuple[str, str]]:
    """Each piece is a code or plain text, with "" for the other."""
    text = option(format, str, "A date format")
    text = re.sub(r"%.", lambda found: SHORTHANDS.get(found[0], found[0]), text)
    pieces = []
    for code, plain in re.findall(r"(%\.f|%-?.?)|([^%]+)", text, re.DOTALL):
        if code and code != "%%" and code.lstrip("%-") not in known:
            choices = [f"%{letter}" for letter in known]
            raise Mismatch(f"The date format {text!r} cannot hold {code}", suggest("", choices))
        pieces.append(("", "%") if code == "%%" else (code[1:], plain))
    return pieces


def _by_number(number: Expr, names: Sequence[str]) -> Expr:
    branches = [(make("eq", BOOLEAN, number, index), name) for index, name in enumerate(names, 1)]
    return make("case", STRING, *(part for branch in branches for part in branch), Lit(None, STRING))


def _fraction(value: Expr) -> Expr:
    """Nothing, or a point and three or six digits: the shortest that loses nothing."""
    count = field("microsecond", value)
    digits = make("concat", STRING, ".", _written("f", value))
    is_short = make("eq", BOOLEAN, make("mod", INT64, count, 1000), 0)
    length = make("case", INT64, make("eq", BOOLEAN, count, 0), 0, is_short, 4, 7)
    return make("substring", STRING, digits, 0, length)


def _written(code: str, value: Expr) -> Expr:
    if code == ".f":
        return _fraction(value)
    letter = code[-1]
    if letter.upper() in _NAMED:
        name, words = _NAMED[letter.upper()]
        return _by_number(field(name, value), words if letter.isupper() else [word[:3] for word in words])
    if letter == "p":
        return make("case", STRING, make("lt", BOOLEAN, field("hour", value), 12), "AM", "PM")
    number: Expr
    if letter == "y":
        number, width = make("mod", INT64, field("year", value), 100), 2
    elif letter == "I":
        from_zero = make("mod", INT64, make("add", INT64, field("hour", value), 11), 12)
        number, width = make("add", INT64, from_zero, 1), 2
    else:
        number, width = field(_NUMBERED[letter][0], value), _NUMBERED[letter][1]
    digits = cast(number, STRING)
    return digits if code[0] == "-" else make("pad_start", STRING, digits, width, "0")


def strftime(value: Expr, format: Expr) -> Expr:
    value = moment(value)
    pieces = _pieces(format, [*_NUMBERED, ".f", *"yIpaAbB"])
    text = make(
        "concat", STRING, "", "", *(_written(code, value) if code else plain for code, plain in pieces)
    )
    return make("case", STRING, make("is_null", BOOLEAN, value), Lit(None, STRING), text)


def strptime(text: Expr, target: pa.DataType, format: Expr, strict: Expr) -> Expr:
    """Rearranges the text as ISO, and casts that."""
    if kind_of(target) not in MOMENTS:
        raise Mismatch(f"strptime cannot give {target}", "Ask for a date or a timestamp.")
    text = textual(text)
    pieces = _pieces(format, list(_READ))
    groups = [code.lstrip("-") for code, _ in pieces if code]
    pattern = "".join(f"({_READ[code.lstrip('-')]})" if code else re.escape(plain) for code, plain in pieces)
    pattern = rf"\A *{pattern} *\Z"

    def part(letter: str, default: str = "") -> Expr:
        if letter not in groups:
            return literal(default)
        return make("regex_extract", STRING, text, pattern, groups.index(letter) + 1)

    year, month, hour = part("Y", "1900"), part("m", "1"), part("H", "0")
    if "y" in groups:
        century = make("case", STRING, make("lt", BOOLEAN, part("y"), "69"), "20", "19")
        year = make("concat", STRING, century, part("y"))
    for letter in sorted({"b", "B"}.intersection(groups)):
        name = make("lower", STRING, part(letter))
        words = [word.lower()[: 3 if letter == "b" else None] for word in _MONTHS]
        tests = [(make("eq", BOOLEAN, name, word), str(index)) for index, word in enumerate(words, 1)]
        month = make("case", STRING, *(side for test in tests for side in test), Lit(None, STRING))
    if "I" in groups:
        is_late = make("eq", BOOLEAN, make("lower", STRING, part("p", "am")), "pm")
        early = make("mod", INT64, cast(part("I"), INT64, strict=False), 12)
        hour = cast(make("add", INT64, early, make("case", INT64, is_late, 12, 0)), STRING)
    fraction = [part(".f")] if ".f" in groups else [".", part("f", "0")]
    clock = [" ", hour, ":", part("M", "0"), ":", part("S", "0"), *fraction, part("z")]
    iso = make("concat", STRING, year, "-", month, "-", part("d", "1"), *clock)
    iso = make("case", STRING, make("regex_contains", BOOLEAN, text, pattern), iso, Lit(None, STRING))
    parsed = cast(iso, INSTANT if "z" in groups and target == TIMESTAMP else target, strict=False)
    return make("required", parsed.type, parsed, text) if option(strict, bool, "strict") else parsed


FUNCTIONS = [Function("strftime", bind=strftime), Function("strptime", bind=strptime)]
