"""A remote file as a seekable Python stream."""

from __future__ import annotations

import bisect
import io
import threading
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from wayang_airflow.storage.stores.locations import File

# Ranges this close cost less as one request; longer requests than this gain from running side by side.
_JOINED_GAP = 8 << 10
_LONGEST_REQUEST = 16 << 20


class RangedReader(io.RawIOBase):
    """It has one position, so a stream may be carried on by another thread than the one that began it."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.size = file.size
        self._cursor: Any = SimpleNamespace()
        self._fetched: tuple[Sequence[int], Sequence[bytes]] = (), ()

    def prefetch(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Fetch these (start, end) ranges side by side, and serve reads from them until the next call."""
        if self.file.store.is_small(self.file):
            return
        joined: list[list[int]] = []
        for start, end in sorted(ranges):
            if joined and start - joined[-1][1] <= _JOINED_GAP and end - joined[-1][0] <= _LONGEST_REQUEST:
                joined[-1][1] = max(end, joined[-1][1])
            else:
                joined.append([start, end])
        pieces = self.file.store.each(lambda span: self.file.read(span[0], span[1] - span[0]), joined)
        self._fetched = [start for start, _ in joined], pieces

    def read(self, size: int | None = -1) -> bytes:
        start = self.tell()
        length = self.size - start if size is None or size < 0 else min(size, self.size - start)
        starts, pieces = self._fetched
        index = bisect.bisect_right(starts, start) - 1
        if index >= 0 and start + length <= starts[index] + len(pieces[index]):
            offset = start - starts[index]
            data = pieces[index][offset : offset + length]
        else:
            data = self.file.read(start, length)
        self._cursor.position = start + len(data)
        return data

    def readinto(self, buffer: bytearray) -> int:  # type: ignore[override]
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._cursor.position = max(0, offset + (0, self.tell(), self.size)[whence])
        return self._cursor.position

    def tell(self) -> int:
        return getattr(self._cursor, "position", 0)

    def close(self) -> None:
        """Nothing is held open, so it can be read again."""
        self._fetched = (), ()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


class SharedReader(RangedReader):
    """Each thread has its own position. For Parquet's readers, whose threads seek before every read."""

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self._cursor = threading.local()
