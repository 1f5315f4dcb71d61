"""Whole functions that a translator may easily get wrong: by hand, and generated."""

import decimal
import math
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from lazy_object_proxy import Proxy

from tests.translate import campaign, program_campaign, programs
from tests.translate.comparing import as_bag, elements_of, entries_with_functions, ran_in_engine
from wayang_airflow import ExtendedFunction, FunctionError
from wayang_airflow.translate.interpreter.calls import Interpreter
from wayang_airflow.translate.library import sums

LINES = ["a,b,a,c,b", "b", "", "c,c"]
# Airflow's context has such values.
LAZY_DAY, LAZY_NONE = Proxy(lambda: datetime(2024, 1, 1)), Proxy(lambda: None)


@dataclass(unsafe_hash=True)
class Point:
    x: int


@dataclass(eq=False)
class Labelled(Point):
    label: str = ""


@dataclass
class Noted:
    x: int
    note: str = field(default="", compare=False)


class Late(Point):
    def __post_init__(self):
        self.x = 99


def unique_tags(line):
    out = []
    for tag in line.split(","):
        if tag not in out:
            out.append(tag)
    return ",".join(out)


def first_two(line):
    state = {"kept": []}
    alias = state["kept"]
    for tag in line.split(","):
        if len(alias) < 2:
            state["kept"].append(tag)
    return alias


def looks_after_adding(line):
    out, sizes = [], []
    for tag in line.split(","):
        out.append(tag)
        sizes.append(len(out))
    return sizes


def grows_under_a_comprehension(line):
    out = [len(line)]
    return [out.append(1) or n for n in out if len(out) < 3]


def grows_under_reduce(line):
    out = [len(line), 2]
    return reduce(lambda a, b: (b == 2 and out.append(5)) or a + b, out)


def update_reads_itself(line):
    totals = {"a": len(line), "b": 0}
    totals.update((key, totals["a"] + 1) for key in "ab")
    return totals


def numbered(line):
    ids = iter(range(100))
    return [next(ids) for _ in line.split(",")]


def sums_one_iterator(line):
    once = iter((1, 2))
    return [sum(once) for _ in line.split(",")]


def closures_of_a_generator(line):
    return [f(len(line)) for f in (lambda n: n + k for k in (1, 2))]  # noqa: B023


def closures_of_a_comprehension(line):
    return [f() for f in [lambda: tag for tag in line.split(",")]]  # noqa: B023


def shared_through_a_tuple(line):
    out = []
    pair = (out,) + (0,)  # noqa: RUF005
    out.append(line)
    return len(pair[0])


def shared_through_a_table(line):
    row = {"n": 1}
    found = dict.fromkeys("abcdefghi", row).get(line, row)
    row["n"] = 2
    return found["n"]


def last_long_tag(line):
    last = ""
    return [(len(tag) > 1 and (last := tag)) or last for tag in (line, "x")]


def discount(line):
    def rule(is_long):
        percent = 100
        if is_long:
            percent = 80
            return lambda price: price * percent
        return lambda price: price * percent + 1

    return rule(len(line) > 2)(3)


def key_is_evaluated_once(line):
    counts, key = {"a": 1, "b": 10}, "a"
    counts[key] += len(key := "b") + len(line)
    return counts


def adds_to_a_field_in_a_loop(line):
    state = {"tags": []}
    for tag in line.split(","):
        state["tags"] += [tag.upper()]
    return state["tags"]


def grows_after_its_loop(line):
    out = [line]
    for tag in out:
        line += tag
    out.append(line)
    return out


def extra_attribute(line):
    a, b = Point(1), Point(1)
    a.note = line
    return a == b


def copies_its_own_list(line):
    tags, sizes = [tag.strip() for tag in line.split(",")], []
    for tag in tags:
        others = []
        if tag == "a":
            others.extend(tags)
        sizes.append(len(others))
    return sizes


def comes_to_share_its_keys(line):
    short, long = {"a": 1}, {"a": 2, "b": 3}
    either = short if len(line) > 2 else long
    short["b"] = 4
    if not line:
        either = {"c": 0}
    return either.get("b")


def doubles(value):
    for _ in range(100):
        value += value
    return len(value)


