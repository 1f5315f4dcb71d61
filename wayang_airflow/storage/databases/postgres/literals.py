"""PostgreSQL's names for Arrow types, and errors of our own that a query raises."""

from __future__ import annotations

import re

import pyarrow as pa

from wayang_airflow.sql.dialects.postgres import failing, text_literal

_PLAIN_TYPES = {
    pa.bool_(): "boolean",
    pa.int8(): "smallint",
    pa.uint8(): "smallint",
    pa.int16(): "smallint",
    pa.uint16(): "integer",
    pa.int32(): "integer",
    pa.uint32(): "bigint",
    pa.int64(): "bigint",
    pa.uint64(): "numeric(20,0)",
    pa.float32(): "real",
    pa.float64(): "double precision",
    pa.string(): "text",
    pa.null(): "text",
    pa.binary(): "bytea",
    pa.date32(): "date",
    pa.month_day_nano_interval(): "interval",
}
_MARK = "wayang says: "


def type_name(arrow: pa.DataType) -> str | None:
    """The type that holds such values, down to microseconds. None when there is none."""
    if pa.types.is_decimal(arrow):
        return f"numeric({arrow.precision},{arrow.scale})"
    if pa.types.is_timestamp(arrow):
        return "timestamp with time zone" if arrow.tz else "timestamp without time zone"
    if pa.types.is_time(arrow):
        return "time without time zone"
    if pa.types.is_duration(arrow):
        return "interval"
    if pa.types.is_list(arrow):
        item = None if pa.types.is_nested(arrow.value_type) else type_name(arrow.value_type)
        return item and f"{item}[]"
    return _PLAIN_TYPES.get(arrow)


def raising(message: str) -> str:
    """A boolean that fails the query when a row reaches it, with a message that `raised_message` finds."""
    return failing(text_literal(_MARK + message))


def raised_message(server_message: str) -> str | None:
    found = re.search(f'{_MARK}(.*)"', server_message, re.S)
    return found[1] if found else None
