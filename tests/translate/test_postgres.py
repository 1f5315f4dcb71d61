import pyarrow as pa
import pytest

from tests.translate import campaign, corpus, generator, idioms, test_groups, test_null_aware
from tests.translate.comparing import as_bag, elements_of, entries_with_functions, in_plan, in_python
from wayang_airflow import PlanError, Record, TableSource, WayangError
from wayang_airflow.sql.dialects.postgres import POSTGRES

pytestmark = pytest.mark.servers


@pytest.fixture
def stored(make_plan, postgres):
    """Writes a table, and gives a function that starts a plan on some platforms by reading it."""
    connections = {"db": postgres.connection}

    def store(rows, name="sample"):
        make_plan("local", connections).load_collection(rows).write_table("db", name)

        def start(platforms="postgres"):
            plan = make_plan(platforms, connections)
            return plan, plan.read_table(TableSource("db", name))

        return start

    return store


def test_no_generated_function_differs_from_python(stored, tmp_path):
    rows, tally = generator.rows(3, 60).drop_columns(["user", "users"]), campaign.Tally()
    functions = [each for each in generator.functions(3, 300, tmp_path) if "r.user" not in each.source]
    campaign.compare(functions, rows, stored(rows), POSTGRES, tally)
    assert tally.differences == {}
    assert tally.answered > 4000


def test_the_corpus_of_orders_runs_in_the_database(stored):
    start, refused = stored(corpus.ORDERS), set()
    for case in (case for case in corpus.CASES if case.data is corpus.ORDERS):
        try:
            found = in_plan(case.kind, start()[1], case.function, case.key).collect()
        except PlanError:
            refused.add(case.name)
        else:
            expected = in_python(case.kind, elements_of(case.data), case.function, case.key)
            assert as_bag(found) == as_bag(expected), case.name
    assert refused == {"unit_share"}


@pytest.mark.parametrize("key", ["k", test_groups.by_k])
def test_functions_of_a_group_give_pythons_answers(stored, key):
    start = stored(test_groups.ROWS)
    for function in test_groups.AGGREGATED.values():
        found = start("postgres,local")[1].group_by_key(key).map(function).collect()
        assert as_bag(found) == test_groups.expected(test_groups.ROWS, test_groups.by_k, function)
    assert sum(start()[1].group_by_key(key).map(len).collect()) == len(test_groups.ROWS)


def test_reducers_order_text_as_python_does(stored):
    _, customers = stored(corpus.CUSTOMERS)()
    names = customers.map(lambda c: (c.id % 2, c.last_name, c.id))
    found = names.reduce_by_key(lambda t: t[0], lambda a, b: (a[0], max(a[1], b[1]), a[2] + b[2])).collect()
    assert sorted(found) == [(0, "O'Neil", 6), (1, "hopper", 4)]


def test_the_nearest_of_several_points_is_found_in_the_database(stored):
    _, points = stored([{"x": 0.9}, {"x": 8.0}])()
    assert sorted(points.map(lambda p: min((1, 2, 9), key=lambda c: (p.x - c) ** 2)).collect()) == [1, 9]


def test_odd_rows_leave_the_database(stored):
    start = stored(corpus.ORDERS)
    _, orders = start("local,postgres")
    large = orders.map(lambda o: o.order_id * 9_200_000_000_000_000).with_target_platforms("postgres")
    assert sorted(large.collect()) == [n * 9_200_000_000_000_000 for n in range(1001, 1007)]
    _, orders = start("local,postgres")
    with pytest.raises(WayangError, match="AttributeError"):
        orders.filter(lambda o: o.coupon.startswith("W")).with_target_platforms("postgres").collect()
    plan, orders = start("local,postgres")
    lengths = orders.map(
        lambda o: int(o.coupon[-2:] if o.status == "cancelled" else "1_0" if o.order_id == 1001 else "5")
    )
    assert sorted(lengths.with_target_platforms("postgres").collect()) == [5, 5, 5, 5, 10, 10]
    assert entries_with_functions(plan)[0]["platform"] == "postgres"


def test_the_idioms_run_in_the_database(stored):
    rows = pa.Table.from_pylist(idioms.ORDINARY, idioms.SCHEMA).drop_columns("tags")
    start = stored(rows)
    for name, function in idioms.PLAIN.items():
        assert as_bag(start()[1].map(function).collect()) == as_bag(map(function, elements_of(rows))), name


def test_reducers_skip_none_in_the_database(stored):
    for number, (combine, values) in enumerate(test_null_aware.SKIPPING.values()):
        rows = test_null_aware.grouped([[None, *values, None], [values[0], None]])
        _, table = stored([Record(k=k, v=v) for k, v in rows], f"sample{number}")()
        reducer = test_null_aware.on_pairs(combine)
        found = table.map(tuple).reduce_by_key(lambda t: t[0], reducer).collect()
        assert sorted(found) == sorted(in_python("reduce", rows, reducer, lambda t: t[0]))
