"""The process's ONNX sessions."""

from __future__ import annotations

import datetime
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from wayang_airflow.core.configuration import Configuration
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import ConfigurationError, PlanError, WayangError
from wayang_airflow.core.properties import learning
from wayang_airflow.execution.history.experience import append_line
from wayang_airflow.ml import vectors
from wayang_airflow.ml.model import TREE, VECTOR, Model
from wayang_airflow.optimizer.outline import Node
from wayang_airflow.storage.stores import locate

DEFAULT_MODEL = os.path.join(os.path.dirname(__file__), "default.onnx")

_LARGEST_MODEL = 256 << 20

# By URL, with the version of the file. No lock guards these, since a fork could inherit it held: two
# threads that race merely load a model twice.
_models: dict[str, tuple[object, Model]] = {}
_instances: dict[tuple[str, str | None], OrtMLModel] = {}


def load_model(env: JobEnvironment) -> Model:
    """The model that the properties name. One that has been replaced since the last call is read again."""
    location = locate(learning.MODEL_FILE.read(env.configuration) or DEFAULT_MODEL, env)
    file = location.store.stat(location.key)
    if file is None or file.size > _LARGEST_MODEL:
        problem = "does not exist" if file is None else f"is larger than {_LARGEST_MODEL >> 20} MiB"
        raise ConfigurationError(
            f"The cost model {location.url} {problem}. Correct {learning.MODEL_FILE.key}, "
            "train one with `wayang train`, or unset the property to use the built-in model."
        )
    known = _models.get(location.url)
    if known is None or file.version is None or known[0] != file.version:
        known = _models[location.url] = file.version, Model(file.read(0, file.size), location.url)
    return known[1]


def infer(model: Model, form: str, plans: Sequence[Sequence[Node]], env: JobEnvironment) -> list[float]:
    return _logged(lambda: model.milliseconds(form, plans), form, env)


class OrtMLModel:
    """The ONNX model that `wayang.ml.model.file` names, or the built-in one.

    >>> OrtMLModel.get_instance(Configuration()).run_model([0] * len(vectors.FEATURES)) > 0
    True
    """

    def __init__(self, model: Model, env: JobEnvironment) -> None:
        self._model, self._env = model, env

    @classmethod
    def get_instance(cls, configuration: Configuration | Mapping[str, Any] | None = None) -> OrtMLModel:
        """The same object for the same settings, until its file changes or its session is closed."""
        env = JobEnvironment(Configuration(configuration))
        model = load_model(env)
        key = model.name, learning.OPTIMIZATIONS_FILE.read(env.configuration)
        known = _instances.get(key)
        if known is None or known._model is not model:
            known = _instances[key] = cls(model, env)
        return known

    def run_model(self, encoded: Any, indexes: Any = None) -> float:
        """Milliseconds for a vector from `OneHotEncoder`, or for the tensors from `OrtTensorEncoder`."""
        form, tensors = _as_tensors(encoded if indexes is None else (encoded, indexes))
        return _logged(lambda: self._model.run(form, tensors), form, self._env)[0]

    def close_session(self) -> None:
        """Free the session. Whoever uses the model next opens another."""
        self._model.close()
        _models.pop(self._model.name, None)


def _as_tensors(encoded: Any) -> tuple[str, list[Any]]:
    is_tree = isinstance(encoded, tuple | list) and len(encoded) == 2 and not np.isscalar(encoded[0])
    try:
        tensors = [np.asarray(tensor, "float64") for tensor in (encoded if is_tree else [encoded])]
    except (TypeError, ValueError):
        tensors = []
    if is_tree and tensors and all(tensor.ndim == 3 and len(tensor) == 1 for tensor in tensors):
        return TREE, tensors
    if not is_tree and tensors and tensors[0].size == len(vectors.FEATURES):
        return VECTOR, [tensors[0].reshape(1, -1)]
    raise PlanError(
        f"run_model takes the {len(vectors.FEATURES)} numbers from OneHotEncoder.encode, "
        "or the two tensors from OrtTensorEncoder.encode."
    )


def _logged(inference: Callable[[], list[float]], form: str, env: JobEnvironment) -> list[float]:
    started = time.perf_counter()
    found = inference()
    milliseconds = (time.perf_counter() - started) * 1000
    if url := learning.OPTIMIZATIONS_FILE.read(env.configuration):
        now = datetime.datetime.now(datetime.UTC)
        try:
            append_line(url, f"{now:%Y-%m-%dT%H:%M:%SZ} {form} {len(found)} {milliseconds:.3f}", env)
        except WayangError as error:
            env.warn(f"An inference was not logged: {error} See {learning.OPTIMIZATIONS_FILE.key}.")
    return found
