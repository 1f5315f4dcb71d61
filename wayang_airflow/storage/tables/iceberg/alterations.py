"""The updates that give an Iceberg table another schema, partitioning, order or properties."""

# PyIceberg's models take their fields by name, while mypy knows only the hyphenated aliases.
# mypy: disable-error-code="call-arg"

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

import pyarrow as pa
from pyiceberg.partitioning import PARTITION_FIELD_ID_START, PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import TableProperties, sorting, update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.name_mapping import MappedField, NameMapping, create_mapping_from_schema
from pyiceberg.transforms import IdentityTransform, Transform, parse_transform
from pyiceberg.types import NestedField

from wayang_airflow.core.errors import PlanError
from wayang_airflow.storage.tables.iceberg.schemas import (
    checked_schema,
    fields_of,
    new_members,
    with_members,
    with_types,
)
from wayang_airflow.storage.tables.layout import Partition, SortField, parse_partitions

Updates = list[update.TableUpdate]

#: Catalogs take these for commands, or work them out themselves.
_RESERVED = (
    "format-version",
    "uuid",
    "snapshot-count",
    "current-",
    "default-partition-spec",
    "default-sort-order",
)


def add_columns(metadata: TableMetadata, columns: pa.Schema, target: str) -> Updates:
    ids = itertools.count(metadata.last_column_id + 1)
    return _set_schema(metadata, with_members(metadata.schema().fields, columns, ids, target), target)


def widen(metadata: TableMetadata, wider: Mapping[str, pa.DataType], target: str) -> Updates:
    return _set_schema(metadata, with_types(metadata.schema().fields, wider), target)


def redefine(
    metadata: TableMetadata, columns: pa.Schema, partition_by: Sequence[str], target: str
) -> Updates:
    """A column that keeps its name and type keeps its id. So does one that a partition is named after."""
    old = metadata.schema().fields
    known = {(f.name, f.type): member for f, member in zip(fields_of(old, None, target), old)}
    fresh = new_members(columns, itertools.count(metadata.last_column_id + 1), target)
    members = [
        known.get((f.name, f.type), member) for f, member in zip(fields_of(fresh, None, target), fresh)
    ]
    kept_ids = checked_schema(members, target).field_ids
    free_ids = {
        part.name: part.source_id
        for part in _all_partitions(metadata)
        if isinstance(part.transform, IdentityTransform) and part.source_id not in kept_ids
    }
    members = [m.model_copy(update={"field_id": free_ids.get(m.name, m.field_id)}) for m in members]
    schema = Schema(*members)
    updates = [] if tuple(members) == old else _set_schema(metadata, members, target)
    if not {field.source_id for field in metadata.sort_order().fields} <= kept_ids:
        updates += _set_order(metadata, [])
    return updates + _set_spec(metadata, partition_spec(partition_by, schema, target), target)


def retypes_partition(before: TableMetadata, after: TableMetadata) -> bool:
    """Whether `redefine` has given a partition's column another type under its old id."""
    old, new = before.schema(), after.schema()
    sources = {part.source_id for part in _all_partitions(before)} & new.field_ids
    return any(id not in old.field_ids or old.find_type(id) != new.find_type(id) for id in sources)


def sort(metadata: TableMetadata, order: Sequence[SortField], target: str) -> Updates:
    schema = metadata.schema()
    fields = [
        sorting.SortField(
            (column := schema.find_field(field.by.source[0])).field_id,
            _transform(field.by, column, "sorted", target),
            sorting.SortDirection.DESC if field.descending else sorting.SortDirection.ASC,
            sorting.NullOrder.NULLS_FIRST if field.nulls_first else sorting.NullOrder.NULLS_LAST,
        )
        for field in order
    ]
    return _set_order(metadata, fields)


def set_properties(metadata: TableMetadata, properties: Mapping[str, str], target: str) -> Updates:
    present = {**metadata.properties, "format-version": str(metadata.format_version)}
    changed = {name: value for name, value in properties.items() if present.get(name) != value}
    for name in changed:
        if name.startswith(_RESERVED):
            raise PlanError(f'A write cannot set "{name}" of {target}, which Iceberg reserves. Leave it out.')
    return [update.SetPropertiesUpdate(updates=changed)] if changed else []


def partition_spec(partition_by: Sequence[str], schema: Schema, target: str) -> PartitionSpec:
    columns = {member.name: member for member in schema.fields}
    fields: list[PartitionField] = []
    for partition in parse_partitions(partition_by, list(columns), target):
        column = columns[partition.source[0]]
        transform = _transform(partition, column, "partitioned", target)
        for other in fields:
            if other.source_id == column.field_id and other.transform.dedup_name == transform.dedup_name:
                raise PlanError(
                    f'partition_by has "{column.name}" twice in one way (writing {target}). Keep one.'
                )
        name, taken = partition.name, {*columns, *(field.name for field in fields)}
        while partition.transform != "identity" and name in taken:
            name += "_"
        fields.append(
            PartitionField(column.field_id, PARTITION_FIELD_ID_START + len(fields), transform, name)
        )
    return PartitionSpec(*fields)


