"""Round trips that reads and writes wait for, one after another: `python -m benchmarks.etl.round_trips`."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.etl.slow_s3 import SlowS3, Traffic, slow_s3
from benchmarks.harness import BenchmarkError, table
from tests.support.catalogs import IcebergTable
from tests.support.deletes import POSITION_IDS, commit_deletes, with_ids
from wayang_airflow import Configuration, PlanBuilder, Record, WayangContext, col
from wayang_airflow.core.connections import Connections
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.storage.tables.iceberg.file_io import StoreAccess

URL = "s3://lake@lake/t"
# Long enough for a loaded machine to send its next request.
_QUIET_SECONDS = 0.15

#: How to read a column "n" of what was laid out, and the sum of its values.
Read = tuple[Callable[[PlanBuilder], Any], int]


def _files(s3: SlowS3, count: int, rows: Callable[[int], pa.Table]) -> list[Path]:
    folder = s3.folder / "lake/t"
    folder.mkdir()
    paths = [folder / f"{number:05}.parquet" for number in range(count)]
    for number, path in enumerate(paths):
        pq.write_table(rows(number), path)
    return paths


def small_files(s3: SlowS3, count: int = 1000) -> Read:
    _files(s3, count, lambda number: pa.table({"n": [number]}))
    return (lambda plan: plan.read_parquet(URL)), sum(range(count))


def text_files(s3: SlowS3, count: int = 200) -> Read:
    folder = s3.folder / "lake/t"
    folder.mkdir()
    for number in range(count):
        (folder / f"{number}.txt").write_text(f"{number}\n")
    return (lambda plan: plan.read_text_file(URL).map(lambda line: Record(n=int(line)))), sum(range(count))


def nested_files(s3: SlowS3, count: int = 40) -> Read:
    """Too large to be fetched whole, and not for an engine's own reader."""
    numbers = np.arange(200_000)
    rows = pa.table({"s": pa.StructArray.from_arrays([numbers], ["n"])})
    _files(s3, count, lambda _: rows)
    total = count * sum(range(len(numbers)))
    return (lambda plan: plan.read_parquet(URL).select(n=col("s").struct.field("n"))), total


def long_delta_log(s3: SlowS3, commits: int = 43_000) -> Read:
    """Its last checkpoint is 60 commits old."""
    folder = s3.folder / "lake/t"
    deltalake.write_deltalake(folder, pa.table({"n": [7]}))
    deltalake.DeltaTable(folder).create_checkpoint()
    log, checkpoint = folder / "_delta_log", commits - 60
    (log / f"{0:020}.checkpoint.parquet").rename(log / f"{checkpoint:020}.checkpoint.parquet")
    (log / "_last_checkpoint").write_text(json.dumps({"version": checkpoint, "size": 3}))
    for version in range(1, commits):
        (log / f"{version:020}.json").write_text('{"commitInfo":{}}')
    return (lambda plan: plan.read_delta_table(URL)), 7


def _iceberg(s3: SlowS3, count: int, delete: Callable[[IcebergTable, int, str], None]) -> Read:
    """File k holds 2k and 2k + 1, and `delete` takes out the first."""
    made = IcebergTable(s3.folder)
    access = StoreAccess(JobEnvironment(connections=Connections({"aws_default": s3.connection})))
    made.properties.update(warehouse="s3://lake/warehouse", **access.properties())
    paths = _files(s3, count, lambda number: pa.table({"n": [2 * number, 2 * number + 1]}))
    urls = [f"s3://lake/t/{path.name}" for path in paths]
    with made.create(pa.schema({"n": pa.int64()})).transaction() as transaction:
        transaction.add_files(urls)
    for number, url in enumerate(urls):
        delete(made, number, url)
    metadata = made.load().metadata_location.replace("s3://", "s3://lake@")
    made.close()
    return (lambda plan: plan.read_iceberg_table(None, metadata)), count * count


def equality_deletes(s3: SlowS3, count: int = 30) -> Read:
    return _iceberg(s3, count, lambda made, k, _: commit_deletes(made, with_ids([1], n=[2 * k]), [], [1]))


