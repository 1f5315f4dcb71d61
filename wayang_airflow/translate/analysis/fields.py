"""Which fields of a Record a function reads, so that the other columns need not be fetched.

It goes by the source alone, so it serves functions that do not translate. It must hold for the real
function on every row, in its error messages and handlers too, which a translation leaves out.
"""

from __future__ import annotations

import ast
import functools
import inspect
import operator
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

from wayang_airflow.expressions.nodes import columns_of
from wayang_airflow.plan.functions import Composed, is_extended
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate.interpreter.scopes import captured
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.source import Definition, definition_of
from wayang_airflow.types.elements import Composite, ElementType
from wayang_airflow.types.record import Record, is_attribute

_DEEPEST_CALL = 8
#: These reach a function's variables without naming them.
_REFLECTIVE = {"locals", "vars", "eval", "exec", "breakpoint", "_getframe", "currentframe", "f_locals"}


class Escapes(Exception):
    """The Record is used for more than reading fields by name."""


@dataclass(frozen=True)
class _Uses:
    names: frozenset[str]
    #: The functions that it is passed to, by name, with its position among their arguments.
    calls: frozenset[tuple[str, int]]


def read_by(function: Any, type: ElementType) -> frozenset[str] | None:
    """None when the function may need the whole Record."""
    if not isinstance(type, Composite) or type.cls is not Record:
        return None
    function = function.first if isinstance(function, Composed) else function
    try:
        names = read_through(function.apply if is_extended(function) else function, 0)
    except (Escapes, Refusal):
        return None
    return names if names.issubset(type.names) else None


def used_by(values: Iterable[Term], type: ElementType) -> frozenset[str] | None:
    return frozenset(columns_of(*values)) if type.is_table else None


def read_through(function: Any, position: int, depth: int = 0) -> frozenset[str]:
    """The fields that it reads of the Record at this position among its arguments."""
    if type(function) in (operator.attrgetter, operator.itemgetter):
        return frozenset(_by_getter(function))
    if depth == _DEEPEST_CALL:
        raise Escapes
    function, position = plain_function(function, position)
    uses = _uses(definition_of(function.__code__), position)
    return uses.names.union(
        *(read_through(captured(function, name), at, depth + 1) for name, at in uses.calls)
    )


def plain_function(function: Any, position: int) -> tuple[FunctionType, int]:
    """What a call runs, and which of its parameters gets the argument at this position."""
    if type(function) is functools.partial:
        return plain_function(function.func, position + len(function.args))
    if isinstance(function, MethodType):
        return plain_function(function.__func__, position + 1)
    if isinstance(function, FunctionType):
        return function, position
    if isinstance(method := inspect.getattr_static(type(function), "__call__", None), FunctionType):
        return method, position + 1
    raise Escapes


def _by_getter(getter: Any) -> Iterable[str]:
    for key in getter.__reduce__()[1]:
        is_item = type(getter) is operator.itemgetter
        if type(key) is not str or not (is_item or is_attribute(key := key.partition(".")[0])):
            raise Escapes
        yield key


@functools.lru_cache(maxsize=1024)
def _uses(definition: Definition, position: int) -> _Uses:
    parameters = [*definition.args.posonlyargs, *definition.args.args]
    if position >= len(parameters):
        raise Escapes
    nodes = list(ast.walk(definition))
    if is_reflective(nodes):
        raise Escapes
    bound = bound_in(nodes)
    names, calls = set(), set()
    for parent in nodes:
        for node in ast.iter_child_nodes(parent):
            if not isinstance(node, ast.Name) or node.id != parameters[position].arg:
                continue
            match parent:
                case ast.Attribute(attr=name) if is_attribute(name):
                    names.add(name)
                case ast.Subscript(slice=ast.Constant(value=str(name))):
                    names.add(name)
                case ast.Call(func=ast.Name(id=callee), args=args) if node in args and callee not in bound:
                    if any(isinstance(arg, ast.Starred) for arg in args):
                        raise Escapes
                    calls.add((callee, args.index(node)))
                case _:
                    raise Escapes
    return _Uses(frozenset(names), frozenset(calls))


def is_reflective(nodes: Iterable[ast.AST]) -> bool:
    return any(getattr(node, "id", getattr(node, "attr", None)) in _REFLECTIVE for node in nodes)


def bound_in(nodes: Iterable[ast.AST]) -> Counter[str]:
    """How many of the nodes bind each name."""
    return Counter(name for node in nodes for name in _bound_by(node))


def _bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, ast.Global | ast.Nonlocal):
        return node.names
    if isinstance(node, ast.keyword):
        return []
    return [name for part in ("arg", "name", "asname", "rest") if type(name := getattr(node, part, 0)) is str]
