"""Plans and runs the plans of one job: its main plan, and any further ones before or after it."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.execution.explain.report import Report
from wayang_airflow.execution.history.learning import Learning
from wayang_airflow.execution.run.broadcasts import with_contexts
from wayang_airflow.execution.run.executors import Executors
from wayang_airflow.execution.run.new_inputs import with_new_inputs
from wayang_airflow.execution.run.platform_choice import allowed_platforms, favoured_channels, named_platforms
from wayang_airflow.execution.run.preparation import prepare
from wayang_airflow.execution.run.replanning import Replanning
from wayang_airflow.execution.run.scheduler import Outcome, Scheduler
from wayang_airflow.execution.run.session import Session
from wayang_airflow.execution.run.stages import Finish
from wayang_airflow.execution.run.text_columns import keep_text
from wayang_airflow.optimizer.planner import Decision, Planner
from wayang_airflow.plan.graph import topological
from wayang_airflow.plan.operators import Operator, Read, Write
from wayang_airflow.plan.sources import Scan
from wayang_airflow.platforms.base import Data, Executor
from wayang_airflow.storage.write.sinks import is_refreshed

if TYPE_CHECKING:
    import pyarrow as pa

    from wayang_airflow.execution.run.refreshing import Refreshes


class Runner:
    """Making one opens the sources of `roots`. Its plans share platforms, ids and the explanation."""

    def __init__(
        self, env: JobEnvironment, session: Session, report: Report, roots: Sequence[Operator], will_run: bool
    ) -> None:
        self._env, self._report, self._ids = env, report, count(1)
        #: The sources that may have guessed their types, and the channel in which each is to be read.
        self._unconfirmed: dict[int, Read] = {}
        self._channels: dict[int, str] = {}
        order = topological(roots)
        platforms = allowed_platforms(env.configuration, session.platforms, order)
        self.executors = Executors(env, platforms)
        for platform in platforms:
            platform.lend(env, partial(self.executors.of, platform.name))
            if will_run:
                platform.get_ready(env, order)
        self._refreshes = _refreshes(roots, env, self._ids)
        #: The main plan, with its operators numbered and its sources open.
        self.roots = self._prepare(with_new_inputs(self._refreshes.roots if self._refreshes else roots, env))
        self._planning_started = time.perf_counter()
        descriptions = [platform.describe(env) for platform in platforms]
        favoured = favoured_channels(env, descriptions)
        if any(op.hints.prefer_dataset for op in order):
            favoured += tuple(each.dataset_channel for each in descriptions if each.dataset_channel)
        self._named = named_platforms(env.configuration, session.platforms)
        self._planner = Planner(env, descriptions, favoured, self._ids)
        self._observers = session.run_observers
        self._recall()

    def plan(self) -> Decision:
        """Choose how to run the main plan, and put that in the explanation."""
        if self._refreshes and (roots := self._refreshes.rewritten(self.roots, self)) != self.roots:
            self.roots = roots
            self._recall()
        decision, history = self.decide(self.roots), self._learning.history
        for platform in self._planner.platforms:
            if platform.unavailable and platform.name in self._named:
                self._env.warn(f"{platform.name} is allowed but cannot be used: {platform.unavailable}")
        self._report.learned(history.runs, history.known_of(decision.chosen.order))
        self._report.planned(decision, self._planner, (time.perf_counter() - self._planning_started) * 1000)
        if self._refreshes:
            self._refreshes.planned(decision)
            for index, account in self._refreshes.accounts().items():
                self._report.explained(decision.roots[index], account)
        return decision

    def outline(self, decision: Decision) -> None:
        """For a job that will not run: put the steps of its writes in the explanation too."""
        for root in (root for root in decision.roots if isinstance(root, Write)):
            for step in root.sink.steps(self._env, decision.chosen.costs.rows[root.source]):
                self._report.added(self.decide(self._prepare([step])).chosen, self._planner)

    def committed(self, index: int) -> dict[str, Any]:
        """What the explanation says of the write at this position, beyond its result."""
        return self._refreshes.committed(index) if self._refreshes else {}

    def run(self, decision: Decision, finish: Finish) -> Outcome:
        """What comes back is sure: no source can prove to have guessed wrong afterwards."""
        parts = self._env, self._planner, self.executors, self._report, self._replanning
        finish = partial(self._refreshes.finish, finish) if self._refreshes else finish
        outcome = Scheduler(*parts, self.confirm_sources, self._on_misfit).run(decision, finish)
        self.confirm_sources()
        return outcome

    def run_further(self, roots: Sequence[Operator], finish: Finish) -> list[Any]:
        """Plan and run other Collect or Write operators, which may be built on those of `self.roots`."""
        return self.run_aside(self.decide(self._prepare(roots)), finish)

    def run_aside(self, decision: Decision, finish: Finish) -> list[Any]:
        self._report.added(decision.chosen, self._planner)
        return self.run(decision, finish).results

    def run_write(self, write: Write) -> list[Any]:
        """The reports of its writer. Whoever asks for it commits what they name."""

        def finish(op: Operator, data: Data, executor: Executor) -> list[Any]:
            return executor.write(data, write.sink.begin(self._env, data.type.schema))

        return self.run_further([write], finish)[0]

    def learn(self, decision: Decision, outcome: Outcome) -> None:
        """Pass on what the main plan's run teaches, once the job has succeeded."""
        run_ms = outcome.elapsed_ms if self._replanning.is_as_planned else None
        counts, times = self._report.actual_rows(), outcome.measured.function_times
        self._learning.succeeded(decision.chosen, counts, times, run_ms)

    def confirm_sources(self) -> None:
        """Raises WrongGuess unless the types that the sources guessed hold for all their data."""
        for op in list(self._unconfirmed.values()):
            assert op.opened is not None
            channel = self._channels.get(op.id)
            if channel is None or self._planner.prices.is_in_process(channel):
                op.opened.confirm()
            else:
                op.opened.confirm(partial(self._read, op, channel))
            del self._unconfirmed[op.id]

    def _on_misfit(self) -> None:
        if self._refreshes:
            self._refreshes.on_misfit()

    def _prepare(self, roots: Sequence[Operator]) -> list[Operator]:
        roots = prepare(roots, self._env, self._ids)
        keep_text(roots, self._env)
        self._note_sources(roots)
        return roots

    def _note_sources(self, roots: Sequence[Operator]) -> None:
        """Of the operators that read one open source, the last tells where it is read."""
        reads = (*self._unconfirmed.values(), *(op for op in topological(roots) if isinstance(op, Read)))
        self._unconfirmed = {op.id: op for op in {op.opened: op for op in reads}.values()}

    def _recall(self) -> None:
        """What past runs of the main plan taught."""
        env, planner = self._env, self._planner
        self._learning = Learning(env, topological(self.roots), planner, self._observers)
        self._replanning = Replanning(env, planner, self.executors, self._report, self._learning.history)

    def decide(self, roots: Sequence[Operator]) -> Decision:
        """For roots that are numbered, and whose sources are open."""
        self._note_sources(roots)
        decision = self._replanning.plan_whole(with_contexts(roots, self.executors))
        self._channels |= {op.id: engine.channel for op, engine in decision.chosen.engines.items()}
        return decision

    def estimate(self, decision: Decision) -> float:
        return self._planner.estimate(decision.chosen)

    def _read(self, op: Read, channel: str, scan: Scan) -> Iterator[pa.RecordBatch]:
        executor = self.executors.of(channel)
        return executor.batches(executor.run(op.but(scan=scan, inferred=scan.type, id=0), channel, []))


def _refreshes(roots: Sequence[Operator], env: JobEnvironment, ids: Iterator[int]) -> Refreshes | None:
    if not any(isinstance(root, Write) and is_refreshed(root.sink) for root in roots):
        return None
    from wayang_airflow.execution.run.refreshing import Refreshes

    return Refreshes(roots, env, ids)
