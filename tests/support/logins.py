"""Helpers for the tests of logins. Token services are mocks on loopback; nothing here asks a cloud."""

import json
import pickle
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.proxy import Reply
from tests.support.stores import AZURE_KEY
from wayang_airflow.core.connections import Connections
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.storage.stores import locate


def env_with(hook=None, **connections):
    return JobEnvironment(connections=Connections(connections, hook))


def on_a_worker(url, conn_type=None, hook=None, **connection):
    store = locate(url, env_with(hook, lake={"conn_type": conn_type, **connection}), "lake").store
    return pickle.loads(pickle.dumps(store))


def as_json(status=200, **fields):
    return Reply(status, json.dumps(fields).encode(), {"Content-Type": "application/json"})


def written(path, **fields):
    path.write_text(json.dumps(fields))
    return str(path)


@pytest.fixture
def any_store(make_proxy):
    """Answers anything with "data"; the tests look at how it was asked."""
    return make_proxy(rule=lambda request: Reply(200, b"data"))


def logins_seen(server):
    return [request.headers.get("Authorization") for request in server.requests]


@pytest.fixture(scope="module")
def private_key():
    from cryptography.hazmat.primitives import serialization as s
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    return key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption()).decode()


@pytest.fixture
def token_service(make_proxy):
    """The first two tokens are as good as expired."""

    def issue(request):
        number = len(mock.requests)
        return as_json(access_token=f"t{number}", expires_in=3600 if number > 2 else 1)

    mock = make_proxy(rule=issue)
    return mock


@pytest.fixture
def keyfile(private_key, token_service):
    names = {"type": "service_account", "project_id": "dummy", "client_email": "etl@dummy.invalid"}
    return {**names, "private_key": private_key, "token_uri": token_service.url}


def sas_for(bucket, permission="rwdl"):
    from azure.storage.blob import generate_container_sas

    end = datetime.now(UTC) + timedelta(hours=1)
    return generate_container_sas("acct", bucket.name, AZURE_KEY, permission=permission, expiry=end)


def connection_string(bucket):
    return f"AccountName=acct;AccountKey={AZURE_KEY};BlobEndpoint={bucket.endpoint};"
