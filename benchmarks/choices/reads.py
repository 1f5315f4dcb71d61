"""Jobs that end in a `collect`, and the data of all jobs."""

from __future__ import annotations

import datetime
import difflib
import hashlib
import json
import random
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.harness import dataset
from benchmarks.tpch.data import tables
from wayang_airflow import PlanBuilder, TableSource, col, count

CONNECTION = "shop"
ORDERS_IN_DATABASE = (15_000, 400_000, 800_000, 1_500_000)


def tpch(plan, scale, name):
    return plan.read_parquet(tables(scale) / f"{name}.parquet")


def first_rows(name: str, rows: int) -> Path:
    def generate(folder):
        pq.write_table(pq.read_table(tables(1) / f"{name}.parquet").slice(0, rows), folder / "rows.parquet")

    return dataset(f"choices-{name}-{rows}", generate) / "rows.parquet"


def pricing_summary(plan, scale):
    lines = tpch(plan, scale, "lineitem").filter(col("l_shipdate") <= datetime.date(1998, 9, 2))
    return lines.group_by("l_returnflag", "l_linestatus").agg(n=count(), price=col("l_extendedprice").sum())


def segment_volume(plan, scale):
    orders = tpch(plan, scale, "orders").filter(col("o_orderdate") < datetime.date(1995, 3, 15))
    bought = orders.join_records(tpch(plan, scale, "customer"), left_on="o_custkey", right_on="c_custkey")
    lines = tpch(plan, scale, "lineitem").join_records(bought, left_on="l_orderkey", right_on="o_orderkey")
    return lines.group_by("c_mktsegment").agg(quantity=col("l_quantity").sum())


def late_lines(plan, scale):
    return (
        tpch(plan, scale, "lineitem")
        .filter(lambda line: line.l_receiptdate > line.l_commitdate and line.l_linenumber < 3)
        .map(lambda line: (line.l_shipmode, 1))
        .reduce_by_key(lambda pair: pair[0], lambda a, b: (a[0], a[1] + b[1]))
    )


def word_count(plan, scale):
    return (
        tpch(plan, scale, "customer")
        .flat_map(lambda customer: customer.c_comment.split())
        .map(lambda word: (word, 1))
        .reduce_by_key(lambda pair: pair[0], lambda a, b: (a[0], a[1] + b[1]))
    )


def latest_orders(plan, scale):
    orders = tpch(plan, scale, "orders").select("o_custkey", "o_orderkey", "o_orderpriority")
    return (
        orders.drop_duplicates("o_custkey", keep_max="o_orderkey").group_by("o_orderpriority").agg(n=count())
    )


def as_json(plan, rows):
    def size(order):
        return len(json.dumps({"key": order.o_orderkey, "clerk": order.o_clerk}))

    return plan.read_parquet(first_rows("orders", rows)).map(size).reduce(lambda a, b: a + b)


def pseudonym(customer):
    return hashlib.pbkdf2_hmac("sha256", customer.c_phone.encode(), b"pepper", 4000).hex()


def pseudonyms(plan, rows):
    return plan.read_parquet(first_rows("customer", rows)).map(pseudonym)


def fuzzy_search(plan, rows):
    def is_near(part):
        return difflib.SequenceMatcher(None, part.p_name, "forest green metallic lavender").ratio() > 0.55

    return plan.read_parquet(first_rows("part", rows)).filter(is_near).select("p_partkey")


def supplier_risk(plan, draws):
    def shortfall(supplier):
        chance = random.Random(supplier.l_suppkey)
        return supplier.l_suppkey, sum(chance.gauss(supplier.lines, 40) > 650 for _ in range(draws))

    return tpch(plan, 1, "lineitem").group_by("l_suppkey").agg(lines=count()).map(shortfall)


def stored_orders(plan, rows):
    return plan.read_table(TableSource(CONNECTION, f"orders_{rows}"))


def order_status(plan, rows):
    return (
        stored_orders(plan, rows)
        .group_by("o_orderstatus", "o_orderpriority")
        .agg(n=count(), first=col("o_orderdate").min(), revenue=col("o_totalprice").sum())
    )


def national_revenue(plan, rows):
    customers = plan.read_table(TableSource(CONNECTION, "customer"))
    orders = stored_orders(plan, rows).join_records(customers, left_on="o_custkey", right_on="c_custkey")
    return orders.group_by("c_nationkey").agg(revenue=col("o_totalprice").sum())


def clerk_report(plan, rows):
    def signed(clerk):
        return hashlib.sha256(json.dumps(clerk.as_dict(), default=str).encode()).hexdigest()

    by_clerk = stored_orders(plan, rows).group_by("o_clerk")
    return by_clerk.agg(n=count(), last=col("o_orderdate").max(), revenue=col("o_totalprice").sum()).map(
        signed
    )


def fill_database(plan: PlanBuilder) -> None:
    tpch(plan, 1, "customer").select("c_custkey", "c_nationkey").write_table(CONNECTION, "customer")
    for rows in ORDERS_IN_DATABASE:
        plan.read_parquet(first_rows("orders", rows)).drop("o_comment").write_table(
            CONNECTION, f"orders_{rows}"
        )
