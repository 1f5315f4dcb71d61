"""Bound conditions as a database's WHERE clause, where it gives them the same meaning.

Nothing here can fail on a value, so a pushed condition never raises for a row that the plan drops.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
from pyarrow import types

from wayang_airflow.expressions.functions.site import Site
from wayang_airflow.expressions.nodes import Col, Expr, Lit, conjuncts
from wayang_airflow.expressions.values import Unsupported, kind, kind_of, type_of
from wayang_airflow.sql.dialects.base import Dialect

# These would follow a column's own collation. The dialect sees to those that order texts.
_MATCHING = ("eq", "ne", "is_in", "in_list", "starts_with")
_COMPARING = (*_MATCHING, "lt", "le", "gt", "ge")
_CONNECTING = ("and", "or", "not", "is_null")
# SQLite refuses expressions deeper than 1000.
_DEEPEST = 100


class Conditions(ABC):
    """Over the columns of one table. Texts compare by code point only where the database is in UTF-8."""

    def __init__(self, dialect: Dialect, is_utf8: bool) -> None:
        self._dialect, self._is_utf8 = dialect, is_utf8

    @abstractmethod
    def column(self, name: str) -> str:
        """Its value as the dialect holds it. Raises Unsupported where that is not what a read gives."""

    def narrowing(self, condition: Expr) -> str | None:
        """A condition that may keep too much, but that an index can serve."""
        return None

    def keeping(self, conditions: Sequence[Expr]) -> list[str]:
        """Conditions that keep at least the rows that meet all of `conditions`."""
        parts = [part for condition in conditions for part in conjuncts(condition)]
        return [sql for part in parts if (sql := self.narrowing(part) or self.exact(part))][:_DEEPEST]

    def exact(self, condition: Expr) -> str | None:
        """None for what the database cannot say with our meaning."""
        with suppress(Unsupported):
            return self._written(condition, 0)
        return None

    def _written(self, expr: Expr, depth: int) -> str:
        if isinstance(expr, Col):
            return self.column(expr.name)
        if isinstance(expr, Lit):
            return self._dialect.literal(expr.value, expr.type)
        if depth > _DEEPEST or not self._is_pushed(expr):
            raise Unsupported(f"{self._dialect.name} is not given {expr.function}")
        operands = expr.args[:1] if expr.function == "in_list" else expr.args
        first, *others = (self._written(arg, depth + 1) for arg in operands)
        if expr.function == "cast":
            # Exact numbers compare as they are, and a cast would hide the column from its index.
            return (
                f"CAST({first} AS {self._dialect.type_name(expr.type)})" if kind(expr) == "float" else first
            )
        if expr.function in _MATCHING:
            first = self._dialect.key(first, expr.args[0].type)
        return self._dialect.write(Site(self._dialect, expr, [first, *others]))

    def _is_pushed(self, call: Expr) -> bool:
        if call.function == "cast":
            return _widens(call.args[0].type, call.type)
        if call.function in _COMPARING:
            operand = type_of(call.args[0])
            return not types.is_nested(operand) and (self._is_utf8 or kind_of(operand) != "string")
        return call.function in _CONNECTING


def _widens(source: pa.DataType, target: pa.DataType) -> bool:
    if types.is_signed_integer(source):
        if types.is_decimal(target):
            return bool(target.precision - target.scale >= len(str(2 ** (source.bit_width - 1))))
        if types.is_signed_integer(target):
            return bool(target.bit_width >= source.bit_width)
    if types.is_decimal(source) and types.is_decimal(target):
        return bool(0 <= target.scale - source.scale <= target.precision - source.precision)
    return bool(types.is_float64(target) and (types.is_signed_integer(source) or types.is_floating(source)))
