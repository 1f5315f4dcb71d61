"""Functions that the generator does not write, each over ordinary rows and odd ones."""

import bisect
import calendar
import contextlib
import enum
import hashlib
import itertools
import math
import operator
import os.path
import re
import sys
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import NamedTuple, TypedDict, cast
from urllib.parse import quote

import pendulum
import pyarrow as pa

SCHEMA = pa.schema(
    {
        "n": pa.int64(),
        "x": pa.float64(),
        "price": pa.decimal128(12, 2),
        "state": pa.string(),
        "path": pa.string(),
        "day": pa.date32(),
        "at": pa.timestamp("us"),
        "utc": pa.timestamp("us", "UTC"),
        "tags": pa.list_(pa.string()),
    }
)
_PATHS = [
    "a/b.csv",
    "/a",
    "//a//b",
    "a/",
    "",
    ".rc",
    "a/..b",
    "a.b/c",
    "x.tar.gz",
    "..a.",
    "é/ü.ß",
    "/",
    "a\n.b",
]
_TAGS = [["a", "b", "a"], [], ["vip"], ["é", "B", "", "b"]]
# Each kind of year begins and ends here: on every weekday, leap or not.
_DAYS = [date(year, 12, 28) + timedelta(days) for year in range(1999, 2027) for days in range(11)]
_DAYS += [date(year, month, 28) for year in (1900, 2000, 2023, 2024) for month in range(1, 13)]


def _row(n, day):
    at = datetime.combine(day, time(n % 24, n % 60, n % 7, n % 2 * 500))
    return {
        "n": n % 7 + 1,
        "x": n * 2.5 - 101.25 if n % 5 else 10.0,
        "price": Decimal("1.25") * (n + 1),
        "state": ["paid", "open", "void"][n % 3],
        "path": _PATHS[n % len(_PATHS)],
        "day": day,
        "at": at,
        "utc": at.replace(tzinfo=timezone.utc),
        "tags": _TAGS[n % len(_TAGS)],
    }


ORDINARY = [_row(n, day) for n, day in enumerate(_DAYS)]
_ODD = {
    "n": [0, -1, 2**63 - 1],
    "x": [0.0, -0.0, float("nan"), float("inf")],
    "price": [Decimal("0.00")],
    "state": ["", "PAID", "ff", "0x1f", "f" * 16],
    "day": [date.min, date.max, date(999, 12, 31)],
    "at": [datetime.min, datetime.max, datetime(1969, 12, 31, 23, 59, 59, 1)],
    "tags": [[None], ["a", None, "a"]],
}
ODD = [{**ORDINARY[0], name: value} for name in SCHEMA.names for value in (None, *_ODD.get(name, ()))]


class State(enum.Enum):
    PAID = "paid"
    OPEN = "open"
    VOID = "void"
    CANCELLED = VOID


class Word(str, enum.Enum):
    PAID = "paid"
    OPEN = "open"


class Level(enum.IntEnum):
    LOW = 2
    HIGH = 5


class Pair(NamedTuple):
    n: int
    state: str


class Slim(TypedDict):
    n: int


class Meter:
    def __init__(self, n, unit=10):
        self.n = n * unit

    def over(self, limit):
        return self.n > limit


@dataclass(order=True)
class Point:
    n: int
    x: float


START = pendulum.datetime(2012, 1, 1, 6, tz="Asia/Tokyo")
FIRST_DAY = START.date()
STOP_WORDS = frozenset({"a", "the"})


def with_guards(r):
    match r.state:
        case "paid" | "open" if r.n > 3:
            return "large"
        case None:
            return "none"
        case other if (size := len(other)) == 4 and r.n == 1:
            return f"{other}{size}"
    return other


def on_a_tuple(r):
    match (r.n, r.state):
        case (1, word) | (2 | 3, "paid" as word):
            return word
        case (_, _, _) | []:
            return "never"
        case (n, *rest) if n == 4:
            return rest[0]
        case _:
            return None


def on_a_list(r):
    match r.tags:
        case []:
            return "empty"
        case [only]:
            return only
        case ["a", *_, last]:
            return last
        case [_, *others]:
            return str(len(others))
    return "no list"


def on_classes(r):
    match Point(r.n, r.x) if r.state == "paid" else Pair(r.n, r.state) if r.state == "open" else r.n:
        case Point(1, x=x):
            return x
        case Point():
            return 1.5
        case Pair(n=2) | [3, str()]:
            return 2.5
        case int(n):
            return n / 2
    return -1.0


def on_a_dict(r):
    match {"n": r.n, "state": r.state}:
        case {"other": _}:
            return -1
        case {"state": "paid", "n": n}:
            return n
        case [_, _]:
            return -2


def text_is_no_sequence(r):
    match r.state:
        case [*_]:
            return 1
        case State.PAID:
            return 2
        case Word.PAID:
            return 3
    return 4


def suppressed(r):
    with contextlib.suppress(ZeroDivisionError, TypeError):
        return 12 // r.n
    return -1


def counted(r):
    filled, letters = 0, r.n
    for tag in r.tags:
        if not tag:
            letters += 100
            continue
        filled += 1
        for _ in range(2):
            letters += len(tag)
    return filled, letters


def has_a_long_tag(r):
    for tag in r.tags or ():  # noqa: SIM110
        if tag and len(tag) > 2:
            return True
    return False


def first_of_note(r):
    if r.n == 1:
        return "one"
    for tag in r.tags:
        if tag == "a":
            continue
        if tag == "":
            return None
        if r.n > 3:
            return tag + "!"
    else:
        return "none"


def first_shared(r):
    for tag in r.tags:
        for part in r.path.split("/"):
            if tag == part:
                return part
    return "-"


