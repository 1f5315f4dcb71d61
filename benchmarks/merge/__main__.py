"""Merges a hundredth as many changes into a table of 20 million rows, beside deltalake's merge."""

from __future__ import annotations

import os
import shutil
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.parquet as pq
from deltalake import DeltaTable, convert_to_deltalake

from benchmarks.harness import DATA, Contender, arguments, comparison, dataset, module, publish, race
from benchmarks.lakehouse.jobs import TABLE, pyiceberg
from benchmarks.merge import jobs

ROWS, FILES = 20_000_000, 40
#: The share of the files, from the last, in which the changes fall.
SPREADS = {"A twentieth of the files": 1 / 20, "Everywhere": 1}
NAMES = {
    "delta": "Wayang, Delta",
    "iceberg": "Wayang, Iceberg",
    "deltalake": "deltalake",
    "deltalake_unstreamed": "deltalake, `streamed_exec=False`",
}
# The table has the even ids, so an odd one is new.
_ROW = """SELECT id, {version}::BIGINT AS version, 'customer ' || id AS name,
    'city ' || hash(id, {version}) % 500 AS city, (hash(id + 1, {version}) % 1000000) / 100 AS balance,
    DATE '2020-01-01' + (hash(id + 2) % 1500)::INT AS since"""


def generate(rows: int, folder: Path) -> None:
    (folder / "rows").mkdir()
    for file in range(FILES):
        ids = f"range({2 * (rows * file // FILES)}, {2 * (rows * (file + 1) // FILES)}, 2) AS t(id)"
        duckdb.sql(f"{_ROW.format(version=0)} FROM {ids}").write_parquet(
            str(folder / "rows" / f"{file}.parquet")
        )
    for number, share in enumerate(SPREADS.values()):
        # Of ten changes, one inserts and one deletes.
        ids = f"""(SELECT 2 * n + (hash(n + 4) % 10 = 0)::INT AS id, IF(hash(n + 4) % 10 = 1, 'd', 'u') AS op
            FROM range({round(rows * (1 - share))}, {rows}) AS t(n)
            ORDER BY hash(n + 3) LIMIT {rows // 100})"""
        duckdb.sql(f"{_ROW.format(version=1)}, op FROM {ids}").write_parquet(
            str(folder / f"{number}.parquet")
        )


def reset(job: str, data: Path, lake: Path) -> None:
    """Every contender starts from the same Parquet files."""
    shutil.rmtree(lake)
    shutil.copytree(data / "rows", lake / "delta", copy_function=os.link)
    files = sorted(map(str, (lake / "delta").iterdir()))
    if job == "iceberg":
        catalog = pyiceberg(str(lake))
        catalog.create_namespace(TABLE.partition(".")[0])
        same_codec = {"write.parquet.compression-codec": "snappy"}
        catalog.create_table(TABLE, pq.read_schema(files[0]), properties=same_codec).add_files(files)
    else:
        convert_to_deltalake(lake / "delta")


def examine(job: str, lake: Path, counts: Any) -> Any:
    """DuckDB sums up the files that the format's own library lists."""
    if job == "iceberg":
        files = [task.file.file_path for task in pyiceberg(str(lake)).load_table(TABLE).scan().plan_files()]
    else:
        files = DeltaTable(lake / "delta").file_uris()
    query = "SELECT count(*), sum(hash(id, version, name, city, balance, since)) FROM read_parquet(?)"
    return [*counts, *duckdb.execute(query, [[file.removeprefix("file://") for file in files]]).fetchall()[0]]


def main() -> None:
    parser = arguments(__doc__, repeats=3)
    parser.add_argument("--scale", type=float, default=1, help="share of the full size")
    args = parser.parse_args()
    rows = round(ROWS * args.scale)
    data, races = dataset(f"merge-{rows}", partial(generate, rows)), {}
    with tempfile.TemporaryDirectory(prefix="merge-", dir=DATA) as folder:
        lake = Path(folder)
        for number, spread in enumerate(SPREADS):
            contenders = [
                Contender(
                    name,
                    module(jobs.__name__, job, lake, data / f"{number}.parquet"),
                    prepare=partial(reset, job, data, lake),
                    examine=partial(examine, job, lake),
                )
                for job, name in NAMES.items()
            ]
            races[spread] = race(contenders, args.repeats, memory=True)
    peaks = "; ".join(
        f"{name}: {max(results[name].peak_bytes for results in races.values()) / 1e6:,.0f} MB"
        for name in NAMES.values()
    )
    text = comparison(races, NAMES["delta"], f"{rows // 100:,} changes into {rows:,} rows, in {FILES} files")
    publish(
        "merge", f"{text} Peak memory, with a cap of {jobs.MEMORY_MB:,} MB for Wayang: {peaks}.", args.write
    )


main()
