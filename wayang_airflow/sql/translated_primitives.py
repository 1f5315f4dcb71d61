"""The primitives of translated functions that every engine writes alike."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from wayang_airflow.plan.translation import Term
from wayang_airflow.sql.dialect import Dialect
from wayang_airflow.sql.translated_terms import Primitive, kind_name, verbatim

_FUNCTIONS = "abs coalesce least greatest sqrt exp ln log10 sin cos tan asin acos atan atan2 tanh replace md5"


def chained(sign: str) -> Callable[[Term, Dialect], str]:
    """Bracketed in halves, since engines parse a flat chain as a deep tree."""

    def between(start: int, end: int) -> str:
        middle = (start + end) // 2
        return (
            f"{{{start}}}"
            if end == start + 1
            else f"({between(start, middle)} {sign} {between(middle, end)})"
        )

    return lambda term, _: between(0, len(term.args))


def by_result(**templates: str) -> Callable[[Term, Dialect], str]:
    """A template for each type that `of_ticks` gives."""

    def choose(term: Term, _: Dialect) -> str:
        return templates[kind_name(term)]

    return choose


def is_in(term: Term, dialect: Dialect) -> str:
    choices = (dialect.literal(value, term.args[0].type) for value in term.args[1].value)
    return f"({{0}} IN ({verbatim(', '.join(choices))}))"


def _units(term: Term, _: Dialect) -> str:
    scale = term.args[0].type.scale
    return (
        f"CAST(CAST({{0}} AS DECIMAL(19, {scale})) * CAST({10**scale} AS DECIMAL({scale + 1}, 0)) AS BIGINT)"
    )


def _of_units(term: Term, _: Dialect) -> str:
    scale = term.type.scale
    return f"CAST({{0}} * 0.{'0' * (scale - 1)}1 AS {{type}})" if scale else "{0}"


STANDARD: Mapping[str, Primitive | None] = {
    **{name: f"{name}({{args}})" for name in _FUNCTIONS.split()},
    "cast": "CAST({0} AS {type})",
    "if": "CASE WHEN {0} THEN {1} ELSE {2} END",
    "is_null": "({0} IS NULL)",
    "is_true": "coalesce({0}, FALSE)",
    "not": "(NOT {0})",
    "and": chained("AND"),
    "or": chained("OR"),
    "eq": "({0} = {1})",
    "lt": "({0} < {1})",
    "le": "({0} <= {1})",
    "is_in": is_in,
    "add": "({0} + {1})",
    "sub": "({0} - {1})",
    "mul": "({0} * {1})",
    "div": "({0} / {1})",
    "neg": "(- {0})",
    "add:decimal": "CAST({0} + {1} AS {type})",
    "sub:decimal": "CAST({0} - {1} AS {type})",
    "mul:decimal": "CAST({0} * {1} AS {type})",
    "remainder": "({0} % {1})",
    "fmod": "({0} % {1})",
    "bit_and": "({0} & {1})",
    "bit_or": "({0} | {1})",
    "floor": "floor({0})",
    "ceil": "ceil({0})",
    "trunc": "trunc({0})",
    "sign": "CAST(sign({0}) AS {type})",
    "pow": "power({0}, {1})",
    "log2": "log2({0})",
    "float_int": "CAST({0} AS BIGINT)",
    "int_text": "CAST({0} AS {type})",
    "text_int": "CAST({0} AS BIGINT)",
    "text_float": "CAST({0} AS {type})",
    "decimal_units": _units,
    "decimal_of_units": _of_units,
    "concat": chained("||"),
    "upper": "upper({0})",
    "lower": "lower({0})",
    "length": "CAST(length({0}) AS BIGINT)",
    "byte_length": "CAST(octet_length({0}) AS BIGINT)",
    "is_ascii": "(octet_length({0}) = length({0}))",
    "substring": "substr({0}, CAST({1} + 1 AS INTEGER), CAST({2} AS INTEGER))",
    "repeat": "repeat({0}, CAST({1} AS INTEGER))",
    "zero_pad": "lpad({0}, CAST({1} AS INTEGER), '0')",
    "contains": "contains({0}, {1})",
    "ticks:span": "{0}",
    "date_of": "CAST({0} AS DATE)",
    "first_of_month": "make_date(CAST({0} AS INTEGER), CAST({1} AS INTEGER), 1)",
    **{part: f"CAST(EXTRACT({part} FROM {{0}}) AS BIGINT)" for part in ("year", "month", "day")},
    # Aggregates. An exact sum is NULL where it does not fit its type.
    "fold_sum:float": "sum({0})",
    "fold_min": "min({0})",
    "fold_max": "max({0})",
    "fold_all": "bool_and({0})",
    "fold_any": "bool_or({0})",
}


def best_by(function: str, row: str) -> Primitive:
    """The value from the row with the best score. `row` makes one value of a score that has several."""

    def write(term: Term, _: Dialect) -> str:
        score = ", ".join(f"{{{index}}}" for index in range(1, len(term.args)))
        return f"{function}({{0}}, {score if len(term.args) == 2 else f'{row}({score})'})"

    return write
