"""What S3, GCS and Azure share: logins, pages, and writes on a condition."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from wayang_airflow.storage.stores.base import Store
from wayang_airflow.storage.stores.failures import Forbidden
from wayang_airflow.storage.stores.locations import File
from wayang_airflow.storage.stores.urls import Url

if TYPE_CHECKING:
    from wayang_airflow.core.connections import Connection
    from wayang_airflow.core.environment import JobEnvironment

T = TypeVar("T")


class CloudStore(Store):
    #: Its `from_connection`, `from_file` and `from_properties` give the store's settings.
    login_module: ModuleType
    longest_key = 1024

    @classmethod
    def connect(cls, url: Url, connection: Connection | None, env: JobEnvironment) -> Store:
        return cls(url, cls.login_module.from_connection(connection, env))

    @classmethod
    def from_credentials_file(cls, url: Url, path: str) -> Store:
        return cls(url, cls.login_module.from_file(path))

    @classmethod
    def from_properties(cls, url: Url, properties: Mapping[str, Any], base: Store | None) -> Store:
        return cls(url, cls.login_module.from_properties(properties, base.settings if base else {}))

    @abstractmethod
    def _put_if(self, key: str, data: bytes, version: str | None) -> bool:
        """Write only if `key` is at `version`, or with None is free, and say whether it was."""

    def _create(self, key: str, data: bytes) -> bool:
        return self._put_if(key, data, None)

    def swap(self, file: File, data: bytes) -> bool:
        is_written = self._retry("write", file.key, lambda: self._put_if(file.key, data, file.version))
        return is_written or self.get(file.key) == data

    def _unless_missing(self, key: str, read: Callable[[], T]) -> T | None:
        """Rights are often granted on "folder/*". A file that is not there may then be forbidden too."""
        try:
            return super()._unless_missing(key, read)
        except Forbidden:
            if self._is_unlisted(key):
                return None
            raise

    def _is_unlisted(self, key: str) -> bool:
        for prefix in (key, key + "/"):
            with suppress(Forbidden):
                first = next(iter(self._list(prefix)), None)
                return first is None or first.key != key
        return False

    def _pages(self, prefix: str, fetch: Callable[[Any], tuple[Iterable[File], Any]]) -> Iterator[File]:
        """`fetch(token)` gives a page, perhaps empty, and the next token. A fault repeats only its page."""
        token = None
        while True:
            files, token = self._retry("list", prefix, functools.partial(fetch, token))
            yield from files
            if not token:
                return
