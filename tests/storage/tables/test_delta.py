import json
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from wayang_airflow import WayangError, col

pytestmark = pytest.mark.slow


@pytest.fixture
def table(delta_table):
    return delta_table


@pytest.fixture
def local(make_plan):
    return make_plan()


def rows(plan, **columns):
    return plan.load_collection(pa.table(columns))


def add_file(table, name, data, **members):
    pq.write_table(data, table.folder / name)
    size = (table.folder / name).stat().st_size
    table.commit({"add": {"path": name, "size": size, "partitionValues": {}, "dataChange": True, **members}})


def test_time_travel_and_projection(plan, local, table):
    assert table.write(rows(local, id=[1], v=["a"]))["version"] == 0
    assert table.write(rows(local, id=[2], w=["b"]), mode="overwrite", add_columns=True)["version"] == 1
    assert table.collect(plan, version=0) == [(1, "a")]
    assert table.collect(local, version="1", projection=["w", "id"]) == [("b", 2)]
    with pytest.raises(WayangError, match=r"no version 2\. Its newest is 1"):
        table.collect(local, version=2)


def test_our_checkpoints_hold_the_files_and_the_runs(make_plan, table):
    schema = pa.schema({"p": pa.string(), "n": pa.int64()})
    table.create(schema, partition_by=["p"], configuration={"delta.checkpointInterval": "2"})
    for run, p, n in [("a", None, 1), ("b", "x", 2), ("a", "y", 3)]:
        table.write(rows(make_plan(properties={"wayang.core.run-key": run}), p=[p], n=[n]))
        if n == 2:
            for version in (0, 1):
                (table.folder / f"_delta_log/{version:020}.json").unlink()
    assert table.rows() == table.collect(make_plan()) == [("x", 2), ("y", 3)]
    with pytest.raises(WayangError, match="The next that can be read is 2"):
        table.collect(make_plan(), version=1)


def test_deltalake_changes_and_vacuums_our_table(local, table):
    table.write(rows(local, id=[1, 2, 3], p=["a b", "a b", "5%"]), partition_by="p")
    table.write(rows(local, id=[4], p=["5%"]))
    table.load().delete("id = 1")
    table.load().update({"id": "id + 10"}, predicate="id > 3")
    table.load().vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    assert table.collect(local) == table.rows() == [(14, "5%"), (2, "a b"), (3, "5%")]


def test_a_local_timestamp_raises_the_protocol(local, table):
    table.write(rows(local, id=[1]))
    assert table.load().protocol().min_reader_version == 1
    table.write(rows(local, id=[2], at=[datetime(2024, 1, 1)]), add_columns=True)
    assert table.load().protocol().reader_features == ["timestampNtz"]


def test_columns_are_found_by_name_in_any_case(local, table):
    table.write(rows(local, id=[1], s=[{"a": 1}]))
    add_file(table, "converted.parquet", pa.table({"S": [{"A": 2}], "ID": pa.array([2], pa.int32())}))
    assert table.collect(local) == [(1, {"a": 1}), (2, {"a": 2})]


def test_mapping_by_name_ignores_the_ids_of_an_earlier_life(local, table):
    table.write(rows(local, a=[1], b=[2]))
    [metadata] = table.actions("metaData")
    schema = json.loads(metadata["schemaString"])
    for id, (field, name) in enumerate(zip(schema["fields"], "xy"), 1):
        mapping = {"delta.columnMapping.id": id, "delta.columnMapping.physicalName": field["name"]}
        field.update(name=name, metadata=mapping)
    metadata.update(schemaString=json.dumps(schema), configuration={"delta.columnMapping.mode": "name"})
    table.commit(table.features("columnMapping"), {"metaData": metadata})
    swapped = [pa.field(name, pa.int64(), metadata={"PARQUET:field_id": id}) for name, id in ("a2", "b1")]
    add_file(table, "old.parquet", pa.table([[3], [4]], schema=pa.schema(swapped)))
    assert table.collect(local, projection=["x", "y"]) == [(1, 2), (3, 4)]


@pytest.mark.parametrize("mark", ["", "\ufffd", "\x7f"])
def test_a_maximum_that_was_cut_does_not_prune(local, table, mark):
    table.write(rows(local, s=["a"]))
    start = "b" * 32
    statistics = {"numRecords": 1, "minValues": {"s": start}, "maxValues": {"s": start + mark}}
    add_file(table, "long.parquet", pa.table({"s": [start + "🙂"]}), stats=json.dumps(statistics))
    assert table.read(local).filter(col("s") == start + "🙂").count().collect() == [1]


