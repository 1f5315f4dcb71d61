"""Plans a scan of Parquet files, a folder's or a table's, from as few of their footers as it can."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import pyarrow as pa

from wayang_airflow.core.cancellation import Cancellation
from wayang_airflow.core.intervals import Interval
from wayang_airflow.expressions.nodes import Expr, columns_of
from wayang_airflow.plan.sources import NativeParquet
from wayang_airflow.storage.files.parquet.columns import ParquetColumns
from wayang_airflow.storage.files.parquet.file import ParquetFile
from wayang_airflow.storage.files.pruning import ColumnRange
from wayang_airflow.storage.files.records import spread
from wayang_airflow.storage.stores import File
from wayang_airflow.storage.stores.read_ahead import kept_if_room

#: How a source names one of its files.
F = TypeVar("F", bound=Hashable)

_SPLIT_BYTES = 32 << 20
FOOTERS_SAMPLED = 16


@dataclass(frozen=True)
class FileSlice:
    """What one split reads of a file."""

    #: None when the footer is yet to be read.
    row_groups: tuple[int, ...] | None
    #: Bytes to fetch.
    size: int


@dataclass(frozen=True)
class ParquetPlan(Generic[F]):
    #: In the order given, for the files that may hold a wanted row.
    slices: Mapping[F, Sequence[FileSlice]]
    rows: Interval


class ParquetPlanner(ABC, Generic[F]):
    """A source says what it knows of each file. Footers are read once, however often it is scanned."""

    #: A scan with more unread footers than this reads a sample of them, and leaves pruning to the readers.
    MOST_LOCAL_FOOTERS: ClassVar[int] = 5000
    MOST_REMOTE_FOOTERS: ClassVar[int] = 64

    def __init__(self, cancellation: Cancellation | None) -> None:
        self._cancellation = cancellation
        self.footers: dict[F, ParquetFile] = {}
        self.int96_unit = "us"
        self._as_wanted: dict[tuple[ParquetColumns, tuple[str, ...]], bool] = {}

    @abstractmethod
    def file_of(self, key: F) -> File: ...

    @abstractmethod
    def known_ranges(self, key: F, columns: Iterable[str]) -> Mapping[str, ColumnRange]:
        """What is known of these columns' values without the footer."""

    def stored_names(self, key: F, columns: Iterable[str]) -> Mapping[str, str]:
        """The names of these columns in a file whose footer has been read."""
        return {name: name for name in columns}

    def tested_names(self, key: F, columns: Iterable[str]) -> Mapping[str, str]:
        """Those of `stored_names` whose statistics describe the values that a plan sees."""
        return self.stored_names(key, columns)

    def stated_rows(self, key: F) -> int | None:
        """The rows of a file, where they are known without its footer."""
        return None

    def read_footers(self, keys: Iterable[F]) -> None:
        if not (new := [key for key in keys if key not in self.footers]):
            return
        files = [self.file_of(key) for key in new]
        footer = functools.partial(ParquetFile, int96_unit=self.int96_unit)
        self.footers.update(zip(new, files[0].store.each(footer, kept_if_room(files), self._cancellation)))

    def plan(self, keys: list[F], columns: Sequence[str], conditions: Sequence[Expr]) -> ParquetPlan[F]:
        """The row groups of these files that may meet the conditions, in slices of a size for one worker."""
        tested = sorted(columns_of(*conditions))
        self.read_footers(self._worth_reading(keys, tested))
        groups = {
            key: self.footers[key].row_groups_matching(
                conditions, self.known_ranges(key, tested), self.tested_names(key, tested)
            )
            for key in keys
            if key in self.footers
        }
        slices = {key: list(self._slices(key, columns, groups[key])) for key in groups}
        rows = Interval.of_exactly(sum(self.footers[key].rows(groups[key]) for key in groups))
        if unseen := [key for key in keys if key not in groups]:
            share = sum(part.size for parts in slices.values() for part in parts) / self._bytes(groups)
            slices |= {key: [FileSlice(None, int(self.file_of(key).size * share))] for key in unseen}
            rows += self._unseen_rows(unseen, list(groups), rows.lower)
        return ParquetPlan({key: slices[key] for key in keys if slices[key]}, rows)

    def _worth_reading(self, keys: list[F], tested: Sequence[str]) -> list[F]:
        is_remote = any(self.file_of(key).store.remote for key in keys)
        most = self.MOST_REMOTE_FOOTERS if is_remote else self.MOST_LOCAL_FOOTERS
        unread = sum(key not in self.footers for key in keys)
        return keys if unread <= most else spread(keys, FOOTERS_SAMPLED)

    def native(self, keys: Sequence[F], constants: Mapping[str, pa.Array]) -> NativeParquet | None:
        """For files that the source has found fit for an engine's own reader."""
        files = [self.file_of(key) for key in keys]
        if not any(file.store.remote for file in files):
            return NativeParquet(tuple(file.key for file in files), constants)
        if not all(file.store.remote for file in files):
            return None
        from wayang_airflow.storage.stores.filesystem import ListedFiles

        filesystem = ListedFiles(files)
        return NativeParquet(filesystem.paths, constants, filesystem)

    def is_native(self, key: F, columns: Sequence[pa.Field]) -> bool:
        """Whether an engine that reads these columns by name gets them in just these types."""
        if (footer := self.footers.get(key)) is None:
            return False
        names = tuple(column.name for column in columns)
        if (footer.columns, names) not in self._as_wanted:
            stored, schema = self.stored_names(key, names), footer.schema
            self._as_wanted[footer.columns, names] = all(
                stored.get(name) == name and name in schema.names and schema.field(name).type == column.type
                for name, column in zip(names, columns)
            )
        return self._as_wanted[footer.columns, names] and footer.is_native(names)

    def _slices(self, key: F, columns: Sequence[str], groups: Sequence[int]) -> Iterator[FileSlice]:
        stored = list(self.stored_names(key, columns).values())
        taken, size = [], 0
        for group in groups:
            taken.append(group)
            size += self.footers[key].size(stored, [group])
            if size >= _SPLIT_BYTES or group == groups[-1]:
                yield FileSlice(tuple(taken), size)
                taken, size = [], 0

    def _unseen_rows(self, unseen: Sequence[F], seen: Sequence[F], matching: float) -> Interval:
        stated = [rows for key in unseen if (rows := self.stated_rows(key)) is not None]
        if len(stated) == len(unseen):
            return Interval.of_exactly(sum(stated))
        scale = self._bytes(unseen) / self._bytes(seen)
        most = sum(self.footers[key].rows() for key in seen)
        return Interval(matching * scale * 0.7, most * scale * 1.4, 0.9)

    def _bytes(self, keys: Iterable[F]) -> int:
        return sum(self.file_of(key).size for key in keys)
