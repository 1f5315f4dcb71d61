"""What operators and conversions cost, in milliseconds."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from wayang_airflow.core import machine
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.intervals import Interval
from wayang_airflow.core.properties import learning
from wayang_airflow.optimizer import storage_costs
from wayang_airflow.optimizer.calibration import AS_GIVEN, Calibration, CostTerm, Parts, load_calibration
from wayang_airflow.optimizer.function_costs import function_work
from wayang_airflow.optimizer.load_overrides import LoadOverrides
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.graph import enclosing_loops
from wayang_airflow.plan.operators import Holds, Operator
from wayang_airflow.platforms.base import SQL_QUERY, Conversion, Cost, Description, Engine, Work, platform_of
from wayang_airflow.types.elements import ElementType

if TYPE_CHECKING:
    from wayang_airflow.optimizer.implementation import PlanImplementation

#: Which end of the row estimates to cost.
End = Literal["lower", "likely", "upper"]

#: The names, within a CostTerm, of time in users' functions and of a platform's start.
FUNCTIONS, STARTUP = "functions", "startup"

# What a call of an unknown Python function is assumed to take.
_NS_PER_CALL = 400
# One with a translation takes as much, and this many times what an engine would.
_PYTHON_SLOWDOWN = 3
_ASSUMED_COLUMNS = 4
_ASSUMED_BYTES = 24
# Writing a byte to disk and reading it back, with the extra pass that this takes.
_NS_PER_SPILLED_BYTE = 8
# Python objects take this many times the memory of their columns, and are as much slower to spill.
_OBJECT_OVERHEAD = 5
# Anything shorter is a session that is already running, which calibration does not measure.
_COLD_START_MS = 1000
# Work that repays a shuffle: in all, and for each row.
_SLOW_MS, _SLOW_CALL_MS, _FEW_ROWS = 700, 0.02, 2_000_000


class Prices:
    """What holds for every plan of one job: the machines, and all that was stated or measured."""

    def __init__(self, env: JobEnvironment, platforms: Sequence[Description]) -> None:
        self.env = env
        self.overrides = LoadOverrides(env.configuration, platforms)
        self.calibration = load_calibration(env)
        #: Measured nanoseconds in Python for each input row, by operator id.
        self.ns_per_call: dict[int, float] = {}
        #: Corrects the formulas' estimate of a plan's work by the times of past runs.
        self.corrected: Callable[[PlanImplementation, float], float] = lambda plan, work_ms: work_ms
        self.threads = machine.job_threads(env.configuration)
        self.memory = machine.job_memory(env.configuration)
        self.ms_per_network_byte = 1000 / learning.NETWORK_SPEED.read(env.configuration)
        self.stated_startup_ms = {platform.name: platform.startup_ms for platform in platforms}
        self._in_process = {platform.name for platform in platforms if platform.is_in_process}
        self.remote = {p.name for p in platforms if any(engine.machines for engine in p.engines)}

    def is_in_process(self, channel: str) -> bool:
        return platform_of(channel) in self._in_process

    def calibrated(self, calibration: Calibration) -> Prices:
        other = copy.copy(self)
        other.calibration = calibration
        return other

    def startup_ms(self, platform: Description) -> float:
        return self.total([startup_part(platform.name, platform.startup_ms)])

    def total(self, parts: Parts) -> float:
        return sum([milliseconds * self.calibration.factor(term) for term, milliseconds in parts])


def runs_in_python(op: Operator, engine: Engine) -> bool:
    """Whether that engine calls the operator's real functions."""
    return bool(op.udfs) and (op.is_opaque or engine.runs_python(op))


def startup_part(platform: str, milliseconds: float) -> tuple[CostTerm, float]:
    return (platform, STARTUP, "cold") if milliseconds >= _COLD_START_MS else AS_GIVEN, milliseconds


