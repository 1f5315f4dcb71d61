"""The Window operator as SQL."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pyarrow as pa

from wayang_airflow.expressions.casts import make
from wayang_airflow.expressions.functions.registry import FUNCTIONS
from wayang_airflow.expressions.functions.site import Site
from wayang_airflow.expressions.functions.windows import RANKS
from wayang_airflow.expressions.nodes import Expr, Lit, substitute
from wayang_airflow.expressions.values import BOOLEAN, Unsupported, type_of
from wayang_airflow.plan.operators import Window
from wayang_airflow.plan.windows import BoundWindow, operands_of
from wayang_airflow.sql import steps
from wayang_airflow.sql.dialects.base import Dialect, order_sql
from wayang_airflow.sql.relation import Relation, new_name
from wayang_airflow.types.elements import ElementType, records_of


def window(op: Window, source: Relation, dialect: Dialect) -> Relation:
    bound = BoundWindow.of(op)
    if not bound.order and dialect.stores_steps:
        return _joined_to_totals(source, bound.partition, bound.values, op.type, op, dialect)
    if op.wants_first_rows and dialect.stores_steps:
        source = _leading_rows(op, bound, source, dialect)
    calls, results = bound.split()
    operands = (operand for call in calls for operand in operands_of(call))
    keys = [*bound.partition, *(key for key, _ in bound.order), *bound.ties]
    exprs = list(dict.fromkeys([*steps.leaves(source.type), *keys, *operands]))
    rows = steps.project(source, exprs, steps.row_type(exprs), op, dialect)
    names = dict(zip(exprs, rows.columns))
    texts = [_call_sql(call, _over(call, bound, names, dialect), names, op, dialect) for call in calls]
    added = [f"{text} AS c{index}" for index, text in enumerate(texts, len(source.columns))]
    body = f"SELECT {', '.join([*source.columns, *added, *source.order_columns])} FROM {rows.name}"
    type = with_calls(source.type, calls)
    inner = (call.args[0] if call.function == "trailing" else call for call in calls)
    risks = frozenset(call.function for call in inner if FUNCTIONS[call.function].may_fail(call))
    computed = Relation(new_name(), type, body, (rows,), source.order, source.derived, op, risks)
    return with_results(computed, results, op, dialect)


def with_calls(source: ElementType, calls: Sequence[Expr]) -> ElementType:
    """The input's columns, then one for each of the calls of `BoundWindow.split`."""
    fields = [*steps.row_type(steps.leaves(source)).schema, *steps.row_type(calls, "a").schema]
    return records_of((field.name, field.type) for field in fields)


def with_results(computed: Relation, results: Sequence[Expr], op: Window, dialect: Dialect) -> Relation:
    """The operator's output, from rows of the type `with_calls`."""
    passed = steps.leaves(computed.type)[: len(op.source.type.leaves)]
    return steps.project(computed, [*passed, *results], op.type, op, dialect)


def _call_sql(call: Expr, over: str, names: Mapping[Expr, str], op: Window, dialect: Dialect) -> str:
    call = call.args[0] if call.function == "trailing" else call
    dialect.check(call)
    args = [dialect.literal(a.value, type_of(a)) if isinstance(a, Lit) else names[a] for a in call.args]
    sql = dialect.write(Site(dialect, call, args, op.id, over=over))
    if over not in sql:
        raise Unsupported(f"{dialect.name} has no {call.function} over a window")
    return sql


def _over(call: Expr, bound: BoundWindow, names: Mapping[Expr, str], dialect: Dialect) -> str:
    def key(expr: Expr) -> str:
        return dialect.key(names[expr], type_of(expr))

    clauses = [f"PARTITION BY {', '.join(map(key, bound.partition))}"] if bound.partition else []
    order = bound.order if call.function in RANKS else [*bound.order, *((tie, False) for tie in bound.ties)]
    if order:
        clauses.append(f"ORDER BY {order_sql([(key(expr), down) for expr, down in order])}")
    if call.function == "trailing":
        rows = call.args[1].value
        clauses.append(f"ROWS BETWEEN {'UNBOUNDED' if rows is None else rows} PRECEDING AND CURRENT ROW")
    elif call.function == "last_value":
        clauses.append("ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING")
    return f" OVER ({' '.join(clauses)})"


def _leading_rows(op: Window, bound: BoundWindow, source: Relation, dialect: Dialect) -> Relation:
    """The rows with their partition's best first key. Finding those is quicker than sorting all."""
    key, descends = bound.order[0]
    if not pa.types.is_primitive(type_of(key)):  # DuckDB cannot spill the greatest text of each key
        return source
    type = steps.row_type([*steps.leaves(source.type), key])
    totals = [make("max" if descends else "min", key.type, key)]
    rows = _joined_to_totals(source, bound.partition, totals, type, op, dialect)
    *passed, best = steps.leaves(type)
    is_best = make("same", BOOLEAN, substitute(key, dict(zip(source.type.leaves, passed))), best)
    return steps.project(steps.keep_rows(rows, is_best, op, dialect), passed, source.type, op, dialect)


def _joined_to_totals(
    source: Relation,
    keys: Sequence[Expr],
    values: Sequence[Expr],
    type: ElementType,
    op: Window,
    dialect: Dialect,
) -> Relation:
    """Each row, then aggregates of its partition. It sorts nothing, and takes any aggregate."""
    keyed, ours = steps.with_keys(source, keys, op, dialect, "a.")
    stored = f"SELECT {', '.join(keyed.columns + keyed.order_columns)} FROM {keyed.name}"
    rows = Relation(new_name(), source.type, stored, (keyed,), is_stored=True)
    totals = steps.aggregate(rows, keys, values, steps.row_type([*keys, *values]), op, dialect)
    theirs = [dialect.key(f"b.{name}", type_of(key)) for name, key in zip(totals.columns, keys)]
    added = {f"c{at}": name for at, name in enumerate(totals.columns[len(keys) :], len(source.columns))}
    items = [f"a.{name} AS {name}" for name in source.columns]
    items += [f"b.{name} AS {new}" for new, name in added.items()]
    items += [f"a.{name} AS {name}" for name in source.order_columns]
    on = " AND ".join(map(dialect.same_key.format, ours, theirs)) or "TRUE"
    body = f"SELECT {', '.join(items)} FROM {rows.name} a JOIN {totals.name} b ON {on}"
    derived = {new: totals.derived[name] for new, name in added.items() if name in totals.derived}
    return Relation(new_name(), type, body, (rows, totals), source.order, derived)
