"""Tries at a commit that other writers may get in ahead of."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from typing import TypeVar

from wayang_airflow.core.cancellation import Cancellation
from wayang_airflow.core.errors import StorageError

T = TypeVar("T")

MOST_RACES = 200
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 2.0


class Overtaken(StorageError):
    """Another run has committed what this job was planned on. If it still can, the job starts again."""


def until_won(
    commit: Callable[[], T | None], plan_again: Callable[[], object], target: str, cancellation: Cancellation
) -> T:
    """`commit` gives None when another writer was first."""
    for race in range(MOST_RACES):
        cancellation.check()
        if (outcome := commit()) is not None:
            return outcome
        time.sleep(random.uniform(0, min(_FIRST_PAUSE_SECONDS * 2**race, _LONGEST_PAUSE_SECONDS)))
        plan_again()
    raise StorageError(
        f"Other writers committed to {target} first, {MOST_RACES} times. Nothing was changed. "
        "Run the job again, with fewer writers at once."
    )
