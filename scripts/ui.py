"""Starts Airflow on loopback with the example DAGs, until Ctrl-C."""

from __future__ import annotations

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http import HTTPStatus
from pathlib import Path

from local_airflow import ROOT, USER, LocalAirflow

STOP_SECONDS = 15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, help="default: 8080, or a free one if that is taken")
    parser.add_argument("--home", type=Path, default=ROOT / ".demo", help="where all state is kept")
    parser.add_argument("--dags", type=Path, default=ROOT / "dags", help="the folder of DAG files")
    parser.add_argument("--postgres", metavar="URL", help="Airflow's database, for many tasks at once")
    parser.add_argument("--prefix", default="", help="a path to serve under, such as /airflow")
    options = parser.parse_args()
    port = choose_port(options.port)
    airflow = LocalAirflow(
        options.home.resolve(), options.dags.resolve(), port, options.postgres, options.prefix
    )
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serve(airflow)


def serve(airflow: LocalAirflow) -> None:
    print("Starting Airflow ...", flush=True)
    airflow.prepare()
    password = airflow.password()
    with ExitStack() as stack:
        running = {}
        for name, command in airflow.servers().items():
            running[name] = stack.enter_context(started(airflow, name, command))
            while not is_listening(airflow.port):
                pause(airflow, running)
        add_lake_and_warehouse(airflow)
        while not airflow.query("SELECT 1 FROM serialized_dag LIMIT 1"):
            pause(airflow, running)
        print(f"\n  Address   {airflow.url}\n  Login     {USER}\n  Password  {password}\n")
        print(
            'Trigger "flights", open its task "summarise", and choose the Wayang tab. Ctrl-C stops.',
            flush=True,
        )
        while True:
            pause(airflow, running)


def add_lake_and_warehouse(airflow: LocalAirflow) -> None:
    """They go into Airflow's database, so that they can be changed in the UI; a change is kept."""
    warehouse = {**airflow.warehouse, "extra": json.dumps(airflow.warehouse["extra"])}
    with closing(airflow.client()) as client:
        for path, body in (
            ("variables", {"key": "wayang_lake", "value": str(airflow.lake)}),
            ("connections", {"connection_id": "warehouse", **warehouse}),
        ):
            response = client.post(path, json=body)
            if response.status_code != HTTPStatus.CONFLICT:
                response.raise_for_status()


@contextmanager
def started(airflow: LocalAirflow, name: str, command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    with (airflow.home / f"{name}.log").open("ab") as log:
        process = subprocess.Popen(
            command,
            env=airflow.env,
            cwd=airflow.home,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        try:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(STOP_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def pause(airflow: LocalAirflow, running: dict[str, subprocess.Popen[bytes]]) -> None:
    time.sleep(0.5)
    for name, process in running.items():
        if process.poll() is not None:
            sys.exit(f"Airflow's {name} ended. See {airflow.home / name}.log")


def choose_port(wanted: int | None) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", wanted or 8080))
        except (OSError, OverflowError) as error:
            if wanted:
                sys.exit(f"Cannot listen on port {wanted}: {error}. Choose another with --port.")
            probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


if __name__ == "__main__":
    main()
