"""Lists as one term, for those whose length differs from row to row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.nodes import fold
from wayang_airflow.expressions.values import DURATION
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.terms import TRUE, choose, lit, make
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import ConditionalItem, ListLoop, kind_of

_NEVER_NONE = ("split", "split_at_spaces", "regex_split", "regex_groups", "range", "list_distinct")
#: Their items are those of their operands.
_REARRANGING = ("filter", "list_slice", "list_reverse", "list_concat", "case", "coalesce")


def holds_none(items: Term) -> bool:
    def visit(term: Term, sources: Sequence[bool]) -> bool:
        if term.function in _REARRANGING:
            return any(sources)
        if term.function == "lit":
            return None in (term.value or ())
        if term.function == "list":
            return any(arg.nullable for arg in term.args)
        return term.args[2].nullable if term.function == "transform" else term.function not in _NEVER_NONE

    def sources_of(term: Term) -> list[Term]:
        return [arg for arg in term.args if arg.type == term.type and term.function in _REARRANGING]

    return fold(items, visit, sources_of)


def item(items: Term, position: Any) -> Term:
    """The position is not negative."""
    return make("item", items.type.value_type, items, position, nullable=holds_none(items))


def last(items: Term) -> Term:
    return make("last_item", items.type.value_type, items, nullable=holds_none(items))


def part(items: Term, start: Any, count: Any) -> Term:
    """Neither number is negative."""
    return make("list_slice", items.type, items, start, count)


def entry_of(t: Trace, items: Term) -> ConditionalItem:
    if items.function == "filter":
        source, variable, condition = items.args
        return ConditionalItem(variable, condition, ListLoop(source, variable))
    variable = t.variable(items.type.value_type, nullable=holds_none(items))
    return ConditionalItem(variable, TRUE, ListLoop(items, variable))


def kept(entry: ConditionalItem) -> Term:
    """The items of an entry's loop that meet its condition."""
    assert entry.loop is not None
    items = entry.loop.items
    if entry.condition is TRUE:
        return items
    return make("filter", items.type, _or_empty(items), entry.loop.item, entry.condition)


def is_there(entry: ConditionalItem) -> Term:
    """Whether the entry gives at least one item."""
    if entry.loop is None:
        return entry.condition
    return terms.test("exists", _or_empty(entry.loop.items), entry.loop.item, entry.condition)


def _or_empty(items: Term) -> Term:
    """An entry's condition may name a branch. Where that is not taken its list may be NULL, with no guard."""
    return items if items.function == "coalesce" else make("coalesce", items.type, items, lit((), items.type))


def as_term(entries: Sequence[ConditionalItem]) -> Term:
    values = [entry.value for entry in entries if entry.value is not None]
    found = {value.type if isinstance(value, Term) else terms.literal_type(value) for value in values}
    if len(found) != 1 or None in found or DURATION in found:
        kinds = " and ".join(sorted({kind_of(value) for value in values})) or "nothing"
        raise Refusal(f"a list of {kinds}, which is not one column")
    [arrow] = found
    pieces: list[Term] = []
    for entry in entries:
        value = lit(entry.value, arrow)
        if entry.loop is None:
            piece = choose(entry.condition, make("list", pa.list_(arrow), value), lit((), pa.list_(arrow)))
        elif value is entry.loop.item:
            piece = kept(entry)
        else:
            piece = make("transform", pa.list_(arrow), kept(entry), entry.loop.item, value)
        if pieces and pieces[-1].function == piece.function == "list":
            piece = make("list", piece.type, *pieces.pop().args, value)
        pieces.append(piece)
    result = pieces[0]
    for piece in pieces[1:]:
        result = make("list_concat", result.type, result, piece)
    return result
