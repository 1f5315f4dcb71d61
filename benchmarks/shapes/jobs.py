"""`python -m benchmarks.shapes.jobs LIBRARY JOB FOLDER TARGET` writes one result as Parquet.

Our names are Polars', so most jobs are written once.
"""

import functools
import sys
from typing import Any

MONTHS = list(range(12))


def scored(frame: Any) -> Any:
    return frame.assign(score=(frame.amount * 1.2 + frame.month).clip(upper=500))


def largest(group: Any) -> Any:
    return group.sort(["amount", "id"]).tail(3)


def flat(events: Any) -> Any:
    return events.select("id", "shop", "month", "amount")


ALIKE = {
    "explode": lambda events: events.select("id", "tags").explode("tags"),
    "unnest": lambda events: events.select("id", "place").unnest("place"),
    "unpivot": lambda events: events.unpivot(["shop", "month", "at"], index="id"),
    "pivot": lambda events: events.pivot(
        "month", MONTHS, index="shop", values="amount", aggregate_function="sum"
    ),
}
#: Each takes the library's `col`.
WINDOWS = {
    "cum_sum": lambda col: col("amount").cum_sum().over("shop", order_by="at"),
    "rolling_mean": lambda col: col("amount").rolling_mean(7).over("shop", order_by="at"),
    "mean.over": lambda col: col("amount") - col("amount").mean().over("shop"),
}
JOBS = (*ALIKE, *WINDOWS, "row_number", "join_asof", "map_batches", "map_batches, undeclared", "map_groups")


def timed(events: Any) -> Any:
    return events.select("id", "shop", "at", "amount")


def windows(col: Any, place: Any) -> dict[str, Any]:
    """`place` numbers a shop's events from the latest."""
    added = {
        name: lambda events, window=window: timed(events).with_columns(result=window(col))
        for name, window in WINDOWS.items()
    }
    return {**added, "row_number": lambda events: timed(events).filter(place == 1)}


def in_wayang(job: str, folder: str, target: str, platform: str = "local") -> None:
    from wayang_airflow import PlanBuilder, RecordType, WayangContext, col, row_number

    plan = PlanBuilder(WayangContext({"wayang.core.platforms": platform}))
    declared = RecordType(id=int, shop=int, month=int, amount=float, score=float)
    own = {
        "join_asof": lambda events: events.select("id", "shop", "at").join_asof(
            plan.read_parquet(f"{folder}/rates.parquet"), on="at", by="shop"
        ),
        "map_batches": lambda events: flat(events).map_batches(scored, format="pandas", record_type=declared),
        "map_batches, undeclared": lambda events: flat(events).map_batches(scored, format="pandas"),
        "map_groups": lambda events: flat(events).group_by("shop").map_groups(largest, format="polars"),
    }
    own |= windows(col, row_number().over("shop", order_by="at", descending=True))
    (ALIKE | own)[job](plan.read_parquet(f"{folder}/events.parquet")).write_parquet(target)


def in_polars(job: str, folder: str, target: str) -> None:
    import polars as pl

    own = {
        "join_asof": lambda events: (
            events.select("id", "shop", "at")
            .sort("at")
            .join_asof(
                pl.scan_parquet(f"{folder}/rates.parquet").sort("at"),
                on="at",
                by="shop",
                check_sortedness=False,
            )
        ),
        "map_batches": lambda events: flat(events).map_batches(
            lambda batch: pl.from_pandas(scored(batch.to_pandas())),
            schema={**flat(events).collect_schema(), "score": pl.Float64},
            streamable=True,
        ),
        "map_groups": lambda events: flat(events).group_by("shop").map_groups(largest, schema=None),
    }
    own["map_batches, undeclared"] = own["map_batches"]
    own |= windows(pl.col, pl.col("at").rank("ordinal", descending=True).over("shop"))
    (ALIKE | own)[job](pl.scan_parquet(f"{folder}/events.parquet")).sink_parquet(target, compression="snappy")


def in_pyspark(job: str, folder: str, target: str) -> None:
    from benchmarks.etl.in_pyspark import new_session

    assert job == "map_batches"
    schema = "id long, shop long, month long, amount double, score double"
    with new_session() as session:
        events = flat(session.read.parquet(f"{folder}/events.parquet"))
        events.mapInPandas(lambda frames: map(scored, frames), schema).write.parquet(target)


LIBRARIES = {
    "Wayang": in_wayang,
    "Polars": in_polars,
    "Wayang on Spark": functools.partial(in_wayang, platform="spark"),
    "mapInPandas": in_pyspark,
}

if __name__ == "__main__":
    LIBRARIES[sys.argv[1]](*sys.argv[2:])
    print("null")
