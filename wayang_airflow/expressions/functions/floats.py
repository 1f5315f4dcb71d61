"""Functions of doubles."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from wayang_airflow.expressions.casts import cast, make, number
from wayang_airflow.expressions.functions.entry import Function
from wayang_airflow.expressions.functions.reference import Failure
from wayang_airflow.expressions.functions.site import Rule, Site
from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.expressions.values import BOOLEAN, FLOAT64, INT64, kind


def _exp(value: float) -> float:
    try:
        return math.exp(value)
    except OverflowError:
        return math.inf


def _within_domain(function: Callable[[float], float]) -> Callable[[float], float]:
    def compute(value: float) -> Any:
        try:
            return function(value)
        except ValueError:
            raise Failure("domain") from None

    return compute


def _log2_sql(site: Site) -> str:
    """Only what is left beside the nearest power of two is divided, so a power's logarithm is whole."""
    value, two = site.args[0], site.dialect.literal(2.0, FLOAT64)
    nearest = site.apply("rint", FLOAT64, (f"(ln({value}) / ln({two}))", FLOAT64))
    whole = f"greatest(least({nearest}, 1023), -1022)"
    return f"({whole} + ln({value} / power({two}, {whole})) / ln({two}))"


def _compared_with(template: str, constant: float) -> Callable[[Site], str]:
    return lambda site: template.format(site.args[0], site.dialect.literal(constant, FLOAT64))


def _partial(name: str, python: Callable[[float], float], sql: Rule, outside: str) -> Function:
    check = f"WHEN {{0}} {outside} THEN {{domain}}"
    return Function(
        name,
        takes=[FLOAT64],
        gives=FLOAT64,
        python=_within_domain(python),
        sql=sql,
        sql_check=check,
        fails=True,
    )


def _periodic(name: str, python: Callable[[float], float]) -> Function:
    """NaN at an infinity, where engines would fail."""

    def bind(value: Expr) -> Expr:
        value = cast(number(value, name), FLOAT64)
        is_infinite = make("eq", BOOLEAN, make("abs", FLOAT64, value), math.inf)
        return make(name, FLOAT64, make("case", FLOAT64, is_infinite, math.nan, value))

    return Function(name, bind=bind, python=python, sql=f"{name}({{0}})")


def _sign(value: Expr) -> Expr:
    result = FLOAT64 if kind(value) == "float" else INT64
    value = cast(number(value, "sign"), FLOAT64)
    is_nan = make("is_nan", BOOLEAN, value)
    is_below, is_above = (make(test, BOOLEAN, value, 0.0) for test in ("lt", "gt"))
    return cast(make("case", FLOAT64, is_nan, value, is_below, -1.0, is_above, 1.0, value), result)


FUNCTIONS = [
    _partial("sqrt", math.sqrt, "sqrt({0})", "< 0"),
    _partial("ln", math.log, "ln({0})", "<= 0"),
    _partial("log10", math.log10, "log10({0})", "<= 0"),
    _partial("log2", math.log2, _log2_sql, "<= 0"),
    Function("log1p"),
    Function("exp", takes=[FLOAT64], gives=FLOAT64, python=_exp, sql="exp({0})"),
    _periodic("sin", math.sin),
    _periodic("cos", math.cos),
    Function("signum", bind=_sign),
    *(Function(name, sql=f"{name}({{args}})") for name in ("tan", "asin", "acos", "atan", "atan2", "tanh")),
    Function(
        "is_nan",
        takes=[FLOAT64],
        gives=BOOLEAN,
        python=math.isnan,
        sql=_compared_with("({0} = {1})", math.nan),
        is_cheap=True,
    ),
    Function(
        "is_finite",
        takes=[FLOAT64],
        gives=BOOLEAN,
        python=math.isfinite,
        sql=_compared_with("(abs({0}) < {1})", math.inf),
    ),
    Function("is_negative_zero"),
    # Of a list, a struct or a map.
    Function("may_hold_negative_zero"),
]
