"""The URL of each row's file, as a column."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from wayang_airflow import ParquetSource, PlanError, Record, RecordType, WayangError, col, count
from wayang_airflow.extend import FileSource
from wayang_airflow.storage.files.formats.text import Text

FORMS = ["csv", "json", "parquet"]


def content(form, column, values):
    if form == "parquet":
        pq.write_table(pa.table({column: values, "k": [0] * len(values)}), sink := pa.BufferOutputStream())
        return sink.getvalue().to_pybytes()
    if form == "csv":
        return f"{column},k\n" + "".join(f"{value},0\n" for value in values)
    return "".join(f'{{"{column}": {value}, "k": 0}}\n' for value in values)


@pytest.fixture(params=FORMS)
def form(request):
    return request.param


@pytest.fixture
def paths(put, form):
    return [put(f"d/day={n}/it's {n}%.{form}", content(form, "a", [n] * n)) for n in (1, 2)]


def read(plan, form, url, **options):
    return getattr(plan, f"read_{form}")(url, **{"file_column": "file", **options})


def test_each_row_names_its_file(plan, form, paths, tmp_path):
    rows = read(plan, form, tmp_path / "d")
    assert rows.sort("a").collect() == [Record(a=n, k=0, day=n, file=paths[n - 1]) for n in (1, 2, 2)]
    assert sorted(map(tuple, rows.group_by("file").agg(n=count()).collect())) == list(zip(paths, (1, 2)))


def test_a_filter_on_it_skips_files(local, form, paths, tmp_path):
    assert [r.a for r in read(local, form, tmp_path / "d").filter(col("file") == paths[0]).collect()] == [1]
    [source] = local.explanations[-1].to_dict()["sources"]
    assert (source["files_read"], source["files_skipped"]) == (1, 1)


def test_chosen_columns_may_give_it_a_place(local, form, paths):
    for declared, expected in [
        (RecordType(a=int), {"a": 1, "file": paths[0]}),
        (RecordType(file=str, a=int), {"file": paths[0], "a": 1}),
        (RecordType("file"), {"file": paths[0]}),
    ]:
        assert read(local, form, paths[0], record_type=declared).collect() == [Record(**expected)]


def test_files_that_planning_did_not_look_at(make_plan, put, form, tmp_path):
    plan = make_plan(properties={"wayang.files.schema-files": 2})
    paths = [put(f"d/{n}.{form}", content(form, "a", [n])) for n in range(3)]
    assert [row.file for row in read(plan, form, tmp_path / "d").sort("a").collect()] == paths
    put(f"d/1.{form}", content(form, "file", [1]))
    with pytest.raises(WayangError, match='has a column "file"'):
        read(plan, form, tmp_path / "d").collect()


def test_a_file_with_no_header(local, put):
    path = put("a.csv", "1,2\n")
    rows = local.read_csv(path, RecordType("a", "file", "b"), header=False, file_column="file")
    assert rows.collect() == [Record(a=1, file=path, b=2)]


@pytest.mark.parametrize("name", ["a", "day"])
def test_a_name_that_is_taken(local, form, paths, tmp_path, name):
    with pytest.raises(PlanError, match=f'already has a column "{name}". Give file_column another name'):
        read(local, form, tmp_path / "d", file_column=name).collect()


def test_misuse(local, put):
    path = put("a.csv", "a\n1\n")
    with pytest.raises(PlanError, match="file_column must name"):
        local.read_csv(path, file_column=True)
    with pytest.raises(PlanError, match="holds text"):
        local.read_csv(path, column_types={"file": int}, file_column="file").collect()
    with pytest.raises(PlanError, match="needs Records"):
        local.read(FileSource(path, Text(), file_column="file")).collect()
    with pytest.raises(PlanError, match="beside a ParquetSource"):
        local.read_parquet(ParquetSource(path), file_column="file")


def test_with_no_files(local, form, tmp_path):
    assert read(local, form, tmp_path / "absent", missing_ok=True).select("a", "file").collect() == []


def test_a_store_s_url_has_no_connection_id(make_plan, remote_bucket):
    plan = make_plan("local", remote_bucket.connections)
    url = f"{remote_bucket.url}/a.parquet"
    target = plan.load_collection([Record(a=1)]).write_parquet(url)["target"]
    assert target != url
    assert plan.read_parquet(url, file_column="file").collect() == [Record(a=1, file=target)]
