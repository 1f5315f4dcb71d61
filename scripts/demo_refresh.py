"""Builds a mart from a year of sales, adds a day, refreshes it, and prints both times."""

from __future__ import annotations

import tempfile
import time
from pathlib import Path

import duckdb

from wayang_airflow import PlanBuilder, col, count

DAYS, ROWS_A_DAY = 365, 20_000


def show_refresh() -> None:
    print(
        f'\nmode="refresh": daily totals of {DAYS * ROWS_A_DAY:,} made-up sales, in a file for each day ...\n'
    )
    with tempfile.TemporaryDirectory() as folder:
        lake = Path(folder)
        (lake / "sales").mkdir()
        for day in range(DAYS):
            land(lake, day)
        refresh(lake, "The first build")
        land(lake, DAYS)
        refresh(lake, "A day later")
        refresh(lake, "With nothing new")


def land(lake: Path, day: int) -> None:
    columns = f"""DATE '2024-01-01' + {day} AS day, 'shop ' || hash(n) % 50 AS shop,
        hash(n, {day}) % 9999 / 100 AS amount"""
    duckdb.sql(f"SELECT {columns} FROM range({ROWS_A_DAY}) t(n)").write_parquet(f"{lake}/sales/{day}.parquet")


def refresh(lake: Path, title: str) -> None:
    plan, started = PlanBuilder(), time.perf_counter()
    sales = plan.read_parquet(lake / "sales").filter(lambda sale: sale.amount > 0)
    daily = sales.group_by("day", "shop").agg(sales=count(), mean=col("amount").mean())
    daily.write_parquet(lake / "daily", mode="refresh")
    seconds, [sink] = time.perf_counter() - started, plan.explanations[-1].to_dict()["sinks"]
    files = f"{sink['files_read']} of {sink['files_total']} files read"
    print(f"  {title:<18}{seconds:>6.2f} s   {sink['refresh']:<13}{files}")


if __name__ == "__main__":
    show_refresh()
