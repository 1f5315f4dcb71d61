"""Measured factors for the engines' cost formulas, as `wayang calibrate` stores them."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Mapping
from typing import Any

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import ConfigurationError
from wayang_airflow.core.home import home_path
from wayang_airflow.core.properties import learning
from wayang_airflow.platforms.base import platform_of

VERSION = 1
FILE_NAME = "calibration.json"
SHIPPED = os.path.join(os.path.dirname(__file__), FILE_NAME)

#: A part of a formula: a channel or platform, an operator or conversion, and which of its costs.
CostTerm = tuple[str, str, str]
#: Milliseconds before calibration, by the factor that applies to each.
Parts = list[tuple[CostTerm, float]]
#: Stands for every operator that has no factor of its own.
ANY = "*"
#: Time that was stated or measured, and so takes no factor.
AS_GIVEN: CostTerm = ("", "", "")

_LARGEST_FACTOR = 1e6


class Calibration:
    def __init__(self, factors: Mapping[CostTerm, float]) -> None:
        self.factors = dict(factors)

    def factor(self, term: CostTerm) -> float:
        """What was not measured takes its engine's factor, or else its platform's."""
        channel, _, which = term
        get = self.factors.get
        return get(term) or get((channel, ANY, which)) or get((platform_of(channel), ANY, which), 1.0)

    def to_json(self, machine: Mapping[str, Any]) -> bytes:
        factors = {" ".join(term): float(f"{value:.3g}") for term, value in sorted(self.factors.items())}
        return (
            json.dumps({"version": VERSION, "machine": machine, "factors": factors}, indent=1).encode()
            + b"\n"
        )

    @classmethod
    def from_json(cls, content: bytes) -> Calibration:
        """Raises ValueError with what is wrong."""
        try:
            found = json.loads(content)
        except (ValueError, RecursionError):
            raise ValueError("it is not JSON") from None
        if not isinstance(found, dict) or found.get("version") != VERSION:
            raise ValueError(f"it is not a calibration of version {VERSION}")
        if not isinstance(found.get("factors"), dict):
            raise ValueError("it has no factors")
        factors = {}
        for name, value in found["factors"].items():
            term = tuple(name.split(" "))
            if len(term) != 3 or not isinstance(value, int | float) or not 0 < value < _LARGEST_FACTOR:
                raise ValueError(f"its factor {name[:80]!r} is damaged")
            factors[term] = value
        return cls(factors)


def load_calibration(env: JobEnvironment) -> Calibration:
    """The named file, else this machine's own, over the shipped one."""
    named = learning.CALIBRATION_URL.read(env.configuration)
    url = named or home_path(FILE_NAME)
    if not named and not os.path.isfile(url):
        return _shipped()
    from wayang_airflow.storage.stores import display_url, locate

    location = locate(url, env)
    try:
        if (content := location.store.get(location.key)) is None:
            raise ValueError("there is no such file")
        own = Calibration.from_json(content)
    except ValueError as error:
        message = f"Cannot use the calibration {display_url(url)}: {error}. Make it with `wayang calibrate`."
        if named:
            raise ConfigurationError(message) from None
        env.warn(message)
        return _shipped()
    measured = {platform_of(term[0]) for term in own.factors}
    return Calibration(
        {t: v for t, v in _shipped().factors.items() if platform_of(t[0]) not in measured} | own.factors
    )


@functools.cache
def _shipped() -> Calibration:
    with open(SHIPPED, "rb") as file:
        return Calibration.from_json(file.read())
