"""Python's integers on 64 bits. Bounds drop the overflow checks that cannot trip."""

from __future__ import annotations

import operator
from typing import Any

from wayang_airflow.expressions.values import BOOLEAN, STRING
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.terms import (
    INT_MAX,
    INT_MIN,
    both,
    choose,
    either,
    equal,
    integer,
    less,
    lit,
    negate,
)
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import kind_of

_HIGHEST_POWER = 16


def whole(t: Trace, value: Any) -> Term:
    """An int or a bool, as an integer."""
    if kind_of(t.present(value)) not in ("int", "bool"):
        raise Refusal(f"a {kind_of(value)} where an int is needed")
    term = lit(value)
    return choose(term, 1, 0) if term.type == BOOLEAN else term


def add(t: Trace, left: Any, right: Any) -> Term:
    return _arithmetic(t, "add", lit(left), lit(right))


def sub(t: Trace, left: Any, right: Any) -> Term:
    return _arithmetic(t, "sub", lit(left), lit(right))


def mul(t: Trace, left: Any, right: Any) -> Term:
    return _arithmetic(t, "mul", lit(left), lit(right))


def _arithmetic(t: Trace, op: str, left: Term, right: Term) -> Term:
    neutral = lit(1 if op == "mul" else 0)
    if right is neutral:
        return left
    if left is neutral and op != "sub":
        return right
    corners = [getattr(operator, op)(a, b) for a in (left.low, left.high) for b in (right.low, right.high)]
    low, high = min(corners), max(corners)
    if low < INT_MIN or high > INT_MAX:
        return t.checked(integer(f"try_{op}", left, right, low=min(low, INT_MAX), high=max(high, INT_MIN)))
    return lit(low) if low == high else integer(op, left, right, low=low, high=high)


def absolute(t: Trace, value: Term) -> Term:
    if value.low >= 0:
        return value
    value = t.within(value, less(INT_MIN, value))
    return integer("abs", value, low=0, high=max(-value.low, value.high))


def least(left: Any, right: Any) -> Term:
    left, right = lit(left), lit(right)
    if left.high <= right.low or right.high <= left.low:
        return left if left.high <= right.low else right
    # Engines skip a NULL operand, so only a constant is sure to bound the result.
    high = right.high if right.function == "lit" else max(left.high, right.high)
    return integer("least", left, right, low=min(left.low, right.low), high=high)


def greatest(left: Any, right: Any) -> Term:
    left, right = lit(left), lit(right)
    if left.high <= right.low or right.high <= left.low:
        return right if left.high <= right.low else left
    low = right.low if right.function == "lit" else min(left.low, right.low)
    return integer("greatest", left, right, low=low, high=max(left.high, right.high))


def divide(t: Trace, dividend: Any, divisor: Any) -> tuple[Term, Term]:
    """`divmod`. Engines round the quotient towards zero, and Python rounds it down."""
    dividend, divisor = lit(dividend), lit(divisor)
    overflows = both(equal(dividend, INT_MIN), equal(divisor, -1))
    safe = t.within(divisor, negate(either(equal(divisor, 0), overflows)))
    reach = max(-divisor.low, divisor.high, 1) - 1
    if divisor.low > 0:
        low, high = min(dividend.low // divisor.low, 0), max(dividend.high // divisor.low, 0)
    else:
        high = max(-dividend.low, dividend.high)
        low = -high - 1
    quotient = integer("quotient", dividend, safe, low=low, high=high)
    remainder = integer("remainder", dividend, safe, low=0 if dividend.low >= 0 else -reach, high=reach)
    if dividend.low >= 0 and divisor.low >= 0:
        return quotient, remainder
    is_short = either(both(less(remainder, 0), less(0, divisor)), both(less(0, remainder), less(divisor, 0)))
    return (
        integer("sub", quotient, choose(is_short, 1, 0), low=low, high=high),
        integer(
            "add", remainder, choose(is_short, divisor, 0), low=0 if divisor.low > 0 else -reach, high=reach
        ),
    )


def power(t: Trace, base: Term, exponent: Term) -> Term:
    if exponent.function != "lit" or not 0 <= exponent.value <= _HIGHEST_POWER:
        raise Refusal("an int to a power that is not a small constant")
    result = lit(1)
    for _ in range(exponent.value):
        result = mul(t, result, base)
    return result


def shift(t: Trace, op: str, value: Term, bits: Term) -> Term:
    if bits.function != "lit" or not 0 <= bits.value < 63:
        raise Refusal("a shift that is not by a small constant")
    return mul(t, value, 1 << bits.value) if op == "lshift" else divide(t, value, 1 << bits.value)[0]


def digits(value: Term) -> Term:
    return terms.make("int_text", STRING, value)
