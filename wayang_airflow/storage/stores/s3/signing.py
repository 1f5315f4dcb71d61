"""AWS's Signature Version 4, for S3."""

from __future__ import annotations

import hashlib
import hmac
from collections.abc import Mapping
from typing import NamedTuple

_ALGORITHM = "AWS4-HMAC-SHA256"


class Keys(NamedTuple):
    id: str
    secret: str
    token: str | None = None


def authorization(method: str, target: str, headers: Mapping[str, str], keys: Keys, region: str) -> str:
    """The header that signs all of `headers`, whose names are in lower case.

    `target` is the path and query as they are sent, escaped and with the query's names in order.
    """
    moment, (path, _, query), names = headers["x-amz-date"], target.partition("?"), sorted(headers)
    lines = "".join(f"{name}:{headers[name]}\n" for name in names)
    request = "\n".join([method, path, query, lines, ";".join(names), headers["x-amz-content-sha256"]])
    scope = f"{moment[:8]}/{region}/s3/aws4_request"
    text = "\n".join([_ALGORITHM, moment, scope, hashlib.sha256(request.encode()).hexdigest()])
    signature = f"AWS4{keys.secret}".encode()
    for part in (*scope.split("/"), text):
        signature = hmac.new(signature, part.encode(), "sha256").digest()
    signed = f"Credential={keys.id}/{scope}, SignedHeaders={';'.join(names)}, Signature={signature.hex()}"
    return f"{_ALGORITHM} {signed}"
