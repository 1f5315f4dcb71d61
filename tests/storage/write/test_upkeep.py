"""The handles of lake tables: what each call does, and that writers, reruns and readers go on as before."""

import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from tests.storage.write.targets import LAKE_TABLES, on, rows
from tests.support.deletes import commit_deletes, inline_vector, with_ids
from wayang_airflow import PlanError, StorageError, col
from wayang_airflow.core.errors import NotFoundError
from wayang_airflow.storage.tables import markers
from wayang_airflow.storage.tables.target import LakeTarget
from wayang_airflow.storage.tables.upkeep.compaction import Compaction

pytestmark = pytest.mark.slow

NOW = timedelta(0)


def append(target, plan, ids, **options):
    return target.write(rows(plan, id=list(ids), part=[id % 2 for id in ids]), **options)


def maintain(target, plan):
    table = target.handle(plan)
    return table.compact(), table.expire(NOW), table.remove_orphans(NOW)


def data_files(target):
    return {path.name for path in target.folder.rglob("w1-*.parquet")}


def state_files(target, kind):
    return {path.name for path in target.folder.rglob(f"_wayang/state/{kind}-*")}


def before(monkeypatch, owner, method, action):
    """`action` happens once, just before the next call of the method."""
    original, pending = getattr(owner, method), [action]

    def interrupted(*arguments):
        if pending:
            pending.pop()()
        return original(*arguments)

    monkeypatch.setattr(owner, method, interrupted)


@on(*LAKE_TABLES)
def test_history_names_the_run_of_each_commit(target, attempt):
    table = target.handle(attempt("upkeep"))
    assert not table.exists()
    for call in (table.history, table.compact, table.expire, lambda: table.delete(col("id") == 1)):
        with pytest.raises(NotFoundError):
            call()
    append(target, attempt("monday"), [1])
    append(target, attempt(), [2])
    table.compact()
    history = table.history()
    assert table.exists()
    assert [commit["run_key"] for commit in history] == ["upkeep", None, "monday"]
    assert history[0]["operation"] in ("replace", "OPTIMIZE")
    assert history[0].get("version", history[0].get("snapshot_id")) == target.version()
    assert history[2]["timestamp"] <= history[0]["timestamp"] <= datetime.now(UTC)


@on(*LAKE_TABLES)
def test_delete_leaves_the_rows_for_which_the_condition_is_null(target, attempt):
    target.write(rows(attempt(), id=[1, 2, 3], n=[1, None, 5]))
    table = target.handle(attempt("erasure"))
    assert table.delete(col("n") < 3)["deleted"] == 1
    assert table.delete(col("n") < 3)["deleted"] == 0
    assert target.column("id") == [2, 3]
    assert table.delete(col("id") > 0)["deleted"] == 2


@on(*LAKE_TABLES)
def test_compaction_merges_the_files_of_each_partition_once(target, attempt, plan, platform):
    for first in (0, 2, 4):
        append(target, attempt(), [first, first + 1], partition_by="part")
    table = target.handle(plan)
    result = table.compact(col("part") == 1)
    assert (result["files_removed"], result["files_added"]) == (3, 1)
    assert plan.explanations[-1].to_dict()["platforms"] == [platform]
    assert "files removed: 3, files added: 1" in str(plan.explanations[-1])
    assert table.compact()["files_removed"] == 3
    version = target.version()
    assert table.compact()["files_removed"] == 0
    assert (target.version(), len(target.live_files())) == (version, 2)
    assert target.rows("id", "part") == [(id, id % 2) for id in range(6)]
    assert not target.litter()


