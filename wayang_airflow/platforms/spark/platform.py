"""Spark as the optimizer sees it, and the way to start it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import PlatformError
from wayang_airflow.platforms.base import Description, Executor, Platform
from wayang_airflow.platforms.spark import engines
from wayang_airflow.platforms.spark.sessions import Lease
from wayang_airflow.platforms.spark.settings import read_settings
from wayang_airflow.platforms.spark.site import inspect_site


class SparkPlatform(Platform):
    name = "spark"

    def describe(self, env: JobEnvironment) -> Description:
        settings = read_settings(env)
        site = inspect_site(settings, Lease.key(settings) in env.context_resources)
        return Description(
            name=self.name,
            engines=engines.engines_of(site),
            conversions=engines.conversions_of(site),
            startup_ms=site.startup_ms,
            unavailable=site.unavailable,
            broadcast_channel=None if site.is_connect else engines.BROADCAST,
            details={"cores": site.cores},
            dataset_channel=engines.DATASET,
        )

    def lend(self, env: JobEnvironment, executor: Callable[[], Any]) -> None:
        env.spark_session = lambda: executor().session

    def start(self, env: JobEnvironment) -> Executor:
        from wayang_airflow.platforms.spark.executor import SparkExecutor

        settings = read_settings(env)
        site = inspect_site(settings, is_leased=False)
        if site.unavailable is not None:
            raise PlatformError(site.unavailable)
        lease = env.context_resources.get(Lease.key(settings), lambda: Lease(settings), Lease.close)
        return SparkExecutor(env, lease, site)
