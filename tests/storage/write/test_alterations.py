"""Writes that change a lake table's columns, partitions, properties or order, and that keep its own rules."""

import json
import random
import re
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.storage.write.targets import LAKE_TABLES, on, rows
from wayang_airflow import DataError, PlanError, StorageError, col


def stored(target):
    """The rows of each live file, in its order."""
    live = target.live_files()
    return [pq.ParquetFile(path).read() for path in target.folder.rglob("*.parquet") if path.name in live]


def properties(target):
    table = target.load()
    return table.properties if target.kind == "iceberg" else table.metadata().configuration


@on(*LAKE_TABLES)
def test_replace_schema_takes_the_columns_types_and_partitions(target, attempt):
    target.write(rows(attempt(), id=[1, 2], p=["a", "b"], gone=[1, 2]), partition_by="p", sort_by="gone")
    first, options = target.version(), {"mode": "overwrite", "replace_schema": True}
    new = target.read(attempt("run")).select("id", p=col("gone") * 1.5, q=col("p"))
    assert target.write(new, partition_by="q", **options)["deleted"] == 2
    assert target.records() in (
        [{"id": 1, "p": 1.5, "q": "a"}, {"id": 2, "p": 3.0, "q": "b"}][::way] for way in (1, -1)
    )
    target.write(rows(attempt(), id=[3], p=[0.5], q=["a"]), mode="overwrite_partitions")
    assert target.rows() == target.collect(attempt()) == [(2, 3.0, "b"), (3, 0.5, "a")]
    for _ in range(2):
        target.write(rows(attempt(), id=[4]), **options)
    assert (target.records(), target.litter()) == ([{"id": 4}], [])
    then = {"snapshot_id" if target.kind == "iceberg" else "version": first}
    assert target.collect(attempt(), **then) == [(1, "a", 1), (2, "b", 2)]
    with pytest.raises(PlanError, match='needs mode="overwrite"'):
        target.sink(replace_schema=True)


@on(*LAKE_TABLES)
def test_a_refresh_replaces_the_schema_when_its_plan_changes(target, attempt, tmp_path):
    pq.write_table(pa.table({"a": [1], "b": ["x"]}), source := tmp_path / "in.parquet")
    for column, value, how in [("a", 1, "full"), ("b", "x", "full"), ("b", "x", "unchanged")]:
        new = attempt().read_parquet(source).select(column)
        assert target.write(new, mode="refresh", replace_schema=True)["refresh"] == how
        assert target.records() == [{column: value}]


NARROW = {
    "n": pa.int32(),
    "x": pa.float32(),
    "d": pa.decimal128(3, 1),
    "s": pa.list_(pa.struct({"a": pa.int32()})),
}
WIDE = {
    "n": pa.int64(),
    "x": pa.float64(),
    "d": pa.decimal128(9, 1),
    "s": pa.list_(pa.struct({"a": pa.int64()})),
}
SMALL, LARGE = (1, 0.5, Decimal("1.5"), [{"a": 1}]), (2**40, 0.1, Decimal("12345.6"), [{"a": 2**41}])


def typed(plan, row, types):
    return plan.load_collection(pa.Table.from_pylist([dict(zip(types, row))], pa.schema(types)))


@pytest.mark.parametrize("options", [{}, {"mode": "upsert", "keys": "n"}])
@on(*LAKE_TABLES)
def test_types_are_widened_only_on_request(target, attempt, options):
    plan = attempt()
    target.write(typed(plan, SMALL, NARROW), partition_by="n")
    with pytest.raises(DataError, match='column "n"'):
        target.write(typed(plan, LARGE, WIDE), **options)
    result = target.write(typed(plan, LARGE, WIDE), widen_types=True, **options)
    assert (result["inserted"], result["deleted"]) == (1, 0)
    assert target.rows() == target.collect(plan) == [SMALL, LARGE]
    assert target.read(plan).filter(col("n") < 5).to_arrow().schema == pa.schema(WIDE)
    with pytest.raises(DataError, match='column "n"'):
        target.write(rows(plan, n=[0.5]), widen_types=True)


