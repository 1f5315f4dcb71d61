import collections
import copy
import hashlib
from pathlib import Path

import pytest

from tests.translate import corpus, everyday, unseen
from tests.translate.comparing import (
    as_bag,
    elements_of,
    entries_with_functions,
    in_plan,
    in_python,
    ran_in_engine,
)

STAY_PYTHON = {"unit_share": "a Decimal whose digits differ"}
# The last bits of a sine or a logarithm may differ.
DIGITS = {"haversine": 13, "log_fare": 13}


def check(case, plan):
    expected = in_python(case.kind, elements_of(case.data), case.function, case.key)
    found = in_plan(case.kind, plan.load_collection(case.data), case.function, case.key).collect()
    assert as_bag(found, DIGITS.get(case.name)) == as_bag(expected, DIGITS.get(case.name)), case.name
    if case.kind == "key":
        assert list(map(case.function, found)) == list(map(case.function, expected)), case.name


def test_the_corpus_is_as_it_was_written():
    assert len(corpus.CASES) == 100
    assert hashlib.sha256(Path(corpus.__file__).read_bytes()).hexdigest()[:16] == "7f40a416c7c57b5c"


@pytest.mark.slow
def test_duckdb_gives_pythons_answers(duckdb_plan):
    notes = {}
    for case in corpus.CASES:
        check(case, duckdb_plan)
        if not ran_in_engine(duckdb_plan):
            notes[case.name] = entries_with_functions(duckdb_plan)[0]["note"]
    assert notes.keys() == STAY_PYTHON.keys()
    assert all(construct in notes[name] for name, construct in STAY_PYTHON.items())


def _how_it_ran(entry):
    if not entry["runs_python"]:
        return "in part" if entry["note"] else "whole"
    return "on some columns" if "Python gets only" in (entry["note"] or "") else "Python"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cases", "shares"),
    [
        (everyday.CASES, {"whole": 70, "in part": 20, "Python": 10}),
        (unseen.CASES, {"whole": 79, "in part": 9, "on some columns": 2, "Python": 10}),
    ],
    ids=["everyday", "unseen"],
)
def test_other_functions_give_pythons_answers_and_most_translate(duckdb_plan, cases, shares):
    found = collections.Counter()
    for kind, rows, function in cases:
        expected = in_python(kind, map(copy.copy, elements_of(rows)), function)
        results = in_plan(kind, duckdb_plan.load_collection(rows), function).filter(lambda _: True).collect()
        assert as_bag(results) == as_bag(expected), function.__code__.co_firstlineno
        found[_how_it_ran(entries_with_functions(duckdb_plan)[0])] += 1
    assert found == shares


def test_real_functions_give_the_types_that_their_translations_promise(make_plan):
    plan = make_plan("local", properties={"wayang.core.channels": "local.rows"})
    for case in corpus.CASES:
        check(case, plan)
        assert entries_with_functions(plan)[0]["translated"] == (case.name not in STAY_PYTHON), case.name


@pytest.mark.spark
def test_spark_gives_pythons_answers(make_plan):
    """Maps are left to the generated functions, of which one job holds many."""
    plan = make_plan("spark", properties={"wayang.core.channels": "spark.dataset"})
    for case in corpus.CASES:
        if case.kind in ("flat_map", "reduce") or case.name in (
            "by_last_name",
            "discount_range",
            "calibrate",
        ):
            check(case, plan)
            assert ran_in_engine(plan), case.name
