import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest

from wayang_airflow import col
from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.databases.postgres.transaction import PostgresTransaction
from wayang_airflow.storage.databases.sqlite.transaction import SqliteTransaction
from wayang_airflow.storage.write.contract import TargetWrite


@pytest.fixture
def attempt(database, make_plan):
    """Each call starts an attempt, and gives its way to write values to the table."""

    def attempt(run="run 1", connection=database.connection):
        plan = make_plan("local", {"db": connection}, {"wayang.core.run-key": run} if run else {})
        return lambda *values, **options: plan.load_collection(
            pa.table({"v": pa.array(values, pa.int64())})
        ).write_table("db", "t", **options)

    return attempt


def values(database):
    return [v for (v,) in database.run("SELECT v FROM t ORDER BY v")]


@pytest.mark.parametrize(
    ("runs", "options", "expected"),
    [("ab", {}, [1, 1]), ("aa", {}, [1]), ("ab", {"mode": "upsert", "keys": "v"}, [1])],
)
def test_writers_race_to_create_and_fill_a_table(database, attempt, monkeypatch, runs, options, expected):
    barrier, prepare = threading.Barrier(2), TargetWrite.prepare
    monkeypatch.setattr(TargetWrite, "prepare", lambda *args: (barrier.wait(60), prepare(*args)))
    writers = [attempt(run) for run in runs]
    with ThreadPoolExecutor(2) as pool:
        for future in [pool.submit(write, 1, **options) for write in writers]:
            future.result()
    assert values(database) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [1, 2, 2, 3]),
        ({"mode": "overwrite"}, [2, 3]),
        ({"mode": "overwrite", "where": col("v") > 1}, [1, 2, 3]),
        ({"mode": "overwrite_partitions", "partition_by": "v"}, [1, 2, 3]),
        ({"mode": "upsert", "keys": "v"}, [1, 2, 3]),
    ],
)
@pytest.mark.slow
def test_a_write_that_loses_its_connection_at_any_step_is_mended(
    database, attempt, monkeypatch, options, expected
):
    kind = SqliteTransaction if database.connection["conn_type"] == "sqlite" else PostgresTransaction
    execute, steps_left = kind.execute, [0]

    def execute_then_drop(self, sql):
        changed = execute(self, sql)
        steps_left[0] -= 1
        if steps_left[0] == 0:
            self.close()
            raise StorageError("The connection was lost.")
        return changed

    monkeypatch.setattr(kind, "execute", execute_then_drop)
    outcomes = []
    for step in itertools.count(1):
        database.execute(
            "DROP TABLE IF EXISTS t; DROP TABLE IF EXISTS wayang_commits",
            "CREATE TABLE t (v bigint); INSERT INTO t VALUES (1), (2)",
        )
        steps_left[0] = step
        try:
            attempt()(2, 3, **options)
            break
        except StorageError:
            outcomes.append(values(database))
        attempt()(2, 3, **options)
        assert values(database) == expected
    assert len(outcomes) > 4 and outcomes == [[1, 2]] * (len(outcomes) - 1) + [expected]


@pytest.mark.servers
@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_the_server_drops_the_connection_before_the_commit(database, attempt, monkeypatch):
    attempt("earlier")(1)
    commit = TargetWrite.commit

    def drop_then_commit(write):
        database.run(
            "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE application_name ~ 'wayang'"
        )
        return commit(write)

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="run the task again"):
        patch.setattr(TargetWrite, "commit", drop_then_commit)
        attempt()(2)
    attempt()(2)
    assert values(database) == [1, 2]


@pytest.mark.servers
@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_only_an_append_needs_the_right_to_keep_a_record(database, attempt):
    role = f"loader_{database.name}"
    database.execute(
        f"CREATE TABLE t (v bigint); CREATE ROLE {role} LOGIN PASSWORD 'secret'; GRANT ALL ON t TO {role}"
    )
    write = attempt(connection={**database.connection, "login": role, "password": "secret"})
    write(1, mode="overwrite")
    with pytest.raises(StorageError, match="Grant"):
        write(2)
    assert values(database) == [1]


def test_commits_of_version_1_are_honoured(sqlite, make_plan):
    sqlite.execute((Path(__file__).parent / "samples" / "commits-v1.sql").read_text())
    plan = make_plan("local", {"db": sqlite.connection}, {"wayang.core.run-key": "run 1"})
    plan.load_collection(pa.table({"v": [2, 1]})).write_table("db", "t")
    assert values(sqlite) == [1, 2]


def test_so_are_those_of_a_task_that_appended_in_a_loop(sqlite, make_plan):
    sqlite.execute(
        (Path(__file__).parent / "samples" / "commits-v1.sql").read_text(),
        "INSERT INTO t VALUES (3), (4); INSERT INTO wayang_commits "
        "SELECT version, target, run_key, 'second', attempt, 2, '1:2', 0, written_at FROM wayang_commits",
    )
    plan = make_plan("local", {"db": sqlite.connection}, {"wayang.core.run-key": "run 1"})
    for batch in ([1, 2], [3, 4]):
        plan.load_collection(pa.table({"v": batch})).write_table("db", "t")
        assert values(sqlite) == [1, 2, 3, 4]
