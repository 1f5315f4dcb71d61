"""Operators that bring Python elements together: a shuffle, then the row engine's work on each partition."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, cycle
from typing import Any, TypeVar

from wayang_airflow.plan import operators as ops
from wayang_airflow.platforms.rows import keyed as rows
from wayang_airflow.platforms.rows.calls import UserFunction
from wayang_airflow.platforms.rows.keys import NO_MATCH, portable_hash
from wayang_airflow.platforms.rows.spill import Budget, Keyed
from wayang_airflow.platforms.spark.exchange import Batches, Gather, Pair, Scatter
from wayang_airflow.platforms.spark.serialized_batches import SerializedBatch, partition_index, to_blob
from wayang_airflow.platforms.spark.streams import Form, Stream, each
from wayang_airflow.platforms.spark.transport import SerializedPartitions
from wayang_airflow.types.batches import batched
from wayang_airflow.types.record import Tuple2

#: Partial results that a task holds before it sends them on.
_MOST_PARTIALS = 500_000
#: What one task's operator holds as Python objects before it spills. Spark's own default is the same.
BUDGET = Budget(512 << 20)

Op = TypeVar("Op", bound=ops.Operator)


def with_function(stream: Stream, stage: Any, op: ops.Operator, **changes: Any) -> Stream:
    """One more stage, which may hold the operator's functions and their broadcasts."""
    return stream.then(stage, f"The function of {op.place}", _has_broadcasts(op), **changes)


def detached(op: Op) -> Op:
    """The operator without the plan behind it, which must not be pickled along."""
    stand_ins = [ops.Held({}, 0, inferred=source.type) for source in op.inputs]
    hints = ops.Hints(op.hints.origin, op.hints.name, op.hints.kind)
    return op.but(broadcasts=(), hints=hints, basis=None).with_upstream(stand_ins)


def shuffled(op: ops.Operator, sides: Sequence[Stream], width: int, work: Any) -> Stream:
    """Each of `sides` gives batches of (target, item). `work` takes a target's batches from each."""
    sent = [side.then(Scatter(index)).run() for index, side in enumerate(sides)]
    return _received(op, sides[0], sent, width, Gather(work, len(sides)))


def by_key(op: ops.Operator, sides: Sequence[Stream], work: Any) -> Stream:
    """Each of `sides` gives batches of pairs."""
    width = max(side.width for side in sides)
    return shuffled(op, [side.then(each(_addressed, width=width)) for side in sides], width, work)


def dealt_out(op: ops.Operator, stream: Stream) -> Stream:
    """The same elements, evenly over all cores."""
    width = max(stream.width, stream.job.cores)
    addressed = stream.in_form(Form.LISTS).then(partial(_in_turn, width))
    return replace(shuffled(op, [addressed], width, iter), type=stream.type)


def in_one(op: ops.Operator, stream: Stream, work: Any) -> Stream:
    """`work` gets all of the stream's items, and is called once even when there are none."""
    sent = stream.then(each(_to_first)).then(Scatter()).run()
    # With no rows at all, Spark may run no task.
    seed = sent.of(stream.job.session, [SerializedBatch(0, 0, 0, to_blob([]))])
    return _received(op, stream, [sent, seed], 1, Gather(work, 1))


def with_keys(op: ops.Operator, stream: Stream, side: int = 0) -> Stream:
    """Batches of pairs."""
    return with_function(stream.in_form(Form.LISTS), partial(_pairs, detached(op), side), op)


def combining(op: ops.Operator) -> Any:
    """The operator's work on one partition's pairs."""
    return partial(_combine, detached(op))


def run_keyed(op: ops.Operator, *streams: Stream) -> Stream:
    sides = [with_keys(op, stream, side) for side, stream in enumerate(streams)]
    if isinstance(op, ops.Group) and op.key is None:
        return in_one(op, sides[0], combining(op))
    if isinstance(op, ops.Reduce):
        reduced = partial(_reduced_early, UserFunction(op.udf, op.place, op.id))
        sides = [with_function(sides[0], reduced, op, width=1 if op.key is None else sides[0].width)]
    elif isinstance(op, ops.Distinct | ops.Intersect):
        sides = [side.then(each(_without_repeats)) for side in sides]
    elif isinstance(op, ops.Join):
        sides = [side.then(each(_matchable)) for side in sides]
    return by_key(op, sides, combining(op))


def count_rows(op: ops.Count, stream: Stream) -> Stream:
    return in_one(op, stream.then(_rows), _total)


