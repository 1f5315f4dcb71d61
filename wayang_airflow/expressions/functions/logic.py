"""Comparisons, conditions and choices."""

from __future__ import annotations

import datetime as dt
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.casts import cast, expect, make, unify
from wayang_airflow.expressions.functions.aggregates import ordered
from wayang_airflow.expressions.functions.entry import Function
from wayang_airflow.expressions.functions.reference import Failure, first_failure, order_key
from wayang_airflow.expressions.functions.site import Rule, Site, chained, keyed
from wayang_airflow.expressions.nodes import LONGEST_CHOICES, Choices, Col, Expr, Lit, describe
from wayang_airflow.expressions.values import (
    BOOLEAN,
    INSTANT,
    NUMBERS,
    TIMESTAMP,
    Mismatch,
    kind,
    kind_of,
    literal,
    type_of,
)

# A column of this kind is compared with values of this class without converting them.
_AS_THEY_ARE = {("integer", int), ("string", str), ("date", dt.date)}
_FLIPPED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "same": "same"}


# Python does not order or hash these as SQL does.
_NEEDING_KEYS = ("float", "instant", "list", "struct")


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
    if isinstance(choices[0].value, Choices):
        return _in_list(value, choices[0])
    if all(isinstance(choice, Lit) for choice in choices):
        return make("is_in", BOOLEAN, *_comparable([value, *choices]))
    return balanced("or", *(_compare("eq", value, choice) for choice in choices))


def _in_list(value: Expr, choices: Expr) -> Expr:
    """Many choices are one literal, since a node for each would cost more than the query."""
    shared, listed, has_null = _listed(Col("value", value.type), choices)
    found = make("in_list", BOOLEAN, cast(value, shared), listed) if listed.value else Lit(None, BOOLEAN)
    return make("or", BOOLEAN, found, Lit(None, BOOLEAN)) if has_null else found


@functools.lru_cache(maxsize=4)
def _listed(column: Expr, choices: Expr) -> tuple[pa.DataType, Lit, bool]:
    """The type to compare in, the choices in that type, and whether NULL is among them."""
    values = [value for value in choices.value if value is not None]
    has_null, classes = len(values) < len(choices.value), set(map(type, values))
    if (kind(column), *classes) in _AS_THEY_ARE:
        ends = ["".join(values)] if classes == {str} else [min(values), max(values)]
        shared = type_of(_comparable([column, *map(literal, ends)])[0])
        if kind_of(shared) == kind(column):
            return shared, Lit(tuple(values), pa.list_(shared)), has_null
    compared, *literals = _comparable([column, *map(literal, values)])
    if not all(isinstance(each, Lit) for each in literals):
        raise Mismatch(f"The choices of is_in do not all fit {compared.type}", "Give them one type.")
    return compared.type, Lit(tuple(each.value for each in literals), pa.list_(compared.type)), has_null


def _condition(expr: Expr, what: str) -> Expr:
    if kind(expr) not in ("boolean", "null"):
        raise Mismatch(
            f"{what} needs a condition, but {describe(expr)} is {expr.type}",
            "Put each comparison in brackets, as in (a > 1) & (b < 2).",
        )
    return expect(expr, ["boolean"], what, BOOLEAN)


def balanced(function: str, *parts: Expr) -> Expr:
    """The "and" or the "or" of all, as a tree in which a thousand parts are ten levels deep."""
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


def _and(left: Any, right: Any) -> Any:
    if left is False or type(left) is Failure:
        return left
    return None if left is None and right is True else right


def _or(left: Any, right: Any) -> Any:
    if left is True or type(left) is Failure:
        return left
    return None if left is None and right is False else right


def _chosen(*args: Any) -> Any:
    for index in range(0, len(args) - 1, 2):
        if args[index]:
            return args[index + 1] if args[index] is True else args[index]
    return args[-1]


def _same(left: Any, right: Any) -> Any:
    return first_failure((left, right)) or order_key(left) == order_key(right)


def _comparison(compare: Callable[..., Any]) -> Callable[[Expr], Callable[..., Any]]:
    def for_call(call: Expr) -> Callable[..., Any]:
        if kind(call.args[0]) in _NEEDING_KEYS:
            return lambda left, right: compare(order_key(left), order_key(right))
        return compare

    return for_call


def _among(call: Expr) -> Callable[..., Any]:
    choices = call.args[1].value if call.function == "in_list" else [each.value for each in call.args[1:]]
    missing = None if None in choices else False
    if kind(call.args[0]) in _NEEDING_KEYS:
        keys = set(map(order_key, choices))
        return lambda value, *_: order_key(value) in keys or missing
    values = set(choices)
    return lambda value, *_: value in values or missing


def _logical_sql(word: str, decided: str) -> Callable[[Site], str]:
    """The right side is not computed where the left one decides."""

    def write(site: Site) -> str:
        whole = chained(word)(site)
        if site.fallible <= {0}:
            return whole
        early = "".join(f"WHEN {arg} = {decided} THEN {decided} " for arg in site.args[:-1])
        return f"CASE {early}ELSE {whole} END"

    return write


