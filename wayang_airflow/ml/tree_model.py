"""The tree form: one tree convolution, whose output scales each node's cost.

For every node it gives three factors: for the engine's formula, for the time in functions, and for a
fixed cost. A plan's time is the sum over its nodes, so a larger plan than any in training still adds up.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from wayang_airflow.ml.fitting import Array, bounded_exp, minimize, robust_loss
from wayang_airflow.ml.samples import TrainingSample
from wayang_airflow.ml.trees import FEATURES, NUMBERS, features_of, links_of

HIDDEN = 6
#: A node's inputs are log(1 + value) times these, which brings all to about 1.
SCALES = np.array([0.1 if name in NUMBERS else 1 / np.log(2) for name in FEATURES])
#: Picks the three amounts that the factors multiply out of a node's vector.
AMOUNTS = np.array(
    [[name == "engine_ms", name == "function_ms", 0.5 * (name == "present")] for name in FEATURES]
)

_SHAPES = ((len(FEATURES), 3), (3 * len(FEATURES), HIDDEN), (HIDDEN, 3))
_LOOSE, _FIRM = 0.05, 0.5
_STEPS = 120


@dataclass(frozen=True)
class TreeModel:
    #: From a node's inputs straight to its three exponents.
    direct: Array
    #: From the inputs of a node, its left child and its right child to the hidden layer.
    convolution: Array
    #: From the hidden layer to the exponents.
    mixing: Array

    @classmethod
    def fit(cls, samples: Sequence[TrainingSample], caution: float) -> TreeModel:
        forest, true = _Forest(samples), np.array([sample.milliseconds for sample in samples])

        def loss(parameters: Array) -> tuple[float, Array]:
            model = cls._unpacked(parameters)
            hidden, costs = model._forward(forest)
            value, by_plan = robust_loss(forest.totals(costs), true)
            by_exponent = costs * by_plan[forest.owners, None]
            by_hidden = (by_exponent @ model.mixing.T) * (1 - hidden**2)
            gradients = forest.inputs.T @ by_exponent, forest.windows.T @ by_hidden, hidden.T @ by_exponent
            return value, np.concatenate([gradient.ravel() for gradient in gradients])

        direct, convolution, mixing = (np.zeros(shape) for shape in _SHAPES)
        convolution += np.random.default_rng(0).normal(0, 0.1, convolution.shape)
        start = np.concatenate([direct.ravel(), convolution.ravel(), mixing.ravel()])
        stiffness = np.full(len(start), _FIRM)
        is_loose = [name.startswith(("platform/", "kind/startup")) for name in FEATURES]
        stiffness[: direct.size] = np.repeat(np.where(is_loose, _LOOSE, _FIRM), 3)
        return cls._unpacked(minimize(loss, start, stiffness * caution, _STEPS))

    @classmethod
    def _unpacked(cls, parameters: Array) -> TreeModel:
        ends = np.cumsum([rows * columns for rows, columns in _SHAPES])[:-1]
        return cls(*(part.reshape(shape) for part, shape in zip(np.split(parameters, ends), _SHAPES)))

    def _forward(self, forest: _Forest) -> tuple[Array, Array]:
        hidden = np.tanh(forest.windows @ self.convolution)
        return hidden, forest.amounts * bounded_exp(forest.inputs @ self.direct + hidden @ self.mixing)


class _Forest:
    """The nodes of many plans, one after another."""

    def __init__(self, samples: Sequence[TrainingSample]) -> None:
        sizes = [len(sample.nodes) for sample in samples]
        self.owners = np.repeat(np.arange(len(samples)), sizes)
        values = np.array([features_of(node) for sample in samples for node in sample.nodes])
        self.amounts = values @ AMOUNTS
        self.inputs = sparse.csr_matrix(np.log1p(values) * SCALES)
        links = np.array([link for sample in samples for link in links_of(sample.nodes)])
        links = np.where(links > 0, links + (np.cumsum(sizes) - sizes)[self.owners, None], 0)
        padded = sparse.vstack([sparse.csr_matrix((1, len(FEATURES))), self.inputs], "csr")
        self.windows = sparse.hstack([padded[links[:, side]] for side in range(3)], "csr")

    def totals(self, costs: Array) -> Array:
        return np.bincount(self.owners, costs.sum(axis=1))
