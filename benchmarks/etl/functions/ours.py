"""The jobs in Wayang, as ordinary functions."""

from __future__ import annotations

import json
import re
import zlib
from datetime import datetime
from typing import Any

from benchmarks.etl.common import LOG_LINE, LOG_TIME
from benchmarks.etl.ours import estimate, new_plan
from wayang_airflow import Record

__all__ = ["estimate"]

_LINE = re.compile(LOG_LINE)


def _sums(pairs: Any) -> Any:
    return pairs.reduce_by_key(lambda pair: pair[0], lambda a, b: (a[0], a[1] + b[1])).collect()


def _request(line: str) -> Any:
    if match := _LINE.match(line):
        host, when, method, path, status, size = match.groups()
        at = datetime.strptime(when, LOG_TIME)
        yield Record(host=host, at=at, method=method, path=path, status=int(status), size=int(size))


def web_log(source: str, target: str) -> None:
    new_plan().read_text_file(source).flat_map(_request).write_parquet(target)


def purchases(source: str) -> Any:
    bought = new_plan().read_text_file(source).map(json.loads).filter(lambda event: event["kind"] == "buy")
    return _sums(bought.map(lambda event: (event["customer"]["city"], event["seen"])))


def spreads(source: str, target: str) -> None:
    def spread(orders: Any) -> Record:
        prices = [order.o_totalprice for order in orders]
        return Record(customer=orders[0].o_custkey, spread=max(prices) - min(prices), orders=len(orders))

    new_plan().read_parquet(source).group_by_key(lambda row: row.o_custkey).map(spread).write_parquet(target)


def checksums(source: str, target: str) -> None:
    rows = new_plan().read_parquet(source)
    rows.map(lambda row: {**row.as_dict(), "h": zlib.crc32(row.o_comment.encode())}).write_parquet(target)