@on(*LAKE_TABLES)
def test_an_explained_call_changes_nothing(target, attempt):
    for id in (1, 2):
        append(target, attempt(), [id])
    (target.folder / "data").mkdir(exist_ok=True)
    (target.folder / "data/stray.parquet").write_text("?")
    files = set(target.folder.rglob("*"))
    plan = attempt(properties={"wayang.core.explain-only": "true"})
    results = [*maintain(target, plan), target.handle(plan).delete(col("id") == 1)]
    assert [r.get("files_removed", r.get("deleted", 0)) for r in results] == [None] * 4
    kinds = [job.to_dict()["sinks"][0]["kind"] for job in plan.explanations]
    assert kinds == ["compact", "expire", "remove_orphans", "delete"]
    assert set(target.folder.rglob("*")) == files


@on(*LAKE_TABLES)
def test_expiry_keeps_what_was_asked_and_no_more(target, attempt):
    versions = []
    for id in range(4):
        append(target, attempt(f"run {id}"), [id], mode="overwrite")
        versions.append(target.version())
    table = target.handle(attempt())
    assert table.expire()["versions_removed"] == table.remove_orphans(NOW)["files_removed"] == 0
    assert table.expire(NOW, keep_last=2)["versions_removed"] == 2
    assert len(table.history()) == len(data_files(target)) == len(state_files(target, "root")) == 2
    assert not target.litter()
    target.roll_back(versions[2])
    assert target.column("id") == [2]


@on(*LAKE_TABLES)
def test_a_version_is_as_old_as_the_commit_that_superseded_it(target, attempt, monkeypatch):
    append(target, attempt(), [1])
    append(target, attempt(), [2])
    cutoff = time.time() + 0.02
    time.sleep(0.05)
    table = target.handle(attempt())
    table.compact()
    monkeypatch.setattr(time, "time", lambda: cutoff + 7 * 86400)
    assert table.expire()["versions_removed"] == 1
    assert len(data_files(target)) == 3


@on(*LAKE_TABLES)
def test_reruns_go_on_after_upkeep_and_only_their_records_stay(target, attempt):
    append(target, attempt("monday"), range(20))
    append(target, attempt("monday"), range(1, 21))
    append(target, attempt("tuesday"), range(100, 120))
    assert len(state_files(target, "rows")) == 3
    maintain(target, attempt())
    assert (len(state_files(target, "root")), len(state_files(target, "rows"))) == (1, 2)
    assert data_files(target) == target.live_files()
    append(target, attempt("tuesday"), range(100, 120))
    append(target, attempt("monday"), range(2, 22))
    maintain(target, attempt())
    assert target.column("id") == [*range(2, 22), *range(100, 120)]
    assert len(state_files(target, "rows")) == 2


@on(*LAKE_TABLES)
def test_the_parts_of_the_state_stay_while_a_version_names_them(target, attempt, monkeypatch):
    monkeypatch.setattr("wayang_airflow.storage.write.state._INLINE_BYTES", 0)
    for run, id in (("2024-01-01", 1), ("2024-01-02", 2), ("2024-01-01", 3)):
        append(target, attempt(run), [id])
    parts = state_files(target, "part")
    maintain(target, attempt())
    assert len(state_files(target, "part")) == len(parts) - 1
    append(target, attempt("2024-01-02"), [4])
    assert target.column("id") == [3, 4]


@on(*LAKE_TABLES)
def test_a_rollback_of_the_state_outlasts_the_history_that_shows_it(target, attempt):
    append(target, attempt("monday"), range(20))
    monday = target.version()
    append(target, attempt("tuesday"), range(20, 40))
    target.roll_back(monday)
    target.append_elsewhere(pa.table({"id": [99], "part": [1]}))
    target.handle(attempt()).expire(NOW)
    assert len(state_files(target, "rows")) == 1
    append(target, attempt("tuesday"), range(20, 40))
    append(target, attempt("monday"), range(1, 20))
    assert target.column("id") == [*range(1, 40), 99]


