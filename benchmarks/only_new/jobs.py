"""`python -m benchmarks.only_new.jobs INBOX [KIND TARGET]`: a run into the target, or the listing alone."""

from __future__ import annotations

import json
import os
import sys
import time
from typing import Any

from benchmarks.etl.common import TABLE, s3_settings
from benchmarks.etl.ours import new_plan
from wayang_airflow.core.connections import Connections
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.storage.stores import locate


def listing(inbox: str) -> dict[str, Any]:
    """Timed from within, so that starting the process counts against the run."""
    connections = Connections({"aws_default": s3_settings("connection")})
    folder = locate(inbox, JobEnvironment(connections=connections))
    started = time.perf_counter()
    files = folder.store.list(folder.prefix)
    return {"files": len(files), "seconds": time.perf_counter() - started}


def run(inbox: str, kind: str, target: str) -> dict[str, Any]:
    os.makedirs(target, exist_ok=True)
    rows = new_plan(target if kind == "Iceberg" else None).read_json(inbox, only_new=True)
    if kind == "Iceberg":
        return rows.write_iceberg_table("lake", TABLE)
    return rows.write_delta_table(target) if kind == "Delta" else rows.write_parquet(target, mode="append")


if __name__ == "__main__":
    print(json.dumps(run(*sys.argv[1:]) if sys.argv[2:] else listing(sys.argv[1]), default=str))
