"""Types are guessed from a sample, and the result never depends on the guess."""

import gzip
import json
import os
import random
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from wayang_airflow import DataError, Record, col
from wayang_airflow.storage.files.text import lines
from wayang_airflow.storage.stores.local import LocalStore

SEEDS = int(os.environ.get("WAYANG_FUZZ_ROUNDS", 1))
ROWS = 600
DAY, NOON = date(2024, 3, 4), datetime(2024, 3, 4, 12)
#: The usual text and the odd one, and the values that they must then have.
IN_CSV = [
    ("12", "007", "12", "007"),
    ("12", "-007", "12", "-007"),
    ("12", '"101,102,103"', "12", "101,102,103"),
    ('"101,102,103"', '"1,102,103"', 101102103, 1102103),
    ("12", str(2**62), 12, 2**62),
    ("12", "+5", "12", "+5"),
    ("12", "0x1F", "12", "0x1F"),
    ("12", "-0", 12.0, -0.0),
    ("12", "0.5", 12.0, 0.5),
    ("12", "n/a", 12, None),
    ("12", '""', "12", ""),
    ("12", '"1,250.50"', 12.0, 1250.5),
    ("12", '"two\n7,lines"', "12", "two\n7,lines"),
    ("12", str(2**63), Decimal(12), Decimal(2**63)),
    ('"12"', "13", 12, 13),
    ("1.5", "01.5", "1.5", "01.5"),
    ("1.5", "1e999", "1.5", "1e999"),
    ("1.5", str(2**53 + 1), Decimal("1.5"), Decimal(f"{2**53 + 1}.0")),
    ("1.200", '"1,50"', 1200.0, 1.5),
    ('"1,50"', "0.5", "1,50", "0.5"),
    (" ", '"7"', " ", "7"),
    ("", "5", None, 5),
    ("NA", "5", None, 5),
    ("true", "1", "true", "1"),
    ("2024-03-04", "2023-02-29", "2024-03-04", "2023-02-29"),
    ("2024-03-04", "0000-01-01", "2024-03-04", "0000-01-01"),
    ("03/04/2024", "03/25/2024", DAY, date(2024, 3, 25)),
    ("2024-03-04 12:00", "2024-03-04", "2024-03-04 12:00", "2024-03-04"),
    ("2024-03-04 12:00", "9999-01-01 12:00", NOON, datetime(9999, 1, 1, 12)),
    ("2024-03-04 12:00", "2024-03-04 12:00Z", "2024-03-04 12:00", "2024-03-04 12:00Z"),
]
IN_JSON = [
    ("12", "0.5", 12.0, 0.5),
    ("12", str(2**64), Decimal(12), Decimal(2**64)),
    ("0.5", str(2**53 + 1), Decimal("0.5"), Decimal(f"{2**53 + 1}.0")),
    ("0.5", "0.1234567890123456789", Decimal("0.5" + "0" * 18), Decimal("0.1234567890123456789")),
    ("null", '"x"', None, "x"),
    ("[]", "[1]", [], [1]),
    ('{"a": 1}', '{"b": true}', {"a": 1, "b": None}, {"a": None, "b": True}),
]
CASES = [("csv", *case) for case in IN_CSV] + [("json", *case) for case in IN_JSON]


@pytest.fixture(autouse=True)
def kilobytes(monkeypatch):
    monkeypatch.setattr(lines, "SPLIT_BYTES", 3000)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1500)
    monkeypatch.setattr(lines, "HEAD_BYTES", 500)


@pytest.fixture
def guessing(make_plan):
    return make_plan("local", properties={"wayang.files.sample-bytes": 300})


def text_of(form, rows):
    if form == "csv":
        return "id,x,note\n" + "".join(f"{number},{text},some words\n" for number, text in rows)
    return "".join(f'{{"id": {number}, "x": {text}, "note": "some words"}}\n' for number, text in rows)


