"""Brings new values to the type of the column that will hold them."""

from __future__ import annotations

import json

import pyarrow as pa
from pyarrow import types

from wayang_airflow.core.errors import DataError
from wayang_airflow.types.widening import cast_exactly


def fit(values: pa.Array, target: pa.DataType, name: str, table: str) -> pa.Array:
    """A lossless cast. ISO text may also fill a date or time column, and a missing time zone is UTC."""
    what, source = f'column "{name}" (writing {table})', values.type
    is_moment = types.is_timestamp(target)
    try:
        if types.is_string(source) and is_moment:
            values = _parse_moments(values)
        elif types.is_string(source) and types.is_date(target):
            values = values.cast(target)
        if is_moment and (types.is_timestamp(values.type) or types.is_date(values.type)):
            return values.cast(target)
    except pa.ArrowInvalid as error:
        raise DataError(
            f"The {what} holds a value that {target} cannot: {error}. Convert it first."
        ) from error
    return cast_exactly(values, target, what)


def _parse_moments(texts: pa.Array) -> pa.Array:
    try:
        return texts.cast(pa.timestamp("us"))
    except pa.ArrowInvalid:
        # Arrow reads text with an offset only into a type with a zone.
        return texts.cast(pa.timestamp("us", "UTC"))


def as_json(values: pa.Array) -> pa.Array:
    """Lists, structs and maps as JSON text. Decimals and dates within them become JSON strings."""
    items = values.to_pylist(maps_as_pydicts="strict")
    texts = [None if item is None else json.dumps(item, default=str, ensure_ascii=False) for item in items]
    return pa.array(texts, pa.string())
