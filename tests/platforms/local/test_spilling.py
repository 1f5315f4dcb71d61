import random

import pytest

from tests.conformance.cases import ANY_ELEMENTS
from tests.conformance.elements import Order
from wayang_airflow.storage.spool import Spool

KEYED = ("reduce_by_key", "group_by_key", "sort, opaque", "distinct", "intersect", "co_group", "repeat")


@pytest.fixture
def written(monkeypatch):
    sizes, write = [], Spool._write
    monkeypatch.setattr(Spool, "_write", lambda spool, blob: sizes.append(len(blob)) or write(spool, blob))
    return sizes


@pytest.fixture
def plan(make_plan, tmp_path):
    small = {"wayang.local.memory": "300KB", "wayang.local.spill-directory": tmp_path}
    yield make_plan(properties={**small, "wayang.core.channels": "local.rows"})
    assert not list(tmp_path.iterdir())


def orders(count):
    chance = random.Random(0)
    return [Order(chance.randrange(count), chance.choice(["Oslo", None])) for _ in range(count)]


@pytest.mark.parametrize("name", KEYED)
@pytest.mark.slow
def test_objects_past_the_memory_cap_go_to_disk(plan, written, name):
    case, elements = ANY_ELEMENTS[name], orders(9000)
    assert case.shape(case.build(plan.load_collection(elements)).collect()) == case.shape(
        case.python(elements)
    )
    assert written


def test_a_join_with_one_huge_key(plan, written):
    many = plan.load_collection([Order(n if n % 2 else 0, "Oslo") for n in range(9000)])
    few = plan.load_collection([0, 1, 2])
    assert few.join(lambda n: n, many, lambda order: order.id).count().collect() == [4501]
    assert written
