"""Reads Python statements. Both sides of an `if` are read, and their variables merged."""

from __future__ import annotations

import ast
import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from wayang_airflow.plan.translation import Term
from wayang_airflow.translate.interpreter import list_loops, matching
from wayang_airflow.translate.interpreter.expressions import OPERATORS, Expressions
from wayang_airflow.translate.interpreter.scopes import Return, State
from wayang_airflow.translate.library import builtins, lookups, objects, registry, sequences, text
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.terms import FALSE, TRUE, beyond, either, negate, parts
from wayang_airflow.translate.values import (
    UNBOUND,
    ConditionalItem,
    Unusable,
    is_simple_class,
    kind_of,
    merge_all,
    options_of,
)

#: What reading a statement gives when no row goes on to the next one.
ENDED = True

_MOST_TURNS = 100


class Statements(Expressions):
    def block(self, statements: Sequence[ast.stmt]) -> bool:
        """Read the statements. True if no row gets to their end."""
        try:
            for statement in statements:
                self.scope.statement_path = self.path
                if self.visit(statement):
                    return ENDED
        except Raises:
            self.guard(TRUE)
            return ENDED
        return False

    def state(self) -> State:
        return self.path, dict(self.scope.variables)

    def fork(self, *options: tuple[Term, Callable[[], bool]]) -> bool:
        (start, variables), exits = self.state(), self.frame.exits
        ends = []
        for condition, read in options:
            self.path, self.scope.variables = start, dict(variables)
            if self.given_path(condition) is not FALSE:
                self.narrow(condition)
                if not read():
                    ends.append(self.state())
        return self.rejoin(start, ends, is_complete=self.frame.exits == exits)

    def rejoin(self, start: tuple[Term, ...], ends: Sequence[State], is_complete: bool) -> bool:
        """Go on with the rows of all these states. They are all the rows of `start` if `is_complete`."""
        if not ends:
            return ENDED
        conditions = [beyond(path, start) for path, _ in ends]
        self.path = start
        self.scope.variables = {
            name: merge_all(
                [(c, variables.get(name, UNBOUND)) for c, (_, variables) in zip(conditions, ends)]
            )
            for name in ends[0][1]
        }
        if not is_complete:
            self.narrow(either(*conditions))
        return False

    def on_If(self, node: ast.If) -> bool:
        holds = self.test(node.test)
        return self.fork(
            (holds, lambda: self.block(node.body)), (negate(holds), lambda: self.block(node.orelse))
        )

    def on_Match(self, node: ast.Match) -> bool:
        return matching.read(self, self.evaluate(node.subject), node.cases)

    def on_For(self, node: ast.For) -> bool:
        source = self.evaluate(node.iter)
        found = sequences.entries(self, source)
        with self.running_over(source):
            return self._loop(node, (functools.partial(self._turn, node, entry) for entry in found))

    def on_While(self, node: ast.While) -> bool:
        is_over = False

        def turn() -> bool:
            nonlocal is_over
            holds = self.test(node.test)
            if holds not in (TRUE, FALSE):
                raise Refusal("a `while` whose length differs from row to row")
            is_over = holds is FALSE
            return False if is_over else self.block(node.body)

        def turns() -> Iterable[Callable[[], bool]]:
            for _ in range(_MOST_TURNS):
                if is_over:
                    return
                yield turn
            raise Refusal("a long `while`")

        return self._loop(node, turns())

    def _loop(self, node: ast.For | ast.While, turns: Iterable[Callable[[], bool]]) -> bool:
        frame, start = self.frame, self.path
        outer, returns = (frame.breaks, frame.continues), len(frame.returns)
        breaks: list[State] = []
        frame.breaks, has_ended = breaks, False
        try:
            for turn in turns:
                frame.continues, before, exits = [], self.path, len(frame.returns) + len(breaks)
                ends = [] if turn() else [self.state()]
                is_complete = len(frame.returns) + len(breaks) == exits
                if has_ended := self.rejoin(before, [*frame.continues, *ends], is_complete):
                    break
        finally:
            frame.breaks, frame.continues = outer
        exits = frame.exits
        is_complete = len(frame.returns) == returns
        ends = [] if has_ended or self.block(node.orelse) else [self.state()]
        return self.rejoin(start, [*breaks, *ends], is_complete and frame.exits == exits)

    def _turn(self, node: ast.For, entry: ConditionalItem) -> bool:
        def body() -> bool:
            try:
                self.assign(node.target, entry.value)
            except Raises:
                self.guard(TRUE)
                return ENDED
            return self.block(node.body)

        if entry.loop is None:
            return self.fork((entry.condition, body), (negate(entry.condition), lambda: False))
        return list_loops.read(self, node, entry, body)

    def on_Break(self, node: ast.Break) -> bool:
        self.frame.breaks.append(self.state())
        return ENDED

    def on_Continue(self, node: ast.Continue) -> bool:
        self.frame.continues.append(self.state())
        return ENDED

    def on_Return(self, node: ast.Return) -> bool:
        self.finish(node.value and self.evaluate(node.value))
        return ENDED

    def finish(self, value: Any) -> None:
        # The earlier returns are tried first, so there is no need to say that they were not taken.
        passed = {part for earlier in self.frame.returns for part in parts(negate(earlier.condition))}
        condition = self.since([*self.frame.start, *passed])
        self.frame.returns.append(Return(condition, value, dict(self.scope.variables)))

    def on_Raise(self, node: ast.Raise) -> None:
        raise Raises

    def on_Assert(self, node: ast.Assert) -> None:
        self.guard(negate(self.test(node.test)))

    def on_Try(self, node: ast.Try) -> bool:
        """A row that would raise is odd, so Python runs the handlers."""
        if node.finalbody or any(self._may_have_effects(handler) for handler in node.handlers):
            raise Refusal("`finally`, or an `except` with a call or statement not known to be pure")
        self.catches = True
        return self.block([*node.body, *node.orelse])

    def on_With(self, node: ast.With) -> bool:
        for item in node.items:
            call = item.context_expr
            if (
                item.optional_vars
                or not isinstance(call, ast.Call)
                or self.evaluate(call.func) is not suppress
            ):
                raise Refusal("`with`")
            for argument in call.args:
                self.evaluate(argument)
        self.catches = True
        return self.block(node.body)

    def _may_have_effects(self, node: ast.AST) -> bool:
        """A handler is not read, and Python may run it twice for a row, or not at all."""
        if isinstance(node, ast.Raise):
            return False
        is_store = isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
        if is_store or isinstance(node, ast.Expr | ast.AugAssign):
            return True
        if isinstance(node, ast.Call) and not self._is_pure(node.func):
            return True
        return any(map(self._may_have_effects, ast.iter_child_nodes(node)))

    def _is_pure(self, callee: ast.expr) -> bool:
        if not isinstance(callee, ast.Name):
            return isinstance(callee, ast.Attribute) and callee.attr in text.METHODS
        function = self.scope.read(callee.id)
        is_class = isinstance(function, type) and is_simple_class(function)
        return is_class or (registry.is_known(function) and function is not next)

    def on_Assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)

    def on_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self.assign(node.target, self.evaluate(node.value))

    def on_AugAssign(self, node: ast.AugAssign) -> None:
        """The target's parts are evaluated once, and it is assigned even if it was changed in place."""
        match node.target:
            case ast.Attribute(value, name):
                owner = self.evaluate(value)
                new = self._augmented(node, objects.attribute(self, owner, name))
                objects.set_attribute(self, owner, name, new)
            case ast.Subscript(value, index):
                owner, key = self.changed_dict(value), self.evaluate(index)
                lookups.store(self, owner, key, self._augmented(node, objects.item(self, owner, key)))
            case variable:
                self.assign(variable, self._augmented(node, self.evaluate(variable)))

    def _augmented(self, node: ast.AugAssign, old: Any) -> Any:
        if type(node.op) not in OPERATORS:
            raise Refusal("`@=`")
        old, operand = self.settled(old), self.evaluate(node.value)
        kinds = {kind_of(option) for _, option in options_of(old)}
        if kinds == {"list"} and isinstance(node.op, ast.Add):
            builtins.extend(self, old, operand)
            return old
        if any(kind in ("list", "dict", "set") or kind.endswith((" object", " value")) for kind in kinds):
            raise Refusal("an augmented assignment that changes an object")
        return self.binary(OPERATORS[type(node.op)], old, operand)

    def on_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if not isinstance(target, ast.Subscript):
                raise Refusal("`del` of a name or an attribute")
            lookups.remove(self, self.changed_dict(target.value), self.evaluate(target.slice))

    def on_Expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def on_Pass(self, node: ast.Pass) -> None:
        pass

    def on_FunctionDef(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            raise Refusal("a decorated inner function")
        self.assign(ast.Name(node.name), self.on_Lambda(node))

    def on_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            _loaded(alias.name)
            self.assign(ast.Name(alias.asname or name), _loaded(name))

    def on_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = _loaded("" if node.level else node.module or "")
        for alias in node.names:
            self.assign(
                ast.Name(alias.asname or alias.name), vars(module).get(alias.name, Unusable("`import`"))
            )


def _loaded(name: str) -> Any:
    """Importing a module runs its code, so only one that is loaded already will do."""
    if name not in sys.modules:
        raise Refusal("`import` of a module that is not loaded yet")
    return sys.modules[name]
