"""Columns keep their types and values through unions, opaque functions and queries."""

import datetime as dt
import math
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa
import pytest

from wayang_airflow import DataError, PlanError, Record, TableSource, col, lit

TEXT = pa.string()
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
TOKYO = pa.timestamp("s", "Asia/Tokyo")


def opaque(row):
    return eval("row")


def load(plan, **columns):
    return plan.load_collection(pa.table(columns))


def maps(item, *values):
    return pa.array(values, pa.map_(TEXT, item))


def test_a_union_widens_maps(plan):
    left = load(plan, i=[1, 2, 3], m=maps(pa.int32(), [("k", 1)], [], None))
    right = load(plan, i=[4], m=maps(pa.int64(), [("k", 2**40), ("n", None)]))
    result = left.union(right).to_arrow().sort_by("i")["m"]
    assert result.type == pa.map_(TEXT, pa.int64())
    assert result.to_pylist() == [[("k", 1)], [], None, [("k", 2**40), ("n", None)]]


def test_a_union_has_its_columns_whichever_side_has_rows(plan):
    left = load(plan, i=[1], x=pa.array([7], pa.int32()), only=["a"])
    right = load(plan, i=[2], x=[Decimal("1.50")])
    schema = pa.schema({"i": pa.int64(), "x": pa.decimal128(12, 2), "only": TEXT})
    for kept, rows in ((2, [{"i": 2, "x": Decimal("1.50"), "only": None}]), (0, [])):
        result = left.filter(col("i") == kept).union(right.filter(col("i") == kept)).to_arrow()
        assert (result.schema, result.to_pylist()) == (schema, rows)


def test_null_stands_in_for_a_nested_column_in_a_union(plan):
    full = load(plan, i=[1], l=[["a"]], s=[{"a": 1}], m=maps(pa.int64(), [("k", 1)]))
    blank = load(plan, i=[2]).with_columns(l=lit(None), s=lit(None), m=lit(None))
    assert full.union(blank).sort("i").collect() == [
        Record(i=1, l=["a"], s={"a": 1}, m=[("k", 1)]),
        Record(i=2, l=None, s=None, m=None),
    ]


def test_maps_outlast_an_opaque_function(plan):
    inner = pa.list_(pa.struct({"m": pa.map_(pa.int64(), pa.float64())}))
    table = pa.table(
        {
            "i": [1, 2, 3],
            "m": maps(pa.int64(), [], None, [("k", 1)]),
            "deep": pa.array([[{"m": [(1, 1.5)]}], [None], [{"m": []}]], inner),
        }
    )
    assert plan.load_collection(table).map(opaque).to_arrow().sort_by("i") == table


def test_pairs_that_were_no_map_stay_lists(make_plan):
    rows = load(make_plan("local"), m=maps(pa.int64(), [("k", 1)]))
    made = rows.map(lambda row: opaque({"m": [key for key, _ in row.m], "points": [(1, 2)]}))
    assert made.to_arrow().to_pylist() == [{"m": ["k"], "points": [[1, 2]]}]


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "+09:30"])
def test_a_zone_outlasts_an_opaque_function_and_a_union(plan, zone):
    rows = load(plan, t=pa.array([0], pa.timestamp("s", zone)), n=[1])
    for given in (rows.map(opaque), rows.union(rows.with_columns(n=lit(1.5)))):
        assert set(given.select(hour=col("t").dt.hour()).collect()) == {Record(hour=9)}


def test_several_zones_or_an_offset_give_utc(make_plan):
    tokyo, oslo = ZoneInfo("Asia/Tokyo"), ZoneInfo("Europe/Oslo")
    for zones in ([tokyo, oslo], [dt.timezone(dt.timedelta(hours=1))]):
        rows = make_plan("local").load_collection([{"t": EPOCH.astimezone(zone)} for zone in zones])
        assert rows.to_arrow()["t"].type == pa.timestamp("us", "UTC")


def test_the_values_of_pandas_and_numpy_become_columns(make_plan):
    import numpy as np
    import pandas as pd

    def table(*rows):
        return make_plan("local").load_collection([dict(zip("tdn", row)) for row in rows]).to_arrow()

    day, hour = dt.datetime(2024, 1, 1), dt.timedelta(hours=1)
    result = table(
        (pd.Timestamp(day), pd.Timedelta(hour), np.int32(1)),
        (np.datetime64(day, "ns"), np.timedelta64(3600 * 10**9, "ns"), 1),
        (pd.NaT, np.timedelta64("NaT", "ns"), pd.NA),
    )
    assert result.to_pydict() == {"t": [day, day, None], "d": [hour, hour, None], "n": [1, 1, None]}
    for value in (pd.Timedelta(1), np.datetime64(1, "ns")):
        with pytest.raises(DataError, match="with nanoseconds"):
            table([value])
    with pytest.raises(DataError, match="holds periods"):
        make_plan("local").load_collection(
            pd.DataFrame({"p": pd.period_range("2024-01", periods=1, freq="M")})
        )


