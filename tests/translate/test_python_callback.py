"""In DuckDB, Python answers for odd rows while the query runs, so that it runs once."""

from datetime import date, datetime, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.translate.comparing import as_bag, entries_with_functions
from wayang_airflow import ExtendedFunction, ObjectFileSink, ParquetSink, Record, WayangError
from wayang_airflow.execution.run import fallback
from wayang_airflow.platforms.local.duckdb import python_callback

# Only Python can put "İ" in lower case.
ROWS = [Record(name="İZ mir" if n % 1500 == 7 else f"Na me{n % 5}", n=n) for n in range(6000)]
ODD = sum("İ" in row.name for row in ROWS)


@pytest.fixture
def second_runs(monkeypatch):
    runs, recover = [], fallback.recover
    monkeypatch.setattr(fallback, "recover", lambda *args: (runs.append(args), recover(*args))[1])
    return runs


@pytest.fixture
def rows(duckdb_plan):
    return duckdb_plan.load_collection(ROWS)


def lowered(row):
    return row.name.lower()


def words(row):
    return [(word, row.n) for word in row.name.lower().split() if word != "na"]


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda rows: rows.sort("n").map(lowered), list(map(lowered, ROWS))),
        (
            lambda rows: rows.sort("n").filter(lambda r: len(r.name.lower()) == 7),
            [row for row in ROWS if "İ" in row.name],
        ),
        (
            lambda rows: rows.sort(lambda r: (r.name.lower(), -r.n)),
            sorted(ROWS, key=lambda r: (r.name.lower(), -r.n)),
        ),
        (
            lambda rows: rows.flat_map(words).sort(lambda pair: (pair[1], pair[0] + "")),
            sorted((pair for row in ROWS for pair in words(row)), key=lambda pair: (pair[1], pair[0])),
        ),
        (lambda rows: rows.reduce_by_key(lowered, lambda a, b: a).count(), [6]),
    ],
    ids=["map", "filter", "sort", "flat_map", "key"],
)
def test_an_operator_keeps_its_query(duckdb_plan, rows, python_calls, second_runs, build, expected):
    assert build(rows).collect() == expected
    assert (len(python_calls), second_runs) == (ODD, [])
    assert all(entry["translated"] for entry in entries_with_functions(duckdb_plan))


def test_both_keys_of_a_join(duckdb_plan, rows, python_calls, second_runs):
    wanted = duckdb_plan.load_collection(["İZ MIR", "NA ME9"])
    pairs = rows.join(lowered, wanted, lambda name: name.lower()).collect()
    assert as_bag(map(tuple, pairs)) == as_bag((row, "İZ MIR") for row in ROWS if "İ" in row.name)
    assert (len(python_calls), second_runs) == (ODD + 1, [])


def test_an_odd_row_may_give_no_element(rows, second_runs):
    found = rows.flat_map(lambda r: [part for part in r.name.lower().split() if part < "a" or "e" in part])
    assert found.count().collect() == [len(ROWS) - ODD]
    assert not second_runs


def test_every_type_comes_back_as_python_gave_it(duckdb_plan, second_runs):
    def parsed(row):
        try:
            n = int(row.text)
        except ValueError:
            return None, -0.0, Decimal("1.50"), date.min, row.at, [3], True, b"x"
        return n, n / 2, row.price, row.at.date(), row.at, [n], False, row.raw

    at = datetime(2025, 1, 2, tzinfo=timezone.utc)
    given = [Record(text=text, price=Decimal("2.25"), at=at, raw=b"") for text in ("1", "x", "2", "y", "z")]
    assert as_bag(duckdb_plan.load_collection(given).map(parsed).collect()) == as_bag(map(parsed, given))
    assert entries_with_functions(duckdb_plan)[0]["translated"]
    assert not second_runs


def test_a_function_gets_its_broadcast_in_each_round(duckdb_plan, second_runs):
    class Append(ExtendedFunction):
        def open(self, ctx):
            [self.suffix] = ctx.get_broadcast("suffix")

        def apply(self, name):
            return name.lower() + self.suffix

    suffix = duckdb_plan.load_collection(["İ"])
    names = duckdb_plan.load_collection(["A"])
    found = names.repeat(3, lambda last: last.map(Append()).with_broadcast(suffix, "suffix")).collect()
    assert (found, second_runs) == (["a" + "İ".lower() * 2 + "İ"], [])


