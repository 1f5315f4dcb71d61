"""Looks for a difference between whole generated programs in an engine and in plain Python, and shrinks it.

python -m tests.translate.program_campaign --engine local.arrow --programs 20000
"""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.translate import campaign, generator, programs
from wayang_airflow import PlanBuilder

_PROGRAMS_A_SEED, _ROWS = 100, 40
_CANDIDATES_A_STEP = 25


class Trial:
    """One seed's rows, in one engine."""

    def __init__(self, plan, engine, seed, folder):
        self._plan, self._dialect, self._folder = plan, campaign.DIALECTS[engine], folder
        # A program reads many values, and one that is hostile may leave the whole row to Python.
        self._rows = generator.rows(seed, _ROWS, hostility=0.25)

    def differences(self, drawn, tally):
        """Each program that differs from Python, with how."""
        functions = programs.load(drawn, self._folder)
        campaign.compare(functions, self._rows, self._load, self._dialect, tally)
        return [(p, tally.differences[f]) for p, f in zip(drawn, functions) if f in tally.differences]

    def shrunk(self, program, difference):
        """The difference of a program within this one, from which no step leads to a smaller that differs."""
        candidates = programs.smaller(program)
        for start in range(0, len(candidates), _CANDIDATES_A_STEP):
            if found := self.differences(candidates[start : start + _CANDIDATES_A_STEP], campaign.Tally()):
                return self.shrunk(*found[0])
        return difference

    def _load(self):
        return self._plan, self._plan.load_collection(self._rows)


def _summary(tally, count):
    return (
        f"{count:,} programs, of which {1 - tally.refused / count:.1%} translate. The engine answered "
        f"{tally.answered:,} rows and left {tally.guarded:,} to Python. {len(tally.differences)} differ."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=campaign.DIALECTS, default="local.arrow")
    parser.add_argument("--programs", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--shrink", type=int, default=20, help="how many differences to shrink and print")
    options = parser.parse_args()
    tally, shown = campaign.Tally(), 0
    with campaign.context_on(options.engine) as context, tempfile.TemporaryDirectory() as folder:
        for seed, start in enumerate(range(0, options.programs, _PROGRAMS_A_SEED), options.seed):
            trial = Trial(PlanBuilder(context), options.engine, seed, Path(folder))
            drawn = programs.draw(seed, min(_PROGRAMS_A_SEED, options.programs - start))
            for found in trial.differences(drawn, tally)[: options.shrink - shown]:
                print(f"# seed {seed}\n{trial.shrunk(*found)}\n", flush=True)
                shown += 1
            print(_summary(tally, start + len(drawn)), flush=True)
    return bool(tally.differences)


if __name__ == "__main__":
    sys.exit(main())
