"""A catalog that lists only the current snapshot, as Nessie does, and a commit whose reply is an error."""

import pyarrow as pa
import pytest
import requests

from tests.storage.write.targets import on
from wayang_airflow import StorageError
from wayang_airflow.storage.stores import failures

pytestmark = on("iceberg")


@pytest.fixture(autouse=True)
def _only_the_current_snapshot(monkeypatch):
    from pyiceberg.catalog.sql import SqlCatalog

    load = SqlCatalog.load_table

    def load_table(catalog, name):
        table = load(catalog, name)
        current = [table.current_snapshot().model_copy(update={"parent_snapshot_id": None})]
        table.metadata = table.metadata.model_copy(update={"snapshots": current})
        return table

    monkeypatch.setattr(SqlCatalog, "load_table", load_table)
    monkeypatch.setattr(failures, "_FIRST_PAUSE_SECONDS", 0.001)


@pytest.fixture
def append(target, attempt):
    return lambda n, run=None: target.write(attempt(run).load_collection([{"n": n}]))


@pytest.fixture
def next_commit(monkeypatch):
    """The next commit lands or not, others do what they do `meanwhile`, and then the `error` comes."""
    from wayang_airflow.storage.tables.iceberg import internals

    def arrange(lands, meanwhile, error):
        commit = internals.commit_once

        def once(*arguments):
            monkeypatch.setattr(internals, "commit_once", commit)
            if lands:
                commit(*arguments)
            meanwhile()
            raise error

        monkeypatch.setattr(internals, "commit_once", once)

    return arrange


def timeout():
    reply = requests.Response()
    reply.status_code = 504
    return requests.HTTPError("Gateway Timeout", response=reply)


def conflict():
    """What a proxy that repeats a request brings back, too."""
    from pyiceberg.exceptions import CommitFailedException

    return CommitFailedException("The branch has changed")


@pytest.mark.parametrize("error", [timeout, conflict])
@pytest.mark.parametrize("lands", [True, False])
def test_our_rows_are_there_once_whatever_others_did_before_we_look(
    target, append, next_commit, lands, error
):
    def others():
        target.append_elsewhere(pa.table({"n": [3]}))
        append(4)

    append(1)
    next_commit(lands, others, error())
    append(2)
    assert target.column("n") == [1, 2, 3, 4]


def test_so_they_are_when_no_file_of_ours_is_left_to_tell(target, append, next_commit):
    append(1)
    next_commit(True, target.compact, timeout())
    append(2)
    assert target.column("n") == [1, 2]


def test_where_nothing_can_tell_neither_the_job_nor_its_rerun_deletes(
    target, append, next_commit, monkeypatch
):
    monkeypatch.setattr("wayang_airflow.storage.tables.iceberg.commit._WRITES_KEPT", 2)
    append(1)
    next_commit(True, lambda: (append(3), append(4)), timeout())
    with pytest.raises(StorageError, match="or tell whether"):
        append(2, "run")
    assert target.column("n") == [1, 2, 3, 4]
    needed_by_history = [*target.folder.rglob("*.avro"), *target.folder.rglob("*.parquet")]
    append(2, "run")
    assert target.column("n") == [1, 2, 3, 4]
    assert all(path.exists() for path in needed_by_history)
