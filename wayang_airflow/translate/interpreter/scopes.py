"""Where the names of a function being read get their values."""

from __future__ import annotations

import ast
import builtins
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NamedTuple

from wayang_airflow.plan.translation import Term
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.source import Definition, definition_of
from wayang_airflow.translate.values import UNBOUND, Items, Struct, Symbolic, merge_all, tuple_of

#: The path to a point, and the local variables there.
State = tuple[tuple[Term, ...], dict[str, Any]]


class Return(NamedTuple):
    """It is taken by the rows that meet its condition and took no earlier one."""

    condition: Term
    value: Any
    variables: dict[str, Any]


def returned(returns: Sequence[Return]) -> Any:
    return merge_all([(taken.condition, taken.value) for taken in returns])


@dataclass(eq=False)
class Scope:
    #: The real function whose closure and globals lie outside all scopes.
    function: FunctionType
    parent: Scope | None = None
    variables: dict[str, Any] = field(default_factory=dict)
    #: The path at the start of the current statement, or of a comprehension's turn.
    statement_path: tuple[Term, ...] = ()
    #: Once the call is over: a closure that outlives it sees the variables of the `return` that was taken.
    returns: Sequence[Return] = ()

    def read(self, name: str) -> Any:
        if name in self.variables and self.returns:
            return merge_all([(taken.condition, taken.variables[name]) for taken in self.returns])
        if name in self.variables:
            return self.variables[name]
        return self.parent.read(name) if self.parent else captured(self.function, name)

    def owner(self, name: str) -> Scope:
        return self if name in self.variables or self.parent is None else self.parent.owner(name)


def captured(function: FunctionType, name: str) -> Any:
    """What a name that is not local stands for now; UNBOUND if nothing."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    if name not in cells:
        return function.__globals__.get(name, vars(builtins).get(name, UNBOUND))
    try:
        return cells[name].cell_contents
    except ValueError:
        return UNBOUND


@dataclass(eq=False)
class Closure(Symbolic):
    """A function with source, whether it was given to us or is defined by the one being read."""

    definition: Definition
    outer: Scope
    defaults: Sequence[Any]
    keyword_defaults: Mapping[str, Any]
    kind = "function"

    @staticmethod
    def of(function: FunctionType) -> Closure:
        definition = definition_of(function.__code__)
        return Closure(
            definition, Scope(function), function.__defaults__ or (), function.__kwdefaults__ or {}
        )

    def enter(self, args: Sequence[Any], named: Mapping[str, Any]) -> Scope:
        """The scope of one call, with the arguments bound to the parameters."""
        spec, rest = self.definition.args, dict(named)
        positional = [arg.arg for arg in (*spec.posonlyargs, *spec.args)]
        given = dict(zip(positional, args))
        for name in (arg.arg for arg in (*spec.args, *spec.kwonlyargs)):
            if name in rest and name in given:
                raise Raises
            if name in rest:
                given[name] = rest.pop(name)
        given = {**dict(zip(reversed(positional), reversed(self.defaults))), **self.keyword_defaults, **given}
        is_complete = len(given) == len(positional) + len(spec.kwonlyargs)
        if not is_complete or (len(args) > len(positional) and not spec.vararg) or (rest and not spec.kwarg):
            raise Raises
        if spec.vararg:
            given[spec.vararg.arg] = tuple_of(args[len(positional) :])
        if spec.kwarg:
            given[spec.kwarg.arg] = Struct(dict, rest)
        local = dict.fromkeys(assigned_in(*body_of(self.definition)), UNBOUND)
        return Scope(self.outer.function, self.outer, {**local, **given})


@dataclass(eq=False)
class Frame:
    """One call being read."""

    definition: Definition
    scope: Scope
    start: tuple[Term, ...]
    returns: list[Return] = field(default_factory=list)
    #: What a generator has yielded.
    yielded: Items | None = None
    #: The states at the `break` and `continue` statements of the innermost loop.
    breaks: list[State] = field(default_factory=list)
    continues: list[State] = field(default_factory=list)

    @property
    def exits(self) -> int:
        return len(self.returns) + len(self.breaks) + len(self.continues)


def body_of(definition: Definition) -> list[ast.AST]:
    return [definition.body] if isinstance(definition, ast.Lambda) else list(definition.body)


def own_nodes(*roots: ast.AST) -> Iterator[ast.AST]:
    """The nodes of one function, less the insides of its functions and the targets of its comprehensions."""
    pending = list(roots)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, ast.Lambda | ast.FunctionDef):
            pending.extend(ast.iter_child_nodes(node))


@functools.lru_cache(maxsize=1024)
def assigned_in(*roots: ast.AST) -> frozenset[str]:
    names: set[str] = set()
    for node in own_nodes(*roots):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif (
            isinstance(node, ast.FunctionDef | ast.ExceptHandler | ast.MatchAs | ast.MatchStar) and node.name
        ):
            names.add(node.name)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            raise Refusal("`global` or `nonlocal`", node.lineno)
    return frozenset(names)


@functools.lru_cache(maxsize=1024)
def is_generator(definition: Definition) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(*body_of(definition)))
