"""What a file format implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import IO, TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from wayang_airflow.core.errors import PlanError
from wayang_airflow.plan.sources import OpenSource, Scan, Split
from wayang_airflow.storage.files.text.lines import text_bytes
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


def escaped_by(output: Output) -> int:
    """How many formulas a complete file holds as text. Most formats have none to escape."""
    return output.escaped if isinstance(output, EncodedOutput) else 0


def report_escaped(count: int, target: str, env: JobEnvironment) -> dict[str, int]:
    """Warns of them, and gives what the write's result says of them."""
    if not count:
        return {}
    env.warn(
        f"{count:,} value(s) in {target} would run as formulas in a spreadsheet, so each has a ' in front. "
        "For the exact text, pass escape_formulas=False."
    )
    return {"escaped_formulas": count}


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
    #: The rows to encode at once. Text is copied several times on the way, which is quick within the cache.
    piece_bytes: ClassVar[int] = 4 << 20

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


def check_flags(**flags: object) -> None:
    """The text "False", as a template renders it, would count as true."""
    for option, value in flags.items():
        if not isinstance(value, bool):
            raise PlanError(f"{option} must be True or False, not {value!r}.")


def column_names(given: str | Iterable[str] | None, argument: str) -> tuple[str, ...]:
    listed = (given,) if isinstance(given, str) or not isinstance(given, Iterable) else tuple(given)
    if given is None:
        return ()
    if not all(isinstance(name, str) for name in listed) or len(set(listed)) < len(listed):
        raise PlanError(f"{argument} must be a list of distinct column names, not {given!r}.")
    return listed  # type: ignore[return-value]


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


class Encoded(NamedTuple):
    rows: int
    parts: list[pa.Buffer | bytes]
    #: How many formulas they hold as text.
    escaped: int = 0


def encode_batches(encode: Callable[[pa.RecordBatch], pa.Buffer | bytes], table: pa.Table) -> Encoded:
    """In one batch, since each step of encoding has a fixed cost."""
    return Encoded(len(table), [encode(batch) for batch in table.combine_chunks().to_batches() if len(batch)])


class EncodedOutput:
    """An Output for a format whose file is its rows' bytes, end to end, as `encode_batches` makes them."""

    def __init__(self, stream: IO[bytes], transcode: Callable[[Any], Any] = memoryview) -> None:
        self._stream, self._transcode = stream, transcode
        self.rows = self.size = self.escaped = 0

    def write(self, encoded: Encoded) -> None:
        for part in encoded.parts:
            data = memoryview(self._transcode(part))
            self._stream.write(data)
            self.size += len(data)
        self.rows += encoded.rows
        self.escaped += encoded.escaped
