"""One file: who may create it, and what replacing it keeps."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from wayang_airflow import StorageError
from wayang_airflow.storage.files.targets.single_file import FileTarget


@pytest.fixture
def write(make_plan):
    def write(url, n=1, run=None, connections=None, **options):
        plan = make_plan("local", connections, {"wayang.core.run-key": run} if run else {})
        return plan.load_collection([{"n": n}]).write_csv(url, **options)

    return write


@pytest.mark.parametrize("numbers", [(1, 2, 3), (7, 7, 7)])
def test_of_three_runs_that_create_it_at_once_one_does(bucket, write, monkeypatch, numbers):
    store = type(bucket.locate().store)
    move, all_have_decided = store.move, threading.Barrier(3, timeout=60)

    def move_once_all_have_decided(*arguments):
        all_have_decided.wait()
        move(*arguments)

    def run(place):
        try:
            write(f"{bucket.url}/a.csv", numbers[place], place and f"run {place}", bucket.connections)
        except StorageError as error:
            assert "overwrite=True" in str(error)
            all_have_decided.wait()
            return []
        return [numbers[place]]

    monkeypatch.setattr(store, "move", move_once_all_have_decided)
    with ThreadPoolExecutor(3) as pool:
        [winner] = [n for won in pool.map(run, range(3)) for n in won]
    assert bucket.get("a.csv") == b"n\n%d\n" % winner
    assert [key for key in bucket.keys("") if not key.endswith(".receipt")] == ["a.csv"]


@pytest.mark.parametrize("way_out", ["rerun", "overwrite", "delete"])
def test_a_run_that_was_killed_while_creating_it_is_named(local_bucket, write, monkeypatch, way_out):
    url = f"{local_bucket.url}/a.csv"
    with monkeypatch.context() as killed, pytest.raises(KeyboardInterrupt):
        killed.setattr(type(local_bucket.locate().store), "move", lambda *_: throw(KeyboardInterrupt))
        killed.setattr(FileTarget, "abort", lambda _: None)
        write(url, 1, "killed")
    with pytest.raises(StorageError, match="Another run is creating") as caught:
        write(url, 2, "other")
    if way_out == "delete":
        os.remove(str(caught.value).rpartition("delete ")[2].removesuffix("."))
    write(url, 3, "killed" if way_out == "rerun" else "other", overwrite=way_out == "overwrite")
    assert local_bucket.get("a.csv") == b"n\n3\n"
    assert not [key for key in local_bucket.keys("") if key.endswith(".claim")]


def throw(error):
    raise error


def test_an_attempt_does_not_replace_what_it_has_just_created(make_plan, tmp_path):
    plan = make_plan(properties={"wayang.core.run-key": "run"})
    plan.load_collection([{"n": 1}]).write_csv(tmp_path / "a.csv")
    with pytest.raises(StorageError, match="already exists"):
        plan.load_collection([{"n": 2}]).write_csv(tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "n\n1\n"


def test_an_older_attempt_does_not_overwrite_a_newer_one(make_plan, write, tmp_path):
    older = make_plan(properties={"wayang.core.run-key": "run"})
    write(tmp_path / "a.csv", 2, "run", overwrite=True)
    with pytest.raises(StorageError, match="newer attempt"):
        older.load_collection([{"n": 1}]).write_csv(tmp_path / "a.csv", overwrite=True)
    assert (tmp_path / "a.csv").read_text() == "n\n2\n"


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o666], ids=oct)
def test_permissions_stay_and_hold_for_the_staged_rows_too(make_plan, tmp_path, mode):
    (path := tmp_path / "out" / "a.txt").parent.mkdir()
    path.write_text("old")
    path.chmod(mode)
    if os.geteuid() == 0:
        os.chown(path, 12345, 12346)
    before, seen = path.stat(), set()

    def line(n):
        seen.update(each.stat().st_mode for each in path.parent.iterdir())
        return str(n)

    make_plan().load_collection([1]).write_text_file(path, line)
    after = path.stat()
    assert (path.read_text(), seen) == ("1\n", {before.st_mode})
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("obstacle", ["link", "dangling link", "folder", "empty folder", "pipe"])
def test_only_a_plain_file_is_replaced(write, tmp_path, obstacle, overwrite):
    path, kept = tmp_path / "a.csv", tmp_path / "kept.csv"
    kept.write_text("kept")
    if "link" in obstacle:
        path.symlink_to(kept if obstacle == "link" else tmp_path / "absent.csv")
    elif obstacle == "pipe":
        os.mkfifo(path)
    else:
        path.mkdir()
        if obstacle == "folder":
            (path / "contract.pdf").write_text("signed")
    before = {each: each.lstat().st_ino for each in tmp_path.rglob("*")}
    with pytest.raises(StorageError, match=r"link|folder|pipe|already exists"):
        write(path, overwrite=overwrite)
    assert {each: each.lstat().st_ino for each in tmp_path.rglob("*")} == before
    assert kept.read_text() == "kept"


def test_a_linked_folder_is_a_way_to_the_file_like_any_other(write, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real")
    for n in (1, 2):
        write(tmp_path / "link/a.csv", n, overwrite=True)
    assert (tmp_path / "real/a.csv").read_text() == "n\n2\n"
