"""Ten days of the pipeline in the guide, under a real scheduler, read back by the formats' own libraries."""

import json
import os
import random
import signal
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta

import deltalake
import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog

from tests.support.processes import wait_until

pytestmark = pytest.mark.servers


def events_of(day):
    chance = random.Random(day)
    for minute in range(12):
        op = "d" if chance.random() < 0.2 else "u"
        city = chance.choice(["Oslo", "Rome", "Bern"]) if op == "u" else None
        yield chance.randint(1, 15), city, datetime(2024, 1, day) + timedelta(minutes=minute), op


def versions_of(events):
    versions, current = [], {}
    for customer, city, at, op in sorted(events, key=lambda event: event[2]):
        if customer in current and current[customer][1] != city:
            current.pop(customer)[3] = at
        if op == "u" and customer not in current:
            current[customer] = [customer, city, at, None]
            versions.append(current[customer])
    return list(map(tuple, versions))


def rows_in(table, *columns):
    return Counter(tuple(row.values()) for row in table.select(columns).to_pylist())


def killed_before_its_commit(airflow, start):
    """The catalog is locked, so `silver` stages its files and gets no further."""
    table = airflow.home / "warehouse/silver/customers"
    earlier = set(table.rglob("*.avro"))
    with closing(sqlite3.connect(airflow.home / "catalog.db", timeout=60)) as catalog:
        catalog.execute("BEGIN IMMEDIATE")
        run = start()
        wait_until(lambda: set(table.rglob("*.avro")) - earlier, "the manifests of silver", 600)
        [marker] = table.glob("data/_wayang/w1-*")
        os.kill(json.loads(marker.read_text())["pid"], signal.SIGKILL)
    return run


def test_ten_days(airflow, last_scheduled_run):
    landing, runs = airflow.lake / "landing/customers", {}

    def land(day):
        landing.mkdir(parents=True, exist_ok=True)
        lines = [f"{customer},{city or ''},{at},{op}\n" for customer, city, at, op in events_of(day)]
        (landing / f"{day:02}.csv").write_text("".join(["customer_id,city,changed_at,op\n", *lines]))

    def start(day):
        return airflow.trigger("customers", logical_date=f"2024-01-{day:02}T00:00:00Z")

    last_scheduled_run("customers")  # before any file has come
    delivered = {3: [], 6: [6, 3], 9: [9, 1]}
    for day in range(1, 11):
        for each in delivered.get(day, [day]):
            land(each)
        runs[day] = killed_before_its_commit(airflow, lambda: start(4)) if day == 4 else start(day)
        if day == 7:  # beside that day's tasks
            airflow.unpause("customers_upkeep")
        runs[day].succeeded()
        if day == 7:
            [upkeep] = wait_until(lambda: airflow.runs("customers_upkeep", "scheduled"), "the upkeep")
            assert upkeep.succeeded().value("maintain")[0]["compact"]["files_removed"] >= 5
        if day == 8:
            runs[2].clear("bronze", "silver", "gold").succeeded()

    assert runs[4].try_number("silver") == 2
    assert [runs[day].value("bronze")["rows"] for day in (3, 6, 9)] == [0, 24, 12]
    events = [event for day in range(1, 11) for event in events_of(day)]
    versions = versions_of(events)
    bronze = pa.table(deltalake.DeltaTable(airflow.lake / "bronze/customer_events").scan())
    assert rows_in(bronze, "customer_id", "city", "changed_at", "op") == Counter(events)
    with closing(SqlCatalog("warehouse", uri=airflow.warehouse["host"])) as catalog:
        silver, gold = (
            catalog.load_table(name).scan().to_arrow()
            for name in ("silver.customers", "gold.customers_by_city")
        )
    assert rows_in(silver, "customer_id", "city", "valid_from", "valid_to") == Counter(versions)
    cities = Counter(city for _, city, _, end in versions if end is None)
    assert rows_in(gold, "city", "customers") == Counter(cities.items())
    assert not list(airflow.home.glob("warehouse/silver/customers/data/_wayang/w1-*"))
