"""100 functions of the kind found in ETL jobs, with sample rows.

They were written before the translator, to measure it. Do not change them to suit it.
"""
# ruff: noqa: E501

import hashlib
import json
import math
import operator
import re
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta, timezone
from decimal import ROUND_HALF_UP, Decimal
from typing import Any, NamedTuple
from urllib.parse import urlparse

import pyarrow as pa

from wayang_airflow.types.record import Record

# Sample data. A table stands for Records with its column types; a list for its own elements.


def table(fields, rows):
    schema = pa.schema(fields)
    return pa.Table.from_pylist([dict(zip(schema.names, row)) for row in rows], schema)


D = Decimal
UTC = timezone.utc

# fmt: off
ORDERS = table(
    [("order_id", pa.int64()), ("customer_id", pa.int32()), ("status", pa.string()), ("country", pa.string()),
     ("currency", pa.string()), ("quantity", pa.int16()), ("unit_price", pa.decimal128(12, 2)),
     ("discount", pa.decimal128(4, 2)), ("amount", pa.float64()), ("coupon", pa.string()),
     ("ordered_on", pa.date32()), ("shipped_on", pa.date32()), ("is_gift", pa.bool_())],
    [(1001, 7, "shipped", "DE", "EUR", 3, D("19.99"), D("0.10"), 53.97, None, date(2024, 1, 15), date(2024, 1, 18), False),
     (1002, 7, "cancelled", "de", "EUR", 1, D("250.00"), D("0.00"), 250.0, "WINTER10", date(2024, 2, 29), None, True),
     (1003, 12, "pending", "US", "USD", 12, D("4.50"), D("0.05"), 51.3, "", date(2023, 12, 31), None, False),
     (1004, 31, "shipped", "GB", "GBP", 2, D("799.95"), D("0.25"), 1199.925, "VIP-2024", date(2024, 7, 6), date(2024, 7, 20), None),
     (1005, 12, "returned", "FR", "CHF", 5, D("0.99"), D("0.00"), -4.95, None, date(2024, 10, 1), date(2024, 10, 2), False),
     (1006, 44, "shipped", "US", "USD", 40, D("12.35"), D("0.07"), 459.42, "bulk", date(2024, 3, 10), date(2024, 3, 10), True)],
)
CUSTOMERS = table(
    [("id", pa.int64()), ("first_name", pa.string()), ("last_name", pa.string()), ("email", pa.string()),
     ("phone", pa.string()), ("zip", pa.string()), ("born", pa.date32()), ("score", pa.float32()),
     ("tags", pa.list_(pa.string()))],
    [(1, "ada", "Lovelace", " Ada@Example.com ", "+1 (555) 010-2030", "501", date(1985, 12, 10), 0.91, ["vip", "beta"]),
     (2, "José", "García", "jose@correo.es", "555.010.9999", "28013", date(2001, 2, 28), None, []),
     (3, "  Grace ", "hopper", "grace.hopper@navy.mil", None, "20350-1000", date(1956, 7, 4), 0.35, ["staff"]),
     (4, "Linus", "O'Neil", "not-an-email", "5550101234", "97201", date(2010, 1, 1), 0.5, ["beta", "trial", "eu"])],
)
EVENTS = table(
    [("user_id", pa.int64()), ("kind", pa.string()), ("at", pa.timestamp("us")), ("received", pa.timestamp("us", "UTC")),
     ("url", pa.string()), ("agent", pa.string()), ("duration_ms", pa.int32()), ("status", pa.int16()),
     ("bytes", pa.uint32()), ("payload", pa.string())],
    [(1, "view", datetime(2024, 5, 4, 9, 30, 15), datetime(2024, 5, 4, 9, 30, 16, tzinfo=UTC), "https://shop.example.com/products/42?ref=mail", "Mozilla/5.0 (iPhone) Mobile Safari", 1520, 200, 20480, '{"sku": "A-1"}'),
     (2, "click", datetime(2024, 5, 6, 23, 59, 59, 250000), datetime(2024, 5, 7, 0, 0, 3, tzinfo=UTC), "http://example.org/", "Googlebot/2.1", 0, 404, 0, '{"sku": "B-7"}'),
     (1, "purchase", datetime(2024, 5, 4, 9, 45), datetime(2024, 5, 4, 9, 45, 1, tzinfo=UTC), "https://shop.example.com/cart/checkout", "Mozilla/5.0 (X11; Linux) Firefox", 61000, 200, 3145728, '{"sku": "A-1"}'),
     (3, "view", datetime(2024, 12, 31, 0, 5), datetime(2024, 12, 31, 1, 0, tzinfo=UTC), "https://shop.example.com/products/7", "curl/8.4", None, 503, 512, '{"sku": null}')],
)
TRIPS = table(
    [("trip_id", pa.int64()), ("lat1", pa.float64()), ("lon1", pa.float64()), ("lat2", pa.float64()), ("lon2", pa.float64()),
     ("miles", pa.float64()), ("minutes", pa.int64()), ("fare", pa.float64()), ("tip", pa.float64()), ("passengers", pa.int8())],
    [(1, 40.7128, -74.006, 40.7306, -73.9352, 4.2, 18, 17.5, 3.5, 1),
     (2, 40.6413, -73.7781, 40.758, -73.9855, 17.8, 52, 70.0, None, 3),
     (3, 40.75, -73.99, 40.75, -73.99, 0.0, 0, 0.0, 0.0, 0),
     (4, 51.5072, -0.1276, 51.47, -0.4543, 15.25, 41, 55.125, 11.0, 2)],
)
# fmt: on
TEXT = [
    "The quick brown fox",
    "",
    "  jumps over\tthe lazy dog.  ",
    "# a comment",
    "It's 42 degrees, Zoë said!",
]
CSV_LINES = ["1,widget,3,19.99,2024-01-15", "2, Gadget ,10,5,2024-02-01", "3,bolt,250,0.05,2023-11-30"]
LOG_LINES = [
    '10.0.0.1 - - [04/May/2024:09:30:15 +0000] "GET /index.html HTTP/1.1" 200 5120',
    '192.168.1.20 - bob [04/May/2024:09:31:02 +0000] "POST /api/orders HTTP/1.1" 500 87',
    '10.0.0.1 - - [05/May/2024:00:00:00 +0000] "GET /img/logo.png HTTP/2" 304 0',
]
PATHS = ["raw/day=2024-01-01/part-0.parquet", "raw/day=2024-01-02/_SUCCESS", "exports/Report.Final.CSV"]
COUNTS = [("a", 1), ("b", 2), ("a", 5), ("c", -1), ("b", 7)]
NUMBERS = [3, 17, 0, -8, 250, 41]
STATS = [("x", 2.5, 1), ("y", 10.0, 1), ("x", -1.25, 1), ("x", 4.0, 1)]
PRODUCTS = [
    {"sku": "A-1", "name": "Widget", "price": 19.99, "stock": 4, "category": "tools"},
    {"sku": "B-7", "name": " gadget pro ", "price": 120.0, "stock": 0, "category": None},
    {"sku": "C-22", "name": "Bolt", "price": 0.05, "stock": 9000, "category": "tools"},
]


