"""Object files: a header with a version, then frames of pickles, then an empty frame.

A frame is its count of pickles, its length and its CRC-32, then each pickle's end, then the pickles.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, TYPE_CHECKING

from wayang_airflow.core.errors import DataError
from wayang_airflow.core.intervals import Interval
from wayang_airflow.plan.sources import OpenSource, Split
from wayang_airflow.storage.files.compression import read_chunks
from wayang_airflow.storage.files.formats.base import OpenWhole, Output
from wayang_airflow.storage.files.formats.encoded import Encoded, EncodedFormat, EncodedOutput, encode_batches
from wayang_airflow.storage.files.text.lines import HEAD_BYTES, Limits
from wayang_airflow.storage.stores import File

if TYPE_CHECKING:
    import pyarrow as pa

    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.storage.files.folders.layout import Layout
    from wayang_airflow.storage.files.folders.listing import DataFile
    from wayang_airflow.storage.files.sources import FileSource

VERSION = 1
_MAGIC = b"\x89WAYANG-OBJECTS\n"
_HEADER = struct.Struct(f"<{len(_MAGIC)}sI")
_FRAME = struct.Struct("<IQI")
_END = _FRAME.pack(0, 0, 0)


@dataclass(frozen=True)
class Objects(EncodedFormat):
    name = "object"
    suffixes = (".objects",)
    needs_layout = False

    def open(self, source: FileSource, files: Sequence[DataFile], env: JobEnvironment) -> OpenSource:
        from wayang_airflow.types.elements import OBJECT

        ratio = Limits.of(env.configuration).decompression_ratio
        splits = [_ObjectFile(each.file, ratio, each.file.size) for each in files]
        # Every file is looked at before any is unpickled.
        count = sum(files[0].file.store.each(_ObjectFile.estimate_rows, splits)) if files else 0
        return OpenWhole(source.target, OBJECT, files, splits, Interval(count * 0.8, count * 1.25, 0.9))

    @contextmanager
    def output(self, stream: IO[bytes], schema: pa.Schema) -> Iterator[Output]:
        stream.write(_HEADER.pack(_MAGIC, VERSION))
        yield EncodedOutput(stream)
        stream.write(_END)

    def encoder(self, layout: Layout) -> Callable[[pa.Table], Encoded]:
        return partial(encode_batches, _frame)


def _frame(batch: pa.RecordBatch) -> bytes:
    import pyarrow as pa

    pickles = pa.concat_arrays([batch.column(0).cast(pa.large_binary())])  # so that it starts at offset 0
    _, offsets, data = pickles.buffers()
    body = b"".join([offsets[8 : 8 * (len(pickles) + 1)], data[: pickles.total_values_length]])
    return _FRAME.pack(len(pickles), len(body), zlib.crc32(body)) + body


@dataclass(frozen=True)
class _ObjectFile(Split):
    file: File
    decompression_ratio: int
    size: int = 0

    def estimate_rows(self) -> float:
        stream = self._past_header(read_chunks(self.file, self.decompression_ratio, HEAD_BYTES))
        count, length, _ = _FRAME.unpack(stream.take(_FRAME.size))
        return count * max(1, self.file.size / (length + 2 * _FRAME.size + _HEADER.size))

    def read(self) -> Iterator[pa.RecordBatch]:
        import pyarrow as pa

        from wayang_airflow.types.elements import OBJECT

        stream = self._past_header(read_chunks(self.file, self.decompression_ratio))
        while (frame := stream.take(_FRAME.size)) != _END:
            count, length, checksum = _FRAME.unpack(frame)
            body = stream.take(length)
            ends, data = body[: 8 * count], body[8 * count :]
            if zlib.crc32(body) != checksum or ends[-8:] != len(data).to_bytes(8, "little"):
                raise stream.damaged()
            try:
                buffers = [None, pa.py_buffer(bytes(8) + ends), pa.py_buffer(data)]
                pickles = pa.Array.from_buffers(pa.large_binary(), count, buffers)
                pickles.validate(full=True)
            except pa.ArrowInvalid:
                raise stream.damaged() from None
            yield pa.RecordBatch.from_arrays([pickles], schema=OBJECT.schema)
        if stream.has(1):
            raise stream.damaged()

    def _past_header(self, chunks: Iterator[bytes]) -> _Stream:
        stream = _Stream(chunks, self.file.url)
        magic, version = _HEADER.unpack(stream.take(_HEADER.size)) if stream.has(_HEADER.size) else (b"", 0)
        if magic != _MAGIC:
            raise DataError(
                f"{self.file.url} is not an object file, so nothing in it was unpickled. "
                "read_object_file reads only what write_object_file wrote."
            )
        if version != VERSION:
            raise DataError(
                f"{self.file.url} is an object file of version {version}, and this wayang-airflow reads "
                f"version {VERSION}. Upgrade it."
            )
        return stream


class _Stream:
    def __init__(self, chunks: Iterator[bytes], url: str) -> None:
        self._chunks, self._url, self._held = chunks, url, bytearray()

    def has(self, size: int) -> bool:
        while len(self._held) < size and (chunk := next(self._chunks, b"")):
            self._held += chunk
        return len(self._held) >= size

    def take(self, size: int) -> bytes:
        if not self.has(size):
            raise self.damaged()
        taken = bytes(self._held[:size])
        del self._held[:size]
        return taken

    def damaged(self) -> DataError:
        return DataError(f"The object file {self._url} is damaged or cut short. Write it again.")
