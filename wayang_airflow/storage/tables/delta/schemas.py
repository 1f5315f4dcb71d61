"""Between Delta's schemas, with their column mapping, and Arrow's types."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from wayang_airflow.core.errors import PlanError
from wayang_airflow.storage.tables.columns import item_type, storable_type
from wayang_airflow.storage.tables.fields import Field, nested_type

_ID, _PHYSICAL_NAME = "delta.columnMapping.id", "delta.columnMapping.physicalName"
_TYPE_CHANGES = "delta.typeChanges"
_DECIMAL = re.compile(r"decimal\(\s*(\d+)\s*,\s*(\d+)\s*\)")
_ARROW_TYPES = {
    "boolean": pa.bool_(),
    "byte": pa.int8(),
    "short": pa.int16(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
    "void": pa.null(),
}
_DELTA_TYPES = {arrow: name for name, arrow in _ARROW_TYPES.items()}


def fields_of(struct: dict[str, Any], mapping: str) -> tuple[Field, ...]:
    """`mapping` is the table's mode of column mapping: "none", "name" or "id"."""
    return tuple(_field(member, mapping) for member in struct["fields"])


def _field(member: dict[str, Any], mapping: str) -> Field:
    name, kind = member["name"], _stored_type(member["type"])
    children: tuple[Field, ...] = ()
    unsupported = None
    if isinstance(kind, dict):
        children = fields_of({"fields": _parts(kind)}, mapping)
        type = nested_type(kind["type"], children)
        unsupported = next((child.unsupported for child in children if child.unsupported), None)
    elif decimal := _DECIMAL.fullmatch(kind):
        type = pa.decimal128(int(decimal[1]), int(decimal[2]))
    elif kind in _ARROW_TYPES:
        type = _ARROW_TYPES[kind]
    else:
        type, unsupported = pa.binary(), kind
    metadata = (member.get("metadata") or {}) if mapping != "none" else {}
    stored = metadata.get(_PHYSICAL_NAME, name)
    required = not member.get("nullable", True)
    id, by_name = metadata.get(_ID), mapping != "id"
    return Field(
        name, type, id, stored, (stored,), required, children, by_name=by_name, unsupported=unsupported
    )


def _stored_type(kind: Any) -> Any:
    """One of Spark's user-defined types, such as a vector, names the type that its files hold."""
    return _stored_type(kind["sqlType"]) if isinstance(kind, dict) and kind["type"] == "udt" else kind


def _parts(kind: dict[str, Any]) -> list[dict[str, Any]]:
    if kind["type"] == "struct":
        return list(kind["fields"])
    if kind["type"] == "array":
        return [{"name": "element", "type": kind["elementType"], "nullable": kind.get("containsNull", True)}]
    return [
        {"name": "key", "type": kind["keyType"], "nullable": False},
        {"name": "value", "type": kind["valueType"], "nullable": kind.get("valueContainsNull", True)},
    ]


def all_members(kind: dict[str, Any] | str) -> Iterator[dict[str, Any]]:
    """At every depth."""
    if isinstance(kind, str):
        return
    for member in _parts(kind):
        yield member
        yield from all_members(_stored_type(member["type"]))


def with_members(
    struct: dict[str, Any], columns: pa.Schema, ids: Iterator[int] | None, target: str
) -> dict[str, Any]:
    """`struct` with these `additions`, as optional columns and fields. `ids` is for a mapped table."""
    stored = [pa.field(c.name, storable_type(c.type, c.name, target, "Delta")) for c in columns]
    return _grown(struct, pa.struct(stored), ids, target)


