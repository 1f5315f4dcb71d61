"""Records from text, whose types only the values tell: what reading CSV and JSON shares.

A survey reads the files while the job is planned. It finds the types, the rows, and where to split.
"""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from wayang_airflow.core.errors import DataError
from wayang_airflow.core.intervals import Interval
from wayang_airflow.core.properties import storage
from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.plan.sources import Scan, Split
from wayang_airflow.storage.empty_input import unsure_sources
from wayang_airflow.storage.files import lines
from wayang_airflow.storage.files.bad_lines import BadLine, BadLinesFile
from wayang_airflow.storage.files.lines import Limits, TextFile
from wayang_airflow.storage.files.records import OpenRecords, spread
from wayang_airflow.storage.files.zones import are_zoned

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.storage.files.folders.listing import DataFile
    from wayang_airflow.storage.files.sources import FileSource

T = TypeVar("T")
R = TypeVar("R")

_FILES_AT_ONCE = 8
_FILES_GLANCED_AT = 16
_BLOCKS_PEEKED_AT = 16
# With so many bad lines and no good one, it is the options that are wrong.
_ALL_BAD_LINES = 10


@dataclass(frozen=True)
class Block:
    """Whole records in UTF-8."""

    data: bytes
    #: The number of its first line in the file.
    line: int
    #: Where it starts in the text, which does not count a BOM.
    offset: int


@dataclass(frozen=True)
class Span:
    """Whole records of a plain file, by their bytes in it."""

    start: int
    end: int
    line: int


@dataclass
class Surveyed:
    """What a survey learned of one file."""

    rows: int = 0
    spans: list[Span] = field(default_factory=list)
    #: Whether every line is a good record.
    is_clean: bool = True

    def add(self, block: Block, rows: int) -> None:
        self.rows += rows
        end = block.offset + len(block.data)
        if self.spans and self.spans[-1].end - self.spans[-1].start < lines.SPLIT_BYTES:
            self.spans[-1] = replace(self.spans[-1], end=end)
        else:
            self.spans.append(Span(block.offset, end, block.line))


def numbered(blocks: Iterable[bytes], line: int = 1, offset: int = 0) -> Iterator[Block]:
    for data in blocks:
        yield Block(data, line, offset)
        line, offset = line + lines.count_lines(data), offset + len(data)


