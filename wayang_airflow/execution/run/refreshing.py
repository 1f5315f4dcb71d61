"""Rewrites a job's writes in mode "refresh", and runs the small plans that tell what they must do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import PlanError
from wayang_airflow.core.properties import job
from wayang_airflow.execution.run.new_inputs import idle_write
from wayang_airflow.execution.run.stages import Finish
from wayang_airflow.optimizer.inference import Inference
from wayang_airflow.optimizer.planner import Decision
from wayang_airflow.optimizer.rules.prune_columns import expect_columns, prune_columns
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.graph import rebuild, topological
from wayang_airflow.plan.operators import Hints, Operator
from wayang_airflow.platforms.base import Data, Executor
from wayang_airflow.refresh import totals
from wayang_airflow.refresh.feeds import Feed, feed_of
from wayang_airflow.refresh.obstacles import Obstacle
from wayang_airflow.refresh.planning import Refresh
from wayang_airflow.storage.write.progress import ResumableSource
from wayang_airflow.storage.write.races import Overtaken
from wayang_airflow.storage.write.sinks import is_refreshed
from wayang_airflow.types.elements import ElementType

if TYPE_CHECKING:
    from wayang_airflow.execution.run.runner import Runner


class Refreshes:
    """Those of one job, by the position of their root. `roots` is to be prepared and given to `rewritten`."""

    def __init__(self, roots: Sequence[Operator], env: JobEnvironment, ids: Iterator[int]) -> None:
        self._env, self._ids, self._infer = env, ids, Inference(env, ids)
        writes = [root for root in roots if isinstance(root, ops.Write) and is_refreshed(root.sink)]
        self.roots = rebuild(roots, partial(self._fed, set(topological(writes))))
        self._refreshes = {
            index: Refresh(root, env)
            for index, root in enumerate(self.roots)
            if isinstance(root, ops.Write) and is_refreshed(root.sink)
        }
        self._tell_feeds()
        #: For the id of each root that was added to compute totals, what takes them.
        self._keepers: dict[int, Any] = {}

    def rewritten(self, roots: Sequence[Operator], runner: Runner) -> list[Operator]:
        """The same number of roots, and then any that compute what a target keeps beside its rows."""
        self._runner, found, added = runner, list(roots), []
        for index, refresh in self._refreshes.items():
            root = roots[index]
            assert isinstance(root, ops.Write)
            plan = refresh.plan(root, self)
            if plan.rows is None:
                [found[index]] = self._numbered([idle_write(root)])
            elif plan.rows is not root.source:
                ends = [_bounded(each, "totals to keep") for each in plan.totals]
                found[index], *ends = self._numbered([root.but(source=plan.rows), *ends])
                for number, (end, each) in enumerate(zip(ends, plan.totals)):
                    self._keepers[end.id] = each.type, partial(refresh.keep, number)
                added += ends
        return [*found, *added]

    def planned(self, decision: Decision) -> None:
        reads = [op for op in decision.chosen.order if isinstance(op, ops.Read)]
        for refresh in self._refreshes.values():
            refresh.note_plan(reads, self._runner.estimate(decision))

    def on_misfit(self) -> None:
        """A rewritten plan counts on the types that it was made for, so the job starts again."""
        self._env.has_misfits = True
        if not all(refresh.bears_misfit() for refresh in self._refreshes.values()):
            raise Overtaken("A function gave rows that its refresh did not foresee.")

    def accounts(self) -> dict[int, dict[str, Any]]:
        return {index: refresh.account for index, refresh in self._refreshes.items()}

    def committed(self, index: int) -> dict[str, Any]:
        """What the explanation says of that root's refresh, if it is one."""
        if index not in self._refreshes:
            return {}
        self._refreshes[index].committed()
        return self._refreshes[index].account

    def finish(self, otherwise: Finish, op: Operator, data: Data, executor: Executor) -> Any:
        if op.id not in self._keepers:
            return otherwise(op, data, executor)
        type, keep = self._keepers[op.id]
        try:
            return keep(_table(type, "totals", op, data, executor))
        except Obstacle:
            return keep(None)

    # What a refresh needs of the job

    def typed(self, plan: Operator) -> Operator:
        return self._infer([plan])[0]

    def settled(self, plan: Operator) -> Operator:
        plan = self.typed(plan)
        if not any(isinstance(op, ops.Window) for op in topological([plan])):
            return plan
        prune = prune_columns if job.REWRITE.read(self._env.configuration) else expect_columns
        ties = {op.id: op.tie_breakers for op in topological(prune([plan])) if isinstance(op, ops.Window)}
        return rebuild([plan], lambda _, op: op.but(tie_breakers=ties[op.id]) if op.id in ties else op)[0]

    def table(self, plan: Operator, name: str) -> pa.Table:
        plan = self.typed(plan)
        return self._run(_bounded(plan, name), partial(_table, plan.type, name))

    def check(self, check: Operator) -> None:
        if not job.EXPLAIN_ONLY.read(self._env.configuration):
            count = ops.Count(check, hints=Hints(origin=check.hints.origin))
            self._run(
                _bounded(self.typed(count), "checked rows"),
                lambda op, data, executor: list(executor.batches(data)),
            )

    def estimate(self, root: Operator) -> float:
        """The job's own roots keep their ids, by which its history knows their rows and functions."""
        roots = [root] if root in self._runner.roots else self._numbered([root])
        return self._runner.estimate(self._runner.decide(roots))

    def _run(self, root: Operator, finish: Finish) -> Any:
        self.planned(decision := self._runner.decide(self._numbered([root])))
        return self._runner.run_aside(decision, finish)[0]

    def _numbered(self, roots: Sequence[Operator]) -> list[Operator]:
        """An operator may be there several times, each over other rows."""
        return rebuild(roots, lambda _, op: op.but(id=next(self._ids)))

    def _fed(self, refreshed: set[Operator], old: Operator, op: Operator) -> Operator:
        if old not in refreshed or not isinstance(op, ops.Read):
            return op
        if isinstance(op.source, ResumableSource) and op.source.only_new:
            raise PlanError(
                f'mode="refresh" finds what is new by itself, and needs all the rows of {op.place}. '
                "Leave out only_new."
            )
        return op.but(source=feed_of(op.source, self._env) or op.source)

    def _tell_feeds(self) -> None:
        expected: dict[Feed, list[Any]] = {}
        for index, root in enumerate(self.roots):
            known = self._refreshes[index].expected if index in self._refreshes else {}
            for op in topological([root]):
                if isinstance(op, ops.Read) and isinstance(op.source, Feed):
                    expected.setdefault(op.source, []).append(known.get(op.source))
        for feed, (first, *others) in expected.items():
            if first is not None and all(other == first for other in others):
                feed.expect(first)


