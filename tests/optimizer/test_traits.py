"""An operator's traits are claims about its results, so each is tried on rows."""

import pytest

from wayang_airflow import PlanBuilder, Record, col
from wayang_airflow.plan import operators as ops

ROWS = [Record(k=n % 3, v=n % 4) for n in range(24)]
STEPS = {
    "map": lambda data: data.map(lambda r: Record(k=r.k, w=r.v + 1)),
    "flat_map": lambda data: data.flat_map(lambda r: [r] * r.v),
    "filter": lambda data: data.filter(col("v") > 0),
    "sort": lambda data: data.sort("v"),
    "select": lambda data: data.select("k", w=col("v") * 2),
    "distinct": lambda data: data.distinct(),
    "drop_duplicates": lambda data: data.drop_duplicates("k"),
    "aggregate": lambda data: data.group_by("k").agg(total=col("v").sum()),
    "total": lambda data: data.agg(total=col("v").sum()),
    "count": lambda data: data.count(),
    "explode": lambda data: data.map(lambda r: Record(k=r.k, v=[0] * r.v)).explode("v"),
    "unpivot": lambda data: data.unpivot(),
    "map_groups": lambda data: data.group_by("k").map_groups(lambda group: group.sort_by("v")[:1]),
    "limit": lambda data: data.limit(5),
}


def results(step, *parts):
    return sorted(repr(row) for part in parts for row in step(PlanBuilder().load_collection(part)).collect())


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_the_scope_is_the_finest_split_that_keeps_the_result(step):
    traits = step(PlanBuilder().load_collection(ROWS))._op.traits
    whole = results(step, ROWS)
    by_row = results(step, ROWS[:12], ROWS[12:]) == whole
    by_key = results(step, *([row for row in ROWS if row.k == k] for k in range(3))) == whole
    assert traits.scope is (
        ops.InputScope.ROW if by_row else ops.InputScope.KEY if by_key else ops.InputScope.WHOLE
    )
    assert traits.passes_elements <= (set(whole) <= set(map(repr, ROWS)))
    assert (traits.rows is ops.RowCount.SAME) == (len(whole) == len(ROWS))


@pytest.mark.parametrize(("keys", "scope"), [(["k"], ops.InputScope.KEY), ([], ops.InputScope.WHOLE)])
def test_a_window_works_within_its_keys(keys, scope):
    def step(data):
        return data.with_columns(total=col("v").cum_sum().over(*keys, order_by="v"))

    by_key = results(step, *([row for row in ROWS if row.k == k] for k in range(3))) == results(step, ROWS)
    assert step(PlanBuilder().load_collection(ROWS))._op.source.traits.scope is scope
    assert by_key == (scope is ops.InputScope.KEY)


def test_every_operator_states_its_traits():
    kinds = [cls for cls in vars(ops).values() if isinstance(cls, type) and hasattr(cls, "KIND")]
    assert ops.Map in kinds
    assert [cls for cls in kinds if "TRAITS" not in vars(cls)] == []


@pytest.mark.parametrize(("column", "skipped"), [("k", 2), ("v", 0)])
def test_a_filter_reaches_the_files_only_through_a_key(tmp_path, column, skipped):
    plan = PlanBuilder()
    rows = [Record(k=0, v=0), Record(k=0, v=1), Record(k=1, v=2), Record(k=2, v=0)]
    plan.load_collection(rows).write_parquet(f"{tmp_path}/t/", partition_by="k")
    latest = plan.read_parquet(f"{tmp_path}/t/").drop_duplicates("k", keep_max="v")
    assert latest.filter(col(column) == 2).count().collect() == [1]
    assert plan.explanations[-1].to_dict()["sources"][0]["files_skipped"] == skipped
