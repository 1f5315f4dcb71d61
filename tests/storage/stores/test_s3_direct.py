"""Requests that go to S3 without boto3 do what boto3's do."""

import datetime
import ipaddress
import ssl
import subprocess
import sys

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.support.logins import on_a_worker
from tests.support.proxy import Proxy, Reply
from tests.support.stores import aws_connection, new_bucket
from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.stores.s3 import direct

KEYS = ["a", "d/k=é +", "a//b", "d/./e", "5%2F", "~!*'()<&>", "tab\t", " x "]


def use_every_call(store):
    store.put_many({key: key.encode() for key in KEYS})
    store.copy("d/k=é +", "copy")
    seen = [
        store.create("new", b"1"),
        store.create("new", b"2"),
        store.stat("none"),
        store.read("copy", 1, 3),
    ]
    store.delete(["a", "~!*'()<&>"])
    store.delete(["new"])
    return seen, [(file.key, file.size, store.get(file.key)) for file in store.list("", after=" x +")]


@pytest.mark.servers
def test_both_clients_give_the_same(s3_endpoint, s3_client):
    store = new_bucket("s3", s3_endpoint).locate().store
    assert isinstance(store.client.s3, direct.DirectClient) == (s3_client == "direct")
    left = {key: key.encode() for key in KEYS[1:5] + KEYS[6:7]} | {"copy": KEYS[1].encode()}
    files = [(key, len(data), data) for key, data in sorted(left.items())]
    assert use_every_call(store) == ([True, False, None, b"/k="], files)
    [listed] = store.list("copy")
    assert (listed, listed.modified > 0) == (store.stat("copy"), True)


@pytest.mark.servers
def test_signatures_are_those_of_botocore(s3_bucket, make_proxy):
    proxy = make_proxy(s3_bucket.endpoint)
    connection = aws_connection(proxy.url, aws_session_token="to/ken==")
    use_every_call(on_a_worker(f"s3://{s3_bucket.name}", **connection))
    signer = S3SigV4Auth(Credentials(connection["login"], connection["password"]), "s3", "us-east-1")
    assert {request.method for request in proxy.requests} == {"GET", "HEAD", "PUT", "POST", "DELETE"}
    for sent in proxy.requests:
        unsigned = ("authorization", "user-agent", "accept-encoding", "content-length")
        headers = {name: value for name, value in sent.headers.items() if name.lower() not in unsigned}
        request = AWSRequest(sent.method, proxy.url + sent.path, headers, sent.body)
        request.context["timestamp"] = sent.headers["x-amz-date"]
        assert signer.payload(request) == sent.headers["x-amz-content-sha256"]
        text = signer.string_to_sign(request, signer.canonical_request(request))
        assert sent.headers["authorization"].endswith(f"Signature={signer.signature(text, request)}")


def test_boto3_is_not_loaded_for_it(any_store):
    program = f"""
import sys
from tests.support.logins import on_a_worker
print(on_a_worker("s3://raw", **{aws_connection(any_store.url)}).get("a"), "botocore" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "b'data' False"


@pytest.mark.parametrize(
    ("bucket", "region", "url"),
    [
        ("raw", "eu-west-1", "https://raw.s3.eu-west-1.amazonaws.com"),
        ("raw", None, "https://raw.s3.amazonaws.com"),
        ("raw.data", "us-east-2", "https://s3.us-east-2.amazonaws.com/raw.data"),
        ("Old_Name", None, "https://s3.amazonaws.com/Old_Name"),
    ],
)
def test_addresses(bucket, region, url):
    assert direct.address(bucket, None, region) == url


@pytest.mark.parametrize(
    ("settings", "bucket", "variables"),
    [
        ({"config": {"s3": {"addressing_style": "virtual"}}}, "raw", {}),
        ({"verify": False}, "raw", {}),
        ({"region": "cn-north-1"}, "raw", {}),
        ({"region": "us-gov-west-1"}, "raw", {}),
        ({"endpoint": "https://s3.eu-west-1.amazonaws.com"}, "raw", {}),
        ({}, "raw--use1-az4--x-s3", {}),
        ({}, "raw", {"AWS_USE_DUALSTACK_ENDPOINT": "true"}),
        ({}, "raw", {"AWS_CONFIG_FILE": __file__}),
        ({}, "raw", {"https_proxy": "http://127.0.0.1:1", "no_proxy": "other", "NO_PROXY": "other"}),
    ],
)
def test_what_is_left_to_boto3(monkeypatch, settings, bucket, variables):
    assert direct.is_enough({}, "raw")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert not direct.is_enough(settings, bucket)


@pytest.fixture
def certificate(tmp_path):
    """With its key, for 127.0.0.1, and signed by itself."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization as s
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=store")
    years = datetime.datetime(2020, 1, 1), datetime.datetime(2120, 1, 1)
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, *years).add_extension(host, False)
    private = key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption())
    (tmp_path / "store.pem").write_bytes(
        private + draft.sign(key, hashes.SHA256()).public_bytes(s.Encoding.PEM)
    )
    return str(tmp_path / "store.pem")


def test_a_server_must_show_a_trusted_certificate_of_its_own(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    mock = Proxy(rule=lambda request: Reply(200, b"data"))
    mock.server.socket = context.wrap_socket(mock.server.socket, server_side=True)
    url = mock.url.replace("http", "https")
    with mock:
        for refused in (
            aws_connection(url),
            aws_connection(url.replace("127.0.0.1", "localhost"), verify=certificate),
        ):
            with pytest.raises(
                StorageError, match=r"Cannot read s3://raw/a: \[SSL: CERTIFICATE_VERIFY_FAILED"
            ):
                on_a_worker("s3://raw", **refused).get("a")
        assert mock.requests == []
        assert on_a_worker("s3://raw", **aws_connection(url, verify=certificate)).get("a") == b"data"
