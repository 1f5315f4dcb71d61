"""Times real jobs on every engine, and fits the cost formulas' factors to them."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wayang_airflow.api.context import WayangContext, session_of
from wayang_airflow.api.plan_builder import PlanBuilder
from wayang_airflow.core import machine
from wayang_airflow.core.configuration import Configuration
from wayang_airflow.core.properties import job, learning, local
from wayang_airflow.ml import workloads
from wayang_airflow.ml.fitting import fit_factors
from wayang_airflow.ml.training import typical_error
from wayang_airflow.ml.workloads import Inputs, Workload
from wayang_airflow.optimizer.calibration import ANY, AS_GIVEN, Calibration, CostTerm, Parts
from wayang_airflow.optimizer.costs import FUNCTIONS, Costs, startup_part
from wayang_airflow.optimizer.implementation import PlanImplementation
from wayang_airflow.platforms.base import LOCAL_ARROW, LOCAL_ROWS, platform_of

#: Rows for showing fixed costs, the speed of Python, and the speed of columns.
SIZES = (2_000, 60_000, 1_200_000)

# What every job spends outside its operators. It is fitted, and then left out: it decides nothing.
_OVERHEAD, _OVERHEAD_MS = "overhead", 3.0
_LOOSE, _FIRM, _RIGID = 0.05, 0.25, 5.0


@dataclass(frozen=True)
class Run:
    plan: PlanImplementation
    milliseconds: float

    def under(self, calibration: Calibration) -> PlanImplementation:
        """Its plan, costed with other factors."""
        plan, startup = self.plan, self.startup_parts()
        prices = plan.costs.prices.calibrated(calibration)
        costs = Costs(plan.order, plan.costs.rows, prices)
        startup_ms = {name: prices.total([part]) for name, part in startup.items()}
        return PlanImplementation(plan.order, plan.engines, plan.trees, costs, startup_ms, plan.exact)

    def startup_parts(self) -> dict[str, tuple[CostTerm, float]]:
        prices = self.plan.costs.prices
        return {name: startup_part(name, prices.stated_startup_ms[name]) for name in self.plan.platforms}

    def parts(self) -> Parts:
        plan, costs = self.plan, self.plan.costs
        return [
            *self.startup_parts().values(),
            *(part for op, engine in plan.engines.items() for part in costs.operator_parts(op, engine)),
            *(
                part
                for op, tree in plan.trees.items()
                for step in tree
                for part in costs.conversion_parts(op, step)
            ),
        ]


class Bench:
    """Runs workloads in one context, so that Spark starts once."""

    def __init__(
        self, context: WayangContext, folder: Path, scale: float, say: Callable[[str], object]
    ) -> None:
        self.context, self.say = context, say
        self.runs: list[Run] = []
        self.small, self.medium, self.large = (
            Inputs.make(folder / str(number), max(round(rows * scale), 100))
            for number, rows in enumerate(SIZES)
        )
        self._threads = machine.job_threads(context.configuration)
        # A job's local runs teach its other runs the counts and function times that Spark does not report.
        self._set({learning.HISTORY_URL.key: folder / "history", learning.HISTORY_ENABLED.key: True})
        self._set({learning.REOPTIMIZE.key: False, learning.EXPERIENCE_ENABLED.key: False})
        session_of(context).run_observers.append(lambda plan, ms: self.runs.append(Run(plan, ms)))

    def time(
        self, jobs: Mapping[str, Workload], inputs: Inputs, platforms: str, channel: str | None = None
    ) -> None:
        self._set({job.PLATFORMS.key: platforms, job.CHANNELS.key: channel})
        for name, workload in jobs.items():
            workload(PlanBuilder(self.context, name), inputs)

    def warm_up(
        self, jobs: Mapping[str, Workload], inputs: Inputs, platforms: str, channel: str | None = None
    ) -> None:
        """Imports and a JVM's first compilations are no operator's cost."""
        kept = len(self.runs)
        self.time(jobs, inputs, platforms, channel)
        del self.runs[kept:]

    def time_local(self) -> None:
        everything = {**workloads.WORKLOADS, **workloads.OPAQUE}
        for channel, large in ((LOCAL_ROWS, self.medium), (LOCAL_ARROW, self.large)):
            self.say(f"Timing {channel}")
            self.warm_up(everything, self.small, "local", channel)
            self.time(everything, self.small, "local", channel)
            for threads in sorted({1, self._threads}, reverse=True):
                self._set({local.THREADS.key: threads})
                self.time(workloads.OPAQUE, self.medium, "local", channel)
                if channel == LOCAL_ARROW or threads == 1:
                    self.time(workloads.WORKLOADS, large, "local", channel)
            self._set({local.THREADS.key: self._threads})

    def time_storage(self) -> None:
        self.say("Timing files and tables")
        self.warm_up(workloads.STORAGE, self.small, "local")
        for inputs in (self.small, self.medium, self.large):
            self.time(workloads.STORAGE, inputs, "local")

    def time_spark(self) -> None:
        self.say("Starting Spark")
        self.time({"scan": workloads.RELATIONAL["scan"]}, self.small, "spark")
        self.warm_up(workloads.RELATIONAL, self.large, "spark", "spark.dataset")
        self.warm_up(workloads.OPAQUE, self.small, "spark")
        self.say("Timing spark.dataset")
        for inputs in (self.large, self.small):
            self.time(workloads.WORKLOADS, inputs, "spark", "spark.dataset")
        for inputs in (self.medium, self.small):
            self.time(workloads.OPAQUE, inputs, "spark", "spark.dataset")
        self.say("Timing spark.rdd, and data that changes platform")
        on_rdds = {
            name: workloads.WORKLOADS[name] for name in ("scan", "lambdas", "text", "distinct", "small join")
        }
        for inputs in (self.medium, self.small):
            self.time({**on_rdds, **workloads.OPAQUE}, inputs, "spark", "spark.rdd")
        for first, second in (("local", "spark"), ("spark", "local")):
            jobs = workloads.crossing(first, second)
            self.time(jobs, self.small, "local,spark")
            self.time(jobs, self.medium, "local,spark")
            self.time({"moved columns": jobs["moved columns"]}, self.large, "local,spark")

    def _set(self, properties: Mapping[str, Any]) -> None:
        for key, value in properties.items():
            self.context.configuration.set_property(key, value)


#: How to time each platform besides the worker's own, whose runs come first and teach the others.
OTHER_PLATFORMS = {"spark": Bench.time_spark}


@contextmanager
def bench(
    configuration: Configuration,
    scale: float = 1,
    say: Callable[[str], object] = print,
    connections: Any = None,
    parent: str | None = None,
) -> Iterator[Bench]:
    with (
        tempfile.TemporaryDirectory(prefix="wayang-calibration-", dir=parent) as folder,
        WayangContext(Configuration(configuration).set_cost_model(None), connections) as context,
    ):
        yield Bench(context, Path(folder), scale, say)


def fit_calibration(runs: Sequence[Run]) -> Calibration:
    parts = [_parts_to_fit(run) for run in runs]
    terms = sorted({term for own in parts for term, milliseconds in own if milliseconds > 0} - {AS_GIVEN})
    columns = {term: column for column, term in enumerate([*terms, AS_GIVEN])}
    amounts = np.zeros((len(runs), len(columns)))
    for row, own in enumerate(parts):
        for term, milliseconds in own:
            amounts[row, columns.get(term, -1)] += milliseconds
    given = amounts[:, -1]
    groups = [_groups(term) for term in terms]
    true = np.array([run.milliseconds for run in runs])
    factors, shared = fit_factors(amounts[:, :-1], given, true, groups)
    fitted = dict(zip(terms, factors.tolist()))
    for kin in groups:
        if len(kin) > 1:  # a formula's, which also gives a factor to the operators that were not timed
            platform, engine, _ = kin
            fitted |= {platform: shared[platform], engine: shared[platform] * shared[engine]}
    return Calibration({term: factor for term, factor in fitted.items() if term[0] != _OVERHEAD})


def _groups(term: CostTerm) -> dict[CostTerm, float]:
    """A formula follows its engine, and that its platform. Time in functions is measured, so nearly right."""
    channel, name, which = term
    if which not in ("fixed", "work"):
        return {term: _RIGID if name == FUNCTIONS else _LOOSE}
    return {(platform_of(channel), ANY, which): _LOOSE, (channel, ANY, which): _FIRM, term: _FIRM}


def _parts_to_fit(run: Run) -> Parts:
    """A local operator's fixed millisecond is too small to measure, and would only soak up the job's."""
    channels = {engine.channel for engine in run.plan.engines.values()}
    in_process = sorted(filter(run.plan.costs.prices.is_in_process, channels))
    parts = [((_OVERHEAD, name, name), _OVERHEAD_MS) for name in ("job", *in_process)]
    for (channel, name, which), milliseconds in run.parts():
        is_given = which == "fixed" and run.plan.costs.prices.is_in_process(channel)
        parts.append((AS_GIVEN if is_given else (channel, name, which), milliseconds))
    return parts


def error_of(runs: Sequence[Run], calibration: Calibration) -> float:
    estimates = [run.under(calibration).get_squashed_cost_estimate() for run in runs]
    return typical_error(estimates, [run.milliseconds for run in runs])


def describe_machine(runs: Sequence[Run]) -> dict[str, Any]:
    cores = {engine.channel: engine.cores for run in runs for engine in run.plan.engines.values()}
    return {"memory": machine.available_memory(), "cores": machine.available_cores(), "engine_cores": cores}
