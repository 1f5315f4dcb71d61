"""Aggregates. They skip NULLs."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import pyarrow as pa

from wayang_airflow.core.errors import suggest
from wayang_airflow.expressions.casts import cast, expect, make, number, option
from wayang_airflow.expressions.functions.arithmetic import may_overflow
from wayang_airflow.expressions.functions.entry import Function
from wayang_airflow.expressions.functions.reference import Total, checked, order_key, sorted_by
from wayang_airflow.expressions.functions.site import Site, keyed
from wayang_airflow.expressions.nodes import Expr, Lit, describe
from wayang_airflow.expressions.values import (
    BOOLEAN,
    DIGITS,
    EXACT,
    FLOAT64,
    INT64,
    MOMENTS,
    NUMBERS,
    Mismatch,
    decimal_type,
    kind,
    literal,
    type_of,
    with_scale,
)

_ORDERED = (*NUMBERS, *MOMENTS, "string", "boolean", "binary", "time", "duration")
_INTERPOLATIONS = ("nearest", "lower", "higher", "midpoint", "linear")


def _summand(value: Expr, what: str) -> Expr:
    return cast(value, INT64) if kind(value) == "boolean" else number(value, what)


def sum_of(value: Expr) -> Expr:
    if kind(value) == "duration":
        return cast(sum_of(cast(value, INT64)), value.type)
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


def ordered(key: Expr, what: str) -> Expr:
    return expect(key, _ORDERED, what, INT64)


def tie_breakers(value: Expr) -> list[Expr]:
    """Keys that tell unequal values apart, and that all engines order alike. Lists and maps have none."""
    if kind(value) != "struct":
        return [value] if kind(value) in _ORDERED else []
    fields = (make("struct_field", field.type, value, field.name) for field in type_of(value))
    return [make("is_null", BOOLEAN, value), *(key for field in fields for key in tie_breakers(field))]


def _by_score(function: str, value: Expr, by: Expr) -> Expr:
    """A score holds no NULL where that could decide, since engines put it at different ends."""

    def score(key: Expr) -> list[Expr]:
        is_null = make("is_null", BOOLEAN, key)
        return [is_null if function == "min_by" else make("not", BOOLEAN, is_null), key]

    by = ordered(by, function)
    best = make(
        function, value.type, value, *(part for key in (by, *tie_breakers(value)) for part in score(key))
    )
    is_found = make("gt", BOOLEAN, make("count", INT64, by), 0)
    return make("case", value.type, is_found, best, Lit(None, value.type))


def _implode(value: Expr, *order: Expr) -> Expr:
    keys = [(ordered(key, "order_by"), down) for key, down in zip(order[::2], order[1::2])]
    keys += [(key, literal(False)) for key in tie_breakers(value)]
    if not keys and kind(value) == "null":
        keys = [(make("is_null", BOOLEAN, value), literal(False))]
    if not keys:
        raise Mismatch(f"implode cannot sort values of {value.type}", "Give it an order_by.")
    return make("implode", pa.list_(value.type), value, *itertools.chain.from_iterable(keys))


def _list_total(call: Expr) -> Total:
    descending = [flag.value for flag in call.args[2::2]]
    return Total(
        _gather, lambda rows: [row[-1] for row in sorted_by(((*r[1::2], r[0]) for r in rows), descending)]
    )


def _list_sql(site: Site) -> str:
    places = range(1, len(site.args), 2)
    keys = [(site.dialect.key(site.args[at], site.arg_type(at)), site.value(at + 1)) for at in places]
    return site.dialect.ordered_list(site.args[0], keys)


def _quantile(value: Expr, quantile: Expr, interpolation: Expr) -> Expr:
    """Picked from the sorted values, since each engine's own quantiles count and round in another way."""
    share, way = quantile.value, option(interpolation, str, "The interpolation")
    if type(share) not in (int, float) or not 0 <= share <= 1:
        raise Mismatch(f"A quantile cannot be {describe(quantile)}", "Pass a number from 0 to 1.")
    if way not in _INTERPOLATIONS:
        raise Mismatch(f'There is no interpolation "{way}"', suggest(way, _INTERPOLATIONS))
    value = cast(number(value, "quantile"), FLOAT64)
    values, count = _implode(value), cast(make("count", INT64, value), FLOAT64)
    last = make("case", FLOAT64, make("gt", BOOLEAN, count, 0.0), make("sub", FLOAT64, count, 1.0), 0.0)
    place = make("mul", FLOAT64, last, float(share))
    below = make("floor", FLOAT64, place)
    rest = make("sub", FLOAT64, place, below)
    lower, higher = (
        make("list_get", FLOAT64, values, make("add", INT64, cast(whole, INT64), 1))
        for whole in (below, make("ceil", FLOAT64, place))
    )
    if way in ("lower", "higher"):
        return lower if way == "lower" else higher
    if way == "nearest":
        return make("case", FLOAT64, make("lt", BOOLEAN, rest, 0.5), lower, higher)
    step = make("mul", FLOAT64, make("sub", FLOAT64, higher, lower), rest if way == "linear" else 0.5)
    return make("case", FLOAT64, make("eq", BOOLEAN, lower, higher), lower, make("add", FLOAT64, lower, step))


