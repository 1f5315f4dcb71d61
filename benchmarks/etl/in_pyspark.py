"""Two of the jobs in PySpark."""

from __future__ import annotations

import os

from pyspark.sql import SparkSession, functions as f

from benchmarks.etl.common import date_column


def new_session() -> SparkSession:
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.memory": "6g",
        "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
    }
    return SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()


def convert(source: str, target: str) -> None:
    with new_session() as session:
        session.read.csv(source, header=True, inferSchema=True).write.parquet(target)


def by_month(source: str, target: str) -> None:
    with new_session() as session:
        day = date_column(source)
        rows = session.read.parquet(source).withColumn("month", f.year(day) * 100 + f.month(day))
        rows.repartition("month").write.partitionBy("month").parquet(target)
