"""Work on several threads, with the results in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from wayang_airflow.core.cancellation import Cancellation

T = TypeVar("T")
R = TypeVar("R")


def map_ahead(
    action: Callable[[T], R],
    items: Iterable[T],
    threads: int,
    cancellation: Cancellation | None = None,
    *,
    weigh: Callable[[T], float] = lambda item: 1,
    budget: float | None = None,
) -> Generator[R, None, None]:
    """`action` of each item, in order, worked out ahead of the caller on up to `threads` threads.

    Items are drawn while those whose results are not yet taken weigh at most `budget`: by default, one for
    each thread. After a failure, a cancellation or `close()`, none is started and the running are awaited.

    >>> list(map_ahead(len, ["a", "bcd", "ef"], threads=2))
    [1, 3, 2]
    """

    def run(item: T) -> R:
        if cancellation is not None:
            cancellation.check()
        return action(item)

    if threads < 2:
        yield from map(run, items)
        return
    room = threads if budget is None else budget
    pending: deque[tuple[Future[R], float]] = deque()
    pool = ThreadPoolExecutor(threads, "wayang-ahead")
    try:
        for item in items:
            weight = weigh(item)
            pending.append((pool.submit(run, item), weight))
            room -= weight
            while pending and room < 0:
                room += pending[0][1]
                yield pending.popleft()[0].result()
        while pending:
            yield pending.popleft()[0].result()
    finally:
        pool.shutdown(cancel_futures=True)
