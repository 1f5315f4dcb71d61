import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from wayang_airflow import DataError, Record, RecordType, StorageError, col


def test_files_folders_globs_and_lists(plan, put, tmp_path, collect_each):
    for name in (
        "d/a.txt",
        "d/b.log",
        "d/e/c.txt",
        "d/_SUCCESS",
        "d/.x.crc",
        "d/_temporary/0/t.txt",
        "[x]/f.txt",
    ):
        put(name, name[-5])
    cases = {
        "d": "abc",
        "d/": "abc",
        "d/*.txt": "a",
        "d/**/*.txt": "ac",
        "d/{a,b}.*": "ab",
        "d/[b-c].???": "b",
        "[x]": "f",
        "[x]/*.txt": "f",
    }
    read = {url: plan.read_text_file(f"{tmp_path}/{url}") for url in cases}
    read["list"] = plan.read_text_file([tmp_path / "d/a.txt", (tmp_path / "d/e").as_uri()])
    assert collect_each(read) == {
        url: list(map(repr, found)) for url, found in {**cases, "list": "ac"}.items()
    }


def test_markers_are_not_data(plan, put, tmp_path):
    put("d/_SUCCESS", "{}"), put("d/.x.crc", b"\xff\0"), put("d/a.csv", "n\n1\n"), put("d/empty.csv", "")
    assert plan.read_csv(tmp_path / "d").collect() == [Record(n=1)]


def test_a_file_of_another_kind_in_a_folder_is_refused(local, put, tmp_path):
    put("d/a.csv", "n\n1\n"), put("d/README.md", "n\nwords\n")
    with pytest.raises(DataError, match=r"README\.md .*glob"):
        local.read_csv(tmp_path / "d").collect()


@pytest.mark.slow
def test_more_than_a_thousand_files_are_all_read(plan, put, tmp_path):
    for n in range(1100):
        put(f"d/{n}.txt", str(n))
    assert sorted(map(int, plan.read_text_file(tmp_path / "d").collect())) == list(range(1100))


@pytest.mark.parametrize(
    "reader", ["read_text_file", "read_csv", "read_json", "read_parquet", "read_object_file"]
)
def test_a_path_that_matches_nothing_is_an_error(local, put, tmp_path, reader):
    put("marked/_SUCCESS", "")
    for name in ("absent", "marked", "*.nothing"):
        with pytest.raises(StorageError, match="missing_ok") as error:
            getattr(local, reader)(tmp_path / name).collect()
        assert str(tmp_path / name) in str(error.value)
    assert getattr(local, reader)(tmp_path / "absent", missing_ok=True).collect() == []


def test_missing_files_keep_the_declared_columns(plan, tmp_path):
    rows = plan.read_csv(tmp_path / "absent", RecordType(a=int), missing_ok=True)
    assert rows.filter(col("a") > 1).to_arrow().schema == pa.schema({"a": pa.int64()})


def test_missing_files_with_no_declared_columns_are_a_quiet_day(plan, tmp_path):
    rows = plan.read_parquet(tmp_path / "absent", missing_ok=True).filter(col("a") > 1)
    assert rows.group_by("b").agg(n=col("a").sum()).write_parquet(tmp_path / "out")["rows"] == 0
    assert plan.read_parquet(tmp_path / "out").select("n").collect() == []


@pytest.mark.parametrize("form", ["parquet", "csv", "json"])
@pytest.mark.slow
def test_planning_opens_only_a_sample_of_many_files(make_plan, put, tmp_path, opened, monkeypatch, form):
    monkeypatch.setattr(
        "wayang_airflow.storage.files.parquet.planning.ParquetPlanner.MOST_LOCAL_FOOTERS", 100
    )
    plan, sink = make_plan(properties={"wayang.files.schema-files": 10}), pa.BufferOutputStream()
    pq.write_table(pa.table({"a": [1]}), sink)
    content = {"parquet": sink.getvalue().to_pybytes(), "csv": "a\n1\n", "json": '{"a": 1}'}[form]
    for n in range(1100):
        put(f"d/{n}.{form}", content)
    explanation = getattr(plan, f"read_{form}")(tmp_path / "d").explain()
    assert explanation.to_dict()["sources"][0]["files_read"] == 1100
    assert 0 < len(opened) < 40


@pytest.mark.parametrize("form", ["parquet", "csv", "json"])
def test_one_partition_of_our_folder_is_read_without_the_others(local, tmp_path, opened, form):
    rows = local.load_collection([Record(day=n, a=n) for n in range(20)])
    getattr(rows, f"write_{form}")(tmp_path / "d", partition_by="day")
    found = getattr(local, f"read_{form}")(tmp_path / "d").filter(col("day") == 7).collect()
    assert found == [Record(day=7, a=7)]
    assert len([key for key in opened if "day=" in key]) <= 2
    assert local.explanations[-1].to_dict()["sources"][0]["files_skipped"] == 19


@pytest.mark.servers
def test_wayangs_calls_read_a_blobs_lines(make_plan, remote_bucket):
    bucket = remote_bucket
    plan = make_plan(connections=bucket.connections)
    plan.load_collection(["a", "b"]).write_text_file(f"{bucket.url}/in/x.txt")
    read = {
        "s3": plan.read_amazon_s3_file,
        "gcs": plan.read_google_cloud_storage_file,
        "azure": plan.read_azure_blob_storage_file,
    }[bucket.kind]
    assert read(bucket.name, "in/x.txt", conn_id=next(iter(bucket.connections))).collect() == ["a", "b"]