def check_one_odd_value(plan, put, tmp_path, chance, case):
    form, usual, odd, usual_value, odd_value = case
    place, folder = chance.randrange(ROWS), f"d{chance.random()}"
    rows = [(number, odd if number == place else usual) for number in range(ROWS)]
    step, suffix = chance.choice([ROWS, ROWS, 200, 10]), chance.choice(["", "", ".gz"])
    step = ROWS if usual == "1.200" else step  # one file may not change another's numbers
    for start in range(0, ROWS, step):
        data = text_of(form, rows[start : start + step]).encode()
        put(f"{folder}/{start:04}.{form}{suffix}", gzip.compress(data) if suffix else data)
    read = getattr(plan, f"read_{form}")(tmp_path / folder)
    found = chance.choice([read, read.select("id", "x")]).to_arrow().sort_by("id")
    expected = [odd_value if number == place else usual_value for number in range(ROWS)]
    assert repr(found["x"].to_pylist()) == repr(expected), (case, place, step, suffix)


@pytest.mark.parametrize(("sample", "threads"), [(1, 3), (300, 1), (2000, 2), (1 << 20, 3)])
@pytest.mark.slow
def test_one_odd_value_anywhere(make_plan, put, tmp_path, sample, threads):
    properties = {"wayang.files.sample-bytes": sample, "wayang.local.threads": threads}
    plan, chance = make_plan("local", properties=properties), random.Random(sample)
    for case in CASES * SEEDS:
        check_one_odd_value(plan, put, tmp_path, chance, case)


@pytest.mark.parametrize(("sample", "form"), [(1, "csv"), (300, "json"), (2000, "csv")])
def test_one_odd_value_on_every_platform(make_plan, platform, put, tmp_path, sample, form):
    plan, chance = (
        make_plan(platform, properties={"wayang.files.sample-bytes": sample}),
        random.Random(sample),
    )
    odd = chance.choices([case for case in CASES if case[0] == form], k=SEEDS)
    for case in [(form, "12", "13", 12, 13), *odd]:
        check_one_odd_value(plan, put, tmp_path, chance, case)


@pytest.mark.spark
def test_spark_checks_the_guess_on_its_executors(make_plan, put, bytes_read):
    plan = make_plan("spark", properties={"wayang.files.sample-bytes": 300})
    path = put("a.csv", text_of("csv", [(n, "NA" if n % 100 == 1 else n) for n in range(10 * ROWS)]))
    assert plan.read_csv(path).agg(n=col("x").count()).collect() == [Record(n=10 * ROWS - 60)]
    assert plan.explanations[-1].to_dict()["sources"][0]["null_words"] == {"x": 60}
    assert bytes_read[path] < os.path.getsize(path) / 10
    # A split then starts within a field.
    long = "\n".join(["1,2,3"] * 1000)
    path = put("b.csv", text_of("csv", [(n, f'"{long}"' if n == 300 else "x") for n in range(ROWS)]))
    assert Counter(row.x for row in plan.read_csv(path).collect()) == {"x": ROWS - 1, long: 1}


@pytest.fixture
def bytes_read(monkeypatch):
    """By this process, for each local file."""
    counts, read = Counter(), LocalStore._read

    def counting(self, key, *more):
        data = read(self, key, *more)
        counts[key] += len(data)
        return data

    monkeypatch.setattr(LocalStore, "_read", counting)
    return counts


@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_file_is_read_once_and_unused_csv_columns_may_hold_anything(
    guessing, put, bytes_read, tmp_path, form
):
    path = put(
        f"a.{form}", text_of(form, [(n, 0.5 if (n, form) == (2000, "csv") else 1) for n in range(3000)])
    )
    rows = getattr(guessing, f"read_{form}")(path, bad_lines=tmp_path / "bad.txt" if form == "csv" else None)
    assert rows.agg(n=col("id").sum()).collect() == [Record(n=sum(range(3000)))]
    assert bytes_read[path] < 1.1 * os.path.getsize(path)


@pytest.fixture
def late_zero(put):
    return put("a.csv", text_of("csv", [(n, "007" if n == ROWS - 1 else "12") for n in range(ROWS)]))


