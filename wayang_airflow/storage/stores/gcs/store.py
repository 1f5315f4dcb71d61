"""Google Cloud Storage. A file's version is its generation."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import IO, TYPE_CHECKING, Any

from wayang_airflow.storage.stores import logins
from wayang_airflow.storage.stores.base import Store
from wayang_airflow.storage.stores.gcs import login
from wayang_airflow.storage.stores.locations import File
from wayang_airflow.storage.stores.urls import Url

if TYPE_CHECKING:
    from wayang_airflow.core.connections import Connection
    from wayang_airflow.core.environment import JobEnvironment

_UPLOAD_PIECE = 16 << 20
_PIECE_SECONDS = 20
_LISTED = "items(name,size,generation,updated),nextPageToken"
_BYTES = "application/octet-stream"


class GcsStore(Store):
    schemes = ("gs", "gcs")
    conn_types = ("google_cloud_platform", "google-cloud-platform", "gcs")
    default_conn_ids = ("google_cloud_default",)
    longest_key = 1024

    @classmethod
    def connect(cls, url: Url, connection: Connection | None, env: JobEnvironment) -> Store:
        return cls(url, login.from_connection(connection, env))

    @classmethod
    def from_credentials_file(cls, url: Url, path: str) -> Store:
        return cls(url, login.from_file(path))

    @classmethod
    def from_properties(cls, url: Url, properties: Mapping[str, Any], base: Store | None) -> Store:
        return cls(url, login.from_properties(properties, base.settings if base else {}))

    def _make_client(self) -> Any:
        return login.make_client(self.settings)

    @property
    def _bucket(self) -> Any:
        payer = self.client.project if self.settings.get("requester_pays") else None
        return self.client.bucket(self.bucket, user_project=payer)

    def _file(self, blob: Any) -> File:
        version, modified = (
            blob.generation and str(blob.generation),
            blob.updated and blob.updated.timestamp(),
        )
        return File(self, blob.name, blob.size, version, modified=modified)

    def _list(self, prefix: str) -> Iterator[File]:
        return self._list_after(prefix, "")

    def _list_after(self, prefix: str, after: str) -> Iterator[File]:
        def fetch(token: str | None) -> tuple[list[File], str | None]:
            listing = self._bucket.list_blobs(
                prefix=prefix, start_offset=after or None, page_token=token, fields=_LISTED, **_one_try()
            )
            return [*map(self._file, next(listing.pages))], listing.next_page_token

        return self._pages(prefix, fetch)

    def _stat(self, key: str) -> File:
        blob = self._bucket.blob(key)
        blob.reload(**_one_try())
        return self._file(blob)

    def _read(self, key: str, start: int, length: int | None, version: str | None) -> bytes:
        span = {} if length is None else {"start": start, "end": start + length - 1, "checksum": None}
        # Raw, because Google ignores the range when it unpacks an object that is marked as gzip.
        return self._bucket.blob(key).download_as_bytes(
            raw_download=True, if_generation_match=version and int(version), **span, **_one_try()
        )

    def _upload(self, key: str, content: IO[bytes], size: int) -> None:
        from google.api_core.exceptions import RetryError

        blob = self._bucket.blob(key, chunk_size=_UPLOAD_PIECE)
        options = _one_try() if size <= _UPLOAD_PIECE else _tries_for_each_piece()
        try:
            blob.upload_from_file(content, size=size, content_type=_BYTES, **options)
        except RetryError as error:
            raise error.cause from None

    def _create(self, key: str, data: bytes) -> bool:
        try:
            self._bucket.blob(key).upload_from_string(data, _BYTES, if_generation_match=0, **_one_try())
        except Exception as error:
            if self._status(error) != 412:
                raise
            return False
        return True

    def _copy(self, source: str, target: str) -> None:
        """A large object takes several calls, and appears with the last."""
        origin, copy = self._bucket.blob(source), self._bucket.blob(target)
        token = copy.rewrite(origin, **_one_try())[0]
        while token:
            token = copy.rewrite(origin, token=token, **_one_try())[0]

    def _delete(self, key: str) -> None:
        self._bucket.delete_blob(key, **_one_try())

    def _status(self, error: Exception) -> int | None:
        from google.api_core.exceptions import GoogleAPICallError
        from google.auth.exceptions import RefreshError

        if isinstance(error, RefreshError):
            return 500 if error.retryable else 401
        if isinstance(error, GoogleAPICallError):
            return error.code
        return getattr(getattr(error, "response", None), "status_code", None)

    def _is_missing(self, error: Exception) -> bool:
        status = self._status(error)
        return status in (412, 416) or (status == 404 and "bucket does not exist" not in str(error))

    def _is_passing(self, error: Exception) -> bool:
        from google.auth.exceptions import TransportError
        from google.cloud.storage.exceptions import DataCorruption

        return (
            super()._is_passing(error)
            or logins.is_broken_request(error)
            or isinstance(error, TransportError | DataCorruption)
        )


def _one_try() -> dict[str, Any]:
    """The SDK's own retries are off, so that one policy holds for every store."""
    return {"retry": None, "timeout": (logins.CONNECT_SECONDS, logins.REPLY_SECONDS)}


def _tries_for_each_piece() -> dict[str, Any]:
    """Only the SDK can send one piece again. Starting over, a file of many pieces might never get through."""
    from google.cloud.storage.retry import DEFAULT_RETRY

    return {**_one_try(), "retry": DEFAULT_RETRY.with_delay(0.2, 5).with_timeout(_PIECE_SECONDS)}
