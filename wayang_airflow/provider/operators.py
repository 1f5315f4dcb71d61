"""The operators. A DAG file imports this, so what only a running task needs is imported in `execute`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import BaseOperator

from wayang_airflow.core.errors import ConfigurationError, StorageError
from wayang_airflow.provider import arguments
from wayang_airflow.provider.compat import AirflowSkipException, conf
from wayang_airflow.provider.link import WayangLink

if TYPE_CHECKING:
    from wayang_airflow.api.plan_builder import PlanBuilder
    from wayang_airflow.api.table_handles import TableHandle
    from wayang_airflow.provider.settings import TaskOptions
    from wayang_airflow.provider.task_try import TaskTry

_OPTIONS = ("wayang_conn_id", "spark_conn_id", "platforms", "config", "run_key", "explain_only")


def _options_in(scope: Mapping[str, Any]) -> dict[str, Any]:
    return {name: scope[name] for name in _OPTIONS}


class BaseWayangOperator(BaseOperator):
    """Gives `run_plan` a PlanBuilder, and sees to XCom, the log, assets, lineage and stopping."""

    template_fields: Sequence[str] = _OPTIONS
    template_fields_renderers: ClassVar[dict[str, str]] = {"config": "json"}
    operator_extra_links = (WayangLink(),)
    ui_color = "#d7f0ec"

    _try: TaskTry | None = None
    _asks_for_interval = False

    def __init__(
        self,
        *,
        wayang_conn_id: str | None = None,
        spark_conn_id: str | None = None,
        platforms: Sequence[str] | str | None = None,
        config: Mapping[str, Any] | None = None,
        run_key: str | None = None,
        explain_only: bool | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.wayang_conn_id = wayang_conn_id
        self.spark_conn_id = spark_conn_id
        self.platforms = platforms
        self.config = config
        self.run_key = run_key
        self.explain_only = explain_only

    def run_plan(self, plan: PlanBuilder, context: Any) -> Any:
        """The task's work. What it returns goes to XCom."""
        raise NotImplementedError

    def execute(self, context: Any) -> Any:
        from wayang_airflow.provider.results import check_storable, for_xcom
        from wayang_airflow.provider.settings import TaskOptions
        from wayang_airflow.provider.task_try import TaskTry

        options = TaskOptions(**{name: getattr(self, name) for name in _OPTIONS})
        if not context or "ti" not in context:
            return self._execute_alone(options, context or {})
        self._try = task_try = TaskTry.of(context)
        with task_try.running(options) as plan:
            if self._asks_for_interval:
                task_try.warn_of_empty_interval()
            result = for_xcom(self.run_plan(plan, context), plan)
            # Another backend may hold what Airflow's own cannot.
            is_plain_xcom = conf.get("core", "xcom_backend").endswith(".BaseXCom")
            if self.do_xcom_push and is_plain_xcom and not task_try.explain_only:
                check_storable(result)
        if task_try.explain_only:
            raise AirflowSkipException("The plan was only explained; nothing was written.")
        return result

    def _execute_alone(self, options: TaskOptions, context: Any) -> Any:
        """`execute({})`, as in a unit test: there is no run to key writes by, and no XCom."""
        from wayang_airflow.api.plan_builder import PlanBuilder
        from wayang_airflow.provider.results import for_xcom
        from wayang_airflow.provider.task_try import context_outside_tasks

        with context_outside_tasks(options) as wayang:
            plan = PlanBuilder(wayang, self.task_id)
            return for_xcom(self.run_plan(plan, context), plan)

    def on_kill(self) -> None:
        if self._try is not None:
            self._try.stop()

    def render_template(self, content: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(content, str) and any(key in content for key in arguments.INTERVAL_KEYS):
            self._asks_for_interval = True
        return super().render_template(content, *args, **kwargs)

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        """OpenLineage also calls this for a task that failed."""
        from wayang_airflow.provider.lineage import operator_lineage

        return operator_lineage(self._try.jobs() if self._try else [])


class WayangOperator(BaseWayangOperator):
    """Calls a function with a ready `PlanBuilder` as `plan`, its arguments and the context keys it names.

    >>> def copy(plan, ds):
    ...     return plan.read_csv(f"s3://raw/{ds}.csv").write_parquet(f"s3://lake/day={ds}/")
    >>> WayangOperator(task_id="copy", python_callable=copy, spark_conn_id="spark_default")

    :param wayang_conn_id: a `wayang` connection with properties; `wayang_default` if there is one.
    :param spark_conn_id: a `spark` or `spark_connect` connection; with none, Spark runs on this machine.
    :param platforms: the names of the platforms that the optimizer may use.
    :param config: properties.
    :param run_key: stands for the run id in the key that lets a rerun replace its own rows.
    :param explain_only: plan the writes without running them, and end skipped.
    """

    template_fields: Sequence[str] = ("op_args", "op_kwargs", *_OPTIONS)
    template_fields_renderers: ClassVar[dict[str, str]] = {
        "op_args": "py",
        "op_kwargs": "py",
        "config": "json",
    }
    shallow_copy_attrs: Sequence[str] = ("python_callable", "op_kwargs")

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Sequence[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        wayang_conn_id: str | None = None,
        spark_conn_id: str | None = None,
        platforms: Sequence[str] | str | None = None,
        config: Mapping[str, Any] | None = None,
        run_key: str | None = None,
        explain_only: bool | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**_options_in(locals()), **kwargs)
        if not callable(python_callable):
            raise ConfigurationError(
                f"python_callable of task {self.task_id} must be a function that takes `plan`, "
                f"not {type(python_callable).__name__}."
            )
        if arguments.is_lazy(python_callable):
            raise ConfigurationError(
                f"The function of task {self.task_id} is async or a generator, so calling it would not run "
                "its plans. Make it a plain function."
            )
        self.python_callable = python_callable
        self.op_args = op_args or ()
        self.op_kwargs = op_kwargs or {}

    def run_plan(self, plan: PlanBuilder, context: Any) -> Any:
        if self._try is not None and arguments.asks_for_interval(self.python_callable):
            self._try.warn_of_empty_interval()
        return arguments.call_with_plan(self.python_callable, plan, self.op_args, self.op_kwargs, context)


class WayangSqlOperator(BaseWayangOperator):
    """Runs one SELECT over files and tables, and writes its result. It has `WayangOperator`'s options.

    >>> WayangSqlOperator(
    ...     task_id="late",
    ...     sql="SELECT carrier, count(*) AS late FROM flights WHERE dep_delay > $minutes GROUP BY 1",
    ...     tables={"flights": "s3://lake/flights/day={{ ds }}/"},
    ...     target="s3://lake/late/{{ ds }}.parquet",
    ...     parameters={"minutes": 15},
    ... )

    :param sql: the query in DuckDB's dialect, or the name of a `.sql` template file.
    :param tables: a URL for each name in the query. The suffix tells CSV and JSON from Parquet. In place
        of a URL, `{"url": ..., "format": "csv", "delimiter": ";"}` names the format and its reader's options,
        `{"catalog": "warehouse", "table": "marts.delays"}` an Iceberg table, and
        `{"conn_id": "shop", "table": "orders"}` a table of a database.
    :param target: a URL, or such a dict with the writer's options.
    :param parameters: values for `$name` in the query.
    :param mode: what a folder or table does with the data it has, as in its writer; so too `overwrite`.
    """

    template_fields: Sequence[str] = ("sql", "tables", "target", "parameters", "mode", *_OPTIONS)
    template_fields_renderers: ClassVar[dict[str, str]] = {
        "sql": "sql",
        "tables": "json",
        "parameters": "json",
        "config": "json",
    }
    template_ext: Sequence[str] = (".sql",)

    def __init__(
        self,
        *,
        sql: str,
        tables: Mapping[str, Any],
        target: Any,
        parameters: Mapping[str, Any] | None = None,
        mode: str | None = None,
        overwrite: bool = False,
        partition_by: Sequence[str] | None = None,
        wayang_conn_id: str | None = None,
        spark_conn_id: str | None = None,
        platforms: Sequence[str] | str | None = None,
        config: Mapping[str, Any] | None = None,
        run_key: str | None = None,
        explain_only: bool | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**_options_in(locals()), **kwargs)
        self.sql = sql
        self.tables = tables
        self.target = target
        self.parameters = parameters
        self.mode = mode
        self.overwrite = overwrite
        self.partition_by = partition_by

    def run_plan(self, plan: PlanBuilder, context: Any) -> Any:
        from wayang_airflow.provider import datasets

        tables = datasets.read_tables(plan, self.tables)
        options = {"mode": self.mode, "overwrite": self.overwrite, "partition_by": self.partition_by}
        return datasets.write_target(plan.sql(self.sql, self.parameters, **tables), self.target, options)


class WayangMaintainOperator(BaseWayangOperator):
    """Compacts tables, expires their old versions and removes their orphan files, beside any writers.

    It has `WayangOperator`'s options, and returns each table's counts. A table that fails does not keep
    the others from their turn.

    >>> WayangMaintainOperator(
    ...     task_id="upkeep",
    ...     tables=["s3://lake/events", {"catalog": "warehouse", "table": "marts.delays"}],
    ... )

    :param tables: as in `WayangSqlOperator`. A plain URL is a Delta table's.
    :param compact: whether to merge small files.
    :param expire_older_than: as in `expire`, and so is `keep_last`. None leaves every version.
    :param orphans_older_than: as in `remove_orphans`. None leaves every orphan.
    """

    template_fields: Sequence[str] = ("tables", *_OPTIONS)
    template_fields_renderers: ClassVar[dict[str, str]] = {"tables": "json", "config": "json"}

    def __init__(
        self,
        *,
        tables: Sequence[Any] | Mapping[str, Any],
        compact: bool = True,
        expire_older_than: timedelta | None = timedelta(days=7),
        keep_last: int = 1,
        orphans_older_than: timedelta | None = timedelta(days=3),
        wayang_conn_id: str | None = None,
        spark_conn_id: str | None = None,
        platforms: Sequence[str] | str | None = None,
        config: Mapping[str, Any] | None = None,
        run_key: str | None = None,
        explain_only: bool | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**_options_in(locals()), **kwargs)
        self.tables = tables
        self.compact = compact
        self.expire_older_than = expire_older_than
        self.keep_last = keep_last
        self.orphans_older_than = orphans_older_than

    def run_plan(self, plan: PlanBuilder, context: Any) -> Any:
        from wayang_airflow.provider import datasets

        results, failures = [], []
        for table in datasets.table_handles(plan, self.tables):
            try:
                results.append(self._maintain(table))
            except StorageError as error:
                self.log.error("%s", error)
                failures.append(error)
        if failures:
            raise failures[0]
        return results

    def _maintain(self, table: TableHandle) -> dict[str, Any]:
        result: dict[str, Any] = {"target": table.target}
        if self.compact:
            result["compact"] = table.compact()
        if self.expire_older_than is not None:
            result["expire"] = table.expire(self.expire_older_than, self.keep_last)
        if self.orphans_older_than is not None:
            result["remove_orphans"] = table.remove_orphans(self.orphans_older_than)
        return result
