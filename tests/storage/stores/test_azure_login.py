import base64
import logging
import time
import traceback
from types import SimpleNamespace

import pytest

from tests.support.logins import (
    connection_string,
    env_with,
    on_a_worker,
    sas_for,
)
from tests.support.stores import AZURE_KEY
from wayang_airflow.core.errors import ConfigurationError, StorageError
from wayang_airflow.storage.stores import locate_with_properties
from wayang_airflow.storage.stores.azure import login as azure_login

ACCOUNT_URL = "abfss://raw@acct.dfs.core.windows.net/a"


@pytest.mark.servers
def test_every_kind_of_key_in_every_spelling(azure_bucket):
    url, name, sas = azure_bucket.endpoint, azure_bucket.name, sas_for(azure_bucket)
    connections = [
        {"login": "acct", "host": url, "password": AZURE_KEY},
        {"host": url, "extra": {"account_key": AZURE_KEY, "sas_token": None, "of_another_tool": 1}},
        {"host": url, "password": "loses", "extra": {"shared_access_key": AZURE_KEY}},
        {"host": url, "extra": {"shared_access_key": sas}},
        {"host": url, "password": "loses", "extra": {"extra__wasb__sas_token": f"?{sas}"}},
        {"extra": {"sas_token": f"{url}?{sas}"}},
        {"extra": {"sas_token": f"{url}/{name}?{sas}"}},
        {"password": "loses", "extra": {"connection_string": connection_string(azure_bucket)}},
        {"extra": {"connection_string": f"BlobEndpoint={url};SharedAccessSignature={sas}"}},
        {
            "conn_type": "adls",
            "password": AZURE_KEY,
            "extra": {"account_url": url, "account_name": "acct"},
        },
    ]
    roots = [f"az://{name}", f"abfs://{name}", f"wasb://{name}"]
    roots += [f"abfss://{name}@acct.dfs.core.windows.net", f"wasbs://{name}@acct.blob.core.windows.net"]
    for number, connection in enumerate(connections):
        for root in roots:
            on_a_worker(root, **{"conn_type": "wasb", **connection}).put("a", f"{number}{root}".encode())
            assert azure_bucket.get("a") == f"{number}{root}".encode()


@pytest.mark.servers
def test_a_catalogs_properties(azure_bucket):
    azure_bucket.put("a", b"data")
    url = f"abfss://{azure_bucket.name}@acct.dfs.core.windows.net/a"
    place = {
        "adls.blob-storage-authority": azure_bucket.endpoint.split("/")[2],
        "adls.blob-storage-scheme": "http",
    }
    for properties in [
        {"adls.connection-string": connection_string(azure_bucket)},
        {"adls.account-name": "acct", "adls.account-key": AZURE_KEY, **place},
        {
            "adls.sas-token.acct.dfs.core.windows.net": sas_for(azure_bucket),
            "adls.sas-token": "x",
            **place,
        },
    ]:
        env = env_with(wasb_default={"conn_type": "wasb", "login": "another", "password": AZURE_KEY})
        assert locate_with_properties(url, properties, env).store.get("a") == b"data"


@pytest.mark.servers
def test_a_refused_login_shows_nowhere(azure_bucket, caplog, short_pauses, make_proxy):
    caplog.set_level(logging.INFO)
    sas, wrong = sas_for(azure_bucket, "r"), base64.b64encode(b"a wrong key").decode()
    with make_proxy(azure_bucket.endpoint) as stopped:
        pass
    for host, extra, message in [
        (azure_bucket.endpoint, {"sas_token": sas}, "permission to write"),
        (azure_bucket.endpoint, {"account_key": wrong}, "access was denied"),
        (stopped.url, {"sas_token": sas}, "connection's endpoint"),
    ]:
        with pytest.raises(StorageError, match=message) as error:
            on_a_worker(azure_bucket.url, "wasb", host=host, extra=extra).put("a", b"1")
        shown = "".join(traceback.format_exception(error.value)) + caplog.text
        assert wrong not in shown
        assert sas.partition("sig=")[2][:20] not in shown


@pytest.mark.parametrize(
    ("url", "connection", "server"),
    [
        ("az://raw", {"login": "acct"}, "acct.blob.core.windows.net"),
        ("az://raw", {"login": "acct", "host": "a-directory-id"}, "acct.blob.core.windows.net"),
        ("az://raw", {"conn_type": "adls", "host": "acct"}, "acct.blob.core.windows.net"),
        ("az://raw", {"host": "acct.dfs.core.chinacloudapi.cn"}, "acct.blob.core.chinacloudapi.cn"),
        (
            "az://raw",
            {"extra": {"connection_string": "AccountName=acct;AccountKey=aa=="}},
            "acct.blob.core.windows.net",
        ),
        (ACCOUNT_URL, {"password": AZURE_KEY}, "acct.blob.core.windows.net"),
        (ACCOUNT_URL, {"login": "another"}, "acct.blob.core.windows.net"),
    ],
)
def test_which_server(url, connection, server):
    store = on_a_worker(url, **{"conn_type": "wasb", **connection})
    assert azure_login.account_url(store.settings, store.root) == ("acct", f"https://{server}")


@pytest.mark.parametrize(
    ("url", "connection", "message"),
    [
        ("az://raw", {}, "which Azure account"),
        (ACCOUNT_URL, {"login": "another", "password": AZURE_KEY}, 'but the login is for "another"'),
        ("abfs://raw@acct.example.invalid", {}, "no address of Azure Storage"),
        ("az://raw", {"login": "acct", "password": "p@ss/wo#rd"}, "not Base64"),
        ("az://raw", {"extra": {"tenant_id": "t"}}, "client's secret as its password"),
        ("az://raw", {"extra": {"connection_string": "cut short"}}, "neither AccountName"),
    ],
)
def test_refusals(url, connection, message):
    with pytest.raises(ConfigurationError, match=message):
        on_a_worker(url, "wasb", **connection).client  # noqa: B018


@pytest.mark.parametrize(
    ("kind", "connection", "options"),
    [
        (
            "ClientSecretCredential",
            {"login": "app", "password": "p@ss/wo#rd", "extra": {"tenant_id": "t"}},
            {"tenant_id": "t", "client_id": "app", "client_secret": "p@ss/wo#rd"},
        ),
        (
            "DefaultAzureCredential",
            {"extra": {"managed_identity_client_id": "m"}},
            {"managed_identity_client_id": "m"},
        ),
    ],
)
def test_identities_are_handed_to_the_sdk(monkeypatch, kind, connection, options):
    """Entra ID and the metadata service have no emulator, so this stops short of any request."""
    made = SimpleNamespace(get_token=time.time)
    monkeypatch.setattr(f"azure.identity.{kind}", lambda **given: given == options and made)
    assert on_a_worker(ACCOUNT_URL, "wasb", **connection).client.credential is made
