"""Operators as SQL: one lowering for every dialect."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from wayang_airflow.expressions.binder import bind, bind_condition, bind_keys
from wayang_airflow.expressions.casts import cast
from wayang_airflow.expressions.nodes import Call, Expr
from wayang_airflow.expressions.values import INT64, Unsupported
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import ColumnKey, Udf
from wayang_airflow.plan.joins import joined_columns
from wayang_airflow.sql import reshaping, steps
from wayang_airflow.sql.dialects.base import Dialect
from wayang_airflow.sql.relation import Relation, new_name, table
from wayang_airflow.sql.windows import window
from wayang_airflow.types.elements import Composite, ElementType, Pending
from wayang_airflow.types.equality import compares_by_leaves

LOWERED = (
    *(ops.Filter, ops.Project, ops.Aggregate, ops.JoinRecords, ops.Sort, ops.Limit, ops.Count, ops.Distinct),
    *(ops.Union, ops.Intersect, ops.Cartesian, ops.Join, ops.DropDuplicates, ops.Sample, ops.ZipWithId),
    *(ops.Query, ops.Explode, ops.Neighbours, ops.Window),
)


def refusal(op: ops.Operator, dialect: Dialect) -> str | None:
    """Why `lower` cannot write `op` in this dialect, or None. It takes types that are still PENDING."""
    if op.is_opaque:
        return "it calls a Python function"
    if isinstance(op, ops.AsRecords):
        return (
            "only Python can make these columns. If a loop's body or a union's sides differ in their "
            "columns or types, cast them to agree"
        )
    if not (op.udfs or isinstance(op, LOWERED)):
        return f"{op.kind} has no form in SQL"
    are_tables = all(source.type.is_table for source in op.inputs)
    if isinstance(op, ops.Union | ops.Intersect) and are_tables and op.type.has_objects:
        return "its two sides differ in their columns or types; select and cast them to agree"
    if isinstance(op, ops.Distinct | ops.Intersect) and not compares_by_leaves(op.type):
        return "`==` on its elements does not compare just their fields"
    types = [op.type, *(source.type for source in op.inputs)]
    if reason := next(filter(None, (type_refusal(type, dialect) for type in types)), None):
        return reason
    if any(map(_is_pending, types)):
        return None
    try:
        stand_ins = [table(new_name(), each.type, (False,) if each.ordered else ()) for each in op.inputs]
        lower(op, stand_ins, dialect)
    except Unsupported as error:
        return str(error)
    return None


def type_refusal(type: ElementType, dialect: Dialect) -> str | None:
    """Why the engine cannot hold elements of this type, or None."""
    if _is_pending(type):
        return None
    if type.has_objects:
        return "its elements are Python objects"
    if not type.leaves:
        return "its elements have no columns"
    try:
        for arrow in {leaf.arrow for leaf in type.leaves.values()}:
            dialect.type_name(arrow)
    except Unsupported as error:
        return str(error)
    return None


def lower(op: ops.Operator, inputs: Sequence[Relation], dialect: Dialect) -> Relation:
    """`op` over one relation for each of its inputs. Raises Unsupported where `refusal` gives a reason."""
    if op.udfs:
        from wayang_airflow.sql.translated import operators as translated

        return translated.lower(op, inputs, dialect)
    if isinstance(op, ops.Query):
        from wayang_airflow.sql.query import lower_query

        return lower_query(op, inputs, dialect)
    if isinstance(op, ops.Binary):
        return _binary(op, inputs[0], inputs[1], dialect)
    return _unary(op, inputs[0], dialect)


def _is_pending(type: ElementType) -> bool:
    return isinstance(type, Pending) or (isinstance(type, Composite) and any(map(_is_pending, type.items)))


def _unary(op: ops.Operator, source: Relation, dialect: Dialect) -> Relation:
    def bound(exprs: Sequence[Expr]) -> list[Expr]:
        return [bind(expr, source.type, op.place) for expr in exprs]

    match op:
        case ops.Filter(condition=condition) if not isinstance(condition, Udf):
            return steps.keep_rows(source, bind_condition(condition, source.type, op.place), op, dialect)
        case ops.Project():
            return steps.project(source, bound([expr for _, expr in op.columns]), op.type, op, dialect)
        case ops.Aggregate():
            values = [bind(expr, source.type, op.place, aggregates=True) for _, expr in op.aggregates]
            return steps.aggregate(source, bound([expr for _, expr in op.keys]), values, op.type, op, dialect)
        case ops.Sort(key=ColumnKey(exprs, descending)):
            return steps.sort(source, bound(exprs), descending or [False] * len(exprs), op, dialect)
        case ops.Limit():
            passed = ", ".join(source.columns + source.order_columns)
            limit = min(op.count, 2**62)
            return _then(
                source, f"SELECT {passed} FROM {source.name}{source.order_by} LIMIT {limit}", source.order
            )
        case ops.Count():
            return steps.aggregate(source, [], [Call("count_rows", (), INT64)], op.type, op, dialect)
        case ops.Distinct():
            return _then(source, f"SELECT DISTINCT {_as_keys(source, dialect)} FROM {source.name}")
        case ops.DropDuplicates():
            keys = bound(op.keys)
            by = [
                expr
                for expr in dict.fromkeys(bound(op.keep_max) + steps.leaves(source.type))
                if expr not in keys
            ]
            return steps.first_per_key(source, keys, by, [True] * len(by), op, dialect)
        case ops.Explode():
            return reshaping.explode(op, source, dialect)
        case ops.Window():
            return window(op, source, dialect)
        case ops.Sample():
            return _sample(op, source, dialect)
        case ops.ZipWithId():
            number = f"CAST(row_number() OVER ({source.order_by.strip()}) - 1 AS BIGINT)"
            shifted = ", ".join(f"{name} AS c{index}" for index, name in enumerate(source.columns, 1))
            body = f"SELECT *, c0 AS o0 FROM (SELECT {number} AS c0, {shifted} FROM {source.name}) t"
            return Relation(new_name(), op.type, body, (source,), (False,) if op.ordered else ())
    raise Unsupported(f"{op.kind} has no form in SQL")


def _binary(op: ops.Binary, left: Relation, right: Relation, dialect: Dialect) -> Relation:
    match op:
        case ops.Union():
            passed = ", ".join(left.columns)
            body = f"SELECT {passed} FROM {left.name} UNION ALL SELECT {passed} FROM {right.name}"
        case ops.Intersect():
            keys = _as_keys(left, dialect)
            body = f"SELECT {keys} FROM {left.name} INTERSECT SELECT {keys} FROM {right.name}"
        case ops.Cartesian():
            return replace(steps.join(left, right, [], [], "cross", op, dialect), type=op.type)
        case ops.Join(left_key=ColumnKey(ours), right_key=ColumnKey(theirs)):
            pairs = bind_keys(ours, left.type, theirs, right.type, op.place)
            return replace(steps.join(left, right, *pairs, "inner", op, dialect), type=op.type)
        case ops.Neighbours():
            return reshaping.neighbours(op, left, right, dialect)
        case ops.JoinRecords():
            return _join_records(op, left, right, dialect)
        case _:
            raise Unsupported(f"{op.kind} has no form in SQL")
    both = [*left.derived.items(), *right.derived.items()]
    derived = dict(sorted(both, key=lambda item: (item[1].fallible, item[1].size)))
    return Relation(new_name(), op.type, body, (left, right), (), derived)


def _join_records(op: ops.JoinRecords, left: Relation, right: Relation, dialect: Dialect) -> Relation:
    pairs = bind_keys(op.left_on, left.type, op.right_on, right.type, op.place)
    joined = steps.join(left, right, *pairs, op.how, op, dialect)
    values = steps.leaves(joined.type)
    ours = dict(zip(left.type.leaves, values))
    theirs = dict(zip(right.type.leaves, values[len(ours) :]))
    exprs = []
    for column, field in zip(
        joined_columns(op, list(left.type.leaves), list(right.type.leaves)), op.type.schema
    ):
        sides = [
            side[name] for side, name in ((ours, column.left), (theirs, column.right)) if name is not None
        ]
        choices = tuple(cast(side, field.type) for side in sides)
        exprs.append(Call("coalesce", choices, field.type) if len(choices) > 1 else choices[0])
    return steps.project(joined, exprs, op.type, op, dialect)


def _sample(op: ops.Sample, source: Relation, dialect: Dialect) -> Relation:
    passed, rows, draw = ", ".join(source.columns), source.name, dialect.random
    if op.seed is not None:
        if dialect.hashed is None:
            raise Unsupported(f"{dialect.name} cannot repeat a sample")
        # By value, since the order in which an engine's threads give rows changes from run to run.
        copy = f"row_number() OVER (PARTITION BY {passed}{source.order_by})"
        rows = f"(SELECT {passed}, {copy} AS n FROM {source.name}) numbered"
        draw = dialect.hashed.format(f"{op.seed % 2**63}, n, {passed}")
    if op.method != "bernoulli":
        return _then(source, f"SELECT {passed} FROM {rows} ORDER BY {draw} LIMIT {min(op.size, 2**62)}")
    drawn = f"SELECT {passed}, {draw} * {op.dataset_size or 'count(*) OVER ()'} AS draw FROM {rows}"
    return _then(source, f"SELECT {passed} FROM ({drawn}) drawn WHERE draw < {op.size}")


def _as_keys(source: Relation, dialect: Dialect) -> str:
    fields = zip(source.columns, source.type.schema)
    return ", ".join(f"{dialect.key(name, field.type)} AS {name}" for name, field in fields)


def _then(source: Relation, body: str, order: tuple[bool, ...] = ()) -> Relation:
    """A step that gives some of the rows of `source`."""
    return Relation(new_name(), source.type, body, (source,), order, source.derived)
