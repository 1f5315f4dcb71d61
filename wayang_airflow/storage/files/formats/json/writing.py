"""Batches as JSON Lines, a column at a time."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from wayang_airflow.storage.files.columns import values
from wayang_airflow.storage.files.columns.arrays import joined_bytes, text
from wayang_airflow.storage.files.columns.signs import Signs

#: Text and columns of text, to be joined row by row.
_Parts = list[str | pa.Array]


def can_hold(arrow: pa.DataType) -> bool:
    if types.is_map(arrow):
        return values.has_text(arrow.key_type) and can_hold(arrow.item_type)
    if types.is_list(arrow) or types.is_struct(arrow):
        return all(can_hold(arrow.field(number).type) for number in range(arrow.num_fields))
    return values.has_text(arrow)


def json_lines(batch: pa.RecordBatch) -> pa.Buffer:
    return joined_bytes(_joined([*_members(batch.schema.names, batch.columns), "\n"]))


def _members(names: Sequence[str], columns: Sequence[pa.Array]) -> _Parts:
    parts: _Parts = []
    for name, column in zip(names, columns):
        parts += ["," if parts else "{", json.dumps(name, ensure_ascii=False), ":", *_spelled(column)]
    return [*parts, "}"]


def _spelled(column: pa.Array) -> _Parts:
    """No part is NULL."""
    arrow = column.type
    if types.is_struct(arrow):
        parts = (
            _members(arrow.names, column.flatten())
            if arrow.num_fields
            else [pa.repeat(text("{}"), len(column))]
        )
    elif types.is_nested(arrow):
        parts = _sequences(column)
    elif types.is_floating(arrow):
        parts = [_floats(column)]
    elif types.is_string(arrow) or (types.is_temporal(arrow) and not types.is_duration(arrow)):
        parts = _quoted(column)
    else:
        parts = [values.to_text(column)]
    return [pc.if_else(column.is_null(), text("null"), _joined(parts))] if column.null_count else parts


def _floats(column: pa.Array) -> pa.Array:
    spelled = values.to_text(column)
    if not pc.is_finite(column).false_count:
        return spelled
    # JSON has no words for these. Python, Spark and DuckDB share the same ones.
    return pc.replace_substring(pc.replace_substring(spelled, "inf", "Infinity"), "nan", "NaN")


def _sequences(column: pa.Array) -> _Parts:
    first, last = column.offsets[0], column.offsets[-1]
    within = column.values[first.as_py() : last.as_py()]
    if types.is_map(column.type):
        keys, items = within.flatten()
        signs, parts = "{}", [*_quoted(keys), ":", *_spelled(items)]
    else:
        signs, parts = "[]", _spelled(within)
    lists = pa.ListArray.from_arrays(pc.subtract(column.offsets, first), _joined(parts))
    return [signs[0], pc.binary_join(lists, text(",")), signs[1]]


def _quoted(column: pa.Array) -> _Parts:
    strings = values.to_text(column)
    if types.is_timestamp(column.type):
        strings = pc.replace_substring(strings, " ", "T")
    elif types.is_string(column.type) and len(strings):
        signs = Signs(strings)
        for sign in signs.present('\\"') + signs.controls():
            strings = pc.replace_substring(strings, sign, json.dumps(sign)[1:-1])
    return ['"', strings, '"']


def _joined(parts: _Parts) -> pa.Array:
    """Each part costs Arrow as much as a short value does, so neighbouring texts are joined first."""
    merged: list[pa.Array | pa.Scalar] = []
    for is_text, run in itertools.groupby(parts, lambda part: isinstance(part, str)):
        alike = list(run)
        merged += [text("".join(alike))] if is_text else alike
    return merged[0] if len(merged) == 1 else pc.binary_join_element_wise(*merged, text(""))
