"""Python's truth, equality and order."""

from __future__ import annotations

import datetime
import enum
import math
import operator
from collections.abc import Callable
from dataclasses import astuple
from decimal import Decimal
from fractions import Fraction
from typing import Any

from wayang_airflow.expressions.values import BOOLEAN, INT64
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.library import decimals, floats, integers, lists
from wayang_airflow.translate.library.subclasses import compared_as
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.terms import FALSE, TRUE, both, either, equal, is_nan, less, lit, negate
from wayang_airflow.translate.trace import NO_ROWS, Trace
from wayang_airflow.translate.values import (
    MOMENTS,
    NUMBERS,
    EncodedText,
    Items,
    JsonObject,
    Method,
    NotConstant,
    NumpyBool,
    PythonValue,
    Struct,
    Symbolic,
    constant,
    is_data,
    is_fixed,
    is_simple_class,
    is_struct_column,
    is_symbolic,
    kind_of,
    options_of,
    structure,
    where,
)
from wayang_airflow.types.equality import compared_fields
from wayang_airflow.types.record import Record

_SCALARS = (*NUMBERS, *MOMENTS, "str", "timedelta")
_FALSY = {"int": 0, "float": 0.0, "str": "", "timedelta": datetime.timedelta(0)}


def truth(t: Trace, value: Any) -> Term:
    t.guard(where(value, lambda one: _has_doubtful_truth(t, one)))
    if any(isinstance(option, PythonValue) for _, option in options_of(value)):
        value = t.each(lambda one: t.call(bool, (one,)), value)
    return where(value, _truth)


def _has_doubtful_truth(t: Trace, value: Any) -> Term:
    if isinstance(value, JsonObject):
        return value.may_be_empty
    return floats.is_near(t, value, lit(0.0)) if floats.is_approximate(t, value) else FALSE


def _truth(value: Any) -> Term:
    if isinstance(value, Term):
        return both(negate(terms.is_none(value)), _term_truth(value))
    if isinstance(value, Struct):
        return lit(bool(value.fields) or not issubclass(value.cls, tuple | dict))
    if isinstance(value, Items) and value.kind != "iterator":
        return either(*map(lists.is_there, value.entries))
    if isinstance(value, NumpyBool):
        return value.holds
    if isinstance(value, Symbolic):
        return _truth(value.text) if isinstance(value, EncodedText) else TRUE
    is_builtin = type(value) in (dict, list, tuple, set, frozenset) or is_data(value)
    # An enum's class has both methods, for itself and not for its members.
    if is_builtin or not any({"__bool__", "__len__"} & vars(base).keys() for base in type(value).__mro__):
        return lit(bool(value))
    raise Refusal(f"the truth of a {kind_of(value)}")


def _term_truth(value: Term) -> Term:
    kind = kind_of(value)
    if kind == "bool":
        return value
    if kind in MOMENTS or (is_struct_column(value) and value.type.num_fields):
        return TRUE
    if kind == "list":
        return less(0, terms.size(value))
    if kind == "decimal":
        return negate(equal(value, decimals.zero_like(value)))
    if kind in _FALSY:
        return negate(equal(value, _FALSY[kind]))
    raise Refusal(f"the truth of a {kind}")


def is_none(value: Any) -> Term:
    return where(value, lambda one: terms.is_none(one) if isinstance(one, Term) else lit(one is None))


def is_same(t: Trace, left: Any, right: Any) -> Term:
    """`left is right`"""
    if left is None or right is None:
        return is_none(right if left is None else left)
    for value, other in ((left, right), (right, left)):
        if type(other) is bool:
            return where(value, lambda one: equals(t, one, other) if kind_of(one) == "bool" else FALSE)  # noqa: B023
    if any(kind_of(one) in (*_SCALARS, "tuple", "list") for v in (left, right) for _, one in options_of(v)):
        if not any(type(value) in (type, object) for value in (left, right)):
            raise Refusal("`is` between values")
    elif any(isinstance(one, Term | Symbolic) for v in (left, right) for _, one in options_of(v)):
        raise Refusal("`is` between objects")
    return where(left, lambda a: where(right, lambda b: lit(a is b)))


