"""A Delta table's state with another schema, partitioning or properties, and the protocol that those need."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from wayang_airflow.core.errors import PlanError
from wayang_airflow.storage.tables.delta import protocol, schemas, values
from wayang_airflow.storage.tables.delta.layout import BYTE_COUNT
from wayang_airflow.storage.tables.delta.log import Action, LogState
from wayang_airflow.storage.tables.layout import parse_partitions

_LAST_COLUMN_ID = "delta.columnMapping.maxColumnId"
_FLAG = "true|false", "true or false"
_PERIOD = (
    r"(interval)?( *\d+ +(week|day|hour|minute|second|millisecond|microsecond)s?)+",
    'a period such as "interval 7 days"',
)
#: Delta's own properties that ask nothing new of a writer, each with the values that Spark can read.
_SETTABLE = {
    "delta.appendOnly": _FLAG,
    "delta.autoOptimize.autoCompact": ("true|false|auto|legacy", "true, false or auto"),
    "delta.autoOptimize.optimizeWrite": _FLAG,
    "delta.checkpoint.writeStatsAsJson": _FLAG,
    "delta.checkpoint.writeStatsAsStruct": _FLAG,
    "delta.checkpointInterval": (r"[1-9]\d{0,8}", "a positive number"),
    "delta.checkpointRetentionDuration": _PERIOD,
    "delta.dataSkippingNumIndexedCols": (r"-1|\d{1,9}", "a number, or -1 for all"),
    "delta.dataSkippingStatsColumns": (".*", "names on one line"),
    "delta.dataSkippingStringPrefixLength": (r"\d{1,9}", "a number"),
    "delta.deletedFileRetentionDuration": _PERIOD,
    "delta.enableChangeDataFeed": _FLAG,
    "delta.enableExpiredLogCleanup": _FLAG,
    "delta.enableTypeWidening": _FLAG,
    "delta.isolationLevel": ("(Write)?Serializable", "Serializable or WriteSerializable"),
    "delta.logRetentionDuration": _PERIOD,
    "delta.parquet.compression.codec": (
        "uncompressed|none|snappy|gzip|lz4_raw|zstd",
        "a codec's name",
    ),
    "delta.targetFileSize": (BYTE_COUNT.pattern, 'a size such as "100mb"'),
    "delta.tuneFileSizesForRewrites": _FLAG,
}
#: Those that need a feature when they are true.
_FEATURES = {
    "delta.appendOnly": "appendOnly",
    "delta.enableChangeDataFeed": "changeDataFeed",
    "delta.enableTypeWidening": "typeWidening",
}


def add_columns(state: LogState, columns: pa.Schema, target: str) -> LogState:
    is_mapped = protocol.column_mapping(state) != "none"
    ids = itertools.count(int(state.settings.get(_LAST_COLUMN_ID, 0)) + 1) if is_mapped else None
    state = _with_schema(state, schemas.with_members(state.schema, columns, ids, target))
    return state if ids is None else _with_settings(state, {_LAST_COLUMN_ID: str(next(ids) - 1)})


def widen(state: LogState, wider: Mapping[str, pa.DataType], notes_changes: bool) -> LogState:
    return _with_schema(state, schemas.with_types(state.schema, wider, notes_changes))


def redefine(state: LogState, columns: pa.Schema, partition_by: Sequence[str], target: str) -> LogState:
    """A column that keeps its name and type keeps its metadata too."""
    partitions = parse_partitions(partition_by, columns.names, target)
    for partition in partitions:
        if partition.transform != "identity":
            raise PlanError(
                f"Delta has no partition transforms such as {partition} (writing {target}). "
                "Add a column with that value, and partition by it."
            )
    names = [partition.name for partition in partitions]
    new = add_columns(_with_schema(state, {"type": "struct", "fields": []}), columns, target)
    old, fresh = (
        {(f.name, f.type): member for f, member in zip(schemas.fields_of(each, "none"), each["fields"])}
        for each in (state.schema, new.schema)
    )
    if list(old) != list(fresh):
        state = _with_schema(new, {**new.schema, "fields": [old.get(key, fresh[key]) for key in fresh]})
    return replace(state, metadata={**state.metadata, "partitionColumns": names})


def set_properties(state: LogState, properties: Mapping[str, str], target: str) -> LogState:
    changed = {name: value for name, value in properties.items() if state.settings.get(name) != value}
    for name, value in changed.items():
        if name.lower().startswith("delta."):
            _check_property(name, value, target)
        if name in _FEATURES and value.lower() == "true":
            state = replace(state, protocol=protocol.with_feature(state.protocol, _FEATURES[name]))
    return _with_settings(state, changed) if changed else state


def _check_property(name: str, value: str, target: str) -> None:
    if name not in _SETTABLE:
        raise PlanError(
            f'A write cannot set "{name}" of {target}: it is unknown, or changes how rows are stored. '
            "Check its spelling, or set it with another engine."
        )
    pattern, wanted = _SETTABLE[name]
    if not re.fullmatch(pattern, value, re.IGNORECASE):
        raise PlanError(f'The property {name} cannot be "{value}" (writing {target}). Give {wanted}.')


def _with_schema(state: LogState, schema: Action) -> LogState:
    needed = state.protocol
    if any(member["type"] == "timestamp_ntz" for member in schemas.all_members(schema)):
        needed = protocol.with_feature(needed, "timestampNtz")
    return replace(
        state, protocol=needed, metadata={**state.metadata, "schemaString": values.to_json(schema)}
    )


def _with_settings(state: LogState, settings: Mapping[str, str]) -> LogState:
    return replace(state, metadata={**state.metadata, "configuration": {**state.settings, **settings}})
