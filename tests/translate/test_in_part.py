"""A library call that has no translation is made from within the query, and the rest stays in the engine."""

import base64
import csv
import difflib
import hashlib
import html
import ipaddress
import json
import random
import re
import statistics
import unicodedata
import uuid
import zlib
from datetime import datetime, timedelta
from decimal import Decimal
from urllib.parse import parse_qs, urlparse, urlsplit
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from dateutil.relativedelta import relativedelta

from tests.translate.comparing import as_bag, entries_with_functions, in_plan, in_python, ran_in_engine
from wayang_airflow import FunctionError, Record
from wayang_airflow.plan.functions import Udf
from wayang_airflow.plan.python_calls import PythonCall
from wayang_airflow.refresh.fingerprint import digest
from wayang_airflow.translate.operators import translate_map
from wayang_airflow.types.elements import Scalar

ROWS = [
    Record(
        n=n, text=text, url=url, at=datetime(2024, 3, 31, n % 24), stamp=f"02/Jan/2024:03:04:05 +0{n % 3}00"
    )
    for n, text, url in zip(
        range(1, 41),
        ["Zoë <b>", "", "a\nb", "ﬁ 12", "10.0.0.7"] * 8,
        ["https://A.example/p?q=1", "x", "//h:80/a?q=%C3%A9&q=2", "http://[::1"] * 10,
    )
]
SOUND = [row for row in ROWS if "[" not in row.url]


def host_or_none(r):
    try:
        parts = urlparse(r.url)
    except ValueError:
        return "broken", None
    return parts.path, parts.hostname


def is_private(r):
    try:
        return ipaddress.ip_address(r.text).is_private
    except ValueError:
        return False


def parses_for_nothing(r):
    parts = urlparse(r.url)
    return parts.netloc if r.n > 1000 else ""


CASES = {
    "a column more": ("map", lambda r: {**r.as_dict(), "h": zlib.crc32(r.text.encode())}),
    "a chain": ("map", lambda r: unicodedata.normalize("NFKD", r.text).encode("ascii", "ignore").decode()),
    "bytes between": ("map", lambda r: base64.b64encode(r.text.encode()).decode().rstrip("=")),
    "a hash": ("map", lambda r: hashlib.sha512(r.text.encode()).hexdigest()[:8]),
    "a uuid": ("map", lambda r: f"{uuid.uuid5(uuid.NAMESPACE_URL, r.url)}"),
    "containers": ("map", lambda r: json.dumps({"n": r.n, "all": [r.text, None]}, sort_keys=True)),
    "a look-up": ("map", lambda r: parse_qs(urlparse(r.url).query).get("q", ["-"])[0]),
    "a zone": ("map", lambda r: r.at.replace(tzinfo=ZoneInfo("Europe/Oslo")).isoformat()),
    "an offset": ("map", lambda r: datetime.strptime(r.stamp, "%d/%b/%Y:%H:%M:%S %z").timestamp()),
    "a rare format": ("map", lambda r: f"{r.n:x} {r.text.center(9)}"),
    "a look-behind": ("map", lambda r: re.sub(r"(?<=a)\s", "_", r.text)),
    "a median": ("map", lambda r: statistics.median([r.n / 2, 3.5, 9.0])),
    "operators": ("map", lambda r: (3 ** (r.n % 9), r.text[::2], str(r.at - datetime(2024, 1, 1)))),
    "Decimals": ("map", lambda r: (Decimal(str(r.n / 8)) / 3).quantize(Decimal("0.01"))),
    "a comparison": ("filter", lambda r: Decimal(r.n) / 7 > 2),
    "a month on": ("map", lambda r: r.at + relativedelta(months=r.n)),
    "a line of CSV": ("flat_map", lambda r: next(csv.reader([r.url], delimiter="/"))),
    "a key function": ("map", lambda r: max(r.url.split("/"), key=len)),
    "a network": ("filter", lambda r: ipaddress.ip_address(r.n) in ipaddress.ip_network("0.0.0.0/28")),
    "a filter": ("filter", lambda r: zlib.adler32(html.escape(r.text).encode()) % 2 == r.n % 2),
    "a list": ("flat_map", lambda r: r.text.splitlines()),
    "a key": ("key", lambda r: (zlib.crc32(r.url.encode()), r.n)),
}


@pytest.mark.parametrize(("kind", "function"), CASES.values(), ids=CASES)
def test_the_real_function_is_never_called(duckdb_plan, python_calls, kind, function):
    found = in_plan(kind, duckdb_plan.load_collection(SOUND), function).collect()
    assert as_bag(found) == as_bag(in_python(kind, SOUND, function))
    [entry] = entries_with_functions(duckdb_plan)
    assert re.fullmatch(r"only .+\(\); the rest is translated", entry["note"])
    assert "translated in part" in str(duckdb_plan.explanations[-1])
    assert not python_calls


