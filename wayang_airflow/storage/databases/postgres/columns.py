"""PostgreSQL's columns, and the Arrow types in which their values travel unchanged."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa
from pyarrow import types

from wayang_airflow.core import privacy
from wayang_airflow.core.errors import DataError
from wayang_airflow.storage.databases.postgres.literals import raising, type_name

DECIMAL_DIGITS = 38

_FIXED = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "text": pa.string(),
    "bytea": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}
_DAY = 86_400_000_000
# Years 1 to 9999, which is all that Python has. The driver turns infinity into a number outside them.
_DAYS = range(-719_162, 2_932_897)


@dataclass(frozen=True)
class PostgresColumn:
    name: str
    #: The catalog's name for a built-in type (of the items, for an array), with domains resolved.
    kind: str
    #: The type as a cast spells it, with no length: a cast to varchar(3) would cut text without a word.
    sql_type: str
    declared: str
    modifier: int
    is_array: bool

    @property
    def item_type(self) -> pa.DataType | None:
        """None where only the values can tell. A type that Arrow lacks is read as its text."""
        if self.kind == "numeric" and self.modifier >= 4:
            precision, scale = (self.modifier - 4) >> 16, (self.modifier - 4) & 0xFFFF
            return pa.decimal128(precision, scale) if scale <= precision <= DECIMAL_DIGITS else None
        if self.kind in ("numeric", "money") or (self.kind == "interval" and not self.is_array):
            return None
        return pa.int64() if self.kind == "oid" else _FIXED.get(self.kind, pa.string())

    @property
    def is_verbatim(self) -> bool:
        """Whether it keeps a value of its `item_type` just as that is."""
        return self.kind in (*_FIXED, "varchar") or (self.kind == "numeric" and self.item_type is not None)

    def holding(self, item: pa.DataType) -> pa.DataType:
        return pa.list_(item) if self.is_array else item

    def plain(self, sql: str) -> str:
        """A value of this column as a built-in type."""
        if self.kind in _FIXED or self.kind in ("numeric", "interval"):
            return sql
        name = {"money": "numeric", "oid": "bigint"}.get(self.kind, "text")
        return f"CAST({sql} AS {name}{'[]' if self.is_array else ''})"

    def value(self, sql: str, arrow: pa.DataType) -> str:
        """A value of this column, in the type that `type_name(arrow)` names."""
        value = self.plain(sql)
        if self.kind == "inet" and not self.is_array:
            return f"abbrev({sql})"
        if self.kind in ("numeric", "money", "interval") and types.is_string(item_of(arrow)):
            value = f"CAST({value} AS {type_name(arrow)})"
        if not self.is_array:
            return value
        # The driver would flatten it.
        refusal = raising(
            f"The column {self.name} holds an array of several dimensions. Read it as text or JSON with "
            "TableSource(query=...)."
        )
        return f"CASE WHEN CASE WHEN array_ndims({sql}) > 1 THEN {refusal} ELSE TRUE END THEN {value} END"


def item_of(arrow: pa.DataType) -> pa.DataType:
    return arrow.value_type if types.is_list(arrow) else arrow


def for_transfer(sql: str, arrow: pa.DataType) -> str:
    """A value of `arrow`'s type, in a form that the driver reads faithfully and `received` takes."""
    if types.is_duration(arrow):
        return f"CAST(EXTRACT(EPOCH FROM {sql}) * 1000000 AS bigint)"
    if types.is_decimal(item_of(arrow)) or types.is_uint64(item_of(arrow)):
        return f"CAST({sql} AS text{'[]' if types.is_list(arrow) else ''})"
    return sql


def received(batch: pa.RecordBatch, schema: pa.Schema, place: str, for_python: bool = True) -> pa.RecordBatch:
    """What a query of `for_transfer` values gave, with exactly this schema."""
    columns = []
    for values, field in zip(batch.columns, schema):
        try:
            columns.append(_typed(values, field.type, for_python))
        except pa.ArrowInvalid as error:
            raise DataError(
                f'The column "{field.name}" of {place} holds a value that {field.type} cannot: '
                f"{privacy.without_values(str(error))}. "
                "Filter it out, or replace it with TableSource(query=...), as in NULLIF(x, 'infinity')."
            ).about(str(error)) from None
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _typed(values: pa.Array, arrow: pa.DataType, for_python: bool) -> pa.Array:
    if types.is_null(arrow):
        return pa.nulls(len(values))
    if types.is_duration(arrow):
        return values.cast(pa.duration("us")).cast(arrow)
    if for_python:
        _check_range(values.flatten() if types.is_list(values.type) else values)
    return values.cast(arrow)


def _check_range(values: pa.Array) -> None:
    is_date, is_time = types.is_date(values.type), types.is_time(values.type)
    if not (is_date or is_time or types.is_timestamp(values.type)) or values.null_count == len(values):
        return
    import pyarrow.compute as pc

    for number in pc.min_max(values.view(pa.int32() if is_date else pa.int64())).as_py().values():
        if is_time and number >= _DAY:
            raise pa.ArrowInvalid("24:00:00")
        if (number if is_date else number // _DAY) not in _DAYS:
            raise pa.ArrowInvalid("infinity, or a year outside 1 to 9999")
