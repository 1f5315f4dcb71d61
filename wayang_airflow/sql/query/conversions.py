"""DuckDB's casts in our own terms, and the value of a constant."""

from __future__ import annotations

import math
from decimal import Decimal
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.casts import cast, make
from wayang_airflow.expressions.nodes import Expr, Lit
from wayang_airflow.expressions.values import (
    BOOLEAN,
    FLOAT64,
    INT64,
    MOMENTS,
    NUMBERS,
    STRING,
    TEXT_FORMS,
    Unsupported,
    decimal_type,
    kind,
    kind_of,
    literal,
    type_of,
)

_LIKE_OURS = {
    *((a, b) for a in ("integer", "decimal", "boolean") for b in ("float", "decimal", "string", "boolean")),
    *((a, b) for a in MOMENTS for b in MOMENTS),
    *(("integer", "integer"), ("boolean", "integer"), ("float", "float"), ("float", "boolean")),
    *(("date", "string"), ("timestamp", "string")),
}
_PLAIN_DIGITS = 18
_RARE_NUMBER = r"[+-]?(?:0[xXbB][0-9a-fA-F_]+|[0-9.]+_[0-9][0-9_.eE+-]*|[0-9.]+[eE][+-]?[0-9]{4,})\Z"
_RARE_MOMENT = r"-?(?:[0-9]+[-/\\ ][0-9]{1,2}[-/\\ ][0-9]{1,2}(?:[^0-9]|\Z)|(?:inf|infinity|epoch)\Z)"
#: How the texts begin that DuckDB may read and we do not. They fail the job rather than become NULL.
_RARE_FORMS = {**dict.fromkeys(NUMBERS, _RARE_NUMBER), **dict.fromkeys(MOMENTS, _RARE_MOMENT), "boolean": ""}
_TRUTHS = {True: ("true", "t", "1", "yes", "y"), False: ("false", "f", "0", "no", "n")}


def constant(value: Expr) -> Any:
    if not isinstance(value, Lit) or value.value is None:
        raise Unsupported("only DuckDB takes a column where others need a constant")
    return value.value


def converted(value: Expr, target: pa.DataType, strict: bool) -> Expr:
    source = type_of(value)
    kinds = kind(value), kind_of(target)
    if source == target or kinds[0] == "null":
        return cast(value, target)
    if kinds[0] == "string" and kinds[1] in _RARE_FORMS:
        return _read(value, target, strict)
    if getattr(source, "unit", None) == "ns" and kinds[1] != "date":
        raise Unsupported("only DuckDB rounds nanoseconds in its way")
    if kinds in _LIKE_OURS:
        return cast(value, target, strict)
    if kinds == ("decimal", "integer"):
        whole = decimal_type(source.precision - source.scale + 1, 0)
        return cast(make("round", whole, value, 0) if source.scale else value, target, strict)
    if kinds == ("float", "integer"):
        return cast(make("rint", FLOAT64, cast(value, FLOAT64)), target, strict)
    if kinds == ("float", "decimal") and source == FLOAT64 and target.precision <= _PLAIN_DIGITS:
        scaled = make("round_half_away", FLOAT64, make("mul", FLOAT64, value, math.pow(10, target.scale)))
        digits = cast(cast(scaled, INT64, strict), decimal_type(19, 0))
        unit = literal(Decimal(1).scaleb(-target.scale))
        return cast(make("mul", decimal_type(19, target.scale), digits, unit), target, strict)
    shown = [str(type) if name in NUMBERS else name for type, name in zip((source, target), kinds)]
    raise Unsupported(f"only DuckDB casts {shown[0]} to {shown[1]} in its way")


def _read(text: Expr, target: pa.DataType, strict: bool) -> Expr:
    wanted = kind_of(target)
    if wanted == "boolean":
        word = make("lower", STRING, text)
        tests = [
            part for truth, words in _TRUTHS.items() for part in (make("is_in", BOOLEAN, word, *words), truth)
        ]
        value: Expr = make("case", BOOLEAN, *tests, Lit(None, BOOLEAN))
        return make("required", BOOLEAN, value, text) if strict else value
    text = plain = make("strip", STRING, text, " \t\n\v\f\r")
    if wanted == "timestamp":
        # DuckDB keeps the clock time, and drops the offset.
        zoned = make("regex_contains", BOOLEAN, text, r":[0-9.]+(?:Z|[+-][0-9:]+)\Z")
        digits = make("rstrip", STRING, text, "0123456789:")
        plain = make("case", STRING, zoned, make("rstrip", STRING, digits, "Z+-"), text)
    if wanted == "float":
        is_nan = make("regex_contains", BOOLEAN, text, r"\A[+-][nN][aA][nN]\Z")
        plain = make("case", STRING, is_nan, "nan", text)
    if wanted == "integer":
        # Only the first digit of a fraction counts, and later ones must not round it up.
        is_long = make("regex_contains", BOOLEAN, text, r"\.[0-9]{18}[0-9]+\Z")
        kept = make("add", INT64, make("position", INT64, text, "."), 2)
        plain = make("case", STRING, is_long, make("substring", STRING, text, 0, kept), text)
        value = converted(cast(plain, decimal_type(20, _PLAIN_DIGITS), strict), target, strict)
    else:
        value = cast(plain, target, strict)
    if strict:
        return value
    is_usual = make("regex_contains", BOOLEAN, text, rf"\A(?:{TEXT_FORMS[wanted]})\Z")
    is_rare = make("regex_contains", BOOLEAN, text, rf"\A{_RARE_FORMS[wanted]}")
    failure = make("required", target, Lit(None, target), text)
    return make("case", target, is_usual, value, is_rare, failure, value)
