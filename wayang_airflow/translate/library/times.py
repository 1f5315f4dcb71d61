"""Dates, datetimes (naive or in UTC) and timedeltas, computed as whole days or microseconds."""

from __future__ import annotations

import datetime
from collections.abc import Callable
from typing import Any

from wayang_airflow.expressions.nodes import postorder
from wayang_airflow.expressions.values import DATE, DAY_US, DURATION, INSTANT, INT64, MICROSECOND, TIMESTAMP
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate.library import floats, integers
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.terms import both, equal, integer, less, lit, make, negate
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import MOMENTS, kind_of

_SECOND = 10**6
_EPOCH = datetime.date(1970, 1, 1).toordinal()
_FIRST_DAY, _LAST_DAY = datetime.date.min.toordinal() - _EPOCH, datetime.date.max.toordinal() - _EPOCH
#: Each part of the time of day: its length in microseconds, and how many make the next one.
_CLOCK = {
    "hour": (3600 * _SECOND, 24),
    "minute": (60 * _SECOND, 60),
    "second": (_SECOND, 60),
    "microsecond": (1, _SECOND),
}
_CALENDAR = {"year": 9999, "month": 12, "day": 31}
_UNITS = {
    "days": DAY_US,
    "seconds": _SECOND,
    "microseconds": 1,
    "milliseconds": 1000,
    "minutes": 60 * _SECOND,
    "hours": 3600 * _SECOND,
    "weeks": 7 * DAY_US,
}


