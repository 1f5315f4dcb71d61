"""Cost formulas that the user gives as properties."""

from __future__ import annotations

from collections.abc import Sequence

from wayang_airflow.core.configuration import LOAD_KEY, Configuration
from wayang_airflow.core.errors import ConfigurationError, suggest
from wayang_airflow.core.load_formula import LoadProfileEstimator
from wayang_airflow.plan import operators as ops
from wayang_airflow.platforms.base import Description

_STORED = ("text_file", "object_file", "parquet", "csv", "json", "iceberg_table", "delta_table", "table")
# Kinds that are named after the call that made them, and not after their class.
_CALLS = (
    *("reduce", "group", "project", "project_records", "drop", "rename", "do_while", "to_arrow", "foreach"),
    *(f"{verb}_{noun}" for verb in ("read", "write") for noun in _STORED),
)


class LoadOverrides:
    """The `wayang.<platform>.<operator or conversion>.load` properties. Dashes and underscores are alike."""

    def __init__(self, configuration: Configuration, platforms: Sequence[Description]) -> None:
        self._formulas: dict[tuple[str, str], LoadProfileEstimator] = {}
        for key, value in configuration.items():
            if found := LOAD_KEY.fullmatch(key):
                _check_name(key, found[1], _plain(found[2]), platforms)
                formula = value if isinstance(value, LoadProfileEstimator) else LoadProfileEstimator(value)
                self._formulas[found[1], _plain(found[2])] = formula

    def __bool__(self) -> bool:
        return bool(self._formulas)

    def find(self, platforms: Sequence[str], *names: str) -> LoadProfileEstimator | None:
        if not self._formulas:
            return None
        found = (self._formulas.get((platform, _plain(name))) for platform in platforms for name in names)
        return next((formula for formula in found if formula is not None), None)


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "").replace(".", "")


def _check_name(key: str, platform: str, name: str, platforms: Sequence[Description]) -> None:
    if platform not in (description.name for description in platforms):
        return
    kinds = [cls.KIND for cls in vars(ops).values() if isinstance(cls, type) and hasattr(cls, "KIND")]
    names = [*kinds, *_CALLS, *(c.name for description in platforms for c in description.conversions)]
    if name not in map(_plain, names):
        choices = [f"wayang.{platform}.{known.replace('_', '-')}.load" for known in names]
        raise ConfigurationError(f'There is no property "{key}". {suggest(key, choices)}')
