"""The rows that a refresh replaces: those with certain values in a few columns.

A region may hold more rows than changed. That is safe, since the same region is removed and computed again.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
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
        if self.has_null:
            parts.append(Call("is_null", (column,)))
        return _joined("or", parts or [Lit(False)])

    def _spans(self, days: list[date]) -> list[tuple[date, date]]:
        """Runs of days, each by its first and last. Past `_MOST_SPANS`, the smallest gaps are closed."""
        days = sorted(days)
        if not days:
            return []
        if self.is_range:
            return [(days[0], days[-1])]
        gaps = sorted(range(1, len(days)), key=lambda at: days[at - 1] - days[at])[: _MOST_SPANS - 1]
        starts = [0, *sorted(at for at in gaps if (days[at] - days[at - 1]).days > 1)]
        return [(days[start], days[end - 1]) for start, end in zip(starts, [*starts[1:], len(days)])]


#: The rows whose every column here has one of its values. With no column, all rows.
Region = Mapping[str, Values]


def mask(region: Region, batches: Iterable[pa.RecordBatch]) -> np.ndarray:
    """For each row, whether it is in the region."""
    masks = [np.zeros(0, bool)]
    for batch in batches:
        found = np.ones(batch.num_rows, bool)
        for name, values in region.items():
            found &= values.mask(batch[name] if name in batch.schema.names else pa.nulls(len(batch)), name)
        masks.append(found)
    return np.concatenate(masks)


def can_find(key: pa.DataType, stored: pa.DataType) -> bool:
    """Whether a target that stores a key in another type gives it back. A date does not give back text."""
    if pa.types.is_timestamp(key):
        return pa.types.is_timestamp(stored)
    if pa.types.is_integer(key) or pa.types.is_decimal(key):
        return pa.types.is_integer(stored) or pa.types.is_decimal(stored)
    return key == stored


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
        own = dict(sorted(wanted, key=lambda pair: pair[0]))
        inputs, exact = [], set()
        for side, source in enumerate(op.inputs):
            known = {name: origin for name, origin in origins(op, side).items() if name in own}
            passed = {o.column: own[name].as_days if o.is_day else own[name] for name, o in known.items()}
            inputs.append(restricted(source, frozenset(passed.items())))
            is_plain = len(op.inputs) == 1 and source.type.is_table and not isinstance(op, ops.Query)
            if is_plain and len(passed) == len(known):
                exact = {name for name, origin in known.items() if not origin.is_day}
        # Where the input was cut down to just these values, the output needs no filter.
        rest = {name: values for name, values in own.items() if name not in exact}
        if not (rest and op.type.is_table):
            return op.with_inputs(inputs)
        return ops.Filter(op.with_inputs(inputs), condition(rest, op), hints=_FILTER, inferred=op.type)

    return restricted(root, frozenset(region.items()))


def _between(column: Col, low: Any, high: Any) -> Expr:
    return Call("and", (Call("ge", (column, Lit(low))), Call("le", (column, Lit(high)))))


def _moments(span: tuple[date, date], arrow: pa.DataType) -> list[datetime]:
    return [
        datetime.combine(day, at, UTC if arrow.tz else None) for day, at in zip(span, (time.min, time.max))
    ]


def _joined(function: str, parts: Sequence[Expr]) -> Expr:
    return functools.reduce(lambda a, b: Call(function, (a, b)), parts)
