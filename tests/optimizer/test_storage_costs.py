import gzip

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from wayang_airflow import CsvSink, DeltaSink, ParquetSink, col

TABLE = pa.table({"n": pa.array(range(300_000)), "m": pa.array(range(300_000))})


@pytest.fixture
def plan(make_plan):
    return make_plan(properties={"wayang.local.threads": 4})


def estimate(rows):
    return rows.agg(total=col("n").sum()).explain().to_dict()["estimated_ms"]


def test_text_costs_more_than_parquet_and_more_still_in_one_packed_file(plan, tmp_path):
    pq.write_table(TABLE, tmp_path / "a.parquet")
    pyarrow.csv.write_csv(TABLE, tmp_path / "a.csv")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress((tmp_path / "a.csv").read_bytes(), 1))
    parquet = estimate(plan.read_parquet(tmp_path / "a.parquet"))
    assert (
        parquet < estimate(plan.read_csv(tmp_path / "a.csv")) < estimate(plan.read_csv(tmp_path / "a.csv.gz"))
    )


@pytest.mark.parametrize(
    ("cheaper", "dearer"),
    [
        (ParquetSink("a.parquet"), CsvSink("a.csv")),
        (CsvSink("a.csv"), CsvSink("a.csv.gz")),
        (ParquetSink("a/"), ParquetSink("a/", partition_by="n")),
        (ParquetSink("a/"), ParquetSink("s3://lake@lake/a/")),
        (ParquetSink("a.parquet"), DeltaSink("a")),
    ],
)
def test_a_sink_tells_what_writing_to_it_takes(make_plan, cheaper, dearer):
    def written(sink):
        plan = make_plan(properties={"wayang.core.explain-only": True})
        plan.load_collection(TABLE).write_to(sink)
        plan.build_and_execute()
        return plan.explanations[-1].to_dict()["estimated_ms"]

    assert written(cheaper) < written(dearer)
