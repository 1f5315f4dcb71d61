"""What a plan reads of each table: which columns, and under which conditions."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from wayang_airflow.expressions.casts import cast, make
from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit, walk
from wayang_airflow.expressions.values import (
    BOOLEAN,
    DURATION,
    INSTANT,
    TIMESTAMP,
    Unsupported,
    kind,
    kind_of,
    type_of,
)
from wayang_airflow.sql.query.scalars import field_of, name_of, scalar
from wayang_airflow.sql.query.statement import Node, nodes
from wayang_airflow.sql.query.types import has_bare_times

#: Each table is read through a LIMIT of this many rows. Conditions stop there, and stay expressions.
FENCE = 2**61 + 12345

#: The one column of a table that has none.
NO_COLUMN = "wayang_no_column"
_PRUNING = frozenset("eq ne lt le gt ge and or not is_null is_in starts_with cast".split())  # noqa: SIM905
_IN_MICROSECONDS = {"timestamp": TIMESTAMP, "instant": INSTANT, "duration": DURATION}


@dataclass(frozen=True)
class QueryTable:
    name: str
    columns: tuple[tuple[str, pa.DataType], ...]

    @functools.cached_property
    def sql_names(self) -> list[str]:
        """The columns' names, but a made-up one where SQL cannot spell it or tell it from an earlier one."""
        names: dict[str, str] = {}
        for index, (name, _) in enumerate(self.columns):
            is_usable = name and "\0" not in name and name.lower() not in names
            usable = name if is_usable else f"wayang column {index}"
            names[usable.lower()] = usable
        return list(names.values())

    def has(self, name: str) -> bool:
        return any(own.lower() == name.lower() for own, _ in self.columns)

    def with_column(self, name: str, arrow: pa.DataType | None = None) -> QueryTable:
        """With one more, by default of no type."""
        return (
            self
            if self.has(name)
            else QueryTable(self.name, (*self.columns, (name, pa.null() if arrow is None else arrow)))
        )


def table_index(node: Node) -> int | None:
    """Which table the node scans, if it does."""
    is_scan = node.get("type") == "LOGICAL_GET" and name_of(node) == "seq_scan"
    return int(node["function_data"]["table"][1:]) if is_scan else None


def is_fence(node: Node) -> bool:
    return bool(node["type"] == "LOGICAL_LIMIT" and node["limit_val"].get("constant_integer") == FENCE)


def columns(plan: Node | None, tables: Sequence[QueryTable]) -> tuple[frozenset[str], ...]:
    if plan is None:
        return tuple(frozenset(dict(table.columns)) for table in tables)
    found: list[set[str]] = [set() for _ in tables]
    for node in nodes(plan):
        if (index := table_index(node)) is not None:
            held, read = tables[index].columns, (column["index"] for column in node["column_indexes"])
            found[index].update(held[at][0] for at in read if at < len(held))
    return tuple(map(frozenset, found))


def values(scan: Node, table: QueryTable) -> list[Expr]:
    """What a scan gives, over the table's columns by name."""
    found: list[Expr] = []
    for column in scan["column_indexes"]:
        if column["index"] >= len(table.columns):  # a stand-in, where only rows are counted
            found.append(Lit(True, BOOLEAN))
            continue
        name, arrow = table.columns[column["index"]]
        found.append(_entering(Col(name, arrow)) if is_whole(column) else _part(Col(name, arrow), column))
    return [found[at] for at in scan.get("projection_ids") or range(len(found))]


def is_whole(column: Node) -> bool:
    return bool(column.get("index_type", "FULL_READ") == "FULL_READ")


def _entering(column: Col) -> Expr:
    """A query holds times in microseconds, except that a timestamp with no zone may be in nanoseconds."""
    arrow = type_of(column)
    if arrow.num_fields and has_bare_times(arrow):
        raise Unsupported(f'only DuckDB converts the times inside "{column.name}"')
    wanted = _IN_MICROSECONDS.get(kind_of(arrow), arrow)
    if wanted == arrow or arrow.unit != "ns":
        return cast(column, wanted)
    if wanted == TIMESTAMP:
        return column
    coarse = cast(column, wanted)
    failure = make("error", wanted, lost_nanoseconds(column.name))
    return make("case", wanted, make("ne", BOOLEAN, cast(coarse, arrow), column), failure, coarse)


def lost_nanoseconds(name: str) -> str:
    return f'SQL would lose the nanoseconds of the column "{name}"; cast it to microseconds first'


def _part(value: Expr, column: Node) -> Expr:
    """The one field that DuckDB has the scan take out of a struct."""
    while not is_whole(column):
        [inner] = column["child_indexes"]
        if column["index_type"] != "PUSHDOWN_EXTRACT" or kind(value) != "struct":
            raise Unsupported(f"only DuckDB looks inside {value.type}")
        value, column = field_of(value, type_of(value).field(inner["index"]).name, inner["type"]), inner
    return value


def conditions(plan: Node, tables: Sequence[QueryTable]) -> list[list[Expr]]:
    """Of the kinds that sources prune by. A table that is scanned twice gets what either scan wants."""
    by_scan: list[dict[int, list[Expr]]] = [{} for _ in tables]
    for node in nodes(plan):
        if (index := table_index(node)) is not None:
            by_scan[index].setdefault(id(node), [])
        elif node.get("type") == "LOGICAL_FILTER":
            below = [node["children"][0]]
            while below[-1]["type"] == "LOGICAL_PROJECTION" or is_fence(below[-1]):
                below.append(below[-1]["children"][0])
            if (index := table_index(below[-1])) is not None:
                by_scan[index][id(below[-1])] = _prunable(node, below, tables[index])
    return [_either(list(found.values())) for found in by_scan]


def _prunable(filter: Node, below: list[Node], table: QueryTable) -> list[Expr]:
    """A condition that we cannot put in our own terms only skips nothing."""
    found = []
    with suppress(Unsupported):
        row = values(below[-1], table)
        for node in reversed(below[:-1]):
            row = row if is_fence(node) else [scalar(expr, row) for expr in node["expressions"]]
        for expr in filter["expressions"]:
            with suppress(Unsupported):
                found.append(scalar(expr, row))
    return [expr for expr in found if all(n.function in _PRUNING for n in walk(expr) if isinstance(n, Call))]


def _either(by_scan: list[list[Expr]]) -> list[Expr]:
    if len(by_scan) == 1:
        return by_scan[0]
    if not by_scan or not all(by_scan):
        return []
    each = [functools.reduce(functools.partial(make, "and", BOOLEAN), found) for found in by_scan]
    return [functools.reduce(functools.partial(make, "or", BOOLEAN), each)]
