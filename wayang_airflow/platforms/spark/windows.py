"""A Window in Python: a shuffle by its keys, then the row engine's work, and a sort if it had an order."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from wayang_airflow.plan import operators as ops
from wayang_airflow.platforms.rows import windows as rows
from wayang_airflow.platforms.spark import keyed, positions, sorting
from wayang_airflow.platforms.spark.exchange import Batches, Pair
from wayang_airflow.platforms.spark.streams import Form, Stream, each
from wayang_airflow.types.elements import OBJECT


def run_window(op: ops.Window, stream: Stream) -> Stream:
    stream, alone = stream.in_form(Form.LISTS), keyed.detached(op)
    by_place = rows.by_place(alone)
    if op.ordered:
        placed = positions.zip_with_id(ops.ZipWithId(by_place.source, inferred=OBJECT), stream)
    else:
        placed = stream.then(each(_unplaced), type=OBJECT)
    pairs = keyed.by_key(by_place, [placed.then(partial(_with_keys, alone))], partial(_combine, alone))
    if op.ordered:
        pairs = sorting.sort(by_place, pairs)
    return pairs.then(each(rows.without_places), type=op.type)


def _unplaced(batch: list[Any]) -> list[tuple[None, Any]]:
    return [(None, element) for element in batch]


def _with_keys(op: ops.Window, batches: Batches) -> Iterator[list[Pair]]:
    return (list(zip(keys, batch)) for keys, batch in rows.with_keys(op, batches))


def _combine(op: ops.Window, batches: Iterator[list[Pair]]) -> Batches:
    return rows.combine(op, keyed.unzipped(batches), keyed.BUDGET)
