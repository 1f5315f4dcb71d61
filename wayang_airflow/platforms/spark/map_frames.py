"""Functions of batches and of groups, which get their columns from Spark as Arrow."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa

from wayang_airflow.core.machine import job_memory
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.tabulation import Tabulator
from wayang_airflow.platforms.rows.calls import WorkersFunction
from wayang_airflow.platforms.rows.frames import FrameFunction
from wayang_airflow.platforms.spark import discovery
from wayang_airflow.platforms.spark.keyed import with_function
from wayang_airflow.platforms.spark.streams import Form, Stream
from wayang_airflow.platforms.spark.tables import SparkTable, as_stream, as_table


def run(op: ops.MapFrames, body: Stream | SparkTable) -> Stream:
    return with_function(_input(op, body), _function(op, body), op, type=op.type)


def discover(op: ops.MapFrames, body: Stream | SparkTable) -> tuple[Stream, int]:
    results = with_function(_input(op, body), partial(_tabulated, _function(op, body)), op, form=Form.LISTS)
    return discovery.settle(results, Tabulator(op.results), op.place)


def _function(op: ops.MapFrames, body: Stream | SparkTable) -> FrameFunction:
    env = body.job.env
    return FrameFunction(
        op, job_memory(env.configuration), WorkersFunction(op.udf, op.place, op.id, body.job.shipper.job_id)
    )


def _input(op: ops.MapFrames, body: Stream | SparkTable) -> Stream:
    if not isinstance(op, ops.MapGroups):
        return as_stream(body).in_form(Form.ARROW)
    rows = as_table(body, op.source.ordered).relation()
    columns = dict(zip(rows.type.leaves, rows.columns))
    keys = ", ".join(columns[name] for name in op.keys)
    within = rows.order_by.replace(" ORDER BY", ",")
    grouped = f"SELECT * FROM {rows.name} DISTRIBUTE BY {keys} SORT BY {keys}{within}"
    frame = body.job.session.sql(rows.statement(grouped)).select(*rows.columns)
    return Stream.of_frame(body.job, frame, rows.type, body.width)


def _tabulated(function: FrameFunction, batches: Iterable[pa.RecordBatch]) -> Iterator[discovery.Tabulated]:
    return ([pair] for pair in function.tabulated(batches))
