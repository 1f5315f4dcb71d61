"""Operators that translate only together, since no column holds what passes between them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import Composed, Udf, is_extended
from wayang_airflow.plan.operators import Operator
from wayang_airflow.platforms.rows.calls import UserFunction

Step = Callable[[Operator], Operator]


def fused(op: Operator, infer: Step, translate: Step, new_ids: Iterator[int]) -> Operator:
    """For an operator that stays Python by itself: what can take its place, or else the operator.

    `translate` gives an operator its translations, and `infer` its type as well.
    """
    if isinstance(op, ops.GroupMap):
        then = op.apart()
        return infer(then.with_upstream([infer(then.source)]))
    if not isinstance(op, ops.Map | ops.FlatMap) or not op.may_translate or op.broadcasts:
        return op
    if isinstance(op, ops.Map) and isinstance(op.source, ops.Group):
        together = _with_group(op, op.source, translate)
    else:
        together = _with_parsing(op, infer, new_ids)
    if together is None:
        return op
    return op.but(udf=replace(op.udf, note=together.udfs["udf"].note)) if together.is_opaque else together


def basis(op: Operator) -> list[Any]:
    """What else than its inputs' types decides whether an operator can be fused."""
    return [each.basis for each in op.inputs if isinstance(each, ops.Group)]


def _with_group(op: ops.Map, group: ops.Group, translate: Step) -> Operator | None:
    """Aggregates see no order, and a Group with no key gives a list even of nothing."""
    if group.key is None or group.source.ordered or not _goes_with(group, op):
        return None
    return translate(ops.GroupMap.of(group, op))


def _with_parsing(op: ops.Map | ops.FlatMap, infer: Step, new_ids: Iterator[int]) -> Operator | None:
    """map(json.loads).filter(p).map(f) -> filter(p after json.loads).map(f after json.loads)"""
    filters, parser = [], op.source
    while isinstance(parser, ops.Filter) and parser.udfs and parser.sql_udf is None:
        filters.append(parser)
        parser = parser.source
    if not (isinstance(parser, ops.Map) and parser.udf.gives_json):
        return None
    if not all(_goes_with(each, op) for each in (parser, *filters)):
        return None
    if any(is_extended(udf.function) for each in (parser, *filters, op) for udf in each.udfs.values()):
        return None
    call_first = functools.partial(_blamed, UserFunction(parser.udf, parser.place, parser.id))

    def after_parsing(reader: Operator, source: Operator) -> Operator:
        [(name, udf)] = reader.udfs.items()
        function = Composed(parser.udf.function, udf.function, call_first)
        return infer(reader.but(source=source, basis=None, **{name: Udf(function)}))

    source = parser.source
    for each in reversed(filters):
        # The filter itself may have other readers, and no two operators share an id.
        if (source := after_parsing(each.but(id=next(new_ids)), source)).is_opaque:
            return None
    return after_parsing(op, source)


def _goes_with(before: Operator, op: Operator) -> bool:
    return not before.broadcasts and before.hints.target_platforms == op.hints.target_platforms


def _blamed(function: UserFunction, element: Any) -> Any:
    """A failure is laid to the operator that the function was given to."""
    try:
        return function.function(element)
    except Exception:
        with function.blame(lambda: [element]):
            raise