def test_features_that_we_cannot_honour_are_refused(local, table):
    table.write(rows(local, id=[1]))
    table.commit(table.features("icebergCompatV2", reading=False))
    assert table.collect(local) == [(1,)]
    with pytest.raises(WayangError, match=r"Writing .* needs icebergCompatV2"):
        table.write(rows(local, id=[2]))
    table.commit(table.features("catalogManaged"))
    with pytest.raises(WayangError, match=r"Reading .* needs catalogManaged"):
        table.collect(local)


def test_the_tables_own_rules(local, table):
    table.write(rows(local, id=[1]))
    table.load().alter.set_table_properties({"delta.appendOnly": "true"})
    table.write(rows(local, id=[3]))
    with pytest.raises(WayangError, match="append-only"):
        table.write(rows(local, id=[4]), mode="overwrite")
    table.load().alter.add_constraint({"positive": "id > 0"})
    with pytest.raises(WayangError, match='the constraint "positive"'):
        table.write(rows(local, id=[-1]))
    assert table.rows() == [(1,), (3,)]


@pytest.mark.parametrize(
    ("columns", "partition_by", "message"),
    [
        ({"p": [""], "v": [1]}, "p", "empty text"),
        ({"p": [b"x"], "v": [1]}, "p", 'cannot be partitioned by "p"'),
        ({"p": [1]}, "p", "needs a column that it is not partitioned by"),
        ({"p": [1], "v": [1]}, "bucket(4, p)", "no partition transforms"),
        ({"v": [1], "V": [1]}, None, 'takes "v" and "V" for one column'),
    ],
)
def test_what_delta_cannot_hold(local, table, columns, partition_by, message):
    with pytest.raises(WayangError, match=message):
        table.write(rows(local, **columns), partition_by=partition_by)
    assert not table.exists()


def test_a_folder_that_is_no_table_and_a_damaged_log(local, table):
    with pytest.raises(WayangError, match=r"no Delta table.*read_parquet"):
        table.collect(local)
    for n in range(3):
        table.write(rows(local, id=[n]))
    middle = table.folder / f"_delta_log/{1:020}.json"
    middle.write_text(middle.read_text()[:-9])
    with pytest.raises(WayangError, match=f"{middle.name} is damaged"):
        table.collect(local)
    middle.unlink()
    with pytest.raises(WayangError, match="no longer has the commit 1"):
        table.collect(local)


def test_a_damaged_deletion_vector(local, table, shared_data):
    source = shared_data / "delta/delta-rs/table-with-dv-small"
    shutil.copytree(source, table.folder, copy_function=shutil.copyfile)
    [vector] = table.folder.glob("deletion_vector_*.bin")
    vector.write_bytes(vector.read_bytes()[:-5] + b"\x01" * 5)
    with pytest.raises(WayangError, match=r"deletion vector of .* is damaged"):
        table.collect(local)


def test_a_widened_column_and_timestamps_in_commits(local, table):
    table.write(rows(local, n=pa.array([1], pa.int32()), at=[date(2024, 1, 1)]))
    [metadata] = table.actions("metaData")
    widened = metadata["schemaString"].replace('"integer"', '"long"').replace('"date"', '"timestamp_ntz"')
    metadata.update(schemaString=widened, configuration={"delta.enableInCommitTimestamps": "true"})
    protocol = table.features("typeWidening", "timestampNtz")
    protocol["protocol"]["writerFeatures"] += ("inCommitTimestamp",)
    table.commit({"commitInfo": {"inCommitTimestamp": 2**45}}, protocol, {"metaData": metadata})
    table.write(rows(local, n=[2**40]))
    assert table.collect(local) == [(1, datetime(2024, 1, 1)), (2**40, None)]
    for condition in (col("at") >= datetime(2024, 1, 1), col("at") < datetime(2024, 1, 1, 1)):
        assert [r.n for r in table.read(local).filter(condition).collect()] == [1]
    assert table.actions("commitInfo")[-1]["inCommitTimestamp"] == 2**45 + 1


