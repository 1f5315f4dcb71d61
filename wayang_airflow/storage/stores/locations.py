"""Files and keys, each with its store."""

from __future__ import annotations

import functools
import zlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

    from wayang_airflow.storage.stores.base import Store

_CHECKSUM_BYTES = 8 << 20
_FOOTER_BYTES = 64 << 10


@dataclass(frozen=True)
class File:
    """A file as it was listed. Reading it fails once `version` has been replaced."""

    store: Store
    key: str
    size: int
    version: str | None = None
    #: Whether, if it is remote, its end is kept for later reads once fetched; all of it, if it is small.
    keep: bool = field(default=True, compare=False, kw_only=True)
    #: When it was written, in seconds since 1970 by the store's clock. Only a listing tells.
    modified: float | None = field(default=None, compare=False, kw_only=True)

    @property
    def url(self) -> str:
        return self.store.url(self.key)

    def read(self, start: int, length: int) -> bytes:
        """Up to `length` bytes; fewer only at the end of the file."""
        # A footer is read when the job is planned, and again with the rows.
        kept = 0 if self.store.is_small(self) else max(self.size - _FOOTER_BYTES, 0)
        if length > 0 and self.store.remote and self.keep and kept <= start < self.size:
            fetch = functools.partial(self.store.read, self.key, kept, self.size - kept, self.version)
            data = self.store.cache.get((self.key, self.size, self.version), fetch, len)
            return data[start - kept : start - kept + length]
        return self.store.read(self.key, start, min(length, self.size - start), self.version)

    def checksum(self) -> int:
        """Its CRC-32."""
        checksum = 0
        for start in range(0, self.size, _CHECKSUM_BYTES):
            checksum = zlib.crc32(self.read(start, _CHECKSUM_BYTES), checksum)
        return checksum

    def content(self) -> bytes:
        return self.read(0, self.size)

    def open(self) -> pa.NativeFile:
        return self.store.open_input(self)


@dataclass(frozen=True)
class Location:
    """A key in a store: a file, a folder, or neither yet."""

    store: Store
    key: str

    @property
    def url(self) -> str:
        return self.store.url(self.key)

    @property
    def prefix(self) -> str:
        """The key as a folder, ready to have a name added."""
        return self.key if not self.key or self.key.endswith("/") else self.key + "/"

    def is_real_folder(self) -> bool:
        """Object stores have none."""
        return self.store.nearest_folder(self.prefix) == self.prefix

    def __truediv__(self, name: str) -> Location:
        return Location(self.store, self.prefix + name)
