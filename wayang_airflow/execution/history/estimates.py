"""Turns a job's past runs into estimates, and this run into a lesson for the next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from wayang_airflow.core import machine
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import WayangError
from wayang_airflow.core.intervals import Interval
from wayang_airflow.core.properties import learning
from wayang_airflow.execution.history.files import HistoryFile, PastRuns
from wayang_airflow.execution.history.fingerprint import fingerprint
from wayang_airflow.optimizer.implementation import PlanImplementation
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.operators import Operator, RowCount

_RUNS_KEPT, _PLANS_KEPT, _OPERATORS_KEPT = 3, 8, 500
_SPREAD, _CONFIDENCE = 1.2, 0.95
_MOST_ROWS = 1e18
# A run this many times unlike the latest one describes data that is no more.
_UNLIKE = 4
# A shorter run's time is mostly imports and chance.
_SHORTEST_MS = 250

_PROPORTIONAL = (RowCount.FEWER, RowCount.MULTIPLE, RowCount.MATCHES)
# Twice the rows may hold twice the keys, or the same ones.
_BY_KEY = (RowCount.PER_KEY, RowCount.UNKNOWN)


class History:
    """Trouble with the stored history is a warning: the job needs none of it."""

    def __init__(self, env: JobEnvironment, order: Sequence[Operator]) -> None:
        self._env = env
        # Operators that planning adds get other ids from run to run.
        self._ids = {op.id for op in order[:_OPERATORS_KEPT]}
        self._file: HistoryFile | None = None
        self._past = PastRuns()
        if learning.HISTORY_ENABLED.read(env.configuration):
            try:
                file = HistoryFile(env, fingerprint(env.job_name, order))
                self._past, self._file = file.read(), file
            except WayangError as error:
                env.warn(f"The job's history was not read: {error} See {learning.HISTORY_URL.key}.")

    @property
    def runs(self) -> int:
        return self._past.runs

    @property
    def ns_per_call(self) -> dict[int, float]:
        known = self._past.ns_per_call
        return {number: known[str(number)] for number in self._ids if str(number) in known}

    def known_of(self, order: Sequence[Operator]) -> list[int]:
        return [op.id for op in order if self.knows_rows_of(op) or str(op.id) in self._past.ns_per_call]

    def knows_rows_of(self, op: Operator) -> bool:
        return str(op.id) in self._past.rows and _basis(op, ()) is not None

    def rows(self, op: Operator, inputs: Sequence[Interval]) -> Interval | None:
        """Past counts, scaled by what comes in now."""
        runs, basis = self._past.rows.get(str(op.id)), _basis(op, inputs)
        if not runs or basis is None:
            return None
        guesses = [out * basis / max(came_in, 1) for came_in, out in runs]
        if op.traits.rows in _BY_KEY:
            came_in, out = runs[-1]
            is_steady = any(abs(o - out) <= out / 10 and abs(i - came_in) > came_in / 2 for i, o in runs)
            if is_steady:
                guesses = [out]
            elif out <= came_in / 2:  # keys repeat, so more rows may bring no new one
                guesses = [out, guesses[-1]]
        else:
            guesses = [guess for guess in guesses if _is_alike(guess, guesses[-1])]
        upper = min(max(guesses) * _SPREAD, inputs[0].upper if isinstance(op, ops.Filter) else _MOST_ROWS)
        return Interval(min(min(guesses) / _SPREAD, upper), upper, _CONFIDENCE)

    def corrected(self, plan: PlanImplementation, work_ms: float) -> float:
        """The formulas' estimate, with what they missed in a past run of about this size.

        An untried plan is taken to be as far off as the last one that ran, so none is tried on a whim.
        """
        if not self._past.times or any(isinstance(op, ops.Held) for op in plan.order):
            return work_ms
        rows, threads = _source_rows(plan), self._key([])
        alike = {k: t for k, t in self._past.times.items() if k.startswith(threads) and _is_alike(t[0], rows)}
        if not alike:
            return work_ms
        _, formula_ms, true_ms = alike.get(self._key(plan.platforms)) or [*alike.values()][-1]
        # Missed time is added, not multiplied: it may be an import or a commit, which no plan does faster.
        return work_ms + true_ms - formula_ms if true_ms > formula_ms else work_ms * true_ms / formula_ms

    def record(
        self,
        plan: PlanImplementation,
        counts: Mapping[int, int],
        ns_per_call: Mapping[int, float],
        work_ms: float | None,
    ) -> None:
        """`plan` is costed at the true counts. `work_ms` is None unless it ran just as planned."""
        if self._file is None:
            return
        past = self._past
        past.runs += 1
        for op in plan.order:
            basis = _basis(op, [plan.costs.rows[source] for source in op.inputs])
            if op.id in counts and op.id in self._ids and basis:
                runs = [*past.rows.get(str(op.id), ()), [round(basis, 1), counts[op.id]]]
                past.rows[str(op.id)] = runs[-_RUNS_KEPT:]
        past.ns_per_call = {str(i): round(ns) for i, ns in ns_per_call.items() if i in self._ids}
        formula_ms, key = round(plan.get_squashed_cost_estimate(False), 1), self._key(plan.platforms)
        past.times.pop(key, None)
        if work_ms is not None and work_ms >= _SHORTEST_MS and 0 < formula_ms < 1e18:
            past.times[key] = [round(_source_rows(plan)), formula_ms, round(work_ms)]
            past.times = dict(list(past.times.items())[-_PLANS_KEPT:])
        try:
            self._file.write(past)
        except WayangError as error:
            self._env.warn(f"The job's history was not saved: {error} See {learning.HISTORY_URL.key}.")

    def _key(self, platforms: Sequence[str]) -> str:
        return f"{machine.job_threads(self._env.configuration)} {'+'.join(platforms)}"


def _basis(op: Operator, inputs: Sequence[Interval]) -> float | None:
    """What an operator's rows grow with. None where they follow from its input's, with nothing to learn."""
    if isinstance(op, ops.Read) and op.scan is not None and op.scan.rows.lower != op.scan.rows.upper:
        return op.scan.rows.likely
    if op.traits.rows in _PROPORTIONAL + _BY_KEY:
        return max((rows.likely for rows in inputs), default=0)
    return None


def _source_rows(plan: PlanImplementation) -> float:
    return sum(plan.costs.rows[op].likely for op in plan.order if not op.upstream)


def _is_alike(one: float, other: float) -> bool:
    return max(one, other) + 1 <= (min(one, other) + 1) * _UNLIKE
