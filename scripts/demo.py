"""Runs the flights DAG in a real Airflow with no server, and shows what came of it."""

from __future__ import annotations

import argparse
import json
import os
import sys
from datetime import date
from pathlib import Path

from demo_refresh import show_refresh
from local_airflow import ROOT, LocalAirflow

from wayang_airflow import PlanBuilder, WayangContext, col, count
from wayang_airflow.cli.show import as_text
from wayang_airflow.execution.explain.drawing import render_html

TASKS = ("land", "summarise")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--day", type=day_of_2013, help="one day of 2013, not the whole year")
    parser.add_argument("--platforms", help='such as "spark", which needs Java and the spark extra')
    parser.add_argument("--home", type=Path, default=ROOT / ".demo", help="where all state is kept")
    options = parser.parse_args()
    airflow = LocalAirflow(options.home.resolve())
    airflow.env["AIRFLOW_VAR_WAYANG_LAKE"] = str(airflow.lake)
    airflow.env["AIRFLOW_CONN_WAREHOUSE"] = json.dumps(airflow.warehouse)

    print(f"Setting up Airflow in {shown(airflow.home)} ...", flush=True)
    airflow.prepare()
    print(f"Running the DAG dags/flights.py for {options.day or 'all of 2013'} ...", flush=True)
    jobs = run_flights(
        airflow, {"day": options.day and str(options.day), "wayang_platforms": options.platforms}
    )
    (airflow.home / "plan.json").write_text(json.dumps(jobs), encoding="utf-8")
    (airflow.home / "plan.html").write_text(render_html(jobs), encoding="utf-8")

    print("\nWhat ran where (each task's XCom wayang_explanation):\n")
    print(as_text(jobs).replace(f" {Path.cwd()}{os.sep}", " "))
    print_table(airflow, options.day)
    if options.day is None:
        show_refresh()
    python = shown(Path(sys.executable))
    print(f"""
Try next:
  open {shown(airflow.home / "plan.html")}
      the plans, drawn
  {python} scripts/demo.py --day 2013-01-01
      one day again: 364 files are skipped, and no count changes
  make ui
      Airflow's UI with the Wayang tab and more examples; force a run onto Spark from its form""")


def day_of_2013(text: str) -> date:
    day = date.fromisoformat(text)
    if day.year != 2013:
        raise argparse.ArgumentTypeError("the flights are those of 2013")
    return day


def run_flights(airflow: LocalAirflow, conf: dict[str, str | None]) -> list[dict]:
    runs = "SELECT run_id FROM dag_run WHERE dag_id = 'flights'"
    before = set(airflow.query(runs))
    file = str(ROOT / "dags" / "flights.py")
    succeeded = airflow.run("dags", "test", "flights", "--dagfile-path", file, "--conf", json.dumps(conf))
    jobs = [
        job
        for (run_id,) in set(airflow.query(runs)) - before
        for task in TASKS
        for job in airflow.xcom("flights", run_id, task, "wayang_explanation") or []
    ]
    if not succeeded:
        errors = "".join(f"{job['job']}: {job['error']}\n" for job in jobs if job["error"])
        sys.exit(f"{errors}The run failed. Airflow's log is {shown(airflow.log)}")
    return jobs


def print_table(airflow: LocalAirflow, day: date | None) -> None:
    with WayangContext(connections={"warehouse": airflow.warehouse}) as context:
        delays = PlanBuilder(context).read_iceberg_table("warehouse", "marts.delays")
        sums = {"flights": col("flights").sum(), "late": col("late").sum()}
        [table] = delays.agg(rows=count(), **sums).collect()
        day = day or date(2013, 1, 1)
        carriers = delays.filter(col("day") == day).sort(col("flights").desc()).collect()
    print(
        f"\nIceberg table marts.delays: {table.rows:,} rows, {table.flights:,} flights, {table.late:,} late."
    )
    flights, late = sum(row.flights for row in carriers), sum(row.late for row in carriers)
    print(f"On {day}: {len(carriers)} carriers, {flights:,} flights, {late:,} late. The busiest:\n")
    print(f"  {'carrier':<31}{'flights':>8}{'late':>6}{'mean delay':>12}")
    for row in carriers[:5]:
        print(f"  {row.carrier}  {row.name:<27}{row.flights:>8}{row.late:>6}{row.mean_delay:>8.1f} min")


def shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


if __name__ == "__main__":
    main()
