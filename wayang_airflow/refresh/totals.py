"""Aggregates whose results for two parts of the input merge into that of the whole.

Their partial results are kept beside the target. Only counts and exact sums are ever subtracted from, so a
float total is always one order of summation of its rows.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.core.errors import PlanError
from wayang_airflow.expressions.binder import bind, split_aggregates
from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit, columns_of, substitute
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import ColumnKey
from wayang_airflow.plan.operators import Hints, Operator
from wayang_airflow.refresh.lineage import is_key_type, origins
from wayang_airflow.types.arrays import arrow_buffer
from wayang_airflow.types.elements import ElementType

#: They pass through the driver's memory.
MOST_GROUPS = 5_000_000

#: For each aggregate, the one that merges its results.
_MERGES = {
    "count_rows": "sum",
    "count": "sum",
    **{name: name for name in ("sum", "min", "max", "any", "all")},
}
_WHOLE = pa.decimal128(38, 0)
_CHECKSUM_BYTES = 4
_OF_ONE_ROW = ("first", "last", "min", "max", "least", "greatest")


@dataclass(frozen=True)
class Totals:
    #: Gives the partial results. Its one input is that of the user's operator.
    partial: Operator
    #: The columns of `partial` that are the same throughout a group, and can make a region.
    keys: tuple[str, ...]
    #: From several partial results for a group, one.
    merged: Callable[[Operator], Operator]
    #: From partial results, what the user's operator gives.
    finished: Callable[[Operator], Operator]
    #: If rows can be taken out exactly: the columns to subtract from. The first counts the group's rows.
    sums: tuple[str, ...] = ()

    def negated(self, table: pa.Table) -> pa.Table:
        columns = [
            pc.negate(table[name]) if name in self.sums else table[name] for name in table.schema.names
        ]
        return pa.table(columns, table.schema)

    def without_empty_groups(self, table: pa.Table) -> pa.Table:
        """An aggregate with no key has its one row even then."""
        is_grouped = 0 < len(self.sums) < table.num_columns
        return table.filter(table[self.sums[0]].cast(pa.bool_())) if is_grouped else table


def totals_of(op: Operator, typed: Callable[[Operator], Operator]) -> Totals | None:
    if op.broadcasts or op.type.is_pending or op.type.has_objects:
        return None
    if isinstance(op, ops.Query):
        return _of_query(op, typed)
    if isinstance(op, ops.Aggregate):
        return _of_aggregate(op, typed)
    if isinstance(op, ops.Reduce) and not op.source.ordered and _keeps_its_key(op):
        keys = tuple(name for name in origins(op, 0) if is_key_type(op.type.leaves[name].arrow))
        return Totals(op, keys, lambda rows: op.but(source=rows), lambda rows: rows)
    return None


def collection(table: pa.Table, type: ElementType, name: str) -> Operator:
    return ops.Collection(table, hints=Hints(origin="the refresh", name=name), inferred=type)


def packed(table: pa.Table) -> bytes:
    stream = pa.BufferOutputStream()
    with pa.ipc.new_file(stream, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(table)
    return b"".join((data := stream.getvalue(), _checksum(data)))


def unpacked(data: bytes) -> pa.Table | None:
    """None if it is damaged."""
    body = arrow_buffer(data).slice(0, max(len(data) - _CHECKSUM_BYTES, 0))
    return pa.ipc.open_file(body).read_all() if len(body) and data.endswith(_checksum(body)) else None


def _checksum(data: pa.Buffer) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


def _of_query(op: ops.Query, typed: Callable[[Operator], Operator]) -> Totals | None:
    """A query that groups is one for the rows, an aggregate, and one for the result."""
    from wayang_airflow.sql.query.flow import has_aggregates
    from wayang_airflow.sql.query.grouping import GROUPS, AggregateCall, grouping_of

    if (grouping := grouping_of(op)) is None:
        return None

    def expression(call: AggregateCall) -> Expr:
        value: Expr = Col(call.argument) if call.argument else Lit(1)
        if call.function == "sum" and pa.types.is_integer(bind(value, rows.type, op.place).type):
            value = _cast(value, _WHOLE)
            whole.append(call)
        if call.filter:
            value = Call("case", (Col(call.filter), value, Lit(None)))
        return Call("count" if call.function == "count_rows" else call.function, (value,))

    def result(groups: Operator) -> Operator:
        # DuckDB's sum of integers is a HUGEINT.
        columns = [f"{n}::HUGEINT AS {n}" if call in whole else n for n, call in grouping.calls.items()]
        text = f"WITH {GROUPS} AS (SELECT {', '.join([*grouping.keys, *columns])} FROM t) {grouping.result}"
        return ops.Query((groups,), ("t",), text, {}, hints=op.hints)

    whole: list[AggregateCall] = []
    try:
        rows = typed(op.but(text=grouping.rows, parameters={}, basis=None))
        keys = tuple((name, Col(name)) for name in grouping.keys)
        calls = tuple((name, expression(call)) for name, call in grouping.calls.items())
        groups = typed(ops.Aggregate(rows, keys, calls, hints=Hints(origin=op.hints.origin)))
        last = typed(result(groups))
    except PlanError:  # the query is sound, so its parts do not stand for it
        return None
    assert isinstance(groups, ops.Aggregate) and isinstance(last, ops.Query)
    if last.type != op.type or has_aggregates(last) or (totals := _of_aggregate(groups, typed)) is None:
        return None
    return replace(totals, finished=lambda partial: result(totals.finished(partial)))


def _of_aggregate(op: ops.Aggregate, typed: Callable[[Operator], Operator]) -> Totals | None:
    calls, results = split_aggregates(
        [bind(expr, op.source.type, op.place, True) for _, expr in op.aggregates]
    )
    if any(call.function not in (*_MERGES, "mean") for call in calls):
        return None
    parts: dict[Expr, Col] = {}

    def part(call: Expr) -> Col:
        return parts.setdefault(call, Col(f"part{len(parts)}"))

    def exact_part(call: Expr) -> Expr:
        """A sum whose values have all been taken out is NULL again."""
        if call.function != "sum":
            return part(call)
        return Call("case", (Call("gt", (part(Call("count", call.args)), Lit(0))), part(call), Lit(None)))

    if is_exact := all(map(_is_exact, calls)):
        part(Call("count_rows", ()))
    kept = exact_part if is_exact else part
    values = {
        f"a{n}": _mean(call, kept) if call.function == "mean" else kept(call) for n, call in enumerate(calls)
    }
    keys = {f"key{n}": key for n, key in enumerate(op.keys)}
    partial = typed(
        op.but(
            keys=tuple((own, expr) for own, (_, expr) in keys.items()),
            aggregates=tuple((column.name, call) for call, column in parts.items()),
            basis=None,
        )
    )
    regrouped = tuple((own, Col(own)) for own in keys)
    merges = tuple((column.name, Call(_MERGES[call.function], (column,))) for call, column in parts.items())
    outputs: list[tuple[str, Expr]] = [(name, Col(own)) for own, (name, _) in keys.items()]
    outputs += [(name, substitute(result, values)) for (name, _), result in zip(op.aggregates, results)]
    hints = Hints(origin=op.hints.origin)
    return Totals(
        partial,
        tuple(own for own in keys if is_key_type(partial.type.leaves[own].arrow)),
        lambda rows: ops.Aggregate(rows, regrouped, merges, hints=hints),
        lambda rows: ops.Project(rows, tuple(outputs), hints=hints),
        tuple(column.name for column in parts.values()) if is_exact else (),
    )


def _is_exact(call: Expr) -> bool:
    if call.function in ("sum", "mean"):
        return pa.types.is_signed_integer(arrow := call.args[0].type) or pa.types.is_decimal(arrow)
    return call.function in ("count", "count_rows")


def _mean(call: Expr, part: Callable[[Expr], Expr]) -> Expr:
    [value] = call.args
    # The mean of large integers fits where their sum does not.
    summand = _cast(value, _WHOLE) if pa.types.is_integer(value.type) else value
    total, count = part(Call("sum", (summand,))), part(Call("count", (value,)))
    return Call("div", (_cast(total, pa.float64()), _cast(count, pa.float64())))


def _cast(value: Expr, type: pa.DataType) -> Expr:
    return Call("cast", (value, Lit(type)))


def _keeps_its_key(op: ops.Reduce) -> bool:
    """Whether a reduced element has the key of its group, so that it can be reduced again."""
    assert op.udf.translation is not None
    folds, key = dict(zip(op.type.leaves, op.udf.translation.folds)), op.key
    parts: Sequence[Expr] = ()
    if isinstance(key, ColumnKey):
        parts = key.exprs
    elif key is not None and key.translation is not None:
        guard = key.translation.guard
        parts = key.translation.values if guard is None else [Call("all", (*key.translation.values, guard))]
    used = [columns_of(part) for part in parts]
    return all(len(names) <= 1 and all(folds.get(name) in _OF_ONE_ROW for name in names) for names in used)
