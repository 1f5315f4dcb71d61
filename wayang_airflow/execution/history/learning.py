"""Gives a job's planner what earlier runs taught, and passes on what this run teaches."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import WayangError
from wayang_airflow.core.intervals import Interval
from wayang_airflow.core.properties import job, learning
from wayang_airflow.execution.history.estimates import History
from wayang_airflow.optimizer.cardinality import estimate_rows
from wayang_airflow.optimizer.costs import Costs
from wayang_airflow.optimizer.implementation import PlanImplementation
from wayang_airflow.optimizer.planner import Planner
from wayang_airflow.plan.operators import Operator
from wayang_airflow.platforms.base import FunctionTimes

# A function's first call may load a model or a module, so a few calls say little about the next million.
_FEWEST_CALLS = 16
# A start that was not timed by itself may be this share of a run whose time is still worth keeping.
_STARTUP_SHARE, _NEGLIGIBLE_MS = 0.2, 100
_TOO_SOON = 3


class Learning:
    def __init__(
        self,
        env: JobEnvironment,
        order: Sequence[Operator],
        planner: Planner,
        observers: Sequence[Callable[[PlanImplementation, float], None]],
    ) -> None:
        self._env, self._planner, self._observers = env, planner, observers
        self._with_functions = {op.id for op in order if op.udfs}
        self.history = History(env, order)
        planner.learned_rows = self.history.rows
        planner.prices.ns_per_call.update(self.history.ns_per_call)
        if not planner.prices.overrides:
            planner.prices.corrected = self.history.corrected

    def succeeded(
        self, plan: PlanImplementation, counts: Mapping[int, int], times: FunctionTimes, run_ms: float | None
    ) -> None:
        """`run_ms` is the time since planning, or None if the job left its plan."""
        if job.EXPLAIN_ONLY.read(self._env.configuration):
            return
        try:
            self._learn(plan, counts, times, run_ms)
        except WayangError as error:  # a user's estimator or formula may fail on the true counts
            self._env.warn(f"The job succeeded, but nothing was learned from it: {error}")

    def _learn(
        self, plan: PlanImplementation, counts: Mapping[int, int], times: FunctionTimes, run_ms: float | None
    ) -> None:
        configuration, prices = self._env.configuration, self._planner.prices
        for operator_id, (calls, seconds) in times.items():
            if calls >= _FEWEST_CALLS and seconds > 0 and operator_id in self._with_functions:
                prices.ns_per_call[operator_id] = seconds * 1e9 / calls

        def counted(op: Operator, inputs: Sequence[Interval]) -> Interval | None:
            return Interval.of_exactly(counts[op.id]) if op.id in counts else self.history.rows(op, inputs)

        costs = Costs(plan.order, estimate_rows(plan.order, counted), prices)
        true_plan = PlanImplementation(
            plan.order, plan.engines, plan.trees, costs, plan.startup_ms, plan.exact
        )
        outdated = set() if run_ms is None else self._outdated_speeds(true_plan, times, run_ms)
        speeds = {number: ns for number, ns in prices.ns_per_call.items() if number not in outdated}
        startup_ms, work_ms = sum(plan.startup_ms.values()), None
        if run_ms is not None and startup_ms <= max(run_ms * _STARTUP_SHARE, _NEGLIGIBLE_MS):
            work_ms = run_ms - startup_ms
        self.history.record(true_plan, counts, speeds, None if prices.overrides or outdated else work_ms)
        if run_ms is not None:
            for observer in self._observers:
                observer(true_plan, run_ms)
            if learning.EXPERIENCE_ENABLED.read(configuration):
                from wayang_airflow.execution.history.experience import log_experience

                log_experience(true_plan, run_ms, self._env)

    def _outdated_speeds(self, plan: PlanImplementation, times: FunctionTimes, run_ms: float) -> set[int]:
        """A function is not timed on Spark. Only a job that ends too soon shows that it is quick now."""
        speeds, outdated = self._planner.prices.ns_per_call, set()
        for op, engine in plan.engines.items():
            if op.id in speeds and op.id not in times:
                calls = sum(plan.costs.rows[source].likely for source in op.inputs)
                if calls * speeds[op.id] / 1e6 / engine.python_cores > run_ms * _TOO_SOON:
                    outdated.add(op.id)
        return outdated
