"""A connection that cannot be looked up is not one that does not exist. Airflow gets a process of its own."""

import json
import subprocess
import sys

import pytest

from scripts.local_airflow import LocalAirflow

LOOK_UP = """
import json
from types import SimpleNamespace
from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time import comms, supervisor, task_runner
from airflow.sdk.execution_time.secrets.execution_api import ExecutionAPISecretsBackend
from wayang_airflow import ConfigurationError
from wayang_airflow.provider.supervisor import airflow_connections

def sealed(conn_id):
    raise OSError("the vault is sealed")

def find(get_connection, api_error):
    def send(request):
        raise AirflowRuntimeError(comms.ErrorResponse(error=api_error))

    backends = [SimpleNamespace(get_connection=get_connection), ExecutionAPISecretsBackend()]
    supervisor.ensure_secrets_backend_loaded = lambda: backends
    task_runner.SUPERVISOR_COMMS = SimpleNamespace(send=send)
    try:
        return airflow_connections().find("aws_default")
    except ConfigurationError as error:
        return str(error)

print(json.dumps([
    find(lambda conn_id: None, ErrorType.CONNECTION_NOT_FOUND),
    find(sealed, ErrorType.CONNECTION_NOT_FOUND),
    find(lambda conn_id: None, ErrorType.API_SERVER_ERROR),
]))
"""


@pytest.mark.slow
def test_a_backend_that_fails_is_an_error_even_for_an_optional_connection(tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", LOOK_UP], env=LocalAirflow(tmp_path).env)
    absent, sealed, server_down = json.loads(printed.splitlines()[-1])
    assert absent is None
    assert '"aws_default": the vault is sealed' in sealed
    assert '"aws_default": API_SERVER_ERROR' in server_down
