"""SQLite's dialect, for conditions on its tables. It has no NaN, and holds a date as ISO text."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import pyarrow as pa

from wayang_airflow.expressions.functions.site import Rule
from wayang_airflow.expressions.values import FLOAT64, Unsupported, kind_of
from wayang_airflow.sql.dialects.base import Dialect

_INTEGERS = range(-(2**63) + 1, 2**63)


class SqliteDialect(Dialect):
    name = "SQLite"
    types: ClassVar[Mapping[pa.DataType, str]] = {FLOAT64: "REAL"}
    functions: ClassVar[Mapping[str, Rule | None]] = {"starts_with": "(instr({0}, {1}) = 1)"}

    def text(self, value: str) -> str:
        if "\0" in value:
            raise Unsupported("SQLite's text cannot hold NUL")
        return text_literal(value)

    def literal(self, value: Any, arrow: pa.DataType) -> str:
        match "null" if value is None else kind_of(arrow):
            case "null":
                return "NULL"
            case "integer" | "boolean" if value in _INTEGERS:
                return str(int(value))
            case "float" if math.isfinite(value) and all(n in _INTEGERS for n in value.as_integer_ratio()):
                # SQLite may read a decimal fraction one bit off; this division is exact.
                return "(CAST({} AS REAL) / {})".format(*value.as_integer_ratio())
            case "string" | "date":
                return self.text(str(value))
        raise Unsupported(f"SQLite has no exact literal of this {arrow}")

    def key(self, sql: str, arrow: pa.DataType) -> str:
        return f"({sql} COLLATE BINARY)" if kind_of(arrow) == "string" else sql


def text_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


SQLITE = SqliteDialect()
