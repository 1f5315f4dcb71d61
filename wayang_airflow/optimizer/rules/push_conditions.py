"""Tells each source the conditions that later filters apply, so that it can skip files.

The filters stay where they are. Nothing moves, so nothing can fail on a row that was removed earlier.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

import pyarrow as pa

from wayang_airflow.expressions.binder import bind
from wayang_airflow.expressions.functions.windows import NUMBERINGS
from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit, columns_of, conjuncts, substitute, walk
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import Udf
from wayang_airflow.plan.graph import rebuild, topological
from wayang_airflow.plan.operators import InputScope, Operator

Conditions = list[Expr]

# Bounds on what is carried down, so that a plan of thousands of filters is still planned in linear time.
_MOST_CONDITIONS = 16
_DEEPEST_CALLS = 150


def push_conditions(roots: Sequence[Operator]) -> list[Operator]:
    asked: dict[Operator, list[Conditions]] = {root: [[]] for root in roots}
    wanted: dict[Operator, Conditions] = {}
    for op in reversed(topological(roots)):
        wanted[op] = _any_of(asked[op])
        passed = [] if any(i.type.is_pending for i in op.inputs) else _for_inputs(op, wanted[op])
        for index, before in enumerate(op.upstream):
            asked.setdefault(before, []).append(passed[index] if index < len(passed) else [])

    def change(old: Operator, op: Operator) -> Operator:
        if isinstance(op, ops.Read) and (new := [c for c in wanted[old] if c not in op.conditions]):
            return op.but(conditions=(*op.conditions, *new), scan=None)
        if isinstance(op, ops.Window) and not op.wants_first_rows and _wants_first_rows(op, wanted[old]):
            return op.but(wants_first_rows=True)
        return op

    return rebuild(roots, change)


def bound_condition(op: ops.Filter) -> Expr | None:
    """A condition that holds for every row which the filter keeps, if one is known."""
    if op.source.type.is_pending:
        return None
    if not isinstance(op.condition, Udf):
        return bind(op.condition, op.source.type, op.place)
    return op.condition.translation.pruning_condition if op.condition.translation else None


def _wants_first_rows(op: ops.Window, conditions: Conditions) -> bool:
    tests = (
        Call(test, (Col(name, pa.int64()), Lit(1, pa.int64())), pa.bool_())
        for name, _ in op.columns
        for test in ("eq", "le")
    )
    return all(call.function in NUMBERINGS for _, call in op.columns) and any(t in conditions for t in tests)


def _any_of(by_reader: list[Conditions]) -> Conditions:
    """What holds for the rows that at least one reader wants."""
    if len(by_reader) == 1:
        return by_reader[0]
    if not all(by_reader):
        return []
    return _small([_joined("or", [_joined("and", conditions) for conditions in by_reader])])


def _for_inputs(op: Operator, conditions: Conditions) -> list[Conditions]:
    match op:
        case ops.Filter():
            own = bound_condition(op)
            return [[*(_small(conjuncts(own)) if own else ()), *conditions][:_MOST_CONDITIONS]]
        case ops.Query():
            from wayang_airflow.sql.query import query_conditions

            return [_small(found)[:_MOST_CONDITIONS] for found in query_conditions(op)]
        case _ if not conditions:
            return []
        case ops.Map(udf=Udf(translation=translation)) if translation is not None:
            copied = translation.copied
            return [[substitute(c, copied) for c in conditions if columns_of(c) <= copied.keys()]]
        case ops.JoinRecords():
            return _for_join(op, conditions)
    if op.traits.scope not in (InputScope.ROW, InputScope.KEY):
        return []
    # Within a key, only whole keys may be left out.
    columns = op.copied_columns if op.traits.scope is InputScope.ROW else op.key_columns
    return [_renamed(conditions, columns(side), source) for side, source in enumerate(op.inputs)]


def _for_join(op: ops.JoinRecords, conditions: Conditions) -> list[Conditions]:
    """A side that may be filled with NULLs gets none: dropping its row would make a NULL one."""
    return [
        _renamed(conditions, op.copied_columns(0), op.left) if op.how not in ("right", "full") else [],
        _renamed(conditions, op.copied_columns(1), op.right) if op.how in ("inner", "right", "cross") else [],
    ]


def _renamed(conditions: Conditions, copied: Mapping[str, str], source: Operator) -> Conditions:
    """The conditions that use only columns which come straight from `source`, in its names."""
    leaves = source.type.leaves
    used = columns_of(*conditions) & copied.keys()
    plain = {name: Col(copied[name], leaves[copied[name]].arrow) for name in used}
    return [
        substitute(condition, plain)
        for condition in conditions
        if columns_of(condition) <= plain.keys()
        and all(node.type == plain[node.name].type for node in walk(condition) if isinstance(node, Col))
    ]


def _small(conditions: Conditions) -> Conditions:
    return [c for c in conditions if sum(isinstance(node, Call) for node in walk(c)) <= _DEEPEST_CALLS]


def _joined(function: str, parts: Conditions) -> Expr:
    return reduce(lambda a, b: Call(function, (a, b), pa.bool_()), parts)
