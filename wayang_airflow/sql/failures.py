"""Turns the text of an engine's error into our error, with the operator's place and a remedy."""

from __future__ import annotations

import re
from collections.abc import Sequence

from wayang_airflow.core import privacy
from wayang_airflow.core.errors import DataError
from wayang_airflow.plan.operators import Operator, Query
from wayang_airflow.sql.relation import Relation

_CAUSES = {
    "zero": ("Division by zero", "Filter those rows out first, or use when(divisor != 0).then(...)."),
    "overflow": ("A value overflows its type", "Cast the operands to float or to a wider decimal first."),
    "domain": (
        "A root, logarithm or power is not defined for a value",
        "Filter those rows out first, or use when(value > 0).then(...).",
    ),
    "cast": ("Cannot convert {shape}", "Correct it, or pass strict=False to get NULL."),
}
_MARK = re.compile(r"\[wayang:(zero|overflow|domain|cast):(\d+):((?:(?!\[wayang:).)*?):wayang\]", re.DOTALL)
_OVERFLOW = re.compile(r"overflow|out.of.range|cannot be represented|Could not cast value", re.IGNORECASE)
# Words by which an engine names the function that overflowed.
_WORDS = {"add": "addition", "sub": "subtract", "mul": "multipl", "neg": "negat", "abs": "abs"}
_MOST_PLACES = 5


def data_error(cause: str, place: str | None, shown: str = "") -> DataError:
    what, remedy = _CAUSES[cause]
    where = f" ({place})" if place else ""
    error = DataError(f"{what.format(shape=privacy.shape(shown))}{where}. {remedy}")
    return error.about(shown) if cause == "cast" else error


def explain_failure(text: str, relation: Relation) -> Exception | None:
    """What to raise when running `relation` failed with `text`; None if the data is not the cause."""
    steps = [(step.op, step.risks) for step in relation.steps() if step.op is not None]
    if any(op.udfs for op, _ in steps):
        from wayang_airflow.sql.translated import operators as translated

        if (error := translated.failure(text, relation)) is not None:
            return error
    if found := _MARK.search(text):
        return _blame(found[1], [op for op, risks in steps if risks and op.id == int(found[2])], found[3])
    reason = text.strip().partition("\n")[0]
    if queries := [op for op, risks in steps if "sql" in risks]:
        from wayang_airflow.sql.query import is_data_failure

        if is_data_failure(reason):
            places = _places([op for op, risks in steps if risks] if _OVERFLOW.search(reason) else queries)
            said = _without_values(reason, queries).rstrip(".")
            failure = DataError(f"{said} ({places}). Correct the query, or filter those rows out.")
            return failure.about(privacy.value_in(reason))
    if _OVERFLOW.search(reason) and (suspects := [op for op, risks in steps if risks]):
        named = {function for function, word in _WORDS.items() if word in reason.lower()}
        return _blame("overflow", [op for op, risks in steps if risks & named] or suspects)
    return None


def _without_values(reason: str, operators: Sequence[Operator]) -> str:
    """A query's own error(...) may have values anywhere, so only the query's words are left of it."""
    written = " ".join(op.text for op in operators if isinstance(op, Query))
    if not re.search(r"\berror\s*\(", written, re.IGNORECASE):
        return privacy.without_values(reason)
    words = {"Invalid", "Input", "Conversion", "Error", *re.findall(r"\w+", written)}
    return privacy.hide_words(reason, lambda word: word[0] not in words)


def _blame(cause: str, suspects: Sequence[Operator], shown: str = "") -> DataError:
    error = data_error(cause, _places(suspects), shown)
    if len({op.id for op in suspects}) == 1:
        error.operator_id = suspects[0].id
    return error


def _places(suspects: Sequence[Operator]) -> str:
    """An engine's own error does not say which of a query's operators it came from."""
    places = list(dict.fromkeys(op.place for op in suspects))
    return " or ".join(places[:_MOST_PLACES]) + (" or another" if len(places) > _MOST_PLACES else "")
