import os
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.etl.answers import digest
from benchmarks.harness import ROOT, module


def test_a_checksum_tells_rows_apart_but_not_their_order_or_types(tmp_path):
    def checksum(**columns):
        pq.write_table(pa.table(columns), path := tmp_path / "rows.parquet")
        return digest(path, path)

    assert checksum(n=[1, 2], t=["a", "b"]) == checksum(t=["b", "a"], n=[2.0, 1.0])
    assert checksum(n=[1, 2], t=["a", "b"]) != checksum(n=[2, 1], t=["a", "b"])


@pytest.mark.slow
def test_jobs_are_raced_and_their_answers_agree(tmp_path):
    options = "--scale 0.001 --repeats 1 --peers 1 --no-write --jobs to-csv s3-write web_log"
    env = {**os.environ, "BENCHMARK_DATA": str(tmp_path)}
    report = subprocess.check_output(module("benchmarks.etl", *options.split()), cwd=ROOT, env=env, text=True)
    assert report.count("| Polars ") == 3
