"""Tasks whose state, error or total is not that of their last job."""

import contextlib
import functools
import os
import signal
import time
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG, task
from samples import LAKE

from wayang_airflow import CapacityError, PlanBuilder, PlanError, WayangHook, col


def numbers(plan, count):
    return plan.load_collection([{"n": n} for n in range(count)])


def mistype(plan):
    numbers(plan, 1).select("m").collect()


with DAG("tab"):

    @task.wayang
    def caught(plan, then_raises):
        with contextlib.suppress(PlanError):
            mistype(plan)
        numbers(plan, 1).collect()
        if then_raises:
            raise ValueError("the true error")

    caught.override(task_id="caught_then_raises")(True)
    caught.override(task_id="mended")(True)
    caught(False)

    @task.wayang
    def twelve(plan, lake):
        for month in range(1, 13):
            named = PlanBuilder(WayangHook().get_conn(), f"Month {month}")
            numbers(named, month).write_parquet(f"{lake}/tab/twelve/{month}.parquet")

    twelve(LAKE)

    @task.wayang
    def killed(plan, lake):
        """Writes, then does other work until the test lets it be killed."""
        numbers(plan, 3).write_parquet(f"{lake}/tab/killed.parquet")
        while not Path(lake, "tab/kill").exists():
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGKILL)

    killed(LAKE)

    @task(retries=1, retry_delay=timedelta(days=1))
    def plain(lake):
        numbers(WayangHook().plan_builder(), 2).write_parquet(f"{lake}/tab/plain.parquet", overwrite=True)
        raise KeyError("after the hook")

    @task.wayang(platforms=["local"])
    def checked(plan):
        rows = numbers(plan, 10)
        for least in range(-8, 2):
            rows = rows.check(f"at least {least}", col("n") >= least)
        rows.collect()

    @task.wayang
    def too_large(plan):
        numbers(plan, 1).collect()
        raise CapacityError("The job ran out of memory.")

    plain.override(retries=0)(LAKE)
    checked()
    too_large()
    too_large.override(task_id="too_large_for_local", platforms=["local"])()
    task.wayang(mistype)()

    @task.wayang(platforms=["local"])
    def wide(plan, lake):
        source = f"{lake}/tab/wide.parquet"
        numbers(plan, 12).write_parquet(source)
        branches = [
            plan.read_parquet(source)
            .filter(col("n") >= n)
            .with_columns(branch=col("n") * n)
            .with_name(f"Branch {n}")
            .limit(5)
            for n in range(12)
        ]
        functools.reduce(lambda a, b: a.union(b), branches).write_parquet(f"{lake}/tab/wide/")

    wide(LAKE)


with DAG("tab_retry"):
    plain(LAKE)


with DAG("tab_explain"):

    @task.wayang
    def land(plan, lake):
        numbers(plan, 1).write_parquet(f"{lake}/tab/never/")
        return numbers(plan, 1).collect()

    @task.wayang(trigger_rule="none_failed")
    def summarise(plan, lake):
        return plan.read_parquet(f"{lake}/tab/never/").count().collect()

    land(LAKE) >> summarise(LAKE)
    summarise.override(task_id="mistyped_path")(LAKE)
