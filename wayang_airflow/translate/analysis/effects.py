"""Finds where a function's source changes something that it captured, even in a branch seldom taken."""

from __future__ import annotations

import ast
from collections import deque
from collections.abc import Iterator, MutableMapping, MutableSequence, MutableSet
from types import FunctionType, MethodType, ModuleType
from typing import Any

from wayang_airflow.core.origin import short_place
from wayang_airflow.plan.functions import is_extended
from wayang_airflow.translate.interpreter.scopes import UNBOUND, captured
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.source import definition_of

_DEEPEST_CALL = 4
_CONTAINERS = (MutableMapping, MutableSequence, MutableSet, deque)
_CHANGING = {
    *("append", "appendleft", "extend", "insert", "add", "update", "setdefault"),
    *("pop", "popleft", "popitem", "remove", "discard", "clear"),
}


def captured_change(function: Any) -> str | None:
    """As in `"seen" at etl.py:14`. None if none shows, which proves nothing."""
    return next(_changes(function.apply if is_extended(function) else function, 0, set()), None)


def _changes(function: Any, depth: int, seen: set[Any]) -> Iterator[str]:
    function = function.__func__ if isinstance(function, MethodType) else function
    if not isinstance(function, FunctionType) or depth == _DEEPEST_CALL or function in seen:
        return
    seen.add(function)
    try:
        nodes = list(ast.walk(definition_of(function.__code__)))
    except Refusal:  # it has no source
        return
    outside = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    outside &= {*function.__code__.co_freevars, *function.__code__.co_names}
    stored = (node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    own = {*stored, *(node.arg for node in nodes if isinstance(node, ast.arg))} - outside

    def value_of(node: ast.expr) -> Any:
        name = _root(node)
        return UNBOUND if name is None or name in own else captured(function, name)

    for node in nodes:
        match node:
            case ast.Name(name, ast.Store()) if name in outside:
                changed: ast.expr = node
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store() | ast.Del()):
                if value_of(node) is UNBOUND or isinstance(value_of(node), ModuleType):
                    continue
                changed = node
            case ast.Attribute(attr=method) if method in _CHANGING and isinstance(
                value_of(node), _CONTAINERS
            ):
                changed = node
            case ast.Call(ast.Name() as callee):
                called = value_of(callee)
                # A library's own caches are no change to the user's data.
                if getattr(called, "__globals__", None) is function.__globals__:
                    yield from _changes(called, depth + 1, seen)
                continue
            case _:
                continue
        yield f'"{_root(changed)}" at {short_place(function.__code__.co_filename, changed.lineno)}'


def _root(node: ast.expr) -> str | None:
    """The `a` of `a.b[0].c`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None