def _transform(by: Partition, column: NestedField, use: str, target: str) -> Transform:
    transform = parse_transform(by.transform)
    if not transform.can_transform(column.field_type):
        raise PlanError(
            f'{target} cannot be {use} by {by}, since "{column.name}" is {column.field_type}. '
            "Cast the column, or choose another transform."
        )
    return transform


def _set_schema(metadata: TableMetadata, members: Sequence[NestedField], target: str) -> Updates:
    columns = checked_schema(members, target)
    _check_partition_names(metadata, members, target)
    identifiers = metadata.schema().identifier_field_ids
    are_kept = all(id in columns.field_ids and columns.find_field(id).required for id in identifiers)
    schema = Schema(
        *members,
        schema_id=max(schema.schema_id for schema in metadata.schemas) + 1,
        identifier_field_ids=identifiers if are_kept else [],
    )
    # Catalogs add no schema that they already have.
    same = next((old.schema_id for old in metadata.schemas if old == schema), -1)
    updates: Updates = [update.AddSchemaUpdate(schema=schema)] if same < 0 else []
    updates.append(update.SetCurrentSchemaUpdate(schema_id=same))
    if (mapping := metadata.name_mapping()) is not None:
        grown = NameMapping(_mapped(mapping.root, create_mapping_from_schema(schema).root))
        updates.append(
            update.SetPropertiesUpdate(
                updates={TableProperties.DEFAULT_NAME_MAPPING: grown.model_dump_json()}
            )
        )
    return updates


def _check_partition_names(metadata: TableMetadata, members: Sequence[NestedField], target: str) -> None:
    """Java cannot load a table in which any partition, even a past one, has the name of another column."""
    present = metadata.schema().field_ids
    added = {member.name: member.field_id for member in members if member.field_id not in present}
    for part in _all_partitions(metadata):
        if added.get(part.name, part.source_id) != part.source_id:
            raise PlanError(
                f'{target} has or had a partition "{part.name}", and with a new column of that name other '
                "engines could not load it. Rename the column."
            )


def _all_partitions(metadata: TableMetadata) -> list[PartitionField]:
    return [part for spec in metadata.partition_specs for part in spec.fields]


def _mapped(old: Sequence[MappedField], new: Sequence[MappedField]) -> list[MappedField]:
    """Fields keep the names that files know them by, but for one that a new field takes."""
    now, known = {field.field_id: field for field in new}, {field.field_id for field in old}
    added = [field for field in new if field.field_id not in known]
    taken = {name for field in added for name in field.names}
    kept = [
        MappedField(
            field_id=field.field_id,
            names=[name for name in field.names if name not in taken],
            fields=_mapped(field.fields, now[field.field_id].fields if field.field_id in now else ()),
        )
        for field in old
    ]
    return [*(field for field in kept if field.names), *added]


def _set_spec(metadata: TableMetadata, wanted: PartitionSpec, target: str) -> Updates:
    ids = {(f.source_id, str(f.transform)): f.field_id for f in _all_partitions(metadata)}
    fresh = itertools.count(max(metadata.last_partition_id or 0, PARTITION_FIELD_ID_START - 1) + 1)
    fields = tuple(
        PartitionField(
            f.source_id, ids.get((f.source_id, str(f.transform))) or next(fresh), f.transform, f.name
        )
        for f in wanted.fields
    )
    if fields == metadata.spec().fields:
        return []
    if metadata.format_version == 1:
        raise PlanError(
            f"{target} has Iceberg format 1, whose partitions cannot be replaced. Upgrade it to format 2."
        )
    if same := [spec.spec_id for spec in metadata.partition_specs if spec.fields == fields]:
        return [update.SetDefaultSpecUpdate(spec_id=same[0])]
    spec = PartitionSpec(*fields, spec_id=max(metadata.specs()) + 1)
    return [update.AddPartitionSpecUpdate(spec=spec), update.SetDefaultSpecUpdate(spec_id=-1)]


def _set_order(metadata: TableMetadata, fields: list[sorting.SortField]) -> Updates:
    if fields == metadata.sort_order().fields:
        return []
    if same := [order.order_id for order in metadata.sort_orders if order.fields == fields]:
        return [update.SetDefaultSortOrderUpdate(sort_order_id=same[0])]
    number = max(order.order_id for order in metadata.sort_orders) + 1 if fields else 0
    order = sorting.SortOrder(*fields, order_id=number)
    return [update.AddSortOrderUpdate(sort_order=order), update.SetDefaultSortOrderUpdate(sort_order_id=-1)]
