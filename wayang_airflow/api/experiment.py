"""Gathers the timings and row counts of jobs."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wayang_airflow.core.errors import StorageError, explains_misuse

if TYPE_CHECKING:
    from wayang_airflow.execution.explain.explanation import Explanation

_VERSION = 1
_OF_A_JOB = ("job", "status", "platforms", "planning_ms", "estimated_ms", "elapsed_ms", "stages")
_OF_AN_OPERATOR = ("id", "name", "kind", "platform", "estimated_rows", "actual_rows")


@explains_misuse
class Experiment:
    """The measurements of every job of a PlanBuilder, for comparing runs.

    >>> experiment = Experiment("baseline")
    >>> PlanBuilder().with_experiment(experiment).load_collection([1, 2]).collect()
    [1, 2]
    >>> experiment.jobs[0]["operators"][0]["actual_rows"]
    2
    """

    def __init__(self, id: str) -> None:
        self.id = id
        #: For each job, its times by stage and its rows by operator.
        self.jobs: list[dict[str, Any]] = []

    def add(self, explanation: Explanation) -> None:
        fields = explanation.to_dict()
        operators = [{key: op[key] for key in _OF_AN_OPERATOR} for op in fields["operators"]]
        self.jobs.append({**{key: fields[key] for key in _OF_A_JOB}, "operators": operators})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the measurements as JSON."""
        text = json.dumps({"version": _VERSION, "id": str(self.id), "jobs": self.jobs}, indent=1)
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(text, encoding="utf-8")
        except OSError as error:
            raise StorageError(
                f"Cannot save the experiment to {path}: {error}. Pass a writable path."
            ) from error
