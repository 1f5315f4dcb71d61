"""Breaks jobs, reruns them, checks the rows, and writes the table into docs/faults.md."""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Sequence

from benchmarks.faults.campaign import KINDS, Campaign, Kind, Result, deal, run_faults
from benchmarks.faults.changes import CHANGE_KINDS, Changes
from benchmarks.harness import ROOT, publish, table


def summary(kinds: Sequence[Kind], results: Sequence[Result]) -> str:
    def counts(some: Sequence[Result]) -> list[int]:
        landed = [result for result in some if result.landed]
        outlasted = sum(result.outcome.status == "succeeded" for result in landed)
        right = sum(not result.problems for result in some)
        return [len(some), len(landed), outlasted, sum(result.polls for result in some), right]

    by_kind = [(kind, [result for result in results if result.kind is kind]) for kind in kinds]
    rows = [[kind.title, kind.platform, *counts(some)] for kind, some in by_kind if some]
    header = ["Fault", "Platform", "Runs", "Struck mid-job", "Job outlasted it", "Reads meanwhile", "Right"]
    return table(header, [*rows, ["**All**", "", *counts(results)]])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help='words of a fault or its platform, such as "killed local"')
    parser.add_argument("--changes", action="store_true", help="break jobs that take landed files")
    parser.add_argument("--verbose", action="store_true", help="print a line for every fault")
    parser.add_argument("--no-write", dest="write", action="store_false", help="leave the docs as they are")
    options = parser.parse_args()
    words = options.only.lower().split()
    name, known, jobs = ("changes", CHANGE_KINDS, Changes) if options.changes else ("faults", KINDS, Campaign)
    kinds = [kind for kind in known if all(w in f"{kind.title} {kind.platform}".lower() for w in words)]
    if not kinds or options.count < 1:
        parser.error("No fault is left to run.")
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1")
    results, started = [], time.monotonic()
    dealt = deal(kinds, options.count, options.seed)
    for number, result in enumerate(run_faults(dealt, options.seed, jobs)):
        results.append(result)
        if result.problems or options.verbose:
            how = f"{result.outcome.status if result.landed else 'missed'} {result.outcome.message[:300]}"
            line = (
                f"{number} at {time.monotonic() - started:.1f} s, {result.kind.title}, {result.where}: {how}"
            )
            print(line, *(f"  WRONG: {problem}" for problem in result.problems), sep="\n", flush=True)
    text = f"{summary(kinds, results)}\n\nThe run took {time.monotonic() - started:.0f} s."
    publish(name, text, options.write, ROOT / "docs" / "faults.md")
    return int(any(result.problems for result in results))


if __name__ == "__main__":
    sys.exit(main())
