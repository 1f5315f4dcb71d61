"""All the values that a group takes from its best row, from one aggregate of a struct."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa

from wayang_airflow.expressions.nodes import Lit
from wayang_airflow.expressions.values import BOOLEAN, holds
from wayang_airflow.plan.translation import Term, term_of


def as_structs(results: Sequence[Term]) -> tuple[list[Term], dict[Term, Term]]:
    """The same results; and for those that may then be wrong, the condition under which they are.

    DuckDB keeps the struct as a sort key, in which -0.0 becomes 0.0. So a field says where that happens.
    """
    picks: dict[tuple[str, tuple[Term, ...]], list[Term]] = {}
    for result in results:
        if result.function in ("min_by", "max_by") and not holds(result.type, pa.types.is_null):
            picks.setdefault((result.function, result.args[1:]), []).append(result)
    found, doubts = {}, {}
    for (function, score), alike in picks.items():
        values = [result.args[0] for result in alike]
        signs = {
            value: _has_negative_zero(value) for value in values if holds(value.type, pa.types.is_floating)
        }
        fields = _picked(function, list(dict.fromkeys([*values, *signs.values()])), score)
        for result, value in zip(alike, values):
            found[result] = field = fields[value]
            if pa.types.is_floating(value.type):
                negated = term_of("neg", value.type, term_of("abs", value.type, field))
                found[result] = term_of("case", value.type, fields[signs[value]], negated, field)
            elif value in signs:
                doubts[field] = fields[signs[value]]
    return [found.get(result, result) for result in results], doubts


def _picked(function: str, values: Sequence[Term], score: Sequence[Term]) -> dict[Term, Term]:
    type = pa.struct([(f"v{index}", value.type) for index, value in enumerate(values)])
    best = term_of(function, type, term_of("struct", type, *values), *score)
    return {
        value: term_of("struct_field", value.type, best, Lit(field.name, pa.string()))
        for value, field in zip(values, type)
    }


def _has_negative_zero(value: Term) -> Term:
    return term_of(
        "is_negative_zero" if pa.types.is_floating(value.type) else "may_hold_negative_zero", BOOLEAN, value
    )
