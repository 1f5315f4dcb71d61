"""Weeks, days of the year, times of day and the `calendar` module."""

from __future__ import annotations

import calendar
import datetime
import time
from collections.abc import Callable
from typing import Any

from wayang_airflow.expressions.functions.calendar import CLOCK_FIELDS
from wayang_airflow.expressions.values import DATE, INSTANT
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate.library import integers, subclasses, times
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.terms import both, choose, either, equal, lit, make, negate
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import MOMENTS, Struct, kind_of, merge_all, tuple_of


def days_into_year(t: Trace, moment: Any) -> Term:
    """0 for the first of January."""
    first = make("first_of_month", DATE, times.part(t, moment, "year"), 1)
    return integers.sub(t, times.days(t, moment), times.ticks(first))


def iso_calendar(t: Trace, moment: Any, /) -> Struct:
    """A week belongs to the year of its Thursday."""
    weekday = times.weekday(t, moment)
    thursday = make("of_ticks", DATE, integers.add(t, times.days(t, moment), integers.sub(t, 3, weekday)))
    week = integers.add(t, integers.divide(t, days_into_year(t, thursday), 7)[0], 1)
    parts = {"year": times.part(t, thursday, "year"), "week": week, "weekday": integers.add(t, weekday, 1)}
    return Struct(type(datetime.date.min.isocalendar()), parts)


def _time_tuple(t: Trace, moment: Any, /) -> Struct:
    if lit(moment).type == INSTANT:
        raise Refusal("timetuple() of a datetime with a zone")
    names = ("year", "mon", "mday", "hour", "min", "sec", "wday", "yday", "isdst")
    parts = [times.part(t, moment, name) for name in ("year", "month", "day", *CLOCK_FIELDS[:3])]
    values = [*parts, times.weekday(t, moment), integers.add(t, days_into_year(t, moment), 1), -1]
    return Struct(time.struct_time, {f"tm_{name}": value for name, value in zip(names, values)})


def _time(t: Trace, moment: Any, /) -> Struct:
    return Struct(datetime.time, {name: times.part(t, moment, name) for name in CLOCK_FIELDS})


def _combine(t: Trace, /, date: Any, time: Any, tzinfo: Any = None) -> Term:
    clock = subclasses.compared_as(time)
    is_plain = isinstance(clock, Struct) and clock.cls is datetime.time and not getattr(time, "fold", 0)
    if kind_of(t.present(date)) not in MOMENTS or not is_plain:
        raise Refusal("combine() of anything but a date and a time with no zone")
    return times.at(t, times.days(t, date), clock.fields, times.zone_type(tzinfo))


def _is_leap(t: Trace, /, year: Any) -> Term:
    by_4, by_100, by_400 = (
        equal(integers.divide(t, integers.whole(t, year), n)[1], 0) for n in (4, 100, 400)
    )
    return both(by_4, either(negate(by_100), by_400))


def _month_range(t: Trace, /, year: Any, month: Any) -> Struct:
    weekday, number = times.weekday(t, times.new_date(t, year, month, 1)), integers.whole(t, month)
    is_short = either(*(equal(number, short) for short in (4, 6, 9, 11)))
    length = choose(equal(number, 2), choose(_is_leap(t, year), 29, 28), choose(is_short, 30, 31))
    day: Any = type(calendar.monthrange(2024, 1)[0])  # an enum since Python 3.12
    return tuple_of([merge_all([(equal(weekday, n), day(n)) for n in range(7)]), length])


DATE_METHODS: dict[str, Callable[..., Any]] = {"isocalendar": iso_calendar, "timetuple": _time_tuple}
DATETIME_METHODS = {**DATE_METHODS, "time": _time}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    calendar.isleap: _is_leap,
    calendar.monthrange: _month_range,
    datetime.datetime.combine: _combine,
}
