"""The vector form: a weighted sum of the formulas' parts and of operator counts."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from wayang_airflow.ml.fitting import Array, fit_factors
from wayang_airflow.ml.samples import TrainingSample
from wayang_airflow.ml.vectors import FEATURES, vector_of
from wayang_airflow.platforms.base import platform_of

#: The weights before training: the formulas as they are, and a little for each operator and platform.
_PRIORS = {"engine_ms": 1.0, "function_ms": 1.0, "startup_ms": 1.0, "count": 0.5}
_CONSTANT_MS = 1.0
# How firmly a weight is held: a whole platform may be far off its formulas, one operator hardly.
_LOOSE, _FIRM = 0.02, 0.5


@dataclass(frozen=True)
class VectorModel:
    weights: Array
    constant: float

    @classmethod
    def fit(cls, samples: Sequence[TrainingSample], caution: float) -> VectorModel:
        names = [name.split("/") for name in FEATURES]
        used = [position for position, name in enumerate(names) if len(name) == 3]
        priors = np.array([_PRIORS[names[position][1]] for position in used])
        vectors = np.array([vector_of(sample.nodes) for sample in samples])
        amounts = np.column_stack([vectors[:, used] * priors, np.full(len(samples), _CONSTANT_MS)])
        groups: list[dict[Hashable, float]] = [
            *(_groups(*names[position]) for position in used),
            {"constant": _FIRM},
        ]
        true = np.array([sample.milliseconds for sample in samples])
        factors, _ = fit_factors(amounts, np.zeros(len(samples)), true, groups, caution)
        weights = np.zeros(len(FEATURES))
        weights[used] = priors * factors[:-1]
        return cls(weights, _CONSTANT_MS * float(factors[-1]))


def _groups(kind: str, role: str, where: str) -> dict[Hashable, float]:
    platform = platform_of(where)
    shared: dict[Hashable, float] = {
        platform: _FIRM,
        (role, platform): _LOOSE,
        (role, where, "channel"): _FIRM,
    }
    return {**shared, (kind, role, where, "own"): _LOOSE if kind == "startup" else _FIRM}
