"""Reads a `wasb` or `adls` connection as Airflow's Azure provider does, and makes a client."""

from __future__ import annotations

import base64
import logging
import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from wayang_airflow.core import secrets
from wayang_airflow.core.errors import ConfigurationError
from wayang_airflow.core.extras import require
from wayang_airflow.storage.stores import logins

if TYPE_CHECKING:
    from wayang_airflow.core.connections import Connection
    from wayang_airflow.core.environment import JobEnvironment

# A token goes only to these, unless a connection names the server: a URL may come from a table's metadata.
_AZURE_HOST = re.compile(
    r"[a-z0-9-]+(\.\w+)?\.(blob|dfs)\."
    r"(core\.(windows\.net|chinacloudapi\.cn|usgovcloudapi\.net)|storage\.azure\.net|fabric\.microsoft\.com)"
)
_SIGNATURE = re.compile(r"(?:^|[?&])sig=([^&]+)")
_PLACE = ("account", "endpoint")
_READ_PIECE = 256 << 10
_LARGEST_PUT = 5000 << 20

# The SDK logs every request and reply at INFO, which would bury a task's log.
_requests_log = logging.getLogger("wayang_airflow.azure")
_requests_log.setLevel(logging.WARNING)


def from_connection(connection: Connection | None, env: JobEnvironment) -> dict[str, Any]:
    if connection is None:
        return _from_environment()
    extra, name = logins.extras_of(connection), f'connection "{connection.conn_id}"'
    if "connection_string" in extra:
        return from_connection_string(extra["connection_string"], f"The connection string of {name}")
    host = extra.get("account_url") or extra.get("account_host") or connection.host or ""
    is_server = bool(re.search(r"[.:]", host)) or host == "localhost"
    owner = None if "tenant_id" in extra else connection.login
    bare = None if is_server else host
    named = (bare or owner) if connection.conn_type == "adls" else (owner or bare)
    settings: dict[str, Any] = {"account": extra.get("account_name") or named}
    if is_server:
        settings["endpoint"] = _endpoint(host, connection.port)
    if "tenant_id" in extra:
        if not (connection.login and connection.password):
            raise ConfigurationError(
                f"The {name} has a tenant_id, so it needs the client's id as its login, "
                "and the client's secret as its password."
            )
        options = logins.json_object(
            extra.get("client_secret_auth_config", {}), f"The login options of {name}"
        )
        client = {"client_id": connection.login, "client_secret": connection.password}
        return {**settings, "client": {**options, "tenant_id": extra["tenant_id"], **client}}
    ways = (
        extra.get("shared_access_key"),
        extra.get("sas_token"),
        connection.password,
        extra.get("account_key"),
    )
    if secret := next(filter(None, ways), None):
        return {**settings, **_key_or_sas(str(secret), secret is ways[1])}
    if logins.is_true(extra.get("anon")):
        return {**settings, "anonymous": True}
    names = ("managed_identity_client_id", "workload_identity_client_id", "workload_identity_tenant_id")
    identity = {option: extra[option] for option in names if option in extra}
    if tenant := identity.get("workload_identity_tenant_id"):
        identity["additionally_allowed_tenants"] = [tenant]
    return {**settings, "identity": identity}


def from_file(path: str) -> dict[str, Any]:
    text = logins.read_credentials_file(path, "connectionString")["connectionString"]
    return from_connection_string(text, f"The connection string in {path}")


def from_connection_string(text: Any, what: str) -> dict[str, Any]:
    pairs = (part.partition("=") for part in str(text).split(";"))
    found = {name.strip().lower(): value.strip() for name, _, value in pairs}
    if logins.is_true(found.get("usedevelopmentstorage")):
        return {"account": "devstoreaccount1", "development": True}
    account, endpoint = found.get("accountname"), found.get("blobendpoint")
    if not (account or endpoint):
        raise ConfigurationError(f"{what} has neither AccountName nor BlobEndpoint. Copy all of it.")
    protocol = found.get("defaultendpointsprotocol", "https")
    endpoint = endpoint or f"{protocol}://{account}.blob.{found.get('endpointsuffix', 'core.windows.net')}"
    secret = found.get("accountkey") or found.get("sharedaccesssignature")
    login = _key_or_sas(secret, not found.get("accountkey")) if secret else {"anonymous": True}
    return {"account": account, "endpoint": _endpoint(endpoint), **login}


