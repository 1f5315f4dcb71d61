"""A point in a plan that is being rewritten: a relation, and what DuckDB's column numbers mean there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from wayang_airflow.expressions.casts import make
from wayang_airflow.expressions.nodes import Col, Expr, Lit
from wayang_airflow.expressions.values import BOOLEAN, type_of
from wayang_airflow.plan.operators import Operator
from wayang_airflow.sql import steps
from wayang_airflow.sql.dialects.base import Dialect
from wayang_airflow.sql.query.scalars import scalar
from wayang_airflow.sql.query.statement import Node
from wayang_airflow.sql.query.types import require_flat
from wayang_airflow.sql.relation import Relation, new_name
from wayang_airflow.types.elements import records_of


@dataclass(frozen=True)
class Rows:
    relation: Relation
    #: Expressions over the relation's leaves.
    values: Sequence[Expr]
    op: Operator
    dialect: Dialect

    def giving(self, values: Sequence[Expr]) -> Rows:
        """Other values of the same rows. What is computed gets a step, so that it is written only once."""
        rows = replace(self, values=values)
        return rows if all(isinstance(value, Col | Lit) for value in values) else rows.stored()

    def stored(self, pinned: bool = False) -> Rows:
        """With the values as the relation's columns, in order. See `steps` for pinning."""
        values = list(self.values) or [Lit(True, BOOLEAN)]
        type, relation = steps.row_type(values), self.relation
        if values != steps.leaves(relation.type) or (pinned and relation.derived):
            relation = steps.project(relation, values, type, self.op, self.dialect, 0 if pinned else None)
        return replace(
            self, relation=replace(relation, type=type), values=steps.leaves(type)[: len(self.values)]
        )

    def then(self, body: str, types: Sequence[pa.DataType], *others: Rows, ordered: bool = False) -> Rows:
        """The rows of `body`, which reads these and `others`, and gives c0, c1... of these types."""
        type = records_of((f"v{index}", arrow) for index, arrow in enumerate(types))
        inputs = tuple(rows.relation for rows in (self, *others))
        relation = Relation(new_name(), type, body, inputs, self.relation.order if ordered else ())
        return replace(self, relation=relation, values=steps.leaves(type))

    def where(self, condition: Expr) -> Rows:
        return replace(self, relation=steps.keep_rows(self.relation, condition, self.op, self.dialect))

    def unordered(self) -> Rows:
        return replace(self, relation=replace(self.relation, order=()))

    @property
    def types(self) -> list[pa.DataType]:
        """Of the relation's columns."""
        return list(self.relation.type.schema.types)

    def key(self, index: int) -> str:
        """A column of the relation, as it must be written to group or sort by."""
        require_flat(self.types[index])
        return self.dialect.key(f"c{index}", self.types[index])

    def sort_keys(self, orders: Sequence[Node]) -> tuple[list[Expr], list[bool]]:
        """Keys that sort NULL last, and whether each descends."""
        keys: list[tuple[Expr, bool]] = []
        for order in orders:
            key = scalar(order["expression"], self.values)
            require_flat(type_of(key))
            if order["null_order"].endswith("FIRST"):
                keys.append((make("is_null", BOOLEAN, key), True))
            keys.append((key, order["type"] == "DESCENDING"))
        return [key for key, _ in keys], [down for _, down in keys]


def union(parts: Sequence[Rows]) -> Rows:
    first, *rest = stored = [rows.unordered().stored() for rows in parts]
    selects = (f"SELECT {', '.join(rows.relation.columns)} FROM {rows.relation.name}" for rows in stored)
    return first.then(" UNION ALL ".join(selects), first.types, *rest) if rest else first
