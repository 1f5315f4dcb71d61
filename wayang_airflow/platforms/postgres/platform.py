"""The "postgres" platform."""

from __future__ import annotations

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.platforms.base import Description, Executor, Platform


class PostgresPlatform(Platform):
    """Runs operators inside the database that holds their tables."""

    name = "postgres"

    def describe(self, env: JobEnvironment) -> Description:
        from wayang_airflow.platforms.postgres.engine import describe

        return describe(self.name)

    def start(self, env: JobEnvironment) -> Executor:
        from wayang_airflow.platforms.postgres.executor import PostgresExecutor

        return PostgresExecutor(env)
