"""Properties for a context."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from wayang_airflow.core import properties, secrets
from wayang_airflow.core.errors import ConfigurationError, explains_misuse, suggest
from wayang_airflow.core.load_formula import LoadProfileEstimator
from wayang_airflow.core.properties_file import read_properties

LOAD_KEY = re.compile(r"wayang\.([\w-]+)\.([\w.-]+)\.load")

# Wayang ships this misspelling, so its users' files hold it.
_ALIASES = {"wayang.core.explain.directrory": "wayang.core.explain.directory"}


@explains_misuse
class Configuration:
    """Properties by key. `wayang.` keys are checked, and `spark.` keys are passed to Spark.

    >>> configuration = Configuration({"wayang.local.threads": 2})
    >>> configuration.get_property("wayang.local.threads")
    2
    """

    def __init__(self, properties: Mapping[str, Any] | Configuration | None = None) -> None:
        """Given another Configuration, this makes a copy."""
        self._values: dict[str, Any] = {}
        self.cost_model: Any = properties.cost_model if isinstance(properties, Configuration) else None
        if properties is not None and not isinstance(properties, Mapping | Configuration):
            raise ConfigurationError(
                f"Properties must be a dict, not {type(properties).__name__}. "
                "To read a file, use Configuration.load(path)."
            )
        for key, value in (properties or {}).items():
            self.set_property(key, value)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Configuration:
        """Read a Java-style `.properties` file."""
        configuration = cls()
        for line, key, value in read_properties(os.fspath(path)):
            try:
                configuration.set_property(key, value)
            except ConfigurationError as error:
                raise ConfigurationError(f"{os.fspath(path)}, line {line}: {error}") from None
        return configuration

    def set_property(self, key: str, value: Any) -> Configuration:
        """Set a property; None unsets it. An unknown `wayang.` key or an unfit value is an error."""
        if not isinstance(key, str):
            raise ConfigurationError(f"A property's key must be text, not {key!r}.")
        key = _ALIASES.get(key, key)
        _check(key, value)
        if secrets.is_secret_name(key):
            secrets.remember(value)
        if value is None:
            self._values.pop(key, None)
        else:
            self._values[key] = value
        return self

    def get_property(self, key: str, default: Any = None) -> Any:
        """The value as it was set, or `default`."""
        return self._values.get(_ALIASES.get(key, key), default)

    def set_cost_model(self, model: Any) -> Configuration:
        """Let an `EstimatableCost` choose among the candidate plans."""
        if model is not None and (isinstance(model, type) or not hasattr(model, "why_by_formula")):
            found = f"the class {model.__name__} itself" if isinstance(model, type) else type(model).__name__
            raise ConfigurationError(f"A cost model must be an EstimatableCost, not {found}.")
        self.cost_model = model
        return self

    def items(self) -> Iterator[tuple[str, Any]]:
        """The properties that were set."""
        return iter(list(self._values.items()))

    def __repr__(self) -> str:
        return secrets.redact(f"Configuration({self._values!r})")


class _OneSetting:
    def __init__(self, value: Any) -> None:
        self._value = value

    def get_property(self, key: str, default: Any = None) -> Any:
        return self._value


def _check(key: str, value: Any) -> None:
    if key in properties.KNOWN:
        properties.KNOWN[key].read(_OneSetting(value))
    elif LOAD_KEY.fullmatch(key):
        if value is not None and not isinstance(value, LoadProfileEstimator):
            try:
                LoadProfileEstimator(value)
            except ConfigurationError as error:
                raise ConfigurationError(f"{key}: {error}") from None
    elif key.startswith("wayang."):
        raise ConfigurationError(f'There is no property "{key}". {suggest(key, properties.KNOWN)}')
