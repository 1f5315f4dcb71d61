"""An S3 on loopback that answers late, as a real one does, and counts what it is asked.

It serves `folder/<bucket>/<key>` straight from disk, in a process of its own, and checks no signature.
"""

from __future__ import annotations

import asyncio
import functools
import json
import os
import re
import subprocess
import sys
import time
import uuid
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote
from xml.etree import ElementTree
from xml.sax.saxutils import escape

KEY_ID, SECRET_KEY, REGION = "dummy-key-id", "dummy-secret-key", "us-east-1"
_PAGE = 1000
_TRAFFIC = "/_traffic"
_MODIFIED = "Wed, 01 Jan 2025 00:00:00 GMT", "2025-01-01T00:00:00.000Z"


class Traffic(NamedTuple):
    #: As "GET /bucket/key?query", in the order of arrival.
    requests: list[str]
    #: The longest chain of requests of which each came after the answer to the one before.
    round_trips: int


@dataclass(frozen=True)
class SlowS3:
    folder: Path
    port: int

    @property
    def endpoint(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def connection(self) -> dict[str, Any]:
        """For Airflow, or a WayangContext."""
        extra = {"endpoint_url": self.endpoint, "region_name": REGION}
        return {"conn_type": "aws", "login": KEY_ID, "password": SECRET_KEY, "extra": extra}

    @property
    def storage_options(self) -> dict[str, str]:
        """For Polars and deltalake."""
        keys = {"aws_access_key_id": KEY_ID, "aws_secret_access_key": SECRET_KEY, "aws_region": REGION}
        return {**keys, "aws_endpoint_url": self.endpoint, "aws_allow_http": "true"}

    def traffic(self) -> Traffic:
        """Since the last call."""
        with closing(HTTPConnection("127.0.0.1", self.port)) as server:
            server.request("GET", _TRAFFIC)
            return Traffic(*json.load(server.getresponse()))


@contextmanager
def slow_s3(folder: Path, latency: float = 0.03, in_rounds: bool = False) -> Iterator[SlowS3]:
    """A bucket is a folder in `folder`.

    `in_rounds` holds every answer until no request has come for `latency` seconds. A client that is slow to
    send its requests then still counts as sending them together, so round trips do not depend on load.
    """
    command = [sys.executable, "-I", __file__, json.dumps([str(folder), latency, in_rounds])]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        yield SlowS3(folder, int(process.stdout.readline()))


@dataclass
class _Request:
    method: str
    bucket: str
    key: str
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes


@dataclass
class _Reply:
    status: int = 200
    body: bytes = b""
    headers: dict[str, Any] = field(default_factory=dict)


def _tags(**values: object) -> str:
    return "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in values.items())


def _document(root: str, content: str, status: int = 200) -> _Reply:
    return _Reply(status, f'<?xml version="1.0" encoding="UTF-8"?><{root}>{content}</{root}>'.encode())


def _error(status: int, code: str) -> _Reply:
    return _document("Error", _tags(Code=code, Message=code), status)


def _texts(body: bytes, tag: str) -> list[str]:
    return [element.text or "" for element in ElementTree.fromstring(body).iterfind(f".//{{*}}{tag}")]


def _etag(status: os.stat_result) -> str:
    return f'"{status.st_ino:x}-{status.st_mtime_ns:x}-{status.st_size:x}"'


def _names(folder: str) -> list[str]:
    """Sorted, with "/" after those of folders. Kept once the folder has been still for a clock tick."""
    try:
        changed = os.stat(folder).st_mtime_ns
    except (FileNotFoundError, NotADirectoryError):
        return []
    return (_scan if time.time_ns() - changed > 10**8 else _scan.__wrapped__)(folder, changed)


@functools.lru_cache(maxsize=4096)
def _scan(folder: str, changed: int) -> list[str]:
    return sorted(entry.name + "/" * entry.is_dir() for entry in os.scandir(folder))


def _keys(root: str, folder: str, prefix: str, after: str, deep: bool) -> Iterator[str]:
    """In order. Unless `deep`, a folder that holds a file stands for its keys."""
    names = _names(root + folder)
    first = bisect_left(names, prefix[len(folder) :])
    if after.startswith(folder):
        first = max(first, bisect_right(names, after[len(folder) :]) - 1)
    for key in (folder + name for name in names[first:]):
        if not key.startswith(prefix):
            return
        if not key.endswith("/"):
            if key > after:
                yield key
        elif key > after or (deep and after.startswith(key)):
            within = _keys(root, key, key, after, True)
            if deep:
                yield from within
            elif any(within):
                yield key


class _Buckets:
    """S3's calls. Each runs to its end before the next starts, which makes conditional writes atomic."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._uploads: dict[str, dict[str, bytes]] = {}

    def answer(self, request: _Request) -> _Reply:
        root = f"{self._folder}/{request.bucket}/"
        if ".." in (request.bucket, *request.key.split("/")):
            return _error(400, "InvalidArgument")
        if request.method == "PUT" and not request.key:
            os.makedirs(root, exist_ok=True)
            return _Reply()
        if not os.path.isdir(root):
            return _error(404, "NoSuchBucket")
        if not request.key:
            return self._delete_all(root, request) if "delete" in request.query else self._list(root, request)
        path = root + request.key
        try:
            if "uploads" in request.query or "uploadId" in request.query:
                return self._multipart(path, request)
            if request.method == "PUT":
                return self._put(path, request)
            return self._delete(path) if request.method == "DELETE" else self._get(path, request)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return _error(404, "NoSuchKey")

    def _list(self, root: str, request: _Request) -> _Reply:
        query, prefix = request.query, request.query.get("prefix", "")
        after = bytes.fromhex(query.get("continuation-token", "")).decode() or query.get("start-after", "")
        most = min(int(query.get("max-keys", _PAGE)), _PAGE)
        found = _keys(root, prefix[: prefix.rfind("/") + 1], prefix, after, "delimiter" not in query)
        keys = [key for _, key in zip(range(most), found)]
        spell = quote if "encoding-type" in query else str

        def entry(key: str) -> str:
            if key.endswith("/"):
                return f"<CommonPrefixes>{_tags(Prefix=spell(key))}</CommonPrefixes>"
            status = os.stat(root + key)
            facts = _tags(Key=spell(key), LastModified=_MODIFIED[1], ETag=_etag(status), Size=status.st_size)
            return f"<Contents>{facts}</Contents>"

        page = _tags(KeyCount=len(keys)) + "".join(map(entry, keys))
        if "encoding-type" in query:
            page += _tags(EncodingType="url")
        if any(found):
            page += _tags(IsTruncated="true", NextContinuationToken=keys[-1].encode().hex())
        else:
            page += _tags(IsTruncated="false")
        return _document("ListBucketResult", page)

    def _get(self, path: str, request: _Request) -> _Reply:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            size, headers = status.st_size, {"ETag": _etag(status), "Last-Modified": _MODIFIED[0]}
            if request.headers.get("if-match", headers["ETag"]) != headers["ETag"]:
                return _error(412, "PreconditionFailed")
            if request.method == "HEAD":
                return _Reply(200, b"", {**headers, "Content-Length": size})
            if not (span := re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers.get("range", ""))):
                return _Reply(200, file.read(), headers)
            start = int(span[1]) if span[1] else max(size - int(span[2]), 0)
            end = min(int(span[2]) + 1, size) if span[1] and span[2] else size
            if start >= size:
                return _error(416, "InvalidRange")
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
            return _Reply(206, os.pread(file.fileno(), end - start, start), headers)

    def _put(self, path: str, request: _Request) -> _Reply:
        if source := request.headers.get("x-amz-copy-source"):
            content = Path(self._folder, unquote(source).lstrip("/")).read_bytes()
            return self._write(path, request, [content], "CopyObjectResult")
        return self._write(path, request, [request.body])

    def _write(self, path: str, request: _Request, parts: list[bytes], result: str | None = None) -> _Reply:
        present = _etag(os.stat(path)) if os.path.isfile(path) else None
        conditions = request.headers
        if (present and "if-none-match" in conditions) or conditions.get("if-match", present) != present:
            return _error(412, "PreconditionFailed")
        os.makedirs(os.path.dirname(path), exist_ok=True)
        draft = f"{self._folder}/.{uuid.uuid4().hex}"
        with open(draft, "wb") as file:
            file.writelines(parts)
        os.replace(draft, path)
        etag = _etag(os.stat(path))
        return _document(result, _tags(ETag=etag)) if result else _Reply(headers={"ETag": etag})

    def _multipart(self, path: str, request: _Request) -> _Reply:
        if "uploads" in request.query:
            upload = uuid.uuid4().hex
            self._uploads[upload] = {}
            return _document("InitiateMultipartUploadResult", _tags(UploadId=upload))
        if (upload := request.query["uploadId"]) not in self._uploads:
            return _error(404, "NoSuchUpload")
        if request.method == "PUT":
            self._uploads[upload][request.query["partNumber"]] = request.body
            return _Reply(headers={"ETag": f'"{request.query["partNumber"]}"'})
        sent = self._uploads.pop(upload)
        if request.method == "DELETE":
            return _Reply(204)
        parts = [sent[number] for number in _texts(request.body, "PartNumber")]
        return self._write(path, request, parts, "CompleteMultipartUploadResult")

    def _delete(self, path: str) -> _Reply:
        with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
            os.unlink(path)
        return _Reply(204)

    def _delete_all(self, root: str, request: _Request) -> _Reply:
        keys = _texts(request.body, "Key")
        for key in keys:
            self._delete(root + key)
        return _document("DeleteResult", "".join(f"<Deleted>{_tags(Key=key)}</Deleted>" for key in keys))


class _Server:
    def __init__(self, folder: str, latency: float, in_rounds: bool) -> None:
        self._buckets, self._latency, self._in_rounds = _Buckets(folder), latency, in_rounds
        self._requests: list[str] = []
        self._round_trips = 0
        self._last_arrival = 0.0

    async def run(self) -> None:
        """Until the process that started it closes its input, or ends."""
        async with await asyncio.start_server(self._converse, "127.0.0.1", backlog=1024) as server:
            print(server.sockets[0].getsockname()[1], flush=True)
            await asyncio.to_thread(sys.stdin.read)
            os._exit(0)

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                method, target, _ = first.split()
                headers = {name.lower(): value.strip() for name, value in (h.split(":", 1) for h in lines)}
                if "expect" in headers:
                    writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                reply = await self._answer(method, target, headers, body)
                fields = {"Content-Length": len(reply.body), **reply.headers}
                head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
                writer.write(
                    f"HTTP/1.1 {reply.status} -\r\n{head}\r\n".encode() + reply.body * (method != "HEAD")
                )
                await writer.drain()

    async def _answer(self, method: str, target: str, headers: dict[str, str], body: bytes) -> _Reply:
        if target == _TRAFFIC:
            traffic, self._requests, self._round_trips = (self._requests, self._round_trips), [], 0
            return _Reply(200, json.dumps(traffic).encode())
        self._requests.append(f"{method} {unquote(target)}")
        place_in_chain = self._round_trips + 1
        arrival = self._last_arrival = time.monotonic()
        path, _, query = target.partition("?")
        bucket, _, key = unquote(path[1:]).partition("/")
        reply = self._buckets.answer(
            _Request(method, bucket, key, dict(parse_qsl(query, True)), headers, body)
        )
        while self._round_trips < place_in_chain or not self._in_rounds:
            since = self._last_arrival if self._in_rounds else arrival
            if (pause := since + self._latency - time.monotonic()) <= 0:
                break
            await asyncio.sleep(pause)
        self._round_trips = max(self._round_trips, place_in_chain)
        return reply


if __name__ == "__main__":
    asyncio.run(_Server(*json.loads(sys.argv[1])).run())
