"""How long a store's faults are retried, and how they are worded."""

from __future__ import annotations

import random
import re
import time
from collections.abc import Callable
from typing import TypeVar

from wayang_airflow.core import secrets
from wayang_airflow.core.errors import NotFoundError, StorageError, WayangError

T = TypeVar("T")

PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
THROTTLING_STATUSES = (429, 503)

_ATTEMPTS = 5
# A store that throttles is there, and will answer once it has scaled up.
_ATTEMPTS_WHEN_THROTTLED = 9
_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 10
_LONGEST_CAUSE = 600
# Signatures and upload sessions stand in a URL's query.
_QUERY = re.compile(r"\?[\w.-]+=\S*")


class MissingFile(NotFoundError):
    """A file is not there, or is no longer the one that was listed."""


class Forbidden(StorageError):
    """The store refused the login, or the login lacks a right."""


def pause_after(attempt: int, status: int | None) -> float | None:
    """Seconds to wait after this many tries have met a passing fault; None to give up."""
    if attempt >= (_ATTEMPTS_WHEN_THROTTLED if status in THROTTLING_STATUSES else _ATTEMPTS):
        return None
    return min(_FIRST_PAUSE_SECONDS * 2 ** (attempt - 1), _LONGEST_PAUSE_SECONDS) * random.uniform(0.5, 1)


def retried(
    action: Callable[[], T],
    status_of: Callable[[Exception], int | None],
    is_passing: Callable[[Exception], bool],
) -> T:
    """What `action` gives once its passing faults have passed; else its last error."""
    attempt = 1
    while True:
        try:
            return action()
        except WayangError:
            raise
        except Exception as error:
            pause = pause_after(attempt, status_of(error))
            if pause is None or not is_passing(error):
                raise
        time.sleep(pause)
        attempt += 1


def key_too_long(url: str, length: int, longest: int) -> StorageError:
    return StorageError(
        f"Cannot write {url[:200]}...: its path is {length:,} long, and the store takes {longest:,}. "
        "Use a shorter URL, or partition by fewer or shorter values."
    )


def missing(verb: str, url: str) -> MissingFile:
    return MissingFile(
        f"Cannot {verb} {url}: it is not there, or was replaced while the job ran. "
        "If something else was writing it, run the job again."
    )


def archived(verb: str, url: str) -> StorageError:
    return StorageError(
        f"Cannot {verb} {url}: it is in archive storage. Restore it, or leave it out with a glob or a filter."
    )


def local_failure(verb: str, url: str, error: Exception) -> StorageError:
    return (Forbidden if isinstance(error, PermissionError) else StorageError)(
        f"Cannot {verb} {url}: {cause_of(error)}. Check the path, its permissions and the free space."
    )


def remote_failure(
    verb: str, url: str, bucket: str, error: Exception, status: int | None, is_passing: bool
) -> StorageError:
    start = f"Cannot {verb} {url}:"
    if status == 404 and not is_passing:
        return StorageError(
            f'{start} there is no bucket or container "{bucket}". '
            "Create it, or check its name and the connection's account and endpoint."
        )
    if status in (401, 403) or isinstance(error, PermissionError):
        return Forbidden(
            f"{start} access was denied ({cause_of(error)}). Check that the connection's credentials are "
            f"right and have not expired, and that they have the permission to {verb} there."
        )
    if is_passing and status is not None:
        return StorageError(
            f"{start} the store kept answering {status} ({cause_of(error)}). Try again later."
        )
    if is_passing:
        return StorageError(
            f"{start} no whole answer came in {_ATTEMPTS} tries ({cause_of(error)}). "
            "Check the connection's endpoint and the network, or try again later."
        )
    return StorageError(
        f"{start} {cause_of(error)}. Check the bucket's name, and the connection's endpoint and credentials."
    )


def cause_of(error: Exception) -> str:
    line = (secrets.redact(str(error)).strip() or type(error).__name__).splitlines()[0]
    return _QUERY.sub("", line)[:_LONGEST_CAUSE].rstrip(".")
