"""A file of text as blocks of whole lines in UTF-8, which the text, CSV and JSON readers share."""

from __future__ import annotations

import codecs
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from wayang_airflow.core.errors import DataError, LimitError
from wayang_airflow.core.properties import storage
from wayang_airflow.storage.files.compression import CHUNK_BYTES, codec_of, read_chunks
from wayang_airflow.storage.files.text.encodings import (
    encoding_of,
    invalid_utf8_at,
    not_encoded,
)
from wayang_airflow.storage.stores import File

if TYPE_CHECKING:
    from wayang_airflow.core.configuration import Configuration

SPLIT_BYTES = 16 << 20
BLOCK_BYTES = CHUNK_BYTES
_USUAL_RATIO = 4
HEAD_BYTES = 64 << 10

_BINARY = {
    b"\x1f\x8b": "gzip: end its name in .gz",
    b"\x28\xb5\x2f\xfd": "zstd: end its name in .zst",
    b"PK\x03\x04": "a zip or an Excel workbook: end a zip's name in .zip, and save a workbook as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save it as CSV",
    b"PAR1\x15": "Parquet: use read_parquet",
}
LINE_END = re.compile(rb"\r\n|\n|\r")


@dataclass(frozen=True)
class Limits:
    line_bytes: int
    nesting: int
    columns: int
    decompression_ratio: int

    @classmethod
    def of(cls, configuration: Configuration) -> Limits:
        limits = (storage.LINE_BYTES, storage.NESTING, storage.COLUMNS, storage.DECOMPRESSION_RATIO)
        return cls(*(limit.read(configuration) for limit in limits))


def count_lines(data: bytes) -> int:
    """The line ends in `data`."""
    from wayang_airflow.storage.files.text.byte_search import codes_of, count_of, places_of

    codes = codes_of(data)
    if b"\r" not in data:
        return count_of("\n", codes)
    returns = places_of("\r", codes)
    return count_of("\n", codes) + len(returns) - count_of("\n", codes.take(returns + 1, mode="clip"))


