"""Between Iceberg's types and Arrow's."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyiceberg import types as iceberg
from pyiceberg.schema import Schema, index_by_name
from pyiceberg.table.name_mapping import MappedField

from wayang_airflow.core.errors import PlanError, StorageError
from wayang_airflow.storage.tables.columns import item_type, storable_type
from wayang_airflow.storage.tables.fields import Field, nested_type, raw_values
from wayang_airflow.types.widening import normalize

_ARROW_TYPES: dict[Any, pa.DataType] = {
    iceberg.BooleanType: pa.bool_(),
    iceberg.IntegerType: pa.int32(),
    iceberg.LongType: pa.int64(),
    iceberg.FloatType: pa.float32(),
    iceberg.DoubleType: pa.float64(),
    iceberg.DateType: pa.date32(),
    iceberg.TimeType: pa.time64("us"),
    iceberg.TimestampType: pa.timestamp("us"),
    iceberg.TimestamptzType: pa.timestamp("us", "UTC"),
    iceberg.TimestampNanoType: pa.timestamp("ns"),
    iceberg.TimestamptzNanoType: pa.timestamp("ns", "UTC"),
    iceberg.StringType: pa.string(),
    iceberg.BinaryType: pa.binary(),
    iceberg.UUIDType: pa.uuid(),
    iceberg.UnknownType: pa.null(),
}
_ICEBERG_TYPES = {arrow: kind for kind, arrow in _ARROW_TYPES.items()}


def fields_of(
    members: Sequence[iceberg.NestedField], mapping: Sequence[MappedField] | None, target: str
) -> tuple[Field, ...]:
    """`mapping` is the table's name mapping, for files without ids. With none, they go by today's names."""
    return tuple(_field(member, mapping, target) for member in members)


def _field(member: iceberg.NestedField, mapping: Sequence[MappedField] | None, target: str) -> Field:
    mapped = next((entry for entry in mapping or () if entry.field_id == member.field_id), None)
    names: tuple[str, ...] = (member.name,)
    inner: Sequence[MappedField] | None = None
    if mapping is not None:
        names, inner = ((), ()) if mapped is None else (tuple(mapped.names), mapped.fields)
    kind = member.field_type
    if isinstance(kind, iceberg.StructType):
        shape, parts = "struct", kind.fields
    elif isinstance(kind, iceberg.ListType):
        shape, parts = "list", (kind.element_field,)
    elif isinstance(kind, iceberg.MapType):
        shape, parts = "map", (kind.key_field, kind.value_field)
    else:
        stored = _arrow_type(member, target)
        type = pa.string() if stored == pa.uuid() else normalize(stored)
        return Field(
            member.name,
            type,
            member.field_id,
            member.name,
            names,
            member.required,
            initial_default=_raw(member.initial_default, type),
            write_default=_raw(member.write_default, type),
            stored_type=None if stored == type else stored,
        )
    children = fields_of(parts, inner, target)
    type = nested_type(shape, children)
    return Field(member.name, type, member.field_id, member.name, names, member.required, children)


def _arrow_type(member: iceberg.NestedField, target: str) -> pa.DataType:
    kind = member.field_type
    if isinstance(kind, iceberg.DecimalType):
        return pa.decimal128(kind.precision, kind.scale)
    if isinstance(kind, iceberg.FixedType):
        return pa.binary(len(kind))
    if isinstance(kind, iceberg.GeometryType | iceberg.GeographyType):
        return pa.binary()
    if type(kind) not in _ARROW_TYPES:
        raise StorageError(f'Column "{member.name}" of {target} has the type {kind}, which is not supported.')
    return _ARROW_TYPES[type(kind)]


def _raw(default: Any, type: pa.DataType) -> Any:
    if default is None or isinstance(default, uuid.UUID):
        return default and str(default)
    return raw_values(pa.array([default], type))[0]


def checked_schema(members: Sequence[iceberg.NestedField], target: str) -> Schema:
    try:
        schema = Schema(*members)
        index_by_name(schema)
    except ValueError as error:
        raise PlanError(
            f"Iceberg cannot tell a column with a dot in its name from a struct's field (writing {target}): "
            f"{error}. Rename one."
        ) from None
    return schema


def new_members(columns: pa.Schema, ids: Iterator[int], target: str) -> list[iceberg.NestedField]:
    """Optional Iceberg columns that hold every value of these."""
    return with_members((), columns, ids, target)


def with_members(
    members: Sequence[iceberg.NestedField], columns: pa.Schema, ids: Iterator[int], target: str
) -> list[iceberg.NestedField]:
    """`members` with these `additions`."""
    stored = [pa.field(c.name, storable_type(c.type, c.name, target, "Iceberg")) for c in columns]
    return _merged(members, stored, ids)


def with_types(
    members: Sequence[iceberg.NestedField], wider: Mapping[str, pa.DataType]
) -> list[iceberg.NestedField]:
    return [
        member.model_copy(update={"field_type": _retyped(member.field_type, wider[member.name])})
        if member.name in wider
        else member
        for member in members
    ]


def _retyped(kind: iceberg.IcebergType, arrow: pa.DataType) -> iceberg.IcebergType:
    if isinstance(kind, iceberg.StructType):
        return iceberg.StructType(*with_types(kind.fields, {member.name: member.type for member in arrow}))
    if isinstance(kind, iceberg.ListType):
        return iceberg.ListType(
            kind.element_id, _retyped(kind.element_type, item_type(arrow)), kind.element_required
        )
    if isinstance(kind, iceberg.MapType):
        value = _retyped(kind.value_type, item_type(arrow))
        return iceberg.MapType(kind.key_id, kind.key_type, kind.value_id, value, kind.value_required)
    is_number = isinstance(kind, iceberg.IntegerType | iceberg.FloatType | iceberg.DecimalType)
    return _iceberg_type(arrow, iter(())) if is_number else kind


def _merged(
    members: Sequence[iceberg.NestedField], columns: Iterable[pa.Field], ids: Iterator[int]
) -> list[iceberg.NestedField]:
    added = {column.name: column for column in columns}
    kept = [
        member.model_copy(update={"field_type": _grown(member.field_type, added.pop(member.name).type, ids)})
        if member.name in added
        else member
        for member in members
    ]
    return [*kept, *_members(list(added.values()), ids)]


def _grown(kind: iceberg.IcebergType, added: pa.DataType, ids: Iterator[int]) -> iceberg.IcebergType:
    if isinstance(kind, iceberg.StructType):
        return iceberg.StructType(*_merged(kind.fields, added, ids))
    if isinstance(kind, iceberg.ListType):
        element = _grown(kind.element_type, item_type(added), ids)
        return iceberg.ListType(kind.element_id, element, kind.element_required)
    assert isinstance(kind, iceberg.MapType)
    value = _grown(kind.value_type, item_type(added), ids)
    return iceberg.MapType(kind.key_id, kind.key_type, kind.value_id, value, kind.value_required)


def _members(columns: Sequence[pa.Field], ids: Iterator[int]) -> list[iceberg.NestedField]:
    # Siblings are numbered before their members, as catalogs do it.
    numbered = [(next(ids), column) for column in columns]
    return [iceberg.NestedField(id, column.name, _iceberg_type(column.type, ids)) for id, column in numbered]


def _iceberg_type(arrow: pa.DataType, ids: Iterator[int]) -> iceberg.IcebergType:
    if pa.types.is_struct(arrow):
        return iceberg.StructType(*_members(list(arrow), ids))
    if pa.types.is_map(arrow):
        key, value = _members([arrow.key_field, arrow.item_field], ids)
        return iceberg.MapType(key.field_id, key.field_type, value.field_id, value.field_type, False)
    if pa.types.is_list(arrow):
        (element,) = _members([arrow.value_field], ids)
        return iceberg.ListType(element.field_id, element.field_type, False)
    if pa.types.is_decimal(arrow):
        return iceberg.DecimalType(arrow.precision, arrow.scale)
    return _ICEBERG_TYPES[pa.int32() if arrow in (pa.int8(), pa.int16()) else arrow]()


def find_field(field_id: int, fields: Sequence[Field]) -> Field | None:
    found = (field if field.id == field_id else find_field(field_id, field.children) for field in fields)
    return next(filter(None, found), None)


def path_to(field_id: int, fields: Sequence[Field]) -> tuple[str, ...]:
    """The names that lead to a field; none if it has been dropped."""
    for field in fields:
        if field.id == field_id:
            return (field.name,)
        if inner := path_to(field_id, field.children):
            return (field.name, *inner)
    return ()
