"""Every example DAG runs under a real scheduler, and its answer is checked against plain Python."""

import csv
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import pytest

from dags.samples import nycflights13, python_manual
from scripts.local_airflow import ROOT

pytestmark = pytest.mark.servers


def sample_rows(name):
    with open(nycflights13(name), newline="") as file:
        return list(csv.DictReader(file))


def manual_lines():
    return Path(python_manual()).read_text(encoding="utf-8").removesuffix("\n").split("\n")


@pytest.fixture(scope="module")
def started(airflow):
    """The examples that need nothing set up, all started at once."""
    names = ("word_count", "k_means", "page_rank", "ab_run", "sql_report")
    airflow.unpause("incremental_upsert")
    runs = {name: airflow.trigger(name) for name in names}
    # Early on a Sunday the scheduler would start a second run, unless this one has that date.
    today = datetime.now(UTC).date()
    sunday = f"{today - timedelta(days=today.isoweekday() % 7)}T00:00:00Z"
    return {**runs, "retrain_cost_model": airflow.trigger("retrain_cost_model", logical_date=sunday)}


def test_every_example_has_a_test():
    examples = {file.stem for file in (ROOT / "dags").glob("*.py")} - {"samples", "flights", "customers"}
    assert {name for name in examples if f"test_{name}" not in globals()} == set()


def test_word_count(airflow, started):
    counts = Counter(re.findall("[a-z]+", "\n".join(manual_lines()).lower()))
    assert started["word_count"].succeeded().value("count_words") == dict(counts.most_common(10))
    assert len((airflow.lake / "word_counts.txt").read_text().splitlines()) == len(counts)


def test_k_means(started):
    airports = sorted(sample_rows("airports.csv"), key=lambda airport: airport["faa"])
    points = [complex(float(airport["lon"]), float(airport["lat"])) for airport in airports]
    centres = {airport["faa"]: point for airport, point in zip(airports[:5], points)}
    for _ in range(10):
        members = defaultdict(list)
        for point in points:
            members[min(centres, key=lambda name: abs(centres[name] - point))].append(point)
        centres = {name: sum(group) / len(group) for name, group in members.items()}
    found = started["k_means"].succeeded().value("cluster")
    assert {name: complex(*centre) for name, centre in found.items()} == pytest.approx(centres)


def test_page_rank(started):
    edges = [edge for line in manual_lines() for edge in pairwise(re.findall("[a-z]{5,}", line.lower()))]
    degrees, words = Counter(source for source, _ in edges), {word for edge in edges for word in edge}
    ranks = Counter(dict.fromkeys(words, 1 / len(words)))
    for _ in range(20):
        before, ranks = ranks, Counter(dict.fromkeys(words, 0.15 / len(words)))
        for source, target in edges:
            ranks[target] += 0.85 * before[source] / degrees[source]
    found = started["page_rank"].succeeded().value("keywords")
    assert found == pytest.approx(dict(ranks.most_common(10)))


def test_ab_run(started):
    lengths = Counter(len(line) // 10 * 10 for line in manual_lines())
    run = started["ab_run"].succeeded()
    assert run.value("compare") == sorted(map(str, lengths.items()))
    translated = [
        any(operator["translated"] for operator in job["operators"]) for job in run.jobs("compare")[:2]
    ]
    assert sorted(translated) == [False, True]


def test_sql_report(airflow, started):
    large = Counter(
        plane["manufacturer"] for plane in sample_rows("planes.csv") if int(plane["seats"]) >= 300
    )
    started["sql_report"].succeeded()
    with open(airflow.lake / "makers.csv", newline="") as file:
        assert [
            (row["manufacturer"], int(row["planes"])) for row in csv.DictReader(file)
        ] == large.most_common()


@pytest.mark.spark
def test_spark_ml(airflow):
    import numpy as np

    rows = [row for row in sample_rows("weather.csv") if "NA" not in (row["temp"], row["dewp"], row["humid"])]
    features = np.array([[1, float(row["temp"]), float(row["dewp"])] for row in rows])
    humid, origins = (
        np.array([float(row["humid"]) for row in rows]),
        np.array([row["origin"] for row in rows]),
    )
    errors = abs(features @ np.linalg.lstsq(features, humid, rcond=None)[0] - humid)
    run = airflow.trigger("spark_ml").succeeded()
    found = {row["origin"]: row["mean_error"] for row in run.value("humidity")}
    assert found == pytest.approx({origin: errors[origins == origin].mean() for origin in set(origins)})
    assert not [one for one in run.jobs("humidity")[0]["conversions"] if "rdd" in one["to"]]


def test_retrain_cost_model(started):
    report = started["retrain_cost_model"].succeeded().value("train")
    assert (report["runs"], report["jobs"]) == (9, 3)
    assert report["errors"].keys() == {"formulas", "new vector", "new tree"}
    assert Path(report["plot_file"]).exists()
    assert Path(report["model_file"]).exists() == report["published"]


def test_incremental_upsert(airflow, started, last_scheduled_run):
    last_scheduled_run("incremental_upsert")
    airflow.trigger("incremental_upsert", logical_date="2024-07-04T00:00:00Z").succeeded()
    day = [row for row in sample_rows("weather.csv") if (row["month"], row["day"]) == ("7", "4")]
    latest = {row["origin"]: float(row["temp"]) for row in sorted(day, key=lambda row: row["time_hour"])}
    table = airflow.read_table("marts.latest_weather")
    assert sorted((row.origin, row.temp) for row in table) == sorted(latest.items())


def test_across_clouds(airflow, postgres, azure_bucket, gcs_bucket):
    import pyarrow as pa
    import pyarrow.parquet as pq

    postgres.execute(
        "CREATE TABLE customers (customer_id int, country text)",
        "INSERT INTO customers VALUES (1, 'DE'), (2, 'FR'), (3, 'DE')",
    )
    orders, parquet = (
        {"customer_id": [1, 2, 3], "product_id": [7, 8, 7], "quantity": [1, 2, 3]},
        pa.BufferOutputStream(),
    )
    pq.write_table(pa.table(orders), parquet)
    azure_bucket.put("orders/all.parquet", parquet.getvalue().to_pybytes())
    gcs_bucket.put("products.csv", b"product_id,category,cents\n7,tea,100\n8,jam,250\n")
    airflow.set_connection("shop", postgres.connection)
    airflow.set_connection("azure", azure_bucket.connections["lake"])
    airflow.set_connection("gcs", gcs_bucket.connections["lake"])
    urls = {
        "orders": f"az://azure@{azure_bucket.name}/orders/",
        "products": f"gs://gcs@{gcs_bucket.name}/products.csv",
    }
    airflow.trigger("across_clouds", urls).succeeded()
    assert sorted(map(tuple, airflow.read_table("marts.revenue"))) == [("DE", "tea", 400), ("FR", "jam", 500)]
