"""Each expression gives in PostgreSQL what the reference gives, on awkward values, or fails as it does."""

import datetime as dt
import math
import random
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.conformance import random_expressions as awkward
from wayang_airflow import PlanBuilder, TableSource, WayangContext, coalesce, col, count, lit, when
from wayang_airflow.core.errors import DataError, PlanError
from wayang_airflow.expressions.binder import bind
from wayang_airflow.platforms.rows.evaluation import compile_expression
from wayang_airflow.types.elements import records_of

pytestmark = pytest.mark.servers

# Those of every engine, and more at the edges of PostgreSQL's own types.
INTEGERS = [*awkward.INTEGERS, 7]
FLOATS = [*awkward.FLOATS, 2.5, -1e3, 1e200, -1.7e308, 5e-324]
TEXTS = [*awkward.TEXTS, "99999999999999999999"]
MOMENTS = [*awkward.MOMENTS, dt.datetime(900, 3, 1, 0, 0, 10), dt.datetime(2021, 1, 3)]
DECIMALS = [Decimal(text) for text in ("0", "-0.5", "2.675", "-7", "0.0001", "9999999999999999.9999")]
COLUMNS = {
    "i": (pa.int64(), INTEGERS),
    "j": (pa.int32(), [0, -1, 2, -3, 2**31 - 1]),
    "x": (pa.float64(), FLOATS),
    "y": (pa.float64(), FLOATS),
    "r": (pa.float32(), [0.1, -2.5, 3e38]),
    "m": (pa.decimal128(20, 4), DECIMALS),
    "n": (pa.decimal128(5, 1), [Decimal("0"), Decimal("0.3"), Decimal("-2")]),
    "s": (pa.string(), TEXTS),
    "u": (pa.string(), ["", "a", "b.", "%"]),
    "b": (pa.bool_(), [True, False]),
    "d": (pa.date32(), [moment.date() for moment in MOMENTS]),
    "t": (pa.timestamp("us"), MOMENTS),
    "z": (pa.timestamp("us", "UTC"), MOMENTS),
    "e": (pa.duration("us"), [dt.timedelta(0), dt.timedelta(microseconds=-1), dt.timedelta(400, 5)]),
}
i, j, x, y, r, m, n, s, u, b, d, t, z, e = map(col, COLUMNS)

EXPRESSIONS = [
    *(f"{one} {sign} {other}" for sign in "+-*/" for one, other in ("ij", "xy", "mn", "rj")),
    *(f"{one} {sign} {other}" for sign in ("//", "%") for one, other in ("ij", "mn")),
    *(f"{one} {sign} {other}" for sign in ("==", "<") for one, other in ("xy", "su", "im", "dt", "tz")),
    *(
        f"{value}.{call}"
        for value in "ixm"
        for call in ("round()", "round(2)", "round(-1)", "abs()", "floor()")
    ),
    *(f"{value}.cast(pa.int32(), strict=False)" for value in "ixmsb"),
    *(f"{value}.cast(pa.decimal128(6, 2), strict=False)" for value in "ixms"),
    *(f"{value}.cast(str)" for value in "imbdtz"),
    *(f"{value}.cast(float, strict=False)" for value in "irms"),
    *(f"t.dt.{field}()" for field in ("year", "iso_year", "week", "weekday", "ordinal_day", "second")),
    *("x ** y", "x ** 2", "x.exp()", "x.sqrt()", "x.log()", "x.is_nan()", "x.is_finite()", "x.ceil()", "-i"),
    *("x * (1 - y) * (1 + x) / 3", "x.clip(0, 1)", "x.cast(int)", "s.cast(int)", "i % -1", "lit(1) / 0 + i"),
    *(
        "s.str.url_encode()",
        "r == 0.1",
        "i.is_in(range(-7, 4000))",
        "s.is_in([*TEXTS[1:], *map(str, range(2000))])",
    ),
    *("s.cast(bool, strict=False)", "s.cast(pa.date32(), strict=False)", "s + u", "s.eq_missing(u)"),
    *("s.str.to_uppercase()", "s.str.to_lowercase() < u", "s.str.to_lowercase()", "s.str.strip_chars()"),
    *(
        "s.str.len_chars()",
        "s.str.len_bytes()",
        "s.str.starts_with(u)",
        "s.str.ends_with(u)",
        "s.str.zfill(5)",
    ),
    *(
        "s.str.contains(u, literal=True)",
        "s.str.contains('^[a-z]\\\\.|%$')",
        "s.str.slice(-2, 1)",
        "s.str.tail(-1)",
    ),
    *(
        "s.str.split('.')",
        "s.str.replace_all(u, '-', literal=True)",
        "s.is_in(['a', None])",
        "x.is_in([math.nan, 0])",
    ),
    *(
        "z.dt.hour()",
        "z.dt.date()",
        "t.dt.microsecond()",
        "d.dt.quarter()",
        "t.dt.epoch('s')",
        "t - z",
        "t + e",
    ),
    *(
        "t.dt.truncate('15m')",
        "z.dt.truncate('1w')",
        "d.dt.offset_by('1mo')",
        "d.dt.month_end()",
        "e.dt.total_days()",
    ),
    *(
        "z.dt.convert_time_zone('Europe/Berlin').dt.hour()",
        "t.dt.replace_time_zone('Europe/Berlin')",
        "e * 2",
    ),
    *("t.dt.strftime('%Y-%m-%d %H:%M')", "z > '2021-01-03'", "d + 1", "b & (i > 0)", "b | ~b", "lit(None)"),
    *(
        "when(j != 0).then(7 / j).otherwise(0)",
        "coalesce(i, j, 0)",
        "when(i > i).then(lit(1) / 0).otherwise(1)",
    ),
]


