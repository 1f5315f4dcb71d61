"""Windows, reshaping and functions of batches: beside Polars, on Spark, and past the memory cap."""

import argparse
import functools
import shutil
import tempfile
from pathlib import Path

import duckdb

from benchmarks import harness
from benchmarks.harness import BenchmarkError, Contender, Result, dataset, module
from benchmarks.shapes import memory
from benchmarks.shapes.jobs import JOBS

SHOPS = 5000


def generate(folder: Path, rows: int) -> None:
    """Events in no order, and a rate for every sixtieth."""
    keys = f'(hash(n) % {SHOPS})::BIGINT AS shop, (hash(n, 1) % 1000000000)::BIGINT AS "at"'
    duckdb.sql(
        f"SELECT n AS id, {keys}, n % 12 AS month, (hash(n, 2) % 100000) / 100 AS amount, "
        "['new', 'sale', 'gift'][:n % 4] AS tags, {'x': n % 360, 'y': n % 90} AS place "
        f"FROM range({rows}) AS t(n)"
    ).write_parquet(str(folder / "events.parquet"))
    rates = duckdb.sql(f"SELECT {keys}, n / 7 AS rate FROM range(0, {rows}, 60) AS t(n)")
    rates.write_parquet(str(folder / "rates.parquet"))


def totals(target: Path) -> list[object]:
    """The columns, the number of rows, and each column's sum of absolute values, which cannot cancel out."""
    rows = duckdb.read_parquet(str(target if target.is_file() else target / "*.parquet"))
    numbers = [name for name, type in zip(rows.columns, rows.types) if type in ("BIGINT", "DOUBLE")]
    sums = [f'sum(abs("{name}"::DOUBLE))' for name in numbers]
    return [rows.columns, *rows.aggregate(", ".join(["count(*)", *sums])).fetchall()[0]]


def race(job: str, names: list[str], target_name: str, options: argparse.Namespace) -> dict[str, Result]:
    folder = dataset(f"shapes-{options.rows}", lambda folder: generate(folder, options.rows))
    with tempfile.TemporaryDirectory() as scratch:
        target = Path(scratch, "run", target_name)

        def reset() -> None:
            shutil.rmtree(target.parent, ignore_errors=True)
            target.parent.mkdir()

        contenders = [
            Contender(
                name,
                module("benchmarks.shapes.jobs", name, job, folder, target),
                prepare=reset,
                examine=lambda _: totals(target),
            )
            for name in names
        ]
        # Polars orders the few rows that tie in another way.
        return harness.race(
            contenders, options.repeats, same=functools.partial(harness.agree, tolerance=1e-6)
        )


def beside_polars(options: argparse.Namespace) -> str:
    jobs = [job for job in JOBS if job in options.jobs]
    races = {titled(job): race(job, ["Wayang", "Polars"], "result.parquet", options) for job in jobs}
    return (
        f"{harness.comparison(races, 'Wayang')} {options.rows:,} rows from Parquet to Parquet. `map_batches` "
        "calls pandas, and `map_groups` Polars. Polars is always told the columns that `map_batches` gives."
    )


def on_spark(options: argparse.Namespace) -> str:
    results = race("map_batches", ["Wayang on Spark", "mapInPandas"], "result", options)
    return f"{harness.comparison({'`map_batches`': results}, 'Wayang on Spark')} {options.rows:,} rows."


def past_the_cap(options: argparse.Namespace) -> str:
    cap = options.cap * 10**6
    rows = int(options.multiple * cap) // memory.ROW_BYTES // 10_000 * 10_000
    folder, lines = dataset(f"shapes-lines-{rows}", lambda folder: memory.generate(folder, rows)), []
    for job, (_, share) in memory.jobs().items():
        if job not in options.jobs:
            continue
        contender = Contender(job, module("benchmarks.shapes.memory", job, folder, options.cap))
        result = harness.race([contender], 1)[job]
        written, refused, peak = (result.answer[key] for key in ("rows", "refused", "peak_bytes"))
        if written != (share and rows * share):
            raise BenchmarkError(f"{job} answered {result.answer}")
        outcome = f"Refuses a group of `{', '.join(refused)}`" if refused else f"{written:,} rows"
        lines.append(
            [titled(job), outcome, f"{result.seconds:.0f} s", f"{peak / 1e6:,.0f} MB ({peak / cap:.2f}×)"]
        )
    return (
        f"{harness.table(['Job', 'Result', 'Time', 'Peak memory (of the cap)'], lines)}\n\n{rows:,} rows of "
        f"{memory.ROW_BYTES} bytes, in Parquet's row groups of 20,000, with `wayang.local.memory` at "
        f"{options.cap} MB. One run each. The peak is that of the whole process."
    )


def titled(job: str) -> str:
    call, comma, how = job.partition(",")
    return f"`{call}`{comma}{how}"


TABLES = {"shapes": beside_polars, "shapes-spark": on_spark, "shapes-memory": past_the_cap}

if __name__ == "__main__":
    names = list(dict.fromkeys([*JOBS, *memory.jobs()]))
    parser = harness.arguments(__doc__, repeats=3)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES, help="the tables to make")
    parser.add_argument("--jobs", nargs="+", choices=names, default=names, metavar="JOB")
    parser.add_argument("--rows", type=int, default=6_000_000, help="in the races")
    parser.add_argument("--cap", type=int, default=500, help="the memory cap, in MB")
    parser.add_argument("--multiple", type=float, default=4, help="the data's size, in memory caps")
    options = parser.parse_args()
    for name in options.only:
        harness.publish(name, TABLES[name](options), options.write and options.jobs == names)