def from_properties(
    properties: Mapping[str, Any], base: Mapping[str, Any], host: str | None
) -> dict[str, Any]:
    def find(name: str) -> Any:
        """A REST catalog adds the account's host, or its name, to the names of what it hands out."""
        ends = (f".{host}", f".{host.partition('.')[0]}", "") if host else ("",)
        return next(filter(None, (properties.get(f"adls.{name}{end}") for end in ends)), None)

    given = (
        from_connection_string(text, "adls.connection-string") if (text := find("connection-string")) else {}
    )
    login: dict[str, Any] = {}
    if secret := find("sas-token") or find("account-key"):
        login = _key_or_sas(secret, bool(find("sas-token")))
    elif find("client-secret"):
        login = {
            "client": {n: find(n.replace("_", "-")) for n in ("tenant_id", "client_id", "client_secret")}
        }
    elif find("token"):
        login = {"token": find("token")}
    elif logins.is_true(find("anon")):
        login = {"anonymous": True}
    if given and not login:
        return given
    place = {name: value for name, value in (given or base).items() if name in _PLACE}
    account = find("account-name") or (host and host.partition(".")[0])
    if login and account and account != account_of(place):
        place = {"account": account}
    if server := find("account-host") or find("blob-storage-authority"):
        endpoint = _catalogs_endpoint(server, find("blob-storage-scheme") or "https", account)
        place = {"account": account, "endpoint": endpoint}
    return {"account": account, **({} if login else base), **place, **login}


def _catalogs_endpoint(server: str, scheme: str, account: str | None) -> str:
    """PyIceberg takes a domain under which each account has a host, an account's host, or an emulator's."""
    if server.startswith("."):
        server = f"{account}{server}"
    elif account and "/" not in server and not server.startswith(f"{account}."):
        server = f"{server}/{account}"
    return _endpoint(server if "://" in server else f"{scheme}://{server}")


def _from_environment() -> dict[str, Any]:
    """The variables that Azure's own tools read. Workers on other machines do not share them."""

    def find(*names: str) -> str | None:
        return next(filter(None, (os.environ.get(f"AZURE_STORAGE_{name}") for name in names)), None)

    if text := find("CONNECTION_STRING"):
        return from_connection_string(text, "AZURE_STORAGE_CONNECTION_STRING")
    key = find("ACCOUNT_KEY", "KEY")
    secret = key or find("SAS_TOKEN")
    return {"account": find("ACCOUNT_NAME", "ACCOUNT"), **(_key_or_sas(secret, not key) if secret else {})}


def _key_or_sas(secret: str, is_sas: bool) -> dict[str, Any]:
    signature = _SIGNATURE.search(secret)
    if not (signature or is_sas):
        return {"account_key": secret}
    if signature:
        secrets.remember(signature[1])
        secrets.remember(unquote(signature[1]))
    if secret.startswith(("https://", "http://")):
        endpoint, _, token = secret.partition("?")
        return {"endpoint": _endpoint(endpoint), "sas_token": token}
    return {"sas_token": secret.lstrip("?")}


def _endpoint(server: str, port: int | None = None) -> str:
    """Every account with Data Lake's interface also has Blob's, on the same data."""
    scheme, _, rest = server.rpartition("://")
    host, _, path = rest.partition("/")
    host = host.replace(".dfs.", ".blob.") + (f":{port}" if port and ":" not in host else "")
    return f"{scheme or 'https'}://{host}/{path}".rstrip("/")


