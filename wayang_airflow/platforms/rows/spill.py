"""Holds Python elements within a memory budget, and on disk past it."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from wayang_airflow.core.errors import DataError
from wayang_airflow.storage.spool import Spool, Ticket
from wayang_airflow.types.batches import Batch, estimate_size
from wayang_airflow.types.codec import dump_object

#: Elements with their keys, as two lists of one length.
Keyed = tuple[list[Any], Batch]

_PARTS = 64
# A key's share of the dict or list that it will stand in.
_ENTRY_BYTES = 100


@dataclass(frozen=True)
class Budget:
    """What one operator may hold in memory, in bytes, and where the rest goes. It pickles."""

    memory: int
    directory: str | None = None


def keyed_size(keyed: Keyed) -> int:
    return estimate_size(keyed[0]) + estimate_size(keyed[1]) + _ENTRY_BYTES * len(keyed[0])


class ObjectSpool:
    """Items to read back any number of times. Each reader gets its own copies, so it may change them."""

    def __init__(self, budget: Budget) -> None:
        self._pickles = Spool(budget.directory, budget.memory)
        # A pickle's ticket, or in a list an item that cannot be pickled.
        self._entries: list[Ticket | list[Any]] = []

    def add(self, item: Any) -> None:
        try:
            pickled = dump_object(item, stays_here=True)
        except DataError:
            self._entries.append([item])  # fine for as long as it stays in this process
            return
        self._entries.append(self._pickles.add(pickled))

    def __iter__(self) -> Iterator[Any]:
        for entry in self._entries:
            yield entry[0] if isinstance(entry, list) else pickle.loads(self._pickles.get(entry))

    def close(self) -> None:
        self._entries = []
        self._pickles.close()

    __del__ = close


def take_within(batches: Iterator[Keyed], budget: Budget) -> tuple[Iterable[Keyed], bool]:
    """The same batches, and whether they all fit the budget."""
    held, size = [], 0
    for keyed in batches:
        held.append(keyed)
        size += keyed_size(keyed)
        if size > budget.memory:
            return chain(_drain(held), batches), False
    return _drain(held), True


def scatter(batches: Iterable[Keyed], budget: Budget, depth: int) -> list[ObjectSpool]:
    """Deal elements out to files, so that equal keys meet. Each depth deals differently."""
    spools = [ObjectSpool(Budget(0, budget.directory)) for _ in range(_PARTS)]
    for keys, elements in batches:
        parts: list[Keyed] = [([], []) for _ in spools]
        for key, element in zip(keys, elements):
            part_keys, part_elements = parts[hash((depth, key)) % _PARTS]
            part_keys.append(key)
            part_elements.append(element)
        for spool, part in zip(spools, parts):
            if part[0]:
                spool.add(part)
    return spools


def _drain(held: list[Keyed]) -> Iterator[Keyed]:
    held.reverse()
    while held:
        yield held.pop()
