"""Spark's own Parquet reader, for the scans of which it gives exactly the rows."""

from __future__ import annotations

import functools
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyarrow import types

from wayang_airflow.plan.sources import NativeParquet, Scan
from wayang_airflow.platforms.spark import spark_types
from wayang_airflow.platforms.spark.job import SparkJob
from wayang_airflow.sql.dialects.spark import SPARK
from wayang_airflow.sql.spark_types import carrier

#: Hadoop reads other paths as patterns or URLs, and skips other names without a word.
_PLAIN_URL = re.compile(r"\w+://[\w.:-]*(/[^/*?\[\]{}\\:%#]+)*/[^\W_][^/*?\[\]{}\\:%#]*(?<!_COPYING_)")
#: The driver lists each local file, and plans one read for each partition in HDFS.
_MOST_FILES = _MOST_PARTITIONS = 500


def native_frame(job: SparkJob, scan: Scan) -> Any:
    """A DataFrame with the columns c0, c1..., or None."""
    native, schema = scan.native, scan.type.schema
    if native is None or not all(map(_is_native, schema.types)):
        return None
    urls = _local_urls(job, native) if native.filesystem is None else _hdfs_urls(native)
    if not (0 < len(set(urls)) == len(urls) and all(map(_PLAIN_URL.fullmatch, urls))):
        return None
    partitions = defaultdict(list)
    for index, url in enumerate(urls):
        values = (SPARK.literal(column[index].as_py(), column.type) for column in native.constants.values())
        partitions[tuple(values)].append(url)
    if len(partitions) > _MOST_PARTITIONS:
        return None
    frames = (_read(job, some, schema, dict(zip(native.constants, key))) for key, some in partitions.items())
    return functools.reduce(lambda left, right: left.union(right), frames)


def _local_urls(job: SparkJob, native: NativeParquet) -> list[str]:
    """Partition columns cost less through the splits."""
    is_suited = job.site.shares_disk and not native.constants and len(native.paths) <= _MOST_FILES
    # Of a file that has gone, the split's own reader says it best.
    if is_suited and all(os.path.isfile(path) for path in native.paths):
        return [f"file://{path}" for path in native.paths]
    return []


def _hdfs_urls(native: NativeParquet) -> list[str]:
    files = getattr(native.filesystem, "files", ())
    if files and all(file.url.startswith("hdfs://") for file in files):
        return [file.url for file in files]
    return []


def _read(job: SparkJob, urls: Sequence[str], schema: pa.Schema, constants: Mapping[str, str]) -> Any:
    stored = {f"c{index}": field for index, field in enumerate(schema) if field.name not in constants}
    wanted = spark_types.spark_schema(
        pa.schema([(field.name, carrier(field.type)) for field in stored.values()])
    )
    frame = job.session.read.schema(wanted).parquet(*urls).toDF(*stored)

    def column(name: str, field: pa.Field) -> str:
        # A filter pushed into the reader would trust statistics that leave NaN out. This stops it.
        value = f"nanvl({name}, {name})" if types.is_floating(field.type) else name
        return f"{constants.get(field.name, value)} AS {name}"

    return frame.selectExpr(*(column(f"c{index}", field) for index, field in enumerate(schema)))


def _is_native(arrow: pa.DataType) -> bool:
    if types.is_timestamp(arrow):
        return arrow.unit in ("ms", "us")
    is_plain = not (types.is_nested(arrow) or types.is_null(arrow))
    return is_plain and carrier(arrow) == arrow
