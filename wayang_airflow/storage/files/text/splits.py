"""The splits of CSV and JSON files. Where types were guessed from a sample, reading checks the guess."""

from __future__ import annotations

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa

from wayang_airflow.core.errors import DataError, LimitError
from wayang_airflow.core.intervals import Interval
from wayang_airflow.plan.sources import Scan, Split, WrongGuess
from wayang_airflow.storage.files.columns.arrays import one_value
from wayang_airflow.storage.files.text.blocks import Block, RecordFile
from wayang_airflow.storage.files.text.lines import Span
from wayang_airflow.types.elements import records_of

T = TypeVar("T")
#: Runs a scan on another platform's workers.
RemoteRead = Callable[[Scan], Iterable[pa.RecordBatch]]

_RESULT = records_of([("result", pa.binary())])


class Parser(ABC):
    """Turns blocks into the columns of one scan. It pickles."""

    #: The Columns of the sample, if the types are a guess.
    sample: Any

    @abstractmethod
    def parse(self, file: Any, block: Block) -> tuple[list[pa.RecordBatch], Any]:
        """With the block's own Columns, if the types are a guess. Raises WrongGuess if they refute it."""

    @abstractmethod
    def check(self, columns: Any) -> None:
        """Raises WrongGuess unless these Columns, beside the sample's, give the types that were guessed."""

    def check_file(self, file: Any) -> None:  # noqa: B027 (optional)
        """Refuse a file that planning did not look at, by what it says of itself."""

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Under a guess, bad data may only seem so. The survey that follows has the last word."""
        try:
            yield
        except (DataError, LimitError):
            if self.sample is None:
                raise
            raise WrongGuess("The files are not all like their first rows.") from None


@dataclass(frozen=True)
class TextPart(Split):
    file: RecordFile
    parser: Parser
    #: None for the whole file.
    span: Span | None
    size: int = 0

    def read(self) -> Iterator[pa.RecordBatch]:
        return (batch for batches, _ in self.parsed() for batch in batches)

    def parsed(self) -> Iterator[tuple[list[pa.RecordBatch], Any]]:
        with self.parser.guarding():
            self.parser.check_file(self.file)
            for block in self.file.blocks() if self.span is None else self.file.blocks_in(self.span):
                yield self.parser.parse(self.file, block)

    def columns(self) -> Any:
        """Reads it only to check the guess, and gives the Columns that it found."""
        with self.parser.guarding():
            return merged(columns for _, columns in self.parsed())


@dataclass(frozen=True)
class _Call(Split):
    function: Callable[[], Any]
    size: int = 0

    def read(self) -> Iterator[pa.RecordBatch]:
        result = one_value(pickle.dumps(self.function()), pa.binary())
        yield pa.RecordBatch.from_arrays([result], schema=_RESULT.schema)


def on_workers(read: RemoteRead, calls: Iterable[tuple[Callable[[], T], int]], is_local: bool) -> Iterator[T]:
    """The results of functions, each given with the bytes that it reads, in any order."""
    splits = [_Call(*call) for call in calls]
    batches = read(Scan(_RESULT, splits, Interval.of_exactly(len(splits)), local_files=is_local))
    return (pickle.loads(value) for batch in batches for value in batch.column(0).to_pylist())


def merged(found: Iterable[Any]) -> Any:
    """Of Columns, any of which may be None."""
    total = None
    for columns in found:
        if columns is not None:
            total = columns if total is None else total | columns
    return total
