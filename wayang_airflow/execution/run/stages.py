"""Runs a plan stage by stage. Each stage is planned with the true types and sizes of what came before."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeGuard, TypeVar

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import CapacityError
from wayang_airflow.core.properties import job
from wayang_airflow.execution.explain.report import Report
from wayang_airflow.execution.run import checks, loops
from wayang_airflow.execution.run.barriers import find_barriers
from wayang_airflow.execution.run.executors import Copies, Executors
from wayang_airflow.execution.run.replanning import Replanning
from wayang_airflow.optimizer.enumeration import input_channel
from wayang_airflow.optimizer.implementation import PlanImplementation
from wayang_airflow.optimizer.planner import Decision, Planner
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import ExecutionContext, is_extended
from wayang_airflow.plan.graph import enclosing_loops, lacks_columns, rebuild, replaced, topological
from wayang_airflow.plan.operators import Held, Operator
from wayang_airflow.plan.translation import GuardTripped
from wayang_airflow.platforms.base import Data, Executor
from wayang_airflow.types.elements import PENDING

T = TypeVar("T")

#: Consumes a stage's last operator: its output, or for a Collect, a Write or a discovery its input.
Finish = Callable[[Operator, Data, Executor], T]


@dataclass(frozen=True)
class Stages:
    env: JobEnvironment
    planner: Planner
    executors: Executors
    report: Report
    replanning: Replanning
    #: The round of the innermost loop that is running, and how many rounds all of them are to have.
    round: int = -1
    reuse: int = 1
    #: False within the recovery from a tripped guard, which deals with the next one itself.
    recovers: bool = True

    def in_round(self, number: int, rounds: int) -> Stages:
        return replace(self, round=number, reuse=self.reuse * max(rounds, 1))

    def plan(self, roots: Sequence[Operator]) -> Decision:
        return self.planner.plan_stage(self.with_contexts(roots), self.reuse)

    def with_contexts(self, roots: Sequence[Operator]) -> list[Operator]:
        """Give each function that can run now its broadcasts and its round."""
        inside = enclosing_loops(topological(roots))

        def give_context(old: Operator, op: Operator) -> Operator:
            waiting = {n: u for n, u in op.udfs.items() if u.context is None and is_extended(u.function)}
            senders = {name: sender for name, sender in op.broadcasts if isinstance(sender, Held)}
            if inside[old] or not (waiting or senders) or len(senders) < len(op.broadcasts):
                return op
            what = f"A broadcast to {op.place}"
            values = {
                name: self.executors.list_of(held, job.BROADCAST_ROWS, what) for name, held in senders.items()
            }
            context = ExecutionContext(values, self.round, op.place)
            return op.but(
                broadcasts=(), **{name: replace(udf, context=context) for name, udf in waiting.items()}
            )

        return rebuild(roots, give_context)

    def hold(self, op: Operator) -> Held:
        return self.hold_all([op])[0]

    def hold_all(self, roots: Sequence[Operator]) -> list[Held]:
        if all(isinstance(root, Held) for root in roots):
            return [root for root in roots if isinstance(root, Held)]
        if len(roots) == 1:
            return [self.run(self.plan(roots), self._keep)]
        return [self.hold(root) for root in self.settle(self.plan(roots)).roots]

    def settle(self, decision: Decision) -> Decision:
        """Run everything up to the last barriers, and return the plan of what is left."""
        while True:
            checkpoints = self.replanning.checkpoints(decision.chosen) if self.round < 0 else ()
            if not (barriers := find_barriers(decision.chosen, decision.roots, checkpoints)):
                if self.round >= 0 or (measured := self.replanning.measure(decision, self)) is None:
                    return decision
                decision = measured
                continue
            roots, is_stale = self._cross(decision, barriers)
            if is_stale:
                decision = self.replanning.plan_again(self.with_contexts(roots))
            elif all(isinstance(root, Held) for root in roots):
                return replace(decision, roots=roots)
            else:
                decision = self.plan(roots)

    def run(self, decision: Decision, finish: Finish[T]) -> T | Held:
        """Run the plan of one root to its end."""
        while True:
            decision = self.settle(decision)
            [root] = decision.roots
            if isinstance(root, Held):
                return root
            if isinstance(root, ops.Loop | ops.Check):
                held = (
                    loops.run_loop(root, self) if isinstance(root, ops.Loop) else checks.run_check(root, self)
                )
                self.report.passed_on(root, held)
                return held.but(id=root.id, hints=root.hints, invariant=False)
            try:
                return self._run_stage(decision.chosen, root, finish)
            except GuardTripped as tripped:
                if not self.recovers:
                    raise
                from wayang_airflow.execution.run.fallback import recover

                attempt = replace(self, recovers=False).hold
                decision = self.plan([recover(root, tripped, self.hold, attempt, self.env.warn)])
            except (CapacityError, MemoryError) as error:
                if (moved := self.replanning.move_away(decision.chosen, root, error)) is None:
                    raise
                decision = moved

    def _cross(self, decision: Decision, barriers: Sequence[Operator]) -> tuple[list[Operator], bool]:
        """The roots over held barriers, and whether a surprise stopped us short of the last barrier."""
        plan = decision.chosen
        unread = Counter([*decision.roots, *(before for op in plan.order for before in op.upstream)])
        in_loops = {before for op in plan.order if plan.costs.loops[op] for before in op.upstream}
        done: dict[Operator, Operator] = {}
        is_stale = False
        for barrier in barriers:
            stage = topological([barrier], stop_at=done)
            held = self.hold(replaced([barrier], done)[0])
            for before in (before for op in stage if op not in done for before in op.upstream):
                unread[before] -= 1
                if not unread[before]:
                    done.pop(before, None)
            done[barrier] = held.but(invariant=True) if barrier in in_loops else held
            if is_stale := self.round < 0 and self.replanning.is_surprise(barrier, held.rows, plan):
                break
        return replaced(decision.roots, done), is_stale

    def _run_stage(self, plan: PlanImplementation, root: Operator, finish: Finish[T]) -> T:
        self.env.cancellation.check()
        self.executors.release_unwanted()
        started = time.perf_counter()
        self.report.stage_starts(plan)
        self.env.slow_operators = {op.id for op in plan.engines if plan.costs.starts_slow_work(op)}
        channel = plan.engines[root].channel
        takes_input = isinstance(root, ops.Collect | ops.Write) or _is_discovery(root)
        try:
            data = self._data(plan, root.inputs[0] if takes_input else root, channel)
            return finish(root, data, self.executors.of(channel))
        finally:
            self.report.stage_ends((time.perf_counter() - started) * 1000)

    def _data(self, plan: PlanImplementation, op: Operator, wanted: str) -> Data:
        """The operator's output as a recipe in the wanted channel."""
        steps = {step.target: step for step in plan.trees.get(op, ())}
        if isinstance(op, Held):
            if wanted in op.copies:
                return op.copies[wanted]
        elif wanted == plan.engines[op].channel:
            inputs = [
                self._data(plan, source, input_channel(op, position, wanted))
                for position, source in enumerate(op.inputs)
            ]
            return self.executors.of(wanted).run(op, wanted, inputs)
        converted = self.executors.convert(self._data(plan, op, steps[wanted].source), steps[wanted])
        if isinstance(op, Held) and op.invariant and isinstance(op.copies, Copies):
            op.copies.add(converted := self.executors.of(wanted).keep(converted))
        return converted

    def _keep(self, op: Operator, data: Data, executor: Executor) -> Held:
        kept = executor.discover(op, data) if _is_discovery(op) else executor.keep(data)
        lacking = lacks_columns(op)
        if _is_discovery(op) and not kept.rows and op.record_type is None:
            self._note_no_columns(op)
            lacking = True
        self.report.kept(op, data.channel, kept)
        return self.executors.hold(op, kept).but(lacks_columns=lacking)

    def _note_no_columns(self, op: ops.AsRecords) -> None:
        self.env.without_columns.append(op.place)
        # Only an outer join can give rows, with columns missing, from an input that has none.
        if op.reader_kind == ops.JoinRecords.KIND:
            self.env.warn(
                f"One side of {op.place} had no rows to learn its columns from, so the result may lack them. "
                "To keep them on such a day, declare them with with_record_type."
            )


def _is_discovery(op: Operator) -> TypeGuard[ops.AsRecords]:
    return isinstance(op, ops.AsRecords) and op.type == PENDING
