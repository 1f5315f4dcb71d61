"""A function that stays Python gets only the columns that it reads, and what follows stays in the engine."""

import functools
import random
import zlib
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.translate import generator
from tests.translate.comparing import as_bag, elements_of, entries_with_functions
from wayang_airflow import ExtendedFunction, FunctionError, Record, col
from wayang_airflow.translate.analysis import narrowing
from wayang_airflow.types.elements import records_of

TABLE = pa.table(
    {
        "id": pa.array(range(300), pa.int32()),
        "text": [None if n == 7 else f"t{n % 9}" for n in range(300)],
        "price": pa.array([Decimal(n) / 4 for n in range(300)], pa.decimal128(9, 2)),
        "day": [date(2024, 1, 1 + n % 28) for n in range(300)],
        "tags": [["a"] * (n % 3) for n in range(300)],
    }
)
CALLS = []


def looked_up(value):
    CALLS.append(value)
    return None if value is None else f"<{value}>"


def text_of(r):
    return looked_up(r.text)


class Pair(NamedTuple):
    id: int
    found: str


@dataclass
class Priced:
    price: Decimal
    found: str


@dataclass
class Doubled(Priced):
    def __post_init__(self):
        self.price *= 2


def by_statements(r):
    out = r.as_dict()
    if r.id % 2:
        out["found"] = looked_up(out["text"])
        out["day"] = None
    else:
        out["found"] = None
    return Record(**out)


def with_handler(r):
    try:
        return {**r.as_dict(), "found": looked_up(r.text).upper()}
    except AttributeError:
        return {**r.as_dict(), "found": "none"}


def changes_a_list(r):
    r.tags.append(looked_up("b"))
    return r


def logged(r):
    looked_up(r.id)
    return r


class Scorer:
    def __call__(self, prefix, r):
        return {**r.as_dict(), "found": looked_up(f"{prefix}{r.text}")}


def shares_state(r):
    random.seed(r.id)
    return r.day, random.random(), looked_up(len(CALLS))


#: Each with the columns that it reads.
NARROW = {
    "a column more": (lambda r: {**r.as_dict(), "found": looked_up(r.text)}, {"text"}),
    "a Record": (lambda r: Record(**r.as_dict(), found=r.id % 3 and len(looked_up(r.id))), {"id"}),
    "by name": (lambda r: Record(key=r.id, found=looked_up(r.text), cost=r["price"]), {"text"}),
    "a union": (lambda r: r.as_dict() | {"text": looked_up(r.text), "id": r.day}, {"text"}),
    "odd names": (lambda r: Record(**r.as_dict(), **{"a.b": looked_up(r.text), "as_dict": 1}), {"text"}),
    "an object": (functools.partial(Scorer(), "a"), {"text"}),
    "an effect": (logged, {"id"}),
    "a tuple": (lambda r: (r.id, text_of(r)), {"text"}),
    "a named tuple": (lambda r: Pair(r.id, found=looked_up(r.text)), {"text"}),
    "a dataclass": (lambda r: Priced(r.price, looked_up(r.text)), {"text"}),
    "no column": (lambda r: dict(r.as_dict(), found=looked_up(1)), set()),
    "nested": (lambda r: (r.day, {"a": looked_up(r.text), "b": [1] * (r.id > 99)}), {"text", "id"}),
    "mixed types": (lambda r: (r.day, looked_up(r.id) if r.id > 200 else r.id), {"id"}),
    "objects": (lambda r: (r.day, {looked_up(r.text)}), {"text"}),
    "statements": (by_statements, {"id", "text", "day"}),
    "a handler": (with_handler, {"text"}),
    "a changed list": (changes_a_list, {"tags"}),
    "shared state": (shares_state, {"id"}),
}  # fmt: skip


def counts_its_columns(r):
    out = r.as_dict()
    out["found"] = looked_up(len(out))
    return out


def has_an_alias(r):
    out = r.as_dict()
    other = out
    other["id"] = looked_up(r.text)
    return out


def may_give_none(r):
    if r.id % 2:
        return {**r.as_dict(), "found": looked_up(r.text)}


def stores_in_a_loop(r):
    out = r.as_dict()
    for _ in r.tags:
        out["id"] = looked_up(r.text)
    return out


