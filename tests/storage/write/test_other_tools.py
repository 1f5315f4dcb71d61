"""What other tools do to a target of ours shows in our reads, and our writes go on from there."""

import pyarrow as pa
import pytest

from tests.storage.write.targets import APPENDABLE, LAKE_TABLES, on


def rows(*ids):
    return pa.table({"id": ids, "day": [f"d{id % 2}" for id in ids]})


def held(target, plan):
    ids = target.column("id")
    assert sorted(row.id for row in target.read(plan).collect()) == ids
    return ids


@on(*APPENDABLE)
@pytest.mark.parametrize("partition_by", [None, "day"])
def test_appends_deletes_and_compaction(target, attempt, partition_by):
    plan = attempt()
    assert (target.exists(), target.rows()) == (False, [])
    target.write(plan.load_collection(rows(1, 2, 3)), partition_by=partition_by)
    target.append_elsewhere(rows(4, 5))
    target.delete_elsewhere("id", [1, 4])
    assert held(target, plan) == [2, 3, 5]
    target.compact()
    target.write(plan.load_collection(rows(6)), partition_by=partition_by)
    assert held(target, plan) == [2, 3, 5, 6]
    assert target.rows("day", "id") == [("d0", 2), ("d0", 6), ("d1", 3), ("d1", 5)]


@on(*LAKE_TABLES)
def test_rollback_and_vacuum(target, attempt):
    plan = attempt()
    target.write(plan.load_collection(rows(1, 2)))
    good = target.version()
    target.write(plan.load_collection(rows(9)), mode="overwrite")
    target.roll_back(good)
    target.vacuum()
    assert len(list(target.folder.rglob("*.parquet"))) == 1
    target.write(plan.load_collection(rows(3)))
    assert held(target, plan) == [1, 2, 3]
