"""Functions of a partition's rows in order.

A reference takes the order's key for each row, then each argument's values, and gives a value for each row.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from wayang_airflow.expressions.casts import make, option, position, unify
from wayang_airflow.expressions.functions import aggregates
from wayang_airflow.expressions.functions.entry import Function
from wayang_airflow.expressions.functions.reference import Total
from wayang_airflow.expressions.functions.site import Site
from wayang_airflow.expressions.nodes import Expr, Lit
from wayang_airflow.expressions.values import BOOLEAN, INT64, Mismatch

#: Rows that tie get one result from these, so nothing needs to break the tie.
RANKS = ("rank", "dense_rank")
NUMBERINGS = ("row_number", *RANKS)

_AGGREGATES = {function.name: function for function in aggregates.FUNCTIONS}


def _trailing(aggregate: str, value: Expr, preceding: int | None = None) -> Expr:
    """An aggregate of the row and so many before it, or else all before it."""
    rule = _AGGREGATES[aggregate].type_rule
    assert rule is not None

    def framed(node: Expr) -> Expr:
        if node.function == "cast":  # durations are added as their counts
            return make("cast", node.type, framed(node.args[0]))
        return make("trailing", node.type, node, Lit(preceding, INT64))

    return framed(rule(value))


def _rolling(aggregate: str, value: Expr, window_size: Expr, min_samples: Expr) -> Expr:
    size = position(window_size, "The window_size")
    least = size if min_samples.value is None else option(min_samples, int, "min_samples")
    if not 1 <= least <= size:
        raise Mismatch(
            f"A rolling window of {size} rows cannot need {least} values",
            "Pass a window_size from 1 up, and min_samples from 1 to that.",
        )
    total, count = (_trailing(name, value, size - 1) for name in (aggregate, "count"))
    return make("case", total.type, make("ge", BOOLEAN, count, least), total, Lit(None, total.type))


def _forward_fill(value: Expr, limit: Expr) -> Expr:
    rows = None if limit.value is None else position(limit, "The limit of forward_fill")
    if rows is not None and rows < 0:
        raise Mismatch(f"forward_fill cannot fill {rows} rows", "Pass a limit from 0 up.")
    return _trailing("last_not_null", value, rows)


def _shift(value: Expr, n: Expr, fill: Expr) -> Expr:
    value, fill = unify([value, fill], "shift")
    return make("shift", value.type, value, position(n, "The n of shift"), fill)


def _shifted(_: Any, values: Sequence[Any], steps: Sequence[int], fills: Sequence[Any]) -> Iterator[Any]:
    return (values[at] if 0 <= at < len(values) else fill for at, fill in enumerate(fills, -steps[0]))


def _shift_sql(site: Site) -> str:
    value, _, fill = site.args
    return f"{'lead' if site.value(1) < 0 else 'lag'}({value}, {abs(site.value(1))}, {fill}){site.over}"


def _trailing_reference(call: Expr) -> Callable[..., Iterator[Any]]:
    aggregate, preceding = call.args[0], call.args[1].value
    total: Total = _AGGREGATES[aggregate.function].reference(aggregate)

    def compute(_: Any, values: Sequence[Any]) -> Iterator[Any]:
        state = None
        for at in range(len(values)):
            start = at
            if preceding is not None:
                state, start = None, max(at - preceding, 0)
            state = total.with_values(state, values[start : at + 1])
            yield total.result(state)

    return compute


def _ranks(is_dense: bool, keys: Sequence[Any]) -> Iterator[int]:
    rank = 1
    for _, peers in itertools.groupby(keys):
        count = len(list(peers))
        yield from itertools.repeat(rank, count)
        rank += 1 if is_dense else count


def _numbering(name: str, python: Callable[..., Any]) -> Function:
    sql = f"CAST({name}(){{over}} AS BIGINT)"
    return Function(name, bind=lambda: make(name, INT64), python=python, sql=sql, needs_order=True)


def _end(name: str, index: int) -> Function:
    return Function(
        name,
        bind=lambda value: make(name, value.type, value),
        python=lambda _, values: [values[index]] * len(values),
        sql=f"{name}({{0}}){{over}}",
        needs_order=True,
    )


def _combined(name: str, bind: Callable[..., Expr]) -> Function:
    return Function(name, bind=bind, needs_order=True)


FUNCTIONS = [
    # (expression, how many partition keys, those keys, then each order key and whether it descends).
    # It is never bound: the API makes Window operators of it.
    Function("over"),
    _numbering("row_number", lambda keys: range(1, len(keys) + 1)),
    _numbering("rank", functools.partial(_ranks, False)),
    _numbering("dense_rank", functools.partial(_ranks, True)),
    _end("first_value", 0),
    _end("last_value", -1),
    Function("shift", bind=_shift, python=_shifted, sql=_shift_sql, needs_order=True),
    # (aggregate, rows before this one or NULL for all). Its operands and its SQL are the aggregate's.
    Function("trailing", python_for=_trailing_reference, needs_order=True),
    *(
        _combined(f"cum_{name}", functools.partial(_trailing, name))
        for name in ("sum", "min", "max", "count")
    ),
    *(
        _combined(f"rolling_{name}", functools.partial(_rolling, name))
        for name in ("sum", "mean", "min", "max")
    ),
    _combined("forward_fill", _forward_fill),
]
