"""The change data files of a commit. Without them, the feed would show the rows that a rewrite keeps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.core.cancellation import Cancellation
from wayang_airflow.storage.tables.changes import Selection, net_rows
from wayang_airflow.storage.tables.fields import Field, constant
from wayang_airflow.storage.tables.model import Change
from wayang_airflow.storage.tables.reading import read_flagged
from wayang_airflow.storage.tables.staging import StagedFile, TableWriter
from wayang_airflow.storage.write.keyed.events import VALID_FROM
from wayang_airflow.storage.write.keyed.key_filter import KeyFilter
from wayang_airflow.types.numpy_arrays import as_filter

_FOLDER = "_change_data"
_TYPE = Field("_change_type", pa.string())


def write_change_data(change: Change, writer: TableWriter, cancellation: Cancellation) -> list[StagedFile]:
    """`writer` is the table's own. In a keyed write, a row that went and came under one key was updated."""
    table, mode = writer.layout, change.mode
    inserted, deleted = net_rows(change.added, change.removed, table.fields, cancellation)
    keys = (*mode.keys, VALID_FROM) if mode.name == "scd2" else mode.keys
    key_fields = [field for field in table.fields if field.name in keys]

    def rows(side: Selection, fields: Sequence[Field]) -> Iterator[pa.RecordBatch]:
        for file, flags in side.items():
            cancellation.check()
            yield from read_flagged(file, fields, flags)

    def typed(side: Selection, other: Selection, alone: str, updated: str) -> Iterator[pa.RecordBatch]:
        partners = KeyFilter(keys, rows(other, key_fields)) if keys else None
        for batch in rows(side, table.fields):
            types = constant(alone, _TYPE.type, batch.num_rows)
            if partners is not None:
                as_updated = constant(updated, _TYPE.type, batch.num_rows)
                types = pc.if_else(as_filter(partners.matches(batch)), as_updated, types)
            yield batch.append_column(_TYPE.name, types)

    def all_rows() -> Iterator[pa.RecordBatch]:
        yield from typed(deleted, inserted, "delete", "update_preimage")
        yield from typed(inserted, deleted, "insert", "update_postimage")

    fields, folder = (*table.fields, _TYPE), table.folder / _FOLDER
    layout = replace(
        table, fields=fields, folder=folder, folder_url=_FOLDER, metrics={}, order=(), checked=None
    )
    return replace(writer, layout=layout, appending=False).write(all_rows())
