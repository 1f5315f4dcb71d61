"""DuckDB's plan as steps in another dialect. Raises Unsupported where the result could differ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from wayang_airflow.expressions.casts import cast
from wayang_airflow.expressions.functions.logic import balanced
from wayang_airflow.expressions.nodes import Expr, Lit, substitute
from wayang_airflow.expressions.values import BOOLEAN, Mismatch, Unsupported, kind, literal, type_of
from wayang_airflow.plan.operators import Query
from wayang_airflow.sql import steps
from wayang_airflow.sql.dialects.base import Dialect
from wayang_airflow.sql.query import joins, scans
from wayang_airflow.sql.query.aggregates import aggregate
from wayang_airflow.sql.query.analysis import Analysis
from wayang_airflow.sql.query.rows import Rows, union
from wayang_airflow.sql.query.scalars import name_of, scalar
from wayang_airflow.sql.query.statement import Node
from wayang_airflow.sql.query.types import plan_type, require_flat
from wayang_airflow.sql.query.unnesting import Lateral, unnested
from wayang_airflow.sql.query.windows import window
from wayang_airflow.sql.relation import Relation, from_select

# Spark counts a LIMIT and its OFFSET in 32 bits.
_LARGEST_LIMIT = 2**30


def rewritten(analysis: Analysis, inputs: Sequence[Relation], op: Query, dialect: Dialect) -> Relation:
    if analysis.plan is None:
        raise Unsupported("only DuckDB can plan this query")
    if analysis.statement.picks_any_row:
        raise Unsupported("first depends on the order in which DuckDB reads rows")
    try:
        rows = _PlanRewriter(analysis, inputs, op, dialect).rows(analysis.plan)
        rows = rows if analysis.statement.is_ordered else rows.unordered()
        results = [cast(value, type) for value, type in zip(rows.values, op.type.schema.types)]
        return steps.project(rows.relation, results, op.type, op, rows.dialect)
    except Mismatch as error:
        raise Unsupported(error.cause) from None
    except RecursionError:
        raise Unsupported("the query is nested too deeply") from None


class _PlanRewriter:
    def __init__(self, analysis: Analysis, inputs: Sequence[Relation], op: Query, dialect: Dialect) -> None:
        self._tables, self._inputs = analysis.tables, inputs
        self._one_row = Rows(
            from_select("SELECT TRUE AS c0", steps.row_type([literal(True)])), [], op, dialect
        )
        self._named: dict[int, Rows] = {}
        #: By a node's identity, the rows that stand in for it.
        self._done: dict[int, Rows] = {}
        #: If the query does not, a numbering of rows is DuckDB's own.
        self._numbers_rows = "row_number" in analysis.statement.text.lower()
        #: The distinct outer values of each correlated subquery that we are inside.
        self._outer: list[Rows] = []

    def rows(self, node: Node) -> Rows:
        name = node["type"].removeprefix("LOGICAL_").lower()
        if id(node) in self._done:
            return self._done[id(node)]
        if joins.is_inner(node):
            return joins.inner(node, self.rows)
        if (method := getattr(self, f"_{name}", None)) is None:
            raise Unsupported(f"only DuckDB runs {name.replace('_', ' ').upper()}")
        return method(node, *node.get("children", ()))

    def _get(self, node: Node, *_: Node) -> Rows:
        if (index := scans.table_index(node)) is None:
            raise Unsupported(f"only DuckDB has the table function {name_of(node)}")
        relation, table = replace(self._inputs[index], order=()), self._tables[index]
        absent = {name: Lit(None, arrow) for name, arrow in table.columns if name not in relation.type.leaves}
        values = [substitute(value, absent) for value in scans.values(node, table)]
        return replace(self._one_row, relation=relation).giving(values)

    def _dummy_scan(self, node: Node) -> Rows:
        return self._one_row.giving([literal(True)])

    def _empty_result(self, node: Node) -> Rows:
        nulls = [Lit(None, plan_type(type)) for type in node["return_types"]]
        return self._one_row.giving(nulls).stored().where(literal(False))

    def _expression_get(self, node: Node, child: Node) -> Rows:
        rows, types = self.rows(child), [plan_type(type) for type in node["expr_types"]]
        lines = [
            [cast(scalar(e, rows.values), t) for e, t in zip(line, types)] for line in node["expressions"]
        ]
        if child["type"] != "LOGICAL_DUMMY_SCAN" or not all(
            isinstance(v, Lit) for line in lines for v in line
        ):
            return union([rows.giving(line) for line in lines])
        texts = (", ".join(rows.dialect.literal(v.value, type_of(v)) for v in line) for line in lines)
        names = ", ".join(f"c{index}" for index in range(len(types)))
        return rows.then(f"SELECT * FROM (VALUES ({'), ('.join(texts)})) t({names})", types)

    def _projection(self, node: Node, child: Node) -> Rows:
        rows = self.rows(child)
        return rows.giving([scalar(expr, rows.values) for expr in node["expressions"]])

    def _filter(self, node: Node, child: Node) -> Rows:
        rows = self.rows(child)
        conditions = [cast(scalar(expr, rows.values), BOOLEAN) for expr in node.get("expressions", ())]
        return _mapped(
            rows.where(balanced("and", *conditions)) if conditions else rows, node.get("projection_map")
        )

    def _order_by(self, node: Node, child: Node) -> Rows:
        rows = self.rows(child).unordered()
        relation = steps.sort(rows.relation, *rows.sort_keys(node["orders"]), rows.op, rows.dialect)
        return _mapped(replace(rows, relation=relation), node.get("projections"))

    def _limit(self, node: Node, child: Node) -> Rows:
        rows = self.rows(child)
        if scans.is_fence(node):
            return rows
        clauses = ""
        for word in ("limit", "offset"):
            amount = node[f"{word}_val"]
            if amount["type"] == "CONSTANT_VALUE" and amount["constant_integer"] < _LARGEST_LIMIT:
                clauses += f" {word.upper()} {amount['constant_integer']}"
            elif amount["type"] != "UNSET":
                raise Unsupported(f"only DuckDB takes such a {word.upper()}")
        source = rows.relation
        passed = ", ".join(source.columns + source.order_columns)
        kept = rows.then(
            f"SELECT {passed} FROM {source.name}{source.order_by}{clauses}", rows.types, ordered=True
        )
        return replace(rows, relation=replace(kept.relation, type=source.type))

    def _distinct(self, node: Node, child: Node) -> Rows:
        rows = self.rows(child).unordered()
        keys = [scalar(expr, rows.values) for expr in node["distinct_targets"]]
        if set(keys) == set(rows.values):
            return _distinct_rows(rows)
        by, descending = rows.sort_keys(node.get("order_by", {}).get("orders", ()))
        require_flat(*map(type_of, keys))
        return replace(
            rows, relation=steps.first_per_key(rows.relation, keys, by, descending, rows.op, rows.dialect)
        )

    def _aggregate_and_group_by(self, node: Node, child: Node) -> Rows:
        return aggregate(node, self.rows(child).unordered())

    def _window(self, node: Node, child: Node) -> Rows:
        return window(node, self.rows(child).unordered())

    def _union(self, node: Node, *children: Node) -> Rows:
        rows = union(_aligned([self.rows(child) for child in children]))
        return rows if node.get("setop_all", True) else _distinct_rows(rows)

    def _except(self, node: Node, *children: Node) -> Rows:
        left, right = (
            rows.unordered().stored() for rows in _aligned([self.rows(child) for child in children])
        )
        word = node["type"].removeprefix("LOGICAL_") + (" ALL" if node.get("setop_all", True) else "")
        body = f" {word} ".join(f"SELECT {_keys(side)} FROM {side.relation.name}" for side in (left, right))
        return left.then(body, left.types, right)

    _intersect = _except

    def _comparison_join(self, node: Node, left: Node, right: Node) -> Rows:
        return joins.outer(node, self.rows(left), self.rows(right))

    _any_join = _comparison_join

    def _asof_join(self, node: Node, left: Node, right: Node) -> Rows:
        return joins.as_of(node, self.rows(left), self.rows(right))

    def _delim_join(self, node: Node, left: Node, right: Node) -> Rows:
        ours = self.rows(left)
        outer_values = [scalar(expr, ours.values) for expr in node["duplicate_eliminated_columns"]]
        self._outer.append(_distinct_rows(ours.giving(outer_values)))
        theirs = self.rows(right)
        self._outer.pop()
        return joins.outer(node, ours, theirs)

    def _delim_get(self, node: Node) -> Rows:
        return self._outer[-1]

    def _materialized_cte(self, node: Node, definition: Node, body: Node) -> Rows:
        lateral = Lateral.of(node)
        if lateral and lateral.numbering and not self._numbers_rows:
            rows = self.rows(lateral.numbering["children"][0])
            self._done[id(lateral.numbering)] = rows.giving([*rows.values, literal(0)])
        self._named[node["table_index"]] = rows = self.rows(definition).unordered()
        if lateral:
            self._done[id(lateral.join)] = lateral.joined(rows)
        return self.rows(body)

    def _cte_ref(self, node: Node) -> Rows:
        return self._named[node["cte_index"]]

    def _unnest(self, node: Node, child: Node) -> Rows:
        rows = self.rows(child)
        return unnested(rows, [scalar(call["child"], rows.values) for call in node["expressions"]])


def _mapped(rows: Rows, positions: Sequence[int] | None) -> Rows:
    return rows.giving([rows.values[at] for at in positions]) if positions else rows


def _aligned(parts: Sequence[Rows]) -> list[Rows]:
    """A NULL with no type takes that of its column in the other parts."""
    columns: list[tuple[Expr, ...]] = list(zip(*(rows.values for rows in parts)))
    types = [next((value for value in column if kind(value) != "null"), column[0]).type for column in columns]
    return [rows.giving([cast(value, type) for value, type in zip(rows.values, types)]) for rows in parts]


def _keys(rows: Rows) -> str:
    return ", ".join(f"{rows.key(index)} AS c{index}" for index in range(len(rows.types)))


def _distinct_rows(rows: Rows) -> Rows:
    rows = rows.unordered().stored()
    return rows.then(f"SELECT DISTINCT {_keys(rows)} FROM {rows.relation.name}", rows.types)