@dataclass(frozen=True)
class Reading:
    sensor: str
    celsius: float
    taken: int

    @property
    def fahrenheit(self):
        return self.celsius * 9 / 5 + 32

    def is_plausible(self):
        return -60 <= self.celsius <= 60


class Sale(NamedTuple):
    region: str
    units: int
    revenue: float


READINGS = [
    Reading("s1", 21.5, 1714815015),
    Reading("s2", -999.0, 1714815075),
    Reading("s1", 23.25, 1714818700),
]
SALES = [Sale("north", 3, 30.0), Sale("south", 1, 12.5), Sale("north", 4, 38.0)]
JOINED = [((1, "ada"), (1, 250.0)), ((2, "grace"), (2, 19.5))]

# The functions.

RATES = {"EUR": 1.08, "GBP": 1.27, "USD": 1.0}
REGIONS = {"DE": "EMEA", "FR": "EMEA", "GB": "EMEA", "US": "AMER"}
STOP_WORDS = frozenset({"the", "a", "an", "over"})
CUTOFF = date(2024, 1, 1)
VAT = Decimal("0.19")
EMAIL = re.compile(r"^[\w.+-]+@[\w-]+\.[\w.]+$")
ACCESS_LOG = re.compile(r'(\S+) \S+ \S+ \[([^\]]+)\] "(\w+) (\S+) [^"]*" (\d{3}) (\d+)')
EARTH_RADIUS_KM = 6371.0


