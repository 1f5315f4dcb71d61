"""Deals faults out over the sinks, and checks what each leaves."""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import random
import tempfile
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.faults import injection as faults, targets
from benchmarks.faults.injection import Fault, Pace, Trial
from benchmarks.faults.jobs import Job, Outcome, Runner
from benchmarks.faults.places import Servers
from benchmarks.faults.targets import COLUMNS, Row, Target

ROWS = 300
PARTS = ("a", "b", "c")
# Spark's jobs are long, and need the cores.
_POLL_PAUSE_SECONDS = {"local": 0.02, "spark": 0.2}

#: A kind of target, and where it lies.
Sink = tuple[type[Target], str]
_FILES = (targets.CsvFile, targets.ParquetFolder, targets.Iceberg, targets.Delta)
_DISK = [(kind, "disk") for kind in _FILES]
_STORES = [*itertools.product(_FILES, ("s3", "azure", "gcs")), (targets.Iceberg, "rest")]
_POSTGRES = [(targets.Postgres, "disk"), (targets.IcebergInPostgres, "disk")]
_ALL = [*_DISK, *_STORES, *_POSTGRES, (targets.Sqlite, "disk")]
_NEAR = [*_DISK, _POSTGRES[0], (targets.Sqlite, "disk")]
_COMMITS_BY_HTTP = [
    (kind, place) for kind, place in _STORES if kind is not targets.Iceberg or place == "rest"
]
_ON_SPARK = [(targets.ParquetFolder, "s3"), (targets.Iceberg, "disk"), (targets.Delta, "gcs"), _POSTGRES[0]]


@dataclass(frozen=True)
class Kind:
    title: str
    fault: Fault
    sinks: Sequence[Sink]
    #: How many of 300 faults are of this kind.
    share: int
    platform: str = "local"


KINDS = [
    Kind("Task killed", faults.kill_task, _ALL, 40),
    Kind("Task killed in its commit", faults.kill_task_in_commit, _ALL, 40),
    Kind("Pool process killed", faults.kill_pool_process, _NEAR, 12),
    Kind("Spill disk full", faults.fill_spill_disk, _NEAR, 12),
    Kind("Target disk full", faults.fill_target_disk, [*_DISK, (targets.Sqlite, "disk")], 15),
    Kind("Database connection dropped", faults.drop_connection, _POSTGRES, 24),
    Kind("Database's reply to the commit lost", faults.drop_reply_to_commit, _POSTGRES, 12),
    Kind("Store throttles", faults.throttle, _STORES, 20),
    Kind("Store answers 500", faults.answer_500, _STORES, 26),
    Kind("Store stalls", faults.stall, _STORES, 20),
    Kind("Store's replies cut short", faults.cut_reply, _STORES, 26),
    Kind("Store's reply to the commit lost", faults.lose_reply_to_commit, _COMMITS_BY_HTTP, 30),
    Kind("Executor killed", faults.kill_executor, _ON_SPARK, 8, "spark"),
    Kind("Store answers 500", faults.answer_500, _ON_SPARK[::2], 4, "spark"),
    Kind("Store's replies cut short", faults.cut_reply, _ON_SPARK[::2], 6, "spark"),
    Kind("Database connection dropped", faults.drop_connection, _POSTGRES[:1], 3, "spark"),
    Kind("Task killed in its commit", faults.kill_task_in_commit, _ON_SPARK[:3], 2, "spark"),
]


@dataclass
class Result:
    kind: Kind
    where: str
    landed: bool
    #: How the harmed job ended.
    outcome: Outcome
    polls: int
    problems: list[str]


@dataclass
class Series:
    """A target lives through many faults, so later ones meet a history."""

    target: Target
    rows: list[Row] = field(default_factory=list)
    paces: dict[str, Pace] = field(default_factory=dict)
    #: The files that failed runs have left and that nobody has rerun. They wait for upkeep.
    orphans: set[str] = field(default_factory=set)
    #: Of a target that takes landed files: its mode, and the rows of each file.
    mode: str | None = None
    files: list[list[Row]] = field(default_factory=list)


@dataclass(frozen=True)
class Step:
    title: str
    harmed: Job
    recovery: Callable[[], Job]
    #: What the target holds after each of the two.
    between: list[Row]
    new: list[Row]
    is_rerun: bool = True


