"""Which of a REST catalog's faults pass. PyIceberg tries each request once; Glue's SDK retries by itself."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from wayang_airflow.storage.stores import failures, logins

T = TypeVar("T")


def patiently(action: Callable[[], T]) -> T:
    """For calls that may be repeated whatever became of them."""
    return failures.retried(action, _status, is_passing)


def until_heard(commit: Callable[[], T]) -> T:
    """A commit is sent again only when the catalog has surely not acted on it, or says that it may be."""
    return failures.retried(commit, _status, _was_turned_away)


def is_passing(error: Exception) -> bool:
    """Whether the fault lies with the network or the server, and not with the request."""
    return _status(error) in failures.PASSING_STATUSES or logins.is_broken_request(error)


def is_unsupported(error: Exception) -> bool:
    """Whether the catalog may be saying that it does not do this. Each has its own status for that."""
    return _status(error) in (400, 406, 501)


def leaves_doubt(error: Exception) -> bool:
    """Whether a commit that failed so may still land."""
    return is_passing(error) and _status(error) != 429 and not _never_connected(error)


def _was_turned_away(error: Exception) -> bool:
    status = _status(error)
    invited = status == 503 and "Retry-After" in _reply(error).headers
    return status == 429 or invited or _never_connected(error)


def _never_connected(error: Exception) -> bool:
    from urllib3.exceptions import ConnectTimeoutError  # a refused connection is one too

    return any(isinstance(getattr(link, "reason", None), ConnectTimeoutError) for link in _chain(error))


def _status(error: Exception) -> int | None:
    return getattr(_reply(error), "status_code", None)


def _reply(error: Exception) -> Any:
    """PyIceberg's errors keep the reply only in their cause."""
    return getattr(error.__cause__ or error, "response", None)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = next((inner for inner in error.args if isinstance(inner, Exception)), None)
