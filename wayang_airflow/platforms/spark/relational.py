"""Column operators in Python: a shuffle by their keys, then the row engine's own work on each partition."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import ColumnKey
from wayang_airflow.platforms.rows.columns import ColumnValues
from wayang_airflow.platforms.rows.keys import bound_keys, freeze_all
from wayang_airflow.platforms.rows.relational import RELATIONAL_OPERATORS
from wayang_airflow.platforms.spark.exchange import Batches, Pair
from wayang_airflow.platforms.spark.keyed import by_key, detached, in_one
from wayang_airflow.platforms.spark.streams import Form, Stream, each


def run_relational(op: ops.Operator, *streams: Stream) -> Stream:
    types = [stream.type for stream in streams]
    work = partial(RELATIONAL_OPERATORS[type(op)], detached(op), *types)
    keys = [bound_keys(key, op, side) for side, key in enumerate(op.input_keys) if isinstance(key, ColumnKey)]
    if not keys:
        return in_one(op, streams[0].in_form(Form.LISTS), work)
    sides = [_keyed(op, stream, key) for stream, key in zip(streams, keys)]
    return by_key(op, sides, partial(_without_keys, work))


def _keyed(op: ops.Operator, stream: Stream, keys: Sequence[Expr]) -> Stream:
    return stream.in_form(Form.LISTS).then(each(_pairs, keys=ColumnValues(keys, stream.type, op.place)))


def _pairs(batch: list[Any], keys: ColumnValues) -> list[Pair]:
    return list(zip(freeze_all(list(zip(*keys(batch))) or [()] * len(batch)), batch))


def _without_keys(work: Callable[..., Batches], *sides: Batches) -> Batches:
    return work(*(([row for _, row in pairs] for pairs in side) for side in sides))
