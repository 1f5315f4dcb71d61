"""The fingerprint changes with all that a function depends on, and with nothing else."""

import datetime
import os
import subprocess
import sys
import time
from uuid import uuid4

import pytest

from wayang_airflow import Record
from wayang_airflow.refresh.fingerprint import digest, uses_clock_or_chance

PROGRAM = """
import dataclasses, decimal, enum, functools, re, threading, types

settings = types.ModuleType("settings")
settings.RATE, settings.UNUSED = 2, 10
CITIES, PATTERN, LOCK = {"Oslo", "Rome", "Lima"}, re.compile("a+"), threading.Lock()

class Kind(enum.Enum):
    SALE = "sale"

@dataclasses.dataclass
class Rule:
    factor: decimal.Decimal
    def apply_to(self, x):
        return x * self.factor

@functools.cache
def helper(x, by=3):
    return x * by if x < 100 else helper(x - 1)

def make(bound, rule):
    return lambda x: rule.apply_to(helper(x)) > bound * settings.RATE and (CITIES, PATTERN, LOCK, Kind.SALE)

function = functools.partial(make(4, Rule(decimal.Decimal("1.5"))))
"""


def digest_of(program, name="dag"):
    names = {"__name__": name}
    sys.modules[name] = type(sys)(name)
    try:
        exec(program, names)
        return digest(names["function"])
    finally:
        del sys.modules[name]


@pytest.mark.parametrize(
    "edit",
    [
        ("make(4", "make(5"),
        ("make(4", "make(4.0"),
        ('"1.5"', '"1.50"'),
        ("by=3", "by=4"),
        ("x * by", "x + by"),
        ("x * self.factor", "x / self.factor"),
        ("= 2, 10", "= 3, 10"),
        ('"Lima"', '"Bern"'),
        ('"a+"', '"a*"'),
        ('"sale"', '"sold"'),
    ],
)
def test_it_changes_with_what_the_function_uses(edit):
    assert digest_of(PROGRAM.replace(*edit)) != digest_of(PROGRAM)


def test_it_does_not_change_with_lines_names_of_modules_or_unused_values():
    assert digest_of("\n\n# moved\n" + PROGRAM.replace("= 2, 10", "= 2, 11"), "other") == digest_of(PROGRAM)


REACHES = {
    "getattr": "function = lambda x: getattr(conf, 'K', 1)",
    "a module that is passed on": "rate = lambda c: c.K\nfunction = lambda x: rate(conf)",
    "a module as a default": "function = lambda x, c=conf: c.K",
    "an import as it runs": "def function(x):\n import lazy\n return lazy.scaled(x)",
    "a name imported as it runs": "def function(x):\n from lazy import scaled\n return scaled(x)",
    "getattr of an import": "def function(x):\n import conf as c\n return getattr(c, 'K')",
    "a query of pandas": "K = conf.K\nfunction = lambda frame: frame.query('x > @K')",
    "a query in a constant": "K, Q = conf.K, ['x > @K']\nfunction = lambda frame: frame.query(Q[0])",
    "globals": "K = conf.K\nfunction = lambda x: globals()['K']",
    "a read-only dict": "D = types.MappingProxyType({1: conf.K})\nfunction = lambda x: D[x]",
    "a dict's values": "V = {1: conf.K}.values()\nfunction = lambda x: x in V",
    "a struct": "S = struct.Struct('i' * conf.K)\nfunction = lambda x: S.pack(x)",
    "__new__": "K = conf.K\nclass function:\n def __new__(cls, x): return K",
}


@pytest.mark.parametrize("way", REACHES)
def test_it_follows_a_constant_however_it_is_reached(way, monkeypatch):
    def with_constant(value):
        for name, source in (
            ("conf", f"K = {value}"),
            ("lazy", "from conf import K\nscaled = lambda x: x * K"),
        ):
            monkeypatch.setitem(sys.modules, name, module := type(sys)(name))
            exec(source, vars(module))
        return digest_of(f"import conf, struct, types\n{REACHES[way]}")

    assert with_constant(1) == with_constant(1) != with_constant(2)


def test_the_clock_and_chance_are_told_from_names_like_theirs():
    today = datetime.date(2024, 1, 1)
    assert not uses_clock_or_chance(lambda row: row.uuid and row.time and row.day < today)
    assert uses_clock_or_chance(lambda row: row.day or datetime.date.today())
    assert uses_clock_or_chance(lambda row: row.at or time.time())
    assert uses_clock_or_chance(lambda row: row.id or uuid4())
    assert uses_clock_or_chance(lambda row: row.id or os.environ["ID"])


def test_a_call_that_goes_by_the_machines_zone_is_rebuilt_in_another(make_plan, tmp_path, monkeypatch):
    local = make_plan("local")
    local.load_collection([Record(at=0)]).write_parquet(tmp_path / "in")

    def refreshed_in(zone):
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone), time.tzset()
            rows = local.read_parquet(tmp_path / "in")
            hours = rows.map(lambda row: Record(hour=datetime.datetime.fromtimestamp(row.at).hour))
            way = hours.write_parquet(tmp_path / "out", mode="refresh")["refresh"]
        time.tzset()
        return way, local.read_parquet(tmp_path / "out").collect()[0].hour

    found = [refreshed_in(zone) for zone in ("UTC", "UTC", "Asia/Tokyo")]
    assert found == [("full", 0), ("unchanged", 0), ("full", 9)]


def test_a_plan_is_unchanged_in_another_process(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.csv").write_text("city,n\nOslo,1\nBern,2\n")
    (tmp_path / "job.py").write_text(
        """
from wayang_airflow import PlanBuilder, Record, col
CITIES = {"Oslo", "Rome", "Lima", "Baku"}
rows = PlanBuilder().read_csv("in/").filter(col("city").is_in(CITIES))
rows = rows.filter(lambda r: r.city in CITIES or r.city in {"a", "b", "c"})
rows = rows.map(lambda r: Record(n=len([w for w in r.city.split("s") if w])))
print(rows.write_parquet("out/", mode="refresh", require_incremental=True)["refresh"])
"""
    )

    def run(seed):
        env = {**os.environ, "PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "job.py"], cwd=tmp_path, env=env, text=True).strip()

    assert [run("1"), run("2")] == ["full", "unchanged"]
