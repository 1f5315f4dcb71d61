"""What a file format implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import IO, TYPE_CHECKING, Any, ClassVar, Protocol

from wayang_airflow.core.errors import PlanError
from wayang_airflow.plan.sources import OpenSource, Scan, Split
from wayang_airflow.storage.files.text.lines import text_bytes
from wayang_airflow.storage.files.writing.resources import ROW_GROUP_BYTES
from wayang_airflow.storage.stores.read_ahead import read_ahead

if TYPE_CHECKING:
    import pyarrow as pa

    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.core.intervals import Interval
    from wayang_airflow.expressions.nodes import Expr
    from wayang_airflow.storage.files.folders.layout import Layout
    from wayang_airflow.storage.files.folders.listing import DataFile
    from wayang_airflow.storage.files.sources import FileSource
    from wayang_airflow.storage.stores import File
    from wayang_airflow.types.elements import ElementType


class Output(Protocol):
    """A file that is being written."""

    rows: int

    @property
    def size(self) -> int:
        """Bytes so far."""

    def write(self, table: Any) -> None:
        """A `pa.Table`, or what the format's `encoder` made of one."""


class Format(ABC):
    """A kind of file, with its options. It pickles, and making one imports no engine.

    A new format defines `schema_of`, `read` and `output`. Stores, folders, globs, partitions, widening
    across files and commits then work for it, through `read_files` and `FileSink`.
    """

    #: In messages, as in "CSV".
    name: ClassVar[str]
    #: In lower case. Files that we write into folders get the first.
    suffixes: ClassVar[tuple[str, ...]]
    #: Whether a folder must note the columns' types beside its files.
    needs_layout: ClassVar[bool] = True
    #: Whether a file may leave a column unnamed just because its rows have no value for it.
    omits_nulls: ClassVar[bool] = False
    #: How much of the rows `encoder` is given at once.
    piece_bytes: ClassVar[int] = ROW_GROUP_BYTES

    def schema_of(self, file: File) -> pa.Schema:
        raise PlanError(f"{type(self).__name__} must define schema_of and read to be read.")

    def read(self, file: File, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """The file's rows, with at least those of `columns` that it has."""
        raise PlanError(f"{type(self).__name__} must define schema_of and read to be read.")

    @abstractmethod
    def output(self, stream: IO[bytes], schema: pa.Schema) -> AbstractContextManager[Output]:
        """Writes a file, which is complete when the block ends."""

    def open(self, source: FileSource, files: Sequence[DataFile], env: JobEnvironment) -> OpenSource:
        from wayang_airflow.storage.files.records import OpenRecords

        return OpenRecords(source, files, env)

    def output_of(self, stream: IO[bytes], layout: Layout) -> AbstractContextManager[Output]:
        return self.output(stream, layout.stored)

    def encoder(self, layout: Layout) -> Callable[[pa.Table], Any]:
        """The part of writing that several threads may do at once. The Output gets its results in order."""
        return lambda table: table

    def spelling_notes(self, schema: pa.Schema) -> dict[str, str]:
        """What a folder must note beside these columns' types, for their values to be read back."""
        return {}

    def check_columns(self, schema: pa.Schema, target: str) -> None:  # noqa: B027 (optional)
        """Refuse columns that the format cannot hold."""

    def stated_schema(self, file: File) -> pa.Schema | None:
        """The columns of a file in a folder, where they can be had without reading its rows."""
        from wayang_airflow.storage.files.folders.layout import Layout

        layout = Layout.noted_for(file)
        return layout and layout.stored


class OpenWhole(OpenSource):
    """Files whose elements have no columns to choose or prune by."""

    def __init__(
        self,
        target: str,
        type: ElementType,
        files: Sequence[DataFile],
        splits: Sequence[Split],
        rows: Interval,
    ) -> None:
        self.target, self.type = target, type
        remote = [each.file.store.remote for each in files]
        size = sum(split.size for split in splits)
        sizes = text_bytes("lines", (each.file for each in files))
        self._scan = Scan(
            type,
            splits,
            rows,
            size,
            len(files),
            remote=any(remote),
            local_files=not all(remote),
            text_bytes=sizes,
            read_all=partial(read_ahead, splits) if any(remote) else None,
        )

    def scan(self, columns: Sequence[str] | None, conditions: Sequence[Expr]) -> Scan:
        return self._scan
