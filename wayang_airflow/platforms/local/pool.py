"""Spreads slow Python functions over the worker's cores.

Steps start in this process and are timed. They move to other processes once they have shown that their
work outweighs the cost of sending rows there, and go on from the row that they had reached.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import islice
from typing import TYPE_CHECKING

from wayang_airflow.core import machine
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import DataError
from wayang_airflow.core.properties import local
from wayang_airflow.platforms.rows.steps import RowStep, run_fused, run_opened, run_steps
from wayang_airflow.types.batches import BATCH_ROWS, Batch

if TYPE_CHECKING:
    from wayang_airflow.platforms.local.pool_processes import Processes, Reply

# Long enough to hide a round trip, and short enough that the last chunk keeps no core waiting.
_CHUNK_SECONDS = 0.04
# Starting the processes takes about this long, so they pay only for work that has lasted as long already.
_START_SECONDS = 0.3
# Sending a row there and back is two pickles and two unpickles, of which we time one pickle each way.
_LEAST_GAIN = 4
_BYTES_A_PROCESS = 256 << 20


class Pool:
    def __init__(self, env: JobEnvironment) -> None:
        self._env = env
        settings = env.configuration
        fitting = machine.job_memory(settings) // _BYTES_A_PROCESS
        self._size = min(machine.job_threads(settings), fitting) if local.POOL.read(settings) else 1
        self._processes: Processes | None = None

    def run(self, steps: Sequence[RowStep], batches: Iterable[Batch]) -> Iterator[Batch]:
        return run_steps(steps, batches, self._run_timed if self._size > 1 else run_fused)

    def close(self) -> None:
        if self._processes is not None:
            self._processes.close()

    def _run_timed(self, steps: Sequence[RowStep], batches: Iterable[Batch]) -> Iterator[Batch]:
        if not steps:
            yield from batches
            return
        here = _Here(steps, batches)
        next_look = _START_SECONDS if self._processes is None else _CHUNK_SECONDS
        for chunk in here.chunks:
            yield from here.run(chunk)
            if here.seconds > next_look:
                next_look = here.seconds * 4
                if here.is_worth_sending(chunk):
                    break
        else:
            return
        task = yield from self._try_to_send(steps, here)
        if task is not None:
            yield from self._run_elsewhere(task, here)
        for chunk in here.chunks:
            yield from here.run(chunk)

    def _try_to_send(self, steps: Sequence[RowStep], here: _Here) -> Generator[Batch, None, int | None]:
        """Gives the number under which the processes know the steps, or None if they are to stay here."""
        from wayang_airflow.platforms.local.pool_processes import Processes, captured_state
        from wayang_airflow.translate.analysis.effects import captured_change
        from wayang_airflow.translate.analysis.memory import deciding_memory

        for step in steps:
            function = getattr(getattr(step, "function", None), "function", None)
            if change := captured_change(function):
                return self._stay(f"It changes {change}, which other processes would not share.")
            if memory := deciding_memory(function):
                return self._stay(f"Its answers depend on {memory}, which other processes would not share.")
        try:
            before = captured_state(steps)
        except DataError as error:
            return self._stay(error)
        for chunk in islice(here.chunks, 1):
            yield from here.run(chunk)
        try:
            if captured_state(steps) != before:
                return self._stay("It changes a value outside itself, which other processes would not share.")
            self._processes = self._processes or Processes(self._size, self._env)
            return self._processes.learn(steps)
        except DataError as error:
            return self._stay(error)

    def _stay(self, why: object) -> int | None:
        self._env.warn(f"A slow function uses only one core. {why}")
        return None

    def _run_elsewhere(self, task: int, here: _Here) -> Iterator[Batch]:
        assert self._processes is not None
        processes = self._processes
        # In order: what was sent, or a chunk that cannot travel and waits for its turn here.
        waiting: deque[Future[bytes] | Batch] = deque()

        def oldest() -> Iterable[Batch]:
            entry = waiting.popleft()
            return here.run(entry) if isinstance(entry, list) else here.absorb(processes.result(entry))

        try:
            for chunk in here.chunks:
                waiting.append(processes.submit(task, chunk) or chunk)
                if len(waiting) > 2 * self._size:
                    yield from oldest()
            while waiting:
                yield from oldest()
        finally:
            processes.forget(task, [entry for entry in waiting if isinstance(entry, Future)])


class _Here:
    """Runs steps in this process, and cuts their input into chunks of a steady duration."""

    def __init__(self, steps: Sequence[RowStep], batches: Iterable[Batch]) -> None:
        self._steps, self._transforms = steps, [step.open() for step in steps]
        self._chunk_rows = 16
        # The least of several, since a pause of the collector or the machine makes any function look slow.
        self._seconds_a_row: deque[float] = deque(maxlen=3)
        self._last_rows = 0
        self._last_output: Batch = []
        self.seconds = 0.0
        self.chunks = self._cut(batches)

    def run(self, chunk: Batch) -> Iterator[Batch]:
        seconds, rows, started = 0.0, 0, time.perf_counter()
        for batch in run_opened(self._steps, self._transforms, [chunk]):
            seconds += time.perf_counter() - started
            self._last_output, rows = batch[:64], rows + len(batch)
            yield batch
            started = time.perf_counter()
        self._last_rows = rows
        self._took(len(chunk), seconds + time.perf_counter() - started)

    def absorb(self, reply: Reply) -> list[Batch]:
        for step, (calls, rows, seconds) in zip(self._steps, reply.by_step):
            step.calls += calls
            step.rows += rows
            step.seconds += seconds
        self._took(reply.input_rows, reply.seconds)
        return reply.batches

    def is_worth_sending(self, last_chunk: Batch) -> bool:
        back = (
            _seconds_to_pickle(self._last_output) * self._last_rows / len(last_chunk)
            if self._last_rows
            else 0
        )
        return min(self._seconds_a_row) > _LEAST_GAIN * (_seconds_to_pickle(last_chunk[:64]) + back)

    def _took(self, rows: int, seconds: float) -> None:
        self.seconds += seconds
        self._seconds_a_row.append(seconds / rows)
        steady = int(rows * _CHUNK_SECONDS / max(seconds, 1e-9))
        self._chunk_rows = max(1, min(steady, self._chunk_rows * 8, BATCH_ROWS))

    def _cut(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            start = 0
            while start < len(batch):
                chunk = batch[start : start + self._chunk_rows]
                start += len(chunk)
                yield chunk


def _seconds_to_pickle(sample: Batch) -> float:
    """For each element. Infinite for those that cannot be pickled, and so must stay here."""
    from wayang_airflow.platforms.local.pool_processes import pickled

    started = time.perf_counter()
    if pickled(sample) is None:
        return float("inf")
    return (time.perf_counter() - started) / max(len(sample), 1)
