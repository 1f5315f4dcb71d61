"""A value that is written is the value that is read, and pruning never changes an answer."""

import math
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.support.catalogs import sorted_rows
from wayang_airflow import WayangError, col

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("parquet_in_duckdb")]

SIMPLE = {
    "flag": pa.array([True, False, None]),
    "small": pa.array([-128, 127, None], pa.int8()),
    "big": pa.array([-(2**63), 2**63 - 1, None]),
    "single": pa.array([0.1, -math.inf, None], pa.float32()),
    "double": pa.array([1e300, 5e-324, None]),
    "money": pa.array([Decimal("-0.01"), Decimal("1234567.89"), None], pa.decimal128(9, 2)),
    "wide": pa.array([Decimal("1e-10"), Decimal("9" * 28), None], pa.decimal128(38, 10)),
    "text": pa.array(["é" * 300, "\U0010ffff" * 40, None]),
    "day": pa.array([date(1, 1, 1), date(9999, 12, 31), None]),
    "clock": pa.array([datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(2024, 2, 29, 1), None]),
    "instant": pa.array([datetime(1900, 1, 1, tzinfo=UTC), datetime(2024, 1, 1, 0, 0, 0, 1, UTC), None]),
}
OTHERS = {
    "bytes": pa.array([b"", b"\xff" * 50, None]),
    "unsigned": pa.array([0, 2**64 - 1, None], pa.uint64()),
    "list": pa.array([[], [1, None], None]),
    "structs": pa.array([[], [{"a": 1}, None], [{"a": None}]]),
    "struct": pa.array([{"a b": None, "c": [1]}, {"a b": "x", "c": None}, None]),
    "map": pa.array([[], [("k", [1.5]), ("l", None)], None], pa.map_(pa.string(), pa.list_(pa.float64()))),
}


def by_id(table):
    rows = sorted(table.to_pylist(), key=lambda row: row["id"])
    return {name: [row[name] for row in rows] for name in table.schema.names}


def test_every_type_comes_back(lake_plan, lake_table):
    table = pa.table({"id": [1, 2, 3], **SIMPLE, **OTHERS})
    lake_table.write(lake_plan.load_collection(table))
    assert by_id(lake_table.read(lake_plan).to_arrow()) == table.to_pydict()
    assert by_id(lake_table.arrow()) == table.to_pydict()


@pytest.mark.parametrize(
    "column", ["flag", "big", "single", "double", "money", "wide", "text", "day", "clock", "instant"]
)
def test_every_simple_type_partitions(attempt, lake_table, column):
    table, plan = pa.table({"id": [1, 2, 3], "p": SIMPLE[column]}), attempt()
    for _ in range(2):
        lake_table.write(plan.load_collection(table), mode="overwrite_partitions", partition_by="p")
    assert by_id(lake_table.read(plan).to_arrow()) == by_id(lake_table.arrow()) == table.to_pydict()
    assert lake_table.read(plan).filter(col("p") == table["p"][1].as_py()).to_arrow()["id"].to_pylist() == [2]


def test_odd_partition_values(lake_plan, lake_table):
    values = ["R&D", "a/b", "c d", "5%", "x:y", "007", "a+b", "..", "null", "%2F", "*", None]
    table = pa.table({"id": range(len(values)), "p": values})
    lake_table.write(lake_plan.load_collection(table), partition_by="p")
    assert by_id(lake_table.read(lake_plan).to_arrow()) == by_id(lake_table.arrow()) == table.to_pydict()
    assert [r.id for r in lake_table.read(lake_plan).filter(col("p").is_null()).collect()] == [11]
    source = lake_plan.explanations[-1].to_dict()["sources"][0]
    assert (source["files_read"], source["files_skipped"]) == (1, 11)


def test_odd_column_names(lake_plan, lake_table):
    names = ["a b", 'q"uote', "a.b", "$x", "select", "1st", "é"]
    table = pa.table({name: [n, n + 10] for n, name in enumerate(names)})
    lake_table.write(lake_plan.load_collection(table), partition_by=["a b", "$x"])
    lake_table.write(lake_plan.load_collection(table), mode="upsert", keys=['q"uote', "a.b"])
    assert lake_table.collect(lake_plan) == lake_table.rows() == sorted_rows(table.to_pylist())
    assert lake_table.read(lake_plan).filter(col("a.b") > 5).select("$x").to_arrow().to_pydict() == {
        "$x": [13]
    }


def test_nanoseconds_are_cut_only_when_nothing_is_lost(lake_plan, lake_table):
    def at(nanoseconds):
        return lake_plan.load_collection(
            pa.table({"at": pa.array([nanoseconds], pa.timestamp("ns", "Asia/Tokyo"))})
        )

    lake_table.write(at(5000))
    with pytest.raises(WayangError, match='"at"'):
        lake_table.write(at(5001))
    assert lake_table.rows() == [(datetime(1970, 1, 1, 0, 0, 0, 5, UTC),)]


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"n": [2**40]}, '"n".*without loss'),
        ({"n": [1.5]}, '"n".*without loss'),
        ({"n": ["1"]}, '"n" is string'),
        ({"n": [None]}, '"n".*required'),
        ({"s": [{"must": 1}]}, '"n".*required'),
        ({"n": [1], "s": [{"must": None}]}, r'"s\.must".*required'),
    ],
)
def test_values_that_do_not_fit_the_table_are_refused(attempt, lake_table, new, message):
    inner = pa.struct([pa.field("must", pa.int64(), nullable=False)])
    lake_table.create(pa.schema([pa.field("n", pa.int32(), nullable=False), ("s", inner)]))
    lake_table.write(attempt().load_collection(pa.table({"n": [7, 8], "s": [None, {"must": 1}]})))
    with pytest.raises(WayangError, match=message):
        lake_table.write(attempt().load_collection(pa.table(new)))
    assert lake_table.rows() == [(7, None), (8, {"must": 1})]


