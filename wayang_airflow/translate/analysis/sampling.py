"""The first texts of an operator's input, from which the types in JSON are guessed."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Collection

import pyarrow as pa

from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.sources import OpenSource
from wayang_airflow.types.codec import encode
from wayang_airflow.types.elements import Composite

_ROWS = 1000
# Reading these again changes nothing, and costs one small read.
_SAMPLED_SOURCES = ("read_text_file", "read_parquet", "read_iceberg_table", "read_delta_table")
_read: weakref.WeakKeyDictionary[OpenSource, dict[str, list[str]]] = weakref.WeakKeyDictionary()


def first_texts(op: ops.Operator, names: Collection[str]) -> list[str]:
    """Of the one text column among these. There are none unless it comes unchanged from a source."""
    texts = [name for name in names if name in op.type.leaves and op.type.leaves[name].arrow == pa.string()]
    if len(texts) != 1:
        return []
    [name] = texts
    if isinstance(op, ops.Collection):
        first = op.elements[:_ROWS]
        return _texts(encode(first, op.type) if isinstance(first, list) else first, name)
    if isinstance(op, ops.Read) and op.opened is not None and op.source.kind in _SAMPLED_SOURCES:
        known = _read.setdefault(op.opened, {})
        if name not in known:
            known[name] = _first_of(op.opened, name)
        return known[name]
    copied = op.copied_columns(0) if op.inputs else {}
    return first_texts(op.inputs[0], [copied[name]]) if name in copied else []


def _first_of(source: OpenSource, name: str) -> list[str]:
    scan = source.scan([name] if isinstance(source.type, Composite) else None, ())
    batches = (batch for split in scan.splits for batch in split.read())
    return next(filter(None, map(functools.partial(_texts, name=name), batches)), [])


def _texts(rows: pa.Table | pa.RecordBatch, name: str) -> list[str]:
    return [text for text in rows.column(name)[:_ROWS].to_pylist() if text]
