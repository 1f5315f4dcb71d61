"""Column operators in Python: a shuffle by their keys, then the row engine's own work on each partition."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from wayang_airflow.expressions.binding.binder import bind, bind_keys
from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.plan import operators as ops
from wayang_airflow.platforms.rows import relational
from wayang_airflow.platforms.rows.columns import ColumnValues
from wayang_airflow.platforms.rows.keys import freeze_all
from wayang_airflow.platforms.spark.exchange import Batches, Pair
from wayang_airflow.platforms.spark.keyed import by_key, detached, in_one
from wayang_airflow.platforms.spark.streams import Form, Stream, each


def aggregate(op: ops.Aggregate, stream: Stream) -> Stream:
    work = partial(relational.aggregate, detached(op), stream.type)
    if not op.keys:
        return in_one(op, stream.in_form(Form.LISTS), work)
    keys = [bind(expr, stream.type, op.place) for _, expr in op.keys]
    return by_key(op, [_keyed(op, stream, keys)], partial(_without_keys, work))


def drop_duplicates(op: ops.DropDuplicates, stream: Stream) -> Stream:
    work = partial(relational.drop_duplicates, detached(op), stream.type)
    keys = [bind(expr, stream.type, op.place) for expr in op.keys]
    return by_key(op, [_keyed(op, stream, keys)], partial(_without_keys, work))


def join_records(op: ops.JoinRecords, left: Stream, right: Stream) -> Stream:
    keys = bind_keys(op.left_on, left.type, op.right_on, right.type, op.place)
    work = partial(relational.join_records, detached(op), left.type, right.type)
    sides = [_keyed(op, side, exprs) for side, exprs in zip((left, right), keys)]
    return by_key(op, sides, partial(_without_keys, work))


def _keyed(op: ops.Operator, stream: Stream, keys: Sequence[Expr]) -> Stream:
    return stream.in_form(Form.LISTS).then(each(_pairs, keys=ColumnValues(keys, stream.type, op.place)))


def _pairs(batch: list[Any], keys: ColumnValues) -> list[Pair]:
    return list(zip(freeze_all(list(zip(*keys(batch))) or [()] * len(batch)), batch))


def _without_keys(work: Callable[..., Batches], *sides: Batches) -> Batches:
    return work(*(([row for _, row in pairs] for pairs in side) for side in sides))