@on(*LAKE_TABLES)
def test_a_reader_of_new_rows_sees_no_compaction(target, attempt, tmp_path):
    def new_rows():
        return target.read(attempt(), only_new=True).write_delta_table(tmp_path / "copy")["rows"]

    append(target, attempt(), [1])
    assert new_rows() == 1
    append(target, attempt(), [2, 3])
    table = target.handle(attempt())
    table.compact(), table.expire(NOW, keep_last=3), table.remove_orphans(NOW)
    append(target, attempt(), [4])
    assert new_rows() == 3
    maintain(target, attempt())  # it has read all, so even its own version may go
    append(target, attempt(), [5])
    assert new_rows() == 1
    append(target, attempt(), [6])
    maintain(target, attempt())
    with pytest.raises(StorageError, match="expired"):
        new_rows()


@on(*LAKE_TABLES)
def test_a_deleted_key_stays_deleted(target, attempt):
    def apply(id, at, op):
        feed = {"keys": "id", "sequence_by": "at", "delete_when": col("op") == "d"}
        target.write(rows(attempt(), id=[id], at=[at], op=[op]), mode="upsert", **feed)

    for event in ((1, 1, "u"), (2, 1, "u"), (3, 1, "u"), (1, 5, "d"), (4, 5, "d")):
        apply(*event)
    maintain(target, attempt())
    maintain(target, attempt())
    apply(1, 3, "u")
    apply(4, 3, "u")
    assert target.column("id") == [2, 3]


@on(*LAKE_TABLES)
def test_a_refresh_stays_incremental(target, attempt, tmp_path):
    def refresh(id):
        rows(plan := attempt(), id=[id]).write_delta_table(tmp_path / "source")
        source = plan.read_delta_table(tmp_path / "source")
        return target.write(source, mode="refresh", require_incremental=True)["refresh"]

    assert [refresh(1), refresh(2)] == ["full", "incremental"]
    maintain(target, attempt())
    assert (refresh(3), target.column("id")) == ("incremental", [1, 2, 3])


@on("iceberg")
def test_a_compaction_keeps_the_sort_order_and_applies_delete_files(target, attempt):
    append(target, attempt(), [5, 1], sort_by=["id desc"])
    append(target, attempt(), [2, 4, 6])
    commit_deletes(target, with_ids([1], id=[4]), [], [1])
    target.handle(attempt()).compact()
    assert target.arrow()["id"].to_pylist() == [6, 5, 2, 1]
    assert len(target.load().current_snapshot().manifests(target.load().io)) == 2  # what came, what went


@on("delta")
def test_a_compaction_applies_a_deletion_vector_and_changes_no_data(target, attempt):
    append(target, attempt(), [1, 2, 3])
    [add] = target.actions("add")
    removal = {"remove": {"path": add["path"], "dataChange": True}}
    target.commit(
        target.features("deletionVectors"), removal, {"add": add | {"deletionVector": inline_vector(1)}}
    )
    assert target.handle(attempt()).compact()["files_added"] == 1
    assert [target.actions(kind)[-1]["dataChange"] for kind in ("add", "remove")] == [False, False]
    maintain(target, attempt())
    assert (target.column("id"), len(data_files(target))) == ([1, 3], 1)


@on("delta")
def test_a_writer_that_was_taken_for_dead_commits_no_missing_file(target, attempt, monkeypatch):
    def meanwhile():
        monkeypatch.setattr(markers, "LEASE_SECONDS", 0)
        target.handle(attempt()).remove_orphans(NOW)

    append(target, attempt(), [1])
    before(monkeypatch, LakeTarget, "commit", meanwhile)
    with pytest.raises(StorageError, match="taken for dead"):
        append(target, attempt(), [2])
    assert target.column("id") == [1]


@on(*LAKE_TABLES)
@pytest.mark.parametrize("run", [None, "wednesday"])
def test_a_running_writer_loses_nothing(target, attempt, monkeypatch, run):
    def meanwhile():
        append(target, attempt(), [3])
        maintain(target, attempt())

    append(target, attempt(), [1])
    append(target, attempt(), [2])
    before(monkeypatch, LakeTarget, "commit", meanwhile)
    append(target, attempt(run), [4])
    assert target.column("id") == [1, 2, 3, 4]
    assert not target.litter()


