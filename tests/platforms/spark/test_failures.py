"""What a user sees, and what is left behind, when a job on Spark fails or is stopped."""

import threading
import time

import pytest

from tests.conformance.elements import opaque
from tests.platforms.spark.helpers import ORDERS, explained, held_by
from tests.support.processes import wait_until
from wayang_airflow import (
    CancelledError,
    ConfigurationError,
    DataError,
    FunctionError,
    PlanError,
    col,
)
from wayang_airflow.api.context import session_of
from wayang_airflow.core import secrets

pytestmark = pytest.mark.spark


class Refused(Exception):
    pass


def refuse(order):
    raise Refused(f"order {order.id} with the key hunter2-on-spark")


def test_an_error_names_its_place_keeps_its_cause_and_holds_nothing(spark_plan, spark_session, tmp_path):
    secrets.remember("hunter2-on-spark")
    before = held_by(spark_session)
    shared = spark_plan.load_collection(ORDERS).map(opaque(lambda r: r))
    with pytest.raises(FunctionError) as caught:
        shared.union(shared).map(refuse).with_name("Approve").write_text_file(tmp_path / "out")
    message = str(caught.value)
    assert 'map "Approve"' in message and "Refused: order" in message and "hunter2" not in message
    assert f"test_failures.py:{refuse.__code__.co_firstlineno + 1}" in message
    assert type(caught.value.__cause__) is Refused
    assert explained(spark_plan)["error"] == message
    assert held_by(spark_session) <= before
    assert not list(tmp_path.glob("out/part-*"))


def test_an_expression_that_fails_names_its_operator(spark_plan):
    with pytest.raises(DataError, match=r'Division by zero \(select "Share" at .*test_failures.py'):
        spark_plan.load_collection(ORDERS).select(share=1 / col("id")).with_name("Share").collect()


def test_what_cannot_travel_is_named(make_plan):
    lock, numbers = threading.Lock(), make_plan("spark").load_collection([1])
    with pytest.raises(PlanError, match=r"function of map at .* cannot be sent to Spark.*lock"):
        numbers.map(lambda n: lock.locked()).collect()
    with pytest.raises(DataError, match="cannot be pickled"):
        numbers.map(lambda n: threading.Lock()).collect()


def test_another_python_version_on_the_executors(spark_plan, spark_session, monkeypatch):
    monkeypatch.setattr(spark_session.sparkContext, "pythonVer", "3.7")
    with pytest.raises(ConfigurationError, match=r"run Python 3\.\d+, but this process runs Python 3\.7"):
        spark_plan.load_collection([1]).map(opaque(str)).collect()


def test_a_cluster_with_no_executor_gives_a_warning(make_plan, monkeypatch):
    """A local session has only its driver, as a cluster has that grants nothing."""
    monkeypatch.setattr("wayang_airflow.platforms.spark.job.is_local", lambda master: False)
    monkeypatch.setattr("wayang_airflow.platforms.spark.job._EXECUTORS_SECONDS", 0)
    monkeypatch.setattr(threading.Timer, "start", threading.Timer.run)  # or the job might end first
    plan = make_plan("spark")
    plan.load_collection([1]).collect()
    assert "no executor" in " ".join(explained(plan)["warnings"])


def test_cancelling_ends_the_spark_job_and_its_python(spark_plan, spark_session, tmp_path):
    started, tracker = tmp_path / "started", spark_session.sparkContext.statusTracker()

    def hang(number):
        started.touch()
        time.sleep(600)

    def cancel():
        wait_until(started.exists, "the function to start")
        session_of(spark_plan._context).cancellation.cancel("the test is over")

    threading.Thread(target=cancel).start()
    with pytest.raises(CancelledError):
        spark_plan.load_collection([1]).map(hang).write_text_file(tmp_path / "out.txt")
    wait_until(lambda: not tracker.getActiveJobsIds() and not tracker.getActiveStageIds(), "the job to end")
    assert not (tmp_path / "out.txt").exists()
