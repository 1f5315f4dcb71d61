"""The file in which bad lines are set aside.

Usually an attempt replaces it. But no later run reads again what `only_new` has taken, so such a file only
grows, also under runs that overlap. A hidden index beside it has a digest of each input's lines in it.
"""

from __future__ import annotations

import hashlib
import io
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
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


@dataclass
class _Lines:
    """The bad lines of some inputs, each once however many sources or jobs read it."""

    spool: Spool
    by_input: dict[str, list[Ticket]] = field(default_factory=dict)
    seen: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        weakref.finalize(self, self.spool.close)

    def of(self, url: str) -> Iterator[bytes]:
        return map(self.spool.get, self.by_input[url])

    def digest(self, url: str) -> bytes:
        digest = hashlib.sha256(url.encode(errors="surrogateescape") + b"\0")
        for chunk in self.of(url):
            digest.update(chunk)
        return digest.hexdigest()[:32].encode()


#: What the jobs of each attempt have written, by the file's URL. A rerun is another attempt, and starts anew.
_written: weakref.WeakKeyDictionary[Attempt, dict[str, list[_Lines]]] = weakref.WeakKeyDictionary()


class BadLinesFile:
    """One job's part in it, which the job's sources share."""

    def __init__(self, location: Location, env: JobEnvironment) -> None:
        self.location, self._env = location, env
        self.only_grows = False
        self._index = Location(location.store, hidden_beside(location.key) + _INDEX)
        self._own = _Lines(Spool(env.scratch_directory()))
        self._earlier = _written.setdefault(env.attempt, {}).setdefault(location.url, [])
        env.before_commits.append(self._publish)

    def add(self, lines: Sequence[BadLine]) -> None:
        for url, some in itertools.groupby(lines, lambda line: line.url):
            new = {hash((url, line.line, line.text)): line.text.rstrip(b"\r\n") + b"\n" for line in some}
            for job in (*self._earlier, self._own):
                new = {identity: text for identity, text in new.items() if identity not in job.seen}
            if new:
                self._own.seen.update(new)
                self._own.by_input.setdefault(url, []).append(self._own.spool.add(b"".join(new.values())))

    def _publish(self) -> None:
        store = self.location.store
        old = store.stat(self.location.key)
        if old is None or not old.size:  # whoever has cleared the file starts it anew
            store.delete([self._index.key])
        if self.only_grows or store.stat(self._index.key):
            self._append()
        else:
            jobs = (*self._earlier, self._own)
            with store.open_output(self.location.key) as stream:
                self._write(stream, (chunk for job in jobs for url in job.by_input for chunk in job.of(url)))
        self._earlier.append(self._own)

    def _append(self) -> None:
        """The index comes last, so a run that dies in between may repeat its lines, but loses none."""
        store, digests = self.location.store, {url: self._own.digest(url) for url in self._own.by_input}
        if digests:  # from now on, nothing replaces the file
            store.create(self._index.key, b"")

        def with_lines(old: File | None) -> bytes | None:
            known = set((store.get(self._index.key) or b"").split()) if digests else ()
            new = [chunk for url in digests if digests[url] not in known for chunk in self._own.of(url)]
            if old and not new:
                return None
            self._write(content := io.BytesIO(), itertools.chain(self._lines_in(old) if old else (), new))
            return content.getvalue()

        def with_digests(old: File | None) -> bytes | None:
            known = old.content().split() if old else []
            new = sorted(set(digests.values()).difference(known))
            return b"\n".join([*known, *new]) if new else None

        self._update(self.location, with_lines)
        self._update(self._index, with_digests)

    def _update(self, location: Location, change: Callable[[File | None], bytes | None]) -> None:
        """`change` gives the new content, or None to leave it. It is asked again if another run was first."""
        store, key = location.store, location.key

        def commit() -> bool | None:
            try:
                data = change(old := store.stat(key))
            except MissingFile:
                return None
            return data is None or (store.swap(old, data) if old else store.create(key, data)) or None

        until_won(commit, lambda: None, location.url, self._env.cancellation)

    def _lines_in(self, file: File) -> Iterator[bytes]:
        last = b"\n"
        for last in read_chunks(file, storage.DECOMPRESSION_RATIO.read(self._env.configuration)):
            yield last
        yield b"" if last.endswith(b"\n") else b"\n"

    def _write(self, stream: IO[bytes], chunks: Iterable[bytes]) -> None:
        kept_open = KeptOpen(stream, self.location.url)
        with compressing(kept_open, name_of(self.location.key)) as packed:  # type: ignore[arg-type]
            for chunk in chunks:
                packed.write(chunk)
