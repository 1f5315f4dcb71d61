"""Everything that one job may ask of its surroundings."""

from __future__ import annotations

import logging
import threading
import time
import uuid
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from wayang_airflow.core import privacy, secrets
from wayang_airflow.core.cancellation import Cancellation
from wayang_airflow.core.configuration import Configuration
from wayang_airflow.core.connections import Connections
from wayang_airflow.core.errors import ConfigurationError
from wayang_airflow.core.properties import job, local
from wayang_airflow.core.scratch import Scratch
from wayang_airflow.core.task_runs import TaskContext

log = logging.getLogger("wayang_airflow")

T = TypeVar("T")


class Resources:
    """Things made once and shared, such as clients and sessions, with their clean-up."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}
        self._cleanup = ExitStack()
        self._lock = threading.RLock()

    def get(self, key: Hashable, make: Callable[[], T], close: Callable[[T], object] | None = None) -> T:
        with self._lock:
            if key not in self._made:
                self._made[key] = make()
                if close is not None:
                    self._cleanup.callback(close, self._made[key])
            return self._made[key]

    def __contains__(self, key: Hashable) -> bool:
        return key in self._made

    def close(self) -> None:
        """Close in reverse order of making. They are made again if asked for later."""
        with self._lock:
            self._made.clear()
            self._cleanup.close()


@dataclass(eq=False)
class Attempt:
    """One try of a task; outside Airflow, one context. Of two attempts, the later `started_ns` is newer."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    started_ns: int = field(default_factory=time.time_ns)
    #: What Airflow calls it, under each run key that it was given.
    tasks: dict[str, TaskContext] = field(default_factory=dict)
    #: Shared by all its contexts.
    resources: Resources = field(default_factory=Resources)
    #: What is left to do once it has ended well, by target. None if nobody will say when it has.
    at_success: dict[str, Callable[[], None]] | None = None
    has_failed_job: bool = False

    @contextmanager
    def running(self) -> Iterator[None]:
        if self.at_success is not None:  # the task's own end counts, not that of a context within it
            yield
            return
        pending: dict[str, Callable[[], None]] = {}
        self.at_success = pending
        try:
            yield
        finally:
            self.at_success = None
        if not self.has_failed_job:
            for action in pending.values():
                action()


@dataclass
class JobEnvironment:
    """Lives on the driver for one job. Never pickle it: it holds connections."""

    configuration: Configuration = field(default_factory=Configuration)
    connections: Connections = field(default_factory=Connections)
    job_name: str = "job"
    attempt: Attempt = field(default_factory=Attempt)
    #: Closed with the context, so shared by its jobs: a Spark session, a catalog, a store's client.
    context_resources: Resources = field(default_factory=Resources)
    #: Closed when the job ends, however it ends.
    job_resources: Resources = field(default_factory=Resources)
    cancellation: Cancellation = field(default_factory=Cancellation)
    #: Paths from `with_udf_files`, and objects from `with_udf_modules_of`.
    udf_files: tuple[str, ...] = ()
    udf_objects: tuple[Any, ...] = ()
    #: Whether sources may guess their types from a sample. False once a guess has been wrong.
    may_guess: bool = True
    #: Whether a function has given what its plan did not foresee, so that a refresh must run it as written.
    has_misfits: bool = False
    #: The job's Sinks.
    sinks: tuple[Any, ...] = ()
    warnings: list[str] = field(default_factory=list)
    #: Called once every stage has run and every write is prepared; never when a job is only explained.
    before_commits: list[Callable[[], None]] = field(default_factory=list)
    #: `evaluate(batch, bound_expression)` gives an Arrow array with a value for each row.
    #: It lends the local engine to sinks, which may not import it.
    evaluate: Callable[[Any, Any], Any] = field(init=False, repr=False)
    #: `run_write(write_operator)` runs a further plan, and gives its writer's reports. It lends the optimizer
    #: and the platforms to sinks. None once the job has ended.
    run_write: Callable[[Any], list[Any]] | None = field(default=None, init=False, repr=False)
    #: Gives the job's SparkSession, where Spark is allowed. It lends Hadoop's client to the HDFS store.
    spark_session: Callable[[], Any] | None = None

    @property
    def run_key(self) -> str | None:
        return job.RUN_KEY.read(self.configuration)

    @property
    def task(self) -> TaskContext | None:
        return self.attempt.tasks.get(self.run_key or "")

    def warn(self, message: str, value: Any = None) -> None:
        """Put a warning in the log and the explanation, once. `value` is the data that it is about."""
        if value is not None and job.SHOW_VALUES.read(self.configuration):
            message = privacy.revealed(message, value)
        message = secrets.redact(message)
        if message not in self.warnings:
            self.warnings.append(message)
            log.warning("%s", message)

    def scratch_directory(self) -> str:
        """A private folder for spilled data, removed when the job ends."""
        return self.job_resources.get("scratch", self._make_scratch, Scratch.close).path

    def _make_scratch(self) -> Scratch:
        try:
            return Scratch(local.SPILL_DIRECTORY.read(self.configuration))
        except OSError as error:
            raise ConfigurationError(
                f"Cannot make a scratch folder: {error}. Set {local.SPILL_DIRECTORY.key} to a writable one."
            ) from error
