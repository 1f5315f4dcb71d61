"""Binds a query to empty tables of the right types, to learn its result's type and its plan."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.values import Mismatch, kind_of
from wayang_airflow.plan.graph import lacks_columns
from wayang_airflow.plan.operators import Query
from wayang_airflow.sql.dialects.duckdb import DUCKDB, quoted
from wayang_airflow.sql.query import scans
from wayang_airflow.sql.query.scans import QueryTable
from wayang_airflow.sql.query.statement import (
    Node,
    Request,
    Statement,
    load_json,
    located,
    parse,
)
from wayang_airflow.sql.query.types import result_type, seen_as
from wayang_airflow.sql.sandbox import sandbox
from wayang_airflow.types.elements import VALUE, Composite, records_of

# The others would draw conclusions from the tables being empty, or shape the plan for DuckDB's operators.
_OPTIMIZERS = "'expression_rewriter', 'filter_pushdown', 'unused_columns', 'cte_inlining', 'deliminator'"
_MISSING = re.compile(
    r'Referenced column "?(?P<bare>.+?)"? (?:was )?not found'
    r'|(?:Table|Values list) "(?P<table>.+?)" does not have a column named "(?P<qualified>.+?)"'
    r'|Column "(?P<shared>.+?)" does not exist on'
    r'|(?:Column|Alias with name) "(?P<aliased>.+?)" (?:referenced that exists in the SELECT|exists, but)'
    r'|Referenced table "(?P<struct>[^."]+).*" not found'
)


@dataclass(frozen=True)
class Analysis:
    statement: Statement
    tables: tuple[QueryTable, ...]
    type: Composite
    #: None where DuckDB cannot write it out.
    plan: Node | None
    #: Those that are needed of each table.
    columns: tuple[frozenset[str], ...]
    #: The result's names and types, as DuckDB gives them.
    sql_columns: tuple[tuple[str, str], ...]


def analyse(op: Query, afresh: bool = False) -> Analysis:
    tables, pruned = [], []
    for index, (name, source) in enumerate(zip(op.tables, op.inputs)):
        whole = op.unpruned[index].schema if op.unpruned else []
        columns = {field.name: field.type for field in (*whole, *source.type.schema)}
        is_unknown = columns == {VALUE: pa.null()}
        tables.append(QueryTable(name, () if is_unknown else tuple(columns.items())))
        pruned.append(columns.keys() - source.type.leaves.keys())
    open_ended = tuple(
        at for at, rows in enumerate(op.inputs) if not tables[at].columns or lacks_columns(rows)
    )
    with located(op):
        analysis = (_analysis.__wrapped__ if afresh else _analysis)(Request.of(op), tuple(tables), open_ended)
    # Then it was not pruning that took the column away, but a change of type, as in a loop.
    if any(absent & needed for absent, needed in zip(pruned, analysis.columns)):
        return analyse(op.but(unpruned=()), afresh)
    return analysis


@functools.lru_cache(maxsize=64)
def _analysis(request: Request, given: tuple[QueryTable, ...], open_ended: tuple[int, ...]) -> Analysis:
    with sandbox() as connection:
        statement = parse(request, connection)
        connection.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'; CREATE SCHEMA stored")
        given = tuple(_with_inner_columns(statement, table) for table in given)
        tables, relation = _bind(connection, statement, given, open_ended)
        if any(name.startswith(scans.NO_COLUMN) for name in relation.columns):
            statement = _without_stand_ins(statement, relation.columns)
            relation = connection.sql(statement.text)
        names, results = _distinct(relation.columns), tuple(relation.types)
        sql_columns, plan = tuple(zip(relation.columns, map(str, results))), _plan(connection, statement)
        for index in open_ended:
            _check_inner_columns(connection, statement, tables, index)
    columns = scans.columns(plan, tables)
    for table, needed in zip(tables, columns):
        _check_needed(table, needed)
    return Analysis(
        statement, tables, records_of(zip(names, map(result_type, results))), plan, columns, sql_columns
    )


def _bind(
    connection: Any, statement: Statement, given: tuple[QueryTable, ...], open_ended: Sequence[int]
) -> tuple[tuple[QueryTable, ...], Any]:
    """Rows from a Python function have no known columns when there are none: those get what is asked for."""
    import duckdb

    tables = list(given)
    for index, table in enumerate(tables):
        _create(connection, index, table)
    while True:
        try:
            return tuple(tables), connection.sql(statement.text)
        except duckdb.Error as error:
            lines = str(error).partition("\n\nLINE ")[0].strip().splitlines()
        found = _MISSING.search(lines[0])
        name = found and found[found.lastgroup or 0]
        owner = found and dict(statement.aliases).get((found["table"] or "").lower())
        lacking = [
            index
            for index in open_ended
            if owner in (None, tables[index].name.lower()) and not tables[index].has(name or "")
        ]
        if not (name and lacking):
            cause = " ".join(line.strip() for line in lines if line.strip())[:600].rstrip(".!")
            raise Mismatch(f"The query does not fit its tables. {cause}", "Correct the query.")
        tables[lacking[0]] = tables[lacking[0]].with_column(name)
        _create(connection, lacking[0], tables[lacking[0]])


def _with_inner_columns(statement: Statement, table: QueryTable) -> QueryTable:
    """A table with no columns has no rows, so a name in a SELECT from it alone may as well be its own.

    Otherwise `(SELECT max(day) FROM t)` would take the `day` of the query around it.
    """
    if table.columns:
        return table
    names = sorted(name for name, sources in statement.inner_columns if sources == {table.name.lower()})
    return functools.reduce(QueryTable.with_column, names, table)


def _check_inner_columns(
    connection: Any, statement: Statement, tables: Sequence[QueryTable], index: int
) -> None:
    """Refuses a name that has found another table's column, but would mean this table's if it had one."""
    table, others = tables[index], [*tables[:index], *tables[index + 1 :]]
    # Any further name in a FROM may be that of a CTE over this table.
    harmless = {"", *(other.name.lower() for other in others)}
    doubtful = {name.lower() for name, sources in statement.inner_columns if not sources <= harmless}
    for name, arrow in (column for other in others for column in other.columns):
        if name.lower() not in doubtful or table.has(name):
            continue
        _create(connection, index, wider := table.with_column(name, arrow))
        plan = _plan(connection, statement)  # none, if the query is sound only without that column
        if plan and name in scans.columns(plan, [*others[:index], wider, *others[index:]])[index]:
            raise Mismatch(
                f'"{table.name}" has unknown columns, so "{name}" in a subquery may be its own or another\'s',
                f"Name its table, as in {table.name}.{name}, or declare the columns with with_record_type.",
            )
        _create(connection, index, table)


def _without_stand_ins(statement: Statement, names: Sequence[str]) -> Statement:
    """`*` gives the stand-in of a table with no columns. If that is all, the result has none either."""
    items = f"COLUMNS(lambda name: NOT starts_with(name, '{scans.NO_COLUMN}'))"
    if all(name.startswith(scans.NO_COLUMN) for name in names):
        items = f"NULL AS {VALUE}"
    return replace(statement, text=f"SELECT {items} FROM ({statement.text}\n)")


def _create(connection: Any, index: int, table: QueryTable) -> None:
    stored = [f"c{at} {seen_as(arrow) or 'BLOB'}" for at, (_, arrow) in enumerate(table.columns)]
    items = [
        f"{'NULL' if kind_of(arrow) == 'null' else f'c{at}'} AS {quoted(name)}"
        for at, (name, (_, arrow)) in enumerate(zip(table.sql_names, table.columns))
    ]
    listed = ", ".join(items) or f"NULL AS {scans.NO_COLUMN}"
    connection.execute(
        f"CREATE OR REPLACE TABLE stored.t{index} ({', '.join(stored) or 'c0 BLOB'}); "
        f"CREATE OR REPLACE VIEW {quoted(table.name)} AS SELECT {listed} "
        f"FROM (FROM stored.t{index} LIMIT {scans.FENCE})"
    )


def _plan(connection: Any, statement: Statement) -> Node | None:
    others = f"SELECT string_agg(name, ',') FROM duckdb_optimizers() WHERE name NOT IN ({_OPTIMIZERS})"
    [(disabled,)] = connection.execute(others).fetchall()
    call = f"json_serialize_plan({DUCKDB.text(statement.text)}, optimize := true, skip_null := true)"
    connection.execute(f"SET disabled_optimizers = '{disabled}'")
    try:
        found = load_json(connection.execute(f"SELECT {call}").fetchall()[0][0])
    except RecursionError:
        return None
    return None if found["error"] else dict(found["plans"][0])


def _check_needed(table: QueryTable, needed: frozenset[str]) -> None:
    for (name, arrow), in_sql in zip(table.columns, table.sql_names):
        twins = [other for other, _ in table.columns if other.lower() == name.lower()]
        if name in needed and (len(twins) > 1 or in_sql != name):
            raise Mismatch(
                f'SQL ignores case, and takes no empty name, so it cannot name {twins} in "{table.name}"',
                "Rename or drop such columns before the query.",
            )
        if name in needed and seen_as(arrow) is None:
            raise Mismatch(
                f'SQL has no type for the column "{name}" of "{table.name}", {arrow}', "Drop it first."
            )


def _distinct(names: Sequence[str]) -> list[str]:
    """A repeated name gets a number, as in DuckDB's own tables."""
    result: dict[str, None] = {}
    for name in names:
        free, number = name, 0
        while free in result or (number and free in names):
            number += 1
            free = f"{name}_{number}"
        result[free] = None
    return list(result)
