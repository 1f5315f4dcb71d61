"""Stores behind a proxy that misbehaves."""

import base64
import gzip
import itertools
import random
import re
from urllib.parse import parse_qs, unquote, urlsplit

import pyarrow as pa
import pytest

from tests.support.proxy import CUT, LOST, Reply, Stall
from tests.support.stores import Bucket, aws_connection
from wayang_airflow import col
from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.stores import failures, logins
from wayang_airflow.storage.stores.azure import store as azure

pytestmark = [pytest.mark.servers, pytest.mark.usefixtures("short_pauses")]

DATA = random.Random(3).randbytes(50_000)


@pytest.fixture
def proxy(remote_bucket, make_proxy):
    return make_proxy(remote_bucket.endpoint)


@pytest.fixture
def store(remote_bucket, proxy):
    return remote_bucket.through(proxy.url).locate().store


def is_write(request):
    return request.method in ("PUT", "POST")


@pytest.mark.parametrize("fault", [Reply(500), Reply(503), Reply(429), Stall(0), CUT, LOST], ids=repr)
def test_every_call_outlasts_a_passing_fault(remote_bucket, proxy, store, fault):
    remote_bucket.put("b", b"mine")
    mine = store.file("b")
    steps = [
        (lambda: store.put("a", DATA), None),
        (lambda: store.create("d", b"mine"), True),
        (lambda: store.create("d", b"theirs"), False),
        (lambda: store.swap(mine, b"still mine"), True),
        (lambda: store.copy("a", "c"), None),
        (lambda: store.stat("c").size, len(DATA)),
        (lambda: store.read("c", 10, 40_000), DATA[10:40_010]),
        (lambda: store.get("a"), DATA),
        (lambda: [file.key for file in store.list("")], ["a", "b", "c", "d"]),
        (lambda: store.delete(["a", "c", "d"]), None),
    ]
    for action, expected in steps:
        hit = proxy.fail(fault, times=2)
        assert action() == expected
        assert len(hit) == 2
    assert remote_bucket.keys() == ["b"]
    assert remote_bucket.get("b") == b"still mine"


def test_a_silent_server_is_given_up_on_and_asked_again(remote_bucket, proxy, monkeypatch):
    remote_bucket.put("a", b"1")
    monkeypatch.setattr(logins, "REPLY_SECONDS", 1)
    monkeypatch.setattr(failures, "pause_after", lambda *_: 0.1)  # a busy server is silent, too
    hit = proxy.fail(Stall(3600))
    assert remote_bucket.through(proxy.url).get("a") == b"1"
    assert hit


def test_a_lasting_fault_ends_in_a_clear_error(proxy, store):
    proxy.fail(Reply(500), times=1000)
    with pytest.raises(StorageError, match=r"Cannot read \w+://\w+/a: the store kept answering 500"):
        store.get("a")
    assert len(proxy.requests) == 5


def test_pauses_grow_and_last_longer_for_throttling(monkeypatch):
    monkeypatch.undo()
    pauses = [failures.pause_after(attempt, 503) for attempt in range(1, 10)]
    assert pauses[:6] == sorted(pauses[:6])
    assert 15 < sum(pauses[:-1]) < 35
    assert pauses[-1] is None
    assert failures.pause_after(5, 500) is None


def test_a_refusal_is_not_retried_and_names_the_right(proxy, store):
    proxy.fail(Reply(403), times=1000)
    with pytest.raises(StorageError, match=r"access was denied.*permission to write"):
        store.put("a", b"1")
    assert len(proxy.requests) == 1


def test_rights_on_a_folder_are_enough_to_read_it(remote_bucket, proxy, make_plan):
    for key in ("open/a.txt", "shut.txt"):
        remote_bucket.put(key, b"line")
    plan = make_plan(connections=remote_bucket.through(proxy.url).connections)
    proxy.rule = lambda request: None if "open/" in unquote(request.path) else Reply(403)
    assert plan.read_text_file(f"{remote_bucket.url}/open").collect() == ["line"]
    # The right to list must not make a file that cannot be read look absent.
    proxy.rule = lambda request: None if "prefix=" in request.path else Reply(403)
    with pytest.raises(StorageError, match="access was denied"):
        plan.read_text_file(f"{remote_bucket.url}/shut.txt", missing_ok=True).collect()


