"""The demo DAG, unchanged, under a real scheduler."""

import contextlib
import re
from datetime import date

import pytest
from playwright.sync_api import expect

from tests.support.airflow_servers import FIRST_DAY, YEAR, totals
from tests.support.processes import wait_until

pytestmark = pytest.mark.servers


def placed(run, task_id):
    [job] = run.jobs(task_id)
    return {operator["name"]: operator["platform"] for operator in job["operators"]}


def test_scheduled_run_of_today_handles_the_year_and_a_second_run_changes_no_count(flights):
    year = flights.read_table("marts.delays")
    assert totals(year) == YEAR
    run = flights.trigger("flights", {"day": "2013-01-01"}).succeeded()
    [job] = run.jobs("summarise")
    assert job["platforms"] == ["local"]
    assert (job["sources"][0]["files_read"], job["sources"][0]["files_skipped"]) == (1, 364)
    again = flights.read_table("marts.delays")
    assert totals(again) == YEAR
    first = [row for row in again if row.day == date(2013, 1, 1)]
    assert totals(first) == FIRST_DAY
    assert [(row.flights, row.late) for row in first if row.carrier == "UA"] == [(165, 24)]


def first_day(airflow, connections=None):
    rows = [row for row in airflow.read_table("marts.delays", connections) if row.day == date(2013, 1, 1)]
    return sorted((row.carrier, row.name, row.flights, row.late, round(row.mean_delay, 9)) for row in rows)


@pytest.fixture
def check_on_s3(flights, s3_bucket, tmp_path):
    """Moves the lake and the warehouse to S3. Gives a check that a run made the same table there."""
    lake = s3_bucket.connections["lake"]
    extra = {"type": "sql", "warehouse": f"s3://{s3_bucket.name}/warehouse", "store_conn_id": "lake"}
    warehouse = {"conn_type": "iceberg", "host": f"sqlite:///{tmp_path}/catalog.db", "extra": extra}
    connections = {"lake": lake, "warehouse": warehouse}

    def check(run):
        run.succeeded()
        assert first_day(flights, connections) == first_day(flights)
        assert s3_bucket.keys("flights/day=2013-01-01/")
        assert s3_bucket.keys("warehouse/")
        assert lake["password"] not in f"{run.jobs('land')} {run.jobs('summarise')} {run.log()}"
        return placed(run, "summarise")

    with flights.pointed_at(s3_bucket.url, connections):
        yield check


def test_on_s3_the_optimizer_picks_local(flights, check_on_s3):
    assert set(check_on_s3(flights.trigger("flights", {"day": "2013-01-01"})).values()) == {"local"}


@pytest.mark.spark
def test_on_s3_with_one_operator_pinned_to_each_platform(flights, check_on_s3):
    places = check_on_s3(flights.trigger("flights", {"day": "2013-01-01", "mix_platforms": True}))
    assert (places["Add the airline"], places["Per day and carrier"]) == ("spark", "local")


@pytest.mark.spark
def test_on_s3_forced_to_spark_from_the_form_then_read_in_the_tab_and_cleared(page, flights, check_on_s3):
    flights.log_in(page)
    before = len(flights.runs("flights", "manual"))
    page.goto(f"{flights.url}/dags/flights")
    page.get_by_role("button", name="Trigger").first.click()
    form = page.get_by_role("dialog")
    form.locator("#element_day").fill("2013-01-01")
    form.get_by_role("button", name="Wayang").click()
    option = page.get_by_role("option", name="spark")

    def list_is_open():
        # A click is lost while the form's section is still unfolding.
        form.get_by_text("Select one or multiple values").click(force=True)
        with contextlib.suppress(AssertionError):
            expect(option).to_be_visible(timeout=5000)
        return option.is_visible()

    wait_until(list_is_open, "the list of platforms")
    option.click()
    form.get_by_role("button", name="Trigger").last.click()
    [run] = wait_until(lambda: flights.runs("flights", "manual")[before:], "the run from the form")
    page.goto("about:blank")  # the page of a running DAG keeps a core busy
    assert set(check_on_s3(run).values()) == set(placed(run, "land").values()) == {"spark"}

    def link():
        return flights.call("GET", f"{run.path}/taskInstances/summarise/links")["extra_links"]["Wayang plan"]

    assert wait_until(link, "the link, which a task may store after its state") == run.tab_url("summarise")
    tab = run.open_tab(page, "summarise")
    expect(tab.locator("header .chip")).to_have_text(["Spark"])
    assert {node.get_attribute("data-platform") for node in tab.locator(".node").all()} == {"spark"}
    expect(tab.locator(".node").last).to_contain_text("14 rows")
    expect(tab.get_by_label("Data")).to_contain_text("1 file read")
    expect(tab.get_by_label("Recent runs")).to_contain_text("Rows: 14")

    flights.set_variable("wayang_platforms.flights.summarise", "local")
    try:
        page.get_by_role("button", name=re.compile("to clear|Clear Task Instance")).click()
        page.get_by_role("dialog").get_by_role("button", name="Confirm").click()
        wait_until(lambda: run.try_number("summarise") == 2, "the second try")
        assert set(check_on_s3(run).values()) == {"local"}
    finally:
        flights.call("DELETE", "variables/wayang_platforms.flights.summarise")
    expect(tab.locator("header .chip")).to_have_text(["Local"])
    expect(tab.get_by_label("Earlier tries")).to_contain_text("Spark")
    expect(tab.locator(".notice.warn")).to_contain_text("wayang_platforms.flights.summarise")


def test_run_that_only_explains_skips_both_tasks(flights):
    run = flights.trigger("flights", {"wayang_explain_only": True}).succeeded()
    for task_id in ("land", "summarise"):
        [job] = run.jobs(task_id)
        assert (run.state(task_id), job["status"], job["sinks"][0]["rows"]) == ("skipped", "planned", None)


def test_parallel_backfill_gives_exactly_its_days(flights, tmp_path):
    days = [date(2013, 3, day) for day in range(1, 8)]
    expected = [row for row in flights.read_table("marts.delays") if row.day in days]
    extra = {"type": "sql", "warehouse": f"file://{tmp_path}/warehouse"}
    connections = {
        "warehouse": {"conn_type": "iceberg", "host": f"sqlite:///{tmp_path}/catalog.db", "extra": extra}
    }
    with flights.pointed_at(tmp_path / "lake", connections):
        dates = {"from_date": "2013-03-01T00:00:00Z", "to_date": "2013-03-07T00:00:00Z"}
        flights.call("POST", "backfills", {"dag_id": "flights", "max_active_runs": 7, **dates})
        wait_until(lambda: len(flights.runs("flights", "backfill")) == 7, "seven runs")
        for run in flights.runs("flights", "backfill"):
            run.succeeded()
    rows = flights.read_table("marts.delays", connections)
    assert {row.day for row in rows} == set(days)
    assert sorted(tuple(row)[:5] for row in rows) == sorted(tuple(row)[:5] for row in expected)


def test_missing_connection_fails_clearly_and_leaves_the_table(flights):
    with flights.pointed_at("s3://mistyped@bucket", {}):
        run = flights.trigger("flights", {"day": "2013-01-01"}).wait()
    assert 'There is no connection "mistyped"' in run.errors("land")
    assert run.jobs("land")[0]["status"] == "failed"
    assert totals(flights.read_table("marts.delays")) == YEAR
