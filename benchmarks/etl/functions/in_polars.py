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


def latest_orders(source: str, target: str) -> None:
    _write(pl.scan_parquet(source).sort("o_orderdate", "o_orderkey").unique("o_custkey", keep="last"), target)


def cleaned(source: str, target: str) -> None:
    parts = pl.col("o_orderpriority").str.split("-")
    number = pl.col("o_orderkey").cast(pl.String).str.zfill(8)
    rows = pl.scan_parquet(source).select(
        key=pl.col("o_orderdate").dt.strftime("%Y%m-") + number,
        rank=parts.list.get(0).cast(pl.Int64),
        priority=parts.list.get(1).str.to_lowercase(),
        clerk=pl.col("o_clerk").str.strip_prefix("Clerk#").cast(pl.Int64),
        comment=pl.col("o_comment").str.replace_all("[^a-z ]", "").str.strip_chars(),
    )
    _write(rows, target)


def lateness(source: str) -> Any:
    days = (pl.col("l_receiptdate") - pl.col("l_commitdate")).dt.total_days()
    late = pl.when(days <= 14).then(pl.lit(": late")).otherwise(pl.lit(": very late"))
    key = pl.col("l_shipmode") + pl.when(days <= 0).then(pl.lit(": on time")).otherwise(late)
    price, discount = (pl.col(name).cast(pl.Float64) for name in ("l_extendedprice", "l_discount"))
    return _sums(pl.scan_parquet(source), key, price * (1 - discount))


def sections(source: str) -> Any:
    line = pl.col("line")
    section = line.str.split(" ").list.get(6).str.split("?").list.get(0).str.split("/").list.get(2)
    return _sums(
        _lines(source).filter(line.str.contains('" 200 ', literal=True)), section, line.is_not_null()
    )


def words(source: str) -> Any:
    found = pl.scan_parquet(source).select(word=pl.col("o_comment").str.extract_all("[a-z]+")).explode("word")
    word = pl.col("word")
    return _sums(found.filter(word.str.len_chars() > 3), word, word.is_not_null())
