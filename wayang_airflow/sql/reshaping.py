"""`explode`, and the search of an as-of join, as SQL."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from wayang_airflow.expressions.binder import bind, bind_keys
from wayang_airflow.expressions.functions.site import Site
from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit
from wayang_airflow.expressions.values import Unsupported
from wayang_airflow.plan import operators as ops
from wayang_airflow.sql import steps
from wayang_airflow.sql.dialects.base import Dialect
from wayang_airflow.sql.relation import Relation, new_name
from wayang_airflow.types.elements import ElementType


class _Search(NamedTuple):
    """How a row's key compares with its match, and the aggregate and order that find that."""

    sign: str
    best: str
    order: str


_NEAREST = {"backward": _Search(">=", "max", "ASC"), "forward": _Search("<=", "min", "DESC")}


def explode(op: ops.Explode, source: Relation, dialect: Dialect) -> Relation:
    if source.order:
        raise Unsupported("an exploded list has no order in SQL")
    place, item = list(source.type.leaves).index(op.column), op.type.leaves[op.column].arrow
    if pa.types.is_null(item):
        raise Unsupported("its lists have no type")
    values = steps.leaves(source.type)
    values[place] = bind(_padded(op, values[place]), source.type, op.place)
    rows = steps.project(source, values, source.type, op, dialect)
    columns, name = rows.columns, rows.columns[place]
    spread = Site(dialect, Call("explode", (values[place],), item), [name])
    columns[place] = f"{dialect.write(spread)} AS {name}"
    body = f"SELECT {', '.join(columns)} FROM {rows.name}"
    return Relation(new_name(), op.type, body, (rows,), (), rows.derived)


def _padded(op: ops.Explode, lists: Expr) -> Expr:
    """SQL gives no row for an empty or NULL list, so those that are to give one become [NULL]."""
    one_null = Lit([None], lists.type)
    branches: list[Expr] = []
    if op.keep_nulls:
        branches += Call("is_null", (lists,)), one_null
    if op.empty_as_null:
        branches += Call("eq", (Call("list_len", (Col(op.column),)), Lit(0))), one_null
    return Call("case", (*branches, lists), lists.type) if branches else lists


def neighbours(op: ops.Neighbours, left: Relation, right: Relation, dialect: Dialect) -> Relation:
    pairs = bind_keys(op.keys(0), left.type, op.keys(1), right.type, op.place)
    return nearest_keys(left, right, *pairs, [way for _, way in op.found], op.type, op, dialect)


def nearest_keys(
    left: Relation,
    right: Relation,
    left_keys: Sequence[Expr],
    right_keys: Sequence[Expr],
    directions: Sequence[str],
    type: ElementType,
    op: ops.Operator,
    dialect: Dialect,
) -> Relation:
    """The left rows, then in each direction the nearest last key of the right rows whose others are equal."""
    ours, our_keys = steps.with_keys(replace(left, order=()), left_keys, op, dialect)
    theirs, their_keys = steps.with_keys(replace(right, order=()), right_keys, op, dialect)
    keys = [f"k{index}" for index in range(len(our_keys))]
    rows = f"SELECT {', '.join(left.columns)}, {_named(our_keys, keys)} FROM {ours.name}"
    offers = f"SELECT {_named(their_keys, keys)} FROM {theirs.name} WHERE {their_keys[-1]} IS NOT NULL"
    search = _by_joins if "asof" in dialect.joins else _by_window
    body = search(directions, type, rows, offers, left.columns, keys, dialect)
    return Relation(new_name(), type, body, (ours, theirs), (), left.derived)


def _by_joins(
    directions: Sequence[str],
    type: ElementType,
    rows: str,
    offers: str,
    columns: list[str],
    keys: list[str],
    dialect: Dialect,
) -> str:
    *by, on = keys
    found, joins = [], []
    for index, way in enumerate(directions, len(columns)):
        tests = [*(f"a.{key} = b{index}.{key}" for key in by), f"a.{on} {_NEAREST[way].sign} b{index}.{on}"]
        found.append(f"b{index}.{on} AS c{index}")
        joins.append(f"{dialect.joins['asof']} ({offers}) b{index} ON {' AND '.join(tests)}")
    return f"SELECT {', '.join(columns + found)} FROM ({rows}) a {' '.join(joins)}"


def _by_window(
    directions: Sequence[str],
    type: ElementType,
    rows: str,
    offers: str,
    columns: list[str],
    keys: list[str],
    dialect: Dialect,
) -> str:
    """Both sides go through one window, in which each left row sees the offers that come before it."""
    *by, on = keys
    *blanks, no_offer = (dialect.literal(None, arrow) for arrow in type.schema.types[: len(columns) + 1])
    both = (
        f"SELECT *, {no_offer} AS offer FROM ({rows}) a UNION ALL "
        f"SELECT {', '.join(blanks + keys)}, {on} FROM ({offers}) b"
    )
    partition = f"PARTITION BY {', '.join(by)} " if by else ""
    found = [
        f"CASE WHEN {on} IS NOT NULL THEN {best}(offer) OVER ({partition}ORDER BY {on} {way}) END AS c{index}"
        for index, (_, best, way) in enumerate((_NEAREST[way] for way in directions), len(columns))
    ]
    searched = f"SELECT {', '.join(columns + found)}, offer FROM ({both}) sides"
    return f"SELECT * FROM ({searched}) searched WHERE offer IS NULL"


def _named(values: list[str], names: list[str]) -> str:
    return ", ".join(f"{value} AS {name}" for value, name in zip(values, names))
