"""Times opaque functions on a job's first rows, while a platform with more cores could still take the rest.

Those rows are not a rehearsal: their results are kept and joined to the others', so no call is repeated.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from wayang_airflow.execution.run.executors import Executors
from wayang_airflow.execution.run.stages import Finish, as_planned, is_discovery
from wayang_airflow.optimizer.implementation import PlanImplementation
from wayang_airflow.optimizer.planner import Decision, Planner
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.graph import readers, replaced
from wayang_airflow.plan.operators import Held, Operator
from wayang_airflow.platforms.base import LOCAL_ARROW, LOCAL_ROWS, Data, Executor, platform_of
from wayang_airflow.types.codec import decode, exact_type

# Another platform is worth a measurement when it has this many times our cores for Python, and a function
# this slow would repay its start.
_MORE_CORES, _SLOWEST_CALL_MS, _LEAST_GAIN_MS = 1.5, 50, 1000
_SHARE_TIMED, _MOST_TIMED, _PARTS_TIMED = 0.01, 200, 5


def chain_to_time(plan: PlanImplementation, planner: Planner, timed: set[int]) -> list[Operator]:
    """The first run of local, opaque steps whose speed is unknown and could change the plan."""

    def is_unknown(op: Operator) -> bool:
        return (
            op.traits.is_streamed
            and op.is_opaque
            and plan.engines[op].channel in (LOCAL_ROWS, LOCAL_ARROW)
            and not (op.ordered or op.broadcasts or plan.costs.loops[op] or op.hints.udf_load)
            and op.id not in (0, *timed)
            and op.id not in planner.prices.ns_per_call
        )

    first = next((op for op in plan.order if is_unknown(op) and _could_move(op, plan, planner)), None)
    # Below a limit, most of the input would never have been read.
    if first is None or any(isinstance(op, ops.Limit) for op in plan.order):
        return []
    chain, read_by = [first], readers(plan.order)
    while len(after := read_by[chain[-1]]) == 1 and is_unknown(after[0]) and not chain[-1].is_narrow:
        chain += after
    return chain


def _could_move(op: Operator, plan: PlanImplementation, planner: Planner) -> bool:
    startup = {platform.name: platform.startup_ms for platform in planner.platforms}
    most_ms = plan.costs.rows[op.inputs[0]].upper * _SLOWEST_CALL_MS
    return any(
        engine.python_cores >= plan.engines[op].python_cores * _MORE_CORES
        and most_ms > startup[platform_of(engine.channel)] + _LEAST_GAIN_MS
        for engine in planner.candidates.of(op)
    )


@dataclass(frozen=True)
class Probe:
    #: The plan's roots with the first rows done, and the others still to do.
    roots: list[Operator]
    input_rows: int
    #: By operator id: what it gave for the first rows, and its nanoseconds for each.
    rows: dict[int, int]
    ns_per_call: dict[int, float]


def time_chain(
    chain: Sequence[Operator],
    decision: Decision,
    executors: Executors,
    run: Callable[[Operator, Finish], Any],
) -> Probe:
    """Run the chain on its first rows. `run` computes its input."""
    from wayang_airflow.platforms.local.row_executor import RowStream
    from wayang_airflow.platforms.rows.steps import run_steps, step_for

    source, last, plan = chain[0].inputs[0], chain[-1], decision.chosen
    count = min(max(round(plan.costs.rows[source].likely * _SHARE_TIMED), _PARTS_TIMED), _MOST_TIMED)
    divide = partial(_divide, count=count, executors=executors)
    if isinstance(source, Held):
        data = next(iter(source.copies.values()))
        split = divide(source, data, executors.of(data.channel))
    else:
        split = run(source.but(may_narrow=False), divide)  # `divide` takes no discovery
    steps = [step_for(op) for op in chain]

    timings: dict[int, list[float]] = {op.id: [] for op in chain}

    def batches() -> Iterator[list[Any]]:
        size = max(len(split.first) // _PARTS_TIMED, 1)
        for start in range(0, len(split.first), size):
            yield split.first[start : start + size]
            for step in steps:
                if step.calls:
                    timings[step.operator_id].append(step.seconds * 1e9 / step.calls)
                step.seconds, step.calls = 0.0, 0

    results = [batch for batch in run_steps(steps, batches()) if batch]
    # A median, since the first call may load a module, and any other may meet a pause of the machine.
    speeds = {number: sorted(parts)[(len(parts) - 1) // 2] for number, parts in timings.items() if parts[1:]}
    # The other rows' results may come as columns, and stay so only if these are alike.
    is_learned = bool(results) and is_discovery(as_planned(plan, last))
    type = exact_type([each for batch in results for each in batch]) if is_learned else last.type
    done = executors.of(LOCAL_ROWS).keep(Data(LOCAL_ROWS, type, RowStream(results)))
    rest = split.rest
    for op in chain:
        rest = op.with_upstream([rest])  # type: ignore[assignment]
    hints = ops.Hints(origin=last.hints.origin, target_platforms=last.hints.target_platforms)
    both = ops.Union(executors.hold(last, done).but(id=0, hints=hints), rest, hints=hints)
    rows = {step.operator_id: step.rows for step in steps}
    return Probe(replaced(decision.roots, {last: both}), split.rest.rows + len(split.first), rows, speeds)


@dataclass(frozen=True)
class _Divided:
    first: list[Any]
    rest: Held


def _divide(op: Operator, data: Data, executor: Executor, count: int, executors: Executors) -> _Divided:
    from wayang_airflow.platforms.local.row_executor import RowStream

    first: list[Any] = []
    as_objects = data.channel == LOCAL_ROWS or data.type.has_objects

    def later(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            if taken := min(count - len(first), len(batch)):
                first.extend(batch[:taken] if as_objects else decode(batch[:taken], data.type))
            if len(batch) > taken:
                yield batch[taken:] if taken else batch

    local = executors.of(LOCAL_ROWS)
    if as_objects:
        rest = replace(data, channel=LOCAL_ROWS, handle=RowStream(later(executor.elements(data))), rows=None)
    else:
        rest = local.load(later(executor.batches(data)), data, LOCAL_ARROW)
    return _Divided(first, executors.hold(op, local.keep(rest)))
