"""A column expression has one meaning on every engine."""

import datetime as dt
import math
import random
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.conformance.meanings import FAILURES, LARGEST, MEANINGS, ROW
from tests.conformance.random_expressions import random_expressions, random_rows
from wayang_airflow import Record, col, count
from wayang_airflow.core.errors import DataError, PlanError
from wayang_airflow.expressions.binder import bind
from wayang_airflow.expressions.values import Unsupported
from wayang_airflow.plan.operators import Count
from wayang_airflow.sql.dialects.duckdb import DUCKDB
from wayang_airflow.sql.dialects.spark import SPARK
from wayang_airflow.sql.relation import table
from wayang_airflow.sql.rendering import Renderer
from wayang_airflow.types.elements import records_of

DIALECTS = {"local.arrow": DUCKDB, "spark.dataset": SPARK}


def alike(ours, theirs):
    if isinstance(ours, dt.datetime) and isinstance(theirs, dt.datetime):
        return ours.isoformat() == theirs.isoformat()
    return type(ours) is type(theirs) and (ours == theirs or (ours != ours and theirs != theirs))


def has_sql(expression, rows, engine):
    type = records_of(rows.schema)
    try:
        Renderer(table("t", type), [bind(expression.expr, type, "")], Count(None), DIALECTS[engine])
    except Unsupported:
        return False
    return True


def computed(plan, engine, rows, expressions):
    """The values of each expression. One with no form in SQL would take the others to Python with it."""
    in_sql = {
        name: e for name, e in expressions.items() if engine not in DIALECTS or has_sql(e, rows, engine)
    }
    assert len(in_sql) > 0.7 * len(expressions)
    found = {}
    for part in filter(None, (in_sql, {name: e for name, e in expressions.items() if name not in in_sql})):
        result = plan.load_collection(rows).select("id", **part).with_name("tested").to_arrow()
        [op] = [op for op in plan.explanations[-1].to_dict()["operators"] if op["name"] == "tested"]
        assert op["channel"] == engine or part is not in_sql
        found |= result.sort_by("id").to_pydict()
    return found


def test_every_expression_gives_the_value_written_for_it(engine_plan, engine):
    cases = {
        f"{index}: {expression}": (expression, value) for index, (expression, value) in enumerate(MEANINGS)
    }
    expressions = {name: expression for name, (expression, _) in cases.items()}
    found = computed(engine_plan, engine, ROW.append_column("id", [[0]]), expressions)
    assert {name: found[name] for name, (_, value) in cases.items() if not alike(found[name][0], value)} == {}


def random_differences(plan, engine, seed, count):
    rows = random_rows(seed)
    cases = random_expressions(seed, count, rows)
    found = computed(plan, engine, rows, {text: expression for text, (expression, _) in cases.items()})
    return {
        text: ({n: v for n, v in row.items() if f"'{n}'" in text}, ours, theirs)
        for text, (_, values) in cases.items()
        for row, ours, theirs in zip(rows.to_pylist(), found[text], values, strict=True)
        if not alike(ours, theirs)
    }


def test_random_expressions_agree_with_the_python_evaluator(engine_plan, engine):
    assert random_differences(engine_plan, engine, seed=1, count=120) == {}


def test_an_engines_own_parser_reads_times_as_the_python_evaluator_does(make_plan):
    chance, spelled = random.Random(1), {}
    samples = {
        "Y": "2024 0999 0000", "y": "68 69 00", "m": "1 02 12", "d": "1 07 29 31", "H": "0 7 23",
        "I": "1 12", "M": "5 59", "S": "0 09", "f": "5 000120 1234567", "p": "am PM",
        "z": "Z -03 +05:30 +1400", "b": "feb MAY", "B": "May june Jun",
    }  # fmt: skip
    for _ in range(60):
        codes, gap = chance.sample(sorted(samples), chance.randint(1, 5)), chance.choice(["", "", " ", "0"])
        texts = [gap.join(chance.choice(samples[code].split()) for code in codes) for _ in range(30)]
        spelled[gap.join(f"%{code}" for code in codes)] = texts
    found = []
    for engine in ("local.rows", "local.arrow"):
        rows = make_plan("local", properties={"wayang.core.channels": engine}).load_collection(
            pa.table(spelled)
        )
        found.append(rows.select([col(f).str.to_datetime(f, strict=False) for f in spelled]).to_arrow())
    assert found[0].to_pydict() == found[1].to_pydict()


def test_a_column_of_nulls_with_no_type_serves_as_a_date_and_as_items(engine_plan):
    days = engine_plan.load_collection(pa.table({"day": [None], "since": [dt.date(2026, 8, 1)]}))
    assert days.select(d=(col("day") - col("since")).dt.total_days()).collect() == [Record(d=None)]
    assert days.agg(days=col("day").implode()).collect() == [Record(days=[None])]
    nearest = days.select("day").join_asof(
        days.select("since"), left_on="day", right_on="since", strategy="nearest"
    )
    assert nearest.collect() == [Record(day=None, since=None)]


def failures_and_engines():
    """An RDD runs the same Python as local rows, so one failure shows that errors travel from there."""
    for name in FAILURES:
        yield from ((name, engine) for engine in ("local.rows", "local.arrow"))
        yield pytest.param(name, "spark.dataset", marks=pytest.mark.spark)
    yield pytest.param("1 / 0", "spark.rdd", marks=pytest.mark.spark)


@pytest.mark.parametrize(("name", "engine"), list(failures_and_engines()))
def test_a_value_with_no_result_fails_the_job(engine_plan, name):
    expression, message = FAILURES[name]
    with pytest.raises(DataError, match=rf"{message}.*select at .*test_expressions\.py"):
        engine_plan.load_collection(ROW).select(v=expression).collect()


