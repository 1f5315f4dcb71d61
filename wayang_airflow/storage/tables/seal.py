"""Tells whether a table still has the rows that one of our commits left. A compaction changes none."""

from __future__ import annotations

from typing import Any

from wayang_airflow.storage.tables.changes import changes_since
from wayang_airflow.storage.tables.history import BrokenHistory
from wayang_airflow.storage.tables.model import TableVersion
from wayang_airflow.storage.write.state import State
from wayang_airflow.storage.write.target import SEAL


def seal_of(version: TableVersion, write_id: str) -> dict[str, Any]:
    """For the commit that follows `version`."""
    return {"after": version.bookmark.version, "write": write_id, "columns": _columns(version)}


def is_sealed(version: TableVersion, state: State) -> bool:
    seal = state.get(SEAL)
    if seal is None or seal["columns"] != _columns(version):
        return False
    if (ours := version.commit_of(seal["write"], seal["after"])) is None:
        return False
    if ours == version.bookmark:
        return True
    try:
        changes = changes_since(version, ours, "the target")
    except BrokenHistory:
        return False
    return not (changes.inserted.file_count or changes.deleted.file_count)


def _columns(version: TableVersion) -> list[list[Any]]:
    return [[field.name, str(field.type), field.id] for field in version.fields]
