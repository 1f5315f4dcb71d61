"""What a job's DuckDB caches, and what it leaves behind."""

import os
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.processes import wait_until
from wayang_airflow import WayangError, col
from wayang_airflow.sql import sandbox


def test_a_file_that_changed_is_read_afresh_by_the_next_job(make_plan, tmp_path):
    plan, path = make_plan(), tmp_path / "in.parquet"
    for numbers in ([1, 2], [30, 40]):
        pq.write_table(pa.table({"n": numbers}), path)
        os.utime(path, (1e9, 1e9))
        assert plan.read_parquet(path).filter(col("n") > 1).agg(n=col("n").max()).collect()[0].n == numbers[1]


def test_no_connection_that_was_opened_ahead_outlasts_a_failed_job(make_plan, tmp_path):
    plan = make_plan()
    with pytest.raises(WayangError, match="absent"):
        plan.sql("select * from t", t=plan.read_parquet(tmp_path / "absent.parquet")).collect()
    assert not sandbox._idle
    openers = [each for each in threading.enumerate() if each.name.startswith(("wayang-duck", "wayang-sand"))]
    wait_until(lambda: not any(opener.is_alive() for opener in openers), "their threads to end")


@pytest.mark.parametrize(("least", "groups"), [(150, 50), (3, 197), (0, 200)])
def test_many_row_groups_are_still_skipped(make_plan, tmp_path, least, groups):
    pq.write_table(pa.table({"n": range(200)}), tmp_path / "in.parquet", row_group_size=1)
    plan = make_plan()
    assert plan.read_parquet(tmp_path / "in.parquet").filter(col("n") >= least).count().collect() == [groups]
    assert plan.explanations[-1].to_dict()["operators"][0]["actual_rows"] == groups
