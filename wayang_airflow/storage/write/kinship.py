"""How an earlier write is related to this one, whatever Airflow has called either."""

from __future__ import annotations

import enum
import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace

from wayang_airflow.core.task_runs import TaskContext, TaskRun

_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class Kinship(enum.Enum):
    #: An attempt of this run.
    OWN = enum.auto()
    #: An instance of this mapped task that it no longer has.
    DROPPED = enum.auto()
    #: A run with this run key that stands for another tick of the schedule.
    SHARED_KEY = enum.auto()
    #: Another run of this task for the same day, where no run key says whether it replaces or adds.
    SAME_DAY = enum.auto()
    #: Likely this run, under a name that its task or deployment no longer has.
    RENAMED = enum.auto()
    #: This run under another name, if its rows are the very same.
    LOOKALIKE = enum.auto()


def kinship(theirs: TaskRun, context: TaskContext) -> Kinship | None:
    ours = context.run
    if theirs.dag != ours.dag:
        is_alike = (theirs.deployment, theirs.task, theirs.period) == (
            ours.deployment,
            ours.task,
            ours.period,
        )
        return Kinship.LOOKALIKE if is_alike and ours.period and ours.key != ours.run_id else None
    as_run = _as_run(theirs, context)
    if as_run is None or (theirs.task != ours.task and theirs.task in context.task_ids):
        return None
    if theirs.deployment != ours.deployment:
        # Airflow takes a connection for absent while its secrets backend is down.
        if {theirs.deployment_source, ours.deployment_source} != {"connection", "default"}:
            return None
        return Kinship.RENAMED if context.try_number > 1 else Kinship.LOOKALIKE
    return as_run if _is_regrouped(theirs.task, ours.task) else Kinship.RENAMED


def _as_run(theirs: TaskRun, context: TaskContext) -> Kinship | None:
    """Were the two of one task."""
    ours = context.run
    is_same_period = ours.period is not None and theirs.period == ours.period
    if theirs.label != ours.label:
        if is_same_period and ours.key is None and theirs.key in (None, theirs.day):
            return Kinship.SAME_DAY
        if not (is_same_period and ours.key == ours.day and theirs.key is None):
            return None
    if theirs.map_index != ours.map_index:
        return Kinship.DROPPED if is_dropped(theirs, context) else None
    if theirs.run_id == ours.run_id or is_same_period or None in (theirs.period, ours.period):
        return Kinship.OWN
    # Whoever triggers a run by hand with another day's key means that day.
    is_meant = (theirs.is_manual or ours.is_manual) and theirs.day != ours.day
    return Kinship.OWN if is_meant else Kinship.SHARED_KEY


def is_task(dag: str, task: str, context: TaskContext) -> bool:
    """Whether this is the task, as it is called now or before it was moved into a group."""
    ours = context.run
    is_moved = task not in context.task_ids and _is_regrouped(task, ours.task)
    return dag == ours.dag and (task == ours.task or is_moved)


def is_shifted(theirs: TaskRun, context: TaskContext) -> bool:
    """Whether they are this instance's item, under the index that it had before the task was cleared."""
    ours = context.run
    is_repeated = context.try_number > 1 or theirs.map_count != ours.map_count
    if ours.item is None or theirs.item != ours.item or theirs.map_index == ours.map_index:
        return False
    return is_repeated and kinship(replace(theirs, map_index=ours.map_index), context) is Kinship.OWN


def is_dropped(theirs: TaskRun, context: TaskContext) -> bool:
    if (theirs.map_index < 0) != (context.run.map_index < 0):
        return True
    return context.run.map_count is not None and theirs.map_index >= context.run.map_count


def shelf(run_key: str, context: TaskContext | None) -> str:
    """The part of a ledger in which a run and all its kin are found."""
    label = run_key if context is None else context.run.label
    if context is not None and label == context.run.run_id:
        return context.run.day
    if _DAY.fullmatch(label):
        return label
    return hashlib.sha256(label.encode(errors="surrogatepass")).hexdigest()[:2]


def former_names(context: TaskContext) -> Iterator[Iterator[TaskRun]]:
    """For ledgers that know only keys: series of runs that are this one's, each up to its first gap."""
    run = context.run
    if _leaf(run.task) not in context.task_ids and "." in run.task:
        yield iter([replace(run, task=_leaf(run.task))])
    if context.run.map_count is not None:
        yield (replace(run, map_index=index) for index in range(context.run.map_count, 2**31))


def _is_regrouped(former: str, task_id: str) -> bool:
    """Whether the ids differ at most by groups that were added, or taken away. `eu.load` is no `us.load`."""
    fewer, more = sorted((set(former.split(".")), set(task_id.split("."))), key=len)
    return _leaf(former) == _leaf(task_id) and fewer <= more


def _leaf(task_id: str) -> str:
    """Without its task groups."""
    return task_id.rpartition(".")[2]