def cartesian(op: ops.Cartesian, left: Stream, right: Stream) -> Stream:
    """The larger side is dealt out, and every partition gets all of the smaller."""
    (left, left_counts), (right, right_counts) = left.counted(), right.counted()
    is_swapped = sum(left_counts.values()) < sum(right_counts.values())
    large, small = (right, left) if is_swapped else (left, right)
    width = max(large.width, min(left.job.cores, large.width * small.width))
    sides = [
        large.in_form(Form.LISTS).then(partial(_dealt, width)),
        small.in_form(Form.LISTS).then(partial(_to_all, width)),
    ]
    return shuffled(op, sides, width, partial(_product, is_swapped))


def union(op: ops.Union, left: Stream, right: Stream) -> Stream:
    form = Form.ARROW if left.form is right.form is Form.ARROW and left.type == right.type else Form.LISTS
    both = left.in_form(form).packed().union(right.in_form(form).packed())
    return left.over(both, type=op.type, form=form, width=max(left.width, right.width))


def _has_broadcasts(op: ops.Operator) -> bool:
    return any(udf.context is not None and udf.context._broadcasts for udf in op.udfs.values())


def _received(
    op: ops.Operator, like: Stream, sent: Sequence[SerializedPartitions], width: int, stage: Gather
) -> Stream:
    together = sent[0].union(sent[1]) if len(sent) == 2 else sent[0]
    arrived = like.over(together.shuffle(width), type=op.type, form=Form.LISTS, width=width)
    return arrived.on_source(stage, f"The function of {op.place}", _has_broadcasts(op))


# What follows runs on the executors.


def _in_turn(width: int, batches: Iterable[list[Any]]) -> Iterator[list[tuple[int, Any]]]:
    targets = cycle(range(width))
    return ([(next(targets), element) for element in batch] for batch in batches)


def _pairs(op: ops.Operator, side: int, batches: Batches) -> Iterator[list[Pair]]:
    return (list(zip(keys, batch)) for keys, batch in rows.with_keys(op, side, batches))


def _combine(op: ops.Operator, *sides: Iterator[list[Pair]]) -> Batches:
    return rows.combine(op, list(map(unzipped, sides)), BUDGET)


def unzipped(batches: Iterable[list[Pair]]) -> Iterator[Keyed]:
    return (([pair[0] for pair in pairs], [pair[1] for pair in pairs]) for pairs in batches)


def _addressed(pairs: list[Pair], width: int) -> list[tuple[int, Pair]]:
    if width == 1:
        return _to_first(pairs)
    return [(portable_hash(pair[0]) % width, pair) for pair in pairs]


def _to_first(batch: list[Any]) -> list[tuple[int, Any]]:
    return [(0, item) for item in batch]


def _matchable(pairs: list[Pair]) -> list[Pair]:
    return [pair for pair in pairs if pair[0] is not NO_MATCH]


def _without_repeats(pairs: list[Pair]) -> list[Pair]:
    first: dict[Any, Pair] = {}
    for pair in pairs:
        first.setdefault(pair[0], pair)
    return list(first.values())


def _reduced_early(function: UserFunction, batches: Iterable[list[Pair]]) -> Batches:
    """Partial results keep the key of their inputs, which may not be their own."""
    call = function.open()
    results: dict[Any, Any] = {}

    def merging() -> tuple[Any, Any]:
        return results.get(key), element

    for batch in batches:
        with function.blame(merging):
            for key, element in batch:
                results[key] = call(results[key], element) if key in results else element
        if len(results) >= _MOST_PARTIALS:
            yield from batched(results.items())
            results = {}
    yield from batched(results.items())


def _rows(batches: Iterable[Any]) -> Batches:
    yield [sum(map(len, batches))]


def _total(counts: Batches) -> Batches:
    yield [sum(map(sum, counts))]


def _dealt(width: int, batches: Batches) -> Iterator[list[tuple[int, Any]]]:
    turns = count(partition_index())
    return ([(next(turns) % width, element) for element in batch] for batch in batches)


def _to_all(width: int, batches: Batches) -> Iterator[list[tuple[int, Any]]]:
    return ([(target, element) for element in batch] for batch in batches for target in range(width))


def _product(is_swapped: bool, large: Batches, small: Batches) -> Batches:
    pairs = rows.cartesian(large, small, BUDGET)
    return ([Tuple2(b, a) for a, b in batch] for batch in pairs) if is_swapped else pairs
