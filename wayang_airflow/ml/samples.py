"""Reads experience lines."""

from __future__ import annotations

import functools
import hashlib
import re
from dataclasses import dataclass

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import DataError
from wayang_airflow.execution.history.experience import newest_contents
from wayang_airflow.optimizer import outline
from wayang_airflow.optimizer.outline import Node
from wayang_airflow.storage.stores import UrlLike, display_url

#: Training reads the newest runs only, which bounds its time and follows changes to the machines.
MOST_SAMPLES = 5000
FEWEST_SAMPLES = 2

_MOST_BYTES = 32 << 20
_MILLISECONDS = re.compile(r"[0-9]{1,12}(\.[0-9]{1,20})?")


@dataclass(frozen=True)
class TrainingSample:
    """One run."""

    logical: tuple[Node, ...]
    nodes: tuple[Node, ...]
    milliseconds: float

    @functools.cached_property
    def job(self) -> str:
        """A digest of what all runs of one job share, whatever their sizes."""
        shape = [(node.kind, node.children, node.complexity) for node in self.logical]
        return hashlib.sha256(repr(shape).encode()).hexdigest()[:12]

    @property
    def formula_ms(self) -> float:
        return sum(node.engine_ms + node.function_ms for node in self.nodes)


def parse_line(line: str) -> TrainingSample:
    """Raises ValueError with what is wrong."""
    parts = line.strip().split(":")
    if len(parts) != 3:
        raise ValueError("it is not <plan>:<plan with choices>:<milliseconds>")
    if not _MILLISECONDS.fullmatch(parts[2]):
        raise ValueError("its time is not a number of milliseconds")
    logical, nodes = (tuple(outline.from_text(part)) for part in parts[:2])
    if nodes[0].kind != outline.STARTUP:
        raise ValueError("its second plan holds no choices")
    return TrainingSample(logical, nodes, float(parts[2]))


def read_samples(url: UrlLike, env: JobEnvironment) -> tuple[list[TrainingSample], list[str]]:
    """The newest runs, and what is wrong with each line that is not one."""
    contents = newest_contents(url, env, MOST_SAMPLES, _MOST_BYTES)
    lines = [line for content in contents for line in content.decode("utf-8-sig", "replace").split("\n")]
    samples, faults = [], []
    for number, line in [pair for pair in enumerate(lines, 1) if pair[1].strip()][-MOST_SAMPLES:]:
        try:
            samples.append(parse_line(line))
        except ValueError as error:
            faults.append(f"line {number}: {error}")
    if len(faults) > len(samples):
        raise DataError(
            f"{display_url(url)} is not an experience log of this release: {len(faults):,} of its lines "
            f"cannot be read, such as {faults[0]}. Name the file that wayang.ml.experience.file names."
        )
    if len(samples) < FEWEST_SAMPLES:
        raise DataError(
            f"{display_url(url)} holds the experience of {len(samples)} runs, and training needs at least "
            f"{FEWEST_SAMPLES} to hold some out. Log more runs first."
        )
    return samples, faults
