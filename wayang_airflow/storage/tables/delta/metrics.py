"""Which columns a Delta table wants statistics of in its log."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from wayang_airflow.storage.tables.fields import Field

_LONGEST_BOUND = 32
_LISTED_NAME = re.compile(r"`((?:[^`]|``)*)`|([^,\s]+)")


def metrics_of(fields: Sequence[Field], settings: Mapping[str, str]) -> dict[str, int]:
    """As `Layout.metrics` has them. A table that says nothing gets them for every column."""
    names = [field.name for field in fields]
    if (listed := settings.get("delta.dataSkippingStatsColumns")) is not None:
        wanted = {
            plain or quoted.replace("``", "`") for quoted, plain in _LISTED_NAME.findall(listed.lower())
        }
        names = [name for name in names if name.lower() in wanted]
    elif (count := settings.get("delta.dataSkippingNumIndexedCols", "")).isdecimal():
        names = names[: int(count)]
    return dict.fromkeys(names, _LONGEST_BOUND)