def position_deletes(s3: SlowS3, count: int = 30) -> Read:
    def delete(made: IcebergTable, _: int, url: str) -> None:
        positions = with_ids(POSITION_IDS, file_path=[url], pos=[0])
        commit_deletes(made, positions, references=[{"referenced_data_file": url}])

    return _iceberg(s3, count, delete)


def traffic_of(lay_out: Callable[[SlowS3], Read], folder: Path) -> Traffic:
    (folder / "lake").mkdir()
    with slow_s3(folder, 0) as s3:
        read, expected = lay_out(s3)
    settings = Configuration({"wayang.core.platforms": "local"})
    with slow_s3(folder, _QUIET_SECONDS, in_rounds=True) as s3:
        with WayangContext(settings, {"lake": s3.connection}) as context:
            [found] = read(PlanBuilder(context)).agg(n=col("n").sum()).collect()
        if found.n != expected:
            raise BenchmarkError(f"The sum is {expected}, but {found.n} was found.")
        return s3.traffic()


READS = {
    "1,000 small Parquet files": small_files,
    "200 small text files": text_files,
    "A struct in 40 larger Parquet files": nested_files,
    "Delta with 43,000 commits": long_delta_log,
    "Iceberg: 30 data files under 30 equality-delete files": equality_deletes,
    "Iceberg: 30 data files, each with a position-delete file": position_deletes,
}


def _write(plan: PlanBuilder, kind: str, rows: dict[str, Any], **options: Any) -> None:
    data = plan.load_collection(pa.table(rows))
    if kind == "Iceberg":
        data.write_iceberg_table("catalog", "marts.t", partition_by="p", **options)
    else:
        (data.write_delta_table if kind == "Delta" else data.write_parquet)(URL, partition_by="p", **options)


#: The options of a write of the row (p=0, n=0), where each partition p has the rows n=-1 and n=p + 1.
WRITES: dict[str, dict[str, Any]] = {
    "Append one row": {"mode": "append"},
    "Upsert one row": {"mode": "upsert", "keys": "n"},
    "Overwrite where the partition decides": {"mode": "overwrite", "where": col("p") % 2 == 0},
    "Overwrite some rows of each file": {"mode": "overwrite", "where": col("n") <= 0},
}


def traffic_of_write(kind: str, options: dict[str, Any], folder: Path, files: int = 100) -> Traffic:
    """Under a run key, as in a task. A catalog's calls are not counted."""
    (folder / "lake").mkdir()
    catalog = {"conn_type": "iceberg", "host": f"sqlite:///{folder}/catalog.db", "extra": {"warehouse": URL}}

    def write(s3: SlowS3, run: str, rows: dict[str, Any], **options: Any) -> Traffic:
        settings = {"wayang.core.platforms": "local", "wayang.core.run-key": run}
        with WayangContext(settings, {"lake": s3.connection, "catalog": catalog}) as context:
            _write(PlanBuilder(context), kind, rows, **options)
        return s3.traffic()

    with slow_s3(folder, 0) as s3:
        write(s3, "first", {"p": [*range(files)] * 2, "n": [-1] * files + [*range(1, files + 1)]})
    with slow_s3(folder, _QUIET_SECONDS, in_rounds=True) as s3:
        return write(s3, "second", {"p": [0], "n": [0]}, **options)


def main() -> None:
    jobs = {name: partial(traffic_of, lay_out) for name, lay_out in READS.items()}
    for kind in ("Iceberg", "Delta", "Folder"):
        for name, options in WRITES.items():
            if kind != "Folder" or options["mode"] == "append":
                jobs[f"{kind} of 100 files: {name.lower()}"] = partial(traffic_of_write, kind, options)
    rows = []
    for name, job in jobs.items():
        with tempfile.TemporaryDirectory() as folder:
            traffic = job(Path(folder))
        rows.append([name, f"{len(traffic.requests):,}", str(traffic.round_trips)])
    print(table(["Operation", "Requests", "In sequence"], rows))


if __name__ == "__main__":
    main()
