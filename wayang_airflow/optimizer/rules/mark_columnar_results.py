"""Marks the translated functions whose results are only ever seen as columns.

Had such a function stayed Python, its `0` among floats would have become `0.0` there. So an engine may put
an odd row's result in the same column.
"""

from __future__ import annotations

from collections.abc import Sequence

from wayang_airflow.optimizer.inference import MATCH_FIELDS
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.graph import readers, rebuild, topological
from wayang_airflow.plan.operators import Operator


def mark_columnar_results(roots: Sequence[Operator]) -> list[Operator]:
    order = topological(roots)
    guarded = [op for op in order if isinstance(op, ops.Map | ops.FlatMap) and op.is_guarded]
    read_by = readers(order) if guarded else {}
    found = {op for op in guarded if op not in roots and all(map(_makes_columns, read_by[op]))}
    if all(op.is_read_as_columns for op in found):
        return list(roots)
    return rebuild(roots, lambda old, op: op.but(is_read_as_columns=True) if old in found else op)


def _makes_columns(reader: Operator) -> bool:
    return reader.needs_records and not reader.broadcasts and reader.hints.kind != MATCH_FIELDS
