"""Learns the columns of Python rows from all of them, on the executors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from wayang_airflow.plan.operators import AsRecords
from wayang_airflow.plan.tabulation import RowLayout, Tabulator
from wayang_airflow.platforms.spark.streams import Form, Stream, each
from wayang_airflow.types.widening import conform

#: A batch's columns and what they were, as the only item of a list.
Tabulated = list[tuple[pa.RecordBatch, RowLayout]]


def discover(op: AsRecords, stream: Stream) -> tuple[Stream, int]:
    """The kept Records, and their number."""
    tabulator = Tabulator(op)
    return settle(stream.in_form(Form.LISTS).then(partial(_tabulated, tabulator)), tabulator, op.place)


def settle(stream: Stream, tabulator: Tabulator, place: str) -> tuple[Stream, int]:
    """Keeps a stream of `Tabulated`, and gives all its batches the same columns."""
    kept = stream.keep()
    seen = kept.then(_layouts).gather()
    type = tabulator.merge(layout for layout, _ in seen)
    stage = each(_conformed, schema=type.schema, place=place)
    return kept.then(stage, type=type, form=Form.ARROW, width=stream.width), sum(rows for _, rows in seen)


def _tabulated(tabulator: Tabulator, batches: Iterable[list[Any]]) -> Iterator[Tabulated]:
    return ([tabulator.tabulate(batch)] for batch in batches if batch)


def _layouts(batches: Iterable[Tabulated]) -> Iterator[list[tuple[RowLayout, int]]]:
    rows: dict[RowLayout, int] = {}
    for [(columns, layout)] in batches:
        rows[layout] = rows.get(layout, 0) + columns.num_rows
    yield list(rows.items())


def _conformed(tabulated: Tabulated, schema: pa.Schema, place: str) -> pa.RecordBatch:
    return conform(tabulated[0][0], schema, place)
