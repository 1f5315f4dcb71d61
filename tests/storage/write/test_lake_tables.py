"""What only Iceberg and Delta tables have: files to spare, partitions of their own and columns to add."""

from datetime import datetime

import pyarrow as pa
import pytest

from tests.storage.write.targets import LAKE_TABLES, on, rows
from wayang_airflow import StorageError, WayangError, col, lit


@on(*LAKE_TABLES)
def test_upsert_rewrites_only_the_files_that_it_touches(attempt, target):
    plan = attempt()
    target.write(rows(plan, a=[1, 1, 9], b=[1, 9, 1], v=[0, 0, 0]))
    untouched = target.live_files()
    target.write(rows(plan, a=[2, 5], b=[2, 5], v=[0, 0]))
    target.write(rows(plan, a=[5, 9], b=[5, 9], v=[1, 1]), mode="upsert", keys=["a", "b"])
    assert untouched < target.live_files()
    assert target.rows() == [(1, 1, 0), (1, 9, 0), (2, 2, 0), (5, 5, 1), (9, 1, 0), (9, 9, 1)]


@on(*LAKE_TABLES)
def test_upsert_moves_a_row_between_partitions_and_keeps_absent_columns(attempt, target):
    plan = attempt()
    target.write(rows(plan, k=[1, 2], city=["x", "y"], tags=[["a"], ["b"]]), partition_by="city")
    target.write(rows(plan, k=[3, 1], city=["y", "y"]), mode="upsert", keys="k")
    target.write(rows(plan, k=[2], tags=[["c"]]), mode="upsert", keys="k")
    assert target.rows() == [(1, "y", ["a"]), (2, "y", ["c"]), (3, "y", None)]
    assert target.litter() == []


@pytest.mark.slow
@on(*LAKE_TABLES)
def test_upsert_over_many_batches(attempt, target):
    old = pa.table({"id": pa.array(range(300_000)), "kept": pa.array(range(300_000))})
    plan = attempt()
    target.write(plan.load_collection(old).with_columns(v=lit(0), p=col("id") % 3), partition_by="p")
    new = plan.load_collection(pa.table({"id": pa.array(range(0, 400_000, 4))})).with_columns(
        v=lit(1), p=col("id") % 3
    )
    target.write(new, mode="upsert", keys="id")
    expected = [
        (n, n if n < 300_000 else None, int(n % 4 == 0)) for n in range(400_000) if n < 300_000 or n % 4 == 0
    ]
    found = target.arrow().sort_by("id").to_pydict()
    assert list(zip(found["id"], found["kept"], found["v"])) == expected


@on(*LAKE_TABLES)
def test_new_columns_are_added_only_on_request(attempt, target):
    plan = attempt()
    target.write(rows(plan, id=[1]))
    wider = rows(plan, id=[2], at=[datetime(2024, 1, 1)], nested=[{"a": [1]}])
    with pytest.raises(WayangError, match=r'no column "at".*add_columns=True'):
        target.write(wider)
    target.write(wider, add_columns=True)
    expected = [(1, None, None), (2, datetime(2024, 1, 1), {"a": [1]})]
    assert target.rows() == target.collect(plan) == expected


@pytest.mark.parametrize("options", [{}, {"mode": "upsert", "keys": ["id"]}])
@on(*LAKE_TABLES)
def test_nested_fields_are_added_only_on_request(plan, target, options):
    def nested(ids, member):
        parts = {"c": [{"in": member}] * len(ids), "items": [[member]] * len(ids)}
        return plan.load_collection(pa.table({"id": ids, **parts}))

    old, new = {"n": "a", "tier": None}, {"n": "b", "tier": "g"}
    target.write(nested([1] + [2] * bool(options), {"n": "a"}))
    wider = nested([2], {"tier": "g", "n": "b"})
    with pytest.raises(WayangError, match=r'no field "c\.in\.tier".*add_columns=True'):
        target.write(wider, **options)
    target.write(wider, add_columns=True, **options)
    expected = [{"id": id, "c": {"in": member}, "items": [member]} for id, member in [(1, old), (2, new)]]
    assert target.read(plan).sort("id").to_arrow().to_pylist() == expected
    assert sorted(target.arrow().to_pylist(), key=lambda row: row["id"]) == expected


@on(*LAKE_TABLES)
def test_a_new_field_in_the_values_of_a_map(attempt, target):
    def row(plan, value):
        by_key = pa.array([[("k", value)]], pa.map_(pa.string(), pa.array([value]).type))
        return rows(plan, id=[len(value)], by_key=by_key)

    plan = attempt()
    target.write(row(plan, {"a": 1}))
    new = row(plan, {"a": 1, "b": 2})
    if target.kind == "delta":
        from deltalake import DeltaTable

        with pytest.raises(WayangError, match=r'values of the map "by_key".*mode="overwrite"'):
            target.write(new, add_columns=True)
        both = pa.array([[("k", {"a": 1, "b": b})] for b in (None, 2)], new.to_arrow()["by_key"].type)
        target.write(rows(plan, id=[1, 2], by_key=both), mode="overwrite", add_columns=True)
        assert pa.table(DeltaTable(target.folder).scan()).num_rows == 2
    else:
        target.write(new, add_columns=True)
    found = target.read(attempt()).sort("id").to_arrow()["by_key"].to_pylist()
    assert found == [[("k", {"a": 1, "b": b})] for b in (None, 2)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "overwrite_partitions"}, "no partitions to overwrite"),
        ({"partition_by": "id"}, "has no partitions, but partition_by asks for id"),
        ({"partition_by": "nope"}, 'No column "nope"'),
        ({"partition_by": "week(id)"}, "no partition transform"),
        ({"partition_by": "bucket(0, id)"}, "positive number"),
    ],
)
@on(*LAKE_TABLES)
def test_bad_partitions_change_nothing(attempt, target, options, message):
    target.write(rows(attempt(), id=[1], v=[1]))
    with pytest.raises(WayangError, match=message):
        target.write(rows(attempt(), id=[2], v=[2]), **options)
    assert target.rows() == [(1, 1)]


def test_a_delta_table_is_not_made_over_other_files(make_plan, tmp_path):
    rows = make_plan().load_collection([{"id": 1}])
    rows.write_parquet(tmp_path / "t")
    with pytest.raises(StorageError, match="is no Delta table, yet holds files"):
        rows.write_delta_table(tmp_path / "t")
    assert not (tmp_path / "t" / "_delta_log").exists()


@pytest.mark.parametrize("options", [{}, {"add_columns": True}, {"mode": "upsert", "keys": "id"}])
@on(*LAKE_TABLES)
def test_a_name_in_another_case_is_the_stored_one(attempt, platform, target, options):
    plan = attempt("run", platform=platform)
    partition_by = ["part", "bucket(2, id)"] if target.kind == "iceberg" else "part"
    target.write(rows(plan, id=[1], part=["a"], items=[[{"amount": 5}]]), partition_by=partition_by)
    target.write(rows(plan, ID=[2], Part=["b"], items=[[{"Amount": 6}]]), **options)
    assert target.rows() == [(1, "a", [{"amount": 5}]), (2, "b", [{"amount": 6}])]
