"""PageRank as a loop of column operators, so that every platform runs it."""

from __future__ import annotations

import math
from typing import Any, TypeVar

from wayang_airflow.expressions.columns.column import Column, coalesce, col, count, lit
from wayang_airflow.expressions.nodes import Col
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import Udf
from wayang_airflow.plan.operators import Hints, NamedExprs, Operator
from wayang_airflow.types.record import PageRank
from wayang_airflow.types.record_type import RecordType

T = TypeVar("T", bound=Operator)


def expand_page_rank(op: ops.RankPages) -> Operator:
    """Each round gives a vertex (1 - d) / N + d * the sum of rank / out-degree over its incoming edges."""
    inner = Hints(origin=op.hints.origin, target_platforms=op.hints.target_platforms)

    def step(new: T) -> T:
        return new.but(hints=inner)

    def select(source: Operator, **columns: Column) -> Operator:
        return step(ops.Project(source, _named(columns)))

    def join(left: Operator, right: Operator, key: str, how: ops.JoinKind) -> Operator:
        return step(ops.JoinRecords(left, right, (Col(key),), (Col(key),), how))

    edges = step(
        ops.AsRecords(op.source, RecordType("source", "target"), needed_by=op.place, by_position=True)
    )
    degrees = step(ops.Aggregate(edges, _named({"source": col("source")}), _named({"degree": count()})))
    links = select(
        join(edges, degrees, "source", "inner"), node=col("source"), to=col("target"), degree=col("degree")
    )
    ends = step(ops.Union(select(edges, node=col("source")), select(edges, node=col("target"))))
    nodes = step(ops.Aggregate(ends, _named({"node": col("node")}), ()))
    if op.density is not None and (density := op.density.likely):
        # A graph of N vertices has density * N * N edges, and each has two ends.
        nodes = nodes.hinted(cardinality_estimator=lambda ends: min(ends, math.sqrt(ends / 2 / density)))
    total = step(ops.Aggregate(nodes, (), _named({"total": count()})))
    start = select(
        step(ops.JoinRecords(nodes, total, (), (), "cross")), node=col("node"), rank=lit(1) / col("total")
    )

    ranks = start
    if op.rounds:
        head = step(ops.LoopHead(start))
        shares = _named({"share": (col("rank") / col("degree")).sum()})
        received = step(
            ops.Aggregate(join(links, head, "node", "inner"), _named({"node": col("to")}), shares)
        )
        rank = (1.0 - op.damping) * col("rank") + op.damping * coalesce(col("share"), lit(0.0))
        body = select(join(start, received, "node", "left"), node=col("node"), rank=rank)
        ranks = step(ops.Loop((head, body), op.rounds))
    return ops.Map(ranks, Udf(_as_page_rank), hints=op.hints).hinted(kind=op.kind, record_type=None)


def _named(columns: dict[str, Column]) -> NamedExprs:
    return tuple((name, column.expr) for name, column in columns.items())


def _as_page_rank(row: Any) -> PageRank:
    return PageRank(row.node, row.rank)
