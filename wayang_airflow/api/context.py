"""The context that jobs run in, and the built-in plugins."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, Self

from wayang_airflow.api import arguments
from wayang_airflow.core.configuration import Configuration
from wayang_airflow.core.connections import ConnectionLookup, Connections
from wayang_airflow.core.errors import explains_misuse
from wayang_airflow.execution.run.platform_choice import find_platform
from wayang_airflow.execution.run.session import Session
from wayang_airflow.platforms.base import Plugin


@explains_misuse
class WayangContext:
    """Properties, connections and platforms for any number of jobs. Outside Airflow it is one attempt.

    `connections` maps an id to a dict in Airflow's JSON form, or is a function from id to such a dict.

    >>> with WayangContext().with_plugin(Local.basic_plugin()) as context:
    ...     PlanBuilder(context).load_collection([1]).collect()
    [1]
    """

    def __init__(
        self,
        configuration: Configuration | Mapping[str, Any] | None = None,
        connections: Mapping[str, Mapping[str, Any]] | ConnectionLookup | None = None,
    ) -> None:
        # A copy, so that a plugin or a task's run key never leaks into another context.
        self._session = Session(
            Configuration(configuration), None if connections is None else Connections(connections)
        )
        self._entered = ExitStack()

    @property
    def configuration(self) -> Configuration:
        """The context's own copy. Changes apply to the jobs that start afterwards."""
        return self._session.configuration

    def with_plugin(self, plugin: Plugin) -> Self:
        """Add a plugin. Once one names a platform, only the plugins' platforms are used."""
        if not isinstance(plugin, Plugin):
            raise arguments.refuse(
                "with_plugin", f"takes a plugin such as Spark.basic_plugin(), not {plugin!r}."
            )
        plugin.configure(self.configuration)
        self._session.platforms.update({platform.name: platform for platform in plugin.platforms})
        return self

    def close(self) -> None:
        """Stop the Spark session and close the clients that this context's jobs started."""
        self._session.close()

    def __enter__(self) -> Self:
        self._entered.callback(self.close)
        self._entered.enter_context(self._session.attempt.running())
        return self

    def __exit__(self, *exception: Any) -> None:
        self._entered.__exit__(*exception)


def session_of(context: WayangContext) -> Session:
    return context._session


@explains_misuse
class Local:
    """This process: DuckDB for columns, and Python for functions that do not translate."""

    platform = "local"

    @classmethod
    def basic_plugin(cls) -> Plugin:
        return _plugin(cls.platform)


@explains_misuse
class Spark:
    """Spark, classic or Connect. With no connection or master it runs on this machine."""

    platform = "spark"

    @classmethod
    def basic_plugin(cls) -> Plugin:
        return _plugin(cls.platform)


@explains_misuse
class Postgres:
    """Lets filters, joins and aggregates over PostgreSQL tables run inside the database."""

    platform = "postgres"

    @classmethod
    def plugin(cls) -> Plugin:
        return _plugin(cls.platform)


def _plugin(name: str) -> Plugin:
    return Plugin(find_platform(name, {}, "a plugin"))
