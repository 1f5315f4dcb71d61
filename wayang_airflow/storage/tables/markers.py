"""The file that a write to a table keeps while it runs, so that upkeep spares what it needs."""

from __future__ import annotations

import contextlib
import itertools
import json
import logging
import os
import socket
import threading
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.stores import Location
from wayang_airflow.storage.tables.model import TableVersion

log = logging.getLogger("wayang_airflow")

#: A write whose marker has not been renewed for so long has died.
LEASE_SECONDS = 3600
_RENEWAL_SECONDS = 60


def marker_folder(version: TableVersion) -> Location:
    return version.folders[0] / "_wayang"


class Marker:
    """From `put` to `stop`, a thread writes it again every minute."""

    def __init__(self, location: Location, version: TableVersion) -> None:
        self.location = location
        note = {"base": version.bookmark.version, "host": _host(), "pid": os.getpid()}
        self._content, self._stopped = json.dumps(note).encode(), threading.Event()
        self._renewals: list[float] = []
        weakref.finalize(self, self._stopped.set)

    def put(self) -> None:
        self._renewals.append(time.time())
        self.location.store.put(self.location.key, self._content)
        arguments = self.location, self._content, self._stopped, self._renewals
        threading.Thread(target=_renew, args=arguments, daemon=True).start()

    @property
    def may_have_lapsed(self) -> bool:
        """As when its machine was suspended. Half the lease is left for clocks that differ."""
        gaps = itertools.pairwise([*self._renewals, time.time()])
        return any(later - earlier >= LEASE_SECONDS / 2 for earlier, later in gaps)

    def stop(self) -> None:
        self._stopped.set()


@dataclass(frozen=True)
class MarkedWrite:
    marker: Location
    #: In the name of each file that it stages.
    write_id: str
    #: The version that it began on. It may commit on that or on any later one.
    base: int | None
    is_running: bool


def marked_writes(version: TableVersion) -> Iterator[MarkedWrite]:
    folder = marker_folder(version)
    files = folder.store.list(f"{folder.prefix}w1-")
    for file, content in zip(files, folder.store.get_many(file.key for file in files)):
        if content is not None:
            note = json.loads(content or "{}")  # those of version 1 are empty
            is_fresh = file.modified is None or time.time() - file.modified < LEASE_SECONDS
            has_ended = note.get("host") and note["host"] == _host() and not _is_alive(note["pid"])
            marker, write_id = Location(folder.store, file.key), file.key.rpartition("-")[2]
            yield MarkedWrite(marker, write_id, note.get("base"), is_fresh and not has_ended)


def _renew(location: Location, content: bytes, stopped: threading.Event, renewals: list[float]) -> None:
    while not stopped.wait(_RENEWAL_SECONDS):
        try:
            location.store.put(location.key, content)
            renewals.append(time.time())
        except StorageError as error:
            log.warning("The marker of a running write was not renewed: %s", error)


def _host() -> str | None:
    """Equal for processes that know each other by their ids. Only Linux tells."""
    with contextlib.suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {os.readlink('/proc/self/ns/pid')}"
    return None


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
