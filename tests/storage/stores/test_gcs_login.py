import base64
import json
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest

from tests.support.logins import (
    as_json,
    env_with,
    logins_seen,
    on_a_worker,
    written,
)
from wayang_airflow.core.errors import ConfigurationError, StorageError
from wayang_airflow.storage.stores import locate_with_properties


def google_store(any_store, hook=None, **extra):
    return on_a_worker(
        "gs://raw", "google_cloud_platform", hook, extra={"gcs.endpoint": any_store.url, **extra}
    )


@pytest.mark.parametrize("way", ["dict", "text", "escaped", "path", "config", "ambient"])
def test_a_worker_renews_a_service_accounts_token(
    any_store, token_service, keyfile, tmp_path, monkeypatch, way
):
    path = written(tmp_path / "key.json", **keyfile)
    extra = {
        "dict": {"keyfile_dict": keyfile},
        "text": {"extra__google_cloud_platform__keyfile_dict": json.dumps(keyfile), "key_path": ""},
        "escaped": {"keyfile_dict": {**keyfile, "private_key": keyfile["private_key"].replace("\n", "\\n")}},
        "path": {"key_path": path, "is_anonymous": False},
        "config": {"credential_config_file": path},
        "ambient": {},
    }[way]
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", path if way == "ambient" else "/none")
    store = google_store(any_store, scope="one, two", **extra)
    (tmp_path / "key.json").unlink()
    for _ in range(4):
        assert store.get("a") == b"data"
    assert logins_seen(any_store) == ["Bearer t1", "Bearer t2", "Bearer t3", "Bearer t3"]
    claims = parse_qs(token_service.requests[0].body.decode())["assertion"][0].split(".")[1]
    claims = json.loads(base64.urlsafe_b64decode(claims + "=="))
    assert (claims["iss"], claims["scope"]) == ("etl@dummy.invalid", "one two")


def test_impersonation(any_store, keyfile, make_proxy, monkeypatch):
    from google.auth import iam

    mock = make_proxy(rule=lambda request: as_json(accessToken="as-last", expireTime="2999-01-01T00:00:00Z"))
    monkeypatch.setattr(iam, "_build_iam_endpoint", lambda principal, *rest: f"{mock.url}/{principal}")
    assert (
        google_store(any_store, keyfile_dict=keyfile, impersonation_chain="first, last").get("a") == b"data"
    )
    [asked] = mock.requests
    assert (asked.path, logins_seen(mock)) == ("/last", ["Bearer t1"])
    assert json.loads(asked.body)["delegates"] == ["first"]
    assert logins_seen(any_store) == ["Bearer as-last"]


def test_rarer_logins_go_to_the_providers_hook(any_store, keyfile):
    from google.oauth2.service_account import Credentials

    hook = SimpleNamespace(
        get_credentials=lambda: Credentials.from_service_account_info(keyfile, scopes=["s"])
    )
    assert google_store(any_store, lambda conn_id: hook, key_secret_name="name").get("a") == b"data"
    assert logins_seen(any_store) == ["Bearer t1"]
    with pytest.raises(ConfigurationError, match="providers-google"):
        google_store(any_store, key_secret_name="name")


def test_a_catalogs_token_and_a_paying_requester(any_store):
    properties = {"gcs.oauth2.token": "vended", "gcs.service.host": any_store.url}
    properties |= {"gcs.project-id": "payer", "gcs.requester-pays": "true"}
    assert locate_with_properties("gs://raw/a", properties, env_with()).store.get("a") == b"data"
    assert logins_seen(any_store) == ["Bearer vended"]
    assert "userProject=payer" in any_store.requests[0].path


def test_refusals(any_store, token_service, keyfile):
    with pytest.raises(ConfigurationError, match="both key_path and is_anonymous"):
        google_store(any_store, key_path="key.json", is_anonymous=True)
    with pytest.raises(ConfigurationError, match="Cannot read the credentials file /none"):
        google_store(any_store, key_path="/none")
    with pytest.raises(ConfigurationError, match="private key is damaged"):
        google_store(any_store, keyfile_dict={**keyfile, "private_key": keyfile["private_key"][:99]}).get("a")
    with pytest.raises(ConfigurationError, match="no Google credentials"):
        google_store(any_store).get("a")
    token_service.rule = lambda request: as_json(400, error="invalid_grant")
    with pytest.raises(StorageError, match=r"access was denied.*invalid_grant"):
        google_store(any_store, keyfile_dict=keyfile).get("a")
    assert any_store.requests == []


def test_the_quota_project_is_named_in_each_request(any_store, keyfile):
    assert google_store(any_store, keyfile_dict=keyfile, quota_project_id="billed").get("a") == b"data"
    assert {request.headers["x-goog-user-project"] for request in any_store.requests} == {"billed"}
