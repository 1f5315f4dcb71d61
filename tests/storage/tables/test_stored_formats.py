"""Tables that an earlier release wrote. The run "sample" appended 1 and 2 to each, and "other" appended 9."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from wayang_airflow import WayangError

pytestmark = pytest.mark.slow

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def sample(lake_table, tmp_path, monkeypatch):
    shutil.copytree(SAMPLES / "version-1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)  # the Iceberg table's paths are relative
    if lake_table.connections:
        lake_table.catalog.create_namespace("marts")
        lake_table.catalog.register_table("marts.t", str(max(Path("iceberg/metadata").glob("*.json"))))
    return lake_table


def test_a_rerun_replaces_the_rows_of_version_1(attempt, sample):
    sample.write(attempt("sample").load_collection([{"n": 3}]))
    assert sample.collect(attempt()) == [(3,), (9,)]


@pytest.mark.parametrize(("again", "expected"), [([1, 2], [1, 2, 9]), ([3], [3, 9])])
def test_a_run_of_version_1_is_known_after_its_rows_have_moved(attempt, sample, again, expected):
    sample.write(sample.read(attempt()), mode="overwrite")
    for _ in range(2):
        sample.write(attempt("sample").load_collection([{"n": n} for n in again]))
        assert sample.collect(attempt()) == [(n,) for n in expected]


def test_a_ledger_that_cannot_be_read_stops_the_write(make_plan, iceberg_table):
    import pyarrow as pa

    iceberg_table.create(pa.schema({"n": pa.int64()}), properties={"wayang.runs": "["})
    plan = make_plan("local", iceberg_table.connections, {"wayang.core.run-key": "run"})
    with pytest.raises(WayangError, match="damaged"):
        iceberg_table.write(plan.load_collection([{"n": 1}]))


def test_upkeep_spares_what_a_stored_marker_speaks_for(make_plan, tmp_path):
    """A write on another machine began on version 0."""
    plan, folder = make_plan("local"), tmp_path / "t"
    for n in range(3):
        plan.load_collection([{"n": n}]).write_delta_table(folder)
    [marker] = (SAMPLES / "marker").iterdir()
    (folder / "_wayang").mkdir(exist_ok=True)
    shutil.copyfile(marker, folder / "_wayang" / marker.name)
    run, _, write = marker.name.rpartition("-")
    (folder / f"{run}-a-{write}-0.parquet").write_bytes(b"staged")
    table = plan.delta_table(folder)
    assert table.expire(timedelta())["versions_removed"] == 0
    assert table.remove_orphans(timedelta())["files_removed"] == 0
