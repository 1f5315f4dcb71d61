"""The conditions that PostgreSQL reads as we do. Its NaN is ours: equal to itself, above all numbers."""

from __future__ import annotations

import re
from collections.abc import Mapping

import pyarrow as pa

from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit
from wayang_airflow.storage.databases.conditions import Conditions
from wayang_airflow.storage.databases.names import quote
from wayang_airflow.storage.databases.postgres.columns import Column
from wayang_airflow.storage.databases.postgres.literals import literal, text_literal, type_name

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class PostgresConditions(Conditions):
    """Over the columns of a table whose alias is `t`."""

    def __init__(
        self, columns: Mapping[str, Column], types: Mapping[str, pa.DataType], is_utf8: bool
    ) -> None:
        self._columns, self._types, self._is_utf8 = columns, types, is_utf8

    def column(self, name: str) -> str:
        return self._columns[name].value(f"t.{quote(name)}", self._types[name])

    def literal(self, value: Lit) -> str | None:
        if value.type is None or (
            isinstance(value.value, str) and not (self._is_utf8 or value.value.isascii())
        ):
            return None
        return literal(value.value, value.type)

    def widened(self, sql: str, source: pa.DataType, target: pa.DataType) -> str:
        if pa.types.is_integer(target) or (pa.types.is_decimal(source) and pa.types.is_decimal(target)):
            return sql  # They compare as they are, and a cast would hide the column from its index.
        return f"CAST({sql} AS {type_name(target)})"

    def by_code_point(self, sql: str) -> str | None:
        return f'({sql} COLLATE "C")' if self._is_utf8 else None

    def starts_with(self, sql: str, prefix: str) -> str:
        return f"starts_with({sql}, {prefix})"

    def narrowing(self, condition: Expr) -> str | None:
        """Equal text is equal in every collation, so the column's own will do."""
        if not isinstance(condition, Call) or condition.function not in ("eq", "is_in"):
            return None
        column, *choices = condition.args
        texts = [
            c.value for c in choices if isinstance(c, Lit) and isinstance(c.value, str) and self.literal(c)
        ]
        if not isinstance(column, Col) or not texts or len(texts) < len(choices):
            return None
        is_uuid = self._columns[column.name].kind == "uuid" and all(map(_UUID.fullmatch, texts))
        value = f"t.{quote(column.name)}" if is_uuid else self.column(column.name)
        return f"({value} IN ({', '.join(map(text_literal, texts))}))"
