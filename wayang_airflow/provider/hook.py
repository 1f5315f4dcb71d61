"""The hook: a context that knows Airflow's connections, in any task."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseHook, get_current_context

from wayang_airflow.core import secrets
from wayang_airflow.core.errors import WayangError

if TYPE_CHECKING:
    from wayang_airflow.api.context import WayangContext
    from wayang_airflow.api.plan_builder import PlanBuilder
    from wayang_airflow.provider.settings import TaskOptions


class WayangHook(BaseHook):
    """Gives plans to any task, with Airflow's connections, a run key and the `wayang_explanation` XCom.

    >>> @task
    ... def count_lines():
    ...     plan = WayangHook().plan_builder()
    ...     return plan.read_text_file("s3://lake@raw/log.txt").count().collect()[0]

    :param wayang_conn_id: a `wayang` connection with properties; `wayang_default` if there is one.
    :param spark_conn_id: a `spark` or `spark_connect` connection; with none, Spark runs on this machine.
    """

    conn_name_attr = "wayang_conn_id"
    default_conn_name = "wayang_default"
    conn_type = "wayang"
    hook_name = "Wayang"

    def __init__(self, wayang_conn_id: str | None = None, spark_conn_id: str | None = None) -> None:
        super().__init__()
        self.wayang_conn_id = wayang_conn_id
        self.spark_conn_id = spark_conn_id
        self._context: WayangContext | None = None
        self._task_try: Any = None

    def get_conn(self) -> WayangContext:
        """The hook's context. Every call within one try of a task gives the same one."""
        from wayang_airflow.provider.task_try import TaskTry

        airflow_context = _airflow_context()
        task_try = None if airflow_context is None else TaskTry.of(airflow_context)
        if self._context is None or self._task_try is not task_try:
            self._context = task_try.context_for_hook(self._options()) if task_try else self._plain_context()
            self._task_try = task_try
        return self._context

    def plan_builder(self, job_name: str | None = None) -> PlanBuilder:
        """A PlanBuilder on the hook's context. In a task, its jobs are named after the task."""
        from wayang_airflow.api.plan_builder import PlanBuilder

        context = self.get_conn()
        return PlanBuilder(context, job_name or (self._task_try and self._task_try.job_name))

    def test_connection(self) -> tuple[bool, str]:
        """Run a tiny job, set up as a task's would be, on local and on Spark where that is asked for."""
        from wayang_airflow.api.context import Local, session_of
        from wayang_airflow.api.plan_builder import PlanBuilder
        from wayang_airflow.core.properties import job, spark
        from wayang_airflow.execution.run.platform_choice import DEFAULT_PLATFORMS

        try:
            with self._plain_context() as context:
                configuration = session_of(context).configuration
                unnamed = DEFAULT_PLATFORMS if spark.CONNECTION.read(configuration) else ()
                asked = job.PLATFORMS.read(configuration) or unnamed
                tried = [name for name in asked if name in DEFAULT_PLATFORMS] or [Local.platform]
                for name in tried:
                    numbers = PlanBuilder(context, "connection test").load_collection([1, 2, 3])
                    numbers.count().with_target_platforms(name).collect()
        except WayangError as error:
            return False, secrets.redact(str(error))
        return True, f"A test job ran on {' and '.join(tried)}."

    def _options(self) -> TaskOptions:
        from wayang_airflow.provider.settings import TaskOptions

        return TaskOptions(self.wayang_conn_id, self.spark_conn_id)

    def _plain_context(self) -> WayangContext:
        from wayang_airflow.provider.task_try import context_outside_tasks

        return context_outside_tasks(self._options())


def _airflow_context() -> Any:
    try:
        return get_current_context()
    except RuntimeError:  # how Airflow says that no task is running
        return None
