"""The built-in `sum`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.library import floats, groups, integers, lists
from wayang_airflow.translate.library.arithmetic import binary
from wayang_airflow.translate.library.sequences import entries, visit
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.terms import both, choose, equal, less, negate
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import ConditionalItem, is_symbolic, kind_of, options_of

#: Since 3.12, Python adds up what each addition of floats loses, and puts that back at the end.
_IS_COMPENSATED = sys.version_info >= (3, 12)


def total_of(t: Trace, values: Any, /, start: Any = 0) -> Any:
    if "str" in _kinds(start):
        raise Raises
    total, rounded = start, []
    for entry in entries(t, values):
        if groups.is_over_group([entry]):
            total = _plus_group(t, total, entry)
            continue
        if entry.loop is not None:
            total = _plus_each(t, total, entry)
            continue
        if "float" in _kinds(total):
            rounded.append((total, entry))
        total = _where_present(t, entry, functools.partial(binary, t, "add", total), total)
    # What a single addition loses is too little to change its result.
    return _compensated(t, total, rounded) if _IS_COMPENSATED and len(rounded) > 1 else total


def _kinds(value: Any) -> set[str]:
    return {kind_of(option) for _, option in options_of(value)}


def _where_present(t: Trace, entry: ConditionalItem, compute: Callable[[Any], Any], otherwise: Any) -> Any:
    return t.branch(
        (entry.condition, lambda: compute(entry.value)), (negate(entry.condition), lambda: otherwise)
    )


def _plus_group(t: Trace, total: Any, entry: ConditionalItem) -> Any:
    """A group's rows have no order, so neither has a sum of their floats."""
    part = groups.total(t, entry)
    is_added = terms.TRUE if kind_of(part) == kind_of(total) == "int" else groups.has_items(entry)
    return t.branch((is_added, lambda: binary(t, "add", total, part)), (negate(is_added), lambda: total))


def _plus_each(t: Trace, total: Any, entry: ConditionalItem) -> Any:
    """The items are added up first, which only exact numbers allow."""
    if not _kinds(total) <= {"int", "decimal"}:
        raise Refusal(f"sum() from a {kind_of(total)} on, over a list whose length differs from row to row")
    for counted in visit(t, [entry], lambda value: [ConditionalItem(_small(t, value))]):
        part = terms.integer("list_sum", lists.as_term([counted]), low=-(2**62), high=2**62)
        total = binary(t, "add", total, part)
    return total


def _small(t: Trace, value: Any) -> Term:
    """An item of a sum that cannot overflow."""
    if kind_of(value) not in ("int", "bool"):
        raise Refusal(f"sum() of {kind_of(value)} items, in a list whose length differs from row to row")
    number = integers.whole(t, value)
    return t.within(number, both(less(-(2**31), number), less(number, 2**31)))


def _compensated(t: Trace, total: Any, additions: list[tuple[Any, ConditionalItem]]) -> Any:
    errors = [
        _where_present(t, entry, functools.partial(t.each, _rounding_error, before), 0.0)
        for before, entry in additions
    ]
    lost = functools.reduce(functools.partial(floats.op, "add"), errors)
    counts = both(floats.is_finite(lost), negate(equal(lost, 0.0)))
    return t.each(
        lambda one: choose(counts, floats.op("add", one, lost), one) if kind_of(one) == "float" else one,
        total,
    )


def _rounding_error(total: Any, value: Any) -> Any:
    if kind_of(total) != "float" or (not is_symbolic(value) and not value):
        return 0.0
    if kind_of(value) != "float":
        raise Refusal(
            f"sum() of floats and then a {kind_of(value)}, which versions of Python round differently"
        )
    return floats.rounding_error(terms.lit(total), terms.lit(value))
