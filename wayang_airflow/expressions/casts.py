"""Casts between bound expressions, and the type that several must share."""

from __future__ import annotations

import datetime as dt
import functools
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.nodes import Call, Expr, Lit, describe
from wayang_airflow.expressions.values import (
    BOOLEAN,
    FLOAT64,
    INSTANT,
    INT64,
    LONGEST,
    MOMENTS,
    NANOSECONDS,
    NUMBERS,
    STRING,
    TEXT_FORMS,
    TIMESTAMP,
    Mismatch,
    decimal_literal,
    decimal_shape,
    decimal_type,
    fitted,
    integer_range,
    kind,
    kind_of,
    literal,
    offset_us,
    parse_moment,
    to_float32,
    type_of,
)
from wayang_airflow.types.widening import common_type

#: The pairs of kinds that a bound `cast` or `try_cast` has. Other casts are built from these.
CASTS = frozenset(
    {(source, target) for source in NUMBERS for target in NUMBERS}
    | {("string", target) for target in TEXT_FORMS}
    | {(source, "string") for source in (*NUMBERS, "boolean", "date", "timestamp")}
    | {("boolean", "integer"), ("date", "timestamp"), ("timestamp", "date"), ("time", "time")}
    | {(source, target) for source in MOMENTS[1:] for target in MOMENTS[1:]}
    | {("duration", "integer"), ("integer", "duration")}
)
UTC_NAMES = ("UTC", "+00:00", "Etc/UTC", "Z")


def make(function: str, result: pa.DataType, *args: Any) -> Call:
    """A bound call. Plain Python values among `args` become literals."""
    return Call(function, tuple(arg if isinstance(arg, Expr) else literal(arg) for arg in args), result)


def expect(expr: Expr, kinds: Sequence[str], what: str, null_as: pa.DataType) -> Expr:
    """`expr` if it is of one of these kinds. A NULL of no type becomes `null_as`."""
    if kind(expr) == "null":
        return Lit(None, null_as)
    if kind(expr) not in kinds:
        names = dict.fromkeys("timestamp" if name == "instant" else name for name in kinds)
        raise Mismatch(
            f"{what} needs {' or '.join(names)}, but {describe(expr)} is {expr.type}",
            "Convert it with .cast(...).",
        )
    return expr


def number(expr: Expr, what: str) -> Expr:
    return expect(expr, NUMBERS, what, INT64)


def textual(expr: Expr) -> Expr:
    return expect(expr, ["string"], "A .str method", STRING)


def option(expr: Expr, cls: type, what: str, optional: bool = False) -> Any:
    """The value of an argument that must be a plain `cls`."""
    if isinstance(expr, Lit) and (type(expr.value) is cls or (optional and expr.value is None)):
        return expr.value
    raise Mismatch(f"{what} cannot be {describe(expr)}", f"Pass a plain {cls.__name__}.")


def position(expr: Expr, what: str, optional: bool = False) -> int:
    """An option that counts characters or items. None stands for the end."""
    value = option(expr, int, what, optional)
    return LONGEST if value is None else max(-LONGEST, min(int(value), LONGEST))


def cast(expr: Expr, target: pa.DataType, strict: bool = True) -> Expr:
    """A bound expression as another type. What does not fit is an error, or with `strict` off, NULL."""
    source, wanted = kind(expr), kind_of(target)
    if expr.type == target:
        return expr
    if source == "null":
        return Lit(None, target)
    if isinstance(expr, Lit) and (folded := _cast_literal(expr, target)) is not None:
        return folded
    if source == "instant" and wanted == "date":
        return cast(local_time(expr), target)
    if (source, wanted) in CASTS:
        is_safe = strict or not can_fail(type_of(expr), target)
        return Call("cast" if is_safe else "try_cast", (expr,), target)
    if source == "boolean" and wanted in NUMBERS:
        return cast(cast(expr, INT64), target, strict)
    if source in NUMBERS and wanted == "boolean":
        return make("ne", BOOLEAN, *unify([expr, literal(0)], "cast"))
    if (source, wanted) == ("date", "instant"):
        return cast(cast(expr, TIMESTAMP), target, strict)
    if (source, wanted) == ("instant", "string"):
        return make("concat", STRING, cast(local_time(expr), STRING), offset_text(expr))
    if source == wanted == "duration":
        return cast(rescale(cast(expr, INT64), type_of(expr).unit, target.unit), target)
    if (source, wanted) == ("integer", "date"):
        return make("add_days", target, dt.date(1970, 1, 1), cast(expr, INT64))
    if source == "integer" and wanted in MOMENTS:
        return cast(make("from_epoch_us", TIMESTAMP, rescale(cast(expr, INT64), target.unit, "us")), target)
    if (source, wanted) == ("date", "integer"):
        return cast(make("epoch_days", INT64, expr), target, strict)
    remedy = "Use .dt.epoch(unit)." if source in MOMENTS and wanted in NUMBERS else "Convert it in a map."
    raise Mismatch(f"Cannot cast {describe(expr)} from {expr.type} to {target}", remedy)