def equals(t: Trace, left: Any, right: Any) -> Term:
    if _is_mistyped(left, right) or _is_mistyped(right, left):
        raise Refusal(f"comparing a {kind_of(left)} with a {kind_of(right)}, which are never equal")
    return lit(t.each(lambda a, b: _equals(t, a, b), left, right))


def _is_mistyped(column: Any, other: Any) -> bool:
    """The refusal tells the planner which type a text file's column is meant to have."""
    if (
        not isinstance(column, Term)
        or (column.args[0] if column.function == "cast" else column).function != "col"
    ):
        return False
    kinds = {kind_of(column), kind_of(other)}
    is_blank = type(other) in (str, int) and not other  # as in `value in (None, "", 0)`, for any column
    return "str" in kinds and bool(kinds & {*NUMBERS, *MOMENTS}) and not is_blank


def equals_as_item(t: Trace, left: Any, right: Any) -> Term:
    """Containers take an object for equal to itself, even a NaN."""
    t.guard(both(where(left, _is_nan), where(right, _is_nan)))
    return equals(t, left, right)


def _is_nan(value: Any) -> Term:
    return is_nan(lit(value)) if isinstance(value, Term | float) else FALSE


def _equals(t: Trace, left: Any, right: Any) -> Term:
    try:
        return lit(constant(left) == constant(right))
    except NotConstant:
        pass
    if left is None or right is None:
        other = right if left is None else left
        if not (is_symbolic(other) or _has_plain_equality(other)):
            raise Refusal(f"comparing a {kind_of(other)}")
        return is_none(other)
    kinds = kind_of(left), kind_of(right)
    if kinds[0] in _SCALARS and kinds[1] in _SCALARS:
        nones = is_none(left), is_none(right)
        same = _compare(t, "eq", left, right) if _is_comparable(*kinds) else FALSE
        return either(both(*nones), both(negate(nones[0]), negate(nones[1]), same))
    ours, theirs = _comparable_items(left), _comparable_items(right)
    if ours is None or theirs is None:
        if (ours or theirs) and set(kinds) & set(_SCALARS):
            return FALSE
        if {*kinds} <= {"type object"} or all(is_enum(value) for value in (left, right)):
            return lit(left == right)
        if plain := _as_built_ins(left, right):
            return _equals(t, *plain)
        if set(kinds) & set(_SCALARS) and any(
            is_enum(v) and type(v).__eq__ is object.__eq__ for v in (left, right)
        ):
            return FALSE
        raise Refusal(f"comparing a {kinds[0]} with a {kinds[1]}")
    if {ours[0], theirs[0]} == {Record, tuple}:
        raise Refusal("comparing a Record with a tuple")
    if ours[0] is not theirs[0] or ours[1].keys() != theirs[1].keys():
        return FALSE
    return both(*(equals_as_item(t, item, theirs[1][key]) for key, item in ours[1].items()))


def _has_plain_equality(constant: Any) -> bool:
    """Whether `==` and `!=` are those of a built-in class. A lazy proxy or an array has its own."""
    cls = type(constant)
    owners = (next(base for base in cls.__mro__ if name in vars(base)) for name in ("__eq__", "__ne__"))
    return is_simple_class(cls) or is_data(constant) or set(owners) <= {object, int, str}


def is_enum(value: Any) -> bool:
    return isinstance(value, enum.Enum) and _has_plain_equality(value)


def _as_built_ins(left: Any, right: Any) -> tuple[Any, Any] | None:
    """None if neither has a built-in value to stand for it."""
    ours, theirs = compared_as(left), compared_as(right)
    return None if ours is left and theirs is right else (ours, theirs)


