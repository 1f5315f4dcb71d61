"""The further plans of a write. The optimizer places them as it does any other, so also on Spark."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.intervals import Interval
from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.operators import Hints, Operator
from wayang_airflow.plan.sinks import PendingWrite, Sink, SinkWork, Writer
from wayang_airflow.plan.sources import OpenSource, Scan, Source, Split
from wayang_airflow.storage.tables.staging import TableWriter
from wayang_airflow.types.elements import records_of


@dataclass(frozen=True)
class Steps:
    """Builds and runs plans over the files of the table that `table` writes."""

    table: TableWriter
    env: JobEnvironment

    def hints(self, kind: str) -> Hints:
        return Hints(origin=f"the write to {self.table.target}", kind=kind)

    def scan(self, schema: pa.Schema, splits: Sequence[Split], rows: Interval) -> Scan:
        size, is_remote = sum(split.size for split in splits), self.is_remote
        return Scan(records_of(schema), splits, rows, size=size, remote=is_remote, local_files=not is_remote)

    def read(self, kind: str, scan: Scan) -> Operator:
        return ops.Read(_StepSource(self.table.target, scan), hints=self.hints(kind))

    def write(self, kind: str, rows: Operator, writer: Writer) -> ops.Write:
        """`writer` stages files through `table`."""
        return ops.Write(rows, _StepSink(self.table, writer), hints=self.hints(kind))

    def run(self, write: ops.Write) -> list[Any]:
        """Gives the reports of its writer."""
        assert self.env.run_write is not None
        return self.env.run_write(write)

    @property
    def is_remote(self) -> bool:
        return self.table.layout.folder.store.remote


class _StepSource(Source, OpenSource):
    kind, is_internal = "read_table_files", True

    def __init__(self, target: str, scan: Scan) -> None:
        self.target, self.type, self._scan = target, scan.type, scan

    def open(self, env: JobEnvironment) -> OpenSource:
        return self

    def scan(self, columns: Sequence[str] | None, conditions: Sequence[Expr]) -> Scan:
        assert columns is None or list(columns) == self.type.schema.names, (
            "A step's writer takes every column."
        )
        return self._scan


class _StepSink(Sink, PendingWrite):
    kind, is_internal = "write_table_files", True

    def __init__(self, table: TableWriter, writer: Writer) -> None:
        self._table, self.writer, self.local_files = table, writer, not table.layout.folder.store.remote

    @property
    def target(self) -> str:
        return self._table.target

    @property
    def work(self) -> SinkWork:
        return SinkWork("Parquet", is_remote=not self.local_files, columns=len(self._table.layout.fields))

    def begin(self, env: JobEnvironment, schema: pa.Schema) -> PendingWrite:
        return self

    def prepare(self, reports: Sequence[Any]) -> None:
        """The reports go to the write whose step it is."""

    def commit(self) -> dict[str, Any]:
        raise AssertionError("A step's files are committed by its write.")

    def abort(self) -> None:
        """Its files bear that write's id, and go with it."""
