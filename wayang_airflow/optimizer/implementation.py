"""A plan with an engine chosen for each operator: what cost models compare and the job runs."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from wayang_airflow.core.intervals import Interval
from wayang_airflow.plan.operators import Held, Operator
from wayang_airflow.platforms.base import Conversion, Engine, platform_of

if TYPE_CHECKING:
    from wayang_airflow.optimizer.costs import Costs, End

_ENDS: tuple[End, ...] = ("lower", "likely", "upper")


@dataclass(frozen=True, eq=False)
class PlannedOperator:
    """One operator on one engine. `estimated_ms` covers all rounds of the loops that it is in."""

    node: Operator
    channel: str
    input_rows: tuple[Interval, ...]
    estimated_rows: Interval
    estimated_ms: float
    cost: Interval

    @property
    def id(self) -> int:
        return self.node.id

    @property
    def kind(self) -> str:
        return self.node.kind

    @property
    def name(self) -> str:
        return self.node.hints.name or self.node.kind

    @property
    def inputs(self) -> list[int]:
        return [source.id for source in self.node.upstream]

    @property
    def platform(self) -> str:
        return platform_of(self.channel)


@dataclass(frozen=True, eq=False)
class PlannedConversion:
    """Converts the output of the operator whose id is `after`, between two channels."""

    after: int
    source: str
    target: str
    estimated_rows: Interval
    estimated_ms: float
    cost: Interval


class PlanImplementation:
    """One way to run a plan. Cost models read `platforms`, `operators` and `conversions`."""

    def __init__(
        self,
        order: Sequence[Operator],
        engines: Mapping[Operator, Engine],
        trees: Mapping[Operator, Sequence[Conversion]],
        costs: Costs,
        startup_ms: Mapping[str, float],
        exact: bool,
    ) -> None:
        #: Every operator after its inputs. Held data has no engine.
        self.order = order
        self.engines = engines
        #: The conversions of each operator's output, in the order to run them.
        self.trees = trees
        self.costs = costs
        self.exact = exact
        channels = [engine.channel for engine in engines.values()]
        channels += [step.target for tree in trees.values() for step in tree]
        #: The names of the platforms that it uses, sorted.
        self.platforms = sorted(set(map(platform_of, channels)))
        self.startup_ms = {name: startup_ms[name] for name in self.platforms}

    @functools.cached_property
    def operators(self) -> list[PlannedOperator]:
        found, rows = [], self.costs.rows
        for op in self.order:
            if not isinstance(op, Held):
                engine = self.engines[op]
                likely, cost = _spread([self.costs.operator(op, engine, end) for end in _ENDS], rows[op])
                inputs = tuple(rows[source] for source in op.inputs)
                found.append(PlannedOperator(op, engine.channel, inputs, rows[op], likely, cost))
        return found

    @functools.cached_property
    def conversions(self) -> list[PlannedConversion]:
        found = []
        for op, tree in self.trees.items():
            rows = self.costs.rows[op]
            for step in tree:
                likely, cost = _spread([self.costs.conversion(op, step, end) for end in _ENDS], rows)
                found.append(PlannedConversion(op.id, step.source, step.target, rows, likely, cost))
        return found

    def get_cost_estimate(self, is_overhead_included: bool = True) -> Interval:
        """The formulas' milliseconds, at the lowest and highest row estimates."""
        overhead = Interval.of_exactly(sum(self.startup_ms.values()) if is_overhead_included else 0)
        return sum([*(op.cost for op in self.operators), *(step.cost for step in self.conversions)], overhead)

    def get_squashed_cost_estimate(self, is_overhead_included: bool = True) -> float:
        """The formulas' milliseconds, at the likeliest row estimates."""
        return self._work_ms + (sum(self.startup_ms.values()) if is_overhead_included else 0)

    @functools.cached_property
    def _work_ms(self) -> float:
        return sum(self.costs.operator(op, engine) for op, engine in self.engines.items()) + sum(
            self.costs.conversion(op, step) for op, tree in self.trees.items() for step in tree
        )

    def __repr__(self) -> str:
        return (
            f"<PlanImplementation on {', '.join(self.platforms)}: {self.get_squashed_cost_estimate():.0f} ms>"
        )


def _spread(milliseconds: Sequence[float], rows: Interval) -> tuple[float, Interval]:
    return milliseconds[1], Interval(min(milliseconds), max(milliseconds), rows.confidence)
