"""How a change of one input shows in an operator's output. What the traits do not prove, does not hold."""

from __future__ import annotations

from collections.abc import Mapping

import pyarrow as pa
from pyarrow import types

from wayang_airflow.expressions.binder import bind
from wayang_airflow.expressions.nodes import Col, Expr
from wayang_airflow.expressions.origins import Origin, origin_of
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import ColumnKey, Key
from wayang_airflow.plan.joins import joined_columns
from wayang_airflow.plan.operators import InputScope, Operator
from wayang_airflow.types.elements import Composite, leaf_name

Origins = Mapping[str, Origin]

#: For each side, the joins that never make up a row of NULLs for it.
_NEVER_PADDED = ("inner", "cross", "left", "semi", "anti"), ("inner", "cross", "right")


def is_linear(op: Operator, side: int) -> bool:
    """Whether the outputs of two parts of this input add up to that of the whole, the others being equal."""
    match op:
        case ops.Query():
            from wayang_airflow.sql.query.flow import flow_of

            return flow_of(op, side).is_linear
        case ops.JoinRecords():
            return op.how in _NEVER_PADDED[side]
        case ops.Neighbours():
            return side == 0
        case ops.Join() | ops.Cartesian() | ops.Union() | ops.MapBatches():  # which may get any batches
            return True
    return op.traits.scope is InputScope.ROW and len(op.inputs) == 1 and not op.traits.is_arbitrary


def origins(op: Operator, side: int) -> Origins:
    """The output columns whose rows of any one value come from just the input rows with that value."""
    source = op.inputs[side]
    if op.traits.is_arbitrary or any(each.type.is_pending for each in (op, *op.inputs)):
        return {}
    ours, theirs = op.type.leaves, source.type.leaves
    return {
        name: origin
        for name, origin in _origins(op, side).items()
        if name in ours
        and origin.column in theirs
        and origin.fits(theirs[origin.column].arrow, ours[name].arrow)
    }


def with_kept_keys(op: Operator) -> Operator:
    """A function of groups is taken to repeat its keys in the columns of their names, and is held to that."""
    if not isinstance(op, ops.MapGroups) or op.type.is_pending or op.source.type.is_pending:
        return op
    given = op.source.type.leaves
    same = (name for name in op.keys if op.type.leaves.get(name) == given[name])
    return op.but(kept_keys=tuple(name for name in same if is_key_type(given[name].arrow)))


def picks_rows(op: Operator) -> bool:
    if isinstance(op, ops.Query):
        from wayang_airflow.sql.query import flow

        return flow.picks_rows(op)
    return op.traits.is_arbitrary


def is_key_type(arrow: pa.DataType) -> bool:
    """Whether Python and every engine agree on which of its values are equal."""
    if types.is_timestamp(arrow):
        return arrow.unit != "ns" and arrow.tz in (None, "UTC")
    kinds = types.is_integer, types.is_string, types.is_date32, types.is_boolean, types.is_decimal
    return any(is_kind(arrow) for is_kind in kinds)


def _origins(op: Operator, side: int) -> Origins:
    match op:
        case ops.Query():
            from wayang_airflow.sql.query.flow import flow_of

            return flow_of(op, side).origins
        case ops.JoinRecords():
            return _of_join(op, side)
        case ops.Neighbours() if side:
            return {left: Origin(right) for left, right in _matched(op, side).items()}
        case ops.Join():
            return _of_pairs(op, side)
        case ops.Reduce(key=key, udf=udf) if key is not None and udf.translation is not None:
            folds = dict(zip(op.type.leaves, udf.translation.folds))
            return {name: Origin(name) for name in _key_columns(key) if name and folds.get(name) != "sum"}
        case ops.MapGroups():
            return {name: Origin(name) for name in op.kept_keys}
        case ops.GroupMap(key=key, udf=udf) if key is not None and udf.translation is not None:
            copies = _traced(udf.translation.copied)
            return {name: origin for name, origin in copies.items() if origin.column in _key_columns(key)}
        case ops.Map(udf=udf) | ops.FlatMap(udf=udf) if udf.translation is not None:
            found = udf.translation
            return _traced({**_unguarded(op, found.values, found.guard), **found.copied})
        case ops.Project(columns=columns) | ops.Aggregate(keys=columns) if op.traits.scope is op.TRAITS.scope:
            return _traced({name: bind(expr, op.source.type, op.place) for name, expr in columns})
    scope = op.traits.scope
    if scope not in (InputScope.ROW, InputScope.KEY) or (side and not op.traits.passes_elements):
        return {}
    copied = op.copied_columns(side) if scope is InputScope.ROW else op.key_columns(side)
    return {name: Origin(column) for name, column in copied.items()}


def _unguarded(op: Operator, values: tuple[Expr, ...], guard: Expr | None) -> dict[str, Expr]:
    return dict(zip(op.type.leaves, values)) if guard is None else {}


def _traced(exprs: Mapping[str, Expr]) -> Origins:
    return {name: origin for name, expr in exprs.items() if (origin := origin_of(expr)) is not None}


def _key_columns(key: Key) -> list[str | None]:
    """For each part of a key, the column that it is, if it is one."""
    if isinstance(key, ColumnKey):
        return [expr.name if isinstance(expr, Col) else None for expr in key.exprs]
    if (found := key.translation) is None:
        return []
    plain = dict(zip(found.type.leaves, found.values)) if found.guard is None else {}
    parts = ({**plain, **found.copied}.get(name) for name in found.type.leaves)
    return [o.column if part and (o := origin_of(part)) and not o.is_day else None for part in parts]


def _matched(op: Operator, side: int) -> dict[str, str]:
    """For each key column of the other side, the one of this side that it must equal."""
    ours, theirs = (_key_columns(op.input_keys[each]) for each in (side, 1 - side))
    own, other = op.inputs[side].type.leaves, op.inputs[1 - side].type.leaves
    return {b: a for a, b in zip(ours, theirs) if a and b and Origin(a).fits(own[a].arrow, other[b].arrow)}


def _of_join(op: ops.JoinRecords, side: int) -> Origins:
    found, matched = {}, _matched(op, side) if op.how in _NEVER_PADDED[1 - side] else {}
    for column in joined_columns(op, list(op.left.type.leaves), list(op.right.type.leaves)):
        own, other = (column.right, column.left) if side else (column.left, column.right)
        if own is not None and (other is not None or op.how in _NEVER_PADDED[side]):
            found[column.name] = Origin(own)
        elif other in matched:
            found[column.name] = Origin(matched[other])
    return found


def _of_pairs(op: ops.Join, side: int) -> Origins:
    def in_pair(of_side: int, leaf: str) -> str:
        assert isinstance(op.type, Composite)
        item = op.type.names[of_side]
        return leaf_name(item, leaf) if isinstance(op.inputs[of_side].type, Composite) else item

    found = {in_pair(1 - side, other): Origin(own) for other, own in _matched(op, side).items()}
    return found | {in_pair(side, leaf): Origin(leaf) for leaf in op.inputs[side].type.leaves}
