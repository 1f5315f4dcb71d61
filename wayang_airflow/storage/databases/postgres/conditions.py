"""The conditions that PostgreSQL reads as we do. Its NaN is ours: equal to itself, above all numbers."""

from __future__ import annotations

import re
from collections.abc import Mapping

import pyarrow as pa

from wayang_airflow.expressions.nodes import Col, Expr, Lit
from wayang_airflow.sql.dialects.postgres import POSTGRES, can_spell, text_literal
from wayang_airflow.sql.pushdown import Conditions
from wayang_airflow.storage.databases.names import quote
from wayang_airflow.storage.databases.postgres.columns import PostgresColumn, for_transfer

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class PostgresConditions(Conditions):
    """Over the columns of a table whose alias is `t`."""

    def __init__(
        self, columns: Mapping[str, PostgresColumn], types: Mapping[str, pa.DataType], is_utf8: bool
    ) -> None:
        super().__init__(POSTGRES, is_utf8)
        self._columns, self._types = columns, types

    def value(self, name: str) -> str:
        """A column in the built-in type that it is read as."""
        return self._columns[name].value(f"t.{quote(name)}", self._types[name])

    def column(self, name: str) -> str:
        value, arrow = self.value(name), self._types[name]
        return for_transfer(value, arrow) if pa.types.is_duration(arrow) else value

    def narrowing(self, condition: Expr) -> str | None:
        """Equal text is equal in every collation, so the column's own will do."""
        if condition.function not in ("eq", "is_in", "in_list"):
            return None
        column, *choices = condition.args
        if not isinstance(column, Col) or not all(isinstance(choice, Lit) for choice in choices):
            return None
        texts = choices[0].value if condition.function == "in_list" else [each.value for each in choices]
        if not texts or not all(map(self._can_spell, texts)):
            return None
        is_uuid = self._columns[column.name].kind == "uuid" and all(map(_UUID.fullmatch, texts))
        value = f"t.{quote(column.name)}" if is_uuid else self.column(column.name)
        return f"({value} IN ({', '.join(map(text_literal, texts))}))"

    def _can_spell(self, value: object) -> bool:
        return isinstance(value, str) and can_spell(value) and (self._is_utf8 or value.isascii())
