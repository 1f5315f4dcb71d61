"""Sets bytes or Arrow tables aside on the local disk, until they are asked for again."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Self

import pyarrow as pa

from wayang_airflow.core.errors import CapacityError
from wayang_airflow.core.properties.local import SPILL_DIRECTORY

#: What `add` gives and `get` takes.
Ticket = int


class Spool:
    """Holds its first `memory` bytes. The rest go to a nameless file, which not even a kill leaves behind."""

    def __init__(self, directory: str | None = None, memory: int = 0, use_threads: bool = False) -> None:
        # A Spark executor need not have the driver's folder.
        self._directory = directory if directory is not None and os.path.isdir(directory) else None
        self._room, self._use_threads = memory, use_threads
        self._file: IO[bytes] | None = None
        #: The bytes themselves, or their place in the file.
        self._entries: list[bytes | range] = []

    def add(self, blob: bytes) -> Ticket:
        self._room -= len(blob)
        self._entries.append(blob if self._room >= 0 else self._write(blob))
        return len(self._entries) - 1

    def get(self, ticket: Ticket) -> bytes:
        entry = self._entries[ticket]
        if not isinstance(entry, range):
            return entry
        assert self._file is not None
        return os.pread(self._file.fileno(), len(entry), entry.start)

    def add_table(self, table: pa.Table | pa.RecordBatch) -> Ticket:
        packed = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=self._use_threads)
        with pa.ipc.new_stream(packed, table.schema, options=options) as stream:
            stream.write(table)
        return self.add(packed.getvalue())

    def get_table(self, ticket: Ticket) -> pa.Table:
        options = pa.ipc.IpcReadOptions(use_threads=self._use_threads)
        return pa.ipc.open_stream(self.get(ticket), options=options).read_all()

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Of all the tables, in the order added."""
        for ticket in range(len(self._entries)):
            yield from self.get_table(ticket).to_batches()

    def close(self) -> None:
        self._entries = []
        if self._file is not None:
            self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _write(self, blob: bytes) -> range:
        try:
            # Unbuffered, so that closing it after a failure has nothing left to write.
            file = self._file or tempfile.TemporaryFile(dir=self._directory, buffering=0)  # noqa: SIM115
            self._file, start, rest = file, file.tell(), memoryview(blob)
            while rest:
                rest = rest[file.write(rest) :]
        except OSError as error:
            raise CapacityError(
                f"Cannot spill data to {self._directory or tempfile.gettempdir()}: {error}. "
                f"Set {SPILL_DIRECTORY.key} to a folder with more room, or allow Spark."
            ) from error
        return range(start, start + len(blob))


def spooled(batches: Iterable[pa.RecordBatch], directory: str | None) -> Iterator[pa.RecordBatch]:
    """The same batches, all read before the first is given, so that their connection is free by then."""
    with Spool(directory) as spool:
        for batch in batches:
            spool.add_table(batch)
        yield from spool.batches()
