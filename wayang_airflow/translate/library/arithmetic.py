"""Python's operators, by the kinds of their operands. They are named as in the `operator` module."""

from __future__ import annotations

import operator
from types import UnionType
from typing import Any

from wayang_airflow.expressions.values import INT64
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.library import (
    decimals,
    floats,
    formatting,
    integers,
    lookups,
    sequences,
    sets,
    text,
    times,
)
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import (
    MOMENTS,
    NUMBERS,
    Items,
    NotConstant,
    Struct,
    constant,
    folded,
    is_hand_written,
    kind_of,
    structure,
    tuple_of,
)
from wayang_airflow.types.record import Record

SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "lshift": "<<",
    "rshift": ">>",
    "and_": "&",
    "or_": "|",
    "xor": "^",
}
_BITS = {"and_": "bit_and", "or_": "bit_or", "xor": "bit_xor"}
_LARGEST_CONSTANT_POWER = 1000


def binary(t: Trace, op: str, left: Any, right: Any) -> Any:
    if op == "mod" and type(left) is str:
        return t.each(lambda values: formatting.percent(t, left, values), right)
    return t.each(lambda a, b: _binary(t, op, a, b), left, right)


def _binary(t: Trace, op: str, left: Any, right: Any) -> Any:
    if (
        op == "or_"
        and type(left) in (type, UnionType)
        and (right is None or type(right) in (type, UnionType))
    ):
        return left | right
    kinds = kind_of(left), kind_of(right)
    if op == "add":  # as in `text += text`, which doubles with each turn of a loop
        t.step(min(_pieces(left), _pieces(right)))
    if "list" not in kinds and "dict" not in kinds:  # those give a new object, which may be changed
        try:
            return folded(_fold(op, constant(left), constant(right)), left, right)
        except NotConstant:
            pass
    if isinstance(left, Struct) and is_hand_written(own := getattr(left.cls, f"__{op.strip('_')}__", None)):
        if not isinstance(right, Struct) or right.cls is left.cls:
            return t.each(_implemented, t.call(own, (left, right)))
    elif kinds[0] != "str" or op != "mod":
        left, right = t.present(left), t.present(right)
    if kinds[0] in NUMBERS and kinds[1] in NUMBERS:
        return _numbers(t, op, left, right)
    if {*kinds} & {*MOMENTS, "timedelta"}:
        return times.arithmetic(t, op, left, right)
    if op == "add" and kinds == ("str", "str"):
        return terms.concat(left, right)
    if op == "add" and kinds == ("list", "list"):
        return Items([*sequences.entries(t, left), *sequences.entries(t, right)], birth=t.birth())
    if op == "add" and _is_plain_tuple(left) and _is_plain_tuple(right):
        return tuple_of([*structure(left).items, *structure(right).items])
    if op == "or_" and kinds == ("dict", "dict"):
        ours, theirs = (sequences.pairs(t, lookups.plain_dict(side)) for side in (left, right))
        return t.call(dict, (Items([*ours, *theirs]),))
    if op in ("and_", "or_", "sub") and {*kinds} <= {"set", "frozenset"}:
        return sets.OPERATORS[op](t, left, right)
    if op == "mul" and {*kinds} == {"str", "int"}:
        return text.repeat(t, *((left, right) if kinds[0] == "str" else (right, left)))
    if op == "mul" and kinds[0] == "list" and type(right) is int and right <= sequences.LONGEST_UNROLLED:
        return Items(sequences.entries(t, left) * right, birth=t.birth())
    if op in ("add", "sub", "truediv") and "str" in kinds and {*kinds} <= {"str", *NUMBERS}:
        raise Raises
    raise Refusal(f"`{SYMBOLS[op]}` between a {kinds[0]} and a {kinds[1]}")


def _pieces(value: Any) -> int:
    """About how much work it is to copy the value."""
    if isinstance(value, Term):
        return len(value.args) if value.function == "concat" else 0
    if isinstance(value, Items | Struct):
        return len(value.entries if isinstance(value, Items) else value.fields)
    return len(value) // 100 if isinstance(value, str | tuple) else 0


def _implemented(result: Any) -> Any:
    if result is NotImplemented:
        raise Raises
    return result


def _is_plain_tuple(value: Any) -> bool:
    struct = structure(value)
    cls = struct.cls if isinstance(struct, Struct) else None
    return cls is Record or getattr(cls, "__add__", None) is tuple.__add__


def _fold(op: str, left: Any, right: Any) -> Any:
    is_growing = op in ("pow", "lshift") or (op == "mul" and isinstance(left, str | tuple | bytes))
    if is_growing and type(right) is int and right > _LARGEST_CONSTANT_POWER:
        raise Refusal("a very large constant")
    try:
        return getattr(operator, op)(left, right)
    except (ArithmeticError, TypeError, ValueError):
        raise Raises from None


def _numbers(t: Trace, op: str, left: Any, right: Any) -> Term:
    kinds = {kind_of(left), kind_of(right)}
    if "decimal" in kinds:
        if "float" in kinds:
            raise Raises
        if op not in ("add", "sub", "mul"):
            raise Refusal(f"`{SYMBOLS[op]}` on Decimals, whose digits differ from row to row")
        a, b = decimals.exact(t, left), decimals.exact(t, right)
        return decimals.mul(t, a, b) if op == "mul" else decimals.add(t, op, a, b)
    if "float" in kinds or (op == "pow" and type(right) is int and right < 0):
        return _floats(t, op, floats.real(t, left), floats.real(t, right))
    if kinds == {"bool"} and op in _BITS:
        a, b = terms.lit(left), terms.lit(right)
        if op == "xor":
            return terms.choose(a, terms.negate(b), b)
        return terms.both(a, b) if op == "and_" else terms.either(a, b)
    a, b = integers.whole(t, left), integers.whole(t, right)
    if op in ("add", "sub", "mul"):
        return getattr(integers, op)(t, a, b)
    if op in ("floordiv", "mod"):
        return integers.divide(t, a, b)[op == "mod"]
    if op == "truediv":
        return floats.divide_integers(t, a, b)
    if op == "pow":
        return integers.power(t, a, b)
    return terms.make(_BITS[op], INT64, a, b) if op in _BITS else integers.shift(t, op, a, b)


def _floats(t: Trace, op: str, left: Term, right: Term) -> Term:
    if op in ("add", "sub", "mul"):
        return floats.op(op, left, right)
    if op in ("floordiv", "mod"):
        return floats.floor_divide(t, left, right)[op == "mod"]
    if op == "truediv":
        return floats.divide(t, left, right)
    if op == "pow":
        return floats.power(t, left, right)
    raise Raises


def unary(t: Trace, op: str, value: Any) -> Any:
    """`op` is "neg", "pos", "abs" or "invert"."""
    return t.each(lambda one: _unary(t, op, one), value)


def _unary(t: Trace, op: str, value: Any) -> Any:
    try:
        return getattr(operator, op)(constant(value))
    except NotConstant:
        kind = kind_of(t.present(value))
    except TypeError:
        raise Raises from None
    if kind in ("int", "bool"):
        number = integers.whole(t, value)
        if op == "abs":
            return integers.absolute(t, number)
        return number if op == "pos" else integers.sub(t, 0 if op == "neg" else -1, number)
    if kind == "float" and op != "invert":
        return value if op == "pos" else floats.op(op, value)
    if kind == "decimal" and op != "invert":
        return decimals.unary(t, op, value)
    if kind == "timedelta" and op != "invert":
        return times.span(_unary(t, op, times.ticks(value)))
    raise Refusal(f"{op}() of a {kind}")
