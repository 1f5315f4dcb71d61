import os
import socket

import pytest

from wayang_airflow.storage.stores import failures


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch, tmp_path):
    """No login of this machine is found, and a client that strays fails before it sends anything."""
    for name in [*os.environ]:
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "STORAGE_EMULATOR")) and "METADATA" not in name:
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "CLOUDSDK_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    monkeypatch.setenv("NO_PROXY", "*")
    monkeypatch.setenv("no_proxy", "*")
    resolve = socket.getaddrinfo

    def resolve_loopback(host, *arguments, **options):
        if host not in ("127.0.0.1", "localhost", None):
            pytest.fail(f"A client tried to reach {host}")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr(failures, "_FIRST_PAUSE_SECONDS", 0.001)
