"""Iterating, unpacking, indexing and slicing."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

from wayang_airflow.expressions.values import STRING
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.library import groups, integers, lists, text
from wayang_airflow.translate.library.comparisons import equals, is_none
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.terms import FALSE, both, choose, either, equal, less, lit, negate, size
from wayang_airflow.translate.trace import NO_ROWS, Trace
from wayang_airflow.translate.values import (
    DICTS,
    ConditionalItem,
    EncodedText,
    Items,
    JsonList,
    Mixed,
    Struct,
    is_fixed,
    kind_of,
    merge_all,
    structure,
    tuple_of,
)

LONGEST_UNROLLED = 1000


def entries(t: Trace, value: Any) -> list[ConditionalItem]:
    """What iterating over a value gives."""
    if isinstance(value, Mixed):
        found = [(holds, t.under(holds, entries, t, option)) for holds, option in value.options]
        return [entry.where(holds) for holds, some in found if some is not NO_ROWS for entry in some]
    if isinstance(value, Items) and value.kind != "set":
        if value.kind == "iterator":
            t.spend(value)
        return list(value.entries)
    kind = kind_of(t.present(value))
    if isinstance(value, Term) and kind in ("list", "str"):
        return [lists.entry_of(t, text.characters(value) if kind == "str" else value)]
    if type(value) in (list, str, set, frozenset, range, *DICTS) or isinstance(value, tuple):
        if len(value[: LONGEST_UNROLLED + 1] if type(value) is range else value) > LONGEST_UNROLLED:
            raise Refusal(f"a loop over more than {LONGEST_UNROLLED} constants")
        if not isinstance(value, tuple):
            return [ConditionalItem(item) for item in value]
    if type(value) is enum.EnumMeta:
        return entries(t, list(value))
    struct = structure(value)
    if isinstance(struct, Struct) and issubclass(struct.cls, tuple | dict):
        return [ConditionalItem(item) for item in (struct.fields if struct.cls is dict else struct.items)]
    raise Refusal(f"a loop over a {kind}")


def in_any_order(t: Trace, value: Any) -> list[ConditionalItem]:
    """Like `entries`, for a use that does not mind the order of a set."""
    if not (isinstance(value, Items) and value.kind == "set"):
        return entries(t, value)
    column = plain_column(t, value.entries, ("int", "str", "date"), "a set")
    return [lists.entry_of(t, terms.make("list_distinct", column.type, column))]


def plain_column(t: Trace, found: list[ConditionalItem], kinds: tuple[str, ...], use: str) -> Term:
    """The entries as one list, with no None or NaN in it."""
    if any(kind_of(entry.value) not in kinds for entry in found):
        raise Refusal(f"{use} of items that are not all ints, all texts or all dates")
    t.guard(any_of(t, found, lambda value: either(is_none(value), terms.is_nan(lit(value)))))
    return lists.as_term(found)


def backwards(t: Trace, values: Any) -> list[ConditionalItem]:
    if kind_of(values) not in ("list", "tuple", "str"):
        raise Refusal(f"reversing a {kind_of(values)}")
    found = entries(t, values)
    if is_fixed(found):
        return found[::-1]
    column = lists.as_term(found)
    return [lists.entry_of(t, terms.make("list_reverse", column.type, column))]


def fixed(t: Trace, value: Any, use: str) -> list[Any]:
    found = entries(t, value)
    if not is_fixed(found):
        raise Refusal(f"{use} a list whose length differs from row to row")
    return [entry.value for entry in found]


def pairs(t: Trace, mapping: Any) -> list[ConditionalItem]:
    """`mapping.items()`"""
    fields = mapping.fields if isinstance(mapping, Struct) else mapping
    return [ConditionalItem(tuple_of([key.value, fields[key.value]])) for key in entries(t, mapping)]


def visit(
    t: Trace, found: list[ConditionalItem], compute: Callable[[Any], list[ConditionalItem]]
) -> list[ConditionalItem]:
    """The entries that `compute` gives for each of these."""
    results = []
    for entry in found:
        t.step()
        with t.looping(entry.loop):
            inner = t.under(entry.condition, compute, entry.value)
        if inner is NO_ROWS:
            continue
        for new in inner:
            if entry.loop and new.loop:
                raise Refusal("nested loops over lists of unknown length")
            if (condition := both(entry.condition, new.condition)) is not FALSE:
                results.append(ConditionalItem(new.value, condition, entry.loop or new.loop))
    if len(results) > 1 and any(entry.loop for entry in found):
        loops = [entry.loop for entry in results if entry.loop]
        if len(set(loops)) < len(loops):
            raise Refusal("several items for each turn of a loop over a list of unknown length")
    return results


def any_of(t: Trace, found: list[ConditionalItem], holds: Callable[[Any], Term]) -> Term:
    kept = visit(t, found, lambda value: [ConditionalItem(None, holds(value))])
    return either(*map(lists.is_there, kept))


def unpack(t: Trace, value: Any, count: int, star: int | None = None) -> list[Any]:
    """The values for `count` targets, of which the one at `star` takes all that are left."""
    result = t.each(lambda one: tuple_of(_unpack(t, one, count, star)), value)
    return list(result.items)


def _unpack(t: Trace, value: Any, count: int, star: int | None) -> list[Any]:
    found = entries(t, value)
    after = 0 if star is None else count - star - 1
    if is_fixed(found):
        items = [entry.value for entry in found]
        if len(items) != count if star is None else len(items) < count - 1:
            raise Raises
        if star is None:
            return items
        rest = Items(found[star : len(items) - after], birth=t.birth())
        return [*items[:star], rest, *items[len(items) - after :]]
    column = lists.as_term(found)
    t.guard(negate(equal(size(column), count)) if star is None else less(size(column), count - 1))
    if star is None:
        return [lists.item(column, position) for position in range(count)]
    head = [lists.item(column, position) for position in range(star)]
    tail = [item_at(t, column, position) for position in range(-after, 0)]
    return [*head, slice_of(t, column, slice(star, -after or None)), *tail]


def length(t: Trace, value: Any, /) -> Any:
    kind = kind_of(t.present(value))
    if isinstance(value, Term) and kind in ("str", "list"):
        return size(value)
    if isinstance(value, Struct) and issubclass(value.cls, tuple | dict):
        return len(value.fields)
    if type(value) in (list, tuple, set, frozenset, *DICTS):
        return len(value)
    if isinstance(value, EncodedText):
        return terms.integer("len_bytes", value.text, low=0, high=2**33)
    if not isinstance(value, Items) or kind not in ("list", "view", "set"):
        raise Refusal(f"len() of a {kind}")
    total = lit(0)
    for entry in in_any_order(t, value):
        total = integers.add(
            t, total, size(lists.kept(entry)) if entry.loop else choose(entry.condition, 1, 0)
        )
    return total


def item_at(t: Trace, sequence: Any, position: Any) -> Any:
    if kind_of(t.present(position)) not in ("int", "bool"):
        raise Refusal(f"a {kind_of(position)} as an index")
    if isinstance(sequence, groups.GroupRows) and type(position) is int and position in (0, -1):
        return sequence.first
    if isinstance(sequence, JsonList):
        return sequence.read(item_at(t, sequence.column, position))
    if not isinstance(position, Term) and type(sequence) in (list, tuple, str):
        if not -len(sequence) <= position < len(sequence):
            raise Raises
        return sequence[position]
    if kind_of(sequence) != "str" and not isinstance(sequence, Term):
        found = entries(t, sequence)
        if is_fixed(found):
            return _fixed_item(t, [entry.value for entry in found], position)
        sequence = lists.as_term(found)
    sequence, index = lit(t.present(sequence)), integers.whole(t, position)
    count = size(sequence)
    t.guard(either(less(index, integers.sub(t, 0, count)), both(less(-1, index), less(count, index, True))))
    if index is lit(-1) and sequence.type != STRING:
        return lists.last(sequence)
    start = _clamped(t, index, count)
    return text.part(sequence, start, 1) if sequence.type == STRING else lists.item(sequence, start)


def _fixed_item(t: Trace, items: list[Any], position: Any) -> Any:
    if not isinstance(position, Term):
        return item_at(t, items, position)
    if not items:
        raise Raises
    index = integers.whole(t, position)
    t.guard(either(less(index, -len(items)), less(len(items) - 1, index)))
    spots = [either(equals(t, index, i), equals(t, index, i - len(items))) for i in range(len(items))]
    return merge_all(list(zip(spots, items)))


def _clamped(t: Trace, index: Term, count: Term) -> Term:
    """A position as a slice takes it: from the end if negative, never below 0, and of 32 bits."""
    index = integers.least(integers.greatest(index, -(2**30)), 2**30)
    if index.low >= 0:
        return index
    return choose(
        less(index, 0), integers.greatest(integers.add(t, index, count), 0), integers.greatest(index, 0)
    )


def slice_of(t: Trace, sequence: Any, bounds: slice) -> Any:
    kind = kind_of(t.present(sequence))
    is_constant = all(type(bound) in (int, type(None)) for bound in (bounds.start, bounds.stop, bounds.step))
    if is_constant and bounds.step == 0:
        raise Raises
    if is_constant and type(sequence) in (str, tuple):
        return sequence[bounds]
    if kind in ("list", "str") and is_constant and bounds == slice(None, None, -1):
        items = Items(backwards(t, sequence), birth=t.birth())
        return items if kind == "list" else terms.text("join", lists.as_term(items.entries), "")
    if kind != "str" and not isinstance(sequence, Term):
        found = entries(t, sequence)
        if is_fixed(found) and is_constant:
            chosen = found[bounds]
            return Items(chosen, birth=t.birth()) if kind == "list" else tuple_of([e.value for e in chosen])
        if kind != "list":
            raise Refusal(f"a slice of a {kind} whose ends are not constants")
        sequence = lists.as_term(found)
    if bounds.step is not None:
        raise Refusal("a slice with a step")
    sequence = lit(sequence)
    count = size(sequence)
    start = lit(0) if bounds.start is None else _clamped(t, integers.whole(t, bounds.start), count)
    stop = count if bounds.stop is None else _clamped(t, integers.whole(t, bounds.stop), count)
    taken = integers.greatest(integers.sub(t, stop, start), 0)
    return text.part(sequence, start, taken) if kind == "str" else lists.part(sequence, start, taken)
