"""One job, from the operators that a user built to its commits and its explanation."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, TypeVar

from wayang_airflow.core import secrets
from wayang_airflow.core.configuration import Configuration
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import CapacityError, PlanError, PlatformError, StorageError, WayangError
from wayang_airflow.core.properties import job
from wayang_airflow.execution.explain.explanation import Explanation
from wayang_airflow.execution.explain.report import Report
from wayang_airflow.execution.history.learning import Learning
from wayang_airflow.execution.run import results
from wayang_airflow.execution.run.executors import Executors
from wayang_airflow.execution.run.platform_choice import allowed_platforms, named_platforms
from wayang_airflow.execution.run.preparation import prepare
from wayang_airflow.execution.run.replanning import Replanning
from wayang_airflow.execution.run.session import Session
from wayang_airflow.execution.run.stages import Stages
from wayang_airflow.execution.run.supervision import supervised
from wayang_airflow.optimizer.planner import Decision, Planner
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import Udf
from wayang_airflow.plan.graph import topological
from wayang_airflow.plan.operators import Held, Operator
from wayang_airflow.platforms.local.evaluation import evaluate
from wayang_airflow.platforms.rows.calls import Function

T = TypeVar("T")


@dataclass(frozen=True)
class JobRequest:
    name: str
    #: Collect and Write operators.
    roots: Sequence[Operator]
    udf_files: tuple[str, ...] = ()
    udf_objects: tuple[Any, ...] = ()


class Job:
    def __init__(self, session: Session, request: JobRequest) -> None:
        self._session, self._request = session, request
        self._order = topological(request.roots)
        self.env = JobEnvironment(
            Configuration(session.configuration),
            session.connections,
            request.name,
            session.attempt,
            session.resources,
            udf_files=request.udf_files,
            udf_objects=(*request.udf_objects, *(o for op in self._order for o in op.hints.udf_objects)),
            warnings=list(session.warnings),
        )
        self.env.evaluate = partial(evaluate, self.env)
        self._report = Report(self.env)
        self._writes = results.Writes(self.env)
        #: Set once the job has ended, however it ended.
        self.explanation: Explanation | None = None

    def explain(self) -> Explanation:
        """Plan, and run nothing."""
        with self._cleaning_up():
            self._supervised(self._plan)
            return self._report.explanation()

    def run(self) -> list[Any]:
        """One result for each root."""
        stop = partial(self.env.cancellation.cancel, "its task was stopped")
        try:
            with self._session.cancellation.interrupting(stop), self._cleaning_up():
                return self._plan_and_run()
        except BaseException as error:
            self._report.failed(error)
            raise
        finally:
            self._finish()

    @contextmanager
    def _cleaning_up(self) -> Iterator[None]:
        """Leave nothing staged or open, and no secret in an error."""
        try:
            try:
                yield
            finally:
                self._writes.abort()
                self.env.job_resources.close()
        except BaseException as error:
            secrets.redact_error(error)
            raise

    def _plan_and_run(self) -> list[Any]:
        stages, decision = self._supervised(partial(self._plan, will_run=True))
        for listener in self._session.listeners:
            listener.on_planned(self._report.explanation())
        roots = decision.roots
        if job.EXPLAIN_ONLY.read(self.env.configuration) and any(map(_has_effects, roots)):
            return [
                {"target": op.sink.target, "rows": None} if isinstance(op, ops.Write) else None
                for op in roots
            ]
        started = time.perf_counter()
        outcomes = self._supervised(partial(self._run_stages, stages, decision))
        run_ms = (time.perf_counter() - started) * 1000 if stages.replanning.is_as_planned else None
        for index, root in enumerate(roots):
            if isinstance(root, ops.Collect) and root.each is not None:
                self._for_each(root, outcomes[index], stages.executors)
                outcomes[index] = None
        self._supervised(self._writes.prepare)
        for action in self.env.before_commits:
            self._supervised(action)
        for index, root in enumerate(roots):
            if isinstance(root, ops.Write):
                outcomes[index] = self._supervised(partial(self._writes.commit, root.id))
                self._report.committed(root, outcomes[index])
        self._report.succeeded()
        self._learning.succeeded(decision.chosen, self._report.actual_rows(), run_ms)
        return outcomes

    def _plan(self, will_run: bool = False) -> tuple[Stages, Decision]:
        env, ids = self.env, count(1)
        platforms = allowed_platforms(env.configuration, self._session.platforms, self._order)
        executors = Executors(env, platforms)
        for platform in platforms:
            platform.lend(env, partial(executors.of, platform.name))
        for platform in platforms if will_run else ():
            platform.get_ready(env, self._order)
        roots = prepare(self._request.roots, env, ids)
        started = time.perf_counter()
        descriptions = [platform.describe(env) for platform in platforms]
        favoured = job.CHANNELS.read(env.configuration)
        if any(op.hints.prefer_dataset for op in self._order):
            favoured += tuple(each.dataset_channel for each in descriptions if each.dataset_channel)
        planner = Planner(env, descriptions, favoured, ids)
        self._learning = Learning(env, topological(roots), planner, self._session)
        history = self._learning.history
        replanning = Replanning(env, planner, executors, self._report, history)
        stages = Stages(env, planner, executors, self._report, replanning)
        decision = planner.plan_whole(stages.with_contexts(roots))
        for description in descriptions:
            if description.unavailable and description.name in named_platforms(
                env.configuration, self._session.platforms
            ):
                env.warn(f"{description.name} is allowed but cannot be used: {description.unavailable}")
        self._report.learned(history.runs, history.known_of(decision.chosen.order))
        self._report.planned(decision, planner, (time.perf_counter() - started) * 1000)
        return stages, decision

    def _run_stages(self, stages: Stages, decision: Decision) -> list[Any]:
        decision = stages.settle(decision)
        outcomes: list[Any] = []
        for root in decision.roots:
            own = decision if len(decision.roots) == 1 else stages.plan([root])
            if isinstance(root, ops.Write):
                outcomes.append(stages.run(own, self._writes.stage))
            elif isinstance(root, ops.Collect) and root.each is not None:
                outcomes.append(stages.hold(root.source))
            else:
                outcomes.append(stages.run(own, partial(results.collect, env=self.env)))
        return outcomes

    def _for_each(self, op: ops.Collect, held: Held, executors: Executors) -> None:
        """On the calling thread, and only once all is computed, so that no stage's retry repeats a call."""
        function = Function(Udf(op.each), op.place, op.id)
        call, data = function.open(), next(iter(held.copies.values()))
        self._report.passed_on(op, held)
        for batch in executors.of(data.channel).elements(data):
            with function.over(batch) as elements:
                for element in elements:
                    self.env.cancellation.check()
                    call(element)

    def _supervised(self, work: Callable[[], T]) -> T:
        def on_progress() -> None:
            for listener in self._session.listeners:
                listener.on_progress(self._report.explanation())

        try:
            return supervised(work, self.env.cancellation, on_progress)
        except WayangError as error:
            if isinstance(error, PlanError) and self.env.without_columns:
                error.args = (
                    f"{error} No rows reached {self.env.without_columns[0]}, so their columns are not known. "
                    "If that is the cause, declare them before it with .with_record_type(RecordType(...)).",
                )
            raise
        except Exception as error:
            # What a library raises past every layer below must still be ours.
            kinds = {MemoryError: CapacityError, OSError: StorageError, Exception: PlatformError}
            kind = next(ours for theirs, ours in kinds.items() if isinstance(error, theirs))
            message = f'The job "{self.env.job_name}" failed with {type(error).__name__}: {error}'
            raise kind(message) from error

    def _finish(self) -> None:
        if job.EXPLAIN_ENABLED.read(self.env.configuration):
            from wayang_airflow.execution.explain.explanation_files import save_explanation

            save_explanation(self._report.explanation(), self.env)
        self.explanation = self._report.explanation()
        self._session.explanations.append(self.explanation)
        for listener in self._session.listeners:
            listener.on_finished(self.explanation)


def _has_effects(root: Operator) -> bool:
    return not isinstance(root, ops.Collect) or root.each is not None