def test_rows_that_the_job_does_not_need_have_their_say(guessing, put, tmp_path, late_zero):
    assert guessing.read_csv(late_zero).limit(1).collect()[0].x == "12"
    for day, text in enumerate(["12", "007"]):
        put(f"d/day={day}/a.csv", text_of("csv", [(n, text) for n in range(ROWS)]))
    assert guessing.read_csv(tmp_path / "d").filter(col("day") == 0).collect()[0].x == "12"
    blank = put("b.csv", text_of("csv", [(n, "5" if n == ROWS - 1 else "") for n in range(ROWS)]))
    assert guessing.read_csv(blank).filter(col("x") > 1).select("id").collect() == [Record(id=ROWS - 1)]
    for has_value in (lambda r: r.x is not None, lambda r: bool(r.x), col("x").is_not_null()):
        assert guessing.read_csv(blank).filter(has_value).select("id").collect() == [Record(id=ROWS - 1)]
    assert guessing.read_csv(blank).agg(n=col("x").sum()).collect() == [Record(n=5)]


def test_a_plan_that_fits_only_the_true_types(guessing, put, tmp_path, late_zero):
    assert len(guessing.read_csv(late_zero).filter(col("x").str.starts_with("0")).collect()) == 1
    path = put("a.json", text_of("json", [(n, 1) for n in range(ROWS)]) + json.dumps({"late": 1}))
    assert guessing.read_json(path).drop("note").to_arrow().column_names == ["id", "x", "late"]
    assert guessing.read_json(path).agg(n=col("late").sum()).collect() == [Record(n=1)]
    put("d/a.csv", text_of("csv", [(n, 1) for n in range(ROWS)])), put("d/b.csv", "ID,late\n-1,2\n")
    found = guessing.read_csv(tmp_path / "d").sort("id").to_arrow()
    assert found.slice(0, 1).to_pylist() == [{"id": -1, "x": None, "note": None, "late": 2}]


def test_a_function_runs_once_and_a_write_holds_one_try(guessing, tmp_path, late_zero):
    calls = []
    guessing.read_csv(late_zero).map(lambda row: calls.append(row.x)).collect()
    assert Counter(calls) == {"12": ROWS - 1, "007": 1}
    assert guessing.read_csv(late_zero).write_parquet(tmp_path / "out")["rows"] == ROWS
    written = guessing.read_parquet(tmp_path / "out").to_arrow()
    assert (written.num_rows, written["x"].type) == (ROWS, pa.string())


@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_bad_line_past_the_sample_is_found_with_its_place(guessing, put, tmp_path, form):
    for number in range(40):
        put(f"d/{number:02}.{form}", text_of(form, [(n, 1) for n in range(3)]) + "oops\n" * (number == 31))
    read = getattr(guessing, f"read_{form}")
    with pytest.raises(DataError, match=rf"31\.{form}, line {5 if form == 'csv' else 4}:"):
        read(tmp_path / "d").collect()
    assert len(read(tmp_path / "d", bad_lines=tmp_path / "bad.txt").collect()) == 120
    assert (tmp_path / "bad.txt").read_text() == "oops\n"


@pytest.mark.slow
def test_random_columns_have_the_types_that_one_look_at_all_gives(make_plan, put, monkeypatch):
    chance, texts = random.Random(2), sorted({text for case in IN_CSV for text in case[:2]})
    guessing = make_plan("local", properties={"wayang.files.sample-bytes": 60})
    for _ in range(30 * SEEDS):
        columns = [[chance.choice(texts)] * 12 for _ in "ab"]
        for column in chance.choices(columns, k=3):
            column[chance.randrange(12)] = chance.choice(texts)
        mark = chance.choice(",;")
        path = put("a.csv", "".join(f"{mark.join(row)}{mark}x\n" for row in [("a", "b"), *zip(*columns)]))
        outcomes = []
        for plan, block_bytes in ((make_plan("local"), 1 << 20), (guessing, 60)):
            monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
            try:
                outcomes.append(repr(plan.read_csv(path).collect()))
            except DataError as error:
                outcomes.append(str(error).partition(" (read_csv")[0])
        assert outcomes[0] == outcomes[1], columns


def test_another_column_can_settle_a_decimal_mark_late(guessing, put):
    rows = "".join(f'"1,200",{0.5 if n == ROWS - 1 else 1}\n' for n in range(ROWS))
    assert guessing.read_csv(put("a.csv", "a,b\n" + rows)).select("a").collect()[0].a == 1200
