"""`Column.dt` and arithmetic on time. Each method is bound down to the functions of `calendar`."""

from __future__ import annotations

import re
from collections.abc import Callable

import pyarrow as pa

from wayang_airflow.core.errors import suggest
from wayang_airflow.expressions.casts import (
    UTC_NAMES,
    cast,
    expect,
    has_clock_changes,
    in_zone,
    local_time,
    make,
    option,
    rescale,
    shifted,
    unify,
    zone_of,
)
from wayang_airflow.expressions.functions.calendar import field, moment
from wayang_airflow.expressions.functions.entry import Function
from wayang_airflow.expressions.nodes import SIGNS, Expr, Lit, describe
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
    Mismatch,
    kind,
    literal,
    type_of,
)

_MICROSECONDS = {"us": 1, "ms": 1000, "s": 10**6, "m": 60 * 10**6, "h": 3600 * 10**6, "d": DAY_US}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_DAYS = {"d": 1, "w": 7}
_SPAN = r"([0-9]{1,9})(us|ms|mo|s|m|h|d|w|q|y)"


def _epoch_us(expr: Expr) -> Expr:
    return make("epoch_us", INT64, cast(expr, TIMESTAMP))


def _duration_us(expr: Expr) -> Expr:
    if isinstance(expr, Lit) and expr.value is not None:
        return literal(expr.value // MICROSECOND)
    return rescale(cast(expr, INT64), type_of(expr).unit, "us")


def _later(expr: Expr, microseconds: Expr) -> Expr:
    """By elapsed time, whatever the clocks of its zone do meanwhile."""
    return cast(shifted(cast(expr, TIMESTAMP), microseconds), _us_type(expr))


def arithmetic(function: str, left: Expr, right: Expr) -> Expr:
    sign = SIGNS[function]
    if function in ("add", "mul") and kind(left) not in MOMENTS and kind(right) in (*MOMENTS, "duration"):
        left, right = right, left
    if function == "sub" and "null" in (kind(left), kind(right)) and {kind(left), kind(right)} & {*MOMENTS}:
        return literal(None)  # no row has shown whether it is a time or a duration
    left, right = (Lit(None, DURATION) if kind(side) == "null" else side for side in (left, right))
    ours, theirs = kind(left), kind(right)
    if function == "sub" and {ours, theirs} <= {*MOMENTS, "string"}:
        left, right = unify([left, right], sign)
        return cast(make("sub", INT64, _epoch_us(left), _epoch_us(right)), DURATION)
    if function in ("add", "sub") and (ours, theirs) == ("date", "integer"):
        return make("add_days", DATE, left, _signed(function, cast(right, INT64)))
    if function in ("add", "sub") and ours in MOMENTS and theirs == "duration":
        amount = _signed(function, _duration_us(right))
        is_whole_days = ours == "date" and isinstance(amount.value, int) and not amount.value % DAY_US
        return make("add_days", DATE, left, amount.value // DAY_US) if is_whole_days else _later(left, amount)
    if ours == theirs == "duration" and function not in ("pow", "mul"):
        counts = [_duration_us(left), _duration_us(right)]
        if function == "div":
            return make("div", FLOAT64, *(cast(count, FLOAT64) for count in counts))
        result = make(function, INT64, *counts)
        return result if function == "floordiv" else cast(result, DURATION)
    if (ours, theirs) == ("duration", "integer") and function in ("mul", "floordiv"):
        return cast(make(function, INT64, _duration_us(left), cast(right, INT64)), DURATION)
    raise Mismatch(
        f"Cannot compute {describe(left)} {sign} {describe(right)}, which are {left.type} and {right.type}",
        "Add a timedelta, or use .dt.offset_by(...) or .dt.total_seconds().",
    )


def _signed(function: str, amount: Expr) -> Expr:
    """What to add, for an addition or a subtraction of `amount`."""
    if function == "add":
        return amount
    is_known = isinstance(amount, Lit) and amount.value is not None
    return literal(-amount.value) if is_known else make("neg", INT64, amount)


def _on_calendar(expr: Expr, move: Callable[[Expr], Expr], keep_clock: bool) -> Expr:
    """Moves the date in the column's own zone."""
    if kind(expr) == "date":
        return move(expr)
    clock = local_time(expr)
    moved = cast(move(cast(clock, DATE)), TIMESTAMP)
    if keep_clock:
        moved = shifted(moved, make("mod", INT64, _epoch_us(clock), DAY_US))
    return in_zone(moved, zone_of(expr))


def _back(day: Expr, days: Expr) -> Expr:
    return make("add_days", DATE, day, make("neg", INT64, days))


def _first_of_month(day: Expr) -> Expr:
    return make("add_days", DATE, day, make("sub", INT64, 1, field("day", day)))


def _truncate(expr: Expr, every: Expr) -> Expr:
    expr, text = moment(expr), option(every, str, "The span of truncate")
    found = re.fullmatch(_SPAN, text)
    if not found or not int(found[1]):
        raise Mismatch(f"Cannot truncate to {text!r}", 'Use a span such as "1y", "1mo", "1w", "1d" or "15m".')
    count, unit = int(found[1]), found[2]

    def months(day: Expr) -> Expr:
        if count * _MONTHS[unit] == 1:
            return _first_of_month(day)
        since_zero = make("add", INT64, make("mul", INT64, field("year", day), 12), field("month", day))
        excess = make("mod", INT64, make("sub", INT64, since_zero, 1), count * _MONTHS[unit])
        return make("add_months", DATE, _first_of_month(day), make("neg", INT64, excess))

    def days(day: Expr) -> Expr:
        # Weeks count from Monday 1970-01-05.
        number = make("sub", INT64, make("epoch_days", INT64, day), 4 if unit == "w" else 0)
        return day if text == "1d" else _back(day, make("mod", INT64, number, count * _DAYS[unit]))

    if unit in _MONTHS or unit in _DAYS:
        return _on_calendar(expr, months if unit in _MONTHS else days, keep_clock=False)
    return _to_multiple(expr, count * _MICROSECONDS[unit])


def _to_multiple(expr: Expr, span: int) -> Expr:
    """Back to where the clocks of its zone showed a multiple of `span` microseconds."""
    clock = _epoch_us(local_time(expr))
    excess = make("mod", INT64, clock, span)
    start = _later(expr, make("neg", INT64, excess))
    if has_clock_changes(zone_of(expr)):
        # If the clocks were changed since `start`, they showed another time then.
        wanted = make("sub", INT64, clock, excess)
        start = _later(start, make("sub", INT64, wanted, _epoch_us(local_time(start))))
    return cast(start, DATE if kind(expr) == "date" else _us_type(expr))


def _round(expr: Expr, every: Expr) -> Expr:
    found = re.fullmatch(_SPAN, text := option(every, str, "The span of round"))
    if not found or found[2] not in _MICROSECONDS or found[2] == "d":
        raise Mismatch(f"Cannot round to {text!r}", 'Use a span such as "1h" or "15m", or use truncate.')
    return _truncate(_later(moment(expr), literal(int(found[1]) * _MICROSECONDS[found[2]] // 2)), every)


def _us_type(expr: Expr) -> pa.DataType:
    return pa.timestamp("us", zone_of(expr))


def _offset_by(expr: Expr, by: Expr) -> Expr:
    expr, text = moment(expr), option(by, str, "The span of offset_by")
    if not re.fullmatch(f"[+-]?(?:{_SPAN})+", text):
        raise Mismatch(f"Cannot offset by {text!r}", 'Use a span such as "1y", "-3mo" or "1d12h".')
    sign = -1 if text[0] == "-" else 1
    parts = [(sign * int(count), unit) for count, unit in re.findall(_SPAN, text)]
    months = sum(count * _MONTHS.get(unit, 0) for count, unit in parts)
    days = sum(count * _DAYS.get(unit, 0) for count, unit in parts)
    rest = sum(count * _MICROSECONDS.get(unit, 0) for count, unit in parts if unit != "d")

    def move(day: Expr) -> Expr:
        day = make("add_months", DATE, day, months) if months else day
        return make("add_days", DATE, day, days) if days else day

    moved = _on_calendar(expr, move, keep_clock=True) if months or days else expr
    return _later(moved, literal(rest)) if rest else moved


def _unit(expr: Expr) -> int:
    name = option(expr, str, "The time unit")
    if name not in _MICROSECONDS:
        raise Mismatch(f"There is no time unit {name!r}", suggest(name, _MICROSECONDS))
    return _MICROSECONDS[name]


def _epoch(expr: Expr, unit: Expr) -> Expr:
    count = _epoch_us(moment(expr))
    if isinstance(unit, Lit) and unit.value == "ns":
        return rescale(count, "us", "ns")
    return count if _unit(unit) == 1 else make("floordiv", INT64, count, _unit(unit))


def _total(expr: Expr, unit: Expr) -> Expr:
    """Towards zero, as in Polars."""
    count = _duration_us(expect(expr, ["duration"], "A .dt.total_ method", DURATION))
    if _unit(unit) == 1:
        return count
    size = make("floordiv", INT64, make("abs", INT64, count), _unit(unit))
    return make("case", INT64, make("lt", BOOLEAN, count, 0), make("neg", INT64, size), size)


def time_zone(expr: Expr) -> str:
    import zoneinfo

    name = str(option(expr, str, "A time zone"))
    if name not in UTC_NAMES and not re.fullmatch("[+-](0[0-9]|1[0-4]):[0-5][0-9]", name):
        try:
            zoneinfo.ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise Mismatch(
                f"There is no time zone {name!r}", suggest(name, sorted(zoneinfo.available_timezones()))
            ) from None
    return "UTC" if name in UTC_NAMES else name


def _convert_time_zone(expr: Expr, zone: Expr) -> Expr:
    return cast(expr, pa.timestamp(getattr(type_of(moment(expr)), "unit", "us"), time_zone(zone)))


def _replace_time_zone(
    expr: Expr, zone: Expr, ambiguous: Expr | None = None, non_existent: Expr | None = None
) -> Expr:
    expr, name = moment(expr), None if kind(zone) == "null" else time_zone(zone)
    twice = _choice(ambiguous, "ambiguous", ("latest", "earliest", "null"))
    skipped = _choice(non_existent, "non_existent", ("shift", "null"))
    if name == zone_of(expr):
        return cast(expr, _us_type(expr))
    clock = local_time(expr)
    later = in_zone(clock, name)
    null, branches = Lit(None, later.type), list[Expr]()
    if skipped == "null":
        branches += make("ne", BOOLEAN, local_time(later), clock), null
    if twice != "latest":
        # The other reading has the offset that the zone had a day before.
        eve = cast(shifted(cast(later, TIMESTAMP), literal(-DAY_US)), later.type)
        gain = make("sub", INT64, *(make("epoch_us", INT64, each) for each in (clock, local_time(eve))))
        earlier = cast(shifted(cast(eve, TIMESTAMP), gain), later.type)
        is_twice = make(
            "and",
            BOOLEAN,
            make("lt", BOOLEAN, earlier, later),
            make("eq", BOOLEAN, local_time(earlier), clock),
        )
        branches += is_twice, null if twice == "null" else earlier
    return make("case", later.type, *branches, later) if branches else later


def _choice(given: Expr | None, what: str, choices: tuple[str, ...]) -> str:
    """The first is the default."""
    choice: str = choices[0] if given is None else option(given, str, what)
    if choice not in choices:
        raise Mismatch(f'{what} cannot be "{choice}"', suggest(choice, choices))
    return choice


def _parsed_in_zone(parsed: Expr, text: Expr, zone: Expr) -> Expr:
    """A text with an offset of its own has been read as UTC already."""
    has_offset: Expr = literal(True)
    if kind(parsed) != "instant":
        pattern = r":[0-9.]+(?:Z|[+-][0-9:]+) *\Z"
        has_offset = make("regex_contains", BOOLEAN, cast(text, STRING), pattern)
    local = _replace_time_zone(parsed, zone)
    return make("case", local.type, has_offset, _convert_time_zone(parsed, zone), local)


FUNCTIONS = [
    Function("date", bind=lambda expr: cast(moment(expr), DATE)),
    Function("truncate", bind=_truncate),
    Function("round_time", bind=_round),
    Function("month_start", bind=lambda expr: _on_calendar(moment(expr), _first_of_month, keep_clock=True)),
    Function("offset_by", bind=_offset_by),
    Function("epoch", bind=_epoch),
    Function("total", bind=_total),
    Function("convert_time_zone", bind=_convert_time_zone),
    Function("replace_time_zone", bind=_replace_time_zone),
    Function("parsed_in_zone", bind=_parsed_in_zone),
]
