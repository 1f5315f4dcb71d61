"""Delete files and deletion vectors."""

import json
import struct
import zlib

import pyarrow as pa
import pytest

from tests.support.deletes import POSITION_IDS, bitmap, commit_deletes, data_paths, inline_vector, with_ids
from wayang_airflow import WayangError, col
from wayang_airflow.storage.tables import bitmaps

pytestmark = pytest.mark.slow


def rows(plan, **columns):
    return plan.load_collection(pa.table(columns))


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
    monkeypatch.setattr("wayang_airflow.storage.files.parquet.planning._SPLIT_BYTES", 1)
    iceberg_table.write(rows(local, n=pa.array(range(300_000))).sort("n"))
    [path] = data_paths(iceberg_table)
    deleted = with_ids(POSITION_IDS, file_path=[path, path, "other"], pos=[5, 299_998, 299_999])
    commit_deletes(iceberg_table, deleted)
    last = iceberg_table.read(local).filter(col("n") > 299_996)
    assert sorted(r.n for r in last.collect()) == [299_997, 299_999]
    iceberg_table.write(rows(local, n=[6]), mode="overwrite", where=col("n") < 10)
    assert iceberg_table.arrow()["n"].sort().to_pylist() == [6, *range(10, 299_998), 299_999]


def test_a_rerun_replaces_rows_of_which_some_were_deleted_only_when_told(make_plan, iceberg_table):
    def append(*numbers, **options):
        plan = make_plan("local", iceberg_table.connections, {"wayang.core.run-key": "run"})
        iceberg_table.write(rows(plan, n=numbers), **options)

    append(1, 2)
    commit_deletes(iceberg_table, with_ids(POSITION_IDS, file_path=data_paths(iceberg_table), pos=[0]))
    with pytest.raises(WayangError, match="1 have since been changed or deleted"):
        append(3, 4)
    append(3, 4, on_rerun="replace")
    assert iceberg_table.rows() == [(3,), (4,)]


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
    [add], described = delta_table.actions("add"), inline_vector(0, 1, 3)
    delta_table.commit(
        delta_table.features("deletionVectors"),
        {"add": {**add, "deletionVector": described}},
        {"remove": {"path": add["path"], "dataChange": True}},
    )
    assert delta_table.collect(plan) == delta_table.rows() == [(2,)]
