"""Finds the stored rows that may have an event's key, by reading key columns first."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from wayang_airflow.plan.sources import Split
from wayang_airflow.storage.tables.fields import Field
from wayang_airflow.storage.tables.model import TableFile
from wayang_airflow.storage.tables.reading import read_rows
from wayang_airflow.storage.tables.staging import StagedFile
from wayang_airflow.storage.write.keyed.events import ORIGIN
from wayang_airflow.storage.write.keyed.key_filter import KeyFilter
from wayang_airflow.types.numpy_arrays import as_array, numbers, taken
from wayang_airflow.types.widening import conform

# A stored row's origin is its file's number, and then so many bits for its place among the live rows.
PLACE_BITS = 40


class EventKeys:
    """The events' values in some columns. Each worker reads them from the files, once for all its splits."""

    def __init__(self, events: Sequence[StagedFile], fields: tuple[Field, ...]) -> None:
        self.fields, self._events = fields, events
        self._filter: KeyFilter | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return EventKeys, (self._events, self.fields)

    def matches(self, batch: pa.RecordBatch) -> np.ndarray:
        with self._lock:
            if self._filter is None:
                batches = (keys for file in self._events for keys in read_rows(file, self.fields))
                self._filter = KeyFilter([field.name for field in self.fields], batches)
        return self._filter.matches(batch)


@dataclass(frozen=True)
class MatchingRows(Split):
    """A file's rows that may have an event's key."""

    file: TableFile
    number: int
    keys: EventKeys
    #: Its columns are read first. The other `fields` are NULL, unless it matches one of the rows.
    wanted: EventKeys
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
            origins = np.concatenate([numbers(batch[ORIGIN.name], "<i8") for batch in found])

            def choose(batch: pa.RecordBatch, first: int) -> np.ndarray:
                return origins[slice(*np.searchsorted(origins, [first, first + batch.num_rows]))] - first

            rows = self._rows(self.fields, choose)
        return (conform(batch, self.schema, self.file.file.url) for batch in rows)

    def _rows(
        self, fields: Sequence[Field], choose: Callable[[pa.RecordBatch, int], np.ndarray]
    ) -> Iterator[pa.RecordBatch]:
        """`choose` gives the numbers of a batch's rows, and is told the origin of its first."""
        first = self.number << PLACE_BITS
        for batch in read_rows(self.file, fields):
            if len(chosen := choose(batch, first)):
                yield taken(batch, chosen).append_column(ORIGIN, as_array(chosen + first))
            first += batch.num_rows
