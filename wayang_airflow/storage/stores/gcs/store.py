"""Google Cloud Storage. A file's version is its generation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any

from wayang_airflow.storage.stores import logins
from wayang_airflow.storage.stores.cloud import CloudStore
from wayang_airflow.storage.stores.gcs import login
from wayang_airflow.storage.stores.locations import File
from wayang_airflow.storage.stores.urls import folder_of

if TYPE_CHECKING:
    pass

_UPLOAD_PIECE = 16 << 20
_PIECE_SECONDS = 20
_LISTED = "items(name,size,generation,updated),nextPageToken"
# A conflicting change, and an upload's or a copy's session that is gone.
_START_OVER = (409, 410)
_LONGEST_REAL_FOLDER = 512
_BYTES = "application/octet-stream"


class GcsStore(CloudStore):
    schemes = ("gs", "gcs")
    conn_types = ("google_cloud_platform", "google-cloud-platform", "gcs")
    default_conn_ids = ("google_cloud_default",)
    login_module = login

    def _make_client(self) -> Any:
        return login.make_client(self.settings)

    @property
    def _bucket(self) -> Any:
        payer = self.client.project if self.settings.get("requester_pays") else None
        return self.client.bucket(self.bucket, user_project=payer)

    def _file(self, blob: Any) -> File:
        version = blob.generation and str(blob.generation)
        return File(self, blob.name, blob.size, version, modified=blob.updated and blob.updated.timestamp())

    def check_key(self, key: str) -> None:
        """A hierarchical namespace takes shorter folders. Asking whether it has one needs more rights."""
        super().check_key(key)
        if self._length_of(folder_of(key)) > _LONGEST_REAL_FOLDER:
            probe = folder_of(key) + ".probe"
            self._retry("write", key, lambda: self._create(probe, b""))
            self.delete([probe])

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

    def _put_if(self, key: str, data: bytes, version: str | None) -> bool:
        try:
            self._bucket.blob(key).upload_from_string(
                data, _BYTES, if_generation_match=int(version or 0), **_one_try()
            )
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
        reply = getattr(error, "response", None)
        status = error.code if isinstance(error, GoogleAPICallError) else getattr(reply, "status_code", None)
        # A policy of the organization refuses with the status of a condition that is not met.
        return 403 if status == 412 and "orgPolicyConstraintFailed" in getattr(reply, "text", "") else status

    def _is_missing(self, error: Exception) -> bool:
        status = self._status(error)
        return status in (412, 416) or (status == 404 and "bucket does not exist" not in str(error))

    def _is_passing(self, error: Exception) -> bool:
        from google.auth.exceptions import TransportError
        from google.cloud.storage.exceptions import DataCorruption

        return (
            super()._is_passing(error)
            or self._status(error) in _START_OVER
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
