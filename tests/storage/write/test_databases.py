"""What only database tables have: declared types, constraints and transactions."""

import datetime as dt
import sqlite3
from decimal import Decimal

import pyarrow as pa
import pytest

from wayang_airflow import TableSink, TableSource, WayangError
from wayang_airflow.core.errors import DataError, StorageError


@pytest.fixture
def write(database, make_plan):
    def write(columns, table="t", **options):
        plan = make_plan("local", {"db": database.connection})
        return plan.load_collection(pa.table(columns)).write_table("db", table, **options)

    return write


def rows(database, table="t"):
    return sorted(database.run(f"SELECT * FROM {table}"), key=repr)


def test_a_new_table_reads_back_the_same(database, make_plan, platform):
    data = pa.table(
        {
            "select": [-(2**63), None],
            'a "b".$1 ?': ["it's \\ é", ""],
            "Flag": [True, None],
            "x": [0.1, float("inf")],
            "small": pa.array([Decimal("0.10"), Decimal("-3")], pa.decimal128(5, 2)),
            "long": pa.array([Decimal("1234567890123456.7891"), Decimal("2.5")], pa.decimal128(20, 4)),
            "day": [dt.date(1, 1, 1), None],
            "at": [dt.datetime(2024, 1, 1, 1, 2, 3, 4), dt.datetime(2024, 1, 1)],
            "zoned": pa.array([0, None], pa.timestamp("us", "UTC")),
            "raw": [b"\x00", None],
        }
    )
    plan, table = make_plan(platform, {"db": database.connection}), "my table; --"
    result = plan.load_collection(data).write_table("db", table)
    assert (result["target"], result["rows"]) == (table, 2)
    assert plan.read_table(TableSource("db", table)).sort("select").to_arrow().equals(data)
    assert plan.explanations[-1].to_dict()["platforms"] == [platform]


def test_values_are_cast_to_the_tables_own_types(database, write):
    database.execute("CREATE TABLE t (x double precision, n bigint, day date, other text DEFAULT 'kept')")
    write({"day": ["2024-01-02"], "n": pa.array([7], pa.int8()), "x": [5]})
    assert database.run("SELECT x, n, CAST(day AS text), other FROM t") == [(5.0, 7, "2024-01-02", "kept")]


@pytest.mark.parametrize(
    ("declared", "values"),
    [
        ("bigint", [1.5]),
        ("bigint", ["007"]),
        ("double precision", [2**53 + 1]),
        ("decimal(5,2)", [Decimal("1.234")]),
        ("decimal(5,2)", [Decimal("1234.5")]),
        ("date", ["03/04/2025"]),
        ("timestamp", pa.array([1], pa.timestamp("ns"))),
    ],
)
def test_a_value_that_would_change_is_refused(database, write, declared, values):
    database.execute(f"CREATE TABLE t (v {declared})")
    with pytest.raises(DataError, match='"v"'):
        write({"v": values})
    assert rows(database) == []


@pytest.mark.servers
@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_postgres_cuts_and_rounds_nothing(database, write):
    database.execute(
        "CREATE DOMAIN code AS varchar(2)",
        "CREATE TABLE t (a varchar(2), b code, c timestamp(0), d text, e numeric, f jsonb)",
    )
    for columns in (
        {"a": ["abc"]},
        {"b": ["abc"]},
        {"c": [dt.datetime(2024, 1, 1, 0, 0, 0, 5)]},
        {"d": ["\0"]},
    ):
        with pytest.raises(DataError):
            write(columns)
    write({"e": [0.1], "f": [{"a": [1]}]})
    assert database.run("SELECT e::text, f::text FROM t") == [("0.1", '{"a": [1]}')]


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_sqlite_retypes_nothing(database, write):
    database.execute("CREATE TABLE t (a REAL, b STRING, c NUMERIC)")
    for columns in ({"a": [float("nan")]}, {"b": ["00501"]}, {"c": [Decimal("0.12345678901234567891")]}):
        with pytest.raises(DataError, match="SQLite would"):
            write(columns)


def test_sinks_in_one_database_commit_together(database, make_plan):
    database.execute("CREATE TABLE a (v bigint); CREATE TABLE b (v bigint CHECK (v > 0))")

    def run(value):
        plan = make_plan("local", {"db": database.connection})
        for table in ("a", "b", "a"):
            plan.load_collection([{"v": value}]).write_to(TableSink("db", table))
        plan.build_and_execute()

    with pytest.raises(DataError, match=r"(?i)check"):
        run(0)
    run(1)
    assert (rows(database, "a"), rows(database, "b")) == ([(1,), (1,)], [(1,)])


@pytest.mark.servers
@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_an_overwrite_does_not_cascade_into_other_tables(database, write):
    database.execute(
        "CREATE TABLE t (id bigint PRIMARY KEY)",
        "CREATE TABLE child (id bigint REFERENCES t ON DELETE CASCADE)",
        "INSERT INTO t VALUES (1); INSERT INTO child VALUES (1)",
    )
    with pytest.raises(StorageError, match="rows of child"):
        write({"id": [1]}, mode="overwrite")
    write({"id": [1, 2]}, mode="upsert", keys="id")
    assert (rows(database), rows(database, "child")) == ([(1,), (2,)], [(1,)])


@pytest.mark.servers
def test_a_name_is_folded_as_postgres_folds_it(postgres, make_plan):
    postgres.execute("CREATE TABLE Ärger_X (n bigint)")
    make_plan("local", {"db": postgres.connection}).load_collection([{"n": 1}]).write_table("db", "Ärger_X")
    assert postgres.run("SELECT n FROM Ärger_X") == [(1,)]


def test_sqlite_faults_name_their_remedy(sqlite):
    from wayang_airflow.core.cancellation import Cancellation
    from wayang_airflow.storage.databases.sqlite.session import SqliteSession

    session = SqliteSession(str(sqlite.path), Cancellation(), "writing t", create=True)
    session.execute("PRAGMA max_page_count = 1")
    with pytest.raises(WayangError, match=r"disk is full.*free space.*SQLITE_TMPDIR"):
        session.execute("CREATE TABLE t (n)")
    with pytest.raises(StorageError, match=r"disk I/O error.*free space"), session._errors():
        raise sqlite3.OperationalError("disk I/O error")
    sqlite.path.write_bytes(b"not a database" * 100)
    with pytest.raises(StorageError, match=r"not a database.*connection's host"):
        session.execute("CREATE TABLE t (n)")
    session.close()
