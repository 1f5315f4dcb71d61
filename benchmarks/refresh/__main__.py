"""Six marts over two years of sales, when one day and a few late rows arrive. Scale 1 has 60 million rows."""

from __future__ import annotations

import functools
import json
import os
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import deltalake
import duckdb

from benchmarks import harness
from benchmarks.etl.common import S3
from benchmarks.etl.slow_s3 import SlowS3, slow_s3
from benchmarks.harness import DATA, ROOT, Contender, Result
from benchmarks.refresh.data import DAYS, ROWS_A_DAY, lake

MARTS = {
    "cleaned": "A cleaned copy",
    "daily": "Daily totals",
    "lifetime": "Lifetime totals by customer",
    "joined": "A join with a dimension that changes",
    "top": "The top three of each day",
    "lambdas": "Totals in lambdas",
}
#: Each column, and the two contenders whose times make its ratio.
_RATIOS = {
    "Fastest rebuild / refresh": (("DuckDB", "Polars"), "Refresh"),
    "The same, behind 30 ms": (("Polars, S3",), "Refresh, S3"),
    "Refresh / by hand": (("Refresh",), "By hand"),
    "Refresh / a tenth of the history": (("Refresh",), "A tenth"),
    "All files changed / overwrite": (("All changed",), "Overwrite"),
}


def main() -> None:
    parser = harness.arguments(__doc__, repeats=3)
    parser.add_argument("--scale", type=float, default=1, help="share of the rows of each day")
    parser.add_argument("--days", type=int, default=DAYS)
    parser.add_argument("--marts", nargs="+", choices=MARTS, default=list(MARTS))
    parser.add_argument("--data-only", action="store_true", help="make the inputs, and stop")
    args = parser.parse_args()
    lakes = lake(args.scale, args.days), lake(args.scale, max(args.days // 10, 4))
    if args.data_only:
        return
    with slow_s3(DATA) as s3:
        races = {mart: _race(mart, *lakes, s3, args.repeats) for mart in args.marts}
    rows = f"{int(ROWS_A_DAY * args.scale) * args.days:,} rows in {args.days} files"
    is_whole = len(races) == len(MARTS) and args.days == DAYS
    harness.publish("refresh", _report(races, rows), args.write and is_whole)


def _race(mart: str, whole: Path, tenth: Path, s3: SlowS3, repeats: int) -> dict[str, Result]:
    on_s3 = {
        S3: json.dumps({"connection": s3.connection, "storage_options": s3.storage_options}),
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with tempfile.TemporaryDirectory(prefix="refresh-out-", dir=DATA) as folder:
        target = Path(folder, "target")

        def place(path: Path, is_remote: bool) -> Path | str:
            return f"s3://{path.relative_to(DATA)}" if is_remote else path

        @functools.cache
        def built(program: str, source: Path, is_remote: bool) -> Path:
            """The mart as it was the day before. A refresh builds only on the source's URL of that day."""
            path = Path(folder, f"{program}-{source.name}-{is_remote}")
            how = "refresh" if program == "ours" else "duckdb"
            places = place(source, is_remote), path
            command = harness.module(f"benchmarks.refresh.{program}", mart, how, 0, *places)
            env = {**os.environ, **on_s3} if is_remote else None
            subprocess.run(command, cwd=ROOT, env=env, check=True, stdout=subprocess.DEVNULL)
            return path

        def contender(name: str, program: str, how: str, version: int = 1, source: Path = whole) -> Contender:
            def reset() -> None:
                if target.exists():
                    shutil.rmtree(target)
                mart_then = built(program, source, is_remote and program == "ours")
                shutil.copytree(mart_then, target, copy_function=os.link)

            is_remote = name.endswith("S3")
            places = [place(path, is_remote) for path in (source, target)]
            return Contender(
                name,
                harness.module(f"benchmarks.refresh.{program}", mart, how, version, *places),
                env=on_s3 if is_remote else {},
                prepare=reset,
                examine=lambda printed: {**printed, "rows": _checksum(target)},
            )

        contenders = [
            contender("Refresh", "ours", "refresh"),
            contender("DuckDB", "peers", "duckdb"),
            contender("Polars", "peers", "polars"),
            contender("By hand", "peers", "incremental"),
            contender("Refresh, S3", "ours", "refresh"),
            contender("Polars, S3", "peers", "polars"),
            contender("All changed", "ours", "refresh", 2),
            contender("Overwrite", "ours", "overwrite", 2),
        ]
        results = harness.race(contenders, repeats, same=lambda a, b: harness.agree(a["rows"], b["rows"]))
        return results | harness.race([contender("A tenth", "ours", "refresh", source=tenth)], repeats)


def _checksum(table: Path) -> list[Any]:
    """The rows, each float column's sum, and a sum of hashes of the others."""
    rows = duckdb.read_parquet(deltalake.DeltaTable(table).file_uris())
    floats = sorted(name for name, type in zip(rows.columns, rows.types) if type == "DOUBLE")
    others = ", ".join(f'"{name}"' for name in sorted(set(rows.columns) - set(floats)))
    sums = ["count(*)", f"bit_xor(hash({others}))", *(f'sum("{name}")' for name in floats)]
    return list(rows.aggregate(", ".join(sums)).fetchall()[0])


def _report(races: Mapping[str, Mapping[str, Result]], rows: str) -> str:
    ratios = {
        mart: [
            min(results[name].seconds for name in over) / results[under].seconds
            for over, under in _RATIOS.values()
        ]
        for mart, results in races.items()
    }
    lines = [
        [
            MARTS[mart],
            ours.answer["method"],
            f"{ours.seconds:.2f} s",
            *(f"{ratio:.2f}" for ratio in ratios[mart]),
        ]
        for mart, ours in ((mart, results["Refresh"]) for mart, results in races.items())
    ]
    means = (f"{statistics.geometric_mean(column):.2f}" for column in zip(*ratios.values()))
    return (
        harness.table(["Mart", "Method", "Refresh", *_RATIOS], [*lines, ["Geometric mean", "", "", *means]])
        + f"\n\nMedians of whole cold processes, from {rows} to Delta tables, answers compared. "
        "Rebuilds are in DuckDB and Polars, and the incremental job by hand in Polars, all written with "
        "deltalake. Behind the store that answers after 30 ms, only Polars rebuilds."
    )


main()
