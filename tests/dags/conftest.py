from datetime import UTC, datetime, timedelta

import pytest

from tests.support.processes import wait_until


@pytest.fixture(scope="session")
def last_scheduled_run(airflow):
    """Waits for today's run of a daily DAG, and sees to it that none starts at midnight, amid a test."""

    def wait(dag_id):
        today = datetime.now(UTC).date()
        # The scheduler passes over a logical date that already has a run.
        taken = airflow.trigger(dag_id, logical_date=f"{today + timedelta(days=1)}T00:00:00Z")
        airflow.call("PATCH", taken.path, {"state": "success"})

        def of_today():
            return [run for run in airflow.runs(dag_id, "scheduled") if str(today) in run.run_id]

        return wait_until(of_today, "today's run")[0].succeeded()

    return wait


@pytest.fixture(scope="session")
def flights(flights, last_scheduled_run):
    """A run at midnight would write the whole year wherever a test has just pointed the DAG."""
    last_scheduled_run("flights")
    return flights
