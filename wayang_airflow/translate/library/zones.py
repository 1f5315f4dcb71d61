"""`astimezone`. The offsets are asked of Python's own zone, since an engine's rules may be older."""

from __future__ import annotations

import bisect
import datetime
import functools
import zoneinfo
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from wayang_airflow.expressions.functions.calendar import CLOCK_FIELDS
from wayang_airflow.expressions.values import MICROSECOND, TIMESTAMP
from wayang_airflow.plan.python_calls import PythonCall
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate.library import integers, python_calls, time_formats, times
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.terms import FALSE, both, choose, less, lit, make
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import Method, PythonValue, Symbolic

# In seconds since 1970. Rows before then, or from 2040 on, are odd. No zone has changed twice in one step.
_STEP, _END = 4 * 86_400, 25_568 * 86_400
_OF_THE_CLOCK = ("date", "time", "weekday", "isoweekday", "isocalendar", "toordinal")


@dataclass(eq=False)
class _LocalTime(Symbolic):
    clock: Term
    value: PythonValue
    kind = "local time"


def astimezone(t: Trace, moment: Any, /, tz: Any) -> Any:
    """The engine reads its clock and calendar. Python computes any other use."""
    if not isinstance(moment, Term) or type(tz) not in (zoneinfo.ZoneInfo, datetime.timezone):
        raise Refusal("astimezone() to a zone that is not a constant")
    ticks = times.ticks(moment)
    ticks = t.within(ticks, both(less(-1, ticks), less(ticks, _END * 10**6)))
    clock = make("of_ticks", TIMESTAMP, integers.add(t, ticks, _offset_at(ticks, _periods(tz))))
    known: dict[str, Any] = {name: Method(clock, name) for name in _OF_THE_CLOCK}
    known |= {name: times.part(t, clock, name) for name in ("year", "month", "day", *CLOCK_FIELDS)}
    call = PythonCall(datetime.datetime.astimezone, (moment, tz), "astimezone()", datetime.datetime)
    value = PythonValue(call, t.path, FALSE, known)
    known["strftime"] = Method(_LocalTime(clock, value), "strftime")
    return value


@functools.lru_cache(maxsize=64)
def _periods(zone: datetime.tzinfo) -> list[tuple[int, int]]:
    """When each begins, and its offset, in microseconds."""

    def offset(second: int) -> Any:
        return datetime.datetime.fromtimestamp(second, zone).utcoffset()

    periods = [(0, offset(0))]
    for second in range(_STEP, _END + 1, _STEP):
        if (new := offset(second)) != periods[-1][1]:
            seconds = range(second - _STEP, second + 1)
            periods.append((seconds[bisect.bisect_left(seconds, True, key=lambda s: offset(s) == new)], new))
    return [(second * 10**6, span // MICROSECOND) for second, span in periods]


def _offset_at(ticks: Term, periods: Sequence[tuple[int, int]]) -> Term:
    if not (middle := len(periods) // 2):
        return lit(periods[0][1])
    earlier, later = (_offset_at(ticks, half) for half in (periods[:middle], periods[middle:]))
    return choose(less(ticks, periods[middle][0]), earlier, later)


def _strftime(t: Trace, local: _LocalTime, /, format: Any) -> Any:
    if type(format) is str and "%z" not in format:
        with suppress(Refusal):  # a rare directive
            return time_formats.strftime(t, local.clock, format)
    return python_calls.call(t, "strftime", datetime.datetime.strftime, (local.value, format), {})


LOCAL_TIME_METHODS: dict[str, Callable[..., Any]] = {"strftime": _strftime}
