"""Which Spark a job asks for. Nothing here starts one."""

import base64
import subprocess
import sys
from pathlib import Path

import pytest

from wayang_airflow import Configuration, ConfigurationError, PlanBuilder, PlatformError, WayangContext
from wayang_airflow.core import secrets
from wayang_airflow.core.connections import Connections
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.platforms.spark.jvm import Jvm
from wayang_airflow.platforms.spark.settings import read_settings, stated_cores


def settings_of(connection, properties=None):
    configuration = Configuration({"wayang.spark.conn-id": "s", **(properties or {})})
    return read_settings(JobEnvironment(configuration, Connections({"s": connection})))


@pytest.mark.parametrize(
    ("host", "port", "master"),
    [
        ("spark://127.0.0.1", 7077, "spark://127.0.0.1:7077"),
        ("127.0.0.1", 7077, "spark://127.0.0.1:7077"),
        ("k8s://https://127.0.0.1", 443, "k8s://https://127.0.0.1:443"),
        ("yarn", None, "yarn"),
        ("local[3]", None, "local[3]"),
    ],
)
def test_the_master_of_a_connection(host, port, master):
    assert settings_of({"conn_type": "spark", "host": host, "port": port}).master == master


def test_properties_win_and_other_tools_extras_stay_out():
    extra = {"queue": "etl", "spark-binary": "spark-submit", "spark.executor.cores": 2, "spark.cores.max": 4}
    found = settings_of({"conn_type": "spark", "host": "yarn", "extra": extra}, {"spark.cores.max": 6})
    assert found.options == {"spark.yarn.queue": "etl", "spark.executor.cores": "2", "spark.cores.max": "6"}
    assert stated_cores("yarn", found.options) == 6


def test_a_connect_token_is_escaped_and_hidden():
    login = {"login": "ada", "password": "to@ken/#;1", "extra": {"use_ssl": True}}
    found = settings_of({"conn_type": "spark_connect", "host": "127.0.0.1", "port": 15002, **login})
    assert found.remote == "sc://127.0.0.1:15002/;user_id=ada;token=to%40ken%2F%23%3B1;use_ssl=true"
    assert found.address == "sc://127.0.0.1:15002"
    assert "ken%" not in repr(found) + secrets.redact(found.remote)


@pytest.mark.parametrize(
    ("connection", "properties", "said"),
    [
        ({"conn_type": "spark", "host": "yarn", "extra": {"deploy-mode": "cluster"}}, {}, "driver lives in"),
        ({"conn_type": "spark"}, {"spark.submit.deployMode": "cluster"}, "deploy-mode"),
        ({"conn_type": "postgres"}, {}, 'type "spark" or "spark_connect"'),
        ({"conn_type": "spark_connect"}, {}, "has no host"),
        ({"conn_type": "spark"}, {"spark.master": "local", "spark.remote": "sc://127.0.0.1"}, "Keep one"),
    ],
)
def test_what_cannot_work_is_refused(connection, properties, said):
    context = WayangContext({"wayang.spark.conn-id": "s", **properties}, {"s": connection})
    with pytest.raises(ConfigurationError, match=said):
        PlanBuilder(context).load_collection([1]).with_target_platforms("spark").explain()


_WITHOUT_A_JVM = """
import os, sys
from wayang_airflow import PlanBuilder, PlatformError

plan = PlanBuilder()
numbers = plan.load_collection([1, 2])
assert numbers.count().collect() == [2]
assert "spark" in numbers.with_target_platforms("spark").explain().to_dict()["platforms"]
os.environ["JAVA_HOME"] = sys.argv[1]
assert numbers.count().collect() == [2]
try:
    numbers.with_target_platforms("spark").collect()
except PlatformError as error:
    print(error)
assert "pyspark" not in sys.modules and "py4j" not in sys.modules
"""


def test_pyspark_is_not_even_imported_unless_it_runs_and_java_is_asked_for(tmp_path):
    done = subprocess.run([sys.executable, "-c", _WITHOUT_A_JVM, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Spark needs Java" in done.stdout and "Install Java 17" in done.stdout


KEYTAB = b"\x05\x02 the keys of etl"


def kerberos(**extra):
    return settings_of({"conn_type": "spark", "host": "yarn", "extra": extra}).options


def test_a_principal_goes_only_with_a_keytab():
    assert kerberos(principal="etl") == {}
    on_the_worker = {"spark.kerberos.keytab": "/etc/etl.keytab"}
    assert kerberos(principal="etl", **on_the_worker) == {"spark.kerberos.principal": "etl", **on_the_worker}
    for extra in (
        {"keytab": base64.b64encode(KEYTAB).decode()},
        {"principal": "etl", "keytab": "/etc/keytab1"},
    ):
        with pytest.raises(ConfigurationError, match="base64 FILE"):
            kerberos(**extra)


def test_a_keytab_is_a_private_file_for_as_long_as_its_jvm(monkeypatch):
    seen = {}

    def launch(conf, _):
        file = Path(conf.get("spark.kerberos.keytab"))
        seen.update(
            settings=dict(conf.getAll()), file=file, content=file.read_bytes(), mode=file.stat().st_mode
        )
        raise RuntimeError("no Java")

    monkeypatch.setattr("pyspark.java_gateway.launch_gateway", launch)
    monkeypatch.setattr("pyspark.SparkContext._jvm", None)
    text = base64.encodebytes(KEYTAB).decode()
    with pytest.raises(PlatformError, match="no Java"):
        Jvm(kerberos(principal="etl", keytab=text))
    assert (seen["content"], seen["mode"] & 0o77, seen["file"].exists()) == (KEYTAB, 0, False)
    assert seen["settings"]["spark.kerberos.principal"] == "etl"
    assert text.strip() not in str(seen["settings"]) + secrets.redact(text)
