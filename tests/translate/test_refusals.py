import importlib.util
import json
import random
import re

import pytest

from tests.translate.comparing import entries_with_functions, ran_in_engine
from wayang_airflow import ExtendedFunction
from wayang_airflow.sql.dialects.duckdb import DUCKDB
from wayang_airflow.translate.library import integers

SECRET = "hunter2-token"
seen = []


def note_of(plan, function, rows=(1, 2)):
    plan.load_collection(list(rows)).map(function).collect()
    [entry] = entries_with_functions(plan)
    assert entry["translated"] is False
    return entry["note"]


def remembers(n):
    doubled = n * 2
    seen.append(doubled)
    return doubled


def tallies(n, tally={}):  # noqa: B006
    try:
        return 1 // n
    except ZeroDivisionError:
        tally["zeros"] = 1


def counts(n):
    global seen
    seen = [*seen, n]
    return n


@pytest.mark.parametrize(
    ("function", "construct", "lines_down"),
    [
        (lambda n: n + random.random(), "random", 0),
        (lambda n: print(n), "print()", 0),
        (remembers, "a change to an object", 2),
        (tallies, "an `except` with a call or statement not known to be pure", 1),
        (lambda n: n.imag is None or not n.imag, 'the attribute "imag"', 0),
        (counts, "`global`", 1),
        (lambda n: n if n > 1 else "small", "int or str", 0),
    ],
)
def test_the_note_names_construct_and_line(duckdb_plan, function, construct, lines_down):
    note = note_of(duckdb_plan, function)
    assert construct in note
    assert note.endswith(f"test_refusals.py:{function.__code__.co_firstlineno + lines_down}")


def test_translating_runs_none_of_the_users_code(duckdb_plan):
    class Opens(ExtendedFunction):
        def open(self, ctx):
            seen.append("opened")

        def apply(self, n):
            return n

    seen.clear()
    duckdb_plan.load_collection([1]).map(remembers).explain()
    duckdb_plan.load_collection([1]).map(Opens()).explain()
    assert seen == []


@pytest.mark.parametrize(
    "function",
    [
        lambda s: s == SECRET,
        lambda s: json.dumps([s, SECRET]),
        lambda s: s.center(40, SECRET[0]) + SECRET,
        lambda s: getattr(s, SECRET.partition("-")[0])() if s == "b" else 0,
        lambda s: bool(re.search(f"(?={SECRET})", s)),
    ],
)
def test_captured_values_stay_out_of_explanations(duckdb_plan, function):
    duckdb_plan.load_collection(["a"]).filter(function).collect()
    assert SECRET[:7] not in json.dumps(duckdb_plan.explanations[-1].to_dict())


def test_a_function_with_no_source_runs_as_python(duckdb_plan):
    assert "no source" in note_of(duckdb_plan, eval("lambda n: n + 1"))


@pytest.mark.parametrize("later", ["f = lambda n: n + 2\n", "f = lambda n: n + 1.0\n", "f = (\n"])
def test_a_changed_source_file_is_refused(duckdb_plan, tmp_path, later):
    path = tmp_path / "changing.py"
    path.write_text("f = lambda n: n + 1\n")
    spec = importlib.util.spec_from_file_location("changing", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert duckdb_plan.load_collection([1]).map(module.f).collect() == [2]
    assert ran_in_engine(duckdb_plan)
    path.write_text(later)
    assert repr(duckdb_plan.load_collection([1]).map(module.f).collect()) == "[2]"
    assert "has changed since it was loaded" in entries_with_functions(duckdb_plan)[0]["note"]


def test_a_fault_in_the_translator_leaves_the_function_to_python(duckdb_plan, monkeypatch):
    monkeypatch.setattr(integers, "add", None)
    assert duckdb_plan.load_collection([1]).map(lambda n: n + 1).collect() == [2]
    assert "a fault in the translator" in entries_with_functions(duckdb_plan)[0]["note"]


def test_a_query_that_the_engine_refuses_is_left_to_python(duckdb_plan, monkeypatch):
    monkeypatch.setitem(DUCKDB.functions, "try_add", "upper({0}, {1})")
    assert duckdb_plan.load_collection([1]).map(lambda n: n + 1).collect() == [2]
    [warning] = duckdb_plan.explanations[-1].to_dict()["warnings"]
    assert "Binder Error" in warning


def test_closures_are_read_when_the_job_starts(duckdb_plan):
    limits = {"most": 1}
    small = duckdb_plan.load_collection([1, 2, 3]).filter(lambda n: n <= limits["most"])
    limits["most"] = 2
    assert sorted(small.collect()) == [1, 2]
    assert ran_in_engine(duckdb_plan)


def test_text_stays_text(sql_plan):
    texts = ["'); DROP TABLE t; --", "{0}{args}{brace}", "${x}\\", "[wayang:guard:2:wayang]", "a\0b"]
    found = sql_plan.load_collection(texts).map(lambda s: (s in texts[:4], s + texts[1] + texts[4])).collect()
    assert sorted(found) == sorted((s in texts[:4], s + texts[1] + texts[4]) for s in texts)
    assert ran_in_engine(sql_plan)


def test_a_chain_of_translated_operators_runs(duckdb_plan):
    numbers = duckdb_plan.load_collection([1, 2])
    for step in range(75):
        numbers = numbers.map(lambda n, step=step: n * n % 1009 + step).filter(lambda n: n >= 0)
    expected = [1, 2]
    for step in range(75):
        expected = [n * n % 1009 + step for n in expected]
    assert sorted(numbers.collect()) == sorted(expected)
    assert ran_in_engine(duckdb_plan)
