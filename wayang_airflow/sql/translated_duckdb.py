"""The primitives of translated functions in DuckDB."""

from __future__ import annotations

from wayang_airflow.plan.translation import Term
from wayang_airflow.sql.dialect import Dialect, Unsupported
from wayang_airflow.sql.translated_primitives import STANDARD, best_by, by_result, is_in
from wayang_airflow.sql.translated_terms import Primitives
from wayang_airflow.translate.regex_syntax import SPACES, class_of

# Decimals of up to this many digits are 64-bit integers, and arithmetic on two of them stays so.
_NARROW = 18
_OTHER_SPACES = f"'[{class_of(SPACES.replace(' ', ''))}]'"
# Nine searches for one byte are four times quicker than one for a pattern.
_CONTROLS = " OR ".join(f"contains({{0}}, chr({ord(space)}))" for space in SPACES if space < " ")
_MAY_HOLD_OTHERS = f"strlen({{0}}) > length({{0}}) OR {_CONTROLS}"
_WITH_PLAIN_SPACES = (
    f"CASE WHEN {_MAY_HOLD_OTHERS} THEN regexp_replace({{0}}, {_OTHER_SPACES}, ' ', 'g') ELSE {{0}} END"
)
# DuckDB's own functions for instants go through a calendar library, which is slow.
_IN_UTC = "make_timestamp(epoch_us({0}))"


def _product(term: Term, _: Dialect) -> str:
    left = term.args[0].type
    wide = f"CAST({{0}} AS DECIMAL({_NARROW + 1}, {left.scale}))" if term.type.precision > _NARROW else "{0}"
    return f"CAST({wide} * {{1}} AS {{type}})"


def _trim(term: Term, _: Dialect) -> str:
    """DuckDB builds the set of characters anew for each row."""
    exact = f"{term.op}({{0}}, {{1}})"
    if term.args[1].value != SPACES or term.variables:
        return exact
    return f"CASE WHEN {_MAY_HOLD_OTHERS} THEN {exact} ELSE {term.op}({{0}}) END"


def _join(term: Term, _: Dialect) -> str:
    if term.args[1].op != "lit":
        raise Unsupported("DuckDB joins texts only with a constant separator")
    return "coalesce(list_aggregate({0}, 'string_agg', {1}), '')"


PRIMITIVES = Primitives(
    {
        **STANDARD,
        # A long IN becomes a join, which a lambda cannot hold.
        "is_in": lambda term, dialect: "list_contains({1}, {0})" if term.variables else is_in(term, dialect),
        "try_cast": "TRY_CAST({0} AS {type})",
        "try_add": "TRY({0} + {1})",
        "try_sub": "TRY({0} - {1})",
        "try_mul": "TRY({0} * {1})",
        "try_add:decimal": "TRY(CAST({0} + {1} AS {type}))",
        "try_sub:decimal": "TRY(CAST({0} - {1} AS {type}))",
        "mul:decimal": _product,
        "try_mul:decimal": lambda term, dialect: f"TRY({_product(term, dialect)})",
        "quotient": "({0} // {1})",
        "bit_xor": "xor({0}, {1})",
        "is_nan": "isnan({0})",
        "is_negative_zero": "(abs({0}) = 0 AND signbit({0}))",
        "rint": "CASE WHEN abs({0} - round({0})) = 0.5 THEN 2 * round({0} / 2) ELSE round({0}) END",
        # Scaling by the rounding error of 1 + x keeps the digits of a small x.
        "log1p": "CASE WHEN 1 + {0} = 1 THEN {0} ELSE ln(1 + {0}) * ({0} / ((1 + {0}) - 1)) END",
        "float_text": "CAST({0} AS VARCHAR)",
        "grouped_text": "format('{:,}', {0})",
        "hex_int": "CAST('0x' || {0} AS BIGINT)",
        "byte_length": "strlen({0})",
        "sha1": "sha1({0})",
        "sha256": "sha256({0})",
        "upper": "upper(replace({0}, 'ß', 'SS'))",
        "is_ascii": "(strlen({0}) = length({0}))",
        "substring": "substring({0}, {1} + 1, {2})",
        **dict.fromkeys(("trim", "ltrim", "rtrim"), _trim),
        "starts_with": "starts_with({0}, {1})",
        "ends_with": "ends_with({0}, {1})",
        "position": "(strpos({0}, {1}) - 1)",
        "split": "string_split({0}, {1})",
        # Splitting by a pattern takes three times as long. Within a lambda no operand can be named.
        "split_at_spaces": lambda term, _: (
            f"string_split_regex({{0}}, '[{class_of(SPACES)}]')"
            if term.variables
            else f"string_split({_WITH_PLAIN_SPACES}, ' ')"
        ),
        "join": _join,
        "matches": "regexp_matches({0}, {1})",
        "extract": "regexp_extract({0}, {1}, CAST({2} AS INTEGER))",
        "extract_all": "regexp_extract_all({0}, {1}, CAST({2} AS INTEGER))",
        "regex_split": "string_split_regex({0}, {1})",
        "regex_replace": "regexp_replace({0}, {1}, {2}, 'g')",
        "list": "[{args}]",
        "size": "len({0})",
        "item": "list_extract({0}, {1} + 1)",
        "last": "list_extract({0}, -1)",
        "slice": "list_slice({0}, {1} + 1, {1} + {2})",
        "range": "range({0})",
        "index_of": "(CAST(coalesce(list_position({0}, {1}), 0) AS BIGINT) - 1)",
        **{name: f"{name}({{args}})" for name in ("list_concat", "list_min", "list_max", "list_sort")},
        "list_sort_down": "list_reverse_sort({0})",
        "list_reverse": "list_reverse({0})",
        "list_distinct": "list_distinct({0})",
        "list_sum": "coalesce(CAST(list_sum({0}) AS BIGINT), 0)",
        "transform": "list_transform({0}, lambda {1}: {2})",
        "filter": "list_filter({0}, lambda {1}: {2})",
        "exists": "(len(list_filter({0}, lambda {1}: {2})) > 0)",
        "explode": "unnest({0})",
        "ticks:date": "CAST({0} - DATE '1970-01-01' AS BIGINT)",
        "ticks": "epoch_us({0})",
        "of_ticks": by_result(
            span="{0}",
            date="(DATE '1970-01-01' + CAST({0} AS INTEGER))",
            datetime="make_timestamp({0})",
            instant="make_timestamptz({0})",
        ),
        "date_of:instant": f"CAST({_IN_UTC} AS DATE)",
        **{f"{part}:instant": f"{part}({_IN_UTC})" for part in ("year", "month", "day")},
        "fold_sum": "TRY_CAST(sum({0}) AS {type})",
        "fold_first": "first({0})",
        "fold_last": "last({0})",
        "fold_least": best_by("arg_min_null", "row"),
        "fold_greatest": best_by("arg_max_null", "row"),
    },
    failure_is_pinned=True,
)
