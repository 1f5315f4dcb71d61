"""The statistics by which engines prune a file: taken of new files, and read back as ranges."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.storage.files.pruning import ColumnRange
from wayang_airflow.storage.tables.fields import python_value, raw_values

_SURROGATES = range(0xD800, 0xE000)


@dataclass(frozen=True)
class ColumnSummary:
    nulls: int
    #: None unless the column holds floats.
    nans: int | None
    #: Raw bounds, without NaN. Long text is cut, so they need not be values. None when there are none.
    minimum: Any
    maximum: Any
    #: Whether there are values, but no short bound above them.
    unbounded: bool = False


def summarize(
    values: pa.ChunkedArray, longest_bound: int, text_ends: tuple[str, str] | None = None
) -> ColumnSummary:
    """With a `longest_bound` of 0, only the counts. `text_ends` spare it the search for them."""
    nans = pc.sum(pc.is_nan(values), min_count=0).as_py() if pa.types.is_floating(values.type) else None
    low = high = None
    if longest_bound and text_ends:
        low, high = text_ends
    elif longest_bound and values.null_count + (nans or 0) < len(values):
        ends = pc.min_max(values)
        low, high = (raw_values(pa.repeat(ends[end], 1))[0] for end in ("min", "max"))
    if isinstance(low, str | bytes):
        low, high = low[:longest_bound], _short_upper_bound(high, longest_bound)
    elif isinstance(low, float):  # Iceberg puts -0.0 below 0.0
        low, high = low or -0.0, high or 0.0
    return ColumnSummary(values.null_count, nans, low, high, low is not None and high is None)


def merged(a: ColumnSummary, b: ColumnSummary) -> ColumnSummary:
    unbounded = a.unbounded or b.unbounded
    return ColumnSummary(
        a.nulls + b.nulls,
        None if a.nans is None or b.nans is None else a.nans + b.nans,
        min((s.minimum for s in (a, b) if s.minimum is not None), default=None),
        None if unbounded else max((s.maximum for s in (a, b) if s.maximum is not None), default=None),
        unbounded,
    )


def _short_upper_bound(value: Any, longest: int) -> Any:
    if len(value) <= longest:
        return value
    for end in reversed(range(longest)):
        if isinstance(value, bytes):
            if value[end] < 0xFF:
                return value[:end] + bytes([value[end] + 1])
        elif (following := ord(value[end]) + 1) <= 0x10FFFF and following not in _SURROGATES:
            return value[:end] + chr(following)
    return None


def range_between(
    lower: Any, upper: Any, type: pa.DataType, has_nulls: bool, has_values: bool, has_nans: bool
) -> ColumnRange:
    """From raw bounds. Some writers let a NaN into one, and then the other cannot be trusted either."""
    if lower != lower or upper != upper:
        lower = upper = None
    return ColumnRange(python_value(lower, type), python_value(upper, type), has_nulls, has_values, has_nans)


def range_of_value(raw: Any, type: pa.DataType) -> ColumnRange:
    return range_between(raw, raw, type, raw is None, raw is not None, raw != raw)
