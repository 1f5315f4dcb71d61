"""Requests that need not wait for one another do not."""

import random
from datetime import date, timedelta
from functools import partial

import pytest

from benchmarks.etl import round_trips
from benchmarks.etl.slow_s3 import slow_s3
from tests.support.proxy import Reply
from tests.support.stores import Bucket, aws_connection
from wayang_airflow.storage.stores import cache, key_ranges
from wayang_airflow.storage.stores.s3.store import S3Store
from wayang_airflow.storage.stores.throttle import REQUESTS_AT_ONCE, throttle_of

pytestmark = pytest.mark.servers


@pytest.fixture
def traffic_within(monkeypatch, tmp_path_factory):
    """A pause of this process looks like one more round trip, so a miss gets a more patient server."""

    def within(most, measure):
        for seconds in (0.15, 0.6, 2.4):
            monkeypatch.setattr(round_trips, "_QUIET_SECONDS", seconds)
            if (traffic := measure(tmp_path_factory.mktemp("traffic"))).round_trips <= most:
                return traffic
        pytest.fail(f"{traffic.round_trips} round trips, not at most {most}")

    return within


@pytest.mark.parametrize(
    ("lay_out", "size", "most_requests"),
    [
        (round_trips.small_files, 200, 202),
        (round_trips.text_files, 100, 102),
        (round_trips.nested_files, 30, 92),
        (round_trips.long_delta_log, 2500, 65),
        (round_trips.equality_deletes, 10, 35),
        (round_trips.position_deletes, 22, 71),
    ],
)
def test_a_read_takes_few_round_trips(traffic_within, lay_out, size, most_requests):
    traffic = traffic_within(25, partial(round_trips.traffic_of, lambda s3: lay_out(s3, size)))
    assert len(traffic.requests) <= most_requests


@pytest.mark.parametrize(
    ("kind", "write", "files_read"),
    [
        ("Folder", "Append one row", 1),
        ("Iceberg", "Upsert one row", 30),
        ("Iceberg", "Overwrite where the partition decides", 0),
        ("Delta", "Overwrite some rows of each file", 30),
    ],
)
def test_a_write_takes_few_round_trips(traffic_within, kind, write, files_read):
    traffic = traffic_within(
        25, partial(round_trips.traffic_of_write, kind, round_trips.WRITES[write], files=30)
    )
    reads = [r for r in traffic.requests if r.startswith("GET") and r.endswith(".parquet")]
    assert len(reads) <= files_read + 1  # the new file, too


NAMES = {
    "numbers": lambda n: f"part-{n:05}.csv",
    "days": lambda n: f"day={date(2023, 11, 1) + timedelta(n // 2)}/{n}.csv",
    "hashes": lambda n: random.Random(n).randbytes(8).hex(),
}


@pytest.mark.parametrize("naming", NAMES)
def test_a_large_folder_is_listed_in_ranges_at_once(traffic_within, tmp_path, monkeypatch, naming):
    """A hundred pages, of ten keys each."""
    list_pages = S3Store._list_pages
    monkeypatch.setattr(S3Store, "_list_pages", lambda *given: list_pages(*given[:3], given[3] or 10))
    monkeypatch.setattr(key_ranges, "_LONG_RANGE", 30)
    keys = sorted(["d/!", "d/z", "d/é", "d/😀", *(f"d/{NAMES[naming](n)}" for n in range(1000))])
    for path in (tmp_path / "lake" / key for key in (*keys, "c", "e")):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def listed(_):
        with slow_s3(tmp_path, round_trips._QUIET_SECONDS, in_rounds=True) as s3:
            assert Bucket("lake", "s3://lake@lake", s3.endpoint, {"lake": s3.connection}).keys("d/") == keys
            return s3.traffic()

    traffic_within(50, listed)


def test_a_store_that_throttles_gets_fewer_requests_at_once(make_proxy, short_pauses):
    server = make_proxy(rule=lambda request: Reply(200 if len(server.requests) > 1 else 503, b"data"))
    store = Bucket("busy", "s3://lake@busy", server.url, {"lake": aws_connection(server.url)}).locate().store
    assert store.get("a") == b"data"
    lowered = throttle_of(store.root).limit
    assert store.get_many(map(str, range(40))) == [b"data"] * 40
    assert lowered < throttle_of(store.root).limit < REQUESTS_AT_ONCE / 2


def test_the_cache_drops_what_was_longest_unused(monkeypatch):
    monkeypatch.setattr(cache, "KEPT_BYTES", 4)
    kept, fetched = cache.FetchCache(), []
    for key in ("aa", "bb", "aa", "cc", "aa", "bb", "too long", "too long"):
        assert kept.get(key, lambda key=key: fetched.append(key) or key, len) == key
    assert fetched == ["aa", "bb", "cc", "bb", "too long"]
