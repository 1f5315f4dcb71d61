"""100 row functions of the kinds in public Beam, Glue and PySpark jobs, written after the translator was tuned.

A model wrote them to measure it, and the test has the shares of their first run. Do not change them to suit it.
"""
# ruff: noqa: E501

import base64
import hashlib
import json
import logging
import math
import os
import re
import string
import time
import unicodedata
import uuid
from collections import namedtuple
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from enum import Enum
from urllib.parse import parse_qsl, urlparse
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from dateutil import parser
from dateutil.relativedelta import relativedelta

from tests.translate.corpus import CUSTOMERS, EVENTS, LOG_LINES, ORDERS, PATHS, TEXT, TRIPS
from wayang_airflow import Record

logger = logging.getLogger(__name__)

# fmt: off
PATIENTS = [
    {"MRN": "000123", "Full Name": "DOE, JANE A", "DOB": "1980-04-12", "Sex": "F", "Height": "5'6\"", "Weight_lbs": "140.5", "ICD": "E11.9;I10", "Admit": "04/12/2024 14:05", "SSN": "123-45-6789"},
    {"MRN": "4567", "Full Name": "Smith, John", "DOB": "2015-11-30", "Sex": "male", "Height": "4'1\"", "Weight_lbs": "", "ICD": "J45.909", "Admit": "12/01/2023 08:30", "SSN": ""},
    {"MRN": "89", "Full Name": "Nguyễn, Thi", "DOB": "1949-01-01", "Sex": "", "Height": "5'0\"", "Weight_lbs": "NULL", "ICD": "", "Admit": "01/31/2024 23:59", "SSN": "987654321"},
]
TWEETS = [
    '{"id": 11, "created_at": "Wed Oct 10 20:19:24 +0000 2018", "text": "RT @ann: Loving #data and #Python http://t.co/x", "lang": "en", "user": {"screen_name": "Bob", "followers_count": 120, "verified": false}, "entities": {"hashtags": [{"text": "data"}, {"text": "Python"}]}, "geo": null, "retweet_count": 4}',
    '{"id": 12, "created_at": "Thu Oct 11 01:00:00 +0000 2018", "text": "hola", "lang": "es", "user": {"screen_name": "ana_m", "followers_count": 20000, "verified": true}, "entities": {"hashtags": []}, "geo": {"coordinates": [40.4, -3.7]}, "retweet_count": 0}',
]
SONG_PLAYS = [
    Record(userId="26", ts=1541105830796, page="NextSong", level="free", length=246.3, location="San Jose-Sunnyvale, CA", song="You Gotta Be"),
    Record(userId="", ts=1541106106796, page="Home", level="paid", length=None, location="Phoenix-Mesa, AZ", song=None),
    Record(userId="8", ts=1543537327796, page="NextSong", level="paid", length=144.03, location="New York-Newark, NY-NJ-PA", song="Flat 55"),
]
MOVIES = ["1::Toy Story (1995)::Animation|Children's|Comedy", "2::Heat (1995)::Action|Crime", "3::Matrix, The (1999)::Sci-Fi"]
SCORES = ["user1,red,18,1447719060000,2015-11-16 16:11:03.921", "user2,blue,7,1447690263000,2015-11-16 08:11:03.955", "broken line"]
WEATHER = ["ITE00100554,18000101,TMAX,-75,,,E,", "EZE00100082,18000102,TMIN,-148,,,E,", "GM000010962,18000101,PRCP,0,,,E,"]
# fmt: on
STATES = {"CA": "California", "AZ": "Arizona", "NY": "New York"}
HOLIDAYS = {date(2024, 1, 15), date(2024, 7, 4), date(2024, 12, 25)}
NULLS = ("", "NULL", "N/A")
TAX = Decimal("0.0825")
HASHTAG = re.compile(r"#(\w+)")
Access = namedtuple("Access", "host method endpoint status size")


class Stage(Enum):
    pending = 1
    shipped = 2
    returned = 3
    cancelled = 4


