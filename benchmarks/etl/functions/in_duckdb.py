"""The jobs in DuckDB's SQL, by hand."""

from __future__ import annotations

from typing import Any

from benchmarks.etl.common import CARRIERS, LOG_LINE, LOG_TIME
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


def sold_items(source: str, target: str) -> None:
    copy(f"SELECT id AS event, customer.city, unnest(items, recursive := true) FROM '{source}'", target)


def quarters(source: str) -> Any:
    net = "l_extendedprice::DOUBLE * (1 - l_discount::DOUBLE)"
    sums = f"""SELECT year(l_shipdate) AS y, quarter(l_shipdate) AS q, sum({net}) AS net
        FROM '{source}' WHERE l_returnflag <> 'R' GROUP BY ALL"""
    return database.execute(f"SELECT y || '-Q' || q, net FROM ({sums})").fetchall()


def hourly_bytes(source: str) -> Any:
    columns = "split_part(line, '[', 2)[:14], sum(coalesce(TRY_CAST(split_part(line, ' ', -1) AS BIGINT), 0))"
    return database.execute(f"SELECT {columns} FROM {_lines(source)} GROUP BY 1").fetchall()


def flat_events(source: str, target: str) -> None:
    columns = """id, make_timestamp(seen * 1000000)::DATE AS day, upper(kind) AS kind,
        coalesce(customer.member, false) AS member, len(items) AS items"""
    copy(f"SELECT {columns} FROM '{source}'", target)


def segments(source: str) -> Any:
    joined = f"'{source}/orders.parquet' JOIN '{source}/customer.parquet' ON o_custkey = c_custkey"
    return database.execute(
        f"SELECT lower(c_mktsegment), sum(o_totalprice) FROM {joined} GROUP BY 1"
    ).fetchall()


def shipments(source: str, target: str) -> None:
    choices = " ".join(f"WHEN '{mode}' THEN '{carrier}'" for mode, carrier in CARRIERS.items())
    columns = f"""l_orderkey || '/' || l_linenumber AS line,
        CASE l_shipmode {choices} ELSE 'other' END AS carrier,
        l_receiptdate - l_shipdate AS days, contains(l_comment, 'careful') AS is_fragile"""
    copy(f"SELECT {columns} FROM '{source}' WHERE year(l_shipdate) >= 1996", target)
