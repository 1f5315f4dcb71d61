import pickle
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs

import pytest

from tests.support.logins import env_with, logins_seen, on_a_worker
from tests.support.proxy import Reply
from tests.support.stores import aws_connection
from wayang_airflow.core.errors import ConfigurationError, StorageError
from wayang_airflow.storage.stores import locate

ROLE = "arn:aws:iam::123456789012:role/reader"


@pytest.mark.parametrize(
    ("fields", "extra"),
    [
        ({"login": "the-id", "password": "p@ss/wo#rd"}, {"aws_access_key_id": "loses"}),
        ({}, {"aws_access_key_id": "the-id", "aws_secret_access_key": "p@ss/wo#rd"}),
        ({}, {"profile_name": "team"}),
    ],
)
def test_keys(any_store, tmp_path, fields, extra):
    profile = "[team]\naws_access_key_id=the-id\naws_secret_access_key=x"
    (tmp_path / "aws_shared_credentials_file").write_text(profile)
    place = {
        "endpoint_url": f"{any_store.url}/loses",
        "service_config": {"s3": {"endpoint_url": any_store.url}},
    }
    extra = {**extra, **place, "region_name": "eu-north-1", "of_another_tool": 1}
    assert on_a_worker("s3://raw", "aws", **fields, extra=extra).get("a") == b"data"
    assert any_store.requests[0].path == "/raw/a"
    assert "Credential=the-id/" in logins_seen(any_store)[0]
    assert "/eu-north-1/" in logins_seen(any_store)[0]


def test_the_environments_keys_reach_a_worker(any_store, monkeypatch):
    with monkeypatch.context() as driver:
        for name, value in {
            "ACCESS_KEY_ID": "ambient",
            "SECRET_ACCESS_KEY": "s",
            "ENDPOINT_URL": any_store.url,
        }.items():
            driver.setenv(f"AWS_{name}", value)
        shipped = pickle.dumps(locate("s3a://raw", env_with()).store)
    assert pickle.loads(shipped).get("a") == b"data"
    assert "Credential=ambient/" in logins_seen(any_store)[0]


def test_missing_and_expired_keys_are_refusals(any_store):
    with pytest.raises(StorageError, match=r"access was denied \(Unable to locate credentials"):
        on_a_worker("s3://raw", "aws", extra={"endpoint_url": any_store.url}).get("a")
    any_store.rule = lambda request: Reply(400, b"<Error><Code>ExpiredToken</Code></Error>")
    with pytest.raises(StorageError, match=r"ExpiredToken.*have not expired"):
        on_a_worker("s3://raw", **aws_connection(any_store.url)).get("a")


def test_a_bucket_in_another_region_is_followed(any_store):
    any_store.fail(
        Reply(301, b"<Error><Code>PermanentRedirect</Code></Error>", {"x-amz-bucket-region": "eu-west-1"})
    )
    moved, any_store.rule = any_store.rule, lambda request: moved(request) or Reply(200, b"data")
    assert on_a_worker("s3://raw", **aws_connection(any_store.url)).get("a") == b"data"
    assert "/eu-west-1/" in logins_seen(any_store)[1]


def test_unsigned(any_store):
    extra = {"endpoint_url": any_store.url, "config_kwargs": {"signature_version": "unsigned"}}
    assert on_a_worker("s3://raw", "aws", extra=extra).get("a") == b"data"
    assert logins_seen(any_store) == [None]


