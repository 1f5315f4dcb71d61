"""Reducers that ask whether a value is None, zero or empty."""

import itertools
import operator
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.translate.comparing import as_bag, entries_with_functions, in_python, ran_in_engine
from wayang_airflow import WayangError

FIRST = operator.itemgetter(0)
INTS, FLOATS, DECIMALS = [3, -8, 0], [1.5, -4.25, 0.0], [Decimal("1.50"), Decimal("-4.25"), Decimal("0.00")]


def or_zero(x, y):
    return (x or 0) + (y or 0)


def skipping(combine):
    def apply(x, y):
        if x is None:
            return y
        return x if y is None else combine(x, y)

    return apply


def least_known(x, y):
    return min((value for value in (x, y) if value is not None), default=None)


def on_pairs(combine):
    return lambda a, b: (a[0], combine(a[1], b[1]))


def grouped(groups):
    return [(key, value) for key, group in enumerate(groups) for value in group]


def check(plan, rows, reducer):
    found = plan.load_collection(rows).reduce_by_key(FIRST, reducer).collect()
    assert as_bag(found) == as_bag(in_python("reduce", rows, reducer, FIRST))


#: The engine's aggregate skips None as these do.
SKIPPING = {
    "ints or zero": (or_zero, INTS),
    "decimals or zero": (or_zero, DECIMALS[:2]),
    "decimals or their own zero": (lambda x, y: (x or DECIMALS[2]) + (y or DECIMALS[2]), DECIMALS),
    "ints or zero, by `is`": (lambda x, y: (0 if x is None else x) + (0 if y is None else y), INTS),
    "a sum of the true": (lambda x, y: sum(filter(None, (x, y))), INTS),
    "a sum of ints": (skipping(operator.add), INTS),
    "a sum of floats": (skipping(operator.add), FLOATS),
    "the greatest float": (skipping(max), FLOATS),
    "the least text": (skipping(min), ["é", "B", ""]),
    "the least date": (least_known, [date(2024, 2, 29), date.min]),
    "the least float": (least_known, FLOATS),
}
#: These give Python some blanks.
OTHERS = {
    "floats or zero": (or_zero, FLOATS),
    "floats or their own zero": (lambda x, y: (x or 0.0) + (y or 0.0), [*FLOATS, -0.0]),
    "decimals with zeros": (or_zero, DECIMALS),
    "at least zero": (lambda x, y: max(x or 0, y or 0), INTS),
    "the least that is true": (lambda x, y: min(x, y) if x and y else x or y or None, INTS),
    "None spreads": (lambda x, y: None if x is None or y is None else x + y, INTS),
    "None counts as one": (lambda x, y: (1 if x is None else x) + (1 if y is None else y), INTS),
    "any text": (lambda x, y: x or y or None, ["a", ""]),
    "overflow": (or_zero, [2**61, 2**63 - 1]),
}


@pytest.mark.parametrize("name", SKIPPING)
def test_the_engine_skips_none(sql_plan, name):
    combine, values = SKIPPING[name]
    groups = [[None, *values, None], [values[0], None], [values[-1]], [None, None, values[-1]]]
    check(sql_plan, grouped(groups), on_pairs(combine))
    assert ran_in_engine(sql_plan)


@pytest.mark.parametrize("name", [*SKIPPING, *OTHERS])
@pytest.mark.slow
def test_every_small_group_gives_what_python_gives(duckdb_plan, name):
    combine, values = {**SKIPPING, **OTHERS}[name]
    groups = [g for size in (1, 2, 3) for g in itertools.product([None, *values], repeat=size)]
    # A group with only blanks may send all the others to Python, and hide what the engine makes of them.
    for chosen in (groups, [group for group in groups if any(group)]):
        check(duckdb_plan, grouped(chosen), on_pairs(combine))
    check(duckdb_plan, grouped([values[:1] * 2]), on_pairs(combine))
    assert entries_with_functions(duckdb_plan)[0]["translated"]


@pytest.mark.parametrize("values", [[None], [None, None], [None, 2]])
@pytest.mark.parametrize("arrow", [pa.int32(), pa.float64()])
def test_a_group_of_one_never_meets_the_reducer(sql_plan, values, arrow):
    table = pa.table({"v": pa.array(values, arrow)})
    found = sql_plan.load_collection(table).map(lambda r: r.v).reduce(or_zero).collect()
    assert as_bag(found) == as_bag(in_python("reduce", table["v"].to_pylist(), or_zero))


def test_several_leaves_skip_none_together(sql_plan):
    def merged(a, b):
        return a[0], or_zero(a[1], b[1]), skipping(max)(a[2], b[2]), or_zero(a[3], b[3]), a[4] + b[4]

    rows = [
        (None, 1, None, None, 1),
        (None, None, "b", 0, 1),
        ("k", 0, None, 2, 1),
        ("k", None, None, None, 1),
    ]
    check(sql_plan, rows, merged)
    assert ran_in_engine(sql_plan)


def test_blanks_that_matter_only_together_go_to_python(duckdb_plan):
    def merged(a, b):
        if any(row[1] is None and row[2] is None for row in (a, b)):
            raise ValueError("an empty row")
        return a[0], or_zero(a[1], b[1]), or_zero(a[2], b[2])

    check(duckdb_plan, [("k", 1, None), ("k", 2, 3)], merged)
    with pytest.raises(WayangError, match="an empty row"):
        check(duckdb_plan, [("k", None, None), ("k", 2, 3)], merged)


def test_the_best_row_may_have_no_score(duckdb_plan):
    def latest(a, b):
        return a if b[1] is None or (a[1] is not None and a[1] > b[1]) else b

    rows = [("k", 1, "a"), ("k", 4, None), ("j", 2, "c")]
    check(duckdb_plan, rows, latest)
    assert ran_in_engine(duckdb_plan)
    check(duckdb_plan, [*rows, ("k", None, "d"), ("i", None, "e")], latest)


def test_a_total_that_stops_at_zero_stays_python(duckdb_plan):
    check(duckdb_plan, grouped([[1, -1, 5]]), on_pairs(lambda x, y: x + y if x and y else 0))
    assert not entries_with_functions(duckdb_plan)[0]["translated"]
