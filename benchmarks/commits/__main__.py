"""Appends one row at a time, each under a run key of its own, and maintains the table every so often.

Upkeep keeps the versions since the upkeep before, as a weekly one with the default of seven days does.
With `--every` above `--commits` there is none.
"""

import statistics
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from pyiceberg.catalog.sql import SqlCatalog

from benchmarks.harness import BenchmarkError, arguments, publish, table
from wayang_airflow import PlanBuilder, WayangContext, col, count
from wayang_airflow.api.context import session_of
from wayang_airflow.core.task_runs import TaskContext, TaskRun

_A_DAY = 288
#: Commits around each measuring point, of which the median counts.
_SAMPLE = 9


class Lake:
    def __init__(self, kind: str, folder: Path) -> None:
        self._kind, self.folder = kind, folder / "lake"
        self._address: tuple[Any, ...] = (str(self.folder),) if kind == "delta" else ("warehouse", "marts.t")
        catalog = {"conn_type": "iceberg", "host": f"sqlite:///{folder}/catalog.db"}
        self._connections = {"warehouse": {**catalog, "extra": {"warehouse": str(self.folder)}}}
        self._settings = {"wayang.core.platforms": "local"}
        self._open_address = self._address
        if kind == "iceberg":
            opened = SqlCatalog("warehouse", uri=catalog["host"], warehouse=f"file://{self.folder}")
            self._open_address = (opened, *self._address[1:])

    def commit(self, number: int, is_timed: bool = True) -> None:
        """As a task does that runs every five minutes.

        One that is not timed leaves the same table, but opens no catalog and keeps no history of its job.
        """
        day = str(date(2024, 1, 1) + timedelta(number // _A_DAY))
        run = TaskRun("default", "dag", "task", f"scheduled__{day}T{number}", day=day, period=str(number))
        own = {"wayang.core.run-key": run.run_key, "wayang.core.history.enabled": str(is_timed).lower()}
        with WayangContext(self._settings | own, self._connections) as context:
            session_of(context).attempt.tasks[run.run_key] = TaskContext(run)
            rows = PlanBuilder(context).load_collection([{"id": number}])
            getattr(rows, f"write_{self._kind}_table")(*(self._address if is_timed else self._open_address))

    def maintain(self, keep_last: int) -> None:
        with WayangContext(self._settings, self._connections) as context:
            handle = getattr(PlanBuilder(context), f"{self._kind}_table")(*self._address)
            handle.compact()
            handle.expire(timedelta(), keep_last)
            handle.remove_orphans(timedelta())

    def check(self, commits: int) -> None:
        with WayangContext(self._settings, self._connections) as context:
            rows = getattr(PlanBuilder(context), f"read_{self._kind}_table")(*self._address)
            [found] = rows.agg(rows=count(), total=col("id").sum()).collect()
        if tuple(found) != (commits, sum(range(commits))):
            raise BenchmarkError(f"After {commits} commits, the {self._kind} table holds {found}")

    def metadata_bytes(self) -> int:
        files = (path for path in self.folder.rglob("*") if path.is_file())
        return sum(path.stat().st_size for path in files if not path.name.startswith("w1-"))


def measure(kind: str, commits: int, every: int, keep_last: int) -> list[str]:
    seconds, upkeep, most = [], [0.0], 0
    with tempfile.TemporaryDirectory() as folder:
        lake = Lake(kind, Path(folder))
        for number in range(commits + _SAMPLE):
            started = time.process_time()
            lake.commit(number, is_timed=number < 2 * _SAMPLE or number >= commits - _SAMPLE)
            seconds.append(time.process_time() - started)
            if (number + 1) % every == 0:
                most, started = max(most, lake.metadata_bytes()), time.process_time()
                lake.maintain(keep_last)
                upkeep.append(time.process_time() - started)
        lake.check(len(seconds))
        size = lake.metadata_bytes()

    def around(first: int) -> float:
        return statistics.median(seconds[first : first + _SAMPLE]) * 1000

    tenth = around(9 - _SAMPLE // 2)
    later = [around(commits - _SAMPLE), around(commits)]
    return [
        kind.capitalize(),
        f"{tenth:.0f} ms",
        *(f"{each:.0f} ms ({each / tenth:.1f}×)" for each in later),
        f"{upkeep[-1]:.1f} s",
        f"{max(most, size) / 1e6:.1f} MB",
        f"{size / 1e6:.1f} MB",
    ]


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--commits", type=int, default=5000)
    parser.add_argument("--every", type=int, default=100, help="commits between two upkeeps")
    parser.add_argument("--keep-last", type=int, help="versions that upkeep keeps; by default, --every")
    parser.add_argument("--formats", nargs="+", choices=["iceberg", "delta"], default=["iceberg", "delta"])
    options = parser.parse_args()
    kept = options.keep_last or options.every
    header = [
        "Format",
        "10th commit",
        "Before the last upkeep",
        "After it",
        "That upkeep",
        "Most metadata",
        "At the end",
    ]
    lines = [measure(kind, options.commits, options.every, kept) for kind in options.formats]
    method = (
        f"CPU time of {options.commits:,} one-row appends to a local table, as medians of {_SAMPLE} commits. "
        f"Upkeep ran after every {options.every:,}, and kept {kept:,} versions. "
        "Metadata is all but the data files."
    )
    publish("commits", f"{table(header, lines)}\n\n{method}", options.write)
