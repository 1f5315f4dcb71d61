"""Deletes that no library at hand can write, laid out by hand as the specifications describe them."""

import base64
import json
import struct
import uuid
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from wayang_airflow import WayangError, col
from wayang_airflow.storage.tables import bitmaps
from wayang_airflow.storage.tables.delta.deletion_vectors import _Z85_TO_BASE85

pytestmark = pytest.mark.slow


def rows(plan, **columns):
    return plan.load_collection(pa.table(columns))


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

    loaded, path = table.load(), table.folder / f"data/{uuid.uuid4()}"
    is_puffin, parent = isinstance(content, bytes), loaded.current_snapshot()
    path.write_bytes(content) if is_puffin else pq.write_table(content, path)
    id, sequence_number = loaded.metadata.new_snapshot_id(), loaded.metadata.next_sequence_number()
    described = {
        "content": m.DataFileContent.EQUALITY_DELETES if equality_ids else m.DataFileContent.POSITION_DELETES,
        "file_path": str(path),
        "file_format": m.FileFormat.PUFFIN if is_puffin else m.FileFormat.PARQUET,
        "partition": Record(*partition),
        "record_count": 1,
        "file_size_in_bytes": path.stat().st_size,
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


@pytest.fixture
def local(make_plan, iceberg_table):
    return make_plan("local", iceberg_table.connections)


def test_equality_deletes_reach_older_rows_of_their_partition(local, iceberg_table):
    table = iceberg_table
    table.write(rows(local, p=["a", "a", "a", "b", "b"], k=[1, 2, None, 1, 3]), partition_by="p")
    commit_deletes(table, with_ids([2], k=[1, None]), ["a"], [2])
    table.write(rows(local, p=["a"], k=[None]))
    assert table.collect(local) == [("a", 2), ("a", None), ("b", 1), ("b", 3)]

    table.load().update_spec().remove_field("p").commit()
    commit_deletes(table, with_ids([2], k=[2, 3]), [], [2])
    assert table.collect(local) == [("a", None), ("b", 1)]

    table.load().update_schema().delete_column("k").commit()
    assert table.collect(local) == [("a",), ("b",)]


def test_position_deletes_count_over_row_groups_and_splits(local, iceberg_table, monkeypatch):
    monkeypatch.setattr("wayang_airflow.storage.files.parquet_planning._SPLIT_BYTES", 1)
    iceberg_table.write(rows(local, n=pa.arange(0, 300_000)).sort("n"))
    [path] = data_paths(iceberg_table)
    deleted = with_ids([2147483546, 2147483545], file_path=[path, path, "other"], pos=[5, 299_998, 299_999])
    commit_deletes(iceberg_table, deleted)
    last = iceberg_table.read(local).filter(col("n") > 299_996)
    assert sorted(r.n for r in last.collect()) == [299_997, 299_999]
    iceberg_table.write(rows(local, n=[6]), mode="overwrite", where=col("n") < 10)
    assert iceberg_table.arrow()["n"].sort().to_pylist() == [6, *range(10, 299_998), 299_999]


def test_a_rerun_replaces_its_rows_though_some_were_deleted(make_plan, iceberg_table):
    def append(*numbers):
        plan = make_plan("local", iceberg_table.connections, {"wayang.core.run-key": "run"})
        iceberg_table.write(rows(plan, n=numbers))

    def delete_first():
        commit_deletes(
            iceberg_table, with_ids([2147483546, 2147483545], file_path=data_paths(iceberg_table), pos=[0])
        )

    append(1, 2)
    delete_first()
    append(3, 4)
    assert iceberg_table.rows() == [(3,), (4,)]
    delete_first()
    iceberg_table.append_elsewhere(pa.table({"n": [30]}))  # which may be the deleted row, updated
    with pytest.raises(WayangError, match="compacted or rewritten"):
        append(3, 4)


def test_a_file_reads_only_its_own_vector_of_a_puffin_file(local, iceberg_table, monkeypatch):
    iceberg_table.write(rows(local, n=[0, 1, 2, 3]))
    [path] = data_paths(iceberg_table)
    content, blobs = b"PFA1", []
    for owner, vector in (("other", bitmap(0)), (path, bitmap(1, 3))):
        framed = struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
        blob = {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1}
        blobs.append(
            {
                **blob,
                "offset": len(content),
                "length": len(framed),
                "properties": {"referenced-data-file": owner},
            }
        )
        content += framed
    footer = json.dumps({"blobs": blobs}).encode()
    references = [
        {
            "referenced_data_file": blob["properties"]["referenced-data-file"],
            "content_offset": blob["offset"],
            "content_size_in_bytes": blob["length"],
        }
        for blob in blobs
    ]
    content += b"PFA1" + footer + struct.pack("<ii", len(footer), 0) + b"PFA1"
    commit_deletes(iceberg_table, content, references=references)
    read, seen = bitmaps.positions_in_frame, []
    monkeypatch.setattr(bitmaps, "positions_in_frame", lambda *given: seen.append(given) or read(*given))
    assert iceberg_table.collect(local) == [(0,), (2,)]
    assert seen == [(framed, path)]
    iceberg_table.write(rows(local, n=[4]), mode="overwrite", where=col("n") > 1)
    assert iceberg_table.collect(local) == [(0,), (4,)]


def test_an_inline_delta_deletion_vector(make_plan, delta_table):
    plan = make_plan()
    delta_table.write(rows(plan, n=[0, 1, 2, 3]))
    [add], vector = delta_table.actions("add"), bitmap(0, 1, 3)
    encoded = base64.b85encode(vector, pad=True).decode().translate({b: z for z, b in _Z85_TO_BASE85.items()})
    described = {"storageType": "i", "pathOrInlineDv": encoded, "sizeInBytes": len(vector), "cardinality": 3}
    delta_table.commit(
        delta_table.features("deletionVectors"),
        {"add": {**add, "deletionVector": described}},
        {"remove": {"path": add["path"], "dataChange": True}},
    )
    assert delta_table.collect(plan) == delta_table.rows() == [(2,)]
