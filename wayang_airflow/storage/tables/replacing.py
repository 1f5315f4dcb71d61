"""Which old rows make way for the new ones, in the two overwrite modes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.core.concurrency import map_ahead
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import DataError
from wayang_airflow.expressions.nodes import Expr, columns_of
from wayang_airflow.storage.tables.fields import Field, raw_values
from wayang_airflow.storage.tables.layout import partition_key
from wayang_airflow.storage.tables.model import DataFile, TableVersion
from wayang_airflow.storage.tables.reading import read_rows
from wayang_airflow.storage.tables.staging import StagedFile, TableWriter

# Each holds a write buffer.
_REWRITES_AT_ONCE = 4

#: Each file that goes, with the new files that hold the rows of it which stay.
Removals = dict[DataFile, Sequence[StagedFile]]


class Replacer:
    """Replaces nothing. Subclasses remember their work by file, so a lost race costs only what is new."""

    def __init__(self, staged: Sequence[StagedFile], writer: TableWriter, env: JobEnvironment) -> None:
        self.staged, self.writer, self.env = staged, writer, env
        self._outcomes: dict[DataFile, Sequence[StagedFile] | None] = {}

    def plan(self, version: TableVersion) -> tuple[Sequence[StagedFile], Removals]:
        """The files with the new rows, and the files of `version` that go."""
        return self.staged, {}

    def read(self, file: DataFile, fields: Sequence[Field]) -> Iterator[pa.RecordBatch]:
        for batch in read_rows(file, fields):
            self.env.cancellation.check()
            yield batch

    def fields(self, names: set[str]) -> list[Field]:
        """At least one, so that rows can be counted."""
        fields = self.writer.layout.fields
        return [field for field in fields if field.name in names] or [fields[0]]

    def remove(self, files: Sequence[DataFile], choose: Callable[[DataFile], pa.ChunkedArray]) -> Removals:
        """`choose` says for each live row of a file whether it goes."""
        chosen = {file: choose(file) for file in files if file not in self._outcomes}
        threads = min(self.writer.resources.threads, _REWRITES_AT_ONCE)
        rests = list(map_ahead(lambda file: self._without(file, chosen[file]), chosen, threads))
        self._outcomes.update(zip(chosen, rests))
        return {file: rest for file in files if (rest := self._outcomes[file]) is not None}

    def _without(self, file: DataFile, chosen: pa.ChunkedArray) -> Sequence[StagedFile] | None:
        if not pc.any(chosen).as_py():
            return None
        if pc.all(chosen).as_py():
            return []

        def rest() -> Iterator[pa.RecordBatch]:
            kept, first = pc.invert(chosen).combine_chunks(), 0
            for batch in self.read(file, self.writer.layout.fields):
                yield batch.filter(kept.slice(first, batch.num_rows))
                first += batch.num_rows

        return self.writer.write(rest())


class ReplaceAll(Replacer):
    def plan(self, version: TableVersion) -> tuple[Sequence[StagedFile], Removals]:
        return self.staged, dict.fromkeys(version.files(), ())


class ReplaceWhere(Replacer):
    """Rows go where the condition is true, so those for which it is NULL stay."""

    def __init__(
        self, staged: Sequence[StagedFile], writer: TableWriter, env: JobEnvironment, condition: Expr
    ) -> None:
        super().__init__(staged, writer, env)
        self._condition = condition
        self._fields = self.fields(columns_of(condition))
        for file in staged:
            for batch in self.read(file, self._fields):
                outside = batch.filter(pc.invert(self._holds(batch)))
                if outside.num_rows:
                    raise DataError(
                        f"A new row for {writer.target} is outside `where`: it has {show_row(outside)}. "
                        "Filter the new rows, or widen `where`. The table is unchanged."
                    )

    def plan(self, version: TableVersion) -> tuple[Sequence[StagedFile], Removals]:
        return self.staged, self.remove(version.files([self._condition]), self._choose)

    def _choose(self, file: DataFile) -> pa.ChunkedArray:
        masks = [self._holds(batch) for batch in self.read(file, self._fields)]
        return pa.chunked_array(masks, pa.bool_())

    def _holds(self, batch: pa.RecordBatch) -> pa.Array:
        return self.env.evaluate(batch, self._condition).fill_null(False)


class ReplacePartitions(Replacer):
    def __init__(self, staged: Sequence[StagedFile], writer: TableWriter, env: JobEnvironment) -> None:
        super().__init__(staged, writer, env)
        self._keys = {partition_key(file.partition or ()) for file in staged}

    def plan(self, version: TableVersion) -> tuple[Sequence[StagedFile], Removals]:
        files = version.files() if self._keys else []
        whole = [f for f in files if f.partition is not None and partition_key(f.partition) in self._keys]
        partitioned_otherwise = [file for file in files if file.partition is None]
        return self.staged, {**dict.fromkeys(whole, ()), **self.remove(partitioned_otherwise, self._choose)}

    def _choose(self, file: DataFile) -> pa.ChunkedArray:
        partitions = self.writer.layout.partitions
        masks = []
        for batch in self.read(file, self.fields({partition.source[0] for partition in partitions})):
            keys = zip(*(raw_values(partition.values(batch)) for partition in partitions))
            masks.append([partition_key(key) in self._keys for key in keys])
        return pa.chunked_array(masks, pa.bool_())


def show_row(rows: pa.RecordBatch | pa.Table) -> str:
    """The first row, as `a=1, b='x'`."""
    return ", ".join(f"{name}={_show(values[0])}" for name, values in zip(rows.schema.names, rows.columns))


def _show(value: Any) -> str:
    if not value.is_valid:
        return "NULL"
    if pa.types.is_temporal(value.type):
        return str(value.cast(pa.string()))
    text = repr(value.as_py()) if pa.types.is_string(value.type) else str(value)
    return text if len(text) <= 200 else text[:200] + "..."
