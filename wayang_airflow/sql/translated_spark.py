"""The primitives of translated functions in Spark. It has no `float_text`: Java prints doubles otherwise."""

from __future__ import annotations

from wayang_airflow.plan.translation import Term
from wayang_airflow.sql.dialect import Dialect
from wayang_airflow.sql.translated_primitives import STANDARD, best_by, by_result
from wayang_airflow.sql.translated_terms import Primitives, verbatim
from wayang_airflow.translate.regex_syntax import SPACES, class_of

# Spark's own floor gives a BIGINT.
_FLOOR = "CASE WHEN rint({0}) > {0} THEN rint({0}) - 1 ELSE rint({0}) END"
_CEILING = f"(- {_FLOOR.replace('{0}', '(- {0})')})"


def _split(term: Term, dialect: Dialect) -> str:
    if term.args[1].op == "lit":
        return f"split({{0}}, {dialect.text(class_of(term.args[1].value))}, -1)"
    punctuation, escaped = dialect.text(r"(\p{Punct})"), dialect.text(r"\\$1")
    return f"split({{0}}, regexp_replace({{1}}, {punctuation}, {escaped}), -1)"


def _replace(term: Term, dialect: Dialect) -> str:
    # A backslash in it always starts a group's number.
    replacement = "\\$".join(part.replace("\\", "$") for part in term.args[2].value.split("$"))
    return f"regexp_replace({{0}}, {{1}}, {verbatim(dialect.text(replacement))})"


PRIMITIVES = Primitives(
    {
        **STANDARD,
        "try_cast": "try_cast({0} AS {type})",
        "try_add": "try_add({0}, {1})",
        "try_sub": "try_subtract({0}, {1})",
        "try_mul": "try_multiply({0}, {1})",
        # The exact result has at most 38 digits, so only the cast can fail.
        "try_add:decimal": "try_cast({0} + {1} AS {type})",
        "try_sub:decimal": "try_cast({0} - {1} AS {type})",
        "try_mul:decimal": "try_cast({0} * {1} AS {type})",
        "quotient": "({0} div {1})",
        "bit_xor": "({0} ^ {1})",
        "is_nan": "isnan({0})",
        "is_negative_zero": "(abs({0}) = 0 AND power({0}, -1) < 0)",
        "rint": "rint({0})",
        "floor": _FLOOR,
        "ceil": _CEILING,
        "trunc": f"CASE WHEN {{0}} < 0 THEN {_CEILING} ELSE {_FLOOR} END",
        "log1p": "log1p({0})",
        # Spark divides two logarithms, which misses some whole results.
        "log2": "CASE WHEN power(2, rint(log2({0}))) = {0} THEN rint(log2({0})) ELSE log2({0}) END",
        "grouped_text": "format_number({0}, 0)",
        "hex_int": "CAST(conv({0}, 16, 10) AS BIGINT)",
        "sha1": "sha1({0})",
        "sha256": "sha2({0}, 256)",
        "trim": "trim(BOTH {1} FROM {0})",
        "ltrim": "trim(LEADING {1} FROM {0})",
        "rtrim": "trim(TRAILING {1} FROM {0})",
        "starts_with": "startswith({0}, {1})",
        "ends_with": "endswith({0}, {1})",
        "position": "CAST(instr({0}, {1}) - 1 AS BIGINT)",
        "split": _split,
        "split_at_spaces": lambda _, dialect: f"split({{0}}, {dialect.text(f'[{class_of(SPACES)}]')}, -1)",
        "join": "array_join({0}, {1})",
        "matches": "regexp_like({0}, {1})",
        "extract": "regexp_extract({0}, {1}, CAST({2} AS INT))",
        "extract_all": "regexp_extract_all({0}, {1}, CAST({2} AS INT))",
        "regex_split": "split({0}, {1}, -1)",
        "regex_replace": _replace,
        "list": "array({args})",
        "size": "CAST(array_size({0}) AS BIGINT)",
        "item": "get({0}, CAST({1} AS INT))",
        "last": "try_element_at({0}, -1)",
        "slice": "slice({0}, CAST({1} + 1 AS INT), CAST({2} AS INT))",
        "range": "CASE WHEN {0} > 0 THEN sequence(0L, {0} - 1) ELSE CAST(array() AS {type}) END",
        "index_of": "(array_position({0}, {1}) - 1)",
        "list_concat": "concat({0}, {1})",
        "list_min": "array_min({0})",
        "list_max": "array_max({0})",
        "list_sort": "sort_array({0})",
        "list_sort_down": "sort_array({0}, FALSE)",
        "list_reverse": "reverse({0})",
        "list_distinct": "array_distinct({0})",
        "list_sum": "aggregate({0}, 0L, (total, item) -> total + item)",
        "transform": "transform({0}, {1} -> {2})",
        "filter": "filter({0}, {1} -> {2})",
        "exists": "exists({0}, {1} -> coalesce({2}, FALSE))",
        "explode": "explode({0})",
        "ticks:date": "CAST(unix_date({0}) AS BIGINT)",
        "ticks": "unix_micros(CAST({0} AS TIMESTAMP))",
        "of_ticks": by_result(
            span="{0}",
            date="date_from_unix_date(CAST({0} AS INT))",
            datetime="CAST(timestamp_micros({0}) AS TIMESTAMP_NTZ)",
            instant="timestamp_micros({0})",
        ),
        "fold_sum:int": "try_sum({0})",
        "fold_sum:decimal": "try_cast(sum({0}) AS {type})",
        "fold_first": "first({0})",
        "fold_last": "last({0})",
        "fold_least": best_by("min_by", "struct"),
        "fold_greatest": best_by("max_by", "struct"),
    }
)
