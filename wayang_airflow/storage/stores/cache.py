"""Keeps what was fetched from a store, as a second request costs more than the bytes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")

KEPT_BYTES = 128 << 20


@dataclass
class _Entry:
    value: Any = None
    size: int = 0
    making: threading.Lock = field(default_factory=threading.Lock)


class FetchCache:
    """Drops the values that were longest unused, but never the last. A pickled copy starts empty."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}
        self._size = 0
        self._lock = threading.Lock()

    def get(self, key: Hashable, fetch: Callable[[], T], size_of: Callable[[T], int]) -> T:
        """Threads that ask for one key together share one fetch."""
        with self._lock:
            entry = self._entries[key] = self._entries.pop(key, _Entry())
        with entry.making:
            if entry.value is None:
                entry.value = fetch()
                self._count(key, entry, size_of(entry.value))
        return entry.value

    def _count(self, key: Hashable, entry: _Entry, size: int) -> None:
        with self._lock:
            if self._entries.get(key) is entry:
                entry.size = size
                self._size += size
            while self._size > KEPT_BYTES and len(self._entries) > 1:
                self._size -= self._entries.pop(next(iter(self._entries))).size

    def __reduce__(self) -> tuple[Any, ...]:
        return FetchCache, ()