WHOLE = [
    *(counts_its_columns, has_an_alias, may_give_none, stores_in_a_loop),
    lambda r: {**r.as_dict(), "found": looked_up(r.as_dict())},
    lambda r: {**r.as_dict(), "found": looked_up(r[1])},
    lambda r: {**r.as_dict(), "found": looked_up(locals()["r"].text)},
    lambda r: {**r.as_dict(), r.text: looked_up(1)},
    lambda r: Doubled(r.price, looked_up(r.text)),
]


def kept(quanta):
    """Through an operator that may take columns."""
    return quanta.filter(lambda each: True).collect()


def check(plan, function, table=TABLE):
    CALLS.clear()
    expected, calls = as_bag(map(function, elements_of(table))), list(CALLS)
    CALLS.clear()
    assert as_bag(kept(plan.load_collection(table).map(function))) == expected
    assert calls == CALLS


@pytest.mark.parametrize(("function", "read"), NARROW.values(), ids=NARROW)
def test_the_same_calls_and_results_from_only_the_columns_that_it_reads(
    duckdb_plan, python_calls, function, read
):
    check(duckdb_plan, function)
    given = [row for (row,) in python_calls[: len(TABLE)]]
    assert {name for row in given for name, value in row.as_dict().items() if value is not ...} == read
    assert entries_with_functions(duckdb_plan)[0]["note"].count(f"Python gets only {len(read)} of")


@pytest.mark.parametrize("function", WHOLE)
def test_a_function_that_could_tell_gets_the_whole_row(duckdb_plan, function):
    assert narrowing.of_map(function, records_of(TABLE.schema)) is None
    check(duckdb_plan, function)


def test_a_dict_may_be_changed_and_returned(duckdb_plan, python_calls):
    def enriched(row):
        row["found"] = looked_up(row.get("text"))
        return row

    rows = [row.as_dict() for row in elements_of(TABLE)]
    assert as_bag(kept(duckdb_plan.load_collection(rows).map(enriched))) == as_bag(map(enriched, rows))
    assert {key for (row,) in python_calls for key in row} == {"text", "found"}


def test_the_operators_after_it_run_in_the_engine(sql_plan):
    def slow_length(text):
        count = 0
        while text:
            text, count = text[1:], count + 1
        return count

    rows = sql_plan.load_collection(TABLE).filter(lambda r: slow_length(r.text) > 0)
    sized = rows.map(lambda r: Record(**r.as_dict(), size=slow_length(r.text) + r.id % 2))
    hashed = sized.map(lambda r: Record(**r.as_dict(), hash=zlib.crc32(r.text.encode())))
    pairs = hashed.filter(lambda r: r.hash > 0).map(lambda r: (r.size, r.price))
    totals = pairs.reduce_by_key(lambda pair: pair[0], lambda a, b: (a[0], a[1] + b[1])).collect()
    assert sorted(totals) == [(2, Decimal("5587.50")), (3, Decimal("5623.25"))]
    entries = entries_with_functions(sql_plan)
    assert [entry["runs_python"] for entry in entries[3:]] == [False] * 3
    assert ["Python gets only" in entry["note"] for entry in entries[:2]] == [True] * 2


def test_results_that_no_column_holds_stay_as_they_are(sql_plan):
    function = lambda r: (r.price, random.choice([r.id]) if r.id < 150 else r.id / 2)  # noqa: E731
    assert as_bag(kept(sql_plan.load_collection(TABLE).map(function))) == as_bag(
        map(function, elements_of(TABLE))
    )


def test_an_order_is_kept(sql_plan):
    rows = sql_plan.load_collection(TABLE).sort(col("id").desc())
    found = kept(
        rows.filter(lambda r: random.choice([r.id]) % 2).map(lambda r: (r.id, random.choice([r.text])))
    )
    assert [key for key, _ in found] == list(range(299, 0, -2))


def test_an_error_is_the_functions_own_and_comes_before_later_calls(duckdb_plan):
    CALLS.clear()
    rows = duckdb_plan.load_collection(TABLE).map(lambda r: (r.day, r.text.upper(), looked_up(r.id)))
    with pytest.raises(
        FunctionError, match=r"AttributeError.*given Record\(id: int, text: None, day: \.\.\.\)"
    ):
        kept(rows)
    assert list(range(7)) == CALLS


