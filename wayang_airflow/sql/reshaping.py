"""`explode`, and the search of an as-of join, as SQL."""

from __future__ import annotations

from dataclasses import replace

import pyarrow as pa

from wayang_airflow.expressions.binder import bind, bind_keys
from wayang_airflow.expressions.functions.site import Site
from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit
from wayang_airflow.expressions.values import Unsupported, type_of
from wayang_airflow.plan import operators as ops
from wayang_airflow.sql import steps
from wayang_airflow.sql.dialects.base import Dialect
from wayang_airflow.sql.relation import Relation, new_name

_NEAREST = {"backward": ("max", "ASC"), "forward": ("min", "DESC")}


def explode(op: ops.Explode, source: Relation, dialect: Dialect) -> Relation:
    if source.order:
        raise Unsupported("an exploded list has no order in SQL")
    place, item = list(source.type.leaves).index(op.column), op.type.leaves[op.column].arrow
    if pa.types.is_null(item):
        raise Unsupported("its lists have no type")
    values = steps.leaves(source.type)
    values[place] = bind(_padded(op, values[place], item), source.type, op.place)
    rows = steps.project(source, values, source.type, op, dialect)
    columns, name = rows.columns, rows.columns[place]
    spread = Site(dialect, Call("explode", (values[place],), item), [name])
    columns[place] = f"{dialect.write(spread)} AS {name}"
    body = f"SELECT {', '.join(columns)} FROM {rows.name}"
    return Relation(new_name(), op.type, body, (rows,), (), rows.derived)


def _padded(op: ops.Explode, lists: Expr, item: pa.DataType) -> Expr:
    """SQL gives no row for an empty or NULL list, so those that are to give one become [NULL]."""
    one_null = Call("list", (Lit(None, item),), lists.type)
    branches: list[Expr] = []
    if op.keep_nulls:
        branches += Call("is_null", (lists,)), one_null
    if op.empty_as_null:
        branches += Call("eq", (Call("list_len", (Col(op.column),)), Lit(0))), one_null
    return Call("case", (*branches, lists), lists.type) if branches else lists


def neighbours(op: ops.Neighbours, left: Relation, right: Relation, dialect: Dialect) -> Relation:
    """Both sides go through one window, in which each left row sees the right keys that come before it."""
    pairs = bind_keys(op.keys(0), left.type, op.keys(1), right.type, op.place)
    ours, our_keys = steps.with_keys(replace(left, order=()), pairs[0], op, dialect)
    theirs, their_keys = steps.with_keys(replace(right, order=()), pairs[1], op, dialect)
    keys = [f"k{index}" for index in range(len(our_keys))]
    named = [f"{key} AS {name}" for key, name in zip(our_keys, keys)]
    blanks = [dialect.literal(None, arrow) for arrow in left.type.schema.types]
    no_offer = dialect.literal(None, type_of(pairs[0][-1]))
    both = (
        f"SELECT {', '.join(left.columns + named)}, {no_offer} AS offer FROM {ours.name} UNION ALL "
        f"SELECT {', '.join(blanks + their_keys)}, {their_keys[-1]} FROM {theirs.name} "
        f"WHERE {their_keys[-1]} IS NOT NULL"
    )
    *by, on = keys
    partition = f"PARTITION BY {', '.join(by)} " if by else ""
    found = [
        f"CASE WHEN {on} IS NOT NULL THEN {best}(offer) OVER ({partition}ORDER BY {on} {way}) END AS c{index}"
        for index, (best, way) in enumerate((_NEAREST[way] for _, way in op.found), len(left.columns))
    ]
    searched = f"SELECT {', '.join(left.columns + found)}, offer FROM ({both}) sides"
    body = f"SELECT * FROM ({searched}) searched WHERE offer IS NULL"
    return Relation(new_name(), op.type, body, (ours, theirs), (), left.derived)
