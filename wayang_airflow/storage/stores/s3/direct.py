"""The few calls of boto3's S3 client that a store makes all day, sent straight through urllib3.

boto3 takes 0.2 s of CPU to start and 2 ms for each request, and loads the CA bundle for each connection.
obstore is as quick as this, but refuses or alters keys that S3 allows, such as "a//b" and "a/".
"""

from __future__ import annotations

import base64
import functools
import hashlib
import importlib.util
import io
import os
import re
import ssl
import time
import zlib
from collections.abc import Callable, Mapping
from datetime import datetime
from html import escape
from typing import Any
from urllib.parse import quote, unquote_plus, urlencode, urlsplit
from xml.etree import ElementTree

import urllib3

from wayang_airflow.core.errors import ConfigurationError
from wayang_airflow.storage.stores import logins
from wayang_airflow.storage.stores.s3.signing import Keys, authorization
from wayang_airflow.storage.stores.throttle import REQUESTS_AT_ONCE

DEFAULT_REGION = "us-east-1"
# Two dashes mark directory buckets, access points and other kinds with addresses of their own.
_ORDINARY_BUCKET = re.compile(r"(?!.*--)\w[\w.-]*", re.ASCII)
_ORDINARY_REGION = re.compile(r"(us|eu|ap|sa|ca|me|af|il|mx)-[a-z]+-\d+")
_ORDINARY_ENDPOINT = re.compile(r"https?://(?!.*amazonaws)[a-z0-9.-]+(:\d+)?(/[\w.-]+)*/?", re.ASCII)
_SDK_VARIABLE = re.compile(r"AWS_(AUTH|CREDENTIAL|IGNORE|S3|SECURITY|USE)_")
_SDK_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
_REDIRECTS = (301, 302, 307)
_NAMESPACE = '"http://s3.amazonaws.com/doc/2006-03-01/"'
_REGION = "x-amz-bucket-region"
_SENT_AT_ONCE = 256 << 10


def is_enough(settings: Mapping[str, Any], bucket: str) -> bool:
    """Whether nothing is set, in the connection or on this machine, that only boto3 knows how to follow."""
    endpoint, region = settings.get("endpoint"), settings.get("region", DEFAULT_REGION)
    files = (os.path.expanduser(os.environ.get(name, path)) for name, path in _SDK_FILES.items())
    return bool(
        _ORDINARY_BUCKET.fullmatch(bucket)
        and (_ORDINARY_ENDPOINT.fullmatch(endpoint) if endpoint else _ORDINARY_REGION.fullmatch(region))
        and settings.get("config", {}) in ({}, {"signature_version": "unsigned"})
        and settings.get("verify") is not False
        and not any(map(_SDK_VARIABLE.match, os.environ))
        and not any(map(os.path.exists, files))
        and not _has_proxy(address(bucket, endpoint, settings.get("region")))
    )


def address(bucket: str, endpoint: str | None, region: str | None) -> str:
    """The bucket's URL."""
    if endpoint:
        return f"{endpoint.rstrip('/')}/{bucket}"
    host = f"s3.{region}.amazonaws.com" if region else "s3.amazonaws.com"
    # Amazon's certificate covers one name before its own, with no dot.
    is_host_name = re.fullmatch(r"[a-z0-9][a-z0-9-]{1,61}[a-z0-9]", bucket)
    return f"https://{bucket}.{host}" if is_host_name else f"https://{host}/{bucket}"


def _has_proxy(url: str) -> bool:
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return False
    from urllib.request import getproxies, proxy_bypass

    return urlsplit(url).scheme in getproxies() and not proxy_bypass(urlsplit(url).netloc)


class S3Error(Exception):
    """An answer other than success, with a `response` like that of botocore's ClientError."""

    def __init__(self, status: int, body: bytes) -> None:
        code = _field(body, "Code") or str(status)
        super().__init__(f"{code}: {_field(body, 'Message') or 'the store gave no reason'}")
        self.response = {"ResponseMetadata": {"HTTPStatusCode": status}, "Error": {"Code": code}}


