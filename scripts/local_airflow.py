"""An Airflow that lives in one folder: SQLite, a lake on disk, an Iceberg catalog, servers on loopback."""

from __future__ import annotations

import json
import os
import secrets
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
USER = "admin"  # the one user that Airflow has by default
#: Airflow's own limits, of 5 to 50 s, fail tasks before they start on a busy machine.
PATIENCE = {
    "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "240",
    "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "300",
    "AIRFLOW__SCHEDULER__SCHEDULER_HEALTH_CHECK_THRESHOLD": "600",
    "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "120",
}


class LocalAirflow:
    """`postgres` is a URL to use in place of SQLite, with which Airflow's API server can lock itself out."""

    def __init__(
        self,
        home: Path = ROOT / ".demo",
        dags: Path = ROOT / "dags",
        port: int = 8080,
        postgres: str | None = None,
        prefix: str = "",
    ) -> None:
        self.postgres = postgres
        self.home = home
        self.port = port
        self.url = f"http://127.0.0.1:{port}{prefix}"
        self.lake = home / "lake"
        self.log = home / "airflow.log"
        self.database = home / "airflow.db"
        self.warehouse = {
            "conn_type": "iceberg",
            "host": f"sqlite:///{home / 'catalog.db'}",
            "extra": {"type": "sql", "warehouse": f"file://{home / 'warehouse'}"},
        }
        # The caller's own Airflow settings stay out: they could point at a real database.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        self.env = {
            **inherited,
            **PATIENCE,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}",
            "AIRFLOW_HOME": str(home),
            "WAYANG_HOME": str(home / "wayang"),
            "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__PARALLELISM": "3",
            "AIRFLOW__CORE__TEST_CONNECTION": "Enabled",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords.json"),
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_urlsafe(64),
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": (
                postgres.replace("://", "+psycopg2://", 1)
                if postgres
                else f"sqlite:///{self.database}?timeout=15"  # not 5 s, for a busy machine
            ),
            "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "False",
            "SPARK_LOCAL_IP": "127.0.0.1",
        }

    def command(self, *words: str) -> list[str]:
        return [sys.executable, "-m", "airflow", *words]

    def run(self, *words: str) -> bool:
        """Run an `airflow` command with its output in the log, and say whether it succeeded."""
        self.home.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            ended = subprocess.run(self.command(*words), env=self.env, cwd=self.home, stdout=log, stderr=log)
        return ended.returncode == 0

    def prepare(self) -> None:
        if not self.run("db", "migrate"):
            sys.exit(f"Airflow could not set up its database. See {self.log}")

    def password(self, user: str = USER) -> str:
        file = self.home / "passwords.json"
        if not file.exists():
            file.touch(0o600)
            file.write_text(json.dumps({USER: secrets.token_urlsafe(9)}))
        return json.loads(file.read_text())[user]

    def client(self) -> Any:
        """An HTTP client for the REST API, logged in."""
        import httpx

        client = httpx.Client(base_url=f"{self.url}/api/v2", timeout=120, trust_env=False)
        client.headers["Authorization"] = f"Bearer {self.token()}"
        return client

    def token(self, user: str = USER) -> str:
        import httpx

        login = {"username": user, "password": self.password(user)}
        answer = httpx.post(f"{self.url}/auth/token", json=login, timeout=120, trust_env=False)
        return answer.raise_for_status().json()["access_token"]

    def servers(self) -> dict[str, list[str]]:
        """In the order to start them. Not `airflow standalone`, which opens ports on every interface."""
        return {
            "api-server": self.command(
                "api-server", "-H", "127.0.0.1", "-p", str(self.port), "--workers", "1"
            ),
            "dag-processor": self.command("dag-processor"),
            "scheduler": self.command("scheduler", "--skip-serve-logs"),
        }

    def query(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        if self.postgres:
            import psycopg2

            with closing(psycopg2.connect(self.postgres)) as server, server.cursor() as cursor:
                cursor.execute(sql.replace("?", "%s"), parameters)
                return cursor.fetchall()
        with closing(sqlite3.connect(self.database, timeout=60)) as database:
            return database.execute(sql, parameters).fetchall()

    def xcom(self, dag_id: str, run_id: str, task_id: str, key: str, map_index: int = -1) -> Any:
        where = "dag_id = ? AND run_id = ? AND task_id = ? AND key = ? AND map_index = ?"
        select = f"SELECT CAST(value AS TEXT) FROM xcom WHERE {where}"
        found = self.query(select, dag_id, run_id, task_id, key, map_index)
        return json.loads(found[0][0]) if found else None
