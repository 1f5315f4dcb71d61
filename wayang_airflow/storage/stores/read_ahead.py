"""Hides a store's latency from code that reads one file after another."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from wayang_airflow.core.cancellation import Cancellation
from wayang_airflow.core.concurrency import map_ahead
from wayang_airflow.storage.stores.cache import KEPT_BYTES
from wayang_airflow.storage.stores.locations import File
from wayang_airflow.storage.stores.throttle import REQUESTS_AT_ONCE

if TYPE_CHECKING:
    import pyarrow as pa

    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.plan.sources import Split

T = TypeVar("T")
R = TypeVar("R")
S = TypeVar("S", bound="Split")

# Well below what is kept, so that no file is dropped before its turn.
_AHEAD_BYTES = KEPT_BYTES // 2
_AHEAD_FILES = 4 * REQUESTS_AT_ONCE
# A begun split holds its stored bytes and one batch, which is taken to unpack tenfold.
_BEGUN_BYTES = 128 << 20
_FIRST_BATCH_BYTES = 16 << 20
_UNPACKING = 10


def fetch_ahead(
    items: Sequence[T], file_of: Callable[[T], File], cancellation: Cancellation | None = None
) -> Generator[T, None, None]:
    """The items in order, each once its file, if small and remote, can be read with no request."""

    def fetch(item: T) -> T:
        file = file_of(item)
        if file.store.is_small(file):
            file.content()
        return item

    def weigh(item: T) -> int:
        file = file_of(item)
        return max(file.size if file.store.is_small(file) else 0, _AHEAD_BYTES // _AHEAD_FILES)

    threads = min(sum(file.store.is_small(file) for file in map(file_of, items)), REQUESTS_AT_ONCE)
    return map_ahead(fetch, items, threads, cancellation, weigh=weigh, budget=_AHEAD_BYTES)


def start_fetching(files: Sequence[File], env: JobEnvironment) -> None:
    """The first of the small remote ones come meanwhile, until the job ends. It waits for one."""
    if small := [file for file in files if file.store.is_small(file)]:
        fetching: ExitStack = env.job_resources.get("fetching ahead", ExitStack, ExitStack.close)
        next(fetching.enter_context(closing(fetch_ahead(small, lambda file: file, env.cancellation))))


def kept_if_room(files: Sequence[File]) -> Iterator[File]:
    """For a glance at each file. Those that would push the earlier out of the cache are not fetched whole."""
    room = KEPT_BYTES
    for file in files:
        room -= file.size if file.store.is_small(file) else 0
        yield file if room >= 0 else replace(file, keep=False)


def map_reads(
    action: Callable[[T], R], items: Sequence[T], stored_bytes: Callable[[T], int]
) -> Generator[R, None, None]:
    """`action` of each item in order, where it reads a remote file: as many at once as memory allows."""

    def memory(item: T) -> int:
        size = stored_bytes(item)
        return max(size + min(size * _UNPACKING, _FIRST_BATCH_BYTES), _BEGUN_BYTES // REQUESTS_AT_ONCE)

    return map_ahead(action, items, min(len(items), REQUESTS_AT_ONCE), weigh=memory, budget=_BEGUN_BYTES)


def begun(batches: Iterator[T]) -> Iterator[T]:
    """The same batches, of which the first has been read."""
    return itertools.chain([*itertools.islice(batches, 1)], batches)


def read_ahead(
    splits: Sequence[S], stored_bytes: Callable[[S], int] = lambda split: split.size
) -> Iterator[pa.RecordBatch]:
    """The batches of remote splits, in order. Later splits are begun meanwhile."""
    with closing(map_reads(lambda split: begun(split.read()), splits, stored_bytes)) as reads:
        for batches in reads:
            yield from batches
