"""What Python would let pass with another meaning is refused, with what to write."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from wayang_airflow import FunctionError, PlanBuilder, PlanError, Record, col

ROWS = [Record(k=1, v=5), Record(k=1, v=3)]
AS_VALUES = {
    "bool": bool,
    "equal": lambda lazy: lazy == 0,
    "unequal": lambda lazy: 0 != lazy,  # noqa: SIM300
    "two plans": lambda lazy: lazy == PlanBuilder().load_collection([]).count(),
    "greater": lambda lazy: lazy > 0,
    "among": lambda lazy: lazy in (0, 1),
    "holds": lambda lazy: 0 in lazy,
    "len": len,
    "int": int,
}


@pytest.mark.parametrize("use", AS_VALUES.values(), ids=AS_VALUES)
def test_a_plan_is_no_value(use):
    data = PlanBuilder().load_collection(ROWS)
    for lazy in (data, data.count(), data.group_by("k")):
        with pytest.raises(PlanError, match=r"used as a value at .*test_misreadings.py:\d+.*collect\(\)"):
            use(lazy)


def test_a_plan_is_still_an_object():
    data = PlanBuilder().load_collection(ROWS)
    assert {data: 1}[data] == 1 and data in [None, data]


def test_a_function_cannot_compare_with_a_plan():
    data = PlanBuilder().load_collection([2])
    total = data.count()
    with pytest.raises(FunctionError, match=r"used as a value.*with_broadcast"):
        data.filter(lambda n: n != total).collect()


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
@pytest.mark.parametrize("method", ["map_partitions", "flat_map"])
def test_a_returned_table_is_not_taken_for_its_columns(method, table):
    data = getattr(PlanBuilder().load_collection(ROWS), method)(lambda _: table({"a": [1]}))
    with pytest.raises(PlanError, match=rf"{method} at .* must return elements.*to_pylist"):
        data.collect()


@pytest.mark.parametrize("element", [{"n": 2}, Record(n=2), "two"], ids=repr)
def test_a_partitions_one_result_is_not_taken_apart(plan, element):
    with pytest.raises(PlanError, match=r"return \[it\]"):
        plan.load_collection(ROWS).map_partitions(lambda _: element).collect()


@pytest.mark.parametrize(
    "use",
    [
        lambda data: data.drop_duplicates("k", keep_max=col("v").asc()),
        lambda data: data.drop_duplicates("k", keep_max=["k", col("v").asc()]),
        lambda data: data.drop_duplicates(["k", col("v").desc()]),
        lambda data: data.select(col("v").desc()),
        lambda data: data.with_columns(w=col("v").asc()),
        lambda data: data.group_by(col("k").desc()),
        lambda data: data.agg(col("v").max().desc()),
        lambda data: data.group_by_key(col("k").desc()),
        lambda data: data.join_records(data, on=col("k").asc()),
    ],
)
def test_a_direction_that_would_be_ignored_is_refused(use):
    with pytest.raises(PlanError, match=r"takes no asc\(\)"):
        use(PlanBuilder().load_collection(ROWS))


def test_a_direction_that_can_be_followed_is():
    data = PlanBuilder().load_collection([*ROWS, Record(k=2, v=4)])
    assert [row.v for row in data.sort(["k", col("v").asc()], descending=True).collect()] == [4, 3, 5]
    assert {row.v for row in data.drop_duplicates("k", keep_max=col("v").desc()).collect()} == {4, 5}


def test_a_dict_of_columns_is_not_taken_for_its_keys():
    with pytest.raises(PlanError, match=r"pyarrow\.table"):
        PlanBuilder().load_collection({"a": [1, 2]})


def test_a_function_whose_body_would_never_run_is_refused():
    async def later(row):
        return False

    def yielding(row):
        yield False

    data = PlanBuilder().load_collection(ROWS)
    for method in (data.map, data.filter, data.foreach):
        with pytest.raises(PlanError, match="no async function"):
            method(later)
    for method in (data.filter, data.foreach, lambda f: data.check("c", f)):
        with pytest.raises(PlanError, match="no generator function"):
            method(yielding)
    assert data.flat_map(yielding).collect() == [False, False]
