"""Functions that get only some of their columns. The others pass through the executors as Arrow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa

from wayang_airflow.plan import operators as ops
from wayang_airflow.platforms.rows.narrow import NarrowCall, Typed, as_type, type_of_all
from wayang_airflow.platforms.spark.keyed import with_function
from wayang_airflow.platforms.spark.operators import run_in_python, spread
from wayang_airflow.platforms.spark.streams import Form, Stream
from wayang_airflow.types.elements import OBJECT, ElementType


def run(op: ops.Operator, stream: Stream) -> Stream:
    if stream.form is Form.LISTS:  # all columns are Python objects already
        return run_in_python(op, [stream])
    return with_function(spread(op, stream).in_form(Form.ARROW), NarrowCall(op), op, type=op.type)


def discover(op: ops.Map, stream: Stream) -> tuple[Stream, int]:
    """The kept results, and their number."""
    parts = partial(_parts, NarrowCall(op))
    kept = with_function(spread(op, stream).in_form(Form.ARROW), parts, op, form=Form.LISTS).keep()
    seen = kept.then(_rows_by_type).gather()
    type = type_of_all(own for own, _ in seen)
    form = Form.LISTS if type == OBJECT else Form.ARROW
    settled = kept.then(partial(_as_type, type), type=type, form=form, width=stream.width)
    return settled, sum(rows for _, rows in seen)


def _parts(call: NarrowCall, batches: Iterable[pa.RecordBatch]) -> Iterator[list[Typed]]:
    return ([part] for part in call.typed(batches))


def _rows_by_type(parts: Iterable[list[Typed]]) -> Iterator[list[tuple[ElementType, int]]]:
    rows: Counter[ElementType] = Counter()
    for [(results, type)] in parts:
        rows[type] += len(results)
    yield list(rows.items())


def _as_type(type: ElementType, parts: Iterable[list[Typed]]) -> Iterator[object]:
    return (as_type(part, type) for [part] in parts)
