import json
import math
from datetime import date, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from wayang_airflow import DataError, ParquetSource, PlanError, Record, RecordType, WayangError, col
from wayang_airflow.storage.files.parquet.file import ParquetFile

pytestmark = pytest.mark.usefixtures("parquet_in_duckdb")


@pytest.fixture
def write(tmp_path):
    def make(name, columns, **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), tmp_path / name, **options)
        return tmp_path / name

    return make


def test_columns_are_matched_by_name_and_widened(plan, write, tmp_path):
    write("d/a.parquet", {"id": pa.array([1], pa.int8()), "x": pa.array([0.5], pa.float32())})
    write("d/b.parquet", {"note": ["n"], "x": [0.1], "id": [2**40]})
    found = plan.read_parquet(tmp_path / "d").sort("id").collect()
    assert found == [Record(id=1, x=0.5, note=None), Record(id=2**40, x=0.1, note="n")]


def test_columns_that_cannot_be_widened_are_an_error(local, write, tmp_path):
    write("d/a.parquet", {"id": [1]}), write("d/b.parquet", {"id": ["1"]})
    with pytest.raises(DataError, match=r'"id" .*a\.parquet.*b\.parquet'):
        local.read_parquet(tmp_path / "d").collect()
    write("d/a.parquet", {"id": [2**53 + 1]}), write("d/b.parquet", {"id": [0.5]})
    with pytest.raises(DataError, match=r'"id" .*a\.parquet'):
        local.read_parquet(tmp_path / "d").collect()


def test_int96_reaches_the_year_9999(plan, write):
    moments = [datetime(1500, 1, 1), datetime(9999, 12, 31, 23, 59, 59, 999999)]
    path = write("a.parquet", {"t": moments}, use_deprecated_int96_timestamps=True)
    assert sorted(row.t for row in plan.read_parquet(path).collect()) == moments


@pytest.mark.parametrize("as_int96", [False, True])
def test_nanoseconds_are_kept_or_refused_by_name(plan, platform, write, as_int96):
    moments = pa.array([1_700_000_000_123_456_789], pa.timestamp("ns"))
    path = write("a.parquet", {"fine": moments}, use_deprecated_int96_timestamps=as_int96)
    try:
        assert plan.read_parquet(path).to_arrow()["fine"].combine_chunks() == moments
    except WayangError as error:
        assert platform == "spark" and "fine" in str(error)


def test_pruning_keeps_nan(plan, write, collect_each):
    values = [1.0, math.nan, 2.0, 9.0]
    path = write("a.parquet", {"x": values}, row_group_size=2)
    found = collect_each(
        {
            "above": plan.read_parquet(path).filter(col("x") > 5),
            "other": plan.read_parquet(path).filter(col("x") != 1),
            "python": plan.read_parquet(path).filter(lambda r: not r.x <= 5),
        }
    )
    two, nine, nan = (repr(Record(x=x)) for x in (2.0, 9.0, math.nan))
    assert found == {"above": [nine, nan], "other": [two, nine, nan], "python": [nine, nan]}


def test_projections_and_declared_types(local, write):
    path = write("a.parquet", {"a": [1], "b": ["x"], "c": [2]})
    assert local.read_parquet(path, ["c", "a"]).collect() == [Record(c=2, a=1)]
    source = ParquetSource(path, record_type=RecordType("b", a=float)).prefer_dataset_output(True)
    assert repr(local.read_parquet(source).collect()) == repr([Record(b="x", a=1.0)])
    with pytest.raises(PlanError, match=r'No column "A".*Did you mean "a"'):
        local.read_parquet(path, ["A"]).collect()


def test_partition_folders_of_other_writers(local, write, tmp_path):
    write("d/n=1/zip=007/day=2024-01-02/a.parquet", {"x": [1]})
    write("d/n=__HIVE_DEFAULT_PARTITION__/zip=10/day=2024-01-03/a.parquet", {"x": [2]})
    assert local.read_parquet(tmp_path / "d").sort("x").collect() == [
        Record(x=1, n=1, zip="007", day=date(2024, 1, 2)),
        Record(x=2, n=None, zip="10", day=date(2024, 1, 3)),
    ]


def test_what_is_not_parquet_is_named(local, put, write, tmp_path):
    with pytest.raises(DataError, match=r"a\.parquet is not a Parquet file"):
        local.read_parquet(put("a.parquet", "a,b\n1,2\n")).collect()
    write("t/a.parquet", {"x": [1]}), put("t/_delta_log/0.json", "{}")
    with pytest.raises(WayangError, match="read_delta_table"):
        local.read_parquet(tmp_path / "t").collect()


@pytest.fixture
def many_files(write, tmp_path):
    for number in range(100):
        write(f"d/{number:03}.parquet", {"id": [number] * (1 + number % 2), "x": [0.5] * (1 + number % 2)})
    return tmp_path / "d"


@pytest.fixture
def parsed(monkeypatch):
    """The names of the files whose footers Arrow has parsed."""
    names, parse = set(), ParquetFile.__init__

    def noting(self, file, *more, **options):
        names.add(Path(file.key).stem)
        parse(self, file, *more, **options)

    monkeypatch.setattr(ParquetFile, "__init__", noting)
    return names


@pytest.mark.parametrize("sampled", [2000, 5])
def test_of_many_like_files_few_footers_are_parsed(make_plan, many_files, parsed, sampled):
    plan = make_plan(
        "local", {}, {"wayang.files.schema-files": sampled, "wayang.core.channels": "local.arrow"}
    )
    rows = plan.read_parquet(many_files)
    assert rows.agg(total=col("id").sum(), x=col("x").sum()).collect() == [Record(total=7450, x=75.0)]
    assert len(parsed) < 25
    assert rows.filter(col("id") == 7).collect() == [Record(id=7, x=0.5)] * 2
    assert '"files_skipped": 99' in json.dumps(plan.explanations[-1].to_dict())


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"id": [0.25], "x": [0.5]}, {}),
        ({"id": [7], "x": [0.5], "note": ["n"]}, {}),
        ({"x": [0.5], "id": [7]}, {}),
        ({"id": pa.array([], pa.string()), "x": pa.array([], pa.float64())}, {}),
        ({"id": [7], "x": [0.5]}, {"compression": "lz4"}),
        ({"id": [7], "x": [0.5]}, {"compression": "brotli"}),
        ({"id": [7], "x": [0.5]}, {"use_dictionary": False, "use_byte_stream_split": True}),
        ({"id": [7], "x": [0.5]}, {"store_schema": False}),
    ],
)
def test_one_odd_file_among_many_is_noticed(local, write, many_files, parsed, columns, options):
    odd = pq.read_table(write("d/023.parquet", columns, **options)).to_pylist()
    local.read_parquet(many_files).explain()
    assert "023" in parsed
    found = [row.as_dict() for row in local.read_parquet(many_files).collect()]
    assert len(found) == 148 + len(odd)
    assert all(row in found for row in odd)


@pytest.mark.parametrize("content", [b"text", b"PAR1\xff\xff\xff\x7fPAR1", b"PAR1\0\0\0\0PAR1"])
def test_one_damaged_file_among_many_is_named(local, put, many_files, content):
    put("d/023.parquet", content)
    with pytest.raises(DataError, match=r"023\.parquet is not a Parquet file"):
        local.read_parquet(many_files).collect()
