"""Dates and datetimes as text, and back: `strftime`, `strptime` and the ISO formats."""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable
from typing import Any

from wayang_airflow.expressions.functions.formats import SHORTHANDS
from wayang_airflow.expressions.values import DATE, INSTANT
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.library import calendars, integers, text, times
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.terms import choose, concat, equal, integer, less, lit
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import ABSENT, merge_all

#: The directives of strftime and strptime that are a number: which one, and in how many digits.
_DIRECTIVES = {
    "Y": ("year", 4),
    "m": ("month", 2),
    "d": ("day", 2),
    "H": ("hour", 2),
    "M": ("minute", 2),
    "S": ("second", 2),
    "f": ("microsecond", 6),
}
_PARSED = {**_DIRECTIVES, "y": ("year", 2)}
#: A pattern that takes just the valid numbers, and their bounds, which spare each a check of its own.
_RANGES = {
    "month": ("(?:0[1-9]|1[0-2])", 1, 12),
    "day": ("(?:0[1-9]|[12][0-9]|3[01])", 1, 31),
    "hour": ("(?:[01][0-9]|2[0-3])", 0, 23),
    "minute": ("[0-5][0-9]", 0, 59),
    "second": ("[0-5][0-9]", 0, 59),
}
_ISO_WIDTHS = {"hours": 2, "minutes": 5, "seconds": 8, "milliseconds": 12, "microseconds": 15}


def _padded(number: Term, width: int) -> Term:
    return terms.text("zero_pad", integers.digits(number), width)


def _month_names(directive: str) -> list[str]:
    return [datetime.date(2024, month, 1).strftime(directive) for month in range(1, 13)]


def _named(number: Term, names: list[str], first: int) -> Any:
    return merge_all([(equal(number, place), name) for place, name in enumerate(names, first)])


def strftime(t: Trace, moment: Any, /, format: Any, is_iso: bool = False) -> Term:
    if type(format) is not str or "\0" in format:
        raise Refusal("a date format that is not a constant")
    pieces: list[Any] = []
    for piece in filter(None, re.split("(%.?)", format.replace("%%", "\0"))):
        code = piece[1:] if piece.startswith("%") else None
        if code is None:
            pieces.append(piece.replace("\0", "%"))
        elif code in _DIRECTIVES:
            number = times.part(t, moment, _DIRECTIVES[code][0])
            if code == "Y" and not is_iso:
                t.guard(less(number, 1000))  # whether it is padded depends on the C library
            pieces.append(_padded(number, _DIRECTIVES[code][1]))
        elif piece in SHORTHANDS:
            pieces.append(strftime(t, moment, SHORTHANDS[piece]))
        elif code == "y":
            pieces.append(_padded(integers.divide(t, times.part(t, moment, "year"), 100)[1], 2))
        elif code in ("a", "A"):
            names = [datetime.date(2024, 1, 1 + day).strftime(piece) for day in range(7)]
            pieces.append(_named(times.weekday(t, moment), names, first=0))
        elif code in ("b", "B"):
            pieces.append(_named(times.part(t, moment, "month"), _month_names(piece), first=1))
        else:
            pieces.append(_rare_directive(t, moment, code))
    return concat(*pieces)


def _rare_directive(t: Trace, moment: Any, code: str) -> Any:
    """What `strftime` writes for one of its rarer directives."""
    hour, weekday = times.part(t, moment, "hour"), times.weekday(t, moment)
    since_sunday = choose(equal(weekday, 6), 0, integers.add(t, weekday, 1))
    match code:
        case "j":
            return _padded(integers.add(t, calendars.days_into_year(t, moment), 1), 3)
        case "U" | "W":
            start = integers.sub(
                t, calendars.days_into_year(t, moment), since_sunday if code == "U" else weekday
            )
            return _padded(integers.divide(t, integers.add(t, start, 7), 7)[0], 2)
        case "V":
            return _padded(calendars.iso_calendar(t, moment).fields["week"], 2)
        case "G":
            year = calendars.iso_calendar(t, moment).fields["year"]
            t.guard(less(year, 1000))  # whether it is padded depends on the C library
            return integers.digits(year)
        case "u" | "w":
            return integers.digits(since_sunday if code == "w" else integers.add(t, weekday, 1))
        case "I":
            return _padded(integers.add(t, integers.divide(t, integers.add(t, hour, 11), 12)[1], 1), 2)
        case "p":
            return choose(less(hour, 12), *(datetime.time(h).strftime("%p") for h in (0, 12)))
        case "z":
            return "+0000" if lit(moment).type == INSTANT else ""
    raise Refusal(f"strftime() with the directive %{code}")


