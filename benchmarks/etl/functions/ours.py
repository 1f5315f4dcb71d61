"""The jobs in Wayang, as ordinary functions."""

from __future__ import annotations

import hashlib
import json
import re
import zlib
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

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


def sold_items(source: str, target: str) -> None:
    def items(line: str) -> Any:
        event = json.loads(line)
        for item in event["items"]:
            yield Record(
                event=event["id"], city=event["customer"]["city"], sku=item["sku"], price=item["price"]
            )

    new_plan().read_text_file(source).flat_map(items).write_parquet(target)


def latest_orders(source: str, target: str) -> None:
    customers = new_plan().read_parquet(source).group_by_key(lambda order: order.o_custkey)
    customers.map(lambda orders: max(orders, key=lambda o: (o.o_orderdate, o.o_orderkey))).write_parquet(
        target
    )


def cleaned(source: str, target: str) -> None:
    def clean(order: Any) -> dict[str, Any]:
        rank, _, priority = order.o_orderpriority.partition("-")
        return {
            "key": f"{order.o_orderdate:%Y%m}-{order.o_orderkey:08d}",
            "rank": int(rank),
            "priority": priority.lower(),
            "clerk": int(order.o_clerk.removeprefix("Clerk#")),
            "comment": re.sub(r"[^a-z ]", "", order.o_comment).strip(),
        }

    new_plan().read_parquet(source).map(clean).write_parquet(target)


def lateness(source: str) -> Any:
    def banded(line: Any) -> tuple[str, Any]:
        days = (line.l_receiptdate - line.l_commitdate).days
        if days <= 0:
            band = "on time"
        elif days <= 14:
            band = "late"
        else:
            band = "very late"
        return f"{line.l_shipmode}: {band}", line.l_extendedprice * (1 - line.l_discount)

    return _sums(new_plan().read_parquet(source).map(banded))


def sections(source: str) -> Any:
    def section(line: str) -> tuple[str, int]:
        return urlsplit(line.split(" ")[6]).path.split("/")[2], 1

    return _sums(new_plan().read_text_file(source).filter(lambda line: '" 200 ' in line).map(section))


def pseudonyms(source: str, target: str) -> None:
    def hidden(order: Any) -> Record:
        token = hashlib.sha256(f"salt:{order.o_custkey}".encode()).hexdigest()[:16]
        return Record(order=order.o_orderkey, customer=token, month=order.o_orderdate.replace(day=1))

    orders = new_plan().read_parquet(source).filter(lambda order: order.o_orderstatus in ("F", "O"))
    orders.map(hidden).write_parquet(target)


def words(source: str) -> Any:
    found = new_plan().read_parquet(source).flat_map(lambda order: re.findall(r"[a-z]+", order.o_comment))
    return _sums(found.filter(lambda word: len(word) > 3).map(lambda word: (word, 1)))
