"""Column expressions over a batch of Python rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.platforms.rows.evaluation import compile_expression
from wayang_airflow.types.codec import item_rows
from wayang_airflow.types.elements import Composite, ElementType


class ColumnValues:
    """Gives each bound expression's values for a batch. It pickles."""

    def __init__(self, exprs: Sequence[Expr], input_type: ElementType, place: str) -> None:
        assert isinstance(input_type, Composite)
        self._exprs, self._type, self._place = exprs, input_type, place
        self._compiled: list[Callable[[Any], Any]] | None = None

    def __call__(self, batch: Sequence[Any]) -> list[list[Any]]:
        if self._compiled is None:
            self._compiled = [compile_expression(expr, self._type.names, self._place) for expr in self._exprs]
        rows = list(item_rows(batch, self._type))
        return [[evaluate(row) for row in rows] for evaluate in self._compiled]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_compiled": None}
