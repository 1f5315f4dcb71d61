"""What a write changes in a table beside its rows: columns, types, partitions, properties and order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa
from pyarrow import types

from wayang_airflow.core.errors import PlanError
from wayang_airflow.storage.tables.columns import additions, check_columns, item_type, storable_type
from wayang_airflow.storage.tables.fields import schema_of
from wayang_airflow.storage.tables.layout import TableLayout, parse_order
from wayang_airflow.storage.tables.model import TableVersion
from wayang_airflow.storage.write.modes import WriteMode
from wayang_airflow.types.widening import common_type


def adapted(version: TableVersion, mode: WriteMode, columns: pa.Schema, target: str) -> TableVersion:
    """`version` with what this write alters, once it is known to take the write."""
    if mode.properties:
        version = version.with_properties(dict(mode.properties))
    replaces = mode.redefines_table and bool(columns.names) and version.exists
    if replaces:
        version = version.redefined(columns, mode.partition_by)
    if mode.add_columns and (new := additions(columns, schema_of(version.fields))):
        version = version.with_columns(pa.schema(new))
    if mode.widen_types and (wider := _wider_columns(version, columns, target)):
        version = version.with_types(wider)
    check_columns(columns, version.fields, target)
    if mode.sort_by and (replaces or not version.exists):
        version = version.with_order(parse_order(mode.sort_by, version.fields, target))
    if mode.partition_by:
        version.check_partitioning(mode.partition_by)
    partitions = [part for part in version.layout.partitions if part.transform != "void"]
    check_partitioned(mode, bool(partitions), target)
    if mode.name == "overwrite_partitions" and columns.names:
        for name in (part.source[0] for part in partitions):
            if name not in columns.names:
                raise PlanError(
                    f'The new rows have no column "{name}", which says what partitions of {target} to '
                    "overwrite. Add it."
                )
    return version


def layout_for(version: TableVersion, mode: WriteMode, target: str) -> TableLayout:
    """A write's `sort_by` outranks the table's own order."""
    order = parse_order(mode.sort_by, version.fields, target)
    return replace(version.layout, order=order or version.layout.order)


def check_partitioned(mode: WriteMode, is_partitioned: bool, target: str) -> None:
    if mode.name == "overwrite_partitions" and not is_partitioned:
        raise PlanError(
            f"{target} has no partitions to overwrite. Give partition_by when creating it, "
            'or use mode="overwrite", with `where` for a part of it.'
        )


def _wider_columns(version: TableVersion, columns: pa.Schema, target: str) -> dict[str, pa.DataType]:
    def leaf(present: pa.DataType, given: pa.DataType) -> pa.DataType:
        if not any(is_kind(given) for is_kind in (types.is_integer, types.is_floating, types.is_decimal)):
            return present
        given = storable_type(given, "", target, "")
        # Integers in a column of fractions are no reason to widen it: each is checked as it is written.
        if types.is_integer(given) and not types.is_integer(present):
            return present
        wider = common_type(present, given)
        return wider if wider is not None and version.may_widen(present, wider) else present

    given = dict(zip(columns.names, columns.types))
    found = ((f, _widened(f.type, given[f.name], leaf)) for f in version.fields if f.name in given)
    return {field.name: arrow for field, arrow in found if arrow != field.type}


def _widened(
    present: pa.DataType, given: pa.DataType, leaf: Callable[[pa.DataType, pa.DataType], pa.DataType]
) -> pa.DataType:
    if not types.is_nested(present) or present.id != given.id:
        return leaf(present, given)
    if types.is_struct(present):
        members = {member.name: member.type for member in given}
        return pa.struct([(m.name, _widened(m.type, members.get(m.name, m.type), leaf)) for m in present])
    item = _widened(item_type(present), item_type(given), leaf)
    return pa.map_(present.key_type, item) if types.is_map(present) else pa.list_(item)
