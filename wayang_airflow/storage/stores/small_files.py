"""Small remote files are fetched whole and kept, as a second request costs more than their bytes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Any

SMALL_FILE_BYTES = 1 << 20
KEPT_BYTES = 128 << 20


class SmallFiles:
    """The contents that one store fetched last. A pickled copy starts empty."""

    def __init__(self) -> None:
        self._contents: dict[Hashable, bytes] = {}
        self._size = 0
        self._lock = threading.Lock()

    def get(self, identity: Hashable, fetch: Callable[[], bytes]) -> bytes:
        if (content := self._contents.get(identity)) is not None:
            return content
        content = fetch()
        with self._lock:
            if identity not in self._contents:
                self._contents[identity] = content
                self._size += len(content)
            while self._size > KEPT_BYTES:
                self._size -= len(self._contents.pop(next(iter(self._contents))))
        return content

    def __reduce__(self) -> tuple[Any, ...]:
        return SmallFiles, ()
