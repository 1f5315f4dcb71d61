from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.translate.comparing import as_bag, entries_with_functions, in_plan, in_python
from wayang_airflow import Record, WayangError, col
from wayang_airflow.sql.dialects.duckdb import DuckDbDialect

# Only Python can put the last of these in lower case.
NAMES = [f"Name{number % 7}" for number in range(500)] + ["İzmir"]


@pytest.fixture(params=["with a callback", "without"])
def duckdb_plan(request, duckdb_plan, monkeypatch):
    """Without one, as on Spark, the engine cannot ask Python about a row, and the stage runs again."""
    if request.param == "without":
        monkeypatch.setattr(DuckDbDialect, "calls_python", False)
    return duckdb_plan


@pytest.mark.parametrize(
    ("kind", "function"),
    [
        ("map", lambda name: (name, name.lower())),
        ("filter", lambda name: name.lower() > "name3" or len(name.lower()) == 6),
        ("flat_map", lambda name: name.lower().split("m")),
    ],
)
def test_only_the_odd_row_goes_to_python(duckdb_plan, python_calls, kind, function):
    found = in_plan(kind, duckdb_plan.load_collection(NAMES), function).collect()
    assert as_bag(found) == as_bag(in_python(kind, NAMES, function))
    assert python_calls == [("İzmir",)]
    assert entries_with_functions(duckdb_plan)[0]["translated"]


def test_an_odd_key_leaves_only_partial_results_to_python(duckdb_plan, python_calls):
    rows = [(name, 1) for name in [*NAMES, "İzmir", "i\u0307zmir"]]
    counted = duckdb_plan.load_collection(rows).reduce_by_key(
        lambda t: t[0].lower(), lambda a, b: (a[0], a[1] + b[1])
    )
    assert sorted(count for _, count in counted.collect()) == [3, 71, 71, 71, 71, 72, 72, 72]
    assert len(python_calls) < 20


def test_several_operators_trip_in_one_stage(sql_plan):
    names = sql_plan.load_collection([*NAMES[-3:], "ǅ"]).map(lambda name: name.upper() + "Σ")
    found = names.map(lambda name: name.lower()).filter(lambda name: name.title() != "Name1Σ").collect()
    assert sorted(found) == ["i\u0307zmirς", "name2σ", "ǆς"]


def test_a_later_filter_cannot_hide_an_odd_row(sql_plan):
    doubled = sql_plan.load_collection([1, 2**62, -4]).map(lambda n: n * 4)
    assert sorted(doubled.filter(lambda n: n is not None and n > 0).collect()) == [4, 2**64]


