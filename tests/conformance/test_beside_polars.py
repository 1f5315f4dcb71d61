"""Windows, aggregates and values agree with Polars on every engine, and run in that engine."""

import math

import polars as pl
import pytest

from tests.conformance import beside_polars as cases
from wayang_airflow import TableSource, col

TABLE = cases.random_table(seed=3)
FRAME = pl.from_arrow(TABLE)


def alike(ours, theirs):
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return alike(list(ours.items()), list(theirs.items()))
    if isinstance(ours, list | tuple) and isinstance(theirs, list | tuple):
        return len(ours) == len(theirs) and all(map(alike, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, abs_tol=1e-12) or (math.isnan(ours) and math.isnan(theirs))
    return ours == theirs and type(ours) is type(theirs)


def sides(pairs, ours=lambda expr: expr, theirs=lambda expr: expr):
    return {name: ours(pair[0]) for name, pair in pairs.items()}, {n: theirs(p[1]) for n, p in pairs.items()}


def values(rows, pairs):
    ours, theirs = sides(pairs)
    return rows.select("id", **ours), FRAME.select("id", **theirs)


def groups(rows, pairs):
    ours, theirs = sides(pairs)
    return rows.group_by("k").agg(**ours), FRAME.group_by("k").agg(**theirs).sort("k", nulls_last=True)


def no_rows(rows, pairs):
    ours, theirs = sides(pairs)
    return rows.filter(col("id") % 2 == 2).agg(**ours), FRAME.clear().select(**theirs)


def partitions(rows, pairs):
    ours, theirs = sides(pairs, lambda expr: expr.over("k"), lambda expr: expr.over("k"))
    return rows.select("id", **ours), FRAME.select("id", **theirs)


def in_order(rows, pairs):
    """Polars keeps ties in the order of the input, which is that of our first tie-breaker, `id`."""
    ours, theirs = sides(pairs, lambda e: e.over("k", order_by=col("t").desc()), lambda e: e.over("k"))
    placed = FRAME.with_columns(place=(-pl.col("t")).fill_null(0)).sort("place", "id")
    # Sorted first, so that the windows must keep an order.
    return rows.sort("id").select("id", **ours), placed.select("id", **theirs).sort("id")


def unsorted(rows, pairs):
    ours, _ = sides(pairs, lambda e: e.over("k", order_by=col("t").desc()))
    return rows.select("id", **ours), in_order(rows, pairs)[1]


def whole_table(rows, pairs):
    ours, theirs = sides(pairs, lambda expr: expr.over(order_by="id"))
    return rows.select("id", **ours), FRAME.select("id", **theirs)


FEW = {name: cases.IN_ORDER[name] for name in ("row_number", "beside an aggregate")}
BACKWARD = {
    name: pair
    for name, pair in cases.IN_ORDER.items()
    if name.startswith(("cum_sum n", "cum_sum f", "cum_count", "rolling", "diff", "row_number"))
}
#: Each with the SQL engines that leave it to Python.
CHECKS = {
    "values": (values, cases.VALUES, ()),
    "nested": (values, cases.NESTED, ("sql.query",)),
    "json": (values, cases.JSON, ("spark.dataset", "sql.query")),
    "groups": (groups, cases.AGGREGATES | cases.FROM_LISTS | cases.IMPLODED, ()),
    "no rows": (no_rows, cases.AGGREGATES | cases.FROM_LISTS, ()),
    "partitions": (partitions, cases.AGGREGATES, ()),
    "quantiles of partitions": (partitions, cases.FROM_LISTS, ("spark.dataset",)),
    "in order": (in_order, cases.IN_ORDER | cases.RANKS, ()),
    "looking back": (unsorted, BACKWARD, ()),
    "fills": (in_order, cases.FILLS, ("sql.query",)),
    "whole table": (whole_table, FEW, ()),
}


def check(plan, rows, name, engine):
    build, pairs, in_python = CHECKS[name]
    ours, theirs = build(rows, pairs)
    if engine == "sql.query" and engine not in in_python:
        ours = ours.with_target_platforms("postgres")
    result = ours.to_arrow()
    result = result if build is in_order else result.sort_by(result.column_names[0])
    found, expected = result.to_pydict(), theirs.to_dict(as_series=False)
    assert list(found) == list(expected)
    cells = (
        (n, row, *pair) for n in found for row, pair in enumerate(zip(found[n], expected[n], strict=True))
    )
    assert {name: (row, a, b) for name, row, a, b in cells if not alike(a, b)} == {}
    operators = plan.explanations[-1].to_dict()["operators"]
    channels = {op["channel"] for op in operators if op["kind"] in ("window", "select", "aggregate")}
    assert engine in in_python or channels == {engine}


@pytest.mark.parametrize("name", CHECKS)
def test_on_each_engine(engine_plan, engine, name):
    check(engine_plan, engine_plan.load_collection(TABLE), name, engine)


@pytest.mark.servers
def test_inside_postgres(make_plan, postgres, subtests):
    connections = {"db": postgres.connection}
    make_plan("local", connections).load_collection(TABLE).write_table("db", "t")
    plan = make_plan("postgres,local", connections)
    for name in CHECKS:
        with subtests.test(name):
            check(plan, plan.read_table(TableSource("db", "t")), name, "sql.query")
