"""Column operators over Python rows, in memory. Each takes and gives batches of elements."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from wayang_airflow.expressions.binder import bind, bind_keys, split_aggregates
from wayang_airflow.expressions.casts import cast
from wayang_airflow.expressions.functions.reference import Failure, order_key
from wayang_airflow.expressions.functions.registry import FUNCTIONS
from wayang_airflow.expressions.nodes import Call, Col, Expr
from wayang_airflow.plan.joins import joined_columns
from wayang_airflow.plan.operators import Aggregate, DropDuplicates, JoinRecords, Neighbours, Operator
from wayang_airflow.platforms.rows.evaluation import Row, compile_operand, compile_row
from wayang_airflow.sql.failures import data_error
from wayang_airflow.types.batches import Batch, batched
from wayang_airflow.types.codec import builder, item_rows
from wayang_airflow.types.elements import Composite, ElementType


def aggregate(op: Aggregate, input_type: ElementType, batches: Iterable[Batch]) -> Iterator[Batch]:
    names = list(input_type.leaves)
    key_of = _evaluator([bind(expr, input_type, op.place) for _, expr in op.keys], names, op)
    calls, results = split_aggregates(
        [bind(e, input_type, op.place, aggregates=True) for _, e in op.aggregates]
    )
    inputs = [compile_operand(call, names, op.place) for call in calls]
    totals = [FUNCTIONS[call.function].reference(call) for call in calls]
    groups: dict[Row, tuple[Row, list[Any]]] = {} if op.keys else {(): ((), [None] * len(calls))}
    for batch in batches:
        members = defaultdict(list)
        for row in _rows(batch, input_type):
            key = key_of(row)
            members[same := _hashable(key)].append(row)
            if same not in groups:
                groups[same] = key, [None] * len(calls)
        for same, rows in members.items():
            states = groups[same][1]
            for index, (read, total) in enumerate(zip(inputs, totals)):
                states[index] = total.with_values(states[index], map(read, rows))
    result_of = _evaluator(results, [f"a{index}" for index in range(len(calls))], op)

    def finish(key: Row, states: list[Any]) -> Row:
        try:
            values = tuple(total.result(state) for total, state in zip(totals, states))
        except Failure as failure:
            raise data_error(failure.cause, op.place) from None
        return key + result_of(values)

    yield from _elements((finish(*group) for group in groups.values()), op.type)


def join_records(
    op: JoinRecords,
    left_type: ElementType,
    right_type: ElementType,
    left_batches: Iterable[Batch],
    right_batches: Iterable[Batch],
) -> Iterator[Batch]:
    """Holds the right side, and streams the left."""
    left_on, right_on = bind_keys(op.left_on, left_type, op.right_on, right_type, op.place)
    left_key = _evaluator(left_on, list(left_type.leaves), op)
    right_key = _evaluator(right_on, list(right_type.leaves), op)
    no_left, no_right = (None,) * len(left_type.leaves), (None,) * len(right_type.leaves)

    def pairs() -> Iterator[Row]:
        # Rows with a NULL in their key are under None, which is never looked up.
        held: dict[Row | None, list[Row]] = defaultdict(list)
        for batch in right_batches:
            for row in _rows(batch, right_type):
                key = right_key(row)
                held[None if None in key else _hashable(key)].append(row)
        matched = set()
        for batch in left_batches:
            for row in _rows(batch, left_type):
                partners = held.get(same := _hashable(left_key(row)), ())
                if op.how in ("semi", "anti"):
                    if bool(partners) == (op.how == "semi"):
                        yield row + no_right
                elif partners:
                    matched.add(same)
                    yield from (row + partner for partner in partners)
                elif op.how in ("left", "full"):
                    yield row + no_right
        if op.how in ("right", "full"):
            yield from (no_left + row for same, rows in held.items() if same not in matched for row in rows)

    yield from _elements(map(_joined_row(op, left_type, right_type), pairs()), op.type)


def drop_duplicates(op: DropDuplicates, input_type: ElementType, batches: Iterable[Batch]) -> Iterator[Batch]:
    names = list(input_type.leaves)
    key_of = _evaluator([bind(expr, input_type, op.place) for expr in op.keys], names, op)
    merit_of = _evaluator([bind(expr, input_type, op.place) for expr in op.keep_max], names, op)
    best: dict[Row, tuple[Row, Row]] = {}
    for batch in batches:
        for row in _rows(batch, input_type):
            key = _hashable(key_of(row))
            rank = tuple((-1,) if value is None else order_key(value) for value in merit_of(row) + row)
            if key not in best or rank > best[key][0]:
                best[key] = rank, row
    yield from _elements((row for _, row in best.values()), op.type)


def neighbours(
    op: Neighbours,
    left_type: ElementType,
    right_type: ElementType,
    left_batches: Iterable[Batch],
    right_batches: Iterable[Batch],
) -> Iterator[Batch]:
    """Holds the right side's keys, and streams the left."""
    left_on, right_on = bind_keys(op.keys(0), left_type, op.keys(1), right_type, op.place)
    left_key = _evaluator(left_on, list(left_type.leaves), op)
    right_key = _evaluator(right_on, list(right_type.leaves), op)
    offers: dict[Row, list[Any]] = defaultdict(list)
    for batch in right_batches:
        for key in map(right_key, _rows(batch, right_type)):
            if key[-1] is not None:
                offers[_hashable(key[:-1])].append(key[-1])
    for values in offers.values():
        values.sort(key=order_key)

    def nearest(key: Row, direction: str) -> Any:
        values = [] if key[-1] is None else offers.get(_hashable(key[:-1]), [])
        search, step = (bisect_right, -1) if direction == "backward" else (bisect_left, 0)
        at = search(values, order_key(key[-1]), key=order_key) + step
        return values[at] if 0 <= at < len(values) else None

    rows = (row for batch in left_batches for row in _rows(batch, left_type))
    found = ((*row, *(nearest(left_key(row), way) for _, way in op.found)) for row in rows)
    yield from _elements(found, op.type)


