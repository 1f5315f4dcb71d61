"""The primitives of translated functions in PostgreSQL.

It has no loops over lists, and no pattern that gives text: its patterns prefer the longest match.
"""

from __future__ import annotations

import re

from pyarrow import types

from wayang_airflow.expressions.nodes import Call, Col, Lit
from wayang_airflow.plan.translation import Term
from wayang_airflow.sql import postgres_floats
from wayang_airflow.sql.dialect import Dialect, Rule, Site, Unsupported
from wayang_airflow.sql.translated_primitives import STANDARD, by_result
from wayang_airflow.sql.translated_terms import Primitive, Primitives, verbatim

_DAY = 86_400_000_000
_IN_UTC = "timezone('UTC', {0})"
# In two parts, since an interval is multiplied in doubles.
_MOMENT = f"(DATE '1970-01-01' + CAST({{0}} / {_DAY} AS INTEGER) + {{0}} % {_DAY} * INTERVAL '1 microsecond')"
_MOST_REPEATS = 255


def _fitted(number: str) -> Primitive:
    """An exact number in the term's type, or NULL."""

    def write(term: Term, _: Dialect) -> str:
        limit = 10 ** (term.type.precision - term.type.scale) if types.is_decimal(term.type) else 2**63
        least = f"{'>' if types.is_decimal(term.type) else '>='} -{limit}"
        return f"CAST(CASE WHEN {number} {least} AND {number} < {limit} THEN {number} END AS {{type}})"

    return write


def _saturating(rule: Rule) -> Primitive:
    """PostgreSQL fails where a double overflows, which the rules for expressions avoid."""

    def write(term: Term, dialect: Dialect) -> str:
        operands = tuple(Lit(a.value, a.type) if a.op == "lit" else Col("x", a.type) for a in term.args)
        assert callable(rule)
        return rule(Site(dialect, Call(term.op, operands, term.type), ["{0}", "{1}"], None))  # type: ignore[arg-type]

    return write


def _case(term: Term, dialect: Dialect) -> str:
    template = dialect.functions[term.op]
    if not isinstance(template, str):
        raise Unsupported("this PostgreSQL server was built without ICU")
    return template


def _matches(term: Term, dialect: Dialect) -> str:
    pattern = term.args[1].value
    counts = [int(n) for bounds in re.findall(r"\{[0-9,]+\}", pattern) for n in re.findall("[0-9]+", bounds)]
    if "\\p" in pattern or "\\b" in pattern or max(counts, default=0) > _MOST_REPEATS:
        raise Unsupported("PostgreSQL reads this pattern in another way")
    pattern = pattern.replace("\\x", "\\u00").replace("\\z", "\\Z")
    return f'({{0}} COLLATE "C" ~ {verbatim(dialect.text(pattern))})'


def _one_of(direction: str | None) -> Primitive:
    def write(term: Term, _: Dialect) -> str:
        if types.is_list(term.type):
            raise Unsupported("PostgreSQL has no arrays of arrays")
        score = [
            f"""{{{index}}}{' COLLATE "C"' * types.is_string(arg.type)} {direction}"""
            for index, arg in enumerate(term.args[1:], 1)
        ]
        return f"(array_agg({{0}}{' ORDER BY ' * bool(score)}{', '.join(score)}))[1]"

    return write


PRIMITIVES = Primitives(
    {
        **STANDARD,
        **dict.fromkeys(("fmod", "log2", "exp", "pow", "atan2", "tanh")),
        "lt:text": '({0} COLLATE "C" < {1})',
        "le:text": '({0} COLLATE "C" <= {1})',
        "eq:text": '({0} COLLATE "C" = {1})',
        "try_cast": _fitted("{0}"),
        "try_add": _fitted("(CAST({0} AS NUMERIC) + {1})"),
        "try_sub": _fitted("(CAST({0} AS NUMERIC) - {1})"),
        "try_mul": _fitted("(CAST({0} AS NUMERIC) * {1})"),
        "add:float": _saturating(postgres_floats.adding("+")),
        "sub:float": _saturating(postgres_floats.adding("-")),
        "mul:float": _saturating(postgres_floats.scaling("*")),
        "div": _saturating(postgres_floats.scaling("/")),
        "quotient": "({0} / {1})",
        "bit_xor": "({0} # {1})",
        "is_nan": "({0} = 'NaN')",
        "is_negative_zero": "(abs({0}) = 0 AND CAST({0} AS TEXT) = '-0')",
        "rint": "round({0})",
        "hex_int": "CAST(CAST('x' || lpad({0}, 16, '0') AS BIT(64)) AS BIGINT)",
        "sha256": "encode(sha256(convert_to({0}, 'UTF8')), 'hex')",
        "upper": _case,
        "lower": _case,
        "trim": "btrim({0}, {1})",
        "ltrim": "ltrim({0}, {1})",
        "rtrim": "rtrim({0}, {1})",
        "contains": "(strpos({0}, {1}) > 0)",
        "starts_with": "starts_with({0}, {1})",
        "ends_with": "(right({0}, length({1})) = {1})",
        "position": "CAST(strpos({0}, {1}) - 1 AS BIGINT)",
        "split": "CASE WHEN {0} = '' THEN ARRAY[''] ELSE string_to_array({0}, {1}) END",
        "matches": _matches,
        "size": "CAST(cardinality({0}) AS BIGINT)",
        "item": "({0})[CAST({1} + 1 AS INTEGER)]",
        "last": "({0})[cardinality({0})]",
        "index_of": "(CAST(coalesce(array_position({0}, {1}), 0) AS BIGINT) - 1)",
        "ticks:date": "CAST({0} - DATE '1970-01-01' AS BIGINT)",
        "ticks": "CAST(EXTRACT(EPOCH FROM {0}) * 1000000 AS BIGINT)",
        "of_ticks": by_result(
            span="{0}",
            date="(DATE '1970-01-01' + CAST({0} AS INTEGER))",
            datetime=_MOMENT,
            instant=f"timezone('UTC', {_MOMENT})",
        ),
        "date_of:instant": f"CAST({_IN_UTC} AS DATE)",
        **{f"{p}:instant": f"CAST(EXTRACT({p} FROM {_IN_UTC}) AS BIGINT)" for p in ("year", "month", "day")},
        "fold_sum": _fitted("sum({0})"),
        "fold_min:text": 'min({0} COLLATE "C")',
        "fold_max:text": 'max({0} COLLATE "C")',
        "fold_min:bool": "bool_and({0})",
        "fold_max:bool": "bool_or({0})",
        "fold_first": _one_of(None),
        "fold_last": _one_of(None),
        "fold_least": _one_of("ASC"),
        "fold_greatest": _one_of("DESC"),
    },
    merges_steps=True,
)
