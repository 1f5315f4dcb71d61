"""Turns the operators that a user built into a job's own plan."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import PlanError, WayangError
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.graph import enclosing_loops, rebuild, topological
from wayang_airflow.plan.operators import Hints, Operator
from wayang_airflow.plan.page_rank import expand_page_rank


def prepare(roots: Sequence[Operator], env: JobEnvironment, ids: Iterator[int]) -> list[Operator]:
    """Expand what is shorthand, number the operators, and open the sources.

    What has been prepared stays as it is, so a further plan may build on the main one's operators.
    """
    _check_loops_are_closed(roots)

    def open_source(_: Operator, op: Operator) -> Operator:
        if _is_prepared(op):
            return op
        op = op.but(id=next(ids))
        if not isinstance(op, ops.Read):
            return op
        try:
            opened = op.source.open(env)
        except WayangError as error:
            error.operator_id = op.id
            if op.hints.origin not in str(error):
                error.args = (f"{error} ({op.place})", *error.args[1:])
            raise
        read = op.but(opened=opened)
        if not opened.known_columns:
            return read
        known = tuple((field.name, field.type) for field in opened.known_columns)
        hints = Hints(origin=op.hints.origin)
        return ops.AsRecords(read, known=known, needed_by=op.place, id=next(ids), hints=hints)

    return rebuild(rebuild(roots, _expand), open_source)


def _is_prepared(op: Operator) -> bool:
    return bool(op.id) or isinstance(op, ops.Held)


def _expand(_: Operator, op: Operator) -> Operator:
    if _is_prepared(op):
        return op
    hints = op.hints
    if isinstance(op, ops.RankPages):
        op = expand_page_rank(op)
    if hints.record_type is None:
        return op
    return ops.AsRecords(op, hints.record_type, needed_by=op.place, hints=Hints(origin=hints.origin))


def _check_loops_are_closed(roots: Sequence[Operator]) -> None:
    loops = enclosing_loops(topological(roots))
    for root in roots:
        if loops[root]:
            raise PlanError(
                f"{root.place} uses data from inside a loop's body, which has no value outside the loop. "
                "Return it from the body, and use the loop's result."
            )
