"""Deletes that no library at hand can write, laid out by hand as the specifications describe them."""

import base64
import struct
import uuid

import pyarrow as pa
import pyarrow.parquet as pq

POSITION_IDS = [2147483546, 2147483545]


def with_ids(ids, **columns):
    table = pa.table(columns)
    return table.cast(
        pa.schema(f.with_metadata({"PARQUET:field_id": str(id)}) for f, id in zip(table.schema, ids))
    )


def bitmap(*positions):
    """Both formats keep a vector so: a magic number, then a portable 64-bit Roaring bitmap."""
    from pyroaring import BitMap64

    return struct.pack("<i", 1681511377) + BitMap64(positions).serialize()


def commit_deletes(table, content, partition=(), equality_ids=None, references=({},)):
    """`content` is a Parquet file's rows, or a Puffin file's bytes. Each reference gets an entry."""
    from pyiceberg import manifest as m
    from pyiceberg.table import update
    from pyiceberg.table.snapshots import Operation, Snapshot, Summary
    from pyiceberg.typedef import Record

    class DeleteManifest(m.ManifestWriterV2):
        def content(self):
            return m.ManifestContent.DELETES

        def _with_partition(self, format_version):
            return super()._with_partition(3)

    loaded = table.load()
    path = f"{loaded.location()}/data/{uuid.uuid4()}"
    is_puffin, parent = isinstance(content, bytes), loaded.current_snapshot()
    if not is_puffin:
        pq.write_table(content, sink := pa.BufferOutputStream())
        content = sink.getvalue().to_pybytes()
    with loaded.io.new_output(path).create() as output:
        output.write(content)
    id, sequence_number = loaded.metadata.new_snapshot_id(), loaded.metadata.next_sequence_number()
    described = {
        "content": m.DataFileContent.EQUALITY_DELETES if equality_ids else m.DataFileContent.POSITION_DELETES,
        "file_path": path,
        "file_format": m.FileFormat.PUFFIN if is_puffin else m.FileFormat.PARQUET,
        "partition": Record(*partition),
        "record_count": 1,
        "file_size_in_bytes": len(content),
        "equality_ids": equality_ids,
    }
    with DeleteManifest(
        loaded.spec(), loaded.schema(), loaded.io.new_output(f"{path}.m"), id, "null"
    ) as manifest:
        for reference in references:
            file = m.DataFile.from_args(3, **described, **reference)
            manifest.add(m.ManifestEntry.from_args(status=m.ManifestEntryStatus.ADDED, data_file=file))
    with m.write_manifest_list(
        2, loaded.io.new_output(f"{path}.l"), id, parent.snapshot_id, sequence_number, "null"
    ) as listing:
        listing.add_manifests([manifest.to_manifest_file(), *parent.manifests(loaded.io)])
    snapshot = Snapshot(
        snapshot_id=id,
        parent_snapshot_id=parent.snapshot_id,
        sequence_number=sequence_number,
        manifest_list=f"{path}.l",
        summary=Summary(
            Operation.DELETE,
            **{k: v for k, v in parent.summary.additional_properties.items() if "total" in k},
        ),
    )
    moved = update.SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=id)
    table.catalog.commit_table(loaded, (), (update.AddSnapshotUpdate(snapshot=snapshot), moved))


def data_paths(table):
    return [task.file.file_path for task in table.load().scan().plan_files()]


def inline_vector(*positions):
    """As a Delta action holds it."""
    from wayang_airflow.storage.tables.delta.deletion_vectors import _Z85_TO_BASE85

    vector = bitmap(*positions)
    encoded = base64.b85encode(vector, pad=True).decode().translate({b: z for z, b in _Z85_TO_BASE85.items()})
    return {
        "storageType": "i",
        "pathOrInlineDv": encoded,
        "sizeInBytes": len(vector),
        "cardinality": len(positions),
    }
