"""Relational steps over bound expressions. Operators, translated or not, are lowered to these.

Engines move conditions and join keys towards the scan, where they would meet rows that an earlier
operator removed. So whatever may fail is first computed as a pinned column, which cannot be moved.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from wayang_airflow.expressions.binder import split_aggregates
from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit, conjuncts, with_args
from wayang_airflow.expressions.values import INT64, type_of
from wayang_airflow.plan.operators import Operator
from wayang_airflow.sql.dialects.base import Dialect, order_sql
from wayang_airflow.sql.relation import Derived, Relation, new_name
from wayang_airflow.sql.rendering import LARGEST_INLINED, Renderer
from wayang_airflow.types.elements import Composite, ElementType, records_of


def leaves(type: ElementType) -> list[Expr]:
    return [Col(name, leaf.arrow) for name, leaf in type.leaves.items()]


def row_type(exprs: Sequence[Expr], prefix: str = "v") -> Composite:
    """A type for intermediate results, whose leaves are "v0", "v1" and so on."""
    return records_of((f"{prefix}{index}", type_of(expr)) for index, expr in enumerate(exprs))


def project(
    source: Relation,
    exprs: Sequence[Expr],
    type: ElementType,
    op: Operator,
    dialect: Dialect,
    pin_from: int | None = None,
) -> Relation:
    """One expression for each leaf of `type`. Order is kept. From `pin_from` on, what may fail is pinned."""
    renderer = Renderer(source, exprs, op, dialect)
    items, derived = [], {}
    for index, expr in enumerate(exprs):
        sql = renderer[expr]
        text, origin = sql.text, sql.derived
        if origin.size > LARGEST_INLINED or (sql.fallible and pin_from is not None and index >= pin_from):
            text = dialect.pinned.format(text)
        elif origin != Derived():
            derived[f"c{index}"] = origin
        items.append(f"{text} AS c{index}")
    inner = renderer.source()
    body = f"SELECT {', '.join(items + source.order_columns)} FROM {inner.name}"
    return renderer.step(body, inner, type, source.order, derived)


def keep_rows(source: Relation, condition: Expr, op: Operator, dialect: Dialect) -> Relation:
    """The rows for which `condition` is true. No part of it fails on a row that an earlier part drops."""
    parts = conjuncts(condition)
    renderer = Renderer(source, parts, op, dialect, in_branch_from=1)
    safe: list[str] = []
    risky: list[str] = []
    for part in parts:
        sql = renderer[part]
        # What an engine would write out at too great a length must stay where it is too.
        stays = (sql.fallible and not sql.is_constant) or sql.size - len(sql.text) > LARGEST_INLINED
        (risky if stays else safe).append(sql.text)
    relation, passed = renderer.source(), ", ".join(source.columns + source.order_columns)

    def then(body: str) -> Relation:
        return renderer.step(body, relation, source.type, source.order, source.derived)

    if safe:
        relation = then(f"SELECT {'*' if risky else passed} FROM {relation.name} WHERE {_all_of(safe)}")
    if risky:
        earlier = "".join(f"WHEN NOT coalesce({text}, FALSE) THEN FALSE " for text in risky[:-1])
        verdict = dialect.pinned.format(f"CASE {earlier}ELSE {risky[-1]} END" if earlier else risky[-1])
        relation = then(f"SELECT {passed}, {verdict} AS keep FROM {relation.name}")
        relation = then(f"SELECT {passed} FROM {relation.name} WHERE keep")
    return relation


def aggregate(
    source: Relation,
    keys: Sequence[Expr],
    values: Sequence[Expr],
    type: ElementType,
    op: Operator,
    dialect: Dialect,
) -> Relation:
    """The leaves of `type` are `keys`, then `values`, which are expressions over aggregate calls."""
    calls, results = split_aggregates(values)
    calls = calls or [Call("count_rows", (), INT64)]
    operands = (arg for call in calls for at, arg in enumerate(call.args) if not _is_option(at, arg))
    inputs = list(dict.fromkeys(operands))
    needed = [*keys, *inputs] or [Lit(1, INT64)]
    rows = project(replace(source, order=()), needed, row_type(needed), op, dialect)
    names = dict(zip(inputs, leaves(rows.type)[len(keys) :]))
    totals = [
        with_args(call, [arg if _is_option(at, arg) else names[arg] for at, arg in enumerate(call.args)])
        for call in calls
    ]
    renderer = Renderer(rows, totals, op, dialect)
    groups = [dialect.key(column, type_of(key)) for column, key in zip(rows.columns, keys)]
    texts = groups + [renderer[total].text for total in totals]
    items = ", ".join(f"{text} AS c{index}" for index, text in enumerate(texts))
    # By position, since an engine may otherwise take "c0" for the result of that name.
    grouping = f" GROUP BY {', '.join(str(index + 1) for index in range(len(keys)))}" if keys else ""
    grouped_type = records_of(
        (f.name, f.type) for f in [*row_type(keys, "k").schema, *row_type(calls, "a").schema]
    )
    derived = {name: rows.derived[name] for name in rows.columns[: len(keys)] if name in rows.derived}
    grouped = renderer.step(f"SELECT {items} FROM {rows.name}{grouping}", rows, grouped_type, (), derived)
    return project(grouped, [*leaves(grouped_type)[: len(keys)], *results], type, op, dialect)


def _is_option(position: int, arg: Expr) -> bool:
    return position > 0 and isinstance(arg, Lit)


def sort(
    source: Relation, keys: Sequence[Expr], descending: Sequence[bool], op: Operator, dialect: Dialect
) -> Relation:
    """NULL is last. Ties keep the order that they had."""
    keyed, columns = with_keys(source, keys, op, dialect)
    hidden = [f"{text} AS o{index}" for index, text in enumerate(columns + source.order_columns)]
    body = f"SELECT {', '.join(source.columns + hidden)} FROM {keyed.name}"
    return Relation(new_name(), source.type, body, (keyed,), (*descending, *source.order), source.derived)


def join(
    left: Relation,
    right: Relation,
    left_keys: Sequence[Expr],
    right_keys: Sequence[Expr],
    how: str,
    op: Operator,
    dialect: Dialect,
    nulls_match: bool = False,
) -> Relation:
    """The left leaves, then (unless semi or anti) the right ones, as "v0", "v1"... Keys pair up in type."""
    ours, our_keys = with_keys(left, left_keys, op, dialect, "a.")
    theirs, their_keys = with_keys(right, right_keys, op, dialect, "b.")
    test = dialect.same_key if nulls_match else "({0} = {1})"
    on = " AND ".join(map(test.format, our_keys, their_keys)) or "TRUE"
    sides = [("a", left)] if how in ("semi", "anti") else [("a", left), ("b", right)]
    columns = [(alias, name, side) for alias, side in sides for name in side.columns]
    items = ", ".join(f"{alias}.{name} AS c{index}" for index, (alias, name, _) in enumerate(columns))
    if how == "cross":
        rest = f"CROSS JOIN {theirs.name} b"
    elif how in dialect.joins:
        rest = f"{dialect.joins[how]} {theirs.name} b ON {on}"
    else:
        rest = f"WHERE {'NOT ' if how == 'anti' else ''}EXISTS (SELECT 1 FROM {theirs.name} b WHERE {on})"
    derived = {
        f"c{i}": side.derived[name] for i, (_, name, side) in enumerate(columns) if name in side.derived
    }
    type = row_type([leaf for _, side in sides for leaf in leaves(side.type)])
    return Relation(
        new_name(), type, f"SELECT {items} FROM {ours.name} a {rest}", (ours, theirs), (), derived
    )


def first_per_key(
    source: Relation,
    keys: Sequence[Expr],
    by: Sequence[Expr],
    descending: Sequence[bool],
    op: Operator,
    dialect: Dialect,
) -> Relation:
    """For each key, the row that sorts first by `by`, with NULL last."""
    keyed, columns = with_keys(source, [*keys, *by], op, dialect)
    order = order_sql(zip(columns[len(keys) :], descending)) or columns[0]
    partition = f"PARTITION BY {', '.join(columns[: len(keys)])} " if keys else ""
    window = f"row_number() OVER ({partition}ORDER BY {order})"
    passed = ", ".join(source.columns)
    body = f"SELECT {passed} FROM (SELECT {passed}, {window} AS n FROM {keyed.name}) t WHERE n = 1"
    return Relation(new_name(), source.type, body, (keyed,), (), source.derived)


def with_keys(
    source: Relation, keys: Sequence[Expr], op: Operator, dialect: Dialect, prefix: str = ""
) -> tuple[Relation, list[str]]:
    """The relation with any more columns that the keys need, and the SQL for each key."""
    exprs = leaves(source.type)
    plain = {
        leaf: name
        for leaf, name in zip(exprs, source.columns)
        if not source.derived.get(name, Derived()).fallible
    }
    count = len(exprs)
    for key in keys:
        if key not in plain:
            plain[key] = f"c{len(exprs)}"
            exprs.append(key)
    if len(exprs) > count:
        source = project(source, exprs, row_type(exprs), op, dialect, pin_from=count)
    return source, [dialect.key(prefix + plain[key], type_of(key)) for key in keys]


def _all_of(conditions: Sequence[str]) -> str:
    """Bracketed in groups, since engines parse a flat chain as a deep tree."""
    while len(conditions) > 20:
        conditions = [f"({' AND '.join(conditions[at : at + 20])})" for at in range(0, len(conditions), 20)]
    return " AND ".join(conditions)
