"""One real Airflow for the whole test run, started as `make ui` starts it."""

import contextlib
import json
import shutil
import sys
import uuid
from dataclasses import dataclass
from urllib.parse import quote

import pytest

from scripts.local_airflow import ROOT, USER, LocalAirflow
from tests.support.processes import free_port, serve, wait_until
from tests.support.spark import QUICK

ENDED = ("success", "failed")
#: Rows, flights and late departures in the demo's table.
YEAR = (5_432, 336_776, 70_774)
FIRST_DAY = (14, 842, 158)

# As behind a company's proxy. What works under a path works without one.
_PREFIX = "/team/airflow"
_CONFIG = """
[scheduler]
scheduler_idle_sleep_time = 0.5
[dag_processor]
min_file_process_interval = 3600
stale_dag_threshold = 3600
[core]
task_success_overtime = 300
auth_manager = auth_manager.GuestsReadNoXCom
simple_auth_manager_users = admin:admin,guest:viewer
[workers]
min_heartbeat_interval = 2
[openlineage]
transport = {{"type": "file", "log_file_path": "{home}/lineage.jsonl", "append": true}}
selective_enable = true
execution_timeout = 120
[wayang]
deployment = tests
local_threads = 1
local_memory = 900MB
history_url = {home}/history
"""


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """An idle Airflow still takes a share of a core, so it starts as late as it can."""
    items.sort(key=lambda item: "airflow" in getattr(item, "fixturenames", ()))


@dataclass
class Run:
    airflow: "Airflow"
    dag_id: str
    run_id: str

    @property
    def path(self):
        return f"dags/{self.dag_id}/dagRuns/{quote(self.run_id, safe='')}"

    def state(self, task_id=None, map_index=-1):
        if task_id is None:
            return self._one("SELECT state FROM dag_run")
        return self._one("SELECT state FROM task_instance", task_id=task_id, map_index=map_index)

    def try_number(self, task_id):
        return self._one("SELECT try_number FROM task_instance", task_id=task_id)

    def wait(self):
        wait_until(lambda: self.state() in ENDED, f"{self.dag_id} to end", 600)
        return self

    def succeeded(self):
        assert self.wait().state() == "success", self._exceptions("*")
        return self

    def clear(self, task_id, *others):
        """Clear tasks, and wait for the next try of the first, and then for the run."""
        tries = self.try_number(task_id)
        body = {
            "dry_run": False,
            "only_failed": False,
            "dag_run_id": self.run_id,
            "task_ids": [task_id, *others],
        }
        self.airflow.call("POST", f"dags/{self.dag_id}/clearTaskInstances", body)
        wait_until(lambda: self.try_number(task_id) > tries, f"{task_id} to run again")
        return self.wait()

    def value(self, task_id, map_index=-1):
        assert self.state(task_id, map_index) == "success", self._exceptions(task_id)
        return self.airflow.xcom(self.dag_id, self.run_id, task_id, "return_value", map_index)

    def jobs(self, task_id, map_index=-1):
        return self.airflow.xcom(self.dag_id, self.run_id, task_id, "wayang_explanation", map_index)

    def log(self, task_id="*"):
        folder = self.airflow.home / "logs" / f"dag_id={self.dag_id}" / f"run_id={self.run_id}"
        return "".join(file.read_text() for file in sorted(folder.glob(f"task_id={task_id}/**/*.log")))

    def errors(self, task_id):
        """The exceptions that failed the task, as Airflow logged them."""
        assert self.state(task_id) == "failed"
        return wait_until(lambda: self._exceptions(task_id), f"the log of {task_id}, which trails its state")

    def logs(self, task_id, text):
        return wait_until(lambda: text in self.log(task_id), f'"{text}" in the log of {task_id}')

    def _exceptions(self, task_id):
        events = map(json.loads, self.log(task_id).splitlines())
        return "\n".join(
            f"{detail['exc_type']}: {detail['exc_value']} (at {frame['filename']}:{frame['lineno']})"
            for event in events
            for detail in event.get("error_detail", ())
            for frame in detail["frames"][-1:]
        )

    def tab_url(self, task_id, map_index=-1):
        mapped = f"/mapped/{map_index}" if map_index >= 0 else ""
        run = quote(self.run_id, safe="")
        return f"{self.airflow.url}/dags/{self.dag_id}/runs/{run}/tasks/{task_id}{mapped}/plugin/wayang"

    def open_tab(self, page, task_id, map_index=-1):
        page.goto(self.tab_url(task_id, map_index))
        return page.frame_locator("iframe[title=Wayang]")

    def _one(self, select, **columns):
        columns = {"dag_id": self.dag_id, "run_id": self.run_id, **columns}
        where = " AND ".join(f"{name} = ?" for name in columns)
        found = self.airflow.query(f"{select} WHERE {where}", *columns.values())
        return found[0][0] if found else None


