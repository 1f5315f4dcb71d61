"""Upsert: a join finds the old rows of the new keys, and only the files that hold them are rewritten."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.machine import job_memory, job_threads
from wayang_airflow.storage.tables.fields import Field, schema_of
from wayang_airflow.storage.tables.matching import KeyIndex
from wayang_airflow.storage.tables.model import DataFile, TableVersion
from wayang_airflow.storage.tables.replacing import Replacer, Rests
from wayang_airflow.storage.tables.staging import StagedFile, TableWriter, bounds_of
from wayang_airflow.storage.write import checks

# Each join hashes the new keys again, so it should have many old ones to look up.
_ROWS_A_JOIN = 2_000_000


class Upsert(Replacer):
    """Columns that are not `given` keep their old values."""

    def __init__(
        self,
        staged: Sequence[StagedFile],
        writer: TableWriter,
        env: JobEnvironment,
        keys: Sequence[str],
        given: Sequence[str],
    ) -> None:
        super().__init__(staged, writer, env)
        by_name = {field.name: field for field in writer.layout.fields}
        self._keys = [by_name[name] for name in keys]
        self._absent = [field for name, field in by_name.items() if name not in given]
        #: For each old file, the `row` of each match and the number of the new row, its `key`.
        self._matches: dict[DataFile, pa.Table] = {}
        self._sizes: dict[DataFile, int] = {}
        settings = {
            "threads": job_threads(env.configuration),
            "memory_limit": f"{job_memory(env.configuration)}B",
            "temp_directory": tempfile.mkdtemp(dir=env.scratch_directory()),
        }
        self._index = env.job_resources.get(
            object(), lambda: KeyIndex(schema_of(self._keys), self._new_keys(), settings), KeyIndex.close
        )

    def plan(self, version: TableVersion) -> tuple[Sequence[StagedFile], Rests]:
        candidates = version.files(bounds_of(self.staged, self._keys)) if self.staged else []
        self._join([file for file in candidates if file not in self._matches])
        touched = [file for file in candidates if self._matches[file].num_rows]
        if not touched:
            return self.staged, {}
        numbers = pa.concat_tables(self._matches[file] for file in touched)["key"].combine_chunks()
        self._refuse_ambiguous(numbers)
        new = self.writer.write(self._completed(touched, numbers)) if self._absent else self.staged
        return new, self.remove(touched, lambda files: map(self._matched, files))

    def _new_keys(self) -> Iterator[pa.Table]:
        for _, batches in self.read_each(self.staged, self._keys):
            yield pa.Table.from_batches(batches, schema_of(self._keys))

    def _join(self, files: Sequence[DataFile]) -> None:
        group: dict[DataFile, pa.Table] = {}
        rows = 0
        for file, batches in self.read_each(files, self._keys):
            group[file] = pa.Table.from_batches(batches, schema_of(self._keys))
            rows += group[file].num_rows
            if rows >= _ROWS_A_JOIN or file is files[-1]:
                self._join_group(group)
                group, rows = {}, 0

    def _join_group(self, keys: dict[DataFile, pa.Table]) -> None:
        with self.env.cancellation.interrupting(self._index.interrupt):
            found = self._index.find(pa.concat_tables(keys.values()))
        first = 0
        for file, table in keys.items():
            count = pc.sum(pc.less(found["row"], first + table.num_rows), min_count=0).as_py()
            own, found = found.slice(0, count), found.slice(count)
            self._matches[file] = own.set_column(0, "row", pc.subtract(own["row"], first))
            self._sizes[file] = table.num_rows
            first += table.num_rows

    def _matched(self, file: DataFile) -> pa.ChunkedArray:
        rows = self._matches[file]["row"].combine_chunks()
        return pa.chunked_array([pc.is_in(pa.arange(0, self._sizes[file]), value_set=rows)])

    def _refuse_ambiguous(self, numbers: pa.Array) -> None:
        counts = numbers.value_counts()
        repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
        if len(repeated):
            raise checks.ambiguous_key(self._new_key(repeated[0].as_py()), self.writer.target)

    def _completed(self, touched: Sequence[DataFile], numbers: pa.Array) -> Iterator[pa.RecordBatch]:
        """The new rows, with the absent columns of the old rows that they replace."""
        old = pa.Table.from_batches(
            batch for read in self.read_each(touched, self._absent) for batch in self._matched_rows(*read)
        )
        old_row = pc.index_in(pa.arange(0, self._index.count), value_set=numbers)
        first = 0
        for batch in self._new_rows(self.writer.layout.fields):
            rows = old_row.slice(first, batch.num_rows)
            first += batch.num_rows
            for field in self._absent:
                values = old[field.name].take(rows).combine_chunks()
                if field.write_default is not None:
                    values = pc.if_else(rows.is_valid(), values, batch[field.name])
                batch = batch.set_column(batch.schema.get_field_index(field.name), field.name, values)
            yield batch

    def _matched_rows(self, file: DataFile, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        matched, first = self._matched(file).chunk(0), 0
        for batch in batches:
            yield batch.filter(matched.slice(first, batch.num_rows))
            first += batch.num_rows

    def _new_rows(self, fields: Sequence[Field]) -> Iterator[pa.RecordBatch]:
        for _, batches in self.read_each(self.staged, fields):
            yield from batches

    def _new_key(self, number: int) -> pa.RecordBatch:
        for batch in self._new_rows(self._keys):
            if number < batch.num_rows:
                break
            number -= batch.num_rows
        return batch.slice(number)
