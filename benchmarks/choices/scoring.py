"""Turns the measurements into tables."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping
from typing import Any

from benchmarks.harness import table

Measured = Mapping[str, Any]

_METHOD = """\
A small worker beside a larger cluster: `wayang.local.threads` is 1, and a 2-core Spark and a PostgreSQL
are already running on the same machine. Contenders take turns in one process. Times are medians, from
building the plan to its collected result or its commit. A forced plan more than a quarter slower than the
best one runs once, and a quick case up to seven times. A run is right when its own time is within 10% or
0.3 s of the best in its row, so chance can make a miss of the very plan that was best, above all without
the 0.3 s. No job has a hint, and none is used in calibration or training. The three cost models rank the
same candidates from the same row counts and function times; their error is the geometric mean of the
factor between estimated and measured time, over every forced plan."""


def best(case: Measured) -> float:
    return min(*case["forced"].values(), case["first"][0], case["second"][0])


def is_right(seconds: float, case: Measured, allowance: float = 0.3) -> bool:
    return seconds <= max(best(case) * 1.1, best(case) + allowance)


def winner(case: Measured) -> str:
    return min(case["forced"], key=case["forced"].get)


def report(cases: Mapping[str, Measured], overheads: Measured | None) -> str:
    rows = _score_rows(cases) + (_overhead_rows(overheads) if overheads else [])
    details = [
        [
            name,
            *(_seconds(case["forced"].get(platform)) for platform in ("local", "spark", "postgres")),
            ", ".join(f"{_seconds(s)} {p}" for p, s in case["forced"].items() if "+" in p),
            *(
                f"{_seconds(s)} {p}{'' if is_right(s, case) else ' (miss)'}"
                for s, p in (case["first"], case["second"])
            ),
        ]
        for name, case in cases.items()
    ]
    header = ["Case", "local", "spark", "postgres", "Mixed", "First run", "Second run"]
    return "\n\n".join([_METHOD, table(["Measure", "Result", "Target"], rows), table(header, details)])


def _score_rows(cases: Mapping[str, Measured]) -> list[list[str]]:
    def share(is_counted: Callable[[Measured], bool]) -> str:
        count = sum(map(is_counted, cases.values()))
        return f"{count} of {len(cases)} ({count / len(cases):.0%})"

    def model_row(name: str) -> list[str]:
        right = share(
            lambda c: is_right(c["forced"][min(c["estimates"][name], key=c["estimates"][name].get)], c)
        )
        ratios = (
            max(c["estimates"][name][p], 0.001) / s for c in cases.values() for p, s in c["forced"].items()
        )
        error = statistics.geometric_mean(max(ratio, 1 / ratio) for ratio in ratios)
        target = "" if name == "formulas" else "as many as the formulas"
        return [f"Right by the {name}", f"{right}; error {error:.2f}×", target]

    worst = max(case["second"][0] / best(case) for case in cases.values())
    gains = {
        name: min(s for p, s in case["forced"].items() if "+" not in p) / min(mixed)
        for name, case in cases.items()
        if (mixed := [s for p, s in case["forced"].items() if "+" in p])
    }
    gain = max(gains, key=gains.__getitem__, default=None)
    return [
        ["Won by Spark, PostgreSQL or a mixed plan", share(lambda c: winner(c) != "local"), "a third"],
        ["Right by always staying local", share(lambda c: is_right(c["forced"]["local"], c)), ""],
        ["Right on the first run", share(lambda c: is_right(c["first"][0], c)), "95%"],
        ["Right on the first run, without the 0.3 s", share(lambda c: is_right(c["first"][0], c, 0)), ""],
        ["Right on the second run", share(lambda c: is_right(c["second"][0], c)), "95%"],
        ["The worst second run, against the best", f"{worst:.2f}×", "1.5×"],
        *map(model_row, next(iter(cases.values()))["estimates"]),
        [
            "A mixed plan against the best single platform",
            f"{gains[gain]:.1f}× faster ({gain})" if gain else "",
            "2×",
        ],
    ]


def _overhead_rows(found: Measured) -> list[list[str]]:
    hint = found["hint"]
    verdict = "replanned" if hint["replans with"] else "not replanned"
    times = f"{_seconds(hint['with'])} {verdict}, {_seconds(hint['without'])} with replanning off"
    return [
        ["A filter hinted 1,000 times wrong", times, "faster"],
        ["Planning 30 operators", f"{found['planning']['30']:.0f} ms", "50 ms"],
        ["Planning 100 operators", f"{found['planning']['100']:.0f} ms", "200 ms"],
        ["Keeping history", f"{found['history']:.1f} ms", "3% or 50 ms"],
    ]


def _seconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:.2f} s"