def _adder(call: Expr) -> Callable[[Any, Sequence[Any]], Any]:
    if kind(call.args[0]) == "decimal":
        return lambda state, values: functools.reduce(EXACT.add, values, state or 0)
    return lambda state, values: sum(values, state or 0)


def _finish_sum(call: Expr, total: Any) -> Any:
    if kind(call) == "float":
        return total
    return checked(with_scale(total, type_of(call).scale) if kind(call) == "decimal" else total, call.type)


def sum_total(call: Expr) -> Total:
    return Total(_adder(call), functools.partial(_finish_sum, call))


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
        return f"{function}({site.args[0]}, {score if len(site.args) == 2 else f'{row}({score})'}){site.over}"

    return write


def _aggregate(name: str, total: Total | Callable[[Expr], Total] | None = None, **rest: Any) -> Function:
    python_for = (lambda _: total) if isinstance(total, Total) else total
    return Function(name, python_for=python_for, is_aggregate=True, **rest)


def _best_row(name: str, best: Any) -> Function:
    total = Total(
        lambda state, rows: best([state, *rows] if state else rows, key=lambda row: order_key(row[1:])),
        operator.itemgetter(0),
    )
    return _aggregate(name, total, bind=functools.partial(_by_score, name), takes_nulls=True)


_COUNT = Total(lambda state, values: (state or 0) + len(values), of_nothing=0)
FUNCTIONS = [
    _aggregate("count_rows", _COUNT, bind=lambda: make("count_rows", INT64), sql="count(*){over}"),
    _aggregate("count", _COUNT, bind=lambda value: make("count", INT64, value), sql="count({0}){over}"),
    _aggregate(
        "n_unique",
        Total(_gather_distinct, len, of_nothing=0),
        bind=lambda value: make("n_unique", INT64, value),
        sql=keyed("count(DISTINCT {0})"),
    ),
    # Only the total may overflow, never a partial sum.
    _aggregate(
        "sum",
        sum_total,
        bind=sum_of,
        sql="CAST(sum({0}){over} AS {type})",
        fails=may_overflow,
    ),
    _aggregate("mean", _mean_total, bind=_mean, sql="CAST(avg({0}){over} AS {type})"),
    _aggregate(
        "min",
        functools.partial(_best_total, min),
        bind=functools.partial(_extreme, "min"),
        sql=keyed("min({0}){over}"),
    ),
    _aggregate(
        "max",
        functools.partial(_best_total, max),
        bind=functools.partial(_extreme, "max"),
        sql=keyed("max({0}){over}"),
    ),
    _aggregate(
        "median", Total(_gather, _median), takes=[FLOAT64], gives=FLOAT64, sql=median_sql("{0}", "{over}")
    ),
    _aggregate("var", Total(_gather, _variance), takes=[FLOAT64], gives=FLOAT64, sql="var_samp({0}){over}"),
    _aggregate(
        "any",
        Total(lambda state, values: bool(state) or any(values)),
        takes=[BOOLEAN],
        gives=BOOLEAN,
        sql="bool_or({0}){over}",
    ),
    _aggregate(
        "all",
        Total(lambda state, values: state is not False and all(values)),
        takes=[BOOLEAN],
        gives=BOOLEAN,
        sql="bool_and({0}){over}",
    ),
    # An exact sum is NULL where it does not fit its type.
    _aggregate("try_sum", sql="TRY_CAST(sum({0}) AS {type})", sql_by_kind={"float": "sum({0})"}),
    # These keep a NULL: the value of any one row, and (value, score...) of the row with the best score.
    _aggregate("first", sql="first({0})"),
    _aggregate("last", sql="last({0})"),
    _best_row("min_by", min),
    _best_row("max_by", max),
    # (value, then each key and whether it descends)
    _aggregate("implode", _list_total, bind=_implode, sql=_list_sql, takes_nulls=True),
    _aggregate("quantile", bind=_quantile),
    # Only for a window, whose rows have an order.
    _aggregate(
        "last_not_null",
        Total(lambda _, values: values[-1]),
        bind=lambda value: make("last_not_null", value.type, value),
    ),
]
