"""100 more row functions, of the kinds in public ETL code, on the rows of `corpus`.

A model wrote them to measure the translator. Do not change them to suit it.
"""
# ruff: noqa: E501, RUF005, RUF007

import base64
import calendar
import csv
import hashlib
import html
import ipaddress
import json
import logging
import math
import re
import string
import textwrap
import unicodedata
import uuid
import zlib
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlparse
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from dateutil import parser as date_parser

from tests.translate.corpus import (
    CSV_LINES,
    CUSTOMERS,
    EVENTS,
    LOG_LINES,
    ORDERS,
    PATHS,
    PRODUCTS,
    TEXT,
    TRIPS,
)
from wayang_airflow import Record

log = logging.getLogger(__name__)
MESSAGES = [
    '{"id": 1, "type": "order", "ts": "2024-05-04T09:30:15", "total": 12.5, "user": {"id": 7, "email": "A@x.org"}, "tags": ["new"], "lines": [{"sku": "a", "qty": 2}]}',
    '{"id": 2, "type": "refund", "ts": "2024-05-05T00:00:00", "total": 3.25, "user": {"id": 8}, "tags": [], "lines": []}',
    '{"id": 3, "type": "order", "ts": "2024-06-01T23:59:59", "total": 99.0, "user": {"id": 7, "email": null}, "tags": ["vip", "eu"], "lines": [{"sku": "b", "qty": 1}, {"sku": "c", "qty": 5}]}',
]
RAW = [
    {
        "name": " ACME, Inc. ",
        "revenue": "$1,200.50",
        "founded": "03/15/1999",
        "active": "Y",
        "size": "10 MB",
        "share": "12.5%",
    },
    {
        "name": "Müller GmbH",
        "revenue": "",
        "founded": "11/02/2010",
        "active": "no",
        "size": "3 GB",
        "share": "0%",
    },
    {
        "name": "n/a",
        "revenue": "(300.00)",
        "founded": "01/01/2020",
        "active": "TRUE",
        "size": "512 KB",
        "share": "100%",
    },
]
RATES = {"EUR": 1.08, "GBP": 1.27, "USD": 1.0}
REGIONS = {"DE": "EMEA", "FR": "EMEA", "GB": "EMEA", "US": "AMER"}
STOP_WORDS = frozenset(["the", "a", "over"])
COMBINED = re.compile(
    r'(?P<ip>\S+) \S+ (?P<user>\S+) \[(?P<time>[^\]]+)\] "(?P<method>\S+) (?P<path>\S+) (?P<protocol>[^"]+)" (?P<status>\d+) (?P<size>\d+)'
)
EMAIL = re.compile(r"^[\w.+-]+@[\w-]+\.[\w.]+$")
OFFICE = ipaddress.ip_network("10.0.0.0/8")


def money(row):
    text = row["revenue"].replace("$", "").replace(",", "")
    if not text:
        return None
    return -float(text[1:-1]) if text.startswith("(") else float(text)


def size_in_bytes(row):
    number, unit = row["size"].split()
    return int(number) * 1024 ** {"KB": 1, "MB": 2, "GB": 3}[unit]


def slug(row):
    plain = unicodedata.normalize("NFKD", row["name"]).encode("ascii", "ignore").decode("ascii")
    return re.sub(r"[^a-z0-9]+", "-", plain.lower()).strip("-")


def any_date(row):
    for format in ("%Y-%m-%d", "%m/%d/%Y"):
        try:
            return datetime.strptime(row["founded"], format).date()
        except ValueError:
            continue
    return None


def logged_float(row):
    try:
        return float(row["share"].rstrip("%"))
    except ValueError:
        log.warning("Bad share")
        return None


def changed_in_place(row):
    row["name"] = row["name"].strip()
    return row


def copied_then_changed(row):
    out = dict(row)
    out["name"] = out["name"].strip()
    out["is_active"] = out.pop("active").lower() in ("y", "yes", "true")
    return out


def parsed_request(line):
    fields = COMBINED.match(line).groupdict()
    fields["status"], fields["size"] = int(fields["status"]), int(fields["size"])
    return fields


def request_time(line):
    return datetime.strptime(COMBINED.match(line)["time"], "%d/%b/%Y:%H:%M:%S %z").astimezone(UTC).isoformat()


def flat_message(line):
    message = json.loads(line)
    user = message.get("user", {})
    return {
        "id": message["id"],
        "user": user.get("id"),
        "email": (user.get("email") or "").lower(),
        "total": float(message["total"]),
    }


def safe_type(line):
    try:
        return json.loads(line)["type"]
    except (json.JSONDecodeError, KeyError):
        return "unknown"


def order_lines(line):
    message = json.loads(line)
    for position, item in enumerate(message["lines"]):
        yield message["id"], position, item["sku"]


def with_source(line):
    message = json.loads(line)
    message["source"] = "queue"
    return json.dumps(message)


