"""What earlier versions kept with a target still opens."""

import json
from pathlib import Path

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
