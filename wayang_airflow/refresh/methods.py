"""The incremental ways to a target's new rows: append, merge by key, and recompute what was touched.

They combine. Rows that were added are appended or merged wherever the plan allows. Every other change marks
a region, which is computed again from the sources as they are now.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa
from pyarrow import types

from wayang_airflow.expressions.nodes import Col
from wayang_airflow.expressions.origins import Origin
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.graph import replaced, topological
from wayang_airflow.plan.operators import Hints, Operator
from wayang_airflow.refresh import deltas, regions
from wayang_airflow.refresh.deltas import ChangeTrace
from wayang_airflow.refresh.lineage import origins
from wayang_airflow.refresh.obstacles import Obstacle
from wayang_airflow.refresh.regions import Region, Values
from wayang_airflow.refresh.totals import MOST_GROUPS, Totals, collection, totals_of
from wayang_airflow.types.numpy_arrays import as_filter

_MOST_COLUMNS = 3
# A source with this many times the bytes of another is worth not reading.
_LARGER = 4
# The rewrites recurse.
_MOST_OPERATORS = 250
_OURS = Hints(origin="the refresh")


class SideRunner(Protocol):
    """What a refresh needs of its job, to plan and run the small plans that go before its write."""

    def typed(self, plan: Operator) -> Operator: ...

    def settled(self, plan: Operator) -> Operator:
        """Typed, and with what depends on the whole plan decided: the columns that order a window's ties."""

    def estimate(self, root: Operator) -> float:
        """The optimizer's milliseconds for the best way to run it."""

    def table(self, plan: Operator, name: str) -> pa.Table:
        """Runs a typed plan, and gives its leaves. Raises Obstacle if they are many, or of other types."""

    def check(self, check: Operator) -> None: ...


@dataclass
class Delta:
    """How the rows of some operators have changed."""

    #: Those of the largest source first.
    inserted: dict[Operator, Operator] = field(default_factory=dict)
    #: Every other change.
    others: dict[Operator, list[ChangeTrace]] = field(default_factory=dict)
    #: The bytes of each source.
    sizes: Mapping[Operator, int] = field(default_factory=dict)

    def reaches(self, op: Operator) -> bool:
        return any(each in self.inserted or each in self.others for each in topological([op]))


@dataclass(frozen=True)
class Update:
    """An operator's new rows are the old ones outside `region`, and `rows`."""

    region: Region | None
    rows: Operator | None
    methods: tuple[str, ...]


def analyse(
    root: Operator, typed: Callable[[Operator], Operator], keeps_totals: bool
) -> tuple[Operator, dict[Operator, Totals]]:
    """The plan to refresh, and its totals to keep. Raises unless some source's new rows can be taken in."""
    order = topological([root])
    if loop := next((op for op in order if isinstance(op, ops.Loop)), None):
        raise Obstacle(f"{loop.place} depends on all of its input", loop)
    if len(order) > _MOST_OPERATORS:
        raise Obstacle(f"the plan has over {_MOST_OPERATORS} operators", remedy="Split it into marts.")
    if keeps_totals:
        for plan in _forms(root, typed):
            if totals := _first_totals(topological([plan]), typed):
                return plan, totals
    obstacle = Obstacle("it reads no table and no files", remedy='Use mode="overwrite".')
    for read in (op for op in order if isinstance(op, ops.Read)):
        try:
            _split(root, root, Delta({read: read}))
            return root, {}
        except Obstacle as found:
            obstacle = found
    raise obstacle


def _forms(root: Operator, typed: Callable[[Operator], Operator]) -> Iterator[Operator]:
    """The plan as written, and then with the SELECT that groups within a query as an operator of its own."""
    yield root
    for op in topological([root]):
        if isinstance(op, ops.Query) and not op.type.is_pending:
            from wayang_airflow.sql.query.nesting import in_two_steps

            if (steps := in_two_steps(op, typed)) is not None:
                yield typed(replaced([root], {op: steps})[0])


def _first_totals(order: Sequence[Operator], typed: Callable[[Operator], Operator]) -> dict[Operator, Totals]:
    """The first aggregates after the sources, where their input can be appended to."""
    found: dict[Operator, Totals] = {}
    for op in order:
        if found.keys().isdisjoint(below := topological(op.inputs)) and (totals := totals_of(op, typed)):
            reads = (each for each in below if isinstance(each, ops.Read))
            if any(_appends(totals.partial.inputs[0], {read: read}) for read in reads):
                found[op] = totals
    return found


