"""Spark for the tests: one session for the whole run, and real servers for those that ask."""

import contextlib
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.processes import free_port, serve

_JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m"
#: For small data, where starting up and planning are all the work there is.
QUICK = {
    "spark.driver.memory": "3g",
    "spark.driver.extraJavaOptions": _JAVA_OPTIONS,
    "spark.sql.shuffle.partitions": "2",
    "spark.locality.wait": "0",
    "spark.python.authenticate.socketTimeout": "300s",  # for a busy machine
    "spark.python.unix.domain.socket.enabled": "true",
    "spark.sql.ui.retainedExecutions": "10",
    "spark.sql.ui.explainMode": "simple",
}
_SERVER_ENV = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}


@contextlib.contextmanager
def shared_session():
    """Started as a user would start one, so that no context stops it."""
    from wayang_airflow.platforms.spark import jvm
    from wayang_airflow.platforms.spark.settings import with_sql_settings

    session = jvm.start_session("local[2]", with_sql_settings(QUICK))
    try:
        yield session
    finally:
        jvm.stop_session(session, keep_jvm=False)


@pytest.fixture(scope="session")
def spark_session():
    with shared_session() as session:
        yield session


@pytest.fixture(scope="session")
def spark_properties(spark_session):
    """Properties that make a context use the run's one session."""
    return {"spark.master": spark_session.sparkContext.master}


def _spark_home():
    import pyspark

    return Path(pyspark.__file__).parent


def executors_python(folder):
    """Our interpreter and libraries, but not this checkout, which only a .pth file brings in."""
    script, libraries = folder / "python", sysconfig.get_path("purelib")
    if not script.exists():
        script.write_text(
            f'#!/bin/sh\nPYTHONPATH="{libraries}:$PYTHONPATH" exec "{sys.executable}" -S "$@"\n'
        )
        script.chmod(0o755)
    return script


def _server_env(folder):
    return {
        **_SERVER_ENV,
        "SPARK_HOME": str(_spark_home()),
        "SPARK_LOCAL_DIRS": str(folder),
        "PYSPARK_PYTHON": str(executors_python(folder)),
        "PYTHONPATH": "",
    }


@contextlib.contextmanager
def standalone_cluster(folder, cores=2):
    """A master and a worker, each in its own process. Gives the master's URL."""
    port = free_port()
    url, launcher = f"spark://127.0.0.1:{port}", _spark_home() / "bin/spark-class"
    options = "-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false"
    env = {**_server_env(folder), "SPARK_DAEMON_JAVA_OPTS": options}
    listen = ["--host", "127.0.0.1", "--webui-port", "0"]
    master = [launcher, "org.apache.spark.deploy.master.Master", *listen, "--port", port]
    worker = [launcher, "org.apache.spark.deploy.worker.Worker", *listen, "--cores", cores]
    worker += ["--memory", "2g", "--work-dir", folder / "work", url]
    with (
        serve(worker, None, folder / "worker.log", env, cwd=folder),
        serve(master, port, folder / "master.log", env, cwd=folder),
    ):
        yield url


@contextlib.contextmanager
def connect_server(folder):
    """Gives the port of a Spark Connect server."""
    port = free_port()
    settings = {
        **QUICK,
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.ui.enabled": "false",
    }
    command = [_spark_home() / "bin/spark-submit", "--master", "local[2]"]
    command += [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    with serve(command, port, folder / "connect.log", _server_env(folder), cwd=folder):
        yield port


@pytest.fixture
def may_leave_files(request):
    """Spark does not wait for the other tasks of a job that fails, so one may finish its file afterwards."""
    return request.node.get_closest_marker("spark") is not None