@dataclass
class Movie:
    movie_id: int
    title: str
    year: int


def to_float(value, default=None):
    try:
        return float(value)
    except (TypeError, ValueError):
        return default


def snake_case(name):
    return re.sub(r"\W+", "_", name).strip("_").lower()


def split_name(row):
    last, rest = row["Full Name"].split(",", 1)
    parts = rest.split()
    return {"last": last.title(), "first": parts[0].title(), "middle": parts[1] if len(parts) > 1 else None}


def gender(row):
    value = row["Sex"].strip().upper()
    if value.startswith("M"):
        return "Male"
    elif value.startswith("F"):
        return "Female"
    else:
        return "Unknown"


def height_cm(row):
    found = re.match(r"(\d+)'(\d+)\"", row["Height"])
    if not found:
        return None
    feet, inches = map(int, found.groups())
    return round((feet * 12 + inches) * 2.54, 1)


def mask_ssn(rec):
    digits = re.sub(r"\D", "", rec["SSN"])
    rec["SSN"] = "***-**-" + digits[-4:] if digits else None
    return rec


def drop_identifiers(rec):
    for key in ("SSN", "Full Name"):
        del rec[key]
    rec["MRN"] = hashlib.sha256(rec["MRN"].encode("utf-8")).hexdigest()
    return rec


def missing_fields(row):
    missing = [name for name in ("MRN", "Sex", "SSN") if not row.get(name)]
    return {**row, "error": "missing: " + ", ".join(missing) if missing else None}


def admitted(row):
    row["Admit"] = parser.parse(row["Admit"]).isoformat()
    return row


def tweet_row(line):
    tweet = json.loads(line)
    return {
        "id": str(tweet["id"]),
        "author": tweet["user"]["screen_name"].lower(),
        "is_retweet": tweet["text"].startswith("RT @"),
        "followers": tweet["user"].get("followers_count", 0),
    }


def tweet_place(line):
    tweet = json.loads(line)
    if tweet.get("geo"):
        lat, lon = tweet["geo"]["coordinates"]
    else:
        lat = lon = None
    return tweet["id"], lat, lon


def clean_tweet(line):
    text = json.loads(line)["text"]
    text = re.sub(r"http\S+", "", text)
    text = re.sub(r"@\w+:?", "", text)
    return " ".join(text.replace("#", "").lower().split())


def flatten(value, prefix=""):
    flat = {}
    for key, item in value.items():
        if isinstance(item, dict):
            flat.update(flatten(item, f"{prefix}{key}_"))
        else:
            flat[prefix + key] = item
    return flat


def time_row(play):
    moment = datetime.fromtimestamp(play.ts / 1000.0, tz=UTC)
    return Record(
        hour=moment.hour,
        day=moment.day,
        week=moment.isocalendar()[1],
        month=moment.month,
        weekday=moment.strftime("%A"),
    )


def city_and_state(play):
    city, state = play.location.rsplit(", ", 1)
    return city.split("-")[0], STATES.get(state[:2], state)


def duration(play):
    if play.length is None:
        return "00:00"
    minutes, seconds = divmod(int(play.length), 60)
    return "%02d:%02d" % (minutes, seconds)  # noqa: UP031


def parse_movie(line):
    fields = line.split("::")
    return Movie(int(fields[0]), fields[1][:-7], int(fields[1][-5:-1]))


def article_first(line):
    title = line.split("::")[1].rsplit(" (", 1)[0]
    for article in ("The", "A", "An"):
        if title.endswith(", " + article):
            return f"{article} {title[: -len(article) - 2]}"
    return title


def genres(line):
    movie_id, _, listed = line.split("::")
    for genre in listed.split("|"):
        yield genre, int(movie_id)


def game_event(line):
    try:
        row = line.split(",")
        yield {"user": row[0], "team": row[1], "score": int(row[2]), "timestamp": int(row[3]) / 1000.0}
    except (IndexError, ValueError):
        logger.error('Parse error on "%s"', line)


