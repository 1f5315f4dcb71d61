"""Times contenders as whole cold processes, checks their answers, and writes tables into the docs.

A contender is a command. It prints its answer as the last line of JSON on its standard output:
`print(json.dumps(answer, default=str))`. It need not import this module.
"""

from __future__ import annotations

import argparse
import compileall
import json
import math
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("BENCHMARK_DATA") or ROOT / ".bench").resolve()
PAGE = ROOT / "docs" / "benchmarks.md"
_SAMPLE_SECONDS = 0.05


class BenchmarkError(Exception):
    """A contender failed, or gave another answer."""


@dataclass(frozen=True)
class Contender:
    name: str
    command: Sequence[str]
    #: At most this many runs, for a slow peer.
    repeats: int | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    #: Called before each run, and not timed.
    prepare: Callable[[], object] | None = None
    #: Makes the answer from what a run printed, as by reading what it wrote. Not timed.
    examine: Callable[[Any], Any] = lambda printed: printed


@dataclass
class Result:
    #: One for each run.
    times: list[float] = field(default_factory=list)
    answers: list[Any] = field(default_factory=list)
    #: The greatest resident memory of the whole process tree, if it was asked for.
    peak_bytes: int = 0

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)

    @property
    def answer(self) -> Any:
        return self.answers[-1]


def module(name: str, *args: object) -> list[str]:
    """The command for `python -m name args...`."""
    return [sys.executable, "-m", name, *map(str, args)]


def arguments(description: str | None, repeats: int = 5) -> argparse.ArgumentParser:
    """The options that every benchmark has. Add your own, then call `parse_args`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--repeats", type=int, default=repeats, help="runs of each contender")
    parser.add_argument("--no-write", dest="write", action="store_false", help="leave the docs as they are")
    return parser


def dataset(name: str, generate: Callable[[Path], object]) -> Path:
    """The folder `name` in DATA. If it is missing, `generate` fills an empty one, which gets that name."""
    folder = DATA / name
    if not folder.exists():
        DATA.mkdir(exist_ok=True)
        unfinished = Path(tempfile.mkdtemp(prefix=f".{name}-", dir=DATA))
        try:
            generate(unfinished)
            unfinished.rename(folder)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
    return folder


def agree(ours: Any, theirs: Any, tolerance: float = 1e-9) -> bool:
    """Equal JSON values, with numbers equal to a relative tolerance."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(agree(ours[key], theirs[key], tolerance) for key in ours)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(agree(a, b, tolerance) for a, b in zip(ours, theirs))
    if {type(ours), type(theirs)} in ({float}, {float, int}):
        return math.isclose(ours, theirs, rel_tol=tolerance)
    return bool(ours == theirs)


def race(
    contenders: Iterable[Contender],
    repeats: int,
    *,
    same: Callable[[Any, Any], bool] | None = agree,
    memory: bool = False,
) -> dict[str, Result]:
    """Runs the contenders in turn, `repeats` times over. Every answer must be the `same` as the first one."""
    contenders = list(contenders)
    # Installed libraries have their bytecode, so ours gets it too.
    for package in ("wayang_airflow", "benchmarks"):
        compileall.compile_dir(ROOT / package, quiet=2)
    results = {contender.name: Result() for contender in contenders}
    for turn in range(repeats):
        for contender in contenders:
            if turn < (contender.repeats or repeats):
                result = results[contender.name]
                _run(contender, result, memory)
                print(f"{contender.name}: {result.times[-1]:.2f} s", file=sys.stderr, flush=True)
                expected = results[contenders[0].name].answers[0]
                if same is not None and not same(expected, result.answer):
                    raise BenchmarkError(
                        f"{contender.name} answered {str(result.answer)[:600]}, "
                        f"but {contenders[0].name} answered {str(expected)[:600]}"
                    )
    return results


def _run(contender: Contender, result: Result, memory: bool) -> None:
    if contender.prepare is not None:
        contender.prepare()
    with tempfile.TemporaryDirectory() as home:
        # An empty home: no run learns from an earlier one.
        env = {**os.environ, "WAYANG_HOME": home, "SPARK_LOCAL_IP": "127.0.0.1", **contender.env}
        # Files, not pipes: a JVM that outlives its parent would hold a pipe open.
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            started = time.perf_counter()
            process = subprocess.Popen(contender.command, cwd=ROOT, env=env, stdout=output, stderr=errors)
            watcher = threading.Thread(target=_watch_memory, args=(process, result), daemon=True)
            if memory:
                watcher.start()
            status = process.wait()
            result.times.append(time.perf_counter() - started)
            if memory:
                watcher.join()
            output.seek(0)
            errors.seek(0)
            lines = output.read().strip().splitlines()
            if status or not lines:
                what = f"ended with status {status}" if status else "printed no answer"
                raise BenchmarkError(f"{contender.name} {what}:\n{errors.read()[-4000:]}")
    result.answers.append(contender.examine(json.loads(lines[-1])))


def _watch_memory(process: subprocess.Popen[bytes], result: Result) -> None:
    while process.returncode is None:
        total = 0
        # Any of them may end while we look.
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(process.pid)
            for member in [root, *root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    total += member.memory_info().rss
        result.peak_bytes = max(result.peak_bytes, total)
        time.sleep(_SAMPLE_SECONDS)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Markdown, with all columns but the first aligned right."""
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def comparison(races: Mapping[str, Mapping[str, Result]], ours: str, first_column: str = "Job") -> str:
    """A row for each race: median seconds, and each peer's time as a multiple of ours."""
    names = list(dict.fromkeys([ours, *(name for results in races.values() for name in results)]))

    def cells(seconds: Mapping[str, float]) -> list[str]:
        shown = {name: f"{value:.2f} s ({value / seconds[ours]:.2f}×)" for name, value in seconds.items()}
        return [f"{seconds[ours]:.2f} s", *(shown.get(name, "") for name in names[1:])]

    medians = {job: {name: r.seconds for name, r in results.items()} for job, results in races.items()}
    rows = [[job, *cells(seconds)] for job, seconds in medians.items()]
    if len(rows) > 1:
        everywhere = [name for name in names if all(name in seconds for seconds in medians.values())]
        means = {name: statistics.geometric_mean(s[name] for s in medians.values()) for name in everywhere}
        rows.append(["Geometric mean", *cells(means)])
    note = f"Medians of whole cold processes. In brackets, the time as a multiple of that of {ours}."
    return f"{table([first_column, *names], rows)}\n\n{note}"


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (
        f"{cores} cores of {found[1] if found else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB of memory, Python {platform.python_version()}"
    )


def publish(name: str, text: str, write: bool = True, page: Path = PAGE) -> None:
    """Prints `text` with the command and hardware, and puts it between the page's markers for `name`."""
    spec = sys.modules["__main__"].__spec__
    command = " ".join(["python -m", spec.name.removesuffix(".__main__") if spec else name, *sys.argv[1:]])
    body = f"{text.strip()}\n\n`{command}` on {hardware()}."
    print(body)
    if write:
        start, end = f"<!-- {name}: start -->", f"<!-- {name}: end -->"
        before, found, rest = (page.read_text() if page.exists() else "# Benchmarks\n").partition(start)
        if found and end not in rest:
            raise BenchmarkError(f"{page} has {start} but no {end}. Put it back.")
        after = rest.partition(end)[2] if found else "\n"
        page.write_text(f"{before.rstrip()}\n\n{start}\n{body}\n{end}{after}")
