"""Takes a query apart at a CTE or a subquery in FROM that groups: that SELECT, and the rest over its rows."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from wayang_airflow.core.errors import PlanError
from wayang_airflow.plan.operators import Operator, Query
from wayang_airflow.sql.dialects.duckdb import quoted
from wayang_airflow.sql.query.analysis import analyse
from wayang_airflow.sql.query.grouping import has_own_order, is_aggregate, text_of
from wayang_airflow.sql.query.statement import Node, nodes, syntax_tree
from wayang_airflow.sql.sandbox import sandbox

_INNER = "wayang_inner"
# The types that come back from Arrow as they went, and HUGEINT, which is cast back.
_KEPT = re.compile(
    r"(TINY|SMALL|BIG|HUGE)INT|INTEGER|DOUBLE|DECIMAL\([\d,]+\)|BOOLEAN|VARCHAR|DATE|TIMESTAMP"
)


def in_two_steps(op: Query, typed: Callable[[Operator], Operator]) -> Operator | None:
    """The same rows, from two queries that share no table. None if it has no such SELECT."""
    with sandbox() as connection:
        whole = syntax_tree(analyse(op).statement.text, connection)
    if whole["type"] != "SELECT_NODE" or has_own_order(whole):
        return None
    for position, (inner, _) in enumerate(_inner_selects(whole)):
        if inner["type"] == "SELECT_NODE" and "modifiers" not in inner and _groups(inner):
            try:
                found = _split(op, copy.deepcopy(whole), position, typed)
            except PlanError:  # as a subquery that names the columns beside it
                continue
            if found is not None and found.type == op.type:
                return found
    return None


def _split(op: Query, whole: Node, position: int, typed: Callable[[Operator], Operator]) -> Operator | None:
    inner, earlier = list(_inner_selects(whole))[position]
    tables = dict(zip(op.tables, op.inputs))
    first = _query(op, {**inner, "cte_map": {"map": [*earlier, *_ctes(inner)]}}, tables, typed)
    columns = analyse(first).sql_columns
    if len({name.lower() for name, _ in columns}) < len(columns):
        return None
    if not all(_KEPT.fullmatch(type) for _, type in columns):
        return None
    items = (f"{quoted(name)}::{type} AS {quoted(name)}" for name, type in columns)
    with sandbox() as connection:
        reference = syntax_tree(f"SELECT {', '.join(items)} FROM {_INNER}", connection)
    inner.clear()
    inner.update(reference)
    rest = _query(op, whole, {**tables, _INNER: first}, typed)
    return rest if set(rest.tables).isdisjoint(first.tables) else None


def _query(op: Query, select: Node, tables: dict[str, Operator], typed: Callable[[Operator], Any]) -> Query:
    """With only the CTEs and tables that it needs. A CTE hides a table of its name from what follows it."""
    needed, kept = _named({**select, "cte_map": {}}), []
    for cte in reversed(_ctes(select)):
        if (name := cte["key"].lower()) in needed:
            needed = needed - {name} | _named(cte)
            kept.append(cte)
    with sandbox() as connection:
        text = text_of({**select, "cte_map": {"map": kept[::-1]}}, connection)
    read = {name: rows for name, rows in tables.items() if name.lower() in needed}
    return typed(Query(tuple(read.values()), tuple(read), text, {}, hints=op.hints))


def _inner_selects(select: Node) -> Iterator[tuple[Node, Sequence[Node]]]:
    """Each with the CTEs that it may name."""
    ctes, parts = _ctes(select), [select["from_table"]]
    for at, cte in enumerate(ctes):
        yield cte["value"]["query_node"], ctes[:at]
    for part in parts:
        if part["type"] == "JOIN":
            parts += part["left"], part["right"]
        elif part["type"] == "SUBQUERY":
            yield part["subquery"]["node"], ctes


def _groups(select: Node) -> bool:
    return any(map(is_aggregate, nodes(select["select_list"])))


def _ctes(select: Node) -> Sequence[Node]:
    return select.get("cte_map", {}).get("map", ())


def _named(tree: Node) -> set[str]:
    return {part["table_name"].lower() for part in nodes(tree) if part.get("type") == "BASE_TABLE"}
