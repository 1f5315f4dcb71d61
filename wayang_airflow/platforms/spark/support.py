"""Which operators run as SQL in a Dataset. The others run there as Python."""

from __future__ import annotations

import weakref

import pyarrow as pa

from wayang_airflow.expressions.binder import bind
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import ColumnKey
from wayang_airflow.types.elements import PENDING, ElementType

#: Spark's own limit brings all of its rows into one partition.
_LARGEST_LIMIT = 1_000_000

_known: weakref.WeakKeyDictionary[ops.Operator, str | None] = weakref.WeakKeyDictionary()


def sql_refusal(op: ops.Operator) -> str | None:
    """Why the operator cannot run as SQL, or None."""
    if op not in _known:
        _known[op] = _refusal(op)
    return _known[op]


def frame_refusal(type: ElementType) -> str | None:
    """Why a DataFrame cannot hold elements of this type, or None."""
    from wayang_airflow.sql import lowering
    from wayang_airflow.sql.dialects.spark import SPARK

    return lowering.type_refusal(type, SPARK)


def _refusal(op: ops.Operator) -> str | None:
    if op.is_opaque:
        return "it calls a Python function"
    if isinstance(op, ops.Sample | ops.ZipWithId) or (
        isinstance(op, ops.Limit) and op.count > _LARGEST_LIMIT
    ):
        return "Spark's SQL would bring all rows into one partition"
    from wayang_airflow.sql import lowering
    from wayang_airflow.sql.dialects.spark import SPARK

    reason = lowering.refusal(op, SPARK)
    if reason is None and any(map(pa.types.is_nested, _sorted_types(op))):
        return "Spark sorts NULL first within a list or a struct"
    return reason


def _sorted_types(op: ops.Operator) -> list[pa.DataType]:
    if not isinstance(op, ops.Sort | ops.DropDuplicates) or op.source.type == PENDING:
        return []
    if isinstance(op, ops.DropDuplicates):
        return list(op.source.type.schema.types)
    if isinstance(op.key, ColumnKey):
        return [bind(expr, op.source.type, op.place).type for expr in op.key.exprs]
    return []