def even_spans(size: int) -> list[Span]:
    """A large file's splits."""
    count = -(-size // SPLIT_BYTES)
    return [Span(size * index // count, size * (index + 1) // count) for index in range(count)]


def last_line_end(data: bytes) -> int:
    """Where the last whole line ends. A final CR does not count, as an LF may follow."""
    feed = data.rfind(b"\n")
    return max(feed, data.rfind(b"\r", feed + 1, -1)) + 1


@dataclass(frozen=True)
class Span:
    """A part of a plain file, by its bytes in it."""

    start: int
    end: int
    #: The line that starts there. None for a rough span, which stands for the lines that start within it.
    line: int | None = None


@dataclass(frozen=True)
class TextFile:
    """A file, or the whole lines from `start` to `end` of one that `is_plain`."""

    file: File
    encoding: str
    limits: Limits
    start: int = 0
    end: int | None = None

    def is_plain(self) -> bool:
        """Whether the bytes in the store are the UTF-8 text itself, so that it can be read from any line."""
        if codec_of(self.file.key):
            return False
        return encoding_of(self.file.read(0, 4), self.encoding)[0] == "utf-8"

    def mark_bytes(self) -> int:
        return encoding_of(self.file.read(0, 4), self.encoding)[1]

    def doubt_about_encoding(self) -> str | None:
        """Most older encodings take any bytes, but hardly a text in one of them is valid UTF-8 too."""
        if self.encoding.startswith("utf"):
            return None
        head = next(read_chunks(self.file, self.limits.decompression_ratio, HEAD_BYTES), b"")
        whole = head[: last_line_end(head)] if len(head) == HEAD_BYTES else head
        if whole.isascii() or whole.startswith(codecs.BOM_UTF8) or invalid_utf8_at(whole) is not None:
            return None
        return (
            f"{self.file.url} seems to be in UTF-8, so as {self.encoding} its letters beyond ASCII are "
            "garbled. Read it without encoding=."
        )

    def chunks(self, size: int | None = None) -> Iterator[bytes]:
        """Without the BOM, which wins over `encoding`. What was UTF-8 already is not checked here."""
        size = size or BLOCK_BYTES
        if self.end is not None:
            yield from (
                self.file.read(at, min(size, self.end - at)) for at in range(self.start, self.end, size)
            )
            return
        chunks = read_chunks(self.file, self.limits.decompression_ratio, size)
        first = next(chunks, b"")
        encoding, mark = encoding_of(first, self.encoding)
        for magic, kind in _BINARY.items():
            if first.startswith(magic):
                raise DataError(f"{self.file.url} is not text, but {kind}.")
        chunks = itertools.chain([first[mark:]], chunks)
        yield from chunks if encoding == "utf-8" else self._transcoded(chunks, encoding)

    def _transcoded(self, chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
        decoder, line = codecs.getincrementaldecoder(encoding)(), 1
        try:
            for chunk in chunks:
                decoded = decoder.decode(chunk).encode()
                line += decoded.count(b"\n")
                yield decoded
            yield decoder.decode(b"", final=True).encode()
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].decode(encoding, "ignore").count("\n")
            raise DataError(f"{self.file.url}, line {line}: {not_encoded(encoding)}") from None

    def decoded(self) -> Iterator[str]:
        """The text, in pieces that may end anywhere."""
        decoder, offset = codecs.getincrementaldecoder("utf-8")(), 0
        try:
            for chunk in self.chunks():
                yield decoder.decode(chunk)
                offset += len(chunk)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            raise DataError(f"{self.place(offset + error.start)}: {not_encoded('utf-8')}") from None

    def blocks(
        self, cut: Callable[[bytes], int] = last_line_end, skip: int = 0, about: int | None = None
    ) -> Iterator[bytes]:
        """After `skip` bytes. `cut` says where the last whole record in some bytes ends: 0 if nowhere."""
        held: list[bytes] = []
        size, tried, offset = 0, 0, skip
        for chunk in self.chunks(about):
            chunk, skip = chunk[skip:], max(0, skip - len(chunk))
            size += len(chunk)
            if size < min(2 * tried, self.limits.line_bytes):  # so a long record is not scanned too often
                held.append(chunk)
                continue
            # Mostly a record ends with the last whole line, and then the block is copied only once.
            whole = end if (end := chunk.rfind(b"\n") + 1) and chunk.find(b"\r", end) < 0 else len(chunk)
            data = b"".join([*held, memoryview(chunk)[:whole]])
            end = cut(data)
            if end:
                yield self._checked(data[:end], offset)
            offset, held, size = offset + end, [data[end:], chunk[whole:]], size - end
            tried = size
            if size > self.limits.line_bytes + 1:
                raise self.too_long(self.place(offset))
        if size:
            yield self._checked(b"".join(held), offset)

    def _checked(self, block: bytes, offset: int) -> bytes:
        """Steps from line end to line end, as far as the limit allows each time."""
        at, most = 0, self.limits.line_bytes
        while len(block) - at > most:
            end = max(block.rfind(b"\n", at, at + most + 1), block.rfind(b"\r", at, at + most + 1))
            if end < 0:
                raise self.too_long(self.place(offset + at))
            at = end + 1
        return block

    def too_long(self, place: str) -> LimitError:
        return LimitError(
            f"{place}: the line or record is longer than {self.limits.line_bytes:,} bytes. "
            f"If no quote was left open and that is right, raise {storage.LINE_BYTES.key}."
        )

    def place(self, offset: int) -> str:
        """The file and line at this offset into our chunks. It reads the file again, so it is for errors."""
        whole = TextFile(self.file, self.encoding, self.limits)
        left = offset + (self.start - self.mark_bytes() if self.end is not None else 0)
        line, last = 1, b""
        for chunk in whole.chunks():
            line += count_lines(chunk[:left]) - (last == b"\r" and chunk[:1] == b"\n")
            left, last = left - len(chunk), chunk[-1:]
            if left <= 0:
                break
        return f"{self.file.url}, line {line}"

    def within(self, span: Span, first: int = 0) -> TextFile:
        """The lines of `span`, but for those before the offset `first`."""
        if span.line is not None:
            return replace(self, start=span.start, end=span.end)
        start = max(self._line_start(span.start), first + self.mark_bytes())
        return replace(self, start=start, end=max(start, self._line_start(span.end)))

    def _line_start(self, position: int) -> int:
        """The first start of a line at or after this position in a plain file."""
        if position == 0:
            return self.mark_bytes()
        at, size = position - 1, HEAD_BYTES
        while at < self.file.size - 1:
            if (match := LINE_END.search(self.file.read(at, size + 1))) and match.start() < size:
                return at + match.end()
            at, size = at + size, min(size * 4, CHUNK_BYTES)
            if at - position > self.limits.line_bytes:
                raise self.too_long(self.place(position - self.mark_bytes()))
        return self.file.size


def estimate_lines(files: list[TextFile]) -> tuple[float, bool]:
    """From the start of the largest file, and whether the count is exact."""
    if not files:
        return 0, True
    largest = max(files, key=lambda each: each.file.size)
    head = next(largest.chunks(HEAD_BYTES), b"")
    lines = count_lines(head) + (head[-1:] not in b"\r\n")
    size = sum(_unpacked_size(each.file) for each in files)
    if len(files) == 1 and largest.file.size < HEAD_BYTES // 4 and len(head) < HEAD_BYTES // 4:
        return lines, True
    return size * max(lines, 1) / max(len(head), 1), False


def text_bytes(format: str, files: Iterable[File]) -> dict[str, float]:
    """As `Scan.text_bytes` has them."""
    sizes: dict[str, float] = defaultdict(float)
    for file in files:
        for step in filter(None, (format, codec_of(file.key))):
            sizes[step] += _unpacked_size(file)
    return dict(sizes)


def _unpacked_size(file: File) -> int:
    return file.size * (_USUAL_RATIO if codec_of(file.key) else 1)
