"""What earlier versions kept with a target still opens."""

import json
from dataclasses import replace
from pathlib import Path

from wayang_airflow import Record, col
from wayang_airflow.refresh import totals
from wayang_airflow.refresh.record import PART, LastRefresh
from wayang_airflow.storage.write.state import MemoryState

SAMPLES = Path(__file__).with_name("samples")


def test_a_record_of_version_1():
    state, stored = MemoryState(), json.loads((SAMPLES / "record-v1.json").read_text())
    state.put(PART, stored)
    record = LastRefresh.of(state)
    assert (record.sources[0]["version"], len(record.totals)) == (1, 1)
    state.put(PART, {**stored, "version": 2})
    assert not LastRefresh.of(state).operators


def test_totals_of_version_1():
    table = totals.unpacked((SAMPLES / "totals-v1").read_bytes())
    assert table.to_pydict() == {"key0": [1, None], "part0": [2.5, 3.0]}


def test_a_record_with_files_and_times_and_the_later_versions_of_its_sources(monkeypatch):
    state, stored = MemoryState(), json.loads((SAMPLES / "record-v1-files.json").read_text())
    state.put(PART, stored)
    record = LastRefresh.of(state)
    assert vars(record) == stored["record"]  # so a new field needs a new sample
    assert (record.has_misfits, list(record.times)) == (False, ["full"])
    assert record.sources[0]["from_paths"] == ["day"]
    assert record.sources[0]["readings"] == {
        "shop": "decimal .",
        "units": "decimal .",
        "note": "quoted or blank",
    }
    assert list(record.sources[1]["columns"]) == ["shop"]
    monkeypatch.setattr(state, "attachment", lambda _: (SAMPLES / "refresh-sources-v1.json").read_bytes())
    assert record.later_sources(state)[1]["version"] > record.sources[1]["version"]
    assert replace(record, id="a later one").later_sources(state) is None


def test_totals_with_counts_of_version_1_still_merge(make_plan, tmp_path):
    """The sample's shop 1 sold 5 and 7 units, and its shop 2 has one row with none."""
    plan = make_plan()

    def refresh_with(*rows):
        plan.load_collection([Record(shop=s, units=u) for s, u in rows]).write_delta_table(tmp_path / "in")
        shops = plan.read_delta_table(tmp_path / "in").group_by("shop")
        mart = shops.agg(total=col("units").sum(), mean=col("units").mean())
        mart.write_delta_table(tmp_path / "mart", mode="refresh", require_incremental=True)

    refresh_with((1, 100))
    [kept] = tmp_path.rglob("totals-*")
    kept.write_bytes((SAMPLES / "totals-v1-exact").read_bytes())
    refresh_with((1, 3), (2, None))
    rows = plan.read_delta_table(tmp_path / "mart").sort("shop").collect()
    assert list(map(tuple, rows)) == [(1, 15, 5.0), (2, None, None)]
