"""Entries and dialects are checked when they load, and what has two readings is refused."""

import pickle

import pyarrow as pa
import pytest

from wayang_airflow import PlanError, col
from wayang_airflow.expressions.binder import bind
from wayang_airflow.expressions.functions.entry import Function
from wayang_airflow.expressions.functions.registry import by_name
from wayang_airflow.expressions.values import STRING
from wayang_airflow.sql.dialects.base import Dialect
from wayang_airflow.storage.files.pruning import ColumnRange, may_match
from wayang_airflow.types.elements import records_of

ROW = records_of([("s", STRING), ("n", pa.int64())])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"takes": [STRING], "python": len}, "`takes` and `gives`"),
        ({"takes": [STRING], "gives": STRING, "sql": "f({0})"}, "Python reference"),
        ({"sql": "f({0}, {typ})"}, "unknown slot"),
        ({"sql_by_kind": {"text": "f({0})"}}, "unknown kind"),
        ({"sql": "f({0})", "sql_check": "WHEN {0} < 0 THEN {domain}"}, "`fails`"),
    ],
)
def test_an_unsound_entry_does_not_load(fields, message):
    with pytest.raises(ValueError, match=message):
        Function("f", **fields)


@pytest.mark.parametrize("names", [["f", "f"], ["col"]])
def test_a_name_is_taken_once(names):
    with pytest.raises(ValueError, match="is taken"):
        by_name(map(Function, names))


@pytest.mark.parametrize("key", ["uper", "upper:text"])
def test_a_dialect_names_only_functions_and_kinds_that_there_are(key):
    with pytest.raises(ValueError, match="no such function or kind"):
        type("Mistyped", (Dialect,), {"name": "Mistyped", "functions": {key: "upper({0})"}})


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (col("s").str.replace("(a)", "$name"), "has no group name"),
        (col("s").str.contains("[[:digits:]]"), 'Did you mean "digit"'),
        (col("s").str.contains("[a-z&&[^b]]"), "operation on sets"),
        (col("n").is_in([*range(2000), "x"]), "cannot mix"),
    ],
)
def test_what_has_no_single_meaning_is_refused(expression, message):
    with pytest.raises(PlanError, match=message):
        bind(expression.expr, ROW, "here")


def test_a_direction_is_not_lost_in_silence():
    with pytest.raises(PlanError, match="Put it last"):
        col("n").desc().abs()


def test_a_bound_expression_pickles_whole():
    bound = bind((col("n").is_in(range(2000)).cast(int).var() + 1).expr, ROW, "here", aggregates=True)
    assert pickle.loads(pickle.dumps(bound)) == bound


def test_many_choices_still_skip_files():
    condition = bind(col("n").is_in(range(0, 200_000, 100)).expr, ROW, "here")
    bounds = [(-9, -1), (1, 99), (150, 200), (199_900, 10**6), (199_901, 10**6), (None, None)]
    found = [may_match([condition], {"n": ColumnRange(low, high)}) for low, high in bounds]
    assert found == [False, False, True, True, False, True]
