"""The columns that a table takes, and new rows under exactly those."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from wayang_airflow.core.errors import DataError, PlanError, suggest
from wayang_airflow.storage.tables.fields import Field, constant, schema_of
from wayang_airflow.storage.write.checks import untyped_column
from wayang_airflow.types.fitting import fit, may_fit

_MOST_DIGITS = 38
_SIGNED = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
}


def storable_type(arrow: pa.DataType, column: str, target: str, format: str) -> pa.DataType:
    """The nearest type that table formats have. Whether each value fits is checked as it is written."""

    def inner(part: pa.DataType) -> pa.DataType:
        return storable_type(part, column, target, format)

    if types.is_struct(arrow) and arrow.num_fields:
        return pa.struct(
            [(m.name, storable_type(m.type, f"{column}.{m.name}", target, format)) for m in arrow]
        )
    if types.is_map(arrow):
        return pa.map_(inner(arrow.key_type), inner(arrow.item_type))
    if types.is_list(arrow):
        return pa.list_(inner(arrow.value_type))
    if types.is_timestamp(arrow):
        return pa.timestamp("us", arrow.tz and "UTC")
    if types.is_time(arrow) and format == "Iceberg":
        return pa.time64("us")
    if types.is_decimal(arrow):
        scale = min(max(arrow.scale, 0), _MOST_DIGITS)
        return pa.decimal128(min(max(arrow.precision - arrow.scale, 0) + scale, _MOST_DIGITS), scale)
    if types.is_null(arrow):
        raise untyped_column(column, target)
    if types.is_struct(arrow):
        raise PlanError(
            f'{format} cannot hold "{column}", as its objects have no keys (writing {target}). Drop it, or '
            "declare it in column_types: as str, or by one of its fields."
        )
    if types.is_nested(arrow) or (types.is_temporal(arrow) and not types.is_date(arrow)):
        raise PlanError(
            f'{format} has no type for the {arrow} in column "{column}" (writing {target}). '
            "Convert it to a number or to text."
        )
    return _SIGNED.get(arrow, arrow)


def without_untyped(columns: Iterable[pa.Field], present: Iterable[pa.Field]) -> list[pa.Field]:
    """Without the columns and struct members that hold only NULL so far, unless they are `present`."""
    old = {field.name: field.type for field in present}

    def typed(given: pa.DataType, stored: pa.DataType | None) -> pa.DataType:
        alike = stored if stored is not None and stored.id == given.id else None
        if types.is_struct(given) and (members := without_untyped(given, alike or ())):
            return pa.struct(members)
        return (
            pa.list_(typed(given.value_type, alike and alike.value_type)) if types.is_list(given) else given
        )

    kept = (column for column in columns if column.name in old or not types.is_null(column.type))
    return [column.with_type(typed(column.type, old.get(column.name))) for column in kept]


def additions(columns: Iterable[pa.Field], present: Iterable[pa.Field]) -> list[pa.Field]:
    """The columns that are not `present`, and of the others just the nested fields that are not."""
    old = {field.name: field.type for field in present}
    parts = ((c.name, _added_part(c.type, old[c.name]) if c.name in old else c.type) for c in columns)
    return [pa.field(name, part) for name, part in parts if part is not None]


def _added_part(given: pa.DataType, present: pa.DataType) -> pa.DataType | None:
    if types.is_struct(given) and types.is_struct(present):
        return pa.struct(members) if (members := additions(given, present)) else None
    if types.is_map(given) and types.is_map(present):
        item = _added_part(given.item_type, present.item_type)
        return None if item is None else pa.map_(present.key_type, item)
    if types.is_list(given) and types.is_list(present):
        item = _added_part(given.value_type, present.value_type)
        return None if item is None else pa.list_(item)
    return None


def item_type(arrow: pa.DataType) -> pa.DataType:
    """Of a list's items or a map's values."""
    return arrow.item_type if types.is_map(arrow) else arrow.value_type


def _first_path(path: str, added: pa.DataType, present: pa.DataType) -> str:
    if not types.is_struct(added):
        return _first_path(path, item_type(added), item_type(present))
    member = added.field(0)
    path, at = f"{path}.{member.name}", present.get_field_index(member.name)
    return path if at < 0 else _first_path(path, member.type, present.field(at).type)


def check_columns(columns: pa.Schema, fields: Sequence[Field], target: str) -> None:
    """Refuse, before anything runs, columns that no value could make fit."""
    types_by_name = {field.name: field.type for field in fields}
    for column in columns:
        wanted = types_by_name.get(column.name)
        if wanted is None:
            raise PlanError(
                f'{target} has no column "{column.name}". {suggest(column.name, types_by_name)} '
                "Drop or rename it, or pass add_columns=True."
            )
        if (added := _added_part(column.type, wanted)) is not None:
            raise PlanError(
                f'{target} has no field "{_first_path(column.name, added, wanted)}". '
                "Drop or rename it, or pass add_columns=True."
            )
        if not may_fit(column.type, wanted):
            raise PlanError(
                f'Column "{column.name}" is {column.type}, but {wanted} in {target}. Cast it before writing.'
            )


def fit_batch(batch: pa.RecordBatch, fields: Sequence[Field], target: str) -> pa.RecordBatch:
    """The batch with exactly these columns, and no value changed."""
    present = dict(zip(batch.schema.names, batch.columns))
    columns = []
    for field in fields:
        if field.name in present:
            values = fit(present[field.name], field.type, field.name, target)
        else:
            values = constant(field.write_default, field.type, batch.num_rows)
        if name := _required_but_null(values, field):
            raise DataError(
                f'Column "{name}" of {target} is required, but a new row has no value for it. '
                "Fill it in, or leave such rows out."
            )
        columns.append(values)
    return pa.RecordBatch.from_arrays(columns, schema=schema_of(fields))


def _required_but_null(values: pa.Array, field: Field) -> str | None:
    if field.required and values.null_count:
        return field.name
    if not field.children:
        return None
    present = pc.drop_null(values)
    if types.is_struct(field.type):
        parts = present.flatten()
    elif types.is_map(field.type):
        entries = pa.struct([field.type.key_field, field.type.item_field])
        parts = present.cast(pa.list_(entries)).flatten().flatten()
    else:
        parts = [present.flatten()]
    for part, child in zip(parts, field.children):
        if name := _required_but_null(part, child):
            return f"{field.name}.{name}"
    return None
