"""The two ends of a shuffle of Python elements. Both hold only a bounded part of the data in memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from wayang_airflow.platforms.spark.serialized_batches import (
    SerializedBatch,
    blob_spool,
    from_spool,
    partition_index,
    to_blob,
)
from wayang_airflow.storage.spool import Ticket

_BUFFERED_ITEMS = 200_000
_SIDE_SHIFT, _SENDER_SHIFT = 60, 32

#: A key, and the element or the partial result that goes with it.
Pair = tuple[Any, Any]
Batches = Iterator[list[Any]]


@dataclass(frozen=True)
class Scatter:
    """A last stage: takes batches of (target partition, item)."""

    side: int = 0

    def __call__(self, batches: Iterable[list[tuple[int, Any]]]) -> Iterator[SerializedBatch]:
        # Receivers read by side, then sender, then number, so no result depends on the network's timing.
        numbers = count(self.side << _SIDE_SHIFT | partition_index() << _SENDER_SHIFT)
        for target, items in _bucketed(batches):
            yield SerializedBatch(target, next(numbers), len(items), to_blob(items))


def _bucketed(batches: Iterable[Iterable[tuple[int, Any]]]) -> Iterator[tuple[int, list[Any]]]:
    buckets: dict[int, list[Any]] = defaultdict(list)
    for batch in batches:
        for target, item in batch:
            buckets[target].append(item)
        if sum(map(len, buckets.values())) >= _BUFFERED_ITEMS:
            yield from buckets.items()
            buckets.clear()
    yield from buckets.items()


@dataclass(frozen=True)
class Gather:
    """A first stage: calls `work` with the batches of each side, and gives on the batches that it makes."""

    work: Callable[..., Iterable[list[Any]]]
    sides: int

    def __call__(self, blocks: Iterable[SerializedBatch]) -> Batches:
        with blob_spool() as spool:
            sides: list[list[Ticket]] = [[] for _ in range(self.sides)]
            for start, ticket in sorted((block.start, spool.add(block.blob)) for block in blocks):
                sides[start >> _SIDE_SHIFT].append(ticket)
            yield from self.work(*(from_spool(spool, tickets) for tickets in sides))
