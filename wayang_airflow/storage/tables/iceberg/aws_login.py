"""Signs a catalog's requests with the login of an S3 store, whose keys change when a role's run out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wayang_airflow.core.errors import ConfigurationError
from wayang_airflow.core.extras import require
from wayang_airflow.storage.stores import Store


def has_own_login(properties: Mapping[str, Any]) -> bool:
    kinds, names = ("glue", "client"), ("access-key-id", "profile-name")
    return any(f"{kind}.{name}" in properties for kind in kinds for name in names)


def signed_by(store: Store | None) -> dict[str, Any]:
    """The catalog properties for that. They do not pickle, so each process makes its own."""
    if store is None:
        return {}
    require("boto3", "s3", "A catalog on AWS")
    from botocore import credentials, session

    current = store.iceberg_properties

    class CurrentKeys(credentials.Credentials):
        def get_frozen_credentials(self) -> Any:
            now = current()
            if "s3.access-key-id" not in now:
                raise ConfigurationError(
                    "There are no AWS credentials to sign the catalog's requests with. Name an aws "
                    'connection in its extra "store_conn_id", or add "aws_default".'
                )
            names = ("s3.access-key-id", "s3.secret-access-key", "s3.session-token")
            return credentials.ReadOnlyCredentials(*map(now.get, names))

    class FromStore(credentials.CredentialProvider):
        def load(self) -> Any:
            return CurrentKeys("", "")

    signing = session.Session()
    signing.register_component("credential_provider", credentials.CredentialResolver([FromStore()]))
    if region := store.settings.get("region"):
        signing.set_config_variable("region", region)
    return {"botocore_session": signing}
