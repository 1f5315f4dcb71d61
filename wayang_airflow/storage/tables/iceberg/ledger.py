"""Where an Iceberg table names its state.

Each of our snapshots names the state that it was committed with, so a rollback takes the state back too.
Snapshots expire, so a property holds the newest state as well.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot

from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.stores import Location
from wayang_airflow.storage.tables.model import RunRecord
from wayang_airflow.storage.write.state import FileState, MissingState, Root, read_root

#: A table's property, and a key of a snapshot's summary.
STATE = "wayang.state"
#: Version 1, which is only read: a property with the last 4,000 runs.
RUNS, RUNS_KEPT = "wayang.runs", 4000


def save(state: FileState, metadata: TableMetadata, snapshot: Snapshot) -> dict[str, str]:
    """If the state has changed, the snapshot names it. Gives the properties to set with that."""
    root = state.save(_position(metadata, snapshot))
    if root is None:
        return {}
    assert snapshot.summary is not None
    snapshot.summary[STATE] = str(root.name)
    return {STATE: base64.b64encode(root.encode()).decode()}


def _position(metadata: TableMetadata, snapshot: Snapshot) -> int:
    """Format 1 has no sequence numbers."""
    return (snapshot.sequence_number or 0) if metadata.format_version > 1 else snapshot.timestamp_ms


def find_root(metadata: TableMetadata, folder: Location, target: str) -> Root:
    newest = last_root(metadata.properties, target)
    snapshots = {snapshot.snapshot_id: snapshot for snapshot in metadata.snapshots}
    oldest = snapshot = metadata.current_snapshot()
    while snapshot is not None:
        if snapshot.summary is not None and (name := snapshot.summary[STATE]):
            return newest if int(name) == newest.name else read_root(folder, int(name))
        oldest, snapshot = snapshot, snapshots.get(snapshot.parent_snapshot_id or 0)
    # A state that is newer than the oldest ancestor, and yet no ancestor's, was rolled back.
    while newest.name and (oldest is None or newest.position > _position(metadata, oldest)):
        newest = read_root(folder, newest.parent)
    return newest


def last_root(properties: Mapping[str, str], target: str) -> Root:
    if STATE not in properties:
        return Root()
    try:
        return Root.decode(base64.b64decode(properties[STATE]), f'the property "{STATE}" of {target}')
    except ValueError:
        raise MissingState(f'The property "{STATE}" of {target} is damaged.') from None


def run_records(properties: Mapping[str, str], target: str) -> dict[str, RunRecord]:
    if RUNS not in properties:
        return {}
    try:
        return {
            run: RunRecord(*map(int, numbers))
            for run, numbers in json.loads(properties[RUNS])["runs"].items()
        }
    except (ValueError, KeyError, TypeError, AttributeError):
        raise StorageError(
            f'The property "{RUNS}" of {target} is damaged. Restore it, or remove it to forget earlier runs.'
        ) from None
