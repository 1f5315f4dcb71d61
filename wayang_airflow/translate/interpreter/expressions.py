"""Reads Python expressions. Constants are computed, and the rest stays symbolic."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from wayang_airflow.core.origin import short_place
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.interpreter import elements
from wayang_airflow.translate.interpreter.scopes import Closure, Frame, Scope, assigned_in
from wayang_airflow.translate.library import (
    arithmetic,
    builtins,
    comparisons,
    lookups,
    objects,
    python_calls,
    sequences,
)
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.terms import TRUE, negate
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import (
    MOMENTS,
    UNBOUND,
    ConditionalItem,
    Items,
    PythonValue,
    Struct,
    Symbolic,
    Unusable,
    forbid_changes,
    is_symbolic,
    kind_of,
    merge,
    tuple_of,
    values_in,
)

OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
}
_SIGNS = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}
_COMPARISONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}


class Expressions(Trace):
    frame: Frame
    scope: Scope

    def evaluate(self, node: ast.expr) -> Any:
        return self.settled(self.visit(node))

    def settled(self, value: Any) -> Any:
        if self.reads is not None and isinstance(value, Symbolic):
            self.reads.add(value)
        return elements.settled(self, value) if isinstance(value, Term) else value

    def visit(self, node: ast.expr | ast.stmt) -> Any:
        self.step()
        try:
            reader = getattr(self, f"on_{type(node).__name__}", None)
            if reader is None:
                raise Refusal(f"`{type(node).__name__.lower()}`")
            return reader(node)
        except Refusal as refusal:
            refusal.place = refusal.place or short_place(
                self.scope.function.__code__.co_filename, node.lineno
            )
            raise

    def test(self, node: ast.expr) -> Term:
        return comparisons.truth(self, self.evaluate(node))

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.require_unread((self.scope, target.id))
            self.scope.variables[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            star = next((i for i, part in enumerate(target.elts) if isinstance(part, ast.Starred)), None)
            for part, item in zip(target.elts, sequences.unpack(self, value, len(target.elts), star)):
                self.assign(part.value if isinstance(part, ast.Starred) else part, item)
        elif isinstance(target, ast.Attribute):
            objects.set_attribute(self, self.evaluate(target.value), target.attr, value)
        else:
            assert isinstance(target, ast.Subscript)
            lookups.store(self, self.changed_dict(target.value), self.evaluate(target.slice), value)

    def changed_dict(self, node: ast.expr) -> Any:
        if kind_of(target := self.evaluate(node)) != "dict":
            raise Refusal(f"changing an item of a {kind_of(target)}")
        return target

    def on_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def on_Name(self, node: ast.Name) -> Any:
        if self.reads is not None:
            self.reads.add((self.scope.owner(node.id), node.id))
        return self.each(_usable, self.scope.read(node.id))

    def on_NamedExpr(self, node: ast.NamedExpr) -> Any:
        value, name = self.evaluate(node.value), node.target.id
        self.require_unread((self.frame.scope, name))
        old = self.scope.variables.get(name)
        old = UNBOUND if isinstance(old, Unusable) else old  # the rows that would read it are left to Python
        self.scope.variables[name] = merge(self.since(self.scope.statement_path), value, old)
        return value

    def on_Attribute(self, node: ast.Attribute) -> Any:
        return objects.attribute(self, self.evaluate(node.value), node.attr)

    def on_Subscript(self, node: ast.Subscript) -> Any:
        container = self.evaluate(node.value)
        if not isinstance(node.slice, ast.Slice):
            return objects.item(self, container, self.evaluate(node.slice))
        bounds = [
            part and self.evaluate(part) for part in (node.slice.lower, node.slice.upper, node.slice.step)
        ]
        sliced = functools.partial(
            python_calls.operation, self, operator.getitem, functools.partial(objects.item, self)
        )
        return self.each(lambda *ends: sliced(container, slice(*ends)), *bounds)

    def on_BinOp(self, node: ast.BinOp) -> Any:
        if type(node.op) not in OPERATORS:
            raise Refusal("`@`")
        return self.binary(OPERATORS[type(node.op)], self.evaluate(node.left), self.evaluate(node.right))

    def binary(self, name: str, *operands: Any) -> Any:
        translate = functools.partial(arithmetic.binary, self, name)
        return python_calls.operation(self, getattr(operator, name), translate, *operands)

    def on_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return negate(self.test(node.operand))
        return arithmetic.unary(self, _SIGNS[type(node.op)], self.evaluate(node.operand))

    def on_BoolOp(self, node: ast.BoolOp) -> Any:
        return self._short_circuit(isinstance(node.op, ast.And), node.values)

    def _short_circuit(self, is_and: bool, operands: Sequence[ast.expr]) -> Any:
        first = self.evaluate(operands[0])
        if len(operands) == 1:
            return first
        holds = comparisons.truth(self, first)
        if is_and and kind_of(first) in MOMENTS:
            first = None  # no date or datetime is false
        rest, stop = lambda: self._short_circuit(is_and, operands[1:]), lambda: self.each(_usable, first)
        return self.branch((holds, rest if is_and else stop), (negate(holds), stop if is_and else rest))

    def on_IfExp(self, node: ast.IfExp) -> Any:
        holds = self.test(node.test)
        return self.branch(
            (holds, lambda: self.evaluate(node.body)), (negate(holds), lambda: self.evaluate(node.orelse))
        )

    def on_Compare(self, node: ast.Compare) -> Term:
        return self._chain(self.evaluate(node.left), list(zip(node.ops, node.comparators)))

    def _chain(self, left: Any, links: list[tuple[ast.cmpop, ast.expr]]) -> Term:
        (sign, operand), *rest = links
        holds = self._compared(sign, left, right := self.evaluate(operand))
        return self.also(holds, self._chain, right, rest) if rest else holds

    def _compared(self, sign: ast.cmpop, left: Any, right: Any) -> Term:
        if isinstance(sign, ast.In | ast.NotIn):
            is_there = lookups.contains(self, right, left)
            return is_there if isinstance(sign, ast.In) else negate(is_there)
        function = _COMPARISONS[type(sign)]
        has_object = any(isinstance(side, PythonValue) for side in (left, right))
        if not has_object or isinstance(sign, ast.Is | ast.IsNot):
            return comparisons.FUNCTIONS[function](self, left, right)
        compare = functools.partial(python_calls.call, self, f"operator.{function.__name__}", function)
        return comparisons.truth(self, self.each(lambda *sides: compare(sides, {}), left, right))

    def on_JoinedStr(self, node: ast.JoinedStr) -> Term:
        return terms.concat(*map(self.evaluate, node.values))

    def on_FormattedValue(self, node: ast.FormattedValue) -> Any:
        value = self.evaluate(node.value)
        if node.conversion != -1:
            value = self.call({"s": str, "r": repr, "a": ascii}[chr(node.conversion)], (value,))
        return self.call(format, (value, self.evaluate(node.format_spec) if node.format_spec else ""))

    def _display(self, nodes: Sequence[ast.expr]) -> Items:
        found: list[ConditionalItem] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                found += sequences.entries(self, self.evaluate(node.value))
            else:
                found.append(ConditionalItem(self.evaluate(node)))
        return Items(found, birth=self.birth())

    def on_Tuple(self, node: ast.Tuple) -> Struct:
        return tuple_of(sequences.fixed(self, self._display(node.elts), "a tuple made of"))

    def on_List(self, node: ast.List) -> Items:
        return self._display(node.elts)

    def on_Set(self, node: ast.Set) -> Any:
        return self._set(self._display(node.elts).entries)

    def _set(self, found: list[ConditionalItem]) -> Any:
        if not any(is_symbolic(entry.value) or entry.condition is not TRUE for entry in found):
            return self.call(set, (Items(found),))
        for entry in found:
            lookups.require_hashable(entry.value)
        return Items(found, "set")

    def on_Dict(self, node: ast.Dict) -> Struct:
        result = Struct(dict, {}, self.birth())
        for key, value in zip(node.keys, node.values):
            if key is None:
                lookups.update(self, result, self._keywords(value))
            else:
                lookups.store(self, result, self.evaluate(key), self.evaluate(value))
        return result

    def _keywords(self, node: ast.expr) -> Any:
        if kind_of(mapping := lookups.opened(self, self.evaluate(node))) != "dict":
            raise Refusal(f"`**` before a {kind_of(mapping)}")
        return mapping

    def on_ListComp(self, node: ast.ListComp) -> Items:
        return Items(self._comprehend(node, lambda: self.evaluate(node.elt)), birth=self.birth())

    def on_SetComp(self, node: ast.SetComp) -> Any:
        return self._set(self._comprehend(node, lambda: self.evaluate(node.elt)))

    def on_DictComp(self, node: ast.DictComp) -> Any:
        pairs = self._comprehend(node, lambda: tuple_of([self.evaluate(node.key), self.evaluate(node.value)]))
        return lookups.new_dict(self, Items(pairs))

    def on_GeneratorExp(self, node: ast.GeneratorExp) -> Items:
        source = self.evaluate(node.generators[0].iter)
        return self.lazily(
            lambda: Items(self._comprehend(node, lambda: self.evaluate(node.elt), [source]), "iterator"),
            [source],
        )

    def _comprehend(
        self, node: Any, element: Callable[[], Any], known: Sequence[Any] = ()
    ) -> list[ConditionalItem]:
        """`known` holds the first loop's source, if that has been read already."""

        def level(clauses: Sequence[ast.comprehension], source: Any) -> list[ConditionalItem]:
            def turn(value: Any) -> list[ConditionalItem]:
                # These hold what an earlier turn left in them.
                self.scope.variables.update(leaked)
                self.scope.variables.update(_unusable(*(clause.target for clause in clauses[1:])))
                self.scope.statement_path = self.path
                self.assign(clauses[0].target, value)
                return kept(clauses[0].ifs)

            def kept(tests: Sequence[ast.expr]) -> list[ConditionalItem]:
                if tests:
                    return sequences.visit(
                        self, [ConditionalItem(None, self.test(tests[0]))], lambda _: kept(tests[1:])
                    )
                return (
                    level(clauses[1:], self.evaluate(clauses[1].iter))
                    if clauses[1:]
                    else [ConditionalItem(element())]
                )

            with self.running_over(source):
                return sequences.visit(self, sequences.entries(self, source), turn)

        leaked = _unusable(node)
        if leaked and len(node.generators) > 1:
            raise Refusal("`:=` in a comprehension with several loops")
        outer, source = self.scope, known[0] if known else self.evaluate(node.generators[0].iter)
        for name in leaked:
            self.require_unread((self.frame.scope, name))
            if self.reads is not None:  # a generator assigns it only when it is asked for an item
                self.reads.add((self.frame.scope, name))
        outer.variables.update(leaked)
        self.scope = Scope(outer.function, outer)
        try:
            return level(node.generators, source)
        finally:
            # A closure would see the last turn's values, or in a generator those of the turn then reached.
            self.scope.variables.update(_unusable(*(clause.target for clause in node.generators)))
            self.scope = outer

    def on_Lambda(self, node: ast.Lambda | ast.FunctionDef) -> Closure:
        spec = node.args
        named = {
            arg.arg: self.evaluate(value) for arg, value in zip(spec.kwonlyargs, spec.kw_defaults) if value
        }
        return Closure(node, self.scope, [self.evaluate(value) for value in spec.defaults], named)

    def on_Call(self, node: ast.Call) -> Any:
        function = self.evaluate(node.func)
        args = sequences.fixed(self, self._display(node.args), "`*` before")
        named: dict[str, Any] = {}
        for keyword in node.keywords:
            if keyword.arg:
                new = {keyword.arg: self.evaluate(keyword.value)}
            else:
                new = lookups.new_dict(self, self._keywords(keyword.value)).fields
            if named.keys() & new.keys() or not all(type(name) is str for name in new):
                raise Raises
            named.update(new)
        return self.call(function, args, named)

    def on_Yield(self, node: ast.Yield) -> None:
        self._yield(tuple_of([node.value and self.evaluate(node.value)]))

    def on_YieldFrom(self, node: ast.YieldFrom) -> Unusable:
        self._yield(self.evaluate(node.value))
        return Unusable("the result of `yield from`")

    def _yield(self, values: Any) -> None:
        builtins.extend(self, self.frame.yielded, values)
        # Its taker would see it before a later change, or the generator after one.
        if any(isinstance(value, Closure) for value in values_in(values)):
            raise Refusal("a generator that yields a function")
        forbid_changes(values)


def _unusable(*roots: ast.AST) -> dict[str, Unusable]:
    return dict.fromkeys(assigned_in(*roots), Unusable("a variable that a comprehension assigns"))


def _usable(value: Any) -> Any:
    if value is UNBOUND:
        raise Raises
    if isinstance(value, Unusable):
        raise Refusal(value.construct)
    return value
