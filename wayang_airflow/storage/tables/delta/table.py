"""Finds a Delta table by its folder."""

from __future__ import annotations

import copy
import re
import time
import uuid
from collections.abc import Sequence
from urllib.parse import unquote

import pyarrow as pa

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import NotFoundError, StorageError
from wayang_airflow.storage.stores import Location, display_url, locate, locate_with_properties, parse_url
from wayang_airflow.storage.tables.archive import Archive
from wayang_airflow.storage.tables.delta import protocol
from wayang_airflow.storage.tables.delta.log import Log, LogState
from wayang_airflow.storage.tables.delta.version import DeltaVersion
from wayang_airflow.storage.tables.model import Table, TableVersion
from wayang_airflow.storage.write.state import FOLDER, Root, read_root

_ABSOLUTE = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:/|/")


class DeltaTable(Table):
    def __init__(self, url: str, env: JobEnvironment, conn_id: str | None) -> None:
        self.target, self.env = display_url(url), env
        self.root = locate(url, env, conn_id)
        self.log = Log(self.root, self.target)
        self._conn_id = parse_url(url).conn_id or conn_id
        self._roots: dict[int, Root] = {}

    def state_root(self, name: int) -> Root:
        """Each is fetched once, since it never changes."""
        if name not in self._roots:
            self._roots[name] = read_root(self.root / FOLDER, name)
        return copy.deepcopy(self._roots[name])

    def load(self) -> TableVersion | None:
        state = self.log.replay()
        return None if state is None else DeltaVersion(self, state)

    def load_at(self, version: int | None) -> TableVersion:
        return DeltaVersion(self, self._state_at(version))

    def archive(self) -> Archive:
        from wayang_airflow.storage.tables.delta.archive import DeltaArchive

        return DeltaArchive(self, self._state_at(None))

    def _state_at(self, version: int | None) -> LogState:
        found = self.log.replay(version)
        if found is None:
            raise NotFoundError(
                f"There is no Delta table at {self.target}: it has no commit in _delta_log. "
                "Check the URL; for plain Parquet files, use read_parquet."
            )
        return found

    def draft(self, columns: pa.Schema, partition_by: Sequence[str]) -> TableVersion:
        self._check_is_free()
        metadata = {
            "id": str(uuid.uuid4()),
            "format": {"provider": "parquet", "options": {}},
            "schemaString": '{"type":"struct","fields":[]}',
            "partitionColumns": [],
            "configuration": {},
            "createdTime": time.time_ns() // 10**6,
        }
        return DeltaVersion(self, LogState(protocol=protocol.BASIC, metadata=metadata)).redefined(
            columns, partition_by
        )

    def _check_is_free(self) -> None:
        """A table would hide the files that are there, and its VACUUM would delete them."""
        for file in self.root.store.list(self.root.prefix):
            parts = file.key.removeprefix(self.root.prefix).split("/")
            # Ours are staged by a run that is creating the table too, or was killed doing so.
            if file.size and not parts[-1].startswith("w1-") and not any(p[:1] in "._" for p in parts):
                raise StorageError(
                    f"{self.target} is no Delta table, yet holds files such as {parts[-1]}. "
                    "Create the table in an empty folder, or use write_parquet for this one."
                )

    def resolve(self, path: str) -> Location:
        """A path in the log is URL-encoded, and relative unless the table is a shallow clone."""
        if _ABSOLUTE.match(path):
            return locate_with_properties(unquote(path), {}, self.env, self._conn_id)
        return self.root / unquote(path)