class Increment:
    """Brings one plan up to date."""

    def __init__(self, runner: SideRunner, delta: Delta, check_cheaper: Callable[[Operator], None]) -> None:
        """`check_cheaper` is shown each plan that computes totals again."""
        self._runner, self._delta, self._check_cheaper = runner, delta, check_cheaper
        self._methods: tuple[str, ...] = ()
        #: The new partial results of the aggregates that have changed.
        self.totals: dict[Operator, pa.Table] = {}

    def update(
        self, root: Operator, totals: Mapping[Operator, Totals], stored: Callable[[Operator], pa.Table]
    ) -> Update:
        stand_ins: dict[Operator, Operator] = {}
        for op in topological([root]):
            if isinstance(op, ops.Check):
                self._check(op.with_upstream(replaced(op.upstream, stand_ins)))
            elif op in totals:
                stand_ins[op] = self._merged(op, totals[op], stored(op))
        [root] = replaced([root], stand_ins)
        reads_sources = any(self._delta.reaches(op) for op in topological([root]) if isinstance(op, ops.Read))
        try:
            update = self._updated(root)
        except Obstacle:
            if reads_sources:
                raise
            return Update({}, root, self._methods)
        # Where only kept totals lie beneath, how those were brought up to date is the whole method.
        methods = self._methods + update.methods if reads_sources else self._methods
        return Update(update.region, update.rows, methods)

    def _updated(self, op: Operator) -> Update:
        new, touched = _split(op, op, self._delta)
        if (region := self._region(op, touched)) is None:
            return Update(None, new, ("append",) if new or not touched else ("recompute",))
        if not op.type.is_table:
            raise Obstacle(f"{op.place} gives no Records", op)
        rows = regions.inside(op, region)
        if new is None:
            return Update(region, rows, ("recompute",))
        return Update(
            region, ops.Union(rows, regions.outside(new, region), hints=_OURS), ("append", "recompute")
        )

    def _check(self, check: ops.Check) -> None:
        """Where no row may fail, the earlier ones did not. Otherwise all must be counted again."""
        if not self._delta.reaches(check):
            return
        try:
            rows = check.source if check.max_failures else self._unchecked(check)
        except Obstacle:
            rows = check.source
        if rows is not None:
            self._runner.check(check.but(source=rows))

    def _unchecked(self, check: ops.Check) -> Operator | None:
        """The rows that the check has yet to see."""
        if not isinstance(check, ops.GroupCheck):
            return self._updated(check.source).rows
        keys = [expr.name for _, expr in check.keys if isinstance(expr, Col)]
        if not keys:
            return check.source
        region = self._region(check.source, _traces(check.source, self._delta, {}), keys)
        return None if region is None else regions.inside(check.source, region)

    def _merged(self, op: Operator, totals: Totals, table: pa.Table) -> Operator:
        """What stands for the aggregate from now on."""
        partial, changed = totals.partial, []
        if self._delta.reaches(partial):
            new, lost, touched = self._changes_of(totals)
            if (region := self._region(partial, touched, totals.keys)) is not None:
                self._check_cheaper(rows := regions.inside(partial, region))
                again = _within(self._runner.table(rows, "touched groups"), region)
                self._methods += ("recompute",)
                changed += [_within(table, region), again]
                table = pa.concat_tables([_without(table, region), again])
            parts = []
            if new is not None:
                added = self._runner.table(partial.with_upstream([new]), "totals of the new rows")
                parts.append(added if region is None else _without(added, region))
            if lost is not None:
                gone = self._runner.table(partial.with_upstream([lost]), "totals of the deleted rows")
                parts.append(totals.negated(gone))
            if parts:
                changed += parts
                table = self._added(totals, table, parts)
                self._methods += ("merge",)
            if changed:
                self.totals[op] = table
        rows = collection(table, partial.type, "kept totals")
        finished = self._runner.typed(totals.finished(rows))
        if any(each.num_rows for each in changed):
            keys = collection(pa.concat_tables(changed), partial.type, "changed totals")
            leaf = topological([finished])[0]
            self._delta.others[leaf] = [ChangeTrace(keys, {name: Origin(name) for name in totals.keys})]
        return finished

    def _changes_of(self, totals: Totals) -> tuple[Operator | None, Operator | None, list[ChangeTrace]]:
        """The rows to add to the totals, those to subtract, and traces of all the other changes."""
        partial, delta = totals.partial, self._delta
        [rows] = partial.inputs
        [read, *more] = (op for op in topological([rows]) if op in delta.inserted or op in delta.others)
        match delta.others.get(read):
            case [ChangeTrace(deleted, None)] if totals.sums and not more:
                if _runs_alone(partial, rows, {read: deleted}, read, delta):
                    return deltas.appended(rows, delta.inserted), deltas.appended(rows, {read: deleted}), []
        new, touched = _split(partial, rows, delta)
        return new, None, touched

    def _added(self, totals: Totals, table: pa.Table, parts: Sequence[pa.Table]) -> pa.Table:
        added = pa.concat_tables(parts)
        near = {name: Values.of(added[name]) for name in totals.keys}
        if added.num_rows and ((old := _within(table, near)).num_rows or len(parts) > 1):
            both = collection(pa.concat_tables([old, added]), totals.partial.type, "old and new totals")
            merged = self._runner.table(totals.merged(both), "merged totals")
            table, added = _without(table, near), totals.without_empty_groups(merged)
        if added.schema != table.schema:
            raise Obstacle(f"the totals of {totals.partial.place} change their types", totals.partial)
        if table.num_rows + added.num_rows > MOST_GROUPS:
            raise Obstacle(f"{totals.partial.place} has outgrown {MOST_GROUPS:,} groups", totals.partial)
        return pa.concat_tables([table, added])

    def _region(
        self, op: Operator, touched: Sequence[ChangeTrace], among: Sequence[str] = ()
    ) -> Region | None:
        """Of columns `among` these, if any are given. None if no row was touched."""
        if not touched:
            return None
        shared = [name for name in deltas.shared_columns(op, touched) if name in among or not among]
        names = sorted(shared, key=lambda name: _rank(op, name))[:_MOST_COLUMNS]
        if not names:
            return {}
        found: dict[str, list[pa.Array]] = {name: [] for name in names}
        for trace in touched:
            known = trace.columns(op)
            table = self._values(trace.plan, sorted({known[name].column for name in names}))
            for name in names:
                arrow = op.type.leaves[name].arrow
                found[name] += _as(table[known[name].column], arrow, known[name].is_day).chunks
        columns = {
            name: pa.chunked_array(chunks, op.type.leaves[name].arrow) for name, chunks in found.items()
        }
        if not all(map(len, columns.values())):
            return None
        return {name: Values.of(values) for name, values in columns.items()}

    def _values(self, plan: Operator, columns: Sequence[str]) -> pa.Table:
        if isinstance(plan, ops.Collection):
            return plan.elements
        if plan.type.is_table:
            plan = ops.Project(plan, tuple((name, Col(name)) for name in columns), hints=_OURS)
            plan = ops.Distinct(plan, hints=_OURS)
        return self._runner.table(plan, "touched keys")


