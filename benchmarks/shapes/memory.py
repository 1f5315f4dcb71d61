"""Windows, reshaping and functions of groups, on data of several times the memory cap.

`python -m benchmarks.shapes.memory JOB FOLDER MEGABYTES` runs one job, and prints its rows and its peak.
"""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.etl.contender import peak_bytes

ROW_BYTES, SHOPS, LINES = 260, 5000, 4


def generate(folder: Path, rows: int) -> None:
    """Orders of a few lines, in no order. Each line has two tags, and its order's long note."""
    import duckdb

    lines = f"SELECT n, n * 48271 % {rows // LINES} AS sale FROM range({rows}) AS t(n)"
    duckdb.sql(
        f'SELECT sale, (hash(sale) % {SHOPS})::BIGINT AS shop, (hash(n) >> 34)::BIGINT AS "at", '
        f"n // {rows // LINES} AS line, (hash(n, 2) % 100000) / 100 AS amount, ['new', 'gift'] AS tags, "
        f"repeat(md5(sale::text), 7)[:200] AS note FROM ({lines})"
    ).write_parquet(str(folder / "lines.parquet"), row_group_size=20_000)


def jobs() -> dict[str, Any]:
    """Each with the rows that it must write for one that it reads, or None if it must refuse."""
    from wayang_airflow import col, rank

    def window(call: Any) -> Any:
        return lambda lines: lines.with_columns(result=call), 1

    return {
        "cum_sum": window(col("amount").cum_sum().over("shop", order_by="at")),
        "rank": window(rank().over("shop", order_by="at")),
        "mean.over": window(col("amount").mean().over("shop")),
        "explode": (lambda lines: lines.explode("tags"), 2),
        "pivot": (
            lambda lines: lines.pivot(
                "line", index=["sale", "note"], values="amount", aggregate_function="sum"
            ),
            1 / LINES,
        ),
        "pivot, of text": (lambda lines: lines.pivot("line", index="sale", values="note"), 1 / LINES),
        "map_groups": (lambda lines: lines.group_by("shop").map_groups(lambda shop: shop.sort_by("at")), 1),
        "map_groups, oversize": (lambda lines: lines.group_by("line").map_groups(lambda line: line), None),
    }


def run(job: str, folder: str, megabytes: str) -> dict[str, Any]:
    from wayang_airflow import LimitError, PlanBuilder, WayangContext

    context = WayangContext({"wayang.local.memory": f"{megabytes}MB", "wayang.core.platforms": "local"})
    build, _ = jobs()[job]
    with tempfile.TemporaryDirectory() as scratch:
        try:
            result = build(PlanBuilder(context).read_parquet(folder)).write_parquet(
                f"{scratch}/result.parquet"
            )
        except LimitError as error:
            result = {"refused": list(error.value)}
    return {"rows": result.get("rows"), "refused": result.get("refused"), "peak_bytes": peak_bytes()}


if __name__ == "__main__":
    print(json.dumps(run(*sys.argv[1:])))
