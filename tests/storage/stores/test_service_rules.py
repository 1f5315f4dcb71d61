"""Rules that S3, GCS and Azure document, and that the servers of these tests do not keep by themselves."""

import json
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from tests.support.proxy import Reply
from tests.support.stores import Bucket, aws_connection, azure_connection, gcs_connection
from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.stores import key_ranges
from wayang_airflow.storage.stores.azure import store as azure

pytestmark = pytest.mark.usefixtures("short_pauses")

CONNECTIONS = {"s3": aws_connection, "gs": gcs_connection, "az": azure_connection}


def refusal(status, code):
    return Reply(status, f"<Error><Code>{code}</Code></Error>".encode(), {"x-ms-error-code": code})


def google_refusal(status, reason):
    error = {"code": status, "message": "No.", "errors": [{"reason": reason}]}
    return Reply(status, json.dumps({"error": error}).encode(), {"Content-Type": "application/json"})


@pytest.fixture
def mock_store(make_proxy):
    """A store whose every request `rule` answers, and its requests."""

    def make(scheme, rule):
        server = make_proxy(rule=rule)
        connections = {"lake": CONNECTIONS[scheme](server.url)}
        return Bucket(
            "mock", f"{scheme}://lake@mock", server.url, connections
        ).locate().store, server.requests

    return make


@pytest.fixture
def through(make_proxy):
    def make(bucket):
        proxy = make_proxy(bucket.endpoint)
        return bucket.through(proxy.url), proxy

    return make


@pytest.mark.parametrize(
    ("scheme", "reply"),
    [
        ("s3", refusal(400, "KMS.ThrottlingException")),
        ("s3", refusal(400, "ThrottlingException")),
        ("az", refusal(500, "OperationTimedOut")),
    ],
)
def test_throttling_is_known_by_its_code(mock_store, scheme, reply):
    store, requests = mock_store(scheme, lambda _: reply)
    with pytest.raises(StorageError, match="Try again later"):
        store.get("a")
    assert len(requests) == 9


@pytest.mark.parametrize(
    ("scheme", "reply"), [("s3", refusal(403, "InvalidObjectState")), ("az", refusal(409, "BlobArchived"))]
)
def test_an_archived_file_is_not_blamed_on_the_login(mock_store, scheme, reply):
    with pytest.raises(StorageError, match="archive storage"):
        mock_store(scheme, lambda _: reply)[0].read("a", 0, 1)


def test_a_policy_of_googles_is_no_lost_race(mock_store):
    store, _ = mock_store("gs", lambda _: google_refusal(412, "orgPolicyConstraintFailed"))
    for action in (
        lambda: store.create("a", b"1"),
        lambda: store.delete(["a"]),
        lambda: store.copy("a", "b"),
    ):
        with pytest.raises(StorageError, match="access was denied"):
            action()


def test_a_listing_out_of_order_is_not_cut_into_ranges(mock_store, monkeypatch):
    keys = [f"d/{number * 37 % 100:02}" for number in range(100)]

    def listing(request):
        [after] = parse_qs(urlsplit(request.path).query).get("start-after", [""])
        entries = "".join(f"<Contents><Key>{k}</Key><Size>1</Size></Contents>" for k in keys if k > after)
        return Reply(200, f"<ListBucketResult><KeyCount>1</KeyCount>{entries}</ListBucketResult>".encode())

    monkeypatch.setattr(key_ranges, "_LONG_RANGE", 10)
    assert [file.key for file in mock_store("s3", listing)[0].list("d/")] == sorted(keys)


@pytest.mark.servers
def test_s3_forbids_a_missing_file_to_one_who_may_list_only_a_folder(s3_bucket, through):
    s3_bucket.put("d/there", b"1")
    bucket, proxy = through(s3_bucket)
    proxy.rule = lambda request: None if "prefix=" in request.path else refusal(403, "AccessDenied")
    assert bucket.get("d/none") is None
    with pytest.raises(StorageError, match="access was denied"):
        bucket.get("d/there")


