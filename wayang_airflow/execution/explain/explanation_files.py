"""Writes explanations as files, which `wayang show` reads."""

from __future__ import annotations

import datetime
import json
import re
import uuid

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import WayangError
from wayang_airflow.core.properties import job
from wayang_airflow.execution.explain.explanation import Explanation
from wayang_airflow.storage.stores import locate


def save_explanation(explanation: Explanation, env: JobEnvironment) -> None:
    """A failure is a warning: the job's own outcome is settled by now."""
    directory = job.EXPLAIN_DIRECTORY.read(env.configuration)
    now = datetime.datetime.now(datetime.UTC)
    name = re.sub(r"[^\w.-]+", "_", env.job_name).strip(".")[:80]
    try:
        target = locate(directory, env) / f"{name}-{now:%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}.json"
        target.store.put(target.key, json.dumps(explanation.to_dict(), indent=1).encode())
    except (WayangError, OSError) as error:
        env.warn(f"The explanation was not saved: {error} Check {job.EXPLAIN_DIRECTORY.key}.")