@pytest.mark.parametrize(("reader", "writer"), [(1, 2), (1, 6), (2, 5)])
def test_listing_the_features_keeps_column_mapping_in_both_lists_or_neither(reader, writer):
    from wayang_airflow.storage.tables.delta.protocol import with_feature

    listed = with_feature({"minReaderVersion": reader, "minWriterVersion": writer}, "timestampNtz")
    for features in (listed["readerFeatures"], listed["writerFeatures"]):
        assert features.count("columnMapping") == (reader == 2)


def with_member(table, member, *features):
    """Puts a column before the others, as Spark would describe it."""
    [metadata] = table.actions("metaData")
    schema = json.loads(metadata["schemaString"])
    schema["fields"].insert(0, {"nullable": True, "metadata": {}, **member})
    table.commit(table.features(*features), {"metaData": {**metadata, "schemaString": json.dumps(schema)}})


@pytest.mark.parametrize("kind", ["variant", {"type": "array", "elementType": "variant"}])
def test_a_variant_column_is_in_the_way_only_when_it_is_read(local, table, kind):
    table.write(rows(local, id=[1]))
    with_member(table, {"name": "v", "type": kind}, "variantType", "variantShredding")
    shredded = {"metadata": b"\x01\x00\x00", "value": b"\x00", "typed_value": 5}
    add_file(
        table, "spark.parquet", pa.table({"v": [shredded if kind == "variant" else [shredded]], "id": [2]})
    )
    assert table.collect(local, projection=["id"]) == [(1,), (2,)]
    assert table.read(local).count().collect() == [2]
    for job in (table.read(local), table.read(local).filter(col("v").is_null()).select("id")):
        with pytest.raises(WayangError, match=r'"v" of .* variant.*Select the other columns'):
            job.collect()
    with pytest.raises(WayangError, match=r'"v" of .* variant.*Write the table with'):
        table.write(rows(local, id=[3]))


def test_a_user_defined_type_reads_as_what_its_files_hold(local, table):
    table.write(rows(local, id=[1]))
    stored = {"type": "array", "elementType": "double", "containsNull": False}
    with_member(table, {"name": "at", "type": {"type": "udt", "class": "x.PointUDT", "sqlType": stored}})
    add_file(table, "spark.parquet", pa.table({"at": [[1.5, 2.0]], "id": [2]}))
    table.write(rows(local, id=[3], at=[[0.5]]))
    assert table.collect(local) == [(None, 1), ([0.5], 3), ([1.5, 2.0], 2)]


@pytest.mark.parametrize(
    "values",
    [
        [1, 2, 3],
        ["a", "b", "c"],
        [0.1, 0.2, 0.3],
        [Decimal(f"{n}.25") for n in (1, 2, 3)],
        [date(2024, 1, n) for n in (1, 2, 3)],
        [datetime(2024, 1, n, microsecond=999) for n in (1, 2, 3)],
        [datetime(2024, 1, n, microsecond=999, tzinfo=UTC) for n in (1, 2, 3)],
    ],
    ids=lambda values: repr(values[0]),
)
def test_a_checkpoint_with_only_typed_statistics_prunes(local, table, values):
    data = pa.table({"v": values})
    typed = {"delta.checkpoint.writeStatsAsJson": "false", "delta.checkpoint.writeStatsAsStruct": "true"}
    table.create(data.schema, configuration=typed)
    for n in range(3):
        table.append_elsewhere(data.slice(n, 1))
    table.forget_history()
    for path in table.folder.glob("*.parquet"):
        if pq.read_table(path)["v"].to_pylist() != values[1:2]:
            path.unlink()
    assert [row.v for row in table.read(local).filter(col("v") == values[1]).collect()] == values[1:2]


@pytest.mark.parametrize("hint", [b"", b'{"vers', b'{"version":1}', b'{"version":3}', b'{"version":99}'])
def test_a_wrong_hint_of_the_last_checkpoint_does_no_harm(local, table, hint):
    for n in range(5):
        table.write(rows(local, id=[n]))
        if n == 2:
            table.load().create_checkpoint()
    (table.folder / "_delta_log/_last_checkpoint").write_bytes(hint)
    assert table.collect(local) == [(n,) for n in range(5)]