@pytest.mark.servers
def test_an_s3_upload_that_is_gone_starts_over(s3_bucket, through):
    bucket, proxy = through(s3_bucket)
    hit = proxy.fail(refusal(404, "NoSuchUpload"), lambda r: r.method == "POST" and "uploadId" in r.path)
    bucket.put("f", bytes((16 << 20) + 1))
    assert hit and s3_bucket.locate().store.file("f").size == (16 << 20) + 1


@pytest.mark.servers
@pytest.mark.parametrize("reply", [google_refusal(409, "conflict"), google_refusal(410, "gone")])
def test_a_google_write_that_was_dropped_starts_over(gcs_bucket, through, reply):
    bucket, proxy = through(gcs_bucket)
    store = bucket.locate().store
    for action in (lambda: store.put("a", b"1"), lambda: store.copy("a", "b")):
        hit = proxy.fail(reply)
        action()
        assert hit
    assert gcs_bucket.get("b") == b"1"


@pytest.mark.servers
def test_a_folder_too_long_for_a_hierarchical_bucket_fails_before_the_commit(gcs_bucket, through, make_plan):
    def write(bucket):
        rows = make_plan("local", bucket.connections).load_collection([{"n": 1, "p": "x" * 600}])
        rows.write_parquet(f"{bucket.url}/d/", mode="append", partition_by="p")

    def hierarchical(request):
        is_upload = request.method == "POST" and b"x" * 513 + b"/" in request.body[:1000]
        is_copy = "rewriteTo" in request.path and "x" * 513 in request.path
        return google_refusal(400, "invalid") if is_upload or is_copy else None

    bucket, proxy = through(gcs_bucket)
    proxy.rule = hierarchical
    with pytest.raises(StorageError, match="Cannot write"):
        write(bucket)
    assert gcs_bucket.keys() == []
    write(gcs_bucket)
    assert len(gcs_bucket.keys("d/p=")) == 1


@pytest.mark.servers
@pytest.mark.parametrize(
    "reply", [refusal(409, "BlobOperationNotSupported"), refusal(400, "InvalidBlobOrBlock")]
)
def test_a_blob_that_takes_no_blocks_is_replaced_in_one_request(azure_bucket, through, monkeypatch, reply):
    """As one that Spark wrote into a hierarchical namespace."""
    azure_bucket.put("staged", b"new" * 100)
    azure_bucket.put("f", b"old")
    monkeypatch.setattr(azure, "_BLOCK_BYTES", 100)
    monkeypatch.setattr(azure, "_COPIED_IN_ONE_WRITE", 100)
    bucket, proxy = through(azure_bucket)
    proxy.rule = lambda request: reply if "comp=block" in request.path else None
    bucket.locate().store.move("staged", "f")
    assert (azure_bucket.keys(), azure_bucket.get("f")) == (["f"], b"new" * 100)


@pytest.mark.servers
@pytest.mark.parametrize("log", ["_delta_log", "_wayang/log"])
def test_a_log_that_cannot_be_listed_is_not_taken_for_none(s3_bucket, through, make_plan, log):
    make_plan("local", s3_bucket.connections).load_collection([{"n": 1, "p": 1}]).write_parquet(
        f"{s3_bucket.url}/d/", partition_by="p"
    )
    bucket, proxy = through(s3_bucket)
    rows = make_plan("local", bucket.connections).read_parquet(f"{bucket.url}/d/p=1/")
    proxy.rule = lambda request: Reply(403) if f"prefix=d/{log}" in unquote(request.path) else None
    assert len(rows.collect()) == 1
    proxy.rule = lambda request: Reply(500) if f"prefix=d/{log}" in unquote(request.path) else None
    with pytest.raises(StorageError, match="kept answering 500"):
        rows.collect()
