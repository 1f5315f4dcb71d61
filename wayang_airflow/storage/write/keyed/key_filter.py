"""Tells the rows that may have one of a write's keys. Their values decide later."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from wayang_airflow.storage.write import hashing

# Of a table of first bits, which spares all but one row in 16 the search.
_SPARE_BITS, _MOST_BITS = 4, 25


class KeyFilter:
    """It takes 8 bytes for each key."""

    def __init__(self, keys: Sequence[str], batches: Iterable[pa.RecordBatch]) -> None:
        self._keys = list(keys)
        self._hashes = hashing.joined(map(self._hashed, batches))
        self._hashes.sort()
        bits = min(len(self._hashes).bit_length() + _SPARE_BITS, _MOST_BITS)
        self._shift, self._begins = np.uint64(64 - bits), np.zeros(1 << bits, bool)
        self._begins[self._hashes >> self._shift] = True

    def matches(self, batch: pa.RecordBatch) -> np.ndarray:
        hashes = self._hashed(batch)
        found = self._begins.take((hashes >> self._shift).view(np.int64))
        likely = hashes[found]
        found[found] = self._hashes.take(np.searchsorted(self._hashes, likely), mode="clip") == likely
        return found

    def _hashed(self, batch: pa.RecordBatch) -> np.ndarray:
        return hashing.row_hashes(batch.select(self._keys))
