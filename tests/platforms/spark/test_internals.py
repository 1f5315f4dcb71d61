import os
import subprocess
import sys

import pytest

from wayang_airflow.platforms.spark import frames, internals

pytestmark = pytest.mark.spark


def test_the_running_session_is_found(spark_session):
    assert internals.current_session(is_connect=False) is spark_session
    assert internals.current_context() is spark_session.sparkContext
    assert internals.current_gateway().jvm.java.lang.Math.abs(-1) == 1
    assert not internals.java_context(spark_session).sc().isStopped()
    assert internals.live_conf(spark_session).get("spark.master") == spark_session.sparkContext.master
    assert os.path.isdir(internals.scratch_folder(spark_session))


def test_a_clone_has_settings_of_its_own(spark_session):
    clone = internals.clone(spark_session)
    clone.conf.set("spark.sql.shuffle.partitions", "77")
    assert spark_session.conf.get("spark.sql.shuffle.partitions") != "77"


def test_checkpointed_rows_stream_back_in_order(spark_session):
    frame = spark_session.range(0, 50, numPartitions=5)
    rows = internals.checkpointed_rows(frame)
    assert rows.count() == 50
    parts = internals.stream_batches(internals.frame_over(rows, frame), lambda batch: batch["id"].to_pylist())
    assert [number for part in parts for number in part] == list(range(50))
    rows.unpersist(False)


@pytest.mark.parametrize("count", [1, 7])
def test_rows_are_dealt_to_the_partitions_that_they_name(spark_session, count):
    dealt = frames.deal(spark_session.range(20).selectExpr("int(id) AS slot"), count, "slot")
    assert dealt.columns == ["slot"]
    placed = dealt.selectExpr("slot", "spark_partition_id()").collect()
    assert sorted(map(tuple, placed)) == [(slot, slot % count) for slot in range(20)]


def test_a_script_that_never_closes_its_context_ends_quietly():
    script = """
from wayang_airflow import PlanBuilder, WayangContext
plan = PlanBuilder(WayangContext({"wayang.core.platforms": "spark", "spark.master": "local[1]"}))
print(plan.load_collection([1, 2]).map(id).count().collect())
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ended.stdout.strip() == "[2]"
    assert "Traceback" not in ended.stderr
