"""`plan.sql` gives what DuckDB gives, in values and types, on every platform that takes the query."""

import datetime as dt
import math
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

from tests.conformance.queries import QUERIES, QUERIES_FOR_SPARK, TABLES
from wayang_airflow import Record, TableSource, col
from wayang_airflow.core.errors import DataError, PlanError

ALL_QUERIES = QUERIES | QUERIES_FOR_SPARK


def tables_of(plan):
    return {name: plan.load_collection(table) for name, table in TABLES.items()}


def where_it_ran(plan):
    return {op["platform"] for op in plan.explanations[-1].to_dict()["operators"] if op["kind"] == "sql"}


def alike(ours, theirs):
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-12) or (math.isnan(ours) and math.isnan(theirs))
    return ours == theirs and type(ours) is type(theirs)


def assert_as_in_duckdb(result, query):
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        for name, table in TABLES.items():
            connection.register("given", table)
            connection.execute(f"CREATE TABLE {name} AS FROM given")
        relation = connection.sql(query)
        names, expected = relation.columns, relation.fetchall()
    assert result.column_names == names
    rows = list(zip(*(column.to_pylist() for column in result.columns)))
    if "order by" not in query.rpartition(")")[2]:
        rows, expected = sorted(rows, key=repr), sorted(expected, key=repr)
    assert len(rows) == len(expected)
    cells = (
        (name, row[0], a, b) for row, other in zip(rows, expected) for name, a, b in zip(names, row, other)
    )
    assert {name: (key, ours, theirs) for name, key, ours, theirs in cells if not alike(ours, theirs)} == {}


@pytest.mark.parametrize("name", ALL_QUERIES)
def test_a_query_gives_what_duckdb_gives(plan, platform, name):
    assert_as_in_duckdb(plan.sql(ALL_QUERIES[name], **tables_of(plan)).to_arrow(), ALL_QUERIES[name])
    assert where_it_ran(plan) == {platform}


@pytest.mark.servers
def test_queries_give_the_same_inside_postgres(make_plan, postgres, subtests):
    connections = {"db": postgres.connection}
    for name, table in tables_of(make_plan("local", connections)).items():
        table.write_table("db", name)
    plan = make_plan("postgres", connections)
    tables = {name: plan.read_table(TableSource("db", name)) for name in TABLES}
    for name, query in QUERIES.items():
        with subtests.test(name):
            result = plan.sql(query, **tables).with_target_platforms("postgres").to_arrow()
            assert_as_in_duckdb(result, query)
            assert where_it_ran(plan) == {"postgres"}


@pytest.mark.servers
def test_an_extreme_that_postgres_lacks_is_computed_locally(make_plan, postgres):
    postgres.execute("CREATE TABLE t AS SELECT 'a'::bytea AS b")
    for platforms in ("postgres", "local,postgres"):
        plan = make_plan(platforms, {"db": postgres.connection})
        least = plan.sql("select min(b) b from t", t=plan.read_table(TableSource("db", "t")))
        if platforms == "postgres":
            with pytest.raises(PlanError, match="no exact min"):
                least.collect()
    assert least.collect() == [Record(b=b"a")]


def test_a_query_mixes_with_other_operators_and_keeps_its_order(plan):
    words = (
        plan.load_collection(["b a", "c a", "a b"]).flat_map(str.split).map(lambda w: {"word": w, "one": 1})
    )
    counts = plan.sql("select word, sum(one) as n from words group by 1 order by n desc;", words=words)
    assert counts.filter(col("n") > 1).map(lambda r: (r.word, r.n)).collect() == [("a", 3), ("b", 2)]


def test_parameters_stay_values(plan):
    given = {
        "text": "é'); drop table t; -- ${x} $n \\",
        "n": -3,
        "day": dt.date(2024, 2, 29),
        "money": Decimal("1.50"),
        "nothing": None,
        "span": dt.timedelta(hours=25),
        "ids": [1, 2],
        "iso": "2024-02-01",
    }
    query = """select 'é $n' as q, $text as text, 1-$n as n, $day as day, $money as money,
        $nothing + 1 as nothing, $span as span /* $absent; */
        from t where id in $ids and d < $iso limit -$n -- the end"""
    [row] = plan.sql(query, given, t=tables_of(plan)["t"]).collect()
    assert row == Record(q="é $n", **{name: given[name] for name in row.as_dict() if name != "q"} | {"n": 4})


def test_a_query_does_not_fail_on_rows_that_were_removed(plan):
    rows = plan.load_collection(pa.table({"id": [1, 2, 3], "s": ["5", "n/a", "-1"]}))
    good = plan.load_collection(pa.table({"id": [1, 3]}))
    for kept in (rows.filter(col("s").str.contains("[0-9]")), rows.join_records(good, on="id", how="semi")):
        assert plan.sql("select id from t where s::int > 0", t=kept).collect() == [Record(id=1)]
        numbers = kept.with_columns(n=col("s").cast(int))
        assert plan.sql("select id from t where n > 0", t=numbers).collect() == [Record(id=1)]
    converted = plan.sql("select s::int as n from t join good using (id)", t=rows, good=good)
    assert converted.filter(col("n") > 0).collect() == [Record(n=5)]


@pytest.mark.parametrize("value", ["s::int", "n * n", "(select name from u where u.g = t.g)"])
def test_a_bad_value_fails_the_job_and_names_the_query(plan, value):
    with pytest.raises(DataError, match=r"sql at .*test_sql\.py"):
        plan.sql(f"select {value} from t", **tables_of(plan)).collect()


@pytest.mark.spark
@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("select x::varchar from t", "casts double to string"),
        ("select strptime(g || ' 1 pm', '%d %H %p') from t", "%p without %I"),
        ("select sum(n) over (order by id rows between 2 preceding and 3 preceding) from t", "ends before"),
        ("select first(s) from t", "first depends on the order"),
        ("select list_distinct([n, g]) from t", "only DuckDB has list_"),
        ("with recursive r as (select 1 n union all select n + 1 from r where n < 3) from r", "RECURSIVE"),
    ],
)
def test_what_spark_would_answer_otherwise_stays_local(make_plan, query, reason):
    plan = make_plan("spark")
    with pytest.raises(PlanError, match=reason):
        plan.sql(query, t=tables_of(plan)["t"]).collect()
    plan = make_plan("local,spark")
    assert plan.sql(query, t=tables_of(plan)["t"].with_target_platforms("spark")).collect()
    assert where_it_ran(plan) == {"local"}


def test_like_takes_long_texts_in_its_stride(plan, platform):
    texts = ["special" + "x😀\n" * 300_000 + "requests", "special " * 130_000]
    rows = plan.load_collection(pa.table({"id": [1, 2], "s": texts}))
    assert plan.sql("select id from t where s like '%special%requests%'", t=rows).collect() == [Record(id=1)]
    assert where_it_ran(plan) == {platform}
