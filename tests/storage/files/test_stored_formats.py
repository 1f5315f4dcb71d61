"""Each sample was written by the first version with its format. Never write them again."""

import shutil
from datetime import date
from pathlib import Path

import pytest

from wayang_airflow import DataError, Record, StorageError, Tuple2

SAMPLES = Path(__file__).parent / "samples"


def test_an_object_file(local, put):
    assert local.read_object_file(SAMPLES / "v1.objects").collect() == [
        1,
        "é",
        Record(a=None),
        Tuple2(1, [2]),
    ]
    newer = (SAMPLES / "v1.objects").read_bytes().replace(b"\n\x01\0\0\0", b"\n\x02\0\0\0", 1)
    with pytest.raises(DataError, match=r"version 2.*Upgrade"):
        local.read_object_file(put("a", newer)).collect()


def test_a_folder_whose_last_commit_is_unfinished(make_plan, tmp_path):
    """The run "first" appended 1. The run "second" was killed just after it committed 2."""
    folder = shutil.copytree(SAMPLES / "v1-folder", tmp_path / "d")
    plan = make_plan(properties={"wayang.core.run-key": "first"})
    rows = [Record(code="7", day=date(2024, 1, n), n=n) for n in (1, 2, 3)]
    assert make_plan().read_csv(folder).sort("n").collect() == rows[:2]
    plan.load_collection(rows[2:]).write_csv(folder, partition_by="code", mode="append")
    assert plan.read_csv(folder).sort("n").collect() == rows[1:]
    assert len(list(folder.glob("code=7/*.csv"))) == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": 1', b'"version": 2', "Upgrade"),
        (b'"code=7/', b'"../', "damaged"),
        (b"{", b"", "damaged"),
    ],
)
def test_a_commit_record_that_cannot_be_followed_is_refused(local, tmp_path, old, new, message):
    folder = shutil.copytree(SAMPLES / "v1-folder", tmp_path / "d")
    record = folder / "_wayang/log/000000000002"
    record.write_bytes(record.read_bytes().replace(old, new))
    with pytest.raises(StorageError, match=message):
        local.read_csv(folder).collect()


def test_a_parquet_file_notes_its_partition_types(local):
    assert local.read_parquet(SAMPLES / "v1-parquet").collect() == [Record(code="7", n=1)]


def test_a_receipt_lets_its_run_replace_the_file(make_plan, tmp_path):
    path = shutil.copytree(SAMPLES / "v1-file", tmp_path / "d") / "a.csv"
    make_plan(properties={"wayang.core.run-key": "first"}).load_collection([Record(n=2)]).write_csv(path)
    assert path.read_text() == "n\n2\n"


def test_a_claim_holds_against_all_but_its_own_run(make_plan, tmp_path):
    """The run "first" was killed just after it claimed the file."""
    folder = shutil.copytree(SAMPLES / "v1-claim", tmp_path / "d")

    def write(run):
        rows = make_plan(properties={"wayang.core.run-key": run}).load_collection([Record(n=2)])
        rows.write_csv(folder / "a.csv")

    with pytest.raises(StorageError, match="Another run is creating"):
        write("second")
    write("first")
    assert (folder / "a.csv").read_text() == "n\n2\n"
    assert sorted(path.suffix for path in folder.iterdir()) == [".csv", ".receipt"]


def test_a_csv_folder_notes_that_its_formulas_are_escaped(local):
    assert [row.text for row in local.read_csv(SAMPLES / "v1-formulas").collect()] == ["=1+1", "'=2", "-3"]
