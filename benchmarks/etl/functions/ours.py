"""The jobs in Wayang, as ordinary functions."""

from __future__ import annotations

import json
import re
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from benchmarks.etl.common import CARRIERS, LOG_LINE, LOG_TIME, check_digit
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


def check_digits(source: str, target: str) -> None:
    rows = new_plan().read_parquet(source)
    rows.map(lambda row: Record(**row.as_dict(), check=check_digit(row.o_orderkey))).write_parquet(target)


def quarters(source: str) -> Any:
    def sale(line: Any) -> tuple[str, float]:
        day = line.l_shipdate
        net = float(line.l_extendedprice) * (1 - float(line.l_discount))
        return f"{day.year}-Q{(day.month - 1) // 3 + 1}", net

    return _sums(new_plan().read_parquet(source).filter(lambda line: line.l_returnflag != "R").map(sale))


def hourly_bytes(source: str) -> Any:
    def sent(line: str) -> tuple[str, int]:
        size = line.rsplit(" ", 1)[1]
        return line.split("[")[1][:14], 0 if size == "-" else int(size)

    return _sums(new_plan().read_text_file(source).map(sent))


def flat_events(source: str, target: str) -> None:
    def flat(line: str) -> dict[str, Any]:
        event = json.loads(line)
        customer = event.get("customer") or {}
        return {
            "id": event["id"],
            "day": datetime.fromtimestamp(event["seen"], UTC).date(),
            "kind": event["kind"].upper(),
            "member": customer.get("member", False),
            "items": len(event["items"]),
        }

    new_plan().read_text_file(source).map(flat).write_parquet(target)


def segments(source: str) -> Any:
    plan = new_plan()
    orders, customers = (plan.read_parquet(f"{source}/{name}.parquet") for name in ("orders", "customer"))
    spent = orders.map(lambda order: (order.o_custkey, order.o_totalprice))
    known = customers.map(lambda customer: (customer.c_custkey, customer.c_mktsegment.lower()))
    pairs = spent.join(lambda order: order[0], known, lambda customer: customer[0])
    return _sums(pairs.map(lambda pair: (pair[1][1], pair[0][1])))


@dataclass
class Shipment:
    line: str
    carrier: str
    days: int
    is_fragile: bool


def shipments(source: str, target: str) -> None:
    def shipment(line: Any) -> Shipment:
        return Shipment(
            line=f"{line.l_orderkey}/{line.l_linenumber}",
            carrier=CARRIERS.get(line.l_shipmode, "other"),
            days=(line.l_receiptdate - line.l_shipdate).days,
            is_fragile="careful" in line.l_comment,
        )

    lines = new_plan().read_parquet(source).filter(lambda line: line.l_shipdate.year >= 1996)
    lines.map(shipment).write_parquet(target)