def deal(kinds: Sequence[Kind], count: int, seed: int) -> list[tuple[Kind, Sink]]:
    """`count` faults in proportion to the shares. A kind meets all its sinks before it meets one again."""
    chance, total, dealt, before = random.Random(seed), sum(kind.share for kind in kinds), [], 0
    for kind in kinds:
        number = (before + kind.share) * count // total - before * count // total
        before += kind.share
        sinks = itertools.cycle(chance.sample(kind.sinks, len(kind.sinks)))
        dealt += [(kind, sink) for sink in itertools.islice(sinks, number)]
    chance.shuffle(dealt)
    return sorted(dealt, key=lambda each: each[0].platform)


def applied(mode: str, old: list[Row], new: list[Row]) -> list[Row]:
    ids, parts = {row[0] for row in new}, {row[1] for row in new}
    kept = {
        "append": old,
        "overwrite": [],
        "overwrite_partitions": [row for row in old if row[1] not in parts],
        "upsert": [row for row in old if row[0] not in ids],
    }[mode]
    return sorted(kept + new)


class Campaign:
    def __init__(self, servers: Servers, seed: int) -> None:
        self._servers, self._seed = servers, seed
        self._series: dict[Sink, Series] = {}
        self._runners: dict[str, Runner] = {}
        self.runs = itertools.count(1)

    def run(self, number: int, kind: Kind, sink: Sink) -> Result:
        chance, platform = random.Random(f"{self._seed}-{number}"), kind.platform
        if sink not in self._series:
            self._series[sink] = Series(sink[0](self._servers, sink[1]))
        series = self._series[sink]
        target, problems = series.target, []
        if platform not in series.paces:
            self._measure(series, platform, chance)
        step = self.step(series, platform, chance)
        states = [series.rows, step.between, step.new]
        with _polling(target, states, _POLL_PAUSE_SECONDS[platform], problems) as polls:
            outcome, landed = kind.fault(
                Trial(self._runner(platform), step.harmed, target, series.paces[platform], chance)
            )
            if outcome.status == "succeeded" and (found := sorted(target.read())) != step.between:
                problems.append(f"The harmed job reported success: {_difference(found, step.between)}")
            rerun = self._unharmed(series, platform, step.recovery())
        if outcome.status == "crashed":
            problems.append(f"The harmed job ended badly: {outcome.message}")
        if rerun.status != "succeeded":
            problems.append(f"The rerun {rerun.status}: {rerun.message}")
        elif (found := sorted(target.read())) != step.new:
            problems.append(f"After the rerun: {_difference(found, step.new)}")
        elif not step.is_rerun:
            series.orphans.update(target.litter())
        elif litter := sorted(self.litter(target) - series.orphans):
            problems.append(f"The rerun left {litter[:3]}")
        series.rows = step.new
        if problems or self.is_spent(series):
            del self._series[sink]
        where = f"{sink[0].__name__} on {sink[1]}, {step.title}"
        return Result(kind, where, landed, outcome, len(polls), problems)

    def litter(self, target: Target) -> set[str]:
        return set(target.litter())

    def is_spent(self, series: Series) -> bool:
        return False

    def step(self, series: Series, platform: str, chance: random.Random) -> Step:
        mode, run = chance.choice(series.target.modes), next(self.runs)
        first = _new_rows(mode, series.rows, run, chance)
        # The rerun's rows differ, so that any which the first attempt left would show.
        second = [(id, part, value + "again") for id, part, value in first]
        job = functools.partial(self.job, series.target, platform, mode, run)
        between, new = (applied(mode, series.rows, rows) for rows in (first, second))
        return Step(mode, job(first), lambda: job(second), between, new)

    def _measure(self, series: Series, platform: str, chance: random.Random) -> None:
        """On a twin, so that the first fault meets a target that does not exist yet."""
        twin = Series(type(series.target)(self._servers, series.target.place.name))
        for run in itertools.islice(self.runs, 1 if self._runner(platform).is_warm else 2):
            job = self.job(twin.target, platform, "overwrite", run, _new_rows("overwrite", [], run, chance))
            outcome = self._unharmed(twin, platform, job)
            assert outcome.status == "succeeded", outcome.message
        series.paces[platform] = twin.paces[platform]

    def _unharmed(self, series: Series, platform: str, job: Job) -> Outcome:
        proxies, runner = series.target.place.proxies, self._runner(platform)
        line = self._servers.line if (type(series.target), "disk") in _POSTGRES else None
        for proxy in proxies:
            proxy.requests.clear()
        was_warm, messages = runner.is_warm, line.messages if line else 0
        outcome = runner.run(job)
        has_written = outcome.status == "succeeded" and "commit" in outcome.marks
        if has_written and (was_warm or platform not in series.paces):
            start, commit, end = (outcome.marks[mark] for mark in ("start", "commit", "end"))
            requests = sum(len(proxy.requests) for proxy in proxies)
            series.paces[platform] = Pace(
                end - start, end - commit, requests, line.messages - messages if line else 0
            )
        return outcome

    def _runner(self, platform: str) -> Runner:
        if platform not in self._runners:
            if platform == "spark":
                _ = self._servers.spark_master  # started first, so that it stops last
            self._runners[platform] = Runner()
            self._servers.callback(self._runners[platform].close)
        return self._runners[platform]

    def job(
        self, target: Target, platform: str, mode: str, run: int, rows: list[Row], key: str = "source.parquet"
    ) -> Job:
        place = self._servers.place("disk") if target.place.name == "rest" else target.place
        content = io.BytesIO()
        pq.write_table(pa.table(dict(zip(COLUMNS, zip(*rows)))), content, row_group_size=ROWS // 3)
        place.put(key, content.getvalue())
        properties = {
            "wayang.core.platforms": platform,
            "wayang.core.run-key": f"run {run}",
            "wayang.core.history.url": str(self._servers.subfolder("history")),
            "wayang.local.threads": 2,
            "wayang.local.spill-directory": str(self._servers.subfolder("spill")),
            **({"spark.master": self._servers.spark_master} if platform == "spark" else {}),
        }
        source = f"{place.url}/{key}"
        return Job(
            source, target.method, target.arguments, target.options(mode), target.connections, properties
        )


def _new_rows(mode: str, old: list[Row], run: int, chance: random.Random) -> list[Row]:
    known = [row[0] for row in chance.sample(old, min(len(old), ROWS // 2))] if mode == "upsert" else []
    ids, parts = [*known, *range(run * ROWS, (run + 1) * ROWS - len(known))], chance.sample(PARTS, 2)
    return [(id, chance.choice(parts), f"run {run} row {chance.getrandbits(32):x}") for id in ids]


def _difference(found: list[Row], wanted: list[Row]) -> str:
    surplus, missing = Counter(found) - Counter(wanted), Counter(wanted) - Counter(found)
    return f"{surplus.total()} rows too many {[*surplus][:1]}, {missing.total()} missing {[*missing][:1]}"


@contextlib.contextmanager
def _polling(
    target: Target, states: list[list[Row]], pause: float, problems: list[str]
) -> Iterator[list[int]]:
    """Reads throughout the block. Each read must give one of `states`, and never an earlier one again."""
    seen: list[int] = []
    over = threading.Event()

    def poll() -> None:
        try:
            while not over.is_set():
                if (rows := target.poll()) is not None:
                    rows, latest = sorted(rows), seen[-1] if seen else 0
                    if rows not in states[latest:]:
                        problems.append(f"A reader saw half a write: {_difference(rows, states[latest])}")
                        return
                    seen.append(states.index(rows, latest))
                over.wait(pause)
        except Exception:
            problems.append(f"The polling reader failed: {traceback.format_exc()}")

    reader = threading.Thread(target=poll)
    reader.start()
    try:
        yield seen
    finally:
        over.set()
        reader.join()


def run_faults(
    dealt: Sequence[tuple[Kind, Sink]], seed: int, jobs: type[Campaign] = Campaign
) -> Iterator[Result]:
    with tempfile.TemporaryDirectory(prefix="faults-") as folder, Servers(Path(folder)) as servers:
        campaign = jobs(servers, seed)
        for number, (kind, sink) in enumerate(dealt):
            yield campaign.run(number, kind, sink)
