"""One ONNX model: checks that it fits our encodings, and runs it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from wayang_airflow.core.errors import ConfigurationError
from wayang_airflow.core.extras import require
from wayang_airflow.ml import trees, vectors
from wayang_airflow.ml.domain import Domain
from wayang_airflow.optimizer import outline
from wayang_airflow.optimizer.outline import Node

VECTOR, TREE = "vector", "tree"
#: Optional keys of a model's metadata.
ENCODING_KEY, DOMAIN_KEY, JOBS_KEY = "wayang.encoding", "wayang.domain", "wayang.jobs"

_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64", "tensor(int64)": "int64"}
#: The rank and the last dimension of each input.
_INPUT_SHAPES = {VECTOR: [(2, len(vectors.FEATURES))], TREE: [(3, len(trees.FEATURES)), (3, 3)]}
_LAYOUTS = (
    f"one input [plans, {len(vectors.FEATURES)}] for the vector form, or the inputs "
    f"[plans, nodes, {len(trees.FEATURES)}] and [plans, nodes, 3] for the tree form"
)


class Model:
    """A file holds the vector form, the tree form, or both: then the vector's input and output come first."""

    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        self._content = content
        self._opened: tuple[int, Any] | None = None
        session = self._session()
        self._inputs, self._outputs = session.get_inputs(), [output.name for output in session.get_outputs()]
        self.forms = {1: (VECTOR,), 2: (TREE,), 3: (VECTOR, TREE)}.get(len(self._inputs), ())
        self._check_layout()
        metadata = session.get_modelmeta().custom_metadata_map
        if metadata.get(ENCODING_KEY, outline.VERSION) != outline.VERSION:
            raise self.unfit(
                f"it was trained on encoding {metadata[ENCODING_KEY]}, and ours is {outline.VERSION}"
            )
        #: The digests of the jobs that it was trained on.
        self.jobs = frozenset(metadata.get(JOBS_KEY, "").split())
        try:
            self.domain = Domain.from_json(metadata[DOMAIN_KEY]) if DOMAIN_KEY in metadata else None
        except ValueError as error:
            raise self.unfit(str(error)) from None

    def require(self, form: str) -> None:
        if form not in self.forms:
            fitting = "MLCost" if form == TREE else "DefaultPointwiseCost"
            raise self.unfit(f"it has no {form} form, and so goes with {fitting}")

    def why_outside(self, nodes: Sequence[Node]) -> str | None:
        return self.domain.why_outside(nodes) if self.domain else None

    def milliseconds(self, form: str, plans: Sequence[Sequence[Node]]) -> list[float]:
        if form == TREE:
            return self.run(form, trees.tensors_of(plans))
        return self.run(form, [np.array([vectors.vector_of(nodes) for nodes in plans])])

    def run(self, form: str, tensors: Sequence[Any]) -> list[float]:
        """One number for each plan of the batch."""
        self.require(form)
        count = len(tensors[0])
        if count > 1 and any(tensor.shape[0] == 1 for tensor in self._inputs):
            return [self.run(form, [tensor[i : i + 1] for tensor in tensors])[0] for i in range(count)]
        if len(self.forms) == 2:
            tensors = self._with_other_form(form, tensors)
        feed = {
            wanted.name: given.astype(_TYPES[wanted.type]) for wanted, given in zip(self._inputs, tensors)
        }
        try:
            [output] = self._session().run([self._outputs[self.forms.index(form)]], feed)
            found = np.asarray(output, "float64").reshape(-1)
        except Exception as error:  # onnxruntime's errors share no base of their own
            raise self.unfit(f"it failed to run ({_first_line(error)})") from error
        if len(found) != count:
            raise self.unfit(f"it gave {len(found)} numbers for {count} plans, not one for each")
        if wrong := [number for number in found.tolist() if not 0 <= number < float("inf")]:
            raise self.unfit(f"it gave {wrong[0]}, which is no number of milliseconds")
        return found.tolist()

    def close(self) -> None:
        self._opened = None

    def unfit(self, reason: str) -> ConfigurationError:
        return ConfigurationError(
            f"Cannot use the cost model {self.name}: {reason}. Train one with `wayang train`, "
            "or unset wayang.ml.model.file to use the built-in one."
        )

    def _session(self) -> Any:
        opened = self._opened
        if opened is None or opened[0] != os.getpid():
            opened = self._opened = os.getpid(), self._open()
        return opened[1]

    def _open(self) -> Any:
        runtime = require("onnxruntime", "ml", "An ONNX cost model")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        # With no threads of its own, a session gives the same answer each time, and a fork loses nothing.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.use_deterministic_compute = True
        options.log_severity_level = 4
        try:
            return runtime.InferenceSession(self._content, options, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise self.unfit(f"it is damaged, or not an ONNX model ({_first_line(error)})") from error

    def _check_layout(self) -> None:
        wanted = [shape for form in self.forms for shape in _INPUT_SHAPES[form]]

        def fits(tensor: Any, rank: int, width: int) -> bool:
            is_any_width = len(tensor.shape) == rank and not isinstance(tensor.shape[-1], int)
            return tensor.type in _TYPES and (is_any_width or tensor.shape[rank - 1 :] == [width])

        if not wanted or not all(fits(tensor, *layout) for tensor, layout in zip(self._inputs, wanted)):
            found = ", ".join(f"{tensor.type} {tensor.shape}" for tensor in self._inputs) or "nothing"
            raise self.unfit(f"it takes {found}, which does not match the encoding: {_LAYOUTS}")
        if len(self._outputs) < len(self.forms):
            raise self.unfit("it needs one output for each of its forms")

    def _with_other_form(self, form: str, tensors: Sequence[Any]) -> list[Any]:
        """The runtime wants every input, even those that the output asked for does not use."""
        count = len(tensors[0])
        if form == TREE:
            return [np.zeros((count, len(vectors.FEATURES))), *tensors]
        return [*tensors, np.zeros((count, 1, len(trees.FEATURES))), np.zeros((count, 1, 3))]


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]
