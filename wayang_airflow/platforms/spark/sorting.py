"""A stable, distributed sort of Python elements, by ranges of a sample of their keys."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import Any

from wayang_airflow.plan.functions import Udf
from wayang_airflow.plan.operators import Sort
from wayang_airflow.platforms.rows.calls import UserFunction
from wayang_airflow.platforms.spark.exchange import Pair
from wayang_airflow.platforms.spark.keyed import combining, shuffled, with_keys
from wayang_airflow.platforms.spark.streams import Stream, each

_KEYS_PER_RANGE = 100


def sort(op: Sort, stream: Stream) -> Stream:
    blamed = UserFunction(Udf(None), op.place, op.id)
    descending = op.descending and isinstance(op.key, Udf)
    pairs = with_keys(op, stream)
    bounds: list[Any] = []
    if pairs.width > 1:
        pairs, counts = pairs.counted()
        if pairs.width > 1:
            step = max(1, sum(counts.values()) // (pairs.width * _KEYS_PER_RANGE))
            sample = pairs.then(each(_some_keys, step=step)).gather()
            with blamed.blame():
                sample.sort()
            bounds = [sample[len(sample) * part // pairs.width] for part in range(1, pairs.width)]
    addressed = pairs.then(each(_addressed, bounds=bounds, descending=descending, blamed=blamed))
    return shuffled(op, [addressed], len(bounds) + 1, combining(op))


def _some_keys(pairs: list[Pair], step: int) -> list[Any]:
    return [key for key, _ in pairs[::step]]


def _addressed(
    pairs: list[Pair], bounds: Sequence[Any], descending: bool, blamed: UserFunction
) -> list[tuple[int, Pair]]:
    with blamed.blame():
        ranges = [bisect.bisect_left(bounds, key) for key, _ in pairs]
    return [(len(bounds) - index if descending else index, pair) for index, pair in zip(ranges, pairs)]
