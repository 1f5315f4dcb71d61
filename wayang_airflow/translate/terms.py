"""Makes terms, simplifying as it goes. Conditions are never NULL on a row that trips no guard."""

from __future__ import annotations

import datetime
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
from pyarrow import types

from wayang_airflow.expressions.functions.nested import BINDERS
from wayang_airflow.expressions.functions.registry import FUNCTIONS
from wayang_airflow.expressions.nodes import node_of, postorder
from wayang_airflow.expressions.values import (
    BOOLEAN,
    DATE,
    DURATION,
    FLOAT64,
    INSTANT,
    INT64,
    MICROSECOND,
    STRING,
    TIMESTAMP,
    integer_range,
)
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate.refusal import Refusal

INT_MIN, INT_MAX = -(2**63), 2**63 - 1

_SIMPLE_TYPES = {bool: BOOLEAN, float: FLOAT64, datetime.date: DATE}
_made: weakref.WeakValueDictionary[Any, Term] = weakref.WeakValueDictionary()


def make(op: str, type: pa.DataType, *operands: Any, value: Any = None, **facts: Any) -> Term:
    """The one term with these parts. Operands that are not terms become literals.

    They must be in the function's domain, or NULL, on every row: see `mask` and `Trace.within`.
    """
    args = tuple(map(lit, operands))
    # A call's bounds follow from its operands. Two columns of one name may have different ones.
    bounds = None if args else (facts.get("low", INT_MIN), facts.get("high", INT_MAX))
    key = op, type, args, repr(value), facts.get("nullable", False), bounds
    term = _made.get(key)
    if term is None:
        variables = frozenset([value] if op == "variable" else ()).union(*(arg.variables for arg in args))
        if op in BINDERS:
            variables = args[0].variables | (args[2].variables - args[1].variables)
        assert not args or op in FUNCTIONS, f"There is no function {op}."
        term = _made[key] = node_of(op, args, type, value, in_domain=bool(args), variables=variables, **facts)
    return term


