"""Kinds of types, literals, and the texts that casts accept."""

from __future__ import annotations

import datetime as dt
import functools
import math
import re
import struct
from collections.abc import Callable
from decimal import Context, Decimal
from typing import Any

import pyarrow as pa
from pyarrow import types

from wayang_airflow.expressions.nodes import Expr, Lit
from wayang_airflow.types.widening import normalize

BOOLEAN, INT64, FLOAT64, STRING, DATE = pa.bool_(), pa.int64(), pa.float64(), pa.string(), pa.date32()
TIMESTAMP, INSTANT, DURATION = pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.duration("us")
DIGITS = 38
#: A double is rounded to these places by its exact value: 10**11 still has few enough bits to tell.
EXACT_PLACES = range(1, 12)
NUMBERS = ("integer", "float", "decimal")
MOMENTS = ("date", "timestamp", "instant")
NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
#: Wide enough that no sum or product of two columns is ever rounded.
EXACT = Context(prec=400)
EPOCH = dt.datetime(1970, 1, 1)
MICROSECOND, DAY_US = dt.timedelta(microseconds=1), 86_400_000_000
#: No position in a text or a list is further from its ends.
LONGEST = 2**30
#: What Python's `str.strip` removes.
WHITE_SPACE = (
    "\t\n\x0b\x0c\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007"
    "\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000"
)

_DAY = "([0-9]{4})-([0-9]{1,2})-([0-9]{1,2})"
_CLOCK = r"([01]?[0-9]|2[0-3]):([0-5]?[0-9])(?::([0-5]?[0-9])(?:\.([0-9]{1,9}))?)?"
_MOMENT = f"{_DAY}(?:[ T]{_CLOCK}(Z|[+-](?:0[0-9]|1[0-4])(?::?[0-5][0-9])?)?)?"
_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?"
#: What a text must look like, once its outer spaces are gone, to be cast to each kind.
TEXT_FORMS = {
    "boolean": "[tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[tTfF01]",
    "integer": "[+-]?[0-9]+",
    "decimal": _NUMBER,
    "float": f"{_NUMBER}|[+-]?[iI][nN][fF](?:[iI][nN][iI][tT][yY])?|[nN][aA][nN]",
    "date": _MOMENT,
    "timestamp": _MOMENT,
    "instant": _MOMENT,
}

_KINDS = (
    ("integer", types.is_integer),
    ("float", types.is_floating),
    ("string", lambda arrow: types.is_string(arrow) or types.is_large_string(arrow)),
    ("boolean", types.is_boolean),
    ("decimal", types.is_decimal),
    ("date", types.is_date),
    ("timestamp", lambda arrow: types.is_timestamp(arrow) and arrow.tz is None),
    ("instant", types.is_timestamp),
    ("null", types.is_null),
    ("duration", types.is_duration),
    ("time", types.is_time),
    ("binary", lambda arrow: types.is_binary(arrow) or types.is_large_binary(arrow)),
    ("list", types.is_list),
    ("struct", types.is_struct),
    ("map", types.is_map),
)
KINDS = frozenset(kind for kind, _ in _KINDS)


class Unsupported(Exception):
    """The engine cannot keep a meaning. The message is the reason for refusing the operator."""


class Mismatch(Exception):
    """An expression makes no sense. `bind` adds the place; the remedy is a sentence of its own."""

    def __init__(self, cause: str, remedy: str) -> None:
        self.cause, self.remedy = cause, remedy


@functools.lru_cache(maxsize=1024)
def kind_of(arrow: pa.DataType) -> str:
    """A family of types that behave alike. An "instant" is a timestamp with a time zone."""
    return next((kind for kind, test in _KINDS if test(arrow)), "other")


def holds(arrow: pa.DataType, test: Callable[[pa.DataType], bool]) -> bool:
    """Whether the type, or one nested in it, passes the test."""
    return test(arrow) or any(holds(arrow.field(index).type, test) for index in range(arrow.num_fields))


def type_of(expr: Expr) -> pa.DataType:
    assert expr.type is not None, f"{expr} is not bound"
    return expr.type


def kind(expr: Expr) -> str:
    return kind_of(type_of(expr))


def integer_range(arrow: pa.DataType) -> range:
    bits = arrow.bit_width
    return range(-(2 ** (bits - 1)), 2 ** (bits - 1)) if types.is_signed_integer(arrow) else range(2**bits)


def decimal_shape(arrow: pa.DataType) -> tuple[int, int]:
    """The digits before and after the point of a decimal or integer type."""
    if types.is_decimal(arrow):
        return arrow.precision - arrow.scale, arrow.scale
    return len(str(integer_range(arrow).stop)), 0


def decimal_type(whole: int, scale: int) -> pa.DataType:
    if scale > DIGITS:
        raise Mismatch(f"A decimal would have {scale} places", "Round it first, or cast it to float.")
    return pa.decimal128(max(1, min(whole + scale, DIGITS)), scale)


