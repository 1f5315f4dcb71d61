"""Checks what users pass to the plan API, and turns it into what operators hold."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

from wayang_airflow.core.errors import PlanError, suggest
from wayang_airflow.core.intervals import Interval
from wayang_airflow.core.load_formula import LoadProfileEstimator
from wayang_airflow.core.origin import caller
from wayang_airflow.expressions.columns.column import Column, to_expr
from wayang_airflow.expressions.nodes import Col, Expr
from wayang_airflow.plan.functions import ColumnKey, ExtendedFunction, Key, Udf, is_extended
from wayang_airflow.plan.operators import FrameFormat, Hints, NamedExprs
from wayang_airflow.types.record_type import RecordType, as_record_type

Load = LoadProfileEstimator | str | Mapping[str, Any] | None
Names = str | Sequence[str]
Selectivity = float | Interval | None


def refuse(method: str, problem: str) -> PlanError:
    return PlanError(f"{method} at {caller()} {problem}")


def hints(
    kind: str | None = None, udf_load: Load = None, selectivity: Selectivity = None, **more: Any
) -> Hints:
    if udf_load is not None and not isinstance(udf_load, LoadProfileEstimator):
        udf_load = LoadProfileEstimator(udf_load)
    return Hints(
        caller(), kind=kind, udf_load=udf_load, selectivity=share(selectivity, "selectivity"), **more
    )


def share(value: Selectivity, name: str) -> Interval | None:
    if value is None or isinstance(value, Interval):
        return value
    if not (isinstance(value, int | float) and 0 <= value < math.inf):
        raise refuse(name, f"must be a number from 0 up, or a ProbabilisticDoubleInterval, not {value!r}.")
    return Interval.of_exactly(value)


def function(value: Any, method: str) -> Udf:
    if isinstance(value, Column):
        raise refuse(
            method, "takes a function, not a column expression. Use select or with_columns for those."
        )
    if isinstance(value, type) and issubclass(value, ExtendedFunction):
        raise refuse(method, f"takes an ExtendedFunction, not its class. Write {value.__name__}().")
    if not (callable(value) or is_extended(value)):
        raise refuse(method, f"takes a function or an ExtendedFunction, not {type(value).__name__}.")
    if inspect.iscoroutinefunction(body := _body(value)) or inspect.isasyncgenfunction(body):
        raise refuse(method, "takes no async function, as nothing would await it. Wrap it in asyncio.run.")
    return Udf(value)


def plain_function(value: Any, method: str) -> Udf:
    """For a call that never iterates the result: a generator is always true, and its body would not run."""
    udf = function(value, method)
    if inspect.isgeneratorfunction(_body(value)):
        raise refuse(method, "takes no generator function. Write `return` in the place of `yield`.")
    return udf


def _body(function: Any) -> Any:
    return function.apply if is_extended(function) else function


def condition(value: Any, method: str) -> Udf | Expr:
    if isinstance(value, str | bool):
        raise refuse(method, f'takes a function or a column expression such as col("a") > 1, not {value!r}.')
    return value.expr if isinstance(value, Column) else plain_function(value, method)


def key(value: Any, method: str) -> Key:
    if not isinstance(value, str | Column | list | tuple):
        return function(value, method)
    if not (exprs := columns(value, method)):
        raise refuse(method, "needs at least one key.")
    return ColumnKey(exprs, (False,) * len(exprs))


def sort_key(value: Any, descending: bool) -> Key:
    """`descending` is for the keys that have no direction of their own."""
    if not isinstance(value, str | Column | list | tuple):
        return function(value, "sort")
    parts, directions = _directed(value)
    by = key(parts, "sort")
    assert isinstance(by, ColumnKey)
    return ColumnKey(by.exprs, tuple(descending if own is None else own for own in directions))


def greatest(value: Any, method: str) -> tuple[Expr, ...]:
    """The columns of `keep_max`. With desc() the first row is the greatest, so that means the same."""
    parts, directions = _directed(value)
    if False in directions:
        raise refuse(
            method,
            "keeps the greatest keep_max, so it takes no asc(). For the least, negate a number, as in "
            '-col("v"), or join_records with group_by(keys).agg(col("v").min()).',
        )
    return columns(parts, method)


def _directed(value: Any) -> tuple[list[Any], list[bool | None]]:
    """Names and expressions without their directions, and whether each descends, where it says."""
    parts = listed([] if value is None else [value])
    bare = [Column(part.expr) if isinstance(part, Column) else part for part in parts]
    return bare, [part.descending if isinstance(part, Column) else None for part in parts]


def _undirected(column: Any, method: str) -> Expr:
    if isinstance(column, Column) and column.descending is not None:
        raise refuse(method, "does not order rows, so it takes no asc() or desc(). Put those in a sort.")
    return Col(column) if isinstance(column, str) else to_expr(column)


def key_pair(left: Any, right: Any, method: str) -> tuple[Key, Key]:
    ours, theirs = key(left, method), key(right, method)
    if isinstance(ours, ColumnKey) and isinstance(theirs, ColumnKey):
        check_same_length(ours.exprs, theirs.exprs, method)
    elif isinstance(ours, ColumnKey) or isinstance(theirs, ColumnKey):
        raise refuse(
            method,
            "has a function key on one side and a column key on the other, and they disagree on whether None "
            "matches None. Use functions on both sides, or columns on both.",
        )
    return ours, theirs


def check_same_length(left: Sequence[Expr], right: Sequence[Expr], method: str) -> None:
    if len(left) != len(right):
        raise refuse(
            method, f"has {len(left)} keys on the left and {len(right)} on the right. Give both as many."
        )


def listed(values: Iterable[Any]) -> list[Any]:
    """Arguments given one by one or as a list, as one list."""
    return [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]


def columns(values: Any, method: str) -> tuple[Expr, ...]:
    """A name, an expression, or a list of them."""
    parts = listed([] if values is None else [values])
    for part in parts:
        if not isinstance(part, str | Column):
            raise refuse(method, f"takes column names and expressions, not {type(part).__name__}.")
    return tuple(_undirected(part, method) for part in parts)


def names(values: Iterable[Any], method: str) -> tuple[str, ...]:
    parts = listed(values)
    if not all(isinstance(part, str) for part in parts):
        raise refuse(method, "takes column names, as text.")
    return tuple(parts)


def name(value: Any, method: str, argument: str) -> str:
    if not isinstance(value, str):
        raise refuse(method, f"takes one column's name as {argument}, not {type(value).__name__}.")
    return value


def frame_format(value: Any, method: str) -> FrameFormat:
    return one_of(value, get_args(FrameFormat), method, "format")


def named_columns(unnamed: Iterable[Any], named: Mapping[str, Any], method: str) -> NamedExprs:
    """Text is a column's name, as in Polars; `lit` makes a value of it."""
    from wayang_airflow.expressions.binder import output_name

    found = [(output_name(expr), expr) for expr in columns(listed(unnamed), method)]
    for name, value in named.items():
        if callable(value) and not isinstance(value, Column):
            raise refuse(method, f'got a function for "{name}". Give it a column expression, or use map.')
        found.append((name, _undirected(value, method)))
    if not found:
        raise refuse(method, "needs at least one column.")
    seen: set[str] = set()
    for name, _ in found:
        if name in seen:
            raise refuse(
                method, f'makes the column "{name}" twice. Name one of them with a keyword or alias.'
            )
        seen.add(name)
    return tuple(found)


def whole_number(value: Any, method: str, name: str, least: int = 0) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value < 2**63:
        raise refuse(method, f"needs {name} to be a whole number from {least} up, not {value!r}.")
    return operator.index(value)


def one_of(value: Any, choices: Sequence[str], method: str, name: str) -> Any:
    word = str(value).lower()
    if word not in choices:
        raise refuse(method, f'has no {name} "{value}". {suggest(word, choices)}')
    return word


def record_type(value: Any, method: str) -> RecordType:
    if (declared := as_record_type(value)) is None:
        given = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
        raise refuse(
            method,
            f'takes a RecordType such as RecordType("a", "b"), a dataclass or a named tuple, not {given}.',
        )
    return declared


def optional_record_type(value: Any, method: str) -> RecordType | None:
    return None if value is None else record_type(value, f"The record_type of {method}")
