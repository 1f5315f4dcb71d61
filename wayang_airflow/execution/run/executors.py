"""The executors of one job, and the data that they keep for it."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from itertools import chain
from typing import Any

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import LimitError
from wayang_airflow.core.properties.base import Property
from wayang_airflow.plan.operators import Held, Operator
from wayang_airflow.platforms.base import Conversion, Data, Executor, Measurements, Platform, platform_of


class Copies(dict[str, Data]):
    """One stage's result by channel. It is released when no plan refers to it any more."""

    def __init__(self, data: Data) -> None:
        super().__init__({data.channel: data})
        self.all = [data]
        #: The elements as a list, once a broadcast has asked for them.
        self.elements: list[Any] | None = None

    def add(self, data: Data) -> None:
        self[data.channel] = data
        self.all.append(data)


class Executors:
    """Starts each platform when it is first needed."""

    def __init__(self, env: JobEnvironment, platforms: Sequence[Platform]) -> None:
        self._env = env
        self._platforms = {platform.name: platform for platform in platforms}
        self._unwanted: list[list[Data]] = []

    def of(self, channel: str) -> Executor:
        platform = self._platforms[platform_of(channel)]
        return self._env.job_resources.get(
            ("executor", platform.name), lambda: platform.start(self._env), lambda executor: executor.close()
        )

    def is_started(self, name: str) -> bool:
        return ("executor", name) in self._env.job_resources

    def take_measurements(self) -> Measurements:
        measured = Measurements()
        for name in filter(self.is_started, self._platforms):
            measured.update(self.of(name).take_measurements())
        return measured

    def convert(self, data: Data, step: Conversion) -> Data:
        source, target = self.of(step.source), self.of(step.target)
        if source is target:
            return source.convert(data, step.target)
        return target.load(source.batches(data), data, step.target)

    def hold(self, op: Operator, kept: Data) -> Held:
        assert kept.rows is not None
        copies = Copies(kept)
        # The collector may run on any thread, in the middle of anything, so it only takes note.
        weakref.finalize(copies, self._unwanted.append, copies.all)
        return Held(copies, kept.rows, id=op.id, hints=op.hints, inferred=kept.type, ordered=kept.ordered)

    def release_unwanted(self) -> None:
        while self._unwanted:
            for data in self._unwanted.pop():
                self.of(data.channel).release(data)

    def list_of(self, held: Held, limit: Property[int], what: str) -> list[Any]:
        """Kept elements in the calling process."""
        copies = held.copies
        assert isinstance(copies, Copies)
        if copies.elements is None:
            check_limit(held.rows, limit, self._env, what)
            data = copies.all[0]
            copies.elements = list(chain.from_iterable(self.of(data.channel).elements(data)))
        return copies.elements


def check_limit(amount: int, limit: Property[int], env: JobEnvironment, what: str) -> None:
    most = limit.read(env.configuration)
    if amount > most:
        raise LimitError(f"{what} goes past the limit of {most:,}. Make it smaller, or raise {limit.key}.")
