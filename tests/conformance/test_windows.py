"""What windows promise beyond their values: ties, filters, pruning, memory and messages."""

import datetime as dt
import random

import pyarrow as pa
import pytest

from wayang_airflow import DataError, LimitError, PlanError, Record, col, count, rank, row_number

EVENTS = [
    Record(user=user, time=time, page=page)
    for user, time, page in [
        *[("a", 1, "x"), ("a", 50, "z"), ("a", 50, "y"), ("a", 50, "y"), ("a", 55, "x")],
        *[("b", 7, "x"), (None, 7, "y"), (None, None, "x")],
    ]
]
BY_USER = {"order_by": "time"}


def operators(plan, kind):
    return [op for op in plan.explanations[-1].to_dict()["operators"] if op["kind"] == kind]


def test_ties_do_not_depend_on_the_order_of_the_input(engine_plan):
    is_second = row_number().over("user", order_by=col("time").desc()) == 2
    for rows in (EVENTS, EVENTS[::-1]):
        found = engine_plan.load_collection(rows).filter(is_second & (col("user") == "a")).collect()
        assert found == [Record(user="a", time=50, page="y")]


def test_the_first_rows_of_each_partition(engine_plan):
    rows = engine_plan.load_collection([*EVENTS, Record(user="c", time=None, page="x"), *EVENTS[4:5]])
    ranked = rows.with_columns(place=rank().over("user", order_by="time", descending=True))
    found = ranked.filter(col("place") == 1).sort("user").collect()
    assert [(row.user, row.time) for row in found] == [("a", 55), ("a", 55), ("b", 7), ("c", None), (None, 7)]


def test_a_later_window_keeps_the_ties_of_an_earlier_one(engine_plan):
    gaps = engine_plan.load_collection(EVENTS).with_columns(gap=col("time").diff().over("user", **BY_USER))
    starts = gaps.filter(col("user") == "a").select("user", "time", starts=(col("gap") > 30).fill_null(True))
    sessions = starts.with_columns(session=col("starts").cum_sum().over("user", **BY_USER))
    assert sessions.group_by("session").agg(n=count()).sort("session").collect() == [
        Record(session=1, n=1),
        Record(session=2, n=4),
    ]


