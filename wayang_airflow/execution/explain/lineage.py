"""Which source columns each written column is made from, as far as the plan shows it."""

from __future__ import annotations

from collections.abc import Mapping, Set

from wayang_airflow.expressions.nodes import columns_of
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import Udf
from wayang_airflow.plan.graph import topological
from wayang_airflow.plan.joins import joined_columns
from wayang_airflow.plan.operators import Operator
from wayang_airflow.types.elements import PENDING

#: For each column whose origin is known, the targets and columns that it comes from.
Origins = dict[str, frozenset[tuple[str, str]]]


def column_lineage(write: ops.Write) -> dict[str, list[dict[str, str]]]:
    if write.sink.accepts != "records":
        return {}
    origins: dict[Operator, Origins] = {}
    for op in topological([write.source]):
        origins[op] = {} if op.type == PENDING else _origins(op, [origins[source] for source in op.inputs])
    return {
        name: [{"target": target, "column": column} for target, column in sorted(sources)]
        for name, sources in origins[write.source].items()
        if sources
    }


def _origins(op: Operator, inputs: list[Origins]) -> Origins:
    match op:
        case ops.Read(opened=opened) if opened is not None:
            return {name: frozenset([(opened.target, name)]) for name in op.type.leaves}
        case ops.Map(udf=Udf(translation=translation)) if translation is not None:
            leaves = zip(translation.type.leaves, translation.values)
            return _traced({name: columns_of(term) for name, term in leaves}, inputs[0])
        case ops.JoinRecords():
            found = {}
            for column in joined_columns(op, list(op.left.type.leaves), list(op.right.type.leaves)):
                sides = [(side, n) for side, n in zip(inputs, (column.left, column.right)) if n is not None]
                if all(name in side for side, name in sides):
                    found[column.name] = frozenset().union(*(side[name] for side, name in sides))
            return found
    if op.traits.passes_elements:
        shared = (name for name in inputs[0] if all(name in side for side in inputs))
        return {name: frozenset().union(*(side[name] for side in inputs)) for name in shared}
    if len(inputs) != 1:
        return {}
    copied = {name: {source} for name, source in op.copied_columns(0).items()}
    return _traced(copied | {name: columns_of(expr) for name, expr in op.outputs}, inputs[0])


def _traced(used: Mapping[str, Set[str]], known: Origins) -> Origins:
    return {
        name: frozenset().union(*map(known.__getitem__, of))
        for name, of in used.items()
        if of <= known.keys()
    }
