"""Operators that bring elements together, over batches of Python elements. They spill past their budget."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import Udf
from wayang_airflow.plan.operators import Operator
from wayang_airflow.platforms.rows.calls import UserFunction
from wayang_airflow.platforms.rows.keys import NO_MATCH, Keyer, freeze_all
from wayang_airflow.platforms.rows.spill import Budget, Keyed, ObjectSpool, keyed_size, scatter, take_within
from wayang_airflow.platforms.rows.steps import TypeCheck
from wayang_airflow.types.batches import Batch, batched
from wayang_airflow.types.record import Tuple2

KEYED_OPERATORS = (ops.Reduce, ops.Group, ops.Sort, ops.Join, ops.CoGroup, ops.Distinct, ops.Intersect)

# A part that is still too large after this many splits holds a few huge keys, which no split divides.
_DEEPEST_SPLIT = 2
_RUN_ROWS = 512
# A group may be large, so few travel together.
_GROUPS_A_BATCH = 64

_pair = partial(tuple.__new__, Tuple2)


def run_keyed(op: Operator, inputs: Sequence[Iterable[Batch]], budget: Budget) -> Iterator[Batch]:
    """Lazy: nothing is read until the first batch is asked for."""
    return combine(op, [with_keys(op, side, batches) for side, batches in enumerate(inputs)], budget)


def with_keys(op: Operator, side: int, batches: Iterable[Batch]) -> Iterator[Keyed]:
    """One input's elements with their keys. A cluster shuffles these before it calls `combine`."""
    if isinstance(op, ops.Distinct | ops.Intersect):
        return ((freeze_all(batch), batch) for batch in batches)
    input_keys = (op.key,) if isinstance(op, ops.Sort) else op.input_keys
    if not input_keys or (key := input_keys[side]) is None:
        return (([None] * len(batch), batch) for batch in batches)
    keyer = Keyer(key, op, side)
    keys = {ops.Join: keyer.join_keys, ops.Sort: keyer.sort_keys}.get(type(op), keyer.keys)
    if isinstance(op, ops.CoGroup) and keyer.is_columns:
        # NULL matches nothing on the other side, yet forms one group on its own.
        return (([(NO_MATCH, side, k) if None in k else k for k in keys(batch)], batch) for batch in batches)
    return ((keys(batch), batch) for batch in batches)


def combine(op: Operator, sides: Sequence[Iterator[Keyed]], budget: Budget) -> Iterator[Batch]:
    match op:
        case ops.Reduce():
            reduced = batched(_reduce(sides[0], UserFunction(op.udf, op.place, op.id), budget))
            return map(TypeCheck(op), reduced)
        case ops.Sort():
            return batched(_sort(op, sides[0], budget))
        case ops.Join():
            return batched(_join(sides[0], sides[1], budget))
        case ops.Distinct():
            return batched(_distinct(sides[0], budget))
        case ops.Intersect():
            return batched(_intersect(sides[0], sides[1], budget))
        case ops.Group():
            return batched(_group(sides[0], op.key is None, budget), _GROUPS_A_BATCH)
        case ops.CoGroup():
            return batched(_co_group(sides[0], sides[1], budget), _GROUPS_A_BATCH)
    raise AssertionError(f"{op} has no key")


def cartesian(left: Iterable[Batch], right: Iterable[Batch], budget: Budget) -> Iterator[Batch]:
    kept = ObjectSpool(budget)
    for batch in right:
        kept.add(batch)
    yield from batched(_pair((a, b)) for ours in left for theirs in kept for a in ours for b in theirs)


def parts(
    sides: Sequence[Iterator[Keyed]], budget: Budget, depth: int = 0
) -> Iterator[list[Iterable[Keyed]]]:
    """The sides in parts that hold the same keys, with the last side of each part fit for memory."""
    last, fits = take_within(sides[-1], budget)
    if fits or depth == _DEEPEST_SPLIT:
        yield [*sides[:-1], last]
        return
    scattered = [scatter(side, budget, depth) for side in (last, *sides[:-1])]
    for spools in zip(*scattered[1:], scattered[0]):
        yield from parts([iter(spool) for spool in spools], budget, depth + 1)
        for spool in spools:
            spool.close()


def groups(batches: Iterable[Keyed]) -> dict[Any, list[Any]]:
    found = defaultdict(list)
    for keys, elements in batches:
        for key, element in zip(keys, elements):
            found[key].append(element)
    return found


