"""The Window operator over Python rows. Each row travels as a pair, behind its place in the input."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, repeat
from operator import itemgetter
from typing import Any

from wayang_airflow.core.errors import LimitError
from wayang_airflow.expressions.functions.reference import Failure, order_key, sorted_by
from wayang_airflow.expressions.functions.registry import FUNCTIONS
from wayang_airflow.expressions.nodes import Expr, describe
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import ColumnKey, Udf
from wayang_airflow.plan.windows import BoundWindow, operands_of
from wayang_airflow.platforms.rows import keyed
from wayang_airflow.platforms.rows.evaluation import Row, compile_expression, compile_operand, compile_row
from wayang_airflow.platforms.rows.keys import Keyer
from wayang_airflow.platforms.rows.spill import Budget, Keyed, take_within
from wayang_airflow.sql.failures import data_error
from wayang_airflow.types.batches import Batch, batched
from wayang_airflow.types.codec import builder, item_rows
from wayang_airflow.types.elements import OBJECT, Composite


def run_window(op: ops.Window, batches: Iterable[Batch], budget: Budget) -> Iterator[Batch]:
    pairs = combine(op, with_keys(op, batched(enumerate(chain.from_iterable(batches)))), budget)
    if op.ordered:
        pairs = keyed.run_keyed(by_place(op), [pairs], budget)
    yield from map(without_places, pairs)


def with_keys(op: ops.Window, batches: Iterable[Batch]) -> Iterator[Keyed]:
    keyer = Keyer(ColumnKey(op.partition_by), op)
    return ((keyer.keys(without_places(pairs)) or [()] * len(pairs), pairs) for pairs in batches)


def combine(op: ops.Window, batches: Iterator[Keyed], budget: Budget) -> Iterator[Batch]:
    """All of a partition must be among `batches`."""
    return batched(chain.from_iterable(map(_Windowing(op), _partitions(op, batches, budget))))


def by_place(op: ops.Window) -> ops.Sort:
    """The sort that gives pairs their first order again."""
    pairs = ops.Held({}, 0, inferred=OBJECT)
    return ops.Sort(pairs, Udf(itemgetter(0)), id=op.id, hints=op.hints, inferred=OBJECT, ordered=True)


def without_places(pairs: Batch) -> Batch:
    return [element for _, element in pairs]


def _partitions(op: ops.Window, batches: Iterator[Keyed], budget: Budget) -> Iterator[Batch]:
    for [part] in keyed.parts([batches], budget):
        held, fits = take_within(iter(part), budget)
        if not fits:
            [(key, count)] = Counter(chain.from_iterable(keys for keys, _ in held)).most_common(1)
            raise LimitError(
                f"One partition of over({', '.join(map(describe, op.partition_by))}) has {count:,} rows, "
                f"more than Python can hold in {budget.memory >> 20} MB ({op.place}). Partition by more "
                "columns, or, on the local platform, raise wayang.local.memory."
            ).about(key)
        yield from keyed.groups(held).values()


class _Windowing:
    """Computes the new columns of one partition at a time."""

    def __init__(self, op: ops.Window) -> None:
        assert isinstance(op.source.type, Composite) and isinstance(op.type, Composite)
        bound, self._type, self._place = BoundWindow.of(op), op.source.type, op.place
        calls, results = bound.split()
        keys = [*(key for key, _ in bound.order), *bound.ties]
        self._descending = [down for _, down in bound.order] + [False] * len(bound.ties)
        self._keys_of, self._peer_keys = compile_row(keys, self._type.names, op.place), len(bound.order)
        self._calls = [self._compiled(call) for call in calls]
        self._results_of = compile_row(results, [f"a{index}" for index in range(len(calls))], op.place)
        self._build = builder(op.type)

    def __call__(self, pairs: Batch) -> Iterator[tuple[Any, Any]]:
        rows = item_rows(without_places(pairs), self._type)
        entries = [(*self._keys_of(row), place, row) for (place, _), row in zip(pairs, rows)]
        entries = sorted_by(entries, self._descending)
        in_order = [entry[-1] for entry in entries]
        keys = [order_key(entry[: self._peer_keys]) for entry in entries]
        try:
            columns = [list(compute(keys, in_order)) for compute in self._calls]
        except Failure as failure:
            raise data_error(failure.cause, self._place) from None
        for (*_, place, row), values in zip(entries, zip(*columns)):
            yield place, self._build((*row, *self._results_of(values)))

    def _compiled(self, call: Expr) -> Callable[[Sequence[Any], Sequence[Row]], Iterable[Any]]:
        function, names = FUNCTIONS[call.function], self._type.names
        reference = function.reference(call)
        if function.is_aggregate:
            read = compile_operand(call, names, self._place)
            return lambda _, rows: repeat(
                reference.result(reference.with_values(None, map(read, rows))), len(rows)
            )
        readers = [compile_expression(operand, names, self._place) for operand in operands_of(call)]
        return lambda keys, rows: reference(keys, *(list(map(read, rows)) for read in readers))
