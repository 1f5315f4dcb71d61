"""The operator behind `Column.over`."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace

from wayang_airflow.expressions.nodes import Col, Expr
from wayang_airflow.plan.functions import ColumnKey, Key
from wayang_airflow.plan.operators.base import Argument, NamedExprs, Operator, operator
from wayang_airflow.plan.operators.traits import Holds, InputScope, Ordering, RowCount, Traits


@operator
class Window(Operator):
    """Each row with more columns, each of them one call over the rows of its partition.

    With an order, all the calls need one. Without, they are all aggregates.
    """

    KIND = "window"
    TRAITS = Traits(
        InputScope.KEY, RowCount.SAME, Ordering.KEPT, Holds.INPUT, is_relational=True, names_its_columns=True
    )
    source: Operator
    columns: NamedExprs
    partition_by: tuple[Expr, ...]
    order_by: ColumnKey
    #: The columns that order the rows which tie. None stands for all, until pruning tells which are used.
    tie_breakers: tuple[str, ...] | None = None
    #: Whether it only numbers rows, and later filters keep none but the first. It may drop the others.
    wants_first_rows: bool = False

    @functools.cached_property
    def traits(self) -> Traits:
        return self.TRAITS if self.partition_by else replace(self.TRAITS, scope=InputScope.WHOLE)

    @property
    def input_keys(self) -> tuple[Key, ...]:
        return (ColumnKey(self.partition_by),) if self.partition_by else ()

    @property
    def outputs(self) -> NamedExprs:
        return self.columns

    def arguments(self, side: int) -> tuple[Argument, ...]:
        return (*super().arguments(side), self.order_by, *map(Col, self.tie_breakers or ()))

    def copied_columns(self, side: int) -> Mapping[str, str]:
        return {} if self.source.type.is_pending else {name: name for name in self.source.type.leaves}
