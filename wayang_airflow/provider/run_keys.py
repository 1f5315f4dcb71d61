"""What makes a task's tries one run, and which tick of its schedule that run stands for."""

from __future__ import annotations

import datetime
import itertools
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from wayang_airflow.core.errors import ConfigurationError
from wayang_airflow.core.task_runs import TaskContext, TaskRun
from wayang_airflow.provider import supervisor
from wayang_airflow.provider.reporting import XCOM_KEY

_TICKS_SAMPLED = 8


def task_context(
    context: Mapping[str, Any], deployment: str, deployment_source: str, run_key: Any
) -> TaskContext:
    ti, dag_run, dag = context["ti"], context["dag_run"], context.get("dag")
    if run_key is not None and str(run_key).strip() in ("", "None"):
        raise ConfigurationError(
            f"The run_key of task {ti.task_id} rendered as {run_key!r}, which would not tell runs apart. "
            "Give it a value in every run, or leave it out to use the run id."
        )
    moment = context.get("logical_date")
    run_type = getattr(dag_run.run_type, "value", dag_run.run_type)
    day = context.get("ds") or dag_run.run_after.astimezone(datetime.UTC).date().isoformat()
    if moment is None:
        period = ti.run_id if run_type == "asset_triggered" else None
    else:
        is_daily = _is_at_most_daily(getattr(dag, "timetable", None), moment)
        period = day if is_daily else moment.astimezone(datetime.UTC).isoformat()
    is_unscheduled = not getattr(getattr(dag, "timetable", None), "can_be_scheduled", False)
    if is_unscheduled and run_key is not None and run_type == "manual":
        period = None  # the key is all that says which runs are one
    map_index = -1 if ti.map_index is None else ti.map_index
    key = None if run_key is None else str(run_key)
    run = TaskRun(
        deployment,
        ti.dag_id,
        ti.task_id,
        ti.run_id,
        map_index,
        key,
        day,
        period,
        run_type == "manual",
        deployment_source,
    )
    task_ids = frozenset(getattr(dag, "task_ids", None) or [ti.task_id])
    map_count = _map_count(ti) if map_index >= 0 else None
    if ti.try_number == 1 or (task := context.get("task")) is None:
        return TaskContext(run, ti.try_number, task_ids, map_count)
    read_upstream = frozenset(_read_by(ti, task.upstream_task_ids))
    downstream = frozenset(task.get_flat_relative_ids(upstream=False))
    return TaskContext(run, ti.try_number, task_ids, map_count, read_upstream, downstream)


def _is_at_most_daily(timetable: Any, around: datetime.datetime) -> bool:
    """Whether the schedule ticks, and never twice in a day. That is not known of a custom timetable."""
    timetable = getattr(timetable, "timetable", timetable)  # the time of an AssetOrTimeSchedule
    delta = getattr(timetable, "delta", None) or getattr(timetable, "_delta", None)
    if delta is not None:
        return bool(around + delta >= around + datetime.timedelta(days=1))
    expression = getattr(timetable, "expression", None) or getattr(timetable, "_expression", None)
    if not isinstance(expression, str):
        return False
    from croniter import croniter

    ticks = croniter(expression, around.replace(tzinfo=None))
    days = [tick.date() for tick in itertools.islice(ticks.all_next(datetime.datetime), _TICKS_SAMPLED)]
    return len(set(days)) == len(days)


def _map_count(ti: Any) -> int | None:
    """Airflow marks the instances that a task no longer has as removed, before any of the others runs."""

    def count(**states: list[str]) -> int:
        ask = ti.get_ti_count
        return supervisor.ask(
            lambda: ask(dag_id=ti.dag_id, task_ids=[ti.task_id], run_ids=[ti.run_id], **states)
        )

    present = count() - count(states=["removed"])
    return present if present > ti.map_index else None


def _read_by(ti: Any, task_ids: Iterable[str]) -> Iterator[str]:
    """What these tasks read and did not write, by their explanations. A mapped one gives no watermark."""
    for task_id in task_ids:
        jobs = supervisor.ask(partial(ti.xcom_pull, task_ids=task_id, key=XCOM_KEY, map_indexes=-1)) or ()
        ends = [{end["target"] for job in jobs for end in job.get(kind, ())} for kind in ("sources", "sinks")]
        yield from (target.rstrip("/") for target in ends[0] - ends[1])
