"""What a `flat_map` gives, as one list to explode and the element that each of its items stands for."""

from __future__ import annotations

import pyarrow as pa

from wayang_airflow.expressions.nodes import postorder
from wayang_airflow.expressions.values import INT64
from wayang_airflow.plan.functions import Udf
from wayang_airflow.plan.translation import Explosion, Term, Translation
from wayang_airflow.translate import terms
from wayang_airflow.translate.interpreter import elements
from wayang_airflow.translate.interpreter.calls import Interpreter
from wayang_airflow.translate.library import lists, sequences
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.values import ConditionalItem, ListLoop, merge_all
from wayang_airflow.types.elements import ElementType

# No leaf has this name, since a path in a name is never empty.
_ITEM = "\x1fitem"


def translate_flat_map(udf: Udf, type: ElementType) -> Translation:
    t = Interpreter(may_call_python=True)
    entry = _as_one(t, sequences.in_any_order(t, t.apply(udf, elements.symbolic(type), owns_dicts=True)))
    loop = entry.loop
    assert loop is not None
    with t.looping(loop):
        result_type, values = elements.columns(t, entry.value, "result")
    item = terms.column_like(loop.item, _ITEM)
    keep, *values = _bound([entry.condition, *values], loop.item, item)
    return Translation(result_type, tuple(values), t.final_guard, Explosion(loop.items, item, keep))


def _as_one(t: Interpreter, found: list[ConditionalItem]) -> ConditionalItem:
    if not found:
        raise Refusal("a function that gives nothing")
    if any(entry.loop for entry in found):
        return found[0] if len(found) == 1 else lists.entry_of(t, lists.as_term(found))
    position = t.variable(INT64)
    spots = [terms.equal(position, index) for index in range(len(found))]
    is_there = terms.either(*(terms.both(spot, entry.condition) for spot, entry in zip(spots, found)))
    return ConditionalItem(
        merge_all([(spot, entry.value) for spot, entry in zip(spots, found)]),
        terms.TRUE if all(entry.condition is terms.TRUE for entry in found) else is_there,
        ListLoop(terms.lit(tuple(range(len(found))), pa.list_(INT64)), position),
    )


def _bound(roots: list[Term], variable: Term, column: Term) -> list[Term]:
    """The terms with the column wherever the variable is free."""
    done = {variable: column}
    for term in postorder(*roots):
        if term is not variable and variable.value in term.variables:
            if term.function in terms.BINDERS and term.args[1] is variable:
                raise Refusal("a loop over a list within a loop over the same list")
            done[term] = terms.rebuilt(term, [done.get(arg, arg) for arg in term.args])
    return [done.get(root, root) for root in roots]
