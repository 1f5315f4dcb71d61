"""The services of docker/compose.yaml as plain processes: their own commands and settings, on loopback."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from scripts.local_airflow import PATIENCE, ROOT
from tests.support.airflow_servers import FIRST_DAY, Airflow, totals
from tests.support.processes import free_port, is_listening, serve, wait_until

pytestmark = [pytest.mark.servers, pytest.mark.spark]


def tool(name):
    found = shutil.which(name, path=ROOT / ".tools/conda/bin") or shutil.which(name)
    assert found, f"This test needs {name}"
    return found


@pytest.fixture(scope="module")
def services():
    command = [tool("docker-compose"), "-f", ROOT / "docker/compose.yaml", "config", "--format", "json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["services"]


def test_only_the_ui_is_published_and_every_mounted_or_copied_file_exists(services):
    published = [(port["host_ip"], name) for name, one in services.items() for port in one.get("ports", ())]
    assert published == [("127.0.0.1", "api-server")]
    mounts = [mount for one in services.values() for mount in one.get("volumes", ())]
    assert all(Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind")
    copies = re.findall(r"^COPY \S+ (.*) \S+$", (ROOT / "docker/Dockerfile").read_text(), re.MULTILINE)
    copied = " ".join(copies).split()
    assert all((ROOT / name).exists() for name in copied)
    assert {f"!{name}" for name in copied} <= set(
        (ROOT / "docker/Dockerfile.dockerignore").read_text().split()
    )


class Stack(Airflow):
    """Swaps the stack's hosts, ports and paths for this machine's."""

    def __init__(self, services, home, postgres):
        super().__init__(home, home / "dags", free_port())
        self.services, self.postgres = services, postgres
        self.ports = {"8080": self.port, "5432": postgres.connection["port"]}
        self.ports.update({port: free_port() for port in ("7077", "8181", "8333")})
        self.paths = {
            "/opt/airflow": home,
            "/opt/prepare.py": ROOT / "docker/prepare.py",
            "/etc/s3.json": ROOT / "docker/s3.json",
            "/data": home / "store",
            "/tmp/work": home / "work",
            "@postgres:5432/airflow": f"@127.0.0.1:{self.ports['5432']}/{postgres.name}",
        }
        # Only what the image itself would provide.
        self.env = {name: value for name, value in self.env.items() if not name.startswith("AIRFLOW__")}
        self.env.update(PATIENCE)
        self.env["SPARK_LOCAL_DIRS"] = str(home)
        self.env["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

    def here(self, text):
        hosts = dict.fromkeys([*self.services.keys() - {"postgres"}, "localhost", "0.0.0.0"], "127.0.0.1")
        swaps = {**self.paths, **self.ports, **hosts}
        pattern = "|".join(rf"(?<![\w.-]){re.escape(old)}\b" if old[0] != "@" else old for old in swaps)
        return re.sub(pattern, lambda found: str(swaps[found[0]]), text)

    def settings(self, name):
        return {
            **self.env,
            **{k: self.here(v) for k, v in self.services[name].get("environment", {}).items()},
        }

    def words(self, name):
        words = [*(self.services[name].get("entrypoint") or ()), *self.services[name]["command"]]
        kept = 2 if words[0] == "airflow" else 0  # its sub-commands are named like the hosts
        return [*words[:kept], *map(self.here, words[kept:])]

    def start(self, name, port=None, before=(), after=()):
        command = [*before, *self.words(name), *after]
        return serve(command, port, self.home / f"{name}.log", self.settings(name), cwd=self.home)

    def query(self, sql, *parameters):
        import psycopg2

        url = self.settings("scheduler")["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"].replace("+psycopg2", "")
        with closing(psycopg2.connect(url)) as database, database.cursor() as cursor:
            cursor.execute(sql.replace("?", "%s").replace("SELECT value", "SELECT value::text"), parameters)
            return cursor.fetchall()


def test_flights_runs_on_the_stacks_cluster_store_and_catalog(services, postgres, tmp_path):
    postgres.execute("CREATE ROLE airflow LOGIN PASSWORD 'airflow'")
    postgres.execute(f"ALTER DATABASE {postgres.name} OWNER TO airflow")
    stack = Stack(services, tmp_path, postgres)
    for folder in ("dags", "store"):
        (tmp_path / folder).mkdir()
    shutil.copy(ROOT / "dags/flights.py", tmp_path / "dags")
    # Unpausing it would first run the whole year.
    stack.env["AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE"] = "False"
    inner = ("master.port", "volume.port", "filer.port")
    ports = [f"-{name}={free_port()}" for name in (*inner, *(f"{name}.grpc" for name in (*inner, "s3.port")))]

    with ExitStack() as running:
        running.enter_context(stack.start("store", stack.ports["8333"], [tool("weed")], ports))
        running.enter_context(stack.start("spark-master", after=["--webui-port", "0"]))
        prepare = [sys.executable, *stack.words("prepare")[1:]]
        prepared = subprocess.run(prepare, env=stack.settings("prepare"), capture_output=True, text=True)
        assert prepared.returncode == 0, prepared.stdout + prepared.stderr
        wait_until(lambda: is_listening(stack.ports["7077"]), "Spark's master")
        running.enter_context(stack.start("spark-worker", after=["--webui-port", "0"]))
        running.enter_context(stack.start("dag-processor"))
        running.enter_context(stack.start("api-server", stack.port))
        running.enter_context(stack.start("scheduler"))

        run = stack.trigger("flights", {"day": "2013-01-01", "mix_platforms": True}).succeeded()

        assert run.jobs("summarise")[0]["platforms"] == ["local", "spark"]
        assert list((tmp_path / "work").glob("app-*")), "no executor ran on the worker"
        settings = stack.settings("scheduler")
        connections = {
            name: json.loads(settings[f"AIRFLOW_CONN_{name.upper()}"]) for name in ("lake", "warehouse")
        }
        assert totals(stack.read_table("marts.delays", connections)) == FIRST_DAY