def _encodings():
    words = pa.DictionaryArray.from_arrays([1, 0, 1], pa.array(["a", "b"], pa.string_view()))
    holes = pa.array([False, True, False])
    return {
        "list view": pa.array([[0], [2, 1], None, [], [3]], pa.list_view(pa.int64())),
        "fixed list": pa.array([[0, 0], None, [1, 2]], pa.list_(pa.int8(), 2)),
        "large list of words": pa.LargeListArray.from_arrays([0, 1, 1, 3], words, mask=holes),
        "map of words": pa.MapArray.from_arrays([0, 1, 1, 3], pa.array([1, 2, 3]), words, mask=holes),
        "runs": pa.RunEndEncodedArray.from_arrays([2, 3, 5], pa.array(["a", None, "b"], pa.large_string())),
    }


@pytest.mark.parametrize("name", _encodings())
def test_any_encoding_of_a_column_loads(make_plan, name):
    for values in (_encodings()[name], _encodings()[name].slice(1)):
        assert load(make_plan("local"), v=values).to_arrow()["v"].to_pylist() == values.to_pylist()


def test_a_join_on_maps_names_a_remedy_that_exists(make_plan):
    rows = load(make_plan("local"), m=maps(pa.int64(), []))
    with pytest.raises(PlanError, match="key functions"):
        rows.join_records(rows, on="m").collect()


def test_a_query_reads_the_fields_of_a_struct(plan):
    struct = pa.struct({"A": pa.int32(), "f": pa.float64(), "t": TOKYO, "in": pa.struct({"y": TEXT})})
    rows = load(plan, i=[1, 2], s=pa.array([{"A": 1, "f": 2.5, "t": EPOCH, "in": {"y": "z"}}, None], struct))
    fields = """s.a + 1 as a, s.f::int as f, s.t, s."in".y"""
    for query in (f"select {fields} from r order by i", f"select {fields}, s is null from r order by i"):
        assert plan.sql(query, r=rows).select("a", "f", "t", "y").collect() == [
            Record(a=2, f=2, t=EPOCH, y="z"),
            Record(a=None, f=None, t=None, y=None),
        ]


@pytest.mark.parametrize(
    ("arrow", "origin"), [(pa.timestamp("ns", "Europe/Oslo"), EPOCH), (pa.duration("ns"), dt.timedelta())]
)
def test_a_query_takes_nanoseconds_that_are_whole_microseconds(plan, arrow, origin):
    whole = load(plan, v=pa.array([-1000], arrow))
    assert plan.sql("from t", t=whole).collect() == [Record(v=origin - dt.timedelta(microseconds=1))]
    with pytest.raises(DataError, match='nanoseconds of the column "v"'):
        plan.sql("from t", t=load(plan, v=pa.array([-1], arrow))).collect()


def test_a_query_sees_times_inside_lists_structs_and_maps(make_plan):
    plan, minute = make_plan("local"), dt.timedelta(minutes=1)
    inner = pa.struct({"d": pa.duration("s"), "t": pa.timestamp("ns", "Asia/Tokyo")})
    values = {
        "i": [1, 2],
        "s": [{"d": minute, "t": EPOCH}, None],
        "l": [[[minute, None], None], None],
        "m": [[("k", minute)], None],
    }
    types = [pa.int64(), inner, pa.list_(pa.list_(pa.duration("ms"))), pa.map_(TEXT, pa.duration("ns"))]
    rows = plan.load_collection(pa.table(values, pa.schema(zip(values, types))))
    assert plan.sql("from r order by i", r=rows).to_arrow().to_pydict() == values
    query = "select s.t + s.d + l[1][1] + m['k'] as t, [s.d * 2] as l, (1, s.d) as p from r where i = 1"
    assert plan.sql(query, r=rows).collect() == [
        Record(t=EPOCH + 3 * minute, l=[2 * minute], p={"v1": 1, "v2": minute})
    ]


# Interpolating from the lower value gives 0.4 for the first pair, and NaN for the second.
PAIRS = pa.table(
    {
        "i": range(10),
        "g": [0, 0, 1, 1, 2, 2, 3, 3, 4, 4],
        "x": [0.1, 0.7, -math.inf, 1.0, 1e308, 1.7e308, None, None, 3.0, None],
    }
)
MEDIANS = [0.39999999999999997, -math.inf, 1.35e308, None, 3.0]


def assert_exact_medians(plan, rows):
    for result in (
        rows.group_by("g").agg(m=col("x").median()),
        plan.sql("select g, median(x) as m from t group by g", t=rows),
    ):
        assert [row.m for row in sorted(result.collect(), key=lambda row: row.g)] == MEDIANS


def test_a_median_is_the_same_to_the_last_bit(plan):
    assert_exact_medians(plan, plan.load_collection(PAIRS))


@pytest.mark.servers
def test_a_median_is_the_same_inside_postgres(make_plan, postgres):
    connections = {"db": postgres.connection}
    make_plan("local", connections).load_collection(PAIRS).write_table("db", "t")
    plan = make_plan("postgres", connections)
    assert_exact_medians(plan, plan.read_table(TableSource("db", "t")))


def test_a_rolling_median_is_duckdbs(plan):
    query = """select median(x) over (order by i rows 1 preceding) a, median(x) over (partition by g) b,
        quantile_cont(i, 0.5) filter (where i <> 2)
        over (order by g range between 1 following and 2 following) c
        from t order by i"""
    with duckdb.connect() as connection:
        connection.register("t", PAIRS)
        expected = connection.sql(query).fetchall()
    assert list(map(tuple, plan.sql(query, t=plan.load_collection(PAIRS)).collect())) == expected
