"""The local platform, as the optimizer sees it."""

from __future__ import annotations

from collections.abc import Sequence

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.properties import job
from wayang_airflow.plan.operators import Operator, Query, Read, Role
from wayang_airflow.platforms.base import (
    LOCAL_ARROW,
    LOCAL_ROWS,
    Conversion,
    Cost,
    Description,
    Executor,
    Platform,
)

_ROWS_TO_ARROW = Conversion(
    "rows-to-arrow", LOCAL_ROWS, LOCAL_ARROW, Cost(1, ns_per_input_row=60, ns_per_value=70)
)
_ARROW_TO_ROWS = Conversion(
    "arrow-to-rows", LOCAL_ARROW, LOCAL_ROWS, Cost(1, ns_per_input_row=120, ns_per_value=70)
)


class LocalPlatform(Platform):
    name = "local"

    def describe(self, env: JobEnvironment) -> Description:
        from wayang_airflow.platforms.local.duckdb.engine import ColumnEngine
        from wayang_airflow.platforms.local.row_engine import RowEngine

        engines = ColumnEngine(env.configuration), RowEngine(env.configuration)
        return Description(self.name, engines, (_ROWS_TO_ARROW, _ARROW_TO_ROWS), is_in_process=True)

    def get_ready(self, env: JobEnvironment, operators: Sequence[Operator]) -> None:
        """A job that does more with a source than copy it uses DuckDB, which can open while we plan."""
        has_query = any(type(op) is Read for op in operators) and any(
            type(op) is not Read and op.traits.role is not Role.END for op in operators
        )
        if has_query and LOCAL_ROWS not in job.CHANNELS.read(env.configuration):
            from wayang_airflow.platforms.local.duckdb.database import open_ahead

            if any(type(op) is Query for op in operators):
                from wayang_airflow.sql.sandbox import open_sandbox_ahead

                open_sandbox_ahead(env)
            open_ahead(env)

    def start(self, env: JobEnvironment) -> Executor:
        from wayang_airflow.platforms.local.executor import LocalExecutor

        return LocalExecutor(env)