def score_or_none(line):
    parts = line.split(",")
    if len(parts) != 5:
        return None
    return parts[1], int(parts[2])


def scores(line):
    parts = line.split(",")
    return [(parts[0], int(parts[2]))] if len(parts) == 5 else []


def temperature(line):
    fields = line.split(",")
    return fields[0], fields[2], float(fields[3]) * 0.1 * (9.0 / 5.0) + 32.0


def access(line):
    found = re.search(r'^(\S+) \S+ \S+ \[.*?\] "(\S+) (\S+)\s*\S*" (\d{3}) (\S+)', line)
    if found is None:
        raise ValueError(f"Invalid log line: {line}")
    size = 0 if found.group(5) == "-" else int(found.group(5))
    return Access(found.group(1), found.group(2), found.group(3), int(found.group(4)), size)


def apache_time(line):
    months = {"Jan": 1, "Feb": 2, "Mar": 3, "Apr": 4, "May": 5, "Jun": 6}
    text = line.split("[")[1]
    return datetime(int(text[7:11]), months[text[3:6]], int(text[0:2]), int(text[12:14]), int(text[15:17]))


def ip_number(line):
    total = 0
    for octet in line.split(" ")[0].split("."):
        total = total * 256 + int(octet)
    return total


def with_tax(order):
    net = order.unit_price * order.quantity * (1 - order.discount)
    return (net * (1 + TAX)).quantize(Decimal("0.01"), rounding=ROUND_HALF_UP)


def business_days(order):
    if order.shipped_on is None:
        return None
    days = (order.ordered_on + timedelta(n) for n in range((order.shipped_on - order.ordered_on).days))
    return sum(1 for day in days if day.weekday() < 5 and day not in HOLIDAYS)


def season(order):
    month = order.ordered_on.month
    if month in (12, 1, 2):
        return "winter"
    if month in range(3, 6):
        return "spring"
    return "summer" if month <= 8 else "autumn"


def row_hash(order):
    return hashlib.md5("||".join(str(value) for value in order.as_dict().values()).encode()).hexdigest()


def soundex(name):
    codes = {
        **dict.fromkeys("bfpv", "1"),
        **dict.fromkeys("cgjkqsxz", "2"),
        **dict.fromkeys("dt", "3"),
        "l": "4",
        "m": "5",
        "n": "5",
        "r": "6",
    }
    result, last = name[0].upper(), ""
    for letter in name[1:].lower():
        code = codes.get(letter, "")
        if code and code != last:
            result += code
        last = code
    return (result + "000")[:4]


def us_phone(customer):
    if not customer.phone:
        return None
    digits = "".join(filter(str.isdigit, customer.phone))[-10:]
    return f"({digits[:3]}) {digits[3:6]}-{digits[6:]}"


def generation(customer):
    for first, name in [(1997, "Z"), (1981, "Millennial"), (1965, "X")]:
        if customer.born.year >= first:
            return name
    return "Boomer"


def browser(event):
    for name in ["Edge", "Chrome", "Firefox", "Safari"]:
        if name.lower() in event.agent.lower():
            return Record(user=event.user_id, browser=name)
    return Record(user=event.user_id, browser="Other")


def domain(event):
    host = urlparse(event.url).netloc.lower()
    if host.startswith("www."):
        host = host[4:]
    return ".".join(host.split(".")[-2:])


def readable_size(event):
    size = float(event.bytes)
    for unit in ["B", "KB", "MB"]:
        if size < 1024:
            return f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} GB"


