"""A `for` over a list whose length differs from row to row. One reading stands for every turn."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wayang_airflow.translate.interpreter.scopes import Return, assigned_in, body_of, own_nodes, returned
from wayang_airflow.translate.library import lists
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.terms import beyond, both, either, negate
from wayang_airflow.translate.values import ConditionalItem, Items, Unusable, is_symbolic, kind_of, merge_all

if TYPE_CHECKING:
    from wayang_airflow.translate.interpreter.statements import Statements

_CARRIED = Unusable("a variable carried through a loop over a list of unknown length")


def read(t: Statements, node: ast.For, entry: ConditionalItem, body: Callable[[], bool]) -> bool:
    """True if no row gets past the loop. Only a count or a sum of ints is carried from turn to turn."""
    nodes, frame = list(own_nodes(*node.body)), t.frame
    if any(isinstance(inner, ast.Break) for inner in nodes):
        raise Refusal("`break` in a loop over a list of unknown length")
    is_search = any(isinstance(inner, ast.Return) for inner in nodes)
    totals = {} if is_search else _totals(t, node)
    t.scope.variables.update(dict.fromkeys(assigned_in(node.target, *node.body), _CARRIED))
    (start, variables), count = t.state(), len(frame.returns)
    t.scope.variables.update(dict.fromkeys(totals, 0))
    with t.looping(entry.loop), t.changing_nothing(is_search):
        t.narrow(entry.condition)
        ends = [*([] if body() else [t.state()]), *frame.continues]
        t.path, t.scope.variables = start, variables
    frame.continues = []
    for name, before in totals.items():
        steps = [(beyond(path, start), found[name]) for path, found in ends]
        if steps and kind_of(step := merge_all(steps)) == "int":
            added = Items([ConditionalItem(step, entry.condition, entry.loop)])
            t.scope.variables[name] = t.call(sum, (added, before))
    returns, frame.returns[count:] = frame.returns[count:], []
    return bool(returns) and _return_first(t, entry, returns)


def _totals(t: Statements, node: ast.For) -> dict[str, Any]:
    """The ints that the loop only adds to, with their values before it."""
    nodes = [inner for root in (node.target, *node.body) for inner in ast.walk(root)]
    added = [n.target for n in nodes if isinstance(n, ast.AugAssign) and isinstance(n.op, ast.Add)]
    functions = [
        n for n in own_nodes(*body_of(t.frame.definition)) if isinstance(n, ast.Lambda | ast.FunctionDef)
    ]
    nodes += [inner for function in functions for inner in ast.walk(function)]
    others = {getattr(n, part, None) for n in nodes if n not in added for part in ("id", "name", "asname")}
    names = [target.id for target in added if isinstance(target, ast.Name) and target.id not in others]
    return {name: t.scope.variables[name] for name in names if kind_of(t.scope.variables.get(name)) == "int"}


def _return_first(t: Statements, entry: ConditionalItem, returns: list[Return]) -> bool:
    value = returned(returns)
    hit = ConditionalItem(
        value, both(entry.condition, either(*(taken.condition for taken in returns))), entry.loop
    )

    def leave() -> bool:
        t.finish(lists.item(lists.as_term([hit]), 0) if is_symbolic(value) else value)
        return True

    is_found = lists.is_there(hit)
    return t.fork((is_found, leave), (negate(is_found), lambda: False))
