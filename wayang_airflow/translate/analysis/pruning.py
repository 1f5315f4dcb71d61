"""What a translated function tells a source: conditions to skip files by, and columns that it only copies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

from pyarrow import types

from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit
from wayang_airflow.expressions.origins import origin_of
from wayang_airflow.expressions.values import BOOLEAN
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms

_DEEPEST, _MOST_PARTS, _MOST_CHOICES = 6, 16, 1000
_MIRRORED = {"eq": "eq", "lt": "gt", "le": "ge"}


def condition(holds: Term, odd: Term) -> Expr | None:
    """Holds for every row that Python keeps or may fail on. None if that may be any row."""
    guards, known = terms.parts(odd, "or"), []
    for part in terms.parts(holds)[:_MOST_PARTS]:
        # A guard that trips only where this part holds adds nothing to it.
        others = (guard for guard in guards if part not in terms.parts(guard))
        if (expr := _weakened(terms.either(part, *others))) is not None:
            known.append(expr)
    return _joined("and", known) if known else None


def copied_columns(outputs: Mapping[str, Term]) -> dict[str, Expr]:
    return {name: expr for name, term in outputs.items() if (expr := _column(term) or _day(term)) is not None}


def _day(term: Term) -> Expr | None:
    if term.function != "date_of" or (origin := origin_of(term)) is None:
        return None
    return Call("cast", (Col(origin.column, term.args[0].type),), term.type)


def _weakened(term: Term, depth: int = 0) -> Expr | None:
    """A bound condition that holds wherever the term does. None stands for one that always holds."""
    if term.function == "not":
        inner = _exact(term.args[0])
        return inner and Call("not", (inner,), BOOLEAN)
    if term.function not in ("and", "or"):
        return _exact(term)
    if depth == _DEEPEST or (term.function == "or" and len(term.args) > _MOST_PARTS):
        return None
    found = [_weakened(arg, depth + 1) for arg in term.args[:_MOST_PARTS]]
    known = [expr for expr in found if expr is not None]
    return (
        _joined(term.function, known)
        if known and (term.function == "and" or len(known) == len(found))
        else None
    )


def _exact(term: Term) -> Expr | None:
    if term.function == "col":
        return Call("eq", (Col(term.value, term.type), Lit(True, BOOLEAN)), BOOLEAN)
    if term.function not in ("is_null", "in_list", "starts_with", *_MIRRORED):
        return None
    function, (subject, *others) = term.function, term.args
    if subject.function == "lit" and function in _MIRRORED:
        function, subject, others = _MIRRORED[function], others[0], [subject]
    column = _column(subject)
    if column is None or any(other.function != "lit" or other.value is None for other in others):
        return None
    values = others[0].value if function == "in_list" else [other.value for other in others]
    if len(values) > _MOST_CHOICES or any(value != value for value in values):
        return None
    function = "is_in" if function == "in_list" else function
    return Call(function, (column, *(Lit(value, subject.type) for value in values)), BOOLEAN)


def _column(term: Term) -> Expr | None:
    if term.function == "cast" and term.args[0].function == "col":
        is_widened = types.is_integer(term.type) or types.is_floating(term.args[0].type)
        return Call("cast", (Col(term.args[0].value, term.args[0].type),), term.type) if is_widened else None
    return Col(term.value, term.type) if term.function == "col" else None


def _joined(function: str, parts: Sequence[Expr]) -> Expr:
    return reduce(lambda a, b: Call(function, (a, b), BOOLEAN), parts)
