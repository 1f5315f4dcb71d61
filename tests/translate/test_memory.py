"""A function whose answers depend on what it remembers runs in one process."""

import collections
import datetime
import functools
import itertools
import os
import random
import time
import uuid
from random import randrange

import numpy as np
import pytest

from wayang_airflow import ExtendedFunction, PlanError
from wayang_airflow.translate.analysis.memory import deciding_memory

NAMES, SEEN, CALLS, IDS, CHANCE = {}, set(), [], itertools.count(), random.Random()
MINTED, NUMBERED = collections.defaultdict(uuid.uuid4), collections.defaultdict(lambda: randrange(9))
model, rows = None, 0


@functools.cache
def pseudonym(customer):
    return uuid.uuid4().hex


def token():
    import secrets

    letters = []
    for _ in range(8):
        letters.append(secrets.choice("abc"))
    return "".join(letters)


@functools.lru_cache(maxsize=100)
def group(customer):
    if CHANCE.random() < 0.5:
        return "treated"
    return "control"


def by_hand(customer):
    if customer not in NAMES:
        NAMES[customer] = token()
    return NAMES[customer]


def is_new(key):
    if key in SEEN:
        return False
    SEEN.add(key)
    return True


def counted(row):
    global rows
    rows += 1
    return rows, row


class Masker(ExtendedFunction):
    def open(self, ctx):
        self.known = {}

    def apply(self, customer):
        return self.known.setdefault(customer, os.urandom(4))


class Directory:
    @functools.cache  # noqa: B019
    def name(self, customer):
        return np.random.randint(100)

    def __call__(self, row):
        return self.name(row)


def calls(helper):
    return lambda customer: helper(customer)


@pytest.mark.parametrize(
    ("function", "memory"),
    [
        (pseudonym, "the cache of pseudonym()"),
        (lambda row: list(map(pseudonym, row)), "the cache of pseudonym()"),
        (functools.partial(calls(group)), "the cache of group()"),
        (calls(functools.cache(lambda key: token())), "the cache of <lambda>()"),
        (calls(functools.cache(lambda key: datetime.datetime.now())), "the cache of <lambda>()"),
        (calls(functools.cache(lambda key: next(IDS))), '"IDS"'),
        (Directory(), "the cache of name()"),
        (by_hand, '"NAMES"'),
        (lambda key: NAMES.setdefault(key, len(NAMES)), '"NAMES"'),
        (lambda key: MINTED[key], '"MINTED"'),
        (lambda key: NUMBERED[key], '"NUMBERED"'),
        (is_new, '"SEEN"'),
        (counted, '"rows"'),
        (Masker(), '"self.known"'),
    ],
)
def test_a_memory_that_decides_answers_is_found(function, memory):
    assert deciding_memory(function).startswith(f"{memory} at translate/test_memory.py:")


@functools.cache
def looked_up(key):
    started = time.time()
    time.sleep(random.random() / 1000)
    if time.time() - started > 60:
        raise TimeoutError
    return random.Random(key).random() if key < 2 else looked_up(key - 1)


def loads_once(row):
    global model
    if model is None:
        model = {"a": 1}
    if row not in NAMES:
        NAMES[row] = model.get(row)
    return NAMES[row]


@pytest.mark.parametrize(
    "function",
    [calls(looked_up), loads_once, lambda row: uuid.uuid4(), lambda row: CALLS.append(row) or row, len, None],
)
def test_other_functions_may_run_anywhere(function):
    assert deciding_memory(function) is None


def masked(row):
    time.sleep(0.005)
    return pseudonym(row % 5)


def test_the_pool_leaves_it_here(make_plan, sending_a_row_takes):
    plan = make_plan(properties={"wayang.local.threads": 2})
    assert len(set(plan.load_collection(range(100)).map(masked).collect())) == 5
    assert "the cache of pseudonym()" in plan.explanations[-1].to_dict()["warnings"][0]


@pytest.mark.spark
def test_it_is_not_sent_to_spark(make_plan):
    plan = make_plan("local,spark")
    on_spark = plan.load_collection(range(20)).map(lambda n: int(repr(n))).with_target_platforms("spark")
    found = on_spark.map(masked).map(lambda name: name[::1]).with_target_platforms("spark").collect()
    assert set(found) == set(map(pseudonym, range(5)))
    with pytest.raises(PlanError, match=r"the cache of pseudonym\(\).*Allow the local platform"):
        make_plan("spark").load_collection(range(20)).map(masked).collect()
