from decimal import Decimal

import pytest

from wayang_airflow import TableSource, col, count
from wayang_airflow.core.errors import DataError, PlanError

pytestmark = pytest.mark.servers

SHOP = """
CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE orders (id int, who text COLLATE loose, amount numeric(9,2), meta jsonb);
INSERT INTO orders VALUES (1, 'a', 5, '{"gift": 1}'), (2, 'A', 0, NULL), (3, 'B', 7.25, '{}'),
    (4, NULL, NULL, '{"gift": 1}'), (5, 'a', 5, NULL), (6, 'é', -1, NULL);
CREATE TABLE people (who text COLLATE "POSIX", age bigint);
INSERT INTO people VALUES ('a', 30), ('b', 40), (NULL, 50), ('a', 30);
CREATE TABLE big AS SELECT n, n % 10 AS k, md5(n::text) AS note FROM generate_series(1, 200000) AS n;
ANALYZE;
"""

PLANS = {
    "read": lambda o, p: o,
    "filter": lambda o, p: o.filter(col("who") == "a").select("id"),
    "failing filter": lambda o, p: o.filter(col("amount") != 0).filter(10 / col("amount") > 1.5),
    "columns": lambda o, p: o.with_columns(twice=col("amount") * 2).drop("meta").rename({"who": "select"}),
    "aggregate": lambda o, p: o.group_by("who").agg(n=count(), total=col("amount").sum()),
    "count": lambda o, p: o.count(),
    "distinct": lambda o, p: o.select("who").distinct(),
    "union": lambda o, p: o.select("who").union(p.select("who")),
    "intersect": lambda o, p: o.select("who").intersect(p.select("who")),
    "cartesian": lambda o, p: o.select("id").cartesian(p),
    "join": lambda o, p: o.join("who", p, "who"),
    **{
        f"{how} join": lambda o, p, how=how: o.join_records(p, on="who", how=how)
        for how in ("inner", "left", "right", "full", "semi", "anti")
    },
    "drop duplicates": lambda o, p: o.drop_duplicates(["who"], keep_max="amount"),
    "sample": lambda o, p: o.sample(4, seed=1).count(),
    "shared input": lambda o, p: (paid := o.filter(col("amount") > 0)).join_records(paid, on="who"),
    "check": lambda o, p: o.check("has an id", col("id").is_not_null()).select("id"),
    "loop": lambda o, p: p.repeat(3, lambda rows: rows.with_columns(age=col("age") + 1)),
    "sorted": lambda o, p: o.sort([col("who").desc(), col("id")]).limit(5).filter(col("id") > 1).select("id"),
    "sorted ids": lambda o, p: o.sort(["who", "id"]).zip_with_id(),
    "lambdas": lambda o, p: p.filter(lambda r: r.age > 30).map(lambda r: (r.who, r.age // 7)),
    "reduce": lambda o, p: p.map(lambda r: (r.who, r.age)).reduce_by_key(
        lambda t: t[0], lambda a, b: (a[0], a[1] + b[1])
    ),
    "join by function": lambda o, p: o.join(lambda r: r.who, p, lambda r: r.who),
}


@pytest.fixture(scope="module")
def shop(postgres_server):
    database = postgres_server.new_database()
    database.execute(SHOP)
    return database


@pytest.fixture
def start(shop, make_plan):
    def start(platforms, connection=shop.connection):
        plan = make_plan(
            platforms, {"db": connection, "other": {**connection, "extra": {"connect_timeout": 20}}}
        )
        return plan, lambda table, conn_id="db": plan.read_table(TableSource(conn_id, table))

    return start


def places(plan):
    return {op["kind"]: op["platform"] for op in plan.explanations[-1].to_dict()["operators"]}


@pytest.mark.parametrize("name", PLANS)
def test_an_operator_gives_what_it_gives_locally(start, name):
    answers = []
    for platform in ("postgres", "local"):
        plan, read = start(platform)
        rows = list(map(repr, PLANS[name](read("orders"), read("people")).collect()))
        answers.append(rows if name.startswith("sorted") else sorted(rows))
        assert plan.explanations[-1].to_dict()["platforms"] == [platform]
    assert answers[0] == answers[1] != []


def test_sql_stands_in_for_a_function(start):
    def never(row):
        raise AssertionError

    _, read = start("postgres")
    gifts = read("orders").filter(never, sql_udf="orders.meta ->> 'gift' = '1' -- jsonb")
    assert gifts.select("id").sort("id").to_arrow()["id"].to_pylist() == [1, 4]
    later = read("orders").filter(col("amount") != 0).select("id", c0=col("amount")).sort(col("id").desc())
    assert [row.id for row in later.filter(never, sql_udf="10 / c0 = 2").collect()] == [5, 1]


@pytest.mark.parametrize("typo", ["amuont > 1", "amount >", "who + 1 = 2", "id = 'x'"])
def test_a_typo_in_sql_udf_names_its_filter(start, typo):
    plan, read = start("postgres")
    checked = read("orders").check("has an id", col("id").is_not_null())
    for rows in (read("orders"), checked):
        with pytest.raises(PlanError, match=r"refuses the sql_udf of filter at \S*test_operators.py:\d+: "):
            rows.filter(bool, sql_udf=typo).count().collect()
        assert plan.explanations[-1].to_dict()["failed_operator"] is not None


def test_the_explanation_says_why_a_mixed_plan_lost(start):
    _, read = start("local,postgres")
    rows = read("big").sort("note").distinct().map_partitions(list)
    explanation = rows.explain().to_dict()
    assert explanation["platforms"] == ["local"]
    mixed, alone = explanation["alternatives"]
    assert mixed["platforms"] == ["local", "postgres"] and mixed["why_not"].endswith(("more", "longer"))
    assert mixed["estimated_ms"] > explanation["estimated_ms"]
    assert alone["platforms"] == ["postgres"] and "map_partitions" in alone["why_not"]


def test_a_big_aggregate_stays_inside_and_python_runs_outside(start):
    plan, read = start("local,postgres")
    totals = read("big").group_by("k").agg(top=col("note").max(), n=count())
    assert totals.map_partitions(lambda rows: [row.n for row in rows]).collect() == [20_000] * 10
    assert (places(plan)["aggregate"], places(plan)["map_partitions"]) == ("postgres", "local")
    assert plan.explanations[-1].to_dict()["conversions"][0]["from"] == "sql.query"


def test_a_product_is_made_after_the_transfer(start):
    plan, read = start("local,postgres")
    assert read("big").select("n").cartesian(read("people").select("age")).to_arrow().num_rows == 800_000
    assert places(plan)["cartesian"] == "local"


def test_only_inputs_of_one_connection_meet_there(start):
    plan, read = start("postgres")
    with pytest.raises(PlanError, match="different connections"):
        read("orders").join_records(read("people", "other"), on="who").collect()
    with pytest.raises(PlanError, match="not in a PostgreSQL"):
        plan.load_collection([1]).collect()
    plan, read = start("local,postgres")
    assert read("orders").join_records(read("people", "other"), on="who").count().collect() == [4]


def test_sinks_need_no_other_platform(start, shop, tmp_path):
    plan, read = start("postgres")
    totals = read("orders").agg(total=col("amount").sum())
    assert totals.write_parquet(str(tmp_path / "totals.parquet"))["rows"] == 1
    totals.write_table("db", "totals", mode="overwrite", where=col("total").abs() > 0)
    assert shop.run("SELECT total::text FROM totals") == [("16.25",)]
    assert plan.explanations[-1].to_dict()["platforms"] == ["postgres"]


def test_a_failure_names_its_operator(start):
    _, read = start("postgres")
    with pytest.raises(DataError, match=r'Division by zero \(select "Share" at'):
        read("orders").select(share=1 / col("amount")).with_name("Share").collect()


def test_a_login_that_may_only_read_can_share_data(start, shop):
    _, read = start(
        "postgres", {**shop.connection, "extra": {"options": "-c default_transaction_read_only=on"}}
    )
    paid = read("orders").filter(col("amount") > 0).select("amount")
    assert paid.union(paid).agg(total=col("amount").sum()).collect()[0].total == Decimal("34.50")