#: PostgreSQL runs these too.
PLAIN = {
    "quote": lambda r: (quote(r.path + " é~*+"), quote(r.path, safe=""), quote(r.path + "?a=%2F", safe="/=")),
    "match with guards": with_guards,
    "match on a tuple": on_a_tuple,
    "match on classes": on_classes,
    "match on a dict": on_a_dict,
    "match on a text": text_is_no_sequence,
    "suppress": suppressed,
    "enum by value": lambda r: (State(r.state).name, State(r.state) is State.CANCELLED),
    "enum by name": lambda r: State[r.state.upper()].value,
    "enum members": lambda r: (
        r.state in {s.value for s in State},
        bool(State(r.state) if r.n > 2 else None),
    ),
    "enum against text": lambda r: (r.state == State.PAID, r.state != Word.PAID, r.state in (Word.OPEN, "x")),
    "enum against numbers": lambda r: (r.n >= Level.HIGH, {Level.LOW: "low"}.get(r.n), r.x < Level.LOW),
    "pendulum": lambda r: (r.utc >= START, r.utc == START, r.day < FIRST_DAY),
    "iso weeks": lambda r: (*r.day.isocalendar(), r.at.isocalendar().week, r.utc.isocalendar()[:2]),
    "time tuple": lambda r: (r.day.timetuple().tm_yday, r.at.timetuple()[:]),
    "directives": lambda r: (r.at.strftime("%j %U %W %V %G %u %w %I %p %D %R%z"), f"{r.utc:%z}{r.day:%I%p}"),
    "time of day": lambda r: (
        time(9) <= r.at.time() < time(17, 17),
        r.utc.time() == time(),
        r.at.time().hour,
    ),
    "combine": lambda r: (
        datetime.combine(r.day, time.max),
        datetime.combine(r.at, r.utc.time(), timezone.utc),
    ),
    "calendar": lambda r: (calendar.monthrange(r.day.year, r.day.month)[1], calendar.isleap(r.day.year)),
    "calendar names": lambda r: (calendar.month_abbr[r.day.month], calendar.day_name[r.day.weekday()]),
    "a date and": lambda r: r.at and r.at.isoformat(),
    "bisect": lambda r: (bisect.bisect([0, 10, 10, 50], r.x), bisect.bisect_left((5, 1, 3), r.n)),
    "paths": lambda r: (*os.path.split(r.path), *os.path.splitext(r.path), os.path.basename(r.path)),
    "hash bucket": lambda r: int(hashlib.md5(r.path.encode()).hexdigest()[:15], 16) % 100,
    "hexadecimal": lambda r: int("1F" if r.state in ("paid", "open", "void") else r.state, base=16),
    "bytes": lambda r: len(r.path.encode()),
    "repeated group": lambda r: bool(re.fullmatch(r"([a-z]+[./])+[a-z]+", r.path)),
    "map over two": lambda r: tuple(map(operator.add, (r.n, r.x), (1, 2))),
    "classes": lambda r: (Slim(n=r.n), Meter(r.n).over(30), Point(r.n, r.x) >= Point(3, 10.0)),
    "typing": lambda r: (isinstance(r.n, int | float | None), cast(int, r.n)),
    "product": lambda r: (
        math.prod((r.n, 2, r.x)),
        dict.fromkeys(("a", "b"), r.n),
        tuple(reversed((r.n, 1))),
    ),
    "timespec": lambda r: (r.at.isoformat(" ", "minutes"), r.utc.isoformat(timespec="milliseconds")),
    "rounded time": lambda r: r.at - (r.at - datetime(2010, 1, 1)) % timedelta(minutes=15),
    "from numbers": lambda r: date.fromordinal(r.n),
    "int for a float": lambda r: (r.x / r.n if r.n else 0, r.x or 0, None if r.n == 1 else r.x or -1),
    "int for a decimal": lambda r: (r.price or 0, r.price or Decimal(0)),
}
if sys.version_info < (3, 12):  # deprecated since
    PLAIN["from seconds"] = lambda r: datetime.utcfromtimestamp(r.x)
OTHERS = {
    "match on a list": on_a_list,
    "counting loop": counted,
    "searching loop": has_a_long_tag,
    "returning loop": first_of_note,
    "nested searches": first_shared,
    "backwards": lambda r: (r.tags[::-1], r.path[::-1], "/".join(reversed(r.path.split("/")))),
    "chain": lambda r: list(itertools.chain(r.tags, [r.state])),
    "steps": lambda r: ([r.path[i : i + 2] for i in range(0, len(r.path), 2)], list(range(r.n % 9, -2, -3))),
    "sha1": lambda r: hashlib.sha1(r.path.encode()).hexdigest(),
    "beside a repeated group": lambda r: (m := re.match(r"([a-z]+[./])+([a-z]+)", r.path)) and m[2],
    "distinct": lambda r: (len(set(r.tags)), sorted({t.lower() for t in r.tags}), len({r.state, "paid"})),
    "descending": lambda r: (sorted(r.tags, reverse=True), sorted(set(r.path), reverse=True)),
    "overlap": lambda r: (
        bool({"a", "vip"} & set(r.tags)),
        STOP_WORDS.isdisjoint(r.tags),
        "a" in set(r.tags),
    ),
    "subsets": lambda r: (set(r.tags) <= {"a", "b"}, set(r.tags) >= {"b"}, STOP_WORDS.issuperset(r.tags)),
    "set algebra": lambda r: (sorted(set(r.tags) - STOP_WORDS), len(frozenset(r.tags) | {r.state})),
}
CASES = {**PLAIN, **OTHERS}
