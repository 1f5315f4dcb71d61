"""The search gives what trying every assignment of engines would."""

import random
from itertools import combinations, product

import pytest

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.intervals import Interval
from wayang_airflow.optimizer.costs import Costs, Prices
from wayang_airflow.optimizer.elimination import Factor, minimize
from wayang_airflow.optimizer.enumeration import enumerate_plans
from wayang_airflow.plan import operators as ops
from wayang_airflow.platforms.base import Conversion, Cost, Description, Engine, platform_of
from wayang_airflow.types.elements import OBJECT

CHANNELS = ("a.rows", "a.columns", "b.rows", "c.query")


class MadeUpEngine(Engine):
    def __init__(self, channel, milliseconds):
        self.channel, self.milliseconds = channel, milliseconds

    def refusal(self, op):
        return None

    def cost(self, op):
        return Cost(self.milliseconds[op])


def random_graph(chance, size):
    order = []
    for number in range(1, size + 1):
        kind, inputs = chance.choice(
            [(ops.Collection, [[]]), (ops.Distinct, 1), (ops.Distinct, 1), (ops.Union, 2)]
        )
        if kind is ops.Collection or not order:
            order.append(ops.Collection([], id=number, inferred=OBJECT))
        else:
            order.append(kind(*chance.choices(order[-4:], k=inputs), id=number, inferred=OBJECT))
    return order


def cheapest_conversions(have, wanted, conversions):
    """By trying every set of conversions."""
    best = float("inf")
    for steps in (steps for size in range(4) for steps in combinations(conversions, size)):
        reached = {have}
        for _ in steps:
            reached |= {step.target for step in steps if step.source in reached}
        if wanted <= reached:
            best = min(best, sum(step.cost.fixed_ms for step in steps))
    return best


def brute_force(order, candidates, platforms):
    """A conversion may pass through any platform that is started, so each set of them is tried."""
    every, best = [step for platform in platforms for step in platform.conversions], float("inf")
    for started in (some for size in (1, 2, 3) for some in combinations(platforms, size)):
        names = {platform.name for platform in started}
        conversions, known = [step for step in every if platform_of(step.target) in names], {}
        for engines in product(*([e for e in candidates[op] if e.channel[0] in names] for op in order)):
            chosen = dict(zip(order, engines))
            total = sum(platform.startup_ms for platform in started)
            for op, engine in chosen.items():
                way = (
                    engine.channel,
                    frozenset(chosen[reader].channel for reader in order if op in reader.inputs),
                )
                if way not in known:
                    known[way] = cheapest_conversions(*way, conversions)
                total += engine.milliseconds[op] + known[way]
            best = min(best, total)
    return best


@pytest.mark.parametrize("seed", range(100))
def test_the_choice_matches_brute_force(seed):
    chance = random.Random(seed)
    order = random_graph(chance, chance.randint(2, 6))
    engines = [MadeUpEngine(channel, {op: chance.uniform(0, 100) for op in order}) for channel in CHANNELS]
    ways = [pair for pair in product(CHANNELS, repeat=2) if pair[0] != pair[1] and chance.random() < 0.6]
    conversions = [Conversion("way", *pair, Cost(chance.uniform(0, 40))) for pair in ways]
    platforms = [
        Description(
            name,
            [engine for engine in engines if engine.channel[0] == name],
            [step for step in conversions if step.source[0] == name],
            chance.uniform(0, 80),
        )
        for name in "abc"
    ]
    candidates = {op: chance.sample(engines, chance.randint(2, 4)) for op in order}
    costs = Costs(order, dict.fromkeys(order, Interval.of_exactly(1)), Prices(JobEnvironment(), platforms))
    plans = enumerate_plans(order, candidates, platforms, costs)
    found = plans[0].get_squashed_cost_estimate() if plans else float("inf")
    assert found == pytest.approx(brute_force(order, candidates, platforms))


def test_a_graph_too_tangled_for_the_tables_is_solved_approximately():
    chance, domains = random.Random(0), [("x", "y")] * 8
    factors = [
        Factor(pair, {choice: chance.random() for choice in product("xy", repeat=2)})
        for pair in combinations(range(8), 2)
    ]
    exact, rough = minimize(domains, factors), minimize(domains, factors, largest_table=8)
    assert (exact.exact, rough.exact) == (True, False)
    assert exact.cost <= rough.cost < 1.5 * exact.cost