class DirectClient:
    """For one bucket. Its methods take and give what boto3's do, as far as S3Store uses them."""

    def __init__(self, settings: Mapping[str, Any], bucket: str, keys: Callable[[], Keys | None]) -> None:
        self._settings, self._bucket, self._keys = settings, bucket, keys
        self._pool = functools.cache(self._new_pool)
        self._move_to(settings.get("region"))

    def list_objects_v2(self, Bucket: str, **options: Any) -> dict[str, Any]:
        query = {re.sub(r"(?<=.)(?=[A-Z])", "-", name).lower(): value for name, value in options.items()}
        page = _document(self._call("GET", query={"list-type": 2, "encoding-type": "url", **query}).data)
        found: dict[str, Any] = {_name(part): part.text for part in page if not len(part)}
        unescape: Callable[[str], str] = unquote_plus if found.get("EncodingType") == "url" else str
        for part in page.iterfind("{*}Contents"):
            entry: dict[str, Any] = {_name(field): field.text for field in part}
            entry.update(Key=unescape(entry["Key"]), Size=int(entry["Size"]))
            if "LastModified" in entry:
                entry["LastModified"] = datetime.fromisoformat(entry["LastModified"])
            found.setdefault("Contents", []).append(entry)
        if "IsTruncated" in found:
            found["IsTruncated"] = found["IsTruncated"] == "true"
        return found

    def head_object(self, Bucket: str, Key: str) -> dict[str, Any]:
        reply = self._call("HEAD", Key)
        return {"ContentLength": int(reply.headers["Content-Length"]), **_version(reply)}

    def get_object(self, Bucket: str, Key: str, Range: str | None = None) -> dict[str, Any]:
        reply = self._call("GET", Key, headers={"range": Range} if Range else {})
        return {"Body": io.BytesIO(reply.data), **_version(reply)}

    def put_object(self, Bucket: str, Key: str, Body: bytes, IfNoneMatch: str | None = None) -> None:
        headers = {"if-none-match": IfNoneMatch} if IfNoneMatch else {}
        if "endpoint" not in self._settings:  # Object Lock needs it, and many other servers refuse it
            headers["x-amz-checksum-crc32"] = base64.b64encode(zlib.crc32(Body).to_bytes(4)).decode()
        self._call("PUT", Key, headers=headers, body=Body)

    def copy_object(self, Bucket: str, Key: str, CopySource: Mapping[str, str]) -> None:
        source = quote(f"{CopySource['Bucket']}/{CopySource['Key']}")
        _document(self._call("PUT", Key, headers={"x-amz-copy-source": source}).data)

    def delete_object(self, Bucket: str, Key: str) -> None:
        self._call("DELETE", Key)

    def delete_objects(self, Bucket: str, Delete: Mapping[str, Any]) -> dict[str, Any]:
        keys = "".join(f"<Object><Key>{escape(each['Key'])}</Key></Object>" for each in Delete["Objects"])
        body = f"<Delete xmlns={_NAMESPACE}><Quiet>true</Quiet>{keys}</Delete>".encode()
        digest = base64.b64encode(hashlib.md5(body, usedforsecurity=False).digest()).decode()
        reply = self._call("POST", query={"delete": ""}, headers={"content-md5": digest}, body=body)
        return {"Errors": [{"Key": key.text} for key in _document(reply.data).iterfind("{*}Error/{*}Key")]}

    def _call(self, method: str, key: str = "", **request: Any) -> Any:
        asked, reply = self._region, self._send(method, key, **request)
        if reply.status in (*_REDIRECTS, 400) and (region := self._region_named(reply)) not in (None, asked):
            self._move_to(region)
            reply = self._send(method, key, **request)
        if reply.status >= 300:
            raise S3Error(reply.status, reply.data)
        return reply

    def _region_named(self, reply: Any) -> str | None:
        region = reply.headers.get(_REGION) or _field(reply.data, "Region")
        code = _field(reply.data, "Code")
        may_be_elsewhere = reply.status in _REDIRECTS or code in (None, "IllegalLocationConstraintException")
        if not region and may_be_elsewhere and "endpoint" not in self._settings:
            region = self._send("HEAD").headers.get(_REGION)
        return region if region and re.fullmatch(r"[\w-]+", region, re.ASCII) else None

    def _move_to(self, region: str | None) -> None:
        url = urlsplit(address(self._bucket, self._settings.get("endpoint"), region))
        self._place = self._pool(f"{url.scheme}://{url.netloc}"), url, region or DEFAULT_REGION

    @property
    def _region(self) -> str:
        return self._place[2]

    def _send(
        self,
        method: str,
        key: str = "",
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes = b"",
    ) -> Any:
        pool, url, region = self._place
        target = f"{url.path}/{quote(key)}" if key else url.path or "/"
        if query:
            target += "?" + urlencode(sorted(query.items()), quote_via=quote)
        sent = {"host": url.netloc, **(headers or {})}
        if self._settings.get("requester_pays"):
            sent["x-amz-request-payer"] = "requester"
        if keys := self._keys():
            sent["x-amz-date"] = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
            sent["x-amz-content-sha256"] = hashlib.sha256(body).hexdigest()
            if keys.token:
                sent["x-amz-security-token"] = keys.token
            sent["authorization"] = authorization(method, target, sent, keys, region)
        if method in ("PUT", "POST"):
            sent["content-length"] = str(len(body))
        # As a stream, so that the timeout is for each block of it.
        stream = io.BytesIO(body) if body else None
        return pool.urlopen(method, target, stream, sent, retries=False, redirect=False, decode_content=False)

    def _new_pool(self, server: str) -> Any:
        timeout = urllib3.Timeout(connect=logins.CONNECT_SECONDS, read=logins.REPLY_SECONDS)
        trust = {"ssl_context": _trusting(self._settings.get("verify"))} if server.startswith("https") else {}
        return urllib3.connection_from_url(
            server, maxsize=REQUESTS_AT_ONCE, timeout=timeout, blocksize=_SENT_AT_ONCE, **trust
        )


def _trusting(verify: bool | str | None) -> ssl.SSLContext:
    """The authorities that boto3 would trust."""
    named = verify or os.environ.get("AWS_CA_BUNDLE") or os.environ.get("REQUESTS_CA_BUNDLE")
    bundle = named if isinstance(named, str) else None
    if not bundle and importlib.util.find_spec("certifi"):  # a Spark executor need not have it
        bundle = importlib.import_module("certifi").where()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(bundle) if bundle else context.load_default_certs()
    except OSError as error:
        raise ConfigurationError(
            f'Cannot read the CA bundle {bundle}: {error.strerror}. Check the connection\'s extra "verify".'
        ) from None
    return context


def _document(body: bytes) -> ElementTree.Element:
    """S3 sends its 200 before a long call is done, so the body may be an error, or break off."""
    try:
        root = ElementTree.fromstring(body.strip() if body else "<Empty/>")
    except ElementTree.ParseError:
        raise ConnectionError("the reply is no XML") from None
    if _name(root) == "Error":
        raise S3Error(500, body)
    return root


def _name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _field(error: bytes, name: str) -> str | None:
    """Not parsed, as a gateway may answer in HTML or with nothing."""
    found = re.search(f"<{name}>([^<]+)<", error.decode(errors="replace"))
    return found[1] if found else None


def _version(reply: Any) -> dict[str, str]:
    return {"ETag": reply.headers["ETag"]} if "ETag" in reply.headers else {}
