"""Jobs that end in a write, a merge or a refresh. Each takes its target, and returns what the write does."""

from __future__ import annotations

from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.choices.reads import CONNECTION, first_rows, pseudonym, stored_orders
from benchmarks.harness import dataset
from wayang_airflow import Record, col, count

_NEW_SHARE = 0.1


def in_two_commits(name: str, rows: int, new_rows: int) -> Path:
    """A Delta table. Version 1 adds the last `new_rows`."""

    def generate(folder):
        from deltalake import write_deltalake

        table = pq.read_table(first_rows(name, rows))
        for part in (table.slice(0, rows - new_rows), table.slice(rows - new_rows)):
            write_deltalake(folder, part, mode="append")

    return dataset(f"choices-{name}-{rows}-delta-{new_rows}", generate)


def hidden(customer):
    return Record(key=customer.c_custkey, phone=pseudonym(customer))


def orders_by_year(plan, rows, target):
    orders = plan.read_parquet(first_rows("orders", rows)).with_columns(year=col("o_orderdate").dt.year())
    return orders.write_parquet(target, partition_by="year")


def pseudonyms_to_delta(plan, rows, target):
    return plan.read_parquet(first_rows("customer", rows)).map(hidden).write_delta_table(target)


def daily_revenue_to_database(plan, rows, target):
    days = stored_orders(plan, rows).group_by("o_orderdate").agg(revenue=col("o_totalprice").sum())
    return days.write_table(CONNECTION, target.name, "overwrite")


def load_orders(plan, rows, target):
    plan.read_parquet(first_rows("orders", rows)).write_delta_table(target)


def merge_of_orders(plan, rows, target):
    changed = plan.read_parquet(first_rows("orders", rows)).filter(col("o_custkey") % 50 == 1)
    closed = changed.with_columns(o_shippriority=col("o_shippriority") + 1)
    return closed.write_delta_table(target, "upsert", keys="o_orderkey")


def load_phones(plan, rows, target):
    customers = plan.read_parquet(first_rows("customer", rows * 50))
    customers.select(key=col("c_custkey"), phone=col("c_phone")).write_delta_table(target)


def merge_of_pseudonyms(plan, rows, target):
    customers = plan.read_parquet(first_rows("customer", rows))
    return customers.map(hidden).write_delta_table(target, "upsert", keys="key")


def refresh_of_totals(plan, rows, target, version=1):
    orders = plan.read_delta_table(in_two_commits("orders", rows, int(rows * _NEW_SHARE)), version)
    totals = orders.group_by("o_custkey").agg(n=count(), revenue=col("o_totalprice").sum())
    return totals.write_delta_table(target, "refresh")


def refresh_of_pseudonyms(plan, rows, target, version=1):
    customers = plan.read_delta_table(in_two_commits("customer", rows + 100, rows), version)
    return customers.map(hidden).with_deterministic(version="1").write_delta_table(target, "refresh")
