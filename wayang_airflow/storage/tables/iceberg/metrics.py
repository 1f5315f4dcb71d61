"""Iceberg's metrics modes, which say how much a manifest may tell of a column's values."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence

from wayang_airflow.core.errors import PlanError

_PREFIX = "write.metadata.metrics."
_DEFAULT = _PREFIX + "default"
_TRUNCATE = re.compile(r"truncate\((0*[1-9][0-9]*)\)")
_LONGEST_BOUNDS = {"none": None, "counts": 0, "full": sys.maxsize}


def metrics_of(columns: Sequence[str], properties: Mapping[str, str], target: str) -> dict[str, int]:
    """As `Layout.metrics` has them."""
    inferred = properties.get(_PREFIX + "max-inferred-column-defaults", "")
    with_defaults = int(inferred) if inferred.isdecimal() else len(columns)
    metrics = {}
    for position, column in enumerate(columns):
        key = own if (own := f"{_PREFIX}column.{column}") in properties else _DEFAULT
        mode = properties.get(key, "truncate(16)" if position < with_defaults else "none")
        if (longest := _longest_bound(mode.strip().lower(), key, target)) is not None:
            metrics[column] = longest
    return metrics


def _longest_bound(mode: str, key: str, target: str) -> int | None:
    if truncate := _TRUNCATE.fullmatch(mode):
        return int(truncate[1])
    if mode not in _LONGEST_BOUNDS:
        # Taking the default instead could publish values that were meant to be left out.
        raise PlanError(
            f'The property {key} of {target} is "{mode}". Set it to none, counts, truncate(n) or full.'
        )
    return _LONGEST_BOUNDS[mode]
