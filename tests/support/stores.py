"""Object stores on loopback. Each fixture gives a `Bucket`, new for the test."""

import contextlib
import os
import sys
import uuid
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from tests.support.processes import free_port, serve

AZURITE = Path(__file__).parents[2] / ".tools/npm/node_modules/.bin/azurite-blob"
AZURE_KEY = "ZHVtbXlrZXk="
OTHER_AZURE_KEY = "b3RoZXJkdW1teWtleQ=="

# No SDK may look for credentials on a metadata address.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")


@dataclass
class Bucket:
    """`url` has no trailing slash and names the connection "lake", which `connections` holds."""

    name: str
    url: str
    endpoint: str | None
    connections: dict

    def locate(self, key=""):
        from wayang_airflow.core.connections import Connections
        from wayang_airflow.core.environment import JobEnvironment
        from wayang_airflow.storage.stores import locate

        return locate(f"{self.url}/{key}", JobEnvironment(connections=Connections(self.connections)))

    def put(self, key, data):
        location = self.locate(key)
        location.store.put(location.key, data)

    def get(self, key):
        location = self.locate(key)
        return location.store.get(location.key)

    def keys(self, prefix=""):
        root = self.locate()
        return [file.key[len(root.prefix) :] for file in root.store.list(root.prefix + prefix)]

    def through(self, endpoint):
        """The same bucket, reached at another address such as a proxy's."""
        return replace(self, endpoint=endpoint, connections={"lake": _CONNECTIONS[self.kind](endpoint)})

    @property
    def kind(self):
        return {"s3": "s3", "az": "azure", "gs": "gcs"}.get(self.url[:2], "local")


def aws_connection(endpoint, **extra):
    extra = {"endpoint_url": endpoint, "region_name": "us-east-1", **extra}
    return {"conn_type": "aws", "login": "dummy-key-id", "password": "dummy/s3@secret#1", "extra": extra}


def azure_connection(endpoint):
    return {"conn_type": "wasb", "host": endpoint, "login": "acct", "password": AZURE_KEY}


def gcs_connection(endpoint):
    extra = {"project": "dummy", "is_anonymous": True, "gcs.endpoint": endpoint}
    return {"conn_type": "google_cloud_platform", "extra": extra}


_CONNECTIONS = {"s3": aws_connection, "azure": azure_connection, "gcs": gcs_connection}


@contextlib.contextmanager
def running_store(kind, folder):
    """Gives the endpoint. moto also serves STS and Glue; Azurite has a second account, "other"."""
    port = free_port()
    azurite = "--blobHost 127.0.0.1 --inMemoryPersistence --skipApiVersionCheck --disableTelemetry --silent"
    command = {
        "s3": [sys.executable, Path(__file__).with_name("s3_server.py"), port],
        "azure": [AZURITE, "--blobPort", port, *azurite.split()],
        "gcs": [sys.executable, Path(__file__).with_name("gcs_server.py"), port],
    }[kind]
    accounts = {"AZURITE_ACCOUNTS": f"acct:{AZURE_KEY};other:{OTHER_AZURE_KEY}"}
    with serve(command, port, folder / f"{kind}.log", accounts):
        yield f"http://127.0.0.1:{port}" + ("/acct" if kind == "azure" else "")


def new_bucket(kind, endpoint, name=None, connection=None):
    name, scheme = name or f"b{uuid.uuid4().hex[:12]}", {"s3": "s3", "azure": "az", "gcs": "gs"}[kind]
    connections = {"lake": connection or _CONNECTIONS[kind](endpoint)}
    bucket = Bucket(name, f"{scheme}://lake@{name}", endpoint, connections)
    client = bucket.locate().store.client
    if kind == "s3":
        client.s3.create_bucket(Bucket=name)
    elif kind == "azure":
        client.create_container(name)
    else:
        client.create_bucket(name, project="dummy")
    return bucket


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    with running_store("s3", tmp_path_factory.mktemp("moto")) as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def azure_endpoint(tmp_path_factory):
    with running_store("azure", tmp_path_factory.mktemp("azurite")) as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def gcs_endpoint(tmp_path_factory):
    with running_store("gcs", tmp_path_factory.mktemp("gcs")) as endpoint:
        yield endpoint


@pytest.fixture
def s3_bucket(s3_endpoint):
    return new_bucket("s3", s3_endpoint)


@pytest.fixture
def azure_bucket(azure_endpoint):
    return new_bucket("azure", azure_endpoint)


@pytest.fixture
def gcs_bucket(gcs_endpoint):
    return new_bucket("gcs", gcs_endpoint)


@pytest.fixture
def local_bucket(tmp_path):
    return Bucket("lake", str(tmp_path / "lake"), None, {})


@pytest.fixture(
    params=["local", *(pytest.param(name, marks=pytest.mark.servers) for name in ("s3", "azure", "gcs"))]
)
def bucket(request):
    """The local disk and each object store in turn."""
    return request.getfixturevalue(f"{request.param}_bucket")


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.servers) for name in ("s3", "azure", "gcs")])
def remote_bucket(request):
    return request.getfixturevalue(f"{request.param}_bucket")
