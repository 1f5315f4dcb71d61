"""The six marts, each written as its whole computation: `ours MART MODE VERSION LAKE TARGET`."""

from __future__ import annotations

import json
import sys

from benchmarks.etl.common import s3_settings
from wayang_airflow import (
    Configuration,
    DataQuanta,
    PlanBuilder,
    Record,
    WayangContext,
    col,
    count,
    row_number,
)


def cleaned(sales: DataQuanta, campaigns: DataQuanta) -> DataQuanta:
    channel = col("channel").str.strip_chars().str.to_lowercase()
    return sales.filter(col("amount") > 0).with_columns(channel=channel)


def daily(sales: DataQuanta, campaigns: DataQuanta) -> DataQuanta:
    return sales.group_by("day", "shop").agg(n=count(), total=col("amount").sum(), mean=col("amount").mean())


def lifetime(sales: DataQuanta, campaigns: DataQuanta) -> DataQuanta:
    return sales.group_by("customer").agg(n=count(), total=col("amount").sum(), last=col("day").max())


def joined(sales: DataQuanta, campaigns: DataQuanta) -> DataQuanta:
    return sales.select("id", "day", "campaign", "amount").join_records(campaigns, on="campaign")


def top(sales: DataQuanta, campaigns: DataQuanta) -> DataQuanta:
    place = row_number().over("day", order_by=[col("amount").desc(), "id"])
    return sales.select("day", "id", "amount").filter(place <= 3)


def lambdas(sales: DataQuanta, campaigns: DataQuanta) -> DataQuanta:
    return (
        sales.filter(lambda sale: sale.amount > 0)
        .map(lambda sale: ((sale.day, sale.channel.strip().lower()), sale.amount, 1))
        .reduce_by_key(lambda item: item[0], lambda a, b: (a[0], a[1] + b[1], a[2] + b[2]))
        .map(lambda item: Record(day=item[0][0], channel=item[0][1], total=item[1], n=item[2]))
    )


def main(mart: str, mode: str, version: str, lake: str, target: str) -> None:
    connections = {"aws_default": connection} if (connection := s3_settings("connection")) else {}
    # With a run key, as in a task.
    with WayangContext(Configuration({"wayang.core.run-key": f"day {version}"}), connections) as context:
        plan = PlanBuilder(context)
        sales = plan.read_delta_table(f"{lake}/sales", int(version))
        campaigns = plan.read_delta_table(f"{lake}/campaigns", min(int(version), 1))
        globals()[mart](sales, campaigns).write_delta_table(target, mode=mode)
        [sink] = plan.explanations[-1].to_dict()["sinks"]
    print(json.dumps({"method": sink.get("refresh_method") or sink.get("refresh")}))


if __name__ == "__main__":
    main(*sys.argv[1:])
