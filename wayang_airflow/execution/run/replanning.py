"""Plans the rest of a job again when its data proves the estimates wrong. Nothing that ran is redone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.properties import learning
from wayang_airflow.execution.explain.report import Report
from wayang_airflow.execution.history.estimates import History
from wayang_airflow.execution.run import probing
from wayang_airflow.execution.run.executors import Executors
from wayang_airflow.optimizer.implementation import PlanImplementation
from wayang_airflow.optimizer.planner import Decision, Planner
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.operators import Operator, Role
from wayang_airflow.platforms.base import platform_of

# A count is a surprise when it is this many times outside its interval, and large enough to matter.
_FACTOR = 5
_ROWS_THAT_MATTER = 1000
# Each replan takes time in proportion to the plan that is left.
_MOST_REPLANS = 10
# A hint is put to the test where keeping the rows costs at most this share of the work that relies on it,
# or where it promises so few rows that keeping them is nearly free.
_MS_TO_KEEP_A_ROW, _SHARE_FOR_KEEPING, _FEW_ROWS = 0.0003, 0.2, 1_000_000


class Replanning:
    def __init__(
        self, env: JobEnvironment, planner: Planner, executors: Executors, report: Report, history: History
    ) -> None:
        self._planner, self._executors, self._report, self._history = planner, executors, report, history
        self._left = _MOST_REPLANS if learning.REOPTIMIZE.read(env.configuration) else 0
        self._surprise: tuple[int, str] = (0, "")
        self._timed: set[int] = set()
        #: False once the job has left the plan that it started with.
        self.is_as_planned = True

    def checkpoints(self, plan: PlanImplementation) -> set[Operator]:
        """Operators whose rows the user hinted, to be counted before anything relies on the hint."""
        if not self._left or not any(map(_is_hinted, plan.engines)):
            return set()
        has_choice = sum(platform.unavailable is None for platform in self._planner.platforms) > 1
        later_ms: dict[Operator, float] = {}
        below_limit: set[Operator] = set()
        found = set()
        for op in reversed(list(plan.engines)):
            if op in later_ms and op not in below_limit and _is_hinted(op) and not plan.costs.loops[op]:
                rows = plan.costs.rows[op].upper
                is_cheap = rows <= _FEW_ROWS or rows * _MS_TO_KEEP_A_ROW <= later_ms[op] * _SHARE_FOR_KEEPING
                is_local = self._planner.prices.is_in_process(plan.engines[op].channel)
                if is_cheap and (has_choice or is_local) and not self._history.knows_rows_of(op):
                    found.add(op)
            if isinstance(op, ops.Limit) or op in below_limit:
                below_limit.update(op.upstream)
            if op.traits.role is not Role.END:
                total = later_ms.get(op, 0) + plan.costs.operator(op, plan.engines[op])
                later_ms.update({before: max(total, later_ms.get(before, 0)) for before in op.upstream})
        return {op for op in found if op.id not in self._timed}

    def is_surprise(self, op: Operator, rows: int, plan: PlanImplementation) -> bool:
        estimate = plan.costs.rows[op]
        is_far = rows > estimate.upper * _FACTOR or rows * _FACTOR < estimate.lower
        if not (self._left and op.id and is_far and max(rows, estimate.lower) >= _ROWS_THAT_MATTER):
            return False
        expected = " to ".join(dict.fromkeys(f"{end:,.0f}" for end in (estimate.lower, estimate.upper)))
        self._surprise = op.id, f"{op.place} gave {rows:,} rows, not {expected}"
        return True

    def plan_again(self, roots: Sequence[Operator]) -> Decision:
        decision = self._plan_freely(roots)
        self._announce(*self._surprise, decision)
        return decision

    def chain_to_time(self, plan: PlanImplementation) -> list[Operator]:
        """The next functions whose speed could change the plan, if there are any."""
        return probing.chain_to_time(plan, self._planner, self._timed) if self._left else []

    def plan_with_speeds(self, chain: Sequence[Operator], probe: probing.Probe) -> Decision:
        timed, speeds = {op.id for op in chain}, self._planner.prices.ns_per_call
        self._timed |= timed
        speeds.update(probe.ns_per_call)
        decision = self._plan_freely(probe.roots)
        engines = decision.chosen.engines.items()
        if not all(self._planner.prices.is_in_process(e.channel) for op, e in engines if op.id in timed):
            slowest = max(chain, key=lambda op: speeds.get(op.id, 0))
            reason = f"{slowest.place} takes {speeds.get(slowest.id, 0) / 1e6:.3g} ms for each row"
            self._announce(slowest.id, reason, decision)
        return decision

    def move_away(self, plan: PlanImplementation, root: Operator, error: BaseException) -> Decision | None:
        """Plan a stage that outgrew this machine for another platform or engine. None if there is none."""
        here = next((platform.name for platform in self._planner.platforms if platform.is_in_process), None)
        if here is None or getattr(error, "platform", here) != here:
            return None
        local = [op for op, engine in plan.engines.items() if platform_of(engine.channel) == here]
        candidates, reason = self._planner.candidates, "it ran out of memory or disk there"
        moved = [op for op in local if candidates.bar(op, here, reason)]
        in_columns = [op for op in local if not plan.engines[op].calls_python]
        if not moved and all(
            op.traits.is_streamed or isinstance(op, ops.Sort | ops.MapFrames) or not op.inputs
            for op in in_columns
        ):
            # Then the rows are too large: an engine of columns takes thousands at a time.
            moved = [op for op in in_columns if candidates.bar_engine(op, plan.engines[op], reason)]
        if not moved:
            return None
        decision = self._planner.plan_stage([root])
        cause = str(error).partition(". ")[0] or "it has no memory left"
        self._announce(moved[-1].id, f"the {here} platform ran out of memory or disk ({cause})", decision)
        return decision

    def _plan_freely(self, roots: Sequence[Operator]) -> Decision:
        self._left -= 1
        return self.plan_whole(roots)

    def plan_whole(self, roots: Sequence[Operator]) -> Decision:
        """With no start-up charged for a platform that has started."""
        self._planner.platforms = [
            replace(platform, startup_ms=0) if self._executors.is_started(platform.name) else platform
            for platform in self._planner.platforms
        ]
        return self._planner.plan_whole(roots, self._report.finished_stages())

    def _announce(self, operator_id: int, reason: str, decision: Decision) -> None:
        self.is_as_planned = False
        self._report.replanned(operator_id, reason, decision, self._planner)


def _is_hinted(op: Operator) -> bool:
    return op.hints.selectivity is not None or op.hints.cardinality_estimator is not None