def ticks(value: Any) -> Term:
    """Days since 1970 for a date; microseconds for a datetime or a timedelta."""
    term = lit(value)
    if term.function == "of_ticks":
        return term.args[0]
    if term.function == "lit":
        start = {DATE: datetime.date(1970, 1, 1), DURATION: datetime.timedelta(0)}.get(term.type)
        if start is None:
            start = datetime.datetime(1970, 1, 1, tzinfo=term.value.tzinfo)
        return lit((term.value - start) // (datetime.timedelta(days=1) if term.type == DATE else MICROSECOND))
    if term.type == DURATION:
        return make("ticks", INT64, term)
    if term.function == "first_of_month":
        return integer("ticks", term, low=_FIRST_DAY, high=_LAST_DAY)
    reach = 2**31 if term.type == DATE else 2**62
    return integer("ticks", term, low=-reach, high=reach - 1)


def span(microseconds: Any) -> Term:
    return make("of_ticks", DURATION, microseconds)


def _moment(t: Trace, count: Term, arrow: Any) -> Term:
    step = 1 if arrow == DATE else DAY_US
    first, end = _FIRST_DAY * step, (_LAST_DAY + 1) * step
    return make("of_ticks", arrow, t.within(count, both(less(first - 1, count), less(count, end))))


def days(t: Trace, moment: Any) -> Term:
    return ticks(moment) if lit(moment).type == DATE else integers.divide(t, ticks(moment), DAY_US)[0]


def _date(t: Trace, moment: Any, /) -> Term:
    return lit(moment) if lit(moment).type == DATE else make("date_of", DATE, moment)


def part(t: Trace, moment: Any, name: str) -> Term:
    if name in _CALENDAR:
        low, high = (-(2**31), 2**31) if name == "year" else (1, _CALENDAR[name])
        return integer(name, moment, low=low, high=high)
    if lit(moment).type == DATE:
        return lit(0)
    length, count = _CLOCK[name]
    within = integers.divide(t, ticks(moment), length * count)[1]
    return integers.divide(t, within, length)[0] if length > 1 else within


def attribute(t: Trace, value: Term, name: str) -> Any:
    """None if the value has no such attribute."""
    if value.type == DURATION and name in ("days", "seconds", "microseconds"):
        whole, rest = integers.divide(t, ticks(value), DAY_US)
        return whole if name == "days" else integers.divide(t, rest, _SECOND)[name == "microseconds"]
    if value.type != DURATION and (name in _CALENDAR or (name in _CLOCK and value.type != DATE)):
        return part(t, value, name)
    return None


def arithmetic(t: Trace, op: str, left: Any, right: Any) -> Term:
    kinds = kind_of(left), kind_of(right)
    if op in ("add", "mul") and kinds[1] in (*MOMENTS, "timedelta") and kinds[0] in ("timedelta", "int"):
        left, right, kinds = right, left, (kinds[1], kinds[0])
    combine = getattr(integers, op, None)
    if combine and op in ("add", "sub") and kinds[1] == "timedelta" and kinds[0] in (*MOMENTS, "timedelta"):
        if kinds[0] == "timedelta":
            return span(combine(t, ticks(left), ticks(right)))
        step = integers.divide(t, ticks(right), DAY_US)[0] if kinds[0] == "date" else ticks(right)
        return _moment(t, combine(t, ticks(left), step), lit(left).type)
    if op == "sub" and kinds[0] == kinds[1]:
        return span(
            integers.mul(t, integers.sub(t, ticks(left), ticks(right)), DAY_US if kinds[0] == "date" else 1)
        )
    if kinds == ("timedelta", "int") and op in ("mul", "floordiv"):
        count = ticks(left)
        return span(integers.mul(t, count, right) if op == "mul" else integers.divide(t, count, right)[0])
    if kinds == ("timedelta", "timedelta") and op == "truediv":
        return floats.divide_integers(t, ticks(left), ticks(right))
    if kinds == ("timedelta", "timedelta") and op in ("floordiv", "mod"):
        quotient, rest = integers.divide(t, ticks(left), ticks(right))
        return quotient if op == "floordiv" else span(rest)
    raise Refusal(f"this arithmetic on a {kinds[0]} and a {kinds[1]}")


def _bounded(t: Trace, value: Any, low: int, high: int) -> Term:
    number = integers.whole(t, value)
    t.guard(negate(both(less(low - 1, number), less(number, high + 1))))
    return integers.least(integers.greatest(number, low), high)


def new_date(t: Trace, /, year: Any, month: Any, day: Any) -> Term:
    year, month, day = (_bounded(t, v, 1, most) for v, most in zip((year, month, day), _CALENDAR.values()))
    first = make("first_of_month", DATE, year, month)
    if day is lit(1):
        return first
    result = make("of_ticks", DATE, integers.add(t, ticks(first), integers.sub(t, day, 1)))
    t.guard(both(less(28, day), negate(equal(part(t, result, "day"), day))))
    return result


def has_another_utc(term: Term) -> bool:
    """A constant in ZoneInfo("UTC") compares alike, but a column would give it back in timezone.utc."""
    return any(getattr(part.value, "tzinfo", None) not in (None, datetime.UTC) for part in postorder(term))


def zone_type(zone: Any) -> Any:
    if zone is not None and zone is not datetime.UTC:
        raise Refusal("a time zone other than datetime.timezone.utc")
    return TIMESTAMP if zone is None else INSTANT


def at(t: Trace, day: Term, clock: dict[str, Any], arrow: Any) -> Term:
    total = integers.mul(t, day, DAY_US)
    for name, (length, count) in _CLOCK.items():
        total = integers.add(t, total, integers.mul(t, _bounded(t, clock[name], 0, count - 1), length))
    return make("of_ticks", arrow, total)


def new_datetime(
    t: Trace, /, year: Any, month: Any, day: Any,
    hour: Any = 0, minute: Any = 0, second: Any = 0, microsecond: Any = 0, tzinfo: Any = None,
) -> Term:  # fmt: skip
    clock = dict(zip(_CLOCK, (hour, minute, second, microsecond)))
    return at(t, ticks(new_date(t, year, month, day)), clock, zone_type(tzinfo))


def _new_timedelta(t: Trace, /, *amounts: Any, **named: Any) -> Term:
    given = dict(zip(_UNITS, amounts))
    if len(amounts) > len(_UNITS) or not named.keys() <= _UNITS.keys() - given.keys():
        raise Raises
    total = lit(0)
    for unit, amount in {**given, **named}.items():
        total = integers.add(t, total, integers.mul(t, integers.whole(t, amount), _UNITS[unit]))
    return span(total)


def _replace(t: Trace, moment: Any, /, **changes: Any) -> Term:
    arrow = lit(moment).type
    if not changes.keys() <= ({*_CALENDAR} if arrow == DATE else {*_CALENDAR, *_CLOCK, "tzinfo"}):
        raise Refusal("replace() of these parts")
    date = _date(t, moment)
    if changes.keys() & _CALENDAR:
        date = new_date(
            t, *(changes[name] if name in changes else part(t, moment, name) for name in _CALENDAR)
        )
    if arrow == DATE:
        return date
    arrow = zone_type(changes["tzinfo"]) if "tzinfo" in changes else arrow
    if changes.keys() <= {"tzinfo"}:
        return make("of_ticks", arrow, ticks(moment))
    clock = {name: changes[name] if name in changes else part(t, moment, name) for name in _CLOCK}
    return at(t, ticks(date), clock, arrow)


def weekday(t: Trace, moment: Any, /) -> Term:
    return integers.divide(t, integers.add(t, days(t, moment), 3), 7)[1]


def _from_timestamp(t: Trace, seconds: Any, /, tz: Any = None) -> Term:
    if tz is None:
        raise Refusal("fromtimestamp() in the machine's own time zone")
    if kind_of(seconds) != "float":
        return _moment(t, integers.mul(t, integers.whole(t, seconds), _SECOND), zone_type(tz))
    number = floats.real(t, seconds)
    whole = integers.mul(t, floats.to_integer(t, number, "trunc"), _SECOND)
    fraction = floats.op("mul", floats.op("sub", number, floats.op("trunc", number)), 1e6)
    return _moment(t, integers.add(t, whole, floats.to_integer(t, fraction, "rint")), zone_type(tz))


def _seconds(t: Trace, value: Any, /) -> Term:
    return floats.divide_integers(t, ticks(value), lit(_SECOND))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    datetime.date: new_date,
    datetime.datetime: new_datetime,
    datetime.timedelta: _new_timedelta,
    datetime.datetime.fromtimestamp: _from_timestamp,
    datetime.datetime.utcfromtimestamp: lambda t, seconds, /: _replace(
        t, _from_timestamp(t, seconds, datetime.UTC), tzinfo=None
    ),
    datetime.date.fromordinal: lambda t, n, /: _moment(
        t, integers.sub(t, integers.whole(t, n), _EPOCH), DATE
    ),
}

DATE_METHODS: dict[str, Callable[..., Any]] = {
    "weekday": weekday,
    "isoweekday": lambda t, moment, /: integers.add(t, weekday(t, moment), 1),
    "toordinal": lambda t, moment, /: integers.add(t, days(t, moment), _EPOCH),
    "replace": _replace,
}
DATETIME_METHODS = {**DATE_METHODS, "date": _date}
INSTANT_METHODS: dict[str, Callable[..., Any]] = {"timestamp": _seconds}
TIMEDELTA_METHODS: dict[str, Callable[..., Any]] = {"total_seconds": _seconds}
