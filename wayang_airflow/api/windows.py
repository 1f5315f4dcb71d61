"""Takes the `over`s out of a call's expressions, into Window operators before it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from wayang_airflow.api import arguments
from wayang_airflow.expressions.nodes import Call, Col, Expr, columns_of, describe, fold, walk, with_args
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import ColumnKey, Udf
from wayang_airflow.plan.graph import topological
from wayang_airflow.plan.operators import NamedExprs, Operator

_NO_ORDER = ColumnKey(())


@dataclass(frozen=True)
class _Step:
    """What the calls of one Window share. A call that reads another's result has a higher `level`."""

    level: int
    partition_by: tuple[Expr, ...]
    order_by: ColumnKey


def with_windows(
    source: Operator, columns: NamedExprs, method: str
) -> tuple[Operator, NamedExprs, tuple[str, ...]]:
    """`source` with more columns, `columns` over those, and their names, which the caller must drop."""
    if not any(node.function == "over" for node in walk(*(expr for _, expr in columns))):
        return source, columns, ()
    # Unlike any name of an earlier call, and the same in every run.
    calls = _Calls(f"window {len(topological([source]))}.", method)
    columns = tuple((name, fold(expr, calls.without_over)) for name, expr in columns)
    added, hints = list(calls.levels), arguments.hints(is_part=True)
    for step in sorted(calls.by_step, key=lambda step: step.level):
        place, ties = f"{calls.prefix}{len(added)}", None
        if step.order_by.exprs and (numbered := _numbered(source, step, place)):
            source, ties = numbered, (place,)
            added.append(place)
        made = tuple((name, call) for call, name in calls.by_step[step].items())
        source = ops.Window(source, made, step.partition_by, step.order_by, ties, hints=hints)
    return source, columns, tuple(added)


def filtered(op: ops.Filter) -> Operator:
    """The filter, with the windows of its condition computed over all the rows that reach it."""
    if isinstance(op.condition, Udf):
        return op
    source, [(_, condition)], added = with_windows(op.source, (("", op.condition),), "filter")
    if not added:
        return op
    kept = op.but(source=source, condition=condition).hinted(is_part=True)
    return ops.EditColumns(kept, drop=added, hints=arguments.hints("drop"))


class _Calls:
    """Gathers the calls that look at other rows, and names a column for each."""

    def __init__(self, prefix: str, method: str) -> None:
        self.prefix, self._method = prefix, method
        self.by_step: dict[_Step, dict[Expr, str]] = defaultdict(dict)
        self.levels: dict[str, int] = {}

    def without_over(self, node: Expr, args: Sequence[Expr]) -> Expr:
        if node.function != "over":
            return with_args(node, args)
        expr, count, *keys = args
        partition, order = tuple(keys[: count.value]), tuple(keys[count.value :])
        plain = fold(expr, lambda inner, parts: self._named(with_args(inner, parts), partition, order))
        if plain is expr:
            raise arguments.refuse(
                self._method,
                f"has nothing for over to compute in {describe(expr)}. Put .over(...) after an aggregate "
                "or a function such as shift.",
            )
        return plain

    def _named(self, node: Expr, partition: tuple[Expr, ...], order: tuple[Expr, ...]) -> Expr:
        from wayang_airflow.expressions.functions.registry import FUNCTIONS

        function = FUNCTIONS[node.function] if isinstance(node, Call) else None
        if function is None or not (function.is_aggregate or function.needs_order):
            return node
        if function.needs_order and not order:
            raise arguments.refuse(
                self._method,
                f'needs an order for {describe(node)}. Give one, as in .over("key", order_by="time").',
            )
        if node.function == "implode" and len(node.args) == 1:
            node = Call("implode", (*node.args, *order))
        order_by = ColumnKey(order[::2], tuple(flag.value for flag in order[1::2]))
        order_by = order_by if function.needs_order else _NO_ORDER
        read = columns_of(node, *partition, *order_by.exprs)
        level = 1 + max((self.levels.get(name, 0) for name in read), default=0)
        calls = self.by_step[_Step(level, partition, order_by)]
        name = calls.setdefault(node, f"{self.prefix}{len(self.levels)}")
        self.levels[name] = level
        return Col(name)


def _numbered(source: Operator, step: _Step, name: str) -> Operator | None:
    """`source` with each row's place in an earlier window of the same keys, if there is one.

    Ties then keep the order that they had there. Else a running sum of gaps could sort a row without a gap
    before the row of the same time that has it.
    """
    keys = columns_of(*step.partition_by, *step.order_by.exprs)
    between: list[Operator] = []
    op = source
    while not (
        isinstance(op, ops.Window) and (op.partition_by, op.order_by) == (step.partition_by, step.order_by)
    ):
        if not _keeps(op, keys):
            return None
        between.append(op)
        [op] = op.inputs
    numbered: Operator = op.but(columns=(*op.columns, (name, Call("row_number"))))
    for op in reversed(between):
        carrying = op.but(columns=(*op.columns, (name, Col(name)))) if isinstance(op, ops.Project) else op
        numbered = carrying.with_upstream([numbered])
    return numbered


def _keeps(op: Operator, names: set[str]) -> bool:
    """Whether it leaves these columns as they are, and can carry one more unseen."""
    if op.broadcasts or op.hints.record_type is not None:
        return False
    match op:
        case ops.Filter():
            return not isinstance(op.condition, Udf)
        case ops.EditColumns():
            return names.isdisjoint((*dict(op.assign), *op.drop, *op.rename, *op.rename.values()))
        case ops.Project():
            return all((name, Col(name)) in op.columns for name in names)
    return isinstance(op, ops.Window | ops.Sort) and not op.udfs
