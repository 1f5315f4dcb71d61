"""No value reaches an error, its traceback, a warning, the explanation or the log, unless asked for."""

import datetime as dt
import ipaddress
import json
import logging
import re
import traceback
from decimal import Decimal

import pyarrow as pa
import pytest

from wayang_airflow import DataError, FunctionError, Record, RecordType, TableSource, WayangError, col

ROWS = [Record(email="o'hara zelda@example.org", card=4111222233334444, note='say "quux" xyzzy\nplugh')]
# Fewer digits would turn up by chance, in times and ids.
TRACES = re.compile(r"\bhara|zelda|example\.org|4111222|3334444|quux|xyzzy|plugh", re.IGNORECASE)


@pytest.fixture
def failure(caplog, capfd):
    """Runs a job that must fail, and looks wherever its failure is told."""
    caplog.set_level(logging.DEBUG, "wayang_airflow")

    def run(plan, job, kind=WayangError):
        with pytest.raises(kind) as caught:
            job()
        told = [*traceback.format_exception(caught.value), caplog.text, *capfd.readouterr()]
        told += [json.dumps(each.to_dict()) + str(each) for each in plan.explanations]
        assert [text for text in told if TRACES.search(text)] == []
        return caught.value

    return run


@pytest.mark.parametrize(("column", "type"), [("email", int), ("note", dt.date)])
def test_a_failed_cast_gives_the_shape(engine_plan, failure, column, type):
    rows = engine_plan.load_collection(ROWS).select(col(column).cast(type))
    error = failure(engine_plan, rows.collect, DataError)
    assert 'Cannot convert text like "a' in str(error)
    assert error.value == ROWS[0][column]


@pytest.mark.parametrize(
    "value",
    [
        "cast(email as int)",
        "strptime(note, '%Y')",
        "card * card",
        "error('no account for ' || split_part(email, '@', 1))",
        "timezone(email, timestamp '2024-01-01')",
        "card::smallint",
        "note::json",
        "email::date",
    ],
)
def test_a_query_that_fails_on_a_value(plan, failure, value):
    rows = plan.sql(f"select {value} as v from t", t=plan.load_collection(ROWS))
    failure(plan, rows.collect)


@pytest.mark.parametrize(
    "job",
    [
        lambda rows: rows.select(col("card") * col("card")),
        lambda rows: rows.select(col("card").cast(pa.int8())),
        lambda rows: rows.select(col("note").str.to_date("%Y")),
        lambda rows: rows.with_record_type(RecordType(email=int, card=int, note=str)),
        lambda rows: rows.with_record_type(RecordType(email=str, card=pa.int8(), note=str)),
        lambda rows: rows.flat_map(lambda r: iter([{"a": [r.card, r.email]}])),
        lambda rows: rows.map(lambda r: Record(a=int(r.email))),
    ],
)
def test_other_failures_of_a_job(plan, failure, job):
    failure(plan, lambda: job(plan.load_collection(ROWS)).to_arrow())


def test_a_frame_that_has_no_arrow_form(make_plan, failure):
    import pandas as pd

    plan, frame = make_plan(), pd.DataFrame({"mixed": [1, ROWS[0].email]})
    assert "column mixed" in str(failure(plan, lambda: plan.load_collection(frame), DataError))


class Refused(Exception):
    def __init__(self, who, why):
        self.who, self.why = who, why

    def __str__(self):
        return f"{self.who}: {self.why}"


def worded(row):
    raise ValueError(f"no account for {row.email.split()[1].upper()}")


def wrapped(row):
    try:
        return float(row.email)
    except ValueError as error:
        error.add_note(f"in {row}")
        raise RuntimeError(f"bad row: {error}") from error


def own_class(row):
    raise Refused(row.email, "is unknown")


def asserted(row):
    if row.card:
        raise AssertionError(row)


def grouped(row):
    raise ExceptionGroup("several", [KeyError(row.card), ValueError(row.note)])


def constant(row):
    raise ValueError("an amount must be above 0")


