import csv
import json
import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

from wayang_airflow import DataError, PlanError, Record, RecordType, col

FORMS = ["parquet", "csv", "json"]
TEXTS = ["", None, "None", 'a,"b"\r\nc', " é\\\t\x01 ", "\ufeff", "a;b"]
PLAIN = {
    "id": range(7),
    "a b.c": TEXTS,
    'se"lect $1': ["007", "12", None, "13", "14", "15", "16"],
    "digits": list("1234567"),
    "select": [1.0, -0.0, None, 1e-7, 0.1 + 0.2, math.inf, 1e300],
    "n": [-(2**63), 2**63 - 1, None, 0, 1, 2, 3],
    "flag": [True, False, None, True, True, True, True],
}
MOMENTS = {
    "day": [date(1, 1, 1), date(9999, 12, 31), *[None] * 5],
    "naive": [datetime(2024, 1, 2, 3, 4, 5, 6), datetime(9999, 1, 1), *[None] * 5],
    "zoned": [datetime(2024, 1, 2, tzinfo=UTC), *[None] * 6],
}
NOTED = {
    "small": pa.array([1, *[None] * 6], pa.int8()),
    "single": pa.array([0.1, *[None] * 6], pa.float32()),
    "money": pa.array([Decimal("1e-10"), Decimal(10**20), *[None] * 5], pa.decimal128(38, 10)),
    "clock": [time(1, 2, 3, 4), *[None] * 6],
    "span": [timedelta(days=-1, microseconds=1), *[None] * 6],
}
NESTED = {"inner": [{"l": [1, None], "s": "x"}, {"l": [], "s": None}, *[None] * 5]}


def round_trip(plan, form, rows, url, **options):
    getattr(rows, f"write_{form}")(url, **options)
    return getattr(plan, f"read_{form}")(url)


@pytest.mark.parametrize("form", FORMS)
def test_a_folder_keeps_every_value_and_type(plan, tmp_path, form):
    table = pa.table({**PLAIN, **MOMENTS, **NOTED, **({} if form == "csv" else NESTED)})
    found = round_trip(plan, form, plan.load_collection(table), tmp_path / "d").to_arrow()
    assert found.sort_by("id") == table


@pytest.mark.parametrize("form", FORMS)
def test_one_file_keeps_what_its_format_can_spell(plan, tmp_path, form):
    table = pa.table({**PLAIN, **({} if form == "json" else MOMENTS), **({} if form == "csv" else NESTED)})
    found = round_trip(plan, form, plan.load_collection(table), tmp_path / f"a.{form}").to_arrow()
    assert found.sort_by("id") == table
    assert [path.name for path in tmp_path.iterdir() if path.is_file()] == [f"a.{form}"]


def test_others_read_what_we_write(local, tmp_path):
    table = pa.table(PLAIN)
    for form in FORMS:
        getattr(local.load_collection(table), f"write_{form}")(tmp_path / f"a.{form}")
    with open(tmp_path / "a.csv", newline="", encoding="utf-8") as file:
        assert [row["a b.c"] for row in csv.DictReader(file)] == [text or "" for text in TEXTS]
    assert list(map(json.loads, (tmp_path / "a.json").read_bytes().splitlines())) == table.to_pylist()
    local.load_collection(table).write_parquet(tmp_path / "d", partition_by="flag")
    with duckdb.connect() as engine:
        query = "select count(*), count(flag) from read_parquet(?, hive_partitioning = true)"
        assert engine.execute(query, [f"{tmp_path}/d/**/*.parquet"]).fetchall() == [(7, 6)]


@pytest.mark.parametrize(
    "columns",
    [
        {"a": [1, None, 2]},
        {"a": [None, "", "x", None]},
        {"a": ["x", None], "b": [1, None]},
        {"a;": ["x", None], "b": ["", None]},
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "d"])
def test_rows_of_nulls_survive_csv(local, tmp_path, columns, name):
    table = pa.table(columns)
    assert round_trip(local, "csv", local.load_collection(table), tmp_path / name).to_arrow() == table


def test_csv_options(local, tmp_path):
    rows, path = [Record(a="NULL", b=1), Record(a=None, b=None), Record(a="é", b=-2)], tmp_path / "a.tsv"
    local.load_collection(rows).write_csv(path, header=False, null_value="NULL", encoding="cp1252")
    assert path.read_bytes() == b'"NULL"\t1\nNULL\tNULL\n\xe9\t-2\n'
    assert local.read_csv(path, RecordType("a", "b"), None, False, ["NULL"], "cp1252").collect() == rows
    with pytest.raises(DataError, match="cannot hold"):
        local.load_collection(rows).write_csv(path, True, encoding="ascii")


@pytest.mark.parametrize(("form", "value"), [("csv", [1]), ("csv", b"x"), ("json", [b"x"])])
def test_a_column_that_the_format_cannot_hold_is_refused_by_name(local, tmp_path, form, value):
    with pytest.raises(PlanError, match='"odd"'):
        getattr(local.load_collection([Record(odd=value)]), f"write_{form}")(tmp_path / "d")
    assert not (tmp_path / "d").exists()


def test_maps_and_nested_dates_survive_a_json_folder(local, tmp_path):
    table = pa.table(
        {
            "m": pa.array([[(1, "a")], [], None], pa.map_(pa.int64(), pa.string())),
            "l": [[{"d": date(2024, 1, 2)}, None], None, []],
        }
    )
    assert round_trip(local, "json", local.load_collection(table), tmp_path / "d").to_arrow() == table


@pytest.mark.parametrize("form", FORMS)
def test_any_partition_value_comes_back(plan, tmp_path, form):
    keys = [
        "R&D",
        "a/b",
        "c d",
        "5%",
        "x:y",
        "007",
        "",
        None,
        "..",
        "NULL",
        "__HIVE_DEFAULT_PARTITION__",
        "é=%2F",
    ]
    rows = [Record(key=key, n=n, digits="1", day=date(2024, 1, 2), x=0.5) for n, key in enumerate(keys)]
    by = ["key", "digits", "day", "x"]
    found = round_trip(plan, form, plan.load_collection(rows), tmp_path / "d", partition_by=by)
    assert found.sort("n").collect() == rows
    assert found.filter(col("key").is_null() | (col("key") == "a/b")).sort("n").collect() == [
        rows[1],
        rows[7],
    ]
    assert plan.explanations[-1].to_dict()["sources"][0]["files_read"] == 2


def test_no_rows_keep_their_columns(plan, tmp_path):
    table = pa.table({"a": [1], "b": [date(2024, 1, 2)]})
    none = plan.load_collection(table).filter(col("a") > 1)
    for form, name, by in [
        ("parquet", "a.parquet", None),
        ("parquet", "p", "b"),
        ("csv", "c", "b"),
        ("json", "j", None),
    ]:
        assert round_trip(plan, form, none, tmp_path / name, partition_by=by).to_arrow() == table[:0]


@pytest.mark.parametrize("form", FORMS)
def test_a_day_with_no_rows_and_so_no_columns_is_written(local, tmp_path, form):
    none = local.load_collection([1]).flat_map(lambda n: iter(()))
    some = local.load_collection([Record(a=1, b=2)])
    assert round_trip(local, form, none, tmp_path / f"a.{form}").collect() == []
    assert round_trip(local, form, none, tmp_path / "d", partition_by="b").collect() == []
    assert round_trip(local, form, some, tmp_path / "d", mode="append").collect() == [Record(a=1, b=2)]
    assert round_trip(local, form, none, tmp_path / "d", overwrite=True, allow_empty=True).collect() == []
