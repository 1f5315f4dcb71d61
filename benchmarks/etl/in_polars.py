"""The jobs in Polars: lazy, streaming, and with Snappy as ours."""

from __future__ import annotations

from typing import Any

import polars as pl

from benchmarks.etl.common import LAST_DAY, TABLE, date_column, dicts, format_of, s3_settings


def _options(path: str) -> Any:
    return s3_settings("storage_options") if path.startswith("s3://") else None


def _scan(source: str, **csv: Any) -> pl.LazyFrame:
    if (kind := format_of(source)) == "csv":
        return pl.scan_csv(source, **csv)
    return (pl.scan_ndjson if kind == "json" else pl.scan_parquet)(source, storage_options=_options(source))


def _sink(rows: pl.LazyFrame, target: str) -> None:
    if (kind := format_of(target)) == "parquet":
        rows.sink_parquet(target, compression="snappy")
    else:
        (rows.sink_csv if kind == "csv" else rows.sink_ndjson)(target)


def _totals(rows: pl.LazyFrame, key: str = "o_orderpriority", amount: str = "o_totalprice") -> Any:
    return rows.group_by(key).agg(pl.col(amount).sum()).collect(engine="streaming").rows()


def convert(source: str, target: str) -> None:
    _sink(_scan(source, try_parse_dates=True), target)


def totals(source: str) -> Any:
    return _totals(_scan(source))


def filtered(source: str, target: str) -> None:
    _sink(_scan(source).filter(pl.col("l_shipdate") <= LAST_DAY), target)


def by_month(source: str, target: str) -> None:
    day = pl.col(date_column(source))
    _scan(source).with_columns(month=day.dt.year() * 100 + day.dt.month()).sink_parquet(
        pl.PartitionBy(target, key="month", include_key=False),
        compression="snappy",
        storage_options=_options(target),
        mkdir=True,
    )


def iceberg_totals(source: str) -> Any:
    from benchmarks.etl.peers import iceberg_catalog

    return _totals(
        pl.scan_iceberg(iceberg_catalog(source).load_table(TABLE)), "l_shipmode", "l_extendedprice"
    )


def delta_totals(source: str) -> Any:
    return _totals(pl.scan_delta(source, storage_options=_options(source)))


def last_lines(source: str, target: str) -> None:
    # An order's lines never tie, and knowing so is several times faster than `unique` or `max_by`.
    line = pl.col("l_linenumber")
    _sink(_scan(source).filter(line == line.max().over("l_orderkey")), target)


def checked_join(source: str, target: str) -> None:
    orders = pl.scan_parquet(f"{source}/orders.parquet")
    holds = pl.col("o_custkey").is_not_null() & (pl.col("o_totalprice") > 0)
    assert orders.select(holds.all(ignore_nulls=False)).collect().item()
    customers = pl.scan_parquet(f"{source}/customer.parquet").select("c_name", o_custkey="c_custkey")
    _sink(orders.join(customers, on="o_custkey"), target)


def from_dicts(scale: str, target: str) -> None:
    pl.from_dicts(dicts(scale)).write_parquet(target, compression="snappy")
