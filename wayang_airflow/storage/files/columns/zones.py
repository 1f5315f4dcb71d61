"""Whether timestamps in text have a zone, which a column declared as `datetime` leaves to its values."""

from __future__ import annotations

import re
from collections.abc import Iterable

import pyarrow as pa

from wayang_airflow.storage.files.columns.values import FRACTION_DIGITS

_MOMENT = re.compile(r"\s*\d{4}-\d\d-\d\d(?:[T ][\d:.]+ ?(Z|UTC|[-+][\d:]+)?)?\s*")


def are_zoned(values: Iterable[object]) -> bool | None:
    """Whether most of the ISO timestamps among `values` have a zone. None if there is no timestamp."""
    found = [moment for value in values if isinstance(value, str) and (moment := _MOMENT.fullmatch(value))]
    return 2 * sum(bool(moment[1]) for moment in found) >= len(found) if found else None


def timestamp_remedy(value: object, arrow: pa.DataType) -> str | None:
    """For an ISO timestamp that `arrow` has refused for its time of day, its zone or its digits."""
    zoned = are_zoned([value])
    if zoned is None or ":" not in str(value):
        return None
    if pa.types.is_date(arrow):
        return "It has a time of day, so declare a timestamp, as datetime."
    if not pa.types.is_timestamp(arrow):
        return None
    digits = len(fraction[1].rstrip("0")) if (fraction := re.search(r"\.(\d+)", str(value))) else 0
    unit = "ns" if digits > 6 else "us"
    wanted = f'pa.timestamp("{unit}", "UTC")' if zoned or arrow.tz else f'pa.timestamp("{unit}")'
    if zoned and arrow.tz is None:
        return f"It has a zone, so declare {wanted}; a value without one is then in UTC."
    if FRACTION_DIGITS[arrow.unit] < digits <= 9:
        return f"It has more digits, so declare {wanted}."
    return None