def _comparable_items(value: Any) -> tuple[type, dict[Any, Any]] | None:
    """A container's items, and the class of the containers that it may equal."""
    value = structure(value)
    if type(value) is list:
        return list, dict(enumerate(value))
    if isinstance(value, Items) and value.kind == "list" and is_fixed(value.entries):
        return list, dict(enumerate(entry.value for entry in value.entries))
    if not isinstance(value, Struct) or value.cls.__eq__ is object.__eq__:
        return None
    if issubclass(value.cls, tuple) and value.cls is not Record:
        return tuple, dict(enumerate(value.items))
    cls: type = value.cls
    names = compared_fields(cls)
    return cls, value.fields if names is None else {name: value.fields[name] for name in names}


def precedes(t: Trace, left: Any, right: Any, or_equal: bool = False) -> Term:
    """`left < right`, or `left <= right`."""
    return lit(t.each(lambda a, b: _precedes(t, a, b, or_equal), left, right))


def _precedes(t: Trace, left: Any, right: Any, or_equal: bool) -> Term:
    kinds = kind_of(t.present(left)), kind_of(t.present(right))
    ours, theirs = _comparable_items(left), _comparable_items(right)
    if ours and theirs and ours[0] is theirs[0] and ours[0] in (tuple, list, datetime.time):
        sides = list(ours[1].values()), list(theirs[1].values())
        result = _lexicographic(t, sides[0], sides[1], or_equal)
    elif kinds[0] in _SCALARS and kinds[1] in _SCALARS:
        if not _is_comparable(*kinds):
            raise Raises
        sides = [left], [right]
        result = _compare(t, "le" if or_equal else "lt", left, right)
    elif ours and theirs and ours[0] is theirs[0] and _is_ordered_dataclass(ours[0]):
        return _precedes(t, t.call(astuple, (left,)), t.call(astuple, (right,)), or_equal)
    elif or_equal and {*kinds} <= {"set", "frozenset"}:
        return lit(t.call(Method(left, "issubset"), (right,)))
    elif plain := _as_built_ins(left, right):
        return _precedes(t, plain[0], plain[1], or_equal)
    else:
        raise Refusal(f"ordering a {kinds[0]} and a {kinds[1]}")
    t.orderings[result] = sides
    return result


def _is_ordered_dataclass(cls: type) -> bool:
    return bool(getattr(vars(cls).get("__dataclass_params__"), "order", False))


def _lexicographic(t: Trace, ours: list[Any], theirs: list[Any], or_equal: bool) -> Term:
    if not ours or not theirs:
        return lit(len(ours) < len(theirs) + or_equal)
    same = equals_as_item(t, ours[0], theirs[0])
    here = t.under(negate(same), precedes, t, ours[0], theirs[0])
    later = t.under(same, _lexicographic, t, ours[1:], theirs[1:], or_equal)
    return terms.choose(same, FALSE if later is NO_ROWS else later, FALSE if here is NO_ROWS else here)


def _is_comparable(left: str, right: str) -> bool:
    return left == right or (left in NUMBERS and right in NUMBERS)


def _apply(op: str, left: Any, right: Any) -> Term:
    return equal(left, right) if op == "eq" else less(left, right, or_equal=op == "le")


def _compare(t: Trace, op: str, left: Any, right: Any) -> Term:
    """Of two comparable scalars. The result means nothing where one is None."""
    left, right = (v.value if isinstance(v, Term) and v.function == "lit" else v for v in (left, right))
    kinds = kind_of(left), kind_of(right)
    if kinds[0] not in NUMBERS:
        return _apply(op, *(_in_utc(v) if kinds[0] == "instant" else v for v in (left, right)))
    if any(type(value) is Decimal and not value.is_finite() for value in (left, right)):
        raise Refusal("comparing with a Decimal that is not finite")
    if not isinstance(left, Term) and not isinstance(right, Term):
        try:
            return lit(getattr(operator, op)(left, right))
        except ArithmeticError:
            raise Raises from None
    if {*kinds} == {"decimal", "float"}:
        decimals.require_default_context()  # it may trap that mixture
    left, right = (_counted(value) for value in (left, right))
    if floats.is_approximate(t, left) or floats.is_approximate(t, right):
        t.guard(floats.is_near(t, floats.real(t, left), floats.real(t, right)))
    if kind_of(left) != "float" and isinstance(left, Term) and not isinstance(right, Term):
        return _against_constant(op, left, right, is_left=True)
    if kind_of(right) != "float" and isinstance(right, Term) and not isinstance(left, Term):
        return _against_constant(op, right, left, is_left=False)
    if kinds == ("float", "float") or not {"float", "decimal"} & set(kinds):
        return _apply(op, left, right)
    are_present = negate(either(is_none(left), is_none(right)))
    result = t.under(are_present, _compare_across, t, op, left, right)
    return FALSE if result is NO_ROWS else result


