"""What every contender's programs share."""

from __future__ import annotations

import json
import os
from datetime import date
from typing import Any

#: The variable that holds the S3 server's settings: our `connection`, and the peers' `storage_options`.
S3 = "BENCHMARK_S3"
#: The variable that holds our configuration.
PROPERTIES = "BENCHMARK_PROPERTIES"
TABLE = "marts.t"
LAST_DAY = date(1998, 9, 2)
LOG_LINE = r'(\S+) \S+ \S+ \[([^\]]+)\] "(\w+) (\S+) [^"]*" (\d{3}) (\d+)'
LOG_TIME = "%d/%b/%Y:%H:%M:%S +0000"
CARRIERS = {"AIR": "air", "REG AIR": "air", "SHIP": "sea", "RAIL": "land", "TRUCK": "land"}


def check_digit(number: int) -> int:
    """A user's helper, which no engine has."""
    total, weight = 0, 3
    while number:
        number, digit = divmod(number, 10)
        total, weight = total + digit * weight, 4 - weight
    return -total % 10


def s3_settings(kind: str) -> Any:
    return json.loads(os.environ.get(S3, "{}")).get(kind)


def format_of(path: str) -> str:
    return next((kind for kind in ("csv", "json") if f".{kind}" in os.path.basename(path)), "parquet")


def date_column(source: str) -> str:
    return "l_shipdate" if "lineitem" in source else "o_orderdate"


def dicts(scale: str) -> list[dict[str, Any]]:
    return [
        {"id": n, "name": f"name {n % 5000}", "amount": n % 977 / 4, "paid": n % 3 == 0, "day": LAST_DAY}
        for n in range(int(10**6 * float(scale)))
    ]
