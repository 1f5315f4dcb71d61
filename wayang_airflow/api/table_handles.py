"""Handles on Iceberg and Delta tables, for looking after them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from wayang_airflow.api import arguments
from wayang_airflow.core.errors import explains_misuse
from wayang_airflow.storage.tables.sinks import DeltaSink, IcebergSink, LakeSink
from wayang_airflow.storage.tables.upkeep import sinks

if TYPE_CHECKING:
    from wayang_airflow.api.data_quanta import DataQuanta
    from wayang_airflow.api.plan_builder import PlanBuilder
    from wayang_airflow.expressions.columns.column import Column
    from wayang_airflow.storage.stores import UrlLike


@explains_misuse
class TableHandle:
    """An Iceberg or Delta table. Each change is a job; if only explained, it gives None for its counts."""

    def __init__(self, plan: PlanBuilder, sink: Callable[..., LakeSink]) -> None:
        self._plan, self._sink, self._table = plan, sink, sink()
        #: Names the table, with no secret and no connection id.
        self.target = self._table.target

    def exists(self) -> bool:
        """Whether the table is there."""
        return self._plan._job([]).inspect(lambda env: self._table.table(env).load() is not None)

    def history(self) -> list[dict[str, Any]]:
        """The commits that have not expired, newest first.

        Each has `version` or `snapshot_id`, `timestamp`, `operation`, `run_key` and `run_id`.
        """
        return self._plan._job([]).inspect(lambda env: self._table.table(env).archive().commits())

    def delete(self, where: Column) -> dict[str, Any]:
        """Remove the rows for which `where` is true. Returns `deleted`.

        customers.delete(col("id") == 42)
        """
        if where is None:
            raise arguments.refuse("delete", "needs a condition. For every row, pass lit(True).")
        return self._run(sinks.DeleteRows(self._sink(mode="overwrite", where=where)))

    def compact(self, where: Column | None = None) -> dict[str, Any]:
        """Merge small files and apply delete files, in a commit that changes no row.

        `where` picks the files that may have such a row. Returns `files_removed` and `files_added`.

            events.compact(col("day") >= "2024-03-01")
        """
        sink = sinks.Compact(self._table, self._sink(mode="overwrite", where=where).write_mode.where)
        return self._run(sink, self._plan.read(sink.source))

    def expire(self, older_than: timedelta = timedelta(days=7), keep_last: int = 1) -> dict[str, Any]:
        """Drop the versions that were superseded before `older_than`, and the files that only they need.

        Returns `versions_removed` and `files_removed`.

            events.expire(older_than=timedelta(days=30), keep_last=10)
        """
        count = arguments.whole_number(keep_last, "expire", "keep_last", least=1)
        return self._run(sinks.Expire(self._table, _age(older_than, "expire"), count))

    def remove_orphans(self, older_than: timedelta = timedelta(days=3)) -> dict[str, Any]:
        """Remove the old files that no version names, and none of our writes is still to commit.

        Returns `files_removed`.
        """
        return self._run(sinks.RemoveOrphans(self._table, _age(older_than, "remove_orphans")))

    def _run(self, sink: sinks.UpkeepSink, rows: DataQuanta | None = None) -> dict[str, Any]:
        result = (self._plan.load_collection([]) if rows is None else rows)._write(sink)
        return result | {name: result.get(name) for name in sink.counts}

    def __repr__(self) -> str:
        return f"<TableHandle: {self.target}>"


@explains_misuse
class TableHandles:
    def iceberg_table(self, catalog: Any, identifier: str | Sequence[str]) -> TableHandle:
        """A handle for looking after an Iceberg table, which need not exist yet.

        plan.iceberg_table("warehouse", "marts.delays").compact()
        """
        return TableHandle(cast("PlanBuilder", self), partial(IcebergSink, catalog, identifier))

    def delta_table(self, url: UrlLike, conn_id: str | None = None) -> TableHandle:
        """A handle for looking after a Delta table, which need not exist yet.

        >>> plan.delta_table("nowhere").exists()
        False
        """
        return TableHandle(cast("PlanBuilder", self), partial(DeltaSink, url, conn_id=conn_id))


def _age(value: Any, method: str) -> timedelta:
    if not isinstance(value, timedelta) or value < timedelta():
        raise arguments.refuse(
            method, f"needs older_than to be a timedelta from 0 up, such as timedelta(days=7), not {value!r}."
        )
    return value
