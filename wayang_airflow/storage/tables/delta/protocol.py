"""The table features that we honour. A table that needs another is refused, never misread."""

from __future__ import annotations

from collections.abc import Iterable

from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.tables.delta.log import Action, LogState
from wayang_airflow.storage.tables.delta.schemas import all_members

BASIC = {"minReaderVersion": 1, "minWriterVersion": 2}

_LISTING_READER, _LISTING_WRITER = 3, 7
# A variant column is refused by its type, when it is read.
_READABLE = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
}
#: Before features were listed, each came with a writer version.
_IMPLIED = {
    "appendOnly": 2,
    "invariants": 2,
    "checkConstraints": 3,
    "changeDataFeed": 4,
    "generatedColumns": 4,
    "columnMapping": 5,
    "identityColumns": 6,
}
_WRITABLE = {
    *_READABLE,
    *_IMPLIED,
    "allowColumnDefaults",
    "checkpointProtection",
    "clustering",
    "domainMetadata",
    "inCommitTimestamp",
    "rowTracking",
}
#: These hold Spark SQL that a writer must run, by the key in a column's metadata.
_COLUMN_RULES = {
    "delta.invariants": "an invariant",
    "delta.generationExpression": "a generation expression",
    "delta.identity.start": "generated ids",
    "CURRENT_DEFAULT": "a default expression",
}


def check_readable(protocol: Action, target: str) -> None:
    needed = protocol.get("readerFeatures") or ()
    if protocol["minReaderVersion"] > _LISTING_READER:
        needed = [f"reader version {protocol['minReaderVersion']}"]
    _refuse(set(needed) - _READABLE, "Reading", target)


def check_writable(protocol: Action, target: str) -> None:
    needed = protocol.get("writerFeatures") or ()
    if protocol["minWriterVersion"] > _LISTING_WRITER:
        needed = [f"writer version {protocol['minWriterVersion']}"]
    _refuse(set(needed) - _WRITABLE, "Writing", target)


def check_column_rules(schema: Action, target: str) -> None:
    rules = []
    for member in all_members(schema):
        metadata = member.get("metadata") or {}
        rules += [f'{rule} on "{member["name"]}"' for key, rule in _COLUMN_RULES.items() if key in metadata]
    if rules:
        raise StorageError(
            f"{target} has {rules[0]}, which only an engine that runs its SQL can keep. "
            "Write the table with that engine, or drop the rule; DataQuanta.check can guard the rows instead."
        )


def column_mapping(state: LogState) -> str:
    """Its mode. The setting counts only where the protocol has the feature."""
    reader, features = state.protocol["minReaderVersion"], state.protocol.get("readerFeatures") or ()
    supported = reader == 2 or "columnMapping" in features
    return state.settings.get("delta.columnMapping.mode", "none").lower() if supported else "none"


def has_feature(protocol: Action, feature: str) -> bool:
    writer = protocol["minWriterVersion"]
    is_implied = _IMPLIED.get(feature, _LISTING_WRITER) <= writer < _LISTING_WRITER
    return is_implied or feature in (protocol.get("writerFeatures") or ())


def with_feature(protocol: Action, feature: str) -> Action:
    if has_feature(protocol, feature):
        return protocol
    writer = protocol["minWriterVersion"]
    if feature in _IMPLIED:
        if writer < _LISTING_WRITER:
            return {**protocol, "minWriterVersion": _IMPLIED[feature]}
        return {**protocol, "writerFeatures": [*protocol["writerFeatures"], feature]}
    reading = ["columnMapping"] if protocol["minReaderVersion"] == 2 else []
    implied = [name for name, since in _IMPLIED.items() if since <= writer < _LISTING_WRITER]
    # A feature that concerns readers must be in both lists or in neither.
    writing = [*(name for name in implied if name != "columnMapping"), *reading]
    return {
        "minReaderVersion": _LISTING_READER,
        "minWriterVersion": _LISTING_WRITER,
        "readerFeatures": [*(protocol.get("readerFeatures") or reading), feature],
        "writerFeatures": [*(protocol.get("writerFeatures") or writing), feature],
    }


def _refuse(features: Iterable[str], doing: str, target: str) -> None:
    if names := ", ".join(sorted(features)):
        raise StorageError(
            f"{doing} {target} needs {names}, which is not supported. "
            "Drop that feature from the table, or use the engine that set it."
        )
