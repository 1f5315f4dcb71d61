"""Shows that a long job is alive: a bar in a terminal, a calm line now and then in a log."""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TextIO

from wayang_airflow.execution.explain.listeners import JobListener

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

    from wayang_airflow.execution.explain.explanation import Explanation

log = logging.getLogger("wayang_airflow")

_BAR_AFTER_SECONDS = 2
_FIRST_LINE_SECONDS = 15
_LONGEST_SILENCE_SECONDS = 120


@dataclass
class _Watch:
    started: float
    next_line: float = _FIRST_LINE_SECONDS
    bar: TaskID | None = None


class ProgressListener(JobListener):
    """Says nothing of a short job. Progress is time against the estimate, and stages done."""

    def __init__(self, stream: TextIO | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        self._stream = stream
        self._clock = clock
        #: By thread, since a job reports from the one that started it.
        self._watches: dict[int, _Watch] = {}
        #: Shown while any job has a bar.
        self._bars: Progress | None = None
        self._lock = threading.Lock()

    def on_planned(self, explanation: Explanation) -> None:
        self._watches.setdefault(threading.get_ident(), _Watch(self._clock()))

    def on_progress(self, explanation: Explanation) -> None:
        watch = self._watches.setdefault(threading.get_ident(), _Watch(self._clock()))
        seconds = self._clock() - watch.started
        stream = self._stream or sys.stderr
        if stream is not None and stream.isatty():
            if seconds >= _BAR_AFTER_SECONDS:
                self._draw(watch, stream, explanation.to_dict(), seconds)
        elif seconds >= watch.next_line:
            watch.next_line = seconds + min(seconds, _LONGEST_SILENCE_SECONDS)
            log.info("%s", _describe(explanation.to_dict(), seconds))

    def on_finished(self, explanation: Explanation) -> None:
        watch = self._watches.pop(threading.get_ident(), None)
        with self._lock:
            if watch is not None and watch.bar is not None and self._bars is not None:
                self._bars.remove_task(watch.bar)
                if not self._bars.tasks:
                    self._bars.stop()
                    self._bars = None

    def _draw(self, watch: _Watch, stream: TextIO, job: dict[str, Any], seconds: float) -> None:
        expected = (job.get("estimated_ms") or 0) / 1000
        text = "".join(filter(str.isprintable, _describe(job, seconds)))
        with self._lock:
            self._bars = bars = self._bars or _start_bars(stream)
            if watch.bar is not None:
                bars.remove_task(watch.bar)  # rich cannot take a task's total back
            # Past the estimate nobody knows how much is left, so the bar only shows life.
            watch.bar = bars.add_task(
                text, total=expected if seconds < expected else None, completed=int(seconds)
            )


def _start_bars(stream: TextIO) -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    bars = Progress(
        BarColumn(bar_width=20),
        TextColumn("{task.description}", markup=False),
        console=Console(file=stream),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bars.start()
    return bars


def _describe(job: dict[str, Any], seconds: float) -> str:
    parts = [f"{job['job']}: {_duration(seconds)}"]
    if job["platforms"]:
        parts[0] += f" on {' and '.join(job['platforms'])}"
    if expected := (job.get("estimated_ms") or 0) / 1000:
        parts.append(f"{'about' if seconds < expected else 'longer than the'} {_duration(expected)} expected")
    if done := sum(bool(stage["elapsed_ms"]) for stage in job.get("stages", ())):
        parts.append(f"{done} {'stage' if done == 1 else 'stages'} done")
    return ", ".join(parts)


def _duration(seconds: float) -> str:
    minutes, rest = divmod(max(1, round(seconds)), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"
