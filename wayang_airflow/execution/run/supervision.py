"""Runs engine work on a thread of its own, so that the calling thread stays free to stop it.

A signal handler runs only between Python steps of the main thread, and engines swallow what it raises.
"""

from __future__ import annotations

import contextvars
import ctypes
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from wayang_airflow.core.cancellation import Cancellation
from wayang_airflow.core.errors import CancelledError

T = TypeVar("T")

_POLL_SECONDS = 0.1
_PROGRESS_SECONDS = 1.0
_POLITE_SECONDS = 1.0
_PATIENCE_SECONDS = 4.0


def supervised(work: Callable[[], T], cancellation: Cancellation, on_progress: Callable[[], None]) -> T:
    results: list[T] = []
    errors: list[BaseException] = []
    finished = threading.Event()

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        finally:
            finished.set()

    worker = threading.Thread(
        target=contextvars.copy_context().run, args=(run,), name="wayang-job", daemon=True
    )
    worker.start()
    try:
        reported = time.monotonic()
        while not finished.wait(_POLL_SECONDS):
            cancellation.check()
            if time.monotonic() - reported >= _PROGRESS_SECONDS:
                reported = time.monotonic()
                on_progress()
    except BaseException as error:
        _stop(worker, finished, cancellation, type(error).__name__)
        raise
    if errors:
        cancellation.check()  # an interrupted engine raises whatever it likes
        raise errors.pop()
    return results[0]


def _stop(
    worker: threading.Thread, finished: threading.Event, cancellation: Cancellation, reason: str
) -> None:
    started, is_forced = time.monotonic(), False
    while not finished.is_set() and (waited := time.monotonic() - started) < _PATIENCE_SECONDS:
        cancellation.cancel(reason)
        if waited > _POLITE_SECONDS and not is_forced and worker.ident is not None:
            # A user's function checks no flag, so it gets an exception, as it would from Ctrl-C.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(worker.ident), ctypes.py_object(CancelledError)
            )
            is_forced = True
        finished.wait(_POLL_SECONDS)
