"""What each cast means, in Python."""

from __future__ import annotations

import datetime as dt
import functools
import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.functions.reference import fits
from wayang_airflow.expressions.values import (
    EPOCH,
    MICROSECOND,
    NANOSECONDS,
    TEXT_FORMS,
    kind_of,
    parse_moment,
    to_float32,
    with_scale,
)

Converter = Callable[[Any], Any]


def converter(source: pa.DataType, target: pa.DataType) -> Converter:
    """Takes a value that is not NULL, and gives None where it does not fit."""
    ours, wanted = kind_of(source), kind_of(target)
    convert = functools.partial(_TO[wanted], source, target)
    if ours != "string":
        return convert
    form = re.compile(TEXT_FORMS[wanted])
    return lambda text: convert(text.strip(" ")) if form.fullmatch(text.strip(" ")) else None


def float_text(value: float, source: pa.DataType | None = None) -> str:
    """The shortest text that reads back as the same value, as Python writes it."""
    if source == pa.float32() and math.isfinite(value):
        shortened = (float(f"{value:.{digits}e}") for digits in range(9))
        value = next((short for short in shortened if _as_float32(short) == value), value)
    return repr(value)


def _as_float32(value: float) -> float | None:
    try:
        return to_float32(value)
    except OverflowError:
        return None


def _to_integer(source: pa.DataType, target: pa.DataType, value: Any) -> int | None:
    if isinstance(value, dt.timedelta):
        value = (value // MICROSECOND * 1000 + getattr(value, "nanoseconds", 0)) // NANOSECONDS[source.unit]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    whole = int(Decimal(value)) if isinstance(value, str) else int(value)
    return whole if fits(target)(whole) else None


def _to_float(source: pa.DataType, target: pa.DataType, value: Any) -> float | None:
    return float(value) if target == pa.float64() else _as_float32(float(value))


def _to_decimal(source: pa.DataType, target: pa.DataType, value: Any) -> Decimal | None:
    exact = Decimal(float_text(value, source) if isinstance(value, float) else value)
    if not exact.is_finite() or not fits(target)(exact):
        return None
    rounded = with_scale(exact, target.scale)
    return rounded if fits(target)(rounded) else None


def _to_text(source: pa.DataType, target: pa.DataType, value: Any) -> str:
    match value:
        case bool():
            return "true" if value else "false"
        case float():
            return float_text(value, source)
        case Decimal():
            return format(with_scale(value, source.scale), "f")
        case dt.datetime():
            text = value.isoformat(" ")
            return text.rstrip("0") if "." in text else text
    return str(value)


def _to_date(source: pa.DataType, target: pa.DataType, value: Any) -> dt.date | None:
    moment = parse_moment(value) if isinstance(value, str) else value
    return moment and dt.date(moment.year, moment.month, moment.day)


def _to_timestamp(source: pa.DataType, target: pa.DataType, value: Any) -> dt.datetime | None:
    moment: Any = parse_moment(value) if isinstance(value, str) else value
    if moment is None:
        return None
    if not isinstance(moment, dt.datetime):
        moment = dt.datetime(moment.year, moment.month, moment.day)
    clock = moment.astimezone(dt.UTC).replace(tzinfo=None) if moment.tzinfo else moment
    if target.unit != "ns":
        step = NANOSECONDS[target.unit] // 1000
        clock = dt.datetime(*clock.timetuple()[:6]).replace(microsecond=clock.microsecond // step * step)
    elif type(clock) is dt.datetime and abs((clock - EPOCH) // MICROSECOND) * 1000 >= 2**63:
        return None
    return clock.replace(tzinfo=dt.UTC) if target.tz else clock


def _to_time(source: pa.DataType, target: pa.DataType, value: dt.time) -> dt.time:
    step = max(NANOSECONDS[target.unit] // 1000, 1)
    return value.replace(microsecond=value.microsecond // step * step)


_TO: dict[str, Callable[[pa.DataType, pa.DataType, Any], Any]] = {
    "integer": _to_integer,
    "float": _to_float,
    "decimal": _to_decimal,
    "string": _to_text,
    "boolean": lambda source, target, text: text.lower() in ("true", "t", "1"),
    "date": _to_date,
    "timestamp": _to_timestamp,
    "instant": _to_timestamp,
    "time": _to_time,
    "duration": lambda source, target, count: count * NANOSECONDS[target.unit] // 1000 * MICROSECOND,
}
