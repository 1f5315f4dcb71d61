import gzip
import math
import uuid
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.catalogs import sorted_rows
from wayang_airflow import WayangError, col

pytestmark = pytest.mark.slow


@pytest.fixture
def table(iceberg_table):
    return iceberg_table


@pytest.fixture
def local(make_plan, table):
    return make_plan("local", table.connections)


def rows(plan, **columns):
    return plan.load_collection(pa.table(columns))


def ids(data):
    return sorted(record.id for record in data.collect())


def files_read(plan):
    source = plan.explanations[-1].to_dict()["sources"][0]
    return source["files_read"], source["files_skipped"]


def test_filters_of_every_form_and_a_projection_in_the_order_asked(local, table):
    from pyiceberg.expressions import GreaterThan, IsNaN, NotIn, Or, StartsWith

    data = {
        "id": [1, 2, 3],
        "name": ["ab", "cd", None],
        "day": [date(2024, 1, 1), date(2024, 1, 2), None],
        "at": [datetime(2024, 1, 1, 12, tzinfo=UTC), datetime(2024, 1, 2, tzinfo=UTC), None],
        "clock": [datetime(2024, 1, 1, 12), datetime(2024, 1, 2), None],
        "x": [0.1, math.nan, 2.5],
        "money": [Decimal("1.50"), Decimal("2.00"), None],
        "flag": [True, False, None],
    }
    table.write(rows(local, **data), partition_by="name")
    for filters, expected in [
        ("id > 1", [2, 3]),
        (["id > 1", col("id") < 3], [2]),
        ([], [1, 2, 3]),
        ("name != 'ab'", [2]),
        ("name NOT IN ('ab', 'x')", [2]),
        (NotIn("id", [1, 2]), [3]),
        ("name IS NULL OR name LIKE 'a%'", [1, 3]),
        ("NOT id BETWEEN 2 AND 3", [1]),
        ("day >= '2024-01-02'", [2]),
        ("day IN ('2024-01-01', '2025-01-01')", [1]),
        (GreaterThan("day", date(2024, 1, 1)), [2]),
        ("at > '2024-01-01T13:30:00+01:00'", [2]),
        (GreaterThan("at", datetime(2024, 1, 1, 12, tzinfo=UTC)), [2]),
        ("clock < '2024-01-01T12:00:01'", [1]),
        ("x = 0.1", [1]),
        (Or(IsNaN("x"), StartsWith("name", "a")), [1, 2]),
        ("money = 1.5", [1]),
        (GreaterThan("money", 1.5), [2]),
        ("flag = false", [2]),
    ]:
        assert ids(table.read(local, filter_expressions=filters)) == expected, filters
    [record] = local.read_apache_iceberg_table(
        "warehouse", ("marts", "t"), ["x > 2", "id = 3"], ["name", "id"]
    ).collect()
    assert list(record.as_dict().items()) == [("name", None), ("id", 3)]


def test_time_travel_reads_the_rows_and_columns_of_then(make_plan, platform, local, table):
    first = table.write(rows(local, id=[1]))["snapshot_id"]
    table.write(rows(local, id=[2], v=["x"]), mode="overwrite", add_columns=True)
    then = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=table.load().snapshots()[0].timestamp_ms)
    assert table.collect(make_plan(platform, table.connections), snapshot_id=first) == [(1,)]
    for moment in (then, then.isoformat(), then.astimezone(timezone(timedelta(hours=9)))):
        assert table.collect(local, as_of=moment) == [(1,)]
    assert table.collect(local, snapshot_id=str(first)) == [(1,)]
    assert table.collect(local, as_of="2999-01-01") == [(2, "x")]
    for asked in ({"snapshot_id": 5}, {"as_of": date(2000, 1, 1)}):
        with pytest.raises(WayangError, match=f"has no snapshot.*go from {first}"):
            table.collect(local, **asked)


