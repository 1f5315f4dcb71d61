"""The Python row engine, as the optimizer sees it. It runs every operator."""

from __future__ import annotations

from wayang_airflow.core import machine
from wayang_airflow.core.configuration import Configuration
from wayang_airflow.core.properties import local
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.operators import Operator
from wayang_airflow.platforms.base import LOCAL_ROWS, Cost, Engine

_INTERPRETED = Cost(ns_per_input_row=1500, ns_per_value=300)
_TABULATED = Cost(ns_per_input_row=150, ns_per_value=150)
_PASSED_ON = Cost(ns_per_input_row=10)
_COSTS: dict[type, Cost] = {
    ops.Read: Cost(1, ns_per_output_row=120, ns_per_value=100, ns_per_byte=4),
    ops.FlatMap: Cost(ns_per_input_row=60, ns_per_output_row=30),
    ops.Reduce: Cost(ns_per_input_row=100, ns_per_output_row=150),
    **dict.fromkeys((ops.Group, ops.GroupMap), Cost(ns_per_input_row=150, ns_per_output_row=200)),
    ops.Sort: Cost(ns_per_input_row=800),
    ops.Join: Cost(ns_per_input_row=200, ns_per_output_row=250),
    ops.CoGroup: Cost(ns_per_input_row=400, ns_per_output_row=600),
    ops.Distinct: Cost(ns_per_input_row=200, ns_per_value=100),
    ops.Intersect: Cost(ns_per_input_row=200, ns_per_value=100),
    ops.Cartesian: Cost(ns_per_output_row=250),
    ops.Sample: Cost(ns_per_input_row=150),
    ops.ZipWithId: Cost(ns_per_input_row=200),
    ops.Loop: Cost(ns_per_output_row=500),
    ops.AsRecords: _TABULATED,
    ops.Write: Cost(1, ns_per_input_row=60, ns_per_value=120),
}
# Only heavy functions go to the pool, and their rows must travel there.
_POOL_GAIN = 0.7


def pool_cores(configuration: Configuration) -> float:
    return 1 + (machine.job_threads(configuration) - 1) * _POOL_GAIN if local.POOL.read(configuration) else 1


class RowEngine(Engine):
    channel = LOCAL_ROWS
    calls_python = True

    def __init__(self, configuration: Configuration) -> None:
        self.python_cores = pool_cores(configuration)

    def refusal(self, op: Operator) -> str | None:
        return "SQL needs a SQL engine" if isinstance(op, ops.Query) else None

    def cost(self, op: Operator) -> Cost:
        if op.traits.is_relational or (isinstance(op, ops.Filter | ops.Check) and op.needs_records):
            return _INTERPRETED
        if isinstance(op, ops.Map) and op.is_narrow and op.is_opaque:
            return _INTERPRETED  # for what follows, which would otherwise get columns
        if isinstance(op, ops.Collect) and op.as_arrow:
            return _TABULATED
        return _COSTS.get(type(op), _PASSED_ON)