class Airflow(LocalAirflow):
    _client = None

    def call(self, method, path, body=None):
        self._client = self._client or self.client()
        response = self._client.request(method, path, json=body)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def log_in(self, page, user=USER):
        page.goto(f"{self.url}/")
        page.locator("input[name=username]").fill(user)
        page.locator("input[name=password]").fill(self.password(user))
        page.locator("button[type=submit]").click()
        page.get_by_role("link", name="Dags").first.wait_for()

    def wait_for_dag(self, dag_id):
        def is_parsed():
            assert not self.query("SELECT filename, stacktrace FROM import_error")
            return self.query("SELECT 1 FROM serialized_dag WHERE dag_id = ?", dag_id)

        wait_until(is_parsed, f"the DAG {dag_id}")

    def unpause(self, dag_id):
        self.wait_for_dag(dag_id)
        self.call("PATCH", f"dags/{dag_id}", {"is_paused": False})

    def trigger(self, dag_id, conf=None, logical_date=None, run_id=None):
        """Unpauses the DAG afterwards, so that the scheduler cannot take the logical date first."""
        self.wait_for_dag(dag_id)
        run_id = run_id or f"test_{uuid.uuid4().hex[:8]}"
        body = {"dag_run_id": run_id, "conf": conf or {}, "logical_date": logical_date}
        self.call("POST", f"dags/{dag_id}/dagRuns", body)
        self.unpause(dag_id)
        return Run(self, dag_id, run_id)

    def runs(self, dag_id, run_type):
        select = "SELECT run_id FROM dag_run WHERE dag_id = ? AND run_type = ? ORDER BY id"
        return [Run(self, dag_id, run_id) for (run_id,) in self.query(select, dag_id, run_type)]

    def set_variable(self, key, value):
        self._bulk("variables", {"key": key, "value": value})

    def set_connection(self, conn_id, settings):
        if self.query("SELECT 1 FROM connection WHERE conn_id = ?", conn_id):
            self.call("DELETE", f"connections/{conn_id}")
        extra = json.dumps(settings.get("extra", {}))
        self.call("POST", "connections", {"connection_id": conn_id, **settings, "extra": extra})

    @contextlib.contextmanager
    def pointed_at(self, lake, connections):
        """Give the example DAGs another lake and other connections, for the length of the block."""
        self.set_variable("wayang_lake", str(lake))
        for conn_id, settings in connections.items():
            self.set_connection(conn_id, settings)
        try:
            yield
        finally:
            self.set_variable("wayang_lake", str(self.lake))
            self.set_connection("warehouse", self.warehouse)

    def read_table(self, name, connections=None):
        from wayang_airflow import Configuration, PlanBuilder, WayangContext

        configuration = Configuration({"wayang.core.platforms": "local"})
        with WayangContext(configuration, connections or {"warehouse": self.warehouse}) as context:
            return PlanBuilder(context).read_iceberg_table("warehouse", name).collect()

    def lineage(self, run, task_id, event_type):
        def events():
            file = self.home / "lineage.jsonl"
            lines = file.read_text().splitlines(keepends=True) if file.exists() else []
            return [
                event
                for event in (json.loads(line) for line in lines if line.endswith("\n"))
                if (event["job"]["name"], event["eventType"]) == (f"{run.dag_id}.{task_id}", event_type)
            ]

        return wait_until(events, f"the {event_type} event of {task_id}")[-1]

    def _bulk(self, path, entity):
        action = {"action": "create", "action_on_existence": "overwrite", "entities": [entity]}
        assert not self.call("PATCH", path, {"actions": [action]})["create"]["errors"]


@pytest.fixture(scope="session")
def airflow(tmp_path_factory, postgres_server):
    """An API server, a DAG processor and a scheduler, with the example DAGs and those of the tests."""
    home = tmp_path_factory.mktemp("airflow")
    for folder in (ROOT / "dags", ROOT / "tests/provider/dags"):
        shutil.copytree(
            folder, home / "dags", dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    shutil.copytree(ROOT / "tests/support/airflow_config", home / "config")
    (home / "airflow.cfg").write_text(_CONFIG.format(home=home))
    postgres_server.execute(
        "CREATE ROLE scheduler LOGIN PASSWORD 'metadata-password'", "CREATE DATABASE metadata OWNER scheduler"
    )
    url = f"postgresql://scheduler:metadata-password@127.0.0.1:{postgres_server.connection['port']}/metadata"
    servers = Airflow(home, home / "dags", free_port(), url, _PREFIX)
    options = ["--home", home, "--dags", home / "dags", "--port", servers.port, "--postgres", url]
    options += ["--prefix", _PREFIX]
    with serve([sys.executable, ROOT / "scripts/ui.py", *options], servers.port, home / "ui.log") as ui:

        def is_ready():
            assert ui.poll() is None, (home / "ui.log").read_text()
            return "Password" in (home / "ui.log").read_text()

        try:
            wait_until(is_ready, "Airflow's address and login", 600)
            servers.set_connection("wayang_default", {"conn_type": "wayang", "extra": QUICK})
            yield servers
        finally:
            # The script ends its servers one by one, which takes longer than `serve` waits.
            ui.terminate()
            ui.wait(90)


@pytest.fixture(scope="session")
def flights(airflow):
    """The same Airflow, once the demo DAG is unpaused and today's run has handled the whole year."""
    airflow.unpause("flights")
    wait_until(lambda: airflow.runs("flights", "scheduled"), "today's run")[0].succeeded()
    return airflow


def totals(delays):
    return len(delays), sum(row.flights for row in delays), sum(row.late for row in delays)


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright runs, it holds the main thread's event loop."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=120_000)
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "The browser tests need chromium on PATH"
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--no-pings",
        "--no-proxy-server",
    ]
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=[*quiet, only_loopback])
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A fresh page, logged in nowhere. A dialog, as from an injected script, fails the test."""
    dialogs = []
    with browser.new_context(viewport={"width": 1600, "height": 1000}) as context:
        opened = context.new_page()
        opened.set_default_timeout(120_000)
        opened.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
        yield opened
    assert not dialogs
