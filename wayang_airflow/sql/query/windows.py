"""The window functions of DuckDB's plans."""

from __future__ import annotations

import datetime as dt
import math

from wayang_airflow.expressions.casts import cast, make
from wayang_airflow.expressions.nodes import Expr, Lit
from wayang_airflow.expressions.values import (
    INT64,
    MICROSECOND,
    MOMENTS,
    TIMESTAMP,
    Unsupported,
    kind,
    type_of,
)
from wayang_airflow.sql.dialects.base import order_sql
from wayang_airflow.sql.query import aggregates
from wayang_airflow.sql.query.aggregates import Finish, Step
from wayang_airflow.sql.query.conversions import constant
from wayang_airflow.sql.query.rows import Rows
from wayang_airflow.sql.query.scalars import name_of, scalar
from wayang_airflow.sql.query.statement import Node
from wayang_airflow.sql.query.types import plan_type

_RANKS = {name: name for name in ("row_number", "rank", "percent_rank", "cume_dist", "ntile")} | {
    "rank_dense": "dense_rank"
}
_PICKS = ("first_value", "last_value", "nth_value")
_LARGEST_OFFSET = 2**31 - 1


def window(node: Node, rows: Rows) -> Rows:
    step = Step(rows)
    passed = [(step.column(value), type_of(value)) for value in rows.values]
    finishes = [_call(expr, step) for expr in node["expressions"]]
    result = step.select(passed)
    return result.giving(
        [*result.values[: len(passed)], *(f(result.values[len(passed) :]) for f in finishes)]
    )


def _call(node: Node, step: Step) -> Finish:
    name = node["type"].removeprefix("WINDOW_").lower()
    if node.get("exclude_clause", "NO_OTHER") != "NO_OTHER" or node.get("arg_orders"):
        raise Unsupported("only DuckDB has EXCLUDE, or an ORDER BY inside a window function")
    if name == "aggregate":
        if name_of(node) == "first":
            raise Unsupported("only DuckDB has first as a window function")
        return aggregates.call(node, step, _over(node, step, has_frame=True))
    if not node.get("orders"):
        raise Unsupported(f"{name} with no ORDER BY depends on the order in which DuckDB reads rows")
    args = [scalar(child, step.rows.values) for child in node.get("children", ())]
    if name in _RANKS:
        sql = f"{_RANKS[name]}({', '.join(_count(arg, least=1) for arg in args)})"
    elif name in _PICKS:
        sql = f"{name}({', '.join([step.column(args[0]), *(_count(arg, least=1) for arg in args[1:])])})"
    elif name in ("lag", "lead"):
        default = [_written(cast(arg, type_of(args[0])), step) for arg in args[2:]]
        sql = f"{name}({', '.join([step.column(args[0]), *map(_count, args[1:2]), *default])})"
    else:
        raise Unsupported(f"only DuckDB has the window function {name}")
    if node["ignore_nulls"]:
        if (form := step.rows.dialect.aggregates.get("ignore_nulls")) is None:
            raise Unsupported(f"{step.rows.dialect.name} has no IGNORE NULLS")
        sql = form.format(sql)
    return step.call(sql + _over(node, step, has_frame=name in _PICKS), plan_type(node["return_type"]))


def _written(value: Expr, step: Step) -> str:
    return (
        step.rows.dialect.literal(value.value, type_of(value))
        if isinstance(value, Lit)
        else step.column(value)
    )


def _count(value: Expr, least: int = 0) -> str:
    if not least <= constant(value) <= _LARGEST_OFFSET:
        raise Unsupported(f"only DuckDB takes {constant(value)} as a number of rows")
    return str(constant(value))


def _over(node: Node, step: Step, has_frame: bool) -> str:
    keys = [step.key(scalar(expr, step.rows.values)) for expr in node.get("partitions", ())]
    clauses = [f"PARTITION BY {', '.join(keys)}"] if keys else []
    bounds, orders = node["start"] + node["end"], node.get("orders")
    if has_frame and ("GROUPS" in bounds or ("ROWS" in bounds and not orders)):
        raise Unsupported("only DuckDB has GROUPS, or ROWS with no ORDER BY")
    if orders:
        by_distance = has_frame and ("PRECEDING_RANGE" in bounds or "FOLLOWING_RANGE" in bounds)
        order = _distance_order(orders[0], step) if by_distance else order_sql(step.order(orders))
        clauses.append(f"ORDER BY {order}")
    if orders and has_frame:
        (start, first), (end, last) = (_bound(node, side, step) for side in ("start", "end"))
        if first > last:
            raise Unsupported("only DuckDB takes a frame that ends before it starts")
        clauses.append(f"{'RANGE' if 'RANGE' in bounds else 'ROWS'} BETWEEN {start} AND {end}")
    return f" OVER ({' '.join(clauses)})"


def _distance_order(order: Node, step: Step) -> str:
    """As a whole number, so that a distance is one too."""
    key = scalar(order["expression"], step.rows.values)
    if kind(key) not in ("integer", *MOMENTS):
        raise Unsupported(f"only DuckDB has a RANGE over {key.type}")
    number = make("epoch_us", INT64, cast(key, TIMESTAMP)) if kind(key) in MOMENTS else cast(key, INT64)
    nulls = "FIRST" if order["null_order"].endswith("FIRST") else "LAST"
    return f"{step.column(number)}{' DESC' if order['type'] == 'DESCENDING' else ''} NULLS {nulls}"


def _bound(node: Node, side: str, step: Step) -> tuple[str, float]:
    """One end of a frame, and how far after the current row that lies."""
    how, direction, *_ = node[side].split("_")
    sign = -1 if direction == "PRECEDING" else 1
    if how != "EXPR":
        return f"{how} {direction}", 0 if how == "CURRENT" else sign * math.inf
    expr = node[f"{side}_expr"]
    amount = (
        int(_count(scalar(expr, step.rows.values))) if node[side].endswith("ROWS") else _distance(expr, step)
    )
    return f"{amount} {direction}", sign * amount


def _distance(expr: Node, step: Step) -> int:
    """DuckDB holds the bound of a RANGE itself: the key plus or minus the distance."""
    if name_of(expr) not in ("+", "-"):
        raise Unsupported("only DuckDB has such a RANGE")
    key, distance = (scalar(child, step.rows.values) for child in expr["children"])
    amount = constant(distance)
    if kind(key) in MOMENTS:
        span = amount if isinstance(amount, dt.timedelta) else dt.timedelta(days=amount)
        amount = span // MICROSECOND
    if amount < 0 or not isinstance(amount, int):
        raise Unsupported("only DuckDB has such a RANGE")
    return amount