def test_the_real_exception_names_operator_and_line(sql_plan):
    with pytest.raises(
        WayangError, match=r'map "Share" at .*ZeroDivisionError.*test_fallback.py:\d+'
    ) as raised:
        sql_plan.load_collection([4, 0, 2]).map(lambda n: 8 // n).with_name("Share").collect()
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert raised.value.operator_id == entries_with_functions(sql_plan)[0]["id"]


def test_a_removed_row_cannot_fail_a_later_function(duckdb_plan, python_calls):
    rows = duckdb_plan.load_collection([Record(n=4), Record(n=0), Record(n=None)])
    assert rows.filter(col("n") != 0).filter(lambda r: 8 / r.n > 1).map(lambda r: 8 // r.n).collect() == [2]
    assert python_calls == []


def test_a_handler_may_give_another_type(duckdb_plan, python_calls):
    def parsed(text):
        try:
            return int(text)
        except ValueError:
            return text

    assert as_bag(duckdb_plan.load_collection(["1", "two"]).map(parsed).collect()) == as_bag([1, "two"])
    assert set(python_calls) == {("two",)}


def test_an_order_outlasts_an_odd_row(duckdb_plan):
    found = (
        duckdb_plan.load_collection(["b", "İ", "A", "ž"]).sort(lambda s: s).map(lambda s: s.lower()).collect()
    )
    assert found == ["a", "b", "i\u0307", "ž"]


def test_both_parts_of_a_split_see_the_same_sample(duckdb_plan):
    names = duckdb_plan.load_collection([f"{'İa'[n % 2]}{n}" for n in range(400)])
    assert len(set(names.sample(100).map(lambda name: name.lower()).collect())) == 100


def test_no_side_effect_happens_twice(duckdb_plan):
    before, after, last = [], [], []
    names = duckdb_plan.load_collection(NAMES).map(lambda name: before.append(name) or Record(name=name))
    lowered = names.select("name").map(lambda r: r.name.lower())
    lowered.map(lambda name: after.append(name) or name).foreach(last.append)
    assert sorted(before) == sorted(NAMES)
    assert sorted(after) == sorted(last) == sorted(map(str.lower, NAMES))
    assert [entry["translated"] for entry in entries_with_functions(duckdb_plan)] == [False, True, False]


def test_a_sink_gets_each_row_once_when_the_odd_row_comes_late(duckdb_plan, tmp_path):
    pq.write_table(
        pa.table({"name": ["A"] * 300_000 + ["İ"]}), tmp_path / "in.parquet", row_group_size=50_000
    )
    lowered = duckdb_plan.read_parquet(str(tmp_path / "in.parquet")).map(
        lambda r: Record(name=r.name.lower())
    )
    assert lowered.write_parquet(f"{tmp_path}/out/", mode="append")["rows"] == 300_001
    counts = pq.read_table(tmp_path / "out")["name"].value_counts().to_pylist()
    assert {count["values"]: count["counts"] for count in counts} == {"a": 300_000, "i\u0307": 1}


def test_bad_lines_are_set_aside_once(duckdb_plan, tmp_path):
    (tmp_path / "in.csv").write_text("name,n\nA,1\nbad,line,here\nİ,2\n", encoding="utf-8")
    rows = duckdb_plan.read_csv(str(tmp_path / "in.csv"), bad_lines=f"{tmp_path}/bad/")
    assert sorted(rows.map(lambda r: r.name.lower()).collect()) == ["a", "i\u0307"]
    kept = [path.read_text() for path in (tmp_path / "bad").glob("[!._]*") if path.is_file()]
    assert "".join(kept).count("bad,line,here") == 1


def test_a_guard_may_trip_in_a_loop(duckdb_plan):
    grown = duckdb_plan.load_collection([1, 2**61]).repeat(3, lambda numbers: numbers.map(lambda n: n * 2))
    assert sorted(grown.collect()) == [8, 2**64]


def test_a_check_judges_odd_rows_in_python(duckdb_plan):
    checked = duckdb_plan.load_collection(NAMES).check("short", lambda name: len(name.lower()) < 6)
    with pytest.raises(WayangError, match="1 of 501 rows"):
        checked.collect()


@pytest.mark.parametrize("end", ["collect", "reduce", "reduce_by_key", "sort"])
def test_a_result_that_no_column_holds_stays_in_python_alone(sql_plan, python_calls, end):
    rows = [Record(shop=n % 3, price=Decimal(f"{n}.00")) for n in range(300)]
    steps = [
        ("map", lambda r: (r.shop, r.price * -1)),
        ("filter", lambda t: t[1] > -250),
        ("map", lambda t: (t[0], t[1], str(t[0]))),
    ]
    data, expected = sql_plan.load_collection(rows), rows
    for kind, function in steps:
        data, expected = in_plan(kind, data, function), in_python(kind, expected, function)
    if end == "sort":
        data = data.sort(lambda t: t[1])
    elif end != "collect":
        key = (lambda t: t[0]) if end == "reduce_by_key" else None

        add = (
            (lambda a, b: (a[0], a[1] + b[1], a[2]))
            if key
            else lambda a, b: (a[0] + b[0], a[1] + b[1], min(a[2], b[2]))
        )
        data, expected = in_plan("reduce", data, add, key), in_python("reduce", expected, add, key)
    assert as_bag(data.collect()) == as_bag(expected)
    assert len(python_calls) < 20 + 250 * (end == "sort")
