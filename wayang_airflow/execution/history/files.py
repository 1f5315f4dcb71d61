"""Where history is kept: a fixed number of small files, each replaced in one step.

A fingerprint's first digits choose its file, so nothing is ever listed or cleaned up. Of two tasks that
write one file at the same moment the later wins, which loses what one run taught and damages nothing.
"""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.home import home_path
from wayang_airflow.core.properties import learning
from wayang_airflow.storage.stores import locate

VERSION = 1

# 4,096 files of 4 jobs each.
_SLOT_DIGITS, _JOBS_A_FILE = 3, 4
_LARGEST_NUMBER = 1e18


@dataclass
class PastRuns:
    """What the runs of one job have taught. Keys are operator ids, as text."""

    runs: int = 0
    #: For each of the last runs: the rows that came in, and those that went out.
    rows: dict[str, list[list[float]]] = field(default_factory=dict)
    ns_per_call: dict[str, float] = field(default_factory=dict)
    #: By threads and platforms, oldest first: source rows, the formulas' milliseconds, and the true ones.
    times: dict[str, list[float]] = field(default_factory=dict)


class HistoryFile:
    """Its methods raise WayangError where the store fails."""

    def __init__(self, env: JobEnvironment, fingerprint: str) -> None:
        url = learning.HISTORY_URL.read(env.configuration) or home_path("history")
        self._location = locate(url, env) / f"v{VERSION}-{fingerprint[:_SLOT_DIGITS]}.json"
        self._fingerprint = fingerprint
        self._env = env
        self._jobs: dict[str, PastRuns] = {}

    def read(self) -> PastRuns:
        content = self._location.store.get(self._location.key)
        try:
            self._jobs = {} if content is None else parse(content)
        except ValueError as error:
            self._env.warn(f"The history in {self._location.url} is damaged ({error}), and starts afresh.")
        return self._jobs.get(self._fingerprint) or PastRuns()

    def write(self, past: PastRuns) -> None:
        if not self._location.store.remote:
            self.read()  # the file's other jobs may have run meanwhile
        others = [pair for pair in self._jobs.items() if pair[0] != self._fingerprint]
        kept = [*others, (self._fingerprint, past)][-_JOBS_A_FILE:]
        content = {"version": VERSION, "jobs": {name: vars(job) for name, job in kept}}
        self._location.store.put(self._location.key, json.dumps(content, separators=(",", ":")).encode())


def parse(content: bytes) -> dict[str, PastRuns]:
    """Raises ValueError with what is wrong."""
    try:
        found = json.loads(content)
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None
    if not isinstance(found, dict) or found.get("version") != VERSION:
        raise ValueError(f"it is not of version {VERSION}")
    if not isinstance(found.get("jobs"), dict) or not all(map(_is_job, found["jobs"].values())):
        raise ValueError("its counts are not as they were written")
    return {name: PastRuns(**job) for name, job in found["jobs"].items()}


def _is_job(job: Any) -> bool:
    if not isinstance(job, dict) or job.keys() != {item.name for item in dataclasses.fields(PastRuns)}:
        return False
    tables = rows, calls, times = job["rows"], job["ns_per_call"], job["times"]
    return (
        type(job["runs"]) is int
        and all(isinstance(table, dict) for table in tables)
        and all(
            isinstance(runs, list) and runs and all(_are_numbers(r, 2) for r in runs)
            for runs in rows.values()
        )
        and _are_numbers([job["runs"], *calls.values()], len(calls) + 1)
        and all(_are_numbers(run, 3) and run[1] > 0 for run in times.values())
    )


def _are_numbers(values: Any, count: int) -> bool:
    return (
        isinstance(values, list)
        and len(values) == count
        and all(type(value) in (int, float) and 0 <= value <= _LARGEST_NUMBER for value in values)
    )
