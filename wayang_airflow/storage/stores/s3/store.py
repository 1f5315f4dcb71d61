"""A bucket of S3. A file's version is its ETag."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import IO, TYPE_CHECKING, Any

from wayang_airflow.core import secrets
from wayang_airflow.core.errors import StorageError
from wayang_airflow.core.extras import require
from wayang_airflow.storage.stores.cloud import CloudStore
from wayang_airflow.storage.stores.key_ranges import KeyRanges
from wayang_airflow.storage.stores.locations import File
from wayang_airflow.storage.stores.s3 import login
from wayang_airflow.storage.stores.urls import Url, folder_of

if TYPE_CHECKING:
    from wayang_airflow.storage.stores.s3.client import S3Clients

_ONE_REQUEST_BYTES = 16 << 20
_DELETES_AT_ONCE = 1000
# S3 answers these with 400.
_STALE_LOGIN_CODES = ("ExpiredToken", "InvalidToken", "TokenRefreshRequired")
# These may come with 400, from the key service, or within the 200 of a copy.
_THROTTLING_CODES = ("SlowDown", "ThrottlingException", "KMS.ThrottlingException")
_PASSING_CODES = (
    *("RequestTimeout", "InternalError", "ConditionalRequestConflict", "OperationAborted"),
    *("BadDigest", "IncompleteBody", "NoSuchUpload"),
)
# A directory bucket (S3 Express One Zone), and an access point to one.
_DIRECTORY_BUCKET = ("--x-s3", "--xa-s3")
_TABLE_BUCKET = "--table-s3"


class S3Store(CloudStore):
    schemes = ("s3", "s3a", "s3n")
    conn_types = ("aws", "s3")
    default_conn_ids = ("aws_default",)
    login_module = login

    def __init__(self, url: Url, settings: Mapping[str, Any] | None = None) -> None:
        super().__init__(url, settings)
        self.tidies_itself = self.bucket.endswith(_TABLE_BUCKET)

    def _make_client(self) -> S3Clients:
        require("boto3", "s3", "Reaching s3://")
        from wayang_airflow.storage.stores.s3.client import S3Clients

        return S3Clients(self.settings)

    @property
    def _s3(self) -> Any:
        return self.client.s3

    def __getstate__(self) -> dict[str, Any]:
        """Workers on other machines do not share this process's environment, so its keys go along."""
        return {**self.__dict__, "settings": login.with_environment(self.settings, os.environ)}

    def iceberg_properties(self) -> dict[str, str]:
        keys = self._retry("reach", "", lambda: self.client.current_keys())
        for secret in keys[1:]:
            secrets.remember(secret)
        endpoint = login.with_environment(self.settings, os.environ).get("endpoint")
        names = ("s3.access-key-id", "s3.secret-access-key", "s3.session-token", "s3.region", "s3.endpoint")
        return {name: value for name, value in zip(names, (*keys, self.client.region, endpoint)) if value}

    def _list(self, prefix: str) -> Iterator[File]:
        return self._list_pages(prefix, "", None)

    def _list_after(self, prefix: str, after: str) -> Iterable[File]:
        if self.bucket.endswith(_DIRECTORY_BUCKET):  # its keys come in no order
            return self._list(prefix)
        return KeyRanges(self, prefix, functools.partial(self._list_pages, prefix)).files(after)

    def _list_pages(self, prefix: str, after: str, page_size: int | None) -> Iterator[File]:
        # A directory bucket lists only whole folders.
        asked = folder_of(prefix) if self.bucket.endswith(_DIRECTORY_BUCKET) else prefix
        first = {"StartAfter": after} if after else {}
        size = {"MaxKeys": page_size} if page_size else {}

        def fetch(token: str | None) -> tuple[list[File], str | None]:
            start = {"ContinuationToken": token} if token else first
            page = self._s3.list_objects_v2(Bucket=self.bucket, Prefix=asked, **start, **size)
            if "IsTruncated" not in page and "Contents" not in page and "KeyCount" not in page:
                raise ConnectionError("the reply is no listing")
            if page.get("IsTruncated") and not page.get("NextContinuationToken"):
                raise ValueError("the server cut the listing short and does not say where it goes on")
            found = (o for o in page.get("Contents", ()) if asked == prefix or o["Key"].startswith(prefix))
            return [*map(self._listed, found)], page.get("IsTruncated") and page["NextContinuationToken"]

        return self._pages(prefix, fetch)

    def _listed(self, entry: Mapping[str, Any]) -> File:
        modified = entry["LastModified"].timestamp() if "LastModified" in entry else None
        return File(self, entry["Key"], entry["Size"], entry.get("ETag"), modified=modified)

    def _stat(self, key: str) -> File:
        reply = self._s3.head_object(Bucket=self.bucket, Key=key)
        return File(self, key, reply["ContentLength"], reply.get("ETag"))

    def _read(self, key: str, start: int, length: int | None, version: str | None) -> bytes:
        span = {} if length is None else {"Range": f"bytes={start}-{start + length - 1}"}
        reply = self._s3.get_object(Bucket=self.bucket, Key=key, **span)
        with closing(reply["Body"]) as body:
            if version is not None and reply.get("ETag", version).strip('"') != version.strip('"'):
                raise FileNotFoundError(key)
            return body.read()

    def _upload(self, key: str, content: IO[bytes], size: int) -> None:
        if size <= _ONE_REQUEST_BYTES:
            self._s3.put_object(Bucket=self.bucket, Key=key, Body=content.read())
        else:
            client = self.client
            client.for_parts.upload_fileobj(_Unclosed(content), self.bucket, key, Config=client.transfer)

    def _put_if(self, key: str, data: bytes, version: str | None) -> bool:
        condition = {"IfNoneMatch": "*"} if version is None else {"IfMatch": version}
        try:
            self._s3.put_object(Bucket=self.bucket, Key=key, Body=data, **condition)
        except self._s3.exceptions.ClientError as error:
            if _answer(error)[0] != 412 and _answer(error)[1] != "NoSuchKey":
                raise
            return False
        return True

    def _copy(self, source: str, target: str) -> None:
        origin = {"Bucket": self.bucket, "Key": source}
        try:
            self._s3.copy_object(Bucket=self.bucket, Key=target, CopySource=origin)
        except self._s3.exceptions.ClientError as error:
            if _answer(error)[1] not in ("InvalidRequest", "EntityTooLarge"):  # over 5 GB
                raise
            self.client.for_parts.copy(origin, self.bucket, target, Config=self.client.transfer)

    def _delete(self, key: str) -> None:
        self._s3.delete_object(Bucket=self.bucket, Key=key)

    def delete(self, keys: Iterable[str]) -> None:
        if self.tidies_itself:
            return None
        keys = list(keys)
        # A batch is XML, which cannot carry control characters.
        if len(keys) < 2 or not all(key.isprintable() for key in keys):
            return super().delete(keys)
        batches = (keys[start : start + _DELETES_AT_ONCE] for start in range(0, len(keys), _DELETES_AT_ONCE))
        super().delete(key for left in self.each(self._delete_batch, batches) for key in left)

    def _delete_batch(self, keys: list[str]) -> list[str]:
        """Returns the keys that are left to delete one by one: not every server takes batches."""
        batch = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
        try:
            reply = self._retry(
                "delete", keys[0], lambda: self._s3.delete_objects(Bucket=self.bucket, Delete=batch)
            )
        except StorageError:
            return keys
        return [failure["Key"] for failure in reply.get("Errors", ())]

    def _is_missing(self, error: Exception) -> bool:
        status, code = _answer(error)
        is_gone = status == 404 and code not in ("NoSuchBucket", "NoSuchUpload")
        return super()._is_missing(error) or status == 416 or is_gone

    def _is_archived(self, error: Exception) -> bool:
        return _answer(error)[1] == "InvalidObjectState"

    def _is_passing(self, error: Exception) -> bool:
        if (code := _answer(error)[1]) is not None:
            return super()._is_passing(error) or code in _PASSING_CODES
        from botocore import exceptions
        from urllib3.exceptions import HTTPError

        broken = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)
        return not isinstance(error, exceptions.SSLError) and (
            super()._is_passing(error)
            or isinstance(error, (*broken, HTTPError, exceptions.FlexibleChecksumError))
        )

    def _status(self, error: Exception) -> int | None:
        status, code = _answer(error)
        if code in _THROTTLING_CODES:
            return 503
        return 401 if code in _STALE_LOGIN_CODES or type(error).__name__ == "NoCredentialsError" else status


class _Unclosed:
    """boto3 closes what it uploads, and a retry needs it again."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.read, self.seek, self.tell = stream.read, stream.seek, stream.tell

    def close(self) -> None:
        """The stream's owner closes it."""


def _answer(error: Exception) -> tuple[int | None, str | None]:
    reply = getattr(error, "response", None)
    if not isinstance(reply, dict):
        return None, None
    return reply.get("ResponseMetadata", {}).get("HTTPStatusCode"), reply.get("Error", {}).get("Code")
