"""A job that reads its target loses nobody's commit."""

import pyarrow as pa
import pytest

from tests.storage.write.targets import APPENDABLE, LAKE_TABLES, TABLES, on
from wayang_airflow import StorageError, col
from wayang_airflow.storage.write.contract import TargetWrite


def rows(*pairs):
    return pa.table(list(zip(*pairs)), schema=pa.schema({"id": pa.int64(), "n": pa.int64()}))


def refused():
    return pytest.raises(StorageError, match="Another writer changed")


@pytest.fixture
def meanwhile(monkeypatch, attempt, target):
    """Fills the target, and runs an action after the next job has read it."""
    target.write(
        attempt().load_collection(rows((1, 0), (2, 0))),
    )
    pending, prepare = [], TargetWrite.prepare

    def interleaved(write, reports):
        if pending:
            pending.pop()()
        return prepare(write, reports)

    monkeypatch.setattr(TargetWrite, "prepare", interleaved)
    return pending.append


@on(*APPENDABLE)
@pytest.mark.parametrize("other", ["appends", "deletes"])
def test_an_overwrite_of_what_it_read(attempt, target, meanwhile, platform, other):
    if other == "appends":
        meanwhile(lambda: target.append_elsewhere(rows((99, 0))))
    else:
        meanwhile(lambda: target.delete_elsewhere("id", [2]))
    with refused():
        target.write(target.read(attempt(platform=platform)).distinct(), mode="overwrite")
    assert target.column("id") == ([1, 2, 99] if other == "appends" else [1])
    assert target.litter() == []


@on("file")
def test_a_file_that_another_writer_replaces(attempt, target, meanwhile):
    meanwhile(lambda: target.write(attempt().load_collection(rows((99, 0)))))
    with refused():
        target.write(target.read(attempt()).distinct())
    assert target.column("id") == [99]


def count_up(plan, target, id):
    counted = target.read(plan).filter(col("id") == id).with_columns(n=col("n") + 1)
    target.write(counted, mode="upsert", keys="id")


@on(*TABLES)
def test_two_upserts_of_one_counter(attempt, target, meanwhile):
    meanwhile(lambda: count_up(attempt(), target, 1))
    with refused():
        count_up(attempt(), target, 1)
    meanwhile(lambda: count_up(attempt(), target, 2))
    count_up(attempt(), target, 1)
    assert target.rows("id", "n") == [(1, 2), (2, 1)]


@on(*TABLES)
def test_a_counter_that_an_earlier_job_of_the_run_collected(attempt, target, meanwhile):
    plan = attempt("run")
    [row] = target.read(plan).filter(col("id") == 1).collect()
    count_up(attempt(), target, 1)
    with refused():
        target.write(plan.load_collection(rows((1, row.n + 1))), mode="upsert", keys="id")


@on(*TABLES)
def test_a_change_outside_where_is_no_conflict(attempt, target, meanwhile):
    meanwhile(lambda: count_up(attempt(), target, 2))
    doubled = target.read(attempt()).filter(col("id") == 1).with_columns(n=col("n") + 5)
    target.write(doubled, mode="overwrite", where=col("id") == 1)
    assert target.rows("id", "n") == [(1, 5), (2, 1)]


@on(*LAKE_TABLES)
def test_a_compaction_is_no_conflict(attempt, target, meanwhile):
    target.append_elsewhere(rows((2, 0)))
    meanwhile(target.compact)
    target.write(target.read(attempt()).distinct(), mode="overwrite")
    assert target.column("id") == [1, 2]


@on(*APPENDABLE)
def test_two_runs_that_each_append_what_is_missing(attempt, target, meanwhile):
    def load(run, id):
        plan = attempt(run)
        target.write(
            plan.load_collection(rows((id, 0))).join_records(
                target.read(plan).select("id"), on="id", how="anti"
            )
        )

    meanwhile(lambda: load("a", 3))
    with refused():
        load("b", 3)
    meanwhile(lambda: load("c", 4))
    load("d", 5)
    assert target.column("id") == [1, 2, 3, 4, 5]
