"""Takes URLs apart. Keys are literal, as in the stores' own tools: `%`, `?` and `#` mean themselves."""

from __future__ import annotations

import hashlib
import os
import re
from dataclasses import dataclass

from wayang_airflow.core.errors import PlanError

UrlLike = str | os.PathLike[str]

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_AZURE_SCHEMES = ("az", "abfs", "abfss", "wasb", "wasbs")
_SIGNED = re.compile(r"[?&](sig|X-Amz-Signature|X-Goog-Signature)=", re.IGNORECASE)


@dataclass(frozen=True)
class Url:
    """`scheme://conn_id@bucket/key`, or Azure's `scheme://bucket@host/key`. A path's scheme is "file"."""

    scheme: str
    bucket: str
    key: str
    conn_id: str | None = None
    host: str | None = None

    @property
    def root(self) -> str:
        """The bucket's URL, without the connection id."""
        return f"{self.scheme}://{self.bucket}{f'@{self.host}' if self.host else ''}/"


def url_text(url: object) -> str:
    if hasattr(url, "protocol") and hasattr(url, "conn_id"):  # Airflow's ObjectStoragePath
        url = str(url)
    text = os.fspath(url) if isinstance(url, os.PathLike) else url
    if not isinstance(text, str):
        raise PlanError(f"A URL must be text or a path, not {type(url).__name__}.")
    if not text.strip():
        raise PlanError('The URL is empty. Give a path, or a URL such as "s3://conn_id@bucket/key".')
    if re.search("[\0\ud800-\udc7f\udd00-\udfff]", text):
        raise PlanError("The URL holds a NUL or a broken character, which no file name can.")
    return text


def parse_url(url: UrlLike) -> Url:
    text = url_text(url)
    match = _SCHEME.match(text)
    if match is None:
        if re.match(r"(s3a?|gs|gcs|az|abfss?|wasbs?):/[^/]", text):
            raise PlanError(
                f'The URL that starts with "{text.partition("/")[0]}/" needs two slashes there. '
                "pathlib.Path drops one, so give the URL as text."
            )
        return Url("file", "", text.removeprefix("file:") if text.startswith("file:/") else text)
    scheme = match[1].lower()
    authority, _, key = text[match.end() :].partition("/")
    if scheme == "file" and ":" not in authority.rpartition("@")[0]:
        if authority not in ("", "localhost"):
            raise PlanError(f'"{text}" names a host. A local file takes three slashes: file:///path.')
        return Url("file", "", "/" + key)
    *before, last = authority.split("@")
    if _SIGNED.search(text) or any(":" in part for part in before) or re.search(r":(?!\d+$)", last):
        raise PlanError(
            f"A {scheme}:// URL must not hold credentials. Put them in a connection, "
            f"and write {scheme}://conn_id@bucket/key."
        )
    host = None
    if scheme in _AZURE_SCHEMES and before and "." in last:  # a container's name has no dot
        host, last = last, before.pop()
    if not last and scheme != "hdfs":
        raise PlanError(f'"{text}" names no bucket. Write {scheme}://conn_id@bucket/key.')
    return Url(scheme, last, key, "@".join(before) or None, host)


def display_url(url: UrlLike) -> str:
    """The URL as messages and explanations show it: without the connection id."""
    parsed = parse_url(url)
    return url_text(url) if parsed.scheme == "file" else parsed.root + parsed.key


def folder_of(key: str) -> str:
    """With its slash: "a/b/" for "a/b/c", and "" for "c"."""
    return key[: key.rfind("/") + 1]


def name_of(key: str) -> str:
    return key.rpartition("/")[2]


def hidden_beside(key: str) -> str:
    """What the keys of a single file's receipts, claims and drafts start with."""
    digest = hashlib.sha256(name_of(key).encode(errors="surrogateescape")).hexdigest()[:12]
    return f"{folder_of(key)}.wayang-{digest}-"
