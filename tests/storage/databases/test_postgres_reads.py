import datetime as dt
import math
import pickle
import threading
from contextlib import closing
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.support.postgres import PASSWORD
from tests.support.processes import free_port, wait_until
from wayang_airflow import TableSource, col
from wayang_airflow.core.connections import Connections
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import CancelledError, DataError, PlanError, StorageError
from wayang_airflow.storage.databases.postgres import source

pytestmark = pytest.mark.servers

UTC = dt.UTC
ID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
VALUES = [
    ("boolean", "true", True),
    ("smallint", "-3", -3),
    ("bigint", "9223372036854775807", 2**63 - 1),
    ("real", "0.5", 0.5),
    ("numeric(20,4)", "1234567890123456.7891", Decimal("1234567890123456.7891")),
    ("numeric", "0.000000000000000000012", Decimal("1.2E-20")),
    ("price", "2.50", Decimal("2.50")),
    ("money", "12.34", Decimal("12.34")),
    ("varchar(9)", "é'ß", "é'ß"),
    ("char(4)", "ab", "ab"),
    ("mood", "sad", "sad"),
    ("uuid", ID, ID),
    ("jsonb", '{"a": [1]}', '{"a": [1]}'),
    ("json", '{"a":1}', '{"a":1}'),
    ("inet", "10.0.0.1", "10.0.0.1"),
    ("bytea", "\\x00ff", b"\x00\xff"),
    ("date", "0001-01-01", dt.date.min),
    ("time", "23:59:59.000001", dt.time(23, 59, 59, 1)),
    ("timestamp", "9999-12-31 23:59:59.999999", dt.datetime.max),
    ("timestamptz", "2024-01-01 02:00+02", dt.datetime(2024, 1, 1, tzinfo=UTC)),
    ("interval", "1 day -1 microsecond", dt.timedelta(days=1, microseconds=-1)),
    ("int[]", "{1,NULL}", [1, None]),
    ("numeric(5,2)[]", "{1.25}", [Decimal("1.25")]),
    ("mood[]", "{sad}", ["sad"]),
    ("date[]", "{2024-02-29}", [dt.date(2024, 2, 29)]),
]


@pytest.fixture
def read(postgres, make_plan):
    def read(*args, platform="local", **options):
        return make_plan(platform, {"db": postgres.connection}).read_table(
            TableSource("db", *args, **options)
        )

    return read


@pytest.fixture
def env(postgres):
    env = JobEnvironment(connections=Connections({"db": postgres.connection}))
    with closing(env.job_resources):
        yield env


def test_every_type_is_read_and_written_back_unchanged(postgres, read, platform):
    columns = ", ".join(f"c{place} {declared}" for place, (declared, _, _) in enumerate(VALUES))
    postgres.execute(
        "CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN price AS numeric(6,2)",
        f"CREATE TABLE a ({columns}); CREATE TABLE b (LIKE a); INSERT INTO a DEFAULT VALUES",
        f"INSERT INTO a VALUES ({', '.join(f'$${text}$$' for _, text, _ in VALUES)})",
    )
    read("a", platform=platform).write_table("db", "b")
    read("a").write_table("db", "made")
    for rows in (read("a", platform=platform), read("b"), read("made"), read(query="TABLE a; -- all")):
        full, empty = sorted(rows.collect(), key=lambda row: row.c0 is None)
        assert [(type(v), v) for v in full] == [(type(value), value) for _, _, value in VALUES]
        assert set(empty) == {None}


def test_an_empty_table_keeps_its_schema(postgres, read):
    postgres.execute("CREATE TABLE t (a numeric(20,4), b boolean)")
    assert read("t").to_arrow().schema == pa.schema({"a": pa.decimal128(20, 4), "b": pa.bool_()})


@pytest.mark.parametrize(
    "value",
    ["'infinity'::timestamp", "'-infinity'::date", "'NaN'::numeric", "'24:00'::time", "ARRAY[[1],[2]]"],
)
def test_a_value_that_arrow_lacks_is_refused_by_name(read, value):
    with pytest.raises(DataError, match="odd"):
        read(query=f"SELECT {value} AS odd").collect()


def test_what_no_type_holds_is_read_as_text_with_a_warning(postgres, make_plan):
    plan = make_plan("local", {"db": postgres.connection})
    [row] = plan.read_table(TableSource("db", query="SELECT 1e40 AS n, interval '1 month' AS i")).collect()
    assert tuple(row) == ("1" + "0" * 40, "1 mon")
    assert len(plan.explanations[-1].to_dict()["warnings"]) == 2


