"""One run of dags/planted.py, with a secret in a connection of every type and OpenLineage listening."""

import json
from urllib.parse import quote

import pytest

from tests.support.processes import free_port

pytestmark = pytest.mark.servers

SPARK = "planted/spark@secret#1"
ICEBERG = "planted/iceberg@secret#2"
WAYANG = "planted/wayang@secret#3"
GCS = "planted/gcs@secret#4"
CONNECT = "planted/connect@secret#5"


def test_secrets_show_nowhere_and_lineage_is_complete(airflow, postgres, s3_bucket, azure_bucket, gcs_bucket):
    postgres.execute("CREATE TABLE orders (id bigint, amount bigint)", "INSERT INTO orders VALUES (1, 10)")
    gcs = gcs_bucket.connections["lake"]
    connections = {
        "postgres": postgres.connection,
        "s3": s3_bucket.connections["lake"],
        "azure": azure_bucket.connections["lake"],
        "gcs": {**gcs, "extra": {**gcs["extra"], "other_tool": {"deep": {"er": {"private_key": GCS}}}}},
        "iceberg": {**airflow.warehouse, "extra": {**airflow.warehouse["extra"], "credential": ICEBERG}},
        "spark": {"conn_type": "spark", "host": "local[1]", "extra": {"spark.authenticate.secret": SPARK}},
        "connect": {
            "conn_type": "spark_connect",
            "host": "127.0.0.1",
            "port": free_port(),
            "password": CONNECT,
        },
        "wayang": {"conn_type": "wayang", "extra": {"spark.hadoop.fs.s3a.access.key": WAYANG}},
    }
    for name, settings in connections.items():
        airflow.set_connection(f"planted_{name}", settings)
    urls = []
    for name, bucket in (("s3", s3_bucket), ("azure", azure_bucket), ("gcs", gcs_bucket)):
        bucket.put("orders.csv", b"id,amount\n2,20\n")
        urls.append(f"{bucket.url}/orders.csv".replace("lake@", f"planted_{name}@"))
    secrets = [
        SPARK,
        ICEBERG,
        WAYANG,
        GCS,
        CONNECT,
        *(connections[name]["password"] for name in ("postgres", "s3", "azure")),
    ]
    airflow.lake.mkdir(exist_ok=True)
    (airflow.lake / "planted.json").write_text(json.dumps(secrets))

    run = airflow.trigger("planted", {"urls": urls}).wait()

    assert run.value("succeeds")["rows"] == 4
    assert "cannot log in with *** or ***" in run.jobs("fails")[-1]["error"]
    assert run.logs("fails", "logging in with *** ***")
    complete, failed = airflow.lineage(run, "succeeds", "COMPLETE"), airflow.lineage(run, "fails", "FAIL")
    places = {
        "log": run.log(),
        "lineage": (airflow.home / "lineage.jsonl").read_text(),
        "history": "".join(file.read_text() for file in airflow.home.glob("history/**/*") if file.is_file()),
        **{
            table: str(airflow.query(f"SELECT * FROM {table}"))
            for table in ("xcom", "task_state_store", "rendered_task_instance_fields", "task_instance")
        },
    }
    assert all(places.values())
    spellings = {
        spelling for one in secrets for spelling in (one, quote(one, safe=""), json.dumps(one)[1:-1])
    }
    assert [(place, one) for place, text in places.items() for one in spellings if one in text] == []

    inputs = {(dataset["namespace"], dataset["name"]): dataset for dataset in complete["inputs"]}
    s3_file = (f"s3://{s3_bucket.name}", "orders.csv")
    assert len(inputs) == 4
    assert (f"postgres://127.0.0.1:{postgres.connection['port']}", f"{postgres.name}.public.orders") in inputs
    assert [field["name"] for field in inputs[s3_file]["facets"]["schema"]["fields"]] == ["id", "amount"]
    [output] = complete["outputs"]
    assert output["namespace"] == airflow.warehouse["host"]
    assert (output["name"], output["outputFacets"]["outputStatistics"]["rowCount"]) == ("cases.planted", 4)
    origins = output["facets"]["columnLineage"]["fields"]["twice"]["inputFields"]
    assert {(one["namespace"], one["name"], one["field"]) for one in origins} == {
        (*name, "amount") for name in inputs
    }
    assert [dataset["name"] for dataset in failed["outputs"]] == ["cases.planted_before_failing"]