def _cast_literal(lit: Lit, target: pa.DataType) -> Lit | None:
    if kind(lit) == "string" and kind_of(target) in MOMENTS and lit.value is not None:
        moment = parse_moment(lit.value)
        return fitted(literal(moment), target) if moment and not getattr(moment, "tzinfo", None) else None
    return fitted(lit, target)


def can_fail(source: pa.DataType, target: pa.DataType) -> bool:
    """Whether some value of `source` does not fit `target`."""
    ours, wanted = kind_of(source), kind_of(target)
    if ours == "string":
        return True
    if ours == wanted == "integer":
        values, room = integer_range(source), integer_range(target)
        return values.start < room.start or values.stop > room.stop
    if ours == "float" and wanted == "float":
        return bool(target.bit_width < source.bit_width)
    if ours in NUMBERS and wanted == "decimal" and ours != "float":
        (whole, scale), (whole_room, scale_room) = decimal_shape(source), decimal_shape(target)
        return whole + (scale > scale_room) > whole_room
    if ours in NUMBERS:
        return wanted in ("integer", "decimal")
    if ours == "duration":
        return bool(target != INT64)
    return wanted in MOMENTS[1:] and target.unit == "ns" and getattr(source, "unit", None) != "ns"


def rescale(count: Expr, unit: str, wanted: str) -> Expr:
    """A number of `unit` as a number of `wanted`, rounded down."""
    if NANOSECONDS[unit] > NANOSECONDS[wanted]:
        return make("mul", INT64, count, NANOSECONDS[unit] // NANOSECONDS[wanted])
    return (
        count if unit == wanted else make("floordiv", INT64, count, NANOSECONDS[wanted] // NANOSECONDS[unit])
    )


def zone_of(expr: Expr) -> str | None:
    return type_of(expr).tz if kind(expr) == "instant" else None


def has_clock_changes(zone: str | None) -> bool:
    return zone is not None and zone not in UTC_NAMES and zone[0] not in "+-"


def offset_text(instant: Expr) -> Expr:
    """As `isoformat` ends: "+09:00", with seconds only where a zone's early history has them."""
    zone = type_of(instant).tz
    if not has_clock_changes(zone):
        minutes = 0 if zone in UTC_NAMES else offset_us(zone) // 60_000_000
        return literal("{}{:02}:{:02}".format("-" if minutes < 0 else "+", *divmod(abs(minutes), 60)))
    local, utc = (make("epoch_us", INT64, each) for each in (local_time(instant), cast(instant, TIMESTAMP)))
    offset = make("sub", INT64, local, utc)
    size = make("abs", INT64, offset)
    # The time of day at that many microseconds after 1970 began.
    clock = cast(make("from_epoch_us", TIMESTAMP, size), STRING)
    length = make("case", INT64, make("eq", BOOLEAN, make("mod", INT64, size, 60_000_000), 0), 5, 8)
    sign = make("case", STRING, make("lt", BOOLEAN, offset, 0), "-", "+")
    return make("concat", STRING, sign, make("substring", STRING, clock, 11, length))


def local_time(expr: Expr) -> Expr:
    """What the clocks of a timestamp's own zone show, in microseconds."""
    zone = zone_of(expr)
    if zone is None or zone in UTC_NAMES:
        return cast(expr, TIMESTAMP)
    if zone[0] in "+-":
        return shifted(cast(expr, TIMESTAMP), literal(offset_us(zone)))
    return make("to_local", TIMESTAMP, cast(expr, INSTANT), zone)


def in_zone(clock: Expr, zone: str | None) -> Expr:
    """The instant at which the clocks of `zone` show this time; the later one, if they do so twice."""
    if zone is not None and zone not in UTC_NAMES:
        if zone[0] in "+-":
            clock = shifted(clock, literal(-offset_us(zone)))
        else:
            clock = make("from_local", INSTANT, clock, zone)
    return cast(clock, pa.timestamp("us", zone))


def shifted(clock: Expr, microseconds: Expr) -> Expr:
    return make("from_epoch_us", TIMESTAMP, make("add", INT64, make("epoch_us", INT64, clock), microseconds))


def as_decimal(expr: Expr) -> Expr:
    """An integer or decimal as the narrowest decimal that holds it."""
    if kind(expr) == "decimal":
        return expr
    if isinstance(expr, Lit) and expr.value is not None:
        return decimal_literal(Decimal(expr.value))
    return cast(expr, decimal_type(*decimal_shape(type_of(expr))))


def unify(exprs: Sequence[Expr], what: str, comparing: bool = False) -> list[Expr]:
    """The expressions in one type. Literals take that of the others where they can, so those need no cast."""
    columns = [expr for expr in exprs if not isinstance(expr, Lit)]
    if any(kind(expr) in MOMENTS for expr in exprs):
        exprs = [_as_moment(expr) for expr in exprs]
    target = functools.reduce(lambda found, expr: _shared(found, expr, exprs, what), columns, pa.null())
    if comparing and target == pa.float32():
        exprs = [_as_float32(expr) for expr in exprs]
    for expr in exprs:
        if isinstance(expr, Lit) and not (columns and _adapts(expr, target, comparing)):
            target = _shared(target, expr, exprs, what)
    return [cast(expr, target) for expr in exprs]


def _as_moment(expr: Expr) -> Expr:
    """Reads a text literal that meets a date or timestamp. With no zone of its own it is in UTC."""
    if not (isinstance(expr, Lit) and isinstance(expr.value, str)):
        return expr
    if (moment := parse_moment(expr.value)) is None:
        raise Mismatch(f"{expr.value!r} is not a date", 'Write it as "2013-01-31" or "2013-01-31 17:45:00".')
    return literal(moment)


def _as_float32(expr: Expr) -> Expr:
    """As in Polars, 0.1 beside a float32 column means what that column holds for 0.1."""
    is_within = isinstance(expr, Lit) and isinstance(expr.value, float) and 1e-37 < abs(expr.value) < 3e38
    return Lit(to_float32(expr.value), pa.float32()) if is_within else expr


def _adapts(lit: Lit, target: pa.DataType, comparing: bool) -> bool:
    # coalesce(integers, 0.0) is meant to give floats, though 0.0 is a whole number.
    widens = kind_of(target) in ("integer", "date") and kind(lit) != kind_of(target)
    return fitted(lit, target) is not None and (comparing or not widens)


def _shared(found: pa.DataType, expr: Expr, exprs: Sequence[Expr], what: str) -> pa.DataType:
    other = type_of(expr)
    kinds = {kind_of(found), kind_of(other)}
    if kinds == {"float", "decimal"}:
        return FLOAT64
    if kinds == {"integer", "decimal"}:
        shapes = decimal_shape(found), decimal_shape(other)
        return decimal_type(*map(max, zip(*shapes)))
    if len(kinds - {"null"}) == 2 and kinds <= set(MOMENTS):
        return pa.timestamp("us", getattr(found, "tz", None) or getattr(other, "tz", None))
    if isinstance(expr, Lit) and kinds <= set(MOMENTS[1:]):
        return pa.timestamp("us", found.tz)
    if (shared := common_type(found, other)) is None:
        first = next((one for one in exprs if kind(one) == kind_of(found)), exprs[0])
        raise Mismatch(
            f"{what} cannot mix {describe(first)}, which is {found}, with {describe(expr)}, which is {other}",
            "Convert one with .cast(...).",
        )
    return shared
