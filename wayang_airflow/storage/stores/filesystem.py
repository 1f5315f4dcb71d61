"""Listed files as a read-only fsspec filesystem, by which DuckDB's Parquet reader reaches a store."""

from __future__ import annotations

import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem

from wayang_airflow.core.errors import WayangError
from wayang_airflow.storage.stores.locations import File
from wayang_airflow.storage.stores.ranged import SharedReader


class ListedFiles(AbstractFileSystem):
    """Files go by number, so no key is ever taken for a glob or a partition, and none is looked up again."""

    cachable = False

    def __init__(self, files: Iterable[File]) -> None:
        super().__init__()
        self.protocol = f"wayang{uuid.uuid4().hex}"
        self.files = tuple(files)
        #: What a read raised. DuckDB keeps only its text.
        self.error: WayangError | None = None
        self._files = {f"{number}.parquet": file for number, file in enumerate(self.files)}
        self.paths = tuple(f"{self.protocol}://{name}" for name in self._files)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path.rpartition("://")[2]

    def _file(self, path: str) -> File:
        try:
            return self._files[self._strip_protocol(path)]
        except KeyError:
            raise FileNotFoundError(path) from None

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        return {"name": self._strip_protocol(path), "size": self._file(path).size, "type": "file"}

    def modified(self, path: str) -> datetime:
        """A path never changes its content."""
        return datetime.fromtimestamp(0, UTC)

    def _open(self, path: str, mode: str = "rb", **options: Any) -> SharedReader:
        return _Reader(self._file(path), self)


class _Reader(SharedReader):
    def __init__(self, file: File, filesystem: ListedFiles) -> None:
        super().__init__(file)
        self._filesystem = filesystem

    def read(self, size: int | None = -1) -> bytes:
        try:
            return super().read(size)
        except WayangError as error:
            self._filesystem.error = error
            raise