def literal_type(value: Any) -> pa.DataType | None:
    """The type of a column that holds exactly this constant."""
    cls = type(value)
    if cls is int:
        return INT64 if INT_MIN <= value <= INT_MAX else None
    if cls is str:
        return STRING if value.isascii() or not any("\ud800" <= c <= "\udfff" for c in value) else None
    if cls is Decimal:
        sign, digits, exponent = value.as_tuple()
        if not isinstance(exponent, int) or exponent > 0 or (sign and not value):
            return None
        precision = max(len(digits), 1 - exponent)
        return pa.decimal128(precision, -exponent) if precision <= 38 else None
    if cls is datetime.datetime and not value.fold:
        if value.tzinfo is None:
            return TIMESTAMP
        is_utc = value.tzinfo is datetime.UTC or getattr(value.tzinfo, "key", None) == "UTC"
        return INSTANT if is_utc else None
    if cls is datetime.timedelta:
        return DURATION if abs(value // MICROSECOND) < 2**62 else None
    return _SIMPLE_TYPES.get(cls)


def lit(value: Any, arrow: pa.DataType | None = None) -> Term:
    if isinstance(value, Term):
        return value
    arrow = arrow or literal_type(value)
    if arrow is None:
        raise Refusal(f"a constant {type(value).__name__} that no column can hold")
    if type(value) is int:
        return make("lit", arrow, value=value, low=value, high=value)
    return make("lit", arrow, value=value, nullable=value is None)


TRUE, FALSE = lit(True), lit(False)


def integer(op: str, *operands: Any, low: int, high: int) -> Term:
    return make(op, INT64, *operands, low=max(low, INT_MIN), high=min(high, INT_MAX))


def test(op: str, *operands: Any) -> Term:
    return make(op, BOOLEAN, *operands)


def cast(term: Term, arrow: pa.DataType) -> Term:
    """A conversion that loses nothing."""
    if term.type == arrow:
        return term
    if term.function == "lit" and types.is_decimal(arrow):
        return lit(term.value if term.value is None else rescaled(term.value, arrow.scale), arrow)
    return make("cast", arrow, term, **_facts_of(term))


def stored(op: str, arrow: pa.DataType, *operands: Any, value: Any = None) -> Term:
    """A column or a struct's field, of which only the type is known."""
    room = integer_range(arrow if types.is_integer(arrow) and arrow != pa.uint64() else INT64)
    return make(op, arrow, *operands, value=value, nullable=True, low=room[0], high=room[-1])


def widened(arrow: pa.DataType) -> pa.DataType:
    """The type that the same values have when they come from Python."""
    if types.is_integer(arrow) and arrow != pa.uint64():
        return INT64
    if types.is_floating(arrow):
        return FLOAT64
    if types.is_timestamp(arrow) and arrow.unit != "ns":
        return pa.timestamp("us", arrow.tz)
    return pa.list_(widened(arrow.value_type)) if types.is_list(arrow) else arrow


def rescaled(number: int | Decimal, scale: int) -> Decimal:
    """The same number with `scale` digits after the point, whatever the decimal context's precision."""
    numerator, denominator = number.as_integer_ratio()
    return Decimal(f"{numerator * 10**scale // denominator}E-{scale}")


def is_none(term: Term) -> Term:
    if term.function == "lit":
        return lit(term.value is None)
    if term.function == "cast" and term.nullable:
        return is_none(term.args[0])
    return test("is_null", term) if term.nullable else FALSE


def failed(term: Term) -> Term:
    """Whether a primitive was outside its domain."""
    return test("is_null", term)


def mask(term: Term, condition: Term) -> Term:
    """NULL where the condition fails, which keeps a primitive within its domain."""
    if condition is TRUE:
        return term
    return make("case", term.type, condition, term, lit(None, term.type), low=term.low, high=term.high)


def negate(condition: Term) -> Term:
    if condition.function == "lit":
        return lit(not condition.value)
    if condition.function == "not":
        return condition.args[0]
    if "not" not in condition.derived:
        opposite = {"and": either, "or": both}.get(condition.function)
        result = opposite(*map(negate, condition.args)) if opposite else test("not", condition)
        condition.derived["not"] = result
    return condition.derived["not"]


def both(*conditions: Term) -> Term:
    return _connect("and", "or", TRUE, FALSE, conditions)


def either(*conditions: Term) -> Term:
    return _connect("or", "and", FALSE, TRUE, conditions)


def parts(condition: Term, op: str = "and") -> tuple[Term, ...]:
    if condition.function == op:
        return condition.args
    return () if condition is (TRUE if op == "and" else FALSE) else (condition,)


def beyond(conditions: Iterable[Term], known: Iterable[Term]) -> Term:
    """That all the conditions hold, where the `known` ones do."""
    given = set(known)
    return both(*(condition for condition in conditions if condition not in given))


def _connect(op: str, dual: str, neutral: Term, decisive: Term, conditions: Iterable[Term]) -> Term:
    found = dict.fromkeys(part for condition in conditions for part in parts(condition, op))
    if decisive in found or any(part.function == "not" and part.args[0] in found for part in found):
        return decisive
    kept = [p for p in found if p.function != dual or not any(inner in found for inner in p.args)]
    if len(kept) > 1:
        return test(op, *kept)
    return kept[0] if kept else neutral


def choose(condition: Term, then: Any, otherwise: Any) -> Term:
    """`then if condition else otherwise`, both of one type."""
    then, otherwise = lit(then), lit(otherwise)
    if condition is TRUE or then is otherwise:
        return then
    if condition is FALSE:
        return otherwise
    if then.type == BOOLEAN and not then.nullable and not otherwise.nullable:
        if then is TRUE or then is condition:
            return either(condition, otherwise)
        if otherwise is FALSE or otherwise is condition:
            return both(condition, then)
        if then is FALSE:
            return both(negate(condition), otherwise)
        if otherwise is TRUE:
            return either(negate(condition), then)
    nullable = _may_be_none(then, condition) or _may_be_none(otherwise, negate(condition))
    low, high = min(then.low, otherwise.low), max(then.high, otherwise.high)
    return make("case", then.type, condition, then, otherwise, nullable=nullable, low=low, high=high)


def _may_be_none(term: Term, condition: Term) -> bool:
    return term.nullable and negate(is_none(term)) not in parts(condition)


def less(left: Any, right: Any, or_equal: bool = False) -> Term:
    """Python's order of two values of one type, neither of them None."""
    left, right = lit(left), lit(right)
    if left.function == right.function == "lit" and None not in (left.value, right.value):
        return lit(left.value <= right.value if or_equal else left.value < right.value)
    if left.type == INT64:
        if left.high < right.low + or_equal:
            return TRUE
        if left.low >= right.high + or_equal:
            return FALSE
    # In SQL, NaN is above every number.
    return both(test("le" if or_equal else "lt", left, right), negate(is_nan(right)))


def equal(left: Any, right: Any) -> Term:
    """Python's equality of two values of one type, neither of them None."""
    left, right = lit(left), lit(right)
    if left.function == right.function == "lit":
        return lit(left.value == right.value)
    if left.type == INT64 and (left.high < right.low or right.high < left.low):
        return FALSE
    # In SQL, NaN equals itself.
    return both(test("eq", left, right), TRUE if is_nan(right) is FALSE else negate(is_nan(left)))


def is_nan(term: Term) -> Term:
    if term.type != FLOAT64 or (term.function == "cast" and not types.is_floating(term.args[0].type)):
        return FALSE
    if term.function == "lit":
        return lit(term.value is not None and math.isnan(term.value))
    if "nan" not in term.derived:
        known = _choice_is_nan(*term.args) if term.function == "case" else None
        term.derived["nan"] = known or test("is_nan", term)
    return term.derived["nan"]


def _choice_is_nan(condition: Term, then: Term, otherwise: Term) -> Term | None:
    """A running minimum or maximum never takes a NaN and never drops one."""
    found = parts(condition)
    for part in found:
        is_between_them = part.function in ("lt", "le") and set(part.args) == {then, otherwise}
        if is_between_them and set(parts(negate(is_nan(part.args[1])))) <= set(found):
            return is_nan(otherwise)
    return FALSE if is_nan(then) is FALSE and is_nan(otherwise) is FALSE else None


def columns_in(*roots: Term) -> set[Term]:
    return {term for term in postorder(*roots) if term.function == "col"}


def column_like(term: Term, name: str, **facts: Any) -> Term:
    """A column that holds the term's values."""
    return make("col", term.type, value=name, **{**_facts_of(term), **facts})


def replace_columns(root: Term, replacement: Callable[[Term], Term]) -> Term:
    done: dict[Term, Term] = {}
    for term in postorder(root):
        done[term] = (
            replacement(term) if term.function == "col" else rebuilt(term, [done[a] for a in term.args])
        )
    return done[root]


def rebuilt(term: Term, args: Sequence[Term]) -> Term:
    """The same primitive over other terms, which have the same bounds."""
    return make(term.function, term.type, *args, **_facts_of(term)) if args else term


def _facts_of(term: Term) -> dict[str, Any]:
    return {"nullable": term.nullable, "low": term.low, "high": term.high}


def size(sequence: Term) -> Term:
    """The length of a text or a list."""
    return integer("len_chars" if sequence.type == STRING else "list_len", sequence, low=0, high=2**31 - 1)


def text(op: str, *operands: Any) -> Term:
    return make(op, STRING, *operands)


def concat(*pieces: Any) -> Term:
    flat: list[Term] = []
    for piece in (part for whole in pieces for part in _pieces_of(lit(whole))):
        if flat and flat[-1].function == piece.function == "lit":
            flat[-1] = lit(flat[-1].value + piece.value)
        elif piece is not lit(""):
            flat.append(piece)
    if len(flat) > 1:
        return text("concat", *flat)
    return flat[0] if flat else lit("")


def _pieces_of(term: Term) -> Sequence[Term]:
    return term.args if term.function == "concat" else [term]
