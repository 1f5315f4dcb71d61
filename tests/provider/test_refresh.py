"""A refresh under a real scheduler. Its DAG is in dags/refresh.py beside this file."""

import deltalake
import pyarrow as pa
import pytest

pytestmark = pytest.mark.servers


def test_only_a_refresh_that_commits_emits_an_asset_event(airflow):
    def sell(day):
        rows = pa.table({"day": [day], "amount": [5]})
        deltalake.write_deltalake(airflow.lake / "refresh_sales", rows, mode="append")

    def run(conf=None):
        result = airflow.trigger("refresh_mart", conf).succeeded().value("mart")
        events = airflow.query("SELECT 1 FROM asset_event WHERE source_dag_id = 'refresh_mart'")
        return result["refresh"], len(events)

    sell(1)
    assert run() == ("full", 1)
    assert run() == ("unchanged", 1)
    sell(2)
    assert run() == ("incremental", 2)
    assert run({"wayang_full_refresh": True}) == ("full", 3)
