"""Brings Records of known types into shape with a projection, so that no Python is needed for it."""

from __future__ import annotations

from collections.abc import Mapping

import pyarrow as pa
from pyarrow import types

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import PlanError, suggest
from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.operators import NamedExprs, Operator
from wayang_airflow.types.elements import Composite, ElementType, item_name
from wayang_airflow.types.record import Record, positional_names
from wayang_airflow.types.widening import common_type


def without_python(op: ops.AsRecords) -> Operator:
    """The input itself or a projection of it, where that does the job. Otherwise `op`."""
    given, declared = op.source.type, op.record_type
    if declared is None:
        return op.source if given.is_table else op
    if not (isinstance(given, Composite) and given.is_table):
        return op
    by_position = given.names == positional_names(len(declared.field_names)) or (
        op.by_position
        and len(given.names) == len(declared.field_names)
        and set(given.names) != set(declared.field_names)
    )
    names = given.names if by_position else tuple(declared.field_names)
    for name in names:
        if name not in given.names:
            raise PlanError(f'The rows have no field "{name}" ({op.place}). {suggest(name, given.names)}')
    columns = []
    for output, name, wanted in zip(declared.field_names, names, declared.arrow_types):
        found = given.leaves[name].arrow
        if wanted is not None and _same_values_type(found, wanted) != wanted:
            return op
        columns.append((output, _as_type(name, found, found if wanted is None else wanted)))
    return ops.Project(op.source, tuple(columns), id=op.id, hints=op.hints).hinted(kind=op.kind)


def with_earlier_columns(op: ops.AsRecords) -> ops.AsRecords:
    """Tells `op` what the rows cannot: the maps and zones of earlier columns, and the columns of a union."""
    maps, offsets = dict(op.maps), set(op.offsets)
    waiting, seen = [op.source], set()
    while waiting:
        source = waiting.pop()
        if source.id in seen or source.type.is_pending:
            continue
        seen.add(source.id)
        for name, leaf in source.type.leaves.items():
            offsets.update(part[:6] for part in str(leaf.arrow).split("tz=")[1:] if part[0] in "+-")
            if leaf.arrow.num_fields and "map<" in str(leaf.arrow):
                maps.setdefault(item_name(name), leaf.arrow)
        if source.type.has_objects:
            waiting.extend(source.inputs)
    united = tuple(_united_columns(op.source).items()) or op.united
    return op.but(maps=tuple(maps.items()), offsets=tuple(sorted(offsets)), united=united)


def _united_columns(op: Operator) -> dict[str, pa.DataType]:
    """The columns of a union of tables, where their types are known and go together."""
    columns: dict[str, pa.DataType] = {}
    waiting: list[Operator] = [op] if isinstance(op, ops.Union) else []
    seen = set()
    while waiting:
        side = waiting.pop()
        if side.id in seen:
            continue
        seen.add(side.id)
        if _is_records(side.type):
            for name, leaf in side.type.leaves.items():
                columns[name] = common_type(columns.get(name, pa.null()), leaf.arrow)
                if columns[name] is None:
                    return {}
        elif isinstance(side, ops.Union):
            waiting += [side.right, side.left]
        else:
            return {}
    return columns


def matching_columns(op: ops.Binary, env: JobEnvironment) -> list[NamedExprs | None]:
    """For each side of a union, the projection that gives it the same type as the other, if it needs one."""
    left, right = op.left.type, op.right.type
    if left == right or not (_is_records(left) and _is_records(right)):
        return [None, None]
    if odd := left.leaves.keys() ^ right.leaves.keys():
        env.warn(
            f"Only one side of {op.place} has the fields {sorted(odd)}. "
            "Select the same fields on both sides, unless that is meant."
        )
        if not (isinstance(op, ops.Union) and op.of_tables):
            return [None, None]
    names = list(left.leaves | right.leaves)
    common = {name: _same_values_type(_type_in(left, name), _type_in(right, name)) for name in names}
    if not odd and any(arrow is None for arrow in common.values()):
        return [None, None]
    return [_projection(side, common) for side in (left, right)]


def _projection(side: ElementType, common: Mapping[str, pa.DataType | None]) -> NamedExprs | None:
    """A column with no common type keeps its own."""
    wanted = {name: _type_in(side, name) if arrow is None else arrow for name, arrow in common.items()}
    if side.schema == pa.schema(wanted):
        return None
    return tuple(
        (name, _as_type(name, _type_in(side, name), arrow) if name in side.leaves else Lit(None, arrow))
        for name, arrow in wanted.items()
    )


def _type_in(side: ElementType, column: str) -> pa.DataType:
    return side.leaves[column].arrow if column in side.leaves else pa.null()


def _is_records(type: ElementType) -> bool:
    return isinstance(type, Composite) and type.is_table and type.cls is Record


def _same_values_type(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    """A common type in which Python sees every value as it did before."""
    if a == b or types.is_null(a) or types.is_null(b):
        return common_type(a, b)
    common = common_type(a, b)
    if common is None or types.is_integer(common):
        return common
    if types.is_timestamp(common):
        return common if a.tz == b.tz and common.unit != "ns" else None
    if types.is_decimal(a) and types.is_decimal(b):
        return common if a.scale == b.scale else None
    return common if types.is_floating(a) and types.is_floating(b) else None


def _as_type(name: str, found: pa.DataType, wanted: pa.DataType) -> Expr:
    if found == wanted:
        return Col(name)
    return Lit(None, wanted) if types.is_null(found) else Call("cast", (Col(name),), wanted)
