"""Upkeep as the ends of a job, which explains it, stops it and reports it. Making one imports no library."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ClassVar

from wayang_airflow.plan.sinks import PendingWrite, Sink, SinkWork
from wayang_airflow.plan.sources import Source
from wayang_airflow.storage.write.sinks import RowlessWrite

if TYPE_CHECKING:
    import pyarrow as pa

    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.expressions.nodes import Expr
    from wayang_airflow.storage.tables.sinks import LakeSink
    from wayang_airflow.storage.tables.upkeep.compaction import FileGroups


class UpkeepSink(Sink):
    """`table` is a write to the table, which knows where that is."""

    #: What its result holds, beside `target` and `rows`.
    counts: ClassVar[Sequence[str]]

    def __init__(self, table: LakeSink) -> None:
        self._table = table

    @property
    def target(self) -> str:
        return self._table.target

    def dataset_name(self, env: JobEnvironment) -> tuple[str, str] | None:
        return self._table.dataset_name(env)


class DeleteRows(UpkeepSink):
    """Its `table` overwrites the rows that meet a condition, and gets no new ones."""

    kind, counts, replaces_rows = "delete", ("deleted",), True

    def begin(self, env: JobEnvironment, schema: pa.Schema) -> PendingWrite:
        self._table.table(env).archive()  # a write would pass over a table that is not there
        return self._table.begin(env, schema)


class SmallFiles(Source):
    kind = "find_small_files"

    def __init__(self, table: LakeSink, where: Expr | None) -> None:
        self._table, self._where = table, where

    def open(self, env: JobEnvironment) -> FileGroups:
        from wayang_airflow.storage.tables.upkeep.compaction import FileGroups

        return env.job_resources.get(self, lambda: FileGroups(self._table.table(env), self._where))


class Compact(UpkeepSink):
    kind, counts = "compact", ("files_removed", "files_added")

    def __init__(self, table: LakeSink, where: Expr | None) -> None:
        super().__init__(table)
        self.source = SmallFiles(table, where)

    @property
    def work(self) -> SinkWork:
        return self._table.work

    def begin(self, env: JobEnvironment, schema: pa.Schema) -> PendingWrite:
        from wayang_airflow.storage.tables.upkeep.compaction import Compaction

        found = self.source.open(env)
        return Compaction(found.table, found.version, found.groups, env)


class _Removal(UpkeepSink):
    def __init__(self, table: LakeSink, older_than: timedelta) -> None:
        super().__init__(table)
        self._older_than = older_than

    @abstractmethod
    def _remove(self, env: JobEnvironment) -> dict[str, Any]: ...

    def begin(self, env: JobEnvironment, schema: pa.Schema) -> PendingWrite:
        return RowlessWrite(lambda: {"target": self.target, "rows": 0, **self._remove(env)})


class Expire(_Removal):
    kind, counts = "expire", ("versions_removed", "files_removed")

    def __init__(self, table: LakeSink, older_than: timedelta, keep_last: int) -> None:
        super().__init__(table, older_than)
        self._keep_last = keep_last

    def _remove(self, env: JobEnvironment) -> dict[str, Any]:
        from wayang_airflow.storage.tables.upkeep.removal import expire

        return expire(self._table.table(env), self._older_than, self._keep_last, env)


class RemoveOrphans(_Removal):
    kind, counts = "remove_orphans", ("files_removed",)

    def _remove(self, env: JobEnvironment) -> dict[str, Any]:
        from wayang_airflow.storage.tables.upkeep.removal import remove_orphans

        return remove_orphans(self._table.table(env), self._older_than, env)
