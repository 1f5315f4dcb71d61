"""Brings new values to the type of the column that will hold them, alike for every kind of target."""

from __future__ import annotations

import pyarrow as pa
from pyarrow import types

from wayang_airflow.core import privacy
from wayang_airflow.core.errors import DataError
from wayang_airflow.types.widening import cast_exactly, common_type, is_number

_UUID = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"


def may_fit(given: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether some values of the one type fit a column of the other."""
    numbers = is_number(given) and is_number(wanted)
    return numbers or common_type(given, wanted) is not None or _spells(given, wanted)


def fit(values: pa.Array, wanted: pa.DataType, column: str, target: str) -> pa.Array:
    """A cast that changes no value. ISO text is a date or a time, and a missing time zone is UTC."""
    what = f'column "{column}" (writing {target})'
    if not _spells(values.type, wanted):
        return cast_exactly(values, wanted, what)
    try:
        return _respelled(values, wanted)
    except pa.ArrowInvalid:
        value = _first_unfit(values, wanted)
    raise DataError(
        f"The {what} holds {privacy.shape(value)}, which {wanted} cannot hold. Convert the values first."
    ).about(value)


def fit_columns(batch: pa.RecordBatch, schema: pa.Schema, target: str) -> pa.RecordBatch:
    """The batch under the types that `schema` gives its columns."""
    if batch.schema.equals(schema):
        return batch
    columns = [fit(batch[field.name], field.type, field.name, target) for field in schema]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _spells(given: pa.DataType, wanted: pa.DataType) -> bool:
    if types.is_timestamp(wanted):
        is_moment = types.is_timestamp(given) and (given.tz is None) != (wanted.tz is None)
        return bool(is_moment or types.is_string(given) or types.is_date(given))
    is_bytes = types.is_binary(wanted) or wanted == pa.binary(16)
    return bool(types.is_string(given) and (types.is_date(wanted) or is_bytes))


def _respelled(values: pa.Array, wanted: pa.DataType) -> pa.Array:
    import pyarrow.compute as pc

    if not types.is_string(values.type) or types.is_date(wanted):
        return values.cast(wanted)
    if types.is_timestamp(wanted):
        # Arrow reads text with an offset only into a type with a zone, and other text only into one without.
        has_zone = pc.match_substring_regex(values, r"[T ].*(Z|[+-]\d\d(:?\d\d)?)$")
        zoned = pc.if_else(has_zone, values, None).cast(pa.timestamp(wanted.unit, "UTC"))
        plain = pc.if_else(has_zone, None, values).cast(pa.timestamp(wanted.unit))
        return pc.coalesce(zoned.cast(wanted), plain.cast(wanted))
    if pc.match_substring_regex(values, _UUID).false_count:
        raise pa.ArrowInvalid("only the text of a UUID is bytes")
    return pa.array([text and bytes.fromhex(text.replace("-", "")) for text in values.to_pylist()], wanted)


def _first_unfit(values: pa.Array, wanted: pa.DataType) -> object:
    while len(values) > 1:
        half = len(values) // 2
        try:
            _respelled(values[:half], wanted)
        except pa.ArrowInvalid:
            values = values[:half]
        else:
            values = values[half:]
    return values.cast(pa.string())[0].as_py()
