import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest

from wayang_airflow import FunctionError, col, count
from wayang_airflow.core.machine import available_cores
from wayang_airflow.execution.history import files

SAMPLE = Path(__file__).parent / "samples" / "history-v1.json"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "history"


@pytest.fixture
def planner(make_plan, folder):
    def make(platform="local", **properties):
        settings = {"wayang.core.history.url": folder, "wayang.core.translate": False, **properties}
        return make_plan(platform, properties=settings)

    return make


def multiples(plan, rows, of=100):
    return plan.load_collection(range(rows)).filter(lambda n: n % of == 0)


def estimate(data, kind="filter"):
    [rows] = [op["estimated_rows"] for op in data.explain().to_dict()["operators"] if op["kind"] == kind]
    return rows["lower"], rows["upper"]


def runs(data):
    return data.explain().to_dict()["history"]["runs"]


def test_a_selectivity_is_scaled_by_the_next_runs_source(planner):
    assert estimate(multiples(planner(), 50_000)) == (5000, 50_000)
    multiples(planner(), 5000).collect()
    lower, upper = estimate(multiples(planner(), 50_000))
    assert 400 < lower < 500 < upper <= 601
    assert "Estimates draw on 1 earlier run" in str(multiples(planner(), 10).explain())


def test_it_needs_no_set_up_and_can_be_turned_off(make_plan):
    multiples(make_plan(), 100).collect()
    assert runs(multiples(make_plan(), 100)) == 1
    assert runs(multiples(make_plan(properties={"wayang.core.history.enabled": False}), 100)) == 0


def test_groups_that_stay_as_few_are_not_scaled(planner):
    def by_day(rows):
        table = pa.table({"day": [f"day {n % 7}" for n in range(rows)]})
        return planner().load_collection(table).group_by("day").agg(n=count())

    by_day(100).collect()
    lower, upper = estimate(by_day(1000), "aggregate")
    assert lower <= 7 and upper >= 70
    by_day(1000).collect()
    assert estimate(by_day(50_000), "aggregate") == (5, 9)


def test_changed_data_replaces_what_was_learned(planner):
    multiples(planner(), 5000, of=1000).collect()
    multiples(planner(), 5000, of=2).collect()
    assert estimate(multiples(planner(), 5000, of=2)) == (2083, 3000)


def test_the_fingerprint_is_the_shape_without_values(planner, folder):
    def job(least, keep=lambda row: row.word != "hunter2", name="job"):
        words = planner().with_job_name(name).load_collection(pa.table({"word": ["hunter2"], "n": [1]}))
        return words.filter(col("n") > least).filter(keep)

    job(0).collect()
    assert runs(job(5, lambda row: row.word != "other")) == 1
    assert [
        runs(job(0, lambda row: row.word == "hunter2")),
        runs(job(0, name="b")),
        runs(job(0).distinct()),
    ] == [0] * 3
    assert "hunter2" not in "".join(file.read_text() for file in folder.iterdir())


def test_a_changed_hint_counts_again(planner):
    def hinted(share):
        return planner().load_collection(range(1000)).filter(bool, selectivity=share)

    hinted(0.01).collect()
    assert (estimate(hinted(0.01)), estimate(hinted(0.5))) == ((832, 1000), (500, 500))


def test_only_runs_that_succeed_are_kept(planner, folder):
    multiples(planner(), 100).explain()
    multiples(planner(**{"wayang.core.explain-only": True}), 100).collect()
    with pytest.raises(FunctionError):
        multiples(planner(), 100).map(lambda n: 1 / n).collect()
    assert not folder.exists()


def slow(n):
    time.sleep(0.001)
    return n


@pytest.mark.parametrize(
    "apply",
    [
        lambda data: data.map(slow),
        lambda data: data.flat_map(lambda n: [slow(n)]),
        lambda data: data.map_partitions(lambda numbers: map(slow, numbers)),
    ],
)
def test_a_slow_function_moves_a_larger_run_to_a_larger_cluster(planner, apply):
    cluster = {"spark.master": "local[16]", "wayang.local.threads": 1}

    def choice():
        return (
            apply(planner(None, **cluster).load_collection(range(100_000))).explain().to_dict()["platforms"]
        )

    assert choice() == ["local"]
    apply(planner().load_collection(range(20))).collect()
    assert "spark" in choice()


def test_past_times_correct_the_formulas(planner, folder):
    def estimates():
        explanation = multiples(planner(None), 100_000).explain().to_dict()
        return explanation["platforms"], explanation["estimated_ms"] > 49_000

    multiples(planner(), 1000).collect()
    [file] = folder.iterdir()
    stored = json.loads(file.read_text())
    [job] = stored["jobs"].values()
    threads = available_cores()
    job["ns_per_call"] = {}  # as measured here, and so of any size
    job["times"] = {f"{threads} local": [100_000, 1, 50_000]}
    file.write_text(json.dumps(stored))
    assert estimates() == (["local"], True)  # an untried plan is taken to be as far off
    job["times"][f"{threads} spark"] = [100_000, 500, 500]
    file.write_text(json.dumps(stored))
    assert estimates() == (["spark"], False)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:20],
        lambda text: "[" * 100_000,
        lambda text: text.replace('"version":1', '"version":2'),
        lambda text: text.replace("[[100,", "[[NaN,"),
        lambda text: text.replace("[[100,1]]", "[]"),
        lambda text: text.replace('"runs":1', '"runs":"1"'),
    ],
)
def test_damaged_history_is_a_warning_and_heals(planner, folder, damage):
    multiples(planner(), 100).collect()
    [file] = folder.iterdir()
    file.write_text(damage(file.read_text()))
    plan = planner()
    assert [multiples(plan, 100).collect() for _ in range(2)] == [[0], [0]]
    first, second = (explanation.to_dict() for explanation in plan.explanations)
    assert len(first["warnings"]) == 1 and "is damaged" in first["warnings"][0]
    assert (second["warnings"], second["history"]["runs"]) == ([], 1)


def test_history_that_cannot_be_saved_is_a_warning(planner, folder):
    folder.touch()
    plan = planner()
    assert multiples(plan, 100).collect() == [0]
    assert "history was not saved" in plan.explanations[0].to_dict()["warnings"][0]


def test_it_is_bounded_and_safe_among_concurrent_jobs(planner, folder, monkeypatch):
    monkeypatch.setattr(files, "_SLOT_DIGITS", 0)
    plans = [planner().with_job_name(str(number % 6)) for number in range(30)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda plan: multiples(plan, 100).collect(), plans)) == [[0]] * 30
    assert not any(plan.explanations[0].to_dict()["warnings"] for plan in plans)
    for _ in range(5):
        multiples(planner(), 100).collect()
    [file] = folder.iterdir()
    *others, last = files.parse(file.read_bytes()).values()
    assert len(others) <= 3 and (last.runs, len(last.rows["2"])) == (5, 3)


def test_the_stored_sample_opens(planner, folder):
    folder.mkdir()
    [fingerprint] = files.parse(SAMPLE.read_bytes())
    shutil.copy(SAMPLE, folder / f"v1-{fingerprint[:3]}.json")
    assert estimate(planner().load_collection(range(2000)).filter(bool)) == (1000, 1440)


@pytest.mark.servers
def test_workers_share_history_on_an_object_store(make_plan, s3_bucket):
    def worker():
        return make_plan(
            "local", s3_bucket.connections, {"wayang.core.history.url": f"{s3_bucket.url}/history"}
        )

    multiples(worker(), 1000).collect()
    assert estimate(multiples(worker(), 10_000)) == (83, 120)
    assert len(s3_bucket.keys("history/")) == 1