def isoformat(t: Trace, moment: Any, /, sep: Any = ABSENT, timespec: Any = ABSENT) -> Term:
    arrow = lit(moment).type
    day = strftime(t, moment, "%Y-%m-%d", is_iso=True)
    if arrow == DATE and sep is timespec is ABSENT:
        return day
    sep = "T" if sep is ABSENT else sep
    if arrow == DATE or type(sep) is not str or len(sep) != 1:
        raise Refusal("isoformat() with this separator")
    fraction = choose(equal(times.part(t, moment, "microsecond"), 0), "", strftime(t, moment, ".%f"))
    clock = concat(strftime(t, moment, "%H:%M:%S"), fraction)
    if timespec is not ABSENT:
        if type(timespec) is not str or timespec not in _ISO_WIDTHS:
            raise Refusal("isoformat() with this timespec")
        clock = text.part(strftime(t, moment, "%H:%M:%S.%f"), 0, _ISO_WIDTHS[timespec])
    return concat(day, sep, clock, "+00:00" if arrow == INSTANT else "")


def _parse(t: Trace, value: Any, format: Any, pattern: str | None = None) -> dict[str, Any]:
    """The numbers of a text in which each has its full width. Python takes more, and gets those rows."""
    if type(format) is not str:
        raise Refusal("a date format that is not a constant")
    spots, written, start, months = {}, "", 0, _month_names("%b")
    for piece in re.findall("%.?|.", format, re.DOTALL):
        is_named = piece == "%b" and {len(month) for month in months} == {3}
        name, width = ("month", 3) if is_named else _PARSED.get(piece[1:], (None, 1))
        if piece.startswith("%") and (name is None or name in spots):
            raise Refusal(f"strptime() with the directive {piece}")
        if name:
            spots[name] = start, width
        if is_named:
            written += f"(?:{'|'.join(map(re.escape, months))})"
        else:
            written += _RANGES.get(name, (f"[0-9]{{{width}}}",))[0] if name else re.escape(piece)
        start += width
    source = text.string_of(t, value)
    safe = t.within(source, text.matches(source, f"^{pattern or written}\\Z"))
    numbers: dict[str, Any] = {"year": 1900, "month": 1, "day": 1}
    for name, (start, width) in spots.items():
        found = text.part(safe, start, width)
        if (name, width) == ("month", 3):
            numbers[name] = merge_all([(equal(found, month), n) for n, month in enumerate(months, 1)])
        else:
            _, low, high = (not pattern and _RANGES.get(name)) or ("", 0, 10**width - 1)
            numbers[name] = integer("text_int", found, low=low, high=high)
        if (name, width) == ("year", 2):
            numbers[name] = integers.add(t, numbers[name], choose(less(numbers[name], 69), 2000, 1900))
    return numbers


def _datetime_from_iso(t: Trace, value: Any, /) -> Term:
    pattern = "[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}"
    source = text.string_of(t, value)
    whole = choose(equal(terms.size(source), 10), concat(source, "T00:00:00"), source)
    return times.new_datetime(t, **_parse(t, whole, "%Y-%m-%dT%H:%M:%S", pattern))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    datetime.date.fromisoformat: lambda t, value, /: times.new_date(t, **_parse(t, value, "%Y-%m-%d")),
    datetime.datetime.fromisoformat: _datetime_from_iso,
    datetime.datetime.strptime: lambda t, value, format, /: times.new_datetime(t, **_parse(t, value, format)),
}
METHODS: dict[str, Callable[..., Any]] = {
    "isoformat": isoformat,
    "strftime": lambda t, moment, /, format: strftime(t, moment, format),
}