@on("delta")
def test_a_delta_table_that_allows_widening_keeps_its_files(target, attempt):
    plan = attempt()
    target.write(typed(plan, SMALL, NARROW), properties={"delta.enableTypeWidening": True})
    target.write(typed(plan, LARGE, WIDE), widen_types=True)
    assert (target.collect(plan), target.actions("remove")) == ([SMALL, LARGE], [])
    assert "typeWidening" in target.actions("protocol")[-1]["readerFeatures"]
    noted = json.loads(target.actions("metaData")[-1]["schemaString"])["fields"][0]["metadata"]
    assert noted == {"delta.typeChanges": [{"fromType": "integer", "toType": "long"}]}


@on(*LAKE_TABLES)
def test_properties_are_set_with_the_rows(target, attempt):
    new, upsert = rows(attempt(), id=[1]), {"mode": "upsert", "keys": "id"}
    target.write(new, properties={"owner": "ann", "pii": False})
    target.write(new, properties={"owner": "bob", "days": 7}, **upsert)
    version = target.version()
    target.write(new, properties={"owner": "bob"}, **upsert)
    assert properties(target).items() >= {"owner": "bob", "pii": "false", "days": "7"}.items()
    reserved = "format-version" if target.kind == "iceberg" else "delta.columnMapping.mode"
    for refused in ({reserved: "1"}, {"wayang.state": ""}, {"owner": None}):
        with pytest.raises(PlanError, match=next(iter(refused))):
            target.write(new, properties=refused)
    assert (target.version(), target.rows()) == (version, [(1,)])


@pytest.mark.parametrize("held", [1 << 20, 4000])
@on(*LAKE_TABLES)
def test_sort_by_orders_each_file(target, attempt, monkeypatch, held):
    monkeypatch.setattr("wayang_airflow.storage.files.writing.resources._MOST_HELD", held)
    chance = random.Random(1)
    given = [(n % 2, chance.choice([*"abc", None]), chance.randrange(99)) for n in range(1500)]
    new = rows(attempt(), **dict(zip(("p", "city", "n"), zip(*given))))
    target.write(new, partition_by="p", sort_by=["city", "n desc"])
    found = [list(zip(file["city"].to_pylist(), file["n"].to_pylist())) for file in stored(target)]
    ordered = sorted(given, key=lambda row: (row[1] or "z", -row[2]))
    assert sorted(found, key=str) == sorted(
        ([row[1:] for row in ordered if row[0] == p] for p in (0, 1)), key=str
    )
    with pytest.raises(PlanError, match='No column "cty" to sort'):
        target.write(new, sort_by="cty")


@pytest.mark.parametrize("options", [{}, {"mode": "upsert", "keys": "k", "sequence_by": "at"}])
@on("iceberg", "delta")
def test_a_new_column_with_no_type_is_added_once_it_has_one(target, attempt, options):
    for k, value in enumerate([None, None, "0042"]):
        new = rows(attempt(f"day {k}"), k=[k], at=[1], code=[value], parts=[[{"n": k, "code": value}]])
        target.write(new, add_columns=True, **options)
    found = sorted((r["k"], r["code"], r["parts"][0]["code"]) for r in target.records())
    assert found == [(0, None, None), (1, None, None), (2, "0042", "0042")]


@on("delta")
def test_a_delta_tables_target_file_size_is_followed(target, attempt):
    plan = attempt()  # on Spark, each task writes a file
    for size, merged in (("1kb", 0), ("1048576", 4)):
        for _ in range(2):
            target.write(rows(plan, n=[*range(500)]), properties={"delta.targetFileSize": size})
        assert target.handle(plan).compact()["files_removed"] == merged


@on("iceberg")
def test_an_iceberg_tables_own_order_is_followed(target, plan):
    from pyiceberg.table.sorting import NullOrder
    from pyiceberg.transforms import IdentityTransform, MonthTransform

    target.write(rows(plan, day=[date(2020, 1, 1)], n=[0]), sort_by="n")
    assert [field.source_id for field in target.load().sort_order().fields] == [2]
    with target.load().update_sort_order() as order:
        order.desc("day", MonthTransform(), NullOrder.NULLS_FIRST).asc("n", IdentityTransform())
    days = [date(2024, 1, 9), date(2024, 2, 1), None, date(2024, 1, 1)]
    target.write(rows(plan, day=days, n=[1, 2, 3, 4]), mode="upsert", keys="n")
    files = [file["n"].to_pylist() for file in stored(target)]
    assert sum(map(len, files)) == 5
    assert all(file == sorted(file, key=[3, 2, 1, 4, 0].index) for file in files)
    ids = {task.file.record_count: task.file.sort_order_id for task in target.load().scan().plan_files()}
    assert ids == {1: 1, 4: 2}


