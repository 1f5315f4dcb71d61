"""One try of a task, and what all of its contexts share: an attempt, a report and a way to stop."""

from __future__ import annotations

import logging
import os
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar

from wayang_airflow.api.context import WayangContext, session_of
from wayang_airflow.api.plan_builder import PlanBuilder
from wayang_airflow.core import secrets
from wayang_airflow.core.configuration import Configuration
from wayang_airflow.core.errors import CancelledError, NotFoundError
from wayang_airflow.core.properties import job
from wayang_airflow.execution.run import session as sessions
from wayang_airflow.provider import supervisor
from wayang_airflow.provider.compat import AirflowSkipException, TaskDeferred
from wayang_airflow.provider.reporting import Reporter
from wayang_airflow.provider.settings import PlatformLimits, TaskOptions, configuration_for
from wayang_airflow.provider.tries import Tries
from wayang_airflow.provider.trimming import Job, plain

log = logging.getLogger("wayang_airflow")

_STOPPED = "Airflow stopped the task"


def context_outside_tasks(options: TaskOptions) -> WayangContext:
    connections = supervisor.airflow_connections()
    context = WayangContext(configuration_for(options, connections, None))
    session_of(context).connections = connections
    return context


class TaskTry:
    _current: ClassVar[TaskTry | None] = None

    def __init__(self, context: Mapping[str, Any]) -> None:
        self._context = context
        self._connections = supervisor.airflow_connections()
        self._tries = Tries(context)
        self._reporter = Reporter(context, after_job=lambda: self._record("running"))
        self._limits = PlatformLimits()
        self._sessions: list[sessions.Session] = []
        self._warnings: list[str] = []
        self._stopped = False
        #: What a Wayang operator's options come to. None in any other task.
        self._configuration: Configuration | None = None

    @classmethod
    def of(cls, context: Mapping[str, Any]) -> TaskTry:
        """The try that `context` belongs to. Under `dag.test()` one process runs many, one after another."""
        if cls._current is None or cls._current._context["ti"] is not context["ti"]:
            cls._current = cls(context)
        return cls._current

    @property
    def job_name(self) -> str:
        return f"{self._context['ti'].dag_id}.{self._context['ti'].task_id}"

    @property
    def explain_only(self) -> bool:
        return self._configuration is not None and job.EXPLAIN_ONLY.read(self._configuration)

    def jobs(self) -> list[Job]:
        return self._reporter.jobs()

    def context_for_hook(self, options: TaskOptions) -> WayangContext:
        """A context in any task. In one that is not ours, no operator cancels or reports the jobs."""
        if self._configuration is None and not self._sessions:
            self._stop_on_sigterm()
            self._reporter.pushes_every_job = True
        return self._new_context(self._configuration_for(options))

    @contextmanager
    def running(self, options: TaskOptions) -> Iterator[PlanBuilder]:
        """Around a Wayang operator's work. Contexts that its function makes by hand join the try too."""
        self._reporter.pushes_every_job = False
        try:
            with ExitStack() as cleanup:
                self._record("running")
                self._configuration = self._configuration_for(options)
                cleanup.callback(self._close_sessions)
                plan = PlanBuilder(self._new_context(self._configuration), self.job_name)
                sessions.observers.append(self._adopt)
                cleanup.callback(sessions.observers.remove, self._adopt)
                cleanup.enter_context(self._tries.attempt.running())
                yield plan
                if self._stopped:
                    raise CancelledError(f"{_STOPPED}.")
                if not self.explain_only:
                    for session in self._sessions:
                        session.unrun_checks.require_none()
        except TaskDeferred:
            self._end("running", None)
            raise
        except BaseException as error:
            unwritten = self._misses_what_was_only_explained(error)
            self._end("skipped" if unwritten or isinstance(error, AirflowSkipException) else "failed", error)
            masked = secrets.redact_error(error)
            if unwritten:
                raise AirflowSkipException(
                    f"Explain only, and an input is not written yet: {masked}"
                ) from None
            if masked is not error:
                raise masked from masked.__cause__
            raise
        self._end("skipped" if self.explain_only else "succeeded", None)

    def stop(self) -> None:
        """Cancel the jobs that run, and any that would start. A signal handler calls this."""
        self._stopped = True
        for session in tuple(self._sessions):
            session.cancellation.cancel(_STOPPED)

    def warn_of_empty_interval(self) -> None:
        start, end = (self._context.get(f"data_interval_{edge}") for edge in ("start", "end"))
        if start is None or start != end:
            return
        self._warn(
            f"The task asks for the data interval, which is empty: it starts and ends at {start}. "
            'Airflow 3 gives "@daily" and cron schedules no interval. Schedule the DAG with '
            'CronDataIntervalTimetable("0 0 * * *", timezone="UTC"), or set '
            "[scheduler] create_cron_data_intervals = True."
        )

    def _warn(self, message: str) -> None:
        if message not in self._warnings:
            log.warning("%s", message)
            self._warnings.append(message)
            for session in self._sessions:
                session.warnings.append(message)

    def _configuration_for(self, options: TaskOptions) -> Configuration:
        # The operator's own options speak for the task, or else those of its first hook.
        limits = None if self._sessions else self._limits
        return configuration_for(
            options, self._connections, self._context, self._warn, limits, self._tries.attempt.tasks
        )

    def _misses_what_was_only_explained(self, error: BaseException) -> bool:
        """Whether an earlier task or job might have written the missing input, had it run."""
        follows = self._context["task"].upstream_task_ids or any(
            one["status"] == "planned" for one in self.jobs()
        )
        return self.explain_only and isinstance(error, NotFoundError) and bool(follows)

    def _new_context(self, configuration: Configuration) -> WayangContext:
        if self._configuration is configuration or self._configuration is None:
            self._reporter.xcom_bytes = job.XCOM_BYTES.read(configuration)
        context = WayangContext(configuration)
        self._adopt(session_of(context))
        return context

    def _adopt(self, session: sessions.Session) -> None:
        if session in self._sessions:
            return
        self._sessions.append(session)
        session.attempt = self._tries.attempt
        session.listeners.append(self._reporter)
        session.warnings.extend(self._warnings)
        if not session.connections_given:
            session.connections = self._connections
        for key in (job.RUN_KEY.key, job.ON_RERUN.key):
            if self._configuration is not None and not session.configuration.get_property(key):
                session.configuration.set_property(key, self._configuration.get_property(key))
        if self.explain_only:
            session.configuration.set_property(job.EXPLAIN_ONLY.key, True)
        if self._stopped:
            session.cancellation.cancel(_STOPPED)

    def _close_sessions(self) -> None:
        with ExitStack() as closing:
            for session in self._sessions:
                closing.callback(session.close)

    def _end(self, status: str, error: BaseException | None) -> None:
        self._reporter.push()
        self._record(status, error)

    def _record(self, status: str, error: BaseException | None = None) -> None:
        self._tries.record(
            status,
            self.jobs(),
            error,
            shows_values=self._configuration is not None and job.SHOW_VALUES.read(self._configuration),
            explain_only=any(job.EXPLAIN_ONLY.read(session.configuration) for session in self._sessions),
            limits=plain(vars(self._limits)),
        )

    def _stop_on_sigterm(self) -> None:
        """Airflow's own handler only calls `on_kill`, which does nothing in a plain `@task`."""
        if threading.current_thread() is not threading.main_thread():
            return
        previous, pid = signal.getsignal(signal.SIGTERM), os.getpid()
        if not callable(previous):
            return

        def stop_first(number: int, frame: Any) -> None:
            if os.getpid() == pid:
                self.stop()
            previous(number, frame)

        signal.signal(signal.SIGTERM, stop_first)
