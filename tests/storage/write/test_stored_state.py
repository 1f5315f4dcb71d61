"""Targets with a state of version 2. Every later release must know their runs; never write them again.

The run "sample" appended the rows 0 to 19, "other" appended 99, and an overwrite mixed them into one file.
"sample" also created the single file, with row 1.
"""

import datetime as dt
import shutil
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from tests.storage.write.targets import on
from wayang_airflow import StorageError

SAMPLES = Path(__file__).parent / "samples" / "version-2"


def rows(plan, *ids):
    """With several types, since each has its own way into a row's hash."""
    columns = {
        "id": ids,
        "name": [None if id == 3 else "é" * id for id in ids],
        "share": [id / 7 for id in ids],
        "price": pa.array([Decimal(id) / 4 for id in ids], pa.decimal128(9, 2)),
        "at": [dt.datetime(2024, 1, 1) + dt.timedelta(hours=id) for id in ids],
    }
    return plan.load_collection(pa.table(columns))


@pytest.fixture
def sample(target, tmp_path, monkeypatch):
    if target.kind == "sqlite":
        target.database.execute((SAMPLES / "sqlite.sql").read_text(encoding="utf-8"))
    elif target.kind == "iceberg":
        monkeypatch.chdir(tmp_path)  # its paths are relative
        [metadata] = shutil.copytree(SAMPLES / "iceberg", Path("iceberg")).glob("metadata/*.json")
        target.catalog.create_namespace("marts")
        target.catalog.register_table(target.name, str(metadata))
    else:
        shutil.copytree(SAMPLES / target.kind, target.path.parent if target.kind == "file" else target.folder)
    return target


@on("iceberg", "delta", "folder", "sqlite")
@pytest.mark.parametrize("again", [range(20), [1, 50]], ids=["same rows", "other rows"])
def test_a_run_is_known_by_its_rows(attempt, sample, again):
    sample.write(rows(attempt("sample"), *again))
    assert sample.column("id") == [*again, 99]


@on("file")
def test_a_receipt_lets_only_its_run_replace_the_file(attempt, sample):
    with pytest.raises(StorageError, match="already exists"):
        sample.write(rows(attempt("other"), 2), mode="error")
    sample.write(rows(attempt("sample"), 2), mode="error")
    assert sample.column("id") == [2]


def take_new(plan):
    """A file's URL is part of the progress, and this one is the same wherever the test runs."""
    files = plan.read_json("/proc/self/cwd/inbox/", only_new=True)
    table = plan.read_delta_table("delta", only_new="sample")
    return files.select("id", "note"), table.select("id")


@on("sqlite")
def test_the_progress_of_only_new_goes_on(attempt, target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAMPLES / "delta", "delta")
    Path("inbox").mkdir()
    Path("inbox/taken.json").write_text('{"id": 100, "note": "a"}')
    target.database.execute((SAMPLES.parent / "progress.sql").read_text(encoding="utf-8"))
    Path("inbox/new.json").write_text('{"id": 101}')
    rows(attempt(), 50).write_delta_table("delta")
    assert [target.write(new)["rows"] for new in take_new(attempt("next"))] == [1, 1]
    assert target.column("id") == [*range(20), 50, 99, 100, 101]
