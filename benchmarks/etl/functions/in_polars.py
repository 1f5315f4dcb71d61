"""The jobs in Polars' expressions, with `map_elements` where it has no such function."""

from __future__ import annotations

import zlib
from typing import Any

import polars as pl

from benchmarks.etl.common import LOG_LINE, LOG_TIME


def _write(rows: pl.LazyFrame, target: str) -> None:
    rows.sink_parquet(target, compression="snappy")


def _sums(rows: pl.LazyFrame, key: pl.Expr, amount: pl.Expr) -> Any:
    return rows.group_by(key.alias("key")).agg(amount.sum()).collect(engine="streaming").rows()


def web_log(source: str, target: str) -> None:
    lines = pl.scan_csv(source, separator="\x01", quote_char=None, has_header=False, new_columns=["line"])
    names = ["host", "at", "method", "path", "status", "size"]
    found = pl.col("line").str.extract_groups(f"^{LOG_LINE}").struct.rename_fields(names)
    rows = lines.select(found).unnest("line").drop_nulls("host")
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
