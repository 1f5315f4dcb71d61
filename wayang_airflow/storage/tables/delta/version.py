"""One version of a Delta table, and the commit that follows it."""

from __future__ import annotations

import functools
import time
import uuid
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import pyarrow as pa

from wayang_airflow.core.errors import PlanError, StorageError
from wayang_airflow.core.extras import require
from wayang_airflow.expressions.nodes import Expr, columns_of
from wayang_airflow.storage.files.pruning import ColumnRange, may_match
from wayang_airflow.storage.stores import Location
from wayang_airflow.storage.tables.delta import alterations, ledger, protocol, row_tracking, values
from wayang_airflow.storage.tables.delta.checkpoints import write_checkpoint
from wayang_airflow.storage.tables.delta.constraints import Constraints
from wayang_airflow.storage.tables.delta.deletion_vectors import DeletionVector
from wayang_airflow.storage.tables.delta.history import data_changes
from wayang_airflow.storage.tables.delta.log import Action, LogState
from wayang_airflow.storage.tables.delta.metrics import metrics_of
from wayang_airflow.storage.tables.delta.schemas import fields_of, grown_map
from wayang_airflow.storage.tables.fields import check_supported, schema_of
from wayang_airflow.storage.tables.history import Bookmark, run_notes
from wayang_airflow.storage.tables.layout import Partition, TableLayout, check_partitions
from wayang_airflow.storage.tables.model import Change, RunRecord, TableFile, TableVersion, name_of
from wayang_airflow.storage.tables.scanning import range_of_value
from wayang_airflow.storage.write.state import FOLDER, FileState

if TYPE_CHECKING:
    from wayang_airflow.storage.tables.delta.table import DeltaTable

# Each read fetches the commits since the last checkpoint.
_CHECKPOINT_INTERVAL = 20
_REMOVAL_MEMBERS = (
    "path",
    "partitionValues",
    "size",
    "deletionVector",
    "baseRowId",
    "defaultRowCommitVersion",
)


