"""The checks that a context's plans have declared, and that no job has run yet.

A plan is lazy, so a check on a branch that no sink reads would otherwise be passed over in silence.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from wayang_airflow.core.errors import PlanError
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.graph import enclosing_loops, topological
from wayang_airflow.plan.operators import Operator


class UnrunChecks:
    def __init__(self) -> None:
        self._checks: dict[tuple[Operator, str, str], ops.Check] = {}
        #: For each quarantine that has been committed, the ends of the job that first did so.
        self._quarantined: dict[tuple[Operator, str, str], frozenset[str]] = {}

    def add(self, check: ops.Check) -> None:
        """A copy with further hints takes the place of its original."""
        self._checks[_identity(check)] = check

    def ends_beside(self, roots: Sequence[Operator]) -> list[Operator]:
        """Further roots, which run the checks that share data with this plan, each named as its check."""
        if not self._checks:
            return []
        order = topological(roots)
        included = {_identity(op) for op in order if isinstance(op, ops.Check)}
        origins = _origins(order)
        ends: list[Operator] = []
        for identity, check in list(self._checks.items()):
            branch = topological([check])
            # One in the body of a loop of this plan is taken too, so that the job refuses it.
            is_related = origins & _origins(branch) and enclosing_loops(branch)[check] <= set(order)
            if is_related and identity not in included:
                hints = ops.Hints(origin=check.hints.origin, name=check.name)
                ends.append(ops.Collect(ops.Count(check, hints=hints), hints=hints))
        return ends

    def forget(self, roots: Sequence[Operator], keep_quarantines: bool = False) -> None:
        """A job has taken on the checks of this plan. If it failed, its caller was told."""
        for op in topological(roots):
            if isinstance(op, ops.Check) and not (keep_quarantines and isinstance(op, ops.Quarantine)):
                self._checks.pop(_identity(op), None)

    def is_due(self, check: ops.Quarantine, roots: Sequence[Operator]) -> bool:
        """Whether this job is to write the failing rows.

        Jobs that take the same rows to other targets would repeat them. The same job again is a new pass.
        """
        reads = (op.source for op in topological([check]) if isinstance(op, ops.Read))
        has_progress = any(getattr(source, "only_new", False) for source in reads)
        return has_progress or self._quarantined.get(_identity(check), _targets(roots)) == _targets(roots)

    def quarantined(self, checks: Iterable[ops.Quarantine], roots: Sequence[Operator]) -> None:
        for check in checks:
            self._quarantined.setdefault(_identity(check), _targets(roots))

    def require_none(self) -> None:
        if self._checks:
            check, *_ = self._checks.values()
            raise PlanError(
                f'The check "{check.name}" ({check.place}) never ran, as no job read its rows. Write or '
                "collect what check() returns, or end it with .count().collect()."
            )


def _identity(check: ops.Check) -> tuple[Operator, str, str]:
    return check.source, check.name, check.hints.origin


def _targets(roots: Sequence[Operator]) -> frozenset[str]:
    return frozenset(op.sink.target if isinstance(op, ops.Write) else op.place for op in roots)


def _origins(order: Iterable[Operator]) -> set[int]:
    """Names a plan's sources by their data, since a hint on one makes a copy of its operator."""
    return {id(_data_of(op)) for op in order if not op.inputs}


def _data_of(op: Operator) -> object:
    if isinstance(op, ops.Read):
        return op.source
    return op.elements if isinstance(op, ops.Collection) else op