def _in_utc(moment: Any) -> Any:
    if isinstance(moment, Term):
        return moment
    if moment.utcoffset() != moment.replace(fold=1 - moment.fold).utcoffset():
        raise Refusal("comparing with a time that its zone repeats or skips")
    return moment.astimezone(datetime.UTC)


def _counted(value: Any) -> Any:
    return terms.choose(value, 1, 0) if isinstance(value, Term) and value.type == BOOLEAN else value


def _compare_across(t: Trace, op: str, left: Any, right: Any) -> Term:
    if "float" not in (kind_of(left), kind_of(right)):
        return _apply(op, *decimals.aligned(t, decimals.exact(t, left), decimals.exact(t, right)))
    ours, theirs = floats.real(t, left), floats.real(t, right)
    other = right if kind_of(left) == "float" else left
    if kind_of(other) == "decimal" and op != "eq":
        t.guard(either(is_nan(ours), is_nan(theirs)))
    # Rounding keeps the order, so only a tie can be wrong.
    if isinstance(other, Term):
        size = integers.whole(t, other) if kind_of(other) == "int" else None
        is_rounded = either(less(size, -floats.EXACT), less(floats.EXACT, size)) if size else TRUE
    else:
        is_rounded = lit(Fraction(other) != Fraction(float(other)))
    t.guard(both(is_rounded, equal(ours, theirs)))
    return _apply(op, ours, theirs)


def _against_constant(op: str, term: Term, number: Any, is_left: bool) -> Term:
    """An int or a decimal against any number, exactly: the constant moves to the nearest step."""
    is_decimal = term.type != INT64
    if isinstance(number, float) and not math.isfinite(number):
        if is_decimal and math.isnan(number) and op != "eq":
            raise Raises
        return _apply(op, 0.0, number) if is_left else _apply(op, number, 0.0)
    scale = term.type.scale if is_decimal else 0
    steps = Fraction(number) * 10**scale
    if op == "eq" and steps.denominator != 1:
        return FALSE
    bound = math.ceil(steps) if (op == "lt") == is_left else math.floor(steps)
    most = 10**term.type.precision - 1 if is_decimal else terms.INT_MAX
    if not -most - (not is_decimal) <= bound <= most:
        return lit(op != "eq" and (bound > 0) == is_left)
    limit = lit(Decimal(f"{bound}E-{scale}"), term.type) if is_decimal else lit(bound)
    return _apply(op, term, limit) if is_left else _apply(op, limit, term)


FUNCTIONS: dict[Any, Callable[..., Term]] = {
    bool: lambda t, value, /: truth(t, value),
    operator.truth: lambda t, value, /: truth(t, value),
    operator.not_: lambda t, value, /: negate(truth(t, value)),
    operator.eq: lambda t, a, b, /: equals(t, a, b),
    operator.ne: lambda t, a, b, /: negate(equals(t, a, b)),
    operator.lt: lambda t, a, b, /: precedes(t, a, b),
    operator.le: lambda t, a, b, /: precedes(t, a, b, or_equal=True),
    operator.gt: lambda t, a, b, /: precedes(t, b, a),
    operator.ge: lambda t, a, b, /: precedes(t, b, a, or_equal=True),
    operator.is_: lambda t, a, b, /: is_same(t, a, b),
    operator.is_not: lambda t, a, b, /: negate(is_same(t, a, b)),
}
