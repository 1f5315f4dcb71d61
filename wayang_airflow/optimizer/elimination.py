"""Finds the cheapest choice for every variable by min-sum variable elimination."""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

Choice = tuple[str, ...]

#: Past this many entries in one table, a variable is fixed greedily and the answer is approximate.
LARGEST_TABLE = 4096


@dataclass(frozen=True, eq=False)
class Factor:
    """A cost for every combination of choices for its variables."""

    variables: tuple[int, ...]
    costs: Mapping[Choice, float]


@dataclass(frozen=True)
class Solution:
    choices: dict[int, str]
    #: Infinite when no combination is possible.
    cost: float
    exact: bool


def minimize(
    domains: Sequence[Sequence[str]], factors: Sequence[Factor], largest_table: int = LARGEST_TABLE
) -> Solution:
    """Variables are numbered from 0, and each has at least one choice."""
    left = _Remaining(domains, factors)
    queue = [(left.table_size(variable), variable) for variable in range(len(domains))]
    heapq.heapify(queue)
    # For each variable in order of removal: its neighbours then, and its best choice for each of theirs.
    steps: dict[int, tuple[tuple[int, ...], dict[Choice, str]]] = {}
    exact = True
    while queue:
        size, variable = heapq.heappop(queue)
        if variable in steps or size != left.table_size(variable):
            continue
        if size > largest_table and len(domains[variable]) > 1:
            heapq.heappush(queue, (size, variable))
            candidates = (variable, *left.neighbours(variable))
            variable, exact = max(candidates, key=lambda v: len(left.neighbours(v))), False
        neighbours = left.neighbours(variable)
        is_fixed = size > largest_table or len(domains[variable]) == 1
        steps[variable] = (
            ((), {(): left.fix(variable)}) if is_fixed else (neighbours, left.eliminate(variable))
        )
        for neighbour in neighbours:
            heapq.heappush(queue, (left.table_size(neighbour), neighbour))
    choices: dict[int, str] = {}
    for variable, (neighbours, best) in reversed(steps.items()):
        choices[variable] = best[tuple(choices[neighbour] for neighbour in neighbours)]
    cost = sum(factor.costs[tuple(choices[v] for v in factor.variables)] for factor in factors)
    return Solution(choices, cost, exact)


class _Remaining:
    """The factors that are left, by variable."""

    def __init__(self, domains: Sequence[Sequence[str]], factors: Sequence[Factor]) -> None:
        self._domains = domains
        self._factors: list[list[Factor]] = [[] for _ in domains]
        for factor in factors:
            self._add(factor)

    def neighbours(self, variable: int) -> tuple[int, ...]:
        return tuple(
            {v: None for factor in self._factors[variable] for v in factor.variables if v != variable}
        )

    def table_size(self, variable: int) -> int:
        """0 for a variable with one choice, which is best out of the way first."""
        own = len(self._domains[variable])
        return 0 if own == 1 else own * math.prod(len(self._domains[v]) for v in self.neighbours(variable))

    def eliminate(self, variable: int) -> dict[Choice, str]:
        neighbours = self.neighbours(variable)
        scope = {v: position for position, v in enumerate((*neighbours, variable))}
        tables = [(factor.costs, [scope[v] for v in factor.variables]) for factor in self._take(variable)]
        costs: dict[Choice, float] = {}
        best: dict[Choice, str] = {}
        for others in product(*(self._domains[v] for v in neighbours)):
            for choice in self._domains[variable]:
                whole = (*others, choice)
                cost = sum([table[tuple([whole[p] for p in positions])] for table, positions in tables])
                if others not in best or cost < costs[others]:
                    costs[others], best[others] = cost, choice
        self._add(Factor(neighbours, costs))
        return best

    def fix(self, variable: int) -> str:
        """Take the choice that would be cheapest if each factor could have its own way."""
        slices = [(factor, factor.variables.index(variable)) for factor in self._take(variable)]

        def optimistic(choice: str) -> float:
            return sum(min(cost for key, cost in f.costs.items() if key[at] == choice) for f, at in slices)

        domain = self._domains[variable]
        choice = domain[0] if len(domain) == 1 else min(domain, key=optimistic)
        for factor, at in slices:
            costs = {
                key[:at] + key[at + 1 :]: cost for key, cost in factor.costs.items() if key[at] == choice
            }
            self._add(Factor(factor.variables[:at] + factor.variables[at + 1 :], costs))
        return choice

    def _add(self, factor: Factor) -> None:
        for variable in factor.variables:
            self._factors[variable].append(factor)

    def _take(self, variable: int) -> list[Factor]:
        taken = list(self._factors[variable])
        for factor in taken:
            for other in factor.variables:
                self._factors[other].remove(factor)
        return taken
