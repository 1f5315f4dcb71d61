"""The jobs in Wayang, with no option set."""

from __future__ import annotations

import json
import os
from typing import Any

from benchmarks.etl.common import LAST_DAY, PROPERTIES, TABLE, date_column, dicts, format_of, s3_settings
from wayang_airflow import PlanBuilder, WayangContext, col

_plans: list[PlanBuilder] = []


def estimate() -> dict[str, float]:
    job = _plans[-1].explanations[-1].to_dict()
    return {"estimated_ms": job["estimated_ms"], "running_ms": job["elapsed_ms"] - job["planning_ms"]}


def new_plan(catalog: str | None = None) -> PlanBuilder:
    connections = {"aws_default": s3} if (s3 := s3_settings("connection")) else {}
    if catalog is not None:
        uri = f"sqlite:///{catalog}/catalog.db"
        connections["lake"] = {"conn_type": "iceberg", "host": uri, "extra": {"warehouse": catalog}}
    _plans.append(PlanBuilder(WayangContext(json.loads(os.environ.get(PROPERTIES, "{}")), connections)))
    return _plans[-1]


def _read(source: str) -> Any:
    return getattr(new_plan(), f"read_{format_of(source)}")(source)


def _totals(rows: Any, key: str = "o_orderpriority", amount: str = "o_totalprice") -> Any:
    return rows.group_by(key).agg(total=col(amount).sum()).collect()


def convert(source: str, target: str) -> None:
    getattr(_read(source), f"write_{format_of(target)}")(target)


def totals(source: str) -> Any:
    return _totals(_read(source))


def filtered(source: str, target: str) -> None:
    _read(source).filter(col("l_shipdate") <= LAST_DAY).write_parquet(target)


def by_month(source: str, target: str) -> None:
    day = col(date_column(source))
    rows = _read(source).with_columns(month=day.dt.year() * 100 + day.dt.month())
    rows.write_parquet(target, partition_by="month")


def to_iceberg(source: str, target: str) -> None:
    new_plan(target).read_parquet(source).write_iceberg_table("lake", TABLE)


def to_delta(source: str, target: str) -> None:
    _read(source).write_delta_table(target)


def upsert(source: str, target: str) -> None:
    _read(source).write_delta_table(target, "upsert", keys="o_orderkey")


def iceberg_totals(source: str) -> Any:
    return _totals(new_plan(source).read_iceberg_table("lake", TABLE), "l_shipmode", "l_extendedprice")


def delta_totals(source: str) -> Any:
    return _totals(new_plan().read_delta_table(source))


def last_lines(source: str, target: str) -> None:
    _read(source).drop_duplicates("l_orderkey", keep_max="l_linenumber").write_parquet(target)


def checked_join(source: str, target: str) -> None:
    plan = new_plan()
    orders = (
        plan.read_parquet(f"{source}/orders.parquet")
        .check("has a customer", col("o_custkey").is_not_null())
        .check("has a price", col("o_totalprice") > 0)
    )
    customers = plan.read_parquet(f"{source}/customer.parquet").select("c_name", o_custkey=col("c_custkey"))
    orders.join_records(customers, on="o_custkey").write_parquet(target)


def from_dicts(scale: str, target: str) -> None:
    new_plan().load_collection(dicts(scale)).write_parquet(target)
