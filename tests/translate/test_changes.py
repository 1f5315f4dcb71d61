"""Objects that change while a function runs. Iterators are read at once, where Python waits."""

import collections
from dataclasses import asdict, dataclass

import pytest

from tests.translate.comparing import as_bag, entries_with_functions, ran_in_engine
from wayang_airflow import FunctionError

NUMBERS = [-1, 1, 5]
ORDERED, COUNTS = collections.OrderedDict(a=1), collections.defaultdict(int, a=1)


@dataclass
class Box:
    items: list


def variable_changes_first(n):
    step = 1
    moved = map(lambda x: x + step, (n, 2))  # noqa: C417
    step = 5
    return sum(moved)


def variable_changes_under_a_wrapper(n):
    step = 1
    moved = enumerate(x + step for x in (n, 2))
    step = 5
    return sum(x for _, x in moved)


def list_grows_first(n):
    found = [n]
    numbered = enumerate(found)
    found.append(2)
    return sum(x for _, x in numbered)


def source_of_a_generator_grows(n):
    found = [n]
    items = (x for x in found)
    found.append(3)
    return sum(items)


def filter_sees_the_loop(n):
    seen = []
    for x in filter(lambda v: v not in seen, (n, n, 1)):
        seen.append(x)
    return len(seen)


def generator_sees_the_loop(n):
    best = 0
    for x in (v for v in (n, 3, 2) if v > best):
        best = x
    return best


def extension_sees_itself(n):
    found = [1]
    found.extend(x for x in (n, n) if x not in found)
    return len(found)


def any_stops_early(n):
    seen = []
    any(seen.append(x) or x > 0 for x in (n, 1, 2))
    return len(seen)


def yields_one_dict_twice(n):
    def versions():
        row = {"n": n}
        yield row
        row["n"] = 100
        yield row

    return sum(row["n"] for row in versions())


def search_stops_early(n):
    seen = []

    def search():
        for x in range(n):
            seen.append(x)
            if x == 1:
                return True

    search()
    return len(seen)


def asdict_copies(n):
    box = Box([n])
    copy = asdict(box)
    box.items.append(1)
    return len(copy["items"])


@pytest.mark.parametrize(
    "function",
    [
        variable_changes_first,
        variable_changes_under_a_wrapper,
        list_grows_first,
        source_of_a_generator_grows,
        filter_sees_the_loop,
        generator_sees_the_loop,
        extension_sees_itself,
        any_stops_early,
        yields_one_dict_twice,
        search_stops_early,
        asdict_copies,
    ],
)
def test_a_change_that_python_would_see_at_another_time_is_refused(duckdb_plan, function):
    assert as_bag(duckdb_plan.load_collection(NUMBERS).map(function).collect()) == as_bag(
        map(function, NUMBERS)
    )
    [entry] = entries_with_functions(duckdb_plan)
    assert "change" in entry["note"]


def total_is_read(n):
    total = 0
    for x in range(n):
        total += total + x
    return total


def total_is_read_by_a_closure(n):
    total = 0

    def so_far():
        return total

    for x in range(n):
        total += so_far() + x
    return total


def total_of_floats(n):
    total = 0
    for x in range(n):
        total += x / 2
    return total


@pytest.mark.parametrize("function", [total_is_read, total_is_read_by_a_closure, total_of_floats])
def test_a_loop_carries_only_a_sum_of_ints(duckdb_plan, function):
    assert as_bag(duckdb_plan.load_collection(NUMBERS).map(function).collect()) == as_bag(
        map(function, NUMBERS)
    )
    assert "carried" in entries_with_functions(duckdb_plan)[0]["note"]


class Positive:
    def __set__(self, owner, value):
        if value < 0:
            raise ValueError("below zero")


class Stock:
    count = Positive()

    def __init__(self, count):
        self.count, self.doubled = count, count * 2


def test_a_descriptor_sees_what_is_set(duckdb_plan):
    with pytest.raises(FunctionError, match="below zero"):
        duckdb_plan.load_collection(NUMBERS).map(lambda n: Stock(n).doubled).collect()


def changes_beside_iterators(n):
    rows, found = [{"n": n}, {"n": 2}], []
    for position, row in enumerate(rows):
        row["n"] += position
        found.append(row["n"])
    found.append(sum(x for x in found))
    for doubled in (x * 2 for x in (n, 1)):
        found.append(doubled)
    found = (x + 1 for x in found)
    return sum(found)


def test_other_changes_translate(duckdb_plan):
    found = duckdb_plan.load_collection(NUMBERS).map(changes_beside_iterators).collect()
    assert as_bag(found) == as_bag(map(changes_beside_iterators, NUMBERS))
    assert ran_in_engine(duckdb_plan)


@pytest.mark.parametrize(
    "function", [lambda n: ORDERED.copy(), lambda n: {"a": n} | ORDERED, lambda n: COUNTS | {"a": n}]
)
def test_a_copy_of_a_dict_keeps_its_class(duckdb_plan, function):
    [found] = duckdb_plan.load_collection([1]).map(function).collect()
    assert type(found) is type(function(1))


def test_a_map_may_change_the_dict_that_it_is_given(engine_plan):
    def cleaned(row):
        row["name"] = row["name"].strip()
        row["n"] = row.pop("count") * 2
        return row

    rows = [{"name": " a ", "count": 1}, {"name": "b", "count": 2**62}]
    assert as_bag(engine_plan.load_collection(rows).map(cleaned).collect()) == as_bag(
        map(cleaned, map(dict, rows))
    )
    assert rows[0] == {"name": " a ", "count": 1}
