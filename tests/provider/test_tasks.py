"""Tasks under a real scheduler. Their DAGs are in dags/cases.py beside this file."""

import json

import pyarrow.parquet as pq
import pytest

from tests.support.processes import wait_until

pytestmark = pytest.mark.servers


def test_function_gets_plan_arguments_and_context_and_records_reach_xcom_as_dicts(cases):
    assert cases.value("classic") == [{"text": "hello 2024-02-29", "ds": "2024-02-29"}]
    [job] = cases.jobs("classic")
    assert (job["job"], job["status"], job["platforms"]) == ("cases.classic", "succeeded", ["local"])
    assert job["warnings"] == []
    assert cases.logs("classic", "local.")


def test_each_layer_of_properties_overrides_the_one_before(cases, airflow):
    assert cases.value("layers") == {
        "wayang.core.deployment": "tests",
        "wayang.core.history.url": f"{airflow.home}/history",
        "wayang.local.threads": "1",
        "wayang.local.memory": "700MB",
        "spark.sql.shuffle.partitions": "3",
        "wayang.local.spill-directory": "/2024-02-29",
        "wayang.core.platforms": "local,spark",
        "wayang.core.explain-only": "False",
        "wayang.core.run-key": "tests/cases/layers/2024-02-29/-1",
    }


def test_mapped_tasks_keep_each_others_rows_when_cleared(cases, airflow):
    assert [cases.value("mapped", index) for index in (0, 1)] == [1, 1]
    cases.clear("mapped")
    assert sorted(pq.read_table(airflow.lake / "mapped")["number"].to_pylist()) == [10, 20]


def test_retry_replaces_what_every_context_of_the_first_try_appended(cases, airflow):
    assert cases.state("retried") == "success", cases.log("retried")
    assert sorted(map(tuple, airflow.read_table("cases.retried"))) == [(0, 2), (1, 2), (2, 2)]
    assert len(cases.jobs("retried")) == 3


def test_hook_explains_itself_in_a_plain_task(cases):
    assert cases.value("hooked") == [3]
    assert [job["job"] for job in cases.jobs("hooked")] == ["cases.hooked"]


def test_failure_leaves_every_job_in_xcom_and_names_the_line(cases):
    assert [job["status"] for job in cases.jobs("raises")] == ["succeeded", "failed"]
    assert "two is refused" in cases.jobs("raises")[1]["error"]
    assert "FunctionError" in cases.errors("raises")
    assert "cases.py:" in cases.errors("raises")


def test_empty_data_interval_warns_in_log_and_explanation(cases):
    [warning] = cases.jobs("interval")[0]["warnings"]
    assert "CronDataIntervalTimetable" in warning
    assert cases.logs("interval", "CronDataIntervalTimetable")


def test_explain_only_skips_and_writes_nothing(cases, airflow):
    assert cases.state("explained") == "skipped", cases.log("explained")
    jobs = cases.jobs("explained")
    assert [job["status"] for job in jobs] == ["succeeded", "planned", "planned"]
    assert jobs[-1]["sinks"][0]["rows"] is None
    assert not (airflow.lake / "explained").exists()
    assert not airflow.query("SELECT 1 FROM asset_event WHERE source_task_id = 'explained'")


def test_sinks_that_never_ran_fail_the_task(cases):
    assert "build_and_execute" in cases.errors("unfinished")


def test_result_that_xcom_cannot_hold_is_named(cases):
    assert "result[0]['mean'] is nan" in cases.errors("not_a_number")


def test_missing_connection_is_named(cases):
    assert 'ConfigurationError: There is no connection "mistyped"' in cases.errors("no_connection")
    assert cases.jobs("no_connection") == []


def test_large_explanation_is_trimmed_and_says_so(cases):
    assert cases.value("large") == [101]
    jobs = cases.jobs("large")
    assert len(json.dumps(jobs)) <= 4000
    assert "wayang.limits.xcom-bytes" in jobs[0]["warnings"][-1]


def test_sql_operator_runs_a_template_file(cases, airflow):
    assert cases.value("sql")["rows"] == 1
    late = pq.read_table(airflow.lake / "sql/late").to_pylist()
    assert late == [{"name": "United", "late": 2, "day": "2024-02-29"}]


def test_run_and_variable_narrow_the_platforms(airflow):
    airflow.set_variable("wayang_platforms.narrowed.on_call", "local")
    run = airflow.trigger("narrowed", {"wayang_platforms": "spark"}).wait()
    assert run.value("any")["wayang.core.platforms"] == "spark"
    assert run.value("any")["wayang.core.run-key"] == f"tests/narrowed/any/{run.run_id}/-1"
    assert run.value("on_call")["wayang.core.platforms"] == "local"
    assert "this task allows only local" in run.errors("local_only")

    airflow.set_variable("wayang_platforms.narrowed.on_call", "spark")
    assert run.clear("on_call").value("on_call")["wayang.core.platforms"] == "spark"


def test_sink_triggers_the_next_dag_which_has_no_logical_date(airflow):
    airflow.unpause("consumer")
    written = airflow.trigger("producer").succeeded().value("produce")
    [run] = wait_until(lambda: airflow.runs("consumer", "asset_triggered"), "the asset to trigger a run")
    extra = {"target": "cases.orders", "rows": 2, "snapshot_id": written["snapshot_id"]}
    assert run.wait().value("consume") == {"extra": extra, "ds": None, "read": [2]}
    assert "this run has no logical date" in run.errors("needs_date")

    events = airflow.call("GET", "assets/events?source_dag_id=producer")["asset_events"]
    rows = {event["uri"]: event["extra"].get("rows") for event in events}
    assert [event["extra"]["rows"] for event in events if event["uri"] == "cases.referred"] == [1, 1]
    assert rows["unrelated"] is None
    assert rows[f"file://{airflow.lake}/orders"] == 2


def test_connection_form_has_our_fields(airflow):
    [form] = [
        hook
        for hook in airflow.call("GET", f"{airflow.url}/ui/connections/hook_meta")
        if hook["connection_type"] == "wayang"
    ]
    assert {"platforms", "spark_conn_id", "local_memory"} <= set(form["extra_fields"])
    assert "`" not in json.dumps(form)


@pytest.mark.parametrize(
    ("extra", "works", "message"),
    [
        ({"platforms": "local", "meant_for_another_tool": "x"}, True, "ran on local"),
        ({"local_memory": "plenty"}, False, "wayang.local.memory must be a size"),
        ({"wayang.local.thread": "2"}, False, 'Did you mean "wayang.local.threads"'),
        ({"platforms": "sprak"}, False, 'Did you mean "spark"'),
        ({"spark_conn_id": "mistyped"}, False, 'no connection "mistyped"'),
        ({"wayang.core.run-key": "same"}, False, "every run the same key"),
    ],
)
def test_test_button(airflow, extra, works, message):
    body = {"connection_id": "unsaved", "conn_type": "wayang", "extra": json.dumps(extra)}
    answer = airflow.call("POST", "connections/test", body)
    assert message in answer["message"]
    assert answer["status"] is works
