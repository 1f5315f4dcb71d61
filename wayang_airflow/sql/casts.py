"""Casts and literals. A dialect says how to convert; what is accepted, and how it fails, is decided here."""

from __future__ import annotations

import datetime as dt
from decimal import Decimal
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.casts import can_fail
from wayang_airflow.expressions.values import (
    BOOLEAN,
    NANOSECONDS,
    STRING,
    TEXT_FORMS,
    kind_of,
    literal,
    type_of,
)
from wayang_airflow.sql.dialect import Dialect, Rule, Site, Unsupported

PLAIN = "CAST({0} AS {type})"

#: The pairs that a plain CAST gets right everywhere. It also serves exact numbers that always fit.
STANDARD: dict[tuple[str, str], Rule | None] = {
    ("integer", "float"): PLAIN,
    ("decimal", "float"): PLAIN,
    ("integer", "string"): PLAIN,
    ("date", "string"): PLAIN,
    ("date", "timestamp"): PLAIN,
    ("timestamp", "date"): PLAIN,
    ("boolean", "integer"): "CAST(CAST({0} AS INTEGER) AS {type})",
    ("boolean", "string"): "CASE WHEN {0} THEN 'true' WHEN NOT {0} THEN 'false' END",
    ("string", "boolean"): "(lower({0}) IN ('true', 't', '1'))",
}


def lenient_cast(site: Site) -> str:
    source, target = site.arg_type(), type_of(site.call)
    kinds = kind_of(source), kind_of(target)
    rule = site.dialect.casts.get(kinds)
    if set(kinds) <= {"integer", "decimal"} and not can_fail(source, target):
        rule = PLAIN
    if rule is None:
        raise Unsupported(f"{site.dialect.name} cannot cast {source} to {target} exactly")
    if kinds[0] == "string":
        text = site.args[0]
        form = literal(rf"\A *(?:{TEXT_FORMS[kinds[1]]}) *\Z")
        has_form = site.apply("regex_contains", BOOLEAN, (text, STRING), form)
        site = site.using(f"CASE WHEN {has_form} THEN trim({text}) END")
    return site.fill(rule)


def strict_cast(site: Site) -> str:
    converted, original = lenient_cast(site), site.args[0]
    if not can_fail(site.arg_type(), type_of(site.call)):
        return converted
    return required(site, converted, original, f"CAST({original} AS {site.dialect.type_name(STRING)})")


def required(site: Site, value: str, original: str, shown: str) -> str:
    failure = site.fail("cast", f"substr({shown}, 1, 60)")
    return f"coalesce({value}, CASE WHEN {original} IS NOT NULL THEN {failure} END)"


def standard_literal(dialect: Dialect, value: Any, arrow: pa.DataType) -> str:
    kind, type = kind_of(arrow), dialect.type_name(arrow)
    if value is None:
        return f"CAST(NULL AS {type})"
    if kind == "string":
        return dialect.text(value)
    if kind == "boolean":
        return "TRUE" if value else "FALSE"
    if kind == "duration":
        value = value // dt.timedelta(microseconds=1) * 1000 // NANOSECONDS[arrow.unit]
    if kind in ("integer", "duration"):
        return f"CAST({int(value)} AS {type})"
    if kind == "float":
        text = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}.get(
            repr(float(value)), repr(float(value))
        )
    elif kind == "decimal":
        text = format(Decimal(value), "f")
    elif kind in ("timestamp", "instant"):
        text = (value.astimezone(dt.UTC) if value.tzinfo else value).isoformat(" ")
    elif kind in ("date", "time"):
        text = value.isoformat()
    else:
        raise Unsupported(f"{dialect.name} has no literal of {arrow}")
    return f"CAST('{text}' AS {type})"
