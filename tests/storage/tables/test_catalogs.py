"""Every mode and a rerun through each kind of catalog, checked with PyIceberg's own client."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from urllib.parse import quote

import pyarrow as pa
import pytest

from tests.support.processes import free_port
from tests.support.proxy import CUT, LOST, Reply, Stall
from wayang_airflow import WayangError, col
from wayang_airflow.storage.stores import failures, logins


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(failures, "_FIRST_PAUSE_SECONDS", 0.001)


@pytest.fixture
def served(request):
    """The connections that reach a catalog, and PyIceberg's properties for it."""
    if request.param == "rest":
        properties = request.getfixturevalue("rest_catalog")
        extra = {name: value for name, value in properties.items() if name != "uri"}
        return {"warehouse": {"conn_type": "iceberg", "host": properties["uri"], "extra": extra}}, properties
    if request.param == "postgres":
        database, folder = request.getfixturevalue("postgres_connection"), request.getfixturevalue("tmp_path")
        address = f"127.0.0.1:{database['port']}/{database['schema']}"
        own = {
            "conn_type": "iceberg",
            "host": f"postgresql+psycopg2://{address}",
            "extra": {"warehouse": str(folder)},
        }
        uri = f"postgresql+psycopg2://{database['login']}:{quote(database['password'], safe='')}@{address}"
        return {"warehouse": {**database, "port": None, **own}}, {"type": "sql", "uri": uri}
    bucket = request.getfixturevalue("s3_bucket")
    warehouse = {"conn_type": "iceberg", "extra": {"type": "glue", "warehouse": f"{bucket.url}/warehouse"}}
    properties = {
        "type": "glue",
        "glue.endpoint": bucket.endpoint,
        "s3.endpoint": bucket.endpoint,
        "client.region": "us-east-1",
        "client.access-key-id": "dummy",
        "client.secret-access-key": "dummy",
    }
    return {**bucket.connections, "warehouse": warehouse}, properties


def pairs(properties, name):
    from pyiceberg.catalog import load_catalog

    found = load_catalog("warehouse", **properties).load_table(name).scan().to_arrow()
    return sorted(zip(found["id"].to_pylist(), found["v"].to_pylist()))


