"""Python's floats, and the `math` module."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from pyarrow import int32, types

from wayang_airflow.expressions.nodes import postorder
from wayang_airflow.expressions.values import FLOAT64
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate.library import decimals, integers
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.terms import (
    FALSE,
    TRUE,
    both,
    choose,
    either,
    equal,
    integer,
    is_nan,
    less,
    lit,
    make,
    negate,
    test,
)
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import ABSENT, NUMBERS, kind_of

#: Integers up to here are floats exactly.
EXACT = 2**53
# No ordinary column goes past this, so one check of each column stands in for one of each result.
_TAME = 1e30
# Up to here, a power of ten has at most 26 significant bits.
_MOST_DIGITS = 11
# Far more, as a share of a value, than two libraries' logarithms or sines differ by.
_LAST_BITS = 1e-13


def real(t: Trace, value: Any) -> Term:
    """Any number, as `float` converts it."""
    kind = kind_of(t.present(value))
    if kind not in NUMBERS:
        raise Refusal(f"a {kind} where a number is needed")
    if not isinstance(value, Term) or value.function == "lit":
        number = getattr(value, "value", value)
        if kind != "float" and not (number == number and abs(number) < 1e300):
            raise Refusal("a constant too large for a float")
        return lit(float(number))
    if kind == "decimal":
        return decimals.to_float(t, value)
    return value if kind == "float" else make("cast", FLOAT64, integers.whole(t, value))


def op(name: str, *operands: Any) -> Term:
    return make(name, FLOAT64, *operands)


def is_finite(value: Term) -> Term:
    return less(op("abs", value), math.inf)


def is_infinite(value: Term) -> Term:
    return equal(op("abs", value), math.inf)


def is_negative(value: Term) -> Term:
    """True for -0.0 too."""
    return either(less(value, 0.0), test("is_negative_zero", value))


def approximate(t: Trace, name: str, *operands: Any) -> Term:
    """A primitive whose last bits may differ from Python's."""
    t.approximations.add(result := op(name, *operands))
    return result


def is_approximate(t: Trace, value: Any) -> bool:
    if not t.approximations or not isinstance(value, Term) or value.type != FLOAT64:
        return False
    return not t.approximations.isdisjoint(postorder(value))


def is_near(t: Trace, left: Term, right: Term) -> Term:
    """Whether last bits may decide which is the greater, as in `log2(n) > 29`."""
    sizes = [_magnitude(t, side) for side in (left, right) if is_approximate(t, side)]
    if not sizes:
        return FALSE
    return _is_within_error(op("sub", left, right), op("add", *sizes) if sizes[1:] else sizes[0])


def has_near_tie(t: Trace, numbers: Sequence[Term], best: Term) -> Term:
    """Whether last bits may decide which of the numbers is `best`, the least or the greatest of them."""
    if not is_approximate(t, best):
        return FALSE
    sizes = [_magnitude(t, number) for number in numbers]
    # Sums of squares are their own magnitudes, so those near the best have its error.
    size = best if all(map(operator.is_, sizes, numbers)) else op("greatest", *sizes)
    error = op("mul", size, _LAST_BITS)
    side, step = ("lt", "add") if best.function == "least" else ("gt", "sub")
    bound = op(step, best, error)
    # A NaN among them trips a guard of its own.
    return test("gt", _true_count([test(side, number, bound) for number in numbers]), 1.0)


def _true_count(conditions: Sequence[Term]) -> Term:
    """Engines add these up much faster than they go through a chain of CASEs."""
    if half := len(conditions) // 2:
        return op("add", _true_count(conditions[:half]), _true_count(conditions[half:]))
    return op("cast", make("cast", int32(), conditions[0]))  # PostgreSQL casts a boolean to nothing wider


def _is_within_error(difference: Term, magnitude: Term) -> Term:
    return less(op("abs", difference), op("mul", magnitude, _LAST_BITS))


def _magnitude(t: Trace, value: Term) -> Term:
    """What its error is a share of. However small `log(x) - 3` is, it has the error of the logarithm."""
    sizes: dict[Term, Term] = {}
    for term in postorder(value):
        if term.type != FLOAT64 or sizes.keys().isdisjoint(term.args):
            if term in t.approximations:
                sizes[term] = term if term.function == "mul" else op("abs", term)  # a square needs none
        elif term.function in ("add", "sub", "mul"):
            operands = (sizes.get(arg) or op("abs", arg) for arg in term.args)
            sizes[term] = op("mul" if term.function == "mul" else "add", *operands)
        elif term.function == "div" and term.args[0] in sizes:
            sizes[term] = op("div", sizes[term.args[0]], op("abs", term.args[1]))
        else:
            sizes[term] = sizes[term.args[0]] if term.function in ("neg", "abs") else op("abs", term)
    return sizes.get(value) or op("abs", value)