def _bounded(plan: Operator, name: str) -> Operator:
    """Of a typed plan. `to_arrow` would flatten tuples, which must come back as they are."""
    origin = plan.hints.origin
    limit = ops.Limit(plan, totals.MOST_GROUPS + 1, hints=Hints(origin=origin))
    return ops.Collect(limit, as_arrow=plan.type.is_table, hints=Hints(origin=origin, name=name))


def _table(type: ElementType, name: str, op: Operator, data: Data, executor: Executor) -> pa.Table:
    """Raises Obstacle."""
    if data.type != type and not _differs_by_nulls(data.type, type):
        raise Obstacle(f"a function gave some rows other types than usual, as the {name} show")
    table = pa.Table.from_batches(executor.batches(data), data.type.schema)
    if table.num_rows > totals.MOST_GROUPS:
        raise Obstacle(f"the {name} are over {totals.MOST_GROUPS:,}")
    return table if data.type == type else table.cast(type.schema)


def _differs_by_nulls(found: ElementType, planned: ElementType) -> bool:
    """Where Python took a few odd rows and gave only None for a column, that column has no type."""
    if not (found.is_table and planned.is_table and found.schema.names == planned.schema.names):
        return False
    return all(ours in (theirs, pa.null()) for ours, theirs in zip(found.schema.types, planned.schema.types))
