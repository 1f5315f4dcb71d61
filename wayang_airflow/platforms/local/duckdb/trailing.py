"""Windows that only look back: DuckDB sorts the rows, and NumPy runs along them.

That is less than half the work of DuckDB's own window, and holds no partition whole.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from wayang_airflow.expressions.nodes import Expr, Lit
from wayang_airflow.expressions.values import FLOAT64, INT64, type_of
from wayang_airflow.plan.operators import Window
from wayang_airflow.plan.windows import BoundWindow, operands_of
from wayang_airflow.platforms.rows.runs import key_changes
from wayang_airflow.sql import steps, windows
from wayang_airflow.sql.dialects.duckdb import DUCKDB
from wayang_airflow.sql.failures import data_error
from wayang_airflow.sql.relation import Relation
from wayang_airflow.types.arrays import arrow_buffer
from wayang_airflow.types.batches import gathered
from wayang_airflow.types.elements import ElementType
from wayang_airflow.types.numpy_arrays import as_array, as_filter, flags, numbers, taken

Transform = Callable[[Iterable[pa.RecordBatch]], Generator[pa.RecordBatch, None, None]]
#: Takes each batch in turn: its operand, and each row's place in its partition, from 0.
_Call = Callable[[pa.Array, np.ndarray], pa.Array]

# So many rows are worked on again with each batch.
_FURTHEST_BACK = 4096
# Enough to repay NumPy's calls, and little enough to stay in the processor's cache.
_PIECE_BYTES = 1 << 20


def trailing_window(
    op: Window, source: Relation, through: Callable[[Relation, Transform, ElementType], Relation]
) -> Relation | None:
    """None where only SQL will do. `through` passes a sorted relation's batches through Python."""
    bound = BoundWindow.of(op)
    calls, results = bound.split()
    computed = list(filter(None, (_computed(call, op) for call in calls)))
    if source.order or op.wants_first_rows or len(computed) < len(calls):
        return None
    passed = steps.leaves(source.type)
    operands = [next(iter(operands_of(call)), passed[0]) for call in calls]
    exprs = list(dict.fromkeys([*passed, *bound.partition, *operands]))
    order = [*((key, False) for key in bound.partition), *bound.order, *((key, False) for key in bound.ties)]
    rows = steps.sort(source, [key for key, _ in order], [down for _, down in order], op, DUCKDB)
    rows = steps.project(rows, exprs, steps.row_type(exprs), op, DUCKDB)
    type = windows.with_calls(source.type, calls)

    def transform(batches: Iterable[pa.RecordBatch]) -> Generator[pa.RecordBatch, None, None]:
        for batch, places in _with_places(batches, list(map(exprs.index, bound.partition))):
            added = [call(batch[exprs.index(operand)], places) for call, operand in zip(computed, operands)]
            yield pa.RecordBatch.from_arrays([*batch.columns[: len(passed)], *added], schema=type.schema)

    return windows.with_results(through(rows, transform, type), results, op, DUCKDB)


def _computed(call: Expr, op: Window) -> _Call | None:
    if call.function == "row_number":
        return lambda _, places: as_array(places + 1)
    if call.function == "shift":
        _, back, fill = call.args
        is_plain = isinstance(fill, Lit) and fill.value is None and 0 <= back.value <= _FURTHEST_BACK
        return _Shift(back.value) if is_plain else None
    if call.function != "trailing" or (call.args[1].value or 0) > _FURTHEST_BACK:
        return None
    total, operand = call.args[0].function, type_of(operands_of(call)[0])
    is_plain = operand == FLOAT64 or pa.types.is_signed_integer(operand)
    if total == "count" or (total in ("sum", "mean") and is_plain):
        return _Trailing(total, call.args[1].value, op)
    return None


def _with_places(
    batches: Iterable[pa.RecordBatch], keys: Sequence[int]
) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
    last, place = None, 0
    for batch in (
        b for table in gathered(batches, _PIECE_BYTES) for b in table.combine_chunks().to_batches()
    ):
        own = batch.select(keys)
        joined = pa.Table.from_batches([own[:1] if last is None else last, own])
        starts = key_changes(joined) - 1 if keys else np.empty(0, int)
        lengths = np.diff(starts, prepend=0, append=len(batch))
        places = np.arange(len(batch)) - np.repeat(np.append(-place, starts), lengths)
        last, place = own[-1:], places[-1] + 1
        yield batch, places


