"""Every function, by name."""

from __future__ import annotations

from collections.abc import Iterable

from wayang_airflow.expressions.functions import (
    aggregates,
    arithmetic,
    calendar,
    conversions,
    floats,
    formats,
    json,
    logic,
    nested,
    patterns,
    rounding,
    text,
    time,
    windows,
)
from wayang_airflow.expressions.functions.entry import Function
from wayang_airflow.expressions.nodes import LEAVES

_SUBJECTS = (
    logic,
    conversions,
    arithmetic,
    rounding,
    floats,
    aggregates,
    windows,
    text,
    patterns,
    nested,
    json,
    calendar,
    time,
    formats,
)


def by_name(functions: Iterable[Function]) -> dict[str, Function]:
    found: dict[str, Function] = {}
    for function in functions:
        if function.name in LEAVES or found.setdefault(function.name, function) is not function:
            raise ValueError(f"The function name {function.name} is taken.")
    return found


FUNCTIONS = by_name(function for subject in _SUBJECTS for function in subject.FUNCTIONS)
#: From bound arguments to a bound expression, for the functions that a column can call.
TYPE_RULES = {name: rule for name, function in FUNCTIONS.items() if (rule := function.type_rule)}