class DeltaVersion(TableVersion):
    """`stored` is the state that the log has, where the next commit alters that to `state`."""

    def __init__(self, table: DeltaTable, state: LogState, stored: LogState | None = None) -> None:
        protocol.check_readable(state.protocol, table.target)
        self._table, self._state, self._stored, self._target = table, state, stored or state, table.target
        self._settings, self._schema, mapping = state.settings, state.schema, protocol.column_mapping(state)
        self._grown_map: str | None = None
        self.exists = state.version >= 0
        self.is_altered = not self.exists or state.metadata != self._stored.metadata
        self.table_id = state.metadata["id"]
        self.fields = fields_of(self._schema, mapping)
        self._by_name = {field.name: field for field in self.fields}
        self._partitions = [self._by_name[name] for name in state.metadata.get("partitionColumns") or ()]
        self._adds = {add["path"]: add for add in state.files.values()}
        #: The action with the statistics of each file, past ones included.
        self._described = ChainMap({}, self._adds)

    def files(self, conditions: Sequence[Expr] = ()) -> Sequence[TableFile]:
        columns = sorted(columns_of(*conditions))
        return [file for file in self._files if may_match(conditions, self.ranges(file, columns))]

    def files_named(self, text: str) -> Sequence[TableFile]:
        return [self._data_file(add) for path, add in self._adds.items() if text in path]

    @functools.cached_property
    def _files(self) -> list[TableFile]:
        return [self._data_file(add) for add in self._adds.values()]

    def _data_file(self, add: Action) -> TableFile:
        location, spelled = self._table.resolve(add["path"]), add.get("partitionValues") or {}
        try:
            constants = {f.name: values.parse(spelled.get(f.stored_name), f.type) for f in self._partitions}
        except pa.ArrowException as error:
            raise StorageError(f"The log has a bad partition value for {location.url}: {error}.") from error
        return TableFile(
            add["path"],
            location.store.file(location.key, add["size"]),
            values.statistics_of(add).get("numRecords"),
            constants,
            tuple(constants.values()),
            (DeletionVector.of(add, self._table.resolve),) if add.get("deletionVector") else (),
        )

    @property
    def file_count(self) -> int:
        return len(self._adds)

    @property
    def stored_bytes(self) -> int:
        return sum(add["size"] for add in self._adds.values())

    def ranges(self, file: TableFile, columns: Sequence[str]) -> Mapping[str, ColumnRange]:
        needed = any(name not in file.constants for name in columns)
        statistics = values.statistics_of(self._described[file.path]) if needed else {}
        return {
            name: range_of_value(file.constants[name], self._by_name[name].type)
            if name in file.constants
            else values.range_of(statistics, self._by_name[name])
            for name in columns
        }

    def details(self) -> dict[str, Any]:
        return {"version": self._state.version}

    @property
    def bookmark(self) -> Bookmark:
        return Bookmark(self.table_id, self._state.version)

    def commit_of(self, write_id: str, after: int | None) -> Bookmark | None:
        return Bookmark(self.table_id, 0 if after is None else after + 1)

    def file_changes(self, since: int) -> tuple[Sequence[TableFile], Sequence[TableFile]]:
        adds, removes = data_changes(self._table.log, since, self._state, self._target)
        for action in (*removes, *adds):
            # Statistics beside a deletion vector may leave out the deleted rows.
            self._described[action["path"]] = {} if action.get("deletionVector") else action
        return [*map(self._data_file, adds)], [*map(self._data_file, removes)]

    def has_files(self, files: Sequence[TableFile]) -> bool:
        """VACUUM deletes past files, and leaves their commits."""
        past = [file.file for file in files if file.path not in self._adds]
        return all(self._table.root.store.each(lambda file: file.store.stat(file.key), past))

    @functools.cached_property
    def layout(self) -> TableLayout:
        if not find_spec("deltalake"):  # only a checkpoint imports it
            require("deltalake", "delta", "Writing a Delta table")
        protocol.check_writable(self._state, self._schema, self._target)
        check_supported(self.fields, self._target, "Write the table with the engine that made it.")
        for field in self._partitions:
            if field.children or pa.types.is_binary(field.type):
                raise PlanError(
                    f'{self._target} cannot be partitioned by "{field.name}", which is {field.type}.'
                )
        if len(self._partitions) == len(self.fields):
            raise PlanError(f"{self._target} needs a column that it is not partitioned by. Add or keep one.")
        partitions = tuple(Partition(field.name, (field.name,)) for field in self._partitions)
        stored = [field for field in self.fields if field not in self._partitions]
        file_bytes = values.byte_count(self._settings.get("delta.targetFileSize"))
        return TableLayout(
            self.fields,
            partitions,
            "",
            self._table.root,
            partitions_in_files=False,
            metrics=metrics_of(stored, self._settings),
            compression="snappy",
            file_bytes=file_bytes or TableLayout.file_bytes,
            checked=Constraints.of(self._settings, list(self._by_name), self._target),
        )

    def check_partitioning(self, partition_by: Sequence[str]) -> None:
        check_partitions(partition_by, self.layout, self._target)

    def with_columns(self, columns: pa.Schema) -> TableVersion:
        version = self._with(alterations.add_columns(self._state, columns, self._target))
        version._grown_map = grown_map(columns, schema_of(self.fields))
        return version

    def may_widen(self, present: pa.DataType, wider: pa.DataType) -> bool:
        if pa.types.is_decimal(present):
            digits = present.precision - present.scale
            return bool(pa.types.is_decimal128(wider) and wider.precision - wider.scale >= digits)
        if wider == pa.float64():
            return present in (pa.int8(), pa.int16(), pa.int32(), pa.float32())
        return bool(pa.types.is_integer(present) and pa.types.is_integer(wider))

    def with_types(self, wider: Mapping[str, pa.DataType]) -> TableVersion:
        """Few readers take the feature that lets old files stay, so we never turn it on unasked."""
        keeps_files = self._is_on("delta.enableTypeWidening") and protocol.has_feature(
            self._state.protocol, "typeWidening"
        )
        version = self._with(alterations.widen(self._state, wider, keeps_files))
        version.outdates_files = not keeps_files
        return version

    def redefined(self, columns: pa.Schema, partition_by: Sequence[str]) -> TableVersion:
        return self._with(alterations.redefine(self._state, columns, partition_by, self._target))

    def with_properties(self, properties: Mapping[str, str]) -> TableVersion:
        return self._with(alterations.set_properties(self._state, properties, self._target))

    def _with(self, state: LogState) -> DeltaVersion:
        version = DeltaVersion(self._table, state, self._stored)
        version._grown_map, version.outdates_files = self._grown_map, self.outdates_files
        return version

    def state(self) -> FileState:
        table = self._table
        return FileState(
            table.root / FOLDER, lambda: ledger.find_root(table.log, self._state, table.state_root)
        )

    def run_record(self, run: str) -> RunRecord | None:
        return ledger.run_record(self._state, run)

    def former_files(self, write_id: str) -> Sequence[TableFile]:
        removed = (gone for gone in self._table.log.tombstones(self._state) if write_id in gone["path"])
        return [self._data_file(gone) for gone in removed if {"size", "partitionValues"} <= gone.keys()]

    def check_change(self, change: Change) -> None:
        if self._grown_map and len(change.removed) < self.file_count:
            raise PlanError(
                f'The new rows add fields to the values of the map "{self._grown_map}", and delta-rs could '
                f"then neither scan nor compact the older files of {self._target}. Nothing was changed. "
                'Put those fields in a new column, or replace every row with mode="overwrite".'
            )
        if change.removed and self._is_on("delta.appendOnly"):
            raise StorageError(
                f"{self._target} is append-only, and this write would replace rows in it. "
                "Nothing was changed. Set its property delta.appendOnly to false to allow that."
            )
        if change.removed and self.outdates_files:
            self._table.env.warn(
                f"Widening a column wrote every file of {self._target} again. With the property "
                "delta.enableTypeWidening they would stay, but delta-rs could not read the table."
            )
        if change.rewrites and self._is_on("delta.enableRowTracking"):
            self._table.env.warn(f"The rows of rewritten files of {self._target} get new row ids.")
        if change.rewrites and self._is_on("delta.enableChangeDataFeed"):
            self._table.env.warn(
                f"The change data feed of {self._target} will show each row of a rewritten file as deleted "
                "and inserted again, changed or not."
            )

    def commit(self, change: Change) -> dict[str, Any] | None:
        version, now = self._state.version + 1, time.time_ns() // 10**6
        actions = [self._commit_info(change, now), *self._alterations(), *self._changes(change, now)]
        text = "".join(values.to_json(action) + "\n" for action in actions)
        location = self._table.log.commit_file(version)
        if not location.store.create(location.key, text.encode()):
            return None
        interval = self._settings.get("delta.checkpointInterval", "")
        if version and not version % (
            int(interval) if interval.isdecimal() and int(interval) else _CHECKPOINT_INTERVAL
        ):
            try:
                write_checkpoint(self._table.log, version, self._table.env)
            except StorageError as error:
                self._table.env.warn(f"{self._target} was written, but its checkpoint was not: {error}")
        return {"version": version}

    def _is_on(self, setting: str) -> bool:
        return str(self._settings.get(setting)).lower() == "true"

    def _commit_info(self, change: Change, now: int) -> Action:
        name = change.mode.name
        info = {
            "timestamp": now,
            "operation": "MERGE" if change.mode.is_keyed else "WRITE",
            "operationParameters": {}
            if change.mode.is_keyed
            else {"mode": "Append" if name == "append" else "Overwrite"},
            "isBlindAppend": name == "append" and not change.removed,
            "engineInfo": "wayang-airflow",
            "txnId": str(uuid.uuid4()),
            **run_notes(self._table.env),
        }
        if change.is_compaction:
            info.update(operation="OPTIMIZE", operationParameters={})
        if self._is_on("delta.enableRowTracking"):
            info["tags"] = {"delta.rowTracking.preserved": str(not change.removed).lower()}
        if self._is_on("delta.enableInCommitTimestamps"):
            info["inCommitTimestamp"] = max(now, self._state.commit_timestamp + 1)
        return {"commitInfo": info}

    def _alterations(self) -> Iterator[Action]:
        if not self.exists or self._state.protocol != self._stored.protocol:
            yield {"protocol": self._state.protocol}
        if self.is_altered:
            yield {"metaData": self._state.metadata}

    def _changes(self, change: Change, now: int) -> Iterator[Action]:
        if root := change.state.save(self._state.version + 1):
            yield ledger.transaction(root, self._settings, now)
        changes_rows = not change.is_compaction
        for gone in change.removed:
            add = self._adds[gone.path]
            kept = {name: add[name] for name in _REMOVAL_MEMBERS if add.get(name) is not None}
            yield {
                "remove": {
                    **kept,
                    "deletionTimestamp": now,
                    "dataChange": changes_rows,
                    "extendedFileMetadata": True,
                }
            }
        row_ids, domains = row_tracking.assign(self._state, change.added)
        yield from domains
        for file, ids in zip(change.added, row_ids):
            spelled = {f.stored_name: values.spell(file.constants[f.name], f.type) for f in self._partitions}
            yield {
                "add": {
                    "path": quote(file.path, safe="/="),
                    "partitionValues": spelled,
                    "size": file.file.size,
                    "modificationTime": now,
                    "dataChange": changes_rows,
                    "stats": values.spell_statistics(file, self.fields),
                    **ids,
                }
            }

    @property
    def folders(self) -> Sequence[Location]:
        return (self._table.root,)

    def referenced_names(self) -> set[str]:
        removed = (gone["path"] for gone in self._table.log.tombstones(self._state))
        return set(map(name_of, (*self._adds, *removed)))
