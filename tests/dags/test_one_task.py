"""The shortest way through Airflow and each kind of storage, for `make lowest`."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from scripts.local_airflow import PATIENCE

pytestmark = pytest.mark.servers

DAG = """
from airflow.sdk import dag, task
from wayang_airflow import Record, col

@dag
def relay():
    @task.wayang
    def carry(plan):
        plan.load_collection(range(100)).map(lambda n: Record(n=n, odd=n % 2)).write_csv("numbers.csv")
        plan.read_csv("numbers.csv").write_iceberg_table("warehouse", "a.numbers", partition_by=["odd"])
        plan.read_iceberg_table("warehouse", "a.numbers").write_delta_table("numbers")
        totals = plan.read_delta_table("numbers").group_by("odd").agg(total=col("n").sum())
        return totals.write_table("shop", "totals")
    carry()

relay()
"""


def test_a_task_carries_rows_through_a_file_and_both_lake_tables_into_sqlite(tmp_path):
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags/relay.py").write_text(DAG)
    warehouse = {"conn_type": "iceberg", "host": "sqlite:///catalog.db", "extra": {"warehouse": "lake"}}
    env = {
        **{name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")},
        **PATIENCE,
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW_CONN_WAREHOUSE": json.dumps(warehouse),
        "AIRFLOW_CONN_SHOP": json.dumps({"conn_type": "sqlite", "host": "shop.db"}),
    }
    for command in (["db", "migrate"], ["dags", "test", "relay"]):
        subprocess.run([sys.executable, "-m", "airflow", *command], cwd=tmp_path, env=env, check=True)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        assert shop.execute("select odd, total from totals order by odd").fetchall() == [(0, 2450), (1, 2500)]