@pytest.mark.parametrize("channel", ["local.arrow", "local.rows"])
def test_a_fault_under_an_engines_reader_keeps_its_words(gcs_bucket, make_proxy, make_plan, channel):
    rows = make_plan(connections=gcs_bucket.connections).load_collection(pa.table({"n": [1, 2]}))
    rows.write_parquet(f"{gcs_bucket.url}/a.parquet")
    proxy = make_proxy(gcs_bucket.endpoint)
    plan = make_plan("local", gcs_bucket.through(proxy.url).connections, {"wayang.core.channels": channel})
    job = plan.read_parquet(f"{gcs_bucket.url}/a.parquet").agg(total=col("n").sum())
    assert job.collect()[0].total == 3
    downloads = sum("alt=media" in request.path for request in proxy.requests)
    numbers = itertools.count(1)
    proxy.fail(
        Reply(403), lambda request: "alt=media" in request.path and next(numbers) >= downloads, times=9
    )
    with pytest.raises(StorageError, match=r"^Cannot read gs://\w+/a.parquet: access was denied"):
        job.collect()


def test_an_upload_that_breaks_between_parts_leaves_the_old_file(remote_bucket, proxy, store):
    remote_bucket.put("f", b"old")
    proxy.fail(Reply(403), lambda request: is_write(request) and len(request.body) == 1000, times=1000)
    with pytest.raises(StorageError, match="access was denied"):
        store.put("f", bytes((16 << 20) + 1000))
    assert len([*filter(is_write, proxy.requests)]) > 1
    assert remote_bucket.get("f") == b"old"
    assert remote_bucket.keys() == ["f"]


def test_a_fault_in_one_part_repeats_only_that_part(remote_bucket, proxy, store):
    hit = proxy.fail(Reply(500), lambda request: is_write(request) and len(request.body) == 1000)
    data = random.Random(6).randbytes((16 << 20) + 1000)
    store.put("f", data)
    assert hit
    assert sum(int(request.headers.get("Content-Length", 0)) >= 16 << 20 for request in proxy.requests) == 1
    assert remote_bucket.get("f") == data


def test_azure_blocks_grow_to_stay_within_their_number(azure_bucket, monkeypatch):
    monkeypatch.setattr(azure, "_BLOCK_BYTES", 1000)
    monkeypatch.setattr(azure, "_MOST_BLOCKS", 7)
    azure_bucket.put("f", DATA)
    blob = azure_bucket.locate().store.client.get_blob_client(azure_bucket.name, "f")
    assert (len(blob.get_block_list()[0]), azure_bucket.get("f")) == (7, DATA)


def test_a_leased_blob_is_not_taken_for_deleted(azure_bucket):
    azure_bucket.put("f", b"1")
    store = azure_bucket.locate().store
    store.client.get_blob_client(azure_bucket.name, "f").acquire_lease()
    with pytest.raises(StorageError, match="holds a lease"):
        store.delete(["f"])


def test_s3_errors_within_a_200_and_a_conflict(s3_bucket, make_proxy):
    proxy = make_proxy(s3_bucket.endpoint)
    store = s3_bucket.through(proxy.url).locate().store
    hit = proxy.fail(Reply(409, b"<Error><Code>ConditionalRequestConflict</Code></Error>"))
    assert store.create("a", b"1") and hit
    hit = proxy.fail(Reply(200, b"<Error><Code>InternalError</Code></Error>"))
    store.copy("a", "b")
    assert hit and s3_bucket.get("b") == b"1"
    refused = b"<DeleteResult><Error><Key>b</Key><Code>AccessDenied</Code></Error></DeleteResult>"
    proxy.rule = lambda request: Reply(200, refused) if request.method == "POST" else Reply(403)
    with pytest.raises(StorageError, match=r"Cannot delete s3://\w+/b: access was denied"):
        store.delete(["a", "b"])


