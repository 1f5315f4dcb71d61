"""One write in mode "refresh": from what has changed to the cheapest plan that is proved right."""

from __future__ import annotations

import secrets
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import pyarrow as pa

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import PlanError, StorageError
from wayang_airflow.core.properties import job, storage
from wayang_airflow.expressions.binder import bind_condition
from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.expressions.origins import Origin
from wayang_airflow.optimizer.rules.prune_columns import prune_columns
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.graph import rebuild, replaced, topological
from wayang_airflow.plan.operators import Operator
from wayang_airflow.refresh import commit, costs, fingerprint, methods, regions, totals
from wayang_airflow.refresh.deltas import ChangeTrace
from wayang_airflow.refresh.feeds import Changes, Feed, Position, TableFeed
from wayang_airflow.refresh.lineage import with_kept_keys
from wayang_airflow.refresh.methods import Delta, Increment, SideRunner
from wayang_airflow.refresh.obstacles import Obstacle, sources_of_chance
from wayang_airflow.refresh.record import LastRefresh
from wayang_airflow.refresh.regions import Region
from wayang_airflow.storage.empty_input import OpenBlank
from wayang_airflow.storage.write.intent import intent_of
from wayang_airflow.storage.write.sinks import RefreshableSink
from wayang_airflow.storage.write.state import MissingState
from wayang_airflow.storage.write.target import Target
from wayang_airflow.types.elements import records_of

_MISFIT = (
    "a function has given rows of other types than its usual ones, or with another key than their group's"
)
_MISFIT_REMEDY = f"Correct the function. If the rows are gone, set {job.FULL_REFRESH.key} once."


@dataclass(frozen=True)
class Rewrite:
    """What the job runs in place of the plan that was written."""

    #: The rows to write. None if there are none.
    rows: Operator | None
    #: To be computed in the same job, and given to `Refresh.keep`.
    totals: Sequence[Operator] = ()