@pytest.mark.parametrize("function", [host_or_none, is_private])
def test_a_handler_gets_the_rows_on_which_the_call_raises(sql_plan, function):
    assert as_bag(sql_plan.load_collection(ROWS).map(function).collect()) == as_bag(map(function, ROWS))


@pytest.mark.parametrize("function", [lambda r: urlparse(r.url).netloc, parses_for_nothing])
def test_a_call_that_raises_fails_the_job_as_the_function_would(duckdb_plan, function):
    with pytest.raises(FunctionError, match=r"function of map at .* raised ValueError"):
        duckdb_plan.load_collection(ROWS).map(function).collect()


def test_the_call_gets_only_its_columns_and_only_the_rows_that_reach_it(duckdb_plan, monkeypatch):
    given, results = [], PythonCall.results

    def watched(call, columns, rows):
        if call.function is zlib.crc32 and rows > 1:  # one row is a trial, while planning
            given.extend(zip(*columns.values()))
        return results(call, columns, rows)

    monkeypatch.setattr(PythonCall, "results", watched)
    rows = duckdb_plan.load_collection(ROWS).filter(lambda r: r.n > 10)
    hashed = rows.map(lambda r: Record(**r.as_dict(), h=zlib.crc32(r.url.encode()) if r.n % 2 else 0))
    assert hashed.filter(lambda r: r.h > 0).map(lambda r: r.n).reduce(max).collect() == [39]
    assert ran_in_engine(duckdb_plan)
    assert sorted(given) == sorted((r.url,) for r in ROWS if r.n > 10 and r.n % 2)


def test_the_parts_of_a_url_are_translated_whole(sql_plan):
    def parts(url):
        try:
            found = urlsplit(url)
            return found.scheme, found.netloc, found.hostname, found.path, found.query, urlparse(url).path
        except ValueError:
            return ("",) * 6

    chance, pieces = random.Random(1), [*"//:?#@;.[%é 1aA", "//", "://", "http", "\n"]
    urls = ["".join(chance.choices(pieces, k=chance.randint(0, 7))) for _ in range(3000)]
    assert as_bag(sql_plan.load_collection(urls).map(parts).collect()) == as_bag(map(parts, urls))
    assert not translate_map(Udf(parts), Scalar(pa.string())).python_calls


def test_a_result_of_another_type_than_the_guess_is_kept(duckdb_plan):
    numbers = [3, 2**62]
    found = duckdb_plan.load_collection(numbers).map(lambda n: int(hex(n) + "ff", 0)).collect()
    assert sorted(found) == [n * 256 + 255 for n in numbers]


def changes_a_hash(r):
    hashed = hashlib.sha512(r.text.encode())
    hashed.update(r.url.encode())
    return hashed.hexdigest()


def changes_the_default(r):
    default = ["a"]
    found = parse_qs(r.url).get("z", default)
    default.append("b")
    return len(found)


@pytest.mark.parametrize("function", [changes_a_hash, changes_the_default, lambda r: r.at.now().year > 2000])
def test_a_change_or_a_clock_keeps_the_whole_function_in_python(duckdb_plan, function):
    assert as_bag(duckdb_plan.load_collection(ROWS).map(function).collect()) == as_bag(map(function, ROWS))
    assert not entries_with_functions(duckdb_plan)[0]["translated"]


def test_its_fingerprint_is_the_same_each_time_that_it_is_translated():
    def digest_of(function):
        return digest(translate_map(Udf(function), Scalar(pa.string())).values)

    def host(url):
        return urlparse(url).netloc.center(9)

    assert digest_of(host) == digest_of(host) != digest_of(lambda url: urlparse(url).netloc.center(8))


def test_a_call_within_arithmetic_that_may_overflow(make_plan):
    def later(r):
        return r.at + timedelta(hours=len(parse_qs("").get("a", ["a", "b"])))

    plan = make_plan("local", properties={"wayang.core.channels": "local.arrow"})
    assert sorted(plan.load_collection(ROWS).map(later).collect()) == sorted(map(later, ROWS))
    assert ran_in_engine(plan)
    assert not plan.explanations[-1].to_dict()["warnings"]


def test_a_slow_library_call_stays_python_so_that_it_can_be_timed(make_plan):
    plan = make_plan()
    alike = plan.load_collection(ROWS).map(lambda r: difflib.SequenceMatcher(None, r.text, "a").ratio())
    assert max(alike.collect()) == 0.5
    assert "translated in part" not in str(plan.explanations[-1])