def _guard_steps(t: Trace, value: Term, offset: float = 0.0) -> None:
    """For a result that changes at each whole number plus `offset`."""
    if is_approximate(t, value):
        step = op("add", op("rint", op("sub", value, offset)), offset)
        t.guard(_is_within_error(op("sub", value, step), _magnitude(t, value)))


def rounding_error(left: Term, right: Term) -> Term:
    """What `left + right` loses, exactly."""
    total = op("add", left, right)
    by_left, by_right = op("add", op("sub", left, total), right), op("add", op("sub", right, total), left)
    return choose(less(op("abs", left), op("abs", right)), by_right, by_left)


def divide(t: Trace, dividend: Term, divisor: Term) -> Term:
    return op("div", dividend, t.within(divisor, negate(equal(divisor, 0.0))))


def divide_integers(t: Trace, dividend: Term, divisor: Term) -> Term:
    for value in (dividend, divisor):
        t.guard(either(less(value, -EXACT), less(EXACT, value)))
    return divide(t, real(t, dividend), real(t, divisor))


def floor_divide(t: Trace, dividend: Term, divisor: Term) -> tuple[Term, Term]:
    """`divmod`: the remainder is exact and has the divisor's sign, and the quotient is rounded to match."""
    safe = t.within(divisor, both(less(1e-100, op("abs", divisor)), less(op("abs", divisor), 1e100)))
    dividend = t.within(dividend, less(op("abs", dividend), 1e100))
    _guard_steps(t, op("div", dividend, safe))
    rest = op("remainder", dividend, safe)
    is_short = either(both(less(rest, 0.0), less(0.0, divisor)), both(less(0.0, rest), less(divisor, 0.0)))
    zero = op("mul", divisor, 0.0)
    remainder = choose(equal(rest, 0.0), zero, choose(is_short, op("add", rest, divisor), rest))
    near = op("sub", op("div", op("sub", dividend, rest), safe), choose(is_short, 1.0, 0.0))
    below = op("floor", near)
    quotient = op("add", below, choose(less(0.5, op("sub", near, below)), 1.0, 0.0))
    return choose(equal(near, 0.0), op("mul", op("div", dividend, safe), 0.0), quotient), remainder


def power(t: Trace, base: Term, exponent: Term) -> Term:
    if exponent is lit(2.0):
        square = approximate(t, "mul", base, base)  # C's pow misses the nearest double now and then
        t.guard(_overflows(square))
        return square
    size, reach = op("abs", base), op("abs", exponent)
    is_whole = equal(op("floor", exponent), exponent)
    if exponent.function == "lit":
        is_whole = lit(exponent.value.is_integer())
    is_signed_well = either(less(0.0, base), both(is_whole, less(base, 0.0)))
    logarithm = op("ln", choose(less(0.0, size), size, 1.0))
    is_moderate = less(op("mul", op("abs", logarithm), reach), 700.0)
    domain = either(both(is_signed_well, is_moderate), both(equal(base, 0.0), less(0.0, exponent)))
    return approximate(t, "pow", t.within(base, domain), exponent)


def _overflows(root: Term) -> Term:
    """Holds at least where the term is infinite, which makes `**` raise."""
    bounds: dict[Term, float] = {}
    inputs = []
    for term in postorder(root):
        operands = [bounds.get(arg, math.inf) for arg in term.args]
        if term.function == "col" and types.is_floating(term.type):
            bounds[term] = _TAME
            inputs.append(
                less(_TAME, op("abs", term if term.type == FLOAT64 else make("cast", FLOAT64, term)))
            )
        elif term.type != FLOAT64:
            continue
        elif term.function == "lit" and term.value is not None:
            bounds[term] = abs(term.value)
        elif term.function == "cast":
            bounds[term] = 1e38
        elif term.function in ("add", "sub", "neg", "abs"):
            bounds[term] = sum(operands)
        elif term.function == "mul":
            bounds[term] = math.prod(operands)
    return either(*inputs) if bounds.get(root, math.inf) < 1e300 else is_infinite(root)


def to_integer(t: Trace, value: Term, rounding: str) -> Term:
    """`rounding` is "floor", "ceil", "trunc" or "rint" (half to even)."""
    _guard_steps(t, value, 0.5 if rounding == "rint" else 0.0)
    safe = t.within(value, less(op("abs", value), 2.0**62))
    return integer("float_int", op(rounding, safe), low=-(2**62), high=2**62)


def scaled(t: Trace, value: Term, digits: int) -> tuple[Term, Term]:
    """The whole number nearest to the exact `value * 10**digits`, and where that can be had."""
    if not 0 <= digits <= _MOST_DIGITS:
        raise Refusal("rounding a float to that many digits")
    factor = 10.0**digits
    product = op("mul", value, factor)
    _guard_steps(t, product, 0.5)
    nearest = op("rint", product)
    # The product was itself rounded. That matters only if it landed on a half, and then the error
    # decides. Splitting the value into two short halves (Dekker's method) gives the error exactly.
    spread = op("mul", value, 2.0**27 + 1)
    high = op("sub", spread, op("sub", spread, value))
    error = op("add", op("sub", op("mul", high, factor), product), op("mul", op("sub", value, high), factor))
    decided = op("rint", op("add", product, op("mul", op("sign", error), 0.25)))
    is_half = equal(op("abs", op("sub", product, nearest)), 0.5)
    return choose(is_half, decided, nearest), less(op("abs", product), 2.0**50)


