"""What each function of a bound expression means."""

from __future__ import annotations

import calendar
import datetime as dt
import functools
import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.nodes import Call
from wayang_airflow.expressions.values import (
    EPOCH,
    EXACT,
    EXACT_PLACES,
    UTC,
    kind,
    kind_of,
    type_of,
    with_scale,
)
from wayang_airflow.platforms.rows.evaluation_casts import MICROSECOND, converter, fits, float_text

Function = Callable[..., Any]

#: These get NULLs and failures as arguments. The others give NULL for a NULL, and pass a failure on.
NULL_AWARE = frozenset({"and", "or", "case", "coalesce", "is_null", "same", "required"})
_NAN, _NULL = (1,), (2,)


class Failure(Exception):
    def __init__(self, cause: str, shown: str = "") -> None:
        self.cause, self.shown = cause, shown


def function_for(call: Call) -> Function:
    return _PLAIN.get(call.function) or _BY_CALL[call.function](call)


def order_key(value: Any) -> tuple[Any, ...]:
    """Hashable, and ordered as SQL orders: NaN equals itself above all numbers, and NULL is last."""
    if value is None:
        return _NULL
    if isinstance(value, list | tuple | dict):
        return (0, tuple(map(order_key, value.values() if isinstance(value, dict) else value)))
    if isinstance(value, dt.datetime) and value.tzinfo:
        # Python compares two times of one zone by their clocks.
        return (0, value.astimezone(UTC))
    return (0, value) if value == value else _NAN


def checked(value: Any, arrow: pa.DataType) -> Any:
    if not fits(arrow)(value):
        raise Failure("overflow")
    return value


def _and(left: Any, right: Any) -> Any:
    if left is False or type(left) is Failure:
        return left
    return None if left is None and right is True else right


def _or(left: Any, right: Any) -> Any:
    if left is True or type(left) is Failure:
        return left
    return None if left is None and right is False else right


def _case(*args: Any) -> Any:
    for index in range(0, len(args) - 1, 2):
        if args[index]:
            return args[index + 1] if args[index] is True else args[index]
    return args[-1]


def _same(left: Any, right: Any) -> Any:
    failures = [side for side in (left, right) if type(side) is Failure]
    return failures[0] if failures else order_key(left) == order_key(right)


def _required(value: Any, text: Any) -> Any:
    if value is None and text is not None:
        raise text if type(text) is Failure else Failure("cast", text)
    return value


def _comparison(compare: Function) -> Callable[[Call], Function]:
    def make(call: Call) -> Function:
        if kind(call.args[0]) in ("float", "instant", "list", "struct"):
            return lambda left, right: compare(order_key(left), order_key(right))
        return compare

    return make


def _is_in(call: Call) -> Function:
    choices = {order_key(choice.value) for choice in call.args[1:]}  # type: ignore[union-attr]
    missing = None if _NULL in choices else False
    return lambda value: order_key(value) in choices or missing


def _arithmetic(plain: Function, exact: Function) -> Callable[[Call], Function]:
    def make(call: Call) -> Function:
        result = type_of(call)
        if kind_of(result) == "float":
            return plain
        if kind_of(result) == "decimal":
            return lambda *args: checked(with_scale(exact(*args), result.scale), result)
        is_within = fits(result)

        def compute(*args: int) -> int:
            if not is_within(value := plain(*args)):
                raise Failure("overflow")
            return int(value)

        return compute

    return make


def _decimal_divmod(left: Decimal, right: Decimal) -> tuple[Decimal, Decimal]:
    if not right:
        raise Failure("zero")
    quotient, remainder = EXACT.divmod(left, right)
    if remainder and (remainder < 0) != (right < 0):
        return EXACT.subtract(quotient, 1), EXACT.add(remainder, right)
    return quotient, remainder


def _pow(base: float, exponent: float) -> float:
    if base == 0 and exponent < 0:
        raise Failure("zero")
    if base < 0 and math.isfinite(exponent) and not exponent.is_integer():
        raise Failure("domain")
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return -math.inf if base < 0 and exponent % 2 else math.inf


def _exp(value: float) -> float:
    try:
        return math.exp(value)
    except OverflowError:
        return math.inf


def _within_domain(function: Function) -> Function:
    def compute(value: float) -> Any:
        try:
            return function(value)
        except ValueError:
            raise Failure("domain") from None

    return compute


def _round_float(value: float, places: int) -> float:
    if not abs(value) < 2.0**52 / 10.0**places:
        return value
    factor = float(10 ** abs(places))
    scaled = value * factor if places >= 0 else value / factor
    fraction, whole = math.modf(abs(scaled))
    fell_short = (
        fraction == 0.5 and places in EXACT_PLACES and abs(Fraction(value)) * 10**places < abs(scaled)
    )
    whole = math.copysign(whole + (fraction >= 0.5 and not fell_short), value)
    return whole / factor if places >= 0 else whole * factor


def _round(call: Call) -> Function:
    if kind(call) == "float":
        return _round_float
    result = type_of(call)
    return lambda value, places: checked(with_scale(with_scale(value, places), result.scale), result)


