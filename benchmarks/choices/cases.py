"""The cases: jobs at several sizes. None is among those that calibration and training run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from benchmarks.choices import reads, writes


@dataclass(frozen=True)
class Case:
    job: Callable[..., Any]
    size: float
    unit: str = "rows"
    #: What it writes: a "folder" of Parquet, a "delta" table or a "table" of the database. Else it collects.
    target: str | None = None
    #: Makes the target as the job is to find it. It takes what the job does.
    before: Callable[..., Any] | None = None

    @property
    def name(self) -> str:
        return f"{self.job.__name__.replace('_', ' ')}, {self.size:,} {self.unit}"

    @property
    def smallest(self) -> Case:
        """The same job at a size that takes no time."""
        rows = reads.ORDERS_IN_DATABASE[0] if self.uses_database else 100
        return replace(self, size={"rows": rows, "SF": 0.01, "draws": 10}[self.unit])

    @property
    def uses_database(self) -> bool:
        return self.job in _IN_DATABASE or self.target == "table"


def _sized(job: Callable[..., Any], *sizes: float, **rest: Any) -> list[Case]:
    return [Case(job, size, **rest) for size in sizes]


def _refreshed(job: Callable[..., Any], size: int) -> Case:
    return Case(job, size, target="delta", before=partial(job, version=0))


_ON_FILES = (
    reads.pricing_summary,
    reads.segment_volume,
    reads.late_lines,
    reads.word_count,
    reads.latest_orders,
)
_IN_DATABASE = (reads.order_status, reads.national_revenue, reads.clerk_report)
CASES = [
    *(case for job in _ON_FILES for case in _sized(job, 0.01, 0.1, 1, unit="SF")),
    *_sized(reads.as_json, 5_000, 50_000, 200_000),
    *_sized(reads.pseudonyms, 100, 1_800, 2_300, 2_800),
    *_sized(reads.fuzzy_search, 1_000, 32_000, 40_000, 48_000),
    *_sized(reads.supplier_risk, 10, 300, 380, 460, unit="draws"),
    *(case for job in _IN_DATABASE for case in _sized(job, *reads.ORDERS_IN_DATABASE)),
    *_sized(writes.orders_by_year, 15_000, 1_000_000, target="folder"),
    *_sized(writes.pseudonyms_to_delta, 100, 2_000, target="delta"),
    Case(writes.daily_revenue_to_database, 800_000, target="table"),
    *_sized(writes.merge_of_orders, 15_000, 1_000_000, target="delta", before=writes.load_orders),
    Case(writes.merge_of_pseudonyms, 2_000, target="delta", before=writes.load_phones),
    _refreshed(writes.refresh_of_totals, 1_500_000),
    _refreshed(writes.refresh_of_pseudonyms, 2_000),
]