def _group(batches: Iterator[Keyed], is_whole: bool, budget: Budget) -> Iterator[Any]:
    if is_whole:
        yield [element for _, elements in batches for element in elements]
        return
    for [part] in parts([batches], budget):
        yield from groups(part).values()


def _reduce(batches: Iterator[Keyed], function: UserFunction, budget: Budget) -> Iterator[Any]:
    merge = function.open()

    def absorb(reduced: dict[Any, Any], keys: list[Any], elements: Batch) -> None:
        with function.blame(lambda: (reduced.get(key), element)):
            for key, element in zip(keys, elements):
                reduced[key] = merge(reduced[key], element) if key in reduced else element

    yield from _fold(batches, absorb, budget)


def _distinct(batches: Iterator[Keyed], budget: Budget) -> Iterator[Any]:
    def absorb(first: dict[Any, Any], keys: list[Any], elements: Batch) -> None:
        for key, element in zip(keys, elements):
            first.setdefault(key, element)

    return _fold(batches, absorb, budget)


def _fold(
    batches: Iterator[Keyed],
    absorb: Callable[[dict[Any, Any], list[Any], Batch], None],
    budget: Budget,
    depth: int = 0,
) -> Iterator[Any]:
    """One value for each key. Only when the values outgrow the budget is anything written to disk."""
    folded: dict[Any, Any] = {}
    for keys, elements in batches:
        absorb(folded, keys, elements)
        sample = list(islice(folded, 8))
        size = keyed_size((sample, [folded[key] for key in sample])) * len(folded) // max(len(sample), 1)
        if size > budget.memory and depth < _DEEPEST_SPLIT:
            break
    else:
        yield from folded.values()
        return
    so_far = (([key for key, _ in part], [value for _, value in part]) for part in batched(folded.items()))
    del folded
    for spool in scatter(chain(so_far, batches), budget, depth):
        yield from _fold(iter(spool), absorb, budget, depth + 1)
        spool.close()


def _join(left: Iterator[Keyed], right: Iterator[Keyed], budget: Budget) -> Iterator[Any]:
    for ours, theirs in parts([left, right], budget):
        matches = groups(theirs)
        matches.pop(NO_MATCH, None)
        for keys, elements in ours:
            for key, element in zip(keys, elements):
                for match in matches.get(key, ()):
                    yield _pair((element, match))


def _co_group(left: Iterator[Keyed], right: Iterator[Keyed], budget: Budget) -> Iterator[Any]:
    tagged = (
        (keys, [(side, element) for element in elements])
        for side, batches in enumerate((left, right))
        for keys, elements in batches
    )
    for group in _group(tagged, False, budget):
        yield _pair([[element for side, element in group if side == wanted] for wanted in (0, 1)])


def _intersect(left: Iterator[Keyed], right: Iterator[Keyed], budget: Budget) -> Iterator[Any]:
    for ours, theirs in parts([left, right], budget):
        unseen = {key for keys, _ in theirs for key in keys}
        for keys, elements in ours:
            for key, element in zip(keys, elements):
                if key in unseen:
                    unseen.remove(key)
                    yield element


def _sort(op: ops.Sort, batches: Iterator[Keyed], budget: Budget) -> Iterator[Any]:
    comparing = UserFunction(Udf(None), op.place, op.id)
    reverse = op.descending and isinstance(op.key, Udf)
    runs: list[ObjectSpool] = []
    keys: list[Any] = []
    elements: Batch = []

    def in_order() -> list[int]:
        with comparing.blame():
            return sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse)

    size = 0
    for batch_keys, batch in batches:
        keys += batch_keys
        elements += batch
        size += keyed_size((batch_keys, batch))
        if size > budget.memory:
            runs.append(ObjectSpool(Budget(0, budget.directory)))
            for part in batched(((keys[index], elements[index]) for index in in_order()), _RUN_ROWS):
                runs[-1].add(part)
            keys, elements, size = [], [], 0
    if not runs:
        yield from map(elements.__getitem__, in_order())
        return
    last = ((keys[index], elements[index]) for index in in_order())
    merged = heapq.merge(*map(chain.from_iterable, runs), last, key=itemgetter(0), reverse=reverse)
    with comparing.blame():
        yield from map(itemgetter(1), merged)
