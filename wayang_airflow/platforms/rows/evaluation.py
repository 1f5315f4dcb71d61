"""Bound expressions in plain Python, with SQL's meaning. Every other engine is tested against this."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.functions.reference import Failure, first_failure
from wayang_airflow.expressions.functions.registry import FUNCTIONS
from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit, Var, fold
from wayang_airflow.expressions.values import kind, literal
from wayang_airflow.sql.failures import data_error

Row = tuple[Any, ...]


def compile_row(exprs: Sequence[Expr], names: Sequence[str], place: str) -> Callable[[Row], Row]:
    functions = [compile_expression(expr, names, place) for expr in exprs]
    return lambda row: tuple([function(row) for function in functions])


def compile_operand(aggregate: Expr, names: Sequence[str], place: str) -> Callable[[Row], Any]:
    """What an aggregate's Total takes of a row."""
    if FUNCTIONS[aggregate.function].takes_nulls:
        return compile_row(aggregate.args, names, place)
    return compile_expression(aggregate.args[0] if aggregate.args else literal(1), names, place)


def compile_expression(
    expr: Expr, names: Sequence[str], place: str | None = None, raises: bool = True
) -> Callable[[tuple[Any, ...]], Any]:
    """A function from the values of the columns `names` to the value of `expr`. It raises DataError.

    Each distinct part is computed once a row, in a flat list. A failure is a value until it reaches
    the top, so one in a branch that is not taken does no harm. Without `raises`, it stays one there too.
    """
    positions = {name: index for index, name in enumerate(names)}
    if isinstance(expr, Col):
        return itemgetter(positions[expr.name])
    blank: list[Any] = []
    program: list[tuple[int, Callable[..., Any], Callable[[list[Any]], Sequence[Any]], bool]] = []

    def visit(node: Expr, args: Sequence[int]) -> int:
        if isinstance(node, Col | Var):
            return positions[node.value]
        slot = len(names) + len(blank)
        blank.append(node.value if isinstance(node, Lit) else None)
        if isinstance(node, Call):
            args = args[:1] if node.function == "is_in" else args
            getter = itemgetter(*args) if len(args) > 1 else itemgetter(slice(args[0], args[0] + 1))
            function = FUNCTIONS[node.function]
            reference = _for_each_item(node) if node.function == "transform" else function.reference(node)
            program.append((slot, reference, getter, not function.takes_nulls))
        return slot

    top = fold(expr, visit, lambda call: call.args[:1] if call.function == "transform" else call.args)
    zone = pa.lib.string_to_tzinfo(expr.type.tz) if kind(expr) == "instant" else None

    def evaluate(row: tuple[Any, ...]) -> Any:
        slots, has_failed = [*row, *blank], False
        for slot, function, getter, is_strict in program:
            args = getter(slots)
            if is_strict:
                if has_failed and (failure := first_failure(args)):
                    slots[slot] = failure
                    continue
                if None in args:
                    continue
            try:
                slots[slot] = function(*args)
            except Failure as error:
                slots[slot], has_failed = error, True
            except (ZeroDivisionError, OverflowError) as error:
                cause = "zero" if isinstance(error, ZeroDivisionError) else "overflow"
                slots[slot], has_failed = Failure(cause), True
        result = slots[top]
        if has_failed and type(result) is Failure:
            if not raises:
                return result
            raise data_error(result.cause, place, result.shown)
        return result if zone is None or result is None else result.astimezone(zone)

    return evaluate


def _for_each_item(transform: Expr) -> Callable[[list[Any]], list[Any]]:
    _, item, body = transform.args
    change = compile_expression(body, [item.value], raises=False)

    def changed(items: list[Any]) -> list[Any]:
        results = [change((each,)) for each in items]
        if failure := first_failure(results):
            raise failure
        return results

    return changed
