"""Writes gzip on several threads. The file is one member, since some readers stop after the first."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from wayang_airflow.core.concurrency import map_ahead

# Deflate, with no name and no time.
_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_BLOCK_BYTES = 256 << 10


class GzipOutput:
    def __init__(self, stream: IO[bytes], threads: int) -> None:
        self._stream, self._threads = stream, threads
        self.checksum = self.size = 0

    def write(self, data: bytes) -> int:
        view = memoryview(data).cast("B")
        blocks = [view[start : start + _BLOCK_BYTES] for start in range(0, len(view), _BLOCK_BYTES)]
        for packed in map_ahead(_deflated, blocks, min(self._threads, len(blocks)), budget=len(blocks)):
            self._stream.write(packed)
        self.checksum, self.size = zlib.crc32(view, self.checksum), self.size + len(view)
        return len(view)


@contextmanager
def gzip_output(stream: IO[bytes], threads: int) -> Iterator[GzipOutput]:
    stream.write(_HEADER)
    output = GzipOutput(stream, threads)
    yield output
    stream.write(
        _deflated(memoryview(b""), zlib.Z_FINISH) + struct.pack("<II", output.checksum, output.size % 2**32)
    )


def _deflated(block: memoryview, ending: int = zlib.Z_SYNC_FLUSH) -> bytes:
    """It ends on a whole byte and refers to no earlier block, so blocks can be laid end to end."""
    packer = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    return packer.compress(block) + packer.flush(ending)
