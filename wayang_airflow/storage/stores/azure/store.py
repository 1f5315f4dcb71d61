"""Azure Blob Storage, and Data Lake Storage Gen2 through the same interface."""

from __future__ import annotations

import functools
import uuid
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import IO, TYPE_CHECKING, Any

from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.stores import failures, logins
from wayang_airflow.storage.stores.azure import login
from wayang_airflow.storage.stores.base import Store
from wayang_airflow.storage.stores.cloud import CloudStore
from wayang_airflow.storage.stores.locations import File
from wayang_airflow.storage.stores.urls import Url

if TYPE_CHECKING:
    pass

_BLOCK_BYTES = 16 << 20
_MOST_BLOCKS = 50_000
_NO_BLOCKS_CODES = (
    # An emulator cannot copy a block, and a firewall may keep the account from reading itself.
    *("APINotImplemented", "CannotVerifyCopySource"),
    # The blob that is there came through Data Lake's interface or SFTP, or has block ids of another length.
    *("BlobOperationNotSupported", "BlobOperationNotSupportedForBlobCreatedBySftp", "InvalidBlobOrBlock"),
)
_COPIED_IN_ONE_WRITE = 1 << 20
_PAGE = 1000
_STORAGE_SCOPE = "https://storage.azure.com/.default"


