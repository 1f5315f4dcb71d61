from urllib.parse import urlencode

import pytest

collect_ignore = ["dags"]

TEAM = {
    "conn_type": "wayang",
    "extra": {
        "platforms": "local",
        "local_memory": "700MB",
        "wayang.local.spill-directory": "/team",
        "spark.sql.shuffle.partitions": "3",
        "history_url": None,
        "meant_for_another_tool": "x",
    },
}


@pytest.fixture(scope="session")
def cases(airflow):
    """One finished run of the DAG "cases"."""
    airflow.set_connection("team", TEAM)
    (airflow.lake / "sql/names").mkdir(parents=True)
    (airflow.lake / "sql/flights.csv").write_text("carrier,delay\nUA,16\nUA,40\nUA,15\nAA,3\n")
    (airflow.lake / "sql/names/all.json").write_text('{"carrier": "UA", "name": "United"}\n')
    return airflow.trigger("cases", logical_date="2024-02-29T00:00:00Z").wait()


@pytest.fixture
def show(page, airflow):
    """Opens a task's tab without Airflow's own pages around it, which cost a second each."""

    def opened(run, task_id, user="admin"):
        token = airflow.token(user)
        page.context.add_cookies([{"name": "_token", "value": token, "url": f"{airflow.url}/"}])
        page.goto(
            f"{airflow.url}/wayang/tab?{urlencode({'dag': run.dag_id, 'run': run.run_id, 'task': task_id})}"
        )
        return page

    return opened