@pytest.fixture(scope="module")
def data():
    choose = random.Random(4).choice
    columns = {"id": pa.array(range(600))}
    for name, (arrow, values) in COLUMNS.items():
        columns[name] = pa.array([choose([*values, None]) for _ in range(600)], arrow)
    return pa.table(columns)


@pytest.fixture(scope="module")
def context(postgres_server, data):
    connections = {"db": postgres_server.new_database().connection}
    with WayangContext(connections=connections) as context:
        PlanBuilder(context).load_collection(data).write_table("db", "t")
    return connections


@pytest.fixture
def table(context, make_plan):
    return make_plan("postgres", context).read_table(TableSource("db", "t"))


def reference(expression, data):
    """The value for each row that has one."""
    bound, values = bind(expression.expr, records_of(data.schema), "here"), {}
    compute = compile_expression(bound, data.schema.names)
    for row in data.to_pylist():
        try:
            values[row["id"]] = compute(tuple(row.values()))
        except DataError:
            continue
    return values


def alike(ours, theirs):
    if isinstance(ours, float) and isinstance(theirs, float):
        return ours == pytest.approx(theirs, rel=1e-14, abs=0, nan_ok=True)
    if isinstance(ours, dt.datetime) and ours.tzinfo:
        return ours.timestamp() == theirs.timestamp()
    return (type(ours), ours) == (type(theirs), theirs)


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_an_expression_means_the_same(table, data, text):
    expression = eval(text, {**globals(), "math": math, "coalesce": coalesce, "lit": lit, "when": when})
    expected = reference(expression, data)
    rows = table.filter(col("id").is_in(list(expected))).select("id", v=expression).collect()
    assert len(rows) == len(expected)
    assert [(data.slice(id, 1).to_pylist(), v, expected[id]) for id, v in rows if not alike(v, expected[id])][
        :3
    ] == []
    if len(expected) < len(data):
        with pytest.raises(DataError, match="test_expressions"):
            table.select(v=expression).collect()


def test_aggregates_mean_the_same(table, data, make_plan):
    small = when(x.abs() < 1e9).then(x)
    totals = [
        count(),
        s.count(),
        j.sum(),
        m.sum(),
        i.mean(),
        m.mean(),
        x.n_unique(),
        s.n_unique(),
        b.any(),
        b.all(),
    ]
    totals += [small.sum(), small.mean(), small.median(), small.var(), e.sum()]
    totals += [extreme for value in (x, s, b, z, m) for extreme in (value.min(), value.max())]
    named = {f"a{place}": total for place, total in enumerate(totals)}
    for shape in (
        lambda rows: rows.group_by("u").agg(**named).sort("u"),
        lambda rows: rows.limit(0).agg(**named),
    ):
        ours, theirs = shape(table).collect(), shape(make_plan("local").load_collection(data)).collect()
        assert len(ours) == len(theirs) > 0
        for one, other in zip(ours, theirs):
            assert [(a, b) for a, b in zip(one, other) if not (alike(a, b) or a == pytest.approx(b))] == []


@pytest.mark.parametrize("expression", [x % 2, x.cast(str), s.str.extract("(a|ab)"), s == "\0"], ids=str)
def test_what_it_cannot_mean_is_refused(table, expression):
    with pytest.raises(PlanError, match="On postgres: PostgreSQL"):
        table.select(v=expression).collect()
