"""What each aggregate means. A total takes a group's values in any number of parts, without NULLs."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from wayang_airflow.expressions.nodes import Call
from wayang_airflow.expressions.values import EXACT, kind, type_of, with_scale
from wayang_airflow.platforms.rows.evaluation_functions import checked, order_key


@dataclass(frozen=True)
class Total:
    """The state is None until there is a value."""

    add: Callable[[Any, Sequence[Any]], Any]
    finish: Callable[[Any], Any] = lambda state: state
    of_nothing: Any = None


def total_for(call: Call) -> Total:
    if call.function == "sum":
        return Total(_adder(call), functools.partial(_finish_sum, call))
    if call.function == "mean":
        add = _adder(call)
        return Total(
            lambda state, values: (add(state and state[0], values), len(values) + (state[1] if state else 0)),
            lambda state: (
                state[0] / state[1] if isinstance(state[0], float) else float(Fraction(state[0]) / state[1])
            ),
        )
    if call.function in ("min", "max"):
        best: Any = min if call.function == "min" else max
        key = order_key if kind(call) in ("float", "instant") else None
        return Total(lambda state, values: best(values if state is None else [state, *values], key=key))
    return _TOTALS[call.function]


def _adder(call: Call) -> Callable[[Any, Sequence[Any]], Any]:
    if kind(call.args[0]) == "decimal":
        return lambda state, values: functools.reduce(EXACT.add, values, state or 0)
    return lambda state, values: sum(values, state or 0)


def _finish_sum(call: Call, total: Any) -> Any:
    if kind(call) == "float":
        return total
    return checked(with_scale(total, type_of(call).scale) if kind(call) == "decimal" else total, call.type)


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


_COUNT = Total(lambda state, values: (state or 0) + len(values), of_nothing=0)
_TOTALS = {
    "count_rows": _COUNT,
    "count": _COUNT,
    "n_unique": Total(_gather_distinct, len, of_nothing=0),
    "median": Total(_gather, _median),
    "var": Total(_gather, _variance),
    "any": Total(lambda state, values: bool(state) or any(values)),
    "all": Total(lambda state, values: state is not False and all(values)),
}
