"""Searches blocks of text with NumPy, which is many times faster than `bytes` and lets other threads run."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

# Small enough that what is worked out for one stays in the processor's cache.
_WINDOW_BYTES = 256 << 10


def codes_of(data: bytes, end: int = -1) -> np.ndarray:
    return np.frombuffer(data, np.uint8, end)


def windows(codes: np.ndarray, overlap: int = 0) -> Iterator[np.ndarray]:
    return (codes[start : start + _WINDOW_BYTES + overlap] for start in range(0, len(codes), _WINDOW_BYTES))


def places_of(sign: str, codes: np.ndarray) -> np.ndarray:
    found = [np.flatnonzero(part == ord(sign)) + n * _WINDOW_BYTES for n, part in enumerate(windows(codes))]
    return np.concatenate(found) if found else np.zeros(0, np.intp)


def count_of(sign: str, codes: np.ndarray) -> int:
    return sum(int(np.count_nonzero(part == ord(sign))) for part in windows(codes))
