"""Between our types and those that a query sees and gives."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.values import (
    DIGITS,
    DURATION,
    INSTANT,
    INT64,
    STRING,
    TIMESTAMP,
    Unsupported,
    kind_of,
)
from wayang_airflow.sql.dialects.duckdb import DUCKDB, TYPES, quoted
from wayang_airflow.sql.query.statement import Node

HUGE = pa.decimal128(DIGITS, 0)

_PLAIN = {
    **{name: arrow for arrow, name in TYPES.items()},
    "TIMESTAMP WITH TIME ZONE": INSTANT,
    "INTERVAL": DURATION,
    "NULL": pa.null(),
}
# A sum of integers is a HUGEINT, which users expect as an int.
_RESULTS = {
    **_PLAIN,
    "HUGEINT": INT64,
    "UHUGEINT": INT64,
    "TIMESTAMP_S": TIMESTAMP,
    "TIMESTAMP_MS": TIMESTAMP,
}


def seen_as(arrow: pa.DataType) -> str | None:
    """The type that a table's column has in a query; None if there is none."""
    try:
        held = DUCKDB.type_name(arrow)
    except Unsupported:
        return None
    match kind_of(arrow) if has_bare_times(arrow) else None:
        case "list":
            return f"{seen_as(arrow.value_type)}[]"
        case "map":
            return f"MAP({seen_as(arrow.key_type)}, {seen_as(arrow.item_type)})"
        case "struct":
            return f"STRUCT({', '.join(f'{quoted(field.name)} {seen_as(field.type)}' for field in arrow)})"
    return {"duration": "INTERVAL", "instant": "TIMESTAMPTZ"}.get(kind_of(arrow), held)


def require_flat(*arrows: pa.DataType) -> None:
    """For values that are to be compared, grouped or sorted."""
    if any(map(pa.types.is_nested, arrows)):
        raise Unsupported("only DuckDB compares lists and structs in its way")


def has_bare_times(arrow: pa.DataType) -> bool:
    """Whether it is or contains a time that DuckDB holds for us without its unit or its zone."""
    if arrow.num_fields:
        return any(has_bare_times(arrow.field(at).type) for at in range(arrow.num_fields))
    return kind_of(arrow) == "duration" or (kind_of(arrow) == "instant" and arrow.unit == "ns")


def result_type(duck: Any) -> pa.DataType:
    """Of a result's column. What Arrow has no plain type for, such as a UUID or an enum, becomes text."""
    match duck.id:
        case "decimal":
            return pa.decimal128(*(value for _, value in duck.children))
        case "list" | "array":
            return pa.list_(result_type(duck.children[0][1]))
        case "map":
            return pa.map_(*(result_type(child) for _, child in duck.children))
        case "struct" | "tuple":
            return pa.struct(
                (name or f"v{at}", result_type(child)) for at, (name, child) in enumerate(duck.children, 1)
            )
    return _RESULTS.get(str(duck).strip('"'), STRING)


def plan_type(type: Node) -> pa.DataType:
    """Of a value in a plan."""
    details = type.get("type_info")
    if type["id"] == "DECIMAL" and details:
        return pa.decimal128(details["width"], details["scale"])
    if type["id"] == "LIST" and details:
        return pa.list_(plan_type(details["child_type"]))
    if type["id"] == "STRUCT" and details:
        return pa.struct((child["first"], plan_type(child["second"])) for child in details["child_types"])
    if type["id"] == "HUGEINT":
        return HUGE
    if details or type["id"] not in _PLAIN:
        raise Unsupported(f"only DuckDB computes with this kind of {type['id']}")
    return _PLAIN[type["id"]]