class _Shift:
    def __init__(self, back: int) -> None:
        self._back = back
        self._before: list[pa.Array] = []

    def __call__(self, values: pa.Array, places: np.ndarray) -> pa.Array:
        known = pa.concat_arrays([*self._before, values])
        self._before = [known[max(len(known) - self._back, 0) :]]
        rows = np.arange(len(known) - len(values), len(known))
        return taken(known, np.where(places >= self._back, rows - self._back, -1))


class _Trailing:
    """The count, sum or mean of each row and so many before it, or else all before it."""

    def __init__(self, total: str, preceding: int | None, op: Window) -> None:
        self._total, self._op = total, op
        self._counts, self._integers, self._floats = (_Sums(preceding) for _ in range(3))

    def __call__(self, values: pa.Array, places: np.ndarray) -> pa.Array:
        is_valid = flags(values.is_valid())
        counts = self._counts(is_valid.astype(np.int64), places)
        if self._total == "count":
            return as_array(counts)
        if values.type == FLOAT64:
            sums = self._floats(np.where(is_valid, numbers(values, "<f8"), 0), places)
        else:
            integers = np.where(is_valid, numbers(values.cast(INT64), "<i8"), 0)
            # Integers wrap around, so they are exact unless the total itself is too large. Floats tell that.
            exact, near = self._integers(integers, places), self._floats(integers.astype(float), places)
            fits = abs(near - exact) < 2.0**62
            if self._total == "sum" and not fits.all():
                error = data_error("overflow", self._op.place)
                error.operator_id = self._op.id
                raise error
            sums = exact if self._total == "sum" else np.where(fits, exact, near)
        results = sums if self._total == "sum" else sums / np.maximum(counts, 1)
        buffers = [as_filter(counts > 0).buffers()[1], arrow_buffer(results.tobytes())]
        return pa.Array.from_buffers(pa.from_numpy_dtype(results.dtype), len(results), buffers)


class _Sums:
    """Trailing sums, which go on from one batch to the next."""

    def __init__(self, preceding: int | None) -> None:
        self._preceding = preceding
        #: The last values, or with no bound their total.
        self._before: np.ndarray = np.empty(0, np.int64)

    def __call__(self, values: np.ndarray, places: np.ndarray) -> np.ndarray:
        carried = len(self._before)
        values = np.concatenate([self._before, values])
        places = np.concatenate([np.maximum(np.arange(-carried, 0) + places[0], 0), places])
        size = None if self._preceding is None else self._preceding + 1
        if values.dtype.kind == "f":
            sums = _by_doubling(values, places, size or 1 << int(min(places.max(), len(values))).bit_length())
        else:
            totals, ends = np.concatenate([[0], values.cumsum()]), np.arange(1, len(values) + 1)
            lengths = places + 1 if size is None else np.minimum(places + 1, size)
            sums = totals[1:] - totals[np.maximum(ends - lengths, 0)]
        self._before = sums[-1:] if size is None else values[max(len(values) - size + 1, 0) :]
        return sums[carried:]


def _by_doubling(values: np.ndarray, places: np.ndarray, size: int) -> np.ndarray:
    """Sums of `size` rows, from those of 1, 2, 4... To subtract totals would lose digits, and spread NaN."""

    def plus_earlier(sums: np.ndarray, earlier: np.ndarray, back: int) -> np.ndarray:
        sums = sums.copy()
        later = sums[back:]
        with np.errstate(all="ignore"):
            np.add(later, earlier[: len(later)], out=later, where=places[back:] >= back)
        return sums

    sums, covered, width = np.zeros_like(values), 0, 1
    while True:
        if size & width:
            sums, covered = plus_earlier(sums, values, covered), covered + width
        if covered == size:
            return sums
        values, width = plus_earlier(values, values, width), width * 2
