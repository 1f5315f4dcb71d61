"""Spark's casts, between the carriers of our types. What does not fit gives NULL."""

from __future__ import annotations

import pyarrow as pa

from wayang_airflow.expressions.values import NANOSECONDS, NUMBERS, integer_range, kind_of, type_of
from wayang_airflow.sql import casts
from wayang_airflow.sql.dialect import Rule, Site, Unsupported

INFINITY = "CAST('Infinity' AS DOUBLE)"

_TRY = "TRY_CAST({0} AS {type})"
#: Up to here, the extra digit that Java prints for a few doubles is rounded away.
_SAFE_DIGITS = 18


def micros(moment: str) -> str:
    """The session's zone is UTC, so this serves timestamps with and without a zone."""
    return f"unix_micros(CAST({moment} AS TIMESTAMP))"


def _to_integer(site: Site) -> str:
    source, target = kind_of(site.arg_type()), type_of(site.call)
    if target == pa.uint64() and source in ("float", "decimal"):
        raise Unsupported("Spark would round on the way to an unsigned 64-bit integer")
    value = site.fill(_TRY)
    if pa.types.is_unsigned_integer(target):
        return f"CASE WHEN {value} BETWEEN 0 AND {integer_range(target)[-1]} THEN {value} END"
    if source == "float":  # Spark takes 2**63 for the largest BIGINT
        return f"CASE WHEN {site.args[0]} < {2**63}D THEN {value} END"
    return value


def _to_float(site: Site) -> str:
    value = site.fill(_TRY)
    if type_of(site.call) == pa.float64():
        return value
    wide = site.fill("TRY_CAST({0} AS DOUBLE)")
    narrow = f"CAST({wide} AS FLOAT)"
    return f"CASE WHEN abs({narrow}) <> {INFINITY} OR abs({wide}) = {INFINITY} THEN {narrow} END"


def _float_to_decimal(site: Site) -> str:
    if type_of(site.call).precision > _SAFE_DIGITS or site.arg_type() != pa.float64():
        raise Unsupported("Spark does not always find a float's shortest digits")
    return site.fill(_TRY)


def _from_micros(count: str, site: Site) -> str:
    target = type_of(site.call)
    if target.unit == "ns":
        return f"try_multiply({count}, 1000)"
    if (step := NANOSECONDS[target.unit] // 1000) > 1:
        count = f"{count} - pmod({count}, {step})"
    return f"CAST(timestamp_micros({count}) AS {site.type})"


def _to_moment(site: Site) -> str:
    value, target = site.args[0], type_of(site.call)
    unit = getattr(site.arg_type(), "unit", "s")
    if unit == "ns":
        # Rounds down; subtracting the remainder first could overflow.
        count = f"({value} div 1000 - IF({value} % 1000 < 0, 1, 0))"
        return value if target.unit == "ns" else _from_micros(count, site)
    if target.unit != "ns" and NANOSECONDS[target.unit] <= NANOSECONDS[unit]:
        return site.fill(casts.PLAIN)
    return _from_micros(micros(value), site)


def _from_moment(site: Site) -> str:
    if site.arg_type().unit != "ns":
        return site.fill(casts.PLAIN)
    if kind_of(type_of(site.call)) == "string":
        raise Unsupported("Spark cannot print nanoseconds")
    moment = site.apply("cast", pa.timestamp("us"), (site.args[0], site.arg_type()))
    return f"CAST({moment} AS {site.type})"


def _read_moment(site: Site) -> str:
    if type_of(site.call).unit == "ns":
        raise Unsupported("Spark cannot read nanoseconds from text")
    # Spark reads a zone only after seconds.
    no_seconds = site.dialect.text(r"([ T][0-9]+:[0-9]+)(?=[Z+-])")
    text = f"regexp_replace({site.args[0]}, {no_seconds}, {site.dialect.text('$1:00')})"
    return _from_micros(f"unix_micros(TRY_CAST({text} AS TIMESTAMP))", site)


CASTS: dict[tuple[str, str], Rule | None] = {
    **{(source, "integer"): _to_integer for source in (*NUMBERS, "string", "duration")},
    **{(source, "decimal"): _TRY for source in ("integer", "decimal", "string")},
    **{(source, "float"): _to_float for source in ("float", "string")},
    **casts.STANDARD,
    ("float", "decimal"): _float_to_decimal,
    # Java prints 1e20 as 1.0E20.
    ("float", "string"): None,
    ("decimal", "string"): casts.PLAIN,
    ("timestamp", "string"): _from_moment,
    ("timestamp", "date"): _from_moment,
    ("date", "timestamp"): _to_moment,
    ("string", "date"): _TRY,
    ("string", "timestamp"): _read_moment,
    ("string", "instant"): _read_moment,
    **{(a, b): _to_moment for a in ("timestamp", "instant") for b in ("timestamp", "instant")},
    ("integer", "duration"): _TRY,
}