def test_schema_evolution_goes_by_field_id(make_plan, platform, local, table):
    from pyiceberg.types import DoubleType, LongType, StringType

    small = {"n": pa.array([7], pa.int32()), "x": pa.array([0.5], pa.float32())}
    table.write(rows(local, a=["was a"], b=["was b"], gone=["old"], s=[{"p": 1, "q": 2}], **small))
    with table.load().update_schema() as schema:
        schema.rename_column("a", "c").delete_column("gone").rename_column("s.p", "r").delete_column("s.q")
        schema.update_column("n", LongType()).update_column("x", DoubleType())
    with table.load().update_schema() as schema:
        schema.rename_column("b", "a").add_column("gone", StringType()).add_column(("s", "q"), LongType())
    table.write(rows(local, a=["new"], n=[2**40], gone=["new"]))
    plan = make_plan(platform, table.connections)
    expected = [
        ("was a", "was b", {"r": 1, "q": None}, 7, 0.5, None),
        (None, "new", None, 2**40, None, "new"),
    ]
    assert table.collect(plan) == table.rows() == expected
    old = (col("a") == "was b") & (col("n") == 7) & (col("x") == 0.5) & col("gone").is_null()
    assert [r.c for r in table.read(plan).filter(old).collect()] == ["was a"]


def test_files_without_field_ids_go_by_the_name_mapping(local, table, tmp_path):
    old = pa.table({"id": [1], "s": [{"a": [2]}], "gone": [3]})
    pq.write_table(old, tmp_path / "added.parquet")
    table.create(old.schema).add_files([str(tmp_path / "added.parquet")])
    table.load().update_schema().rename_column("id", "key").rename_column("s.a", "b").delete_column(
        "gone"
    ).commit()
    table.write(rows(local, key=[4], new=[5]), add_columns=True)
    assert table.collect(local) == table.rows() == [(1, {"b": [2]}, None), (4, None, 5)]


def test_a_file_that_lacks_a_required_column_is_an_error(local, table):
    from pyiceberg.types import LongType

    table.write(rows(local, id=[1]))
    table.load().update_schema(allow_incompatible_changes=True).add_column(
        "v", LongType(), required=True
    ).commit()
    with pytest.raises(WayangError, match='lacks the required column "v"'):
        table.collect(local)


def test_partition_evolution(local, table):
    from pyiceberg.transforms import DayTransform

    at = [datetime(2024, 1, day, 5) for day in (1, 2, 3)]
    table.write(rows(local, id=[1, 2], city=["x", "x"], at=at[:2]), partition_by="city")
    table.load().update_spec().remove_field("city").add_field("at", DayTransform()).commit()
    table.write(rows(local, id=[3], city=["y"], at=at[2:]))
    assert ids(table.read(local).filter(col("city") == "y")) == [3]
    assert files_read(local) == (1, 1)
    table.write(rows(local, id=[4], city=["z"], at=[datetime(2024, 1, 2, 23)]), mode="overwrite_partitions")
    assert [row[0] for row in table.rows()] == ids(table.read(local)) == [1, 3, 4]


TRANSFORMED = pa.table(
    {
        "id": [-11, 0, 9, 2**40, None],
        "small": pa.array([-1, 0, 1, 34, None], pa.int32()),
        "name": ["", "é", "abc", "abd", None],
        "money": pa.array([Decimal("-0.05"), Decimal("10.65"), 0, 1, None], pa.decimal128(9, 2)),
        "day": [date(1969, 12, 31), date(1970, 1, 1), date(2024, 2, 29), date(1900, 6, 1), None],
        "at": [
            *(
                datetime(*parts, tzinfo=UTC)
                for parts in [(1969, 12, 31, 23, 59), (1970, 1, 1), (2024, 3, 1, 5), (1950, 1, 1)]
            ),
            None,
        ],
        "bytes": [b"", b"\xff\x00\x01", b"ab", b"abc", None],
    }
)


@pytest.mark.parametrize(
    "partition_by",
    [
        [
            "year(day)",
            "hour(at)",
            "bucket(16, id)",
            "truncate(2, name)",
            "truncate(50, money)",
            "bucket(3, bytes)",
        ],
        [
            "months(day)",
            "day(at)",
            "truncate(10, id)",
            "bucket(name, 7)",
            "bucket(5, money)",
            "truncate(2, bytes)",
        ],
        ["day(day)", "month(at)", "bucket(9, small)", "bucket(9, at)", "bucket(9, day)", "bytes"],
    ],
)
def test_each_row_lands_in_the_partition_that_pyiceberg_computes(local, table, partition_by):
    from pyiceberg.partitioning import partition_record_value

    table.write(local.load_collection(TRANSFORMED), partition_by=partition_by)
    loaded = table.load()
    tasks = list(loaded.scan().plan_files())
    assert len(tasks) == 5
    for task in tasks:
        [row] = pq.ParquetFile(task.file.file_path.removeprefix("file://")).read().to_pylist()
        for position, part in enumerate(loaded.spec().fields):
            source = loaded.schema().find_field(part.source_id)
            value = partition_record_value(part, row[source.name], loaded.schema())
            assert task.file.partition[position] == part.transform.transform(source.field_type)(value), part
    assert table.rows() == sorted_rows(TRANSFORMED.to_pylist())
    for name in TRANSFORMED.schema.names:
        assert table.read(local).filter(col(name) == TRANSFORMED[name][0].as_py()).count().collect() == [1], (
            name
        )


