"""Has deltalake write a checkpoint, on a local copy of the log: it needs no credentials of its own."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import StorageError
from wayang_airflow.core.extras import require
from wayang_airflow.storage.tables.delta.log import Log

_HINT = "_last_checkpoint"
# Each read fetches the commits since the last checkpoint.
_USUAL_INTERVAL = 20


def is_due(version: int, settings: Mapping[str, str]) -> bool:
    asked = settings.get("delta.checkpointInterval", "")
    interval = int(asked) if asked.isdecimal() else 0
    return version > 0 and version % (interval or _USUAL_INTERVAL) == 0


def write_checkpoint(log: Log, version: int, env: JobEnvironment, with_tombstones: bool = True) -> None:
    deltalake = require("deltalake", "delta", "Writing a Delta table's checkpoint")
    state, store = log.replay(version), log.folder.store
    assert state is not None
    with tempfile.TemporaryDirectory(dir=env.scratch_directory()) as root:
        folder = Path(root, "_delta_log")
        copies = {folder / file.key[len(log.folder.prefix) :]: file for file in state.sources}
        for path, file in copies.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.read(0, file.size))
        try:
            deltalake.DeltaTable(root).create_checkpoint()
        except (deltalake.exceptions.DeltaError, OSError) as error:
            raise StorageError(str(error)) from error
        made = {path for path in folder.rglob("*") if path.is_file()} - set(copies)
        if not with_tombstones:
            _drop_tombstones(folder, version)
        if log.last_checkpoint() > version:
            made.discard(folder / _HINT)
        # Each goes after what it points to: sidecars, the checkpoint, _last_checkpoint.
        for path in sorted(made, key=lambda path: (path.parent == folder, path.name)):
            store.put((log.folder / path.relative_to(folder).as_posix()).key, path.read_bytes())


def _drop_tombstones(folder: Path, version: int) -> None:
    """deltalake would keep them for a week, though their files are about to go."""
    import pyarrow.parquet as pq

    path = folder / f"{version:020}.checkpoint.parquet"
    if path.exists() and "remove" in (actions := pq.ParquetFile(path).read()).column_names:
        actions = actions.filter(actions["remove"].is_null())
        pq.write_table(actions, path)
        (folder / _HINT).write_text(json.dumps({"version": version, "size": actions.num_rows}))
