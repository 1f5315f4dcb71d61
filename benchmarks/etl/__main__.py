"""Times everyday ETL jobs as cold processes, each beside its fastest peer, and compares the answers."""

from __future__ import annotations

import functools
import json
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks import harness
from benchmarks.etl.answers import digest
from benchmarks.etl.common import PROPERTIES, S3
from benchmarks.etl.data import input_of
from benchmarks.etl.jobs import GROUPS, Job
from benchmarks.etl.slow_s3 import SlowS3, slow_s3
from benchmarks.harness import DATA, Contender, Result

_POLARS_LIMITS = (
    "CONCURRENCY_BUDGET",
    "MAX_CONCURRENT_SCANS",
    "NUM_READERS_PRE_INIT",
    "ROW_GROUP_PREFETCH_SIZE",
)
#: The module with each contender's programs, and its environment.
_CONTENDERS: dict[str, tuple[str, dict[str, str]]] = {
    "Wayang": ("ours", {}),
    "Wayang on Spark": ("ours", {PROPERTIES: json.dumps({"wayang.core.platforms": "spark"})}),
    "Wayang in a task": ("ours", {PROPERTIES: json.dumps({"wayang.core.run-key": "benchmark"})}),
    "Polars": ("in_polars", {}),
    "Polars, tuned": ("in_polars", {f"POLARS_{limit}": "128" for limit in _POLARS_LIMITS}),
    "DuckDB": ("in_duckdb", {}),
    "PySpark": ("in_pyspark", {}),
    **{name: ("peers", {}) for name in ("PyIceberg", "deltalake", "PyArrow")},
}
_NEAR = 3


def main() -> None:
    names = [name for jobs in GROUPS.values() for name in jobs]
    parser = harness.arguments(__doc__, repeats=3)
    parser.add_argument(
        "--scale", type=float, default=1, help="the rows, as a multiple of those in the titles"
    )
    parser.add_argument(
        "--jobs", nargs="+", choices=[*GROUPS, *names], default=list(GROUPS), metavar="GROUP_OR_JOB"
    )
    parser.add_argument("--peers", type=int, help="race only this many, the usually fastest first")
    parser.add_argument("--data-only", action="store_true", help="make the inputs, and stop")
    args = parser.parse_args()
    DATA.mkdir(exist_ok=True)
    failures = []
    with slow_s3(DATA) as s3:
        for group, jobs in GROUPS.items():
            chosen = [job for name, job in jobs.items() if {group, name} & set(args.jobs)]
            for job in chosen:
                input_of(job.source, args.scale)
            races = {}
            for job in [] if args.data_only else chosen:
                try:
                    races[job] = _race(job, s3, args.scale, args.repeats, args.peers)
                except harness.BenchmarkError as error:
                    failures.append(f"{job.title}: {error}")
            if races:
                is_whole = len(races) == len(jobs) and args.peers != 0
                harness.publish(f"etl-{group}-sf{args.scale:g}", _report(races), args.write and is_whole)
    sys.exit("\n\n".join(failures) or 0)


def _race(job: Job, s3: SlowS3, scale: float, repeats: int, peers: int | None) -> dict[str, Result]:
    print(job.title, file=sys.stderr)
    source = input_of(job.source, scale)
    with tempfile.TemporaryDirectory(prefix="etl-out-", dir=DATA) as folder:
        target = Path(folder, "run", job.target)
        places: list[object] = [
            scale if job.program == "from_dicts" else source,
            *[target] * bool(job.target),
        ]
        env = {"AWS_EC2_METADATA_DISABLED": "true"}
        if job.on_s3:
            places[-1] = f"s3://{(target if job.target else source).relative_to(DATA)}"
            env[S3] = json.dumps({"connection": s3.connection, "storage_options": s3.storage_options})

        def examine(printed: dict[str, Any]) -> dict[str, Any]:
            rows = digest(target, source) if job.target else printed["rows"]
            return {**printed, "rows": rows, "requests": len(s3.traffic().requests)}

        contenders = [
            Contender(
                name,
                harness.module(
                    "benchmarks.etl.contender", job.package + _CONTENDERS[name][0], job.program, *places
                ),
                env={**env, **_CONTENDERS[name][1]},
                prepare=functools.partial(_reset, job, source, target),
                examine=examine,
            )
            for name in (job.ours, *job.peers[:peers])
        ]
        return harness.race(contenders, repeats, same=lambda a, b: harness.agree(a["rows"], b["rows"]))


def _reset(job: Job, source: Path, target: Path) -> None:
    folder = target.parent if job.target else target
    if folder.exists():
        shutil.rmtree(folder)
    (target if target.suffix == ".iceberg" else folder).mkdir(parents=True)
    if job.program == "upsert":
        shutil.copytree(source.with_name("table"), target, copy_function=os.link)


def _report(races: Mapping[Job, Mapping[str, Result]]) -> str:
    rows, ratios, near = [], [], 0
    for job, results in races.items():
        ours, *peers = results.items()
        name, peer = min(peers or [ours], key=lambda contender: contender[1].seconds)
        both = ours[1].answer, peer.answer
        ratios.append(ours[1].seconds / peer.seconds)
        estimate = both[0]["estimated_ms"] / both[0]["running_ms"]
        near += 1 / _NEAR <= estimate <= _NEAR
        rows.append(
            [
                job.title,
                f"{ours[1].seconds:.2f} s",
                f"{name} {peer.seconds:.2f} s",
                f"{ratios[-1]:.2f}",
                " / ".join(f"{answer['cpu_seconds']:.1f}" for answer in both) * (name != "PySpark"),
                " / ".join(f"{answer['peak_bytes'] / 1e6:,.0f}" for answer in both) * (name != "PySpark"),
                " / ".join(f"{answer['requests']:,}" for answer in both) * job.on_s3,
                f"{estimate:.2f}",
            ]
        )
    rows.append(["Geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}", "", "", "", ""])
    header = ["Job", "Wayang", "Fastest peer", "Ratio", "CPU, s", "Peak, MB", "Requests", "Estimate"]
    return (
        f"{harness.table(header, rows)}\n\nMedians of whole cold processes. Pairs are ours, then the peer's. "
        f"Estimate is the first run's estimate over the time after planning: within {_NEAR} times in "
        f"{near} of {len(races)}."
    )


if __name__ == "__main__":
    main()
