"""One job's use of a session: its code, what it holds in Spark's memory, and its cancellation."""

from __future__ import annotations

import contextlib
import functools
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.platforms.spark import internals
from wayang_airflow.platforms.spark.sessions import Cluster, has_ended
from wayang_airflow.platforms.spark.settings import is_local
from wayang_airflow.platforms.spark.shipping import Shipper
from wayang_airflow.platforms.spark.site import SparkSite
from wayang_airflow.platforms.spark.worker import Code

#: Larger code is broadcast, so that it is not sent again with every task.
_LARGEST_INLINE = 1 << 18
_INTERRUPT_SECONDS = 0.2
_EXECUTORS_SECONDS = 45

Release = Callable[[], object]


class SparkJob:
    def __init__(self, env: JobEnvironment, cluster: Cluster, session: Any, site: SparkSite) -> None:
        self.env, self.session, self.site = env, session, site
        self.is_connect = cluster.is_connect
        self.cluster = cluster
        self._tag = f"wayang-{uuid.uuid4().hex}"
        self._held: dict[Release, None] = {}
        self._new_holds: list[Release] = []
        self._broadcasts: list[Any] = []
        self._inside = threading.local()
        self._patience = threading.Timer(_EXECUTORS_SECONDS, self._warn_if_waiting)
        self._patience.daemon = True
        if not (self.is_connect or is_local(cluster.address)):
            self._patience.start()

    @functools.cached_property
    def shipper(self) -> Shipper:
        return Shipper(self.env, self.cluster, self.session)

    @functools.cached_property
    def cores(self) -> int:
        """A cluster's executors may still be on their way when the session has started."""
        return max(self.site.cores, self.cluster.cores() or 1)

    def code(self, stage: Any, what: str, broadcast: bool = False) -> Code:
        pickled = self.shipper.dumps(stage, what)
        if self.is_connect or not (broadcast or len(pickled) > _LARGEST_INLINE):
            return Code(pickled)
        variable = self.session.sparkContext.broadcast(pickled)
        # Kept data still names the broadcasts that made it, so they can be destroyed only at the end.
        self.hold(variable.unpersist)
        self._broadcasts.append(variable)
        return Code(variable)

    def hold(self, release: Release) -> None:
        self._held[release] = None
        self._new_holds.append(release)

    def take_holds(self) -> tuple[Release, ...]:
        """What has been held since the last call."""
        holds, self._new_holds = tuple(self._new_holds), []
        return holds

    def release(self, holds: Iterable[Release]) -> None:
        for release in holds:
            if release in self._held:
                del self._held[release]
                release()

    def close(self) -> None:
        self._patience.cancel()
        if not has_ended(self.cluster):
            self.release(list(self._held))
            while self._broadcasts:
                self._broadcasts.pop().destroy()

    @contextlib.contextmanager
    def cancellable(self) -> Iterator[None]:
        """The Spark jobs that this thread starts in the block stop when our job is cancelled."""
        if getattr(self._inside, "block", False):
            yield
            return
        ended = threading.Event()

        def interrupt() -> None:
            threading.Thread(target=self._interrupt_until, args=(ended,), daemon=True).start()

        with self.env.cancellation.interrupting(interrupt), self._tagged():
            self._inside.block = True
            try:
                yield
            finally:
                self._inside.block = False
                ended.set()

    def _warn_if_waiting(self) -> None:
        """Spark waits for ever, and says so only in its own log. The driver counts as one executor."""
        context = internals.java_context(self.session)
        if context is not None and len(context.sc().statusTracker().getExecutorInfos()) < 2:
            self.env.warn(
                f"Spark on {self.cluster.address} has given this job no executor in {_EXECUTORS_SECONDS} s. "
                "Check that it has free cores and spark.executor.memory, and that workers can reach "
                "spark.driver.host."
            )

    def _interrupt_until(self, ended: threading.Event) -> None:
        """Again and again, since the next Spark job may not have started yet."""
        while not ended.is_set() and self.cluster.is_running:
            if self.is_connect:
                self.session.interruptTag(self._tag)
            else:
                self.session.sparkContext.cancelJobsWithTag(self._tag)
            ended.wait(_INTERRUPT_SECONDS)

    @contextlib.contextmanager
    def _tagged(self) -> Iterator[None]:
        if self.is_connect:
            self.session.addTag(self._tag)
            try:
                # Checkpoints and Spark ML look for the thread's active session.
                with internals.connect_activated(self.session):
                    yield
            finally:
                self.session.removeTag(self._tag)
            return
        context = self.session.sparkContext
        wanted = {
            "spark.job.tags": self._tag,
            "spark.job.interruptOnCancel": "true",
            "spark.job.description": self.env.job_name,
        }
        found = {key: context.getLocalProperty(key) for key in wanted}
        for key, value in wanted.items():
            context.setLocalProperty(key, value)
        # Spark ML, and our own calls below the Python API, look for the thread's active session.
        internals.activate(self.session)
        try:
            yield
        finally:
            for key, value in found.items():
                context.setLocalProperty(key, value)
            internals.activate(self.cluster.root)
