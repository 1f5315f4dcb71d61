"""Lets others watch a job."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wayang_airflow.execution.explain.explanation import Explanation


class JobListener:
    """Called on the thread that started the job."""

    def on_planned(self, explanation: Explanation) -> None:
        """The plan is chosen, and nothing has run yet."""

    def on_progress(self, explanation: Explanation) -> None:
        """About once a second while the job runs."""

    def on_finished(self, explanation: Explanation) -> None:
        """The job succeeded or failed, or was only to be planned."""
