"""Shows that a long job is alive: a bar in a terminal, a calm line now and then in a log."""

from __future__ import annotations

import logging
import shutil
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TextIO

from wayang_airflow.execution.explain.listeners import JobListener

if TYPE_CHECKING:
    from wayang_airflow.execution.explain.explanation import Explanation

log = logging.getLogger("wayang_airflow")

_BAR_AFTER_SECONDS = 2
_BAR_WIDTH = 20
_FIRST_LINE_SECONDS = 15
_LONGEST_SILENCE_SECONDS = 120
_CLEAR_LINE = "\r\x1b[K"


@dataclass
class _Watch:
    started: float
    next_line: float = _FIRST_LINE_SECONDS


class ProgressListener(JobListener):
    """Says nothing of a short job. Progress is time against the estimate, and stages done."""

    def __init__(self, stream: TextIO | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        self._stream = stream
        self._clock = clock
        #: By thread, since a job reports from the one that started it.
        self._watches: dict[int, _Watch] = {}
        self._bar_shown = False
        self._lock = threading.Lock()

    def on_planned(self, explanation: Explanation) -> None:
        self._watches.setdefault(threading.get_ident(), _Watch(self._clock()))

    def on_progress(self, explanation: Explanation) -> None:
        watch = self._watches.setdefault(threading.get_ident(), _Watch(self._clock()))
        seconds = self._clock() - watch.started
        stream = self._stream or sys.stderr
        if stream is not None and stream.isatty():
            if seconds >= _BAR_AFTER_SECONDS:
                self._draw(stream, explanation.to_dict(), seconds)
        elif seconds >= watch.next_line:
            watch.next_line = seconds + min(seconds, _LONGEST_SILENCE_SECONDS)
            log.info("%s", _describe(explanation.to_dict(), seconds))

    def on_finished(self, explanation: Explanation) -> None:
        self._watches.pop(threading.get_ident(), None)
        with self._lock:
            if self._bar_shown:
                print(_CLEAR_LINE, end="", file=self._stream or sys.stderr, flush=True)
                self._bar_shown = False

    def _draw(self, stream: TextIO, job: dict[str, Any], seconds: float) -> None:
        expected = (job.get("estimated_ms") or 0) / 1000
        if seconds < expected:
            bar = "#" * int(_BAR_WIDTH * seconds / expected)
        else:  # past the estimate nobody knows how much is left, so the bar only shows life
            bar = " " * (int(seconds) % (_BAR_WIDTH - 2)) + "<=>"
        text = "".join(filter(str.isprintable, f"[{bar:<{_BAR_WIDTH}}] {_describe(job, seconds)}"))
        with self._lock:
            print(
                _CLEAR_LINE + text[: shutil.get_terminal_size().columns - 1], end="", file=stream, flush=True
            )
            self._bar_shown = True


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