def number_or(other):
    def parsed(text):
        try:
            return int(text)
        except ValueError:
            return other

    return parsed


@pytest.mark.parametrize("other", [None, -(2**63)])
def test_a_join_tells_none_from_the_least_integer(duckdb_plan, other):
    keys = duckdb_plan.load_collection([None, 1, 2])
    pairs = duckdb_plan.load_collection(["1", "x"]).join(number_or(other), keys, lambda key: key).collect()
    assert as_bag(map(tuple, pairs)) == as_bag([("1", 1), *[("x", None)] * (other is None)])


def test_none_among_sort_keys_fails_as_in_python(duckdb_plan):
    with pytest.raises(WayangError, match="None"):
        duckdb_plan.load_collection(["1", "x"]).sort(number_or(None)).collect()


def test_too_many_answers_to_hold_give_a_second_run(rows, monkeypatch, second_runs):
    monkeypatch.setattr(python_callback, "MOST_ANSWERS", ODD - 1)
    assert as_bag(rows.map(lowered).collect()) == as_bag(map(lowered, ROWS))
    assert len(second_runs) == 1


def test_a_query_may_stop_early_while_its_threads_ask(make_plan, tmp_path):
    names = pa.table({"name": ["İ", "A"] * 100_000})
    pq.write_table(names, tmp_path / "in.parquet", row_group_size=10_000)
    plan = make_plan("local", properties={"wayang.core.channels": "local.arrow", "wayang.local.threads": 4})
    for _ in range(3):
        found = plan.read_parquet(tmp_path / "in.parquet").map(lowered).limit(3).collect()
        assert len(found) == 3
        assert set(found) <= {"a", "İ".lower()}


PRICES = pa.table({"n": [6, 7, 8], "k": [2, 0, 4], "price": [Decimal("1.50"), None, Decimal("0.00")]})


def with_defaults(row):
    return {"share": row.n / row.k if row.k else 0, "refund": row.price * -1 if row.k else Decimal(0)}


def test_a_default_joins_the_column_that_it_was_bound_for(duckdb_plan, make_plan, second_runs):
    untranslated = make_plan(properties={"wayang.core.translate": False})
    found, expected = (
        plan.load_collection(PRICES).sort("n").map(with_defaults).to_arrow().to_pylist()
        for plan in (duckdb_plan, untranslated)
    )
    assert repr(found) == repr(expected)
    assert repr(found[1]) == "{'share': 0.0, 'refund': Decimal('0.00')}"
    assert entries_with_functions(duckdb_plan)[0]["translated"]
    assert not second_runs


def test_a_default_keeps_its_type_for_any_reader_that_could_tell(duckdb_plan, tmp_path):
    shares = duckdb_plan.load_collection(PRICES).map(lambda r: Record(share=r.n / r.k if r.k else 0))
    expected = [Record(share=3.0), Record(share=0), Record(share=2.0)]
    narrow = duckdb_plan.load_collection(pa.table({"share": pa.array([1.0], pa.float32())}))
    assert as_bag(shares.union(narrow).collect()) == as_bag([*expected, Record(share=1.0)])
    shares.write_to(ParquetSink(tmp_path / "a.parquet"))
    shares.write_to(ObjectFileSink(tmp_path / "objects/"))
    duckdb_plan.build_and_execute()
    assert as_bag(duckdb_plan.read_object_file(tmp_path / "objects/").collect()) == as_bag(expected)


@pytest.mark.parametrize("other", [0.5, "none", True])
def test_a_result_that_would_change_the_column_does(duckdb_plan, make_plan, other):
    def outcome(plan):
        parse = number_or(other)
        try:
            return plan.load_collection(["1", "x"]).map(lambda text: {"n": parse(text)}).to_arrow().schema
        except WayangError as error:
            return type(error)

    assert outcome(duckdb_plan) == outcome(make_plan(properties={"wayang.core.translate": False}))


def test_an_ordered_misfit_calls_python_once_for_each_row(duckdb_plan, python_calls):
    found = duckdb_plan.load_collection(PRICES).sort("n").map(lambda r: r.n / r.k if r.k else 0).collect()
    assert (repr(found), len(python_calls)) == ("[3.0, 0, 2.0]", 3 + 1)
