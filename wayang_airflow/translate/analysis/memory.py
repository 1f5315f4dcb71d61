"""Finds a function whose answers depend on what it remembers, so that each process would give its own.

A cache of random pseudonyms is such a memory. One of computed values is not: each process may keep its own.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import itertools
import os
import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

from wayang_airflow.core.origin import short_place
from wayang_airflow.plan.functions import is_extended
from wayang_airflow.translate.analysis.dataflow import DataFlow, variable
from wayang_airflow.translate.interpreter.caches import CACHED
from wayang_airflow.translate.interpreter.scopes import captured
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.source import definition_of

#: How the names of the sources of chance start.
_CHANCE = (
    *("random.", "secrets.", "numpy.random.", "faker.", "mimesis."),
    *("uuid.uuid1", "uuid.uuid4", "uuid.uuid7", "os.urandom", "posix.urandom", "time.time"),
)
_CLOCK_METHODS = ("now", "utcnow", "today")
#: Given a seed, these give the same numbers everywhere.
_SEEDED = ("Random", "RandomState", "default_rng")


def deciding_memory(function: Any) -> str | None:
    """As in `the cache of pseudonym() at etl.py:14`. None if none shows, which proves nothing."""
    graph = _CallGraph()
    graph.body_of(function.apply if is_extended(function) else function)
    return next((memory for body in graph.walk() for memory in body.memories()), None)


class _CallGraph:
    """The functions that one leads to, in its own package and in any code that is not installed."""

    def __init__(self) -> None:
        self._bodies: dict[tuple[FunctionType, bool, int], _Body] = {}
        self._unwalked: deque[_Body] = deque()
        self._package: str | None = None

    def body_of(self, value: Any, owner: Any = None, is_cached: bool = False) -> _Body | None:
        """`owner` is the object whose method it is."""
        if isinstance(value, functools.partial):
            return self.body_of(value.func, None, is_cached)
        if isinstance(value, MethodType | staticmethod | classmethod):
            return self.body_of(value.__func__, getattr(value, "__self__", None), is_cached)
        if isinstance(value, CACHED):
            return self.body_of(vars(value)["__wrapped__"], owner, is_cached=True)
        if not isinstance(value, FunctionType):
            method = inspect.getattr_static(type(value), "__call__", None)
            return self.body_of(method, value, is_cached) if isinstance(method, FunctionType) else None
        key = value, is_cached, id(owner)
        if key not in self._bodies and self._is_users(value):
            with contextlib.suppress(Refusal):  # it has no source
                self._bodies[key] = _Body(self, value, owner, is_cached)
                self._unwalked.append(self._bodies[key])
        return self._bodies.get(key)

    def walk(self) -> Iterator[_Body]:
        while self._unwalked:
            yield (body := self._unwalked.popleft())
            for node in body.nodes:
                body.function_at(node)

    def _is_users(self, function: FunctionType) -> bool:
        package = (function.__globals__.get("__name__") or "").partition(".")[0]
        self._package = self._package or package
        is_installed = f"-packages{os.sep}" in function.__code__.co_filename
        return package not in sys.stdlib_module_names and (package == self._package or not is_installed)


class _Body:
    def __init__(self, graph: _CallGraph, function: FunctionType, owner: Any, is_cached: bool) -> None:
        self._graph, self._function, self._owner, self._is_cached = graph, function, owner, is_cached
        definition, code = definition_of(function.__code__), function.__code__
        self.nodes, self._flow = list(ast.walk(definition)), DataFlow(definition)
        self._self = code.co_varnames[0] if code.co_argcount and owner is not None else None
        self._parameters = {node.arg for node in self.nodes if isinstance(node, ast.arg)} - {self._self}
        self._imports = dict(pair for node in self.nodes for pair in _imported(node))
        stored = {
            node.id for node in self.nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        declared = {name for node in self.nodes if isinstance(node, ast.Global) for name in node.names}
        self._locals = {*stored, *self._parameters, *self._imports} - {*declared, *code.co_freevars}
        self._is_asked = False

    def memories(self) -> Iterator[str]:
        code = self._function.__code__
        if self._is_cached and self.gives_chance():
            yield f"the cache of {code.co_name}() at {short_place(code.co_filename, code.co_firstlineno)}"
        only_added_to = [
            n.value for n in self.nodes if isinstance(n, ast.Attribute) and n.attr in ("add", "append")
        ]
        for node in self._flow.into_result():
            if (
                isinstance(node, ast.Name | ast.Attribute)
                and node not in only_added_to
                and self._is_memory(node)
            ):
                yield f'"{variable(node)}" at {short_place(code.co_filename, node.lineno)}'

    def gives_chance(self) -> bool:
        if self._is_asked:  # it calls itself
            return False
        self._is_asked = True
        found = any(map(self._is_chance, self._flow.into_result()))
        self._is_asked = False
        return found

    def function_at(self, node: ast.AST) -> _Body | None:
        owner = self._value(node.value) if isinstance(node, ast.Attribute) else None
        return self._graph.body_of(self._value(node), None if isinstance(owner, type | ModuleType) else owner)

    def _is_memory(self, node: ast.Name | ast.Attribute) -> bool:
        name, value = variable(node), self._value(node)
        if name is None or (root := name.partition(".")[0]) in self._locals:
            return False
        if isinstance(value, defaultdict) and self._mints(value.default_factory):
            return True
        # Each worker has its own `self`, by design, so only what that hands out for a key must agree.
        return any(
            self._stores_chance(change, name)
            or (root != self._self and self._accumulates(change, name, value))
            for change in self.nodes
        )

    def _stores_chance(self, change: ast.AST, name: str) -> bool:
        """As `names[key] = uuid4()` does, or `ids[key] = len(ids)`."""
        match change:
            case ast.Assign([*_, ast.Subscript(target)], stored) | ast.Call(
                ast.Attribute(target, "setdefault"), [_, stored]
            ) if variable(target) == name:
                calls = (node for node in self._flow.into([stored]) if isinstance(node, ast.Call))
                return any(self._is_chance(call) or ast.unparse(call) == f"len({name})" for call in calls)
        return False

    def _accumulates(self, change: ast.AST, name: str, value: Any) -> bool:
        """Whether the rows so far leave their mark, as in a set of those seen or in a counter."""
        match change:
            case ast.Call(ast.Attribute(target, "add" | "append"), [added]) if variable(target) == name:
                is_of_a_row = not self._parameters.isdisjoint(map(variable, self._flow.into([added])))
                return is_of_a_row and isinstance(value, set | list | deque)
            case ast.AugAssign(ast.Name(counter)) | ast.Call(ast.Name("next"), [ast.Name(counter), *_]):
                return counter == name and not isinstance(value, itertools.cycle)
        return False

    def _mints(self, factory: Any) -> bool:
        body = self._graph.body_of(factory)
        is_counter = isinstance(getattr(factory, "__self__", None), itertools.count | dict)
        return (
            is_counter or _origin(factory).startswith(_CHANCE) or (body is not None and body.gives_chance())
        )

    def _is_chance(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call):
            return False
        name = getattr(node.func, "attr", getattr(node.func, "id", None))
        if name in _SEEDED:
            return not (node.args or node.keywords)
        if name in _CLOCK_METHODS or any(origin.startswith(_CHANCE) for origin in self._origins(node.func)):
            return True
        return (body := self.function_at(node.func)) is not None and body.gives_chance()

    def _origins(self, node: ast.AST) -> list[str]:
        """Its dotted names. Those by way of its owners serve for what is loaded or made only on demand."""
        if isinstance(node, ast.Attribute):
            spelled = [f"{owner}.{node.attr}" for owner in self._origins(node.value)]
        else:
            spelled = [self._imports.get(variable(node) or "", "")]
        return [*spelled, _origin(self._value(node))]

    def _value(self, node: ast.AST) -> Any:
        """What a name or an attribute holds now, running none of the user's code. None if unknown."""
        if isinstance(node, ast.Attribute):
            return inspect.getattr_static(self._value(node.value), node.attr, None)
        if not isinstance(node, ast.Name):
            return None
        if dotted := self._imports.get(node.id):
            module, _, name = dotted.rpartition(".")
            return sys.modules.get(dotted) or inspect.getattr_static(sys.modules.get(module), name, None)
        if node.id == self._self:
            return self._owner
        return None if node.id in self._locals else captured(self._function, node.id)


def _imported(node: ast.AST) -> list[tuple[str, str]]:
    """Each name that an `import` binds, with its dotted name."""
    if isinstance(node, ast.ImportFrom):
        return [(alias.asname or alias.name, f"{node.module}.{alias.name}") for alias in node.names]
    aliases = node.names if isinstance(node, ast.Import) else ()
    return [
        (alias.asname, alias.name) if alias.asname else (top := alias.name.partition(".")[0], top)
        for alias in aliases
    ]


def _origin(value: Any) -> str:
    """The dotted name of a module, function or class; for an object or its method, that of its class."""
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, BuiltinMethodType | MethodType) and not isinstance(value.__self__, ModuleType):
        return _origin(value.__self__)
    named = value if isinstance(value, FunctionType | BuiltinMethodType | type) else type(value)
    return f"{named.__module__}.{named.__name__}"