def rows(plan, v, *ids, **more):
    at = [datetime(2024, 1, id // 10 + 1) for id in ids]
    return plan.load_collection(pa.table({"id": ids, "at": at, "v": [v] * len(ids), **more}))


@pytest.mark.servers
@pytest.mark.parametrize(
    ("served", "platform"),
    [("rest", "local"), ("glue", "local"), pytest.param("rest", "spark", marks=pytest.mark.spark)],
    indirect=["served"],
)
def test_every_mode(make_plan, served, platform):
    connections, properties = served
    name = f"modes_{platform}.t"

    def write(v, *ids, on="local", run=None, more=None, **options):
        plan = make_plan(on, connections, {"wayang.core.run-key": run} if run else {})
        return rows(plan, v, *ids, **more or {}).write_iceberg_table("warehouse", name, **options)

    write("first", 1, 11, run="run", partition_by="day(at)")
    rerun = write("rerun", 1, 2, 11, 21, run="run", on=platform)
    write("day", 12, mode="overwrite_partitions")
    write("where", 22, mode="overwrite", where=col("id") > 20)
    write("upsert", 2, 3, mode="upsert", keys="id", more={"new": [1, 2]}, add_columns=True)
    expected = [(1, "rerun"), (2, "upsert"), (3, "upsert"), (12, "day"), (22, "where")]
    assert pairs(properties, name) == expected

    plan = make_plan(platform, connections)
    assert (
        sorted(map(tuple, plan.read_iceberg_table("warehouse", name, None, ["id", "v"]).collect()))
        == expected
    )
    then = make_plan("local", connections).read_iceberg_table(
        "warehouse", name, snapshot_id=rerun["snapshot_id"]
    )
    assert then.count().collect() == [4]
    with pytest.raises(WayangError, match=f'Did you mean "{name}"'):
        plan.read_iceberg_table("warehouse", name + "t").collect()


@pytest.mark.servers
@pytest.mark.parametrize("served", ["rest", "postgres"], indirect=True)
def test_seven_runs_write_one_new_table_at_once(make_plan, served, monkeypatch):
    from pyiceberg.catalog.rest import RestCatalog

    connections, properties = served
    commit, lock = RestCatalog.commit_table, threading.Lock()

    def one_at_a_time(*args):
        # SeaweedFS 4.18 refuses a stale commit, but lets two that overlap both win.
        with lock:
            return commit(*args)

    monkeypatch.setattr(RestCatalog, "commit_table", one_at_a_time)

    def write(n):
        plan = make_plan("local", connections, {"wayang.core.run-key": f"day {n}"})
        return rows(plan, "x", n).write_iceberg_table("warehouse", "race.t", partition_by="day(at)")

    for _ in range(2):
        with ThreadPoolExecutor(7) as pool:
            list(pool.map(write, range(7)))
        assert pairs(properties, "race.t") == [(n, "x") for n in range(7)]


@pytest.mark.servers
@pytest.mark.parametrize("served", ["rest"], indirect=True)
def test_a_rest_catalog_loses_a_reply_or_a_request(make_plan, make_proxy, served):
    connections, properties = served
    proxy = make_proxy(properties["uri"])
    connections["warehouse"]["host"] = proxy.url

    def append(n, run=None):
        plan = make_plan("local", connections, {"wayang.core.run-key": run} if run else {})
        rows(plan, "x", n).write_iceberg_table("warehouse", "faults.t")

    def is_commit(request):
        return b"add-snapshot" in request.body

    for n in (1, 2):  # the first one creates the table
        hit = proxy.fail(LOST, is_commit)
        append(n)
        assert hit
    for fault in (Reply(500), Reply(503), Reply(504), Stall(0)):
        hit = proxy.fail(fault, is_commit, times=100)
        with pytest.raises(WayangError, match=r"Cannot commit to faults\.t, or tell whether"):
            append(3, "run")
        assert len(hit) == 1
    proxy.fail(Reply(403), is_commit)
    with pytest.raises(WayangError, match=r"Cannot commit to faults\.t: ForbiddenError"):
        append(3, "run")
    for n, fault in ((4, Reply(429)), (5, Reply(503, headers={"Retry-After": "0"}))):
        hit = proxy.fail(fault, is_commit, times=2)
        append(n, f"run {n}" if n == 5 else "run")
        assert len(hit) == 2
    assert pairs(properties, "faults.t") == [(1, "x"), (2, "x"), (4, "x"), (5, "x")]


@pytest.mark.servers
@pytest.mark.parametrize("served", ["rest"], indirect=True)
def test_every_other_call_to_a_rest_catalog_outlasts_passing_faults(
    make_plan, make_proxy, served, monkeypatch
):
    connections, properties = served
    proxy = make_proxy(properties["uri"])
    connections["warehouse"]["host"] = proxy.url
    for n, fault in enumerate([Reply(429), Reply(500), Reply(503), Stall(0), CUT]):
        seen = set()

        def first_of_its_kind(request, seen=seen):
            kind = request.method, request.path
            return b"add-snapshot" not in request.body and kind not in seen and not seen.add(kind)

        hit = proxy.fail(fault, first_of_its_kind, times=100)
        rows(make_plan("local", connections), "x", n).write_iceberg_table("warehouse", f"passing{n}.t")
        assert len(hit) >= 4
        assert pairs(properties, f"passing{n}.t") == [(n, "x")]

    read = make_plan("local", connections).read_iceberg_table("warehouse", "passing0.t")
    hit = proxy.fail(Reply(502), times=100)
    with pytest.raises(WayangError, match="try again later"):
        read.collect()
    assert len(hit) == 5
    monkeypatch.setattr(logins, "REPLY_SECONDS", 1)
    hit = proxy.fail(Stall(3600))
    assert len(read.collect()) == len(hit) == 1


def test_only_a_commit_that_never_left_is_safe_to_send_again(make_proxy):
    import requests

    from wayang_airflow.storage.tables.iceberg import retries

    def tries(url):
        sent = []
        with pytest.raises(requests.ConnectionError) as caught, requests.Session() as session:
            session.trust_env = False
            retries.until_heard(lambda: sent.append(1) or session.post(url))
        return len(sent), retries.leaves_doubt(caught.value)

    assert tries(f"http://127.0.0.1:{free_port()}") == (5, False)
    assert tries(make_proxy(rule=lambda request: Stall(0)).url) == (1, True)


def test_a_commit_to_another_branch_is_a_race_like_any_other(make_plan, iceberg_table, monkeypatch):
    from wayang_airflow.storage.tables.iceberg import internals

    plan, commit = make_plan("local", iceberg_table.connections), internals.commit_once
    iceberg_table.write(plan.load_collection([{"n": 1}]))

    def after_the_branch(*arguments):
        monkeypatch.setattr(internals, "commit_once", commit)
        iceberg_table.load().append(pa.table({"n": [9]}), branch="audit")
        commit(*arguments)

    monkeypatch.setattr(internals, "commit_once", after_the_branch)
    iceberg_table.write(plan.load_collection([{"n": 2}]))
    assert iceberg_table.rows() == [(1,), (2,)]


@pytest.mark.parametrize("codec", ["uncompressed", "snappy", "ZSTD"])
def test_every_codec_that_iceberg_names_for_manifests(make_plan, iceberg_table, codec):
    iceberg_table.create(pa.schema([("n", pa.int64())]), properties={"write.avro.compression-codec": codec})
    iceberg_table.write(make_plan("local", iceberg_table.connections).load_collection([{"n": 1}]))
    assert iceberg_table.rows() == [(1,)]


@pytest.mark.parametrize(
    ("connection", "message"),
    [
        ({"conn_type": "postgres"}, 'needs one of type "iceberg"'),
        ({"conn_type": "iceberg"}, "needs the catalog's URI"),
        ({"conn_type": "iceberg", "extra": {"type": "glu"}}, 'Did you mean "glue"'),
        ({"conn_type": "iceberg", "host": "sqlite:///no/such.db"}, "There is no catalog at"),
    ],
)
def test_a_bad_connection(make_plan, connection, message):
    with pytest.raises(WayangError, match=message):
        make_plan(connections={"warehouse": connection}).read_iceberg_table("warehouse", "a.t").collect()


@pytest.mark.filterwarnings("ignore:.*OAuth2 server URI")
def test_a_catalog_that_is_down_shows_no_secret(make_plan):
    connection = {"conn_type": "iceberg", "host": "http://127.0.0.1", "port": free_port()}
    plan = make_plan(connections={"warehouse": {**connection, "login": "me", "password": "p@ss/w#rd"}})
    with pytest.raises(WayangError, match='Cannot open the Iceberg catalog "warehouse"') as caught:
        plan.read_iceberg_table("warehouse", "a.t").collect()
    assert "p@ss" not in f"{caught.value} {caught.value.__cause__} {plan.explanations}"


def test_a_sql_catalog_names_its_extra(make_plan, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pyiceberg.catalog.sql", None)
    connection = {"conn_type": "iceberg", "host": f"sqlite:///{tmp_path}/catalog.db"}
    with pytest.raises(WayangError, match=r'SQL catalog "warehouse" needs .*wayang-airflow\[sql-catalog\]'):
        make_plan(connections={"warehouse": connection}).read_iceberg_table("warehouse", "a.t").collect()
