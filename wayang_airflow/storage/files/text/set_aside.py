"""Where bad lines are set aside.

Usually an attempt replaces its file. But no later run reads again what `only_new` has taken, so those lines
are only ever added, once for each input, however runs repeat, overlap or die.
"""

from __future__ import annotations

import hashlib
import io
import itertools
import re
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import IO, TYPE_CHECKING

from wayang_airflow.core.properties import storage
from wayang_airflow.storage.files.compression import compressing, read_chunks
from wayang_airflow.storage.spool import Spool, Ticket
from wayang_airflow.storage.stores import File, Location, MissingFile
from wayang_airflow.storage.stores.base import KeptOpen
from wayang_airflow.storage.stores.urls import hidden_beside, name_of
from wayang_airflow.storage.write.races import until_won

if TYPE_CHECKING:
    from wayang_airflow.core.environment import Attempt, JobEnvironment
    from wayang_airflow.storage.files.text.bad_lines import BadLine

_INDEX = "inputs-1"


class SetAside(ABC):
    """One job's bad lines for one location, each once however many of its sources read it."""

    def __init__(self, location: Location, env: JobEnvironment) -> None:
        self.location = location
        self._spool = Spool(env.scratch_directory())
        weakref.finalize(self, self._spool.close)
        self._by_input: dict[str, list[Ticket]] = {}
        self._seen: set[int] = set()
        env.before_commits.append(partial(self._publish, env))

    @abstractmethod
    def _publish(self, env: JobEnvironment) -> None: ...

    def add(self, lines: Sequence[BadLine]) -> None:
        for url, some in itertools.groupby(lines, lambda line: line.url):
            texts = {hash((url, line.line, line.text)): line.text.rstrip(b"\r\n") + b"\n" for line in some}
            if new := [text for identity, text in texts.items() if not self._has(identity)]:
                self._seen.update(texts)
                self._by_input.setdefault(url, []).append(self._spool.add(b"".join(new)))

    def _has(self, identity: int) -> bool:
        return identity in self._seen

    def _inputs(self) -> Iterator[tuple[str, Iterator[bytes]]]:
        """For each input, a digest of its URL and its lines, and those lines."""
        for url, tickets in self._by_input.items():
            digest = hashlib.sha256(url.encode(errors="surrogateescape") + b"\0")
            for chunk in map(self._spool.get, tickets):
                digest.update(chunk)
            yield digest.hexdigest()[:20], map(self._spool.get, tickets)


class FilePerInput(SetAside):
    """For `only_new` and a folder. Whoever reads an input again writes the same file again."""

    def _publish(self, env: JobEnvironment) -> None:
        store, inputs = self.location.store, dict(self._inputs())
        store.each(lambda digest: _put(self.location / file_name(digest), inputs[digest]), inputs)
        if not inputs:  # so that the folder can be read
            store.create((self.location / file_name(None)).key, b"")


#: The jobs of each attempt that have written a file, by its URL. A rerun is another attempt, and starts anew.
_written: weakref.WeakKeyDictionary[Attempt, dict[str, list[OneFile]]] = weakref.WeakKeyDictionary()


class OneFile(SetAside):
    """If it only grows, a hidden index beside it says where each input's lines were to go."""

    def __init__(self, location: Location, env: JobEnvironment) -> None:
        super().__init__(location, env)
        self.only_grows = False
        self._index = Location(location.store, hidden_beside(location.key) + _INDEX)
        self._jobs = _written.setdefault(env.attempt, {}).setdefault(location.url, [])

    def _has(self, identity: int) -> bool:
        is_earlier = not self.only_grows and any(identity in job._seen for job in self._jobs)
        return is_earlier or super()._has(identity)

    def _publish(self, env: JobEnvironment) -> None:
        store = self.location.store
        if self.only_grows or (store.stat(self._index.key) and store.stat(self.location.key)):
            _update(self.location, partial(self._appended, env), env)
            return
        store.delete([self._index.key])
        self._jobs.append(self)
        _put(self.location, (chunk for job in self._jobs for _, chunks in job._inputs() for chunk in chunks))

    def _appended(self, env: JobEnvironment, old: File | None) -> bytes | None:
        """The index is written first, so an entry counts only if the file has the lines in that place."""
        ratio = storage.DECOMPRESSION_RATIO.read(env.configuration)
        content = bytearray().join(read_chunks(old, ratio) if old else ())
        if content and not content.endswith(b"\n"):
            content += b"\n"
        places, entries = self._places(), ""
        for digest, chunks in self._inputs():
            lines = b"".join(chunks)
            if not any(content.startswith(lines, place) for place in places.get(digest, ())):
                entries += f"{digest} {len(content)}\n"
                content += lines
        if entries:
            _update(self._index, lambda index: (index.content() if index else b"") + entries.encode(), env)
        elif old:
            return None
        packed = io.BytesIO()
        _write(KeptOpen(packed, self.location.url), self.location, [content])  # type: ignore[arg-type, list-item]
        return packed.getvalue()

    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for digest, place in re.findall(rb"(\w+) (\d+)\n", self._index.store.get(self._index.key) or b""):
            places.setdefault(digest.decode(), []).append(int(place))
        return places


def file_name(digest: str | None) -> str:
    """Within a folder."""
    return "bad-lines.txt" if digest is None else f"bad-lines-{digest}.txt"


def _update(location: Location, change: Callable[[File | None], bytes | None], env: JobEnvironment) -> None:
    """`change` gives the new content, or None to leave it. It is asked again if another run was first."""
    store, key = location.store, location.key

    def commit() -> bool | None:
        old = store.stat(key)
        try:
            data = change(old)
        except MissingFile:
            return None
        is_done = data is None or (store.swap(old, data) if old else store.create(key, data))
        return True if is_done else None

    until_won(commit, lambda: None, location.url, env.cancellation)


def _put(location: Location, chunks: Iterable[bytes]) -> None:
    with location.store.open_output(location.key) as stream:
        _write(stream, location, chunks)


def _write(stream: IO[bytes], location: Location, chunks: Iterable[bytes]) -> None:
    with compressing(stream, name_of(location.key)) as packed:
        for chunk in chunks:
            packed.write(chunk)