class Costs:
    """The cost formulas, applied to one plan's row estimates.

    `reuse` says how often a stage will be run on the same Held inputs, whose conversions are then shared.
    """

    def __init__(
        self, order: Sequence[Operator], rows: Mapping[Operator, Interval], prices: Prices, reuse: int = 1
    ) -> None:
        self.rows = rows
        self.prices = prices
        self._reuse = reuse
        self._work: dict[tuple[Operator, End], Work] = {}
        self._known: dict[tuple[Operator, str, End], float] = {}
        self._sizes: dict[Operator, tuple[int, int]] = {}
        self._function_work = functools.cache(function_work)
        self.loops = enclosing_loops(order)
        rounds = {op.sources[0]: op.rounds for op in order if isinstance(op, ops.Loop)}
        #: How often each operator runs.
        self.times = dict.fromkeys(order, 1.0)
        for op in order:
            for head in self.loops[op]:
                self.times[op] *= rounds[head]

    def operator(self, op: Operator, engine: Engine, end: End = "likely") -> float:
        key = op, engine.channel, end
        if key not in self._known:
            self._known[key] = self.prices.total(self.operator_parts(op, engine, end))
        return self._known[key]

    def conversion(self, op: Operator, conversion: Conversion, end: End = "likely") -> float:
        return self.prices.total(self.conversion_parts(op, conversion, end))

    def operator_parts(self, op: Operator, engine: Engine, end: End = "likely") -> Parts:
        work, channel = self._work_of(op, end), engine.channel
        calls_python = runs_in_python(op, engine)
        # "read" covers every reader, but "reduce_by_key" is not to cover "reduce".
        names = [op.kind] if f"{op.kind}_by_key" == op.KIND else [op.kind, op.KIND]
        if formula := self.prices.overrides.find([platform_of(channel)], *names):
            inputs = work.input_rows or [work.output_rows]
            parts = [(AS_GIVEN, formula.milliseconds(inputs, [work.output_rows], engine.cores))]
        else:
            name = op.kind if isinstance(op, ops.Read | ops.Collect) else op.KIND
            if calls_python:
                name += "+python"
            parts = [
                *_split(channel, name, engine.cost(op), work, engine.cores),
                *self._fetching(op, engine),
                *self._storing(op, engine, work),
                *self._spilling(op, engine, work),
            ]
            if op.udfs and not calls_python:
                parts += self._translations(op, engine, work)
        if calls_python or (op.hints.udf_load is not None and not op.udfs):
            parts.append(self._functions(op, engine, work))
        return _repeated(parts, self.times[op])

    def conversion_parts(self, op: Operator, conversion: Conversion, end: End = "likely") -> Parts:
        """Converting `op`'s output. Data from outside a loop is converted once for all its rounds."""
        rows = getattr(self.rows[op], end)
        source, target = platform_of(conversion.source), platform_of(conversion.target)
        if formula := self.prices.overrides.find([source, target], conversion.name):
            parts = [(AS_GIVEN, formula.milliseconds([rows], [rows], conversion.cores))]
        else:
            columns, row_bytes = self.size_of(op)
            work = Work((rows,), rows, columns, rows * row_bytes)
            owner = conversion.source if self.prices.is_in_process(conversion.target) else conversion.target
            parts = _split(owner, conversion.name, conversion.cost, work, conversion.cores)
            if source != target and self.prices.remote & {source, target}:
                parts.append((AS_GIVEN, work.size * self.prices.ms_per_network_byte))
        times = 1 / self._reuse if isinstance(op, ops.Held) and op.invariant else self.times[op]
        return _repeated(parts, times)

    def starts_slow_work(self, op: Operator) -> bool:
        """Whether it is the first of a run of slow functions, over so few rows that one core may get all."""
        return self._is_slow(op) and not any(map(self._is_slow, op.inputs))

    def _is_slow(self, op: Operator) -> bool:
        if not op.is_opaque or len(op.inputs) != 1:
            return False
        work = self._work_of(op, "likely")
        rows, milliseconds = work.input_rows[0], self._function_ms(op, work, 1)
        return rows <= _FEW_ROWS and milliseconds >= max(_SLOW_MS, rows * _SLOW_CALL_MS)

    def size_of(self, op: Operator) -> tuple[int, int]:
        """The columns and bytes in one of its elements."""
        if op not in self._sizes:
            self._sizes[op] = _size(op.type)
        return self._sizes[op]

    def _fetching(self, op: Operator, engine: Engine) -> Parts:
        """Bytes that a source, or an end in the calling process, brings over the network."""
        per_byte = self.prices.ms_per_network_byte
        if isinstance(op, ops.Read) and op.scan and not engine.reads_in_place:
            if op.scan.fetch_ms:
                return [((SQL_QUERY, "fetch", "rows"), op.scan.fetch_ms)]
            links = max(engine.machines, 1) if op.scan.remote else 1
            transfer = op.scan.size * per_byte / links if op.scan.remote or engine.machines else 0
            in_process = self.prices.is_in_process(engine.channel)
            cores = self.prices.threads if in_process else engine.cores
            return [(AS_GIVEN, transfer), *storage_costs.reading(op.scan, cores, in_process)]
        if engine.machines and isinstance(op, ops.Collection | ops.Collect):
            return [(AS_GIVEN, self.rows[op].likely * self.size_of(op)[1] * per_byte)]
        return []

    def _storing(self, op: Operator, engine: Engine, work: Work) -> Parts:
        if not isinstance(op, ops.Write) or engine.reads_in_place:
            return []
        sink = op.sink.work
        work = replace(work, size=work.input_rows[0] * self.size_of(op.source)[1])
        is_here = sink.commit == "file" or self.prices.is_in_process(engine.channel)
        cores, links = (self.prices.threads, 1) if is_here else (engine.cores, max(engine.machines, 1))
        transfer = storage_costs.bytes_sent(sink, work) * self.prices.ms_per_network_byte / links
        return [(AS_GIVEN, transfer), *storage_costs.writing(sink, work, cores, is_here)]

    def _spilling(self, op: Operator, engine: Engine, work: Work) -> Parts:
        """Only this process's memory is known. A cluster is taken to have enough."""
        if not self.prices.is_in_process(engine.channel):
            return []
        holds = op.traits.holds
        if holds is Holds.OUTPUT:
            held = work.output_rows * self.size_of(op)[1]
        elif holds is not Holds.NOTHING:
            sides = [rows * self.size_of(source)[1] for rows, source in zip(work.input_rows, op.inputs)]
            held = min(sides) if holds is Holds.SMALLER_INPUT else sum(sides)
        else:
            return []
        excess = held * (_OBJECT_OVERHEAD if engine.calls_python else 1) - self.prices.memory
        return [(AS_GIVEN, excess * _NS_PER_SPILLED_BYTE / 1e6)] if excess > 0 else []

    def _translations(self, op: Operator, engine: Engine, work: Work) -> Parts:
        each, per_ns = self._function_work(op), sum(work.input_rows) / 1e6
        return [
            ((engine.channel, op.KIND, "work"), each.engine * per_ns / engine.cores),
            ((engine.channel, FUNCTIONS, "calls"), each.python * per_ns),
        ]

    def _functions(self, op: Operator, engine: Engine, work: Work) -> tuple[CostTerm, float]:
        cores = engine.python_cores if op.udfs else engine.cores
        return (engine.channel, FUNCTIONS, "calls"), self._function_ms(op, work, cores)

    def _function_ms(self, op: Operator, work: Work, cores: float) -> float:
        measured = self.prices.ns_per_call.get(op.id)
        if op.hints.udf_load is not None and measured is None:
            return op.hints.udf_load.milliseconds(work.input_rows, [work.output_rows], cores)
        assumed: float = _NS_PER_CALL * (len(op.udfs) if len(op.inputs) == 1 else 1)
        if not op.is_opaque:
            known = self._function_work(op)
            assumed += _PYTHON_SLOWDOWN * (known.engine + known.python)
        return sum(work.input_rows) * (assumed if measured is None else measured) / 1e6 / cores

    def _work_of(self, op: Operator, end: End) -> Work:
        if (op, end) not in self._work:
            self._work[op, end] = Work(
                input_rows=tuple(getattr(self.rows[source], end) for source in op.inputs),
                output_rows=getattr(self.rows[op], end),
                columns=max(self.size_of(other)[0] for other in (op, *op.inputs)),
                size=op.scan.size if isinstance(op, ops.Read) and op.scan else 0,
            )
        return self._work[op, end]


def _repeated(parts: Parts, times: float) -> Parts:
    return parts if times == 1 else [(term, milliseconds * times) for term, milliseconds in parts]


def _split(channel: str, name: str, cost: Cost, work: Work, cores: float) -> Parts:
    whole = cost.milliseconds(work, cores)
    return [((channel, name, "fixed"), cost.fixed_ms), ((channel, name, "work"), whole - cost.fixed_ms)]


def _size(type: ElementType) -> tuple[int, int]:
    if type.is_pending or type.has_objects:
        return _ASSUMED_COLUMNS, _ASSUMED_COLUMNS * _ASSUMED_BYTES
    types = type.schema.types
    return len(types), sum(8 if pa.types.is_primitive(arrow) else _ASSUMED_BYTES for arrow in types)
