"""The conditions that SQLite reads as we do. It has no NaN, so none can be dropped by mistake."""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Mapping

import pyarrow as pa
from pyarrow import types

from wayang_airflow.expressions.nodes import Lit
from wayang_airflow.storage.databases.conditions import Conditions
from wayang_airflow.storage.databases.names import quote
from wayang_airflow.storage.databases.sqlite.columns import Column, Contents
from wayang_airflow.storage.databases.sqlite.session import text_literal

_COMPARABLE = (pa.bool_(), pa.int64(), pa.float64(), pa.string(), pa.date32())
_INTEGERS = range(-(2**63) + 1, 2**63)


class SqliteConditions(Conditions):
    """Over the columns of a table whose alias is `t`."""

    def __init__(
        self, columns: Mapping[str, Column], contents: Mapping[str, Contents], is_utf8: bool
    ) -> None:
        self._columns, self._contents, self._is_utf8 = columns, contents, is_utf8

    def column(self, name: str) -> str | None:
        contents = self._contents[name]
        if contents.conflict or contents.arrow not in _COMPARABLE:
            return None
        # A plus keeps SQLite from converting the other side: in a NUMERIC column, '5' would become 5.
        converts = types.is_string(contents.arrow) != (self._columns[name].affinity == "TEXT")
        return f"{'+' if converts else ''}t.{quote(name)}"

    def literal(self, value: Lit) -> str | None:
        given = value.value
        if given is None:
            return "NULL"
        if isinstance(given, int) and not types.is_temporal(value.type):
            return str(int(given)) if given in _INTEGERS else None
        if isinstance(given, float) and math.isfinite(given):
            # SQLite may read a decimal fraction one bit off; this division is exact.
            numerator, denominator = given.as_integer_ratio()
            is_spellable = numerator in _INTEGERS and denominator in _INTEGERS
            return f"(CAST({numerator} AS REAL) / {denominator})" if is_spellable else None
        if isinstance(given, str):
            return None if re.search("[\0\ud800-\udfff]", given) else text_literal(given)
        return text_literal(given.isoformat()) if type(given) is datetime.date else None

    def widened(self, sql: str, source: pa.DataType, target: pa.DataType) -> str | None:
        return (
            f"CAST({sql} AS REAL)" if types.is_floating(target) else sql if types.is_integer(target) else None
        )

    def by_code_point(self, sql: str) -> str | None:
        return f"({sql} COLLATE BINARY)" if self._is_utf8 else None

    def starts_with(self, sql: str, prefix: str) -> str:
        return f"(instr({sql}, {prefix}) = 1)"