class AzureStore(CloudStore):
    schemes = ("az", "abfs", "abfss", "wasb", "wasbs")
    conn_types = ("wasb", "adls", "azure")
    default_conn_ids = ("wasb_default", "adls_default")
    login_module = login

    def __init__(self, url: Url, settings: Mapping[str, Any] | None = None) -> None:
        super().__init__(url, {**(settings or {}), "host": url.host and url.host.lower(), "root": url.root})

    @classmethod
    def from_properties(cls, url: Url, properties: Mapping[str, Any], base: Store | None) -> Store:
        return cls(url, login.from_properties(properties, base.settings if base else {}, url.host))

    def _make_client(self) -> Any:
        return login.make_client(self.settings, self.root)

    def _length_of(self, key: str) -> int:
        """Azure counts characters."""
        return len(key)

    def _blob(self, key: str) -> Any:
        if {".", ".."} & set(key.replace("\\", "/").split("/")):  # the request would go to another blob
            raise StorageError(
                f'{self.url(key)} has "." or ".." as a folder, which Azure cannot. Leave it out.'
            )
        return self.client.get_blob_client(self.bucket, key)

    def _list(self, prefix: str) -> Iterator[File]:
        def fetch(token: str | None) -> tuple[list[File], str | None]:
            container = self.client.get_container_client(self.bucket)
            pages = container.list_blobs(
                prefix or None, include=["metadata"], results_per_page=_PAGE
            ).by_page(token)
            blobs = [blob for blob in next(pages) if not _is_folder(blob)]
            files = [
                File(self, b.name, b.size, b.etag.strip('"'), modified=b.last_modified.timestamp())
                for b in blobs
            ]
            return files, pages.continuation_token

        return self._pages(prefix, fetch)

    def _stat(self, key: str) -> File:
        blob = self._blob(key).get_blob_properties()
        if _is_folder(blob):
            raise FileNotFoundError(key)
        return File(self, key, blob.size, blob.etag.strip('"'))

    def _read(self, key: str, start: int, length: int | None, version: str | None) -> bytes:
        reply = self._blob(key).download_blob(None if length is None else start, length, decompress=False)
        if version is not None and reply.properties.etag.strip('"') != version:
            raise FileNotFoundError(key)
        return reply.readall()

    def _upload(self, key: str, content: IO[bytes], size: int) -> None:
        blob = self._blob(key)

        def stage(block: str, start: int, length: int) -> None:
            content.seek(start)
            blob.stage_block(block, content.read(length))

        if size <= _BLOCK_BYTES or not self._put_blocks(blob, size, stage):
            content.seek(0)
            blob.upload_blob(content.read(), overwrite=True)

    def _put_blocks(self, blob: Any, size: int, stage: Callable[[str, int, int], object]) -> bool:
        """False if the blob cannot be written so. It stays as it was until its blocks are committed."""
        step = max(_BLOCK_BYTES, -(-size // _MOST_BLOCKS))
        # The ids of one blob must have one length, and this is the SDK's own.
        blocks = {start: f"{uuid.uuid4().int:048d}" for start in range(0, size, step)}
        try:
            for start, block in blocks.items():
                send = functools.partial(stage, block, start, min(step, size - start))
                failures.retried(
                    send, self._status, lambda e: self._is_passing(e) and _code(e) not in _NO_BLOCKS_CODES
                )
            blob.commit_block_list([*blocks.values()])
        except Exception as error:
            if _code(error) not in _NO_BLOCKS_CODES:
                raise
            return False
        return True

    def _put_if(self, key: str, data: bytes, version: str | None) -> bool:
        from azure.core import MatchConditions

        same = {"etag": f'"{version}"', "match_condition": MatchConditions.IfNotModified} if version else {}
        try:
            self._blob(key).upload_blob(data, overwrite=bool(same), **same)
        except Exception as error:
            if _code(error) not in ("BlobAlreadyExists", "ConditionNotMet", "BlobNotFound"):
                raise
            return False
        return True

    def _copy(self, source: str, target: str) -> None:
        """Azure's own Copy Blob empties the target at once and fills it later, so this copies by blocks."""
        file, blob = self._stat(source), self._blob(target)

        def stage(block: str, start: int, length: int) -> None:
            url, options = self._as_source(source)
            blob.stage_block_from_url(block, url, start, length, **options)

        if file.size <= _COPIED_IN_ONE_WRITE or not self._put_blocks(blob, file.size, stage):
            self._copy_through_here(file, target)

    def _as_source(self, key: str) -> tuple[str, dict[str, str]]:
        """The service reads a source as any client would, so the source needs a login of its own."""
        from azure.storage.blob import generate_blob_sas

        url, credential = self._blob(key).url, self.client.credential
        if hasattr(credential, "get_token"):
            return url, {"source_authorization": f"Bearer {credential.get_token(_STORAGE_SCOPE).token}"}
        if not hasattr(credential, "account_key"):
            return url, {}
        end = datetime.now(UTC) + timedelta(hours=6)
        token = generate_blob_sas(
            credential.account_name,
            self.bucket,
            key,
            account_key=credential.account_key,
            permission="r",
            expiry=end,
        )
        return f"{url}?{token}", {}

    def _delete(self, key: str) -> None:
        self._blob(key).delete_blob(delete_snapshots="include")

    def _status(self, error: Exception) -> int | None:
        refused = type(error).__name__ in ("ClientAuthenticationError", "CredentialUnavailableError")
        # A partition that is overloaded answers that with 500.
        status = 503 if _code(error) == "OperationTimedOut" else getattr(error, "status_code", None)
        return 401 if refused and status != 403 else status

    def _is_missing(self, error: Exception) -> bool:
        status, code = self._status(error), _code(error)
        # A blob that somebody has leased answers 412 too, and is very much there.
        replaced = status == 416 or (status == 412 and not (code or "").startswith("Lease"))
        gone = replaced or (status == 404 and code != "ContainerNotFound")
        return super()._is_missing(error) or gone

    def _is_archived(self, error: Exception) -> bool:
        return _code(error) in ("BlobArchived", "BlobBeingRehydrated")

    def _failure(self, verb: str, key: str, error: Exception) -> StorageError:
        if _code(error) == "LeaseIdMissing":
            return StorageError(
                f"Cannot {verb} {self.url(key)}: another program holds a lease on the blob that would "
                "change. Wait for it, or break the lease, and run the job again."
            )
        return super()._failure(verb, key, error)

    def _is_passing(self, error: Exception) -> bool:
        from azure.core import exceptions

        broken = (
            exceptions.ServiceRequestError,
            exceptions.ServiceResponseError,
            exceptions.IncompleteReadError,
        )
        causes = (error, error.__cause__, getattr(error, "inner_exception", None))
        return (
            super()._is_passing(error)
            or any(isinstance(cause, broken) or logins.is_broken_request(cause) for cause in causes)
            # Another writer's commit to the same blob discards our blocks.
            or _code(error) == "InvalidBlockList"
        )


def _is_folder(blob: Any) -> bool:
    """An account with a hierarchical namespace lists its folders as empty blobs."""
    return any(name.lower() == "hdi_isfolder" for name in blob.metadata or ())


def _code(error: Exception) -> str | None:
    code = getattr(error, "error_code", None)
    return getattr(code, "value", code)