def test_transforms_prune_and_name_the_partitions_to_overwrite(make_plan, platform, table):
    plan = make_plan(platform, table.connections)
    at = [datetime(2024, 1, 1) + timedelta(hours=n) for n in range(72)]
    table.write(rows(plan, id=range(72), at=at), partition_by=["day(at)", "bucket(2, id)"])
    total = len(table.live_files())
    assert ids(table.read(plan).filter(col("at").between(at[24], at[47]))) == list(range(24, 48))
    assert files_read(plan) == (2, total - 2) == (2, 4)
    assert ids(table.read(plan).filter(col("id") == 30)) == [30]
    assert files_read(plan) == (1, 5)
    table.write(rows(plan, id=range(100, 124), at=at[24:48]), mode="overwrite_partitions")
    assert [row[0] for row in sorted(table.rows())] == [*range(24), *range(48, 72), *range(100, 124)]


def test_pyiceberg_prunes_by_our_statistics(local, table):
    for start in (0, 10):
        table.write(rows(local, id=[start, start + 5], name=[f"{start}" * 40, None]))
    for condition in ("id = 15", f"name = '{'10' * 40}'"):
        scan = table.load().scan(row_filter=condition)
        assert (len(list(scan.plan_files())), scan.to_arrow().num_rows) == (1, 1)
    assert table.load().current_snapshot().summary["total-records"] == "4"


def test_a_table_of_format_1_with_uuids_and_fixed_bytes(local, table):
    key = uuid.UUID(int=2**127 + 5)
    table.create(
        pa.schema({"id": pa.int64(), "key": pa.uuid(), "code": pa.binary(2)}),
        properties={"format-version": "1"},
    )
    table.write(rows(local, id=[1, 2], key=[str(key), None], code=[b"ab", None]))
    table.write(rows(local, id=[2], code=[b"cd"]), mode="upsert", keys="id")
    assert table.rows() == [(1, key, b"ab"), (2, None, b"cd")]
    assert table.load().format_version == 1
    with pytest.raises(WayangError, match='"code"'):
        table.write(rows(local, id=[3], code=[b"abc"]))


def test_uuids_are_text_in_partitions_filters_and_lists(local, table):
    from pyiceberg.expressions import EqualTo
    from pyiceberg.transforms import BucketTransform

    keys = [uuid.UUID(int=n << 120) for n in (0, 1, 200)]
    created = table.create(
        pa.schema({"id": pa.int64(), "a": pa.uuid(), "b": pa.uuid(), "all": pa.list_(pa.uuid())})
    )
    created.update_spec().add_identity("a").add_field("b", BucketTransform(100)).commit()
    written = [{"id": n, "a": str(key), "b": str(key), "all": [str(key), None]} for n, key in enumerate(keys)]
    for _ in range(2):
        table.write(local.load_collection(written), mode="overwrite_partitions")
    assert table.collect(local) == sorted_rows(written)
    for condition in (f"a = '{keys[2]}'", EqualTo("b", keys[2])):
        assert ids(table.read(local, filter_expressions=condition)) == [2]
        assert files_read(local) == (1, 2)
    buckets = {task.file.partition[1] for task in table.load().scan().plan_files()}
    assert buckets == set(map(BucketTransform(100).transform(created.schema().find_type("b")), keys))
    assert ids(table.read(local).filter(col("b") == "no UUID")) == []
    for name, value in (("a", "no UUID"), ("all", ["no UUID"])):
        with pytest.raises(WayangError, match=f'"{name}".*UUID'):
            table.write(local.load_collection([{name: value}]))