@pytest.mark.parametrize("values", [pa.array([timedelta(1)]), pa.nulls(1)])
def test_a_type_that_tables_lack_is_refused_by_name(attempt, lake_table, values):
    with pytest.raises(WayangError, match='"odd"'):
        lake_table.write(attempt().load_collection(pa.table({"id": [1], "odd": values})))
    assert not lake_table.exists()


def test_iceberg_keeps_times(make_plan, iceberg_table):
    plan = make_plan(connections=iceberg_table.connections)
    iceberg_table.write(plan.load_collection(pa.table({"t": pa.array([time(1, 2, 3)], pa.time32("s"))})))
    assert iceberg_table.rows() == iceberg_table.collect(plan) == [(time(1, 2, 3),)]


@pytest.mark.parametrize("writer", ["ours", "theirs"])
def test_nan_is_not_pruned(lake_plan, lake_table, writer):
    table = pa.table({"id": [1, 2, 3], "x": [1.0, math.nan, 1.0]})
    if writer == "ours":
        lake_table.write(lake_plan.load_collection(table))
    else:
        lake_table.create(table.schema)
        lake_table.append_elsewhere(table)
    for condition in (col("x") > 5.0, col("x") != 1.0):
        assert [r.id for r in lake_table.read(lake_plan).filter(condition).collect()] == [2]


def test_pruning_agrees_with_filtering(attempt, lake_table):
    chance, plan = random.Random(4), attempt()
    choices = {
        "n": [-17, -1, 0, 3, 9, 10, 2**40],
        "x": [-1.5, 0.0, 0.1, math.inf, math.nan],
        "s": ["a", "ab", "b" * 40, "b" * 40 + "c", "é"],
        "at": [
            datetime(1969, 12, 31, 23, 30),
            *(datetime(2024, m, 1, 0, 0, 0, u) for m in (1, 2) for u in (0, 1500)),
        ],
        "d": [Decimal("-1.10"), Decimal("0.30"), Decimal("7.00")],
    }
    table = pa.table({name: chance.choices([*values, None], k=36) for name, values in choices.items()})
    table = table.append_column("id", pa.array(range(table.num_rows)))
    transforms = ["month(at)", "truncate(10, n)", "bucket(4, s)", "x"]
    lake_table.write(
        plan.load_collection(table),
        partition_by=transforms if "warehouse" in lake_table.connections else "id",
    )
    lake_table.append_elsewhere(table.slice(0, 0))

    def comparison():
        name = chance.choice(list(choices))
        column, (a, b) = col(name), chance.sample(choices[name], 2)
        tests = [column == a, column != a, column < a, column <= a, column > a, column >= a]
        return chance.choice([*tests, column.is_in([a, b]), ~column.is_in([a, b]), column.is_null()])

    skipped = 0
    for _ in range(30):
        a, b = comparison(), comparison()
        condition = chance.choice([a, a, a & b, a | b, ~(a & b)])
        expected = plan.load_collection(table).filter(condition).to_arrow()["id"].to_pylist()
        found = lake_table.read(plan).filter(condition).to_arrow()["id"].to_pylist()
        assert sorted(found) == sorted(expected), condition
        skipped += plan.explanations[-1].to_dict()["sources"][0]["files_skipped"]
    assert skipped > 300


def test_a_large_file_is_split_and_pruned_by_row_group(attempt, lake_table, monkeypatch):
    monkeypatch.setattr("wayang_airflow.storage.files.parquet.planning._SPLIT_BYTES", 1)
    plan = attempt()
    lake_table.write(plan.load_collection(pa.table({"id": pa.array(range(300_000))})).sort("id"))
    lake_table.write(plan.load_collection(pa.table({"id": [-1], "new": [1]})), add_columns=True)
    found = lake_table.read(plan).filter(col("id") >= 299_998).collect()
    assert sorted(map(tuple, found)) == [(299_998, None), (299_999, None)]
    assert lake_table.read(plan).agg(n=col("id").sum()).collect()[0].n == sum(range(300_000)) - 1


def test_a_table_with_too_many_files_for_the_driver_to_open(attempt, lake_table, monkeypatch):
    monkeypatch.setattr("wayang_airflow.storage.tables.scanning._TablePlanner.MOST_LOCAL_FOOTERS", 1)
    monkeypatch.setattr("wayang_airflow.storage.files.parquet.planning.FOOTERS_SAMPLED", 1)
    lake_table.write(attempt().load_collection(pa.table({"p": [1, 2], "v": [3, 4]})), partition_by="p")
    assert lake_table.collect(attempt()) == [(1, 3), (2, 4)]


def test_iso_text_is_a_date_and_a_timestamp_without_a_zone_is_in_utc(attempt, lake_table):
    lake_table.create(pa.schema({"day": pa.date32(), "at": pa.timestamp("us", "UTC")}))
    lake_table.write(attempt().load_collection([{"day": "2024-02-29", "at": datetime(2024, 1, 1, 5)}]))
    with pytest.raises(WayangError, match=r'"day".*9999-99-99'):
        lake_table.write(attempt().load_collection([{"day": "2023-02-29"}]))
    assert lake_table.rows() == [(date(2024, 2, 29), datetime(2024, 1, 1, 5, tzinfo=UTC))]


def test_a_table_made_of_python_values_takes_larger_ones_later(attempt, lake_table):
    values = [(1, Decimal("1.50"), 0.5), (2**62, Decimal("123456789.25"), 2)]
    for row in values:
        lake_table.write(attempt().load_collection([dict(zip("abc", row))]))
    assert lake_table.rows() == values
