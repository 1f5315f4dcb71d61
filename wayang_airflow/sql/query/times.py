"""DuckDB's functions on dates, timestamps and intervals in our own terms. The time zone is UTC."""

from __future__ import annotations

import datetime as dt
import functools
from collections.abc import Callable

from wayang_airflow.expressions.casts import cast, make, shifted
from wayang_airflow.expressions.functions import formats, time
from wayang_airflow.expressions.functions.calendar import field
from wayang_airflow.expressions.functions.registry import TYPE_RULES
from wayang_airflow.expressions.nodes import Call, Expr
from wayang_airflow.expressions.values import (
    BOOLEAN,
    DATE,
    DAY_US,
    DURATION,
    FLOAT64,
    INT64,
    MICROSECOND,
    MOMENTS,
    STRING,
    TIMESTAMP,
    Unsupported,
    kind,
    literal,
)
from wayang_airflow.sql.query.conversions import constant

# Monday 3 January 2000.
_FIRST_BUCKET_US = 10_959 * DAY_US
_FIELDS = {
    **{name: name for name in ("year", "quarter", "month", "week", "day", "hour", "minute", "second")},
    "isoyear": "iso_year",
    "isodow": "weekday",
    "weekofyear": "week",
    "dayofmonth": "day",
    "doy": "ordinal_day",
    "dayofyear": "ordinal_day",
}
_FROM_SUNDAY = ("dow", "dayofweek", "weekday")
_SPANS = {
    "year": "y",
    "quarter": "q",
    "month": "mo",
    "week": "w",
    "day": "d",
    "hour": "h",
    "minute": "m",
    "second": "s",
}
_MICROSECONDS = {"second": 10**6, "minute": 60 * 10**6, "hour": 3600 * 10**6, "day": DAY_US}


def _part(name: Expr) -> str:
    return str(constant(name)).lower().removesuffix("s")


def _microseconds(value: Expr) -> Expr:
    return cast(value, INT64) if kind(value) == "duration" else TYPE_RULES["epoch"](value, literal("us"))


def _is_elapsed(value: Expr) -> bool:
    """Whether it is one timestamp minus another. Other intervals may hold any number of hours."""
    count = value.args[0] if isinstance(value, Call) and value.function == "cast" else None
    sides = count.args if isinstance(count, Call) and count.function == "sub" else ()
    return bool(sides) and all(isinstance(side, Call) and side.function == "epoch_us" for side in sides)


def _from_seconds(seconds: Expr) -> Expr:
    count = make("rint", FLOAT64, make("mul", FLOAT64, seconds, 1e6))
    return make("from_epoch_us", TIMESTAMP, cast(count, INT64))


def _epoch_ms(value: Expr) -> Expr:
    """Of a number it makes a timestamp. Of a time it counts, and rounds halves away from zero."""
    if kind(value) == "integer":
        return make("from_epoch_us", TIMESTAMP, make("mul", INT64, cast(value, INT64), 1000))
    if kind(value) not in MOMENTS:
        raise Unsupported(f"only DuckDB counts the milliseconds of {value.type}")
    count = _microseconds(value)
    half = make("case", INT64, make("lt", BOOLEAN, count, 0), -500, 500)
    return make("quotient", INT64, make("add", INT64, count, half), 1000)


def _bucket(width: Expr, value: Expr) -> Expr:
    size = constant(width) // MICROSECOND
    if size <= 0:
        raise Unsupported("only DuckDB has such a time_bucket")
    count = _microseconds(value)
    since = make("mod", INT64, make("sub", INT64, count, _FIRST_BUCKET_US), size)
    return make("from_epoch_us", TIMESTAMP, make("sub", INT64, count, since))


def _in_zone(zone: Expr, value: Expr) -> Expr:
    if "/" not in constant(zone) and constant(zone) != "UTC":
        raise Unsupported(f"only DuckDB reads the time zone {constant(zone)} in its way")
    if kind(value) == "instant":
        return TYPE_RULES["replace_time_zone"](TYPE_RULES["convert_time_zone"](value, zone), literal(None))
    return TYPE_RULES["replace_time_zone"](value, zone)


def _extract(part: str, value: Expr) -> Expr:
    if part == "epoch":
        return make("div", FLOAT64, cast(_microseconds(value), FLOAT64), 1e6)
    if part == "day" and _is_elapsed(value):
        return TYPE_RULES["total"](value, literal("d"))
    if part in _FROM_SUNDAY:
        return make("mod", INT64, field("weekday", value), 7)
    if part not in _FIELDS or kind(value) not in MOMENTS:
        raise Unsupported(f"only DuckDB takes the {part} of {value.type}")
    return field(_FIELDS[part], value)


