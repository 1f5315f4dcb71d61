"""Keeps a job's explanation true while the job is planned and run."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import WayangError
from wayang_airflow.execution.explain import explanation_json
from wayang_airflow.execution.explain.explanation import VERSION, Explanation
from wayang_airflow.execution.explain.explanation_json import Entry
from wayang_airflow.execution.explain.lineage import column_lineage
from wayang_airflow.optimizer.implementation import PlanImplementation
from wayang_airflow.optimizer.planner import Decision, Planner
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.operators import Held, Operator, Role, RowCount
from wayang_airflow.plan.sources import Scan
from wayang_airflow.platforms.base import Data, Description, platform_of

# Operators that the job adds, and that true types may make needless.
_HELPERS = (ops.AsRecords.KIND, "lines", "pickle", "match_fields")


class Report:
    """Written by the job's thread and read by the one that waits. Operators of id 0 are left out."""

    def __init__(self, env: JobEnvironment, started: float | None = None) -> None:
        self._env = env
        self._lock = threading.RLock()
        self._started = started or time.perf_counter()
        self._head: Entry = {
            "status": "planned",
            "cost_model": "formula",
            "planning_ms": 0,
            "estimated_ms": None,
        }
        self._tail: Entry = {"alternatives": [], "replans": [], "error": None, "failed_operator": None}
        self._platforms: Sequence[Description] = ()
        self._operators: dict[int, Entry] = {}
        self._places: dict[int, str] = {}
        self._one_for_one: set[int] = set()
        self._ran: set[int] = set()
        self._rows: dict[int, int] = {}
        self._early_rows: dict[int, int] = {}
        self._planned_conversions: list[Entry] = []
        self._conversions: dict[tuple[int, str, str], Entry] = {}
        self._sources: dict[int, tuple[Entry, Scan]] = {}
        self._sinks: dict[int, Entry] = {}
        self._checks: dict[int, Entry] = {}
        self._stages: dict[tuple[int, ...], Entry] = {}
        self._stage: Entry = {}
        self._elapsed_ms: int | None = None

    def afresh(self) -> Report:
        """For a job that starts over. Its clock runs on."""
        return Report(self._env, self._started)

    def planned(self, decision: Decision, planner: Planner, planning_ms: float) -> None:
        plan = decision.chosen
        with self._lock:
            self._platforms = planner.platforms
            self._head.update(cost_model=planner.model_name, planning_ms=round(planning_ms))
            self._head["estimated_ms"] = explanation_json.estimate(plan, planner)
            self._tail["alternatives"] = explanation_json.alternatives(decision, planner)
            self._tail["platform_details"] = {p.name: dict(p.details) for p in planner.platforms if p.details}
            self._note(plan, is_whole=True)
            for root in decision.roots:
                if isinstance(root, ops.Write):
                    self._sinks[root.id]["column_lineage"] = column_lineage(root)

    def added(self, plan: PlanImplementation, planner: Planner) -> None:
        """The job will run a further plan. After the main one, that adds to every way's estimate."""
        with self._lock:
            self._platforms = planner.platforms
            more = explanation_json.estimate(plan, planner) or 0
            for entry in (self._head, *self._tail["alternatives"]):
                if entry["estimated_ms"] is not None:
                    entry["estimated_ms"] += more
            self._note(plan, is_whole=False)

    def replanned(self, operator_id: int, reason: str, decision: Decision, planner: Planner) -> None:
        """From here on the alternatives are those for the rest of the job."""
        plan = decision.chosen
        with self._lock:
            before = self._platforms_used(self._operators.keys() - self._ran)
            entry = {
                "after": operator_id,
                "reason": reason,
                "platforms_before": before,
                "platforms": plan.platforms,
                "estimated_ms": explanation_json.estimate(plan, planner),
            }
            self._tail["alternatives"] = explanation_json.alternatives(decision, planner)
            self._tail["replans"].append(entry)
            self._note(plan, is_whole=True)

    def learned(self, runs: int, operator_ids: Sequence[int]) -> None:
        """How many past runs the estimates come from, and the operators whose rows or speed they gave."""
        self._tail["history"] = {"runs": runs, "operators": list(operator_ids)}

    def probed(self, source: Operator, source_rows: int, rows: Mapping[int, int]) -> None:
        """`rows` came from the operators after `source` before their stage, which counts the rest."""
        with self._lock:
            self._rows[source.id] = source_rows
            self._early_rows.update(rows)

    def stage_starts(self, plan: PlanImplementation) -> None:
        with self._lock:
            self._note(plan, is_whole=False)
            members = tuple(op.id for op in plan.engines if op.id)
            fresh = {"id": len(self._stages) + 1, "operators": list(members), "elapsed_ms": 0.0}
            self._stage = self._stages.setdefault(members, fresh)
            self._stage["platforms"] = plan.platforms
            self._ran.update(members)
            for operator_id in members:
                self._operators[operator_id]["stage"] = self._stage["id"]
                self._rows.pop(operator_id, None)
            for entry in explanation_json.conversions(plan, self._platforms, self._operators):
                self._conversions.setdefault((entry["after"], entry["from"], entry["to"]), entry)

    def stage_ends(self, elapsed_ms: float, rows: Mapping[int, int]) -> None:
        with self._lock:
            self._rows = {**rows, **self._rows}  # the job's own counts stand
            self._stage["elapsed_ms"] = round(self._stage["elapsed_ms"] + elapsed_ms, 1)

    def finished_stages(self) -> list[Entry]:
        return [dict(stage) for stage in self._stages.values()]

    def kept(self, op: Operator, channel: str, kept: Data) -> None:
        assert kept.rows is not None
        self._rows[op.id] = kept.rows
        cached = explanation_json.kept_channel(kept.channel, self._platforms)
        with self._lock:
            for source, target in ((channel, kept.channel), (kept.channel, cached)):
                if op.id and source != target:
                    planned = (
                        c for c in self._planned_conversions if (c["after"], c["to"]) == (op.id, target)
                    )
                    entry = next(planned, None) or explanation_json.conversion(op.id, source, target, 0)
                    self._conversions.setdefault((op.id, source, target), {**entry, "from": source})

    def passed_on(self, op: Operator, held: Held) -> None:
        """An operator that the job ran itself gave this data."""
        self._rows[op.id] = held.rows
        channel = next(iter(held.copies))
        with self._lock:
            self._ran.add(op.id)
            self._operators[op.id].update(platform=platform_of(channel), channel=channel)

    def round_ends(self, loop: Operator, rounds: int) -> None:
        self._operators[loop.id]["rounds"] = rounds

    def checked(self, check: ops.Check, failures: int, examples: Sequence[Any]) -> None:
        with self._lock:
            self._checks[check.id] = explanation_json.check(check, failures, examples)

    def has_checked(self, name: str | None) -> bool:
        return any(entry["name"] == name for entry in self._checks.values())

    def ended(self, op: Operator, rows: int) -> None:
        """A Collect or a Write took this many rows."""
        with self._lock:
            self._rows[op.id] = self._rows[op.inputs[0].id] = rows

    def explained(self, op: Operator, details: Entry) -> None:
        """More for a write's entry, such as how it is refreshed."""
        with self._lock:
            self._sinks[op.id].update(details)

    def planned_result(self, op: Operator) -> Entry:
        """What a write that is only explained returns."""
        return {
            key: value for key, value in self._sinks[op.id].items() if key in ("target", "rows", "refresh")
        }

    def committed(self, op: Operator, result: Entry) -> None:
        with self._lock:
            self.ended(op, result["rows"])
            self._sinks[op.id].update(result)

    def succeeded(self) -> None:
        with self._lock:
            self._head["status"] = "succeeded"
            self._elapsed_ms = self._elapsed()
            self._drop(
                [i for i, e in self._operators.items() if i not in self._ran and e["kind"] in _HELPERS]
            )
            self._planned_conversions = []

    def failed(self, error: BaseException) -> None:
        text = str(error) if isinstance(error, WayangError) else f"{type(error).__name__}: {error}"
        named = (operator_id for operator_id, place in self._places.items() if place in text)
        with self._lock:
            self._head["status"] = "failed"
            self._elapsed_ms = self._elapsed()
            at_fault = getattr(error, "operator_id", None)
            self._tail.update(
                error=text, failed_operator=at_fault if at_fault in self._places else next(named, None)
            )

    def explanation(self) -> Explanation:
        with self._lock:
            rows = self.actual_rows()
            waiting = [entry for entry in self._planned_conversions if entry["after"] not in self._ran]
            return Explanation(
                {
                    "version": VERSION,
                    "job": self._env.job_name,
                    **self._head,
                    "platforms": self._platforms_used(self._operators.keys()),
                    "elapsed_ms": self._elapsed_ms or (self._elapsed() if self._ran else None),
                    "operators": [
                        {**entry, "actual_rows": rows.get(i)} for i, entry in self._operators.items()
                    ],
                    "conversions": [*self._conversions.values(), *waiting],
                    "sources": [{**entry, **scan.details} for entry, scan in self._sources.values()],
                    "sinks": list(self._sinks.values()),
                    "checks": list(self._checks.values()),
                    "stages": [stage for stage in self._stages.values() if stage["operators"]],
                    "warnings": self._env.warnings,
                    **self._tail,
                }
            )

    def _note(self, plan: PlanImplementation, is_whole: bool) -> None:
        """A stage corrects what the whole plan said of an operator, except for its estimate."""
        loops = {op.sources[0]: op.id for op in plan.order if isinstance(op, ops.Loop)}
        for op, engine in plan.engines.items():
            if not op.id:
                continue
            entry = explanation_json.operator(op, engine, plan.costs.rows[op])
            known = self._operators.get(op.id)
            if known is None:
                heads = plan.costs.loops[op]
                loop = loops[max(heads, key=lambda head: len(plan.costs.loops[head]))] if heads else None
                self._operators[op.id] = {**entry, "loop": loop, "stage": None, "rounds": None}
            else:
                fresh = ["platform", "channel", "translated", "note", "runs_python"]
                fresh += ["inputs"] if all(source.id and source.id != op.id for source in op.inputs) else []
                known.update({key: entry[key] for key in fresh})
            self._places[op.id] = op.place
            if op.traits.rows is RowCount.SAME and op.traits.role is not Role.END:
                self._one_for_one.add(op.id)
            if isinstance(op, ops.Read) and op.scan is not None and not op.source.is_internal:
                self._sources[op.id] = explanation_json.source(op, self._env), op.scan
            if isinstance(op, ops.Write) and not op.sink.is_internal:
                self._sinks.setdefault(op.id, {}).update(explanation_json.sink(op, self._env))
        if is_whole:
            self._planned_conversions = explanation_json.conversions(
                plan, self._platforms, self._operators, with_caches=True
            )

    def _drop(self, needless: Sequence[int]) -> None:
        inputs = {operator_id: self._operators.pop(operator_id)["inputs"][0] for operator_id in needless}
        for entry in self._operators.values():
            while any(source in inputs for source in entry["inputs"]):
                entry["inputs"] = [inputs.get(source, source) for source in entry["inputs"]]

    def actual_rows(self) -> dict[int, int]:
        rows = {i: count + self._early_rows.get(i, 0) for i, count in dict(self._rows).items()}
        links = [
            (i, e["inputs"][0]) for i, e in self._operators.items() if i in self._one_for_one and e["inputs"]
        ]
        for operator_id, source in reversed(links):
            if operator_id in rows and source not in rows:
                rows[source] = rows[operator_id]
        if self._head["status"] == "succeeded":
            for operator_id, source in links:
                if source in rows:
                    rows.setdefault(operator_id, rows[source])
        return rows

    def _platforms_used(self, operator_ids: Any) -> list[str]:
        return sorted({self._operators[operator_id]["platform"] for operator_id in operator_ids})

    def _elapsed(self) -> int:
        return max(round((time.perf_counter() - self._started) * 1000), 1)
