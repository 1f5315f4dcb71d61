"""Each job in dags/stopping.py would run for hours, so ending at all shows that it was cancelled."""

import contextlib
import os
import signal

import psutil
import pytest
from playwright.sync_api import expect

from tests.support.processes import is_alive, wait_until

pytestmark = [pytest.mark.servers, pytest.mark.spark]


@pytest.fixture(scope="module")
def sleepy(postgres_server):
    return postgres_server.new_database()


@pytest.fixture(scope="module")
def run(airflow, sleepy):
    airflow.set_connection("sleepy", sleepy.connection)
    started = airflow.trigger("stopping")
    yield started
    if started.state() != "failed":
        airflow.call("PATCH", started.path, {"state": "failed"})


def noted(run, task_id, kind):
    folder = run.airflow.lake / "stopping" / task_id / kind

    def files():
        assert run.state(task_id) != "failed", run.errors(task_id)
        return list(folder.glob("*"))

    return [int(file.name) for file in wait_until(files, f"the {kind} of {task_id}", 600)]


def processes_of(run, task_id):
    task = psutil.Process(noted(run, task_id, "task")[0])
    return [task, *task.children(recursive=True)]


def name_of(process):
    with contextlib.suppress(psutil.NoSuchProcess):  # Spark's workers come and go
        return process.name()


def assert_left_nothing(run, task_id, processes):
    wait_until(lambda: not any(map(is_alive, processes)), f"the processes of {task_id} to end")
    wait_until(lambda: run.state(task_id) == "failed", f"{task_id} to fail")
    folder = run.airflow.lake / "stopping" / task_id
    left = [
        file for file in folder.rglob("*") if not {"task", "workers"} & set(file.relative_to(folder).parts)
    ]
    assert left in ([], [folder / "scratch"])


def test_sigterm_cancels_the_database_query_of_a_plain_task(run, sleepy):
    active = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    wait_until(lambda: sleepy.run(active), "the query to start")
    processes = processes_of(run, "database")
    os.kill(processes[0].pid, signal.SIGTERM)
    assert_left_nothing(run, "database", processes)
    wait_until(lambda: not sleepy.run(active), "the query to end")
    assert "its task was stopped" in run.jobs("database")[0]["error"]


def test_timeout_cancels_duckdb(run):
    [job] = wait_until(lambda: run.jobs("timeout"), "the plan of a running task")
    assert job["operators"][-1]["channel"] == "local.arrow"
    processes = processes_of(run, "timeout")
    os.kill(processes[0].pid, signal.SIGALRM)  # what Airflow's timer sends when the hour is up
    assert_left_nothing(run, "timeout", processes)
    assert "AirflowTaskTimeout" in run.errors("timeout")
    assert [job["status"] for job in run.jobs("timeout")] == ["failed"]


def test_marking_failed_stops_python_functions_and_the_tab_shows_the_plan_meanwhile(run, page):
    noted(run, "marked", "workers")
    run.airflow.log_in(page)
    tab = run.open_tab(page, "marked")
    expect(tab.locator("header.task .status")).to_have_text("running")
    expect(tab.locator("header .chip")).to_have_text(["Local"])
    processes = processes_of(run, "marked")
    run.airflow.call("PATCH", f"{run.path}/taskInstances/marked", {"new_state": "failed"})
    assert_left_nothing(run, "marked", processes)
    expect(tab.locator("header .status")).to_have_text("failed")


def test_functions_of_the_dag_file_and_of_a_module_beside_it_run_on_spark(run):
    noted(run, "spark", "workers")
    assert run.airflow.xcom("stopping", run.run_id, "spark", "prices") == ["120 CENTS", "240 CENTS"]
    job = wait_until(lambda: run.jobs("spark"), "the plan")[0]
    maps = [(one["platform"], one["translated"]) for one in job["operators"] if one["kind"] == "map"]
    assert maps == [("spark", False)] * 2


def test_sigterm_cancels_the_spark_job(run):
    noted(run, "spark", "workers")
    processes = processes_of(run, "spark")
    assert "java" in map(name_of, processes)
    os.kill(processes[0].pid, signal.SIGTERM)
    assert_left_nothing(run, "spark", processes)
    assert "CancelledError" in run.errors("spark")
