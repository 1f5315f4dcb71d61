"""Each job at a usual size and at ten times it, and eight capped jobs at once."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import (
    BenchmarkError,
    Contender,
    Result,
    arguments,
    dataset,
    module,
    publish,
    race,
    table,
)
from benchmarks.scale.jobs import TASK_MEMORY

JOBS = "benchmarks.scale.jobs"
USUAL = {"rows": 10_000_000, "files": 1_000, "partitions": 365, "columns": 200, "operators": 200}
_ROWS_A_FILE = 5_000_000


def generate(job: str, size: int, folder: Path) -> None:
    if job == "rows":
        for start in range(0, size, _ROWS_A_FILE):
            pq.write_table(
                pa.table({"n": np.arange(start, start + _ROWS_A_FILE)}), folder / f"{start}.parquet"
            )
    elif job == "files":
        for number in range(size):
            pq.write_table(pa.table({"n": [number] * 100}), folder / f"{number}.parquet")
    elif job == "columns":
        pq.write_table(
            pa.table({f"c{n}": np.arange(n, n + 10_000) for n in range(size)}), folder / "wide.parquet"
        )


def contender(job: str, size: int, data: str | None = None) -> Contender:
    folder = dataset(f"scale-{data or job}-{size}", partial(generate, data or job, size))
    return Contender(f"{job} {size}", module(JOBS, job, size, folder))


def growth(job: str, repeats: int) -> list[str]:
    sizes = USUAL[job], 10 * USUAL[job]
    usual, large = race([contender(job, size) for size in sizes], repeats, same=None, memory=True).values()
    if (usual.answer, large.answer) != sizes:
        raise BenchmarkError(f"{job} answered {usual.answer} and {large.answer}")
    before, after = usual.peak_bytes / 1e6, large.peak_bytes / 1e6
    return [
        job.capitalize(),
        f"{sizes[0]:,} → {sizes[1]:,}",
        f"{usual.seconds:.2f} → {large.seconds:.2f} s ({large.seconds / usual.seconds:.1f}×)",
        f"{before:,.0f} → {after:,.0f} MB ({after / before:.1f}×)",
    ]


def eight_at_once() -> str:
    size = USUAL["rows"]
    task = contender("capped_task", size, data="rows")

    def run(_: object) -> Result:
        return race([task], 1)[task.name]

    alone = run(None).answer
    with ThreadPoolExecutor(8) as threads:
        answers = [result.answer for result in threads.map(run, range(8))]
    if {answer["groups"] for answer in answers} != {size}:
        raise BenchmarkError(f"The capped tasks answered {answers}")
    peak = max(answer["peak_bytes"] for answer in answers)
    return (
        f"Eight jobs at once, each with {size:,} groups, one thread and {TASK_MEMORY / 1e6:.0f} MB: "
        f"the largest process peaked at {peak / 1e6:.0f} MB ({peak / TASK_MEMORY:.2f}× its cap). "
        f"Alone, one used {alone['cores']:.2f} cores."
    )


if __name__ == "__main__":
    options = arguments(__doc__, repeats=1).parse_args()
    lines = [growth(job, options.repeats) for job in USUAL]
    publish(
        "scale",
        f"{table(['What grows', 'Size', 'Time', 'Peak memory'], lines)}\n\n{eight_at_once()}",
        options.write,
    )
