"""What is read is what its writer would read."""

import json
import uuid
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from wayang_airflow import DataError, Record, StorageError, col

pytestmark = pytest.mark.usefixtures("parquet_in_duckdb")

ID = "7b1e5c1a-0000-4000-8000-00000000002a"


@pytest.fixture
def parquet(tmp_path):
    def write(name, notes=None, **columns):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns, metadata=notes), tmp_path / name)
        return str(tmp_path / name)

    return write


@pytest.mark.parametrize(
    "url", ["lake/t", "lake", "lake/t/FILES", "lake/t/**/*.parquet", "lake/*/FILES/p*", "l*"]
)
@pytest.mark.parametrize(
    ("files", "log", "kind"),
    [
        ("day=1", "_delta_log/00000000000000000000.json", "Delta"),
        ("data", "metadata/00000-1a2b.metadata.json", "Iceberg"),
        ("data/day=1", "metadata/v1.metadata.json", "Iceberg"),
        ("day=1", ".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_the_files_of_a_table_are_refused(local, parquet, put, tmp_path, url, files, log, kind):
    one = parquet(f"lake/t/{files}/part.parquet", a=[1])
    path = tmp_path / url.replace("FILES", files)
    assert len(local.read_parquet(path).collect()) == 1
    entry = put(f"lake/t/{log}", '{"a": 1}')
    with pytest.raises(StorageError, match=f"lake/t/? is an? {kind} table"):
        local.read_parquet(path).collect()
    assert local.read_parquet(one).collect() == local.read_json(f"{entry}*").collect() == [Record(a=1)]


@pytest.mark.parametrize("url", ["s", "s/day=1", "s/*/*.parquet"])
def test_a_stream_counts_only_the_files_in_its_log(local, parquet, put, tmp_path, url):
    paths = [parquet(f"s/day=1/part {n}.parquet", a=[n]) for n in range(4)]

    def entry(name, *numbers):
        files = (json.dumps({"path": Path(paths[n]).as_uri(), "action": "add"}) for n in numbers)
        put(f"s/_spark_metadata/{name}", "\n".join(["v1", *files]))

    entry("9.compact", 0, 1), entry("10", 3), entry(".11.tmp", 2)
    assert sorted(row.a for row in local.read_parquet(tmp_path / url).collect()) == [0, 1, 3]


def test_replaced_and_unfinished_files_of_databricks(local, parquet, put, tmp_path):
    for n in range(3):
        parquet(f"d/part-0-tid-{n}-x.parquet", a=[n]), put(f"d/_started_{n}", "")
    put("d/_committed_0", json.dumps({"added": ["part-0-tid-0-x.parquet"], "removed": []}))
    put(
        "d/_committed_1",
        json.dumps({"added": ["part-0-tid-1-x.parquet"], "removed": ["part-0-tid-0-x.parquet"]}),
    )
    assert local.read_parquet(tmp_path / "d").collect() == [Record(a=1)]


def test_names_that_differ_by_case(plan, parquet, put, tmp_path):
    parquet("p/a.parquet", Amount=[5]), parquet("p/b.parquet", amount=[7])
    put("c/a.csv", "Amount\n5\n"), put("c/b.csv", "amount\n7\n")
    put("j/a.json", '{"Amount": 5}'), put("j/b.json", '{"amount": 7}')
    rows = plan.read_parquet(tmp_path / "p").union(plan.read_csv(tmp_path / "c"))
    rows = rows.union(plan.read_json(tmp_path / "j"))
    assert rows.filter(col("Amount") > 1).agg(n=col("Amount").sum()).collect() == [Record(n=36)]


def test_a_file_with_both_spellings_keeps_both(local, parquet, put, tmp_path):
    put("j/a.json", '{"a": 1}\n{"A": 2}'), put("j/b.json", '{"A": 3}')
    assert local.read_json(tmp_path / "j").to_arrow().column_names == ["a", "A"]
    parquet("p/a.parquet", a=[1], A=[2]), parquet("p/b.parquet", A=[3])
    assert local.read_parquet(tmp_path / "p").sort("A").collect() == [Record(a=1, A=2), Record(a=None, A=3)]


def test_an_index_that_pandas_keeps_in_the_footer(plan, tmp_path):
    import pandas as pd

    frame = pd.DataFrame({"x": list("abc")}, index=pd.RangeIndex(101, 104, name="id"))
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=2)
    rows = plan.read_parquet(tmp_path / "a.parquet")
    assert rows.filter(col("x") > "b").collect() == [Record(x="c", id=103)]
    assert rows.filter(col("id") > 101).agg(n=col("id").sum()).collect() == [Record(n=205)]
    pq.write_table(pa.table(frame).slice(1), tmp_path / "part.parquet")
    assert plan.read_parquet(tmp_path / "part.parquet").to_arrow().column_names == ["x"]


def test_logical_types(plan, tmp_path):
    path, one = tmp_path / "a.parquet", f"'{ID}'::uuid"
    columns = f"{one} id, interval '3 days 2 seconds' t, [{one}, null] ids, {{'a': 1, 'u': {one}}} s, "
    columns += f"map {{'k': {one}}} m, 'x'::enum('x') e, '[1]'::json j"
    duckdb.sql(f"copy (select {columns} union all by name select null::int n) to '{path}'")
    first, second = plan.read_parquet(path).sort("id").to_arrow().drop_columns("n").to_pylist()
    assert first == {
        "id": ID,
        "t": timedelta(days=3, seconds=2),
        "ids": [ID, None],
        "s": {"a": 1, "u": ID},
        "m": [("k", ID)],
        "e": "x",
        "j": "[1]",
    }
    assert set(second.values()) == {None}


@pytest.mark.parametrize(("value", "cause"), [("interval 1 month", "months"), ("42::variant", "variant")])
def test_what_has_no_type_of_ours_is_refused_if_it_is_read(local, tmp_path, value, cause):
    duckdb.sql(f"copy (select {value} v, '{ID}'::uuid id) to '{tmp_path}/a.parquet'")
    rows = local.read_parquet(tmp_path / "a.parquet")
    with pytest.raises(DataError, match=f'"v" of .*a.parquet holds .*{cause}'):
        rows.collect()
    assert rows.select("id").collect() == [Record(id=ID)]


def test_arrows_extension_types(local, parquet):
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([1], pa.int8()))
    path = parquet("a.parquet", id=pa.array([uuid.UUID(ID).bytes], pa.uuid()), flag=flags)
    assert repr(local.read_parquet(path).collect()) == repr([Record(id=ID, flag=True)])


@pytest.mark.spark
def test_sparks_legacy_calendar(make_plan, spark_session, tmp_path):
    days = [date(1, 1, 1), date(1000, 3, 1), date(1500, 1, 1), date(1582, 10, 4), date(2024, 1, 2)]
    values = ", ".join(f"(date'{day}', timestamp'{day} 10:00:00Z')" for day in days)
    session = spark_session.newSession()
    session.conf.set("spark.sql.session.timeZone", "UTC")
    for mode in ("datetimeRebaseModeInWrite", "int96RebaseModeInWrite"):
        session.conf.set(f"spark.sql.parquet.{mode}", "LEGACY")
    session.sql(f"select * from values {values} t(day, at)").write.parquet(str(tmp_path / "d"))
    for platform in ("local", "spark"):
        rows = make_plan(platform).read_parquet(tmp_path / "d")
        found = rows.sort("day").to_arrow()
        assert found["day"].to_pylist() == days
        assert found["at"].cast(pa.timestamp("us")).to_pylist() == [
            datetime(*d.timetuple()[:3], 10) for d in days
        ]
        assert len(rows.filter(col("day") == days[2]).collect()) == 1


def test_old_timestamps_of_an_unknown_zone_are_refused(local, parquet):
    notes = {"org.apache.spark.version": "2.4.8"}
    new, old = datetime(2020, 1, 1, tzinfo=UTC), datetime(1800, 1, 1, tzinfo=UTC)
    path = parquet("a.parquet", notes, at=[new], day=[date(1500, 1, 10)])
    assert local.read_parquet(path).collect() == [Record(at=new, day=date(1500, 1, 1))]
    with pytest.raises(DataError, match="LEGACY"):
        local.read_parquet(parquet("b.parquet", notes, at=[old])).collect()


def test_a_partition_has_one_type_whichever_folders_match(local, parquet, tmp_path):
    for code in ("00501", "10001"):
        parquet(f"d/zip={code}/a.parquet", a=[1])
    for url in ("d/zip=1*", "d/*1/*.parquet", "d/zip=[1]*"):
        assert Record(a=1, zip="10001") in local.read_parquet(tmp_path / url).collect()
