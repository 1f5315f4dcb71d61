"""Reads an `aws` connection as Airflow's Amazon provider does, and makes a client that renews its keys."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any

from wayang_airflow.core.errors import ConfigurationError
from wayang_airflow.core.extras import require
from wayang_airflow.storage.stores import logins
from wayang_airflow.storage.stores.logins import is_true, json_object, provider_hook

if TYPE_CHECKING:
    from wayang_airflow.core.connections import Connection
    from wayang_airflow.core.environment import JobEnvironment

_KEYS = ("key_id", "secret_key", "session_token")
_TOKEN_FILE = "AWS_WEB_IDENTITY_TOKEN_FILE"
_LOGIN = (*_KEYS, "profile", "role_arn", "role_options", "web_identity_file", "anonymous")
_SENT_UNASKED_BYTES = 1 << 20
_CLIENT_DEFAULTS = {
    "max_pool_connections": logins.CONNECTIONS,
    # The SDK's own retries are off, so that one policy holds for every store.
    "retries": {"mode": "standard", "total_max_attempts": 1},
}
# Only the SDK can send one part again. Starting over, a file of many parts might never get through.
_PART_RETRIES = {"mode": "standard", "total_max_attempts": 4}
# Many S3-compatible servers refuse the checksums that boto3 adds unasked.
_COMPATIBLE = {
    "request_checksum_calculation": "when_required",
    "response_checksum_validation": "when_required",
}


def from_connection(connection: Connection | None, env: JobEnvironment) -> dict[str, Any]:
    if connection is None:
        return {}

    def part(within: Mapping[str, Any], name: str) -> dict[str, Any]:
        return dict(json_object(within.get(name) or {}, f'"{name}" in connection "{connection.conn_id}"'))

    extra = {**part(connection.extra, "session_kwargs"), **connection.extra}
    services, config = part(extra, "service_config"), part(extra, "config_kwargs")
    in_fields = connection.login and connection.password
    verify = extra.get("verify")
    settings = {
        "key_id": connection.login if in_fields else extra.get("aws_access_key_id"),
        "secret_key": connection.password if in_fields else extra.get("aws_secret_access_key"),
        "session_token": extra.get("aws_session_token"),
        "region": extra.get("region_name") or config.pop("region_name", None),
        "endpoint": part(services, "s3").get("endpoint_url") or extra.get("endpoint_url"),
        # As in the Amazon provider, `endpoint_url` is not where a role is assumed.
        "sts_endpoint": part(services, "sts").get("endpoint_url"),
        "requester_pays": is_true(part(services, "s3").get("requester_pays")) or None,
        "verify": is_true(verify) if str(verify).lower() in ("true", "false") else verify,
        "profile": extra.get("profile_name"),
        "role_arn": extra.get("role_arn"),
        "role_options": part(extra, "assume_role_kwargs") or None,
        "anonymous": config.get("signature_version") == "unsigned" or None,
        "config": config or None,
    }
    if bool(connection.login) != bool(connection.password) and not settings["key_id"]:
        raise ConfigurationError(
            f'Connection "{connection.conn_id}" needs both keys: the access key id as its login, '
            "and the secret access key as its password."
        )
    if connection.host and not settings["endpoint"]:
        # Going on would send the keys of some other server to Amazon.
        raise ConfigurationError(
            f'Connection "{connection.conn_id}" has a host, which aws connections do not use. '
            'Remove it, or put the server\'s URL in the extra "endpoint_url".'
        )
    method = extra.get("assume_role_method", "assume_role") if settings["role_arn"] else "assume_role"
    if method == "assume_role_with_web_identity" and extra.get(f"{method}_federation") == "file":
        settings["web_identity_file"] = extra.get(f"{method}_token_file") or os.environ.get(_TOKEN_FILE)
        if not settings["web_identity_file"]:
            raise ConfigurationError(
                f'Connection "{connection.conn_id}" logs in by a token file, but names none. '
                f'Set its extra "{method}_token_file", or {_TOKEN_FILE}.'
            )
    elif method != "assume_role":
        keys = provider_hook(connection, env, method, "amazon").get_credentials()
        settings.update(zip(_KEYS, (keys.access_key, keys.secret_key, keys.token)), role_arn=None)
    return settings


def from_file(path: str) -> dict[str, Any]:
    found = logins.read_credentials_file(path, "accessKey", "secretAccessKey")
    names = ("accessKey", "secretAccessKey", "sessionToken", "region", "endpoint")
    return dict(zip((*_KEYS, "region", "endpoint"), map(found.get, names)))


def from_properties(properties: Mapping[str, Any], base: Mapping[str, Any]) -> dict[str, Any]:
    def find(name: str) -> Any:
        return properties.get(f"s3.{name}") or properties.get(f"client.{name}")

    given = {
        **dict(zip(_KEYS, map(find, ("access-key-id", "secret-access-key", "session-token")))),
        "profile": find("profile-name"),
        "anonymous": is_true(find("anonymous")),
    }
    kept = {name: value for name, value in base.items() if not (any(given.values()) and name in _LOGIN)}
    given.update(region=find("region"), endpoint=properties.get("s3.endpoint"), role_arn=find("role-arn"))
    if find("role-session-name"):
        given["role_options"] = {"RoleSessionName": find("role-session-name")}
    if is_true(find("force-virtual-addressing")):
        given["config"] = {**kept.get("config", {}), "s3": {"addressing_style": "virtual"}}
    return {**kept, **{name: value for name, value in given.items() if value}}


def with_environment(settings: Mapping[str, Any], environ: Mapping[str, str]) -> dict[str, Any]:
    """`settings`, with what the SDK would take from these environment variables."""
    found = {
        "endpoint": environ.get("AWS_ENDPOINT_URL_S3") or environ.get("AWS_ENDPOINT_URL"),
        "region": environ.get("AWS_DEFAULT_REGION") or environ.get("AWS_REGION"),
    }
    if not any(name in settings for name in ("key_id", "profile", "anonymous")):
        names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
        found.update(zip(_KEYS, map(environ.get, names)))
    return {**{name: value for name, value in found.items() if value}, **settings}


@dataclass(frozen=True)
class Client:
    s3: Any
    #: Gives the client for uploads and copies in parts.
    for_parts: Callable[[], Any]
    transfer: Any
    #: None when requests go unsigned.
    session: Any

    def current_keys(self) -> tuple[str | None, ...]:
        credentials = self.session and self.session.get_credentials()
        return tuple(credentials.get_frozen_credentials()[:3]) if credentials else (None, None, None)


def make_client(settings: Mapping[str, Any]) -> Client:
    boto3 = require("boto3", "s3", "Reaching s3://")
    from boto3.s3.transfer import TransferConfig
    from botocore import UNSIGNED
    from botocore.config import Config

    session = boto3.Session(
        *map(settings.get, _KEYS), region_name=settings.get("region"), profile_name=settings.get("profile")
    )
    if "role_arn" in settings:
        session = boto3.Session(botocore_session=_in_role(session, settings), region_name=session.region_name)
    options = {**_CLIENT_DEFAULTS, **(_COMPATIBLE if "endpoint" in settings else {})}
    options.update(connect_timeout=logins.CONNECT_SECONDS, read_timeout=logins.REPLY_SECONDS)
    options.update(settings.get("config", {}))
    if settings.get("anonymous"):
        options["signature_version"] = UNSIGNED
    lock = threading.Lock()
    session._session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_moment)
    session.events.register_last("before-call.s3.PutObject", _send_small_body_at_once)

    def client(**more: Any) -> Any:
        config = Config(**{**options, **more})
        with lock:  # a session is not thread-safe
            made = session.client(
                "s3", endpoint_url=settings.get("endpoint"), verify=settings.get("verify"), config=config
            )
        if settings.get("requester_pays"):
            made.meta.events.register("before-call.s3", _agree_to_pay)
        return made

    for_parts = functools.cache(lambda: client(retries=dict(_PART_RETRIES)))
    transfer = TransferConfig(multipart_chunksize=16 << 20, max_concurrency=4)
    return Client(client(), for_parts, transfer, None if settings.get("anonymous") else session)


def _moment(text: Any) -> datetime:
    """botocore's own parser knows every spelling, and takes most of a listing's time."""
    from botocore.utils import parse_timestamp

    try:
        return parsedate_to_datetime(text) if str(text).endswith("GMT") else datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return parse_timestamp(text)


def _send_small_body_at_once(params: dict[str, Any], **_: Any) -> None:
    """botocore asks for leave to send any body, which takes a round trip."""
    from botocore.utils import determine_content_length

    if determine_content_length(params["body"]) <= _SENT_UNASKED_BYTES:
        params["headers"].pop("Expect", None)


def _agree_to_pay(params: dict[str, Any], **_: Any) -> None:
    params["headers"]["x-amz-request-payer"] = "requester"


def _in_role(base: Any, settings: Mapping[str, Any]) -> Any:
    """A botocore session that assumes the role, and again whenever its keys near their end."""
    from botocore import credentials, session
    from botocore.config import Config

    # Proxies and timeouts hold for the token service too; S3's way of signing does not.
    config = {
        name: value for name, value in settings.get("config", {}).items() if name != "signature_version"
    }

    def assume() -> dict[str, str]:
        sts = base.client(
            "sts",
            endpoint_url=settings.get("sts_endpoint"),
            verify=settings.get("verify"),
            config=Config(**config),
        )
        request = {"RoleSessionName": "wayang-airflow", **settings.get("role_options", {})}
        request["RoleArn"] = settings["role_arn"]
        if "web_identity_file" in settings:
            with open(settings["web_identity_file"], encoding="utf-8") as token:
                reply = sts.assume_role_with_web_identity(WebIdentityToken=token.read().strip(), **request)
        else:
            reply = sts.assume_role(**request)
        keys = reply["Credentials"]
        return {
            "access_key": keys["AccessKeyId"],
            "secret_key": keys["SecretAccessKey"],
            "token": keys["SessionToken"],
            "expiry_time": keys["Expiration"].isoformat(),
        }

    class Role(credentials.CredentialProvider):
        METHOD = "assume-role"

        def load(self) -> Any:
            return credentials.DeferredRefreshableCredentials(assume, self.METHOD)

    assumed = session.Session()
    assumed.register_component("credential_provider", credentials.CredentialResolver([Role()]))
    return assumed
