"""Keeps tables on the local disk until they are asked for again."""

from __future__ import annotations

import os
import tempfile
from typing import IO

import pyarrow as pa

from wayang_airflow.core.errors import StorageError
from wayang_airflow.core.properties.local import SPILL_DIRECTORY

#: Where a table starts in the file, and its length.
Extent = tuple[int, int]


class Spill:
    """One nameless file, made on first use, which goes when it is closed or its process dies."""

    def __init__(self, directory: str | None, use_threads: bool) -> None:
        self._directory, self._use_threads = directory, use_threads
        self._file: IO[bytes] | None = None

    def add(self, table: pa.Table) -> Extent:
        packed = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=self._use_threads)
        with pa.ipc.new_stream(packed, table.schema, options=options) as stream:
            stream.write_table(table.combine_chunks())
        try:
            file = self._file = self._file or self._create()
            extent = file.tell(), file.write(packed.getvalue())
            file.flush()
        except OSError as error:
            raise StorageError(
                f"Cannot set rows aside for a write to many partitions: {error}. "
                f"Set {SPILL_DIRECTORY.key} to a folder with more room."
            ) from error
        return extent

    def get(self, extent: Extent) -> pa.Table:
        assert self._file is not None
        start, length = extent
        packed = os.pread(self._file.fileno(), length, start)
        options = pa.ipc.IpcReadOptions(use_threads=self._use_threads)
        return pa.ipc.open_stream(packed, options=options).read_all()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _create(self) -> IO[bytes]:
        # A Spark executor need not have the driver's folder.
        usable = self._directory is not None and os.path.isdir(self._directory)
        return tempfile.TemporaryFile(dir=self._directory if usable else None)