def test_below_a_limit_it_is_called_for_the_first_rows_only(duckdb_plan):
    CALLS.clear()
    table = pa.table({"id": range(50_000), "other": range(50_000)})
    assert (
        len(duckdb_plan.load_collection(table).map(lambda r: (r.other, looked_up(r.id))).limit(3).collect())
        == 3
    )
    assert len(CALLS) < 10_000


def test_with_no_rows_it_gives_none(duckdb_plan):
    rows = duckdb_plan.load_collection(TABLE).filter(col("id") < 0).map(NARROW["a column more"][0])
    assert rows.filter(col("found") == "x").collect() == []


_VALUES = [
    "r.id",
    "r.text",
    "r['day']",
    "r.tags",
    "seen(r.text)",
    "seen(r.tags.append('z'))",
    "seen(out['price'])",
]
_VALUES += ["out['id']", "(r.id % 3 and seen(r.day))", "out.get('new')", "seen(len(out))"]
_ROWS = [
    "out",
    "out",
    "{**out, 'new': V}",
    "Record(**out)",
    "out | {'id': V}",
    "{'id': V, 'new': V}",
    "(V, V)",
]
_STATEMENTS = ["out['new'] = V", "out['text'] = V", "seen(V)", "if r.id % 2:\n        out['day'] = V"]
_STATEMENTS += ["if r.id % 5:\n        return R", "later = lambda: V\n    out['id'] = V\n    seen(later())"]


def test_generated_functions_make_the_same_calls_and_results(duckdb_plan, tmp_path):
    chance = random.Random(1)

    def drawn(number):
        lines = [
            "out = r.as_dict()",
            *chance.choices(_STATEMENTS, k=chance.randint(0, 3)),
            "seen(0)",
            "return R",
        ]
        text = f"def f{number}(r):\n" + "".join(f"    {line}\n" for line in lines)
        text = text.replace("return R", f"return {chance.choice(_ROWS)}")
        while "V" in text:
            text = text.replace("V", chance.choice(_VALUES), 1)
        return text

    header = f"from {__name__} import Record, looked_up as seen\n"
    functions = generator.load(list(map(drawn, range(60))), tmp_path, header)
    for function in functions:
        check(duckdb_plan, function, TABLE.slice(0, 20))
    assert sum(narrowing.of_map(each, records_of(TABLE.schema)) is not None for each in functions) >= 25


@pytest.mark.parametrize(
    "setting",
    [{"spark.master": "local[8]", "wayang.local.threads": 1}, {"wayang.local.threads": 2}],
    ids=["timed first", "in the pool"],
)
def test_each_row_meets_its_own_result(make_plan, sending_a_row_takes, tmp_path, setting):
    pq.write_table(
        pa.table({"n": range(20_000), "same": range(20_000), "k": [1] * 20_000}), tmp_path / "a.parquet"
    )
    plan = make_plan(None, properties=setting)
    rows = plan.read_parquet(tmp_path / "a.parquet").map(
        lambda r: Record(**r.as_dict(), m=random.choice([r.n]))
    )
    assert rows.filter(lambda r: r.m == r.same).map(lambda r: r.k).reduce(lambda a, b: a + b).collect() == [
        20_000
    ]
    assert [entry["runs_python"] for entry in entries_with_functions(plan)] == [True, False, False, False]


def test_it_gets_its_broadcast_and_its_round_in_a_loop(sql_plan):
    class Step(ExtendedFunction):
        def open(self, ctx):
            [self.step], self.round = ctx.get_broadcast("step"), ctx.get_current_iteration()

        def apply(self, r):
            return Record(day=r.day, id=random.choice([r.id]) + self.step * self.round)

    step, start = sql_plan.load_collection([10]), TABLE.select(["day", "id"])
    rows = sql_plan.load_collection(start).repeat(
        3, lambda each: each.map(Step()).with_broadcast(step, "step")
    )
    assert as_bag(kept(rows)) == as_bag(Record(day=r.day, id=r.id + 30) for r in elements_of(start))