def e164(customer):
    digits = "".join(c for c in customer.phone or "" if c.isdigit())
    if len(digits) == 10:
        return "+1" + digits
    return "+" + digits if digits else None


def masked_email(customer):
    name, _, domain = customer.email.strip().partition("@")
    return f"{name[0]}{'*' * (len(name) - 1)}@{domain}"


def age_band(customer):
    today = date(2025, 1, 1)
    age = (
        today.year
        - customer.born.year
        - ((today.month, today.day) < (customer.born.month, customer.born.day))
    )
    return f"{age // 10 * 10}s"


def problems(order):
    found = []
    if order.amount < 0:
        found.append("negative")
    if order.status == "shipped" and order.shipped_on is None:
        found.append("no date")
    return Record(id=order.order_id, ok=not found, problems="; ".join(found))


def next_working_day(order):
    day = order.ordered_on + timedelta(days=1)
    while day.weekday() > 4:
        day += timedelta(days=1)
    return day


def luhn(order):
    digits = [int(c) for c in str(order.order_id)][::-1]
    return (sum(digits[0::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[1::2])) % 10 == 0


def device(event):
    agent = event.agent.lower()
    for word, name in (("bot", "robot"), ("mobile", "phone"), ("curl", "script")):
        if word in agent:
            return name
    return "desktop"


def url_parts(event):
    url = urlparse(event.url)
    return Record(scheme=url.scheme, host=url.hostname, depth=url.path.count("/"))


def bearing(trip):
    east = math.radians(trip.lon2 - trip.lon1)
    return round((math.degrees(math.atan2(east, math.radians(trip.lat2 - trip.lat1))) + 360) % 360)


def partition_values(path):
    return dict(part.split("=") for part in path.split("/") if "=" in part).get("day")


def typed_fields(line):
    number, name, count, price, day = (field.strip() for field in line.split(","))
    return Record(id=int(number), name=name, total=int(count) * float(price), day=date.fromisoformat(day))


def bigrams(line):
    words = line.lower().split()
    return [f"{a} {b}" for a, b in zip(words, words[1:])]


# fmt: off
#: By the method that takes them, and then by their rows.
FUNCTIONS = [
    ("map", RAW, [
        money, size_in_bytes, slug, any_date, logged_float, changed_in_place, copied_then_changed,
        lambda row: {key: value.strip() for key, value in row.items()},
        lambda row: {key.upper(): None if value in ("", "n/a") else value for key, value in row.items()},
        lambda row: datetime.strptime(row["founded"], "%m/%d/%Y").strftime("%Y-%m-%d"),
        lambda row: date_parser.parse(row["founded"]).year,
        lambda row: pd.to_datetime(row["founded"]).quarter,
        lambda row: float(row["share"].strip("%")) / 100,
        lambda row: re.sub(r",?\s+(inc\.?|gmbh|ltd)$", "", row["name"].strip(), flags=re.I),
        lambda row: hashlib.md5("|".join(row.values()).encode("utf-8")).hexdigest(),
        lambda row: hashlib.sha256(json.dumps(row, sort_keys=True).encode()).hexdigest(),
        lambda row: Decimal(row["share"][:-1]),
    ]),
    ("filter", RAW, [lambda row: all(row.get(key) for key in ("name", "revenue")), lambda row: row["name"].strip().lower() not in {"n/a", "null", ""}]),
    ("map", LOG_LINES, [
        parsed_request, request_time,
        lambda line: line.split('"')[1].split()[1],
        lambda line: ipaddress.ip_address(line.split()[0]).is_private,
        lambda line: int(ipaddress.ip_address(line.split()[0])),
        lambda line: ".".join(line.split()[0].split(".")[:3] + ["0"]),
        lambda line: line[line.index("[") + 1 : line.index("]")],
    ]),
    ("filter", LOG_LINES, [lambda line: ipaddress.ip_address(line.split()[0]) in OFFICE, lambda line: not re.search(r"\.(png|css|js) HTTP", line)]),
    ("map", MESSAGES, [
        flat_message, safe_type, with_source, json.loads,
        lambda line: datetime.fromisoformat(json.loads(line)["ts"]).date(),
        lambda line: ",".join(json.loads(line).get("tags", [])),
        lambda line: sum(item["qty"] for item in json.loads(line)["lines"]),
    ]),
    ("filter", MESSAGES, [lambda line: "vip" in json.loads(line)["tags"], lambda line: "email" in json.loads(line)["user"]]),
    ("flat_map", MESSAGES, [order_lines, lambda line: json.loads(line)["tags"]]),
    ("map", CUSTOMERS, [
        e164, masked_email, age_band,
        lambda c: " ".join(part.strip().capitalize() for part in (c.first_name, c.last_name) if part),
        lambda c: c.zip.split("-")[0].zfill(5),
        lambda c: 0.0 if pd.isna(c.score) else c.score,
        lambda c: str(uuid.uuid5(uuid.NAMESPACE_DNS, c.email.strip().lower())),
        lambda c: base64.urlsafe_b64encode(c.email.encode()).decode(),
        lambda c: {"id": c.id, **{f"is_{tag}": tag in c.tags for tag in ("vip", "beta")}},
        lambda c: json.dumps(c.tags),
        lambda c: (c.first_name.strip()[:1] + c.last_name[:1]).upper(),
    ]),
    ("filter", CUSTOMERS, [lambda c: EMAIL.match(c.email.strip()) is not None, lambda c: pd.notnull(c.phone) and len(c.phone) >= 10]),
    ("flat_map", CUSTOMERS, [lambda c: [{"id": c.id, "tag": tag} for tag in c.tags]]),
    ("map", ORDERS, [
        problems, next_working_day, luhn,
        lambda o: {**o.as_dict(), "usd": round(o.amount * RATES.get(o.currency, 1.0), 2)},
        lambda o: {**o.as_dict(), "shard": zlib.crc32(str(o.customer_id).encode()) % 8},
        lambda o: REGIONS.get(o.country.upper(), "OTHER"),
        lambda o: f"FY{o.ordered_on.year + (o.ordered_on.month >= 7)}-Q{(o.ordered_on.month - 7) % 12 // 3 + 1}",
        lambda o: o.ordered_on.replace(day=calendar.monthrange(o.ordered_on.year, o.ordered_on.month)[1]),
        lambda o: o.ordered_on - timedelta(days=o.ordered_on.weekday()),
        lambda o: (o.shipped_on - o.ordered_on).days if o.shipped_on else None,
        lambda o: int(o.unit_price * o.quantity * 100),
        lambda o: int(o.ordered_on.strftime("%Y%m%d")),
        lambda o: "\t".join("" if value is None else str(value) for value in (o.order_id, o.coupon, o.ordered_on)),
    ]),
    ("filter", ORDERS, [lambda o: date(2024, 1, 1) <= o.ordered_on < date(2024, 7, 1) and o.status != "cancelled"]),
    ("map", EVENTS, [
        device, url_parts,
        lambda e: parse_qs(urlparse(e.url).query).get("ref", [None])[0],
        lambda e: unquote(e.url).rstrip("/").rsplit("/", 1)[-1],
        lambda e: e.received.astimezone(ZoneInfo("America/New_York")).date(),
        lambda e: e.at.replace(minute=e.at.minute // 15 * 15, second=0, microsecond=0),
        lambda e: int(e.received.timestamp() * 1000),
        lambda e: f"{e.status // 100}xx",
        lambda e: f"s3://lake/{e.kind}/dt={e.at:%Y-%m-%d}/hour={e.at.hour:02}",
    ]),
    ("map", TRIPS, [
        bearing,
        lambda t: t.miles / (t.minutes / 60) if t.minutes > 0 else None,
        lambda t: float(np.clip(t.fare, 2.5, 60)),
        lambda t: (round(t.lat1, 2), round(t.lon1, 2)),
        lambda t: f"POINT({t.lon1:.5f} {t.lat1:.5f})",
        lambda t: str(timedelta(minutes=t.minutes)),
    ]),
    ("filter", TRIPS, [lambda t: t.tip is not None and not np.isnan(t.tip) and 0 < t.passengers <= 6]),
    ("map", TEXT, [
        lambda line: " ".join(line.split()),
        lambda line: html.unescape(re.sub(r"<[^>]+>", "", line)),
        lambda line: textwrap.shorten(line, 16, placeholder="..."),
        lambda line: line.translate(str.maketrans("", "", string.punctuation)).lower(),
        lambda line: "".join(c for c in unicodedata.normalize("NFD", line) if unicodedata.category(c) != "Mn"),
    ]),
    ("flat_map", TEXT, [bigrams, lambda line: Counter(line.split()).items(), lambda line: [w for w in re.findall(r"[a-z']+", line.lower()) if w not in STOP_WORDS]]),
    ("map", PATHS, [partition_values, lambda path: Path(path).suffix.lower()]),
    ("map", CSV_LINES, [typed_fields, lambda line: next(csv.reader([line]))]),
    ("filter", PATHS, [lambda path: not path.rsplit("/", 1)[-1].startswith(("_", "."))]),
    ("filter", CSV_LINES, [lambda line: line.count(",") == 4 and line[0].isdigit()]),
    ("map", PRODUCTS, [lambda p: p["sku"].replace("-", "").ljust(6, "0"), lambda p: min(math.floor(p["price"] / 25) * 25, 100)]),
    ("map", PRODUCTS, [lambda p: {**p, "category": p["category"] or "uncategorised", "in_stock": p["stock"] > 0}]),
]
# fmt: on
CASES = [(kind, rows, function) for kind, rows, functions in FUNCTIONS for function in functions]