def part_of_day(event):
    return ["night", "morning", "afternoon", "evening"][event.at.hour // 6]


def manhattan_km(trip):
    north = abs(trip.lat2 - trip.lat1) * 111.0
    east = abs(trip.lon2 - trip.lon1) * 85.0
    return {"trip": trip.trip_id, "km": round(north + east, 3)}


def valid_trip(trip):
    checks = [-90 <= trip.lat1 <= 90, -180 <= trip.lon1 <= 180, trip.fare >= 2.5, trip.passengers > 0]
    return all(checks)


def tokens(line):
    for word in line.lower().split():
        word = word.strip(string.punctuation)
        if len(word) > 2 and not word.isdigit():
            yield word, 1


# fmt: off
#: By the method that takes them, and then by their rows.
FUNCTIONS = [
    ("map", PATIENTS, [
        split_name, gender, height_cm, mask_ssn, drop_identifiers, missing_fields, admitted,
        lambda row: {snake_case(key): value for key, value in row.items()},
        lambda row: {key: (None if value in NULLS else value) for key, value in row.items()},
        lambda row: to_float(row["Weight_lbs"], 0.0) * 0.453592,
        lambda row: row["MRN"].rjust(10, "0"),
        lambda row: relativedelta(date(2025, 1, 1), date.fromisoformat(row["DOB"])).years,
        lambda row: datetime.strptime(row["Admit"], "%m/%d/%Y %H:%M").isoformat(),
        lambda row: unicodedata.normalize("NFKD", row["Full Name"]).encode("ASCII", "ignore").decode().upper(),
        lambda row: ",".join(f'"{value}"' for value in row.values()),
        lambda row: pd.Timestamp(row["DOB"]).day_name(),
    ]),
    ("flat_map", PATIENTS, [
        lambda row: [{"mrn": row["MRN"], "code": code.replace(".", ""), "rank": rank} for rank, code in enumerate(row["ICD"].split(";"), 1) if code],
        lambda row: [(row["MRN"], key, value) for key, value in row.items() if key != "MRN"],
    ]),
    ("filter", PATIENTS, [
        lambda row: re.fullmatch(r"\d{3}-?\d{2}-?\d{4}", row["SSN"]),
        lambda row: any(code.startswith("E11") for code in row["ICD"].split(";")),
    ]),
    ("map", TWEETS, [
        tweet_row, tweet_place, clean_tweet,
        lambda line: flatten(json.loads(line)["user"]),
        lambda line: [tag["text"].lower() for tag in json.loads(line)["entities"]["hashtags"]],
        lambda line: datetime.strptime(json.loads(line)["created_at"], "%a %b %d %H:%M:%S %z %Y").strftime("%Y-%m-%d %H:%M:%S"),
        lambda line: json.dumps({"id": json.loads(line)["id"], "lang": json.loads(line).get("lang", "und")}),
    ]),
    ("filter", TWEETS, [lambda line: json.loads(line).get("lang") == "en", lambda line: json.loads(line)["user"]["verified"] or json.loads(line)["retweet_count"] > 100]),
    ("flat_map", TWEETS, [lambda line: HASHTAG.findall(json.loads(line)["text"])]),
    ("map", SONG_PLAYS, [
        time_row, city_and_state, duration,
        lambda play: int(play.userId) if play.userId else None,
        lambda play: time.strftime("%Y-%m-%d", time.gmtime(play.ts // 1000)),
        lambda play: datetime(1970, 1, 1) + timedelta(milliseconds=play.ts),
        lambda play: Record(**play.as_dict(), is_paid=int(play.level == "paid")),
    ]),
    ("filter", SONG_PLAYS, [lambda play: play.page == "NextSong" and play.userId != ""]),
    ("map", MOVIES, [parse_movie, article_first, lambda line: asdict(parse_movie(line)), lambda line: int(re.search(r"\((\d{4})\)", line).group(1)) // 10 * 10]),
    ("flat_map", MOVIES, [genres]),
    ("flat_map", SCORES, [game_event, scores]),
    ("map", SCORES, [score_or_none]),
    ("map", WEATHER, [temperature, lambda line: dict(zip(["station", "date", "type", "value"], line.split(","))), lambda line: "{}-{}-{}".format(line[12:16], line[16:18], line[18:20])]),  # noqa: UP032
    ("filter", WEATHER, [lambda line: "TMIN" in line.split(",")[2]]),
    ("map", LOG_LINES, [access, apache_time, ip_number, lambda line: re.sub(r"\d+\.\d+\.\d+\.\d+", "x.x.x.x", line), lambda line: (line.split()[-2], 1)]),
    ("map", ORDERS, [
        with_tax, business_days, season, row_hash,
        lambda o: Stage[o.status].value,
        lambda o: o.ordered_on + relativedelta(months=1, day=1) - timedelta(days=1),
        lambda o: f"{o.currency} {o.amount:,.2f}",
        lambda o: (o.coupon or "NONE").upper().split("-")[0],
        lambda o: o.ordered_on.year * 10000 + o.ordered_on.month * 100 + o.ordered_on.day,
        lambda o: "Y" if o.is_gift else "N",
        lambda o: str(uuid.UUID(hashlib.md5(str(o.order_id).encode()).hexdigest())),
        lambda o: round(Decimal(str(o.amount)) / o.quantity, 2),
    ]),
    ("filter", ORDERS, [lambda o: o.shipped_on is not None and o.shipped_on - o.ordered_on > timedelta(days=2), lambda o: o.ordered_on not in HOLIDAYS and o.ordered_on.isoweekday() < 6]),
    ("map", CUSTOMERS, [
        us_phone, generation,
        lambda c: Record(**c.as_dict(), sound=soundex(c.last_name)),
        lambda c: c.email.strip().lower().split("@")[-1] if "@" in c.email else None,
        lambda c: "|".join(sorted(set(c.tags))),
        lambda c: base64.b64encode(f"{c.id}:{c.zip}".encode()).decode("ascii"),
        lambda c: "high" if (c.score or 0) > 0.8 else "low",
    ]),
    ("map", EVENTS, [
        browser, domain, readable_size, part_of_day,
        lambda e: dict(parse_qsl(urlparse(e.url).query)).get("ref", "direct"),
        lambda e: re.sub(r"/\d+", "/{id}", urlparse(e.url).path),
        lambda e: e.at.replace(tzinfo=UTC).astimezone(ZoneInfo("Asia/Tokyo")).strftime("%Y-%m-%d %H:%M"),
        lambda e: (e.received.replace(tzinfo=None) - e.at).total_seconds(),
    ]),
    ("map", TRIPS, [manhattan_km, lambda t: round(100 * (t.tip or 0.0) / t.fare, 1) if t.fare else 0.0, lambda t: round(float(np.log1p(t.fare)), 4), lambda t: f"{math.floor(t.lat1 * 100)}_{math.floor(t.lon1 * 100)}"]),
    ("filter", TRIPS, [valid_trip]),
    ("flat_map", TEXT, [tokens, lambda line: [line[i : i + 3] for i in range(len(line) - 2)]]),
    ("map", TEXT, [lambda line: line if len(line) <= 20 else line[:17] + "...", lambda line: len(set(line.lower().split())) / max(len(line.split()), 1)]),
    ("filter", PATHS, [lambda path: path.lower().endswith((".csv", ".parquet")) and "/_" not in path]),
    ("map", TEXT, [lambda line: "".join(ch for ch in line if ch in string.printable), lambda line: sum(map(str.isupper, line))]),
    ("map", MOVIES, [lambda line: {genre: int(genre in line.split("::")[2].split("|")) for genre in ("Action", "Comedy", "Crime")}]),
    ("flat_map", ORDERS, [lambda o: [(o.order_id, o.ordered_on + timedelta(days=30 * n), o.amount / 3) for n in range(1, 4)]]),
    ("map", SONG_PLAYS, [lambda play: {key: value for key, value in play.as_dict().items() if value is not None}]),
    ("map", PATHS, [lambda path: os.path.join("s3://curated", os.path.splitext(path)[0] + ".json")]),
]
# fmt: on
CASES = [(kind, rows, function) for kind, rows, functions in FUNCTIONS for function in functions]
