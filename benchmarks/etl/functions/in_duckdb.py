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


def sold_items(source: str, target: str) -> None:
    copy(f"SELECT id AS event, customer.city, unnest(items, recursive := true) FROM '{source}'", target)


def latest_orders(source: str, target: str) -> None:
    latest = f"SELECT arg_max(o, (o_orderdate, o_orderkey)) AS best FROM '{source}' o GROUP BY o_custkey"
    copy(f"SELECT unnest(best) FROM ({latest})", target)


def cleaned(source: str, target: str) -> None:
    columns = """strftime(o_orderdate, '%Y%m') || '-' || lpad(o_orderkey::TEXT, 8, '0') AS key,
        split_part(o_orderpriority, '-', 1)::BIGINT AS rank,
        lower(split_part(o_orderpriority, '-', 2)) AS priority,
        o_clerk[7:]::BIGINT AS clerk, trim(regexp_replace(o_comment, '[^a-z ]', '', 'g')) AS comment"""
    copy(f"SELECT {columns} FROM '{source}'", target)


def lateness(source: str) -> Any:
    days = "l_receiptdate - l_commitdate"
    band = f"CASE WHEN {days} <= 0 THEN 'on time' WHEN {days} <= 14 THEN 'late' ELSE 'very late' END"
    columns = f"l_shipmode || ': ' || {band}, sum(l_extendedprice * (1 - l_discount))"
    return database.execute(f"SELECT {columns} FROM '{source}' GROUP BY 1").fetchall()


def sections(source: str) -> Any:
    section = "split_part(split_part(split_part(line, ' ', 7), '?', 1), '/', 3)"
    rows = f"""{_lines(source)} WHERE contains(line, '" 200 ')"""
    return database.execute(f"SELECT {section}, count(*) FROM {rows} GROUP BY 1").fetchall()


def pseudonyms(source: str, target: str) -> None:
    columns = """o_orderkey AS "order", sha256('salt:' || o_custkey)[:16] AS customer,
        date_trunc('month', o_orderdate)::DATE AS month"""
    copy(f"SELECT {columns} FROM '{source}' WHERE o_orderstatus IN ('F', 'O')", target)


def words(source: str) -> Any:
    found = f"SELECT unnest(regexp_extract_all(o_comment, '[a-z]+')) AS word FROM '{source}'"
    return database.execute(
        f"SELECT word, count(*) FROM ({found}) WHERE length(word) > 3 GROUP BY 1"
    ).fetchall()
