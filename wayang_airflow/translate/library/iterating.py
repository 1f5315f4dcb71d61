"""`range`, the functions that make iterators, and `next`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.values import INT64
from wayang_airflow.translate import terms
from wayang_airflow.translate.library import integers, lists
from wayang_airflow.translate.library.arithmetic import binary
from wayang_airflow.translate.library.comparisons import truth
from wayang_airflow.translate.library.sequences import backwards, entries, visit
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.terms import FALSE, TRUE, either, less, make, negate
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import (
    ABSENT,
    ConditionalItem,
    Items,
    JsonList,
    ListLoop,
    is_fixed,
    kind_of,
    merge,
    tuple_of,
)

_LONGEST_RANGE = 1_000_000


def _range(t: Trace, first: Any, stop: Any = ABSENT, stride: Any = ABSENT, /) -> Items:
    if stride is not ABSENT:
        return _stepped_range(t, first, stop, stride)
    start, end = (integers.whole(t, value) for value in ((0, first) if stop is ABSENT else (first, stop)))
    count = integers.greatest(integers.sub(t, end, start), 0)
    steps = make("range", pa.list_(INT64), t.within(count, less(count, _LONGEST_RANGE)))
    step = t.variable(INT64, low=0, high=_LONGEST_RANGE)
    entry = ConditionalItem(step, TRUE, ListLoop(steps, step))
    return Items(visit(t, [entry], lambda offset: [ConditionalItem(integers.add(t, start, offset))]), "range")


def _stepped_range(t: Trace, start: Any, stop: Any, step: Any) -> Items:
    if type(step) is not int or step == 0:
        raise Refusal("range() with a step that is not a constant")
    first, end = integers.whole(t, start), integers.whole(t, stop)
    count = integers.sub(t, 0, integers.divide(t, integers.sub(t, first, end), step)[0])

    def value(turn: Any) -> list[ConditionalItem]:
        return [ConditionalItem(integers.add(t, first, integers.mul(t, turn, step)))]

    return Items(visit(t, entries(t, t.call(range, (count,))), value), "range")


def _lazy(items_of: Callable[..., list[ConditionalItem]], looks_inside: bool = False) -> Callable[..., Items]:
    @functools.wraps(items_of)
    def apply(t: Trace, /, *args: Any, **named: Any) -> Items:
        sources = [*args, *named.values()]
        return t.lazily(lambda: Items(items_of(t, *args, **named), "iterator"), sources, looks_inside)

    return apply


def _enumerate(t: Trace, /, iterable: Any, start: Any = 0) -> list[ConditionalItem]:
    found, start = entries(t, iterable), integers.whole(t, start)

    def pair(position: Any, item: Any) -> ConditionalItem:
        return ConditionalItem(tuple_of([binary(t, "add", start, position), item]))

    if is_fixed(found):
        return [pair(position, entry.value) for position, entry in enumerate(found)]
    is_json = isinstance(iterable, JsonList)
    column, read = (iterable.column, iterable.read) if is_json else (lists.as_term(found), lambda item: item)
    positions = _range(t, terms.size(column)).entries
    return visit(t, positions, lambda position: [pair(position, read(lists.item(column, position)))])


def _zip(t: Trace, /, *iterables: Any, strict: Any = False) -> list[ConditionalItem]:
    found = [entries(t, iterable) for iterable in iterables]
    if type(strict) is not bool:
        raise Refusal("zip() whose strictness is not a constant")
    counts = [len(some) for some in found if is_fixed(some)]
    columns = [None if is_fixed(some) else lists.as_term(some) for some in found]
    sizes = [terms.size(column) for column in columns if column is not None]
    if strict:
        t.guard(either(*(negate(terms.equal(a, b)) for a, b in itertools.pairwise([*counts, *sizes]))))

    def row(at: Any) -> ConditionalItem:
        items = [some[at].value if c is None else lists.item(c, at) for some, c in zip(found, columns)]
        return ConditionalItem(tuple_of(items))

    if counts or not sizes:  # a longer or shorter list is rare, so its rows go to Python
        t.guard(either(*(less(size, min(counts)) for size in sizes)))
        return [row(at) for at in range(min(counts, default=0))]
    return visit(t, _range(t, functools.reduce(integers.least, sizes)).entries, lambda at: [row(at)])


def _map(t: Trace, function: Any, values: Any, /, *more: Any) -> list[ConditionalItem]:
    if more:
        return visit(t, _zip(t, values, *more), lambda row: [ConditionalItem(t.call(function, row.items))])
    return visit(t, entries(t, values), lambda value: [ConditionalItem(t.call(function, (value,)))])


def _filter(t: Trace, function: Any, values: Any, /) -> list[ConditionalItem]:
    def kept(value: Any) -> list[ConditionalItem]:
        return [ConditionalItem(value, truth(t, value if function is None else t.call(function, (value,))))]

    return visit(t, entries(t, values), kept)


def _next(t: Trace, iterator: Any, default: Any = ABSENT, /) -> Any:
    if kind_of(iterator) != "iterator":
        raise Refusal(f"next() of a {kind_of(iterator)}")
    result, is_found = default, FALSE
    for entry in reversed(entries(t, iterator)):
        if entry.loop is not None:
            column = lists.as_term([entry])
            entry = ConditionalItem(lists.item(column, 0), less(0, terms.size(column)))
        result = entry.value if result is ABSENT else merge(entry.condition, entry.value, result)
        is_found = either(is_found, entry.condition)
    if result is ABSENT:
        raise Raises
    t.guard(negate(is_found) if default is ABSENT else FALSE)
    return result


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    range: _range,
    enumerate: _lazy(_enumerate),
    zip: _lazy(_zip),
    map: _lazy(_map, looks_inside=True),
    filter: _lazy(_filter, looks_inside=True),
    iter: _lazy(lambda t, values, /: entries(t, values)),
    reversed: _lazy(lambda t, values, /: backwards(t, values)),
    itertools.chain: _lazy(lambda t, /, *parts: [entry for part in parts for entry in entries(t, part)]),
    next: _next,
}
