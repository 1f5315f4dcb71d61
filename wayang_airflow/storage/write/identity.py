"""Which run and attempt wrote a file, in a form that fits in its name."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment

RERUN_HINT = (
    "A rerun replaces its own output when both runs have the same run key: "
    'run_key="{{ ds }}" on a task, or the property wayang.core.run-key in a script.'
)

_NO_RUN = "0" * 20
# "w1" is the version of this spelling.
_TAG = re.compile(r"w1-([0-9a-f]{20})-([0-9a-f]{20})(?![0-9a-f])")


@dataclass(frozen=True)
class RunIdentity:
    #: A hash of the run key; zeros when there is none.
    run: str
    #: Of two attempts, the later has the greater text.
    order: str

    @classmethod
    def of(cls, env: JobEnvironment) -> RunIdentity:
        key = env.run_key
        order = f"{env.attempt.started_ns:016x}{_digest(env.attempt.id)[:4]}"
        return cls(_NO_RUN if key is None else _digest(key)[:20], order)

    @classmethod
    def of_key(cls, run_key: str) -> RunIdentity:
        """The run alone, before any attempt."""
        return cls(_digest(run_key)[:20], "")

    @classmethod
    def parse(cls, path: str) -> RunIdentity | None:
        """The identity in a file's name, or None when it is not one of ours."""
        match = _TAG.search(path.rpartition("/")[2])
        return cls(match[1], match[2]) if match else None

    @property
    def tag(self) -> str:
        return f"w1-{self.run}-{self.order}"

    def without_key(self) -> RunIdentity:
        return RunIdentity(_NO_RUN, self.order)

    @property
    def has_key(self) -> bool:
        return self.run != _NO_RUN

    def supersedes(self, other: RunIdentity | None) -> bool:
        """Whether `other` is an earlier attempt of this run. Writes with no run key belong to no run."""
        return other is not None and self.has_key and other.run == self.run and other.order < self.order


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