def test_aggregates(engine_plan):
    rows = pa.table(
        {
            "k": ["a", "a", "a", "a", None, None],
            "i": [LARGEST, LARGEST, -LARGEST, -2, None, None],
            "f": [1.0, 2.0, 6.0, None, math.nan, -math.inf],
            "m": [Decimal("0.10"), Decimal("0.20"), None, Decimal("0.20"), None, None],
            "s": ["a", "B", "a", None, "😀", "\uffff"],
        }
    )
    i, f, m, s = map(col, "ifms")
    # Each with its value for "a", for the NULL key, and for no rows.
    cases = [
        (count(), 4, 2, 0),
        (f.count(), 3, 2, 0),
        (f.null_count(), 1, 0, 0),
        (s.n_unique(), 2, 2, 0),
        (i.sum(), LARGEST - 2, None, None),
        (m.sum(), Decimal("0.50"), None, None),
        (f.sum(), 9.0, math.nan, None),
        ((f > 1).sum(), 2, 1, None),
        (i.mean(), (LARGEST - 2) / 4, None, None),
        (m.mean().round(6), 0.166667, None, None),
        (f.median(), 2.0, math.nan, None),
        (f.var(), 7.0, math.nan, None),
        (f.std(), math.sqrt(7), math.nan, None),
        (f.min(), 1.0, -math.inf, None),
        (f.max(), 6.0, math.nan, None),
        (s.min(), "B", "\uffff", None),
        (s.max(), "a", "😀", None),
        ((f > 5).any(), True, True, None),
        ((f > 5).all(), False, False, None),
        (f.max() - f.min(), 5.0, math.nan, None),
    ]
    totals, data = (
        {f"{n}: {case[0]}": case[0] for n, case in enumerate(cases)},
        engine_plan.load_collection(rows),
    )
    found = data.group_by("k").agg(**totals).sort("k").drop("k").collect()
    found += data.filter(col("k") == "z").agg(**totals).collect()
    pairs = zip(totals, zip(*found), (case[1:] for case in cases))
    assert len(found) == 3
    assert {name: ours for name, ours, theirs in pairs if not all(map(alike, ours, theirs))} == {}
    with pytest.raises(DataError, match="overflows"):
        data.filter(i > 0).agg(total=i.sum()).collect()


def test_null_and_nan_as_keys(engine_plan):
    rows = engine_plan.load_collection(
        pa.table({"x": [None, math.nan, 0.0, -0.0, math.inf, None, -math.nan]})
    )
    groups = rows.group_by("x").agg(n=count())
    assert [r.n for r in groups.sort("x").select(n=col("n") + col("x").is_null().cast(int)).collect()] == [
        2,
        1,
        2,
        3,
    ]
    assert [str(r.x) for r in rows.filter(col("x").ne_missing(0)).sort(col("x").desc()).collect()] == [
        *("nan", "nan", "inf", "None", "None")
    ]
    assert rows.join_records(rows, on="x").count().collect() == [9]


def test_names_are_exact(engine_plan):
    names = ["a", "A", "a b", "q\"`'", "x.y", "${z}", "select", "c0", "é😀", "*"]
    rows = engine_plan.load_collection(pa.table({name: [index] for index, name in enumerate(names)}))
    result = rows.filter(col("A") > col("a")).group_by(*names).agg(SELECT=col("x.y").sum()).collect()
    assert result == [Record(**{name: index for index, name in enumerate(names)}, SELECT=4)]
    with pytest.raises(PlanError, match='No column "a  b"'):
        rows.select("a  b").collect()


def test_nothing_fails_on_a_row_that_was_removed(engine_plan):
    rows = engine_plan.load_collection(pa.table({"id": [1, 2, 3], "s": ["5", "n/a", "4"], "n": [1, 0, 2]}))
    good, number = engine_plan.load_collection(pa.table({"id": [1, 3]})), col("s").cast(int)
    removals = [
        rows.filter(col("s").str.contains("[0-9]")),
        rows.join_records(good, on="id"),
        rows.sort(col("n").desc()).limit(2),
    ]
    parts = [kept.filter(number // col("n") > 4).select("id") for kept in removals]
    parts += [kept.select(id=number - 2).join_records(good, on="id") for kept in removals]
    everything = parts[0]
    for part in parts[1:]:
        everything = everything.union(part)
    assert sorted(row.id for row in everything.collect()) == [1, 1, 1, 3, 3, 3]


def test_no_pattern_overflows_a_stack_on_a_long_text(engine_plan):
    rows = engine_plan.load_collection(pa.table({"s": ["a😀\n1" * 250_000 + "!"]}))
    in_the_engine = [r"(?s)\A.*!", r"(?s)\A.{2,}!", r"\A[\s\S]+!", r"\A[\W\w]+?!"]
    for patterns in (in_the_engine, [r"(?s)\A(a.|\s1)+!", r"(?s)\A(?:..)*!"]):
        found = rows.select(**{pattern: col("s").str.contains(pattern) for pattern in patterns}).collect()
        assert [set(row) for row in found] == [{True}]


def test_is_in_takes_a_hundred_thousand_choices(engine_plan):
    rows = engine_plan.load_collection(pa.table({"n": range(3000), "s": [f"k{n}" for n in range(3000)]}))
    numbers = range(0, 300_000, 3)
    kept = rows.filter(col("n").is_in(numbers) & ~col("s").is_in(f"k{2 * n}" for n in numbers))
    assert sorted(row.n for row in kept.collect()) == list(range(3, 3000, 6))