@on("iceberg")
def test_a_file_names_no_order_that_is_not_the_tables(target, attempt):
    plan = attempt()
    target.write(rows(plan, x=[0.0]))
    target.write(rows(plan, x=[1.0, None, float("nan"), 2.0]), sort_by="x desc")
    assert {task.file.sort_order_id for task in target.load().scan().plan_files()} == {None}
    assert "[nan, 2.0, 1.0, None]" in [str(file["x"].to_pylist()) for file in stored(target)]


@on("iceberg")
def test_a_name_mapping_grows_with_the_columns(target, attempt, tmp_path):
    def add_file(name, **columns):
        pq.write_table(pa.table(columns), tmp_path / name)
        target.load().add_files([str(tmp_path / name)])

    target.write(rows(attempt(), id=[0], s=[{"a": 0}]))
    add_file("old.parquet", id=[1], s=[{"a": 1}])
    target.write(rows(attempt(), id=[2], s=[{"a": 2, "b": 2}], new=["x"]), add_columns=True)
    add_file("new.parquet", id=[3], s=[{"a": 3, "b": 3}], new=["y"])
    assert target.rows()[1:] == target.collect(attempt())[1:]
    assert target.rows()[1::2] == [(1, {"a": 1, "b": None}, None), (3, {"a": 3, "b": 3}, "y")]


@pytest.mark.parametrize(("partitioned", "folder"), [(True, "p=a/"), (False, "")])
@on("iceberg")
def test_the_object_storage_layout(target, attempt, partitioned, folder):
    layout = {"write.object-storage.enabled": True, "write.object-storage.partitioned-paths": partitioned}
    target.write(rows(attempt(), p=["a"], n=[1]), partition_by="p", properties=layout)
    [task] = target.load().scan().plan_files()
    assert re.search(rf"/data/([01]{{4}}/){{3}}[01]{{8}}/{folder}[^/]+$", task.file.file_path)
    assert target.rows() == [("a", 1)]


@on("delta")
def test_row_ids_are_never_given_twice(target, attempt):
    plan = attempt()
    target.create(pa.schema({"id": pa.int64()}), configuration={"delta.checkpointInterval": "2"})
    target.commit(target.features("rowTracking", "domainMetadata", "checkpointProtection", reading=False))
    target.write(rows(plan, id=[1, 2, 3]))
    adds = target.actions("add")
    for commit in target.folder.glob("_delta_log/*.json"):  # so that only the checkpoint tells
        commit.unlink()
    target.write(rows(plan, id=[2]), mode="delete", keys="id")
    target.write(rows(plan, id=[4]))
    ids = [(add["baseRowId"], add["defaultRowCommitVersion"]) for add in adds + target.actions("add")]
    assert ids == [(0, 2), (3, 3), (5, 4)]
    assert [gone["baseRowId"] for gone in target.actions("remove")] == [0]
    assert target.rows() == [(1,), (3,), (4,)]


@on("delta")
def test_check_constraints_are_kept_or_refused(target, plan, may_leave_files):
    target.write(rows(plan, id=[1], Tag=["a"]))

    def constrain(sql):
        target.commit(
            {"metaData": {**target.actions("metaData")[0], "configuration": {"delta.constraints.c": sql}}}
        )

    constrain("ID BETWEEN 1 AND 9 and (`tag` IN ('a', 'b') OR length(tag) > 3)")
    target.write(rows(plan, id=[2, 3], Tag=["b", "long"]))
    for id, tag in [(10, "a"), (4, "c"), (4, None)]:
        with pytest.raises(DataError, match='breaks the constraint "c"'):
            target.write(rows(plan, id=[5, id], Tag=["a", tag]), mode="upsert", keys="id")
    for sql in ("tag rlike 'a'", 'tag = "a"', r"tag = '\x'", "id > (select 1)", "id <=> 1", "id / 0 > 1"):
        constrain(sql)
        with pytest.raises(StorageError, match="only an engine that runs its SQL"):
            target.write(rows(plan, id=[4], Tag=["a"]))
    assert [row[0] for row in target.collect(plan)] == [1, 2, 3]
    assert may_leave_files or not target.litter()
