"""Marks the maps and filters whose functions may be called on only some columns, while the others wait."""

from __future__ import annotations

from collections.abc import Sequence

from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.graph import readers, rebuild, topological
from wayang_airflow.plan.operators import Operator


def allow_narrow_calls(roots: Sequence[Operator]) -> list[Operator]:
    order = topological(roots)
    found = {
        op
        for op in order
        if isinstance(op, ops.Map | ops.Filter) and (op.is_opaque or op.python_calls) and not op.may_narrow
    }
    if not found:
        return list(roots)
    # Such a call gets all its rows before the next operator gets any, where a limit needs only the first.
    found -= set(topological(op for op in order if isinstance(op, ops.Limit)))
    read_by = readers(order)
    found = {op for op in found if op not in roots and not all(map(_takes_objects, read_by[op]))}
    return rebuild(roots, lambda old, op: op.but(may_narrow=True) if old in found else op)


def _takes_objects(reader: Operator) -> bool:
    if isinstance(reader, ops.Collect):
        return not reader.as_arrow
    return isinstance(reader, ops.MapPartitions | ops.CoGroup)
