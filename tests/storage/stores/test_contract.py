"""What every store promises, on the local disk, moto, Azurite and the GCS emulator."""

import gzip
import os
import pickle
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.files.compression import read_chunks
from wayang_airflow.storage.stores import MissingFile

ODD_NAMES = ["R&D", "c d", "5%", "a%2Fb", "x:y", "é😀", "a+b", "q?x=1", "n#1", "<'\">", "k=v;w", "*[1]", "~"]
EVERY_BYTE = bytes(range(256)) + b"\r\n\r\n--\n\r"


@pytest.fixture
def root(bucket):
    return bucket.locate()


def test_what_is_put_comes_back(bucket):
    contents = {"empty": b"", "d/bytes": EVERY_BYTE, **{f"odd/{n}/{n}": n.encode() for n in ODD_NAMES}}
    for key, data in contents.items():
        bucket.put(key, data)
    assert bucket.keys() == sorted(contents)
    assert {key: bucket.get(key) for key in contents} == contents
    for name in ODD_NAMES:
        assert bucket.keys(f"odd/{name}/") == [f"odd/{name}/{name}"]


def test_a_listing_goes_by_prefix_and_agrees_with_stat(bucket, root):
    for key in ("d/a", "d/e/b", "dd/c", "x"):
        bucket.put(key, key.encode())
    assert bucket.keys("d/") == ["d/a", "d/e/b"]
    assert bucket.keys("d") == ["d/a", "d/e/b", "dd/c"]
    assert bucket.keys("none/") == []
    listed = root.store.list(root.prefix)
    assert [file.size for file in listed] == [3, 5, 4, 1]
    assert listed == [root.store.stat(file.key) for file in listed]


def test_what_is_not_there(bucket, root):
    bucket.put("d/a", b"1")
    store, key = root.store, root.prefix + "none"
    assert [store.stat(key), store.get(key), store.stat(root.prefix + "d")] == [None] * 3
    for action in (store.file, lambda k: store.read(k, 0, 1), lambda k: store.move(k, k + "2")):
        with pytest.raises(MissingFile, match="none"):
            action(key)
    store.delete([key, key + "2"])
    assert bucket.keys() == ["d/a"]


def test_ranges(bucket, root):
    data = random.Random(1).randbytes(300_000)
    bucket.put("f", data)
    file = pickle.loads(pickle.dumps(root.store.file(root.prefix + "f")))
    for start, length in [(0, 1), (5, 0), (1000, 70_000), (299_999, 1), (299_990, 100), (300_000, 5)]:
        assert file.read(start, length) == data[start : start + length]
    with file.open() as stream:
        stream.seek(299_000)
        assert stream.read() == data[299_000:]


def test_a_stream_goes_on_where_another_thread_left_it(bucket, root):
    """An engine pulls batches from whichever of its threads is free."""
    data = random.Random(5).randbytes(300_000)
    bucket.put("f.gz", gzip.compress(data))
    file = root.store.file(root.prefix + "f.gz")
    chunks, stream = read_chunks(file, 500, 100_000), file.open()

    def in_a_new_thread(action):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(action).result()

    assert b"".join(in_a_new_thread(lambda: next(chunks, b"")) for _ in range(5)) == data
    assert b"".join(in_a_new_thread(lambda: stream.read(10)) for _ in range(2)) == file.read(0, 20)


@pytest.mark.parametrize("new", [b"other bytes!", b"x", b""])
def test_a_replaced_file_is_not_read_as_the_listed_one(bucket, root, new):
    bucket.put("f", b"first bytes")
    [file] = root.store.list(root.prefix)
    bucket.put("f", new)
    with pytest.raises(MissingFile, match="replaced"):
        file.read(2, 5)


def test_one_of_many_creates_wins(bucket, root):
    def create(number):
        return root.store.create(root.prefix + "log/1", b"writer %d" % number)

    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(create, range(8)))
    assert won.count(True) == 1
    assert bucket.get("log/1") == b"writer %d" % won.index(True)
    assert bucket.keys() == ["log/1"]


def test_a_swap_needs_the_file_as_it_was_seen(bucket, root):
    bucket.put("f", b"1")
    seen = root.store.file(root.prefix + "f")
    assert [root.store.swap(seen, b"22"), root.store.swap(seen, b"333")] == [True, False]
    assert (bucket.keys(), bucket.get("f")) == (["f"], b"22")
    seen = root.store.file(seen.key)
    root.store.delete([seen.key])
    assert (root.store.swap(seen, b"4444"), bucket.keys()) == (False, [])