def round_to(t: Trace, value: Term, digits: int) -> Term:
    whole, is_possible = scaled(t, value, digits)
    t.guard(both(negate(is_possible), negate(is_nan(value))))
    return choose(equal(whole, 0.0), op("mul", value, 0.0), op("div", whole, 10.0**digits))


def _function(name: str, domain: Callable[[Term], Term]) -> Callable[..., Term]:
    def apply(t: Trace, value: Any, /) -> Term:
        number = real(t, value)
        safe = t.within(number, either(domain(number), is_nan(number)))
        return op(name, safe) if name in ("sqrt", "abs") else approximate(t, name, safe)

    return apply


def _positive(value: Term) -> Term:
    return less(0.0, value)


def _within_one(value: Term) -> Term:
    return less(op("abs", value), 1.0, or_equal=True)


def _log(t: Trace, value: Any, base: Any = ABSENT, /) -> Term:
    natural = _function("ln", _positive)
    return natural(t, value) if base is ABSENT else divide(t, natural(t, value), natural(t, base))


def _rounding(name: str) -> Callable[..., Term]:
    def apply(t: Trace, value: Any, /) -> Term:
        kind = kind_of(t.present(value))
        if kind == "decimal":
            return decimals.to_integer(t, value, name)
        return to_integer(t, value, name) if kind == "float" else integers.whole(t, value)

    return apply


def _hypot(t: Trace, *values: Any) -> Term:
    total = lit(0.0)
    for value in values:
        size = op("abs", real(t, value))
        t.guard(negate(either(equal(size, 0.0), both(less(1e-150, size), less(size, 1e150)))))
        total = op("add", total, op("mul", size, size))
    return approximate(t, "sqrt", total)


def _atan2(t: Trace, y: Any, x: Any, /) -> Term:
    y, x = real(t, y), real(t, x)
    # Engines lose the sign of a zero here.
    t.guard(either(test("is_negative_zero", y), test("is_negative_zero", x)))
    return approximate(t, "atan2", y, x)


def _is_close(t: Trace, a: Any, b: Any, /, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Term:
    a, b, relative, absolute = (real(t, value) for value in (a, b, rel_tol, abs_tol))
    t.guard(either(less(relative, 0.0), less(absolute, 0.0), is_infinite(a), is_infinite(b)))
    limits = (op("abs", op("mul", relative, a)), op("abs", op("mul", relative, b)), absolute)
    distance = op("abs", op("sub", b, a))
    t.guard(either(*(is_near(t, distance, limit) for limit in limits)))
    return either(equal(a, b), *(less(distance, limit, or_equal=True) for limit in limits))


def _is_integer(t: Trace, value: Any, /) -> Term:
    _guard_steps(t, value)
    return both(is_finite(value), equal(op("floor", value), value))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    math.sqrt: _function("sqrt", lambda x: less(0.0, x, or_equal=True)),
    math.exp: _function("exp", lambda x: less(op("abs", x), 700.0)),
    math.log: _log,
    math.log10: _function("log10", _positive),
    math.log2: _function("log2", _positive),
    math.log1p: _function("log1p", lambda x: both(less(-1.0, x), is_finite(x))),
    math.sin: _function("sin", is_finite),
    math.cos: _function("cos", is_finite),
    math.tan: _function("tan", is_finite),
    math.asin: _function("asin", _within_one),
    math.acos: _function("acos", _within_one),
    math.atan: _function("atan", lambda x: TRUE),
    math.tanh: _function("tanh", lambda x: TRUE),
    math.fabs: _function("abs", lambda x: TRUE),
    math.atan2: _atan2,
    math.hypot: _hypot,
    math.isclose: _is_close,
    math.pow: lambda t, x, y, /: power(t, real(t, x), real(t, y)),
    math.radians: lambda t, x, /: op("mul", real(t, x), math.pi / 180),
    math.degrees: lambda t, x, /: op("mul", real(t, x), 180 / math.pi),
    math.isnan: lambda t, x, /: is_nan(real(t, x)),
    math.isinf: lambda t, x, /: is_infinite(real(t, x)),
    math.isfinite: lambda t, x, /: is_finite(real(t, x)),
    math.floor: _rounding("floor"),
    math.ceil: _rounding("ceil"),
    math.trunc: _rounding("trunc"),
}

METHODS: dict[str, Callable[..., Any]] = {"is_integer": _is_integer}
