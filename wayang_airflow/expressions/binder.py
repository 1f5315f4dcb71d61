"""Gives every node of an expression its type, and makes every conversion an explicit cast."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal

import pyarrow as pa

from wayang_airflow.core.errors import PlanError, suggest
from wayang_airflow.expressions.casts import cast, unify
from wayang_airflow.expressions.functions.aggregates import ordered
from wayang_airflow.expressions.functions.registry import FUNCTIONS, TYPE_RULES
from wayang_airflow.expressions.functions.time import time_zone
from wayang_airflow.expressions.nodes import (
    Call,
    Choices,
    Col,
    Expr,
    Lit,
    describe,
    fold,
    operands,
    walk,
    with_args,
)
from wayang_airflow.expressions.values import BOOLEAN, Mismatch, kind, literal
from wayang_airflow.types.elements import ElementType
from wayang_airflow.types.record_type import arrow_type_of

# Their second argument names a type, and is no value.
_TYPED = ("cast", "try_cast", "strptime", "json_decode")


def bind(expr: Expr, input_type: ElementType, place: str, aggregates: bool = False) -> Expr:
    """`expr` over elements of `input_type`, or a PlanError that names `place`. Bound parts stay as they are.

    With `aggregates`, it must be made of aggregates and literals; without, it must hold no aggregate.
    """
    try:
        _check_aggregates(expr, aggregates)
    except Mismatch as error:
        raise _located(error, place) from None
    return bind_window(expr, input_type, place)


def bind_window(expr: Expr, input_type: ElementType, place: str) -> Expr:
    """Like `bind`, where a call may look at other rows."""

    def visit(node: Expr, args: Sequence[Expr]) -> Expr:
        if node.type is not None:
            return with_args(node, args)
        if isinstance(node, Lit):
            return node if isinstance(node.value, Choices) else literal(node.value)
        if isinstance(node, Col):
            if node.name not in input_type.leaves:
                raise Mismatch(f'No column "{node.name}"', column_remedy(node.name, input_type))
            return Col(node.name, input_type.leaves[node.name].arrow)
        if node.function in _TYPED:
            return TYPE_RULES[node.function](args[0], _target(node.args[1]), *args[1:])
        return TYPE_RULES[node.function](*args)

    try:
        return fold(expr, visit, _parts)
    except Mismatch as error:
        raise _located(error, place) from None


def bind_condition(expr: Expr, input_type: ElementType, place: str) -> Expr:
    """Like `bind`, for an expression that must be true, false or NULL."""
    bound = bind(expr, input_type, place)
    if kind(bound) not in ("boolean", "null"):
        raise PlanError(
            f"{describe(expr)} is {bound.type}, not a condition ({place}). Compare it with something."
        )
    return cast(bound, BOOLEAN)


def bind_order(expr: Expr, input_type: ElementType, place: str) -> Expr:
    """Like `bind`, for a key of a window's order."""
    try:
        return ordered(bind(expr, input_type, place), "order_by")
    except Mismatch as error:
        raise _located(error, place) from None


def bind_keys(
    left: Sequence[Expr], left_type: ElementType, right: Sequence[Expr], right_type: ElementType, place: str
) -> tuple[list[Expr], list[Expr]]:
    """The keys of a join's two sides, each pair in one type."""
    if len(left) != len(right):
        raise PlanError(f"One side has {len(left)} keys and the other {len(right)} ({place}). Match them up.")
    try:
        pairs = [
            unify(
                [bind(ours, left_type, place), bind(theirs, right_type, place)], "A join key", comparing=True
            )
            for ours, theirs in zip(left, right)
        ]
    except Mismatch as error:
        raise _located(error, place) from None
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def output_name(expr: Expr) -> str:
    """As in Polars: the alias, or else the name of the first column or field in it."""
    for node in walk(expr):
        if isinstance(node, Col):
            return node.name
        if (
            isinstance(node, Call)
            and node.function in ("alias", "struct_field")
            and isinstance(node.args[1], Lit)
        ):
            return str(node.args[1].value)
        if isinstance(node, Call) and node.function == "count_rows":
            return "count"
        if isinstance(node, Call) and not node.args:
            return node.function
    return "literal"