def size_band(order):
    if order.amount >= 1000:
        return "large"
    elif order.amount >= 100:
        return "medium"
    return "small"


def net_price(order):
    gross = order.unit_price * order.quantity
    return gross - gross * order.discount


def invoice_line(order):
    net = net_price(order)
    return Record(order_id=order.order_id, net=net, tax=net * VAT)


def days_to_ship(order):
    if order.shipped_on is None:
        return None
    return (order.shipped_on - order.ordered_on).days


def shipping_cost(order):
    """Free over 100, a surcharge abroad, and a fee for wrapping."""
    cost = 0.0 if order.amount > 100 else 4.99
    if order.country.upper() != "US":
        cost += 7.5
    if order.is_gift:
        cost += 2
    return round(cost, 2)


def validate(order):
    if order.quantity <= 0:
        raise ValueError(f"order {order.order_id} has no items")
    return order


def clean_customer(c):
    return {
        "id": c.id,
        "name": f"{c.first_name.strip().title()} {c.last_name.strip().title()}",
        "email": c.email.strip().lower(),
    }


def mask_email(c):
    user, _, domain = c.email.strip().partition("@")
    return user[:1] + "***@" + domain


def age_on(born, today):
    return today.year - born.year - ((today.month, today.day) < (born.month, born.day))


def normalize_phone(c):
    if not c.phone:
        return None
    digits = re.sub(r"\D", "", c.phone)
    return digits[-10:]


def device(event):
    agent = event.agent.lower()
    if "bot" in agent:
        return "bot"
    if any(word in agent for word in ("iphone", "android", "mobile")):
        return "mobile"
    return "desktop"


def product_id(event):
    match = re.search(r"/products/(\d+)", event.url)
    return int(match.group(1)) if match else None


def haversine(t):
    phi1, phi2 = math.radians(t.lat1), math.radians(t.lat2)
    d_phi = phi2 - phi1
    d_lambda = math.radians(t.lon2 - t.lon1)
    a = math.sin(d_phi / 2) ** 2 + math.cos(phi1) * math.cos(phi2) * math.sin(d_lambda / 2) ** 2
    return 2 * EARTH_RADIUS_KM * math.asin(math.sqrt(a))


def safe_divide(a, b, default=0.0):
    return a / b if b else default


def parse_csv(line):
    id_, name, quantity, price, day = line.split(",")
    return int(id_), name.strip(), int(quantity), float(price), date.fromisoformat(day)


def parse_log(line):
    m = ACCESS_LOG.match(line)
    return Record(ip=m.group(1), method=m.group(3), path=m.group(4), status=int(m.group(5)))


def to_int(line):
    try:
        return int(line.split(",")[2])
    except ValueError:
        return None


def tokenize(line):
    for word in line.lower().split():
        if word not in STOP_WORDS:
            yield word, 1