def ahead(action: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`action` of each item in order, with a few worked out in advance."""
    if threads == 1:
        yield from map(action, items)
        return
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(action, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def unlike_the_sample(url: str, what: str) -> DataError:
    return DataError(
        f"{url} has {what}, unlike the files that were sampled for the columns and their types. Declare "
        f"them in record_type, or raise {storage.SCHEMA_FILES.key} to look at all."
    )


class OpenSurveyed(OpenRecords):
    """A format's subclass defines `_survey`, `_glance`, `_peek` and `_part`."""

    encoding: str

    def __init__(self, source: FileSource, files: Sequence[DataFile], env: JobEnvironment) -> None:
        super().__init__(source, files, env)
        needs_values = (
            not self._knows_zones or source.decimal_columns() or pa.null() in self.type.schema.types
        )
        if needs_values and not self.noted and not self._saw_rows():
            unsure_sources(env).append(self.target)

    def _saw_rows(self) -> bool:
        return any(each.rows for each in self.surveyed.values())

    def details(self) -> dict[str, Any]:
        return {} if self._bad_lines is None else {"bad_lines": self._bad_count}

    @abstractmethod
    def _survey(self, numbers: list[int]) -> dict[int, pa.Schema]:
        """Read these files to their ends, fill in `surveyed`, and give each one's columns."""

    @abstractmethod
    def _glance(self, numbers: list[int]) -> dict[int, pa.Schema]:
        """The columns of these files, when every type that is needed has been declared."""

    @abstractmethod
    def _peek(self, number: int, names: Sequence[str]) -> Iterator[Mapping[str, Sequence[object]]]:
        """For each block of a file, the first values of these columns."""

    @abstractmethod
    def _part(self, number: int, schema: pa.Schema, span: Span | None, size: int) -> Split: ...

    def _find_schemas(self) -> Sequence[pa.Schema | None]:
        self.limits = Limits.of(self.env.configuration)
        self.surveyed: dict[int, Surveyed] = {}
        self._bad_lines, self._bad_count = None, 0
        self._first_bad: BadLine | None = None
        numbers, wanted = list(range(len(self.files))), self.source.wanted_columns()
        layouts = self.file_layouts = self.read_layouts()
        #: The columns of each file, when we wrote them all.
        self.noted = [layout.stored for layout in layouts if layout] if all(layouts) else []
        datetimes = self.source._datetime_columns()
        zoned = self._zoned(datetimes)
        self.declared.update((name, pa.timestamp("us", "UTC")) for name in zoned if zoned[name])
        self._knows_zones = len(zoned) == len(datetimes)
        if self.source.bad_lines is not None:
            self._bad_lines = BadLinesFile.of(self.source.bad_lines, self.source, self.files, self.env)
        elif self.noted:
            return self.noted
        sample = spread(numbers, storage.SCHEMA_FILES.read(self.env.configuration))
        in_folders = {name for each in self.files for name, _ in each.partition}
        if self._bad_lines is not None:
            found = self._survey(numbers)
        elif wanted is None or not set(wanted) <= {*self.declared, *in_folders}:
            found = self._survey(sample)
        else:
            found = self._glance(spread(numbers, _FILES_GLANCED_AT))
            if not set(wanted) <= in_folders.union(*(schema.names for schema in found.values())):
                found = self._glance(sample)
        if self._bad_lines is not None and self._first_bad is not None:
            self._check_some_are_good()
            self.env.warn(
                f"{self._bad_count:,} bad line(s) of {self.target} are set aside in "
                f"{self._bad_lines.target}. The first is {self._first_bad}"
            )
        return self.noted or [found.get(number) for number in numbers]

    def _zoned(self, names: Sequence[str]) -> dict[str, bool]:
        """For those of these columns that have timestamps, whether the first ones have a zone."""
        if not names:
            return {}
        numbers = spread(list(range(len(self.files))), _FILES_GLANCED_AT)
        found: dict[str, bool] = {}
        for number in numbers:
            for block in itertools.islice(self._peek(number, names), _BLOCKS_PEEKED_AT // len(numbers)):
                self.env.cancellation.check()
                for name, values in block.items():
                    if (zoned := are_zoned(values)) is not None:
                        found.setdefault(name, zoned)
                if len(found) == len(names):
                    return found
        return found

    def _check_some_are_good(self) -> None:
        if not self._saw_rows() and self._bad_count >= _ALL_BAD_LINES and self.source.max_bad_lines is None:
            raise DataError(
                f"All {self._bad_count:,} lines of {self.target} are bad. The first is {self._first_bad} "
                "To go on with no rows, allow as many with max_bad_lines."
            )

    def text(self, number: int) -> TextFile:
        return TextFile(self.files[number].file, self.encoding, self.limits)

    def each_file(self, action: Callable[[int], R], numbers: list[int]) -> Iterator[tuple[int, R]]:
        """Several at once where each waits on the network."""
        remote = len(numbers) > 1 and self.files[numbers[0]].file.store.remote
        for pair in zip(numbers, ahead(action, numbers, _FILES_AT_ONCE if remote else 1)):
            self.env.cancellation.check()
            yield pair

    def note(self, number: int, block: Block, rows: int, bad: Sequence[BadLine]) -> None:
        """What a survey found in a block."""
        self.env.cancellation.check()
        surveyed = self.surveyed.setdefault(number, Surveyed())
        surveyed.add(block, rows)
        if bad:
            assert self._bad_lines is not None  # or reading would have raised
            self._bad_lines.add(bad)
            surveyed.is_clean = False
            self._bad_count, self._first_bad = self._bad_count + len(bad), self._first_bad or bad[0]
            if (most := self.source.max_bad_lines) is not None and self._bad_count > most:
                raise DataError(
                    f"{self.target} has more bad lines than max_bad_lines={most} allows. "
                    f"The first is {self._first_bad}"
                )

    def _scan_files(self, kept: list[int], schema: pa.Schema, conditions: Sequence[Expr]) -> Scan:
        parts = {number: list(self._parts(number, schema)) for number in kept}
        rows = Interval.of_exactly(sum(self.surveyed[n].rows for n in kept if n in self.surveyed))
        if unseen := [self.text(number) for number in kept if number not in self.surveyed]:
            count = lines.estimate_lines(unseen)[0]
            rows += Interval(max(0, count - len(unseen)) / 2, count * 2, 0.9)
        return self.scan_of(parts, schema, rows, details=self.details())

    def _parts(self, number: int, schema: pa.Schema) -> Iterator[Split]:
        text, spans = self.text(number), self.surveyed.get(number, Surveyed()).spans
        if len(spans) < 2 or not text.is_plain():
            yield self._part(number, schema, None, text.file.size)
            return
        mark = text.mark_bytes()
        for span in spans:
            in_file = Span(span.start + mark, span.end + mark, span.line)
            yield self._part(number, schema, in_file, span.end - span.start)
