"""A refresh under a real scheduler. Its DAG is in dags/refresh.py beside this file."""

import re

import deltalake
import pyarrow as pa
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.servers


def test_only_a_refresh_that_commits_emits_an_asset_event_and_the_tab_says_how_it_went(airflow, show):
    def sell(day):
        rows = pa.table({"day": [day], "amount": [5]})
        deltalake.write_deltalake(airflow.lake / "refresh_sales", rows, mode="append")

    def run(shown, conf=None):
        ended = airflow.trigger("refresh_mart", conf).succeeded()
        expect(show(ended, "mart").get_by_label("Refresh")).to_contain_text(re.compile(shown))
        events = airflow.query("SELECT 1 FROM asset_event WHERE source_dag_id = 'refresh_mart'")
        return ended.value("mart")["refresh"], len(events)

    sell(1)
    assert run("full.*because .*1 of 1 file read") == ("full", 1)
    assert run("unchanged.*0 of 1 file read") == ("unchanged", 1)
    sell(2)
    assert run("incremental by .*1 of 2 files read") == ("incremental", 2)
    assert run("full.*because .*full.refresh", {"wayang_full_refresh": True}) == ("full", 3)