def account_of(settings: Mapping[str, Any]) -> str | None:
    """An emulator has the account in its path, and Azure in its host."""
    address = urlsplit(settings.get("endpoint") or "")
    if ".blob." in address.netloc:
        return address.netloc.partition(".")[0]
    return settings.get("account") or address.path.strip("/").partition("/")[0] or None


def account_url(settings: Mapping[str, Any], root: str) -> tuple[str | None, str]:
    """The account and its server. The URL's account must be the one that a key or SAS token is for."""
    account, endpoint, host = account_of(settings), settings.get("endpoint"), settings.get("host")
    if host and host.partition(".")[0] != account:
        if account and any(name in settings for name in ("account_key", "sas_token", "development")):
            raise ConfigurationError(
                f'{root} is in the account "{host.partition(".")[0]}", but the login is for "{account}". '
                "Name a connection for that account with conn_id."
            )
        account, endpoint = host.partition(".")[0], None if account else endpoint
    if host and not endpoint:
        if not _AZURE_HOST.fullmatch(host):
            raise ConfigurationError(
                f'"{host}" is no address of Azure Storage. Write container@account.dfs.core.windows.net, '
                "or put another server's URL in the connection's host."
            )
        endpoint = _endpoint(host)
    if not endpoint and not re.fullmatch(r"[A-Za-z0-9-]+", account or ""):
        raise ConfigurationError(
            f"Nothing says which Azure account holds {root}. Name a connection with the account as its "
            'login, as in az://conn_id@container/key, add "wasb_default", or write '
            "abfss://container@account.dfs.core.windows.net/key."
        )
    return account, endpoint or f"https://{account}.blob.core.windows.net"


def make_client(settings: Mapping[str, Any], root: str) -> Any:
    """The SDK's retries are off, so that one policy holds for every store."""
    blob = require("azure.storage.blob", "azure", f"Reaching {root}")
    import requests
    from azure.core.pipeline.transport import RequestsTransport

    account, endpoint = account_url(settings, root)
    transport = RequestsTransport(
        session=logins.pooled(requests.Session()),
        connection_timeout=logins.CONNECT_SECONDS,
        read_timeout=logins.REPLY_SECONDS,
        connection_data_block_size=_READ_PIECE,
    )
    options = {
        "transport": transport,
        "retry_total": 0,
        "logger": _requests_log,
        "max_single_put_size": _LARGEST_PUT,
    }
    if settings.get("development"):
        return blob.BlobServiceClient.from_connection_string("UseDevelopmentStorage=true", **options)
    if "sas_token" in settings:
        # A container's own SAS URL ends in the container.
        container = "/" + root.partition("://")[2].strip("/").partition("@")[0]
        endpoint = endpoint.removesuffix(container) if container != f"/{account}" else endpoint
        return blob.BlobServiceClient(f"{endpoint}?{settings['sas_token']}", **options)
    return blob.BlobServiceClient(endpoint, _credential(settings, account, root), **options)


def _credential(settings: Mapping[str, Any], account: str | None, root: str) -> Any:
    """Those of azure-identity fetch a new token whenever the last one nears its end."""
    if settings.get("anonymous"):
        return None
    if "account_key" in settings:
        try:
            base64.b64decode(settings["account_key"].strip(), validate=True)
        except ValueError:
            raise ConfigurationError(
                f"The account key for {root} is not Base64, as Azure's are. Copy it again; "
                'a client\'s secret also needs the extra "tenant_id".'
            ) from None
        return {"account_name": account, "account_key": settings["account_key"].strip()}
    if "token" in settings:
        return _FixedToken(settings["token"])
    identity = require("azure.identity", "azure", f"Reaching {root}")
    if "client" in settings:
        return identity.ClientSecretCredential(**settings["client"])
    return identity.DefaultAzureCredential(**settings.get("identity", {}))


class _FixedToken:
    def __init__(self, token: str) -> None:
        self._token = token

    def get_token(self, *scopes: str, **options: Any) -> Any:
        from azure.core.credentials import AccessToken

        return AccessToken(self._token, 2**32)
