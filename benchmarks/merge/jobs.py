"""The contenders. Each merges the changes into the table of a folder: JOB FOLDER CHANGES."""

from __future__ import annotations

import json
import sys
from typing import Any

from benchmarks.lakehouse.jobs import TABLE, wayang

MEMORY_MB = 1000


def _merge(folder: str, changes: str, method: str, *address: str) -> list[int]:
    from wayang_airflow import col

    rows = wayang(folder, {"wayang.local.memory": f"{MEMORY_MB}MB"}).read_parquet(changes)
    options = {"keys": "id", "sequence_by": "version", "delete_when": col("op") == "d"}
    result = getattr(rows, method)(*address, mode="upsert", **options)
    return [result[count] for count in ("inserted", "updated", "deleted")]


def delta(folder: str, changes: str) -> list[int]:
    return _merge(folder, changes, "write_delta_table", f"{folder}/delta")


def iceberg(folder: str, changes: str) -> list[int]:
    return _merge(folder, changes, "write_iceberg_table", "lake", TABLE)


def deltalake(folder: str, changes: str, is_streamed: bool = True) -> list[Any]:
    import pyarrow.parquet as pq
    from deltalake import DeltaTable

    source = pq.read_table(changes)
    values = {name: f"s.{name}" for name in source.column_names if name != "op"}
    merge = DeltaTable(f"{folder}/delta").merge(source, "t.id = s.id", "s", "t", streamed_exec=is_streamed)
    result = (
        merge.when_matched_delete("s.version > t.version AND s.op = 'd'")
        .when_matched_update(values, "s.version > t.version")
        .when_not_matched_insert(values, "s.op <> 'd'")
        .execute()
    )
    return [result[f"num_target_rows_{count}"] for count in ("inserted", "updated", "deleted")]


def deltalake_unstreamed(folder: str, changes: str) -> list[Any]:
    """Not its default. It holds the changes in memory, and skips files by the range of their keys."""
    return deltalake(folder, changes, is_streamed=False)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