@pytest.mark.parametrize("name", ["lake--use1-az4--x-s3", "point--use1-az4--xa-s3"])
def test_an_s3_directory_bucket_is_asked_for_whole_folders(make_proxy, name):
    def listing(request):
        if parse_qs(urlsplit(request.path).query)["prefix"] != ["d/"]:
            return Reply(400)
        keys = "".join(f"<Contents><Key>d/{key}</Key><Size>1</Size></Contents>" for key in ("a2", "b", "a1"))
        return Reply(200, f"<ListBucketResult>{keys}</ListBucketResult>".encode())

    server = make_proxy(rule=listing)
    connection = aws_connection(server.url, config_kwargs={"s3": {"disable_s3_express_session_auth": True}})
    assert Bucket(name, f"s3://lake@{name}", server.url, {"lake": connection}).keys("d/a") == ["d/a1", "d/a2"]


def test_a_folder_of_more_than_a_page_is_read_whole(remote_bucket, proxy, store, make_plan):
    direct = remote_bucket.locate().store
    direct.each(lambda number: direct.put(f"d/{number:04}.txt", b"%d" % number), range(1005))
    hit = proxy.fail(
        Reply(500), lambda request: re.search("continuation-token|pageToken|marker", request.path)
    )
    assert [file.key for file in store.list("d/")] == [f"d/{number:04}.txt" for number in range(1005)]
    assert (len(hit), len(proxy.requests)) == (1, 3)
    if remote_bucket.kind == "gcs":  # the quickest of the servers; past the listing, stores do not differ
        plan = make_plan(connections=remote_bucket.connections)
        assert sorted(plan.read_text_file(f"{remote_bucket.url}/d").map(int).collect()) == [*range(1005)]


def test_only_the_range_of_a_large_file_is_fetched(remote_bucket, proxy, store):
    remote_bucket.put("a", DATA * 21)
    assert store.file("a", len(DATA) * 21).read(100, 50) == DATA[100:150]
    assert [request.answered for request in proxy.requests] == [50]


def test_the_end_of_a_large_file_is_fetched_once(remote_bucket, proxy, store):
    remote_bucket.put("a", DATA * 21)
    file = store.file("a", len(DATA) * 21)
    assert (file.read(file.size - 8, 100), file.read(file.size - 900, 10)) == (DATA[-8:], DATA[-900:-890])
    assert len(proxy.requests) == 1


def test_a_small_file_is_fetched_once(remote_bucket, proxy, store):
    remote_bucket.put("a", DATA)
    file = store.file("a", len(DATA))
    assert (file.read(100, 50), file.read(0, 9), file.open().read()) == (DATA[100:150], DATA[:9], DATA)
    assert len(proxy.requests) == 1


def test_a_file_marked_as_gzip_is_read_as_it_is_stored(remote_bucket, proxy, store):
    packed = gzip.compress(DATA)
    remote_bucket.put("a.gz", packed)

    def mark(request):
        reply = proxy.forward(request)
        return Reply(reply.status, reply.body, {**reply.headers, "Content-Encoding": "gzip"})

    proxy.rule = mark
    assert store.get("a.gz") == packed
    assert store.read("a.gz", 20, 100) == packed[20:120]


def test_azure_copies_large_blobs_on_the_server(azure_bucket, make_proxy):
    """Azurite lacks Put Block From URL, so the proxy does that step, with the login that it is given."""
    import requests

    def put_block_from_url(request):
        if source := request.headers.get("x-ms-copy-source"):
            part = requests.get(source, headers={"x-ms-range": request.headers["x-ms-source-range"]})
            assert part.status_code == 206
            [block] = parse_qs(urlsplit(request.path).query)["blockid"]
            target.stage_block(base64.b64decode(block).decode(), part.content)
            staged.append(azure_bucket.get("target"))
            return Reply(201)
        return None

    staged, data = [], random.Random(4).randbytes(17 << 20)
    target = azure_bucket.locate().store.client.get_blob_client(azure_bucket.name, "target")
    azure_bucket.put("source", data)
    azure_bucket.put("target", b"old")
    proxy = make_proxy(azure_bucket.endpoint, put_block_from_url)
    azure_bucket.through(proxy.url).locate().store.copy("source", "target")
    assert staged == [b"old", b"old"]
    assert azure_bucket.get("target") == data


def test_azure_folders_are_not_files(azure_bucket):
    store = azure_bucket.locate().store
    store.client.get_blob_client(azure_bucket.name, "d/e").upload_blob(b"", metadata={"hdi_isfolder": "true"})
    assert (azure_bucket.keys(), store.stat("d/e")) == ([], None)
    with pytest.raises(StorageError, match="as a folder"):
        store.put("d/../../other/x", b"1")
