"""`reversed`, `itertools.chain`, `math.prod`, `dict.fromkeys` and a `range` with a step."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

from wayang_airflow.translate.library import arithmetic, integers, lookups, sequences
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import ConditionalItem, Items, Struct, tuple_of


def _reversed(t: Trace, values: Any, /) -> Items:
    return t.lazily(lambda: Items(sequences.backwards(t, values), "iterator"), [values], looks_inside=False)


def _chain(t: Trace, /, *parts: Any) -> Items:
    def joined() -> Items:
        return Items([entry for part in parts for entry in sequences.entries(t, part)], "iterator")

    return t.lazily(joined, parts, looks_inside=False)


def _product(t: Trace, values: Any, /, *, start: Any = 1) -> Any:
    factors = sequences.fixed(t, values, "prod() of")
    return functools.reduce(lambda a, b: arithmetic.binary(t, "mul", a, b), factors, start)


def _from_keys(t: Trace, keys: Any, value: Any = None, /) -> Struct:
    names = sequences.fixed(t, keys, "dict.fromkeys() of")
    return lookups.new_dict(t, tuple_of([tuple_of([name, value]) for name in names]))


def stepped_range(t: Trace, start: Any, stop: Any, step: Any) -> Items:
    if type(step) is not int or step == 0:
        raise Refusal("range() with a step that is not a constant")
    first, end = integers.whole(t, start), integers.whole(t, stop)
    count = integers.sub(t, 0, integers.divide(t, integers.sub(t, first, end), step)[0])

    def value(turn: Any) -> list[ConditionalItem]:
        return [ConditionalItem(integers.add(t, first, integers.mul(t, turn, step)))]

    return Items(sequences.visit(t, sequences.entries(t, t.call(range, (count,))), value), "range")


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    reversed: _reversed,
    itertools.chain: _chain,
    math.prod: _product,
    dict.fromkeys: _from_keys,
}
