"""`@task.wayang`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from airflow.sdk.bases.decorator import DecoratedOperator, TaskDecorator, task_decorator_factory

from wayang_airflow.provider.arguments import signature_without_plan
from wayang_airflow.provider.operators import WayangOperator


class _WayangDecoratedOperator(DecoratedOperator, WayangOperator):  # type: ignore[misc]
    custom_operator_name = "@task.wayang"
    template_fields = WayangOperator.template_fields
    template_fields_renderers = WayangOperator.template_fields_renderers

    def __init__(self, *, python_callable: Any, op_args: Any, op_kwargs: Any, **kwargs: Any) -> None:
        # Airflow checks the DAG's call against the signature, and the DAG does not pass `plan`.
        as_called = functools.update_wrapper(functools.partial(python_callable), python_callable)
        as_called.__signature__ = signature_without_plan(python_callable)  # type: ignore[attr-defined]
        super().__init__(
            python_callable=as_called,
            op_args=op_args,
            op_kwargs=op_kwargs,
            kwargs_to_upstream={
                "python_callable": python_callable,
                "op_args": op_args,
                "op_kwargs": op_kwargs,
            },
            **kwargs,
        )


def wayang_task(
    python_callable: Callable[..., Any] | None = None,
    multiple_outputs: bool | None = None,
    *,
    wayang_conn_id: str | None = None,
    spark_conn_id: str | None = None,
    platforms: Sequence[str] | str | None = None,
    config: Mapping[str, Any] | None = None,
    run_key: str | None = None,
    explain_only: bool | str | None = None,
    **kwargs: Any,
) -> TaskDecorator:
    """Make a task of a function that takes a `plan`. It has the options of `WayangOperator`.

    >>> @task.wayang(platforms=["local", "spark"])
    ... def count_lines(plan, url):
    ...     return plan.read_text_file(url).count().collect()[0]
    """
    options = {
        "wayang_conn_id": wayang_conn_id,
        "spark_conn_id": spark_conn_id,
        "platforms": platforms,
        "config": config,
        "run_key": run_key,
        "explain_only": explain_only,
    }
    return task_decorator_factory(
        python_callable=python_callable,
        multiple_outputs=multiple_outputs,
        decorated_operator_class=_WayangDecoratedOperator,
        # One that is not given is left to the DAG's default_args.
        **{name: value for name, value in options.items() if value is not None},
        **kwargs,
    )
