"""Where a plan is cut into stages. A barrier's output is computed and kept before anything reads it."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Container, Sequence

from wayang_airflow.execution.run.stages import as_planned, is_discovery
from wayang_airflow.optimizer.implementation import PlanImplementation
from wayang_airflow.optimizer.planner import Decision
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.graph import is_rereadable, readers, replaced, topological
from wayang_airflow.plan.operators import Operator, Role
from wayang_airflow.types.elements import PENDING

# Engines nest a call, a subquery or a lineage step for each operator.
_DEEPEST_STAGE = 64

_GUARDED, _OPAQUE = "guarded", "opaque"


class Cut:
    """A plan whose barriers are being computed, one after another."""

    def __init__(self, decision: Decision, asked_for: Container[Operator]) -> None:
        self.decision = decision
        plan = decision.chosen
        self._barriers = _find_barriers(plan, decision.roots, asked_for)
        self._waiting = deque(self._barriers)
        self.has_barriers = bool(self._waiting)
        self.is_abandoned = False
        self._kept: dict[Operator, Operator] = {}
        self._unread = Counter([*decision.roots, *(before for op in plan.order for before in op.upstream)])
        self._read_in_loops = {before for op in plan.order if plan.costs.loops[op] for before in op.upstream}

    def next_barrier(self) -> Operator | None:
        """The plan of the next one, over those that are kept."""
        return replaced([self._waiting[0]], self._kept)[0] if self._waiting else None

    @property
    def needs_rows(self) -> bool:
        """Whether the next barrier must be kept. If not, it is a check that only has to be run."""
        return self._barriers[self._waiting[0]]

    def cross(self, held: Operator) -> Operator:
        """Take the next barrier's data, and let go of all that only it read. Returns that barrier."""
        barrier = self._waiting.popleft()
        stage = [op for op in topological([barrier], stop_at=self._kept) if op not in self._kept]
        for before in (before for op in stage for before in op.upstream):
            self._unread[before] -= 1
            if not self._unread[before]:
                self._kept.pop(before, None)
        self._kept[barrier] = held.but(invariant=True) if barrier in self._read_in_loops else held
        return barrier

    def abandon(self) -> None:
        """The rest is to be planned afresh."""
        self._waiting.clear()
        self.is_abandoned = True

    def roots(self) -> list[Operator]:
        """Over what is kept so far."""
        return replaced(self.decision.roots, self._kept)


def _find_barriers(
    plan: PlanImplementation, roots: Sequence[Operator], asked_for: Container[Operator]
) -> dict[Operator, bool]:
    """The barriers outside loops, each after those that it depends on, with whether its rows are needed.

    Between them, a stage is a tree.
    """
    loops, read_by = plan.costs.loops, readers(plan.order)
    barriers: dict[Operator, bool] = {}
    depth: dict[Operator, int] = {}
    # A stage with guards may be run twice, so it must not also hold a function that may have side effects.
    nature: dict[Operator, str | None] = {}
    for op in plan.order:
        if loops[op] or isinstance(op, ops.Held):
            continue
        nature[op] = _nature(op)
        open_inputs = [source for source in op.inputs if source in depth and source not in barriers]
        for source in list(open_inputs):
            if nature[source] and nature[op] and nature[source] != nature[op]:
                barriers[source] = True
                open_inputs.remove(source)
            else:
                nature[op] = nature[op] or nature[source]
        depth[op] = 1 + max((depth[source] for source in open_inputs), default=0)
        uses = len(read_by[op]) + (op in roots)
        if (
            op in asked_for
            or (uses > 1 and not _is_free_to_repeat(op))
            or any(_needs_all_of(op, reader) or loops[reader] for reader in read_by[op])
            or (read_by[op] and depth[op] >= _DEEPEST_STAGE)
        ):
            barriers[op] = True
        elif read_by[op] and _is_run_alone(as_planned(plan, op)):
            barriers[op] = not is_rereadable(op)
    return {op: barriers[op] for op in plan.order if op in barriers}


def _is_run_alone(op: Operator) -> bool:
    is_discovered = is_discovery(op) or (isinstance(op, ops.Custom) and op.type == PENDING)
    return is_discovered or op.traits.role is Role.CONTROL


def _needs_all_of(op: Operator, reader: Operator) -> bool:
    if isinstance(reader, ops.Check) and is_rereadable(reader):
        return False
    # `foreach` is called only once all is computed, so that no stage's retry repeats a call.
    if reader.traits.role is Role.CONTROL or (isinstance(reader, ops.Collect) and reader.each is not None):
        return True
    return any(sender is op for _, sender in reader.broadcasts)


def _is_free_to_repeat(op: Operator) -> bool:
    """A list, or Parquet files that were listed once, give the same again for less than keeping costs."""
    return isinstance(op, ops.Collection) or (isinstance(op, ops.Read) and bool(op.scan and op.scan.native))


def _nature(op: Operator) -> str | None:
    if op.is_opaque or isinstance(op, ops.Custom):
        return _OPAQUE
    return _GUARDED if op.is_guarded else None
