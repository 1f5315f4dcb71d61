"""How each TPC-H query is refreshed after orders arrive, and after others go. DuckDB checks the answers."""

from __future__ import annotations

import argparse
import math
import re
import tempfile
from pathlib import Path
from typing import Any

import deltalake
import duckdb
import pyarrow as pa

from benchmarks import harness
from benchmarks.refresh.queries import QUERIES
from benchmarks.tpch.data import tables
from wayang_airflow import PlanBuilder, PlanError

_KEYS = {"orders": "o_orderkey", "lineitem": "l_orderkey"}
# Every so many orders arrive late, and as many go, so that they lie all over the dates.
_EVERY = 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=0.01)
    parser.add_argument("--no-write", dest="write", action="store_false", help="leave the docs as they are")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ways = refresh_all(tables(args.scale), Path(folder))
    lines = [[f"Q{number}", *way[1:]] for number, way in ways.items()]
    text = harness.table(["Query", "After new orders", "After old ones are deleted"], lines)
    harness.publish("refresh-tpch", f"{text}\n\nWith `require_incremental` where it is accepted.", args.write)


def refresh_all(generated: Path, lake: Path) -> dict[int, list[str]]:
    """For each query, the way of its first refresh and of the two that follow."""
    whole = {file.stem: duckdb.read_parquet(str(file)) for file in generated.glob("*.parquet")}
    for name, rows in whole.items():
        first = rows.filter(f"{_KEYS[name]} % {_EVERY} <> 1") if name in _KEYS else rows
        deltalake.write_deltalake(lake / name, first.to_arrow_table())
    ways: dict[int, list[str]] = {number: [] for number in QUERIES}
    for step in ("build", "insert", "delete"):
        for name, key in _KEYS.items():
            if step == "insert":
                new = whole[name].filter(f"{key} % {_EVERY} = 1").to_arrow_table()
                deltalake.write_deltalake(lake / name, new, mode="append")
            elif step == "delete":
                deltalake.DeltaTable(lake / name).delete(f"{key} % {_EVERY} = 2")
        for name in whole:
            duckdb.read_parquet(deltalake.DeltaTable(lake / name).file_uris()).create_view(name)
        for number, query in QUERIES.items():
            ways[number].append(
                _refresh(query, [name for name in whole if _reads(query, name)], lake, number)
            )
    return ways


def _reads(query: str, table: str) -> bool:
    return bool(re.search(rf"(?<!as )\b{table}\b", query))


def _refresh(query: str, names: list[str], lake: Path, number: int) -> str:
    plan, target = PlanBuilder(), lake / f"q{number}"
    rows = plan.sql(query, **{name: plan.read_delta_table(lake / name) for name in names})
    try:
        rows.write_delta_table(target, mode="refresh", allow_empty=True, require_incremental=True)
    except PlanError:
        rows.write_delta_table(target, mode="refresh", allow_empty=True)
    [sink] = plan.explanations[-1].to_dict()["sinks"]
    found, wanted = plan.read_delta_table(target).to_arrow(), duckdb.sql(query).to_arrow_table()
    if not harness.agree(_comparable(found), _comparable(wanted)):
        raise harness.BenchmarkError(f"Q{number} differs from DuckDB's answer.")
    reason = re.sub(r"(\w+) at \S+", r"`\1`", sink.get("refresh_reason") or "")
    return sink.get("refresh_method") or (f"full: {reason}" if reason else sink["refresh"])


def _comparable(table: pa.Table) -> list[list[Any]]:
    def plain(value: Any) -> Any:
        return float(value) if hasattr(value, "as_integer_ratio") else str(value)

    rows = ([plain(value) for value in row.values()] for row in table.to_pylist())
    return sorted(rows, key=lambda row: [str(math.floor(v)) if isinstance(v, float) else v for v in row])


if __name__ == "__main__":
    main()