@on(*LAKE_TABLES)
def test_a_compaction_gives_way_where_a_writer_has_changed_its_files(target, attempt, monkeypatch):
    def meanwhile():
        append(target, attempt(), [5])
        target.delete_elsewhere("id", [0])
        target.handle(attempt()).remove_orphans(NOW)

    for first in (0, 2):
        append(target, attempt(), [first, first + 1], partition_by="part")
    before(monkeypatch, Compaction, "commit", meanwhile)
    assert target.handle(attempt()).compact()["files_removed"] == 2
    assert target.column("id") == [1, 2, 3, 5]
    assert not target.litter()


@on(*LAKE_TABLES)
@pytest.mark.parametrize("is_here", [True, False])
def test_the_files_of_a_killed_writer_go_once_it_is_surely_dead(target, attempt, monkeypatch, is_here):
    append(target, attempt(), [1])
    with monkeypatch.context() as patch:
        patch.setattr(LakeTarget, "commit", lambda self: 1 / 0)
        patch.setattr(LakeTarget, "abort", lambda self: None)
        with pytest.raises(Exception, match="ZeroDivisionError"):
            append(target, attempt(), [2])
    [marker] = target.folder.rglob("_wayang/w1-*")
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        note = json.loads(marker.read_text()) | {"pid": ended.pid}
    marker.write_text(json.dumps(note if is_here else note | {"host": "another"}))
    table = target.handle(attempt())
    assert table.remove_orphans()["files_removed"] == 0
    if not (is_here and note["host"]):
        assert table.remove_orphans(NOW)["files_removed"] == 0
        os.utime(marker, (0, time.time() - markers.LEASE_SECONDS))
    assert table.remove_orphans(NOW)["files_removed"] == 2
    assert (target.litter(), target.column("id")) == ([], [1])


@on("delta")
def test_orphans_are_not_looked_for_in_what_is_hidden_or_another_tables(target, attempt):
    plan = attempt()
    target.write(rows(plan, id=[1], _p=["a b%"]), partition_by="_p")
    rows(plan, id=[2]).write_delta_table(target.folder / "inner")
    kept, strays = ["_checkpoints/offsets/0", ".hidden"], ["_p=z/old.parquet", "_change_data/old.parquet"]
    for path in (target.folder / name for name in kept + strays):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("?")
    assert target.handle(plan).remove_orphans(NOW)["files_removed"] == len(strays)
    assert all((target.folder / name).exists() for name in kept)
    assert (target.column("id"), len(plan.read_delta_table(target.folder / "inner").collect())) == ([1], 1)


@on("iceberg")
def test_a_renamed_table_keeps_its_files_in_the_folder_that_it_left(target, attempt):
    append(target, attempt("monday"), range(20))
    target.catalog.rename_table(target.name, "marts.old")
    files = set(target.folder.rglob("*.*")) | set(target.folder.rglob("r*-*"))
    for id in (1, 2):
        append(target, attempt(f"run {id}"), [id])
    table = target.handle(attempt())
    assert table.expire(NOW)["versions_removed"] == 1
    with pytest.raises(StorageError, match="shares its folder"):
        table.remove_orphans(NOW)
    assert all(path.exists() for path in files)


@on("iceberg")
def test_tags_and_the_tables_own_rules_hold(target, attempt):
    def set_properties(properties):
        target.load().transaction().set_properties(properties).commit_transaction()

    tagged = append(target, attempt(), [0])["snapshot_id"]
    target.load().manage_snapshots().create_tag(tagged, "audit").commit()
    for id in (1, 2, 3):
        append(target, attempt(), [id], mode="overwrite")
    set_properties({"history.expire.min-snapshots-to-keep": "2"})
    assert maintain(target, attempt())[1]["versions_removed"] == 1
    assert target.load().scan(snapshot_id=tagged).to_arrow()["id"].to_pylist() == [0]
    set_properties({"gc.enabled": "false"})
    with pytest.raises(StorageError, match=r"gc\.enabled"):
        target.handle(attempt()).expire(NOW)


