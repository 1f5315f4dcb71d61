"""Tables that Spark, Databricks and others wrote, from the test suites of DuckDB and delta-rs."""

import csv
import json
import shutil
from datetime import datetime, timedelta
from uuid import UUID
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.catalogs import DeltaTable, sorted_rows
from wayang_airflow import col, lit

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("parquet_in_duckdb")]

LINEITEM = "iceberg/data/iceberg/generated_spec2_0_001"
PERSISTENT = "iceberg/data/persistent"


def listed(folder):
    with open(folder / "manifest.tsv") as lines:
        return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


def in_any_order(table):
    return table.schema.names, sorted_rows(table.to_pylist())


def expected_in(folder, like):
    """The rows that come with a table. Spark wrote their instants without a zone."""
    parts = [pq.read_table(path, coerce_int96_timestamp_unit="us") for path in folder.glob("*.parquet")]
    return pa.concat_tables(parts).select(like.schema.names).cast(like.schema)


def as_ours(table, schema):
    rows = table.to_pylist()
    return pa.Table.from_pylist(
        [{k: str(v) if isinstance(v, UUID) else v for k, v in r.items()} for r in rows], schema
    )


def test_every_delta_table(plan, shared_data):
    import deltalake

    entries = listed(shared_data / "delta")
    assert len(entries) == 21
    for entry in entries:
        folder = shared_data / "delta" / entry["table"]
        found = plan.read_delta_table(folder).to_arrow()
        assert found.num_rows == int(entry["true_rows"]), entry["table"]
        if (folder.parent / "expected").is_dir():
            expected = expected_in(folder.parent / "expected", found)
        else:
            expected = pa.table(deltalake.DeltaTable(folder).scan())
        if "data-reader-partition-values" in entry["table"]:
            # This partition value has no zone. It was written in California, and we take it as UTC.
            moved = [at and at - timedelta(hours=7) for at in expected["as_timestamp"].to_pylist()]
            position = expected.schema.get_field_index("as_timestamp")
            expected = expected.set_column(
                position, "as_timestamp", pa.array(moved, found.schema[position].type)
            )
        assert in_any_order(found) == in_any_order(expected), entry["table"]


def test_every_iceberg_table(plan, shared_data, monkeypatch):
    from pyiceberg.table import StaticTable

    entries = listed(shared_data / "iceberg")
    assert len(entries) == 7
    found = {
        entry["metadata"].split("/")[-3]: plan.read_iceberg_table(
            None, shared_data / "iceberg" / entry["metadata"]
        ).to_arrow()
        for entry in entries
    }
    assert [table.num_rows for table in found.values()] == [6592, 2, 3, 6, 10000, 3, 2]

    lineitem = found["pyspark_iceberg_table"]
    expected = expected_in(shared_data / LINEITEM / "expected_results/last/data", lineitem)
    assert in_any_order(lineitem) == in_any_order(expected)
    assert sorted(found["mytable"]["id"].to_pylist()) == [4, 5]
    assert sorted(found["mytable_partitioned"]["id"].to_pylist()) == [1, 4, 5]
    assert found["t1"]["b"].null_count == 10000
    assert sorted_rows(found["partition_timestamptz"].to_pylist()) == [
        (datetime(2023, 5, 15, 14, 30, 45, tzinfo=ZoneInfo("UTC")), 12345, "click"),
        (datetime(2023, 8, 22, 9, 15, 20, tzinfo=ZoneInfo("UTC")), 67890, "purchase"),
    ]

    monkeypatch.chdir(shared_data / "iceberg")
    for entry in entries[3:6]:
        ours, theirs = found[entry["metadata"].split("/")[-3]], StaticTable.from_metadata(entry["metadata"])
        assert in_any_order(ours) == in_any_order(as_ours(theirs.scan().to_arrow(), ours.schema))


def test_each_snapshot_of_a_table_with_position_deletes(make_plan, shared_data):
    folder = shared_data / LINEITEM / "pyspark_iceberg_table"
    snapshots = json.loads((folder / "metadata/v9.metadata.json").read_text())["snapshots"]
    reads = (make_plan().read_iceberg_table(None, folder, snapshot_id=s["snapshot-id"]) for s in snapshots)
    assert [rows.count().collect()[0] for rows in reads] == [6005, 6005, 7690, 7690, 6592, 6592, 6592]


def test_equality_deletes_apply_by_columns_that_are_not_asked_for(make_plan, shared_data):
    folder = shared_data / PERSISTENT / "equality_deletes/warehouse/mydb/mytable"
    assert make_plan().read_iceberg_table(None, folder, projection_columns=["bir"]).count().collect() == [2]


@pytest.mark.parametrize("name", ["dv-with-columnmapping", "dv-partitioned-with-checkpoint"])
def test_writing_a_delta_table_with_deletion_vectors(make_plan, shared_data, tmp_path, name):
    table, plan = DeltaTable(tmp_path), make_plan()
    shutil.copytree(
        shared_data / "delta/kernel" / name / "delta", table.folder, copy_function=shutil.copyfile
    )
    old = table.arrow().to_pylist()
    changed = table.read(plan).filter(col("col1") % 2 == 0).with_columns(col2=lit("new"), added=lit(1))
    table.write(changed, mode="upsert", keys="col1", add_columns=True)
    table.write(changed.limit(0), mode="overwrite", where=col("part") == 3)
    expected = [
        {**row, "added": None} if row["col1"] % 2 else {**row, "col2": "new", "added": 1}
        for row in old
        if row["part"] != 3
    ]
    assert table.rows() == table.collect(plan) == sorted_rows(expected)


@pytest.mark.parametrize("mode", ["id", "name"])
def test_writing_nested_columns_under_column_mapping(make_plan, shared_data, tmp_path, mode):
    table, plan = DeltaTable(tmp_path), make_plan()
    source = shared_data / f"delta/kernel/table-with-columnmapping-mode-{mode}/delta"
    shutil.copytree(source, table.folder, copy_function=shutil.copyfile)
    old = table.rows()
    table.write(table.read(plan))
    assert table.rows() == table.collect(plan) == sorted_rows(old * 2)


def test_writing_an_iceberg_table_with_deletes(make_plan, shared_data, iceberg_table, tmp_path, monkeypatch):
    place = "data/persistent/equality_deletes/warehouse/mydb/mytable_partitioned"
    shutil.copytree(shared_data / "iceberg" / place, tmp_path / place, copy_function=shutil.copyfile)
    monkeypatch.chdir(tmp_path)
    iceberg_table.catalog.create_namespace("marts")
    iceberg_table.catalog.register_table("marts.t", f"{place}/metadata/v6.metadata.json")
    plan = make_plan(connections=iceberg_table.connections)
    old = iceberg_table.read(plan).sort("id").collect()
    new = [{**old[0].as_dict(), "id": id, "bir": None} for id in (1, 2, 3)]
    iceberg_table.write(plan.load_collection(new), mode="upsert", keys="id")
    assert iceberg_table.collect(plan) == sorted_rows([*new, *old[1:]])