def _truncate(part: Expr, value: Expr) -> Expr:
    if _part(part) not in _SPANS:
        raise Unsupported(f"only DuckDB truncates to a {_part(part)}")
    return TYPE_RULES["truncate"](value, literal(f"1{_SPANS[_part(part)]}"))


def _difference(part: Expr, start: Expr, end: Expr) -> Expr:
    """How many boundaries of the part lie between them."""
    name = _part(part)

    def number(value: Expr) -> Expr:
        if name in _MICROSECONDS:
            return make("floordiv", INT64, _microseconds(value), _MICROSECONDS[name])
        in_a_year = make("mul", INT64, field("year", value), {"year": 0, "quarter": 4, "month": 12}[name])
        return make("add", INT64, in_a_year, field(name, value))

    if name == "week" and kind(start) != "instant":
        return make("quotient", INT64, _difference(literal("day"), start, end), 7)
    if name not in (*_MICROSECONDS, "year", "quarter", "month"):
        raise Unsupported(f"only DuckDB counts in {name}s")
    return make("sub", INT64, number(end), number(start))


def _arithmetic(name: str, left: Expr, right: Expr) -> Expr:
    if name == "sub" and kind(left) == kind(right) == "date":
        return make("sub", INT64, *(make("epoch_days", INT64, day) for day in (left, right)))
    if name == "add" and kind(right) in MOMENTS:
        left, right = right, left
    if kind(left) in MOMENTS and isinstance(right, Call) and right.function == "interval":
        months, right = right.args
        months = make("neg", INT64, months) if name == "sub" else months
        clock = make("mod", INT64, _microseconds(left), DAY_US)
        left = shifted(cast(make("add_months", DATE, cast(left, DATE), months), TIMESTAMP), clock)
    return time.arithmetic(name, left, right)


def _span(microseconds: int, count: Expr) -> Expr:
    return cast(make("mul", INT64, cast(count, INT64), microseconds), DURATION)


def _months(each: int, count: Expr) -> Expr:
    return make("interval", DURATION, make("mul", INT64, cast(count, INT64), each), dt.timedelta())


def _format(value: Expr, format: Expr) -> Expr:
    value, format = (format, value) if kind(value) == "string" else (value, format)
    if "%z" in constant(format):
        raise Unsupported("only DuckDB writes %z in its way")
    return formats.strftime(value, format)


def _parse(text: Expr, format: Expr) -> Expr:
    if ("%I" in constant(format).replace("%-", "%")) != ("%p" in constant(format)):
        raise Unsupported("only DuckDB reads %I without %p, or %p without %I, in its way")
    return formats.strptime(text, TIMESTAMP, format, literal(True))


def _make_date(year: Expr, month: Expr, day: Expr) -> Expr:
    text = [cast(cast(part, INT64), STRING) for part in (year, month, day)]
    padded = make("pad_start", STRING, text[0], 4, "0")
    return cast(make("concat", STRING, padded, "-", text[1], "-", text[2]), DATE)


FUNCTIONS: dict[str, Callable[..., Expr]] = {
    **{name: functools.partial(_extract, name) for name in (*_FIELDS, *_FROM_SUNDAY, "epoch")},
    **dict.fromkeys(("date_part", "datepart"), lambda part, value: _extract(_part(part), value)),
    **dict.fromkeys(("date_trunc", "datetrunc"), _truncate),
    **dict.fromkeys(("date_diff", "datediff"), _difference),
    **{
        sign: functools.partial(_arithmetic, name)
        for sign, name in (("+", "add"), ("-", "sub"), ("*", "mul"))
    },
    **{f"to_{name}s": functools.partial(_span, _MICROSECONDS[name]) for name in ("day", "hour", "minute")},
    "to_months": functools.partial(_months, 1),
    "to_years": functools.partial(_months, 12),
    "epoch_us": _microseconds,
    "epoch_ms": _epoch_ms,
    "time_bucket": _bucket,
    "yearweek": lambda day: make(
        "add", INT64, make("mul", INT64, field("iso_year", day), 100), field("week", day)
    ),
    "to_timestamp": _from_seconds,
    "timezone": _in_zone,
    "last_day": lambda day: TYPE_RULES["offset_by"](
        TYPE_RULES["offset_by"](TYPE_RULES["month_start"](cast(day, DATE)), literal("1mo")), literal("-1d")
    ),
    "dayname": lambda value: _format(value, literal("%A")),
    "monthname": lambda value: _format(value, literal("%B")),
    "strftime": _format,
    "strptime": _parse,
    "make_date": _make_date,
}