class Refresh:
    """Make one before the sources of `root` are opened. Those that have versions are Feeds."""

    def __init__(self, root: ops.Write, env: JobEnvironment) -> None:
        assert isinstance(root.sink, RefreshableSink)
        self._sink, self._env, self._started = root.sink, env, time.perf_counter()
        order = topological([root.source])
        self._reads = [op for op in order if isinstance(op, ops.Read)]
        self._feeds = [op.source for op in self._reads if isinstance(op.source, Feed)]
        self._standing = self._sink.standing(env)
        self._new = LastRefresh(secrets.token_hex(8), self._settings(), [])
        #: The last refresh, if this one can build on it. Otherwise `_obstacle` says why not.
        self._old: LastRefresh | None = None
        self._obstacle: Obstacle | None = None
        try:
            self._old = self._usable_record(order)
        except Obstacle as obstacle:
            self._obstacle = obstacle
        else:
            self._new.keeps_totals, self._new.has_misfits = self._old.keeps_totals, self._old.has_misfits
            self._new.times = dict(self._old.times)
        self._totals: dict[int, pa.Table] = {}
        self._changes: dict[Feed, Changes] = {}
        self._files_scanned: dict[Feed, int] = {}
        self._after_commit: Callable[[], None] = lambda: None
        self._account: dict[str, Any] = {}
        #: What the optimizer expects of the plans that have been chosen.
        self._estimated_ms = 0.0
        #: Whether the plan that runs is not the one that was written.
        self._is_rewritten = False
        self._may_misfit = False

    @property
    def expected(self) -> Mapping[Feed, Position]:
        """Where it last read each source, if it is the same plan."""
        return dict(zip(self._feeds, self._old.sources)) if self._old else {}

    def plan(self, write: ops.Write, runner: SideRunner) -> Rewrite:
        """`write` has its sources open."""
        [typed] = rebuild([runner.settled(write.source)], lambda _, op: with_kept_keys(op))
        order = topological([typed])
        self._may_misfit = any(op.is_guarded or _keeps_keys(op) for op in order)
        self._new.has_misfits |= self._may_misfit and self._env.has_misfits
        # So that a source may gain or lose columns which the plan does not use.
        pruned = topological(prune_columns([typed])) if job.REWRITE.read(self._env.configuration) else order
        self._new.translations = fingerprint.of_translations(pruned)
        if unrepeatable := self._unrepeatable(order):
            self._refuse_if_required(unrepeatable, order)
            return self._full(unrepeatable, write.source)
        obstacle = self._obstacle or self._find_changes(pruned)
        is_unchanged = obstacle is None and not self._changes
        # A plan that is always full goes on, since require_incremental must refuse it even now.
        if is_unchanged and self._old and not self._old.is_always_full:
            return self._unchanged()
        if self._new.has_misfits:
            return self._full(Obstacle(_MISFIT, remedy=_MISFIT_REMEDY), write.source)
        try:
            typed, kept = methods.analyse(typed, runner.typed, self._new.keeps_totals)
        except Obstacle as lasting:
            self._refuse_if_required(lasting, order)
            self._new.is_always_full = True
            return self._unchanged() if is_unchanged else self._full(lasting, write.source)
        if obstacle is None:
            try:
                return self._incremental(write, typed, kept, runner)
            except Obstacle as found:
                obstacle = found
        self._is_rewritten = bool(kept) or any(map(_keeps_keys, order))
        if not self._is_rewritten:
            return self._full(obstacle, write.source)
        [rows] = replaced([typed], {op: each.finished(each.partial) for op, each in kept.items()})
        return self._full(obstacle, rows, [each.partial for each in kept.values()])

    def bears_misfit(self) -> bool:
        """Whether its plan may go on. The rows that a misfit is written with must never be built upon."""
        self._new.has_misfits |= self._may_misfit
        return not (self._may_misfit and self._is_rewritten)

    def keep(self, number: int, table: pa.Table | None) -> None:
        """The result of one of the plan's `totals`. None if it cannot be kept."""
        if table is None:
            self._new.totals, self._new.keeps_totals, self._totals = [], False, {}
        elif self._new.keeps_totals:
            self._totals[number] = table

    def note_plan(self, reads: Sequence[ops.Read], estimated_ms: float) -> None:
        self._estimated_ms += estimated_ms
        for read in reads:
            feed = read.source
            if isinstance(feed, Feed) and read.opened is feed.opened and read.scan:
                self._files_scanned[feed] = max(self._files_scanned.get(feed, 0), read.scan.files_read)

    @property
    def account(self) -> dict[str, Any]:
        """For the write's entry in the explanation."""
        files_read = 0
        for feed in self._feeds:
            files = self._files_scanned.get(feed, 0)
            if self._account["refresh"] == "incremental" and feed in self._changes:
                files += self._changes[feed].files
            files_read += min(files, feed.files)
        return {**self._account, "files_read": files_read, "files_total": sum(f.files for f in self._feeds)}

    def committed(self) -> None:
        old = self._old
        if old is not None and self._account["refresh"] != "full":
            rebuild_ms = old.full_ms * self._size / max(old.full_size, 1)
            self._account["saved_ms"] = max(round(rebuild_ms - self._elapsed_ms()), 0)
        try:
            self._after_commit()
        except StorageError as error:
            self._env.warn(f"{self._sink.target} is up to date, but its state folder is not: {error}")

    # What is known of the last refresh

    def _settings(self) -> str:
        mode = replace(self._sink.write_mode, require_incremental=False, allow_empty=False)
        # The first decides the types of a folder's columns, and the second the order of a window's ties.
        properties = [each.read(self._env.configuration) for each in (storage.SCHEMA_FILES, job.REWRITE)]
        version = sys.modules["wayang_airflow"].__version__
        return fingerprint.digest([version, mode, getattr(self._sink, "format", None), properties])

    def _usable_record(self, order: Sequence[Operator]) -> LastRefresh:
        try:
            self._new.operators = fingerprint.of_operators(order)
        except RecursionError:
            raise Obstacle("a function captures a value that is nested too deeply to compare") from None
        if job.FULL_REFRESH.read(self._env.configuration):
            raise Obstacle(f"{job.FULL_REFRESH.key} asks for it")
        try:
            old, is_sealed = LastRefresh.of(self._standing.state), self._standing.is_sealed()
        except MissingState:
            raise Obstacle("the record of the last refresh is lost") from None
        if old is None:
            raise Obstacle("it is the target's first")
        if not is_sealed:
            remedy = "Let only this refresh write it. Compaction of a table is fine."
            raise Obstacle("another writer has changed the target", remedy=remedy)
        if old.settings != self._new.settings:
            raise Obstacle("the write's options, a setting or the version of wayang-airflow has changed")
        if op := _first_difference(order, self._new.operators, old.operators):
            raise Obstacle(f"{op.place} has changed, or a value that it uses", op)
        return old

    def _unrepeatable(self, order: Sequence[Operator]) -> Obstacle | None:
        if read := next((op for op in self._reads if not isinstance(op.source, Feed)), None):
            remedy = "Copy it to a table in a task of its own, and read that."
            return Obstacle(f"{read.place} has no versions", read, remedy)
        return next(sources_of_chance(order), None)

    def _refuse_if_required(self, obstacle: Obstacle, order: Sequence[Operator]) -> None:
        # A source with no rows has no columns yet, and so tells nothing of the plan.
        is_blank = any(isinstance(op, ops.Read) and isinstance(op.opened, OpenBlank) for op in order)
        if self._sink.write_mode.require_incremental and self._new.keeps_totals and not is_blank:
            cause = f"A refresh of {self._sink.target} could never be incremental, because {obstacle.reason}."
            way_out = "To let it be full, leave out require_incremental."
            raise PlanError(" ".join(filter(None, (cause, obstacle.remedy, way_out))))

    def _find_changes(self, order: Sequence[Operator]) -> Obstacle | None:
        """Notes how each source has changed, or says why that cannot be built on."""
        assert self._old is not None
        try:
            self._changes = self._changes_since(self._old)
        except Obstacle as obstacle:
            return obstacle
        if op := _first_difference(order, self._new.translations, self._old.translations):
            if isinstance(op, ops.Read):
                return Obstacle(f"{op.place} gives other columns or types", op)
            return Obstacle(
                f"{op.place} translates otherwise: a value that it uses, or its JSON, has changed", op
            )
        return None

    def _changes_since(self, old: LastRefresh) -> dict[Feed, Changes]:
        def since(positions: Sequence[Position]) -> dict[Feed, Changes]:
            found = {feed: feed.since(position) for feed, position in zip(self._feeds, positions)}
            return {feed: changes for feed, changes in found.items() if changes is not None}

        try:
            return since(old.sources)
        except Obstacle:
            if (later := old.later_sources(self._standing.state)) is None:
                raise
        return since(later)

    # The three outcomes

    def _unchanged(self) -> Rewrite:
        assert self._old is not None
        self._account = {"refresh": "unchanged"}
        positions = [
            feed.position() if isinstance(feed, TableFeed) else position
            for feed, position in self.expected.items()
        ]
        if positions != self._old.sources:
            self._after_commit = partial(self._old.put_later_sources, self._standing.state, positions)
        return Rewrite(None)

    def _full(self, obstacle: Obstacle, rows: Operator, kept: Sequence[Operator] = ()) -> Rewrite:
        self._account = {
            "refresh": "full",
            "refresh_reason": obstacle.reason,
            "refresh_operator": obstacle.op and obstacle.op.place,
            "refresh_remedy": obstacle.remedy,
        }
        self._totals, self._files_scanned, self._new.totals = {}, {}, [""] * len(kept)
        intent_of(self._env, self._sink).updates.append(self._put_record)
        return Rewrite(rows, kept)

    def _incremental(
        self, write: ops.Write, typed: Operator, kept: Mapping[Operator, totals.Totals], runner: SideRunner
    ) -> Rewrite:
        assert self._old is not None
        self._is_rewritten = True
        prices = costs.RefreshCosts(self._old, self._size, cache(partial(runner.estimate, write)))
        cost_decides = not self._sink.write_mode.require_incremental

        def check_totals(plan: Operator) -> None:
            if cost_decides:
                prices.check_plan(runner.estimate(ops.Collect(plan, as_arrow=plan.type.is_table)))

        if cost_decides:
            prices.check_changes(sum(changes.size for changes in self._changes.values()))
        numbers = {op: number for number, op in enumerate(kept)}
        increment = Increment(runner, self._delta(typed), check_totals)
        update = increment.update(typed, kept, lambda op: self._stored_totals(numbers[op]))
        conditions = self._conditions(update.region, typed) if update.region else []
        if cost_decides and update.region and update.rows and not increment.totals:
            rewriting_ms = costs.rewriting_ms(self._standing.size(conditions))
            prices.check_plan(runner.estimate(write.but(source=update.rows)) + rewriting_ms)
            self._estimated_ms += rewriting_ms
        self._totals = {numbers[op]: table for op, table in increment.totals.items()}
        self._new.totals = list(self._old.totals)
        method = " and ".join(sorted(set(update.methods))) or "recompute"
        self._account = {"refresh": "incremental", "refresh_method": method}
        intent, allow_empty = intent_of(self._env, self._sink), self._sink.write_mode.allow_empty
        intent.updates.append(self._put_record)
        intent.removals = partial(commit.removals, update.region, conditions, allow_empty)
        return Rewrite(update.rows)

    def _conditions(self, region: Region, rows: Operator) -> list[Expr]:
        """Bound, to find the region's rows in the target."""
        for field in self._sink.stored_schema(self._env) or ():
            if field.name in region and not regions.can_find(rows.type.leaves[field.name].arrow, field.type):
                raise Obstacle(
                    f'the target converts the key "{field.name}" to {field.type}',
                    remedy="Cast it to that type before the step that uses it as a key.",
                )
        return [bind_condition(regions.condition(region, rows), rows.type, "the refresh")]

    @property
    def _size(self) -> int:
        return sum(feed.size for feed in self._feeds)

    def _delta(self, typed: Operator) -> Delta:
        reads = {op.source: op for op in topological([typed]) if isinstance(op, ops.Read)}
        delta = Delta(sizes={reads[feed]: feed.size for feed in self._feeds})
        for feed, changes in sorted(self._changes.items(), key=lambda pair: -pair[0].size):
            read, rows, others = reads[feed], changes.rows(), []
            if rows.inserted is not None:
                delta.inserted[read] = read.but(opened=rows.inserted).hinted(name="new rows")
            if rows.deleted is not None:
                others.append(ChangeTrace(read.but(opened=rows.deleted).hinted(name="deleted rows")))
            if (gone := rows.vanished) is not None:
                values = totals.collection(gone, records_of(gone.schema), "removed files")
                others.append(ChangeTrace(values, {name: Origin(name) for name in gone.schema.names}))
            if others:
                delta.others[read] = others
        return delta

    def _stored_totals(self, number: int) -> pa.Table:
        assert self._old is not None
        names = self._old.totals
        data = self._standing.state.attachment(names[number]) if number < len(names) else None
        if data is None or (table := totals.unpacked(data)) is None:
            raise Obstacle("the totals that were kept with the target are lost")
        return table

    def _put_record(self, target: Target) -> None:
        new, old = self._new, self._old
        new.sources = [feed.position() for feed in self._feeds]
        if old is None or self._account["refresh"] == "full":
            new.full_ms, new.full_size = self._elapsed_ms(), self._size
        else:
            commit.check_not_overtaken(target, old)
            new.full_ms, new.full_size = old.full_ms, old.full_size
        costs.learn(new, self._account["refresh"], self._estimated_ms, self._elapsed_ms())
        self._after_commit = commit.put_record(target, new, self._totals)

    def _elapsed_ms(self) -> int:
        return round((time.perf_counter() - self._started) * 1000)


def _keeps_keys(op: Operator) -> bool:
    return isinstance(op, ops.MapGroups) and bool(op.kept_keys)


def _first_difference(order: Sequence[Operator], now: Sequence[str], then: Sequence[str]) -> Operator | None:
    """The first operator whose digest is not the one that it had."""
    if now == then:
        return None
    differing = (op for op, ours, theirs in zip(order, now, then) if ours != theirs)
    return next(differing, order[min(len(then), len(order) - 1)])