def test_a_catalog_in_memory(make_plan, tmp_path):
    from pyiceberg.catalog import load_catalog

    catalog, plan = load_catalog("memory", type="in-memory", warehouse=str(tmp_path)), make_plan()
    catalog.create_namespace("marts")
    catalog.create_table("marts.t", pa.schema({"id": pa.int64()})).append(pa.table({"id": [1]}))
    rows(plan, id=[2]).write_iceberg_table(catalog, "marts.t")
    catalog.load_table("marts.t").append(pa.table({"id": [3]}))
    assert ids(plan.read_iceberg_table(catalog, "marts.t")) == [1, 2, 3]


def test_many_small_manifests_are_merged(local, table):
    few = {"commit.manifest.min-count-to-merge": 3}
    for n in range(5):
        table.write(rows(local, x=[n / 10], id=[n]), partition_by="x", properties=few)
    assert [row.id for row in table.read(local).collect()] == [*range(5)]
    loaded = table.load()
    assert len(loaded.current_snapshot().manifests(loaded.io)) == 3
    assert table.collect(local) == table.rows() == [(n / 10, n) for n in range(5)]


def test_a_pyiceberg_catalog_or_a_metadata_file_stands_for_a_connection(make_plan, platform, table):
    plan = make_plan(platform)
    rows(plan, id=[1]).write_iceberg_table(table.catalog, "marts.t")
    assert ids(plan.read_iceberg_table(table.catalog, "marts.t")) == [1]
    assert ids(plan.read_iceberg_table(None, table.load().metadata_location)) == [1]


def test_nested_namespaces_are_created(local, table):
    rows(local, id=[1]).write_iceberg_table("warehouse", "a.b.t")
    assert table.catalog.load_table("a.b.t").scan().to_arrow().to_pydict() == {"id": [1]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("warehouse", "marts.tt"), 'no table marts.tt.*Did you mean "marts.t"'),
        (("warehouse", "nowhere.t"), 'Nor is there a namespace "nowhere"'),
        (("warehouse", "t"), "named with its namespace"),
        (("warehous", "marts.t"), "warehous"),
        ((5, "marts.t"), "connection id or a PyIceberg catalog"),
        ((None, "/no/such/table"), "neither a metadata file"),
        (("warehouse", "marts.t", "id >"), "Cannot read the filter"),
        (("warehouse", "marts.t", "idd > 1"), 'No column "idd"'),
        (("warehouse", "marts.t", lambda row: True), "For a function, use .filter"),
        (("warehouse", "marts.t", None, ["idd"]), 'No column "idd"'),
        (("warehouse", "marts.t", None, None, 1, "2024-01-01"), "not both"),
        (("warehouse", "marts.t", None, None, None, "yesterday"), "as_of must be"),
    ],
)
def test_bad_reads(local, table, arguments, message):
    table.create(pa.schema({"id": pa.int64()}))
    with pytest.raises(WayangError, match=message):
        local.read_iceberg_table(*arguments).collect()


@pytest.mark.parametrize("pattern", ["data/*.parquet", "metadata/*-m0.avro", "metadata/snap-*.avro"])
@pytest.mark.parametrize("harm", ["removed", "cut"])
def test_a_missing_or_damaged_file_is_named(local, table, pattern, harm):
    table.write(rows(local, id=[1]))
    [path] = table.folder.glob(pattern)
    path.unlink() if harm == "removed" else path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(WayangError, match=path.name):
        table.collect(local)


@pytest.mark.parametrize("suffix", [".metadata.json", ".gz.metadata.json", ".metadata.json.gz"])
def test_a_version_hint_that_lags_is_followed_to_the_newest_file(make_plan, table, suffix):
    plan, folder = make_plan("local", table.connections), table.folder / "metadata"
    for n in (1, 2, 3):
        table.write(plan.load_collection([{"n": n}]))
        content = (folder / table.load().metadata_location.rpartition("/")[2]).read_bytes()
        (folder / f"v{n}{suffix}").write_bytes(gzip.compress(content) if "gz" in suffix else content)
    (folder / "version-hint.text").write_text("1\n")
    assert plan.read_iceberg_table(None, table.folder).count().collect() == [3]
    assert plan.read_iceberg_table(None, folder / f"v2{suffix}").count().collect() == [2]
    (folder / "version-hint.text").write_text("7")
    with pytest.raises(WayangError, match=r"no file .*v7\.metadata\.json"):
        plan.read_iceberg_table(None, table.folder).collect()


