"""What an editor can tell a user. Each marked line must be an error of mypy's, and no other line."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

DAG = """
from dataclasses import dataclass
from typing import assert_type

from wayang_airflow import DataQuanta, ParquetSink, PlanBuilder, Record, WayangOperator, col


@dataclass
class Order:
    city: str
    amount: float


def load(plan: PlanBuilder) -> None:
    orders = plan.load_collection([Order("Oslo", 5)])
    large = orders.filter(lambda order: order.amount > 1)
    assert_type(large.map(lambda order: order.city).collect(), list[str])
    assert_type(plan.read_text_file("a.txt").flat_map(str.split).count(), DataQuanta[int])
    totals = large.filter(col("amount") < 9).group_by("city").agg(total=col("amount").sum())
    assert_type(totals.map_batches(lambda frame: frame, format="pandas"), DataQuanta[Record])
    totals.filter(lambda row: row.total > 0).write_delta_table("totals", mode="upsert", keys=["city"])
    totals.write_parquet("totals/", mode="refresh", compression="zstd")

    large.map(lambda order: order.town)  # wrong
    totals.write_delta_table("totals", mode="upsrt")  # wrong
    totals.write_parquet("totals/", mode="upsert")  # wrong
    totals.write_parquet("totals/", compression="zip")  # wrong
    totals.write_csv("totals/", mode="refresh")  # wrong
    totals.write_csv("totals/", sep=";")  # wrong
    totals.write_to(ParquetSink("totals/", on_rerun="skip"))  # wrong
    totals.join_records(orders, on="city", how="outer")  # wrong
    totals.map_batches(lambda frame: frame, format="numpy")  # wrong


WayangOperator(task_id="load", python_callable=load, platforms=["local"], retries=2)
WayangOperator(task_id="load", python_callable=load, run_key=7)  # wrong
"""


@pytest.mark.slow
def test_mypy_finds_the_mistakes_in_a_dag(tmp_path):
    (tmp_path / "users_dag.py").write_text(DAG)
    # In the project's folder, it reuses the cache of `make lint`.
    command = [sys.executable, "-m", "mypy", tmp_path / "users_dag.py"]
    said = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    found = {int(number) for number in re.findall(r"users_dag.py:(\d+): error", said.stdout)}
    marked = {number for number, line in enumerate(DAG.split("\n"), 1) if line.endswith("# wrong")}
    assert found == marked, said.stdout + said.stderr