@pytest.mark.parametrize("action", ["AssumeRole", "AssumeRoleWithWebIdentity"])
def test_a_worker_assumes_the_role_again_when_its_keys_expire(any_store, make_proxy, tmp_path, action):
    def issue(request):
        number = len(sts.requests)
        end = datetime.now(UTC) + timedelta(minutes=60 if number > 2 else 1)
        keys = f"<AccessKeyId>role-{number}</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
        keys += f"<SessionToken>t{number}</SessionToken><Expiration>{end.isoformat()}</Expiration>"
        result = f"<{action}Result><Credentials>{keys}</Credentials></{action}Result>"
        return Reply(200, f"<{action}Response>{result}</{action}Response>".encode())

    sts = make_proxy(rule=issue)
    extra = {"role_arn": ROLE, "assume_role_kwargs": {"DurationSeconds": 900}}
    if action != "AssumeRole":
        (tmp_path / "token").write_text("web-token\n")
        method = "assume_role_with_web_identity"
        extra |= {"assume_role_method": method, f"{method}_federation": "file"}
        extra[f"{method}_token_file"] = str(tmp_path / "token")
    connection = aws_connection(any_store.url, service_config={"sts": {"endpoint_url": sts.url}}, **extra)
    store = on_a_worker("s3://raw", **connection)
    for _ in range(4):
        store.get("a")
    assert [r.headers["X-Amz-Security-Token"] for r in any_store.requests] == ["t1", "t2", "t3", "t3"]
    asked = parse_qs(sts.requests[0].body.decode())
    assert (asked["Action"], asked["RoleArn"], asked["DurationSeconds"]) == ([action], [ROLE], ["900"])


@pytest.mark.parametrize(
    ("connection", "message"),
    [
        ({"login": "only-the-id"}, "needs both keys"),
        ({"host": "127.0.0.1"}, "endpoint_url"),
        (
            {"extra": {"service_config": "s3"}},
            '"service_config" in connection "lake" must be a JSON object',
        ),
        (
            {"extra": {"role_arn": ROLE, "assume_role_method": "assume_role_with_saml"}},
            "providers-amazon",
        ),
    ],
)
def test_refusals(connection, message):
    with pytest.raises(ConfigurationError, match=message):
        on_a_worker("s3://raw", "aws", **connection)


def test_a_role_is_assumed_at_the_token_service_and_not_at_endpoint_url(
    any_store, make_proxy, monkeypatch, tmp_path
):
    sts = make_proxy(
        rule=lambda request: Reply(403, b"<ErrorResponse><Error><Code>No</Code></Error></ErrorResponse>")
    )
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", sts.url)
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    (tmp_path / "token").write_text("of-the-pod")
    method = "assume_role_with_web_identity"
    extra = {"role_arn": ROLE, "assume_role_method": method, f"{method}_federation": "file"}
    connection = aws_connection(any_store.url, config_kwargs={"user_agent_extra": "team"}, **extra)
    with pytest.raises(StorageError, match="access was denied"):
        on_a_worker("s3://raw", **connection).get("a")
    assert any_store.requests == []
    assert parse_qs(sts.requests[0].body.decode())["WebIdentityToken"] == ["of-the-pod"]
    assert sts.requests[0].headers["User-Agent"].endswith("team")

    monkeypatch.delenv("AWS_WEB_IDENTITY_TOKEN_FILE")
    with pytest.raises(ConfigurationError, match="AWS_WEB_IDENTITY_TOKEN_FILE"):
        on_a_worker("s3://raw", **connection)


@pytest.mark.parametrize("kind", ["CA bundle", "token"])
def test_a_missing_login_file_is_not_taken_for_a_missing_object(any_store, tmp_path, kind):
    path, method = str(tmp_path / "none"), "assume_role_with_web_identity"
    role = {"role_arn": ROLE, "assume_role_method": method, f"{method}_federation": "file"}
    role |= {f"{method}_token_file": path, "service_config": {"sts": {"endpoint_url": any_store.url}}}
    extra = role if kind == "token" else {"verify": path}
    with pytest.raises(ConfigurationError, match=f"Cannot read the {kind} file {path}"):
        on_a_worker("s3://raw", **aws_connection(any_store.url.replace("http", "https"), **extra)).get("a")


def test_a_requester_agrees_to_pay_in_a_signed_header(any_store):
    def rule(request):
        is_signed = "x-amz-request-payer" in request.headers["Authorization"]
        return (
            Reply(200, b"data")
            if is_signed and request.headers["x-amz-request-payer"] == "requester"
            else Reply(403)
        )

    any_store.rule = rule
    with pytest.raises(StorageError, match="access was denied"):
        on_a_worker("s3://raw", **aws_connection(any_store.url)).get("a")
    paying = aws_connection(any_store.url, service_config={"s3": {"requester_pays": True}})
    assert on_a_worker("s3://raw", **paying).get("a") == b"data"
