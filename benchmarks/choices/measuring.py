"""Runs one case every way: as the optimizer chooses, twice, and forced onto each set of platforms."""

from __future__ import annotations

import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from benchmarks.choices.cases import Case
from benchmarks.choices.reads import CONNECTION
from benchmarks.harness import BenchmarkError
from wayang_airflow import Configuration, EstimatableCost, PlanBuilder, TableSource, WayangContext
from wayang_airflow.ml import DefaultPointwiseCost, MLCost

MODELS = {"formulas": EstimatableCost, "ONNX vector": MLCost, "ONNX tree": DefaultPointwiseCost}
# A forced plan that takes this much longer than the best one at its first run is not run again.
_FAR_BEHIND, _FAR_BEHIND_SECONDS = 1.25, 0.1
# Short times vary the most, so a quick case takes more turns.
_QUICK_SECONDS, _MOST_TURNS = 1.5, 7


class Forced(EstimatableCost):
    def __init__(self, platforms: str) -> None:
        self._platforms = platforms

    def pick_best_execution_plan(self, execution_plans, *earlier):
        costs = {"+".join(plan.platforms): self.get_squashed_estimate(plan) for plan in execution_plans}
        return execution_plans[list(costs).index(_nearest(self._platforms, costs))]


def _nearest(platforms: str, costs: dict[str, float]) -> str:
    """A step of a merge or a refresh may have no plan for just these. It takes the cheapest within them."""
    allowed = set(platforms.split("+"))
    return min(costs, key=lambda each: (each != platforms, not allowed >= {*each.split("+")}, costs[each]))


@dataclass(frozen=True)
class Site:
    """A small worker beside a running Spark and a database."""

    spark_master: str
    database: dict[str, Any] | None

    def context(
        self,
        platforms: str,
        history: str | None,
        model=None,
        replan: bool = True,
        only_explains: bool = False,
    ) -> WayangContext:
        properties = {
            "wayang.core.platforms": platforms,
            "wayang.local.threads": 1,
            "spark.master": self.spark_master,
            "wayang.core.history.url": history,
            "wayang.core.history.enabled": history is not None,
            "wayang.core.reoptimize": replan,
            "wayang.core.explain-only": only_explains,
        }
        return WayangContext(Configuration(properties).set_cost_model(model), {CONNECTION: self.database})


def timed(context: WayangContext, job: Callable[[PlanBuilder], Any]) -> tuple[float, Any, dict[str, Any]]:
    """Seconds from building the plan to its result or its commit, that result, and the explanation."""
    with context:
        started = time.perf_counter()
        plan = PlanBuilder(context)
        result = job(plan)
        seconds = time.perf_counter() - started
    return seconds, result, plan.explanations[-1].to_dict()


