"""Moves batches into the types that a DataFrame holds, and back."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from wayang_airflow.core.errors import DataError
from wayang_airflow.sql.spark_types import carrier
from wayang_airflow.types.elements import ElementType


def fits_a_frame(type: ElementType) -> bool:
    """Whether the JVM can hold its leaves as columns. Other data stays in blocks."""
    return not type.has_objects and all(carrier(t) is not None for t in type.schema.types)


def _spark_type(arrow: pa.DataType) -> Any:
    from pyspark.sql.pandas.types import from_arrow_type

    return from_arrow_type(arrow, prefer_timestamp_ntz=True)


def spark_schema(schema: pa.Schema) -> Any:
    from pyspark.sql.types import StructField, StructType

    return StructType([StructField(field.name, _spark_type(field.type)) for field in schema])


def carried_schema(schema: pa.Schema) -> pa.Schema:
    """With the names that SQL uses."""
    return pa.schema([(f"c{index}", carrier(field.type)) for index, field in enumerate(schema)])


def recast(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """To carriers or back from them, by position."""
    columns = []
    for index, (column, field) in enumerate(zip(batch.columns, schema)):
        try:
            columns.append(_cast(column, field.type))
        except pa.ArrowInvalid as error:
            name = batch.schema.names[index] if field.name == f"c{index}" else field.name
            raise DataError(
                f'The column "{name}" holds a value that Spark cannot keep: {error}. '
                'Cast the column, or run the plan with .with_target_platforms("local").'
            ) from error
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _cast(column: pa.Array, target: pa.DataType) -> pa.Array:
    if column.type == target:
        return column
    return pa.nulls(len(column), target) if column.null_count == len(column) else column.cast(target)
