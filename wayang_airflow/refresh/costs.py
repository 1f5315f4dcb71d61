"""Whether an increment is worth it: the optimizer's estimates, corrected by what past refreshes took."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from wayang_airflow.refresh.obstacles import Obstacle
from wayang_airflow.refresh.record import LastRefresh

# To compare a stored byte's rows with others, or to write them again.
_MS_A_BYTE = 15e-6
# An increment spares the marts that read this one, so it wins a close call.
_MARGIN, _MARGIN_MS = 1.1, 250
# A shorter refresh's time is mostly imports and chance.
_SHORTEST_MS = 5000
_SLOW_MS = 30_000


@dataclass(frozen=True)
class Costs:
    last: LastRefresh
    #: Plans the rebuild, and gives its milliseconds.
    estimate_rebuild: Callable[[], float]

    def check_changes(self, changed_bytes: int, source_bytes: int) -> None:
        """Where all the files have changed, only slow functions make it pay to find the rows that did."""
        if changed_bytes >= source_bytes and self._rebuild_ms() < changed_bytes * _MS_A_BYTE + _SLOW_MS:
            raise _dearer()

    def check_plan(self, estimated_ms: float, rewritten_bytes: int) -> None:
        """The bytes are those of the target's files that hold rows which the plan replaces."""
        ms = estimated_ms + rewriting_ms(rewritten_bytes)
        if ms > _MARGIN_MS and self._corrected("incremental", ms) > self._rebuild_ms() * _MARGIN + _MARGIN_MS:
            raise _dearer()

    def _rebuild_ms(self) -> float:
        return self._corrected("full", self.estimate_rebuild())

    def _corrected(self, way: str, estimated_ms: float) -> float:
        """A way that is untried is taken to be as far off as the other, so that none is tried on a whim."""
        times = self.last.times
        formula_ms, true_ms = times.get(way) or next(iter(times.values()), (1, 1))
        return estimated_ms * true_ms / formula_ms


def rewriting_ms(size: int) -> float:
    return size * _MS_A_BYTE


def learn(record: LastRefresh, way: str, formula_ms: float, true_ms: float) -> None:
    if max(formula_ms, true_ms) >= _SHORTEST_MS:
        record.times[way] = [max(round(formula_ms), 1), max(round(true_ms), 1)]


def _dearer() -> Obstacle:
    return Obstacle("the change touches so much that a rebuild costs less")
