"""Finds the runs of equal keys in sorted rows."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from wayang_airflow.types.numpy_arrays import differ


def key_changes(keys: pa.Table) -> np.ndarray:
    """The rows whose key differs from that of the row before. NULL equals NULL, and NaN equals NaN."""
    changed = np.zeros(max(len(keys) - 1, 0), bool)
    for column in keys.columns:
        values = column.combine_chunks()
        changed |= differ(values[1:], values[:-1])
    return np.flatnonzero(changed) + 1
