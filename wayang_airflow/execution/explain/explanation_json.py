"""The parts of an explanation, as plain JSON."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.intervals import Interval
from wayang_airflow.execution.explain.explanation import duration
from wayang_airflow.optimizer.cost_model import FormulaCost
from wayang_airflow.optimizer.implementation import PlanImplementation
from wayang_airflow.optimizer.planner import Decision, Planner
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.graph import readers
from wayang_airflow.plan.operators import Operator
from wayang_airflow.platforms.base import Description, Engine, platform_of
from wayang_airflow.types.codec import field_names, item_columns
from wayang_airflow.types.elements import Composite, ElementType

Entry = dict[str, Any]

_LONGEST_VALUE = 200
# Two differences in cost that are within this factor tell the same story.
_AGREEING = 2


def operator(op: Operator, engine: Engine, rows: Interval) -> Entry:
    note = next((udf.note for udf in op.udfs.values() if udf.translation is None and udf.note), None)
    is_in_python = bool(op.udfs) and (op.is_opaque or engine.runs_python(op))
    if not is_in_python and (calls := dict.fromkeys(call.args[0].value.title for call in op.python_calls)):
        note = f"only {' and '.join(calls)}; the rest is translated"
    elif op.is_narrow and engine.narrows_calls:
        [read] = (udf.narrowing.read for udf in op.udfs.values() if udf.narrowing)
        narrowed = f"Python gets only {len(read)} of {len(op.inputs[0].type.leaves)} columns"
        note = f"{note}; {narrowed}" if note else narrowed
    return {
        "id": op.id,
        "name": op.hints.name or op.kind,
        "kind": op.kind,
        "inputs": [source.id for source in op.inputs],
        "broadcasts": {name: sender.id for name, sender in op.broadcasts},
        "platform": platform_of(engine.channel),
        "channel": engine.channel,
        "translated": not op.is_opaque if op.udfs else None,
        "note": note,
        # A function that translates is still called where that costs less, as for a short list.
        "runs_python": is_in_python,
        "origin": op.hints.origin,
        "estimated_rows": {
            "lower": math.floor(rows.lower),
            "upper": math.ceil(rows.upper),
            "confidence": round(rows.confidence, 2),
        },
    }


def conversion(after: int, source: str, target: str, milliseconds: float) -> Entry:
    return {"after": after, "from": source, "to": target, "estimated_ms": round(milliseconds, 1)}


def conversions(
    plan: PlanImplementation,
    platforms: Sequence[Description],
    operators: Mapping[int, Entry],
    with_caches: bool = False,
) -> list[Entry]:
    found = [
        conversion(op.id, step.source, step.target, plan.costs.conversion(op, step))
        for op, tree in plan.trees.items()
        for step in tree
        if op.id
    ]
    broadcast_channels = {platform.name: platform.broadcast_channel for platform in platforms}
    read_by = readers(plan.order) if with_caches else {}
    for op, engine in plan.engines.items():
        if op.id and (target := broadcast_channels[platform_of(engine.channel)]):
            senders = operators[op.id]["broadcasts"].values()
            found += [conversion(sender, operators[sender]["channel"], target, 0) for sender in senders]
        if op.inputs and len(read_by.get(op, ())) > 1 and engine.kept_channel:
            found.append(conversion(op.id, engine.channel, engine.kept_channel, 0))
    return found


def kept_channel(channel: str, platforms: Sequence[Description]) -> str:
    engines = (engine for platform in platforms for engine in platform.engines if engine.channel == channel)
    return next(engines).kept_channel or channel


def source(op: ops.Read, env: JobEnvironment) -> Entry:
    assert op.opened is not None and op.scan is not None
    return {
        "target": op.opened.target,
        "dataset": op.source.dataset_name(env),
        "files_read": op.scan.files_read,
        "files_skipped": op.scan.files_skipped,
        "operator": op.id,
        "kind": op.kind,
        "columns": _columns(op.type),
    }


def sink(op: ops.Write, env: JobEnvironment) -> Entry:
    columns = _columns(op.source.type) if op.sink.accepts == "records" else []
    return {
        "target": op.sink.target,
        "dataset": op.sink.dataset_name(env),
        "rows": None,
        "operator": op.id,
        "kind": op.kind,
        "columns": columns,
    }


def check(op: ops.Check, failures: int, examples: Sequence[Any]) -> Entry:
    return {
        "name": op.name,
        "operator": op.id,
        "failures": failures,
        "max_failures": op.max_failures,
        "passed": op.max_failures is None or failures <= op.max_failures,
        "rows": [_row(example) for example in examples],
    }


def alternatives(decision: Decision, planner: Planner) -> list[Entry]:
    chosen, others = decision.chosen, list(decision.others)
    obstacles = dict(planner.candidates.obstacles)
    # The search keeps only winners, so it has no plan for a platform that could do a part and was left out.
    for name in obstacles:
        if all(name not in plan.platforms for plan in (chosen, *others)):
            others += filter(None, [planner.leaning_on(name, chosen)])
    found: list[Entry] = [
        {
            "platforms": plan.platforms,
            "estimated_ms": estimate(plan, planner),
            "why_not": _why_not(plan, chosen, planner) + _by_formula(plan, planner),
        }
        for plan in others
    ]
    alone = [plan.platforms for plan in (chosen, *others)]
    for name, obstacle in obstacles.items():
        if [name] not in alone:
            found.append({"platforms": [name], "estimated_ms": None, "why_not": obstacle})
    return found


def estimate(plan: PlanImplementation, planner: Planner) -> int | None:
    """None for a plan that the cost model rules out with an infinite cost, which JSON cannot hold."""
    milliseconds = planner.estimate(plan)
    return round(milliseconds) if math.isfinite(milliseconds) else None


def _by_formula(plan: PlanImplementation, planner: Planner) -> str:
    reason = planner.model.why_by_formula(plan)
    return f" (costed by formula: {reason})" if reason else ""


def _why_not(plan: PlanImplementation, chosen: PlanImplementation, planner: Planner) -> str:
    """The formulas' largest difference, as long as it agrees with the estimates that stand beside it."""
    by_formula = plan.get_squashed_cost_estimate() - chosen.get_squashed_cost_estimate()
    by_model = planner.estimate(plan) - planner.estimate(chosen)
    if not 0 <= by_formula / _AGREEING <= by_model <= by_formula * _AGREEING:
        if isinstance(planner.model, FormulaCost):
            return "going by the times of past runs, it would take longer"
        return f"the cost model {planner.model_title} ranks it lower"

    def parts(of: PlanImplementation) -> tuple[float, float, float]:
        moving = sum(of.costs.conversion(op, step) for op, tree in of.trees.items() for step in tree)
        return sum(of.startup_ms.values()), moving, of.get_squashed_cost_estimate(False) - moving

    reasons = ("start-up costs {}", "moving the data costs {} more", "its operators take {} longer")
    extra, reason = max(zip((ours - theirs for ours, theirs in zip(parts(plan), parts(chosen))), reasons))
    return reason.format(duration(extra))


def _columns(type: ElementType) -> list[Entry]:
    if not isinstance(type, Composite):
        return []
    return [{"name": name, "type": str(item)} for name, item in zip(type.names, type.items)]


def _row(element: Any) -> Any:
    names = field_names(element)
    if names is None:
        return _value(element)
    return {
        name: _value(values[0]) for name, values in zip(names, item_columns([element], names, type(element)))
    }


def _value(value: Any) -> Any:
    """What XCom takes as it is; anything else as text."""
    if value is None or (isinstance(value, int | float) and abs(value) < 2**53):
        return value
    return str(value)[:_LONGEST_VALUE]
