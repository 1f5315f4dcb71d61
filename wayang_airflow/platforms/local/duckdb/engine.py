"""What DuckDB can run, and what it costs. Describing it does not import DuckDB."""

from __future__ import annotations

from wayang_airflow.core.configuration import Configuration
from wayang_airflow.core.machine import job_threads
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.graph import is_rereadable
from wayang_airflow.plan.operators import Holds, Role
from wayang_airflow.platforms.base import LOCAL_ARROW, Cost, Engine
from wayang_airflow.platforms.local.duckdb.duplicates import is_wide
from wayang_airflow.platforms.local.row_engine import pool_cores
from wayang_airflow.sql import lowering
from wayang_airflow.sql.dialects.duckdb import DUCKDB

_HASHING = Cost(0.5, ns_per_input_row=15, ns_per_output_row=60, ns_per_value=3)
_KEEPING = Cost(2, ns_per_value=15)
_REREADING = Cost(5, ns_per_input_row=20)
_KEYS_FIRST = Cost(5, ns_per_input_row=50, ns_per_value=1)
_USUAL_COSTS = {
    Holds.NOTHING: Cost(0.1, ns_per_input_row=2, ns_per_value=1),
    Holds.INPUT: Cost(1, ns_per_input_row=90, ns_per_value=12),
    Holds.OUTPUT: _HASHING,
    Holds.SMALLER_INPUT: Cost(1, ns_per_input_row=20, ns_per_output_row=20, ns_per_value=3),
}
_COSTS: dict[type, Cost] = {
    ops.Read: Cost(1.5, ns_per_value=10, ns_per_byte=1),
    ops.Collection: Cost(1, ns_per_value=2),
    ops.FlatMap: Cost(0.2, ns_per_input_row=30, ns_per_output_row=30),
    ops.Explode: Cost(0.2, ns_per_input_row=30, ns_per_output_row=10, ns_per_value=3),
    ops.MapBatches: Cost(2, ns_per_value=20),
    ops.DropDuplicates: Cost(1, ns_per_input_row=120, ns_per_value=20),
    ops.Sample: Cost(0.5, ns_per_input_row=15, ns_per_value=2),
    ops.Cartesian: Cost(0.5, ns_per_output_row=5),
    ops.Query: Cost(3, ns_per_input_row=30, ns_per_output_row=20, ns_per_value=3),
    ops.Collect: Cost(1, ns_per_value=5),
    ops.Write: Cost(2, ns_per_value=5),
    ops.Intersect: _HASHING,
}
# Between Python objects and columns.
_ENCODING = Cost(1, ns_per_output_row=60, ns_per_value=120)
_DECODING = Cost(1, ns_per_input_row=150, ns_per_value=150)
_NARROW_CALLS = Cost(2, ns_per_input_row=500, ns_per_value=20)


class ColumnEngine(Engine):
    channel = LOCAL_ARROW
    narrows_calls = True

    def __init__(self, configuration: Configuration) -> None:
        self.cores, self.python_cores = job_threads(configuration), pool_cores(configuration)

    def refusal(self, op: ops.Operator) -> str | None:
        if op.traits.role is Role.END:
            return lowering.type_refusal(op.inputs[0].type, DUCKDB)
        if op.traits.role is not Role.TRANSFORM:
            return lowering.type_refusal(op.type, DUCKDB)
        if isinstance(op, ops.MapFrames):
            return lowering.type_refusal(op.source.type, DUCKDB) or lowering.type_refusal(op.type, DUCKDB)
        if op.is_narrow and op.is_opaque:
            return lowering.type_refusal(op.inputs[0].type, DUCKDB)
        return lowering.refusal(op, DUCKDB)

    def cost(self, op: ops.Operator) -> Cost:
        if isinstance(op, ops.Collection) and isinstance(op.elements, list):
            return _ENCODING
        if isinstance(op, ops.Collect) and not op.as_arrow:
            return _DECODING
        if isinstance(op, ops.Check) and is_rereadable(op):
            return _REREADING
        if op.is_narrow and op.is_opaque:
            return _NARROW_CALLS
        if isinstance(op, ops.DropDuplicates) and is_rereadable(op.source) and is_wide(op):
            return _KEYS_FIRST
        if op.traits.role is Role.CONTROL:
            return _KEEPING
        return _COSTS.get(type(op), _USUAL_COSTS[op.traits.holds])