def _case_sql(site: Site) -> str:
    branches = (f"WHEN {test} THEN {value}" for test, value in zip(site.args[:-1:2], site.args[1::2]))
    return f"CASE {' '.join(branches)} ELSE {site.args[-1]} END"


def _coalesce_sql(site: Site) -> str:
    if site.fallible <= {0}:
        return site.fill("coalesce({args})")
    branches = (f"WHEN {value} IS NOT NULL THEN {value}" for value in site.args[:-1])
    return f"CASE {' '.join(branches)} ELSE {site.args[-1]} END"


def listed_sql(site: Site) -> str:
    """`in_list` with each choice written out."""
    choices = (Lit(value, site.arg_type()) for value in site.value(1))
    return site.apply("is_in", BOOLEAN, (site.args[0], site.arg_type()), *choices)


def choices_as_text(site: Site) -> list[str] | None:
    """The choices of a long `in_list` as texts that a cast reads, since an engine parses one text quickly."""
    arrow, choices = site.arg_type(), site.value(1)
    has_text = kind_of(arrow) in (*NUMBERS, "string", "date") or arrow in (TIMESTAMP, INSTANT)
    return list(map(str, choices)) if has_text and len(choices) > LONGEST_CHOICES else None


def _comparing(name: str, sql: Rule) -> Function:
    reference = _comparison(getattr(operator, name))
    return Function(
        name, bind=functools.partial(_compare, name), python_for=reference, sql=sql, is_cheap=True
    )


def _connective(name: str, python: Callable[..., Any], sql: Rule) -> Function:
    bind = functools.partial(balanced, name)
    return Function(name, bind=bind, python=python, sql=sql, takes_nulls=True, branches=True)


def _extreme(name: str, best: Callable[..., Any]) -> Function:
    """It passes over NULLs."""

    def bind(*args: Expr) -> Expr:
        values = [ordered(value, name) for value in unify(args, name)]
        return make(name, values[0].type, *values) if len(values) > 1 else values[0]

    def python(*values: Any) -> Any:
        return first_failure(values) or best(
            (v for v in values if v is not None), key=order_key, default=None
        )

    def sql(site: Site) -> str:
        return f"{name}({', '.join(site.dialect.key(arg, site.arg_type()) for arg in site.args)})"

    return Function(name, bind=bind, python=python, sql=sql, takes_nulls=True)


FUNCTIONS = [
    # (literal PythonCall, whether to make it, its inputs...): a struct of "value" and "failed".
    # DuckDB allows no call of Python within TRY, and would make it once for each use.
    Function("python_call", stands_alone=True),
    _comparing("eq", "({0} = {1})"),
    _comparing("ne", "({0} <> {1})"),
    _comparing("lt", keyed("({0} < {1})")),
    _comparing("le", keyed("({0} <= {1})")),
    _comparing("gt", keyed("({0} > {1})")),
    _comparing("ge", keyed("({0} >= {1})")),
    Function(
        "same",
        bind=functools.partial(_compare, "same"),
        python=_same,
        sql="({0} IS NOT DISTINCT FROM {1})",
        takes_nulls=True,
    ),
    _connective("and", _and, _logical_sql("AND", "FALSE")),
    _connective("or", _or, _logical_sql("OR", "TRUE")),
    Function(
        "xor", bind=lambda left, right: make("ne", BOOLEAN, _condition(left, "^"), _condition(right, "^"))
    ),
    Function(
        "not",
        bind=lambda value: make("not", BOOLEAN, _condition(value, "~")),
        python=operator.not_,
        sql="(NOT {0})",
        is_cheap=True,
    ),
    Function(
        "is_null",
        bind=lambda value: make("is_null", BOOLEAN, value),
        python=lambda value: value if type(value) is Failure else value is None,
        sql="({0} IS NULL)",
        takes_nulls=True,
        is_cheap=True,
    ),
    Function("is_true", sql="coalesce({0}, FALSE)"),
    # (value, literal, literal...)
    Function(
        "is_in",
        bind=_is_in,
        python_for=_among,
        sql=lambda site: f"({site.args[0]} IN ({', '.join(site.args[1:])}))",
    ),
    # (value, literal list with no NULL)
    Function("in_list", python_for=_among, sql=listed_sql),
    # (condition, value, condition, value..., otherwise)
    Function("case", bind=_case, python=_chosen, sql=_case_sql, takes_nulls=True, branches=True),
    Function(
        "coalesce",
        bind=_coalesce,
        python=lambda *values: next((value for value in values if value is not None), None),
        sql=_coalesce_sql,
        takes_nulls=True,
        branches=True,
    ),
    _extreme("least", min),
    _extreme("greatest", max),
    Function("alias", bind=lambda value, name: value),
    # Fails the query with this text.
    Function("error", sql=lambda site: site.dialect.fail(site.args[0], site.type), fails=True),
]
