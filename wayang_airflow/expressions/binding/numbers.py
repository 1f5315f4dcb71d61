"""The types of arithmetic and aggregates. They are ours: every engine is made to give them."""

from __future__ import annotations

import functools
from collections.abc import Callable

import pyarrow as pa
from pyarrow import types

from wayang_airflow.expressions.binding import time
from wayang_airflow.expressions.casts import as_decimal, cast, expect, make, option, unify
from wayang_airflow.expressions.nodes import Call, Expr, Lit
from wayang_airflow.expressions.values import (
    BOOLEAN,
    DIGITS,
    FLOAT64,
    INT64,
    MOMENTS,
    NUMBERS,
    STRING,
    Mismatch,
    decimal_shape,
    decimal_type,
    kind,
    type_of,
)

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_ORDERED = (*NUMBERS, *MOMENTS, "string", "boolean", "binary", "time", "duration")


def _number(expr: Expr, what: str) -> Expr:
    return expect(expr, NUMBERS, what, INT64)


def _arithmetic(function: str, left: Expr, right: Expr) -> Expr:
    kinds = {kind(left), kind(right)} - {"null"}
    if function == "add" and kinds == {"string"}:
        parts = [cast(side, STRING) for side in (left, right)]
        return make("concat", STRING, *parts)
    if kinds & {*MOMENTS, "duration"}:
        return time.arithmetic(function, _SIGNS[function], left, right)
    sides = [_number(side, _SIGNS[function]) for side in (left, right)]
    if "float" in kinds or function in ("div", "pow"):
        return make(function, FLOAT64, *(cast(side, FLOAT64) for side in sides))
    if "decimal" in kinds:
        return _decimal_arithmetic(function, *map(as_decimal, sides))
    is_huge = any(side.type == pa.uint64() for side in sides) and all(map(_is_unsigned, sides))
    result = pa.uint64() if is_huge and function != "sub" else INT64
    return make(function, result, *(cast(side, result) for side in sides))


def _is_unsigned(expr: Expr) -> bool:
    return (expr.value or 0) >= 0 if isinstance(expr, Lit) else bool(types.is_unsigned_integer(expr.type))


def _decimal_arithmetic(function: str, left: Expr, right: Expr) -> Expr:
    """`+`, `-` and `*` leave their operands as they are; `//` and `%` get two of one type."""
    (whole, scale), (other_whole, other_scale) = decimal_shape(left.type), decimal_shape(right.type)
    if function == "mul":
        return make(function, decimal_type(whole + other_whole, scale + other_scale), left, right)
    if function in ("add", "sub"):
        return make(function, decimal_type(max(whole, other_whole) + 1, max(scale, other_scale)), left, right)
    shared = decimal_type(max(whole, other_whole), max(scale, other_scale))
    result = shared if function == "mod" else decimal_type(whole + other_scale + 1, 0)
    return make(function, result, cast(left, shared), cast(right, shared))


def _signed(function: str, value: Expr) -> Expr:
    if kind(value) == "duration":
        return cast(make(function, INT64, cast(value, INT64)), value.type)
    value = _number(value, "-" if function == "neg" else function)
    result = INT64 if kind(value) == "integer" else type_of(value)
    return make(function, result, cast(value, result))


def _round(value: Expr, decimals: Expr) -> Expr:
    value, places = _number(value, "round"), option(decimals, int, "The decimals of round")
    if abs(places) > DIGITS:
        raise Mismatch(f"Cannot round to {places} decimals", f"Use -{DIGITS} to {DIGITS}.")
    if kind(value) == "float":
        return make("round", FLOAT64, cast(value, FLOAT64), places)
    whole, scale = decimal_shape(value.type)
    if places >= scale:
        return value
    rounded = make("round", decimal_type(whole + 1, max(places, 0)), as_decimal(value), places)
    return cast(rounded, INT64) if kind(value) == "integer" else rounded


def _whole(function: str, value: Expr) -> Expr:
    value = _number(value, function)
    if kind(value) == "float":
        return make(function, FLOAT64, cast(value, FLOAT64))
    whole, scale = decimal_shape(value.type)
    return make(function, decimal_type(whole + 1, 0), value) if scale else value


def _of_float(function: str, result: pa.DataType, value: Expr) -> Expr:
    return make(function, result, cast(_number(value, function), FLOAT64))


def _clip(value: Expr, lower: Expr, upper: Expr) -> Expr:
    value, lower, upper = unify([value, lower, upper], "clip")
    above: Expr = make("gt", BOOLEAN, value, upper)
    if kind(value) == "float":
        above = make("and", BOOLEAN, above, make("not", BOOLEAN, _of_float("is_nan", BOOLEAN, value)))
    return make("case", value.type, make("lt", BOOLEAN, value, lower), lower, above, upper, value)


def _summand(value: Expr, what: str) -> Expr:
    return cast(value, INT64) if kind(value) == "boolean" else _number(value, what)


def _sum(value: Expr) -> Expr:
    if kind(value) == "duration":
        return cast(_sum(cast(value, INT64)), value.type)
    value = _summand(value, "sum")
    if kind(value) == "float":
        return make("sum", FLOAT64, cast(value, FLOAT64))
    if kind(value) == "decimal":
        return make("sum", decimal_type(DIGITS, type_of(value).scale), value)
    return make("sum", value.type if value.type == pa.uint64() else INT64, value)


def _mean(value: Expr) -> Expr:
    if kind(value) == "duration":
        return cast(cast(_mean(cast(value, INT64)), INT64), value.type)
    value = _summand(value, "mean")
    return make("mean", FLOAT64, cast(value, FLOAT64) if kind(value) == "float" else value)


def _extreme(function: str, value: Expr) -> Expr:
    result = type_of(value)
    return make(function, result, expect(value, _ORDERED, function, result))


def _truth(function: str, value: Expr) -> Expr:
    return make(function, BOOLEAN, expect(value, ["boolean"], function, BOOLEAN))


RULES: dict[str, Callable[..., Expr]] = {
    **{name: functools.partial(_arithmetic, name) for name in _SIGNS},
    **{name: functools.partial(_signed, name) for name in ("neg", "abs")},
    **{name: functools.partial(_whole, name) for name in ("floor", "ceil")},
    **{n: functools.partial(_of_float, n, FLOAT64) for n in ("sqrt", "exp", "ln", "log10", "var", "median")},
    **{name: functools.partial(_of_float, name, BOOLEAN) for name in ("is_nan", "is_finite")},
    **{name: functools.partial(_extreme, name) for name in ("min", "max")},
    **{name: functools.partial(_truth, name) for name in ("any", "all")},
    "round": _round,
    "clip": _clip,
    "sum": _sum,
    "mean": _mean,
    "count_rows": lambda: Call("count_rows", (), INT64),
    "count": lambda value: make("count", INT64, value),
    "n_unique": lambda value: make("n_unique", INT64, value),
}