#: Each takes the operator, its inputs' types, then their batches. Spark shuffles by key first.
RELATIONAL_OPERATORS: dict[type, Callable[..., Iterator[Batch]]] = {
    Aggregate: aggregate,
    JoinRecords: join_records,
    Neighbours: neighbours,
    DropDuplicates: drop_duplicates,
}


def _joined_row(op: JoinRecords, left_type: ElementType, right_type: ElementType) -> Callable[[Row], Row]:
    """From a left row followed by a right one, to the join's columns."""
    ours = {name: Col(f"left {name}", leaf.arrow) for name, leaf in left_type.leaves.items()}
    theirs = {name: Col(f"right {name}", leaf.arrow) for name, leaf in right_type.leaves.items()}
    exprs = []
    for column, field in zip(joined_columns(op, list(ours), list(theirs)), op.type.schema):
        sides = [
            side[name] for side, name in ((ours, column.left), (theirs, column.right)) if name is not None
        ]
        choices = tuple(cast(side, field.type) for side in sides)
        exprs.append(Call("coalesce", choices, field.type) if len(choices) > 1 else choices[0])
    return _evaluator(exprs, [column.name for column in (*ours.values(), *theirs.values())], op)


def _evaluator(exprs: Sequence[Expr], names: Sequence[str], op: Operator) -> Callable[[Row], Row]:
    return compile_row(exprs, names, op.place)


def _hashable(key: Row) -> Row:
    return tuple(map(order_key, key))


def _rows(batch: Batch, type: ElementType) -> Iterable[Row]:
    assert isinstance(type, Composite)
    return item_rows(batch, type)


def _elements(rows: Iterable[Row], type: ElementType) -> Iterator[Batch]:
    assert isinstance(type, Composite)
    return batched(map(builder(type), rows))
