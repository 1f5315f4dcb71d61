"""Which of a table's files make way for new rows, and what is left of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.expressions.nodes import Expr, columns_of
from wayang_airflow.storage.stores.read_ahead import begun, map_reads
from wayang_airflow.storage.tables.fields import Field, raw_values
from wayang_airflow.storage.tables.layout import partition_key
from wayang_airflow.storage.tables.model import TableFile, TableVersion
from wayang_airflow.storage.tables.reading import read_rows
from wayang_airflow.storage.tables.rewriting import Rests, rewrite
from wayang_airflow.storage.tables.staging import StagedFile, TableWriter
from wayang_airflow.storage.tables.steps import Steps
from wayang_airflow.types.arrays import array_of


class Replacer:
    """Replaces nothing. Subclasses remember their work by file, so a lost race costs only what is new."""

    def __init__(self, staged: Sequence[StagedFile], writer: TableWriter, env: JobEnvironment) -> None:
        self.staged, self.writer, self.env = staged, writer, env
        self._outcomes: dict[TableFile, Sequence[StagedFile] | None] = {}

    def plan(self, version: TableVersion) -> tuple[Sequence[StagedFile], Rests]:
        """The files with the new rows, and the files of `version` that go."""
        return self.staged, {}

    def read(self, file: TableFile, fields: Sequence[Field]) -> Iterator[pa.RecordBatch]:
        for batch in read_rows(file, fields):
            self.env.cancellation.check()
            yield batch

    def read_each(
        self, files: Sequence[TableFile], fields: Sequence[Field]
    ) -> Iterator[tuple[TableFile, Iterator[pa.RecordBatch]]]:
        """Each file with its batches. Remote files are begun ahead of their turn."""
        if self.writer.layout.folder.store.remote:
            reads = map_reads(lambda file: begun(self.read(file, fields)), files, lambda f: f.stored_bytes)
            return zip(files, reads)
        return ((file, self.read(file, fields)) for file in files)

    def fields(self, names: set[str]) -> list[Field]:
        """At least one, so that rows can be counted."""
        fields = self.writer.layout.fields
        return [field for field in fields if field.name in names] or [fields[0]]

    def remove(
        self, files: Sequence[TableFile], choose: Callable[[Sequence[TableFile]], Iterable[pa.ChunkedArray]]
    ) -> Rests:
        """`choose` says for each live row of each file whether it goes."""
        unknown = [file for file in files if file not in self._outcomes]
        chosen = {file: rows.combine_chunks() for file, rows in zip(unknown, choose(unknown))}
        going = {file: rows for file, rows in chosen.items() if rows.true_count}
        self._outcomes.update(dict.fromkeys(unknown))
        self._outcomes.update(rewrite(Steps(self.writer, self.env), going))
        return {file: rest for file in files if (rest := self._outcomes[file]) is not None}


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
        files = version.files([self._condition])
        decided = self._by_partition(files)
        whole = dict.fromkeys((file for file, goes in decided.items() if goes), ())
        return self.staged, {**whole, **self.remove([f for f in files if f not in decided], self._choose)}

    def _by_partition(self, files: Sequence[TableFile]) -> dict[TableFile, bool]:
        """Whether each file goes, for those whose partition values are all that the condition reads."""
        known = [file for file in files if all(field.name in file.constants for field in self._fields)]
        if not known:
            return {}
        columns = {f.name: array_of([file.constants[f.name] for file in known], f.type) for f in self._fields}
        return dict(zip(known, self._meets(pa.record_batch(columns)).to_pylist()))

    def _choose(self, files: Sequence[TableFile]) -> Iterator[pa.ChunkedArray]:
        for _, batches in self.read_each(files, self._fields):
            yield pa.chunked_array([*map(self._meets, batches)], pa.bool_())

    def _meets(self, batch: pa.RecordBatch) -> pa.Array:
        return self.env.evaluate(batch, self._condition).fill_null(False)


class ReplacePartitions(Replacer):
    def __init__(self, staged: Sequence[StagedFile], writer: TableWriter, env: JobEnvironment) -> None:
        super().__init__(staged, writer, env)
        self._keys = {partition_key(file.partition or ()) for file in staged}

    def plan(self, version: TableVersion) -> tuple[Sequence[StagedFile], Rests]:
        files = version.files() if self._keys else []
        whole = [f for f in files if f.partition is not None and partition_key(f.partition) in self._keys]
        partitioned_otherwise = [file for file in files if file.partition is None]
        return self.staged, {**dict.fromkeys(whole, ()), **self.remove(partitioned_otherwise, self._choose)}

    def _choose(self, files: Sequence[TableFile]) -> Iterator[pa.ChunkedArray]:
        partitions = self.writer.layout.partitions
        for _, batches in self.read_each(files, self.fields({part.source[0] for part in partitions})):
            keys = (zip(*(raw_values(part.values(batch)) for part in partitions)) for batch in batches)
            yield pa.chunked_array(
                [[partition_key(key) in self._keys for key in some] for some in keys], pa.bool_()
            )