def test_names_are_found_as_written_then_in_lower_case(postgres, read):
    postgres.execute(
        'CREATE SCHEMA s; CREATE TABLE s."a.b" AS SELECT 1 AS x; CREATE TABLE orders AS SELECT 2 AS x',
        'CREATE VIEW "Orders" AS SELECT 3 AS x',
    )
    assert [read(name).collect()[0].x for name in ('S."a.b"', "ORDERS", "Orders")] == [1, 2, 3]
    with pytest.raises(StorageError, match=r'no table "order".*Did you mean'):
        read("order").collect()
    with pytest.raises(PlanError, match='No column "y" in orders'):
        read("orders", ["y"]).collect()
    with pytest.raises(PlanError, match='two columns "x"'):
        read(query="SELECT 1 AS x, 2 AS x").collect()


def test_a_query_cannot_change_the_database(postgres, read):
    postgres.execute("CREATE SEQUENCE s")
    with pytest.raises(StorageError, match="read-only"):
        read(query="SELECT nextval('s')").collect()


def test_nan_is_filtered_as_without_pushdown(postgres, read):
    postgres.execute("CREATE TABLE t AS SELECT unnest(ARRAY[1, 'NaN', NULL, 3]::float8[]) AS x")
    assert sorted(math.isnan(r.x) for r in read("t").filter(col("x") > 2).collect()) == [False, True]
    assert [r.x for r in read("t").filter(lambda r: r.x is not None and not r.x <= 5).collect()] != []


def test_splits_pickle_and_share_one_snapshot(postgres, env, monkeypatch):
    monkeypatch.setattr(source, "SPLIT_BYTES", 10_000)
    postgres.execute("CREATE TABLE t AS SELECT generate_series(1, 10000) AS n; ANALYZE t")
    scan = TableSource("db", "t").open(env).scan(None, [])
    assert len(scan.splits) > 2 and scan.rows.lower <= 10_000 <= scan.rows.upper
    seen = []
    for split in scan.splits:
        postgres.execute("UPDATE t SET n = -n")
        seen += [n for batch in pickle.loads(pickle.dumps(split)).read() for n in batch["n"].to_pylist()]
    assert sorted(seen) == list(range(1, 10_001))


def sleepers(postgres):
    return postgres.run(
        f"SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = '{postgres.name}'"
    )


@pytest.mark.parametrize("how", ["cancelled", "dropped"])
def test_a_running_query_ends_with_an_error(postgres, env, how):
    [split] = TableSource("db", query="SELECT pg_sleep(600)::text AS x").open(env).scan(None, []).splits

    def stop():
        [(pid,)] = wait_until(lambda: sleepers(postgres), "the query to start")
        if how == "cancelled":
            env.cancellation.cancel("the task timed out")
        else:
            postgres.run(f"SELECT pg_terminate_backend({pid})")

    stopper = threading.Thread(target=stop)
    stopper.start()
    with pytest.raises(CancelledError if how == "cancelled" else StorageError):
        list(split.read())
    stopper.join()
    assert not sleepers(postgres)


def test_a_job_leaves_no_connection_open(postgres, read):
    postgres.execute("CREATE TABLE t AS SELECT generate_series(1, 2000000) AS n")
    assert len(read("t").limit(1).collect()) == 1
    ours = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'wayang-airflow'"
    wait_until(lambda: not postgres.run(f"{ours} AND datname = current_database()"), "them to close")


def test_only_the_drivers_extras_reach_it(postgres, make_plan):
    extra = {"cursor": "dictcursor", "dbt_threads": 4, "sslmode": "disable", "options": "-c search_path=s"}
    postgres.execute("CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 1 AS x")
    plan = make_plan("local", {"db": {**postgres.connection, "extra": extra}})
    assert len(plan.read_table(TableSource("db", "t")).collect()) == 1
    assert PASSWORD[:7] not in repr(plan.explanations[-1].to_dict())


@pytest.mark.parametrize("fault", ["password", "port"])
def test_a_failed_login_shows_no_password(postgres, make_plan, fault):
    wrong = {"password": "s3cr@t/#x"} if fault == "password" else {"port": free_port()}
    with pytest.raises(StorageError, match='Check connection "db"') as caught:
        make_plan("local", {"db": {**postgres.connection, **wrong}}).read_table(
            TableSource("db", "t")
        ).collect()
    assert not any(part in str(caught.value) for part in ("s3cr", "p@ss", "p%40ss"))
