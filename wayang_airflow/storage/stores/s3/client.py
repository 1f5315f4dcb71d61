"""A bucket's clients. boto3 is loaded only for what needs it."""

from __future__ import annotations

import importlib.util
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any

from wayang_airflow.core.extras import require
from wayang_airflow.storage.stores.s3 import login
from wayang_airflow.storage.stores.s3.signing import Keys

# Only the SDK can send one part again. Starting over, a file of many parts might never get through.
_ATTEMPTS_FOR_A_PART = 4


class S3Clients:
    def __init__(self, settings: Mapping[str, Any], bucket: str) -> None:
        if not importlib.util.find_spec("boto3"):
            require("boto3", "s3", "Reaching s3://")
        from wayang_airflow.storage.stores.s3 import direct

        self._settings = settings
        self._made: dict[str, Any] = {}
        self._lock = threading.RLock()  # a session is not thread-safe
        given = login.with_environment(settings, os.environ)
        has_keys = "key_id" in given and "secret_key" in given and "role_arn" not in given
        # A secret that was mounted from a file often ends in a line break.
        keys = (str(given[name]).strip() for name in login.KEYS if name in given)
        self._keys = Keys(*keys) if has_keys else None
        #: Makes one try of each call, so that one policy of retries holds for every store.
        self.s3: Any
        if direct.is_enough(given, bucket):
            self.s3 = direct.DirectClient(given, bucket, self._signing_keys)
            self.region = given.get("region", direct.DEFAULT_REGION)
        else:
            self.s3 = self._sdk_client(attempts=1)
            self.region = self.s3.meta.region_name.replace("aws-global", direct.DEFAULT_REGION)

    @property
    def sdk(self) -> Any:
        """boto3's own client, for uploads and copies in parts."""
        return self._once("client", lambda: self._sdk_client(_ATTEMPTS_FOR_A_PART))

    def current_keys(self) -> Keys | None:
        if self._settings.get("anonymous"):
            return None
        if self._keys:
            return self._keys
        found = self._once("credentials", lambda: self._session().get_credentials())
        return found and Keys(*found.get_frozen_credentials()[:3])

    def _signing_keys(self) -> Keys | None:
        if (keys := self.current_keys()) is None and not self._settings.get("anonymous"):
            from botocore.exceptions import NoCredentialsError

            raise NoCredentialsError
        return keys

    def _sdk_client(self, attempts: int) -> Any:
        from wayang_airflow.storage.stores.s3.sdk import make_client

        return make_client(self._session(), self._settings, attempts)

    def _session(self) -> Any:
        from wayang_airflow.storage.stores.s3.sdk import make_session

        return self._once("session", lambda: make_session(self._settings))

    def _once(self, name: str, make: Callable[[], Any]) -> Any:
        with self._lock:
            if name not in self._made:
                self._made[name] = make()
            return self._made[name]
