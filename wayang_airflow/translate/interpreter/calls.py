"""Reads a call of any callable with symbolic arguments. None of the user's code is run."""

from __future__ import annotations

import ast
import functools
import inspect
import operator
import sys
import types as python_types
from collections.abc import Mapping, Sequence
from typing import Any

from wayang_airflow.core.origin import short_place
from wayang_airflow.plan.functions import Composed, ExecutionContext, ExtendedFunction, Udf, is_extended
from wayang_airflow.translate.interpreter import caches
from wayang_airflow.translate.interpreter.scopes import Closure, Frame, is_generator, returned
from wayang_airflow.translate.interpreter.statements import Statements
from wayang_airflow.translate.library import objects, python_calls, registry
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.values import (
    Bound,
    Items,
    Method,
    Struct,
    Symbolic,
    forbid_changes,
    is_hand_written,
    is_symbolic,
    kind_of,
    tick,
    tuple_of,
)

_DEEPEST_CALL = 16
_GETTERS = (operator.itemgetter, operator.attrgetter, operator.methodcaller)


class _Context(Symbolic):
    """Stands for the ExecutionContext in `open`."""

    kind = "context"

    def __init__(self, real: ExecutionContext | None) -> None:
        self._real = real

    def call(self, name: str, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        if self._real is None:
            raise Refusal("a broadcast or round that is not known until the job gets there")
        if name == "get_current_iteration" and not args and not named:
            return self._real.get_current_iteration()
        [wanted, *more] = [*args, *named.values()] or [None]
        if name != "get_broadcast" or more or type(wanted) is not str or wanted not in self._real._broadcasts:
            raise Refusal("a broadcast that the operator does not have")
        return self._real.get_broadcast(wanted)


class Interpreter(Statements):
    def __init__(self, checks_caches: bool = True, may_call_python: bool = False) -> None:
        super().__init__()
        self.may_call_python = may_call_python
        self.checks_caches = checks_caches
        self._depth = 0
        self.frame = self.scope = None  # type: ignore[assignment]

    def apply(self, udf: Udf, *args: Any, owns_dicts: bool = False) -> Any:
        """What the function gives for these arguments. With `owns_dicts` it may change a dict among them."""
        self.sample = udf.sample or self.sample
        while True:
            # A JSON text is parsed once for all look-ups in it, and only a reading tells which those are.
            guards, known = list(self.guards), self._json_size
            result = self._applied(udf, list(map(self._own_copy, args)) if owns_dicts else args)
            if self._json_size == known:
                return result
            self.guards, self._variables, self.opened_at = guards, 0, 0

    def _own_copy(self, value: Any) -> Any:
        return Struct(dict, dict(value.fields), self.birth()) if kind_of(value) == "dict" else value

    @property
    def _json_size(self) -> int:
        return sum(layout.size for layout in self.json_layouts.values())

    def _applied(self, udf: Udf, args: Sequence[Any]) -> Any:
        if isinstance(udf.function, Composed):
            forbid_changes(parsed := self.call(udf.function.first, args))  # the next reader makes its own
            return self.call(udf.function.then, (parsed,))
        function = self._opened(udf) if is_extended(udf.function) else udf.function
        return self.call(function, args)

    def _opened(self, udf: Udf) -> Any:
        """`apply`, of a copy whose `open` has been read: a side effect in it is refused, not done."""
        cls = type(udf.function)
        hooks = (
            "__getattr__",
            "__getattribute__",
            "__getstate__",
            "__setstate__",
            "__reduce__",
            "__deepcopy__",
        )
        if hasattr(cls, "__slots__") and any(getattr(base, "__slots__", ()) for base in cls.__mro__):
            raise Refusal("an ExtendedFunction with __slots__")
        if any(is_hand_written(getattr(cls, hook, None)) for hook in hooks):
            raise Refusal("an ExtendedFunction that customises its attributes or its copying")
        copy = Struct(cls, dict(vars(udf.function)), self.birth())
        try:
            if getattr(cls, "open", None) is not ExtendedFunction.open:
                self.call(objects.attribute(self, copy, "open"), (_Context(udf.context),))
        except Raises:
            raise Refusal("an `open` that raises") from None
        self.opened_at = tick()
        return objects.attribute(self, copy, "apply")

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> Any:
        self.step()
        return self.each(lambda one: self._call(one, args, kwargs or {}), function)

    def _call(self, function: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        if isinstance(function, Closure):
            return self._run(function, args, named)
        if isinstance(function, Method):
            if isinstance(function.receiver, _Context):
                return function.receiver.call(function.name, args, named)
            return self._spread(
                functools.partial(registry.call_method, self, function.receiver, function.name), args, named
            )
        if isinstance(function, Bound):
            return self.call(function.function, (function.receiver, *args), named)
        if registry.is_known(function):
            return self._spread(functools.partial(registry.call_function, self, function), args, named)
        if name := python_calls.name_if_pure(function):
            return self._spread(functools.partial(python_calls.call, self, name, function), args, named)
        if isinstance(function, python_types.FunctionType):
            if (function.__globals__.get("__name__") or "").partition(".")[0] in sys.stdlib_module_names:
                raise Refusal(f"a call to {_name_of(function)}()")
            return self._run(Closure.of(function), args, named)
        if isinstance(function, python_types.MethodType):
            return self.call(function.__func__, (function.__self__, *args), named)
        if type(function) is functools.partial:
            return self.call(function.func, (*function.args, *args), {**function.keywords, **named})
        if type(function) in _GETTERS and len(args) == 1 and not named:
            return self._get(function, args[0])
        if type(function) is caches.CACHED:
            return self._spread(functools.partial(caches.call, self, function), args, named)
        if isinstance(function, type):
            return objects.construct(self, function, args, named)
        return self._call_other(function, args, named)

    def _call_other(self, function: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        if isinstance(function, python_types.MethodDescriptorType) and args:  # such as str.strip
            if kind_of(args[0]) == function.__objclass__.__name__:
                return self.call(Method(args[0], function.__name__), args[1:], named)
        elif isinstance(function, python_types.BuiltinFunctionType):
            owner = function.__self__
            if owner is not None and not kind_of(owner).endswith(" object"):
                return self.call(Method(owner, function.__name__), args, named)
        elif isinstance(function, Struct) or not is_symbolic(function):
            cls = function.cls if isinstance(function, Struct) else type(function)
            method = inspect.getattr_static(cls, "__call__", None)
            if isinstance(method, python_types.FunctionType):
                return self.call(method, (function, *args), named)
        raise Refusal(f"a call to {_name_of(function)}()")

    def _spread(self, apply: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        count = len(args)
        return self.each(
            lambda *values: apply(values[:count], dict(zip(named, values[count:]))), *args, *named.values()
        )

    def _get(self, getter: Any, value: Any) -> Any:
        recipe: tuple[Any, tuple[Any, ...]] = getter.__reduce__()
        maker, wanted = recipe
        if type(getter) is operator.methodcaller:
            given = tuple(getattr(maker, "args", ())) + wanted
            method = objects.attribute(self, value, given[0])
            return self.call(method, given[1:], getattr(maker, "keywords", {}))
        if type(getter) is operator.itemgetter:
            found = [objects.item(self, value, key) for key in wanted]
        else:
            step = functools.partial(objects.attribute, self)
            found = [functools.reduce(step, path.split("."), value) for path in wanted]
        return found[0] if len(found) == 1 else tuple_of(found)

    def _run(self, closure: Closure, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        if is_generator(closure.definition):
            return self.lazily(lambda: self._enter(closure, args, named), [*args, *named.values()])
        return self._enter(closure, args, named)

    def _enter(self, closure: Closure, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        if self._depth == _DEEPEST_CALL:
            raise Refusal("recursion")
        definition, outer = closure.definition, (self.frame, self.scope, self.path)
        filename = closure.outer.function.__code__.co_filename
        try:
            self.scope = closure.enter(args, named)
        except Refusal as refusal:
            refusal.place = short_place(filename, refusal.line or definition.lineno)
            raise
        self.scope.statement_path = self.path
        frame = self.frame = Frame(definition, self.scope, self.path)
        frame.yielded = Items([], "iterator", self.birth()) if is_generator(definition) else None
        self._depth += 1
        try:
            if isinstance(definition, ast.Lambda):
                self.finish(self.evaluate(definition.body))
            elif not self.block(definition.body):
                self.finish(None)
        finally:
            self._depth -= 1
            self.frame, self.scope, self.path = outer
        if not frame.returns:
            raise Raises
        frame.scope.returns = frame.returns
        return frame.yielded or returned(frame.returns)


def _name_of(function: Any) -> str:
    if is_symbolic(function):
        return kind_of(function)
    name = getattr(function, "__qualname__", None) or type(function).__name__
    module = getattr(function, "__module__", None)
    if module in (None, "builtins", "__main__") or "." in name:
        return name
    module = "os.path" if module in ("posixpath", "genericpath") else module
    return f"{module.lstrip('_')}.{name.removeprefix('openssl_')}"
