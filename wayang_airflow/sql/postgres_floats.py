"""Doubles in PostgreSQL, which fails where IEEE arithmetic gives infinity or rounds to zero.

Ordinary values take the plain operator. Extreme ones take a subquery that works the result out.
"""

from __future__ import annotations

import math

import pyarrow as pa

from wayang_airflow.expressions.nodes import Call, Expr, Lit
from wayang_airflow.sql.dialect import Rule, Site

INFINITY = "CAST('Infinity' AS DOUBLE PRECISION)"
# The natural logarithms past which a double is infinite, or zero.
_TOO_LARGE, _TOO_SMALL = "709.782712893384", "-745.1332191019"
_FINITE = f"abs(x) < {INFINITY} AND abs(y) < {INFINITY}"


def with_names(body: str, **values: str) -> str:
    """`body` over values that are written, and computed, only once."""
    items = ", ".join(f"{sql} AS {name}" for name, sql in values.items())
    return f"(SELECT {body} FROM (SELECT {items} OFFSET 0) AS named)"


def _is_moderate(expr: Expr) -> bool:
    """Whether it is surely zero, or of a size between 1e-150 and 1e150."""
    if isinstance(expr, Lit):
        return not expr.value or (math.isfinite(expr.value) and 1e-150 < abs(expr.value) < 1e150)
    source = expr.args[0].type if isinstance(expr, Call) and expr.function == "cast" else None
    return source is not None and source not in (pa.float64(), pa.string())


def adding(sign: str) -> Rule:
    def write(site: Site) -> str:
        left, right = site.args
        plain = f"({left} {sign} {right})"
        if any(map(_is_moderate, site.call.args)):
            return plain
        half = f"(x / 2 {sign} y / 2)"
        extreme = (
            f"CASE WHEN abs(y) < 1e290 THEN x {sign} y WHEN abs({half}) < {2.0**1023!r} THEN x {sign} y "
            f"ELSE {half} * {INFINITY} END"
        )
        return f"CASE WHEN abs({left}) < 1e290 THEN {plain} ELSE {with_names(extreme, x=left, y=right)} END"

    return write


def scaling(sign: str) -> Rule:
    """A product, or a quotient whose divisor is not zero."""

    def write(site: Site) -> str:
        left, right = site.args
        plain = f"({left} {sign} {right})"
        tests = [
            f"abs({sql}) BETWEEN 1e-150 AND 1e150"
            for sql, expr in zip(site.args, site.call.args)
            if not _is_moderate(expr)
        ]
        if not tests:
            return plain
        size = f"ln(abs(x)) {'+' if sign == '*' else '-'} ln(abs(y))"
        extreme = _saturating(f"x <> 0 AND y <> 0 AND {_FINITE}", size, "sign(x) * sign(y)", f"x {sign} y")
        return f"CASE WHEN {' AND '.join(tests)} THEN {plain} ELSE {with_names(extreme, x=left, y=right)} END"

    return write


def power(site: Site) -> str:
    size = "greatest(least(y, 1e300), -1e300) * ln(abs(x))"
    body = _saturating(f"x <> 0 AND abs(y) > 0.5 AND {_FINITE}", size, "power(sign(x), y)", "power(x, y)")
    return with_names(body, x=site.args[0], y=site.args[1])


EXP = (
    f"CASE WHEN {{0}} > {_TOO_LARGE} THEN abs({{0}}) * {INFINITY} WHEN {{0}} < {_TOO_SMALL} THEN 0 "
    "ELSE exp({0}) END"
)


def from_text(text: str) -> str:
    size = "abs(CAST(x AS NUMERIC))"
    sign = "CASE WHEN left(x, 1) = '-' THEN -1 ELSE 1 END"
    return with_names(
        f"CASE WHEN x ~ '[nN]' THEN CAST(x AS DOUBLE PRECISION) "
        f"WHEN {size} >= 1.797693134862315808e308 THEN {sign} * {INFINITY} "
        f"WHEN {size} < 2.4703282292062328e-324 THEN {sign} * CAST(0 AS DOUBLE PRECISION) "
        "ELSE CAST(x AS DOUBLE PRECISION) END",
        x=text,
    )


def _saturating(has_size: str, size: str, sign: str, plain: str) -> str:
    return (
        f"CASE WHEN NOT ({has_size}) THEN {plain} WHEN {size} > {_TOO_LARGE} THEN {sign} * {INFINITY} "
        f"WHEN {size} < {_TOO_SMALL} THEN {sign} * 0 ELSE {plain} END"
    )
