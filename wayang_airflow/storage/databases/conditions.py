"""Bound conditions as a database's WHERE clause, where it gives them the same meaning.

Nothing here can fail on a value, so a pushed condition never raises for a row that the plan drops.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import pyarrow as pa
from pyarrow import types

from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit, conjuncts

_COMPARISONS = {"eq": "=", "ne": "<>", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
# SQLite refuses expressions deeper than 1000.
_DEEPEST = 100


class Conditions(ABC):
    """Each method gives None for what the database cannot say with our meaning."""

    @abstractmethod
    def column(self, name: str) -> str | None: ...

    @abstractmethod
    def literal(self, value: Lit) -> str | None: ...

    @abstractmethod
    def widened(self, sql: str, source: pa.DataType, target: pa.DataType) -> str | None: ...

    @abstractmethod
    def by_code_point(self, sql: str) -> str | None: ...

    @abstractmethod
    def starts_with(self, sql: str, prefix: str) -> str: ...

    def narrowing(self, condition: Expr) -> str | None:
        """A condition that may keep too much, but that an index can serve."""
        return None

    def keeping(self, conditions: Sequence[Expr]) -> list[str]:
        """Conditions that keep at least the rows that meet all of `conditions`."""
        parts = [part for condition in conditions for part in conjuncts(condition)]
        return [sql for part in parts if (sql := self.narrowing(part) or self.exact(part))][:_DEEPEST]

    def exact(self, expr: Expr, depth: int = 0) -> str | None:
        if isinstance(expr, Col):
            return self.column(expr.name)
        if isinstance(expr, Lit):
            return self.literal(expr)
        if depth > _DEEPEST:
            return None
        args = [sql for arg in expr.args if (sql := self.exact(arg, depth + 1)) is not None]
        return self._call(expr, args) if args and len(args) == len(expr.args) else None

    def _call(self, call: Call, args: list[str]) -> str | None:
        function, operand = call.function, call.args[0].type
        if function in ("and", "or"):
            return f"({args[0]} {function.upper()} {args[1]})"
        if function == "not":
            return f"(NOT {args[0]})"
        if function == "is_null":
            return f"({args[0]} IS NULL)"
        if operand is None or types.is_nested(operand):
            return None
        if function == "cast":
            return self.widened(args[0], operand, call.type) if _widens(operand, call.type) else None
        first = self.by_code_point(args[0]) if types.is_string(operand) else args[0]
        if first is None:
            return None
        if function in _COMPARISONS:
            return f"({first} {_COMPARISONS[function]} {args[1]})"
        if function == "is_in" and len(args) > 1:
            return f"({first} IN ({', '.join(args[1:])}))"
        return self.starts_with(first, args[1]) if function == "starts_with" else None


def _widens(source: pa.DataType, target: pa.DataType) -> bool:
    if types.is_signed_integer(source):
        if types.is_decimal(target):
            return bool(target.precision - target.scale >= len(str(2 ** (source.bit_width - 1))))
        if types.is_signed_integer(target):
            return bool(target.bit_width >= source.bit_width)
    if types.is_decimal(source) and types.is_decimal(target):
        return bool(0 <= target.scale - source.scale <= target.precision - source.precision)
    return bool(types.is_float64(target) and (types.is_signed_integer(source) or types.is_floating(source)))