def _whole(of_float: Function, rounding: str) -> Callable[[Call], Function]:
    def make(call: Call) -> Function:
        if kind(call) == "float":
            return lambda value: math.copysign(of_float(value), value) if math.isfinite(value) else value
        return lambda value: with_scale(value, 0, rounding)

    return make


def _cast(call: Call) -> Function:
    convert = converter(type_of(call.args[0]), type_of(call))

    def strictly(value: Any) -> Any:
        if (converted := convert(value)) is None:
            raise Failure("cast", float_text(value) if isinstance(value, float) else str(value))
        return converted

    return strictly if call.function == "cast" else convert


def _extract(text: str, pattern: str, group: int) -> str | None:
    return found[group] if (found := re.search(pattern, text)) else None


def _replace(count: int, text: str, pattern: str, *pieces: str | int) -> str:
    def replacement(found: re.Match[str]) -> str:
        return "".join(piece if isinstance(piece, str) else found[piece] or "" for piece in pieces)

    return re.sub(pattern, replacement, text, count=count)


def _add_months(day: dt.date, months: int) -> dt.date:
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    if not dt.MINYEAR <= year <= dt.MAXYEAR:
        raise Failure("overflow")
    return dt.date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


def _zone(name: str) -> dt.tzinfo:
    import zoneinfo

    return zoneinfo.ZoneInfo(name)


def _from_local(clock: dt.datetime, zone: str) -> dt.datetime:
    return max(clock.replace(tzinfo=_zone(zone), fold=fold).astimezone(UTC) for fold in (0, 1))


_PLAIN: dict[str, Function] = {
    "and": _and,
    "or": _or,
    "not": operator.not_,
    "case": _case,
    "coalesce": lambda *values: next((value for value in values if value is not None), None),
    "is_null": lambda value: value if type(value) is Failure else value is None,
    "same": _same,
    "required": _required,
    "div": operator.truediv,
    "pow": _pow,
    "exp": _exp,
    "sqrt": _within_domain(math.sqrt),
    "ln": _within_domain(math.log),
    "log10": _within_domain(math.log10),
    "is_nan": math.isnan,
    "is_finite": math.isfinite,
    "concat": lambda *parts: "".join(parts),
    "len_chars": len,
    "len_bytes": lambda text: len(text.encode()),
    "upper": str.upper,
    "lower": str.lower,
    "title": str.title,
    "reverse": lambda text: text[::-1],
    "struct_field": operator.getitem,
    "list_len": len,
    "list_get": lambda items, place: items[place - (place > 0)] if abs(place) <= len(items) else None,
    "strip": str.strip,
    "lstrip": str.lstrip,
    "rstrip": str.rstrip,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
    "contains": operator.contains,
    "replace_all": lambda text, old, new: text.replace(old, new) if old else text,
    "substring": lambda text, start, length: text[start : start + length],
    "split": str.split,
    "pad_start": str.rjust,
    "pad_end": str.ljust,
    "regex_contains": lambda text, pattern: re.search(pattern, text) is not None,
    "regex_count": lambda text, pattern: len(re.findall(pattern, text)),
    "regex_extract": _extract,
    "regex_replace": functools.partial(_replace, 1),
    "regex_replace_all": functools.partial(_replace, 0),
    **{
        n: operator.attrgetter(n) for n in ("year", "month", "day", "hour", "minute", "second", "microsecond")
    },
    "quarter": lambda day: (day.month + 2) // 3,
    "iso_year": lambda day: day.isocalendar().year,
    "week": lambda day: day.isocalendar().week,
    "weekday": lambda day: day.isoweekday(),
    "ordinal_day": lambda day: day.timetuple().tm_yday,
    "epoch_days": lambda day: (day - EPOCH.date()).days,
    "epoch_us": lambda clock: (clock - EPOCH) // MICROSECOND,
    "from_epoch_us": lambda count: EPOCH + count * MICROSECOND,
    "add_days": lambda day, count: day + dt.timedelta(days=count),
    "add_months": _add_months,
    "to_local": lambda instant, zone: instant.astimezone(_zone(zone)).replace(tzinfo=None, fold=0),
    "from_local": _from_local,
}
_BY_CALL: dict[str, Callable[[Call], Function]] = {
    **{name: _comparison(getattr(operator, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "is_in": _is_in,
    "add": _arithmetic(operator.add, EXACT.add),
    "sub": _arithmetic(operator.sub, EXACT.subtract),
    "mul": _arithmetic(operator.mul, EXACT.multiply),
    "neg": _arithmetic(operator.neg, EXACT.minus),
    "abs": _arithmetic(abs, EXACT.abs),
    "floordiv": _arithmetic(operator.floordiv, lambda *pair: _decimal_divmod(*pair)[0]),
    "mod": _arithmetic(operator.mod, lambda *pair: _decimal_divmod(*pair)[1]),
    "round": _round,
    "floor": _whole(math.floor, "ROUND_FLOOR"),
    "ceil": _whole(math.ceil, "ROUND_CEILING"),
    "cast": _cast,
    "try_cast": _cast,
}
