"""Jobs that would run for hours. Each notes, in a file named after it, the processes that work for it."""

import os
import time
from datetime import timedelta
from pathlib import Path
from unittest import mock

from airflow.sdk import DAG, task
from helpers import shout
from samples import LAKE

from wayang_airflow import TableSource, WayangHook, col


def note_process(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, str(os.getpid())).touch()


def begin(folder):
    """A stopped job gives its engine only seconds to end. Here it waits, however busy the machine is."""
    mock.patch("wayang_airflow.execution.run.supervision._PATIENCE_SECONDS", 600).start()
    mock.patch("wayang_airflow.platforms.spark.jvm._EXIT_SECONDS", 600).start()
    note_process(f"{folder}/task")


def endless_query(plan, folder):
    begin(folder)
    left = plan.load_collection([{"a": number} for number in range(3000)])
    query = "SELECT sum((x.a * y.a + z.a * w.a) % 7) AS total FROM t x, t y, t z, t w"
    return plan.sql(query, t=left).filter(col("total") > 0).write_parquet(f"{folder}/out.parquet")


def endless_function(plan, folder):
    def dawdle(number):
        note_process(f"{folder}/workers")
        time.sleep(0.05)
        return {"number": number}

    begin(folder)
    return plan.load_collection(range(400_000)).map(dawdle).write_parquet(f"{folder}/out.parquet")


def add_tax(cents):
    return cents + cents // 5


def on_spark(plan, folder, ti):
    """Spark takes long to start, so this task first shows that the DAG's own functions reach it."""
    prices = plan.load_collection([100, 200]).map(add_tax).map(lambda cents: shout(f"{cents} cents"))
    ti.xcom_push("prices", sorted(prices.collect()))
    endless_function(plan, folder)


def endless(task_id, function, platform, **options):
    folder = f"{LAKE}/stopping/{task_id}"
    config = {
        "wayang.local.spill-directory": f"{folder}/scratch",
        "wayang.local.threads": 2,
        "wayang.core.translate": False,
    }
    return task.wayang(function, task_id=task_id, config=config, platforms=[platform], **options)(folder)


with DAG("stopping"):
    endless("spark", on_spark, "spark", priority_weight=3)
    endless("marked", endless_function, "local", priority_weight=2)
    # It waits for a free slot, and so takes the cores only for a moment.
    endless("timeout", endless_query, "local", priority_weight=1, execution_timeout=timedelta(hours=1))

    @task(priority_weight=2)
    def database(folder):
        begin(folder)
        rows = (
            WayangHook()
            .plan_builder()
            .read_table(TableSource("sleepy", query="SELECT 1 AS a FROM pg_sleep(9999)"))
        )
        rows.write_parquet(f"{folder}/out.parquet")

    database(f"{LAKE}/stopping/database")
