"""Whether an increment is worth it: the optimizer's estimates, corrected by what past refreshes took."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from wayang_airflow.refresh.obstacles import Obstacle
from wayang_airflow.refresh.record import LastRefresh

_MS_A_BYTE = 15e-6
# An increment spares the marts that read this one, so it wins a close call.
_MARGIN, _MARGIN_MS = 1.1, 250
# A shorter refresh's time is mostly imports and chance.
_SHORTEST_MS = 5000
_SLOW_MS = 30_000


@dataclass(frozen=True)
class RefreshCosts:
    last: LastRefresh
    source_bytes: int
    #: Plans the rebuild, and gives its milliseconds. That may open every file of the sources.
    estimate_rebuild: Callable[[], float]

    def check_changes(self, changed_bytes: int) -> None:
        """Where all the files have changed, only slow functions make it pay to find the rows that did."""
        if changed_bytes >= self.source_bytes and self._rebuild_ms() < rewriting_ms(changed_bytes) + _SLOW_MS:
            raise _dearer()

    def check_plan(self, estimated_ms: float) -> None:
        if estimated_ms <= _MARGIN_MS:
            return
        ms = (self._corrected("incremental", estimated_ms) - _MARGIN_MS) / _MARGIN
        if ms > self._last_rebuild_ms() and ms > self._rebuild_ms():
            raise _dearer()

    def _last_rebuild_ms(self) -> float:
        """Today's takes at least as long, unless the sources have shrunk."""
        share = min(self.source_bytes / max(self.last.full_size, 1), 1)
        return self._corrected("full", self.last.times.get("full", [0])[0] * share)

    def _rebuild_ms(self) -> float:
        return self._corrected("full", self.estimate_rebuild())

    def _corrected(self, way: str, estimated_ms: float) -> float:
        """A way that is untried is taken to be as far off as the other, so that none is tried on a whim."""
        times = {name: pair for name, pair in self.last.times.items() if max(pair) >= _SHORTEST_MS}
        formula_ms, true_ms = times.get(way) or next(iter(times.values()), (1, 1))
        return estimated_ms * true_ms / formula_ms


def rewriting_ms(size: int) -> float:
    """To write again the files that hold rows which a plan replaces, or to compare their rows with others."""
    return size * _MS_A_BYTE


def learn(record: LastRefresh, way: str, formula_ms: float, true_ms: float) -> None:
    """Each rebuild halves what is held against the increment, so that one slow day does not end them all."""
    record.times[way] = [max(round(formula_ms), 1), max(round(true_ms), 1)]
    if way == "full" and (past := record.times.get("incremental")):
        record.times["incremental"] = [past[0], min(past[1], sum(past) // 2)]


def _dearer() -> Obstacle:
    return Obstacle("the change touches so much that a rebuild costs less")
