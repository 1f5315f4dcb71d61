"""The cores, memory and disk that one call of a writer may use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.machine import job_memory, job_threads

# Of the job's memory. The engine that gives the rows runs meanwhile.
_MEMORY_SHARE = 0.25
_LEAST_MEMORY = 16 << 20
ROW_GROUP_BYTES = 32 << 20
_MOST_HELD = 256 << 20


@dataclass(frozen=True)
class WriteResources:
    """The defaults are those of a Spark task, whose neighbours use the other cores."""

    threads: int = 1
    memory: int = 192 << 20
    spill_directory: str | None = None
    largest_piece: int = ROW_GROUP_BYTES

    @classmethod
    def of(cls, env: JobEnvironment, largest_piece: int = ROW_GROUP_BYTES) -> WriteResources:
        memory = max(int(job_memory(env.configuration) * _MEMORY_SHARE), _LEAST_MEMORY)
        return cls(job_threads(env.configuration), memory, env.scratch_directory(), largest_piece)

    def __reduce__(self) -> tuple[Any, ...]:
        """This machine's cores and memory say nothing of the process that unpickles it."""
        default = WriteResources()
        return WriteResources, (default.threads, default.memory, self.spill_directory, self.largest_piece)

    @property
    def piece_bytes(self) -> int:
        """The rows that a thread takes at once."""
        return min(self.memory // 8, self.largest_piece)

    @property
    def busy_threads(self) -> int:
        """As many as there is memory for."""
        return min(self.threads, self.memory // 4 // self.piece_bytes)

    @property
    def held_bytes(self) -> int:
        """The rows that wait for more of their partition."""
        return min(self.memory // 3, _MOST_HELD)