STAY_PYTHON = [
    *(
        (lambda line, make=make: line == "never" and doubles(make(line)), "too much work")
        for make in (str, lambda line: "a", lambda line: [line], lambda line: (line,))
    ),
    (copies_its_own_list, "within a loop over the same list"),
    (comes_to_share_its_keys, "gets the fields of another"),
    (unique_tags, "reads the list which it fills"),
    (first_two, "reads the list which it fills"),
    (looks_after_adding, "reads the list which it fills"),
    (grows_under_a_comprehension, "has yet to read"),
    (grows_under_reduce, "has yet to read"),
    (update_reads_itself, "has yet to read"),
    (numbered, "an iterator that is carried"),
    (sums_one_iterator, "an iterator that is carried"),
    (closures_of_a_generator, "a variable that a comprehension assigns"),
    (closures_of_a_comprehension, "a variable that a comprehension assigns"),
    (shared_through_a_tuple, "also used elsewhere"),
    (shared_through_a_table, "also used elsewhere"),
    (last_long_tag, "a variable that a comprehension assigns"),
    (lambda line: isinstance(LAZY_DAY, datetime) and line, "stands in for another"),
    (lambda line: line if LAZY_NONE == None else "", "comparing a Proxy"),  # noqa: E711
    (lambda line: str(math.hypot(len(line) * 18.9, len(line) * 25.2)), "last bits"),
    (lambda line: sum((1 for _ in line.split(",")), 1e16), "sum() from a float on"),
    (lambda line: datetime(2024, 11, 3, 1, fold=1) if line else datetime(2024, 1, 1), "datetime"),
]
TRANSLATE = [
    discount,
    key_is_evaluated_once,
    adds_to_a_field_in_a_loop,
    grows_after_its_loop,
    extra_attribute,
    lambda line: Labelled(1, line) == Labelled(1, "b"),
    lambda line: Late(len(line)).x,
    lambda line: sum([0.1 * len(line)] * 10),
    lambda line: sum(x for x in (1e16, 1.0 * len(line), -1e16, 0.1) if line != "b" or x < 1),
    lambda line: [n for tag in (line, "x") if tag and (n := len(tag)) > 1],
]


def check(plan, function, elements=LINES):
    assert as_bag(plan.load_collection(elements).map(function).collect()) == as_bag(map(function, elements))


@pytest.mark.parametrize(("function", "reason"), STAY_PYTHON)
def test_what_cannot_be_proved_equal_stays_python(duckdb_plan, function, reason):
    check(duckdb_plan, function)
    assert reason in entries_with_functions(duckdb_plan)[0]["note"]


def test_the_engine_gives_pythons_answer(sql_plan):
    check(sql_plan, lambda line: tuple(function(line) for function in TRANSLATE))
    assert ran_in_engine(sql_plan)


@pytest.mark.parametrize(
    ("is_compensated", "expected"), [(True, (1.0, 0.1)), (False, (0.9999999999999999, 0.0))]
)
def test_floats_are_summed_as_each_version_of_python_does(duckdb_plan, monkeypatch, is_compensated, expected):
    monkeypatch.setattr(sums, "_IS_COMPENSATED", is_compensated)
    totals = duckdb_plan.load_collection([0.1]).map(lambda x: (sum([x] * 10), sum((1e16, x, -1e16))))
    assert totals.collect() == [expected]


class Counter(ExtendedFunction):
    def open(self, ctx):
        self.ids = iter(range(100))

    def apply(self, line):
        return next(self.ids)


def test_an_iterator_from_open_goes_on_from_row_to_row(duckdb_plan):
    assert sorted(duckdb_plan.load_collection(LINES).map(Counter()).collect()) == [0, 1, 2, 3]


class Span(NamedTuple):
    start: int
    end: int


class CheckedSpan(Span):
    def __init__(self, start, end):
        assert start <= end


@dataclass(slots=True)
class Slotted:
    x: int


def adds_in_a_tuple(line):
    pair = ([], 0)
    pair[0] += [line]
    return pair[0]


def sets_what_has_no_slot(line):
    made = Slotted(1)
    made.note = line
    return made.x


@pytest.mark.parametrize(
    "function",
    [
        adds_in_a_tuple,
        sets_what_has_no_slot,
        lambda line: CheckedSpan(len(line), 1).end,
        lambda line: sum([line], ""),
        lambda line: next(enumerate([line], 1.5))[0],
        lambda line: "{0}".format(**{"0": line}),  # noqa: UP030
        lambda line: Decimal(len(line)).quantize(Decimal(1), ""),
    ],
)
def test_a_job_fails_where_python_raises(duckdb_plan, function):
    with pytest.raises(FunctionError):
        duckdb_plan.load_collection(LINES).map(function).collect()


