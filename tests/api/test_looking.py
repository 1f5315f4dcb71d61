import pickle
import threading

import polars as pl
import pyarrow as pa
import pytest

from wayang_airflow import FunctionError, Record, col

ROWS = [Record(id=2**60 + 1, city="Oslo"), Record(id=None, city="a\nb")]


def test_known_types_take_no_job(make_plan):
    plan = make_plan()
    data = plan.load_collection(ROWS).check("never", col("id") < 0).with_columns(odd=col("id") % 2 == 1)
    assert data.schema == pa.schema({"id": pa.int64(), "city": pa.string(), "odd": pa.bool_()})
    assert plan.explanations == []


def test_unknown_types_are_learned_from_all_rows(plan):
    data = plan.load_collection([1, 2]).map_partitions(lambda part: ({"n": [0, 1, 2.5][n]} for n in part))
    assert data.schema == pa.schema({"n": pa.float64()})


def test_the_schema_of_a_csv_file_holds_for_its_last_row(make_plan, tmp_path):
    (tmp_path / "a.csv").write_text("n\n" + "1\n" * 700_000 + "1.5\n")
    assert make_plan().read_csv(tmp_path / "a.csv").schema == pa.schema({"n": pa.float64()})


def test_no_rows_of_no_known_type_have_no_columns(make_plan):
    assert make_plan().load_collection([]).columns == []


def test_frames_keep_integers_and_nulls(make_plan):
    data = make_plan().load_collection(ROWS)
    assert data.to_pandas()["id"].dtype == "Int64"
    for frame in (data.to_pandas(), data.to_polars(), pl.DataFrame(data), pa.table(data)):
        assert make_plan().load_collection(frame).collect() == ROWS


def test_show_keeps_a_row_on_one_line(make_plan, capsys):
    make_plan().load_collection(ROWS).sort("id").show()
    assert [line.split() for line in capsys.readouterr().out.splitlines()[3:]] == [
        [str(2**60 + 1), "Oslo"],
        ["NULL", "'a\\nb'"],
    ]


def test_the_failing_row_comes_with_the_error_and_not_in_it(plan):
    with pytest.raises(FunctionError) as caught:
        plan.load_collection(ROWS[:1]).map(lambda row: row.city + row.id).collect()
    assert caught.value.element == ROWS[0]
    assert "Oslo" not in f"{caught.value!r} {plan.explanations[-1].to_dict()}"


def test_an_error_travels_without_a_row_that_cannot():
    error = FunctionError("It failed.")
    error.element = threading.Lock()
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.element) == ("It failed.", None)
