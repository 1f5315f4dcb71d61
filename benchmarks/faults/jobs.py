"""The process that runs the jobs. It is forked from a parent that has imported everything, so it is cheap."""

from __future__ import annotations

import multiprocessing
import os
import resource
import time
import traceback
from dataclasses import dataclass, field
from typing import Any

# Each child imports the main script again, which under pytest imports pytest.
_WARM = [__name__, f"{__package__}.warm", "pytest"]
_LONGEST_JOB_SECONDS = 300


@dataclass(frozen=True)
class Job:
    """Reads the Parquet files at `source` and calls the sink `method`."""

    source: str
    method: str
    arguments: tuple
    options: dict
    connections: dict
    properties: dict
    only_new: bool = False
    #: Passes the rows through a Python function that takes this long for each.
    seconds_a_row: float = 0
    #: A file that this function touches, to show that it has begun.
    sign: str = os.devnull
    #: Inflates the rows on their way, so that this engine spills: "python" or "duckdb".
    spills: str | None = None
    #: No file may grow past this.
    file_bytes: int = resource.RLIM_INFINITY


@dataclass
class Outcome:
    #: "succeeded", "failed" (with a WayangError), "crashed" (with anything else) or "killed".
    status: str = "killed"
    message: str = ""
    #: When each of "start", "commit" and "end" was reached.
    marks: dict[str, float] = field(default_factory=dict)


class Runner:
    """Runs one job at a time, in a process that is replaced when it has been killed."""

    def __init__(self) -> None:
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(_WARM)
        self.process: Any = None

    @property
    def is_warm(self) -> bool:
        return self.process is not None and self.process.is_alive()

    def run(self, job: Job, outcome: Outcome | None = None) -> Outcome:
        """Other threads may follow the job in `outcome.marks`."""
        outcome = outcome or Outcome()
        if not self.is_warm:
            self._pipe, theirs = self._context.Pipe()
            self.process = self._context.Process(target=_serve, args=(theirs,))
            self.process.start()
            theirs.close()
        self._pipe.send(job)
        while "end" not in outcome.marks:
            if not self._pipe.poll(_LONGEST_JOB_SECONDS):
                outcome.status, outcome.message = "crashed", "The job hangs."
                self.process.kill()
            try:
                mark, moment, *result = self._pipe.recv()
            except (EOFError, ConnectionError):
                self.process.join()
                break
            outcome.status, outcome.message = result or (outcome.status, "")
            outcome.marks.setdefault(mark, moment)
        return outcome

    def close(self) -> None:
        if self.is_warm:
            self._pipe.close()
            self.process.join(10)
            self.process.kill()


def _serve(pipe: Any) -> None:
    from wayang_airflow import WayangError
    from wayang_airflow.execution.run.results import Writes
    from wayang_airflow.storage.stores import failures

    for descriptor in (1, 2):  # a limit on files' sizes must not hit a log
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    failures._FIRST_PAUSE_SECONDS = 0.001
    commit = Writes.commit

    def marked_commit(*arguments: Any) -> Any:
        pipe.send(("commit", time.monotonic()))
        return commit(*arguments)

    Writes.commit = marked_commit
    session = None
    while True:
        try:
            job = pipe.recv()
        except EOFError:
            return session and session.stop()
        if "spark.master" in job.properties and session is None:
            session = _start_spark(job.properties["spark.master"])
        pipe.send(("start", time.monotonic()))
        resource.setrlimit(resource.RLIMIT_FSIZE, (job.file_bytes, resource.RLIM_INFINITY))
        try:
            _run(job)
            result = "succeeded", ""
        except WayangError as error:
            result = "failed", f"{type(error).__name__}: {error}"
        except Exception:
            result = "crashed", traceback.format_exc()
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        pipe.send(("end", time.monotonic(), *result))


def _start_spark(master: str) -> Any:
    from tests.support.spark import QUICK
    from wayang_airflow.platforms.spark import jvm
    from wayang_airflow.platforms.spark.settings import with_sql_settings

    quick = {**QUICK, "spark.executor.extraJavaOptions": QUICK["spark.driver.extraJavaOptions"]}
    quick.pop(
        "spark.python.unix.domain.socket.enabled", None
    )  # an executor's folder is too deep for a socket
    return jvm.start_session(master, with_sql_settings(quick))


def _run(job: Job) -> None:
    import pyarrow as pa

    from wayang_airflow import Configuration, PlanBuilder, WayangContext, col, lit

    pause, sign = job.seconds_a_row, job.sign
    with WayangContext(Configuration(job.properties), job.connections) as context:
        plan = PlanBuilder(context)
        rows = plan.read_parquet(job.source, only_new=job.only_new)
        if pause:
            rows = rows.filter(lambda row: not (time.sleep(pause) or open(sign, "a").close()))
        if job.spills == "python":
            padded = rows.map(lambda row: (row, os.urandom(1) * 200_000))
            rows = padded.sort(lambda pair: hash(pair[0].value)).map(lambda pair: pair[0])
        elif job.spills == "duckdb":
            copies = plan.load_collection(pa.table({"one": [1] * 10_000, "copy": range(10_000)}))
            many = rows.with_columns(one=lit(1)).join_records(copies, on="one").distinct()
            rows = many.group_by("id", "part", "value").agg(copy=col("copy").sum()).drop("copy")
        getattr(rows, job.method)(*job.arguments, **job.options)
