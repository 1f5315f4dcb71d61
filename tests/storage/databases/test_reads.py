import datetime as dt
import sqlite3
from decimal import Decimal

import pyarrow as pa
import pytest

from wayang_airflow import TableSource, col
from wayang_airflow.core.connections import Connections
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import ConfigurationError, DataError, PlanError, StorageError
from wayang_airflow.expressions.binder import bind

PUSHED = [
    col("s") == "a",
    col("s") != "a",
    col("s") < "a",
    col("s") >= "é",
    col("s").is_in(["A", "it's \\"]),
    ~col("s").is_in(["A", None]),
    col("s").str.starts_with("A"),
    col("s").str.starts_with("%"),
    col("n") > 1.5,
    col("n") < 2**40,
    col("n").is_null() | (col("x") <= 0.1),
    col("x") == 0.1,
    col("x") > col("n"),
    col("day") >= "2024-01-02",
    ~col("flag"),
]


def test_pushed_conditions_keep_the_same_rows(database, make_plan):
    text = "text COLLATE NOCASE" if database.connection["conn_type"] == "sqlite" else "text"
    database.execute(
        f"CREATE TABLE t (id int, s {text}, n int, x double precision, day date, flag boolean)",
        "INSERT INTO t VALUES (1, 'a', 1, 0.1, '2024-01-01', true), (2, 'A', 2, 2.5, '2024-01-02', false), "
        "(3, 'B', NULL, -1, NULL, NULL), (4, NULL, 4, NULL, '2024-01-03', true), "
        "(5, 'ü', 0, 0, NULL, false), (6, 'it''s \\', 1, 1, NULL, true)",
    )
    plan = make_plan("local", {"db": database.connection})
    everything = plan.read_table(TableSource("db", "t")).to_arrow()
    env = JobEnvironment(connections=Connections({"db": database.connection}))
    opened = TableSource("db", "t").open(env)
    for condition in PUSHED:
        [split] = opened.scan(["id"], [bind(condition.expr, opened.type, "here")]).splits
        expected = sorted(row.id for row in plan.load_collection(everything).filter(condition).collect())
        assert sorted(n for batch in split.read() for n in batch["id"].to_pylist()) == expected, condition
    env.job_resources.close()
    plan.read_table(TableSource("db", "t")).filter(col("n") > 1).collect()
    assert plan.explanations[-1].to_dict()["sources"][0]["pushed_conditions"] == 1


@pytest.fixture
def read(sqlite, make_plan):
    return lambda *args, **options: make_plan("local", {"db": sqlite.connection}).read_table(
        TableSource("db", *args, **options)
    )


@pytest.mark.parametrize(
    ("declared", "stored", "expected"),
    [
        ("INTEGER", "(1), (2.5)", [1.0, 2.5]),
        ("INTEGER", "('n/a')", ["n/a"]),
        ("TEXT", "('00501')", ["00501"]),
        ("BOOLEAN", "(1), (0), (NULL)", [True, False, None]),
        ("BOOLEAN", "(1), (2)", [1, 2]),
        ("DATE", "('2024-02-29')", [dt.date(2024, 2, 29)]),
        ("DATE", "('2024-02-29'), ('2023-02-30')", ["2024-02-29", "2023-02-30"]),
        (
            "DATETIME",
            "('2024-01-01T10:00'), ('2024-01-02')",
            [dt.datetime(2024, 1, 1, 10), dt.datetime(2024, 1, 2)],
        ),
        ("DATETIME", "('2024-01-01 10:00+02:00')", ["2024-01-01 10:00+02:00"]),
        ("DECIMAL(10,2)", "(0.1), (3)", [Decimal("0.10"), Decimal("3.00")]),
        ("DECIMAL(10,2)", "(0.125)", [0.125]),
    ],
)
def test_sqlite_columns_get_the_type_that_all_their_values_allow(sqlite, read, declared, stored, expected):
    sqlite.execute(f"CREATE TABLE t (v {declared}); INSERT INTO t VALUES {stored}")
    for rows in (read("t"), read(query="SELECT v FROM t;")):
        assert [(type(row.v), row.v) for row in rows.collect()] == [(type(v), v) for v in expected]


@pytest.mark.parametrize("odd", ["'n/a'", "x'00'", "0.5"])
def test_a_mixed_sqlite_column_is_refused_only_when_it_is_read(sqlite, read, odd):
    sqlite.execute(f"CREATE TABLE t (id, v); INSERT INTO t VALUES (1, 9007199254740993), (2, {odd})")
    assert [row.id for row in read("t").select("id").collect()] == [1, 2]
    with pytest.raises(DataError, match='column "v" of t'):
        read("t").collect()


def test_an_empty_sqlite_table_has_its_declared_types(sqlite, read):
    sqlite.execute("CREATE TABLE t (a INT, b VARCHAR(3), c DATE)")
    assert read("t").to_arrow().schema.types == [pa.int64(), pa.string(), pa.date32()]


def test_what_sqlite_lacks_is_named(sqlite, read):
    with pytest.raises(StorageError, match="no SQLite file"):
        read("t").collect()
    assert not sqlite.path.exists()
    sqlite.execute("CREATE TABLE orders (a)")
    with pytest.raises(StorageError, match='Did you mean "orders"'):
        read("order").collect()
    with pytest.raises(PlanError, match='No column "b"'):
        read("orders", ["b"]).collect()


@pytest.mark.parametrize(
    "options",
    [{}, {"table": "t", "query": "q"}, {"table": ""}, {"table": "a..b"}, {"table": "t", "columns": []}],
)
def test_a_senseless_source_is_refused_at_once(options):
    with pytest.raises(PlanError):
        TableSource("db", **options)


@pytest.mark.slow
def test_another_database_is_read_through_its_hook(sqlite):
    from airflow.providers.common.sql.hooks.sql import DbApiHook

    class Hook(DbApiHook):
        conn_name_attr, default_conn_name = "conn_id", "db"
        reserved_words, escape_word_format = frozenset({"order"}), "`{}`"

        def get_conn(self):
            return sqlite3.connect(sqlite.path)

    def read(*args, hook=lambda conn_id: Hook(), **options):
        env = JobEnvironment(connections=Connections({"db": {"conn_type": "other"}}, hook))
        try:
            scan = TableSource("db", *args, **options).open(env).scan(None, [])
            return pa.Table.from_batches(
                [b for s in scan.splits for b in s.read()], scan.type.schema
            ).to_pydict()
        finally:
            env.job_resources.close()

    sqlite.execute('CREATE TABLE "order" (id, "a b"); INSERT INTO "order" VALUES (1, NULL), (2, 0.5)')
    assert read("order", ["a b", "id"]) == {"a b": [None, 0.5], "id": [1, 2]}
    assert read(query='SELECT id FROM "order" WHERE id > 5') == {"id": []}
    with pytest.raises(StorageError, match="no such table"):
        read("missing")
    with pytest.raises(PlanError, match="cannot be quoted"):
        read("a`b")
    with pytest.raises(ConfigurationError, match="provider"):
        read("order", hook=None)
