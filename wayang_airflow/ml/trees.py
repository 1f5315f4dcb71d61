"""A plan as a binary tree of vectors, and that tree as tensors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from wayang_airflow.core.errors import DataError, PlanError
from wayang_airflow.ml.mappings import (
    CHANNELS,
    NODE_KINDS,
    PLATFORMS,
    OneHotMappings,
    known,
    nodes_of,
    platform_of_node,
)
from wayang_airflow.optimizer import outline
from wayang_airflow.optimizer.implementation import PlanImplementation
from wayang_airflow.optimizer.outline import Node

NUMBERS = (
    "readers",
    "complexity",
    "input_rows",
    "output_rows",
    "columns",
    "rounds",
    "engine_ms",
    "function_ms",
)
FEATURES = (
    "present",
    *(f"kind/{kind}" for kind in NODE_KINDS),
    *(f"platform/{platform}" for platform in PLATFORMS),
    *(f"channel/{channel}" for channel in CHANNELS),
    *NUMBERS,
)
_POSITIONS = {name: position for position, name in enumerate(FEATURES)}


class TreeNode:
    """An operator, conversion or start-up, with its inputs as `left` and `right`.

    `encoded` is its vector, and `str()` the whole tree as an experience line holds it.

    >>> TreeNode.from_string("v1;load_collection,local.rows,,0,0,0,0,3,1,1,0,0").kind
    'load_collection'
    """

    def __init__(self, facts: Node) -> None:
        self._facts = facts
        self.kind = facts.kind
        self.encoded = features_of(facts)
        self.left: TreeNode | None = None
        self.right: TreeNode | None = None

    @classmethod
    def from_string(cls, text: str) -> TreeNode:
        try:
            return _tree(outline.from_text(text))
        except ValueError as error:
            raise DataError(f"Cannot read the encoded plan: {error}.") from None

    def is_leaf(self) -> bool:
        return self.left is None and self.right is None

    def __iter__(self) -> Iterator[TreeNode]:
        """Every node of the tree, in preorder."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += [child for child in (node.right, node.left) if child is not None]

    def __str__(self) -> str:
        return outline.to_text([node._facts for node in self])

    def __repr__(self) -> str:
        return f"<TreeNode: {self.kind}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TreeNode) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


class TreeEncoder:
    """Encodes a plan as a tree. `FEATURES` names each position of a node's vector.

    >>> TreeEncoder(OneHotMappings()).FEATURES[:2]
    ('present', 'kind/startup')
    """

    FEATURES = FEATURES

    def __init__(self, mappings: OneHotMappings | None = None) -> None:
        self.mappings = mappings or OneHotMappings.get_instance()

    def encode(self, plan: PlanImplementation) -> TreeNode:
        return _tree(nodes_of(plan))


class TreeTensors(NamedTuple):
    #: float32 [trees, nodes, features]. Node 0 is all zeros, and stands for a missing child.
    values: Any
    #: int64 [trees, nodes, 3]: the positions of each node, its left child and its right child.
    indexes: Any


class OrtTensorEncoder:
    """Turns a tree into the two tensors that a tree model takes.

    >>> values, indexes = OrtTensorEncoder.encode(TreeNode.from_string("v1;held,,,0,0,0,0,3,1,1,0,0"))
    >>> indexes.tolist()
    [[[0, 0, 0], [1, 0, 0]]]
    """

    @staticmethod
    def encode(tree: TreeNode) -> TreeTensors:
        if not isinstance(tree, TreeNode):
            raise PlanError(
                f"OrtTensorEncoder takes what TreeEncoder.encode gives, not {type(tree).__name__}."
            )
        return tensors_of([[node._facts for node in tree]])


def features_of(node: Node) -> list[float]:
    vector = [0.0] * (len(FEATURES) - len(NUMBERS))
    names = ["present", f"kind/{known(node.kind, NODE_KINDS)}"]
    if node.channel:
        names.append(f"platform/{platform_of_node(node)}")
    if node.channel and node.kind != outline.STARTUP:
        names.append(f"channel/{known(node.channel, CHANNELS)}")
    for name in names:
        vector[_POSITIONS[name]] = 1.0
    return vector + [getattr(node, name) for name in NUMBERS]


def links_of(nodes: Sequence[Node]) -> list[list[int]]:
    """Each node's own number, from 1, and its children's; 0 where it has none."""
    links = [[number, 0, 0] for number in range(1, len(nodes) + 1)]
    waiting: list[tuple[int, int]] = []
    for position, node in enumerate(nodes):
        if waiting:
            parent, side = waiting.pop()
            links[parent][side] = position + 1
        waiting += [(position, side) for side in range(int(node.children), 0, -1)]
    return links


def tensors_of(trees: Sequence[Sequence[Node]]) -> TreeTensors:
    """Smaller trees are padded with empty nodes."""
    shape = len(trees), max(map(len, trees)) + 1
    values = np.zeros((*shape, len(FEATURES)), np.float32)
    indexes = np.zeros((*shape, 3), np.int64)
    for number, nodes in enumerate(trees):
        values[number, 1 : len(nodes) + 1] = [features_of(node) for node in nodes]
        indexes[number, 1 : len(nodes) + 1] = links_of(nodes)
    return TreeTensors(values, indexes)


def _tree(nodes: Sequence[Node]) -> TreeNode:
    made = [TreeNode(node) for node in nodes]
    for number, *children in links_of(nodes):
        made[number - 1].left, made[number - 1].right = (made[c - 1] if c else None for c in children)
    return made[0]
