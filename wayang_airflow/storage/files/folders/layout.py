"""The columns and partitioning that we wrote, which neither folder names nor CSV and JSON can hold."""

from __future__ import annotations

import base64
import functools
import hashlib
import json
from dataclasses import dataclass

import pyarrow as pa

from wayang_airflow.core.errors import DataError, PlanError, StorageError, suggest
from wayang_airflow.storage.files.folders import names
from wayang_airflow.storage.stores import File
from wayang_airflow.storage.stores.urls import folder_of
from wayang_airflow.types.widening import common_type

VERSION = 1
#: Where a Parquet file keeps it, in its key-value metadata.
METADATA_KEY = b"wayang.layout"


@dataclass(frozen=True)
class Layout:
    #: Every column in order, partition columns too. Its metadata are the format's `spelling_notes`.
    schema: pa.Schema
    partition_by: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, schema: pa.Schema, partition_by: tuple[str, ...], notes: dict[str, str], target: str
    ) -> Layout:
        from wayang_airflow.storage.files.columns import values

        if not len(schema):
            return cls(schema)
        for name in partition_by:
            if name not in schema.names:
                raise PlanError(f'No column "{name}" to partition {target} by. {suggest(name, schema.names)}')
            if not name or not values.has_text(schema.field(name).type):
                raise PlanError(
                    f'Column "{name}" holds {schema.field(name).type}, which cannot name a folder of '
                    f"{target}. Partition by text, numbers, booleans or dates."
                )
        if len(partition_by) == len(schema):
            raise PlanError(f"The files of {target} need at least one column that is not in partition_by.")
        return cls(schema.with_metadata(notes) if notes else schema.remove_metadata(), partition_by)

    @functools.cached_property
    def stored(self) -> pa.Schema:
        """The columns within the files."""
        fields = [field for field in self.schema if field.name not in self.partition_by]
        return pa.schema(fields, self.schema.metadata)

    @functools.cached_property
    def encoded(self) -> bytes:
        schema = base64.b64encode(self.schema.serialize()).decode()
        return json.dumps({"version": VERSION, "schema": schema, "partition_by": self.partition_by}).encode()

    @functools.cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.encoded).hexdigest()[:12]

    def check_beside(self, other: pa.Schema, url: str, target: str) -> None:
        """Refuse to put these columns in one folder with `other`, those of the file at `url`."""
        types = dict(zip(self.schema.names, self.schema.types))
        for field in other:
            if common_type(field.type, types.get(field.name, field.type)) is None:
                raise DataError(
                    f'Column "{field.name}" holds {types[field.name]}, but {field.type} in {url}, so '
                    f"{target} could not be read afterwards. Cast the column, or overwrite the folder."
                )

    @classmethod
    def noted_for(cls, file: File) -> Layout | None:
        """What we noted beside a file that we wrote into a folder, if it is still there."""
        fingerprint, folder = names.fingerprint_of(file.key), folder_of(file.key)
        if fingerprint is None:
            return None
        for root in (*reversed(names.folders_above(folder)), folder):
            key = f"{root}{names.SCHEMAS}{fingerprint}"
            if data := file.store.get(key):
                return cls.decode(data, file.store.url(key))
        return None

    @classmethod
    def decode(cls, data: bytes, url: str) -> Layout:
        try:
            fields = json.loads(data)
            if fields["version"] != VERSION:
                raise StorageError(f"{url} was written by a newer wayang-airflow. Upgrade this one.")
            schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(fields["schema"])))
            return cls(schema, tuple(fields["partition_by"]))
        except (ValueError, KeyError, TypeError, OSError, RecursionError):
            raise StorageError(f"The column types noted in {url} are damaged. Write it again.") from None