def problems(order):
    found = []
    if order.amount < 0:
        found.append((order.order_id, "negative amount"))
    if order.status == "shipped" and order.shipped_on is None:
        found.append((order.order_id, "no shipping date"))
    if order.currency not in RATES:
        found.append((order.order_id, "unknown currency"))
    return found


def above(threshold):
    return lambda order: order.amount > threshold


def add_sales(a, b):
    return Sale(a.region, a.units + b.units, a.revenue + b.revenue)


def latest(a, b):
    return a if a.at >= b.at else b


def slug(product):
    return re.sub(r"[^a-z0-9]+", "-", product["name"].lower()).strip("-")


class Case(NamedTuple):
    """`kind` is the method that takes the function; a "key" is a key function, and a "reduce" may have one."""

    name: str
    kind: str
    data: Any
    function: Any
    key: Any = None


# fmt: off
CASES = [
    # Orders
    Case("shipped", "filter", ORDERS, lambda o: o.status == "shipped"),
    Case("open_statuses", "filter", ORDERS, lambda o: o["status"] not in ("cancelled", "returned")),
    Case("this_year", "filter", ORDERS, lambda o: CUTOFF <= o.ordered_on < date(2025, 1, 1)),
    Case("has_coupon", "filter", ORDERS, lambda o: o.coupon),
    Case("shipped_late", "filter", ORDERS, lambda o: o.shipped_on is not None and o.shipped_on > o.ordered_on + timedelta(days=7)),
    Case("discount_range", "filter", ORDERS, lambda o: Decimal("0.05") <= o.discount <= Decimal("0.07") and o.quantity < 24),
    Case("above_threshold", "filter", ORDERS, above(100)),
    Case("weekend", "filter", ORDERS, lambda o: o.ordered_on.weekday() >= 5),
    Case("not_gift", "filter", ORDERS, lambda o: not o.is_gift and o.amount > 0),
    Case("size_band", "map", ORDERS, size_band),
    Case("net_price", "map", ORDERS, net_price),
    Case("invoice_line", "map", ORDERS, invoice_line),
    Case("days_to_ship", "map", ORDERS, days_to_ship),
    Case("shipping_cost", "map", ORDERS, shipping_cost),
    Case("validate", "map", ORDERS, validate),
    Case("in_dollars", "map", ORDERS, lambda o: (o.order_id, round(o.amount * RATES.get(o.currency, 1.0), 2))),
    Case("region", "map", ORDERS, lambda o: REGIONS[o.country.upper()]),
    Case("coupon_or_none", "map", ORDERS, lambda o: (o.coupon or "NONE").upper()),
    Case("order_reference", "map", ORDERS, lambda o: f"ORD-{o.ordered_on.year}-{o.order_id:08d}"),
    Case("month_label", "map", ORDERS, lambda o: o.ordered_on.strftime("%Y-%m")),
    Case("quarter", "map", ORDERS, lambda o: (o.ordered_on.year, (o.ordered_on.month - 1) // 3 + 1)),
    Case("with_total", "map", ORDERS, lambda o: {**o.as_dict(), "total": float(o.unit_price) * o.quantity}),
    Case("cents", "map", ORDERS, lambda o: int(o.unit_price * 100)),
    Case("money_rounding", "map", ORDERS, lambda o: (o.unit_price * (1 + VAT)).quantize(Decimal("0.01"), rounding=ROUND_HALF_UP)),
    Case("unit_share", "map", ORDERS, lambda o: o.unit_price / o.quantity),
    Case("amount_text", "map", ORDERS, lambda o: f"{o.amount:.2f} {o.currency}"),
    Case("first_of_month", "key", ORDERS, lambda o: o.ordered_on.replace(day=1)),
    Case("customer_and_status", "key", ORDERS, operator.attrgetter("customer_id", "status")),
    Case("shard", "key", ORDERS, lambda o: o.customer_id % 16),
    Case("problems", "flat_map", ORDERS, problems),
    Case("biggest_order", "reduce", ORDERS, lambda a, b: max(a, b, key=lambda o: o.amount), lambda o: o.customer_id),
    # Customers
    Case("clean_customer", "map", CUSTOMERS, clean_customer),
    Case("mask_email", "map", CUSTOMERS, mask_email),
    Case("email_domain", "map", CUSTOMERS, lambda c: c.email.strip().split("@")[-1].lower()),
    Case("age", "map", CUSTOMERS, lambda c: age_on(c.born, date(2024, 6, 30))),
    Case("normalize_phone", "map", CUSTOMERS, normalize_phone),
    Case("zip5", "map", CUSTOMERS, lambda c: c.zip[:5].zfill(5)),
    Case("initials", "map", CUSTOMERS, lambda c: (c.first_name.strip()[0] + c.last_name[0]).upper()),
    Case("full_name", "map", CUSTOMERS, lambda c: " ".join([c.first_name, c.last_name]).strip()),
    Case("score_percent", "map", CUSTOMERS, lambda c: None if c.score is None else int(c.score * 100)),
    Case("tag_list", "map", CUSTOMERS, lambda c: (c.id, len(c.tags), ",".join(c.tags))),
    Case("pseudonym", "map", CUSTOMERS, lambda c: hashlib.sha256(c.email.encode("utf-8")).hexdigest()),
    Case("valid_email", "filter", CUSTOMERS, lambda c: EMAIL.match(c.email.strip()) is not None),
    Case("beta_testers", "filter", CUSTOMERS, lambda c: "beta" in c.tags),
    Case("numeric_zip", "filter", CUSTOMERS, lambda c: c.zip.isdigit() and len(c.zip) == 5),
    Case("customer_tags", "flat_map", CUSTOMERS, lambda c: [(c.id, tag) for tag in c.tags]),
    Case("by_last_name", "key", CUSTOMERS, lambda c: (c.last_name.lower(), -c.id)),
    # Events
    Case("device", "map", EVENTS, device),
    Case("product_id", "map", EVENTS, product_id),
    Case("host", "map", EVENTS, lambda e: urlparse(e.url).netloc),
    Case("without_query", "map", EVENTS, lambda e: e.url.split("?", 1)[0].removeprefix("https://")),
    Case("sku_from_json", "map", EVENTS, lambda e: json.loads(e.payload).get("sku")),
    Case("seconds", "map", EVENTS, lambda e: (e.duration_ms or 0) / 1000),
    Case("status_class", "map", EVENTS, lambda e: str(e.status // 100) + "xx"),
    Case("megabytes", "map", EVENTS, lambda e: round(e.bytes / 1024**2, 3)),
    Case("lag", "map", EVENTS, lambda e: (e.received - e.at.replace(tzinfo=timezone.utc)).total_seconds()),
    Case("day_and_hour", "map", EVENTS, lambda e: Record(day=e.at.date().isoformat(), hour=e.at.hour, kind=e.kind)),
    Case("office_hours", "filter", EVENTS, lambda e: 9 <= e.at.hour < 17 and e.kind in {"view", "click"}),
    Case("since", "filter", EVENTS, lambda e: e.received >= datetime(2024, 5, 5, tzinfo=timezone.utc)),
    Case("secure_shop", "filter", EVENTS, lambda e: e.url.startswith("https://") and "/cart" not in e.url),
    Case("hour_bucket", "key", EVENTS, lambda e: e.at.replace(minute=0, second=0, microsecond=0)),
    Case("latest_event", "reduce", EVENTS, latest, lambda e: e.user_id),
    # Trips
    Case("haversine", "map", TRIPS, haversine),
    Case("speed", "map", TRIPS, lambda t: safe_divide(t.miles * 60, t.minutes)),
    Case("tip_share", "map", TRIPS, lambda t: t.tip / t.fare if t.tip is not None and t.fare > 0 else None),
    Case("clamped_fare", "map", TRIPS, lambda t: min(max(t.fare, 2.5), 60.0)),
    Case("log_fare", "map", TRIPS, lambda t: (math.log1p(t.fare), math.ceil(t.miles))),
    Case("duration_text", "map", TRIPS, lambda t: "%d:%02d" % divmod(t.minutes, 60)),  # noqa: UP031
    Case("moved", "filter", TRIPS, lambda t: abs(t.lat1 - t.lat2) + abs(t.lon1 - t.lon2) > 1e-6 and not math.isnan(t.fare)),
    Case("grid_cell", "key", TRIPS, lambda t: (math.floor(t.lat1 * 10), math.floor(t.lon1 * 10))),
    # Lines of text
    Case("words", "flat_map", TEXT, lambda line: line.split()),
    Case("words_by_pattern", "flat_map", TEXT, lambda line: re.findall(r"[a-z']+", line.lower())),
    Case("long_words", "flat_map", TEXT, lambda line: [w.strip(".,!?") for w in line.split(" ") if len(w) > 3]),
    Case("tokenize", "flat_map", TEXT, tokenize),
    Case("not_comment", "filter", TEXT, lambda line: line.strip() and not line.lstrip().startswith("#")),
    Case("squeeze_spaces", "map", TEXT, lambda line: " ".join(line.split())),
    Case("strip_method", "map", TEXT, str.strip),
    Case("parse_csv", "map", CSV_LINES, parse_csv),
    Case("to_int", "map", CSV_LINES, to_int),
    Case("parse_date", "map", CSV_LINES, lambda line: datetime.strptime(line[-10:], "%Y-%m-%d").date()),
    Case("parse_log", "map", LOG_LINES, parse_log),
    Case("server_errors", "filter", LOG_LINES, lambda line: int(line.split()[-2]) >= 500),
    Case("data_files", "filter", PATHS, lambda path: path.lower().endswith((".parquet", ".csv"))),
    Case("file_name", "map", PATHS, lambda path: path.rsplit("/", 1)[-1].replace("-", "_")),
    # Tuples and numbers
    Case("add_counts", "reduce", COUNTS, lambda a, b: (a[0], a[1] + b[1]), operator.itemgetter(0)),
    Case("sum_min_count", "reduce", STATS, lambda a, b: (a[0], min(a[1], b[1]), a[2] + b[2]), lambda s: s[0]),
    Case("total", "reduce", NUMBERS, operator.add),
    Case("largest", "reduce", NUMBERS, max),
    Case("mean", "map", STATS, lambda s: (s[0], s[1] / s[2])),
    Case("flatten_join", "map", JOINED, lambda pair: (*pair[0], pair[1][1])),
    Case("repeat_rows", "flat_map", COUNTS, lambda kv: [(kv[0], i) for i in range(kv[1])]),
    Case("bucket", "map", NUMBERS, lambda n: (n // 10 * 10, "even" if n % 2 == 0 else "odd")),
    # Dicts, dataclasses and named tuples
    Case("stock_value", "map", PRODUCTS, lambda p: dict(p, value=p["price"] * p["stock"], category=p.get("category") or "other")),
    Case("keep_fields", "map", PRODUCTS, lambda p: {k: v for k, v in p.items() if k in ("sku", "price")}),
    Case("slug", "map", PRODUCTS, slug),
    Case("complete", "filter", PRODUCTS, lambda p: all(p[k] is not None for k in ["sku", "name", "category"])),
    Case("plausible", "filter", READINGS, lambda r: r.is_plausible()),
    Case("calibrate", "map", READINGS, lambda r: replace(r, celsius=r.celsius - 0.4, taken=r.taken - r.taken % 60)),
    Case("reading_time", "map", READINGS, lambda r: (datetime.fromtimestamp(r.taken, tz=timezone.utc), r.fahrenheit)),
    Case("add_sales", "reduce", SALES, add_sales, lambda s: s.region),
]
# fmt: on
