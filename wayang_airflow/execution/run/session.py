"""What the jobs of one context share."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from wayang_airflow.core.cancellation import Cancellation
from wayang_airflow.core.configuration import Configuration
from wayang_airflow.core.connections import Connections
from wayang_airflow.core.environment import Attempt, Resources
from wayang_airflow.execution.explain.listeners import JobListener
from wayang_airflow.execution.explain.progress import ProgressListener
from wayang_airflow.execution.run.unrun_checks import UnrunChecks
from wayang_airflow.platforms.base import Platform

if TYPE_CHECKING:
    from wayang_airflow.execution.explain.explanation import Explanation
    from wayang_airflow.optimizer.implementation import PlanImplementation

#: Called with every new session. An Airflow task adopts the contexts that its code makes this way.
observers: list[Callable[[Session], None]] = []


class Session:
    def __init__(self, configuration: Configuration, connections: Connections | None) -> None:
        self.configuration = configuration
        self.connections_given = connections is not None
        self.connections = connections or Connections()
        self.attempt = Attempt()
        #: Stops the running jobs, and any later ones.
        self.cancellation = Cancellation()
        self.resources = Resources()
        #: The platforms of the context's plugins, by name.
        self.platforms: dict[str, Platform] = {}
        self.explanations: list[Explanation] = []
        self.unrun_checks = UnrunChecks()
        #: Copied into the explanation of each job.
        self.warnings: list[str] = []
        self.listeners: list[JobListener] = [ProgressListener()]
        #: Each gets a finished job's plan, costed at its true counts, and the milliseconds that it ran.
        self.run_observers: list[Callable[[PlanImplementation, float], None]] = []
        # A context that nobody closes must still stop what it started.
        weakref.finalize(self, self.resources.close)
        for observer in observers:
            observer(self)

    def close(self) -> None:
        self.resources.close()
