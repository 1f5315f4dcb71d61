"""A function of the list that `group_by_key` makes runs as aggregates."""

import itertools
import random
import re
import zlib
from datetime import date
from decimal import Decimal

import pytest

from tests.translate import generator
from tests.translate.comparing import as_bag, elements_of, entries_with_functions, ran_in_engine
from tests.translate.program_forms import GROUP_FORMS
from wayang_airflow import FunctionError, Record

_chance = random.Random(1)
ROWS = [
    Record(
        k=_chance.choice(["a", "A", "b", "c", None]),
        n=n,
        x=_chance.randint(-9, 9) / 4,
        price=Decimal(_chance.randint(0, 999)).scaleb(-2),
        day=date(2024, 1, _chance.randint(1, 9)),
        note=_chance.choice(["p", "q", None]),
    )
    for n in range(60)
]


def by_k(r):
    return r.k


def expected(rows, key, function):
    groups = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return as_bag(map(function, groups.values()))


def summary(rows):
    amounts = [r.x for r in rows]
    late = 0
    for r in rows:
        if r.day.day > 5:
            late += 1
    return {
        "k": rows[0].k,
        "spread": max(amounts) - min(amounts),
        "mean": sum(amounts) / len(rows),
        "late": late,
    }


AGGREGATED = {
    "extremes": lambda g: (g[0].k, max(r.price for r in g), min(r.day for r in g), len(g)),
    "a summary": summary,
    "sums": lambda g: (sum(r.price for r in g), sum(r.n for r in g if r.x > 1), sum(r.x > 0 for r in g)),
    "tests": lambda g: (any(r.note is None for r in g), all(r.n > 2 for r in g), len({r.day for r in g})),
    "the best row": lambda g: max(g, key=lambda r: (r.day, r.n)),
    "a default": lambda g: min((r.note for r in g if r.note and r.n > 50), default="none"),
    "a call on a total": lambda g: zlib.crc32(str(len(g)).encode()),
}


@pytest.mark.parametrize("function", AGGREGATED.values(), ids=AGGREGATED)
def test_aggregates_give_what_python_gives(sql_plan, sql_engine, function):
    found = sql_plan.load_collection(ROWS).group_by_key(by_k).map(function).collect()
    assert as_bag(found) == expected(ROWS, by_k, function)
    assert ran_in_engine(sql_plan) or (sql_engine, function) == (
        "spark.dataset",
        AGGREGATED["a call on a total"],
    )


def test_every_engine_runs_it_and_what_follows(engine_plan):
    sizes = engine_plan.load_collection(ROWS).group_by_key("k").map(lambda g: Record(k=g[0].k, size=len(g)))
    assert as_bag(sizes.select("size").collect()) == expected(ROWS, by_k, lambda g: Record(size=len(g)))


def test_a_computed_key_may_be_computed_again_from_the_first_row(duckdb_plan):
    rows, key, function = [r for r in ROWS if r.k], lambda r: r.k.lower(), lambda g: (g[0].k.lower(), len(g))
    found = duckdb_plan.load_collection(rows).group_by_key(key).map(function).collect()
    assert as_bag(found) == expected(rows, key, function)
    assert ran_in_engine(duckdb_plan)


@pytest.mark.parametrize(
    "function",
    [
        lambda g: sum(r.n * 2**56 for r in g),
        lambda g: sum(r.x for r in g if r.n > 58),
        lambda g: len({r.note for r in g}),
    ],
)
def test_an_odd_group_gets_pythons_answer(duckdb_plan, function):
    found = duckdb_plan.load_collection(ROWS).group_by_key(by_k).map(function).collect()
    assert as_bag(found) == expected(ROWS, by_k, function)


def test_a_none_among_the_items_raises(duckdb_plan):
    with pytest.raises(FunctionError, match=r"function of map at .* raised TypeError"):
        duckdb_plan.load_collection(ROWS).group_by_key(by_k).map(lambda g: max(r.note for r in g)).collect()


@pytest.mark.parametrize(
    ("function", "note"),
    [
        (lambda g: g[0].n >= 0, "the order of a group's rows"),
        (lambda g: sorted(r.n for r in g), "other than to count"),
        (lambda g: sum(r.n > len(g) for r in g), "a total of the same group"),
    ],
)
def test_other_uses_of_the_list_stay_python(duckdb_plan, function, note):
    found = duckdb_plan.load_collection(ROWS).group_by_key(by_k).map(function).collect()
    assert as_bag(found) == expected(ROWS, by_k, function)
    assert note in entries_with_functions(duckdb_plan)[-1]["note"]


def test_sorted_rows_keep_their_lists(duckdb_plan):
    duckdb_plan.load_collection(ROWS).sort(lambda r: r.n).group_by_key(by_k).map(len).collect()
    assert not entries_with_functions(duckdb_plan)[-1]["translated"]


def generated(seed, count, folder):
    chance = random.Random(seed)

    def filled(form):
        return re.sub(
            r"<(\w+)>", lambda slot: generator.expression(chance, slot[1], chance.randint(0, 1)), form
        )

    forms = itertools.islice(itertools.cycle(GROUP_FORMS), count)
    return generator.load(
        [f"def f{n}(g):\n    return {filled(form)}\n" for n, form in enumerate(forms)], folder
    )


@pytest.mark.slow
def test_no_generated_function_of_a_group_differs_from_python(duckdb_plan, tmp_path):
    in_engine = 0
    for seed, function in enumerate(generated(1, 3 * len(GROUP_FORMS), tmp_path)):
        table = generator.rows(seed, 26, hostility=seed % 3 / 10)
        results = duckdb_plan.load_collection(table).group_by_key(lambda r: r.n % 6).map(function)
        try:
            wanted = expected(elements_of(table), lambda r: r.n % 6, function)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            with pytest.raises(FunctionError):
                results.collect()
        else:
            assert as_bag(results.collect()) == wanted, function.source
            in_engine += ran_in_engine(duckdb_plan)
    assert in_engine > 25


@pytest.mark.parametrize("zero", [-0.0, [1.5, -0.0]])
def test_the_best_row_keeps_the_sign_of_a_zero(sql_plan, zero):
    rows = [Record(k=n % 2, n=n, x=zero) for n in range(4)]
    groups = sql_plan.load_collection(rows).group_by_key(by_k)
    assert as_bag(groups.map(lambda g: max(g, key=lambda r: (r.k, r.n))).collect()) == as_bag(rows[2:])
    reduced = sql_plan.load_collection(rows).reduce_by_key(
        by_k, lambda a, b: max(a, b, key=lambda r: (r.k, r.n))
    )
    assert as_bag(reduced.collect()) == as_bag(rows[2:])
