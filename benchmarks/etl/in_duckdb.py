"""The jobs in DuckDB, which is free to give rows in any order."""

from __future__ import annotations

from typing import Any

import duckdb

from benchmarks.etl.common import LAST_DAY, date_column

database = duckdb.connect(config={"preserve_insertion_order": False})
database.execute("SET enable_progress_bar = false")


def copy(query: str, target: str, options: str = "") -> None:
    database.execute(f"COPY ({query}) TO '{target}' {options}").fetchall()


def convert(source: str, target: str) -> None:
    copy(f"FROM '{source}'", target)


def totals(source: str) -> Any:
    # The first files hold only the status F, which it would take for a boolean.
    rows = f"read_csv('{source}', types = {{o_orderstatus: 'TEXT'}})" if ".csv" in source else f"'{source}'"
    return database.execute(f"SELECT o_orderpriority, sum(o_totalprice) FROM {rows} GROUP BY 1").fetchall()


def filtered(source: str, target: str) -> None:
    copy(f"FROM '{source}' WHERE l_shipdate <= '{LAST_DAY}'", target)


def by_month(source: str, target: str) -> None:
    day = date_column(source)
    query = f"SELECT *, year({day}) * 100 + month({day}) AS month FROM '{source}'"
    copy(query, target, "(FORMAT parquet, PARTITION_BY month)")


def last_lines(source: str, target: str) -> None:
    rank = "row_number() OVER (PARTITION BY l_orderkey ORDER BY l_linenumber DESC)"
    copy(f"FROM '{source}' QUALIFY {rank} = 1", target)


def checked_join(source: str, target: str) -> None:
    orders, customers = (f"'{source}/{name}.parquet'" for name in ("orders", "customer"))
    broken = "o_custkey IS NULL OR (o_totalprice > 0) IS NOT TRUE"
    assert database.execute(f"SELECT count(*) FROM {orders} WHERE {broken}").fetchall() == [(0,)]
    copy(f"SELECT o.*, c_name FROM {orders} o JOIN {customers} ON o_custkey = c_custkey", target)
