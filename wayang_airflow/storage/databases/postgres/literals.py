"""PostgreSQL's names for Arrow types, and its spelling of values, whatever the session's settings."""

from __future__ import annotations

import datetime
import re
from typing import Any

import pyarrow as pa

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


def can_spell(text: str) -> bool:
    """PostgreSQL's text holds neither NUL nor half of a surrogate pair."""
    return re.search("[\0\ud800-\udfff]", text) is None


def text_literal(text: str) -> str:
    # E'' reads the same whether or not standard_conforming_strings is set.
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def literal(value: Any, arrow: pa.DataType) -> str | None:
    """None when PostgreSQL has no such value."""
    name = type_name(arrow)
    if name is None or (value is not None and pa.types.is_nested(arrow)):
        return None
    if value is None:
        return f"CAST(NULL AS {name})"
    if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):
        return None
    if isinstance(value, bytes):
        text = "\\x" + value.hex()
    elif isinstance(value, datetime.datetime) and name == "timestamp with time zone":
        text = (value if value.tzinfo else value.replace(tzinfo=datetime.UTC)).isoformat()
    elif isinstance(value, datetime.date | datetime.time):
        text = value.isoformat()
    elif isinstance(value, datetime.timedelta):
        text = f"{value // datetime.timedelta(microseconds=1)} microseconds"
    elif pa.types.is_temporal(arrow):
        return None
    else:
        text = str(value)
    return f"CAST({text_literal(text)} AS {name})" if can_spell(text) else None


def failing(message_sql: str) -> str:
    """A boolean that fails the query with this text when a row reaches it, and not before."""
    # The subquery keeps the planner from computing it in a branch that no row takes.
    return f"CAST({message_sql} || (SELECT '') AS boolean)"


def raising(message: str) -> str:
    """Likewise for a message that `raised_message` finds again."""
    return failing(text_literal(_MARK + message))


def raised_message(server_message: str) -> str | None:
    found = re.search(f'{_MARK}(.*)"', server_message, re.S)
    return found[1] if found else None
