"""Which expressions of a function may reach which of its variables, in whatever order they run."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator

from wayang_airflow.translate.source import Definition

#: Stands for the result among the variables, since none can have this name.
_RESULT = "return"


class DataFlow:
    def __init__(self, definition: Definition) -> None:
        self._inputs: dict[str | None, list[ast.AST]] = defaultdict(list)
        if isinstance(definition, ast.Lambda):
            self._inputs[_RESULT].append(definition.body)
        for node in ast.walk(definition):
            for name, value in _writes(node):
                self._inputs[name].append(value)

    def into_result(self) -> Iterator[ast.AST]:
        return self.into(self._inputs[_RESULT])

    def into(self, roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
        """The parts of these expressions, and of all that flows into them."""
        pending, followed = list(roots), set()
        while pending:
            for node in ast.walk(pending.pop()):
                yield node
                if (name := variable(node)) and name not in followed:
                    followed.add(name)
                    pending += self._inputs[name]


def variable(node: ast.AST) -> str | None:
    """The `a.b` of `a.b[0]`."""
    if isinstance(node, ast.Subscript):
        return variable(node.value)
    if isinstance(node, ast.Attribute):
        return (owner := variable(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _writes(node: ast.AST) -> Iterator[tuple[str | None, ast.AST]]:
    """Each variable that the node writes, with an expression that goes into it."""
    match node:
        case ast.Return(value) | ast.Yield(value) | ast.YieldFrom(value) if value:
            yield _RESULT, value
        case ast.Assign(targets, value):
            yield from ((name, value) for target in targets for name in _targets(target))
        case (
            ast.AugAssign(target, _, value)
            | ast.AnnAssign(target, _, value)
            | ast.NamedExpr(target, value)
            | ast.For(target, value)
        ) if value:
            yield from ((name, value) for name in _targets(target))
        case ast.Expr(ast.Call(ast.Attribute(receiver), args)):
            yield from ((variable(receiver), value) for value in args)
        case ast.If(test, body, orelse):
            yield from ((name, test) for statement in (*body, *orelse) for name, _ in _writes(statement))


def _targets(target: ast.expr) -> list[str | None]:
    if isinstance(target, ast.Tuple | ast.List):
        return [name for part in target.elts for name in _targets(part)]
    return [variable(target)]
