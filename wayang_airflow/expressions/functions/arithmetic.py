"""Arithmetic. Its types are ours: every engine is made to give them."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import pyarrow as pa
from pyarrow import types

from wayang_airflow.expressions.casts import as_decimal, cast, make, number
from wayang_airflow.expressions.functions import time
from wayang_airflow.expressions.functions.entry import Function
from wayang_airflow.expressions.functions.reference import Failure, checked, fits
from wayang_airflow.expressions.functions.site import Rule, Site
from wayang_airflow.expressions.nodes import SIGNS, Expr, Lit
from wayang_airflow.expressions.values import (
    DIGITS,
    EXACT,
    FLOAT64,
    INT64,
    MOMENTS,
    STRING,
    decimal_shape,
    decimal_type,
    kind,
    kind_of,
    type_of,
    with_scale,
)


def _arithmetic(function: str, left: Expr, right: Expr) -> Expr:
    kinds = {kind(left), kind(right)} - {"null"}
    if function == "add" and kinds == {"string"}:
        parts = [cast(side, STRING) for side in (left, right)]
        return make("concat", STRING, *parts)
    if kinds & {*MOMENTS, "duration"}:
        return time.arithmetic(function, left, right)
    sides = [number(side, SIGNS[function]) for side in (left, right)]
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
    value = number(value, "-" if function == "neg" else function)
    result = INT64 if kind(value) == "integer" else type_of(value)
    return make(function, result, cast(value, result))


def _exactly(plain: Callable[..., Any], exact: Callable[..., Any]) -> Callable[[Expr], Any]:
    def for_call(call: Expr) -> Callable[..., Any]:
        result = type_of(call)
        if kind_of(result) == "float":
            return plain
        if kind_of(result) == "decimal":
            return lambda *args: checked(with_scale(exact(*args), result.scale), result)
        is_within = fits(result)

        def compute(*args: int) -> int:
            if not is_within(value := plain(*args)):
                raise Failure("overflow")
            return int(value)

        return compute

    return for_call


def _decimal_divmod(left: Decimal, right: Decimal) -> tuple[Decimal, Decimal]:
    if not right:
        raise Failure("zero")
    quotient, remainder = EXACT.divmod(left, right)
    if remainder and (remainder < 0) != (right < 0):
        return EXACT.subtract(quotient, 1), EXACT.add(remainder, right)
    return quotient, remainder


def _pow(base: float, exponent: float) -> float:
    if base == 0 and exponent < 0:
        raise Failure("zero")
    if base < 0 and math.isfinite(exponent) and not exponent.is_integer():
        raise Failure("domain")
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return -math.inf if base < 0 and exponent % 2 else math.inf


def may_overflow(call: Expr) -> bool:
    return kind(call) == "integer" or (kind(call) == "decimal" and type_of(call).precision == DIGITS)


def _may_not_divide(call: Expr) -> bool:
    divisor = call.args[1]
    is_plain = isinstance(divisor, Lit) and divisor.value not in (0, -1)
    return not is_plain or (call.function == "floordiv" and kind(call) == "decimal")


def _divisor_check(site: Site) -> str:
    return "" if site.value(1) else site.fill("WHEN {1} = 0 THEN CASE WHEN {0} IS NOT NULL THEN {zero} END")


def _signs_differ(site: Site) -> str:
    """Whether the remainder has the wrong sign for a division that rounds down."""
    remainder = site.instead("remainder")
    if (site.value(1) or 0) > 0:
        return f"{remainder} < 0"
    return f"{remainder} <> 0 AND ({remainder} < 0) <> ({site.args[1]} < 0)"


def _mod_sql(site: Site) -> str:
    remainder, divisor = site.instead("remainder"), site.args[1]
    kind = kind_of(site.arg_type())
    if kind == "integer" and 0 < (site.value(1) or 0) < 2**62:
        return f"CAST(({remainder} + {divisor}) % {divisor} AS {site.type})"
    zero = ""
    if kind == "float":
        plus, minus = (site.dialect.literal(value, site.arg_type()) for value in (0.0, -0.0))
        zero = f"WHEN {remainder} = 0 THEN CASE WHEN {divisor} < 0 THEN {minus} ELSE {plus} END "
    return (
        f"CAST(CASE {zero}WHEN {_signs_differ(site)} THEN {remainder} + {divisor} ELSE {remainder} END "
        f"AS {site.type})"
    )


def _floordiv_sql(site: Site) -> str:
    step = f"CASE WHEN {_signs_differ(site)} THEN 1 ELSE 0 END"
    if kind_of(site.arg_type()) != "float":
        return f"CAST({site.instead('quotient')} - {step} AS {site.type})"
    # As CPython does it: floor(a / b) is wrong for 1 // 0.1.
    left, right = site.args
    exact = f"(({left} - {site.instead('remainder')}) / {right} - {step})"
    whole = site.apply("round_half_away", site.arg_type(), (exact, site.arg_type()))
    return f"CASE WHEN {exact} = 0 THEN abs({exact}) * ({left} / {right}) ELSE {whole} END"


def _pow_check(site: Site) -> str:
    exponent = site.value(1)
    if exponent is not None and exponent >= 0 and exponent.is_integer():
        return ""
    whole = site.apply("floor", FLOAT64, (site.args[1], FLOAT64))
    checks = "WHEN {0} = 0 AND {1} < 0 THEN {zero} WHEN {0} < 0 AND {1} <> "
    return f"{site.fill(checks)}{whole} THEN {site.fail('domain')}"


def _operator(name: str, exact: Callable[..., Any]) -> Function:
    """Two decimals may be of any types. Their result must be exact, or fail."""
    sql = f"{{0}} {SIGNS[name]} {{1}}"
    return Function(
        name,
        bind=functools.partial(_arithmetic, name),
        python_for=_exactly(getattr(operator, name), exact),
        sql=f"({sql})",
        sql_by_kind={"decimal": f"CAST({sql} AS {{type}})"},
        fails=may_overflow,
    )


def _division(name: str, sql: Rule | None, **rest: Any) -> Function:
    return Function(name, sql=sql, sql_check=_divisor_check, fails=_may_not_divide, **rest)


def _sign_change(name: str, exact: Callable[..., Any], sql: Rule) -> Function:
    reference = _exactly(getattr(operator, name), exact)
    return Function(
        name, bind=functools.partial(_signed, name), python_for=reference, sql=sql, fails=may_overflow
    )


FUNCTIONS = [
    _operator("add", EXACT.add),
    _operator("sub", EXACT.subtract),
    _operator("mul", EXACT.multiply),
    # NULL where the exact result does not fit the call's type.
    Function("try_add"),
    Function("try_sub"),
    Function("try_mul"),
    _division("div", "({0} / {1})", bind=functools.partial(_arithmetic, "div"), python=operator.truediv),
    _division(
        "floordiv",
        _floordiv_sql,
        bind=functools.partial(_arithmetic, "floordiv"),
        python_for=_exactly(operator.floordiv, lambda *pair: _decimal_divmod(*pair)[0]),
    ),
    _division(
        "mod",
        _mod_sql,
        bind=functools.partial(_arithmetic, "mod"),
        python_for=_exactly(operator.mod, lambda *pair: _decimal_divmod(*pair)[1]),
    ),
    # Of two integers, or two decimals of one type, towards zero.
    _division("quotient", "({0} / {1})"),
    # With the sign of the dividend.
    _division("remainder", "({0} % {1})"),
    Function(
        "pow",
        bind=functools.partial(_arithmetic, "pow"),
        python=_pow,
        sql="power({0}, {1})",
        sql_check=_pow_check,
        fails=True,
    ),
    _sign_change("neg", EXACT.minus, "(- {0})"),
    _sign_change("abs", EXACT.abs, "abs({0})"),
    Function("sign", sql="CAST(sign({0}) AS {type})"),
    Function("bit_and", sql="({0} & {1})"),
    Function("bit_or", sql="({0} | {1})"),
    Function("bit_xor", sql="({0} ^ {1})"),
]
