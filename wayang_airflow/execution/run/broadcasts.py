"""Gives an ExtendedFunction what it is opened with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from wayang_airflow.core.properties import job
from wayang_airflow.execution.run.executors import Executors
from wayang_airflow.plan.functions import ExecutionContext, is_extended
from wayang_airflow.plan.graph import enclosing_loops, rebuild, topological
from wayang_airflow.plan.operators import Held, Operator


def with_contexts(roots: Sequence[Operator], executors: Executors, round: int = -1) -> list[Operator]:
    """Give each function that can run now its broadcasts, and the round of its loop."""
    inside = enclosing_loops(topological(roots))

    def give_context(old: Operator, op: Operator) -> Operator:
        waiting = {n: u for n, u in op.udfs.items() if u.context is None and is_extended(u.function)}
        senders = {name: sender for name, sender in op.broadcasts if isinstance(sender, Held)}
        if inside[old] or not (waiting or senders) or len(senders) < len(op.broadcasts):
            return op
        what = f"A broadcast to {op.place}"
        values = {name: executors.list_of(held, job.BROADCAST_ROWS, what) for name, held in senders.items()}
        context = ExecutionContext(values, round, op.place)
        return op.but(broadcasts=(), **{name: replace(udf, context=context) for name, udf in waiting.items()})

    return rebuild(roots, give_context)
