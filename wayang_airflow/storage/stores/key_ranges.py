"""Lists a large folder as several ranges of keys at once, since each page needs the one before it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, takewhile

from wayang_airflow.storage.stores.base import Store
from wayang_airflow.storage.stores.locations import File

# A range is split once it has given this many files, as each new range reads part of a page in vain.
_LONG_RANGE = 3000
_LEVELS = 2
_PLACES_TRIED = 4
_DIGITS = "0123456789abcdef"
_END = "\U0010ffff"


@dataclass(frozen=True)
class KeyRanges:
    store: Store
    prefix: str
    #: The files after a key, in order, fetched in pages of the given size.
    list_after: Callable[[str, int | None], Iterable[File]]

    def files(self, after: str, until: str = _END, levels: int = _LEVELS) -> list[File]:
        """Those whose keys are above `after`, and not above `until`."""
        listed = (file for file in self.list_after(after, None) if file.key > after)
        rest = takewhile(lambda file: until == _END or file.key <= until, listed)
        head = list(islice(rest, _LONG_RANGE))
        if len(head) < _LONG_RANGE:
            return head
        # Not every server that speaks S3's protocol lists in order.
        may_split = levels and all(a.key < b.key for a, b in pairwise(head))
        # From the middle, since markers such as _SUCCESS sort before the data.
        cuts = self._cuts(head[len(head) // 2].key, head[-1].key, until) if may_split else ()
        if not cuts:
            return [*head, *rest]
        ranges = pairwise([head[-1].key, *cuts, until])
        parts = self.store.each(lambda ends: self.files(ends[0], ends[1], levels - 1), ranges)
        return [*head, *(file for part in parts for file in part)]

    def _cuts(self, first: str, last: str, until: str) -> Sequence[str]:
        """Real keys. Names count up in dates, numbers and hashes, so it looks behind higher digits."""
        shared = next((n for n, (a, b) in enumerate(zip(first, last)) if a != b), len(first))
        places = [
            place for place in range(len(self.prefix), min(shared + 1, len(last))) if last[place].isdigit()
        ]
        guesses = (last[:place] + d for place in places[-_PLACES_TRIED:] for d in _DIGITS if d > last[place])
        found = self.store.each(
            lambda guess: next(iter(self.list_after(guess, 1)), None), (g for g in guesses if g < until)
        )
        return sorted({file.key for file in found if file and last < file.key < until})
