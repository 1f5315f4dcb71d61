"""Aggregates. They skip NULLs."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.casts import cast, expect, make, number
from wayang_airflow.expressions.functions.arithmetic import may_overflow
from wayang_airflow.expressions.functions.entry import Function
from wayang_airflow.expressions.functions.reference import Total, checked, order_key
from wayang_airflow.expressions.functions.site import Site, keyed
from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.expressions.values import (
    BOOLEAN,
    DIGITS,
    EXACT,
    FLOAT64,
    INT64,
    MOMENTS,
    NUMBERS,
    decimal_type,
    kind,
    type_of,
    with_scale,
)

_ORDERED = (*NUMBERS, *MOMENTS, "string", "boolean", "binary", "time", "duration")


def _summand(value: Expr, what: str) -> Expr:
    return cast(value, INT64) if kind(value) == "boolean" else number(value, what)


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


def _adder(call: Expr) -> Callable[[Any, Sequence[Any]], Any]:
    if kind(call.args[0]) == "decimal":
        return lambda state, values: functools.reduce(EXACT.add, values, state or 0)
    return lambda state, values: sum(values, state or 0)


def _finish_sum(call: Expr, total: Any) -> Any:
    if kind(call) == "float":
        return total
    return checked(with_scale(total, type_of(call).scale) if kind(call) == "decimal" else total, call.type)


def _mean_total(call: Expr) -> Total:
    add = _adder(call)
    return Total(
        lambda state, values: (add(state and state[0], values), len(values) + (state[1] if state else 0)),
        lambda state: (
            state[0] / state[1] if isinstance(state[0], float) else float(Fraction(state[0]) / state[1])
        ),
    )


def _best_total(best: Any, call: Expr) -> Total:
    key = order_key if kind(call) in ("float", "instant") else None
    return Total(lambda state, values: best(values if state is None else [state, *values], key=key))


def _gather(state: list[Any] | None, values: Sequence[Any]) -> list[Any]:
    state = state or []
    state.extend(values)
    return state


def _gather_distinct(state: set[Any] | None, values: Sequence[Any]) -> set[Any]:
    state = state or set()
    state.update(map(order_key, values))
    return state


def _median(values: list[float]) -> float:
    values.sort(key=order_key)
    lower, upper = values[(len(values) - 1) // 2], values[len(values) // 2]
    return lower if lower == upper else lower / 2 + upper / 2


def _variance(values: list[float]) -> float | None:
    if len(values) < 2:
        return None
    if not all(map(math.isfinite, values)):
        return math.nan
    mean = sum(value / len(values) for value in values)
    return sum((value - mean) * (value - mean) for value in values) / (len(values) - 1)


def median_sql(value: str, over: str = "") -> str:
    """Of doubles. `percentile_cont` rounds otherwise, and gives NaN beside an infinity."""
    lower, upper = (
        f"percentile_disc(0.5) WITHIN GROUP (ORDER BY {value}{way}){over}" for way in ("", " DESC")
    )
    return f"CASE WHEN {lower} = {upper} THEN {lower} ELSE {lower} / 2 + {upper} / 2 END"


def best_by(function: str, row: str) -> Callable[[Site], str]:
    """The value from the row with the best score. `row` makes one value of a score that has several."""

    def write(site: Site) -> str:
        score = ", ".join(site.args[1:])
        return f"{function}({site.args[0]}, {score if len(site.args) == 2 else f'{row}({score})'})"

    return write


def _aggregate(name: str, total: Total | Callable[[Expr], Total] | None = None, **rest: Any) -> Function:
    python_for = (lambda _: total) if isinstance(total, Total) else total
    return Function(name, python_for=python_for, is_aggregate=True, **rest)


_COUNT = Total(lambda state, values: (state or 0) + len(values), of_nothing=0)
FUNCTIONS = [
    _aggregate("count_rows", _COUNT, bind=lambda: make("count_rows", INT64), sql="count(*)"),
    _aggregate("count", _COUNT, bind=lambda value: make("count", INT64, value), sql="count({0})"),
    _aggregate(
        "n_unique",
        Total(_gather_distinct, len, of_nothing=0),
        bind=lambda value: make("n_unique", INT64, value),
        sql=keyed("count(DISTINCT {0})"),
    ),
    # Only the total may overflow, never a partial sum.
    _aggregate(
        "sum",
        lambda call: Total(_adder(call), functools.partial(_finish_sum, call)),
        bind=_sum,
        sql="CAST(sum({0}) AS {type})",
        fails=may_overflow,
    ),
    _aggregate("mean", _mean_total, bind=_mean, sql="CAST(avg({0}) AS {type})"),
    _aggregate(
        "min",
        functools.partial(_best_total, min),
        bind=functools.partial(_extreme, "min"),
        sql=keyed("min({0})"),
    ),
    _aggregate(
        "max",
        functools.partial(_best_total, max),
        bind=functools.partial(_extreme, "max"),
        sql=keyed("max({0})"),
    ),
    _aggregate("median", Total(_gather, _median), takes=[FLOAT64], gives=FLOAT64, sql=median_sql("{0}")),
    _aggregate("var", Total(_gather, _variance), takes=[FLOAT64], gives=FLOAT64, sql="var_samp({0})"),
    _aggregate(
        "any",
        Total(lambda state, values: bool(state) or any(values)),
        takes=[BOOLEAN],
        gives=BOOLEAN,
        sql="bool_or({0})",
    ),
    _aggregate(
        "all",
        Total(lambda state, values: state is not False and all(values)),
        takes=[BOOLEAN],
        gives=BOOLEAN,
        sql="bool_and({0})",
    ),
    # An exact sum is NULL where it does not fit its type.
    _aggregate("try_sum", sql="TRY_CAST(sum({0}) AS {type})", sql_by_kind={"float": "sum({0})"}),
    # These keep a NULL: the value of any one row, and (value, score...) of the row with the best score.
    _aggregate("first", sql="first({0})"),
    _aggregate("last", sql="last({0})"),
    _aggregate("min_by"),
    _aggregate("max_by"),
]
