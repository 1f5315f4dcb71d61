"""Fits times by their logarithms, since an estimate errs by a factor and jobs differ a thousandfold."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import optimize, sparse
from threadpoolctl import threadpool_limits

Array = Any

#: Differences well below this many milliseconds are chance, and decide no plan.
NOISE_MS = 10
# Past this error in the logarithm, a run counts as an outlier and pulls no harder.
_OUTLIER = 0.3
LARGEST_EXPONENT = 20


def robust_loss(estimated: Array, true: Array) -> tuple[float, Array]:
    """The loss, and its gradient by each estimate."""
    error = np.log((estimated + NOISE_MS) / (true + NOISE_MS))
    softened = np.sqrt(error**2 + _OUTLIER**2)
    return float(np.sum(softened - _OUTLIER)), error / softened / (estimated + NOISE_MS)


def bounded_exp(exponents: Array) -> Array:
    return np.exp(np.clip(exponents, -LARGEST_EXPONENT, LARGEST_EXPONENT))


def minimize(
    loss: Callable[[Array], tuple[float, Array]], start: Array, stiffness: Array, steps: int
) -> Array:
    """Each parameter is drawn towards 0, by its `stiffness`."""

    def penalized(parameters: Array) -> tuple[float, Array]:
        value, gradient = loss(parameters)
        return value + float(np.sum(stiffness * parameters**2)), gradient + 2 * stiffness * parameters

    # The matrices are small, and BLAS threads that wait for a busy core make this many times slower.
    with threadpool_limits(1):
        options = {"maxiter": steps, "ftol": 1e-5}
        return optimize.minimize(penalized, start, jac=True, method="L-BFGS-B", options=options).x


def fit_factors(
    amounts: Array, given: Array, true: Array, groups: Sequence[Mapping[Any, float]], caution: float = 1
) -> tuple[Array, dict[Any, float]]:
    """Positive factors with which `amounts @ factors + given` comes near `true`, and each group's own.

    A column's factor is the product of its groups' factors, each held near 1 by the stiffness given. So
    a column that few runs use follows its kin, and with no evidence at all it stays at 1.
    """
    stiffness = {group: value for own in groups for group, value in own.items()}
    positions = {group: position for position, group in enumerate(stiffness)}
    pairs = [(column, positions[group]) for column, own in enumerate(groups) for group in own]
    members = sparse.csr_matrix((np.ones(len(pairs)), tuple(zip(*pairs))), (len(groups), len(positions)))
    amounts = sparse.csr_matrix(amounts)
    by_column, by_group = amounts.T.tocsr(), members.T.tocsr()

    def loss(exponents: Array) -> tuple[float, Array]:
        factors = bounded_exp(members @ exponents)
        value, gradient = robust_loss(amounts @ factors + given, true)
        return value, by_group @ (factors * (by_column @ gradient))

    exponents = minimize(loss, np.zeros(len(positions)), np.array([*stiffness.values()]) * caution, 200)
    return bounded_exp(members @ exponents), dict(zip(stiffness, np.exp(exponents).tolist()))
