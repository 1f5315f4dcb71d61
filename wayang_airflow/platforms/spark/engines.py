"""What Spark's two engines can run, and what that costs."""

from __future__ import annotations

from dataclasses import replace

from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.operators import InputScope, Operator, Ordering, Role
from wayang_airflow.platforms.base import LOCAL_ARROW, LOCAL_ROWS, Conversion, Cost, Engine
from wayang_airflow.platforms.spark.settings import is_on_this_machine
from wayang_airflow.platforms.spark.site import SparkSite
from wayang_airflow.platforms.spark.support import frame_refusal, sql_refusal

RDD, DATASET, BROADCAST = "spark.rdd", "spark.dataset", "spark.broadcast"

# Scheduling a job, one more stage behind a shuffle, and handing a partition to a Python worker.
_JOB_MS, _SHUFFLE_MS, _PYTHON_MS = 120, 150, 100
_CORES_A_MACHINE = 4


class _SparkEngine(Engine):
    narrows_calls = True

    def __init__(self, site: SparkSite) -> None:
        self._site = site
        self.cores = self.python_cores = site.cores
        self.machines = 0 if is_on_this_machine(site.address) else max(site.cores // _CORES_A_MACHINE, 1)

    def _end_cost(self, op: Operator, ns_per_value: float) -> Cost | None:
        """For sources and sinks. What passes through the driver gains nothing from more cores."""
        if isinstance(op, ops.Read):
            on_driver = op.scan is not None and op.scan.local_files and not self._site.shares_disk
            share = self.cores if on_driver else 1
            return Cost(_PYTHON_MS, ns_per_value=ns_per_value * share, ns_per_byte=12 * share)
        if isinstance(op, ops.Collection):
            return Cost(_PYTHON_MS, ns_per_value=(ns_per_value + 100) * self.cores)
        if isinstance(op, ops.Collect):
            return Cost(_JOB_MS, ns_per_value=(60 if op.as_arrow else 250) * self.cores)
        if isinstance(op, ops.Write):
            return Cost(_JOB_MS + _PYTHON_MS, ns_per_value=150 + ns_per_value)
        return None


class RddEngine(_SparkEngine):
    channel, kept_channel = RDD, f"{RDD}.cached"
    calls_python = True

    def refusal(self, op: Operator) -> str | None:
        return f"{op.kind} needs a Dataset" if isinstance(op, ops.Query | ops.MapGroups) else None

    def cost(self, op: Operator) -> Cost:
        cost = self._end_cost(op, ns_per_value=250) or _python_cost(op)
        # A Dataset is far faster on columns should the estimate prove low, so an RDD must win by a margin.
        is_columns = not (op.is_opaque or any(each.type.has_objects for each in (op, *op.inputs)))
        is_heavy = _shuffles(op) or isinstance(op, ops.Read) or op.traits.role is Role.END
        if op.hints.prefer_dataset or (is_columns and is_heavy):
            return replace(cost, fixed_ms=cost.fixed_ms + _JOB_MS)
        return cost


class DatasetEngine(_SparkEngine):
    """Runs SQL where that keeps the meaning, and otherwise Python, inside the Dataset."""

    channel, kept_channel = DATASET, f"{DATASET}.cached"

    def refusal(self, op: Operator) -> str | None:
        if isinstance(op, ops.MapGroups):
            return frame_refusal(op.source.type)
        return sql_refusal(op) if isinstance(op, ops.Query) else None

    def runs_python(self, op: Operator) -> bool:
        return sql_refusal(op) is not None

    def cost(self, op: Operator) -> Cost:
        if cost := self._end_cost(op, ns_per_value=40):
            return cost
        if isinstance(op, ops.MapFrames) or op.is_narrow:
            return Cost(_PYTHON_MS + _SHUFFLE_MS * _shuffles(op), 400 * _shuffles(op), ns_per_value=60)
        # A custom operator takes the DataFrame as it is.
        if op.traits.role is Role.TRANSFORM and not isinstance(op, ops.Custom) and self.runs_python(op):
            cost = _python_cost(op)
            # Data that is already in Python stays there; other data is first taken out of its columns.
            from_columns = any(not source.type.has_objects for source in op.inputs)
            return replace(
                cost, fixed_ms=cost.fixed_ms + 2, ns_per_value=cost.ns_per_value + 220 * from_columns
            )
        if op.traits.order is Ordering.MADE:
            return Cost(_JOB_MS + _SHUFFLE_MS, ns_per_input_row=900, ns_per_value=80)
        if isinstance(op, ops.Aggregate | ops.Reduce | ops.GroupMap | ops.Count):
            return Cost(_SHUFFLE_MS, ns_per_input_row=150, ns_per_output_row=600, ns_per_value=40)
        if _shuffles(op):
            return Cost(_SHUFFLE_MS, ns_per_input_row=400, ns_per_output_row=100, ns_per_value=50)
        if op.traits.scope is InputScope.WHOLE:  # it computes and keeps its input first
            return Cost(_JOB_MS, ns_per_output_row=50, ns_per_value=40)
        return Cost(1, ns_per_input_row=40, ns_per_output_row=20, ns_per_value=10)


def _shuffles(op: Operator) -> bool:
    """With no key too: all rows then go to one partition."""
    return op.TRAITS.scope is InputScope.KEY or isinstance(op, ops.Query)


def _python_cost(op: Operator) -> Cost:
    per_value = 0 if op.udfs or op.type.has_objects else 250  # expressions, evaluated in Python
    if op.traits.order is Ordering.MADE:
        return Cost(2 * _JOB_MS + _SHUFFLE_MS + 3 * _PYTHON_MS, 6000, ns_per_value=per_value)
    if isinstance(op, ops.Reduce | ops.Count):
        return Cost(_SHUFFLE_MS + _PYTHON_MS, 500, 3000)
    if _shuffles(op):
        return Cost(_SHUFFLE_MS + _PYTHON_MS, 3500, 400, per_value)
    if op.traits.scope is InputScope.WHOLE:  # it computes and keeps its input first
        return Cost(_JOB_MS + _PYTHON_MS, 1200, 400)
    return Cost(1, 150, 50, per_value)


def engines_of(site: SparkSite) -> list[Engine]:
    return [DatasetEngine(site)] if site.is_connect else [DatasetEngine(site), RddEngine(site)]


def conversions_of(site: SparkSite) -> list[Conversion]:
    """Those to and from the local platform pass through one process."""
    upload, download = Cost(_PYTHON_MS, ns_per_value=60), Cost(_JOB_MS, ns_per_value=60)
    conversions = [
        Conversion("arrow-to-dataset", LOCAL_ARROW, DATASET, upload),
        Conversion("dataset-to-arrow", DATASET, LOCAL_ARROW, download),
        Conversion("rows-to-dataset", LOCAL_ROWS, DATASET, replace(upload, ns_per_value=400)),
        Conversion("dataset-to-rows", DATASET, LOCAL_ROWS, replace(download, ns_per_value=400)),
    ]
    if site.is_connect:
        return conversions
    swap = Cost(_PYTHON_MS, ns_per_input_row=200, ns_per_value=300)
    return [
        *conversions,
        Conversion("rdd-to-dataset", RDD, DATASET, swap, site.cores),
        # The Dataset's query is planned all the same.
        Conversion("dataset-to-rdd", DATASET, RDD, replace(swap, fixed_ms=_JOB_MS + _PYTHON_MS), site.cores),
        Conversion("arrow-to-rdd", LOCAL_ARROW, RDD, replace(upload, ns_per_value=300)),
        Conversion("rdd-to-arrow", RDD, LOCAL_ARROW, replace(download, ns_per_value=300)),
        Conversion("rows-to-rdd", LOCAL_ROWS, RDD, replace(upload, ns_per_value=400)),
        Conversion("rdd-to-rows", RDD, LOCAL_ROWS, replace(download, ns_per_value=400)),
    ]
