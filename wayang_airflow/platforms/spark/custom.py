"""Runs a CustomOperator on native RDDs and DataFrames."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from itertools import chain
from typing import Any

import pyarrow as pa

from wayang_airflow.core.errors import PlanError
from wayang_airflow.plan.custom import is_columnar
from wayang_airflow.plan.functions import Udf
from wayang_airflow.plan.operators import Custom
from wayang_airflow.platforms.rows.calls import UserFunction
from wayang_airflow.platforms.spark import spark_types
from wayang_airflow.platforms.spark.job import SparkJob
from wayang_airflow.platforms.spark.streams import Form, Stream
from wayang_airflow.platforms.spark.tables import SparkTable, as_stream
from wayang_airflow.platforms.spark.transport import RddObjects, SerializedRdd
from wayang_airflow.sql.spark_types import carrier
from wayang_airflow.types.batches import batched
from wayang_airflow.types.elements import OBJECT, records_of
from wayang_airflow.types.widening import normalize


def evaluate(
    op: Custom, job: SparkJob, inputs: Sequence[Stream | SparkTable], executor: Any
) -> Stream | SparkTable:
    job.shipper.prepare_pyspark(op.operator)
    natives = [
        _frame(op, data) if is_columnar(channel) else _rdd(as_stream(data))
        for data, channel in zip(inputs, op.operator.input_channels)
    ]
    with UserFunction(Udf(None), op.place, op.id).blame(sees_data=False):
        result = op.operator.evaluate(natives, executor)
    gives_frame = is_columnar(op.operator.output_channel)
    if not hasattr(type(result), "mapInArrow" if gives_frame else "mapPartitions"):
        raise PlanError(
            f"{op.place} returned {type(result).__name__}, but its output channel "
            f"{op.operator.output_channel} needs {'a DataFrame' if gives_frame else 'an RDD'}."
        )
    width = max((data.width for data in inputs), default=job.cores)
    if not gives_frame:
        return Stream(job, RddObjects(result), OBJECT, Form.LISTS, width).on_source(batched)
    if not result.columns or len(set(result.columns)) < len(result.columns):
        raise PlanError(f"{op.place} returned the columns {result.columns}. Give each its own name.")
    return from_native(job, result, width)


def from_native(job: SparkJob, native: Any, width: int) -> Stream | SparkTable:
    """Records with the DataFrame's columns. A vector of Spark ML becomes the struct that it is stored as."""
    from pyspark.sql.pandas.types import to_arrow_type
    from pyspark.sql.types import UserDefinedType

    fields = native.schema.fields
    type = records_of([(f.name, normalize(to_arrow_type(f.dataType, timezone="UTC"))) for f in fields])
    frame = native.toDF(*(f"c{index}" for index in range(len(fields))))
    for name, field in zip(frame.columns, fields):
        if isinstance(field.dataType, UserDefinedType):
            functions = import_module(f"pyspark.sql{'.connect' if job.is_connect else ''}.functions")
            frame = frame.withColumn(name, functions.unwrap_udt(name))
    if all(carrier(arrow) == arrow for arrow in type.schema.types):
        return SparkTable.of_frame(job, frame, type, width, native=native)
    return Stream.of_frame(job, frame, type, width)


def _rdd(stream: Stream) -> Any:
    elements = stream.in_rdd().in_form(Form.LISTS).then(chain.from_iterable)
    assert isinstance(elements.source, SerializedRdd | RddObjects)
    return elements.source.apply(stream.job.shipper.task(elements.stages))


def _frame(op: Custom, data: Stream | SparkTable) -> Any:
    schema = data.type.schema
    if isinstance(data, SparkTable) and data.native is not None:
        return data.native
    for field in schema:
        if carrier(field.type) is None:
            raise PlanError(
                f'Spark has no type for the column "{field.name}" ({field.type}), '
                f"which {op.place} would get. Drop or cast the column before it."
            )
    natural = pa.schema([(f"c{index}", _natural(arrow)) for index, arrow in enumerate(schema.types)])
    frame = data.frame() if natural == spark_types.carried_schema(schema) else as_stream(data).frame(natural)
    return frame.toDF(*schema.names)


def _natural(arrow: pa.DataType) -> pa.DataType:
    """Users' code expects timestamps and intervals, not counts. A value that would be cut is an error."""
    if pa.types.is_timestamp(arrow):
        return pa.timestamp("us", arrow.tz and "UTC")
    return pa.duration("us") if pa.types.is_duration(arrow) else carrier(arrow)
