"""A Window with its expressions bound, as every engine needs it."""

from __future__ import annotations

from dataclasses import dataclass

from wayang_airflow.expressions.binder import bind, bind_order, bind_window, split_aggregates
from wayang_airflow.expressions.functions.aggregates import tie_breakers
from wayang_airflow.expressions.nodes import Col, Expr
from wayang_airflow.plan.operators import Window


@dataclass(frozen=True)
class BoundWindow:
    partition: list[Expr]
    #: Each key with whether it descends.
    order: list[tuple[Expr, bool]]
    #: What orders the rows that tie, ascending.
    ties: list[Expr]
    #: The new columns.
    values: list[Expr]

    @classmethod
    def of(cls, op: Window) -> BoundWindow:
        rows = op.source.type
        partition = [bind(expr, rows, op.place) for expr in op.partition_by]
        keys = [bind_order(expr, rows, op.place) for expr in op.order_by.exprs]
        names = rows.leaves if op.tie_breakers is None else op.tie_breakers
        others = (Col(name, rows.leaves[name].arrow) for name in names if keys)
        return cls(
            partition,
            list(zip(keys, op.order_by.descending)),
            [key for column in others for key in tie_breakers(column) if key not in (*partition, *keys)],
            [bind_window(expr, rows, op.place) for _, expr in op.columns],
        )

    def split(self) -> tuple[list[Expr], list[Expr]]:
        """The calls that look at other rows, and `values` over their results "a0", "a1" and so on."""
        return split_aggregates(self.values)


def operands_of(call: Expr) -> tuple[Expr, ...]:
    """What one of those calls reads from each row."""
    return call.args[0].args if call.function == "trailing" else call.args