def test_a_partitioned_table_is_read_without_importing_pandas(local, table):
    moment = datetime(2024, 1, 1)
    columns = {
        "n": [1],
        "small": pa.array([1], pa.int32()),
        "day": [moment.date()],
        "p": ["a"],
        "at": [moment],
    }
    table.write(rows(local, **columns), partition_by=["small", "day", "p"])
    program = f"""
import datetime, sys
from wayang_airflow import PlanBuilder, col
read = PlanBuilder().read_delta_table({table.target!r})
assert len(read.filter(col("at") >= {moment!r}).collect()) == 1
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("listed", ['["b"]', '[["b"]]'])
def test_a_clustered_table_keeps_its_columns_and_their_statistics(local, table, listed):
    table.write(rows(local, a=[1], b=[1]), properties={"delta.dataSkippingNumIndexedCols": 0})
    domain = {"domain": "delta.clustering", "configuration": f'{{"clusteringColumns":{listed}}}'}
    table.commit(
        table.features("clustering", "domainMetadata", reading=False),
        {"domainMetadata": {**domain, "removed": False}},
    )
    table.write(rows(local, a=[2], b=[3]))
    assert json.loads(table.actions("add")[-1]["stats"])["minValues"] == {"b": 3}
    replacing = {"mode": "overwrite", "replace_schema": True}
    with pytest.raises(WayangError, match="clustered, so it cannot be partitioned"):
        table.write(rows(local, a=[4], b=[4]), partition_by="a", **replacing)
    with pytest.raises(WayangError, match="clustered by a column that this write would drop"):
        table.write(rows(local, a=[4]), **replacing)


@pytest.mark.parametrize(
    ("name", "value"),
    [("appendOnly", "yes"), ("checkpointInterval", 0), ("logRetentionDuration", "interval 1 month")],
)
def test_a_property_that_spark_could_not_read_is_refused(local, table, name, value):
    with pytest.raises(WayangError, match=f'{name} cannot be "{value}".*Give '):
        table.write(rows(local, id=[1]), properties={f"delta.{name}": value})


def test_the_tables_codec_is_followed(local, table):
    table.write(rows(local, id=[1]), properties={"delta.parquet.compression.codec": "ZSTD"})
    [path] = table.folder.glob("*.parquet")
    assert pq.read_metadata(path).row_group(0).column(0).compression == "ZSTD"


def test_a_change_data_feed_keeps_its_own_column_names(local, table):
    with pytest.raises(WayangError, match='needs the name "_change_type"'):
        table.write(rows(local, _change_type=["x"]), properties={"delta.enableChangeDataFeed": True})


def test_a_table_with_a_generated_column_is_cleaned_with_its_compacted_log(local, table):
    for n in range(3):
        table.write(rows(local, id=[n]), mode="overwrite")
    generated = {"name": "twice", "type": "long", "metadata": {"delta.generationExpression": "id * 2"}}
    with_member(table, generated)
    (compacted := table.folder / f"_delta_log/{1:020}.{3:020}.compacted.json").touch()
    assert table.handle(local).expire(timedelta(0))["versions_removed"] == 3
    assert (len(list(table.folder.glob("*.parquet"))), compacted.exists()) == (1, False)


def test_the_change_data_feed_shows_just_the_rows_that_changed(local, table):
    def feed(result):
        found = pa.table(table.load().load_cdf(result["version"]).read_all()).to_pylist()
        return sorted((row["id"], row["p"], row["_change_type"]) for row in found)

    first = rows(local, id=[1, 2, 3, 4], p=["a b", "a b", "a b", None])
    table.write(first, partition_by="p", properties={"delta.enableChangeDataFeed": True})
    events = rows(local, id=[1, 2, 5], p=["c", None, "a b"], gone=[False, True, False])
    assert feed(table.write(events, mode="upsert", keys="id", delete_when="gone")) == [
        (1, "a b", "update_preimage"),
        (1, "c", "update_postimage"),
        (2, "a b", "delete"),
        (5, "a b", "insert"),
    ]
    assert feed(table.write(rows(local, id=[6, 7], p=["d", "d"]))) == [(6, "d", "insert"), (7, "d", "insert")]
    assert feed(table.handle(local).delete(col("id") == 6)) == [(6, "d", "delete")]
    assert feed(table.write(rows(local, id=[3]), mode="delete", keys="id")) == [(3, "a b", "delete")]
    assert table.handle(local).remove_orphans(timedelta(0))["files_removed"] == 0
    assert [row[0] for row in table.collect(local)] == [1, 4, 5, 7]
    table.handle(local).expire(timedelta(0))
    assert not list(table.folder.glob("_change_data/**/*.parquet"))