def test_a_window_sees_the_rows_that_its_own_filter_drops_and_no_others(engine_plan):
    rows = engine_plan.load_collection(pa.table({"k": [1, 1, 1, 2], "v": [0, 2, 5, 5]}))
    assert rows.filter((col("v") > 2) & (count().over("k") == 3)).collect() == [Record(k=1, v=5)]
    shares = rows.filter(col("v") != 0).select(total=(10 // col("v")).sum().over("k"))
    assert shares.sort("total").limit(2).collect() == [Record(total=2), Record(total=7)]


def test_times_and_spans(engine_plan):
    start, hour = dt.datetime(2024, 3, 31, tzinfo=dt.UTC), dt.timedelta(hours=1)
    moments = pa.array([start + 3 * hour, start, start + hour], pa.timestamp("us", "Europe/Oslo"))
    rows = engine_plan.load_collection(pa.table({"t": moments}))
    result = rows.select(
        since=col("t").diff().cum_sum().over(order_by="t"), all=col("t").implode().over().list.first()
    )
    assert [tuple(row) for row in result.sort("since").collect()] == [
        (hour, start),
        (3 * hour, start),
        (None, start),
    ]


def test_an_overflow_names_the_window(engine_plan):
    rows = engine_plan.load_collection(pa.table({"n": [2**62, 2**62]}))
    with pytest.raises(DataError, match=r"overflows.*window at .*test_windows\.py"):
        rows.select(col("n").cum_sum().over(order_by="n")).collect()


@pytest.mark.parametrize(("condition", "rows", "skipped"), [(col("k") == 1, 2, 2), (col("day") == 1, 1, 0)])
def test_only_conditions_on_the_keys_reach_the_files(make_plan, tmp_path, condition, rows, skipped):
    plan = make_plan()
    table = pa.table({"k": [0, 0, 1, 1], "day": [0, 2, 0, 1], "v": [1, 2, 3, 4], "unused": [0] * 4})
    plan.load_collection(table).write_parquet(f"{tmp_path}/t/", partition_by=["k", "day"])
    totals = plan.read_parquet(f"{tmp_path}/t/").with_columns(
        total=col("v").sum().over("k"), needless=col("unused").cum_max().over("k", order_by="v")
    )
    assert totals.filter(condition).select("total").collect() == [Record(total=7)] * rows
    [source] = plan.explanations[-1].to_dict()["sources"]
    assert (source["files_skipped"], "unused" in source["columns"]) == (skipped, False)
    assert len(operators(plan, "window")) == 1


def test_rows_of_unknown_columns_and_no_rows(make_plan):
    def built(numbers):
        rows = make_plan().load_collection(numbers).map_partitions(lambda ns: ({"n": n} for n in ns))
        return rows.with_columns(before=col("n").shift().over(order_by="n")).sort("n").collect()

    assert built([2, 1]) == [Record(n=1, before=None), Record(n=2, before=1)]
    assert built([]) == []


@pytest.mark.parametrize("engine", ["local.rows", "local.arrow"])
def test_columns_that_have_shown_no_type(engine_plan):
    rows = engine_plan.load_collection(pa.table({"none": [None], "empty": [[]]}))
    none, empty = col("none"), col("empty").list
    found = rows.select(
        shifted=none.shift().over("none", order_by="none"),
        total=none.cum_sum().over(order_by="none"),
        of_list=empty.sum(),
        joined=empty.join(","),
        has=empty.contains("a"),
    )
    assert [tuple(row) for row in found.collect()] == [(None, None, 0, "", False)]


@pytest.mark.spark
def test_target_platforms_hold_for_the_whole_call(make_plan):
    plan = make_plan("local,spark")
    ranked = plan.load_collection(EVENTS).filter(rank().over(**BY_USER) == 1).with_target_platforms("spark")
    assert ranked.collect() == EVENTS[:1]
    assert [op["platform"] for op in operators(plan, "window")] == ["spark"]


def test_python_spills_partitions_and_refuses_one_that_is_too_large(make_plan, monkeypatch):
    monkeypatch.setattr("wayang_airflow.platforms.local.row_executor._OPERATOR_SHARE", 2**-12)
    plan = make_plan(properties={"wayang.core.channels": "local.rows", "wayang.local.memory": "512MB"})
    numbers = random.Random(1).sample(range(4000), 4000)
    rows = plan.load_collection([Record(n=n, k=n % 40) for n in numbers])
    found = rows.sort("n").select(place=row_number().over("k", order_by="n")).collect()
    assert [row.place for row in found] == [n // 40 + 1 for n in range(4000)]
    with pytest.raises(LimitError, match=r'over\(\(col\("k"\) >= 0\)\) has 4,000 rows') as caught:
        rows.select(count().over(col("k") >= 0)).collect()
    assert caught.value.value == (True,)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda d: d.select(col("time").shift().over("user")), "needs an order for shift"),
        (lambda d: d.select(col("time").cum_sum()), "needs a window with an order"),
        (lambda d: d.agg(col("time").first()), "min_by or max_by"),
        (lambda d: d.select(col("time").over("user")), "nothing for over to compute"),
        (lambda d: d.sort(col("time").sum().over("user")), "only in with_columns, select and filter"),
        (lambda d: d.select(count().over("usr")), 'Did you mean "user"'),
        (lambda d: d.select(count().over(3)), "takes column names and expressions"),
        (lambda d: d.select(rank().over(order_by=col("page").str.split("/"))), "order_by needs"),
        (lambda d: d.select(col("time").rolling_sum(0).over(**BY_USER)), "window_size from 1 up"),
        (lambda d: d.agg(col("time").quantile(95)), "from 0 to 1"),
        (lambda d: d.agg(col("time").quantile(0.5, "liner")), 'Did you mean "linear"'),
    ],
)
def test_misuse_is_explained(make_plan, build, message):
    with pytest.raises(PlanError, match=message):
        build(make_plan().load_collection(EVENTS)).collect()
