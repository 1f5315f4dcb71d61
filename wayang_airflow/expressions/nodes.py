"""Expressions as data. `binding.bind` fills in their types; engines compile bound expressions.

DAG files import this module, so it imports no engine. Expressions may be thousands of levels deep and
share their parts, so nothing here recurses or visits a part twice.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")


@dataclass(frozen=True)
class Col:
    """A leaf of the input element: for Records, a column."""

    name: str
    type: pa.DataType | None = None


@dataclass(frozen=True)
class Lit:
    value: Any = field(compare=False)
    type: pa.DataType | None = None
    # Python takes 1, 1.0 and True, or 0.0 and -0.0, for equal; as literals they are not.
    _spelling: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_spelling", repr(self.value))


@dataclass(frozen=True, eq=False)
class Call:
    """A function or aggregate by name. Options, such as the digits of `round`, are literal arguments.

    These are the conditions that sources prune by: `eq`, `ne`, `lt`, `le`, `gt`, `ge`, `and` and `or`
    (two arguments each), `not`, `is_null`, `is_in` (a value, then one literal a choice),
    `starts_with` and `cast` (to the call's type).
    """

    function: str
    args: tuple[Expr, ...] = ()
    type: pa.DataType | None = None
    _hash: int = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_hash", hash((self.function, self.args)))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        pending: list[tuple[object, object]] = [(self, other)]
        seen = set()
        while pending:
            ours, theirs = pending.pop()
            if ours is theirs or (id(ours), id(theirs)) in seen:
                continue
            seen.add((id(ours), id(theirs)))
            if isinstance(ours, Call):
                if not isinstance(theirs, Call) or ours._outline() != theirs._outline():
                    return False
                pending.extend(zip(ours.args, theirs.args))
            elif ours != theirs:
                return False
        return True

    def _outline(self) -> tuple[Any, ...]:
        return self._hash, self.function, len(self.args), self.type

    def __reduce__(self) -> tuple[Any, ...]:
        nodes: list[Any] = []

        def number(node: Expr, args: Sequence[int]) -> int:
            nodes.append((node.function, args, node.type) if isinstance(node, Call) else node)
            return len(nodes) - 1

        fold(self, number)
        return _rebuild, (nodes,)

    def __repr__(self) -> str:
        return describe(self)


Expr = Col | Lit | Call

AGGREGATES = frozenset(
    {"count_rows", "count", "n_unique", "sum", "mean", "min", "max", "var", "median", "any", "all"}
)
_SIGNS = {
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


def _rebuild(nodes: list[Any]) -> Expr:
    built: list[Expr] = []
    for node in nodes:
        if isinstance(node, tuple):
            node = Call(node[0], tuple(built[index] for index in node[1]), node[2])
        built.append(node)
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
            if isinstance(node, Call):
                pending.extend(reversed(node.args))


def columns_of(*exprs: Expr) -> set[str]:
    return {node.name for node in walk(*exprs) if isinstance(node, Col)}


def with_args(node: Expr, args: Sequence[Expr]) -> Expr:
    if not isinstance(node, Call) or all(new is old for new, old in zip(args, node.args)):
        return node
    return Call(node.function, tuple(args), node.type)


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
        if isinstance(node, Call) and node.function == function:
            pending.extend(reversed(node.args))
        else:
            parts.append(node)
    return parts


def conjuncts(expr: Expr) -> list[Expr]:
    """The parts of `a & b & c`, left to right."""
    return operands(expr, "and")


def split_aggregates(exprs: Sequence[Expr]) -> tuple[list[Call], list[Expr]]:
    """The distinct aggregate calls in bound `exprs`, and `exprs` over their results "a0", "a1" and so on."""
    calls: dict[Call, Col] = {}

    def visit(node: Expr, args: Sequence[Expr]) -> Expr:
        if isinstance(node, Call) and node.function in AGGREGATES:
            return calls.setdefault(node, Col(f"a{len(calls)}", node.type))
        return with_args(node, args)

    results = [fold(expr, visit) for expr in exprs]
    return list(calls), results


def describe(expr: Expr) -> str:
    """Short text for messages and explanations."""

    def visit(node: Expr, args: Sequence[str]) -> str:
        if isinstance(node, Col):
            text = f'col("{node.name}")'
        elif isinstance(node, Lit):
            text = repr(node.value)
        elif node.function in _SIGNS and len(args) == 2:
            text = f"({args[0]} {_SIGNS[node.function]} {args[1]})"
        else:
            text = f"{node.function}({', '.join(args)})"
        return text if len(text) <= _LONGEST_DESCRIPTION else text[: _LONGEST_DESCRIPTION - 3] + "..."

    return fold(expr, visit)
