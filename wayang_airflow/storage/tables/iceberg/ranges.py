"""What manifests say of a column's values, from its statistics and from the partitions made of it."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyiceberg.conversions import from_bytes
from pyiceberg.manifest import DataFile, ManifestFile
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.types import GeographyType, GeometryType

from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit, columns_of, conjuncts
from wayang_airflow.storage.files.pruning import ColumnRange, may_match
from wayang_airflow.storage.tables.fields import Field, uuids_as_bytes
from wayang_airflow.storage.tables.summaries import range_between, range_of_value
from wayang_airflow.storage.tables.transforms import apply_transform, source_bounds

_KNOWN_TRANSFORMS = ("identity", "year", "month", "day", "hour", "truncate", "bucket")


@dataclass(frozen=True)
class _Slot:
    """A partition field that is made of a top-level column."""

    position: int
    column: Field
    transform: str
    result_type: Any


class Ranges:
    def __init__(self, schema: Schema, fields: Sequence[Field], specs: Mapping[int, PartitionSpec]) -> None:
        self._schema = schema
        self._fields = {field.name: field for field in fields}
        by_id = {field.id: field for field in fields}
        self._slots = {
            spec_id: [
                _Slot(
                    position,
                    by_id[part.source_id],
                    str(part.transform),
                    part.transform.result_type(schema.find_type(part.source_id)),
                )
                for position, part in enumerate(spec.fields)
                if part.source_id in by_id and str(part.transform).startswith(_KNOWN_TRANSFORMS)
            ]
            for spec_id, spec in specs.items()
        }

    def constants(self, file: DataFile) -> dict[str, Any]:
        slots = (slot for slot in self._slots[file.spec_id] if slot.transform == "identity")
        found = ((slot.column, raw_partition(file)[slot.position]) for slot in slots)
        return {f.name: str(uuid.UUID(bytes=raw)) if raw and f.is_uuid else raw for f, raw in found}

    def of_file(self, file: DataFile, columns: Sequence[str]) -> dict[str, ColumnRange]:
        constants = self.constants(file)
        return {
            name: range_of_value(constants[name], self._fields[name].type)
            if name in constants
            else self._from_statistics(file, self._fields[name])
            for name in columns
        }

    def _from_statistics(self, file: DataFile, field: Field) -> ColumnRange:
        assert field.id is not None
        lower, upper = (self._bound(bounds, field) for bounds in (file.lower_bounds, file.upper_bounds))
        for slot in self._slots[file.spec_id]:
            if slot.column is field and not field.is_uuid and lower is None and upper is None:
                value = file.partition[slot.position]
                lower, upper = source_bounds(slot.transform, value, value, field.type)
        nulls = None if field.children else (file.null_value_counts or {}).get(field.id)
        nans = (file.nan_value_counts or {}).get(field.id)
        return range_between(lower, upper, field.type, nulls != 0, nulls != file.record_count, nans != 0)

    def _bound(self, bounds: Mapping[int, bytes] | None, field: Field) -> Any:
        assert field.id is not None
        encoded = (bounds or {}).get(field.id)
        # Writers disagree on the order of UUIDs; a short timestamp was a date before the column was widened.
        if encoded is None or field.children or field.is_uuid:
            return None
        if pa.types.is_timestamp(field.type) and len(encoded) < 8:
            return None
        kind: Any = self._schema.find_type(field.id)
        # A shape's bounds are the corners of a box, and say nothing of its bytes.
        return None if isinstance(kind, GeometryType | GeographyType) else from_bytes(kind, encoded)

    def pruner(self, conditions: Sequence[Expr]) -> Pruner:
        return Pruner(self, self._slots, conditions)


class Pruner:
    """PyIceberg's own pruning loses NaNs and NULL partitions, so ranges go to the one that files use."""

    def __init__(self, ranges: Ranges, slots: Mapping[int, list[_Slot]], conditions: Sequence[Expr]) -> None:
        self._ranges, self._conditions = ranges, conditions
        self._columns = sorted(columns_of(*conditions))
        self._slots = {
            id: [s for s in found if s.column.name in self._columns] for id, found in slots.items()
        }
        self._buckets = {
            id: [(slot, buckets) for slot in found for buckets in _wanted_buckets(slot, conditions)]
            for id, found in self._slots.items()
        }

    def keeps_manifest(self, manifest: ManifestFile) -> bool:
        if not manifest.partitions:
            return True
        bounds: dict[int, tuple[Any, ...]] = {}
        for slot in self._slots[manifest.partition_spec_id]:
            summary, type = manifest.partitions[slot.position], slot.column.type
            lower, upper = bounds[slot.position] = tuple(
                None if encoded is None else from_bytes(slot.result_type, encoded)
                for encoded in (summary.lower_bound, summary.upper_bound)
            )
            if slot.column.is_uuid:
                continue
            lower, upper = source_bounds(slot.transform, lower, upper, type)
            values = range_between(
                lower, upper, type, summary.contains_null, True, summary.contains_nan is not False
            )
            if not may_match(self._conditions, {slot.column.name: values}):
                return False
        for slot, buckets in self._buckets[manifest.partition_spec_id]:
            first, last = bounds[slot.position]
            if first is not None and last is not None and not any(first <= b <= last for b in buckets):
                return False
        return True

    def keeps_file(self, file: DataFile) -> bool:
        if not self._conditions:
            return True
        in_bucket = all(
            file.partition[slot.position] in wanted for slot, wanted in self._buckets[file.spec_id]
        )
        return in_bucket and may_match(self._conditions, self._ranges.of_file(file, self._columns))


def raw_partition(file: DataFile) -> tuple[Any, ...]:
    values = (file.partition[position] for position in range(len(file.partition)))
    return tuple(value.bytes if isinstance(value, uuid.UUID) else value for value in values)


def _wanted_buckets(slot: _Slot, conditions: Sequence[Expr]) -> Iterator[set[int]]:
    """For each condition that lists the column's values, their buckets."""
    if not slot.transform.startswith("bucket"):
        return
    for part in (part for condition in conditions for part in conjuncts(condition)):
        if not isinstance(part, Call) or part.function not in ("eq", "is_in"):
            continue
        literals = [arg for arg in part.args if isinstance(arg, Lit)]
        subject = part.args[1 if part.function == "eq" and isinstance(part.args[0], Lit) else 0]
        type = subject.type
        if isinstance(subject, Call) and subject.function == "cast" and type == pa.int64():
            subject = subject.args[0]  # an int and a long hash alike
            type = type if subject.type == pa.int32() else None
        elif type != slot.column.type:
            continue
        listed = len(literals) == len(part.args) - 1 and all(literal.type == type for literal in literals)
        if type is not None and listed and isinstance(subject, Col) and subject.name == slot.column.name:
            values = pa.array([literal.value for literal in literals], type)
            try:
                values = uuids_as_bytes(values) if slot.column.is_uuid else values
            except pa.ArrowInvalid:
                continue  # text that is no UUID has no bucket
            yield set(apply_transform(slot.transform, values).to_pylist())
