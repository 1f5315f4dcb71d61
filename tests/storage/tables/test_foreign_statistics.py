import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

pytestmark = pytest.mark.slow

APPEND_AND_READ = """
import json, sys
from wayang_airflow import PlanBuilder, Record, WayangContext

with WayangContext(connections=json.loads(sys.argv[1])) as context:
    plan = PlanBuilder(context)
    plan.load_collection([Record(id=2)]).write_iceberg_table("warehouse", "marts.t")
    print(sorted(row.id for row in plan.read_iceberg_table("warehouse", "marts.t").collect()))
"""


def test_prestos_statistics_are_read_past_and_kept(iceberg_table):
    """In a new process, whose PyIceberg is still strict."""
    iceberg_table.create(pa.schema({"id": pa.int64()})).append(pa.table({"id": [1]}))
    path = Path(iceberg_table.load().metadata_location.removeprefix("file://"))
    metadata = json.loads(path.read_text())
    of_snapshot = {"snapshot-id": metadata["current-snapshot-id"]}
    blob = {"type": "presto-sum-data-size-bytes-v1", **of_snapshot, "sequence-number": 1, "fields": [1]}
    sizes = {"file-size-in-bytes": 9, "file-footer-size-in-bytes": 9}
    statistics = [{**of_snapshot, "statistics-path": "a.stats", **sizes, "blob-metadata": [blob]}]
    path.write_text(json.dumps({**metadata, "statistics": statistics}))

    command = [sys.executable, "-W", "error::UserWarning", "-c", APPEND_AND_READ]
    assert subprocess.check_output([*command, json.dumps(iceberg_table.connections)]).strip() == b"[1, 2]"
    assert json.loads(max(path.parent.glob("*.json")).read_text())["statistics"] == statistics
