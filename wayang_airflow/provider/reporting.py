"""Reports a task's jobs to its log, its XCom and its outlets."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from wayang_airflow.core.properties.job import XCOM_BYTES
from wayang_airflow.execution.explain.explanation import Explanation
from wayang_airflow.execution.explain.listeners import JobListener
from wayang_airflow.provider import supervisor
from wayang_airflow.provider.assets import AssetEvents
from wayang_airflow.provider.compat import is_resumed
from wayang_airflow.provider.trimming import Job, plain, trimmed

log = logging.getLogger("wayang_airflow")

XCOM_KEY = "wayang_explanation"

# Each push writes all jobs so far to Airflow's database, so after the first ones they are spaced out.
_PUSHED_AT_ONCE = 20
_PUSH_SECONDS = 10.0


class Reporter(JobListener):
    """Listens to every context of one try. Jobs may run side by side, each reporting from its own thread."""

    def __init__(self, context: Mapping[str, Any], after_job: Callable[[], None]) -> None:
        self.xcom_bytes = XCOM_BYTES.default
        #: For a task that is not ours, where nobody knows which job is the last.
        self.pushes_every_job = False
        self._after_job = after_job
        self._ti = context["ti"]
        self._assets = AssetEvents(context)
        self._lock = threading.RLock()
        self._jobs: list[Job] = []
        if is_resumed(self._ti):
            self._jobs += supervisor.own_xcom(self._ti, XCOM_KEY) or []
            self._assets.add([sink for job in self._jobs for sink in job["sinks"]])
        #: Each thread's unfinished jobs, by position. A `foreach` function may start one within another.
        self._unfinished: dict[int, list[int]] = {}
        self._last_push = time.monotonic()

    def jobs(self) -> list[Job]:
        with self._lock:
            return list(self._jobs)

    def on_planned(self, explanation: Explanation) -> None:
        with self._lock:
            self._own_unfinished().append(len(self._jobs))
            self._jobs.append(plain(explanation.to_dict()))

    def on_progress(self, explanation: Explanation) -> None:
        with self._lock:
            if not self._own_unfinished():  # it is still being planned
                return
            position = self._own_unfinished()[-1]
            is_first = not self._jobs[position].get("running")
            if is_first:  # a task that is killed outright logs nothing later
                log.info(
                    "%s", Explanation({**explanation.to_dict(), "status": "running", "elapsed_ms": None})
                )
            if is_first or self._is_due():
                self._jobs[position] = {**plain(explanation.to_dict()), "running": True}
                self.push()

    def on_finished(self, explanation: Explanation) -> None:
        with self._lock:
            if not self._own_unfinished():  # it failed before it had a plan
                self.on_planned(explanation)
            position = self._own_unfinished().pop()
            was_shown = self._jobs[position].get("running")
            job = self._jobs[position] = plain(explanation.to_dict())
            log.info("%s", explanation)
            self._assets.add(job["sinks"])
            pushes = self.pushes_every_job or was_shown or position < _PUSHED_AT_ONCE or self._is_due()
            if pushes:
                self.push()
            if pushes or job["sinks"]:  # the task may be killed next, and its rows would go untold
                self._after_job()

    def push(self) -> None:
        with self._lock:
            value = trimmed(self._jobs, self.xcom_bytes)
            self._last_push = time.monotonic()
            supervisor.tell(f"the XCom {XCOM_KEY}", lambda: self._ti.xcom_push(XCOM_KEY, value))

    def _is_due(self) -> bool:
        return time.monotonic() > self._last_push + _PUSH_SECONDS

    def _own_unfinished(self) -> list[int]:
        return self._unfinished.setdefault(threading.get_ident(), [])
