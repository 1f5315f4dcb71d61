"""`plan.sql`. DuckDB parses and binds the query, so its meaning is DuckDB's on every platform.

Locally the text runs as it is. For another engine, DuckDB's bound plan, in which every name is resolved
and every cast is explicit, is turned into our own expressions and steps.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.plan.operators import Query
from wayang_airflow.sql.dialects.base import Dialect
from wayang_airflow.sql.dialects.duckdb import DUCKDB
from wayang_airflow.sql.query import scans
from wayang_airflow.sql.query.analysis import analyse
from wayang_airflow.sql.query.native import native_select
from wayang_airflow.sql.query.statement import Request, located, parse_alone
from wayang_airflow.sql.relation import Derived, Relation, new_name
from wayang_airflow.types.elements import PENDING, ElementType

_DATA_FAILURE = re.compile(
    r"(Conversion|Invalid Input|Out of Range) Error|More than one row|overflow|by.zero|out.of.range"
    r"|USER_RAISED_EXCEPTION",
    re.IGNORECASE,
)


def query_type(op: Query) -> ElementType:
    """Raises PlanError for anything but one sound SELECT over the given tables."""
    return analyse(op).type


def is_ordered(op: Query) -> bool:
    if all(source.type != PENDING for source in op.inputs):
        return analyse(op).statement.is_ordered
    with located(op):
        return parse_alone(Request.of(op)).is_ordered


def query_columns(op: Query) -> list[frozenset[str]]:
    """The columns that it needs of each table."""
    return list(analyse(op).columns)


def query_conditions(op: Query) -> list[list[Expr]]:
    """For each table, conditions that hold for every row which matters to the result."""
    analysis = analyse(op)
    if analysis.plan is None or analysis.statement.reads_clock:
        return []
    return scans.conditions(analysis.plan, analysis.tables)


def lower_query(op: Query, inputs: Sequence[Relation], dialect: Dialect) -> Relation:
    analysis = analyse(op)
    if dialect is DUCKDB:
        body, sources = native_select(analysis, inputs)
        order: tuple[bool, ...] = (False,) if analysis.statement.is_ordered else ()
    else:
        from wayang_airflow.sql.query.operators import rewritten

        source = rewritten(analyse(op, afresh=analysis.statement.reads_clock), inputs, op, dialect)
        body, sources, order = f"SELECT * FROM {source.name}", [source], source.order
    # So that no later condition is moved inside, where it would meet rows that the query drops.
    derived = {f"c{index}": Derived(fallible=True) for index in range(len(op.type.leaves))}
    return Relation(new_name(), op.type, body, tuple(sources), order, derived, op, frozenset({"sql"}))


def is_data_failure(reason: str) -> bool:
    """Whether an engine's error is about a value, and not about the engine."""
    return bool(_DATA_FAILURE.search(reason))