FUNCTIONS = {
    "worded": (worded, ValueError, "no account for <aaaaa@aaaaaaa.aaa>"),
    "wrapped": (wrapped, RuntimeError, "bad row: "),
    "own class": (own_class, Refused, "is unknown"),
    "whole row": (asserted, AssertionError, "AssertionError: <"),
    "group": (grouped, ExceptionGroup, "several"),
    "constant": (constant, ValueError, "an amount must be above 0"),
    "int": (lambda row: int(row.note), ValueError, "invalid literal for int() with base 10: '<aaa>"),
    "key": (lambda row: {}[row.email], KeyError, "<aaaaa@aaaaaaa.aaa>"),
    "number as key": (lambda row: {}[row.card + 1], KeyError, "<9999999999999999>"),
    "mistyped key": (lambda row: row.as_dict()["emial"], KeyError, "'emial'"),
    "mistyped field": (lambda row: row.emial, AttributeError, 'Did you mean "email"'),
    "types": (lambda row: row.card + None, TypeError, "for +: 'int' and 'NoneType'"),
    "library": (lambda row: ipaddress.ip_address(row.note[4:]), ValueError, "does not appear to be"),
    "date": (lambda row: dt.datetime.strptime(row.email, "%Y"), ValueError, "does not match format '%Y'"),
    "file": (lambda row: open(f"/absent/{row.email}"), FileNotFoundError, "No such file"),  # noqa: SIM115
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_s_exception_keeps_its_words_and_its_class(plan, failure, name):
    function, raised, said = FUNCTIONS[name]
    error = failure(plan, plan.load_collection(ROWS).map(function).collect, FunctionError)
    assert said in str(error)
    assert isinstance(error.__cause__, raised)


def test_so_it_does_where_the_element_is_not_known(plan, failure):
    rows = plan.load_collection(ROWS).map_partitions(lambda rows: [worded(row) for row in rows])
    assert failure(plan, rows.collect, FunctionError).value == "no account for ZELDA@EXAMPLE.ORG"


@pytest.mark.parametrize(
    "job",
    [
        lambda plan, rows: rows.select(col("email").cast(int)),
        lambda plan, rows: rows.map(worded),
        lambda plan, rows: plan.sql("select strptime(email, '%Y') from t", t=rows),
    ],
)
def test_values_are_shown_on_request(make_plan, platform, job):
    plan = make_plan(platform, properties={"wayang.core.show-values": True})
    with pytest.raises(WayangError, match=r"(?i)The value: .*zelda@example") as caught:
        job(plan, plan.load_collection(ROWS)).collect()
    assert plan.explanations[-1].to_dict()["error"] == str(caught.value)


@pytest.mark.parametrize(
    ("declared", "values"),
    [
        ("text CHECK (length(v) < 3)", [ROWS[0].note]),
        ("text PRIMARY KEY", [ROWS[0].email] * 2),
        ("bigint", [ROWS[0].email]),
        ("date", [ROWS[0].note]),
        ("decimal(5,2)", [Decimal(ROWS[0].card)]),
    ],
)
def test_a_database_that_refuses_a_value(make_plan, database, failure, declared, values):
    database.execute(f"CREATE TABLE t (v {declared})")
    plan = make_plan("local", {"db": database.connection})
    failure(plan, lambda: plan.load_collection(pa.table({"v": values})).write_table("db", "t"), DataError)


@pytest.mark.servers
def test_a_failure_within_postgres(make_plan, postgres, failure):
    postgres.execute("CREATE TABLE t AS SELECT 'zelda@example.org' AS email")
    plan = make_plan("postgres", {"db": postgres.connection})
    cast = plan.read_table(TableSource("db", "t")).select(col("email").cast(int))
    assert failure(plan, cast.collect, DataError).value == "zelda@example.org"
    query = plan.read_table(TableSource("db", query="SELECT email::int FROM t"))
    assert "invalid input syntax for type integer" in str(failure(plan, query.collect, DataError))


@pytest.mark.servers
@pytest.mark.parametrize("using", ["", "USING ERRCODE = '23514'", "USING ERRCODE = 'ZZ123'"])
def test_a_triggers_message_keeps_only_the_words_of_its_source(make_plan, postgres, failure, using):
    postgres.execute(
        "CREATE TABLE t (name text); CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$BEGIN RAISE EXCEPTION 'no consent for %', new.name {using}; END$$; "
        "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()"
    )
    plan = make_plan("local", {"db": postgres.connection})
    rows = plan.load_collection([{"name": "zelda"}])
    assert "no consent for <aaaaa>" in str(failure(plan, lambda: rows.write_table("db", "t"), DataError))


def test_the_keys_of_a_dict(make_plan, failure):
    plan = make_plan()
    rows = plan.load_collection([{"zelda": 1}])
    failure(plan, rows.map(lambda d: d["q"]).collect, FunctionError)


def test_text_that_sqlite_cannot_decode(make_plan, sqlite, failure):
    sqlite.execute(f"CREATE TABLE t (v text); INSERT INTO t VALUES (CAST(x'{b'zelda'.hex()}ff' AS text))")
    plan = make_plan("local", {"db": sqlite.connection})
    failure(plan, plan.read_table(TableSource("db", "t")).collect, DataError)


def test_a_partition_that_is_too_long(make_plan, failure, tmp_path):
    plan = make_plan()
    rows = plan.load_collection([Record(email=ROWS[0].email * 20, n=1)])
    failure(plan, lambda: rows.write_parquet(tmp_path / "d", partition_by="email"), DataError)