def _split(op: Operator, appendable: Operator, delta: Delta) -> tuple[Operator | None, list[ChangeTrace]]:
    """The rows that `appendable` merely gains, and traces in `op` of all the other changes."""
    inserted: dict[Operator, Operator] = {}
    for read, rows in delta.inserted.items():
        if _runs_alone(op, appendable, {**inserted, read: rows}, read, delta):
            inserted[read] = rows
    touched = _traces(op, delta, inserted)
    return deltas.appended(appendable, inserted), touched


def _traces(op: Operator, delta: Delta, appended: Container[Operator]) -> list[ChangeTrace]:
    others = dict(delta.others)
    for read, rows in delta.inserted.items():
        if read not in appended:
            others[read] = [*others.get(read, ()), ChangeTrace(rows)]
    try:
        if touched := deltas.traces(op, others, joining=False):
            deltas.shared_columns(op, touched)
    except Obstacle:
        deltas.shared_columns(op, touched := deltas.traces(op, others, joining=True))
    return touched


def _runs_alone(
    op: Operator, appendable: Operator, changed: Mapping[Operator, Operator], read: Operator, delta: Delta
) -> bool:
    """Whether the changed rows of `read` can be run by themselves, with the others, and are best run so."""
    return _appends(appendable, changed) and not _is_better_by_key(op, appendable, read, changed[read], delta)


def _is_better_by_key(
    op: Operator, appendable: Operator, read: Operator, rows: Operator, delta: Delta
) -> bool:
    """A dimension's changed `rows` would be joined with all the facts, while their keys can skip files."""
    partners = topological([deltas.appended(appendable, {read: rows}) or rows])
    if all(delta.sizes.get(other, 0) <= _LARGER * delta.sizes.get(read, 0) for other in partners):
        return False
    try:
        deltas.shared_columns(op, deltas.traces(op, {read: [ChangeTrace(rows)]}, joining=False))
    except Obstacle:
        return False
    return True


def _appends(op: Operator, inserted: Mapping[Operator, Operator]) -> bool:
    try:
        deltas.appended(op, inserted)
    except Obstacle:
        return False
    return True


def _rank(op: Operator, name: str) -> tuple[bool, int]:
    """Columns that can skip files come first, and times usually skip the most."""
    arrow = op.type.leaves[name].arrow
    kinds = types.is_temporal, types.is_integer, types.is_string
    kind = next((n for n, fits in enumerate(kinds) if fits(arrow)), len(kinds))
    return not _reaches_a_source(op, name), kind


def _reaches_a_source(op: Operator, name: str) -> bool:
    if isinstance(op, ops.Check):
        return _reaches_a_source(op.source, name)
    found = ((source, origins(op, side).get(name)) for side, source in enumerate(op.inputs))
    return not op.inputs or any(
        origin and _reaches_a_source(source, origin.column) for source, origin in found
    )


def _as(values: pa.ChunkedArray, arrow: pa.DataType, is_day: bool) -> pa.ChunkedArray:
    """A value that a narrower column cannot hold never reached it, so whatever it becomes does no harm."""
    return (values.cast(pa.timestamp("us")) if is_day else values).cast(arrow, safe=False)


def _within(table: pa.Table, region: Region) -> pa.Table:
    return table.filter(as_filter(regions.mask(region, table.to_batches())))


def _without(table: pa.Table, region: Region) -> pa.Table:
    return table.filter(as_filter(~regions.mask(region, table.to_batches())))
