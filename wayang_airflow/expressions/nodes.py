"""Expressions as data, for columns, translated functions and queries alike. `binder.bind` gives them types.

DAG files import this module, so it imports no engine. Expressions may be thousands of levels deep and
share their parts, so nothing here recurses or visits a part twice.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

#: `is_in` holds more choices than this as one literal.
LONGEST_CHOICES = 1000
_FACTS = ("in_domain", "nullable", "low", "high", "variables")


class Expr:
    """A node, which never changes. Two are equal when all their parts are.

    `type` is None until it is bound. The facts are what the translator of Python functions has proved.
    """

    #: Whether a call's arguments are in its domain, or NULL, on every row. Then it needs no check and never
    #: fails, so an engine may compute it early, or for a branch that is not taken.
    in_domain = False
    #: Whether it can stand for Python's None.
    nullable = False
    #: Bounds of an integer, on every row.
    low, high = -(2**63), 2**63 - 1
    #: The names of the variables that it uses and does not bind.
    variables: frozenset[str] = frozenset()

    def __init__(self, function: str, args: tuple[Expr, ...], type: pa.DataType, value: Any, **facts: Any):
        self.function, self.args, self.type, self.value = function, args, type, value
        # Python takes 1, 1.0 and True, or 0.0 and -0.0, for equal; as literals they are not.
        self._spelling = repr(value)
        self._hash = hash((function, args, self._spelling))
        vars(self).update(facts)

    @property
    def facts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FACTS}

    @functools.cached_property
    def derived(self) -> dict[str, Expr]:
        """Where the translator keeps what it has made from this node, such as its negation."""
        return {}

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Expr) or self._hash != other._hash:
            return False
        pending, seen = [(self, other)], set()
        while pending:
            ours, theirs = pending.pop()
            if ours is not theirs and (id(ours), id(theirs)) not in seen:
                if ours._outline() != theirs._outline():
                    return False
                seen.add((id(ours), id(theirs)))
                pending.extend(zip(ours.args, theirs.args))
        return True

    def _outline(self) -> tuple[Any, ...]:
        return self._hash, self.function, self._spelling, len(self.args), self.type, self.facts

    def __reduce__(self) -> tuple[Any, ...]:
        nodes: list[Any] = []

        def number(node: Expr, args: Sequence[int]) -> int:
            nodes.append((node.function, args, node.type, node.value, node.facts))
            return len(nodes) - 1

        fold(self, number)
        return _rebuild, (nodes,)

    def __repr__(self) -> str:
        return describe(self)


class Choices(tuple[Any, ...]):
    """Many choices of `is_in` as one literal, which gets its type from what it is compared with."""


class Col(Expr):
    """A leaf of the input element: for Records, a column."""

    __match_args__ = ("name", "type")

    def __init__(self, name: str, type: pa.DataType = None, **facts: Any) -> None:
        super().__init__("col", (), type, name, **facts)
        self.name = name


class Lit(Expr):
    __match_args__ = ("value", "type")

    def __init__(self, value: Any, type: pa.DataType = None, **facts: Any) -> None:
        super().__init__("lit", (), type, value, **facts)


class Var(Expr):
    """The current item of a list, inside a call that goes through it."""

    def __init__(self, name: str, type: pa.DataType, **facts: Any) -> None:
        super().__init__("variable", (), type, name, **facts)


class Call(Expr):
    """A function of `functions.registry`. Options, such as the digits of `round`, are literal arguments.

    These are the conditions that sources prune by: `eq`, `ne`, `lt`, `le`, `gt`, `ge`, `and` and `or`
    (two arguments each), `not`, `is_null`, `is_in` (a value, then one literal a choice), `in_list` (a value
    and a literal list), `starts_with` and `cast` (to the call's type).
    """

    __match_args__ = ("function", "args", "type")

    def __init__(self, function: str, args: tuple[Expr, ...] = (), type: pa.DataType = None, **facts: Any):
        super().__init__(function, args, type, None, **facts)


LEAVES: dict[str, Callable[..., Expr]] = {"col": Col, "lit": Lit, "variable": Var}
SIGNS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "and": "&",
    "or": "|",
}
_LONGEST_DESCRIPTION = 200


def node_of(function: str, args: tuple[Expr, ...], type: pa.DataType, value: Any, **facts: Any) -> Expr:
    """A call, or the leaf that `function` names."""
    leaf = LEAVES.get(function)
    return leaf(value, type, **facts) if leaf else Call(function, args, type, **facts)


def _rebuild(nodes: list[Any]) -> Expr:
    built: list[Expr] = []
    for function, args, type, value, facts in nodes:
        built.append(node_of(function, tuple(built[index] for index in args), type, value, **facts))
    return built[-1]


def fold(
    expr: Expr,
    visit: Callable[[Expr, Sequence[T]], T],
    parts: Callable[[Call], Sequence[Expr]] = lambda call: call.args,
) -> T:
    """`visit(node, results of its parts)` from the leaves up, once for each node."""
    done: dict[int, T] = {}
    pending: list[tuple[Expr, Sequence[Expr] | None]] = [(expr, None)]
    while pending:
        node, inner = pending.pop()
        if id(node) in done:
            continue
        if inner is None and isinstance(node, Call):
            inner = parts(node)
            pending.append((node, inner))
            pending.extend((part, None) for part in reversed(inner))
        else:
            done[id(node)] = visit(node, [done[id(part)] for part in inner or ()])
    return done[id(expr)]


def walk(*exprs: Expr) -> Iterator[Expr]:
    """Every node, parents first. One that is shared comes once."""
    pending, seen = list(reversed(exprs)), set()
    while pending:
        node = pending.pop()
        if id(node) not in seen:
            seen.add(id(node))
            yield node
            pending.extend(reversed(node.args))


def postorder(*roots: Expr) -> Iterator[Expr]:
    """Each node after its arguments. Equal ones come once."""
    seen: set[Expr] = set()
    pending = [(root, False) for root in reversed(roots)]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            yield node
        elif node not in seen:
            seen.add(node)
            pending.append((node, True))
            pending.extend((arg, False) for arg in reversed(node.args))


def columns_of(*exprs: Expr) -> set[str]:
    return {node.name for node in walk(*exprs) if isinstance(node, Col)}


def with_args(node: Expr, args: Sequence[Expr]) -> Expr:
    if all(new is old for new, old in zip(args, node.args)):
        return node
    return Call(node.function, tuple(args), node.type, **node.facts)


def substitute(expr: Expr, columns: Mapping[str, Expr]) -> Expr:
    """`expr` with these columns replaced."""

    def visit(node: Expr, args: Sequence[Expr]) -> Expr:
        return columns.get(node.name, node) if isinstance(node, Col) else with_args(node, args)

    return fold(expr, visit)


def operands(expr: Expr, function: str) -> list[Expr]:
    """The parts of a chain of `and` or of `or`, left to right."""
    parts, pending, seen = [], [expr], set()
    while pending:
        node = pending.pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        if node.function == function:
            pending.extend(reversed(node.args))
        else:
            parts.append(node)
    return parts


def conjuncts(expr: Expr) -> list[Expr]:
    """The parts of `a & b & c`, left to right."""
    return operands(expr, "and")


def describe(expr: Expr) -> str:
    """Short text for messages and explanations."""

    def visit(node: Expr, args: Sequence[str]) -> str:
        if isinstance(node, Col):
            text = f'col("{node.name}")'
        elif isinstance(node, Lit):
            text = repr(node.value)
        elif isinstance(node, Var):
            text = node.value
        elif node.function in SIGNS and len(args) == 2:
            text = f"({args[0]} {SIGNS[node.function]} {args[1]})"
        else:
            text = f"{node.function}({', '.join(args)})"
        return text if len(text) <= _LONGEST_DESCRIPTION else text[: _LONGEST_DESCRIPTION - 3] + "..."

    return fold(expr, visit)
