"""The position of each operator kind, platform, channel and conversion in an encoding.

These lists are a stored format: trained models depend on their order, so changing one needs a new
`outline.VERSION`. That is why they spell out platforms and channels, and do not ask which ones there are.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from wayang_airflow.core.errors import PlanError
from wayang_airflow.optimizer import outline
from wayang_airflow.optimizer.implementation import PlanImplementation
from wayang_airflow.optimizer.outline import Node
from wayang_airflow.platforms.base import platform_of

#: What a plugin adds shares this last position.
OTHER = "other"

PLATFORMS = ("local", "spark", "postgres", OTHER)
CHANNELS = ("local.rows", "local.arrow", "spark.rdd", "spark.dataset", "sql.query", OTHER)
OPERATORS = (
    *("read", "load_collection", "held", "map", "flat_map", "map_partitions", "filter", "reduce_by_key"),
    *("group_by_key", "sort", "join", "co_group", "count", "limit", "distinct", "union", "intersect"),
    *("cartesian", "sample", "zip_with_id", "as_records", "select", "with_columns", "aggregate"),
    *("join_records", "drop_duplicates", "sql", "custom", "check", "loop_head", "repeat", "collect", "write"),
    OTHER,
)
#: Operators that share the position of one that does like work, so that stored models keep their inputs.
ALIKE = {
    "explode": "flat_map",
    "unpivot": "flat_map",
    "unnest": "select",
    "pivot": "aggregate",
    "map_batches": "map_partitions",
    "map_groups": "group_by_key",
    "group_by_key + map": "aggregate",
    "window": "sort",
    "neighbours": "sort",
}
CONVERSIONS = (
    *(f"{source}>{target}" for source in CHANNELS[:4] for target in CHANNELS[:4] if source != target),
    "sql.query>local.arrow",
    OTHER,
)
NODE_KINDS = (outline.STARTUP, outline.CONVERSION, outline.SHARED, outline.FORK, *OPERATORS)


class OneHotMappings:
    """Says which position of an encoding stands for what.

    >>> OneHotMappings().get_platforms_mapping()["spark"]
    1
    """

    version = outline.VERSION

    @classmethod
    def get_instance(cls) -> OneHotMappings:
        return _INSTANCE

    def get_operator_mapping(self) -> Mapping[str, int]:
        own = _positions(OPERATORS)
        return own | {kind: own[like] for kind, like in ALIKE.items()}

    def get_platforms_mapping(self) -> Mapping[str, int]:
        return _positions(PLATFORMS)

    def get_channel_mapping(self) -> Mapping[str, int]:
        return _positions(CHANNELS)

    def get_conversion_mapping(self) -> Mapping[str, int]:
        return _positions(CONVERSIONS)


_INSTANCE = OneHotMappings()


def _positions(names: Sequence[str]) -> dict[str, int]:
    return {name: position for position, name in enumerate(names)}


def known(name: str, names: Sequence[str]) -> str:
    return name if name in names else ALIKE.get(name, OTHER)


def platform_of_node(node: Node) -> str:
    return known(platform_of(node.channel), PLATFORMS)


def nodes_of(plan: object) -> list[Node]:
    if not isinstance(plan, PlanImplementation):
        raise PlanError(
            f"An encoder takes a PlanImplementation, not {type(plan).__name__}. "
            "A cost model is given them: call the encoder from its get_estimate."
        )
    return outline.outline(plan)
