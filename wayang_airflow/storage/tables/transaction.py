"""The life of one write to a table: its marker, its commit, and the removal of files that none names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.tables.markers import Marker, marker_folder
from wayang_airflow.storage.tables.model import Change, TableVersion, name_of
from wayang_airflow.storage.write.identity import RunIdentity


class TableTransaction:
    """A write leaves a marker while it runs, so a rerun lists the table only after a kill."""

    def __init__(self, run: RunIdentity, write_id: str, version: TableVersion) -> None:
        self._run, self._write_id, self._folders = run, write_id, version.folders
        self._markers = marker_folder(version)
        self._marker = Marker(self._markers / f"{run.tag}-{write_id}", version)
        self._leaves_marker = not self._markers.store.tidies_itself
        self._may_have_committed = False

    def begin(self) -> None:
        if self._leaves_marker:
            self._marker.put()

    def commit(self, version: TableVersion, change: Change) -> dict[str, Any] | None:
        """None if another writer was first."""
        if self._marker.may_have_lapsed:
            _check_staged(change)
        self._may_have_committed = True
        if (details := version.commit(change)) is None:
            self._may_have_committed = False
            change.state.discard()
        return details

    def abort(self) -> None:
        if not self._may_have_committed:
            self._remove([self._write_id], set())
            self.end()

    def end(self) -> None:
        if self._leaves_marker:
            self._marker.stop()
            self._delete_markers([self._marker.location.key])

    def earlier_markers(self) -> list[str]:
        """Those that earlier attempts of its run have left."""
        if not (self._leaves_marker and self._run.has_key):
            return []
        found = self._markers.store.list(f"{self._markers.prefix}w1-{self._run.run}")
        return [marker.key for marker in found if self._run.supersedes(RunIdentity.parse(marker.key))]

    def remove_earlier(self, markers: Sequence[str], version: TableVersion) -> None:
        """Safe only once this attempt has committed, since those can then commit no more."""
        if (referenced := version.referenced_names()) is not None:
            self._remove([marker.rpartition("-")[2] for marker in markers], referenced)
        self._delete_markers(markers)

    def _remove(self, write_ids: Sequence[str], referenced: set[str]) -> None:
        for folder in (folder for folder in self._folders if not folder.store.tidies_itself):
            names = ((file.key, name_of(file.key)) for file in folder.store.list(folder.prefix))
            keys = [
                key
                for key, name in names
                if name not in referenced
                and not key.startswith(self._markers.prefix)
                and any(write_id in name for write_id in write_ids)
            ]
            folder.store.delete(keys)
            folder.store.remove_empty_folders(keys, folder.prefix)

    def _delete_markers(self, keys: Sequence[str]) -> None:
        self._markers.store.delete(keys)
        self._markers.store.remove_empty_folders(keys, self._folders[0].prefix)


def _check_staged(change: Change) -> None:
    """Upkeep spares staged files only while their write's marker is renewed."""
    for file in (staged.file for staged in change.staged):
        if not file.store.stat(file.key):
            raise StorageError(
                f"This write stood still for so long that it was taken for dead, and {file.url} was "
                "removed. Nothing was changed. Run the job again."
            )
