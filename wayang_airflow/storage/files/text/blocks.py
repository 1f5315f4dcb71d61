"""Files of records in text, CSV and JSON, cut into blocks that are parsed side by side."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

from wayang_airflow.core.concurrency import map_ahead
from wayang_airflow.core.errors import DataError
from wayang_airflow.core.machine import job_memory, job_threads
from wayang_airflow.storage.files.text import lines
from wayang_airflow.storage.files.text.lines import Span, TextFile
from wayang_airflow.storage.stores import fetch_ahead

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.storage.files.text.bad_lines import BadLine

R = TypeVar("R")

# A block in work takes several times its bytes, so this much of the job's memory goes to each thread.
_MEMORY_PER_THREAD = 64 << 20
_REMOTE_FILES_AT_ONCE = 8
_MOST_BYTES_AHEAD = 64 << 20
_MOST_WARNINGS = 5


@dataclass(frozen=True)
class Block:
    """Whole records in UTF-8."""

    data: bytes
    #: The number of its first line in the file.
    line: int
    #: Where it starts in the text, which does not count a BOM.
    offset: int
    #: About the file, for whoever reads the block.
    warning: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Findings:
    """What some blocks hold."""

    #: Their Columns: what the values show of the types. Each format has its own, which merge with `|`.
    columns: Any
    rows: int = 0
    #: Rows that had no value at all, and were left out.
    empty_rows: int = 0
    bad: Sequence[BadLine] = ()
    #: The keys that some record has, where records need not have all.
    keys: frozenset[str] = frozenset()


class RecordFile(ABC):
    """A file, with all that it takes to read it. It pickles."""

    text: TextFile

    @abstractmethod
    def blocks(self, size: int | None = None) -> Iterator[Block]:
        """All its records, about `size` bytes at a time."""

    @abstractmethod
    def blocks_in(self, span: Span) -> Iterator[Block]: ...

    @abstractmethod
    def can_split(self) -> bool:
        """Whether it can be read from any record on."""

    @abstractmethod
    def dialect_of(self, block: Block) -> Hashable | None:
        """Blocks with equal dialects can be parsed as one. None for a block that must stay alone."""

    @abstractmethod
    def inspect(self, block: Block, so_far: Any) -> Findings:
        """`so_far` are the Columns of some earlier blocks, which spare work."""

    def warnings(self) -> list[str]:
        """Those that a `BlockReader` would give, from as little of the file as it takes."""
        return list(filter(None, [self.text.doubt_about_encoding()]))


@dataclass(frozen=True)
class BlockPiece:
    """A block of the file with this number, or of that one and its small neighbours."""

    number: int
    file: RecordFile
    block: Block


#: A file's blocks with the first ones at hand, and its dialect if it is small.
_Started = tuple[Iterator[Block], Hashable | None]


def numbered(blocks: Iterable[bytes], line: int = 1, offset: int = 0) -> Iterator[Block]:
    for data in blocks:
        yield Block(data, line, offset)
        line, offset = line + lines.count_lines(data), offset + len(data)


class BlockReader:
    """Fetches and unpacks the next files on some threads, while others work on the blocks of this one."""

    def __init__(self, env: JobEnvironment, group_of: Callable[[int], Hashable]) -> None:
        """Small files of one group are parsed together, since each parse has a fixed cost."""
        memory = job_memory(env.configuration)
        self._threads = max(1, min(job_threads(env.configuration), memory // _MEMORY_PER_THREAD))
        self._bytes_ahead = min(_MOST_BYTES_AHEAD, memory // self._threads // 16)
        self._cancellation, self._group_of = env.cancellation, group_of
        self._env, self._warnings = env, set[str]()

    def map(
        self,
        work: Callable[[BlockPiece], R],
        files: Sequence[tuple[int, RecordFile]],
        on_start: Callable[[int, RecordFile], None] = lambda number, file: None,
        size: int | None = None,
    ) -> Generator[tuple[BlockPiece, R], None, None]:
        """`work` on every block, in order. With a `size`, blocks are that small and none is read ahead."""
        is_little = size is not None or sum(file.text.file.size for _, file in files) < lines.HEAD_BYTES
        threads = 1 if is_little else self._threads

        def run(pieces: list[BlockPiece]) -> list[tuple[BlockPiece, R]]:
            if len(pieces) > 1:
                data = b"".join(_ended(piece.block.data) for piece in pieces)
                joined = replace(pieces[0], block=replace(pieces[0].block, data=data))
                try:
                    return [(joined, work(joined))]
                except DataError:  # one by one, it names the right file and line
                    pass
            return [(piece, work(piece)) for piece in pieces]

        with (
            closing(self._bundles(files, on_start, size, threads)) as bundles,
            closing(map_ahead(run, bundles, threads, self._cancellation)) as results,
        ):
            yield from itertools.chain.from_iterable(results)

    def warn(self, warning: str | None) -> None:
        """Of many files with one flaw, only the first few are named."""
        if warning and len(self._warnings) < _MOST_WARNINGS:
            self._warnings.add(warning)
            self._env.warn(warning)

    def _bundles(
        self,
        files: Sequence[tuple[int, RecordFile]],
        on_start: Callable[[int, RecordFile], None],
        size: int | None,
        threads: int,
    ) -> Generator[list[BlockPiece], None, None]:
        """Each is one block, or the blocks of small files that can be parsed as one."""
        bundle: list[BlockPiece] = []
        last, held = None, 0
        with closing(self._started(files, size, threads)) as started:
            for (number, file), (blocks, dialect) in zip(files, started):
                on_start(number, file)
                self.warn(file.text.doubt_about_encoding())
                key = None if dialect is None else (dialect, self._group_of(number))
                for block in blocks:
                    self.warn(block.warning)
                    if bundle and (key != last or held >= (size or lines.BLOCK_BYTES)):
                        yield bundle
                        bundle, held = [], 0
                    if key is None:
                        yield [BlockPiece(number, file, block)]
                    else:
                        bundle.append(BlockPiece(number, file, block))
                        last, held = key, held + len(block.data)
        if bundle:
            yield bundle

    def _started(
        self, files: Sequence[tuple[int, RecordFile]], size: int | None, threads: int
    ) -> Generator[_Started, None, None]:
        stored = [file.text.file for _, file in files]
        if max((file.size for file in stored), default=0) < lines.HEAD_BYTES:
            threads = 1  # a thread would cost a small file more than it saves
        elif size is None and any(file.store.remote for file in stored):
            threads = max(threads, _REMOTE_FILES_AT_ONCE)
        ahead = size or (self._bytes_ahead if len(files) > 1 else lines.BLOCK_BYTES // 4)
        fetched = fetch_ahead([file for _, file in files], lambda file: file.text.file, self._cancellation)
        return map_ahead(lambda file: _start(file, size, ahead), fetched, threads, self._cancellation)


def _start(file: RecordFile, size: int | None, ahead: int) -> _Started:
    blocks, first, held = file.blocks(size), [], 0
    for block in blocks:
        first.append(block)
        held += len(block.data)
        if held >= ahead:
            return itertools.chain(_drained(first), blocks), None
    if held < lines.BLOCK_BYTES // 4 and len(dialects := set(map(file.dialect_of, first))) == 1:
        return _drained(first), dialects.pop()
    return _drained(first), None


def _drained(blocks: list[Block]) -> Iterator[Block]:
    """Lets go of each as it is taken."""
    while blocks:
        yield blocks.pop(0)


def _ended(data: bytes) -> bytes:
    return data if data.endswith(b"\n") else data + b"\n"
