"""Gathers a task's properties. Each layer overrides the ones before it."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from wayang_airflow.core.configuration import Configuration
from wayang_airflow.core.connections import Connections
from wayang_airflow.core.errors import ConfigurationError, suggest
from wayang_airflow.core.properties import base, job, spark
from wayang_airflow.provider import supervisor
from wayang_airflow.provider.compat import conf
from wayang_airflow.provider.named_model import use_named_model
from wayang_airflow.provider.option_names import OPTIONS, TASK_ONLY, property_key

log = logging.getLogger("wayang_airflow")

DEFAULT_CONNECTION = "wayang_default"

_UNLESS_NAMED = ("local", "spark")


@dataclass(frozen=True)
class TaskOptions:
    """What the task's author wrote, with templates rendered."""

    wayang_conn_id: str | None = None
    spark_conn_id: str | None = None
    platforms: Any = None
    config: Mapping[str, Any] | Configuration | None = None
    run_key: Any = None
    explain_only: Any = None


class PlatformLimits:
    """Who last limited a task's platforms, and which ones its author allows."""

    def __init__(self) -> None:
        self.by: str | None = None
        self.names: tuple[str, ...] = ()
        self.at_most: tuple[str, ...] = _UNLESS_NAMED

    def note(self, configuration: Configuration, who: str) -> None:
        if (names := job.PLATFORMS.read(configuration)) != self.names:
            self.by, self.names = who, names


def configuration_for(
    options: TaskOptions,
    connections: Connections,
    context: Mapping[str, Any] | None,
    warn: Callable[[str], None] = log.warning,
    limits: PlatformLimits | None = None,
) -> Configuration:
    """The properties for a task, or, with no Airflow context, for a hook outside any task."""
    configuration, limits = Configuration(), limits or PlatformLimits()
    _apply_airflow_config(configuration)
    limits.note(configuration, "the [wayang] section of Airflow's config")
    _apply_connection(configuration, _given(options.wayang_conn_id), connections)
    limits.note(configuration, f'the connection "{_given(options.wayang_conn_id) or DEFAULT_CONNECTION}"')
    _apply_options(configuration, options)
    limits.note(configuration, "the task's options")
    limits.at_most = limits.names or _UNLESS_NAMED
    use_named_model(configuration)
    if conn_id := spark.CONNECTION.read(configuration):
        connections.get(conn_id, needed_for="Spark")
    if context is not None:
        _apply_run(configuration, context, warn, limits)
        if job.RUN_KEY.read(configuration) is None or options.run_key is not None:
            configuration.set_property(
                job.RUN_KEY.key, _run_key(configuration, options.run_key, context["ti"])
            )
    return configuration


def _given(value: Any) -> Any:
    """A template of an unset parameter renders as "None" or as nothing."""
    return None if value in (None, "", "None") else value


@contextmanager
def _reading(place: str) -> Iterator[None]:
    try:
        yield
    except ConfigurationError as error:
        raise ConfigurationError(f"In {place}: {error}") from None


def _set_shared(configuration: Configuration, key: str, value: Any) -> None:
    if value in (None, ""):
        return
    if key in TASK_ONLY:
        raise ConfigurationError(
            f"{key} would give every run the same key, and each would replace the rows of the others. "
            "Set run_key on the task instead."
        )
    configuration.set_property(key, value)


def _apply_airflow_config(configuration: Configuration) -> None:
    with _reading("the [wayang] section of Airflow's config"):
        for name in conf.getsection("wayang") or ():
            key = property_key(name)
            if key is None:
                raise ConfigurationError(f'There is no option "{name}". {suggest(name, OPTIONS)}')
            _set_shared(configuration, key, conf.get("wayang", name))


def _apply_connection(configuration: Configuration, conn_id: str | None, connections: Connections) -> None:
    connection = (
        connections.get(conn_id, "wayang_conn_id") if conn_id else connections.find(DEFAULT_CONNECTION)
    )
    if connection is None:
        return
    with _reading(f'connection "{connection.conn_id}"'):
        if connection.conn_type not in ("wayang", "generic", ""):
            raise ConfigurationError(
                f'Its type is "{connection.conn_type}", but wayang_conn_id needs one of type "wayang".'
            )
        for name, value in connection.extra.items():
            if key := property_key(name):  # other extras are meant for other tools
                _set_shared(configuration, key, value)


def _apply_options(configuration: Configuration, options: TaskOptions) -> None:
    with _reading("the task's options"):
        own = Configuration(_given(options.config))
        for key, value in own.items():
            configuration.set_property(key, value)
        configuration.set_cost_model(own.cost_model)
        for key, value in (
            (spark.CONNECTION.key, options.spark_conn_id),
            (job.PLATFORMS.key, _names(options.platforms) or None),
            (job.EXPLAIN_ONLY.key, options.explain_only),
        ):
            if _given(value) is not None:
                configuration.set_property(key, value)


def _names(platforms: Any) -> str:
    """Comma-separated names from a list, from text, or from a list that a template turned into text."""
    if isinstance(platforms, str) and platforms.strip().startswith("["):
        platforms = [name.strip(" '\"") for name in platforms.strip(" []").split(",")]
    return ",".join(name for name in base.names(_given(platforms) or ()) if name != "none")


def _apply_run(
    configuration: Configuration,
    context: Mapping[str, Any],
    warn: Callable[[str], None],
    limits: PlatformLimits,
) -> None:
    ti = context["ti"]
    run_conf = context["dag_run"].conf or {}
    with _reading("wayang_explain_only of the run's conf"):
        # The trigger form always sends a value, so its "no" must not undo the author's "yes".
        if job.EXPLAIN_ONLY.read(Configuration({job.EXPLAIN_ONLY.key: run_conf.get("wayang_explain_only")})):
            configuration.set_property(job.EXPLAIN_ONLY.key, True)
    variable = f"wayang_platforms.{ti.dag_id}.{ti.task_id}"
    if asked := _names(supervisor.variable(variable)):
        _narrow(configuration, asked, f'The Variable "{variable}"')
        limits.note(configuration, f'the Variable "{variable}"')
        warn(f'The Variable "{variable}" keeps every run of this task on {asked}. Delete it when done.')
    elif asked := _names(run_conf.get("wayang_platforms")):
        _narrow(configuration, asked, "The run's wayang_platforms")
        limits.note(configuration, "the run's wayang_platforms")


def _narrow(configuration: Configuration, asked: str, who: str) -> None:
    allowed = job.PLATFORMS.read(configuration) or _UNLESS_NAMED
    left = [name for name in base.names(asked) if name in allowed]
    if not left:
        raise ConfigurationError(
            f'{who} asks for "{asked}", but this task allows only {" and ".join(allowed)}. '
            "It can only narrow the choice: change it, or the task's platforms option."
        )
    configuration.set_property(job.PLATFORMS.key, ",".join(left))


def _run_key(configuration: Configuration, run_key: Any, ti: Any) -> str:
    if run_key is not None and _given(str(run_key).strip()) is None:
        raise ConfigurationError(
            f"The run_key of task {ti.task_id} rendered as {run_key!r}, which would not tell runs apart. "
            "Give it a value in every run, or leave it out to use the run id."
        )
    run = ti.run_id if run_key is None else run_key
    map_index = -1 if ti.map_index is None else ti.map_index
    return f"{job.DEPLOYMENT.read(configuration)}/{ti.dag_id}/{ti.task_id}/{run}/{map_index}"
