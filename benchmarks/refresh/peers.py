"""The same marts by hand, to Delta tables too: `peers MART duckdb|polars|incremental VERSION LAKE TARGET`."""

from __future__ import annotations

import sys
from typing import Any

import deltalake

from benchmarks.etl.common import s3_settings

OPTIONS = s3_settings("storage_options")

_CHANNEL = "lower(trim(channel))"
_QUERIES = {
    "cleaned": f"SELECT * REPLACE ({_CHANNEL} AS channel) FROM sales WHERE amount > 0",
    "daily": "SELECT day, shop, count(*) n, sum(amount) total, avg(amount) mean FROM sales GROUP BY ALL",
    "lifetime": 'SELECT customer, count(*) n, sum(amount) total, max(day) "last" FROM sales GROUP BY ALL',
    "joined": "SELECT id, day, campaign, amount, name FROM sales JOIN campaigns USING (campaign)",
    "top": "SELECT day, id, amount FROM sales "
    "QUALIFY row_number() OVER (PARTITION BY day ORDER BY amount DESC, id) <= 3",
    "lambdas": f"SELECT day, {_CHANNEL} channel, sum(amount) total, count(*) n FROM sales WHERE amount > 0 "
    "GROUP BY ALL",
}


def _table(url: str, version: int | None = None) -> deltalake.DeltaTable:
    return deltalake.DeltaTable(url, version, storage_options=OPTIONS)


def _write(target: Any, rows: Any, **options: Any) -> None:
    deltalake.write_deltalake(target, rows, storage_options=OPTIONS, **options)


def with_duckdb(mart: str, version: int, lake: str, target: str) -> None:
    import duckdb

    for name in ("sales", "campaigns") if mart == "joined" else ("sales",):
        duckdb.read_parquet(_table(f"{lake}/{name}", version).file_uris()).create_view(name)
    _write(target, duckdb.sql(_QUERIES[mart]).to_arrow_reader(), mode="overwrite")


def _scan(files: list[str]) -> Any:
    import polars as pl

    return pl.scan_parquet(files, storage_options=OPTIONS)


def _in_polars(mart: str, sales: Any, lake: str, version: int) -> Any:
    import polars as pl

    amount, channel = pl.col("amount"), pl.col("channel").str.strip_chars().str.to_lowercase()
    rows = pl.len().cast(pl.Int64)
    if mart == "joined":
        campaigns = _scan(_table(f"{lake}/campaigns", version).file_uris())
        return sales.select("id", "day", "campaign", "amount").join(campaigns, on="campaign")
    if mart == "top":
        best = pl.col("id", "amount").top_k_by(["amount", "id"], 3, reverse=[False, True])
        return sales.group_by("day").agg(best).explode("id", "amount")
    if mart == "daily":
        return sales.group_by("day", "shop").agg(n=rows, total=amount.sum(), mean=amount.mean())
    if mart == "lifetime":
        return sales.group_by("customer").agg(n=rows, total=amount.sum(), last=pl.col("day").max())
    cleaned = sales.filter(amount > 0).with_columns(channel)
    return (
        cleaned if mart == "cleaned" else cleaned.group_by("day", "channel").agg(total=amount.sum(), n=rows)
    )


def with_polars(mart: str, version: int, lake: str, target: str) -> None:
    rows = _in_polars(mart, _scan(_table(f"{lake}/sales", version).file_uris()), lake, version)
    _write(target, rows.collect(engine="streaming").to_arrow(), mode="overwrite")


def incrementally(mart: str, version: int, lake: str, target: str) -> None:
    """It knows that sales are only added, and which campaign was renamed."""
    import polars as pl

    sales = _table(f"{lake}/sales", version - 1)
    known = set(sales.file_uris())
    sales.load_as_version(version)
    new = _in_polars(mart, _scan(sorted(set(sales.file_uris()) - known)), lake, version).collect()
    if mart == "cleaned":
        return _write(target, new.to_arrow(), mode="append")
    table = _table(target)
    if mart == "joined":
        renamed = new.filter(pl.col("name") == "renamed")["campaign"][0]
        table.update(new_values={"name": "renamed"}, predicate=f"campaign = {renamed}")
        return _write(table, new.to_arrow(), mode="append")
    both, totals = pl.concat([_scan(table.file_uris()), new.lazy()]), pl.col("n", "total").sum()
    if mart == "top":
        rows = _in_polars(mart, both, lake, version)
    elif mart == "daily":
        rows = both.group_by("day", "shop").agg(totals).with_columns(mean=pl.col("total") / pl.col("n"))
    elif mart == "lifetime":
        rows = both.group_by("customer").agg(totals, pl.col("last").max())
    else:
        rows = both.group_by("day", "channel").agg(pl.col("total", "n").sum())
    return _write(table, rows.collect().to_arrow(), mode="overwrite")


if __name__ == "__main__":
    _mart, _how, _version, _lake, _target = sys.argv[1:]
    _job = {"duckdb": with_duckdb, "polars": with_polars, "incremental": incrementally}[_how]
    _job(_mart, int(_version), _lake, _target)
    print("{}")