@on("iceberg")
def test_old_metadata_files_go(target, attempt):
    append(target, attempt(), [0])
    assert target.load().properties["write.metadata.delete-after-commit.enabled"] == "true"
    properties = {"write.metadata.delete-after-commit.enabled": "false"}
    properties["write.metadata.previous-versions-max"] = "1"
    target.load().transaction().set_properties(properties).commit_transaction()
    for id in (1, 2):
        append(target, attempt(), [id])
    target.handle(attempt()).expire(NOW)
    assert len(list(target.folder.rglob("*.metadata.json"))) == 2


@on("delta")
def test_an_expired_log_is_one_checkpoint_with_no_tombstones(target, attempt):
    import pyarrow.parquet as pq

    for id in range(3):
        append(target, attempt(), [id])
    maintain(target, attempt())
    log = target.folder / "_delta_log"
    assert sorted(path.name.lstrip("0") for path in log.iterdir()) == [
        "3.checkpoint.parquet",
        "3.json",
        "_last_checkpoint",
    ]
    assert not pq.read_table(next(log.glob("*.parquet")))["remove"].drop_null()
    target.append_elsewhere(pa.table({"id": [3], "part": [1]}))
    target.load().alter.set_table_properties({"delta.deletedFileRetentionDuration": "interval 2 weeks"})
    assert target.handle(attempt()).expire(NOW)["versions_removed"] == 0
    assert target.column("id") == [0, 1, 2, 3]


def test_bad_arguments_are_refused(make_plan):
    table = make_plan("local").delta_table("t")
    for call, message in (
        (lambda: table.expire(7), "timedelta"),
        (lambda: table.remove_orphans(timedelta(days=-1)), "from 0 up"),
        (lambda: table.expire(keep_last=0), "keep_last"),
        (lambda: table.delete(None), "needs a condition"),
        (lambda: table.compact("day = 1"), "column expression"),
    ):
        with pytest.raises(PlanError, match=message):
            call()


def check_upkeep(plan, write, read, table):
    for id in (1, 2):
        write(rows(plan, id=[id]))
    assert table.compact()["files_removed"] == 2
    assert table.expire()["versions_removed"] == 0
    assert table.expire(NOW)["versions_removed"] == 2
    table.remove_orphans(NOW)
    assert sorted(row.id for row in read().collect()) == [1, 2]


@pytest.mark.servers
def test_upkeep_on_a_store(make_plan, remote_bucket):
    plan, url = make_plan("local", remote_bucket.connections), f"{remote_bucket.url}/t"
    table = plan.delta_table(url)
    check_upkeep(plan, lambda data: data.write_delta_table(url), lambda: plan.read_delta_table(url), table)
    remote_bucket.put("t/stray.parquet", b"?")
    assert [table.remove_orphans(age)["files_removed"] for age in (timedelta(days=1), NOW)] == [0, 1]
    assert len([key for key in remote_bucket.keys("t/") if "w1-" in key]) == 1


@pytest.mark.servers
def test_upkeep_through_a_rest_catalog(make_plan, rest_catalog):
    connection = {"conn_type": "iceberg", "host": rest_catalog.pop("uri"), "extra": rest_catalog}
    plan, name = make_plan("local", {"rest": connection}), ("rest", "marts.t")
    table = plan.iceberg_table(*name)
    check_upkeep(
        plan, lambda data: data.write_iceberg_table(*name), lambda: plan.read_iceberg_table(*name), table
    )
    assert len(table.history()) == 1
