"""The jobs in DuckDB's SQL, by hand."""

from __future__ import annotations

from typing import Any

from benchmarks.etl.common import LOG_LINE, LOG_TIME
from benchmarks.etl.in_duckdb import copy, database


def _lines(source: str) -> str:
    options = "columns = {line: 'TEXT'}, delim = '\x01', quote = '', header = false, auto_detect = false"
    return f"read_csv('{source}', {options})"


def web_log(source: str, target: str) -> None:
    found = f"regexp_extract(line, '^{LOG_LINE}', ['host', 'at', 'method', 'path', 'status', 'size'])"
    typed = f"""strptime("at", '{LOG_TIME}') AS "at", status::BIGINT AS status, size::BIGINT AS size"""
    copy(
        f"SELECT * REPLACE ({typed}) FROM (SELECT unnest({found}) FROM {_lines(source)}) WHERE host <> ''",
        target,
    )


def purchases(source: str) -> Any:
    return database.execute(
        f"SELECT customer.city, sum(seen) FROM '{source}' WHERE kind = 'buy' GROUP BY 1"
    ).fetchall()


def spreads(source: str, target: str) -> None:
    totals = "max(o_totalprice) - min(o_totalprice) AS spread, count(*) AS orders"
    copy(f"SELECT o_custkey AS customer, {totals} FROM '{source}' GROUP BY 1", target)
