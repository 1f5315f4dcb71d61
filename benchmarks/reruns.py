"""What it costs to know a run's rows: a large append with a run key, beside the same append without one."""

from __future__ import annotations

import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from typing import Any

from benchmarks import harness
from benchmarks.tpch.data import tables
from tests.support import postgres, spark
from wayang_airflow import DataQuanta, PlanBuilder, WayangContext, col

Write = Callable[[DataQuanta, str], object]

_NARROW = ("l_orderkey", "l_partkey", "l_shipmode", "l_comment")


def measure(
    write: Write, rows: int, properties: Mapping[str, str], connections: Mapping[str, Any], repeats: int
) -> list[str]:
    """The two take turns, after a run that warms the process."""
    seconds: tuple[list[float], list[float]] = [], []
    for turn in range(2 * repeats + 1):
        key = {"wayang.core.run-key": f"run {turn}"} if turn % 2 else {}
        with WayangContext({**properties, **key}, connections) as context:
            lines = PlanBuilder(context).read_parquet(tables(1) / "lineitem.parquet")
            started = time.perf_counter()
            write(lines.filter(col("l_orderkey") < rows), f"t{turn}")
            seconds[turn % 2].append(time.perf_counter() - started)
    plain, keyed = statistics.median(seconds[0][1:]), statistics.median(seconds[1])
    return [f"{plain:.2f} s", f"{keyed:.2f} s", f"{keyed / plain:.2f}"]


def main() -> None:
    options = harness.arguments(__doc__).parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        postgres.running_postgres() as server,
    ):
        connections = {
            "lake": {
                "conn_type": "iceberg",
                "host": f"sqlite:///{folder}/lake.db",
                "extra": {"warehouse": folder},
            },
            "sqlite": {"conn_type": "sqlite", "host": f"{folder}/tables.db"},
            "postgres": server.connection,
        }

        def row(name: str, write: Write, rows: int = 2_000_000, **properties: str) -> list[str]:
            properties = {"wayang.core.platforms": "local", **properties}
            return [name, *measure(write, rows, properties, connections, options.repeats)]

        results = [
            row("A folder", lambda rows, t: rows.write_parquet(f"{folder}/folder-{t}/", mode="append")),
            row("Delta", lambda rows, t: rows.write_delta_table(f"{folder}/delta-{t}")),
            row("Iceberg", lambda rows, t: rows.write_iceberg_table("lake", f"bench.{t}")),
            row("SQLite", lambda rows, t: rows.select(*_NARROW).write_table("sqlite", t), 1_100_000),
            row("PostgreSQL", lambda rows, t: rows.select(*_NARROW).write_table("postgres", t), 1_100_000),
        ]
        with spark.shared_session() as session:
            on_spark = {"wayang.core.platforms": "spark", "spark.master": session.sparkContext.master}

            def write(rows: DataQuanta, t: str) -> object:
                return rows.select(*_NARROW).write_delta_table(f"{folder}/spark-{t}")

            results.append(row("Delta, on Spark", write, 1_100_000, **on_spark))
    note = (
        "Medians of jobs in one process. The first three append 2 million TPC-H rows, and the others "
        "1.1 million rows of four columns."
    )
    text = harness.table(["Target", "No run key", "With one", "Ratio"], results)
    harness.publish("reruns", f"{text}\n\n{note}", options.write)


if __name__ == "__main__":
    main()