def _grown(
    kind: dict[str, Any], added: pa.DataType, ids: Iterator[int] | None, target: str
) -> dict[str, Any]:
    if kind["type"] == "udt":
        raise PlanError(f"The new rows add fields to a user-defined type of {target}. Leave them out.")
    if pa.types.is_map(added):
        return {**kind, "valueType": _grown(kind["valueType"], added.item_type, ids, target)}
    if pa.types.is_list(added):
        return {**kind, "elementType": _grown(kind["elementType"], added.value_type, ids, target)}
    new = {column.name: column for column in added}
    kept = [
        {**member, "type": _grown(member["type"], new.pop(member["name"]).type, ids, target)}
        if member["name"] in new
        else member
        for member in kind["fields"]
    ]
    return _struct([*kept, *_members(new.values(), ids, target)], target)


def with_types(
    struct: dict[str, Any], wider: Mapping[str, pa.DataType], notes_changes: bool
) -> dict[str, Any]:
    """Where old files stay, each field must note its changes for their readers."""

    def retyped(kind: Any, arrow: pa.DataType, path: tuple[str, ...], changes: list[dict[str, str]]) -> Any:
        if not pa.types.is_nested(arrow):
            new = _delta_type(arrow, None, "")
            if _field({"name": "", "type": kind}, "none").type == arrow:
                return kind
            changes.append(
                {"fromType": kind, "toType": str(new)} | ({"fieldPath": ".".join(path)} if path else {})
            )
            return new
        if kind["type"] == "struct":
            return with_types(kind, {member.name: member.type for member in arrow}, notes_changes)
        if kind["type"] == "udt":
            return kind
        key, part = ("valueType", "value") if kind["type"] == "map" else ("elementType", "element")
        return {**kind, key: retyped(kind[key], item_type(arrow), (*path, part), changes)}

    def member_of(member: dict[str, Any]) -> dict[str, Any]:
        metadata = member.get("metadata") or {}
        changes = list(metadata.get(_TYPE_CHANGES, ()))
        kind = retyped(member["type"], wider[member["name"]], (), changes)
        return {
            **member,
            "type": kind,
            "metadata": metadata | ({_TYPE_CHANGES: changes} if notes_changes and changes else {}),
        }

    return {**struct, "fields": [member_of(m) if m["name"] in wider else m for m in struct["fields"]]}


def grown_map(added: Iterable[pa.Field], present: Iterable[pa.Field]) -> str | None:
    """The path of a `present` map whose values get new fields from these `additions`, if there is one."""
    old = {field.name: field.type for field in present}
    for field in (field for field in added if field.name in old):
        new, before = field.type, old[field.name]
        while pa.types.is_list(new):
            new, before = new.value_type, before.value_type
        if pa.types.is_map(new):
            return str(field.name)
        if inner := grown_map(new, before):
            return f"{field.name}.{inner}"
    return None


def _members(columns: Iterable[pa.Field], ids: Iterator[int] | None, target: str) -> list[dict[str, Any]]:
    return [
        {
            "name": column.name,
            "metadata": {} if ids is None else {_ID: next(ids), _PHYSICAL_NAME: f"col-{uuid.uuid4()}"},
            "type": _delta_type(column.type, ids, target),
            "nullable": True,
        }
        for column in columns
    ]


def _struct(members: list[dict[str, Any]], target: str) -> dict[str, Any]:
    seen: dict[str, str] = {}
    for name in (member["name"] for member in members):
        if (other := seen.setdefault(name.lower(), name)) != name:
            raise PlanError(
                f'Delta takes "{other}" and "{name}" for one column (writing {target}). Rename one.'
            )
    return {"type": "struct", "fields": members}


def _delta_type(arrow: pa.DataType, ids: Iterator[int] | None, target: str) -> dict[str, Any] | str:
    if pa.types.is_struct(arrow):
        return _struct(_members(arrow, ids, target), target)
    if pa.types.is_map(arrow):
        key, value = (_delta_type(part, ids, target) for part in (arrow.key_type, arrow.item_type))
        return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
    if pa.types.is_list(arrow):
        return {
            "type": "array",
            "elementType": _delta_type(arrow.value_type, ids, target),
            "containsNull": True,
        }
    return f"decimal({arrow.precision},{arrow.scale})" if pa.types.is_decimal(arrow) else _DELTA_TYPES[arrow]
