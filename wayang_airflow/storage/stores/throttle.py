"""How many requests a process has under way to one bucket."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

REQUESTS_AT_ONCE = 64
#: Those that DuckDB's own Parquet reader has under way.
DUCKDB_REQUESTS_AT_ONCE = 32


class Throttle:
    """The limit halves when the store asks for fewer requests, and grows by one for each round of answers."""

    def __init__(self) -> None:
        self.limit = float(REQUESTS_AT_ONCE)
        self._running: set[int] = set()
        self._changed = threading.Condition()

    @contextmanager
    def slot(self) -> Iterator[None]:
        """A thread that has a slot already, as a copy has for its reads, goes on in it."""
        thread = threading.get_ident()
        if thread in self._running:
            yield
            return
        with self._changed:
            self._changed.wait_for(lambda: len(self._running) < int(self.limit))
            self._running.add(thread)
        try:
            yield
        finally:
            with self._changed:
                self._running.remove(thread)
                self.limit = min(self.limit + 1 / self.limit, REQUESTS_AT_ONCE)
                self._changed.notify(2)

    def back_off(self) -> None:
        """Half of what is under way, so that one burst of refusals does not compound."""
        with self._changed:
            self.limit = max(min(self.limit, len(self._running) / 2), 2)


@functools.cache
def throttle_of(root: str) -> Throttle:
    return Throttle()


os.register_at_fork(after_in_child=throttle_of.cache_clear)
