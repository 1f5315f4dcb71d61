"""What an error says about a function: the element's shape, a missing broadcast, a captured DataQuanta."""

import copy

import pytest

from wayang_airflow import ExtendedFunction, FunctionError, PlanError, Record, Tuple2, WayangError
from wayang_airflow.platforms.rows.shapes import shape_of

ROWS = [Record(card="4111-1111", n=1), Record(card="4111-2222", n=None), Record(card=None, n=3)]
CALLS = {
    "map": lambda rows: rows.map(lambda r: r.n + 1).collect(),
    "filter": lambda rows: rows.filter(lambda r: r.n > 1).collect(),
    "flat_map": lambda rows: rows.flat_map(lambda r: (r.n + i for i in range(2))).collect(),
    "key": lambda rows: rows.group_by_key(lambda r: -r.n).collect(),
    "check": lambda rows: rows.check("positive", lambda r: r.n > 0).collect(),
    "foreach": lambda rows: rows.foreach(lambda r: r.n + 1),
    "reduce": lambda rows: rows.reduce(lambda a, b: Record(card="", n=a.n + b.n)).collect(),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_failure_gives_the_shape_of_its_element_and_no_value(plan, call):
    with pytest.raises(FunctionError, match=r"It was given .*Record\(card: str, n: None\)") as failure:
        CALLS[call](plan.load_collection(ROWS))
    assert "4111-" not in f"{failure.value} {plan.explanations[-1].to_dict()}"


@pytest.mark.parametrize("elements", [[None, 1], [1, None], [1] * 9000 + [None, 1]])
def test_the_element_is_found_wherever_it_stands(make_plan, elements):
    with pytest.raises(FunctionError, match=r"It was given None\."):
        make_plan().load_collection(elements).map(abs).collect()


@pytest.mark.parametrize(
    ("element", "shape"),
    [
        ("", "empty str"),
        (("a", None), "tuple(str, None)"),
        (Tuple2({"a": None}, [1]), "Tuple2(field0: dict(a: None), field1: list)"),
        ({"ann@example.org": 1}, "dict of length 1"),
        ({"zelda": "", "amount": 1}, "dict(amount: int, and 1 more)"),
        (Record(by_user={"ann": 1}), "Record(by_user: dict)"),
        ([1, None], "list of length 2, with None in it"),
        ((*[1] * 20, None), f"tuple({'int, ' * 11}None, and 9 more)"),
    ],
)
def test_shapes(element, shape):
    assert shape_of(element, {"a", "amout"}) == shape


def test_a_wrong_broadcast_name_names_its_operator(plan):
    class Scale(ExtendedFunction):
        def open(self, ctx):
            [self.factor] = ctx.get_broadcast("factr")

        def apply(self, x):
            return x * self.factor

    numbers = plan.load_collection([1])
    with pytest.raises(
        PlanError, match=r'map at \S*errors.py:\d+ has no broadcast "factr" \(at \S*errors.py.*"factor"'
    ):
        numbers.map(Scale()).with_broadcast(numbers, "factor").collect()
    assert plan.explanations[-1].to_dict()["failed_operator"] is not None


def test_a_captured_data_quanta_points_to_broadcasts(plan):
    numbers = plan.load_collection([1])
    other = copy.copy(numbers.count())
    for function in (lambda n: n in other, lambda n: n > other, lambda n: other[0], lambda n: other.size):
        with pytest.raises(WayangError, match=r"filter at \S*errors.py.*with_broadcast.*use a join"):
            numbers.filter(function).collect()