class Trial:
    """Runs one case again and again, each time on a target as it was before the first."""

    def __init__(self, case: Case, site: Site, folder: Path) -> None:
        self._case, self._site = case, site
        self._target, self._original = folder / "target", folder / "original"
        if case.before is not None:
            timed(site.context("local", None), lambda plan: case.before(plan, case.size, self._target))
            self._target.rename(self._original)
        #: Of the runs that were checked.
        self._answers: list[Any] = []

    def run(self, context: WayangContext, is_checked: bool = True) -> tuple[float, str]:
        """Its seconds, and the platforms that it used."""
        seconds, result, explanation = timed(context, self._afresh())
        platforms = "+".join(explanation["platforms"])
        if is_checked:
            self._answers.append(self._written() if self._case.target else sorted(map(repr, result)))
            if self._answers[-1] != self._answers[0]:
                raise BenchmarkError(f"{self._case.name} gave another answer on {platforms}.")
        return seconds, platforms

    def estimates(self, history: str, model: type[EstimatableCost]) -> dict[str, float]:
        """Seconds for each set of platforms. Every model gets the same counts, and none the past times."""
        plans: list[dict[str, float]] = []

        class Noting(model):
            def pick_best_execution_plan(self, candidates, *earlier):
                plans.append(
                    {"+".join(c.platforms): self.get_squashed_estimate(c) / 1000 for c in candidates}
                )
                return super().pick_best_execution_plan(candidates, *earlier)

        case = self._case
        job = self._afresh() if case.target else lambda plan: case.job(plan, case.size).explain()
        with self._site.context(_allowed(case), history, Noting(), only_explains=True) as context:
            job(PlanBuilder(context))
        sets = dict.fromkeys(platforms for costs in plans for platforms in costs)
        return {platforms: sum(costs[_nearest(platforms, costs)] for costs in plans) for platforms in sets}

    def _afresh(self) -> Callable[[PlanBuilder], Any]:
        case = self._case
        if case.target is None:
            return lambda plan: case.job(plan, case.size).collect()
        if self._target.exists():
            shutil.rmtree(self._target)
        if self._original.exists():
            shutil.copytree(self._original, self._target)
        return lambda plan: case.job(plan, case.size, self._target)

    def _written(self) -> Any:
        with self._site.context("local", None) as context:
            plan = PlanBuilder(context)
            read = {
                "folder": plan.read_parquet,
                "delta": plan.read_delta_table,
                "table": lambda target: plan.read_table(TableSource(CONNECTION, target.name)),
            }
            rows = read[self._case.target](self._target).to_arrow()
        return duckdb.from_arrow(rows).aggregate("count(*), sum(hash(*COLUMNS(*)))").fetchall()


def warm_up(case: Case, site: Site) -> None:
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(case.smallest, site, Path(folder))
        for platforms in dict.fromkeys(("local", "spark", _allowed(case))):
            trial.run(site.context(platforms, None))


def measure(case: Case, site: Site, repeats: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(case, site, Path(folder))
        # Makes the files that it reads.
        trial.estimates(f"{folder}/unused", EstimatableCost)

        def run_pair(turn: int) -> tuple[tuple[float, str], ...]:
            """It starts with no history, and no forced run can teach it anything."""
            contexts = (site.context(_allowed(case), f"{folder}/{turn}") for _ in range(2))
            return tuple(trial.run(context, is_checked=not turn) for context in contexts)

        def run_forced(platforms: str, turn: int) -> float:
            """With the counts and function times, so that it is these platforms' best plan."""
            own = shutil.copytree(f"{folder}/0", tempfile.mkdtemp(dir=folder), dirs_exist_ok=True)
            context = site.context(_allowed(case), own, Forced(platforms), replan=False)
            return trial.run(context, is_checked=not turn)[0]

        pairs = [run_pair(0)]
        estimates = {name: trial.estimates(f"{folder}/0", model) for name, model in MODELS.items()}
        times = {platforms: [run_forced(platforms, 0)] for platforms in estimates["formulas"]}
        best = min(seconds for [seconds] in times.values())
        near = [p for p, [seconds] in times.items() if seconds < best * _FAR_BEHIND + _FAR_BEHIND_SECONDS]
        turns = max(repeats, min(int(_QUICK_SECONDS / best / (2 + len(near))), _MOST_TURNS))
        # In turns, so that a slow spell of the machine meets every contender.
        for turn in range(1, turns):
            pairs.append(run_pair(turn))
            for platforms in near:
                times[platforms].append(run_forced(platforms, turn))
    first, second = (_median(runs) for runs in zip(*pairs))
    forced = {platforms: statistics.median(seconds) for platforms, seconds in times.items()}
    return {"first": first, "second": second, "forced": forced, "estimates": estimates}


def _allowed(case: Case) -> str:
    return "local,spark,postgres" if case.uses_database else "local,spark"


def _median(runs: tuple[tuple[float, str], ...]) -> tuple[float, str]:
    return statistics.median(seconds for seconds, _ in runs), statistics.mode(where for _, where in runs)
