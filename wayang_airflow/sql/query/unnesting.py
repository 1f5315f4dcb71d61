"""`unnest` in DuckDB's plans: among a SELECT's values, and as a table beside the one with the lists."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from wayang_airflow.expressions.casts import cast, make
from wayang_airflow.expressions.functions.logic import balanced
from wayang_airflow.expressions.functions.site import Site
from wayang_airflow.expressions.nodes import Call, Expr, Lit
from wayang_airflow.expressions.values import BOOLEAN, INT64, Unsupported, kind, type_of
from wayang_airflow.sql.query import joins
from wayang_airflow.sql.query.rows import Rows
from wayang_airflow.sql.query.scalars import name_of, scalar
from wayang_airflow.sql.query.statement import Node


def unnested(rows: Rows, lists: Sequence[Expr]) -> Rows:
    """The values of each row, then its lists' items side by side, with NULL where one has run out."""
    if any(kind(items) != "list" for items in lists):
        raise Unsupported("only DuckDB unnests what is not a list")
    if len(lists) > 1:
        width = len(rows.values)
        rows = rows.giving([*rows.values, *lists])
        longest = make("greatest", INT64, *(make("list_len", INT64, each) for each in rows.values[width:]))
        rows = unnested(rows, [make("range", pa.list_(INT64), longest)])
        *held, place = rows.values
        items = [make("item", type_of(each).value_type, each, place) for each in held[width:]]
        return rows.giving([*held[:width], *items])
    rows = rows.unordered().giving([*rows.values, *lists]).stored()
    *passed, last = rows.relation.columns
    explode = Call("explode", (rows.values[-1],), rows.types[-1].value_type)
    spread = f"{rows.dialect.write(Site(rows.dialect, explode, [last]))} AS {last}"
    body = f"SELECT {', '.join([*passed, spread])} FROM {rows.relation.name}"
    return rows.then(body, [*rows.types[:-1], rows.types[-1].value_type])


@dataclass(frozen=True)
class Lateral:
    """`FROM t, unnest(t.list)`. DuckDB numbers the rows, unnests each distinct list, and joins on the number.

    Another engine might number them anew for each side, so there each row is unnested where it is.
    """

    join: Node
    filters: Sequence[Node]
    scan: Node
    #: The expressions that lead from a row to the input of `scan`, step by step.
    steps: Sequence[Sequence[Node]]
    #: The window that numbers the rows, if there is one.
    numbering: Node | None

    @classmethod
    def of(cls, cte: Node) -> Lateral | None:
        definition, body = cte["children"]
        _, join = _below(body, "PROJECTION")
        if not (cte["ctename"].startswith("__duckdb_delim") and join["type"] == "LOGICAL_COMPARISON_JOIN"):
            return None
        filters, scan = _below(join["children"][1], "FILTER")
        if name_of(scan) != "unnest" or scan["source_ordinality"] != "WITHOUT_ORDINALITY":
            return None
        if not scan["children"] or any(each.get("projection_map") for each in filters):
            return None
        projections, distinct = _below(scan["children"][0], "PROJECTION")
        if distinct["type"] != "LOGICAL_AGGREGATE_AND_GROUP_BY" or distinct["expressions"]:
            return None
        if any(
            side.get("cte_index") != cte["table_index"]
            for side in (join["children"][0], *distinct["children"])
        ):
            return None
        steps = [distinct["groups"], *(each["expressions"] for each in reversed(projections))]
        _, top = _below(definition, "PROJECTION", "FILTER")
        calls = top["expressions"] if top["type"] == "LOGICAL_WINDOW" else []
        is_numbering = [(c["type"], c["partitions"], c["orders"]) for c in calls] == [
            ("WINDOW_ROW_NUMBER", [], [])
        ]
        return cls(join, filters, scan, steps, top if is_numbering else None)

    def joined(self, rows: Rows) -> Rows:
        """What the join gives."""
        items = self._inputs(rows.values)[0]
        is_left = self.join["join_type"] == "LEFT" and kind(items) == "list"
        rows = unnested(rows, [_padded(items) if is_left else items])
        *ours, item = rows.values
        inputs = self._inputs(ours)
        theirs = [item] * len(self.scan["column_indexes"]) + [
            inputs[at] for at in self.scan["projected_input"]
        ]
        matching = joins.conditions_of(self.join, ours, theirs)
        tests = [test for test in matching if not (test.function == "same" and test.args[0] == test.args[1])]
        tests += [cast(scalar(e, theirs), BOOLEAN) for each in self.filters for e in each["expressions"]]
        if self.join["join_type"] != "INNER" and (tests or not is_left):
            raise Unsupported("only DuckDB has an outer join with unnest on a condition")
        rows = rows.where(balanced("and", *tests)) if tests else rows
        return rows.giving([*joins.kept(self.join, "left", ours), *joins.kept(self.join, "right", theirs)])

    def _inputs(self, values: Sequence[Expr]) -> Sequence[Expr]:
        for step in self.steps:
            values = [scalar(expr, values) for expr in step]
        return values


def _below(node: Node, *kinds: str) -> tuple[list[Node], Node]:
    """The steps of these kinds from `node` down, and the first of another."""
    passed = []
    while node["type"].removeprefix("LOGICAL_") in kinds:
        passed.append(node)
        [node] = node["children"]
    return passed, node


def _padded(items: Expr) -> Expr:
    """[NULL] for a list that would give no row."""
    has_items = make("gt", BOOLEAN, make("list_len", INT64, items), 0)
    return make("case", items.type, has_items, items, Lit([None], items.type))
