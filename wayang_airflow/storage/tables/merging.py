"""A keyed write to a lake table, as a plan.

The events and the stored rows that have their keys are sorted together by key, and the writer stages what
the mode makes of them. Then the files that lose a row are written again.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from wayang_airflow.core.concurrency import map_ahead
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.intervals import Interval
from wayang_airflow.expressions.nodes import Col
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import ColumnKey
from wayang_airflow.plan.sinks import Writer
from wayang_airflow.plan.sources import Scan, Split
from wayang_airflow.storage.files.parquet.file import ParquetFile
from wayang_airflow.storage.stores.read_ahead import read_ahead
from wayang_airflow.storage.tables.fields import Field, schema_of
from wayang_airflow.storage.tables.layout import TableLayout
from wayang_airflow.storage.tables.model import DataFile, TableVersion
from wayang_airflow.storage.tables.reading import TableSplit, read_rows
from wayang_airflow.storage.tables.rewriting import FileNumber, Rests, rewrite, rewrite_plan
from wayang_airflow.storage.tables.staging import StagedFile, TableWriter, bounds_of, rows_in
from wayang_airflow.storage.tables.steps import Steps
from wayang_airflow.storage.write import hashing
from wayang_airflow.storage.write.identity import RunIdentity
from wayang_airflow.storage.write.keyed.arrays import as_array, taken
from wayang_airflow.storage.write.keyed.events import ORIGIN, PUT, Merge
from wayang_airflow.storage.write.keyed.hidden import HiddenEvents, Packed, Packer
from wayang_airflow.storage.write.keyed.key_filter import KeyFilter
from wayang_airflow.storage.write.keyed.rules import verdicts
from wayang_airflow.storage.write.modes import WriteMode
from wayang_airflow.storage.write.target import Counts, Piece
from wayang_airflow.types.widening import conform

# A stored row's origin is its file's number, and then so many bits for its place among the live rows.
_PLACE_BITS = 40
_LONGEST_BOUND = 64
# Of a row, while it is judged.
_COPIES = 4
# Rows that were staged as the table's own files have no origin.
_ORIGIN = Field(ORIGIN.name, ORIGIN.type, known_as=(ORIGIN.name,), initial_default=PUT)


def layout_for_events(table: TableLayout, merge: Merge) -> TableLayout:
    """Files that no commit names. A delete has NULL even in a column that is required."""
    names = merge.keys if merge.mode == "delete" else [field.name for field in table.fields]
    fields = (*(replace(f, required=False) for f in table.fields if f.name in names), _ORIGIN)
    metrics = dict.fromkeys(merge.keys, _LONGEST_BOUND)
    return TableLayout(fields, (), table.folder_url, table.folder, metrics=metrics, compression="snappy")


@dataclass(frozen=True)
class EventWriter(Writer):
    merge: Merge
    files: TableWriter

    def write(self, batches: Iterable[pa.RecordBatch]) -> list[StagedFile]:
        return self.files.write(self.merge.events(batch) for batch in batches if batch.num_rows)


@dataclass
class Merged:
    """What one worker made of its keys, or all of them did."""

    files: list[StagedFile] = field(default_factory=list)
    #: The origins of the stored rows that go.
    removed: list[np.ndarray] = field(default_factory=list)
    hidden: list[Packed] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)


class TableMerge:
    """It remembers its work, so that after a lost race it repeats only what the winner has touched."""

    def __init__(
        self, merge: Merge, events: Sequence[StagedFile], staging: TableWriter, steps: Steps
    ) -> None:
        self._merge, self._events, self._staging, self._steps = merge, events, staging, steps
        self._fields = layout_for_events(steps.table.layout, merge).fields
        self._keys = self._values_of(merge.keys)
        self._basis: Any = None
        self._merged = Merged()
        self._rewritten: dict[DataFile, tuple[pa.BooleanArray, Sequence[StagedFile]]] = {}

    def plan(
        self, version: TableVersion, hidden: HiddenEvents, events: Sequence[Piece]
    ) -> tuple[Sequence[StagedFile], Rests, Counts]:
        """The files with the new rows, and the files of `version` that go."""
        stored = list(version.files(bounds_of(self._events, self._keys.fields)))
        if not stored and self._staging.layout == self._steps.table.layout:
            return self._events, {}, Counts(inserted=rows_in(self._events))
        self._merge = hidden.merge
        if self._basis != (basis := (stored, hidden.segments, hidden.merge)):
            self._merged = self._run(stored, [*self._events, *self._staging.write(hidden.recall(events))])
            self._basis = basis
        hidden.add(self._merged.hidden)
        return self._merged.files, self._without(stored, self._merged.removed), self._merged.counts

    def _run(self, stored: Sequence[DataFile], events: Sequence[StagedFile]) -> Merged:
        steps, merged = self._steps, Merged()
        splits = [TableSplit(file, self._fields, None, file.file.size) for file in events]
        matches = self._scan_matches(stored) if stored else None
        for report in steps.run(_merge_plan(steps, self._merge, self._scan(splits, 1), matches)):
            merged.files += report.files
            merged.removed += report.removed
            merged.hidden += report.hidden
            merged.counts += report.counts
        steps.table.made.extend(merged.files)
        return merged

    def _scan(self, splits: Sequence[Split], least_share: float) -> Scan:
        rows = rows_in(self._events)
        scan = self._steps.scan(schema_of(self._fields), splits, Interval(rows * least_share, rows * 2, 0.9))
        return replace(scan, read_all=lambda: read_ahead(splits)) if scan.remote else scan

    def _scan_matches(self, stored: Sequence[DataFile]) -> Scan:
        merge, fields, wanted = self._merge, self._fields[:-1], self._keys
        if merge.mode == "upsert" and merge.sequence and len(merge.schema) == len(fields):
            # An event then takes a row's place as a whole, or not at all. Only a tie is a matter of values.
            wanted = self._values_of([*merge.keys, *merge.sequence])
        if not merge.compares_values:
            fields = wanted.fields
        splits = [
            _Matches(file, number, self._keys, wanted, fields, schema_of(self._fields), file.stored_bytes)
            for number, file in enumerate(stored)
        ]
        scan, threads = self._scan(splits, 0), self._steps.table.resources.threads

        def read_all() -> Iterator[pa.RecordBatch]:
            found = map_ahead(_Matches.find, splits, threads, self._steps.env.cancellation)
            return (batch for keys, split in zip(found, splits) for batch in split.completed(keys))

        return scan if scan.remote else replace(scan, read_all=read_all)

    def _values_of(self, columns: Sequence[str]) -> _EventKeys:
        return _EventKeys(self._events, tuple(field for field in self._fields if field.name in columns))

    def _without(self, stored: Sequence[DataFile], removed: Sequence[np.ndarray]) -> Rests:
        origins = np.sort(np.concatenate([np.empty(0, np.int64), *removed]))
        numbers, starts = np.unique(origins >> _PLACE_BITS, return_index=True)
        chosen = {}
        for number, own in zip(numbers.tolist(), np.split(origins, starts[1:])):
            file = stored[number]
            flags = np.zeros(file.rows or ParquetFile(file.file).rows(), bool)
            flags[own - (number << _PLACE_BITS)] = True
            chosen[file] = hashing.as_filter(flags)
        known = self._rewritten
        fresh = {file: rows for file, rows in chosen.items() if file not in known or known[file][0] != rows}
        known |= {file: (fresh[file], rest) for file, rest in rewrite(self._steps, fresh).items()}
        return {file: known[file][1] for file in chosen}


def outline(
    version: TableVersion, mode: WriteMode, target: str, env: JobEnvironment, rows: Interval
) -> list[ops.Write]:
    """The plans of a merge that is only explained. With no keys to go by, any file may hold one of them."""
    stored, schema = version.files(), schema_of(version.fields)
    merge = Merge(mode.name, target, mode.keys, mode.sequence_by, schema)
    steps = Steps(TableWriter(target, version.layout, RunIdentity.of(env), "", appending=False), env)
    splits = [FileNumber(number, file.stored_bytes) for number, file in enumerate(stored)]
    matches = steps.scan(schema, splits, rows * Interval(0, 1, 0.9)) if stored else None
    plans = [_merge_plan(steps, merge, steps.scan(schema, [FileNumber(0)], rows), matches)]
    if stored and merge.mode != "insert_new":
        plans.append(rewrite_plan(steps, stored, Interval(0, rows_in(stored), 0.9), steps.table))
    return plans


def _merge_plan(steps: Steps, merge: Merge, events: Scan, matches: Scan | None) -> ops.Write:
    rows = steps.read("events", events)
    if matches is not None:
        rows = ops.Union(steps.read("matching_rows", matches), rows, hints=steps.hints("union"))
    by_key = ColumnKey(tuple(map(Col, merge.keys)), (False,) * len(merge.keys))
    rows = ops.Sort(rows, by_key, hints=steps.hints("sort"))
    return steps.write(merge.mode, rows, _MergeWriter(merge, steps.table))


class _EventKeys:
    """The events' values in some columns. Each worker reads them from the files, once for all its splits."""

    def __init__(self, events: Sequence[StagedFile], fields: tuple[Field, ...]) -> None:
        self.fields, self._events = fields, events
        self._filter: KeyFilter | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _EventKeys, (self._events, self.fields)

    def matches(self, batch: pa.RecordBatch) -> np.ndarray:
        with self._lock:
            if self._filter is None:
                batches = (keys for file in self._events for keys in read_rows(file, self.fields))
                self._filter = KeyFilter([field.name for field in self.fields], batches)
        return self._filter.matches(batch)