def literal(value: Any) -> Lit:
    """A Python value with its type, as an instance of the plain class: no NumPy, pendulum or enum."""
    if isinstance(value, pa.Scalar):
        return Lit(literal(value.as_py()).value, normalize(value.type))
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        value = (value.astype("datetime64[us]") if str(value.dtype) == "datetime64[ns]" else value).item()
    match value:
        case None:
            return Lit(None, pa.null())
        case bool():
            return Lit(value, BOOLEAN)
        case int():
            return Lit(int(value), INT64) if -(2**63) <= value < 2**63 else decimal_literal(Decimal(value))
        case float():
            return Lit(float(value), FLOAT64)
        case Decimal():
            return decimal_literal(value)
        case str():
            return _text_literal(str.__str__(value))
        case bytes() | bytearray():
            return Lit(bytes(value), pa.binary())
        case dt.datetime():
            plain = dt.datetime(*value.timetuple()[:6], value.microsecond)
            offset = value.utcoffset()
            if offset is None:
                return Lit(plain, TIMESTAMP)
            return Lit((plain - offset).replace(tzinfo=dt.UTC), INSTANT)
        case dt.date():
            return Lit(dt.date(value.year, value.month, value.day), DATE)
        case dt.time(tzinfo=None):
            return Lit(dt.time(value.hour, value.minute, value.second, value.microsecond), pa.time64("us"))
        case dt.timedelta():
            return Lit(dt.timedelta.__add__(dt.timedelta(), value), DURATION)
    if type(value).__name__ == "Proxy" and hasattr(value, "__wrapped__"):  # Airflow's lazy context values
        return literal(value.__wrapped__)
    remedy = "Use a number, text, bytes, a boolean, a date, a time, a timedelta or None."
    if callable(value):
        remedy = "Call it, or give a function to map or filter in place of an expression."
    raise Mismatch(f"A {type(value).__name__} cannot be a literal", remedy)


def _text_literal(text: str) -> Lit:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Mismatch(f"The text {text!a} is not valid Unicode", "Remove its lone surrogates.") from None
    return Lit(text, STRING)


def decimal_literal(value: Decimal) -> Lit:
    _, digits, exponent = value.as_tuple()
    if not isinstance(exponent, int) or max(len(digits) + exponent, 0) + max(-exponent, 0) > DIGITS:
        raise Mismatch(f"{value:.6g} is not a decimal of up to {DIGITS} digits", "Use a float.")
    scale = max(-exponent, 0)
    return Lit(with_scale(value, scale), decimal_type(max(len(digits) + exponent, 0), scale))


def with_scale(value: Decimal, scale: int, rounding: str = "ROUND_HALF_UP") -> Decimal:
    return EXACT.plus(value.quantize(Decimal((0, (1,), -scale)), rounding, EXACT))


def to_float32(value: float) -> float:
    """Raises OverflowError for a finite value that is too large."""
    return float(struct.unpack("<f", struct.pack("<f", value))[0])


def offset_us(zone: str) -> int:
    """Of "Z", "+09" or "-03:30"."""
    digits = zone[1:].replace(":", "").ljust(4, "0")
    return (-1 if zone[0] == "-" else 1) * (int(digits[:2]) * 60 + int(digits[2:])) * 60_000_000


def parse_moment(text: str) -> dt.date | dt.datetime | None:
    """An ISO date or timestamp, as it was written; None for any other text."""
    if not (found := re.fullmatch(_MOMENT, text.strip(" "))):
        return None
    *fields, fraction, zone = found.groups()
    year, month, day, hour, minute, second = (int(field or 0) for field in fields)
    tzinfo = dt.timezone(offset_us(zone) * MICROSECOND) if zone else None
    try:
        microsecond = int((fraction or "").ljust(6, "0")[:6])
        moment = dt.datetime(year, month, day, hour, minute, second, microsecond, tzinfo)
    except ValueError:
        return None
    return moment.date() if fields[3] is None else moment


def fitted(lit: Lit, target: pa.DataType) -> Lit | None:
    """The same value as a literal of `target`, or None if that type does not hold it."""
    value, source, wanted = lit.value, kind(lit), kind_of(target)
    if value is None or lit.type == target:
        return Lit(value, target)
    if source in NUMBERS and wanted in NUMBERS:
        value = _fitted_number(value, target)
    elif source in MOMENTS and wanted in MOMENTS:
        value = _fitted_moment(value, target)
    elif source == wanted == "duration":
        value = value if value // MICROSECOND * 1000 % NANOSECONDS[target.unit] == 0 else None
    elif source == wanted == "time":
        value = value if value.microsecond * 1000 % NANOSECONDS[target.unit] == 0 else None
    else:
        return None
    return None if value is None else Lit(value, target)


def _fitted_number(value: Any, target: pa.DataType) -> Any:
    if types.is_floating(target):
        number = float(value)
        if target == FLOAT64 or not math.isfinite(number):
            return number
        return number if abs(number) < 3e38 and to_float32(number) == number else None
    if not math.isfinite(value):
        return None
    if types.is_integer(target):
        # Past 2**53 a float stands for many integers, and SQL compares them as floats.
        is_exact = value == int(value) and not (isinstance(value, float) and abs(value) >= 2**53)
        return int(value) if is_exact and int(value) in integer_range(target) else None
    exact = Decimal(repr(value)) if isinstance(value, float) else Decimal(value)
    if exact.copy_abs() >= 10 ** (target.precision - target.scale):
        return None
    scaled = with_scale(exact, target.scale)
    return scaled if scaled == exact else None


def _fitted_moment(value: Any, target: pa.DataType) -> Any:
    moment = (
        value.replace(tzinfo=None) if isinstance(value, dt.datetime) else dt.datetime(*value.timetuple()[:3])
    )
    if types.is_date(target):
        return moment.date() if moment.time() == dt.time() else None
    nanoseconds = (moment - EPOCH) // MICROSECOND * 1000
    if nanoseconds % NANOSECONDS[target.unit] or abs(nanoseconds // NANOSECONDS[target.unit]) >= 2**63:
        return None
    return moment.replace(tzinfo=dt.UTC) if target.tz else moment
