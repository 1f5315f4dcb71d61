"""Binds `strftime` and `strptime` to plain text functions, since no two engines read a format alike."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pyarrow as pa

from wayang_airflow.core.errors import suggest
from wayang_airflow.expressions.casts import cast, make, offset_text, option, textual
from wayang_airflow.expressions.functions.calendar import field, moment
from wayang_airflow.expressions.functions.entry import Function
from wayang_airflow.expressions.nodes import Expr, Lit, describe
from wayang_airflow.expressions.values import (
    BOOLEAN,
    DATE,
    INSTANT,
    INT64,
    MOMENTS,
    STRING,
    TIMESTAMP,
    Mismatch,
    kind,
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
    "Y": "[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9]",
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
    "z": "Z|[+-](?:0[0-9]|1[0-4])(?::?[0-5][0-9])?",
    "b": "[A-Za-z]{3}",
    "B": "[A-Za-z]{3,9}",
    "a": "[A-Za-z]{3}",
    "A": "[A-Za-z]{6,9}",
}
_SAME_FIELD = {"y": "Y", "b": "m", "B": "m", "I": "H"}
# Parsers differ on where a year begins among other digits, and on where a fraction or an offset ends.
_RUN_TOGETHER = re.compile("(?:%[mdHIMS]|[0-9])%[yY]|%[fz][0-9:%]")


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
    if code[-1] == "z":
        if kind(value) != "instant":
            raise Mismatch(
                f"{describe(value)} has no time zone for %z", "Give it one with replace_time_zone."
            )
        return make("replace_all", STRING, offset_text(value), ":", "")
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
    pieces = _pieces(format, [*_NUMBERED, ".f", *"yIpaAbBz"])
    text = make(
        "concat", STRING, "", "", *(_written(code, value) if code else plain for code, plain in pieces)
    )
    return make("case", STRING, make("is_null", BOOLEAN, value), Lit(None, STRING), text)


def strptime(text: Expr, target: pa.DataType, format: Expr, strict: Expr) -> Expr:
    """An engine's own parser gets the texts that fit the format. The rest are rearranged as ISO, and cast."""
    if kind_of(target) not in MOMENTS:
        raise Mismatch(f"strptime cannot give {target}", "Ask for a date or a timestamp.")
    text, pieces = textual(text), _pieces(format, list(_READ))
    groups = [code.lstrip("-") for code, _ in pieces if code]
    pattern = "".join(f"({_READ[code.lstrip('-')]})" if code else re.escape(plain) for code, plain in pieces)
    pattern = rf"\A *{pattern} *\Z"
    target = INSTANT if "z" in groups and target == TIMESTAMP else target

    def by_iso(fitting: Expr) -> Expr:
        return cast(_as_iso(fitting, pattern, groups), target, strict=False)

    fitting = _only(make("regex_contains", BOOLEAN, text, pattern), text)
    if _is_read_alike(groups, target) and not _RUN_TOGETHER.search(_joined(pieces)):
        quick = make("quick_strptime", INSTANT if "z" in groups else TIMESTAMP, fitting, _joined(pieces))
        rest = by_iso(_only(make("is_null", BOOLEAN, quick), fitting))
        parsed: Expr = make("coalesce", target, cast(quick, target, strict=False), rest)
    else:
        parsed = by_iso(fitting)
    return make("required", target, parsed, text) if option(strict, bool, "strict") else parsed


def _only(condition: Expr, text: Expr) -> Expr:
    return make("case", STRING, condition, text, Lit(None, STRING))


def _is_read_alike(codes: Sequence[str], target: pa.DataType) -> bool:
    """Parsers differ on a field that comes twice, on half a 12-hour clock, and on a date in another zone."""
    fields = [_SAME_FIELD.get(code, code) for code in codes]
    is_plain = len(set(fields)) == len(fields) and {"a", "A", ".f"}.isdisjoint(codes)
    return is_plain and ("I" in codes) == ("p" in codes) and not ("z" in codes and target == DATE)


def _joined(pieces: Sequence[tuple[str, str]]) -> str:
    return "".join(f"%{code.lstrip('-')}" if code else plain.replace("%", "%%") for code, plain in pieces)


def _as_iso(text: Expr, pattern: str, groups: Sequence[str]) -> Expr:
    """Of a text that matches the pattern, whose groups have these codes."""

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
    return _only(make("not", BOOLEAN, make("is_null", BOOLEAN, text)), iso)


FUNCTIONS = [
    Function("strftime", bind=strftime),
    Function("strptime", bind=strptime),
    # (text, literal format). It only saves time, so it may be NULL for any text.
    Function("quick_strptime", python=lambda text, format: None, sql="CAST(NULL AS {type})"),
]
