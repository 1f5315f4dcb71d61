"""Python's Decimals, where every row has the same number of digits after the point."""

from __future__ import annotations

import decimal
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.values import FLOAT64, INT64, decimal_shape
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate.library import integers
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.terms import (
    FALSE,
    TRUE,
    both,
    cast,
    choose,
    either,
    equal,
    less,
    lit,
    make,
    negate,
)
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import kind_of

#: Python rounds results to this many digits.
PYTHON_DIGITS = 28
# Engines compute up to here on 64 bits.
_FAST_DIGITS = 18
# With more digits after the point, too few of the fast ones are left before it.
_FAST_SCALE = 6
_DEFAULT_TRAPS = {decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow}
_INT_ROUNDING = {
    "floor": decimal.ROUND_FLOOR,
    "ceil": decimal.ROUND_CEILING,
    "trunc": decimal.ROUND_DOWN,
    "rint": decimal.ROUND_HALF_EVEN,
}
_ROUNDINGS = (*_INT_ROUNDING.values(), decimal.ROUND_HALF_UP, decimal.ROUND_HALF_DOWN, decimal.ROUND_UP)


def exact(t: Trace, value: Any) -> Term:
    """A Decimal, int or bool as a decimal."""
    require_default_context()
    if kind_of(value) == "decimal":
        return lit(t.present(value))
    number = integers.whole(t, value)
    if number.function == "lit":
        return lit(Decimal(number.value))
    return make("cast", pa.decimal128(len(str(max(-number.low, number.high))), 0), number)


def require_default_context() -> None:
    context = decimal.getcontext()
    traps = {signal for signal, is_on in context.traps.items() if is_on}
    if (context.prec, context.rounding, traps) != (PYTHON_DIGITS, decimal.ROUND_HALF_EVEN, _DEFAULT_TRAPS):
        raise Refusal("a Decimal under a changed decimal context")


def zero_like(value: Term) -> Term:
    return cast(lit(0), value.type)


def narrowed(t: Trace, value: Term, precision: int, scale: int) -> Term:
    """The value in this type. Rows that it does not hold are odd."""
    if scale >= precision:
        raise Refusal("a Decimal with so many digits after the point")
    arrow = pa.decimal128(precision, scale)
    if value.type.precision - value.type.scale <= precision - scale:
        return cast(value, arrow)
    return t.checked(make("try_cast", arrow, value))


def aligned(t: Trace, left: Term, right: Term) -> tuple[Term, Term]:
    if left.type == right.type:
        return left, right
    whole, scale = map(max, decimal_shape(left.type), decimal_shape(right.type))
    precision = max(min(whole + scale, 37), scale + 1)
    return narrowed(t, left, precision, scale), narrowed(t, right, precision, scale)


def add(t: Trace, op: str, left: Term, right: Term) -> Term:
    whole, scale = map(max, decimal_shape(left.type), decimal_shape(right.type))
    needed = whole + scale + 1
    is_fast = scale <= _FAST_SCALE and max(left.type.precision, right.type.precision) <= _FAST_DIGITS
    precision = min(needed, _FAST_DIGITS if is_fast else PYTHON_DIGITS)
    left, right = narrowed(t, left, precision, scale), narrowed(t, right, precision, scale)
    if precision == needed:
        return make(op, left.type, left, right)
    return t.checked(make(f"try_{op}", left.type, left, right))


def mul(t: Trace, left: Term, right: Term) -> Term:
    scale = left.type.scale + right.type.scale
    if scale > _FAST_DIGITS:
        raise Refusal("a product of Decimals with so many digits after the point")
    a, b = (
        narrowed(t, v, _FAST_DIGITS, v.type.scale) if v.type.precision > _FAST_DIGITS else v
        for v in (left, right)
    )
    needed = a.type.precision + b.type.precision
    precision = min(needed, _FAST_DIGITS if scale <= _FAST_SCALE else PYTHON_DIGITS)
    product = make("mul" if precision == needed else "try_mul", pa.decimal128(precision, scale), a, b)
    # Python has a negative zero, and columns have none.
    for one, other in ((left, right), (right, left)):
        t.guard(both(less(one, zero_like(one)), equal(other, zero_like(other))))
    return product if precision == needed else t.checked(product)


def unary(t: Trace, op: str, value: Term) -> Term:
    require_default_context()
    value = narrowed(
        t, value, min(max(value.type.precision, value.type.scale + 1), PYTHON_DIGITS), value.type.scale
    )
    return value if op == "pos" else make(op, value.type, value)


def to_float(t: Trace, value: Term) -> Term:
    """Engines divide the digits by a power of ten, which rounds as Python does while both are exact."""
    if value.type.precision > 15:
        value = narrowed(t, value, 15, value.type.scale)
    return make("cast", FLOAT64, value)


def _units(t: Trace, value: Term) -> Term:
    """The digits, with no point."""
    value = narrowed(t, value, _FAST_DIGITS, value.type.scale)
    return make("decimal_units", INT64, value, low=-(10**_FAST_DIGITS), high=10**_FAST_DIGITS)


def rounded_units(t: Trace, value: Term, scale: int, rounding: str) -> Term:
    """The digits of the value once it has `scale` of them after the point."""
    units = _units(t, value)
    if not 0 <= scale < _FAST_DIGITS:
        raise Refusal("rounding a Decimal to that many digits")
    if scale >= value.type.scale:
        return integers.mul(t, units, 10 ** (scale - value.type.scale))
    step = 10 ** (value.type.scale - scale)
    below, rest = integers.divide(t, units, step)
    is_positive, is_odd = less(0, units), equal(integers.divide(t, below, 2)[1], 1)
    on_half = {
        decimal.ROUND_HALF_EVEN: is_odd,
        decimal.ROUND_HALF_UP: is_positive,
        decimal.ROUND_HALF_DOWN: negate(is_positive),
    }
    on_any = {
        decimal.ROUND_FLOOR: FALSE,
        decimal.ROUND_CEILING: TRUE,
        decimal.ROUND_UP: is_positive,
        decimal.ROUND_DOWN: negate(is_positive),
    }
    if rounding in on_half:
        goes_up = either(less(step // 2, rest), both(equal(rest, step // 2), on_half[rounding]))
    else:
        goes_up = both(less(0, rest), on_any[rounding])
    return integers.add(t, below, choose(goes_up, 1, 0))


def to_integer(t: Trace, value: Term, rounding: str) -> Term:
    return rounded_units(t, value, 0, _INT_ROUNDING[rounding])


def round_to(t: Trace, value: Term, scale: int, rounding: str = decimal.ROUND_HALF_EVEN) -> Term:
    require_default_context()
    units = rounded_units(t, value, scale, rounding)
    t.guard(both(equal(units, 0), less(value, zero_like(value))))  # a negative zero
    whole = narrowed(t, exact(t, units), _FAST_DIGITS, 0)
    return make("decimal_of_units", pa.decimal128(_FAST_DIGITS, scale), whole)


def _quantize(t: Trace, value: Any, /, exp: Any, rounding: Any = None) -> Term:
    if type(exp) is not Decimal or not exp.is_finite() or rounding not in (None, *_ROUNDINGS):
        raise Refusal("quantize() to a step that is not a constant, or with a rare rounding")
    return round_to(t, lit(value), -int(exp.as_tuple().exponent), rounding or decimal.ROUND_HALF_EVEN)


METHODS: dict[str, Callable[..., Any]] = {
    "quantize": _quantize,
    "is_zero": lambda t, value, /: equal(value, zero_like(value)),
    "is_nan": lambda t, value, /: False,
    "is_finite": lambda t, value, /: True,
}