def test_the_last_bit_of_a_logarithm_decides_no_step(sql_plan):
    def steps(n):
        bits = math.log2(n)
        return math.ceil(bits), int(math.log(n, 10)), bits > 29, bits.is_integer(), round(bits / 2), bits // 1

    check(sql_plan, steps, [2**29, 2**29 + 1, 2**31, 2**39, 1000, 10**15, 1, 7])
    assert entries_with_functions(sql_plan)[0]["translated"]


def test_the_last_bit_decides_nothing_between_two_results_or_after_a_subtraction(sql_plan):
    def verdicts(n):
        length, other = math.hypot(n * 0.1, n * 0.7), math.hypot(n * 0.5, n * 0.5)
        return length < other, length == other

    def nearest(n):
        return min(
            ((0.1, 0.7), (0.5, 0.5), (0.7, 0.1), (0.9, 0.9)), key=lambda p: math.hypot(n * p[0], n * p[1])
        )

    def excess(n):
        return (math.hypot(n * 0.3, n * 0.4) - n * 0.5) * 1000

    for function in (
        verdicts,
        nearest,
        lambda n: excess(n) > 0,
        lambda n: bool(excess(n)),
        lambda n: math.ceil(excess(n)),
        lambda n: math.isclose(math.hypot(n * 0.3, n * 0.4), n * 0.5, rel_tol=0.0),
    ):
        check(sql_plan, function, [0, 3, 12, 63, 187])
        assert entries_with_functions(sql_plan)[0]["translated"]


def test_a_square_is_compared_as_pythons_power_is(duckdb_plan):
    # With glibc, the first one's power is a bit above its product.
    check(duckdb_plan, lambda x: x**2 > x * x, [5 + 2 * 0.45722535252571106, 1.5])
    assert entries_with_functions(duckdb_plan)[0]["translated"]


@pytest.mark.parametrize("best", [min, max])
def test_the_best_of_several_squares_is_pythons(sql_plan, best):
    # With glibc, the first one's power is a bit above its product.
    numbers = [5 + 2 * 0.45722535252571106, 1.5, 0.0]
    check(sql_plan, lambda x: best((0, 1, 2), key=lambda n: x * x if n == 1 else x**2), numbers)
    check(sql_plan, lambda x: best((1.0, 2.0, 9.0), key=lambda c: (x - c) ** 2), numbers)
    assert entries_with_functions(sql_plan)[0]["translated"]


def test_a_decimal_context_that_traps_rounding_is_obeyed(duckdb_plan):
    with decimal.localcontext(traps=[decimal.Inexact]), pytest.raises(FunctionError, match="Inexact"):
        duckdb_plan.load_collection([Decimal("1.25")]).map(lambda d: round(d, 1)).collect()


def test_a_list_that_is_cut_again_and_again_is_looked_through_once(duckdb_plan):
    def last_part(line):
        parts = line.split(",")
        for _ in range(40):
            parts = parts[1:] if len(parts) > 2 else parts
        return parts[0]

    check(duckdb_plan, last_part)


def test_a_struct_is_read_as_a_dict(sql_plan):
    user = {"plan": "day", "age": 7, "orders": [{"sku": "a", "n": 2}, {"sku": "b", "n": 3}]}
    table = pa.table({"user": [user, {"plan": None, "age": 0, "orders": []}, None]})

    def summary(r):
        if not r.user:
            return None, 0, r.user
        return r.user.get("plan"), r.user["age"] + sum(order["n"] for order in r.user["orders"]), r.user

    found = sql_plan.load_collection(table).map(summary).collect()
    assert as_bag(found) == as_bag(map(summary, elements_of(table)))
    assert ran_in_engine(sql_plan)
    with pytest.raises(FunctionError, match="TypeError"):
        sql_plan.load_collection(table).map(lambda r: r.user["plan"]).collect()


