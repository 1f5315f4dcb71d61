"""Gives every node of an expression its type, and makes every conversion an explicit cast."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from decimal import Decimal

import pyarrow as pa

from wayang_airflow.core.errors import PlanError, suggest
from wayang_airflow.expressions.binding import formats, numbers, text, time
from wayang_airflow.expressions.casts import cast, expect, make, option, unify
from wayang_airflow.expressions.nodes import (
    AGGREGATES,
    Call,
    Col,
    Expr,
    Lit,
    describe,
    fold,
    operands,
    walk,
    with_args,
)
from wayang_airflow.expressions.values import BOOLEAN, Mismatch, kind, literal, type_of
from wayang_airflow.types.elements import ElementType
from wayang_airflow.types.record_type import arrow_type_of

_FLIPPED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "same": "same"}
# Their second argument names a type, and is no value.
_TYPED = ("cast", "try_cast", "strptime")


def bind(expr: Expr, input_type: ElementType, place: str, aggregates: bool = False) -> Expr:
    """`expr` over elements of `input_type`, or a PlanError that names `place`. Bound parts stay as they are.

    With `aggregates`, it must be made of aggregates and literals; without, it must hold no aggregate.
    """

    def visit(node: Expr, args: Sequence[Expr]) -> Expr:
        if node.type is not None:
            return with_args(node, args)
        if isinstance(node, Lit):
            return literal(node.value)
        if isinstance(node, Col):
            if node.name not in input_type.leaves:
                raise Mismatch(f'No column "{node.name}"', column_remedy(node.name, input_type))
            return Col(node.name, input_type.leaves[node.name].arrow)
        if node.function in _TYPED:
            return _RULES[node.function](args[0], _target(node.args[1]), *args[1:])
        return _RULES[node.function](*args)

    try:
        _check_aggregates(expr, aggregates)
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
        time.time_zone(literal(target.tz))
    return target


def _check_aggregates(expr: Expr, wanted: bool) -> None:
    def visit(node: Expr, inner: Sequence[tuple[Expr | None, bool]]) -> tuple[Expr | None, bool]:
        """A column that no aggregate covers, and whether there is an aggregate."""
        has_aggregate = any(found for _, found in inner)
        if not (isinstance(node, Call) and node.function in AGGREGATES):
            bare = node if isinstance(node, Col) else next((col for col, _ in inner if col), None)
            return bare, has_aggregate
        if not wanted:
            raise Mismatch(
                f"{describe(node)} is an aggregate", "Use it in agg(...) or group_by(...).agg(...)."
            )
        if has_aggregate:
            raise Mismatch(f"{describe(node)} is an aggregate of an aggregate", "Use two agg steps.")
        return None, True

    bare, _ = fold(expr, visit)
    if wanted and bare is not None:
        raise Mismatch(
            f"{describe(bare)} is not aggregated", "Add .sum(), .min(), .max() or the like, or group by it."
        )


def _compare(function: str, left: Expr, right: Expr) -> Expr:
    if isinstance(left, Lit) and not isinstance(right, Lit):
        function, left, right = _FLIPPED[function], right, left
    return make(function, BOOLEAN, *_comparable([left, right]))


def _comparable(values: Sequence[Expr]) -> list[Expr]:
    values = unify(values, "A comparison", comparing=True)
    if kind(values[0]) == "map":
        raise Mismatch("Maps cannot be compared", "Compare them in a function.")
    return [Lit(None, BOOLEAN) for _ in values] if kind(values[0]) == "null" else values


def _is_in(value: Expr, *choices: Expr) -> Expr:
    if not choices:
        return literal(False)
    if all(isinstance(choice, Lit) for choice in choices):
        return make("is_in", BOOLEAN, *_comparable([value, *choices]))
    return balanced("or", *(_compare("eq", value, choice) for choice in choices))


def _condition(expr: Expr, what: str) -> Expr:
    if kind(expr) not in ("boolean", "null"):
        raise Mismatch(
            f"{what} needs a condition, but {describe(expr)} is {expr.type}",
            "Put each comparison in brackets, as in (a > 1) & (b < 2).",
        )
    return expect(expr, ["boolean"], what, BOOLEAN)


def balanced(function: str, *parts: Expr) -> Expr:
    """Balanced, so that a thousand alternatives are ten levels deep."""
    level = [_condition(part, "&" if function == "and" else "|") for part in parts]
    while len(level) > 1:
        pairs = [level[index : index + 2] for index in range(0, len(level), 2)]
        level = [make(function, BOOLEAN, *pair) if len(pair) == 2 else pair[0] for pair in pairs]
    return level[0]


def _case(*args: Expr) -> Expr:
    *values, otherwise = unify([*args[1::2], args[-1]], "when")
    conditions = [_condition(condition, "when") for condition in args[:-1:2]]
    return make(
        "case", otherwise.type, *(part for pair in zip(conditions, values) for part in pair), otherwise
    )


def _coalesce(*args: Expr) -> Expr:
    values = unify(args, "coalesce")
    return make("coalesce", values[0].type, *values) if len(values) > 1 else values[0]


def _field(struct: Expr, name: Expr) -> Expr:
    wanted = option(name, str, "The name of a field")
    if kind(struct) == "null":  # no row has shown what fields there are
        return literal(None)
    if kind(struct) != "struct":
        raise Mismatch(
            f".struct.field needs a struct, but {describe(struct)} is {struct.type}",
            "Take a list's item first, with .list.get, or use a function.",
        )
    fields = {field.name: field.type for field in type_of(struct)}
    if wanted not in fields:
        raise Mismatch(f'No field "{wanted}" in {describe(struct)}', suggest(wanted, fields))
    if pa.types.is_null(fields[wanted]):
        return literal(None)
    return make("struct_field", fields[wanted], struct, wanted)


_RULES: dict[str, Callable[..., Expr]] = {
    **numbers.RULES,
    **text.RULES,
    **time.RULES,
    **{name: functools.partial(_compare, name) for name in _FLIPPED},
    **{name: functools.partial(balanced, name) for name in ("and", "or")},
    "xor": lambda left, right: make("ne", BOOLEAN, _condition(left, "^"), _condition(right, "^")),
    "not": lambda value: make("not", BOOLEAN, _condition(value, "~")),
    "is_null": lambda value: make("is_null", BOOLEAN, value),
    "is_in": _is_in,
    "case": _case,
    "coalesce": _coalesce,
    "struct_field": _field,
    "alias": lambda value, name: value,
    "cast": cast,
    "try_cast": functools.partial(cast, strict=False),
    "strftime": formats.strftime,
    "strptime": formats.strptime,
}