def test_a_swap_on_disk_loses_to_one_that_comes_between_its_look_and_its_move(local_bucket, monkeypatch):
    local_bucket.put("f", b"1")
    (store, key), pending = vars(local_bucket.locate("f")).values(), [b"quick"]
    os.chmod(key, 0o600)
    seen, move = store.file(key), store.move

    def late_move(source, target):
        if target == key and pending:
            assert store.swap(seen, pending.pop())
        move(source, target)

    monkeypatch.setattr(store, "move", late_move)
    assert not store.swap(seen, b"slow")
    assert (local_bucket.keys(), local_bucket.get("f"), os.stat(key).st_mode & 0o777) == (
        ["f"],
        b"quick",
        0o600,
    )


def test_a_failed_write_neither_publishes_nor_empties(bucket, root):
    bucket.put("old", b"old")
    for key, before in (("old", b"old"), ("new", None)):
        with pytest.raises(ZeroDivisionError), root.store.open_output(root.prefix + key) as output:
            output.write(b"x" * (3 << 20))
            assert bucket.get(key) == before
            raise ZeroDivisionError
        assert bucket.get(key) == before
    assert bucket.keys() == ["old"]


def test_copy_move_and_delete(bucket, root):
    store, at = root.store, root.prefix
    for key, data in {"a b%": EVERY_BYTE, "empty": b"", "target": b"old"}.items():
        bucket.put(key, data)
    store.copy(at + "empty", at + "d/k=é +")
    store.move(at + "a b%", at + "target")
    assert {key: bucket.get(key) for key in bucket.keys()} == {  # noqa: SIM118
        "d/k=é +": b"",
        "empty": b"",
        "target": EVERY_BYTE,
    }
    store.delete(at + key for key in ("d/k=é +", "empty", "none"))
    assert bucket.keys() == ["target"]


def test_a_file_of_several_parts(bucket, root):
    data = random.Random(2).randbytes(17 << 20)
    bucket.put("large", data)
    root.store.move(root.prefix + "large", root.prefix + "moved")
    assert bucket.keys() == ["moved"]
    assert bucket.get("moved") == data
    root.store.delete([root.prefix + "moved"])


def test_a_missing_bucket_is_named(remote_bucket):
    remote_bucket.url += "x"
    store = remote_bucket.locate().store
    for action in (store.list, lambda key: store.put(key, b"1"), lambda key: store.create(key, b"1")):
        with pytest.raises(StorageError, match=f'no bucket or container "{remote_bucket.name}x"') as error:
            action("key")
        assert not isinstance(error.value, MissingFile)


def test_a_partition_too_long_for_a_key_fails_before_the_commit(bucket, make_plan):
    def write(value):
        row = {"n": 1, **{f"p{n}": value for n in range(20)}}
        rows = make_plan(connections=bucket.connections).load_collection([row])
        rows.write_parquet(f"{bucket.url}/d/", mode="append", partition_by=list(row)[1:])

    with pytest.raises(StorageError, match="fewer or shorter values"):
        write("x" * 240)
    assert bucket.keys() == []
    write("x")


@pytest.mark.servers
@pytest.mark.parametrize("name", ["one.parquet", "folder/"])
def test_uploads_gather_in_the_spill_directory(gcs_bucket, make_plan, tmp_path, monkeypatch, name):
    folders, spool = set(), tempfile.SpooledTemporaryFile
    monkeypatch.setattr(
        tempfile, "SpooledTemporaryFile", lambda *a, dir: folders.add(dir) or spool(*a, dir=dir)
    )
    plan = make_plan("local", gcs_bucket.connections, {"wayang.local.spill-directory": str(tmp_path / "new")})
    plan.load_collection([{"n": 1}]).write_parquet(f"{gcs_bucket.url}/{name}")
    assert folders == {str(tmp_path / "new")}


def test_a_listing_may_start_after_a_key(bucket, root):
    root.store.put_many({root.prefix + key: b"1" for key in ("d/1", "d/2", "d/2.x", "d/3/a", "e")})
    listed = root.store.list(f"{root.prefix}d/", after=f"{root.prefix}d/2")
    assert [file.key.removeprefix(root.prefix) for file in listed] == ["d/2.x", "d/3/a"]
