"""The jobs in Polars' expressions, with `map_elements` where it has no such function."""

from __future__ import annotations

import zlib
from typing import Any

import polars as pl

from benchmarks.etl.common import CARRIERS, LOG_LINE, LOG_TIME, check_digit


def _write(rows: pl.LazyFrame, target: str) -> None:
    rows.sink_parquet(target, compression="snappy")


def _sums(rows: pl.LazyFrame, key: pl.Expr, amount: pl.Expr) -> Any:
    return rows.group_by(key.alias("key")).agg(amount.sum()).collect(engine="streaming").rows()


def _lines(source: str) -> pl.LazyFrame:
    return pl.scan_csv(source, separator="\x01", quote_char=None, has_header=False, new_columns=["line"])


def web_log(source: str, target: str) -> None:
    names = ["host", "at", "method", "path", "status", "size"]
    found = pl.col("line").str.extract_groups(f"^{LOG_LINE}").struct.rename_fields(names)
    rows = _lines(source).select(found).unnest("line").drop_nulls("host")
    at = pl.col("at").str.to_datetime(LOG_TIME, time_unit="us")
    _write(rows.with_columns(at, pl.col("status", "size").cast(pl.Int64)), target)


def purchases(source: str) -> Any:
    bought = pl.scan_ndjson(source).filter(pl.col("kind") == "buy")
    return _sums(bought, pl.col("customer").struct.field("city"), pl.col("seen"))


def spreads(source: str, target: str) -> None:
    price, groups = pl.col("o_totalprice"), pl.scan_parquet(source).group_by(customer="o_custkey")
    _write(groups.agg(spread=price.max() - price.min(), orders=pl.len().cast(pl.Int64)), target)


def checksums(source: str, target: str) -> None:
    checksum = pl.col("o_comment").map_elements(lambda text: zlib.crc32(text.encode()), pl.Int64)
    _write(pl.scan_parquet(source).with_columns(h=checksum), target)


def sold_items(source: str, target: str) -> None:
    events = pl.scan_ndjson(source).select("items", event="id", city=pl.col("customer").struct.field("city"))
    _write(events.explode("items").unnest("items"), target)


def check_digits(source: str, target: str) -> None:
    check = pl.col("o_orderkey").map_elements(check_digit, pl.Int64)
    _write(pl.scan_parquet(source).with_columns(check=check), target)


def quarters(source: str) -> Any:
    day = pl.col("l_shipdate").dt
    price, discount = (pl.col(name).cast(pl.Float64) for name in ("l_extendedprice", "l_discount"))
    kept = pl.scan_parquet(source).filter(pl.col("l_returnflag") != "R")
    return _sums(kept, pl.format("{}-Q{}", day.year(), day.quarter()), price * (1 - discount))


def hourly_bytes(source: str) -> Any:
    line = pl.col("line").str
    size = line.split(" ").list.last().cast(pl.Int64, strict=False).fill_null(0)
    return _sums(_lines(source), line.split("[").list.get(1).str.slice(0, 14), size)


def flat_events(source: str, target: str) -> None:
    rows = pl.scan_ndjson(source).select(
        "id",
        day=pl.from_epoch("seen").dt.date(),
        kind=pl.col("kind").str.to_uppercase(),
        member=pl.col("customer").struct.field("member").fill_null(False),
        items=pl.col("items").list.len().cast(pl.Int64),
    )
    _write(rows, target)


def segments(source: str) -> Any:
    orders, customers = (pl.scan_parquet(f"{source}/{name}.parquet") for name in ("orders", "customer"))
    joined = orders.join(customers, left_on="o_custkey", right_on="c_custkey")
    return _sums(joined, pl.col("c_mktsegment").str.to_lowercase(), pl.col("o_totalprice"))


def shipments(source: str, target: str) -> None:
    lines = pl.scan_parquet(source).filter(pl.col("l_shipdate").dt.year() >= 1996)
    rows = lines.select(
        line=pl.format("{}/{}", "l_orderkey", "l_linenumber"),
        carrier=pl.col("l_shipmode").replace_strict(CARRIERS, default="other"),
        days=(pl.col("l_receiptdate") - pl.col("l_shipdate")).dt.total_days(),
        is_fragile=pl.col("l_comment").str.contains("careful", literal=True),
    )
    _write(rows, target)