def column_remedy(name: str, input_type: ElementType) -> str:
    """What to write for a column that there is not."""
    column, *fields = name.split(".")
    if column in input_type.leaves and pa.types.is_struct(input_type.leaves[column].arrow):
        steps = "".join(f'.struct.field("{field}")' for field in fields)
        return f'For a nested field, write col("{column}"){steps}.'
    return suggest(name, input_type.leaves)


def _located(error: Mismatch, place: str) -> PlanError:
    return PlanError(f"{error.cause} ({place}). {error.remedy}")


def _parts(call: Call) -> Sequence[Expr]:
    if call.type is None and call.function in _TYPED:
        return call.args[:1] + call.args[2:]
    if call.type is None and call.function in ("and", "or"):
        return operands(call, call.function)
    return call.args


def _target(declared: Expr) -> pa.DataType:
    assert isinstance(declared, Lit)
    if declared.value is Decimal:
        raise Mismatch("A decimal needs its digits", "Cast to a type such as pa.decimal128(18, 2).")
    try:
        target = arrow_type_of(declared.value)
    except PlanError as error:
        raise Mismatch("Cannot cast", str(error)) from None
    if getattr(target, "tz", None):
        time_zone(literal(target.tz))
    return target


def _check_aggregates(expr: Expr, wanted: bool) -> None:
    def visit(node: Expr, inner: Sequence[tuple[Expr | None, bool]]) -> tuple[Expr | None, bool]:
        """A column that no aggregate covers, and whether there is an aggregate."""
        has_aggregate = any(found for _, found in inner)
        if node.function == "over":
            raise Mismatch(
                "A window works only in with_columns, select and filter", "Make a column of it there first."
            )
        if isinstance(node, Call) and FUNCTIONS[node.function].needs_order:
            raise Mismatch(
                f"{describe(node)} needs a window with an order",
                "Take a group's first or last value with min_by or max_by."
                if wanted
                else 'Add one, as in .over("key", order_by="time").',
            )
        if not _is_aggregate(node):
            bare = node if isinstance(node, Col) else next((col for col, _ in inner if col), None)
            return bare, has_aggregate
        if not wanted:
            raise Mismatch(
                f"{describe(node)} is an aggregate",
                "Use it in agg(...) or group_by(...).agg(...), or add .over(...).",
            )
        if has_aggregate:
            raise Mismatch(f"{describe(node)} is an aggregate of an aggregate", "Use two agg steps.")
        return None, True

    bare, _ = fold(expr, visit, lambda call: () if call.function == "over" else call.args)
    if wanted and bare is not None:
        raise Mismatch(
            f"{describe(bare)} is not aggregated", "Add .sum(), .min(), .max() or the like, or group by it."
        )


def split_aggregates(exprs: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
    """The distinct calls over many rows in bound `exprs`, and `exprs` over their results "a0", "a1"..."""
    calls: dict[Expr, Col] = {}

    def visit(node: Expr, args: Sequence[Expr]) -> Expr:
        if _takes_many_rows(node):
            return calls.setdefault(node, Col(f"a{len(calls)}", node.type))
        return with_args(node, args)

    results = [fold(expr, visit, lambda call: () if _takes_many_rows(call) else call.args) for expr in exprs]
    return list(calls), results


def _takes_many_rows(node: Expr) -> bool:
    return _is_aggregate(node) or (isinstance(node, Call) and FUNCTIONS[node.function].needs_order)


def _is_aggregate(node: Expr) -> bool:
    return isinstance(node, Call) and FUNCTIONS[node.function].is_aggregate
