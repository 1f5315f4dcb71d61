import enum
import functools
import re
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.translate import idioms
from tests.translate.comparing import as_bag, elements_of, entries_with_functions, in_python, ran_in_engine
from tests.translate.idioms import State
from wayang_airflow import FunctionError

ORDINARY = pa.Table.from_pylist(idioms.ORDINARY, idioms.SCHEMA)


def outcome(function, row):
    try:
        function(row)
    except Exception as error:
        return type(error)


@pytest.mark.parametrize("name", idioms.CASES)
@pytest.mark.slow
def test_ordinary_rows_stay_in_the_engine(sql_plan, sql_engine, name):
    function = idioms.CASES[name]
    found = sql_plan.load_collection(ORDINARY).map(function).collect()
    assert as_bag(found) == as_bag(map(function, elements_of(ORDINARY)))
    overflows_java = sql_engine == "spark.dataset" and name.endswith("repeated group")
    assert ran_in_engine(sql_plan) != overflows_java, entries_with_functions(sql_plan)


@pytest.mark.parametrize("name", idioms.CASES)
@pytest.mark.slow
def test_odd_rows_give_pythons_values_and_failures(duckdb_plan, name):
    function, table = idioms.CASES[name], pa.Table.from_pylist(idioms.ODD, idioms.SCHEMA)
    errors = [outcome(function, row) for row in elements_of(table)]
    fine = table.filter([error is None for error in errors])
    found = duckdb_plan.load_collection(fine).map(function).collect()
    assert as_bag(found) == as_bag(map(function, elements_of(fine)))
    for position, error in enumerate(errors):
        if error:
            with pytest.raises(FunctionError) as raised:
                duckdb_plan.load_collection(table.slice(position, 1)).map(function).collect()
            assert type(raised.value.__cause__) is error


def test_a_set_gives_each_member_once(sql_plan):
    def members(r):
        return set(r.tags)

    found = sql_plan.load_collection(ORDINARY).flat_map(members).collect()
    assert as_bag(found) == as_bag(in_python("flat_map", elements_of(ORDINARY), members))
    assert ran_in_engine(sql_plan)


@pytest.mark.parametrize("values", [[2.5, None, -1.5], [Decimal("2.50"), None, Decimal("-1.50")]])
def test_a_key_takes_a_default_of_another_type(sql_plan, values):
    assert sql_plan.load_collection(values).sort(lambda x: x or 0).collect() == values[::-1]
    assert ran_in_engine(sql_plan)


class Lenient(enum.Enum):
    OTHER = "other"

    @classmethod
    def _missing_(cls, value):
        return cls.OTHER


class Folded(str):
    __hash__ = str.__hash__

    def __eq__(self, other):
        return self.lower() == other.lower()


LOUD = Folded("PAID")


@pytest.mark.parametrize(
    ("function", "construct"),
    [
        (lambda r: State(r.state), "an enum member"),
        (lambda r: Lenient(r.state).name, "_missing_"),
        (lambda r: State(r.state) in State, "`in` with a class"),
        (lambda r: r.state == LOUD, "comparing a str with a Folded"),
        (lambda r: r.day.isocalendar(), "IsoCalendarDate"),
        (lambda r: r.at.time(), "time"),
        (lambda r: list(set(r.tags)), "a loop over a set"),
        (lambda r: sorted({r.n} & {1.0, 2.0}), "two sets of different types"),
        (lambda r: (m := re.match("([a-z])+", r.state)) and m[1], "a group that repeats"),
    ],
)
def test_what_cannot_be_exact_stays_python(duckdb_plan, function, construct):
    found = duckdb_plan.load_collection(ORDINARY).map(function).collect()
    assert as_bag(found) == as_bag(map(function, elements_of(ORDINARY)))
    assert construct in entries_with_functions(duckdb_plan)[0]["note"]


def test_a_cached_function_translates(sql_plan):
    @functools.lru_cache(maxsize=8)
    def tidy(text, suffix=""):
        return (text or "?").strip() + suffix

    @functools.cache
    def times_four(n):
        return n * 4

    def function(row):
        return tidy(row[0], suffix="!"), times_four(row[1])

    assert sql_plan.load_collection([(" a", 1), (None, 2)]).map(function).count().collect() == [2]
    assert ran_in_engine(sql_plan)
    # An odd row puts entries in the caches, which are still right for the next job.
    assert sql_plan.load_collection([("b", 2**62)]).map(function).collect() == [("b!", 2**64)]
    assert sql_plan.load_collection([(" a", 1)]).map(function).collect() == [("a!", 4)]
    assert ran_in_engine(sql_plan)


def test_a_stale_entry_is_kept(duckdb_plan):
    rates = {"a": 1}

    @functools.cache
    def rate(name):
        return rates[name]

    names = duckdb_plan.load_collection(["a"])
    assert names.map(rate).collect() == [rate("a")] == [1]
    rates["a"] = 2
    assert names.map(rate).collect() == [1]
    assert "out of date" in entries_with_functions(duckdb_plan)[0]["note"]


@pytest.mark.parametrize("values", [(0.0, -0.0), (1, True), (Decimal("1.0"), Decimal("1.00"))])
def test_equal_arguments_share_an_entry(duckdb_plan, values):
    @functools.cache
    def spelled(value, prefix):
        return f"{prefix}{value}"

    [found] = duckdb_plan.load_collection([values]).map(lambda t: [spelled(v, "") for v in t]).collect()
    assert found == [str(values[0])] * 2


def test_a_cached_list_is_shared(duckdb_plan):
    @functools.cache
    def found_for(text):
        return []

    def count(text):
        found_for(text).append(1)
        return len(found_for(text))

    assert duckdb_plan.load_collection(["a"]).map(count).collect() == [1]
