"""Chooses an engine for each operator, counting conversions and start-up."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations, product

from wayang_airflow.optimizer.conversions import ConversionGraph, Tree
from wayang_airflow.optimizer.costs import Costs
from wayang_airflow.optimizer.elimination import Factor, minimize
from wayang_airflow.optimizer.implementation import PlanImplementation
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.custom import base_channel
from wayang_airflow.plan.operators import Operator
from wayang_airflow.platforms.base import Description, Engine, platform_of

# An output's cost table grows exponentially with its readers. Past this many they are costed in groups.
_MOST_READERS = 5


def enumerate_plans(
    order: Sequence[Operator],
    candidates: Mapping[Operator, Sequence[Engine]],
    platforms: Sequence[Description],
    costs: Costs,
) -> list[PlanImplementation]:
    """The best plan of each set of platforms, cheapest first. Solving each apart charges start-up once."""
    search = PlanSearch(order, candidates, platforms, costs)
    plans: dict[tuple[str, ...], PlanImplementation] = {}
    names, cost = [platform.name for platform in platforms], PlanImplementation.get_squashed_cost_estimate
    solved: list[tuple[set[str], set[str]]] = []
    for size in range(len(names), 0, -1):
        for subset in combinations(names, size):
            # The best plan of a larger set is also the best of any part of it that it fits in.
            if any(used <= set(subset) <= allowed for used, allowed in solved):
                continue
            if (plan := search.best_within(subset)) is not None:
                solved.append((set(plan.platforms), set(subset)))
                key = tuple(plan.platforms)
                plans[key] = min(plans.get(key, plan), plan, key=cost)
    return sorted(plans.values(), key=cost)


def input_channel(reader: Operator, position: int, own_channel: str) -> str:
    """The channel in which an operator takes one of its inputs."""
    if isinstance(reader, ops.Custom):
        return base_channel(reader.operator.input_channels[position])
    return own_channel


class PlanSearch:
    def __init__(
        self,
        order: Sequence[Operator],
        candidates: Mapping[Operator, Sequence[Engine]],
        platforms: Sequence[Description],
        costs: Costs,
    ) -> None:
        self._order, self._platforms, self._costs = order, platforms, costs
        self._free = [op for op in order if not isinstance(op, ops.Held)]
        self._variables = {op: index for index, op in enumerate(self._free)}
        self._engines = {op: {engine.channel: engine for engine in candidates[op]} for op in self._free}
        self._own_costs = {
            op: {(channel,): costs.operator(op, engine) for channel, engine in engines.items()}
            for op, engines in self._engines.items()
        }
        self._readers: dict[Operator, dict[Operator, list[int]]] = {op: {} for op in order}
        for op in order:
            for position, source in enumerate(op.inputs):
                self._readers[source].setdefault(op, []).append(position)
        self._conversion_cost = {op: functools.cache(functools.partial(costs.conversion, op)) for op in order}
        # No cycle through `self`, or a loop's kept data would wait for the collector.
        self._graph = functools.cache(functools.partial(_graph_within, platforms))

    def best_within(self, names: tuple[str, ...]) -> PlanImplementation | None:
        domains = [[c for c in self._engines[op] if platform_of(c) in names] for op in self._free]
        if not all(domains):
            return None
        solution = minimize(domains, list(self._factors(domains, names)))
        if solution.cost == math.inf:
            return None
        channels = {op: solution.choices[index] for op, index in self._variables.items()}
        exact = solution.exact and all(len(readers) <= _MOST_READERS for readers in self._readers.values())
        return self.implement(channels, names, exact)

    def implement(
        self, channels: Mapping[Operator, str], names: tuple[str, ...], exact: bool = True
    ) -> PlanImplementation | None:
        """The plan with these engines and the cheapest conversions, or None if it has no way to convert."""
        priced = {op: self._convert(op, self._readers[op], channels, names) for op in self._order}
        if any(cost == math.inf for cost, _ in priced.values()):
            return None
        return PlanImplementation(
            self._order,
            {op: self._engines[op][channel] for op, channel in channels.items()},
            {op: tree for op, (_, tree) in priced.items() if tree},
            self._costs,
            {platform.name: self._costs.prices.startup_ms(platform) for platform in self._platforms},
            exact,
        )

    def _factors(self, domains: Sequence[Sequence[str]], names: tuple[str, ...]) -> Iterator[Factor]:
        for op in self._order:
            own = [op] if op in self._variables else []
            if own:
                index = self._variables[op]
                yield Factor((index,), {(c,): self._own_costs[op][c,] for c in domains[index]})
            readers = list(self._readers[op])
            for start in range(0, len(readers), _MOST_READERS):
                group = readers[start : start + _MOST_READERS]
                members = own + group
                variables = tuple(self._variables[member] for member in members)
                costs = {
                    choice: self._convert(op, group, dict(zip(members, choice)), names)[0]
                    for choice in product(*(domains[variable] for variable in variables))
                }
                yield Factor(variables, costs)
            if isinstance(op, ops.Loop):
                yield self._way_back(op, domains, names)

    def _way_back(self, loop: Operator, domains: Sequence[Sequence[str]], names: tuple[str, ...]) -> Factor:
        """What one round keeps is what the next one starts from, so it is converted in every round."""
        head, result = loop.inputs[:2]
        pair = self._variables[loop], self._variables[head]
        graph, cost = self._graph(names), self._conversion_cost[result]
        costs: dict[tuple[str, ...], float] = {
            (kept, wanted): graph.cheapest(frozenset([kept]), frozenset([wanted]), cost)[0]
            for kept, wanted in product(domains[pair[0]], domains[pair[1]])
        }
        return Factor(pair, costs)

    def _convert(
        self,
        op: Operator,
        readers: Collection[Operator],
        channels: Mapping[Operator, str],
        names: tuple[str, ...],
    ) -> tuple[float, Tree]:
        have = frozenset(op.copies if isinstance(op, ops.Held) else (channels[op],))
        wanted = frozenset(
            input_channel(reader, position, channels[reader])
            for reader in readers
            for position in self._readers[op][reader]
        )
        return self._graph(names).cheapest(have, wanted, self._conversion_cost[op])


def _graph_within(platforms: Sequence[Description], names: tuple[str, ...]) -> ConversionGraph:
    """Held data may come from any platform, but nothing goes to one outside the set."""
    channels = {engine.channel for platform in platforms for engine in platform.engines}
    return ConversionGraph(
        [
            step
            for platform in platforms
            for step in platform.conversions
            if platform_of(step.target) in names and {step.source, step.target} <= channels
        ]
    )
