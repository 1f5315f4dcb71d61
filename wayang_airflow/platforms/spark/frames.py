"""Making, keeping and fetching DataFrames, where the kinds and versions of Spark differ."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import mmh3
import pyarrow as pa

from wayang_airflow.platforms.spark import internals
from wayang_airflow.platforms.spark.sessions import is_connect
from wayang_airflow.platforms.spark.spark_types import spark_schema

T = TypeVar("T")

_SPARKS_HASH_SEED = 42


def of_table(session: Any, table: pa.Table) -> Any:
    if is_connect(session) and session.version.startswith("4.0."):
        table = table.combine_chunks()  # that server silently drops all batches but the first
    return session.createDataFrame(table, spark_schema(table.schema))


def deal(frame: Any, count: int, column: str) -> Any:
    """Put each row in the partition that `column` numbers, as `repartitionById` does from Spark 4.1.

    Spark partitions by hash, so each number is swapped for a key that hashes to it.
    """
    keys: dict[int, int] = {}
    key = 0
    while len(keys) < count:
        keys.setdefault(mmh3.hash(key.to_bytes(4, "little"), _SPARKS_HASH_SEED) % count, key)
        key += 1
    listed = ", ".join(str(keys[number]) for number in range(count))
    keyed = frame.selectExpr("*", f"array({listed})[pmod({column}, {count})] AS _key")
    return keyed.repartition(count, "_key").drop("_key")


def keep(frame: Any, hold: Callable[[Callable[[], object]], None]) -> tuple[Any, int]:
    """The frame computed, with no lineage, and its rows.

    A plain checkpoint inherits its plan's size estimate, which joins in a loop square in every round.
    """
    if is_connect(frame.sparkSession):
        frame.persist()
        try:
            rows = frame.count()
            return frame.localCheckpoint(), rows  # the server frees it when we drop the frame
        finally:
            frame.unpersist()
    rdd = internals.checkpointed_rows(frame)
    hold(lambda: rdd.unpersist(False))
    rows = rdd.count()
    return internals.frame_over(rdd, frame), rows


def fetch(frame: Any, store: Callable[[pa.RecordBatch], T]) -> list[T]:
    """Give each batch to `store` as it arrives, and return its results in the frame's order.

    `toArrow` holds the whole result in memory, and `toLocalIterator` computes one partition at a time.
    """
    if is_connect(frame.sparkSession):
        return list(map(store, internals.connect_batches(frame)))
    return internals.stream_batches(frame, store)
