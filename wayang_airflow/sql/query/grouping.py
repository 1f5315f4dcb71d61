"""Takes a grouping SELECT apart: the rows that it groups, its aggregate calls, and what it makes of those."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from wayang_airflow.plan.operators import Query
from wayang_airflow.sql.dialects.duckdb import DUCKDB
from wayang_airflow.sql.query.analysis import analyse
from wayang_airflow.sql.query.statement import Node, nodes, syntax_tree
from wayang_airflow.sql.sandbox import sandbox

#: The table that the last part reads.
GROUPS = "wayang_groups"

_AGGREGATES = {
    **{name: name for name in ("sum", "count", "min", "max", "mean")},
    "count_star": "count_rows",
    "avg": "mean",
    "bool_and": "all",
    "bool_or": "any",
}
_NO_MEANING = ("alias", "query_location", "query_location_length")


@dataclass(frozen=True)
class AggregateCall:
    #: As expressions name it.
    function: str
    #: Columns of the rows.
    argument: str | None
    filter: str | None


@dataclass(frozen=True)
class Grouping:
    #: A query over the same tables.
    rows: str
    keys: tuple[str, ...]
    calls: dict[str, AggregateCall]
    #: A query over GROUPS, which has the keys and the calls' results.
    result: str


def grouping_of(op: Query) -> Grouping | None:
    """The parts may not bind, as where a name means an alias of the whole. Then they are of no use."""
    analysis = analyse(op)
    if not _AGGREGATES.keys() & analysis.statement.functions:
        return None
    with sandbox() as connection:
        select = syntax_tree(analysis.statement.text, connection)
        columns = {name.lower() for table in analysis.tables for name, _ in table.columns}
        if select["type"] != "SELECT_NODE" or (keys := _keys(select, columns)) is None:
            return None
        blank, parts = syntax_tree(f"SELECT 1 FROM {GROUPS}", connection), _Parts(keys)
        last: Node = {
            name: parts.replaced(select[name])
            for name in ("modifiers", "having", "qualify")
            if name in select
        }
        items = [
            {**parts.replaced(e), "alias": n} for e, n in zip(select["select_list"], analysis.type.names)
        ]
        if "having" in last:
            last["where_clause"] = last.pop("having")
        unsure = (n for n in nodes([items, last]) if n.get("class") in ("SUBQUERY", "STAR", "LAMBDA"))
        if not (parts.calls and parts.columns) or any(unsure) or has_own_order(select):
            return None
        first: Node = {
            name: select[name] for name in ("cte_map", "from_table", "where_clause") if name in select
        }
        rows = {**blank, **first, "select_list": [{**e, "alias": name} for name, e in parts.columns.items()]}
        texts = [text_of(node, connection) for node in (rows, {**blank, **last, "select_list": items})]
    return Grouping(texts[0], tuple(parts.keys.values()), parts.calls, texts[1])


class _Parts:
    def __init__(self, keys: Iterable[Node]) -> None:
        self.columns: dict[str, Node] = {}
        self.keys = {_meaning(key): self._column(key) for key in keys}
        self.calls: dict[str, AggregateCall] = {}

    def replaced(self, tree: Any) -> Any:
        if isinstance(tree, list):
            return [self.replaced(item) for item in tree]
        if not isinstance(tree, dict):
            return tree
        if tree.get("class") not in (None, "CONSTANT") and (name := self.keys.get(_meaning(tree))):
            return _reference(name)
        if not is_aggregate(tree):
            return {key: self.replaced(value) for key, value in tree.items()}
        [argument] = [each["expression"] for each in tree.get("arguments", ())] or [None]
        columns = (part and self._column(part) for part in (argument, tree.get("filter")))
        name = f"wayang_call{len(self.calls)}"
        self.calls[name] = AggregateCall(_AGGREGATES[tree["function_name"].lower()], *columns)
        return _reference(name)

    def _column(self, expr: Node) -> str:
        known = (name for name, other in self.columns.items() if _meaning(other) == _meaning(expr))
        name = next(known, f"wayang_column{len(self.columns)}")
        self.columns[name] = expr
        return name


def _keys(select: Node, columns: set[str]) -> list[Node] | None:
    """With positions and aliases resolved. None for grouping sets, or where a name may mean two things."""
    items = select["select_list"]
    if len(select.get("group_sets", ())) > 1 or select.get("sample"):
        return None
    if select.get("aggregate_handling") == "FORCE_AGGREGATES":
        keys = [item for item in items if not any(map(is_aggregate, nodes(item)))]
        return keys if all(any(n.get("class") == "COLUMN_REF" for n in nodes(key)) for key in keys) else None
    aliases = {item["alias"].lower(): item for item in items if item.get("alias")}
    beneath, keys = json.dumps([select.get("from_table"), select.get("cte_map")]).lower(), []
    for key in select.get("group_expressions", ()):
        name = key["column_names"][-1].lower() if key["class"] == "COLUMN_REF" else None
        if key["class"] == "CONSTANT":
            if key["literal"]["kind"] != "INTEGER":
                return None
            key = items[int(key["literal"]["text"]) - 1]
        elif name in aliases and name not in columns and json.dumps(name) not in beneath:
            key = aliases[name]
        keys.append(key)
    named = ((key["column_names"][-1].lower(), key) for key in keys if key["class"] == "COLUMN_REF")
    return keys if all(_meaning(aliases.get(name, key)) == _meaning(key) for name, key in named) else None


def is_aggregate(node: Node) -> bool:
    is_plain = not node.get("distinct") and not node.get("order_bys", {}).get("orders")
    is_known = node.get("class") == "FUNCTION" and node["function_name"].lower() in _AGGREGATES
    return is_known and is_plain and len(node.get("arguments", ())) <= 1


def has_own_order(select: Node) -> bool:
    """Collations and enums compare otherwise than the text that stands for them."""
    return any(word in json.dumps(select).upper() for word in ('"COLLATE"', '"ENUM"'))


def _meaning(tree: Any) -> str:
    def bare(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: bare(value) for key, value in item.items() if key not in _NO_MEANING}
        return [bare(each) for each in item] if isinstance(item, list) else item

    return json.dumps(bare(tree), sort_keys=True)


def _reference(name: str) -> Node:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": [name]}


def text_of(select: Node, connection: Any) -> str:
    tree = json.dumps({"error": False, "statements": [{"node": select}]})
    return connection.execute(f"SELECT json_deserialize_sql({DUCKDB.text(tree)})").fetchall()[0][0]
