"""Keeps a store logged in with short-lived credentials that an Iceberg catalog hands out."""

from __future__ import annotations

import os
import threading
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Properties = Mapping[str, Any]

#: S3 answers an expired token with 400, GCS with 401 and Azure with 403.
REFUSALS = (400, 401, 403)

# A worker unpickles a store for each of its tasks, and all of them share what one has fetched.
_latest: dict[str, Properties] = {}
_locks: dict[int, threading.Lock] = {}


@dataclass(frozen=True)
class Renewal:
    """Asks again once credentials are refused, since not every catalog says when they end. It pickles."""

    fetch: Callable[[], Properties] = field(repr=False)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def latest(self) -> Properties | None:
        """What this process fetched last; None while the first credentials last."""
        return _latest.get(self.id)

    def replace(self, refused: Properties | None) -> None:
        """Of the threads that were refused together, only the first asks."""
        with _locks.setdefault(os.getpid(), threading.Lock()):  # a fork may inherit a lock that is held
            if self.latest is refused:
                _latest[self.id] = self.fetch()