@pytest.mark.parametrize("expirer", ["ours", "theirs"])
def test_time_travel_to_an_expired_snapshot_does_not_give_an_older_one(local, table, expirer):
    first, second, _ = (table.write(rows(local, id=[n]), mode="overwrite")["snapshot_id"] for n in (1, 2, 3))
    then = table.load().snapshot_by_id(second).timestamp_ms
    table.load().manage_snapshots().create_tag(first, "first").commit()
    if expirer == "ours":
        table.handle(local).expire(timedelta(0))
        assert table.load().snapshot_as_of_timestamp(then) is None
    else:
        table.load().maintenance.expire_snapshots().by_id(second).commit()
    with pytest.raises(WayangError, match="may have expired"):
        table.collect(local, as_of=then)
    assert table.collect(local, snapshot_id=first) == [(1,)]


def assert_pyiceberg_can_alter(table):
    """It checks the names of all past partitions, as Java does whenever it loads a table."""
    from pyiceberg.types import LongType

    table.load().update_schema().add_column("later", LongType()).commit()


def test_a_new_column_cannot_take_a_partitions_name(local, table):
    table.write(rows(local, at=[datetime(2024, 1, 1)]), partition_by="day(at)")
    for options in ({"add_columns": True}, {"mode": "overwrite", "replace_schema": True}):
        with pytest.raises(WayangError, match='has or had a partition "at_day"'):
            table.write(rows(local, at=[datetime(2024, 1, 2)], at_day=["Tuesday"]), **options)
    assert_pyiceberg_can_alter(table)


@pytest.mark.parametrize("between", [[], [{"id": [0]}]], ids=["retyped", "dropped and brought back"])
def test_a_replaced_partition_column_keeps_its_id(local, table, between):
    first = table.write(rows(local, id=[1], day=["x"]), partition_by="day")["snapshot_id"]
    options, days = {"mode": "overwrite", "replace_schema": True}, [date(2024, 1, 1), date(2024, 1, 2)]
    for columns in between:
        table.write(rows(local, **columns), **options)
    assert table.write(rows(local, id=[2, 3], day=days), partition_by="day", **options)["deleted"] == 1
    assert ids(table.read(local).filter(col("day") == days[1])) == [3]
    assert table.load().scan("day = '2024-01-02'").to_arrow()["id"].to_pylist() == [3]
    assert table.collect(local, snapshot_id=first) == [(1, "x")]
    assert_pyiceberg_can_alter(table)


def test_a_dotted_name_that_is_also_a_structs_field_is_refused(local, table):
    with pytest.raises(WayangError, match=r"a dot in its name.*a\.b.*Rename one"):
        table.write(rows(local, **{"a.b": [1], "a": [{"b": 2}]}))


def test_a_file_that_is_listed_twice_is_not_rewritten_once(local, table, tmp_path):
    pq.write_table(data := pa.table({"id": [1, 2]}), path := tmp_path / "twice.parquet")
    table.create(data.schema)
    for _ in range(2):
        table.load().add_files([str(path)], check_duplicate_files=False)
    with pytest.raises(WayangError, match=r"twice\.parquet more than once"):
        table.handle(local).delete(col("id") == 1)
    assert table.rows() == [(1,), (1,), (2,), (2,)]


def test_the_box_around_a_shape_is_no_range_of_its_bytes():
    from pyiceberg.manifest import DataFile
    from pyiceberg.partitioning import PartitionSpec
    from pyiceberg.schema import Schema
    from pyiceberg.types import GeometryType, NestedField

    from wayang_airflow.storage.tables.iceberg.ranges import Ranges
    from wayang_airflow.storage.tables.iceberg.schemas import fields_of

    schema, corner = Schema(NestedField(1, "shape", GeometryType())), {1: bytes(16)}
    file = DataFile.from_args(record_count=1, lower_bounds=corner, upper_bounds=corner)
    file.spec_id = 0
    ranges = Ranges(schema, fields_of(schema.fields, None, "t"), {0: PartitionSpec()})
    found = ranges.of_file(file, ["shape"])["shape"]
    assert (found.minimum, found.maximum) == (None, None)
