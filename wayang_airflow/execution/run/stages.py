"""Runs one stage: a tree of operators over sources and kept data, on the engines chosen for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeGuard

from wayang_airflow.execution.run.executors import Copies, Executors
from wayang_airflow.optimizer.enumeration import input_channel
from wayang_airflow.optimizer.implementation import PlanImplementation
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.operators import Held, Operator, Role
from wayang_airflow.platforms.base import Data, Executor

#: Consumes a stage's last operator: its output, or for a Collect, a Write or a discovery its input.
Finish = Callable[[Operator, Data, Executor], Any]
#: Computes an operator's output, and keeps it.
Hold = Callable[[Operator], Held]


def run_stage(plan: PlanImplementation, root: Operator, finish: Finish, executors: Executors) -> Any:
    """What `finish` makes of the root's data."""
    channel, planned = plan.engines[root].channel, as_planned(plan, root)
    last = root.inputs[0] if root.traits.role is Role.END or is_discovery(planned) else root
    return finish(planned, _recipe(plan, last, channel, executors), executors.of(channel))


def as_planned(plan: PlanImplementation, op: Operator) -> Operator:
    """The operator as its executor gets it."""
    if op.may_narrow and not plan.engines[op].narrows_calls:
        return op.but(may_narrow=False, starts_slow_work=plan.costs.starts_slow_work(op))
    return op.but(starts_slow_work=True) if plan.costs.starts_slow_work(op) else op


def _recipe(plan: PlanImplementation, op: Operator, wanted: str, executors: Executors) -> Data:
    """The operator's output in the wanted channel, not yet computed."""
    steps = {step.target: step for step in plan.trees.get(op, ())}
    if isinstance(op, Held):
        if wanted in op.copies:
            return op.copies[wanted]
    elif wanted == plan.engines[op].channel:
        inputs = [
            _recipe(plan, source, input_channel(op, position, wanted), executors)
            for position, source in enumerate(op.inputs)
        ]
        if isinstance(op, ops.GroupMap) and plan.engines[op].runs_python(op):
            then, executor = op.apart(), executors.of(wanted)
            return executor.run(then, wanted, [executor.run(then.source, wanted, inputs)])
        return executors.of(wanted).run(as_planned(plan, op), wanted, inputs)
    converted = executors.convert(_recipe(plan, op, steps[wanted].source, executors), steps[wanted])
    if isinstance(op, Held) and op.invariant and isinstance(op.copies, Copies):
        op.copies.add(converted := executors.of(wanted).keep(converted))
    return converted


def is_discovery(op: Operator) -> TypeGuard[ops.AsRecords | ops.MapFrames | ops.Map]:
    """Whether it learns its columns from its rows."""
    if isinstance(op, ops.Map):
        return op.is_narrow and op.is_opaque
    return isinstance(op, ops.AsRecords | ops.MapFrames) and op.type.is_pending