@pytest.mark.parametrize("name", ["America/New_York", "Africa/Casablanca"])
def test_a_zones_clock_is_pythons_on_both_sides_of_a_change(sql_plan, name):
    zone, starts = ZoneInfo(name), [datetime(2024, 3, 10, tzinfo=UTC), datetime(2024, 11, 3, tzinfo=UTC)]
    hours = [start + timedelta(hours=n) for start in starts for n in range(9)]
    moments = [*hours, *(hour - timedelta(microseconds=1) for hour in hours)]

    def clock(moment):
        local = moment.astimezone(zone)
        return local.date(), local.hour, local.strftime("%a %H:%M")

    check(sql_plan, clock, moments)
    assert ran_in_engine(sql_plan)
    check(sql_plan, clock, [datetime(year, 7, 1, tzinfo=UTC) for year in (1883, 1969, 2039, 2040, 9999)])


def test_a_repeated_clock_time_keeps_its_fold(engine_plan):
    moments = [datetime(2024, 11, 3, 1, 30, fold=fold) for fold in (0, 1)]
    rows = [(moment, moment.replace(tzinfo=UTC), time(1, 30, fold=moment.fold)) for moment in moments]
    found = engine_plan.load_collection(rows).filter(lambda row: row[0].year > 2000).collect()
    assert sorted([value.fold for value in row] for row in found) == [[0, 0, 0], [1, 1, 1]]


def test_a_key_in_a_zone_is_compared_as_python_does(duckdb_plan):
    instants = [
        datetime(2024, 11, 3, hour, minute, tzinfo=UTC) for hour, minute in ((5, 30), (6, 10), (6, 30))
    ]
    table = pa.table({"at": pa.array(instants, pa.timestamp("us", "America/New_York")), "n": [1, 2, 4]})
    rows = duckdb_plan.load_collection(table)
    assert rows.sort(lambda r: r.at).collect()[0].n == min(elements_of(table), key=lambda r: r.at).n == 2
    totals = rows.map(lambda r: (r.at, r.n)).reduce_by_key(lambda t: t[0], lambda a, b: (a[0], a[1] + b[1]))
    assert sorted(total for _, total in totals.collect()) == [2, 5]


def test_equal_elements_are_those_that_their_class_calls_equal(engine_plan):
    labelled = engine_plan.load_collection([Labelled(1, "a"), Labelled(1, "b"), Labelled(2, "a")])
    assert sorted(point.x for point in labelled.distinct().collect()) == [1, 2]
    counts = labelled.map(lambda point: (point, 1)).reduce_by_key(
        lambda t: t[0], lambda a, b: (a[0], a[1] + b[1])
    )
    assert sorted(count for _, count in counts.collect()) == [1, 2]
    assert len(engine_plan.load_collection([Noted(1, "a"), Noted(1, "b")]).distinct().collect()) == 1


def test_a_column_that_never_equals_a_text_is_not_translated(duckdb_plan):
    check(duckdb_plan, lambda n: n in ("NA", "n/a"), [1, 2])
    assert "never equal" in entries_with_functions(duckdb_plan)[0]["note"]
    check(duckdb_plan, lambda n: n in (None, ""), [1, None])
    assert ran_in_engine(duckdb_plan)


@pytest.mark.slow
def test_no_generated_program_differs_from_python(sql_plan, sql_engine, tmp_path):
    # Many programs read JSON or call a library, which only DuckDB translates.
    count, share = (600, 0.4) if sql_engine == "local.arrow" else (200, 0.15)
    trial, tally = program_campaign.Trial(sql_plan, sql_engine, 1, tmp_path), campaign.Tally()
    found = trial.differences(programs.draw(1, count), tally)
    assert [trial.shrunk(*difference) for difference in found[:1]] == []
    assert count - tally.refused > share * count
    assert tally.answered > 30 * share * count


@pytest.mark.slow
def test_a_fault_in_the_interpreter_is_found_and_shrunk(duckdb_plan, tmp_path, monkeypatch):
    monkeypatch.setattr(Interpreter, "on_AugAssign", Interpreter.on_Pass)
    trial = program_campaign.Trial(duckdb_plan, "local.arrow", 1, tmp_path)
    drawn = [program for program in programs.draw(1, 300) if "+=" in str(program)]
    [(program, difference), *_] = trial.differences(drawn, campaign.Tally())
    shrunk = trial.shrunk(program, difference)
    assert "+=" in shrunk
    assert len(shrunk.splitlines()) < min(len(difference.splitlines()), 14)
