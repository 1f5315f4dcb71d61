"""Finds ASCII signs in a column of text by its bytes, several times faster than a pattern for each value."""

from __future__ import annotations

import functools
import string

import numpy as np
import pyarrow as pa

from wayang_airflow.storage.files.columns.arrays import codes_and_offsets
from wayang_airflow.types.numpy_arrays import as_filter


class Signs:
    """Of a string array. The bytes under a NULL count, so its row may be found too."""

    def __init__(self, strings: pa.Array) -> None:
        self._data, offsets = codes_and_offsets(strings)
        self._starts, self._ends = offsets[:-1], offsets[1:]

    def controls(self) -> str:
        """The control characters that some value holds."""
        if self._data.min(initial=255) >= ord(" "):
            return ""
        counts = np.bincount(self._data[self._data < ord(" ")])
        return "".join(map(chr, np.flatnonzero(counts)))

    def present(self, signs: str) -> str:
        """Those that some value holds."""
        data = self._data.tobytes()
        return "".join(sign for sign in dict.fromkeys(signs) if ord(sign) in data)

    def rows_with(self, anywhere: str, at_end: str) -> pa.BooleanArray:
        found = np.zeros(len(self._ends), bool)
        for sign in self.present(anywhere):
            found[np.searchsorted(self._ends, np.flatnonzero(self._data == ord(sign)), "right")] = True
        if len(self._data):
            last, is_filled = self._data.take(self._ends - 1), self._ends > self._starts
            for sign in at_end:
                found |= (last == ord(sign)) & is_filled
        return as_filter(found)

    def rows_unlike_prose(self, words: tuple[str, ...]) -> pa.BooleanArray:
        """All but those that start with an ASCII letter, and not with the first two of one of `words`."""
        found = self._ends == self._starts
        if len(self._data):
            first, second = (self._data.take(self._starts + at, mode="clip") for at in (0, 1))
            found |= _odd_starts(words).take(first.astype(np.uint16) << 8 | second)
        return as_filter(found)


@functools.cache
def _odd_starts(words: tuple[str, ...]) -> np.ndarray:
    """By the first two bytes."""
    odd = np.ones((256, 256), bool)
    odd[list(string.ascii_letters.encode())] = False
    for word in words:
        odd[np.ix_(*(list((letter + letter.upper()).encode()) for letter in word[:2]))] = True
    return odd.ravel()
