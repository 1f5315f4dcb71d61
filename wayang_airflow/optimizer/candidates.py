"""The engines that each operator may run on."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import pyarrow as pa

from wayang_airflow.core.errors import PlanError, PlatformError
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.custom import base_channel
from wayang_airflow.plan.operators import Operator
from wayang_airflow.platforms.base import Description, Engine, platform_of


class Candidates:
    """`favoured` channels put the other engines of their own platform out of the running."""

    def __init__(self, platforms: Sequence[Description], favoured: Collection[str]) -> None:
        self._platforms = platforms
        self._favoured = favoured
        #: For each platform, the first reason found why it cannot run the whole plan.
        self.obstacles = {p.name: p.unavailable for p in platforms if p.unavailable is not None}
        #: By an operator's id, the platforms or channels that turned out to be unfit for it, and why.
        self.barred: dict[int, dict[str, str]] = {}

    def of(self, op: Operator) -> list[Engine]:
        engines: list[Engine] = []
        reasons: dict[str, str] = {}
        for platform in self._platforms:
            able, reason = self._on(platform, op)
            engines += [engine for engine in able if engine.channel in self._favoured] or _safest(able, op)
            if not able:
                reasons[platform.name] = reason
                self.obstacles.setdefault(platform.name, f"{op.place}: {reason}")
        if not engines:
            raise self._impossible(op, reasons)
        return engines

    def bar(self, op: Operator, platform: str, reason: str) -> bool:
        """Keep an operator off a platform, and say True, unless it has nowhere else to go."""
        others = (other for other in self._platforms if other.name != platform)
        if not (op.id and any(self._on(other, op)[0] for other in others)):
            return False
        self.barred.setdefault(op.id, {})[platform] = reason
        return True

    def bar_engine(self, op: Operator, engine: Engine, reason: str) -> bool:
        """Likewise for one engine, if its platform has another that can run the operator."""
        [platform] = (p for p in self._platforms if p.name == platform_of(engine.channel))
        if not (op.id and any(other.channel != engine.channel for other in self._on(platform, op)[0])):
            return False
        self.barred.setdefault(op.id, {})[engine.channel] = reason
        return True

    def _on(self, platform: Description, op: Operator) -> tuple[list[Engine], str]:
        if platform.unavailable is not None:
            return [], platform.unavailable
        if (allowed := self._allowed(op)) and platform.name not in allowed:
            return [], f"it is restricted to {', '.join(allowed)}"
        if reason := self.barred.get(op.id, {}).get(platform.name):
            return [], reason
        engines = [engine for engine in platform.engines if engine.channel not in self.barred.get(op.id, ())]
        if isinstance(op, ops.Custom):
            for channel in map(base_channel, op.operator.input_channels):
                if platform_of(channel) == platform.name and all(e.channel != channel for e in engines):
                    return [], f"it has no channel {channel}"
            wanted = base_channel(op.operator.output_channel)
            return [engine for engine in engines if engine.channel == wanted], f"it has no channel {wanted}"
        if op.calls_python is False:
            engines = [engine for engine in engines if not engine.runs_python(op)]
        refusals = [engine.refusal(op) for engine in engines]
        able = [engine for engine, refusal in zip(engines, refusals) if refusal is None]
        return able, "; ".join(dict.fromkeys(refusal for refusal in refusals if refusal))

    def _allowed(self, op: Operator) -> tuple[str, ...]:
        if isinstance(op, ops.Custom):
            return (str(op.operator.platform),)
        if isinstance(op, ops.Read) and op.opened is not None and op.opened.platforms:
            return op.opened.platforms
        # Rows that a guard sent back to Python leave a platform that has none, whatever was asked.
        without = [p.name for p in self._platforms if not p.has_python] if op.calls_python else []
        return tuple(name for name in op.hints.target_platforms if name not in without)

    def _impossible(self, op: Operator, reasons: dict[str, str]) -> Exception:
        allowed = self._allowed(op)
        relevant = [p for p in self._platforms if not allowed or p.name in allowed]
        error: PlanError | PlatformError
        if not relevant:
            error = PlanError(
                f"{op.place} is restricted to {', '.join(allowed)}, but this job may use only "
                f"{', '.join(reasons)}. Allow that platform (`platforms`, wayang.core.platforms or a "
                "plugin), or lift the restriction."
            )
        else:
            listed = " ".join(f"On {p.name}: {reasons[p.name].rstrip('.')}." for p in relevant)
            kind = PlatformError if all(p.unavailable for p in relevant) else PlanError
            error = kind(f"No allowed platform can run {op.place}. {listed} Or allow another platform.")
        error.operator_id = op.id
        return error


def pinned(engines: Sequence[Engine], channel: str | None, same_engine: bool) -> Sequence[Engine]:
    """Keep to an earlier choice as far as it is still possible: its engine, or at least its platform."""
    if channel is None:
        return engines
    nearby = [engine for engine in engines if platform_of(engine.channel) == platform_of(channel)]
    return [engine for engine in nearby if same_engine and engine.channel == channel] or nearby or engines


def _safest(engines: list[Engine], op: Operator) -> list[Engine]:
    """Python has no nanoseconds and no year 10000, so times become objects only for a function."""
    in_columns = [engine for engine in engines if not engine.calls_python]
    if op.udfs or not 0 < len(in_columns) < len(engines) or (isinstance(op, ops.Collect) and not op.as_arrow):
        return engines
    is_from_python = isinstance(op, ops.Collection) and isinstance(op.elements, list)
    if is_from_python or isinstance(op, ops.AsRecords) or op.type.has_objects:
        return engines
    typed = (each.type for each in (op, *op.inputs) if not each.type.is_pending)
    has_times = any(_holds_times(arrow) for type in typed for arrow in type.schema.types)
    return in_columns if has_times else engines


def _holds_times(arrow: pa.DataType) -> bool:
    inner = (arrow.field(index).type for index in range(arrow.num_fields))
    return pa.types.is_temporal(arrow) or any(map(_holds_times, inner))
