"""Sets. One is held as a list that may have repeats, so only what ignores their order translates."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from wayang_airflow.plan.translation import Term
from wayang_airflow.translate.library import lookups, sequences
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.terms import negate
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import ConditionalItem, Items, is_symbolic, kind_of


def new_set(t: Trace, values: Any, /) -> Items:
    if isinstance(values, Items) and values.kind == "set":
        return values

    def member(value: Any) -> list[ConditionalItem]:
        t.each(lookups.require_hashable, value)
        return [ConditionalItem(value)]

    return Items(sequences.visit(t, sequences.entries(t, values), member), "set")


def _searched(t: Trace, values: Any) -> Any:
    return values if type(values) in (set, frozenset) else new_set(t, values)


def _kept(t: Trace, ours: Any, theirs: Any, is_shared: bool) -> Items:
    others = _searched(t, theirs)

    def member(value: Any) -> list[ConditionalItem]:
        is_there = lookups.contains(t, others, value)
        return [ConditionalItem(value, is_there if is_shared else negate(is_there))]

    return Items(sequences.visit(t, new_set(t, ours).entries, member), "set")


def _shared(t: Trace, ours: Any, theirs: Any) -> Items:
    return _kept(t, ours, theirs, True) if is_symbolic(ours) else _kept(t, theirs, ours, True)


def _intersection(t: Trace, ours: Any, theirs: Any, /) -> Items:
    ours, theirs = _searched(t, ours), _searched(t, theirs)
    members = [v for s in (ours, theirs) for v in ([e.value for e in s.entries] if is_symbolic(s) else s)]
    if len({kind_of(member) for member in members} - {"None"}) > 1:  # Python may keep 1 or 1.0
        raise Refusal("what two sets of different types have in common")
    return _shared(t, ours, theirs)


def _is_empty(t: Trace, values: Items) -> Term:
    return negate(t.call(bool, (values,)))


def is_subset(t: Trace, ours: Any, theirs: Any, /) -> Term:
    return _is_empty(t, _kept(t, ours, theirs, False))


METHODS: dict[str, Callable[..., Any]] = {
    "intersection": _intersection,
    "difference": lambda t, ours, theirs, /: _kept(t, ours, theirs, False),
    "union": lambda t, ours, theirs, /: Items(
        [*new_set(t, ours).entries, *new_set(t, theirs).entries], "set"
    ),
    "isdisjoint": lambda t, ours, theirs, /: _is_empty(t, _shared(t, ours, theirs)),
    "issubset": is_subset,
    "issuperset": lambda t, ours, theirs, /: is_subset(t, theirs, ours),
}
OPERATORS = {"and_": METHODS["intersection"], "sub": METHODS["difference"], "or_": METHODS["union"]}
