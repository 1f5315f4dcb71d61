"""Which of a table's files make way for new rows, and what is left of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.core.concurrency import map_ahead
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.expressions.nodes import Expr, columns_of
from wayang_airflow.storage.stores import fetch_ahead
from wayang_airflow.storage.tables.fields import Field, raw_values
from wayang_airflow.storage.tables.layout import partition_key
from wayang_airflow.storage.tables.model import DataFile, TableVersion
from wayang_airflow.storage.tables.reading import read_rows
from wayang_airflow.storage.tables.staging import StagedFile, TableWriter

# Each holds a write buffer.
_REWRITES_AT_ONCE = 4

#: Each file that goes, with the new files that hold the rows of it which stay.
Rests = dict[DataFile, Sequence[StagedFile]]


class Replacer:
    """Replaces nothing. Subclasses remember their work by file, so a lost race costs only what is new."""

    def __init__(self, staged: Sequence[StagedFile], writer: TableWriter, env: JobEnvironment) -> None:
        self.staged, self.writer, self.env = staged, writer, env
        self._outcomes: dict[DataFile, Sequence[StagedFile] | None] = {}

    def plan(self, version: TableVersion) -> tuple[Sequence[StagedFile], Rests]:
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

    def remove(self, files: Sequence[DataFile], choose: Callable[[DataFile], pa.ChunkedArray]) -> Rests:
        """`choose` says for each live row of a file whether it goes."""
        unknown = [file for file in files if file not in self._outcomes]
        chosen = {f: choose(f).combine_chunks() for f in fetch_ahead(unknown, lambda file: file.file)}
        self._outcomes.update(dict.fromkeys(unknown))
        self._outcomes.update(self.without({file: rows for file, rows in chosen.items() if rows.true_count}))
        return {file: rest for file in files if (rest := self._outcomes[file]) is not None}

    def without(self, chosen: Mapping[DataFile, pa.BooleanArray | None]) -> Rests:
        """Takes the flagged rows out of each file, or with None all of them."""
        threads = min(self.writer.resources.threads, _REWRITES_AT_ONCE)
        return dict(zip(chosen, map_ahead(lambda file: self._rest(file, chosen[file]), chosen, threads)))

    def _rest(self, file: DataFile, chosen: pa.BooleanArray | None) -> Sequence[StagedFile]:
        if chosen is None or not chosen.false_count:
            return []

        def rest() -> Iterator[pa.RecordBatch]:
            kept, first = pc.invert(chosen), 0
            for batch in self.read(file, self.writer.layout.fields):
                yield batch.filter(kept.slice(first, batch.num_rows))
                first += batch.num_rows

        # These rows are other writes', so their files must not pass for this one's own.
        return replace(self.writer, write_id=f"{self.writer.write_id}0", appending=False).write(rest())


class ReplaceAll(Replacer):
    def plan(self, version: TableVersion) -> tuple[Sequence[StagedFile], Rests]:
        return self.staged, dict.fromkeys(version.files(), ())


class ReplaceWhere(Replacer):
    """Rows go where the condition is true, so those for which it is NULL stay."""

    def __init__(
        self, staged: Sequence[StagedFile], writer: TableWriter, env: JobEnvironment, condition: Expr
    ) -> None:
        super().__init__(staged, writer, env)
        self._condition = condition
        self._fields = self.fields(columns_of(condition))

    def plan(self, version: TableVersion) -> tuple[Sequence[StagedFile], Rests]:
        return self.staged, self.remove(version.files([self._condition]), self._choose)

    def _choose(self, file: DataFile) -> pa.ChunkedArray:
        masks = (self.env.evaluate(batch, self._condition) for batch in self.read(file, self._fields))
        return pa.chunked_array([mask.fill_null(False) for mask in masks], pa.bool_())


class ReplacePartitions(Replacer):
    def __init__(self, staged: Sequence[StagedFile], writer: TableWriter, env: JobEnvironment) -> None:
        super().__init__(staged, writer, env)
        self._keys = {partition_key(file.partition or ()) for file in staged}

    def plan(self, version: TableVersion) -> tuple[Sequence[StagedFile], Rests]:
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
