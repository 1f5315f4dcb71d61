"""Faults in jobs that take landed files with `only_new`, apply them by key, or refresh a copy of them."""

from __future__ import annotations

import dataclasses
import itertools
import random
from collections.abc import Sequence

from benchmarks.faults import targets
from benchmarks.faults.campaign import KINDS, PARTS, ROWS, Campaign, Series, Step
from benchmarks.faults.targets import Row
from wayang_airflow import col

#: The `part` of an event that deletes its key. Its `value`, which orders the events, ends in its part.
_GONE = "gone"
_FEED = {"keys": ["id"], "sequence_by": "value", "delete_when": col("value").str.ends_with(_GONE)}
_OPTIONS = {"upsert": _FEED, "scd2": _FEED, "insert_new": {"keys": ["id"]}, "delete": {"keys": ["id"]}}
#: A target is replaced after so many files, so that each mode meets new and old ones.
_FILES_A_TARGET = 8

CHANGE_KINDS = [
    dataclasses.replace(kind, sinks=[sink for sink in kind.sinks if sink[0] is not targets.CsvFile])
    for kind in KINDS
]


def _versions(events: Sequence[Row]) -> list[Row]:
    """Each with the value at which it ends."""
    found = []
    for _, own in itertools.groupby(sorted(events, key=lambda e: (e[0], e[2])), lambda e: e[0]):
        firsts = [next(same) for _, same in itertools.groupby(own, lambda e: e[1])]
        ends = [event[2] for event in firsts[1:]] + [""]
        found += [(*event, end) for event, end in zip(firsts, ends) if event[1] != _GONE]
    return found


def _applied(mode: str, old: list[Row], new: list[Row], events: list[Row]) -> list[Row]:
    if mode in ("upsert", "scd2"):
        versions = _versions(events)
        latest = {event[0]: event for event in sorted(events, key=lambda e: e[2])}.values()
        return sorted(versions if mode == "scd2" else (event for event in latest if event[1] != _GONE))
    held, named = {row[0] for row in old}, {row[0] for row in new}
    if mode == "delete":
        return [row for row in old if row[0] not in named]
    return sorted(old + [row for row in new if mode != "insert_new" or row[0] not in held])


class Changes(Campaign):
    """A failed run is followed by its rerun, or else by the next run, which must take what was left."""

    def litter(self, target: targets.Target) -> set[str]:
        """A rerun that finds nothing to do leaves the marker of a dead write to upkeep."""
        return {key for key in target.litter() if "/_wayang/w1-" not in key}

    def is_spent(self, series: Series) -> bool:
        return len(series.files) == _FILES_A_TARGET

    def step(self, series: Series, platform: str, chance: random.Random) -> Step:
        target, run = series.target, next(self.runs)
        modes = ["append", *["refresh"] * (not isinstance(target, targets.Database))]
        modes += ["upsert", "scd2", "insert_new"] * 2 * ("upsert" in target.modes)
        mode = series.mode = series.mode or chance.choice(modes)
        if mode == "insert_new" and series.rows and chance.random() < 0.4:
            mode = "delete"
        parts = [*PARTS, _GONE] if mode in ("upsert", "scd2") else PARTS
        drawn = zip(chance.sample(range(2 * ROWS), ROWS), chance.choices(parts, k=ROWS))
        series.files.append([(id, part, f"{chance.getrandbits(64):016x} {part}") for id, part in drawn])
        new = _applied(mode, series.rows, series.files[-1], [*itertools.chain(*series.files)])
        landing = f"{target.name}-landing/"
        landed = self.job(target, platform, "append", run, series.files[-1], f"{landing}{run}.parquet")
        job = dataclasses.replace(
            landed,
            source=landed.source.rpartition("/")[0] + "/",
            only_new=mode != "refresh",
            options={**landed.options, "mode": mode, **_OPTIONS.get(mode, {})},
        )
        if chance.random() < 0.5:
            return Step(f"{mode}, rerun", job, lambda: job, new, new)
        later = dataclasses.replace(job, properties={**job.properties, "wayang.core.run-key": f"after {run}"})
        return Step(f"{mode}, next run", job, lambda: later, new, new, is_rerun=False)