@dataclass(frozen=True)
class _Matches(Split):
    """A file's rows that may have an event's key."""

    file: DataFile
    number: int
    keys: _EventKeys
    #: Its columns are read first. The other `fields` are NULL, unless it matches one of the rows.
    wanted: _EventKeys
    fields: Sequence[Field]
    schema: pa.Schema
    size: int = 0

    def read(self) -> Iterator[pa.RecordBatch]:
        yield from self.completed(self.find())

    def find(self) -> list[pa.RecordBatch]:
        return list(self._rows(self.wanted.fields, lambda batch, _: np.flatnonzero(self.keys.matches(batch))))

    def completed(self, found: Sequence[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows: Iterable[pa.RecordBatch] = found
        if self.fields != self.wanted.fields and any(self.wanted.matches(batch).any() for batch in found):
            origins = np.concatenate([hashing.numbers(batch[ORIGIN.name], "<i8") for batch in found])

            def choose(batch: pa.RecordBatch, first: int) -> np.ndarray:
                return origins[slice(*np.searchsorted(origins, [first, first + batch.num_rows]))] - first

            rows = self._rows(self.fields, choose)
        return (conform(batch, self.schema, self.file.file.url) for batch in rows)

    def _rows(
        self, fields: Sequence[Field], choose: Callable[[pa.RecordBatch, int], np.ndarray]
    ) -> Iterator[pa.RecordBatch]:
        """`choose` gives the numbers of a batch's rows, and is told the origin of its first."""
        first = self.number << _PLACE_BITS
        for batch in read_rows(self.file, fields):
            if len(chosen := choose(batch, first)):
                yield taken(batch, chosen).append_column(ORIGIN, as_array(chosen + first))
            first += batch.num_rows


@dataclass(frozen=True)
class _MergeWriter(Writer):
    merge: Merge
    table: TableWriter

    def write(self, batches: Iterable[pa.RecordBatch]) -> Merged:
        merged, hidden = Merged(), Packer(self.merge)

        def added() -> Iterator[pa.RecordBatch]:
            for verdict in verdicts(
                self.merge, batches, self.merge.keys, self.table.resources.piece_bytes // _COPIES
            ):
                merged.counts += Counts(*map(len, (verdict.inserted, verdict.updated, verdict.deleted)))
                for rows in (verdict.updated, verdict.deleted):
                    merged.removed.append(hashing.numbers(rows[ORIGIN.name], "<i8").copy())
                hidden.add(verdict.hidden)
                yield from filter(len, (verdict.updated, verdict.inserted))

        merged.files = self.table.write(added())
        merged.hidden = hidden.flush()
        return merged
