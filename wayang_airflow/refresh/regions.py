"""The rows that a refresh replaces: those with certain values in a few columns.

A region may hold more rows than changed. That is safe, since the same region is removed and computed again.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.expressions.nodes import Call, Choices, Col, Expr, Lit
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.operators import Hints, Operator
from wayang_airflow.refresh.lineage import origins
from wayang_airflow.types.fitting import fit
from wayang_airflow.types.numpy_arrays import flags

# More values than this are known only by their least and greatest.
_MOST_LISTED = 10_000
_MOST_SPANS = 32
_FILTER = Hints(origin="the refresh", name="touched rows")


@dataclass(frozen=True, eq=False)
class Values:
    """Those of one column."""

    #: Without NULL: each of them or, for a range, its two ends.
    array: pa.Array
    has_null: bool
    is_range: bool = False
    #: Whether they are days, and the column holds timestamps.
    are_days: bool = False

    @classmethod
    def of(cls, values: pa.ChunkedArray) -> Values:
        distinct = pc.unique(values).drop_null()
        if len(distinct) <= _MOST_LISTED:
            return cls(distinct, values.null_count > 0)
        ends = [pa.repeat(end, 1) for end in pc.min_max(distinct).values()]
        return cls(pa.concat_arrays(ends), values.null_count > 0, is_range=True)

    @functools.cached_property
    def as_days(self) -> Values:
        return Values(self.array, self.has_null, self.is_range, are_days=True)

    def mask(self, column: pa.Array, name: str) -> np.ndarray:
        """A target may hold the column in a wider type than the plan's."""
        column = fit(column, self.array.type, name, "the refresh")
        if self.is_range:
            within = pc.and_(pc.greater_equal(column, self.array[0]), pc.less_equal(column, self.array[1]))
            found = flags(pc.and_kleene(within, column.is_valid()))
        else:
            found = flags(pc.is_in(column, value_set=self.array))
        return found | flags(column.is_null()) if self.has_null else found

    def condition(self, name: str, arrow: pa.DataType) -> Expr:
        """It is never NULL where it should be false."""
        column, values = Col(name), self.array.to_pylist()
        if self.are_days:
            parts = [_between(column, *_moments(span, arrow)) for span in self._spans(values)]
        elif self.is_range:
            parts = [_between(column, *values)]
        else:
            parts = [Call("is_in", (column, Lit(Choices(values))))] if values else []
        return _joined("or", [*parts, *[Call("is_null", (column,))] * self.has_null] or [Lit(False)])

    def _spans(self, days: list[date]) -> list[tuple[date, date]]:
        """They may take in some more days."""
        days = sorted(days)
        if self.is_range or not days:
            return [(days[0], days[-1])] if days else []
        gaps = sorted(range(1, len(days)), key=lambda at: days[at - 1] - days[at])[: _MOST_SPANS - 1]
        starts = [0, *sorted(at for at in gaps if (days[at] - days[at - 1]).days > 1)]
        return [(days[start], days[end - 1]) for start, end in zip(starts, [*starts[1:], len(days)])]


#: The rows whose every column here has one of its values. With no column, all rows.
Region = Mapping[str, Values]


def mask(region: Region, rows: pa.RecordBatch | pa.Table) -> np.ndarray:
    if isinstance(rows, pa.Table):
        return np.concatenate([np.zeros(0, bool), *(mask(region, batch) for batch in rows.to_batches())])
    found = np.ones(rows.num_rows, bool)
    for name, values in region.items():
        found &= values.mask(rows[name] if name in rows.schema.names else pa.nulls(rows.num_rows), name)
    return found


def condition(region: Region, of: Operator) -> Expr:
    parts = [values.condition(name, of.type.leaves[name].arrow) for name, values in region.items()]
    return _joined("and", parts or [Lit(True)])


def outside(op: Operator, region: Region) -> Operator:
    inside = Call("coalesce", (condition(region, op), Lit(False)))
    return ops.Filter(op, Call("not", (inside,)), hints=Hints(origin=_FILTER.origin, name="untouched rows"))


def inside(root: Operator, region: Region) -> Operator:
    """Just those rows of a plan, with the region pushed as far towards the sources as it holds.

    Where the elements are no Records there may be others too, though only whole keys.
    """

    @functools.cache
    def restricted(op: Operator, wanted: frozenset[tuple[str, Values]]) -> Operator:
        if not wanted:
            return op
        if isinstance(op, ops.Check):  # the rows that are new to it have been checked
            return restricted(op.source, wanted)
        own, inputs, left = dict(sorted(wanted, key=lambda pair: pair[0])), [], set()
        for side, source in enumerate(op.inputs):
            known = {name: origin for name, origin in origins(op, side).items() if name in own}
            passed = {o.column: own[name].as_days if o.is_day else own[name] for name, o in known.items()}
            inputs.append(restricted(source, frozenset(passed.items())))
            is_exact = source.type.is_table and len(passed) == len(known) and len(op.inputs) == 1
            is_exact &= not isinstance(op, ops.Query)
            left |= {name for name in own if not is_exact or name not in known or known[name].is_day}
        new = op.with_upstream([*inputs, *op.upstream[len(inputs) :]])
        rest = {name: values for name, values in own.items() if name in left or not inputs}
        if not (rest and op.type.is_table):
            return new
        return ops.Filter(new, condition(rest, op), hints=_FILTER, inferred=op.type)

    return restricted(root, frozenset(region.items()))


def _between(column: Col, low: Any, high: Any) -> Expr:
    return Call("and", (Call("ge", (column, Lit(low))), Call("le", (column, Lit(high)))))


def _moments(span: tuple[date, date], arrow: pa.DataType) -> list[datetime]:
    return [
        datetime.combine(day, at, UTC if arrow.tz else None) for day, at in zip(span, (time.min, time.max))
    ]


def _joined(function: str, parts: Sequence[Expr]) -> Expr:
    return functools.reduce(lambda a, b: Call(function, (a, b)), parts)
